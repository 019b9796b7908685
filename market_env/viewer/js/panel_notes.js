// What the chosen seat's strategy said of each tick.

import { timeChart } from "./charts.js";
import { colourAt, element } from "./drawing.js";
import { groupedBy } from "./episode.js";

const MOST_NOTE_CHARTS = 6;

export const notesPanel = {
  name: "notes",
  title: "The strategy's notes",
  suits: (episode, choice) => episode.rows.notes.some((row) => row.seat === choice.seat),
  charts(episode, choice, choose) {
    const numbers = episode.rows.notes.filter((row) => row.seat === choice.seat && row.number !== null);
    return [...groupedBy(numbers, (row) => row.name)]
      .slice(0, MOST_NOTE_CHARTS)
      .map(([name, rows], position) =>
        timeChart(episode, name, [{ colour: colourAt(position), rows, column: "number" }], choose),
      );
  },
  draw(episode, choice) {
    const notes = episode.at("notes", choice.tick).filter((row) => row.seat === choice.seat);
    return notes.map((row) => element("p", {}, `${row.name}: ${row.number ?? row.text}`));
  },
};
