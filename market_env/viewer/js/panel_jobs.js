// The chosen seat's job graph. Each workflow runs from left to right.

import { duration, element, remark } from "./drawing.js";
import { standing, workflowsAt } from "./workflows.js";

const JOB_BOX = { width: 150, height: 34, across: 168, down: 40 };
const MOST_JOBS_DRAWN = 150;
const STATE_WORDS = {
  ran: "running",
  waited_for_parent: "waiting",
  could_not_afford: "outbid",
  lost_then_ran: "outbid, starts late",
  lost_but_runs: "outbid, still runs",
};

export const jobsPanel = {
  name: "jobs",
  title: "Jobs",
  suits: (episode, choice) =>
    [...episode.jobs.values()].some((job) => episode.isChosen({ seat: choice.seat }, job.seat)),
  draw(episode, choice, choose) {
    if (!choice.seat) {
      return remark("Choose a seat to see its jobs.");
    }
    const workflows = workflowsAt(episode, choice);
    const drawn = [];
    let room = MOST_JOBS_DRAWN;
    for (const jobs of workflows) {
      if (room > 0) {
        const nodes = [...standing(episode, jobs, choice.tick).values()];
        const shown = nodes.length > room ? nodes.filter((node) => !node.ended || node.job === choice.job) : nodes;
        drawn.push(workflowPicture(shown.slice(0, room), choice, choose));
      }
      room -= jobs.length;
    }
    const more = room < 0 ? ` Only ${MOST_JOBS_DRAWN} jobs are drawn.` : "";
    const key = `Each job has its state in this tick, and its slack as the tick opens. A thick border is the critical path.${more}`;
    return [
      element("div", { class: "workflows" }, drawn),
      remark(workflows.length ? key : "It has no open job in this tick."),
    ];
  },
};

function workflowPicture(nodes, choice, choose) {
  const { width, height, across, down } = JOB_BOX;
  const firstDepth = Math.min(...nodes.map((node) => node.depth));
  const rowsUsed = [];
  for (const node of nodes) {
    const column = node.depth - firstDepth;
    rowsUsed[column] = (rowsUsed[column] ?? 0) + 1;
    node.x = 2 + column * across;
    node.y = 2 + (rowsUsed[column] - 1) * down;
  }
  const edges = nodes.flatMap((node) =>
    node.parents
      .filter((parent) => parent.x !== undefined)
      .map((parent) => {
        const [fromX, fromY, toY] = [parent.x + width, parent.y + height / 2, node.y + height / 2];
        // An edge that skips a column runs along the gap below the boxes in between.
        const gapY = fromY + down / 2;
        const detour = node.depth - parent.depth > 1 ? `L${fromX + 9} ${gapY} L${node.x - 9} ${gapY}` : "";
        const path = `M${fromX} ${fromY} ${detour} L${node.x} ${toY}`;
        return element("path", { d: path, class: `edge ${parent.critical && node.critical ? "critical" : ""}` });
      }),
  );
  const size = {
    width: Math.max(0, ...nodes.map((node) => node.x)) + width + 2,
    height: Math.max(0, ...nodes.map((node) => node.y)) + height + 2,
  };
  return element(
    "svg",
    size,
    edges,
    nodes.map((node) => jobBox(node, choice, choose)),
  );
}

function jobBox(node, choice, choose) {
  const state = STATE_WORDS[node.state] ?? node.state.replaceAll("_", " ");
  const name = node.job.length > 22 ? `…${node.job.slice(-21)}` : node.job;
  const attributes = {
    class: `job ${node.state} ${node.critical ? "critical" : ""} ${node.job === choice.job ? "chosen" : ""}`,
    transform: `translate(${node.x} ${node.y})`,
    "data-job": node.job,
    "data-slack-s": node.slack,
    onclick: () => choose({ job: node.job === choice.job ? "" : node.job }),
  };
  return element(
    "g",
    attributes,
    element("title", {}, `${node.job}: ${node.gpus} GPUs, ${state}`),
    element("rect", { width: JOB_BOX.width, height: JOB_BOX.height, rx: 4 }),
    element("text", { x: 6, y: 14, class: "name" }, name),
    element("text", { x: 6, y: 27 }, node.ended ? state : `${state}, ${duration(node.slack)}`),
  );
}
