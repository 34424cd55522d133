// The map of switches, racks, nodes and GPUs. Names only ever enter the page as text nodes.

const byName = new Intl.Collator("en", { numeric: true }).compare;

function lookUp(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}

function describeKind(report, index) {
  return { ...report.kinds[index], letter: String.fromCharCode(65 + index) };
}

// Hosts, by name, each with its slots in PCI order. A slot is a rank's entry in the report.
function collectNodes(report) {
  return report.hosts
    .map((host) => ({
      ...host,
      device: report.kinds.length > 1 ? describeKind(report, host.kind) : null,
      slots: report.ranks
        .slice(host.first_rank, host.first_rank + host.tasks)
        .sort((a, b) => a.gpu - b.gpu || a.rank - b.rank),
    }))
    .sort((a, b) => byName(a.host, b.host));
}

// A branch is a switch. It has the branches below it, and its own nodes by rack ("" for none).
function buildTree(nodes) {
  const branch = (name) => ({ name, count: 0, below: new Map(), racks: new Map() });
  const root = branch("");
  for (const node of nodes) {
    let at = root;
    for (const name of node.switches.length ? node.switches : ["Switches unknown"]) {
      at = lookUp(at.below, name, () => branch(name));
      at.count++;
    }
    lookUp(at.racks, node.rack ?? "", () => []).push(node);
  }
  return root;
}

// The ranks of a stage count as i = et + etp * (e + ep * ed), and a group is a line along e.
function expertKeys(report) {
  const etp = Number(/\betp=(\d+)/.exec(report.spec)?.[1] ?? 1);
  const seen = new Array(report.layout.pp).fill(0);
  return report.ranks.map(({ coordinates }) => {
    const i = seen[coordinates.pp]++;
    return [coordinates.pp, i % etp, Math.floor(i / (etp * report.layout.ep))].join();
  });
}

function denseKeys(report, dimension) {
  const others = ["tp", "cp", "dp", "pp"].filter((name) => name !== dimension);
  return report.ranks.map(({ coordinates }) => others.map((name) => coordinates[name]).join());
}

// The group of each rank. Groups are numbered by their first ranks.
function findGroups(report, dimension) {
  const keys = dimension === "ep" ? expertKeys(report) : denseKeys(report, dimension);
  const groups = new Map();
  return keys.map((key, rank) => {
    const group = lookUp(groups, key, () => ({ index: groups.size, ranks: [] }));
    group.ranks.push(rank);
    return group;
  });
}

// How many nodes, racks and leaves hold `nodes`, which may repeat. A rack's block is no leaf.
function measureSpread(nodes) {
  const distinct = (values) => new Set(values.filter(Boolean)).size;
  const leafOf = ({ switches, rack }) => switches.at(-1) !== rack && switches.join("\n");
  return {
    nodes: distinct(nodes),
    racks: distinct(nodes.map((node) => node.rack)),
    leaves: distinct(nodes.map(leafOf)),
  };
}

function heading(name, detail) {
  return element("h2", "", element("span", "", name), element("small", "", detail));
}

// The hardware stays where it is drawn. Only the ranks on it, and so its colours, change.
class FabricMap {
  constructor(container, nodes) {
    this.container = container;
    this.cells = new Map(); // by element: {element, label, node, slot, rank}
    this.byRank = [];
    this.lit = [];
    this.column = nodes.length <= 16 ? 4 : 18; // the most nodes in one; an NVL72 rack has 18
    for (const branch of this.drawBelow(buildTree(nodes))) container.append(branch);
  }

  drawNode(node) {
    const label = element("b", "", node.host);
    const row = element("div", "node", label);
    if (node.device) label.append(element("small", "", ` ${node.device.letter}`));
    for (const slot of node.slots) {
      const cell = { element: element("span", "gpu"), label, node, slot, rank: null };
      this.cells.set(cell.element, cell);
      row.append(cell.element);
    }
    return row;
  }

  drawColumns(nodes) {
    const height = Math.ceil(nodes.length / Math.ceil(nodes.length / this.column));
    const columns = element("div", "children");
    nodes.forEach((node, i) => {
      if (i % height === 0) columns.append(element("div", "nodes"));
      columns.lastChild.append(this.drawNode(node));
    });
    return columns;
  }

  drawRack(name, nodes) {
    return element("div", "rack", heading(name, "rack"), this.drawColumns(nodes));
  }

  drawBelow(branch) {
    return [...branch.below.values()]
      .sort((a, b) => byName(a.name, b.name))
      .map((lower) => this.drawSwitch(lower));
  }

  drawSwitch(branch) {
    const racks = [...branch.racks].sort(([a], [b]) => byName(a, b));
    const plain =
      !branch.below.size && racks.length === 1 && ["", branch.name].includes(racks[0][0]);
    const isRack = plain && racks[0][0] !== ""; // a block that is a rack needs only one box
    const children = plain ? this.drawColumns(racks[0][1]) : element("div", "children");
    for (const lower of this.drawBelow(branch)) children.append(lower);
    for (const [name, nodes] of plain ? [] : racks)
      children.append(name ? this.drawRack(name, nodes) : this.drawColumns(nodes));

    const size = (isRack ? "rack, " : "") + counted(branch.count, "node");
    const kind = branch.below.size ? "upper" : isRack ? "leaf rack" : "leaf";
    return element("section", `switch ${kind}`, heading(branch.name, size), children);
  }

  // `rankOf` gives a slot's rank, or null if it is idle.
  paint(rankOf, colourOf) {
    this.byRank = [];
    for (const cell of this.cells.values()) {
      cell.rank = rankOf(cell.slot);
      cell.element.dataset.rank = cell.rank ?? "";
      cell.element.style.backgroundColor = cell.rank === null ? "" : colourOf(cell.rank);
      if (cell.rank !== null) this.byRank[cell.rank] = cell;
    }
  }

  // Dims all but `cells`, among which `pointed` stands out. Without any, dims nothing.
  highlight(cells, pointed) {
    for (const lit of this.lit) lit.classList.remove("lit", "pointed");
    this.lit = cells.flatMap((cell) => [cell.element, cell.label]);
    for (const lit of this.lit) lit.classList.add("lit");
    pointed?.element.classList.add("pointed");
    this.container.classList.toggle("focused", cells.length > 0);
  }
}
