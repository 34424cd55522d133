// Charts over a run's steps. A point is [step, mean], and then [least, most] if those differ.

const MARGIN = { left: 58, right: 14, top: 10, bottom: 30 };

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

function nearest(points, step) {
  return points.reduce((a, b) => (Math.abs(b[0] - step) < Math.abs(a[0] - step) ? b : a));
}

function showTip(event, title, lines) {
  const tip = byId("tip");
  tip.replaceChildren(element("h3", "", title), ...lines);
  tip.hidden = false;
  const flips = event.clientX + tip.offsetWidth + 30 > innerWidth;
  tip.style.left = `${Math.max(event.clientX + (flips ? -tip.offsetWidth - 14 : 14), 0)}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
}

function tipLine(colour, words) {
  return element("p", "key", swatch(colour), words);
}

// The axes, the restarts and the diagnoses, round whatever `paint` returns. It draws in pixels, and
// so again whenever its width changes. `describe` gives a tip's title and lines.
class Plot {
  static all = [];

  constructor(run, { height = 210, scale, label, paint, describe }) {
    Object.assign(this, { run, height, scale, label, paint, describe });
    this.element = element("div", "plot");
    this.element.addEventListener("pointermove", (event) => this.point(event));
    this.element.addEventListener("pointerleave", () => {
      byId("tip").hidden = true;
      for (const plot of Plot.all) plot.cursor.setAttribute("visibility", "hidden");
    });
    Plot.all.push(this);
  }

  get span() { return this.run.last_step - this.run.first_step + 1; }
  get innerWidth() { return this.width - MARGIN.left - MARGIN.right; }
  get innerHeight() { return this.height - MARGIN.top - MARGIN.bottom; }

  x(step) {
    const share = (step - this.run.first_step + 0.5) / this.span;
    return MARGIN.left + this.innerWidth * clamp(share, 0, 1);
  }

  y(value) { return MARGIN.top + this.innerHeight * (1 - this.scale.share(value)); }

  path(points) {
    return points.map(([step, value]) => `${this.x(step).toFixed(1)},${this.y(value).toFixed(1)}`)
      .join(" ");
  }

  upright(step, className) {
    return shape("line", { x1: this.x(step), x2: this.x(step), y1: MARGIN.top,
      y2: this.height - MARGIN.bottom, class: className });
  }

  axes() {
    const { first_step: first, last_step: last } = this.run;
    const steps = ticksWithin(first, last, this.innerWidth / 90, 1);
    return [
      ...this.scale.ticks.flatMap((tick) => [
        shape("line", { x1: MARGIN.left, x2: this.width - MARGIN.right,
          y1: this.y(tick), y2: this.y(tick) }),
        shape("text", { x: MARGIN.left - 8, y: this.y(tick) + 4, "text-anchor": "end" },
          this.label(tick))]),
      shape("text", { x: 0, y: this.height - 8 }, "step"),
      ...steps.map((step) => shape("text", { x: this.x(step), y: this.height - 8,
        "text-anchor": this.x(step) > this.width - 30 ? "end" : "middle" }, whole(step))),
    ];
  }

  draw() {
    this.width = this.element.clientWidth;
    this.cursor = this.upright(0, "cursor");
    this.cursor.setAttribute("visibility", "hidden");
    this.element.replaceChildren();
    const painted = this.paint(this);
    this.element.append(shape("svg", { width: this.width, height: this.height, role: "img" },
      ...this.axes(), ...painted,
      ...this.run.restarts.filter(({ step }) => step <= this.run.last_step)
        .map(({ step }) => this.upright(step - 0.5, "restart")),
      ...this.run.diagnoses.map(({ from, to }) => shape("rect", { class: "diagnosed",
        x: this.x(from - 0.5), width: Math.max(this.x(to + 0.5) - this.x(from - 0.5), 2),
        y: this.height - MARGIN.bottom + 3, height: 4 })),
      this.cursor));
  }

  point(event) {
    const box = this.element.getBoundingClientRect();
    const across = (event.clientX - box.left - MARGIN.left) / this.innerWidth;
    const step = this.run.first_step + clamp(Math.floor(across * this.span), 0, this.span - 1);
    for (const plot of Plot.all) {
      const line = plot.upright(step, "cursor");
      plot.cursor.replaceWith(line);
      plot.cursor = line;
    }
    const down = (event.clientY - box.top - MARGIN.top) / this.innerHeight;
    showTip(event, ...this.describe(step, down));
  }
}

function whole(count) {
  return count.toLocaleString("en");
}

function stepTitle(run, step) {
  return run.steps_per_point === 1 ? `Step ${whole(step)}`
    : `${whole(run.steps_per_point)} steps near ${whole(step)}`;
}

function paintCurve(plot, { points, colour, dotted }) {
  const edge = (index) => points.map((point) => [point[0], point[index] ?? point[1]]);
  const dots = points.length > (dotted ? 120 : 1) ? [] : points;
  return [
    shape("polygon", { class: "range", fill: colour,
      points: plot.path([...edge(3), ...edge(2).reverse()]) }),
    shape("polyline", { class: "curve", stroke: colour, points: plot.path(points) }),
    ...dots.map(([step, value]) =>
      shape("circle", { cx: plot.x(step), cy: plot.y(value), r: 2.5, fill: colour })),
  ];
}

// Each curve has a title, a colour and points. `marks` is one more, drawn as ticks along the top.
function curvePlot(run, curves, { fromZero, label, height, marks }) {
  const tick = (plot, [step]) => shape("rect",
    { x: plot.x(step) - 1, y: MARGIN.top, width: 2, height: 12, fill: marks.colour });
  const line = (step) => ({ title, colour, points }) => {
    const [at, mean, least, most] = nearest(points, step);
    const range = least === undefined ? "" : ` (${label(least)} to ${label(most)})`;
    const elsewhere = Math.abs(at - step) >= run.steps_per_point ? `, at step ${whole(at)}` : "";
    return tipLine(colour, `${title}: ${label(mean)}${range}${elsewhere}`);
  };
  return new Plot(run, {
    height, label, scale: scaleFor(curves, fromZero),
    paint: (plot) => [...curves.flatMap((curve) => paintCurve(plot, curve)),
      ...(marks?.points ?? []).map((point) => tick(plot, point))],
    describe: (step) => [stepTitle(run, step), curves.map(line(step))],
  });
}

// Each part's share of the sum of all, stacked from the bottom up.
function sharePlot(run, parts, label) {
  const values = parts.map(({ points }) => new Map(points.map(([step, mean]) => [step, mean])));
  const columns = parts[0].points.map(([step]) => {
    let sum = 0;
    const sums = [0, ...values.map((value) => (sum += value.get(step) ?? 0))];
    return [step, sums.map((below) => below / (sum || 1)), sum];
  });
  const reach = run.steps_per_point / 2;
  const edge = (i) => columns.flatMap(([step, tops], at) => [
    [at ? (columns[at - 1][0] + step) / 2 : step - reach, tops[i]],
    [at + 1 < columns.length ? (columns[at + 1][0] + step) / 2 : step + reach, tops[i]]]);
  return new Plot(run, {
    height: 240, label, scale: linearScale(0, 1),
    paint: (plot) => parts.map(({ colour }, i) => shape("polygon",
      { fill: colour, points: plot.path([...edge(i + 1), ...edge(i).reverse()]) })),
    describe: (step) => {
      const [, tops, sum] = nearest(columns, step);
      const lines = parts.map(({ title, colour }, i) => tops[i + 1] - tops[i] >= 0.0005 &&
        tipLine(colour, `${title}: ${label(tops[i + 1] - tops[i])}`));
      return [`${stepTitle(run, step)}: ${figure(sum)} s a step`, lines.filter(Boolean).reverse()];
    },
  });
}
