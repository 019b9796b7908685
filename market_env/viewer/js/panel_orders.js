// The chosen seat's tick: the orders that it gave, what came of each, and its ledger.

import { cells, dollars, element, remark, table } from "./drawing.js";

function ownRows(episode, name, choice) {
  return episode.at(name, episode.keptTick(choice.tick)).filter((row) => row.seat === choice.seat);
}

function thinnedRemark(episode, choice) {
  const tick = episode.keptTick(choice.tick);
  return tick === choice.tick ? null : remark(`This long record keeps only some ticks. This is tick ${tick}.`);
}

export const ordersPanel = {
  name: "orders",
  title: "Orders",
  suits: (_episode, choice) => Boolean(choice.seat),
  draw(episode, choice) {
    const orders = ownRows(episode, "orders", choice).filter((row) => !choice.job || row.job === choice.job);
    const rows = orders.map((row) =>
      element("tr", { class: row.outcome.startsWith("refused") ? "problem" : "" }, cells(row.order, row.outcome)),
    );
    const told = ownRows(episode, "messages", choice).map((row) => row.text);
    return [
      thinnedRemark(episode, choice),
      rows.length ? element("div", { class: "wraps" }, table(["order", "outcome"], rows)) : remark("It gave none."),
      told.length ? remark(`It was then told: ${told.join("; ")}.`) : null,
    ];
  },
};

export const ledgerPanel = {
  name: "ledger",
  title: "Ledger",
  suits: (_episode, choice) => Boolean(choice.seat),
  draw(episode, choice) {
    const rows = ownRows(episode, "entries", choice).map((row) =>
      element("tr", {}, cells(episode.kind_words[row.kind], row.item, dollars(row.dollars))),
    );
    const [holding] = ownRows(episode, "holdings", choice);
    rows.push(element("tr", { class: "total" }, cells("reward in this tick", "", dollars(holding?.reward ?? null))));
    return [thinnedRemark(episode, choice), element("div", { class: "wraps" }, table(["kind", "for", "amount"], rows))];
  },
};
