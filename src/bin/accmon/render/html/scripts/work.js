// Charts of GPU work, zones, device samples and plots.

import { addChart, panelHeading, panelRow } from "./chart.js";
import { colourOf, GREY, inkOn, PALETTE } from "./colours.js";
import { files, inFile, report, spansOf, strings } from "./data.js";
import { element, swatch, theme } from "./dom.js";
import { byName, elapsed, number } from "./format.js";
import { landmarkNear } from "./happenings.js";
import { greatest, groupBy, lastUpTo, overlapping, total } from "./lists.js";
import { momentName } from "./moments.js";
import { view } from "./view.js";

const LANE_HEIGHT = 36;
const BAR_HEIGHT = 16;
const LANE_TITLES = { lanes: "GPU work", zones: "Zones" };

const lanes = report.lanes.map((lane) => {
  return { ...lane, file: files[lane.file], title: strings[lane.title], spans: spansOf(lane.spans) };
});

function busyTime(spans) {
  return total(spans, (span) => span.amount);
}

/** The lanes of one chart each, and the names that take most of their time. */
export const laneGroups = [...groupBy(lanes, (lane) => `${lane.kind} ${files.indexOf(lane.file)}`).values()].map(
  (group) => {
    const spansByName = groupBy(
      group.flatMap((lane) => lane.spans),
      (span) => span.name,
    );
    const names = [...spansByName].map(([name, spans]) => [name, busyTime(spans)]).sort((a, b) => b[1] - a[1]);
    const { kind, file } = group[0];
    if (kind === "lanes") group.sort((a, b) => byName(a.title, b.title));
    return { kind, file, lanes: group, names: names.slice(0, PALETTE.length).map(([name]) => name) };
  },
);

function colourOfWork(group, name) {
  return group.names.includes(name) ? colourOf(name) : GREY;
}

function drawLane(group, lane, top, { ctx, place, width, from, to }) {
  ctx.fillStyle = theme("line");
  ctx.fillRect(0, top, width, 1);
  ctx.fillStyle = theme("faint");
  ctx.fillText(lane.title, 2, top + 10);
  const barTop = top + LANE_HEIGHT - BAR_HEIGHT - 3;
  for (const span of overlapping(lane.spans, from, to)) {
    const [left, right] = [Math.max(place(span.begin), 0), Math.min(place(span.end), width)];
    // Merged work is as pale as the lane was idle.
    ctx.globalAlpha = span.count === 1 ? 1 : Math.min(0.25 + span.amount / (span.end - span.begin + 1), 1);
    ctx.fillStyle = colourOfWork(group, span.name);
    ctx.fillRect(left, barTop, Math.max(right - left - 0.5, 1), BAR_HEIGHT);
    ctx.globalAlpha = 1;
    const hasRoom = right - left > 30 && ctx.measureText(span.name).width + 8 < right - left;
    if (span.count === 1 && span.name !== lane.title && hasRoom) {
      ctx.fillStyle = inkOn(colourOfWork(group, span.name));
      ctx.fillText(span.name, left + 4, barTop + BAR_HEIGHT / 2 + 1);
    }
  }
}

function describeLane(group, lane, { time, reach }) {
  const [span] = [...overlapping(lane.spans, time, time), ...overlapping(lane.spans, time - reach, time + reach)];
  if (!span) return group.kind === "zones" ? [] : [element("div", "faint", `${lane.title}: nothing timed`)];
  const graph = span.graph ? `, graph ${span.graph} launch ${span.launch}` : "";
  const name = span.count === 1 ? span.name : `${span.name} and ${number(span.count - 1)} more`;
  const row = panelRow(colourOfWork(group, span.name), name, elapsed(span.amount));
  return group.kind === "zones" ? [row] : [element("div", "faint", lane.title + graph), row];
}

export function addLanesChart(parent, group) {
  const { kind, file } = group;
  const named = kind === "zones" ? [] : group.names.filter((name) => colourOf(name) !== GREY);
  const isMerged = group.lanes.some((lane) => lane.spans.some((span) => span.count > 1));
  return addChart(parent, {
    kind,
    title: inFile(LANE_TITLES[kind], file),
    file,
    legend: [
      ...(isMerged ? [element("span", "badge", "neighbours merged")] : []),
      ...named.map((name) => Object.assign(element("span", "clipped", swatch(colourOf(name)), name), { title: name })),
    ],
    rows: 1 + 2 * Math.min(group.lanes.length, 4),
    height: group.lanes.length * LANE_HEIGHT + 36,
    axis: { values: () => [], grid: { show: false }, ticks: { show: false } },
    valueRange: () => ({ min: 0, max: 1 }),
    draw(canvas) {
      for (const [row, lane] of group.lanes.entries()) drawLane(group, lane, row * LANE_HEIGHT, canvas);
    },
    describe(pointer) {
      if (pointer.moment.time === undefined) {
        const busy = (lane) => panelRow("transparent", lane.title, elapsed(busyTime(lane.spans)));
        return [panelHeading("Busy", "over the whole run"), ...group.lanes.map(busy)];
      }
      const heading = panelHeading("Running", `at ${momentName(pointer.moment, pointer.reach)}`);
      return [heading, ...group.lanes.flatMap((lane) => describeLane(group, lane, pointer))];
    },
  });
}

export function addSeriesChart(parent, series) {
  const file = files[series.file];
  const [times, values] = [0, 1].map((field) => series.points.map((point) => point[field]));
  const [lowest, highest] = [-1, 1].map((sign) => greatest(values, (value) => sign * (value ?? Number.NaN)));
  const [min, max] = uPlot.rangeNum(Math.min(lowest, 0), Math.max(highest, 0), 0.1, true);
  const brief = (value) => value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
  const whole = (value) => (value === null ? "not a number" : number(value, Math.abs(value) < 1 ? 6 : 2));
  return addChart(parent, {
    kind: "series",
    name: strings[series.name],
    title: inFile(strings[series.name], file),
    file,
    legend: series.is_thinned ? [element("span", "badge", "thinned")] : [],
    height: 110,
    data: [times.map((time) => file.shift + time), values],
    line: { width: 1.5, stroke: () => theme("accent"), points: { show: times.length < 50 } },
    axis: { space: 22, values: (_plot, ticks) => ticks.map(brief) },
    valueRange: () => ({ min, max }),
    snap: (time, reach) => landmarkNear(file, null, time, reach),
    describe({ moment, time, reach }) {
      if (moment.kind === "peaks") return [panelHeading(whole(highest), "at its highest")];
      const latest = lastUpTo(times, moment === view.pointed && moment.kind === "time" ? time + reach : time);
      if (latest < 0) return [panelHeading("", "no value yet")];
      return [panelHeading(whole(values[latest]), `at ${elapsed(file.shift + times[latest], reach)}`)];
    },
  });
}
