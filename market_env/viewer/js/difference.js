// What sets two episodes apart: the first orders that differ, and the gap in dollars by kind.

import { cells, dollars, element, remark, table } from "./drawing.js";

export function difference(episodes, parting, choice) {
  const seat = choice.seat || parting?.orders[0]?.[0] || episodes[0].seats[0].seat;
  const section = (name, title, body) => element("section", { "data-panel": name }, element("h3", {}, title), body);
  return element(
    "div",
    { class: "columns wraps" },
    section("parting", "The first orders that differ", firstOrders(episodes, parting)),
    section("gap", `The gap for ${seat}, by the end`, gap(episodes, seat)),
  );
}

function firstOrders(episodes, parting) {
  if (!parting) {
    return remark("In the ticks that both played, their orders and rewards are the same.");
  }
  if (!parting.orders.length) {
    return remark(`In tick ${parting.tick} the same orders earn different rewards.`);
  }
  const rows = parting.orders.map(([seat, side, words]) => element("tr", {}, cells(words, seat, "AB"[side])));
  const sides = episodes.map((episode) => episode.side).join(" and ");
  return [element("p", {}, `In tick ${parting.tick}, between ${sides}:`), table(["order", "seat", "only in"], rows)];
}

function gap(episodes, name) {
  const [one, other] = episodes.map((episode) => episode.seatNamed(name));
  if (!one || !other) {
    return remark("Only one of the two has that seat.");
  }
  const row = (words, first, second, attributes = {}) =>
    element("tr", attributes, cells(words, dollars(first), dollars(second), dollars(first - second)));
  const kinds = Object.keys({ ...one.parts, ...other.parts });
  const rows = kinds.map((kind) => row(episodes[0].kind_words[kind], one.parts[kind] ?? 0, other.parts[kind] ?? 0));
  rows.push(row("reward", one.reward, other.reward, { class: "total" }));
  return table(["kind", "A", "B", "A less B"], rows);
}
