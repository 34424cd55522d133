// From the JSON report to the things that the page draws. Nothing here touches the page.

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
