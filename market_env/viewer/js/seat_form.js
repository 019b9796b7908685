// The form in which you play a seat. Its controls come from each order's own declaration.

import { dollars, element, remark } from "./drawing.js";

export class SeatForm {
  constructor(send) {
    this.send = send;
    this.element = element("div", {
      class: "viewer seat-form",
      "data-lm-suppress-shortcuts": true, // or JupyterLab takes the keys
      onkeydown: (event) => event.stopPropagation(),
    });
    this.body = element("div");
    this.problem = element("p", { class: "problem", role: "alert" });
    // These last from tick to tick, so that they keep the focus.
    this.buttons = { step: this.button("step"), undo: this.button("undo"), finish: this.button("finish") };
    this.buttons.step.textContent = "Step";
    this.buttons.undo.textContent = "Undo";
  }

  button(name) {
    const onclick = (event) => {
      const isDoubleClick = event.detail === 2;
      if (!isDoubleClick) {
        this.send({ button: name, form: this.turn.form, rows: this.rows });
      }
    };
    return element("button", { onclick });
  }

  complain(text) {
    this.problem.textContent = text;
  }

  show(turn) {
    this.turn = turn;
    this.rows = turn.rows.map((row) => ({ ...row }));
    this.list = element(
      "div",
      { class: "scrolls" },
      this.rows.map((row) => this.orderLine(row)),
    );
    const none = this.rows.length || turn.done ? null : remark(`${turn.strategy} gives no order in this tick.`);
    this.body.replaceChildren(element("div", {}, turnHeading(turn), none, this.list, turn.done ? null : this.adder()));
    this.complain("");
    this.buttons.finish.textContent = `Let ${turn.strategy} finish`;
    this.buttons.step.disabled = turn.done;
    this.buttons.finish.disabled = turn.done;
    this.buttons.undo.disabled = !turn.can_undo;
    if (!this.element.hasChildNodes()) {
      // Above the orders, so that they stay under the pointer as the list changes length.
      this.element.append(...Object.values(this.buttons), this.problem, this.body);
    }
  }

  adder() {
    const options = Object.entries(this.turn.controls).map(([kind, control]) =>
      element("option", { value: kind, title: control.summary }, kind),
    );
    const onchange = (event) => {
      const row = { type: event.target.value, changed: true };
      const line = this.orderLine(row);
      this.rows.push(row);
      this.list.append(line);
      event.target.value = "";
      line.querySelector("input, select, button").focus();
    };
    const prompt = element("option", { value: "" }, "Add an order…");
    return element("select", { "aria-label": "add an order", onchange }, prompt, options);
  }

  orderLine(row) {
    const control = this.turn.controls[row.type];
    const onclick = () => {
      this.rows.splice(this.rows.indexOf(row), 1);
      line.remove();
    };
    const line = element(
      "div",
      { class: "order", "data-order": row.type },
      element("span", { class: "kind", title: control.summary }, row.type),
      control.fields.map((field) => element("label", {}, field.name, fieldInput(row, field))),
      element("button", { "aria-label": `remove ${row.type}`, onclick }, "×"),
      row.hint ? element("span", { class: "remark" }, row.hint) : null,
    );
    return line;
  }
}

function turnHeading(turn) {
  const setAside = Math.max(turn.budget - turn.spent - turn.left, 0);
  const money = `${dollars(turn.spent)} is spent, ${dollars(setAside)} is set aside, and ${dollars(turn.left)} is left`;
  const prices = turn.prices.map(([pool, price, reserve]) => `${pool} ${dollars(price)} (reserve ${dollars(reserve)})`);
  const score = `You have ${dollars(turn.yours)}. On the same random draws, ${turn.strategy} alone had ${dollars(turn.unaided)} by now.`;
  return [
    element("p", { class: "heading" }, turn.done ? "The episode is over." : `Tick ${turn.tick}: you are ${turn.seat}.`),
    element("p", { class: "score" }, score),
    turn.budget ? element("p", { class: "budget" }, `Of ${dollars(turn.budget)}, ${money}.`) : null,
    prices.length ? element("p", {}, `Last prices: ${prices.join(", ")}.`) : null,
  ];
}

/** A value that is left alone goes back exactly as it came, however it is shown. */
function fieldInput(row, field) {
  const value = row[field.name] ?? "";
  const what = field.name === "price" && row.type === "bid_for_capacity" ? "bid" : field.name;
  const attributes = {
    "aria-label": `${what} for ${row.job ?? row.type}`,
    name: field.name,
    oninput: (event) => Object.assign(row, { [field.name]: event.target.value, changed: true }),
  };
  if (!field.choices) {
    const shown = typeof value === "number" ? Number(value.toPrecision(5)) : value;
    const placeholder = what === "bid" && row.job ? "no bid" : "";
    return element("input", { ...attributes, type: "text", value: shown, placeholder });
  }
  const chosen = typeof value === "boolean" ? field.choices[value ? 0 : 1] : value;
  const options = [...new Set(["", ...field.choices, chosen])].map((choice) =>
    element(
      "option",
      { value: choice, selected: choice === chosen },
      choice || (field.required ? "choose" : "default"),
    ),
  );
  return element("select", attributes, options);
}
