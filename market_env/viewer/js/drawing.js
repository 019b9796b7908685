// Small helpers for elements and figures. Text is only ever set as text, so a name can never become markup.

const SVG_TAGS = new Set(["svg", "g", "rect", "line", "path", "text", "title"]);
// None is red, which stands for a failed node.
const SEAT_COLOURS = [
  "#0072b2",
  "#e69f00",
  "#009e73",
  "#cc79a7",
  "#56b4e9",
  "#d55e00",
  "#8a6fd1",
  "#a6a03a",
  "#2aa6a6",
  "#b5723a",
  "#e06c86",
  "#6d8f4e",
  "#5b6ee1",
  "#9b4f96",
  "#76c043",
  "#4f6d7a",
];

/** An element. An attribute such as `onclick` is a listener, and one that is false or missing is left out. */
export function element(tag, attributes = {}, ...children) {
  const made = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      made.addEventListener(name.slice(2), value);
    } else if (value !== false && value !== undefined) {
      made.setAttribute(name, value);
    }
  }
  made.append(...children.flat(2).filter((child) => child !== null));
  return made;
}

export function table(header, rows) {
  const head = element(
    "tr",
    {},
    header.map((name) => element("th", {}, name)),
  );
  return element("div", { class: "scrolls" }, element("table", {}, head, rows));
}

export function cells(...contents) {
  return contents.map((content) => element("td", {}, content));
}

export function remark(text) {
  return element("p", { class: "remark" }, text);
}

export function swatch(colour) {
  return element("span", { class: "swatch", style: `background: ${colour}` });
}

export function colourAt(position) {
  return SEAT_COLOURS[position % SEAT_COLOURS.length];
}

const TWO_PLACES = new Intl.NumberFormat("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const AT_MOST_ONE_PLACE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 1 });

export function dollars(amount) {
  if (amount === null) {
    return "";
  }
  return `${amount <= -0.005 ? "-" : ""}$${TWO_PLACES.format(Math.abs(amount))}`;
}

export function figure(number) {
  return AT_MOST_ONE_PLACE.format(number);
}

export function duration(seconds) {
  if (Math.abs(seconds) < 120) {
    return `${Math.round(seconds)} s`;
  }
  return Math.abs(seconds) < 7200 ? `${Math.round(seconds / 60)} min` : `${figure(seconds / 3600)} h`;
}
