
// What all charts share: one time range, one pointer, and a panel that describes the pointer's moment.

const WHOLE = { min: 0, max: Math.max(report.duration, 1000) * 1.005 };
const NARROWEST_NS = 100;
/** The pointer takes in this many pixels on each side, so that a hairline spike can be hit. */
const REACH_PIXELS = 3;
const AXIS_WIDTH = 78;
const FONT = "12px system-ui, sans-serif";

const charts = [];
let shown = WHOLE;

function zoomTo(from, to) {
  const width = Math.min(Math.max(to - from, NARROWEST_NS), WHOLE.max);
  const min = Math.min(Math.max(from, 0), WHOLE.max - width);
  shown = { min, max: min + width };
  for (const { plot } of charts) plot.setScale("x", shown);
  const isWhole = width === WHOLE.max;
  const time = (value) => elapsed(value, width / 100, shown.max);
  document.getElementById("range").textContent = isWhole ? "" : `${time(shown.min)} to ${time(shown.max)}`;
  document.getElementById("reset").disabled = isWhole;
}

function resetZoom() {
  zoomTo(WHOLE.min, WHOLE.max);
}

function onSelect(plot) {
  const { left, width } = plot.select;
  if (width < REACH_PIXELS) return;
  const [from, to] = [left, left + width].map((pixel) => plot.posToVal(pixel, "x"));
  plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
  zoomTo(from, to);
}

function onWheel(plot, event) {
  const width = shown.max - shown.min;
  if (event.ctrlKey || event.metaKey) {
    const pivot = plot.posToVal(event.clientX - plot.over.getBoundingClientRect().left, "x");
    const factor = Math.exp(event.deltaY / 300);
    zoomTo(pivot - (pivot - shown.min) * factor, pivot + (shown.max - pivot) * factor);
  } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    const step = ((event.deltaX || event.deltaY) / plot.over.clientWidth) * width;
    zoomTo(shown.min + step, shown.max + step);
  } else {
    return;
  }
  event.preventDefault();
}

/** The stretch of time under the pointer, or null if it is not over a chart. */
function pointed(plot) {
  const { left } = plot.cursor;
  if (!(left >= 0)) return null;
  const [from, time, to] = [-1, 0, 1].map((side) => plot.posToVal(left + side * REACH_PIXELS, "x"));
  return { from, time, to, label: (moment) => elapsed(moment, (to - from) / 2) };
}

function axis(options) {
  const line = () => ({ stroke: () => theme("line"), width: 1 });
  return { font: FONT, stroke: () => theme("faint"), grid: line(), ticks: { ...line(), size: 4 }, ...options };
}

/** Runs `draw` on the plotting area, in CSS pixels, with a function from a time to its place. */
function paint(plot, draw) {
  const { ctx, bbox } = plot;
  const [width, height] = [bbox.width / uPlot.pxRatio, bbox.height / uPlot.pxRatio];
  const { min, max } = plot.scales.x;
  ctx.save();
  ctx.translate(bbox.left, bbox.top);
  ctx.scale(uPlot.pxRatio, uPlot.pxRatio);
  ctx.beginPath();
  ctx.rect(0, 0, width, height);
  ctx.clip();
  Object.assign(ctx, { font: FONT, textAlign: "left", textBaseline: "middle", lineWidth: 1 });
  draw(ctx, (time) => ((time - min) / (max - min)) * width, width, height);
  ctx.restore();
}

/** `describe` gives the panel's content for what `pointed` returns. */
function addChart({ kind, title, legend = [], height, data, series, yScale, yAxis, draw, describe }) {
  const [holder, panel] = [element("div", "plot"), element("div", "panel")];
  const heading = element("div", "legend", element("h3", "", title), ...legend);
  const card = element("article", `card chart ${kind}`, element("div", "", heading, holder), element("div", "aside", panel));
  document.getElementById("timeline").append(card);
  const timeLabels = (_plot, times, _axis, _space, step) => times.map((time) => elapsed(time, step, shown.max));
  const plot = new uPlot({
    width: holder.clientWidth,
    height,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: {
      y: false,
      points: { show: false },
      drag: { setScale: false },
      sync: { key: "time", filters: { pub: (type) => type === "mousemove" } },
      bind: { dblclick: () => resetZoom },
    },
    scales: { x: { time: false, min: shown.min, max: shown.max }, y: yScale },
    axes: [axis({ size: 26, space: 110, values: timeLabels }), axis({ size: AXIS_WIDTH, ...yAxis })],
    series: [{}, ...series.map((one) => ({ points: { show: false }, ...one }))],
    hooks: {
      setSelect: [onSelect],
      setCursor: [(self) => panel.replaceChildren(...describe(pointed(self)))],
      draw: draw ? [(self) => paint(self, draw)] : [],
    },
  }, data, holder);
  plot.over.addEventListener("wheel", (event) => onWheel(plot, event), { passive: false });
  plot.over.addEventListener("mouseleave", () => charts.forEach((chart) => chart.plot.setCursor({ left: -10, top: -10 })));
  new ResizeObserver(() => plot.setSize({ width: holder.clientWidth, height })).observe(holder);
  panel.replaceChildren(...describe(null));
  charts.push({ kind, title, plot });
}

function panelHeading(strong, rest) {
  return element("h3", "", strong, element("span", "faint", ` ${rest}`));
}

function panelRow(colour, name, value) {
  return element("div", "row", swatch(colour), clipped("name", name), element("b", "", value));
}
