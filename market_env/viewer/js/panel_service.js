import { timeChart } from "./charts.js";
import { element, figure } from "./drawing.js";
import { groupedBy } from "./episode.js";

function servicesOf(episode, choice) {
  const bySeat = groupedBy(episode.rows.serving, (row) => row.seat);
  return [...bySeat].filter(([seat]) => episode.isChosen(choice, seat));
}

export const servicePanel = {
  name: "service",
  title: "Serving",
  suits: (episode, choice) => servicesOf(episode, choice).length > 0,
  charts(episode, choice, choose) {
    const services = servicesOf(episode, choice);
    const lines = (column) =>
      services.map(([seat, rows]) => ({ label: seat, colour: episode.colours.get(seat), rows, column }));
    // A stalled queue waits for minutes, which would flatten the ticks that are near the target.
    const capped = lines("ttft_p99_ms").map((line) => ({
      ...line,
      rows: line.rows.map((row) => ({ tick: row.tick, ttft_p99_ms: Math.min(row.ttft_p99_ms, 3 * row.slo_ttft_ms) })),
    }));
    const targets = lines("slo_ttft_ms").map((line) => ({ ...line, label: "", dash: [4, 3] }));
    return [
      timeChart(episode, "requests a second", lines("arrival_rate"), choose),
      timeChart(episode, "p99 ms to the first token, up to 3 times the dashed target", [...capped, ...targets], choose),
    ];
  },
  draw(episode, choice) {
    const rows = episode.at("serving", choice.tick).filter((row) => episode.isChosen(choice, row.seat));
    return rows.map((row) => {
      const replicas = row.replicas === 1 ? "1 replica" : `${row.replicas} replicas`;
      const load = `${row.seat}: ${figure(row.arrival_rate)} requests a second on ${replicas}.`;
      return element(
        "p",
        {},
        `${load} p99 is ${figure(row.ttft_p99_ms)} ms, and ${figure(100 * row.slo_compliance)}% are in time.`,
      );
    });
  },
};
