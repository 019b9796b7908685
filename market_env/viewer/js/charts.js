// A chart over the whole episode. It is drawn once, and only its marker moves with the slider.

import { element, swatch } from "./drawing.js";

const CHART_HEIGHT = 130;
const AXIS = { stroke: "#888", grid: { stroke: "#8882", width: 1 }, ticks: { show: false }, font: "11px system-ui" };

/** Each line has a label, a colour, rows with a tick, and the column to draw. */
export function timeChart(episode, title, lines, choose) {
  const ticks = Array.from({ length: episode.ticks }, (_, tick) => tick);
  const values = lines.map((line) => {
    const byTick = ticks.map(() => null);
    for (const row of line.rows) {
      byTick[row.tick] = row[line.column];
    }
    return byTick;
  });
  const drawn = values.flat().filter((value) => value !== null);
  episode.extents.set(title, [
    drawn.reduce((low, value) => Math.min(low, value), 0),
    drawn.reduce((high, value) => Math.max(high, value), 0.01),
  ]);
  const sharedRange = () => {
    const ends = episode.sides.flatMap((side) => side.extents.get(title) ?? []);
    return [1.05 * Math.min(...ends), 1.05 * Math.max(...ends)];
  };
  const holder = element("div", { class: "chart" });
  const marker = element("div", { class: "marker" });
  const lastTick = Math.max(...episode.sides.map((side) => side.ticks - 1), 1);
  const options = {
    width: 300,
    height: CHART_HEIGHT,
    legend: { show: false },
    cursor: { show: false },
    scales: {
      x: { time: false, range: [0, lastTick] },
      y: { range: sharedRange }, // first read once both sides have been made
    },
    axes: [
      { ...AXIS, size: 22, gap: 0, incrs: [1, 2, 4, 8, 12, 24, 48, 100, 200, 500, 1000, 5000, 20000, 100000] },
      { ...AXIS, size: 48, gap: 4 },
    ],
    series: [
      {},
      ...lines.map((line) => ({
        stroke: line.colour,
        width: 1.5,
        dash: line.dash,
        spanGaps: true,
        points: { show: false },
      })),
    ],
  };
  const plot = new uPlot(options, [ticks, ...values], holder);
  plot.over.append(marker);
  plot.over.addEventListener("click", (event) => choose({ tick: Math.round(plot.posToVal(event.offsetX, "x")) }));
  new ResizeObserver(() => {
    if (holder.clientWidth) {
      plot.setSize({ width: holder.clientWidth, height: CHART_HEIGHT });
      holder.dataset.top = plot.scales.y.max;
    }
  }).observe(holder);
  const labelled = lines.filter((line) => line.label);
  const legend = labelled.map((line) => element("span", { class: "key" }, swatch(line.colour), line.label));
  return {
    element: element("div", {}, element("div", { class: "remark" }, title, legend), holder),
    mark(tick) {
      marker.style.left = `${(100 * tick) / lastTick}%`;
    },
  };
}
