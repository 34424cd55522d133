// The view: its controls, its colours and the tip. This script comes last, and starts the page.

const DIMENSIONS = {
  tp: { title: "Tensor", position: "Tensor rank", colour: "group" },
  ep: { title: "Expert", position: "Expert rank", colour: "group" },
  cp: { title: "Context", position: "Context rank", colour: "group" },
  dp: { title: "Data", position: "Replica", colour: "position" },
  pp: { title: "Pipeline", position: "Stage", colour: "position" },
};

// Neighbours differ in both hue and lightness, and dark digits read on all of them.
const PALETTE = [
  "#5b9cf0", "#f5a340", "#4cbf9a", "#e8718d", "#a98be8", "#e3d04f",
  "#6fd3e6", "#c98d62", "#9ccc5a", "#eba6dc", "#8d9db8", "#ff8a66",
];
const KEY_STEPS = 9; // swatches that stand for a ramp

function positionColour(position, count) {
  if (count <= PALETTE.length) return PALETTE[position];
  const along = position / (count - 1);
  return `oklch(${position % 2 ? 82 : 68}% 0.13 ${300 - 280 * along})`;
}

// Such as ["8 nodes", "2 leaves"].
function describeSpread(nodes) {
  const spread = measureSpread(nodes);
  return [
    counted(spread.nodes, "node"),
    spread.racks && counted(spread.racks, "rack"),
    spread.leaves && counted(spread.leaves, "leaf", "leaves"),
  ].filter(Boolean);
}

class Page {
  constructor(report, nodes, dimensions) {
    this.report = report;
    this.groups = new Map(); // by dimension, as each is first shown
    this.map = new FabricMap(byId("map"), nodes);
    this.pinned = false;
    const names = dimensions.length ? dimensions.map(({ name }) => name) : ["dp"];
    this.choices = {
      order: { placed: "As placed", slurm: "Slurm's order" },
      dimension: Object.fromEntries(names.map((name) => [name, DIMENSIONS[name].title])),
      colour: { group: "Group", position: "Place in group" },
      size: { large: "Large", medium: "Medium", small: "Small" },
    };
    const size = report.world <= 256 ? "large" : report.world <= 4096 ? "medium" : "small";
    this.view = { order: "placed", size };
    this.choose("dimension", names.at(-1));
    this.drawControls();
    this.listen();
    this.follow(new URLSearchParams(location.hash.slice(1)));
  }

  choose(control, value) {
    this.view[control] = value;
    if (control === "dimension") this.view.colour = DIMENSIONS[value].colour;
  }

  // A link such as #dimension=tp&order=slurm&rank=5 opens on that view.
  follow(wanted) {
    for (const [control, choices] of Object.entries(this.choices))
      if (Object.hasOwn(choices, wanted.get(control))) this.choose(control, wanted.get(control));
    this.paint();
    const cell = this.map.byRank[Number(wanted.get("rank") ?? -1)];
    cell?.element.scrollIntoView({ block: "center" });
    this.pinned = Boolean(cell);
    this.point(cell);
  }

  drawControls() {
    for (const [control, choices] of Object.entries(this.choices)) {
      for (const [value, title] of Object.entries(choices)) {
        const button = Object.assign(element("button", "", title), { name: control, value });
        button.onclick = () => {
          this.choose(control, value);
          this.paint();
          this.remember();
        };
        byId(control).append(button);
      }
    }
  }

  remember() {
    const rank = this.pinned && this.pointed.rank !== null ? { rank: this.pointed.rank } : {};
    history.replaceState(null, "", `#${new URLSearchParams({ ...this.view, ...rank })}`);
  }

  listen() {
    const cellAt = (event) => this.map.cells.get(event.target);
    const pin = (cell) => {
      this.pinned = Boolean(cell) && !(this.pinned && cell === this.pointed);
      this.point(cell);
      this.remember();
    };
    byId("map").onpointerover = (event) => {
      // The gaps between GPUs keep the last one, or the map would flicker.
      const inGap = !cellAt(event) && event.target.closest(".nodes");
      if (!this.pinned && !inGap) this.point(cellAt(event));
    };
    byId("map").onpointerleave = () => this.pinned || this.point(undefined);
    byId("map").onclick = (event) => pin(cellAt(event));
    document.onkeydown = (event) => event.key === "Escape" && pin(undefined);
    document.onscroll = () => this.placeTip();
  }

  groupOf(rank) {
    const { dimension } = this.view;
    return lookUp(this.groups, dimension, () => findGroups(this.report, dimension))[rank];
  }

  paint() {
    const { order, dimension, colour, size } = this.view;
    const degree = this.report.layout[dimension];
    byId("map").className = size;
    this.map.paint(
      (slot) => (order === "slurm" ? slot.slurm_rank : slot.rank),
      (rank) => colour === "group"
        ? PALETTE[this.groupOf(rank).index % PALETTE.length]
        : positionColour(this.report.ranks[rank].coordinates[dimension], degree));
    for (const button of document.querySelectorAll("nav button"))
      button.setAttribute("aria-pressed", this.view[button.name] === button.value);
    byId("colour-key").replaceChildren(...this.colourKey(degree),
      element("span", "hint", "Point at a GPU to see its group, and click to keep it."));
    this.point(this.pinned ? this.pointed : undefined);
  }

  colourKey(degree) {
    const { title, position } = DIMENSIONS[this.view.dimension];
    if (this.view.colour === "group") {
      const repeats = this.report.world / degree > PALETTE.length;
      const note = repeats ? `; colours repeat after ${PALETTE.length}` : "";
      return [element("span", "", `Each ${title.toLowerCase()} group has one colour${note}.`)];
    }
    const length = degree <= 2 * KEY_STEPS ? degree : KEY_STEPS;
    const step = (degree - 1) / (length - 1 || 1);
    const entry = (i) => element("span", "", swatch(positionColour(i, degree)), i);
    return [position, ...Array.from({ length }, (_, i) => entry(Math.round(i * step)))];
  }

  point(cell) {
    this.pointed = cell;
    const ranks = cell && cell.rank !== null ? this.groupOf(cell.rank).ranks : [];
    const members = ranks.map((rank) => this.map.byRank[rank]).filter(Boolean);
    this.map.highlight(members, cell);
    byId("tip").hidden = !cell;
    if (cell) byId("tip").replaceChildren(...this.describe(cell, members));
    this.placeTip();
  }

  describe({ node, slot, rank }, members) {
    const nic = this.view.order === "placed" && slot.nic;
    const where = [node.host, slot.gpu !== null && `GPU ${slot.gpu}`, node.device?.name, nic]
      .filter(Boolean);
    const lines = [where.join(", "), node.switches.join(" > "), node.rack && `Rack ${node.rack}`];
    if (rank !== null) {
      const at = this.report.ranks[rank].coordinates;
      const { dimension } = this.view;
      lines.push(
        Object.keys(this.choices.dimension).map((name) => `${name} ${at[name]}`).join(", "),
        `${DIMENSIONS[dimension].title} group of ${this.report.layout[dimension]}: ` +
          describeSpread(members.map((member) => member.node)).join(", "));
    }
    return [element("h3", "", rank === null ? "Idle" : `Rank ${rank}`),
      ...lines.filter(Boolean).map((line) => element("p", "", line))];
  }

  // Beside the node, so that it hides none of the node's GPUs.
  placeTip() {
    if (!this.pointed) return;
    const margin = 14;
    const tip = byId("tip");
    const row = this.pointed.element.parentNode.getBoundingClientRect();
    tip.style.left = "0";
    const { width, height } = tip.getBoundingClientRect();
    const fits = row.right + width + 2 * margin < document.documentElement.clientWidth;
    const left = fits ? row.right + margin : row.left - width - margin;
    const top = Math.min(row.bottom + margin, innerHeight - height - margin);
    tip.style.left = `${Math.max(0, left)}px`;
    tip.style.top = `${Math.max(0, top)}px`;
  }
}

function main() {
  const report = JSON.parse(byId("report").textContent);
  const nodes = collectNodes(report);
  const dimensions = report.dimensions.filter(({ degree }) => degree > 1);
  drawHeader(report, nodes);
  if (report.prediction) drawForecast(report);
  drawLinks(dimensions, describeLinks(byId("report").dataset.gpuLink));
  drawTraffic(report.traffic);
  new Page(report, nodes, dimensions);
}

main();
