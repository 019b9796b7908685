// Holds what is chosen (a tick, a seat and a job), and keeps each episode's panels in step with it.

import { difference } from "./difference.js";
import { element, remark } from "./drawing.js";
import { auctionPanel } from "./panel_auction.js";
import { dayPanel } from "./panel_day.js";
import { forwardsPanel } from "./panel_forwards.js";
import { jobsPanel } from "./panel_jobs.js";
import { moneyPanel } from "./panel_money.js";
import { nodesPanel } from "./panel_nodes.js";
import { notesPanel } from "./panel_notes.js";
import { ledgerPanel, ordersPanel } from "./panel_orders.js";
import { pricesPanel } from "./panel_prices.js";
import { servicePanel } from "./panel_service.js";
import { storyPanel } from "./panel_story.js";
import { Toolbar } from "./toolbar.js";

// A panel says whether it `suits` an episode. Its `charts` are made when the filter changes, and `draw` at each tick.
const PANEL_COLUMNS = [
  [pricesPanel, auctionPanel, nodesPanel],
  [notesPanel, ordersPanel, ledgerPanel],
  [moneyPanel, dayPanel, servicePanel, forwardsPanel],
];

export class Viewer {
  constructor({ episodes, parting }, choice, onChoice) {
    this.episodes = episodes;
    this.parting = parting;
    this.isPressed = false; // play waits meanwhile, since a click on something that is redrawn would be lost
    this.lastTick = Math.max(...episodes.map((episode) => episode.ticks), 1) - 1;
    this.choice = {};
    this.choose = (change) => {
      this.show(change);
      onChoice(this.choice);
    };
    this.toolbar = new Toolbar(this);
    this.between = element("div");
    this.sides = element("div", { class: "sides" });
    const press = (isPressed) => () => {
      this.isPressed = isPressed;
    };
    const attributes = {
      class: "viewer",
      tabindex: 0,
      "data-lm-suppress-shortcuts": true, // or JupyterLab takes the keys
      onkeydown: (event) => this.toolbar.onKey(event),
      onpointerdown: press(true),
      onpointerup: press(false),
      onpointerleave: press(false),
    };
    this.element = element("div", attributes, this.toolbar.element, this.between, this.sides);
    this.show(choice);
  }

  show(change) {
    const before = this.choice;
    const choice = { ...before, ...change };
    choice.tick = Math.min(Math.max(choice.tick, 0), this.lastTick);
    if (choice.job && !choice.seat) {
      choice.seat = this.episodes[0].jobs.get(choice.job)?.seat ?? "";
    }
    this.choice = choice;
    if (choice.seat !== before.seat || choice.job !== before.job) {
      this.updates = [];
      for (const episode of this.episodes) {
        episode.extents.clear();
      }
      this.sides.replaceChildren(...this.episodes.map((episode) => this.side(episode)));
      if (this.episodes.length > 1) {
        this.between.replaceChildren(difference(this.episodes, this.parting, choice));
      }
      this.toolbar.listJobs(choice);
    }
    this.toolbar.showTick(choice.tick);
    for (const update of this.updates) {
      update();
    }
  }

  side(episode) {
    if (!episode.ticks) {
      return remark("No tick has been played yet.");
    }
    const built = (panels) =>
      panels.filter((panel) => panel.suits(episode, this.choice)).map((panel) => this.panel(episode, panel));
    const columns = PANEL_COLUMNS.map(built).filter((panels) => panels.length);
    const strategy = episode.seatNamed(this.choice.seat)?.strategy;
    const plays = strategy ? `: ${this.choice.seat} plays ${strategy}` : "";
    return element(
      "div",
      { class: "side" },
      element("p", { class: "heading" }, episode.side ? `${episode.side}. ` : "", episode.title, plays),
      element(
        "div",
        { class: "columns" },
        columns.map((panels) => element("div", {}, panels)),
      ),
      built([storyPanel, jobsPanel]),
    );
  }

  panel(episode, panel) {
    const charts = panel.charts?.(episode, this.choice, this.choose) ?? [];
    const body = element("div");
    this.updates.push(() => {
      const choice = { ...this.choice, tick: Math.min(this.choice.tick, episode.ticks - 1) };
      for (const chart of charts) {
        chart.mark(choice.tick);
      }
      if (panel.draw) {
        body.replaceChildren(element("div", {}, panel.draw(episode, choice, this.choose)));
      }
    });
    const pictures = charts.map((chart) => chart.element);
    return element("section", { "data-panel": panel.name }, element("h3", {}, panel.title), pictures, body);
  }
}
