
// Charts of GPU work, device samples and plots.

const LANE_HEIGHT = 40;
const BAR_HEIGHT = 18;

const workColours = new Map();

function colourOfWork(name) {
  if (!workColours.has(name)) workColours.set(name, PALETTE[workColours.size % PALETTE.length]);
  return workColours.get(name);
}

function drawLane(lane, top, ctx, place, width) {
  ctx.fillStyle = theme("faint");
  ctx.fillText(lane.title, 2, top + 9);
  const barTop = top + LANE_HEIGHT - BAR_HEIGHT - 4;
  for (const span of overlapping(lane.spans, shown.min, shown.max)) {
    const [left, right] = [Math.max(place(span.begin), 0), Math.min(place(span.end), width)];
    // Merged work is as pale as the lane was idle.
    ctx.globalAlpha = span.count === 1 ? 1 : Math.min(0.25 + span.amount / (span.end - span.begin + 1), 1);
    ctx.fillStyle = colourOfWork(span.name);
    ctx.fillRect(left, barTop, Math.max(right - left - 0.5, 1), BAR_HEIGHT);
    ctx.globalAlpha = 1;
    if (span.count === 1 && right - left > 30 && ctx.measureText(span.name).width + 8 < right - left) {
      ctx.fillStyle = "#10141b";
      ctx.fillText(span.name, left + 4, barTop + BAR_HEIGHT / 2 + 1);
    }
  }
}

function describeLane(lane, { from, time, to }) {
  const [span] = [...overlapping(lane.spans, time, time), ...overlapping(lane.spans, from, to)];
  if (!span) return [element("div", "faint clipped", `${lane.title}: nothing timed`)];
  const graph = span.graph ? `, graph ${span.graph} launch ${span.launch}` : "";
  const name = span.count === 1 ? span.name : `${span.name} and ${number(span.count - 1)} more`;
  return [element("div", "faint clipped", lane.title + graph), panelRow(colourOfWork(span.name), name, elapsed(span.amount))];
}

function addLanesChart(rows) {
  const lanes = rows.map(({ title, spans }) => ({ title, spans: spansOf(spans) }));
  addChart({
    kind: "lanes",
    title: "GPU work",
    height: lanes.length * LANE_HEIGHT + 36,
    data: [[WHOLE.min, WHOLE.max], [0, 0]],
    series: [{ paths: () => null }],
    yScale: { range: () => [0, 1] },
    yAxis: { values: () => [], grid: { show: false }, ticks: { show: false } },
    draw: (ctx, place, width) => lanes.forEach((lane, row) => drawLane(lane, row * LANE_HEIGHT, ctx, place, width)),
    describe: (pointer) => (pointer
      ? [panelHeading("Running", `at ${pointer.label(pointer.time)}`), ...lanes.flatMap((lane) => describeLane(lane, pointer))]
      : [panelHeading("Busy", "over the whole run"),
        ...lanes.map((lane) => panelRow("transparent", lane.title, elapsed(total(lane.spans, "amount"))))]),
  });
}

function addSeriesChart({ title, points }) {
  const values = points.map(([, value]) => value);
  const brief = (value) => value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
  const whole = (value) => (value === null ? "not a number" : number(value, Math.abs(value) < 1 ? 6 : 2));
  addChart({
    kind: "series",
    title,
    height: 110,
    data: [points.map(([time]) => time), values],
    series: [{ width: 1.5, stroke: () => theme("accent"), points: { show: points.length < 50 } }],
    yScale: { range: (_plot, min, max) => uPlot.rangeNum(Math.min(min, 0), Math.max(max, 0), 0.1, true) },
    yAxis: { space: 22, values: (_plot, ticks) => ticks.map(brief) },
    describe(pointer) {
      if (!pointer) return [panelHeading(whole(values.reduce((a, b) => Math.max(a, b))), "at its highest")];
      const latest = points[countUpTo(points, pointer.to, ([time]) => time) - 1];
      return [latest ? panelHeading(whole(latest[1]), `at ${pointer.label(latest[0])}`) : panelHeading("", "no value yet")];
    },
  });
}
