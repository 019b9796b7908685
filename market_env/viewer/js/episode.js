// One episode's tables, with the indexes that let a panel find a tick's rows at once.

import { colourAt } from "./drawing.js";

export async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const text = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const unpacked = await new Response(text).json();
  const episodes = unpacked.episodes.map((episode) => new Episode(episode));
  for (const episode of episodes) {
    episode.sides = episodes; // so that pictures of the two can share their scales
  }
  return { episodes, parting: unpacked.parting };
}

function rowsOf(columns) {
  const names = Object.keys(columns);
  return columns[names[0]].map((_, index) => {
    const row = {};
    for (const name of names) {
      row[name] = columns[name][index];
    }
    return row;
  });
}

export function groupedBy(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    if (!groups.has(key)) {
      groups.set(key, []);
    }
    groups.get(key).push(row);
  }
  return groups;
}

class Episode {
  constructor(data) {
    Object.assign(this, data);
    this.rows = {};
    this.byTick = {};
    for (const [name, columns] of Object.entries(data.tables)) {
      this.rows[name] = rowsOf(columns);
      if ("tick" in columns) {
        this.byTick[name] = groupedBy(this.rows[name], (row) => row.tick);
      }
    }
    this.jobs = new Map(this.rows.jobs.map((job) => [job.job, job]));
    this.causes = groupedBy(this.rows.causes, (row) => row.job);
    this.runs = groupedBy(this.rows.runs, (row) => row.job);
    this.extents = new Map(); // by a chart's title, its lowest and highest values
    this.colours = new Map(this.seats.map((seat, position) => [seat.seat, colourAt(position)]));
  }

  at(table, tick) {
    return this.byTick[table].get(tick) ?? [];
  }

  seatNamed(name) {
    return this.seats.find((seat) => seat.seat === name);
  }

  /** The latest tick for which a long record keeps its auctions, orders and ledger. */
  keptTick(tick) {
    return tick - (tick % this.bids_every);
  }

  /** An operator and the house have no bids or jobs, and all the others' are their concern. */
  isDimmed(choice, seat, job) {
    return !["operator", "house"].includes(this.seatNamed(choice.seat)?.role) && !this.isChosen(choice, seat, job);
  }

  /** Whether a row is the chosen job's, or with none chosen, the chosen seat's or one of its teams'. */
  isChosen(choice, seat, job) {
    if (choice.job && job !== undefined) {
      return job === choice.job;
    }
    return (
      !choice.seat || seat === choice.seat || this.seats.some((row) => row.seat === seat && row.owner === choice.seat)
    );
  }
}
