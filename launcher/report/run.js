// The cards of a run's page, or of one that compares runs. This script comes last, and starts it.

const BLUE = "#4f86e8", ORANGE = "#ee8a35", GREEN = "#2f9e63", RED = "#cf3d3d";
const RUN_COLOURS = [BLUE, ORANGE, GREEN, RED, "#b56fd8", "#49c3c0", "#8a5a3a", "#e873b0",
  "#c2a41c", "#77829a"];

// What the controls have chosen.
const view = { axis: "step", smoothing: 0.6 };

const RUN_PARTS = {
  ...TIME_PARTS,
  dp: { ...TIME_PARTS.dp, title: "Data parallel" },
  sync: { title: "End of step", colour: "#9cc0fa" },
  data: { title: "Loading data", colour: "#e873b0" },
  checkpoint: { title: "Checkpoint", colour: "#8a5a3a" },
  evaluation: { title: "Evaluation", colour: "#a5cf6a" },
  other: { title: "Other", colour: "#77829a" },
};

const CAUSES = {
  storage: "Storage", checkpoint: "Checkpoints", slow_rank: "Slow rank", experts: "Uneven experts",
  slow_link: "Slow link", communication: "Communication", bubble: "Bubble", slowdown: "Slowdown",
  imbalance: "Uneven work",
};

function precise(value) {
  const size = Math.abs(value);
  if (size && (size < 0.001 || size >= 1e15)) return Number(value.toPrecision(3)).toExponential();
  return size >= 1e4 ? compact(value) : value.toLocaleString("en", { maximumSignificantDigits: 4 });
}

function duration(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "hours"], [60, "min"]]
    .find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${figure(seconds / size)} ${unit}`;
}

function canCountTokens(run) {
  return Boolean(run.series.tokens_seen) || run.jobs.at(-1)?.tokens_per_step > 0;
}

// The tokens seen after a step, which between the known points is on a straight line.
function tokensAt(run, step) {
  const seen = run.series.tokens_seen;
  if (!seen) return step * run.jobs.at(-1).tokens_per_step;
  const known = [[0, 0], ...seen.points.filter(([at]) => at > 0 && at < run.last_step),
    [run.last_step, seen.last]];
  const after = Math.max(known.findIndex(([at]) => at >= Math.min(step, run.last_step)), 1);
  const [[x0, y0], [x1, y1]] = known.slice(after - 1);
  return y0 + (y1 - y0) * (step - x0) / (x1 - x0 || 1);
}

// An x axis of steps or of tokens. `of` gives a step's place. For one run, it has the restarts and
// the diagnoses.
function axisOf(runs, name = "step") {
  const of = name === "step" ? (_, step) => step : tokensAt;
  const first = name === "step" ? Math.min(...runs.map((run) => run.first_step)) : 0;
  const last = Math.ceil(Math.max(...runs.map((run) => of(run, run.last_step))));
  const [run] = runs, stride = runs.length === 1 ? run.steps_per_point : 1;
  const words = name === "step" ? {
    label: whole, place: (step) => `step ${whole(step)}`,
    title: (step) => `${stride === 1 ? "Step" : `${whole(stride)} steps near`} ${whole(step)}`,
  } : {
    label: compact, place: (tokens) => `${compact(tokens)} tokens`,
    title: (tokens) => `Near ${compact(tokens)} tokens`,
  };
  const marks = (plot) => {
    const x = (step) => plot.x(of(run, step));
    return [
      ...run.restarts.filter(({ step }) => step <= run.last_step)
        .map(({ step }) => plot.upright(of(run, step - 0.5), "dashed")),
      ...run.diagnoses.map(({ from, to }) => shape("rect", { class: "diagnosed",
        x: x(from - 0.5), width: Math.max(x(to + 0.5) - x(from - 0.5), 2),
        y: plot.height - MARGIN.bottom + 3, height: 4 }))];
  };
  return { name, of, first, last, stride, spacing: 90, ...words,
    marks: runs.length === 1 ? marks : () => [] };
}

// As TensorBoard does: an exponential moving average that is not biased towards its start.
function smooth(points, weight) {
  let sum = 0, total = 0;
  return points.map(([at, value]) =>
    [at, (sum = weight * sum + value) / (total = weight * total + 1)]);
}

function curveOf(run, axis, name, title, colour) {
  const { initial_eval_loss: initial, [name]: series } = run.series;
  const before = name === "eval_loss" && initial ? [[0, initial.last]] : [];
  const points = [...before, ...series?.points ?? []]
    .map(([step, ...values]) => [axis.of(run, step), ...values]);
  const stride = run.steps_per_point * axis.of(run, run.last_step) / run.last_step || 1;
  return points.length > 0 && { title, colour, points, stride, dotted: name === "eval_loss",
    smoothed: name === "loss" && view.smoothing > 0 && smooth(points, view.smoothing) };
}

// Each part's share of the sum of all, stacked from the bottom up.
function sharePlot(axis, parts) {
  const values = parts.map(({ points }) => new Map(points.map(([step, mean]) => [step, mean])));
  const columns = parts[0].points.map(([step]) => {
    let sum = 0;
    const sums = [0, ...values.map((value) => (sum += value.get(step) ?? 0))];
    return [step, sums.map((below) => below / (sum || 1)), sum];
  });
  const reach = axis.stride / 2;
  const edge = (i) => columns.flatMap(([step, tops], at) => [
    [at ? (columns[at - 1][0] + step) / 2 : step - reach, tops[i]],
    [at + 1 < columns.length ? (columns[at + 1][0] + step) / 2 : step + reach, tops[i]]]);
  return new Plot(axis, {
    height: 240, label: percent, scale: linearScale(0, 1),
    paint: (plot) => parts.map(({ colour }, i) => shape("polygon",
      { fill: colour, points: plot.path([...edge(i + 1), ...edge(i).reverse()]) })),
    describe: (step) => {
      const [, tops, sum] = nearest(columns, step);
      const lines = parts.map(({ title, colour }, i) => tops[i + 1] - tops[i] >= 0.0005 &&
        tipLine(colour, `${title}: ${percent(tops[i + 1] - tops[i])}`));
      return [`${axis.title(step)}: ${figure(sum)} s a step`, lines.filter(Boolean).reverse()];
    },
  });
}

// A curve is a series, its title and its colour. A chart with none of its series is left out.
const CHARTS = {
  loss: { title: "Loss", size: "wide", height: 300, marked: true,
    curves: [["loss", "Training", BLUE], ["eval_loss", "Held out", ORANGE]] },
  norm: { title: "Gradient norm", curves: [["grad_norm", "Before clipping", BLUE]] },
  rate: { title: "Learning rate", fromZero: true, curves: [["lr", "Rate", BLUE]] },
  speed: { title: "Tokens a second", fromZero: true,
    curves: [["tokens_per_second", "Tokens", GREEN]] },
  mfu: { title: "Model FLOPs utilisation", fromZero: true, label: percent,
    curves: [["mfu", "MFU", GREEN]] },
  experts: { title: "Expert load, where 1 is even", fromZero: true,
    curves: [["expert_load.expert", "Busiest expert", BLUE],
      ["expert_load.rank", "Busiest rank", ORANGE],
      ["expert_load.rounds", "Rounds a layer", GREEN]] },
  balance: { title: "Balance loss", curves: [["balance_loss", "Unweighted", BLUE]] },
  // Free memory can be a thousand times the rest, so it is told in words.
  memory: { title: "Memory of the fullest rank, in GiB", fromZero: true,
    curves: [["memory_gib.planned", "Planned", BLUE],
      ["memory_gib.host", "Resident on the host", ORANGE]],
    hint: ({ "memory_gib.free": free }) =>
      free && `At least ${precise(free.min)} GiB stayed free on each device.` },
};

// These have a curve for each run.
const COMPARISONS = {
  loss: { ...CHARTS.loss, title: "Training loss" },
  eval_loss: { title: "Held-out loss", size: "wide", height: 240 },
  grad_norm: CHARTS.norm, lr: CHARTS.rate, tokens_per_second: CHARTS.speed, mfu: CHARTS.mfu,
};

function lossKey(run, curves, marks) {
  const key = keyOf(marks ? [...curves, marks] : curves, ({ title }) => title);
  if (run.restarts.length) key.append(element("span", "", element("i", "dashed"), "Restart"));
  if (run.diagnoses.length) key.append(element("span", "", swatch("#dfa018"), "Diagnosis"));
  if (run.steps_per_point > 1) {
    key.append(element("span", "hint",
      `Lines are means of ${whole(run.steps_per_point)} steps, and bands reach their extremes.`));
  }
  return key;
}

function chartCard(axis, curves, key, { title, size = "half", label = precise, ...chart }) {
  const plot = curvePlot(axis, curves, { ...chart, label });
  const note = plot.scale.logarithmic ? ", on a logarithmic scale" : "";
  return card(size, title + note, plot.element, key);
}

function drawChart(run, { marked, hint, ...chart }) {
  const axis = axisOf([run], view.axis);
  const curves = chart.curves.map((curve) => curveOf(run, axis, ...curve)).filter(Boolean);
  if (!curves.length) return "";
  const marks = marked && curveOf(run, axis, "skipped", "Skipped step", RED);
  const key = marked ? lossKey(run, curves, marks) : keyOf(curves, (curve) => curve.title);
  if (hint?.(run.series)) key.append(element("span", "hint", hint(run.series)));
  return chartCard(axis, curves, marked || curves.length > 1 ? key : "", { ...chart, marks });
}

function drawComparison(runs, name, chart) {
  const axis = axisOf(runs, view.axis);
  const curves = runs.map((run, i) => curveOf(run, axis, name, run.file, RUN_COLOURS[i]))
    .filter(Boolean);
  return curves.length ? chartCard(axis, curves, keyOf(curves, ({ title }) => title), chart) : "";
}

function drawSplit(run) {
  const parts = Object.entries(RUN_PARTS)
    .map(([key, part]) => ({ ...part, ...run.series[`time.${key}`] })).filter(({ max }) => max > 0);
  if (!parts.length) return "";
  const seconds = parts.reduce((sum, { mean }) => sum + mean, 0);
  return card("wide", "Where the time went", sharePlot(axisOf([run]), parts).element,
    keyOf(parts, ({ title, mean }) => `${title} ${(100 * mean / seconds).toFixed(1)}%`));
}

function drawDiagnoses(run) {
  if (!run.diagnoses.length) return "";
  const shown = run.diagnoses.length, all = run.diagnosis_count;
  const detail = ({ text, rank, dimension, to }) => String(text ??
    [rank === undefined ? "" : rankName(run, to, rank), dimension].filter(Boolean).join(", "));
  const title = shown < all ? `The ${shown} costliest of ${whole(all)} diagnoses` : "Diagnoses";
  return card("wide scrolls", title,
    tableOf([
      ["Steps", ({ from, to }) => (from === to ? whole(from) : `${whole(from)} to ${whole(to)}`)],
      ["Cause", ({ cause }) => (Object.hasOwn(CAUSES, cause) ? CAUSES[cause] : cause)],
      ["Time lost", ({ lost }) => `${Math.round(100 * lost)}%`, "number"],
      ["", detail, "remark"],
    ], run.diagnoses));
}

function drawTotals(run) {
  const { loss, eval_loss: held, tokens_per_second: speed, mfu, seconds, skipped } = run.series;
  const { initial_eval_loss: initial, tokens_seen: seen } = run.series;
  const restarts = run.restart_count;
  const figures = [
    loss && [precise(loss.last), `loss, from ${precise(loss.first)}`],
    held && [precise(held.last), `held-out loss${initial ? `, from ${precise(initial.last)}` : ""}`],
    seen && [compact(seen.last), "tokens seen"],
    speed && [compact(speed.mean), "tokens a second"],
    mfu && [percent(mfu.mean), "MFU"],
    seconds && [`${figure(seconds.mean)} s`, "a step"],
    seconds && [duration(seconds.mean * seconds.count), "in these steps"],
    restarts && [whole(restarts),
      `restart${restarts > 1 ? "s" : ""}, ${counted(run.superseded_steps, "step")} undone`],
    skipped && [whole(skipped.count), "skipped", "worse"],
  ].filter(Boolean);
  return element("section", "wide", figuresOf(figures));
}

function drawTitle(run) {
  const job = run.jobs.at(-1);
  byId("headline").textContent =
    `Training steps ${whole(run.first_step)} to ${whole(run.last_step)}`;
  document.title = `${run.file ?? "pentad"}: step ${whole(run.last_step)}`;
  byId("job").append(element("code", "", run.file ?? ""));
  if (job) {
    byId("job").append(`${counted(Number(job.world), "rank")} of ${job.device}, with `,
      element("code", "", String(job.layout)));
  }
}

function listOf(value) {
  return [value ?? []].flat().filter((item) => typeof item === "string").join(", ");
}

function drawInputs(run) {
  const { model, data, eval_data: held, command } = run.jobs.at(-1) ?? {};
  const rows = [["Model", model], ["Data", data], ["Held out", held], ["Command", command]]
    .filter(([, value]) => listOf(value))
    .flatMap(([title, value]) => [element("dt", "", title), element("dd", "", listOf(value))]);
  return rows.length ? element("section", "wide", element("dl", "", ...rows)) : "";
}

function drawRuns(runs) {
  const job = (key) => ({ jobs }) => {
    const text = listOf(jobs.at(-1)?.[key]);
    return text && element("div", "", text);
  };
  const of = (name, key, word) => ({ series }) => series[name] && word(series[name][key]);
  const name = (run) => element("p", "key", element("span", "",
    swatch(RUN_COLOURS[runs.indexOf(run)]), run.file));
  return element("section", "wide runs", tableOf([
    ["Run", name], ["Model", job("model"), "text"], ["Data", job("data"), "text"],
    ["Steps", (run) => whole(run.last_step), "number"],
    ["Tokens", of("tokens_seen", "last", compact), "number"],
    ["Loss", of("loss", "last", precise), "number"],
    ["Held out", of("eval_loss", "last", precise), "number"],
    ["Tokens a second", of("tokens_per_second", "mean", compact), "number"],
    ["Command", job("command"), "text"],
  ], runs));
}

function drawControls(runs, redraw) {
  const { smoothing } = view, shown = element("output", "", String(smoothing));
  const slider = Object.assign(element("input"), { type: "range", min: 0, max: 0.99, step: 0.01,
    value: smoothing, oninput: () => {
      view.smoothing = Number(shown.value = slider.value);
      redraw();
    } });
  const axis = Object.assign(element("select", "", new Option("Steps", "step"),
    new Option("Tokens", "tokens")), { onchange: () => {
    view.axis = axis.value;
    redraw();
  } });
  return element("section", "wide controls", element("label", "", "Smooth the loss", slider, shown),
    runs.every(canCountTokens) ? element("label", "", "Curves against", axis) : "");
}

function chartsOf(runs) {
  if (runs.length > 1) {
    return Object.entries(COMPARISONS).map(([name, chart]) => drawComparison(runs, name, chart));
  }
  const [run] = runs, charts = (...names) => names.map((name) => drawChart(run, CHARTS[name]));
  return [...charts("loss", "norm", "rate", "speed", "mfu"), drawSplit(run),
    run.ranks.length ? drawHeat(run, axisOf([run])) : "",
    ...charts("experts", "balance", "memory")];
}

function main() {
  const report = JSON.parse(byId("report").textContent), runs = report.runs ?? [report];
  for (const run of runs.filter(({ unreadable_lines: lines }) => lines)) {
    byId("messages").append(element("li", "", `Left out ${counted(run.unreadable_lines, "line")} ` +
      `${report.runs ? `of ${run.file} ` : ""}with no whole step. ` +
      `The first is line ${whole(run.first_unreadable_line)}.`));
  }
  if (report.runs) byId("headline").textContent = document.title = `${runs.length} runs compared`;
  else drawTitle(report);

  const redraw = () => {
    Plot.all = [];
    while (controls.nextSibling) controls.nextSibling.remove();
    controls.after(...chartsOf(runs));
    Plot.start();
  };
  const controls = drawControls(runs, redraw);
  byId("cards").append(...report.runs ? [drawRuns(runs)]
    : [drawInputs(report), drawTotals(report), drawDiagnoses(report)], controls);
  redraw();
}

main();
