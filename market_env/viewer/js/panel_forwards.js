import { cells, dollars, element, figure, remark, table } from "./drawing.js";

export const forwardsPanel = {
  name: "forwards",
  title: "Forward book",
  suits: (episode) => episode.rows.forwards.length > 0,
  draw(episode, choice) {
    const side = (gpus, price) => (gpus ? `${figure(gpus)} at ${dollars(price)}` : "");
    const windows = episode
      .at("forwards", choice.tick)
      .filter((row) => row.bid_gpus || row.ask_gpus || row.traded_gpus);
    const rows = windows.map((row) => {
      const first = row.window * episode.window_ticks;
      const ticks = `${first} to ${first + episode.window_ticks - 1}`;
      const sides = [side(row.bid_gpus, row.bid), side(row.ask_gpus, row.ask), side(row.traded_gpus, row.price)];
      return element("tr", {}, cells(row.pool, ticks, ...sides));
    });
    const holders = episode
      .at("positions", choice.tick)
      .filter((row) => row.leased_gpus && episode.isChosen(choice, row.seat))
      .map((row) => `${row.seat} ${figure(row.leased_gpus)} ${row.pool}`);
    return [
      rows.length
        ? table(["pool", "ticks", "best bid", "best ask", "traded"], rows)
        : remark("No order is left in the book after this tick."),
      holders.length ? remark(`Leased now: ${holders.join(", ")}.`) : null,
    ];
  },
};
