// The slider, the keys and the filters.

import { duration, element } from "./drawing.js";

const PLAY_STEP_MS = 250;
const KEY_STEPS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -1e9, End: 1e9 };
const MOST_LISTED_JOBS = 2000;

export class Toolbar {
  constructor(viewer) {
    this.viewer = viewer;
    const choose = viewer.choose;
    const [episode] = viewer.episodes;
    this.timer = null;
    this.playButton = element(
      "button",
      { class: "play", title: "Space plays. The arrows step.", onclick: () => this.toggle() },
      "Play",
    );
    this.slider = element("input", {
      type: "range",
      "aria-label": "tick",
      max: viewer.lastTick,
      oninput: () => choose({ tick: Number(this.slider.value) }),
    });
    this.clock = element("output", { class: "clock" });
    const seats = episode.seats.map((seat) =>
      element("option", { value: seat.seat }, `${seat.seat} ${seat.label} (${seat.strategy})`),
    );
    this.seatList = element(
      "select",
      { "aria-label": "seat", onchange: () => choose({ seat: this.seatList.value, job: "" }) },
      element("option", { value: "" }, "All seats"),
      seats,
    );
    this.jobList = element("select", { "aria-label": "job", onchange: () => this.goToJob(this.jobList.value) });
    this.element = element(
      "div",
      { class: "toolbar" },
      this.playButton,
      this.slider,
      this.clock,
      this.seatList,
      this.jobList,
    );
    if (viewer.episodes.length > 1) {
      const parting = viewer.parting;
      const goThere = () => choose({ tick: parting.tick, seat: parting.orders[0]?.[0] ?? viewer.choice.seat, job: "" });
      const attributes = { class: "parting", disabled: !parting, onclick: goThere };
      this.element.append(
        element("button", attributes, parting ? `They part at tick ${parting.tick}` : "They never part"),
      );
    }
  }

  /** If the job is not open in the present tick, it moves to the job's first. */
  goToJob(name) {
    const [episode] = this.viewer.episodes;
    const job = episode.jobs.get(name);
    const now = this.viewer.choice.tick * episode.tick_s;
    const isElsewhere = job && (now < job.arrival_s || (job.ended_s !== null && job.ended_s <= now));
    this.viewer.choose(isElsewhere ? { job: name, tick: Math.ceil(job.arrival_s / episode.tick_s) } : { job: name });
  }

  listJobs(choice) {
    const [episode] = this.viewer.episodes;
    const jobs = choice.seat
      ? [...episode.jobs.values()].filter((job) => episode.isChosen({ seat: choice.seat }, job.seat))
      : [];
    const listed = jobs.filter((job, position) => position < MOST_LISTED_JOBS || job.job === choice.job);
    const options = listed.map((job) => element("option", { value: job.job }, `${job.job} (${job.status})`));
    this.jobList.replaceChildren(element("option", { value: "" }, "All jobs"), ...options);
    this.jobList.disabled = !jobs.length;
    this.seatList.value = choice.seat;
    this.jobList.value = choice.job;
  }

  showTick(tick) {
    this.slider.value = tick;
    this.clock.textContent = `tick ${tick}, ${duration(tick * this.viewer.episodes[0].tick_s)}`;
  }

  toggle() {
    if (this.timer !== null) {
      this.stop();
      return;
    }
    const viewer = this.viewer;
    if (viewer.choice.tick >= viewer.lastTick) {
      viewer.choose({ tick: 0 });
    }
    this.playButton.textContent = "Pause";
    this.timer = setInterval(() => {
      if (!viewer.isPressed) {
        viewer.choose({ tick: viewer.choice.tick + 1 });
      }
      if (viewer.choice.tick >= viewer.lastTick) {
        this.stop();
      }
    }, PLAY_STEP_MS);
  }

  stop() {
    clearInterval(this.timer);
    this.timer = null;
    this.playButton.textContent = "Play";
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) {
      return;
    }
    if (event.target.matches("select") || (event.key === " " && event.target.matches("button"))) {
      event.stopPropagation(); // these have their own keys, which a notebook would take
      return;
    }
    if (event.key in KEY_STEPS) {
      this.viewer.choose({ tick: this.viewer.choice.tick + KEY_STEPS[event.key] });
    } else if (event.key === " ") {
      this.toggle();
    } else if (event.key === "Escape") {
      this.viewer.choose({ seat: "", job: "" });
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation(); // or a notebook would move to another cell
  }
}
