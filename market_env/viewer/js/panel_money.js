import { timeChart } from "./charts.js";
import { cells, dollars, element, figure, remark, swatch, table } from "./drawing.js";

const NO_REAL_BUDGET = 1e8; // a log's teams are given more than they could spend

export const moneyPanel = {
  name: "money",
  title: "Money",
  suits: () => true,
  charts(episode, choice, choose) {
    if (!choice.seat) {
      return [];
    }
    const rows = episode.rows.holdings.filter((row) => row.seat === choice.seat);
    const lines = [{ label: "reward so far", colour: episode.colours.get(choice.seat), rows, column: "earned" }];
    if (rows.every((row) => row.budget_left < NO_REAL_BUDGET)) {
      lines.push({ label: "budget left", colour: "#888", dash: [4, 3], rows, column: "budget_left" });
    }
    return [timeChart(episode, "$", lines, choose)];
  },
  draw(episode, choice, choose) {
    const shown = episode.at("holdings", choice.tick).filter((row) => episode.isChosen(choice, row.seat));
    const rows = shown.map((row) => {
      const seat = episode.seatNamed(row.seat);
      const name = [swatch(episode.colours.get(row.seat)), `${row.seat} ${seat.label}`];
      const attributes = {
        class: "pick",
        "data-seat": row.seat,
        title: seat.strategy,
        onclick: () => choose({ seat: row.seat, job: "" }),
      };
      return element(
        "tr",
        attributes,
        cells(name, figure(row.gpus), dollars(row.earned), dollars(row.spent), budgetBar(row)),
      );
    });
    const known = Object.entries(episode.references).map(
      ([name, amount]) => `${name.replaceAll("_", " ")} ${dollars(amount)}`,
    );
    return [
      table(["seat", "GPUs", "reward", "spent", "of budget"], rows),
      shown.some((row) => episode.seatNamed(row.seat).role === "finops")
        ? remark("An owner's reward and spending take in its teams'.")
        : null,
      known.length ? remark(`This game's reference values, for a whole episode: ${known.join(", ")}.`) : null,
    ];
  },
};

function budgetBar(row) {
  const budget = row.spent + row.budget_left;
  if (budget >= NO_REAL_BUDGET || budget <= 0) {
    return "";
  }
  return element("meter", { value: row.spent, max: budget, title: `${dollars(row.budget_left)} not yet spent` });
}
