// What all charts share: one time range, the chosen moments, and a panel that describes a moment.

import { element, swatch, theme } from "./dom.js";
import { counted, DAY, elapsed, HOUR, MINUTE, SECOND } from "./format.js";
import { addGestures, reachOf } from "./gestures.js";
import { covers, isUnrecorded, timeOn } from "./moments.js";
import { view, watch } from "./view.js";

export const FONT = "12px system-ui, sans-serif";
const AXIS_WIDTH = 68;
/** With the padding above the plot. */
export const AXIS_HEIGHT = 34;
const decimalSteps = (unit, powers) => {
  return Array.from({ length: powers }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power * unit)).flat();
};
const TIME_STEPS = [
  ...decimalSteps(1, 10),
  ...[SECOND, MINUTE].flatMap((unit) => [10, 15, 30, 60, 120, 300].map((count) => count * unit)).slice(0, -2),
  ...[2, 3, 6, 12].map((count) => count * HOUR),
  ...decimalSteps(DAY, 6),
];

export const MOST_SIDE_BY_SIDE = 12;
export const charts = [];

function axis(options) {
  const line = () => ({ stroke: () => theme("line"), width: 1 });
  return { font: FONT, stroke: () => theme("faint"), grid: line(), ticks: { ...line(), size: 4 }, ...options };
}

/** Shades the stretches that the file says nothing about. */
function hatchGaps(file, { ctx, place, width, height }) {
  for (const [begin, end] of file.gaps) {
    const [left, right] = [Math.max(place(begin), 0), Math.min(Math.max(place(end), place(begin) + 4), width)];
    if (right <= left) continue;
    ctx.save();
    ctx.beginPath();
    ctx.rect(left, 0, right - left, height);
    ctx.clip();
    ctx.strokeStyle = theme("danger");
    ctx.beginPath();
    for (let x = left - height; x < right; x += 12) {
      ctx.moveTo(x, height);
      ctx.lineTo(x + height, 0);
    }
    Object.assign(ctx, { globalAlpha: 0.45, lineWidth: 2 });
    ctx.stroke();
    ctx.restore();
  }
}

/** Runs the chart's `draw` on the plotting area, in CSS pixels, with functions that place a time and a value. */
function paint(chart, plot) {
  const { ctx, bbox } = plot;
  const [width, height] = [bbox.width / uPlot.pxRatio, bbox.height / uPlot.pxRatio];
  const { min, max } = view.range;
  const place = (time) => ((chart.file.shift + time - min) / (max - min)) * width;
  const level = (value) => height * (1 - value / plot.scales.y.max);
  const from = min - chart.file.shift;
  const canvas = { ctx, place, level, width, height, from, to: from + max - min };
  ctx.save();
  ctx.translate(bbox.left, bbox.top);
  ctx.scale(uPlot.pxRatio, uPlot.pxRatio);
  ctx.beginPath();
  ctx.rect(0, 0, width, height);
  ctx.clip();
  Object.assign(ctx, { font: FONT, textAlign: "left", textBaseline: "middle", lineWidth: 1 });
  chart.draw?.(canvas);
  hatchGaps(chart.file, canvas);
  ctx.restore();
}

function makePlot(chart, parent) {
  const timeLabels = (_plot, times, _axis, _space, step) => times.map((time) => elapsed(time, step, view.range.max));
  const space = (_plot, _axis, min, max) => 30 + 7 * elapsed(max, (max - min) / 10).length;
  const options = {
    width: parent.clientWidth,
    height: chart.height,
    padding: [8, 20, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: { x: { time: false, ...view.range }, y: { auto: false, ...chart.valueRange() } },
    axes: [
      axis({ size: AXIS_HEIGHT - 8, space, incrs: TIME_STEPS, values: timeLabels }),
      axis({ size: AXIS_WIDTH, ...chart.axis }),
    ],
    series: [{}, { points: { show: false }, ...(chart.line ?? { paths: () => null }) }],
    hooks: { draw: [(plot) => paint(chart, plot)] },
  };
  return new uPlot(
    options,
    chart.data ?? [
      [0, 1],
      [0, 0],
    ],
    parent,
  );
}

/** A vertical line that stays at the moment in one field of the view. */
function addRule(chart, field) {
  const rule = chart.plot.over.appendChild(element("div", `rule ${field}`));
  return watch([field, "range"], () => {
    const moment = view[field];
    const time = moment && covers(moment, chart.file) ? timeOn(moment, chart.file, chart.pool) : undefined;
    const share = (time - view.range.min) / (view.range.max - view.range.min);
    rule.hidden = !(share >= 0 && share <= 1);
    rule.classList.toggle("peaks", moment?.kind === "peaks");
    rule.style.left = `${100 * share}%`;
  });
}

/** The panel's content, for the moment under the pointer or else the pinned one. */
function describe(chart) {
  const moment = view.pointed ?? view.pinned;
  const [time, reach] = [timeOn(moment, chart.file, chart.pool) - chart.file.shift, reachOf(chart)];
  if (time - reach > chart.file.end) return [panelHeading("", "after the end of the recording")];
  if (time + reach < 0) return [panelHeading("", "before the start of the recording")];
  if (isUnrecorded(moment, chart.file, chart.pool)) {
    return [panelHeading("Not recorded:", "the recording has a gap here")];
  }
  return chart.describe({ moment, time, reach });
}

/**
 * `chart` has a `kind`, `title`, `file`, `height`, `axis`, `valueRange()` and `describe()`. It may have a `pool`, a
 * `legend`, the most `rows` of its panel, `draw()` or `data` with a `line`, and `snap()`, which picks a moment near a time.
 */
export function addChart(parent, chart) {
  const [area, panel] = [element("div", "plot"), element("div", "panel")];
  const gap =
    chart.file.gaps.length > 0 ? [element("span", "faint", element("span", "swatch gap"), "not recorded")] : [];
  const heading = element("div", "legend", element("h3", "", chart.title), ...(chart.legend ?? []), ...gap);
  const body = element("div", "body", element("div", "figure", heading, area), element("div", "aside", panel));
  chart.card = parent.appendChild(element("article", `card chart ${chart.kind}`, body));
  chart.card.style.setProperty("--rows", chart.rows ?? 1);
  chart.plot = makePlot(chart, area);
  addGestures(chart);
  // Only the chart that has the keyboard reads its panel aloud.
  chart.plot.over.addEventListener("focus", () => panel.setAttribute("aria-live", "polite"));
  chart.plot.over.addEventListener("blur", () => panel.removeAttribute("aria-live"));
  const resizes = new ResizeObserver(() => chart.plot.setSize({ width: area.clientWidth, height: chart.height }));
  resizes.observe(area);
  chart.stops = [
    () => resizes.disconnect(),
    ...["baseline", "pinned", "pointed"].map((field) => addRule(chart, field)),
    watch(["range"], () => {
      chart.plot.setScale("x", { ...view.range });
      chart.plot.setScale("y", chart.valueRange());
    }),
    watch(["pointed", "pinned", "baseline"], () => panel.replaceChildren(...describe(chart))),
  ];
  charts.push(chart);
  return chart;
}

/** Calls `add` with a parent and each of the items, which are of different files. */
export function addSideBySide(parent, items, add, most = MOST_SIDE_BY_SIDE) {
  const row = parent.appendChild(element("div", "side-by-side"));
  for (const item of items.slice(0, most)) add(row, item);
  if (items.length <= most) return;
  const text = `This is not charted for ${counted(items.length - most, "more file")}. A report of fewer files has it.`;
  parent.append(element("p", "more faint", text));
}

export function removeCharts(parent) {
  for (const chart of charts.filter((one) => parent.contains(one.card))) {
    for (const stop of chart.stops) stop();
    chart.plot.destroy();
    charts.splice(charts.indexOf(chart), 1);
  }
  parent.replaceChildren();
}

export function panelHeading(strong, rest) {
  return element("h3", "", strong, element("span", "faint", ` ${rest}`));
}

export function panelRow(colour, name, value) {
  return element("div", "row", swatch(colour), element("span", "name", name), element("b", "", value));
}
