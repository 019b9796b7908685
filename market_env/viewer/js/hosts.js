// The two places where the viewer shows: a page, and a notebook's widget.

import { element } from "./drawing.js";
import { unpack } from "./episode.js";
import { seatForm } from "./seat_form.js";
import { Viewer } from "./viewer.js";

export async function showOnPage(holder, data, seat) {
  const asked = new URLSearchParams(location.hash.slice(1));
  const choice = { tick: Number(asked.get("tick")) || 0, seat: asked.get("seat") ?? seat, job: asked.get("job") ?? "" };
  const unpacked = await unpack(data);
  const viewer = new Viewer(unpacked, choice, () => {});
  holder.replaceChildren(viewer.element);
  viewer.element.focus({ preventScroll: true });
}

export async function showInWidget({ model, el }) {
  const form = element("div");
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
      form.replaceChildren(seatForm(model.get("turn"), (message) => model.send(message)));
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
  el.append(form, holder);
  showTurn();
  await load();
  return () => viewer?.toolbar.stop();
}
