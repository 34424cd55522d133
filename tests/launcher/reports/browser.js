// What browser.bats does with a page, after the page's own scripts have run. A failure throws.

const SCENARIOS = (() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const one = (selector) => document.querySelector(selector);
  const texts = (selector) => all(selector).map((node) => node.textContent);
  const ranks = (selector) => all(selector).map((node) => Number(node.dataset.rank));
  const tip = () => (one("#tip").hidden ? "" : texts("#tip > *").join("|"));
  const click = (title) => all("button").find((button) => button.textContent === title).click();
  const pressed = () => texts("[aria-pressed=true]");

  function same(actual, expected) {
    const [a, b] = [actual, expected].map((value) => JSON.stringify(value));
    if (a !== b) throw new Error(`${a} is not ${b}`);
  }

  function matches(text, pattern) {
    if (!pattern.test(text)) throw new Error(`"${text}" does not match ${pattern}`);
  }

  function send(node, type, at = {}) {
    node.dispatchEvent(new PointerEvent(type, { bubbles: type !== "pointerleave", ...at }));
  }

  // Points at shares of the width and height within a chart's axes.
  function hover(plot, across, down = 0.5) {
    plot.scrollIntoView();
    const { left, top, width, height } = plot.getBoundingClientRect();
    send(plot, "pointermove", {
      clientX: left + MARGIN.left + across * (width - MARGIN.left - MARGIN.right),
      clientY: top + MARGIN.top + down * (height - MARGIN.top - MARGIN.bottom),
    });
    const box = one("#tip").getBoundingClientRect();
    same(box.left >= 0 && box.right <= innerWidth && box.bottom <= innerHeight, true);
  }

  // The red, green and blue of the heat map at shares of its width and height.
  function heatAt(across, down) {
    const canvas = one("canvas");
    const x = MARGIN.left + across * (canvas.width - MARGIN.left - MARGIN.right);
    const y = MARGIN.top + down * (canvas.height - MARGIN.top - MARGIN.bottom);
    const pen = new OffscreenCanvas(1, 1).getContext("2d"); // a second read of one canvas warns
    pen.drawImage(canvas, -Math.round(x), -Math.round(y));
    return pen.getImageData(0, 0, 1, 1).data;
  }

  // Holds for any page.
  function sound() {
    const drawn = all("body > :not(script)").map((node) => node.outerHTML).join("");
    same(drawn.match(/NaN|Infinity|undefined|>null<|>false<|\[object/g), null);
    same(all(".gpu, .plot svg").length > 0, true);
    for (const plot of all(".plot")) {
      same(Number(plot.querySelector("svg").getAttribute("width")), plot.clientWidth);
      for (const across of [-0.05, 0.5, 1.01]) {
        hover(plot, across);
        matches(tip(), /^(?!.*(NaN|undefined))./);
      }
      send(plot, "pointerleave");
    }
    same(document.documentElement.scrollWidth <= innerWidth, true);
  }

  function map() {
    const gpu = (rank) => one(`.gpu[data-rank="${rank}"]`);
    const colours = () => new Set(all(".gpu").map((cell) => cell.style.backgroundColor)).size;
    sound();
    same(one("h1").textContent, "Placement of 16 ranks on 4 nodes");
    same(texts("#summary section:first-child tbody tr")[0], "Tensor tp=2NVLink 8 of 8NVLink 8 of 8");
    same(texts("#summary section:last-child td:first-child").includes("Node"), true);
    same([pressed(), colours()], [["As placed", "Pipeline", "Place in group", "Large"], 2]);

    click("Tensor");
    same([pressed(), colours()], [["As placed", "Tensor", "Group", "Large"], 8]);
    send(gpu(5), "pointerover");
    same(ranks(".gpu.lit"), [4, 5]);
    matches(tip(), /^Rank 5\|n\d, GPU 1.*\|Tensor group of 2: 1 node, 1 leaf$/);
    send(one("#map"), "pointerleave");
    same([ranks(".gpu.lit"), tip()], [[], ""]);

    gpu(2).click();
    send(gpu(5), "pointerover");
    same(ranks(".gpu.pointed"), [2]);
    matches(location.hash, /dimension=tp.*rank=2/);
    document.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape" }));
    same([ranks(".gpu.lit"), location.hash.includes("rank=")], [[], false]);

    const placed = ranks(".gpu").join(), large = gpu(0).offsetWidth;
    click("Slurm's order");
    same([ranks(".gpu").join() === placed, new Set(ranks(".gpu")).size], [false, 16]);
    click("Small");
    same(gpu(0).offsetWidth < large, true);
  }

  function address() {
    same(pressed(), ["Slurm's order", "Tensor", "Group", "Medium"]);
    same(ranks(".gpu.lit"), [8, 9]);
    matches(tip(), /^Rank 9\|n3, GPU 1\|/);
  }

  function prediction() {
    const { points } = JSON.parse(one("#report").textContent).sweeps.gpus;
    const planned = points.findIndex((point) => point.planned);
    sound();
    matches(texts("#cards h3").join("|"), /^Predicted, not measured.*\|Other layouts\|/);
    const shares = all(".half .stack")[0].childNodes;
    same(Math.round([...shares].reduce((sum, part) => sum + parseFloat(part.style.width), 0)), 100);
    same(texts("figcaption"), ["Tokens a second", "Dollars"]);
    same(all(".plot circle").length, 2 * points.filter(({ fits }) => fits).length);

    one(".gpu").click();
    hover(one(".plot"), (planned + 0.5) / points.length);
    same(tip(), `16 GPUs, as planned|Tokens a second: ${compact(points[planned].tokens_per_second)}`);
    send(one(".plot"), "pointerleave");
    send(one("#map"), "pointerenter");
    matches(tip(), /^Rank 0\|/);
  }

  function run() {
    const cursors = () => all(".cursor:not([visibility=hidden])").length;
    const isHot = (across, down) => heatAt(across, down)[0] > 2 * heatAt(across, down)[2];
    sound();
    same([all(".plot").length, all(".plot .dashed").length, all(".diagnosed").length], [9, 9, 18]);
    same(one(".curve").getAttribute("points").split(" ").length, 199); // one step was skipped

    hover(one(".plot"), 99.5 / 200);
    matches(tip(), /^Step 100\|Training: 2\.\d+\|Held out: 2\.\d+, at step 96$/);
    same(cursors(), 9);
    hover(all(".plot")[5], 169.5 / 200);
    matches(tip(), /^Step 170: 1\.\d+ s a step\|.*Loading data: .*\|Compute: \d/);
    send(one(".plot"), "pointerleave");
    same([tip(), cursors()], ["", 0]);

    hover(one(".heat"), 0.65, 7.5 / 8);
    matches(tip(), /^rank 7 on n2\|140% of its peers' median\|/);
    same([isHot(0.65, 7.5 / 8), isHot(0.65, 0.5 / 8), isHot(0.2, 7.5 / 8)], [true, false, false]);
    click("Waiting for data");
    same([pressed(), isHot(0.65, 7.5 / 8)], [["Waiting for data"], false]);
    matches(one(".heat + .key").textContent, /of its time waiting for data$/);
  }

  function choose(control, value) {
    one(control).value = value;
    one(control).dispatchEvent(new Event(control === "select" ? "change" : "input"));
  }

  // The length of a curve's ups and downs, in pixels.
  function wiggle(curve) {
    const heights = [...curve.points].map(({ y }) => y);
    return heights.slice(1).reduce((sum, y, i) => sum + Math.abs(y - heights[i]), 0);
  }

  function controls() {
    same(texts("dt, dd"), ["Model", "<b>m", "Data", "a.txt, <\/script>b", "Command", "train '<i>'"]);
    same(all("dd *").length, 0);
    const light = wiggle(one(".smooth"));
    same(light < 0.8 * wiggle(one(".faint")), true);
    choose("input", 0.95);
    same([wiggle(one(".smooth")) < light, all(".plot").length], [true, 9]);
    choose("input", 0);
    same(all(".smooth, .faint").length, 0);

    hover(one(".plot"), 0);
    matches(tip(), /\|Held out: 12, at step 0$/);
    choose("select", "tokens");
    sound();
    hover(one(".plot"), 0.5);
    matches(tip(), /^Near 100K tokens\|Training: 2\.\d+\|Held out: 2\.\d+, at 96K tokens$/);

    const memory = all("section").at(-1);
    const [planned, host] = [...memory.querySelectorAll(".curve")].map(({ points }) => points[0].y);
    same(host - planned > 100, true);
    matches(memory.textContent, /At least 2,000 GiB stayed free/);
  }

  function comparison() {
    const ends = () => all(".smooth").map(({ points }) => points[points.length - 1].x);
    sound();
    same(one("h1").textContent, "2 runs compared");
    same(texts(".runs td:nth-child(-n+2)"), ["run.jsonl", "<b>m", "<u>.jsonl", "<b>m"]);
    same(all("main b, main u").length, 0);
    same(ends()[0] > ends()[1], true);
    hover(one(".plot"), 49.5 / 200);
    matches(tip(), /^Step 50\|run.jsonl: [\d.]+\|<u>.jsonl: [\d.]+$/);
    choose("select", "tokens");
    sound();
    same(ends()[0] < ends()[1], true);
  }

  function withoutPeers() {
    sound();
    same([pressed(), texts("button").length], [["Computing"], 2]);
    same(heatAt(0.5, 0.25)[3] > 200, true);
  }

  function fewPeers() {
    same(pressed(), ["Computing"]);
    click("Compute against peers");
    same([heatAt(0.2, 0.5 / 8)[3], heatAt(0.2, 1.5 / 8)[3] < 100], [255, true]);
    hover(one(".heat"), 0.2, 0.5 / 8);
    matches(tip(), /^rank 0 on n1\|No other rank has its work\|/);
  }

  return { sound, map, address, prediction, run, controls, comparison, withoutPeers, fewPeers };
})();
