// The form in which you play a seat. A bid that you leave alone stays as the strategy gave it.

import { cells, dollars, duration, element, figure, table } from "./drawing.js";

export function seatForm(turn, send) {
  const changed = new Map();
  const button = (name, label, disabled) =>
    element("button", { disabled, onclick: () => send({ button: name, bids: Object.fromEntries(changed) }) }, label);
  const rows = turn.jobs.map((job) => bidRow(job, turn.pools, changed));
  const header = ["ready job", "GPUs", "worth a GPU-hour", "slack", "your bid ($)", "pool"];
  const where = turn.done
    ? "The episode is over."
    : `Tick ${turn.tick}: you are ${turn.seat}, with ${dollars(turn.budget)} left.`;
  const score = `You have ${dollars(turn.yours)}. On the same random draws, ${turn.strategy} alone had ${dollars(turn.unaided)} by now.`;
  return element(
    "div",
    { class: "viewer seat-form" },
    element("p", { class: "heading" }, where),
    element("p", { class: "score" }, score),
    rows.length ? table(header, rows) : null,
    element("p", { class: "problem" }, turn.problem),
    button("step", "Step", turn.done),
    button("undo", "Undo", !turn.can_undo),
    button("finish", `Let ${turn.strategy} finish`, turn.done),
  );
}

function bidRow(job, pools, changed) {
  const note = () => changed.set(job.job, [price.value === "" ? null : Number(price.value), pool.value || null]);
  const price = element("input", {
    type: "number",
    min: 0,
    step: "any",
    value: job.price?.toFixed(2),
    placeholder: job.in_cloud ? "cloud" : "no bid",
    "aria-label": `bid for ${job.job}`,
    oninput: note,
  });
  const options = pools.map((name) => element("option", { value: name, selected: name === job.pool }, name));
  const pool = element(
    "select",
    { "aria-label": `pool for ${job.job}`, onchange: note },
    element("option", { value: "" }, "any"),
    options,
  );
  return element("tr", {}, cells(job.job, figure(job.gpus), dollars(job.worth), duration(job.slack_s), price, pool));
}
