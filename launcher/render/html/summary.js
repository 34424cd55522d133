// What stands above the map: the headline, the messages, and the tables of links and traffic.

// From fast to slow, by their names in the report.
function describeLinks(gpuLink) {
  return {
    gpu: { title: gpuLink, colour: "#2f9e63" },
    rack: { title: `${gpuLink} in a rack`, colour: "#7cc99a" },
    memory: { title: "Shared memory", colour: "#49b3b0" },
    node: { title: "Node, links unknown", colour: "#a9b4c6" },
    pcie: { title: "PCIe", colour: "#5b9cf0" },
    leaf: { title: "Leaf switch", colour: "#e9c846" },
    spine: { title: "Between leaves", colour: "#ee8a35" },
    core: { title: "Between spines", colour: "#cf3d3d" },
    network: { title: "Unknown network", colour: "#77829a" },
  };
}

const MEETINGS = {
  stages: "across pipeline stages",
  replicas: "across data-parallel replicas",
  both: "across both stages and replicas",
  inside: "inside tensor, context or expert groups",
};

function drawHeader(report, nodes) {
  const headline = `${counted(report.world, "rank")} on ${counted(nodes.length, "node")}`;
  document.title = `${headline} - pentad`;
  byId("headline").textContent = `Placement of ${headline}`;
  byId("spec").textContent = report.spec;
  byId("fabric").textContent = describeSpread(nodes).slice(1).join(", ");
  if (report.kinds.length > 1) {
    const kinds = report.kinds.map((_, index) => describeKind(report, index))
      .map(({ letter, name, ranks }) => `${letter}: ${counted(ranks, "rank")} on ${name}`);
    byId("kinds").textContent = `${kinds.join("; ")}. The kinds meet ${MEETINGS[report.kinds_meet]}.`;
  }
  byId("messages").append(...report.warnings.map((text) => element("li", "", text)),
    ...report.notes.map((text) => element("li", "note", text)));
}

function verdictOf(gain) {
  return gain > 0 ? "better" : gain < 0 ? "worse" : "";
}

function drawCrossing(crossing, groups, links, verdict) {
  const bar = element("div", "bar");
  for (const [link, count] of Object.entries(crossing.by_link)) {
    bar.append(swatch(links[link].colour));
    bar.lastChild.style.flexGrow = count;
    bar.lastChild.title = `${links[link].title}: ${counted(count, "group")}`;
  }
  const share = ` ${crossing.crossing.toLocaleString("en")} of ${groups.toLocaleString("en")}`;
  const text = [links[crossing.slowest_link].title, element("small", "", share)];
  return [element("td", "", bar), element("td", verdict, ...text)];
}

function drawLinks(dimensions, links) {
  const speeds = Object.keys(links);
  for (const ours of dimensions) {
    const gain = speeds // in groups, on the slowest link where the two differ
      .map((link) => (ours.slurm.by_link[link] ?? 0) - (ours.by_link[link] ?? 0))
      .findLast(Boolean);
    const degree = element("small", "", ` ${ours.name}=${ours.degree}`);
    byId("dimensions").append(element("tr", "",
      element("td", "", DIMENSIONS[ours.name].title, degree),
      ...drawCrossing(ours, ours.groups, links, verdictOf(gain)),
      ...drawCrossing(ours.slurm, ours.groups, links, "")));
  }
  const used = speeds.filter((link) =>
    dimensions.some((d) => d.by_link[link] || d.slurm.by_link[link]));
  byId("link-key").append("Groups by their slowest link:",
    ...used.map((link) => element("span", "", swatch(links[link].colour), links[link].title)));
  byId("links").hidden = !dimensions.length;
}

function drawTraffic({ weights, placed, slurm }) {
  const titles = {
    domain: "Link domain", node: "Node", rail: "Rail", leaf: "Leaf", spine: "Spine",
  };
  const percent = (share) => `${Number((100 * share).toPrecision(3))}%`;
  const levels = Object.keys(titles).filter((level) => placed[level] || slurm[level]);
  for (const level of levels) {
    const title = element("td", "", titles[level]);
    const ours = element("td", verdictOf(slurm[level] - placed[level]), percent(placed[level]));
    byId("levels").append(element("tr", "", title, ours, element("td", "", percent(slurm[level]))));
  }
  const model = weights === "model" ? "this model" : "a typical model";
  byId("weights").textContent = `Shares of all bytes, for ${model}`;
  byId("traffic").hidden = !levels.length;
}
