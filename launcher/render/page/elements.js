// What every page has: elements, figures, tables, bars, buttons and the tip.

const TIME_PARTS = {
  compute: { title: "Compute", colour: "#4f86e8" },
  tp: { title: "Tensor", colour: "#2f9e63" },
  ep: { title: "Expert", colour: "#b56fd8" },
  cp: { title: "Context", colour: "#49c3c0" },
  dp: { title: "Data", colour: "#ee8a35" },
  pp: { title: "Pipeline", colour: "#cf3d3d" },
  bubble: { title: "Bubble", colour: "#e9c846" },
  optimizer: { title: "Optimizer", colour: "#77829a" },
};

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function swatch(colour) {
  const made = element("i");
  made.style.background = colour;
  return made;
}

function whole(count) {
  return count.toLocaleString("en");
}

function counted(count, one, many = `${one}s`) {
  return `${whole(count)} ${count === 1 ? one : many}`;
}

function keyOf(parts, describe) {
  return element("p", "key", ...parts.map((part) =>
    element("span", "", swatch(part.colour), describe(part))));
}

function card(className, title, ...children) {
  return element("section", className, element("h3", "", title), ...children);
}

// Each is a value, a label, and perhaps a class.
function figuresOf(figures) {
  return element("div", "figures", ...figures.map(([value, label, className]) =>
    element("p", className ?? "", element("b", "", value), label)));
}

// Each column has a title, and a function from a row to its cell. An empty column is left out.
function tableOf(columns, rows) {
  const used = columns.filter(([, cell]) => rows.some(cell));
  const line = (row) => element("tr", row.planned ? "planned" : "",
    ...used.map(([, cell, className]) => element("td", className ?? "", cell(row) || "")));
  const head = element("tr", "", ...used.map(([title, , className]) =>
    element("th", className ?? "", title)));
  return element("table", "", element("thead", "", head), element("tbody", "", ...rows.map(line)));
}

function figure(value) {
  return value.toLocaleString("en", { maximumSignificantDigits: 3 });
}

function percent(share) {
  return `${figure(100 * share)}%`;
}

function compact(value) {
  return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
}

// Those of `kinds` that have a value.
function partsOf(kinds, values) {
  return Object.entries(kinds).map(([key, kind]) => ({ ...kind, value: values[key] }))
    .filter(({ value }) => value > 0);
}

// Each part has a title, a colour and a value. The track stands for `total`.
function stackedBar(parts, total, describe) {
  return element("div", "stack", ...parts.map(({ title, colour, value }) => {
    const part = Object.assign(swatch(colour), { title: `${title}: ${describe(value)}` });
    part.style.width = `${100 * value / total}%`;
    return part;
  }));
}

// A button for each of the `titles`, which are by value. `press` shows which is chosen.
function buttonsOf(titles, choose) {
  return Object.entries(titles).map(([value, title]) =>
    Object.assign(element("button", "", title), { value, onclick: () => choose(value) }));
}

function press(fieldset, value) {
  for (const button of fieldset.elements)
    button.setAttribute("aria-pressed", button.value === value);
}

function showTip(title, lines) {
  byId("tip").replaceChildren(element("h3", "", title), ...lines);
  byId("tip").hidden = false;
}

// Below a box of the window, and beside it, so as to hide none of it.
function placeTip({ left, right, bottom }) {
  const margin = 14, tip = byId("tip");
  tip.style.left = "0";
  const { width, height } = tip.getBoundingClientRect();
  const fits = right + width + 2 * margin < document.documentElement.clientWidth;
  tip.style.left = `${Math.max(0, fits ? right + margin : left - width - margin)}px`;
  tip.style.top = `${Math.max(0, Math.min(bottom + margin, innerHeight - height - margin))}px`;
}
