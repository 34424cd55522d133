// What every page has: elements, figures, tables, bars and a line chart.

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

function counted(count, one, many = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

function partsOf(kinds, values) {
  return Object.entries(kinds).map(([key, kind]) => ({ ...kind, value: values[key] }))
    .filter(({ value }) => value > 0);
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

function compact(value) {
  return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
}

function inBytes(bytes) {
  const power = Math.min(Math.max(Math.floor(Math.log10(bytes) / 3), 0), 5);
  return `${figure(bytes / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
}

function inDollars(dollars) {
  return `$${dollars >= 0.1 && dollars < 100 ? dollars.toFixed(2) : figure(dollars)}`;
}

// Each part has a title, a colour and a value. The track stands for `whole`.
function stackedBar(parts, whole, unit) {
  const bar = element("div", "stack");
  for (const { title, colour, value } of parts) {
    bar.append(swatch(colour));
    bar.lastChild.style.width = `${100 * value / whole}%`;
    bar.lastChild.title = `${title}: ${figure(value)} ${unit}`;
  }
  return bar;
}

function shape(name, attributes, ...children) {
  const node = document.createElementNS(byId("drawing").content.firstChild.namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

// Steps of 1, 2 or 5 times a power of ten, from 0 to `most` or just past it.
function ticksUpTo(most) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  const step = power * [1, 2, 5, 10].find((factor) => 5 * factor * power >= most);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, i) => i * step);
}

// The points stand evenly apart. Each has a label, a value (or null), a tip, and may be marked.
function lineChart(title, axis, points) {
  const width = 620, height = 250, left = 52, right = 26, top = 28, bottom = 42;
  const ticks = ticksUpTo(Math.max(...points.map(({ value }) => value ?? 0)) || 1);
  const x = (i) => left + 14 + i * (width - left - right - 14) / Math.max(points.length - 1, 1);
  const y = (value) => height - bottom - (height - top - bottom) * value / ticks.at(-1);
  const text = (words, at) => shape("text", at, words);
  const drawn = points.map((point, i) => ({ ...point, i })).filter(({ value }) => value !== null);
  return shape("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img" },
    shape("title", {}, `${title} by ${axis}`),
    text(title, { x: 0, y: 12, class: "heading" }),
    text(axis, { x: (left + width) / 2, y: height - 4, class: "middle" }),
    ...ticks.flatMap((tick) => [shape("line", { x1: left, x2: width, y1: y(tick), y2: y(tick) }),
      text(compact(tick), { x: left - 8, y: y(tick) + 4, class: "end" })]),
    ...points.map(({ label }, i) => text(label, { x: x(i), y: height - 24, class: "middle" })),
    shape("polyline", { points: drawn.map(({ i, value }) => `${x(i)},${y(value)}`).join(" ") }),
    ...drawn.map(({ i, value, tip, marked }) => shape("circle",
      { cx: x(i), cy: y(value), r: marked ? 6 : 4, class: marked ? "marked" : "" },
      shape("title", {}, tip))));
}
