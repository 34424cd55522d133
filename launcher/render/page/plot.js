// The charts of every page. A point is [x, mean], and then [least, most] if those differ.
//
// The x axis holds the whole numbers from its `first` to its `last`, with a point every `stride`
// and a tick every `spacing` pixels or more. It has a `name`, and words an x as a tick's `label`,
// as a `place` in a sentence and as a tip's `title`. `marks` gives shapes for each of its plots.

const MARGIN = { left: 58, right: 14, top: 10, bottom: 30 };

function shape(name, attributes, ...children) {
  const node = document.createElementNS(byId("drawing").content.firstChild.namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

// Round values from `low` to `high`, about `count` of them.
function ticksWithin(low, high, count, finest = 0) {
  const rough = (high - low) / count || 1, power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(power * [1, 2, 5, 10].find((factor) => factor * power >= rough), finest);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

function linearScale(low, high) {
  return { share: (value) => (value - low) / (high - low), ticks: ticksWithin(low, high, 6) };
}

function logScale(low, high) {
  const first = Math.floor(Math.log10(low)), decades = Math.log10(high / low);
  const factors = decades > 2.5 ? [1] : decades > 1.2 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 7];
  const stride = Math.ceil(decades / 6), ticks = [];
  for (let power = first; 10 ** power <= high; power += stride) {
    ticks.push(...factors.map((factor) => factor * 10 ** power));
  }
  return {
    logarithmic: true,
    share: (value) => Math.log10(value / low) / decades,
    ticks: ticks.filter((tick) => tick >= low && tick <= high),
  };
}

// A wide range that need not start at zero is logarithmic, so that a spike flattens nothing.
function scaleFor(curves, fromZero) {
  const values = curves.flatMap(({ points }) => points.flatMap((point) => point.slice(1)));
  const low = Math.min(...values), high = Math.max(...values);
  if (fromZero) return linearScale(Math.min(low, 0), high > 0 ? 1.08 * high : 1);
  if (low > 0 && high > 4 * low) return logScale(low / 1.08, high * 1.08);
  const room = 0.06 * Math.max(high - low, 0.05 * Math.abs(high)) || 1;
  return linearScale(low - room, high + room);
}

function nearest(points, x) {
  return points.reduce((a, b) => (Math.abs(b[0] - x) < Math.abs(a[0] - x) ? b : a));
}

function tipLine(colour, words) {
  return element("p", "key", swatch(colour), words);
}

// The axes round whatever `paint` returns. It draws in pixels, and so again whenever its width
// changes. `describe` gives a tip's title and lines.
class Plot {
  static all = [];

  // Call it once the plots are in the page.
  static start() {
    const drawAll = () => {
      for (const plot of Plot.all) if (plot.width !== plot.element.clientWidth) plot.draw();
    };
    drawAll();
    drawAll(); // that may have brought a scroll bar
    Plot.observer ??= new ResizeObserver(drawAll);
    Plot.observer.observe(document.body);
  }

  constructor(axis, { height = 210, scale, label, paint, describe }) {
    Object.assign(this, { axis, height, scale, label, paint, describe });
    this.element = element("div", "plot");
    this.element.addEventListener("pointermove", (event) => this.point(event));
    this.element.addEventListener("pointerleave", () => {
      byId("tip").hidden = true;
      for (const plot of Plot.all) plot.cursor.setAttribute("visibility", "hidden");
    });
    Plot.all.push(this);
  }

  get span() { return this.axis.last - this.axis.first + 1; }
  get innerWidth() { return this.width - MARGIN.left - MARGIN.right; }
  get innerHeight() { return this.height - MARGIN.top - MARGIN.bottom; }

  x(at) {
    const share = (at - this.axis.first + 0.5) / this.span;
    return MARGIN.left + this.innerWidth * clamp(share, 0, 1);
  }

  y(value) { return MARGIN.top + this.innerHeight * (1 - this.scale.share(value)); }

  path(points) {
    return points.map(([at, value]) => `${this.x(at).toFixed(1)},${this.y(value).toFixed(1)}`)
      .join(" ");
  }

  upright(at, className) {
    return shape("line", { x1: this.x(at), x2: this.x(at), y1: MARGIN.top,
      y2: this.height - MARGIN.bottom, class: className });
  }

  axes() {
    const { name, first, last, spacing, label } = this.axis;
    const ticks = ticksWithin(first, last, this.innerWidth / spacing, 1);
    return [
      ...this.scale.ticks.flatMap((tick) => [
        shape("line", { x1: MARGIN.left, x2: this.width - MARGIN.right,
          y1: this.y(tick), y2: this.y(tick) }),
        shape("text", { x: MARGIN.left - 8, y: this.y(tick) + 4, "text-anchor": "end" },
          this.label(tick))]),
      shape("text", { x: 0, y: this.height - 8 }, name),
      ...ticks.map((at) => shape("text", { x: this.x(at), y: this.height - 8,
        "text-anchor": this.x(at) > this.width - 30 ? "end" : "middle" }, label(at))),
    ];
  }

  draw() {
    this.width = this.element.clientWidth;
    this.cursor = this.upright(0, "cursor");
    this.cursor.setAttribute("visibility", "hidden");
    this.element.replaceChildren();
    const painted = this.paint(this);
    this.element.append(shape("svg", { width: this.width, height: this.height, role: "img" },
      ...this.axes(), ...painted, ...this.axis.marks(this), this.cursor));
  }

  point(event) {
    const box = this.element.getBoundingClientRect();
    const across = (event.clientX - box.left - MARGIN.left) / this.innerWidth;
    const at = this.axis.first + clamp(Math.floor(across * this.span), 0, this.span - 1);
    for (const plot of Plot.all.filter(({ axis }) => axis.name === this.axis.name)) {
      const line = plot.upright(at, "cursor");
      plot.cursor.replaceWith(line);
      plot.cursor = line;
    }
    const down = (event.clientY - box.top - MARGIN.top) / this.innerHeight;
    showTip(...this.describe(at, down));
    placeTip({ left: event.clientX, right: event.clientX, bottom: event.clientY });
  }
}

// A curve with `smoothed` points is drawn faintly, behind those.
function paintCurve(plot, { points, colour, dotted, smoothed }) {
  const edge = (index) => points.map((point) => [point[0], point[index] ?? point[1]]);
  const dots = points.length > (dotted ? 120 : 1) ? [] : points;
  return [
    shape("polygon", { class: "range", fill: colour,
      points: plot.path([...edge(3), ...edge(2).reverse()]) }),
    shape("polyline", { class: smoothed ? "curve faint" : "curve", stroke: colour,
      points: plot.path(points) }),
    smoothed ? shape("polyline", { class: "curve smooth", stroke: colour,
      points: plot.path(smoothed) }) : "",
    ...dots.map(([at, value]) =>
      shape("circle", { cx: plot.x(at), cy: plot.y(value), r: 2.5, fill: colour })),
  ];
}

// Each curve has a title, a colour, points, and perhaps a `stride` of its own.
// `marks` is one more, drawn as ticks along the top.
function curvePlot(axis, curves, { fromZero, label, height, marks }) {
  const tick = (plot, [at]) => shape("rect",
    { x: plot.x(at) - 1, y: MARGIN.top, width: 2, height: 12, fill: marks.colour });
  const line = (at) => ({ title, colour, points, stride = axis.stride }) => {
    const [near, mean, least, most] = nearest(points, at);
    const range = least === undefined ? "" : ` (${label(least)} to ${label(most)})`;
    const elsewhere = Math.abs(near - at) >= stride ? `, at ${axis.place(near)}` : "";
    return tipLine(colour, `${title}: ${label(mean)}${range}${elsewhere}`);
  };
  return new Plot(axis, {
    height, label, scale: scaleFor(curves, fromZero),
    paint: (plot) => [...curves.flatMap((curve) => paintCurve(plot, curve)),
      ...(marks?.points ?? []).map((point) => tick(plot, point))],
    describe: (at) => [axis.title(at), curves.map(line(at))],
  });
}
