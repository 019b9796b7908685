// The two places where the viewer shows: a page, and a notebook's widget.

import { element } from "./drawing.js";
import { unpack } from "./episode.js";
import { SeatForm } from "./seat_form.js";
import { Viewer } from "./viewer.js";

function choiceIn(address) {
  const asked = new URLSearchParams(address);
  return {
    tick: Math.round(Number(asked.get("tick"))) || 0,
    seat: asked.get("seat") ?? "",
    job: asked.get("job") ?? "",
  };
}

/** It opens where its address says, or else where it was saved. The address then follows what is chosen. */
export async function showOnPage(holder, data, saved) {
  const asked = () => choiceIn(`${location.hash.slice(1)}&${saved}`);
  let timer = null;
  const keepInAddress = (choice) => {
    clearTimeout(timer); // a browser allows only so many changes of address in a second
    timer = setTimeout(() => history.replaceState(null, "", `#${new URLSearchParams(choice)}`), 50);
  };
  const viewer = new Viewer(await unpack(data), asked(), keepInAddress);
  addEventListener("hashchange", () => viewer.show(asked()));
  holder.replaceChildren(viewer.element);
  viewer.element.focus({ preventScroll: true });
}

export async function showInWidget({ model, el }) {
  const form = new SeatForm((message) => model.send(message));
  const holder = element("div");
  let viewer = null;
  const chosen = () => ({ tick: model.get("tick"), seat: model.get("seat"), job: model.get("job") });

  function tellPython(choice) {
    for (const [name, value] of Object.entries(choice)) {
      model.set(name, value);
    }
    model.save_changes();
  }

  async function load() {
    const data = model.get("data");
    const unpacked = await unpack(data);
    if (data === model.get("data")) {
      viewer?.toolbar.stop();
      viewer = new Viewer(unpacked, chosen(), tellPython);
      holder.replaceChildren(viewer.element);
    }
  }

  function showTurn() {
    if (model.get("turn")?.seat) {
      form.show(model.get("turn"));
    }
  }

  for (const name of ["tick", "seat", "job"]) {
    model.on(`change:${name}`, () => {
      if (viewer && viewer.choice[name] !== model.get(name)) {
        viewer.show({ [name]: model.get(name) });
      }
    });
  }
  model.on("change:data", load);
  model.on("change:turn", showTurn);
  model.on("change:problem", () => form.complain(model.get("problem").text));
  el.append(form.element, holder);
  showTurn();
  await load();
  return () => viewer?.toolbar.stop();
}
