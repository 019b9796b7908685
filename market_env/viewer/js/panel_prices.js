import { timeChart } from "./charts.js";
import { colourAt } from "./drawing.js";

export const pricesPanel = {
  name: "prices",
  title: "Spot price",
  suits: () => true,
  charts(episode, _choice, choose) {
    const lines = episode.pools.map((pool, position) => ({
      label: pool,
      colour: colourAt(position),
      rows: episode.rows.market.filter((row) => row.pool === pool),
      column: "price",
    }));
    return [timeChart(episode, "$ per GPU-hour, by tick", lines, choose)];
  },
};
