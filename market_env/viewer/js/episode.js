// One episode's tables, with the indexes that let a panel find a tick's rows at once.

import { colourAt } from "./drawing.js";

export async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const text = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { episodes, parting_tick } = await new Response(text).json();
  return { episodes: episodes.map((episode) => new Episode(episode)), partingTick: parting_tick };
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
    this.colours = new Map(this.seats.map((seat, position) => [seat.seat, colourAt(position)]));
  }

  at(table, tick) {
    return this.byTick[table].get(tick) ?? [];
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
