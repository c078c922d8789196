"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function add(parent, name, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(name), {className, textContent: text}));
}

// Tables sort by the heading that is pressed: numbers from the largest, and words from A.
for (const button of all("th button")) button.addEventListener("click", () => {
  const heading = button.parentNode, body = heading.closest("table").tBodies[0];
  const first = heading.dataset.first ?? (heading.matches(".number") ? "descending" : "ascending");
  const order = {ascending: "descending", descending: "ascending"}[heading.ariaSort] ?? first;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.ariaSort = order;
  const compare = (a, b) => "value" in a.dataset ? a.dataset.value - b.dataset.value
    : a.textContent.localeCompare(b.textContent, "en", {numeric: true});
  const at = heading.cellIndex, sign = order === "ascending" ? 1 : -1;
  body.append(...[...body.rows].sort((a, b) => sign * compare(a.cells[at], b.cells[at])));
});

const tooltip = Object.assign(add(document.body, "div"), {id: "tooltip", hidden: true});

function showTooltip(text, x, y) {
  tooltip.textContent = text;
  tooltip.hidden = false;
  tooltip.style.left = clamp(x + 12, 0, document.documentElement.clientWidth - tooltip.offsetWidth) + "px";
  const fits = y + 16 + tooltip.offsetHeight < innerHeight;
  tooltip.style.top = (fits ? y + 16 : y - 8 - tooltip.offsetHeight) + "px";
}

const duration = us => us >= 1000 ? (us / 1000).toFixed(2) + " ms"
  : us >= 1 ? us.toFixed(2) + " us" : (us * 1000).toFixed(0) + " ns";

// The height of each address. Every stretch between two buffers' edges gets room for a bar.
const THINNEST = 7, MEMORY_HEIGHTS = {UB: 160, L1: 110}, SMALL_MEMORY_HEIGHT = 56;

function addressScale({name, edges}) {
  const perByte = (MEMORY_HEIGHTS[name] ?? SMALL_MEMORY_HEIGHT) / edges.at(-1), heights = [0];
  for (let at = 1; at < edges.length; at++)
    heights.push(heights.at(-1) + Math.max(THINNEST, (edges[at] - edges[at - 1]) * perByte));
  return address => {
    const at = Math.max(1, edges.findIndex(edge => edge >= address));
    const part = (address - edges[at - 1]) / (edges[at] - edges[at - 1]);
    return heights[at - 1] + part * (heights[at] - heights[at - 1]);
  };
}

class Timeline {
  constructor(root) {
    this.data = JSON.parse(root.querySelector("script").textContent);
    this.chart = root.querySelector(".chart");
    this.bars = new Map();
    this.rulers = [];
    this.addRuler();
    this.data.lanes.forEach(lane => this.addLane(lane));
    if (this.data.memories.length) add(this.chart, "div", "caption",
      "A line in a lane is a wait. Below: buffers by address, from write to last use; small ones are drawn taller.");
    this.data.memories.forEach(memory => this.addMemory(memory));
    this.addRuler();
    this.reset();
    this.listenToPointer();
    this.listenToControls(root);
    new ResizeObserver(() => this.draw()).observe(this.rulers[0]);
  }

  addRuler() {
    add(this.chart, "div");
    this.rulers.push(add(this.chart, "div", "ticks"));
  }

  addBar(track, className, [start, end, note], more) {
    const element = add(track, "div", className);
    this.bars.set(element, {start, end, note: this.data.notes[note], narrowest: 2, ...more});
    return element;
  }

  addLane({name, unit, bars, waits}) {
    add(this.chart, "div", "label", name);
    const track = add(this.chart, "div", "track " + unit);
    waits.forEach(wait => this.addBar(track, "wait", wait));
    bars.forEach(bar => this.addBar(track, "bar", bar, {labelled: true}));
  }

  addMemory(memory) {
    const label = add(this.chart, "div", "label memory"), track = add(this.chart, "div", "track memory");
    const heightOf = addressScale(memory), height = heightOf(memory.edges.at(-1));
    add(add(label, "b", "", memory.name), "small", "", "of " + memory.capacity);
    track.style.height = height + "px";
    let above = Infinity;
    for (const edge of [...memory.edges].reverse()) {
      const y = heightOf(edge);
      if (edge && (above - y < 12 || y < 12)) continue;
      add(label, "span", "address", edge.toLocaleString("en")).style.bottom = y + "px";
      add(track, "div", "edge").style.bottom = y + "px";
      above = y;
    }
    const area = ([start, end, , first, last]) => (end - start) * (last - first);
    for (const bar of [...memory.bars].sort((a, b) => area(b) - area(a))) {  // small ones on top
      const [, , , first, last, unit, buffer] = bar;
      const tall = Math.max(THINNEST, heightOf(last) - heightOf(first));
      const place = `${memory.name} bytes ${first.toLocaleString("en")} to ${(last - 1).toLocaleString("en")}`;
      const {style} = this.addBar(track, "bar " + unit, bar, {place, buffer, narrowest: 5, labelled: tall >= 12});
      style.top = Math.max(0, height - heightOf(first) - tall) + "px";
      style.height = tall + "px";
      style.lineHeight = Math.min(tall, 16) + "px";
    }
  }

  reset() {
    this.show(this.data.start, Infinity);
  }

  show(from, length) {
    const {start, end} = this.data;
    this.length = clamp(length, Math.min(0.005, end - start), end - start);
    this.from = clamp(from, start, end - this.length);
    this.draw();
  }

  // The moment at `part` of the width stays where it is.
  zoom(factor, part = 0.5) {
    const length = Math.max(this.length / factor, 0.005);
    this.show(this.from + (this.length - length) * part, length);
  }

  pan(part) {
    this.show(this.from + part * this.length, this.length);
  }

  draw() {
    const width = this.rulers[0].clientWidth, x = time => (time - this.from) / this.length * width;
    if (!width) return;
    for (const [element, bar] of this.bars) {
      element.hidden = bar.end < this.from || bar.start > this.from + this.length;
      if (element.hidden) continue;
      const left = Math.max(x(bar.start), 0), wide = Math.max(Math.min(x(bar.end), width) - left, bar.narrowest);
      element.style.left = Math.min(left, width - wide) + "px";
      element.style.width = wide + "px";
      element.classList.toggle("roomy", wide > 6);  // a gap after each narrow bar would hide it
      element.textContent = bar.labelled && wide > Math.min(6.5 * bar.note[0].length + 6, 64) ? bar.note[0] : "";
    }
    // Ticks are 1, 2 or 5 times a power of ten apart, with enough digits to differ.
    const rough = this.length * 110 / width, power = Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].find(n => n * 10 ** power >= rough) * 10 ** power;
    const digits = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
    for (const ruler of this.rulers) {
      ruler.replaceChildren();
      for (let n = Math.ceil(this.from / step - 1e-9); x(n * step) < width - 60; n++)
        add(ruler, "span", "", (n * step).toFixed(digits) + " us").style.left = x(n * step) + "px";
    }
  }

  listenToPointer() {
    const chart = this.chart, ruler = this.rulers[0];
    let heldAt = null, moved = 0;
    chart.addEventListener("wheel", event => {
      const pixels = event.deltaMode ? 33 : 1, box = ruler.getBoundingClientRect();
      if (event.ctrlKey || event.metaKey)
        this.zoom(2 ** (-event.deltaY * pixels / 200), clamp((event.clientX - box.left) / box.width, 0, 1));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX * pixels / box.width);
      else return;
      event.preventDefault();
    }, {passive: false});
    chart.addEventListener("pointerdown", event => { heldAt = event.clientX; moved = 0; });
    addEventListener("pointermove", event => {
      if (!event.buttons) heldAt = null;
      if (heldAt === null) return;
      moved += Math.abs(heldAt - event.clientX);
      this.pan((heldAt - event.clientX) / ruler.clientWidth);
      heldAt = event.clientX;
    });
    chart.addEventListener("pointermove", event => {
      const bar = this.bars.get(event.target);
      tooltip.hidden = true;
      if (!bar || event.buttons) return;
      const [name, detail, line] = bar.note, title = `${name}, ${duration(bar.end - bar.start)}`;
      showTooltip([title, bar.place, detail, line].filter(Boolean).join("\n"), event.clientX, event.clientY);
    });
    chart.addEventListener("pointerleave", () => { tooltip.hidden = true; });
    chart.addEventListener("click", event => {
      const line = this.bars.get(event.target)?.note[3];
      if (line && moved < 4) follow(line);
    });
  }

  listenToControls(root) {
    const actions = {
      in: () => this.zoom(2), out: () => this.zoom(0.5), reset: () => this.reset(),
      left: () => this.pan(-0.2), right: () => this.pan(0.2),
    };
    const keys = {"+": "in", "=": "in", "-": "out", "0": "reset", Home: "reset", Escape: "reset",
      ArrowLeft: "left", ArrowRight: "right"};
    for (const button of all("[data-zoom]", root)) button.addEventListener("click", actions[button.dataset.zoom]);
    root.addEventListener("keydown", event => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      actions[keys[event.key]]();
    });
    const choose = buffer => this.bars.forEach((bar, element) => element.classList.toggle("chosen", bar.buffer === buffer));
    for (const row of all("[data-buffer]", root)) {
      row.addEventListener("pointerenter", () => choose(+row.dataset.buffer));
      row.addEventListener("pointerleave", () => choose(null));
    }
  }
}

// One launch is shown at a time, and its timelines are drawn when it first is.
const drawn = new Set();

function showLaunch(section) {
  for (const other of all(".launch")) other.hidden = other !== section;
  for (const row of all("[data-launch]")) row.classList.toggle("chosen", row.dataset.launch === section.id);
  if (!drawn.has(section)) all(".tracks", section).forEach(root => new Timeline(root));
  drawn.add(section);
}

function reveal(id) {
  const target = document.getElementById(id), section = target?.closest(".launch");
  if (!target) return;
  if (section) showLaunch(section);
  all(".source .chosen, .finding.chosen").forEach(element => element.classList.remove("chosen"));
  if (target !== section) target.classList.add("chosen");
  target.scrollIntoView({block: target === section ? "start" : "center"});
}

// In a notebook's frame, the browser would take such a link to be one to the notebook.
function follow(id) {
  if (window === top) history.pushState(null, "", "#" + id);
  reveal(id);
}

document.addEventListener("click", event => {
  const id = event.target.closest("a")?.getAttribute("href").slice(1)
    ?? event.target.closest("[data-launch]")?.dataset.launch;
  if (!id) return;
  event.preventDefault();
  follow(id);
});

function followAddress() {
  const first = document.querySelector(".launch");
  if (first) showLaunch(first);
  reveal(location.hash.slice(1));
}

addEventListener("hashchange", followAddress);
followAddress();
