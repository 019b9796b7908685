// What the chosen seat held or set over the day. Each role has its own charts.

import { timeChart } from "./charts.js";
import { colourAt } from "./drawing.js";

export const dayPanel = {
  name: "day",
  title: "Its day",
  suits: (episode, choice) => episode.seatNamed(choice.seat)?.charts.length > 0,
  charts(episode, choice, choose) {
    const chartsOf = (side) => side.seatNamed(choice.seat)?.charts ?? [];
    return chartsOf(episode).map((chart) => {
      // A line has one colour on both sides.
      const namesakes = episode.sides.flatMap(chartsOf).filter((other) => other.title === chart.title);
      const labels = [...new Set(namesakes.flatMap((other) => Object.keys(other.lines)))];
      const lines = Object.entries(chart.lines).map(([label, values]) => ({
        label,
        colour: colourAt(labels.indexOf(label)),
        rows: values.map((value, position) => ({ tick: chart.ticks[position], value })),
        column: "value",
      }));
      return timeChart(episode, chart.title, lines, choose);
    });
  },
};
