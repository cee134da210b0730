"use strict";
// Draws the timeline. Text from the run reaches only fillText and textContent.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const canvas = byId("timeline"), tip = byId("tip"), pen = canvas.getContext("2d");
const LEFT = 96, AXIS = 26, GAP = 8, FEWEST_CYCLES = 16;
const NARROWEST_BAR = 3; // In pixels. Narrower ones are summed into columns.
const count = (number) => Math.round(number).toLocaleString("en");

let height = AXIS, total = Math.max(data.cycles, FEWEST_CYCLES);
for (const track of data.tracks) {
  track.bars = track.bars.map(([start, cycles, lane, name, detail, command, busy]) => (
    { start, cycles, lane, name: data.texts[name], detail: data.texts[detail], command, busy }));
  track.lanes = track.bars.reduce((lanes, bar) => Math.max(lanes, bar.lane + 1), 1);
  total = track.bars.reduce((end, bar) => Math.max(end, bar.start + bar.cycles), total);
  track.top = height;
  track.height = track.lanes === 1 ? 26 : Math.min(16 * track.lanes, 96);
  height += track.height + GAP;
}
let first = 0, span = total, width = 0;
const xOf = (cycle) => (cycle - first) / span * width;
const cycleAt = (x) => first + x / width * span;

function label(text, x, y, colour, align = "left") {
  Object.assign(pen, { fillStyle: colour, textAlign: align });
  pen.fillText(text, x, y);
}

function drawAxis(ink) {
  const least = span / width * (7 * count(first + span).length + 30);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = Math.max([1, 2, 5, 10].map((n) => n * power).find((n) => n >= least), 1);
  for (let cycle = Math.ceil(first / step) * step; cycle <= first + span; cycle += step) {
    const x = Math.round(xOf(cycle)), text = count(cycle);
    pen.fillStyle = "#8884";
    pen.fillRect(x, 2, 1, height);
    if (x + 4 + pen.measureText(text).width <= width) label(text, x + 4, 9, ink);
  }
}

function drawBar(track, bar) {
  const left = Math.max(xOf(bar.start), 0), right = Math.min(xOf(bar.start + bar.cycles), width);
  const lane = track.height / track.lanes - (track.lanes > 1);
  const tall = lane * (bar.busy < 0 ? 1 : bar.busy / Math.max(bar.cycles, 1));
  const top = track.top + bar.lane * track.height / track.lanes, room = right - left;
  pen.fillStyle = track.colour;
  pen.fillRect(left, top + lane - tall, Math.max(room - 1, 1), tall);
  if (room < 30 || tall < Math.max(12, .8 * lane)) return;
  const fits = (text) => pen.measureText(text).width < room - 8;
  const cut = room < 70 ? "" : `${bar.name.slice(0, room / 7 - 2)}\u2026`;
  const text = [[bar.name, bar.detail].filter(Boolean).join(": "), bar.name, cut].find(fits) ?? "";
  label(text, left + 4, top + lane / 2 + 1, "#0b0e12");
}

// Adds a bar's busy share to each column of pixels that it crosses, from the cycle `from` on.
function shade(columns, bar, from) {
  const left = xOf(Math.max(bar.start, from)), right = xOf(bar.start + bar.cycles);
  const share = bar.busy < 0 ? 1 : bar.busy / Math.max(bar.cycles, 1);
  for (let x = Math.max(Math.floor(left), 0); x <= right && x < width; x++) {
    columns[x] += share * Math.max(Math.min(right, x + 1) - Math.max(left, x), 1e-6);
  }
}

function drawTrack(track) {
  const shown = track.bars.filter((bar) => (
    bar.start <= first + span && bar.start + bar.cycles >= first));
  const isWide = (bar) => bar.cycles / span * width >= NARROWEST_BAR;
  // Columns would hide the bars of other lanes, so a track with lanes is all of one or the other.
  const hasLanes = track.lanes > 1, isDense = 2 * shown.filter(isWide).length < shown.length;
  const columns = new Float64Array(width);
  let covered = 0;
  pen.fillStyle = "#8881";
  pen.fillRect(0, track.top, width, track.height);
  for (const bar of shown) {
    const isBar = hasLanes ? !isDense : isWide(bar) || track.name === "fences";
    if (isBar) drawBar(track, bar); else shade(columns, bar, covered);
    covered = Math.max(covered, bar.start + bar.cycles);
  }
  track.showsLanes = hasLanes && !isDense;
  pen.fillStyle = track.colour;
  columns.forEach((share, x) => {
    const tall = Math.max(Math.min(share, 1) * track.height, 1);
    if (share > 0) pen.fillRect(x, track.top + track.height - tall, 1, tall);
  });
}

function drawMark(mark) {
  const x = Math.round(xOf(mark.cycle));
  if (x < 0 || x > width) return;
  pen.fillStyle = mark.colour;
  pen.fillRect(x - 1, AXIS - 4, 2, height);
  pen.fill(new Path2D(`M${x - 6} ${AXIS - 11}h12l-6 10z`));
}

function draw() {
  const ratio = devicePixelRatio, ink = getComputedStyle(byId("range")).color;
  canvas.style.height = `${height}px`;
  width = Math.max(canvas.clientWidth - LEFT - 6, 1);
  Object.assign(canvas, { width: canvas.clientWidth * ratio, height: height * ratio });
  pen.setTransform(ratio, 0, 0, ratio, LEFT * ratio, 0);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
  drawAxis(ink);
  for (const track of data.tracks) {
    label(track.name, -8, track.top + track.height / 2, ink, "right");
    drawTrack(track);
  }
  data.marks.forEach(drawMark);
  byId("range").textContent = `cycles ${count(first)} to ${count(first + span)}`;
}

function show(start, cycles) {
  span = Math.min(Math.max(cycles, FEWEST_CYCLES), total);
  first = Math.min(Math.max(start, 0), total - span);
  tip.style.display = "none";
  draw();
}

function zoom(factor, x = width / 2) {
  const cycles = Math.min(Math.max(span / factor, FEWEST_CYCLES), total);
  show(cycleAt(x) - x / width * cycles, cycles);
}

function describe(x, y) {
  const mark = data.marks.find((each) => Math.abs(xOf(each.cycle) - x) < (y < AXIS ? 7 : 2));
  const track = data.tracks.find((each) => y >= each.top && y < each.top + each.height);
  if (mark || !track || x < 0) return mark?.text;
  const lane = Math.floor((y - track.top) / track.height * track.lanes);
  const within = (slack) => track.bars.find((each) => (!track.showsLanes || each.lane === lane)
    && each.start <= cycleAt(x + slack) && each.start + each.cycles >= cycleAt(x - slack));
  const bar = within(0) ?? within(2);
  return bar && [
    `${bar.name} ${bar.detail}`,
    `${count(bar.cycles)} cycles from ${count(bar.start)}`,
    bar.busy >= 0 && `busy in ${count(bar.busy)} of them`,
    bar.command >= 0 && `${bar.busy >= 0 ? "from " : ""}command ${bar.command}`,
  ].filter(Boolean).join("\n");
}

function showTip(event) {
  tip.textContent = describe(event.offsetX - LEFT, event.offsetY) ?? "";
  tip.style.display = tip.textContent ? "block" : "none";
  const left = Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20);
  const isLow = event.clientY + 16 + tip.offsetHeight > innerHeight;
  tip.style.left = `${Math.max(left, 0)}px`;
  tip.style.top = `${event.clientY + (isLow ? -tip.offsetHeight - 8 : 16)}px`;
}

let grabbed = null;
const actions = {
  "+": () => zoom(2), "=": () => zoom(2), "-": () => zoom(.5), 0: () => show(0, total),
  ArrowLeft: () => show(first - span / 5, span), ArrowRight: () => show(first + span / 5, span),
};
canvas.onpointerdown = (event) => {
  grabbed = cycleAt(event.offsetX);
  canvas.setPointerCapture(event.pointerId);
};
canvas.onlostpointercapture = () => { grabbed = null; };
canvas.onpointermove = (event) => (
  grabbed === null ? showTip(event) : show(first + grabbed - cycleAt(event.offsetX), span));
canvas.onclick = showTip;
canvas.onpointerleave = () => { tip.style.display = "none"; };
canvas.ondblclick = (event) => zoom(4, event.offsetX - LEFT);
canvas.onkeydown = (event) => { if (!event.ctrlKey && !event.metaKey) actions[event.key]?.(); };
canvas.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  zoom(2 ** (-Math.max(Math.min(event.deltaY, 40), -40) / 60), event.offsetX - LEFT);
}, { passive: false });
byId("in").onclick = actions["+"];
byId("out").onclick = actions["-"];
byId("all").onclick = actions[0];
for (const row of document.querySelectorAll("tr[data-start]")) {
  row.onclick = () => {
    show(Number(row.dataset.start), Number(row.dataset.cycles));
    canvas.scrollIntoView({ block: "center" });
  };
}
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
draw();
