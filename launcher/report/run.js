// The cards of a run's page. This script comes last, and starts it.

const BLUE = "#4f86e8", ORANGE = "#ee8a35", GREEN = "#2f9e63", RED = "#cf3d3d";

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

// The x axis of every chart, with the restarts and the diagnoses.
function stepAxis(run) {
  const { first_step: first, last_step: last, steps_per_point: stride } = run;
  return {
    name: "step", first, last, stride, spacing: 90, label: whole,
    place: (step) => `step ${whole(step)}`,
    title: (step) => `${stride === 1 ? "Step" : `${whole(stride)} steps near`} ${whole(step)}`,
    marks: (plot) => [
      ...run.restarts.filter(({ step }) => step <= last)
        .map(({ step }) => plot.upright(step - 0.5, "dashed")),
      ...run.diagnoses.map(({ from, to }) => shape("rect", { class: "diagnosed",
        x: plot.x(from - 0.5), width: Math.max(plot.x(to + 0.5) - plot.x(from - 0.5), 2),
        y: plot.height - MARGIN.bottom + 3, height: 4 }))],
  };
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
  memory: { title: "Memory of the fullest rank, in GiB", fromZero: true,
    curves: [["memory_gib.planned", "Planned", BLUE],
      ["memory_gib.host", "Resident on the host", ORANGE],
      ["memory_gib.free", "Free on the device", GREEN]] },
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

function drawChart(run, { title, size = "half", marked, label = precise, ...chart }) {
  const curves = chart.curves.filter(([name]) => run.series[name]).map(([name, words, colour]) =>
    ({ title: words, colour, points: run.series[name].points, dotted: name === "eval_loss" }));
  if (!curves.length) return "";
  const marks = marked && run.series.skipped &&
    { title: "Skipped step", colour: RED, points: run.series.skipped.points };
  const plot = curvePlot(stepAxis(run), curves, { ...chart, label, marks });
  const key = marked ? lossKey(run, curves, marks) : keyOf(curves, (curve) => curve.title);
  const note = plot.scale.logarithmic ? ", on a logarithmic scale" : "";
  return card(size, title + note, plot.element, marked || curves.length > 1 ? key : "");
}

function drawSplit(run) {
  const parts = Object.entries(RUN_PARTS)
    .map(([key, part]) => ({ ...part, ...run.series[`time.${key}`] })).filter(({ max }) => max > 0);
  if (!parts.length) return "";
  const seconds = parts.reduce((sum, { mean }) => sum + mean, 0);
  return card("wide", "Where the time went", sharePlot(stepAxis(run), parts).element,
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
  const restarts = run.restart_count;
  const figures = [
    loss && [precise(loss.last), `loss, from ${precise(loss.first)}`],
    held && [precise(held.last), "held-out loss"],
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
  if (run.unreadable_lines) {
    byId("messages").append(element("li", "", `Left out ${counted(run.unreadable_lines, "line")} ` +
      `with no whole step. The first is line ${whole(run.first_unreadable_line)}.`));
  }
}

function main() {
  const run = JSON.parse(byId("report").textContent);
  const charts = (...names) => names.map((name) => drawChart(run, CHARTS[name]));
  drawTitle(run);
  byId("cards").append(drawTotals(run), drawDiagnoses(run),
    ...charts("loss", "norm", "rate", "speed", "mfu"), drawSplit(run),
    run.ranks.length ? drawHeat(run, stepAxis(run)) : "",
    ...charts("experts", "balance", "memory"));
  Plot.start();
}

main();
