// Who is on each node as the tick's work begins.

import { element, figure, remark } from "./drawing.js";
import { groupedBy } from "./episode.js";

const MOST_NODES = 400;

export const nodesPanel = {
  name: "nodes",
  title: "Who holds the GPUs",
  suits: (episode) => episode.nodes.length > 0,
  draw(episode, choice, choose) {
    const now = choice.tick * episode.tick_s + 0.001;
    const stays = episode.rows.placements.filter((stay) => stay.from_s <= now && now < stay.to_s);
    const byNode = groupedBy(stays, (stay) => stay.node);
    const down = new Map(episode.at("down", choice.tick).map((row) => [row.node, row.absent ? "absent" : "failed"]));
    const nodes = episode.nodes
      .slice(0, MOST_NODES)
      .map((node, index) => ({ ...node, index, state: down.get(index) ?? "" }));
    const pools = [...groupedBy(nodes, (node) => node.pool)].map(([pool, members]) => [
      element("p", {}, pool),
      element(
        "div",
        { class: "rack" },
        members.map((node) => nodeBox(episode, node, byNode.get(node.index) ?? [], choice, choose)),
      ),
    ]);
    const more = episode.nodes.length > MOST_NODES ? ` Only the first ${MOST_NODES} are shown.` : "";
    return [
      pools.flat(),
      remark(`Each box is a node. A dashed one is wholesale and unsold, and a red one has failed.${more}`),
    ];
  },
};

function nodeBox(episode, node, stays, choice, choose) {
  const parts = stays.map((stay) =>
    element("span", {
      class: episode.isDimmed(choice, stay.seat, stay.job) ? "dim" : "",
      style: `width: ${(100 * stay.gpus) / node.gpus}%; background: ${episode.colours.get(stay.seat)}`,
      title: `node ${node.index}: ${stay.seat} ${stay.job || "service"}, ${figure(stay.gpus)} GPUs`,
      "data-gpus": stay.gpus,
      onclick: () => choose({ seat: stay.seat, job: stay.job }),
    }),
  );
  return element("div", { class: `node ${node.state}`, title: `node ${node.index} ${node.state}`.trim() }, parts);
}
