// The heat map: ranks downwards and steps across. A row of several ranks shows the worst of them.

const MEASURES = {
  versus_peers: { title: "Compute against peers",
    unit: "of its peers' median", low: 100, high: 150 },
  compute: { title: "Computing", unit: "of its time computing", low: 0, high: 100,
    ramp: [[143, 163, 196, 0.18], [110, 160, 240, 0.85], [36, 88, 211, 1]] },
  data: { title: "Waiting for data", unit: "of its time waiting for data", low: 0, high: 50 },
};
const RAMP = [[143, 163, 196, 0.18], [240, 190, 70, 0.85], [232, 110, 44, 1], [165, 22, 45, 1]];

const NO_PEERS = "#8a93a6";

function heatColour({ low, high, ramp = RAMP }, value) {
  const along = clamp((value - low) / (high - low), 0, 1) * (ramp.length - 1);
  const below = Math.min(Math.floor(along), ramp.length - 2);
  const between = (from, i) => from + (ramp[below + 1][i] - from) * (along - below);
  return `rgba(${ramp[below].map(between)})`;
}

// A rank that is alone with its work is its own median, and so always at 100%.
function lacksPeers(run, column, rank) {
  const listed = run.jobs.findLast(({ from }) => from <= column.to)?.without_peers;
  if (Array.isArray(listed)) return listed.includes(rank);
  return run.allAtMedian ??= run.ranks.every(({ versus_peers: rows }) =>
    rows.every((value, i) => i % 2 || value === 100));
}

function rowLacksPeers(run, column, row) {
  return column.ranks_per_row === 1 && lacksPeers(run, column, row);
}

// Whether some rows, or with "every" all, have nothing to compare with.
function peerless(run, which = "some") {
  return run.ranks[which]((column) =>
    Array.from({ length: column.compute.length / 2 })[which]((_, row) =>
      rowLacksPeers(run, column, row)));
}

// "rank 12 on n3". Only the latest jobs' nodes are known.
function rankName(run, step, rank) {
  const nodes = run.jobs.findLast(({ from }) => from <= step)?.nodes;
  let left = rank;
  const node = Array.isArray(nodes) && nodes.find((each) => (left -= each?.ranks) < 0);
  return `rank ${rank}${node ? ` on ${node.name}` : ""}`;
}

function paintHeat(run, plot, key, world) {
  const canvas = element("canvas"), zoom = devicePixelRatio, pen = canvas.getContext("2d");
  Object.assign(canvas, { width: plot.width * zoom, height: plot.height * zoom });
  canvas.style.width = `${plot.width}px`;
  const snap = (pixels) => Math.round(pixels * zoom);
  const gap = plot.innerHeight / world >= 8 ? 1 : 0;
  for (const column of run.ranks) {
    const left = snap(plot.x(column.from - 0.5)), right = snap(plot.x(column.to + 0.5));
    const edge = (row) => snap(plot.y(Math.min(row * column.ranks_per_row, column.world) - 0.5));
    for (let row = 0; 2 * row < column[key].length; row++) {
      pen.fillStyle = key === "versus_peers" && rowLacksPeers(run, column, row)
        ? NO_PEERS : heatColour(MEASURES[key], column[key][2 * row]);
      pen.fillRect(left, edge(row), right - left, edge(row + 1) - edge(row) - gap);
    }
  }
  plot.element.append(canvas);
  return [];
}

function describeCell(run, key, step, rank) {
  const column = run.ranks.find(({ from, to }) => from <= step && step <= to);
  if (!column || rank >= column.world) return [`No figures for step ${whole(step)}`, []];
  const row = Math.floor(rank / column.ranks_per_row), first = row * column.ranks_per_row;
  const [value, worst] = column[key].slice(2 * row);
  const alone = key === "versus_peers" && rowLacksPeers(run, column, row);
  const lines = [alone ? "No other rank has its work" : `${value}% ${MEASURES[key].unit}`,
    `Steps ${whole(column.from)} to ${whole(column.to)}`];
  if (column.ranks_per_row > 1) {
    const last = Math.min(first + column.ranks_per_row, column.world) - 1;
    lines.push(`The highest of ranks ${first} to ${last}`);
  }
  return [rankName(run, column.to, worst), lines.map((line) => element("p", "", line))];
}

function heatKey(run, key) {
  const measure = MEASURES[key], { low, high, unit } = measure;
  const stops = Array.from({ length: 6 }, (_, i) => low + i * (high - low) / 5);
  const made = keyOf(stops.map((value) => ({ value, colour: heatColour(measure, value) })),
    ({ value }) => `${value}%`);
  const height = Math.max(...run.ranks.map((column) => column.ranks_per_row));
  made.append(`${unit}${height > 1 ? `; a row shows the highest of up to ${height} ranks` : ""}`);
  if (key === "versus_peers" && peerless(run)) {
    made.append(element("span", "", swatch(NO_PEERS), "No peers"));
  }
  return made;
}

function drawHeat(run, axis) {
  const world = Math.max(...run.ranks.map((column) => column.world));
  let key = peerless(run) ? "compute" : "versus_peers", legend = heatKey(run, key);
  const plot = new Plot(axis, {
    height: Math.min(world * 18, 384) + MARGIN.top + MARGIN.bottom,
    scale: { share: (rank) => 1 - (rank + 0.5) / world, ticks: ticksWithin(0, world - 1, 8, 1) },
    label: whole,
    paint: () => paintHeat(run, plot, key, world),
    describe: (step, down) =>
      describeCell(run, key, step, clamp(Math.floor(down * world), 0, world - 1)),
  });
  plot.element.classList.add("heat");
  const titles = Object.entries(MEASURES).map(([name, { title }]) => [name, title])
    .filter(([name]) => name !== "versus_peers" || !peerless(run, "every"));
  const buttons = element("fieldset", "", ...buttonsOf(Object.fromEntries(titles), (chosen) => {
    key = chosen;
    press(buttons, key);
    legend.replaceWith(legend = heatKey(run, key));
    plot.draw();
  }));
  press(buttons, key);
  return card("wide", "Each rank", buttons, plot.element, legend);
}
