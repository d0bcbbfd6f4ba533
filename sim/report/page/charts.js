// Draws each `.charts` element from the JSON inside it.

/**
 * @typedef {{ money: boolean, units: [string, number][] }} Scale
 * @typedef {{ name: string, guide: string | null, values: (number | null)[] }} Line
 * @typedef {{ title: string, scale: Scale, lines: Line[], only: string[] }} Chart
 * @typedef {{ name: string, label: string, from: number, until: number | null }} Mark
 * @typedef {{ label: string, timeline: boolean, scale: Scale, start: number, x: number[],
 *   closer: number | null, focus: string | null, marks: Mark[], charts: Chart[] }} Data
 * @typedef {{ data: Data, names: string[], shown: Set<string>, plots: uPlot[] }} View
 */

const HUES = ["#d6453d", "#2b7de1", "#1f9d6b", "#9a5fd0", "#d98a06", "#0e9fb5", "#d0559b", "#7d8c1f", "#8a6a52", "#5865b8"];
const GREY = "#808a97";
const GRID = { stroke: "#808a9730", width: 1 };
const HEIGHT = 150;
/** @type {[string, number][]} */
const CLOCK = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];
const CLOCK_STEPS = [1e-6, 1e-5, 1e-4, 0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200]
  .concat([1, 2, 5, 10, 30, 100, 365, 1000].map((days) => days * 86400));

/** The largest unit of which there is at least one. @param {number} value @param {Scale} scale */
function unitOf(value, { units }) {
  return units.findLast(([, size]) => Math.abs(value) >= size) ?? units[0] ?? ["", 1];
}

/** @param {number} value @param {Scale} scale */
function show(value, scale, [unit, size] = unitOf(value, scale)) {
  const figures = (value / size).toLocaleString("en", { maximumSignificantDigits: 3 });
  return scale.money ? `$${figures}` : figures + (value === 0 ? "" : unit);
}

/** Round values from zero, in one unit. @param {number} low @param {number} high @param {Scale} scale */
function ticks(low, high, scale) {
  const [, size] = unitOf(high, scale);
  const rough = (high - low) / size / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = ([1, 2, 5].find((it) => it * power >= rough) ?? 10) * power * size;
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

/** @param {number} seconds */
function clock(seconds) {
  let text = "";
  let left = Math.round(seconds * 1e6) / 1e6;
  for (const [unit, size] of CLOCK) {
    const count = size === 1 ? Number(left.toFixed(seconds < 600 ? 6 : 1)) : Math.floor(left / size);
    left -= count * size;
    text += count > 0 ? count + unit : "";
  }
  return text || "0";
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Element} parent @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 */
function add(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

/** @param {View} view @param {string} name */
function hue(view, name) {
  const index = view.names.indexOf(name);
  return index === 0 ? HUES[0] : HUES[1 + ((index - 1) % (HUES.length - 1))];
}

/** Draws the faults and rules of the lines on show, and names their guides. @param {View} view @param {Chart} chart @param {uPlot} plot */
function annotate(view, chart, plot) {
  const { ctx, bbox } = plot;
  const unit = devicePixelRatio;
  const marks = view.data.marks.filter((mark) => view.shown.has(mark.name));
  const distinct = new Map(marks.map((mark) => [`${mark.label} ${mark.from}`, mark]));
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width + unit, bbox.height);
  ctx.clip();
  ctx.font = `${11 * unit}px system-ui, sans-serif`;
  ctx.textBaseline = "top";
  for (const [row, mark] of [...distinct.values()].entries()) {
    const from = plot.valToPos(mark.from, "x", true);
    ctx.fillStyle = "#808a9726";
    ctx.fillRect(from, bbox.top, plot.valToPos(mark.until ?? mark.from, "x", true) - from, bbox.height);
    ctx.fillStyle = GREY;
    ctx.fillRect(from, bbox.top, unit, bbox.height);
    const leftwards = from > bbox.left + bbox.width * 0.7;
    ctx.textAlign = leftwards ? "right" : "left";
    ctx.fillText(mark.label, from + (leftwards ? -4 : 5) * unit, bbox.top + (row % 6) * 12 * unit);
  }
  const guides = chart.lines.filter((line) => line.guide !== null && view.shown.has(line.name));
  ctx.textAlign = "center";
  for (const line of new Map(guides.map((line) => [line.values.at(-1), line])).values()) {
    const level = line.values.at(-1) ?? 0;
    const height = plot.valToPos(level, "y", true);
    const y = height + (height < bbox.top + bbox.height / 2 ? 4 : -14) * unit;
    ctx.fillStyle = hue(view, line.name);
    ctx.fillText(`${line.guide} ${show(level, chart.scale)}`, bbox.left + bbox.width * 0.6, y);
  }
  ctx.restore();
}

/** @param {View} view @param {number} min @param {number} max */
function zoom(view, min, max) {
  for (const plot of view.plots) plot.setScale("x", { min, max });
}

/** @param {View} view @param {Chart} chart @param {HTMLElement} figure @param {string} key */
function plot(view, chart, figure, key) {
  const { data } = view;
  /** @param {number} x */
  const showX = (x) => (data.timeline ? clock(x) : show(x, data.scale));
  const axis = { stroke: GREY, grid: GRID, ticks: { show: false }, font: "11px system-ui, sans-serif" };
  /** @param {Line} line @returns {uPlot.Series} */
  const series = (line) => ({
    label: line.name,
    class: line.guide ? "guide" : undefined,
    stroke: hue(view, line.name),
    fill: data.timeline && !line.guide ? `${hue(view, line.name)}12` : undefined,
    width: line.guide ? 1 : 1.6,
    dash: line.guide ? [6, 5] : undefined,
    paths: data.timeline ? uPlot.paths.stepped?.({ align: -1 }) : undefined,
    points: { show: !data.timeline },
    value: (_, value) => (value === null ? "" : show(value, chart.scale)),
  });
  /** @type {uPlot.Options} */
  const options = {
    width: figure.clientWidth - 20,
    height: HEIGHT,
    padding: [6, 16, 0, 0],
    cursor: { y: false, sync: { key } },
    scales: {
      x: { time: false },
      y: { range: (_, low, high) => [Math.min(0, low), high > 0 ? high * 1.2 : 1] },
    },
    axes: [
      { ...axis, size: 24, space: 56, incrs: data.timeline ? CLOCK_STEPS : undefined, values: (_, xs) => xs.map(showX) },
      {
        ...axis,
        size: 62,
        splits: (_, __, low, high) => ticks(low, high, chart.scale),
        values: (drawn, ys) => ys.map((y) => show(y, chart.scale, unitOf(drawn.scales.y.max ?? 0, chart.scale))),
      },
    ],
    series: [{ label: data.label, value: (_, x) => (x === null ? "" : showX(x)) }, ...chart.lines.map(series)],
    hooks: { draw: [(drawn) => annotate(view, chart, drawn)] },
  };
  // A value over time covers the window that ends at its x, so each stretch needs a beginning.
  /** @param {Line} line */
  const begun = (line) => [null, ...line.values].map((value, at) => value ?? line.values[at] ?? null);
  const columns = chart.lines.map((line) => (data.timeline ? begun(line) : line.values));
  const drawn = new uPlot(options, [data.timeline ? [data.start, ...data.x] : data.x, ...columns], figure);
  const fit = () => figure.hidden || drawn.setSize({ width: figure.clientWidth - 20, height: HEIGHT });
  new ResizeObserver(fit).observe(figure);
  return drawn;
}

/** Shows the first line and `focus`, or every line. @param {View} view @param {Element} root @param {string | null} focus */
function choose(view, root, focus) {
  view.shown = new Set(focus === null ? view.names : [view.names[0], focus]);
  for (const [at, chart] of view.data.charts.entries()) {
    const wanted = chart.only.length === 0 || chart.only.some((name) => view.shown.has(name));
    view.plots[at].root.parentElement?.toggleAttribute("hidden", !wanted);
    for (const [index, line] of chart.lines.entries()) {
      view.plots[at].setSeries(index + 1, { show: view.shown.has(line.name) });
    }
  }
  for (const button of root.querySelectorAll("button")) {
    const { name, all } = button.dataset;
    if (name !== undefined) button.ariaPressed = String(view.shown.has(name));
    if (all !== undefined) button.ariaPressed = String(focus === null);
  }
  for (const diagram of root.closest("article")?.querySelectorAll("div.diagram") ?? []) {
    diagram.toggleAttribute("hidden", ![view.names[0], focus].includes(diagram.getAttribute("data-name")));
  }
}

/** @param {View} view @param {Element} root */
function addPicker(view, root) {
  const { data } = view;
  const picker = add(root, "div", { className: "picker" });
  for (const name of view.names) {
    const button = add(picker, "button", { textContent: name, onclick: () => choose(view, root, name) });
    button.dataset.name = name;
    button.style.setProperty("--hue", hue(view, name));
  }
  if (view.names.length > 2) {
    add(picker, "button", { textContent: "all", onclick: () => choose(view, root, null) }).dataset.all = "";
  }
  const zooms = add(picker, "span", { className: "zoom faint", textContent: "Drag to zoom" });
  const end = data.x[data.x.length - 1];
  add(zooms, "button", { textContent: "whole range", onclick: () => zoom(view, data.start, end) });
  if (data.closer !== null) {
    const from = data.closer;
    add(zooms, "button", { textContent: `from ${clock(from)}`, onclick: () => zoom(view, from, end) });
    zoom(view, from, end);
  }
}

for (const [index, root] of document.querySelectorAll(".charts").entries()) {
  /** @type {Data} */
  const data = JSON.parse(root.firstElementChild?.textContent ?? "");
  const names = [...new Set(data.charts.flatMap((chart) => chart.lines.map((line) => line.name)))];
  /** @type {View} */
  const view = { data, names, shown: new Set(), plots: [] };
  const grid = add(root, "div", { className: "plots" });
  const figures = data.charts.map((chart) => {
    const figure = add(grid, "figure", {});
    add(figure, "figcaption", { textContent: chart.title });
    return figure;
  });
  view.plots = data.charts.map((chart, at) => plot(view, chart, figures[at], `charts-${index}`));
  addPicker(view, root);
  root.append(grid);
  choose(view, root, data.focus);
}
