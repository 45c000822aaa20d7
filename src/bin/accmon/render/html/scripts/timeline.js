// The charts, in order, and ways to them from the findings and the tables.

import { addSideBySide, charts, MOST_SIDE_BY_SIDE, removeCharts } from "./chart.js";
import { files, pools, poolsByName, report, strings } from "./data.js";
import { bringUp, button, byId, element } from "./dom.js";
import { counted, number } from "./format.js";
import { groupBy } from "./lists.js";
import { axisTime, momentAt, timeOn, WHOLE_RUN } from "./moments.js";
import { addPoolChart } from "./pool.js";
import { addResidentChart } from "./resident.js";
import { change, reveal, view, watch, zoomTo } from "./view.js";
import { addLanesChart, addSeriesChart, laneGroups } from "./work.js";

const MOST_FIRST_CHARTS = 96;
const MORE_CHARTS = 24;

/** The pools that have a chart. The others get one when something leads to them. */
const charted = new Set(
  [...poolsByName.values()]
    .flatMap((namesakes) =>
      namesakes.toSorted((a, b) => b.totals[b.peak] - a.totals[a.peak]).slice(0, MOST_SIDE_BY_SIDE),
    )
    .filter((pool) => pool.is_charted)
    .slice(0, MOST_FIRST_CHARTS),
);

/** Charts of the same thing in several files stand side by side. */
function addRows(items, keyOf, add, most) {
  for (const group of groupBy(items, keyOf).values()) addSideBySide(byId("charts"), group, add, most);
}

function layOutCharts() {
  const parent = byId("charts");
  removeCharts(parent);
  const resident = () => {
    const known = files.filter((file) => file.resident);
    addRows(known, () => "resident", addResidentChart);
  };
  const leadsWithResident =
    report.findings.find((finding) => finding.kind === "resident" || finding.pool)?.kind === "resident";
  if (leadsWithResident) resident();
  const [shown, hidden] = [true, false].map((has) => pools.filter((pool) => charted.has(pool) === has));
  addRows(shown, (pool) => pool.name, addPoolChart, shown.length);
  if (hidden.length > 0) {
    const more = button("", () => chartPools(hidden.slice(0, MORE_CHARTS)), "Chart more");
    parent.append(element("p", "more faint", `${counted(hidden.length, "smaller pool")} not charted yet. `, more));
  }
  if (!leadsWithResident) resident();
  addRows(laneGroups, (group) => group.kind, addLanesChart);
  addRows(report.series, (series) => series.name, addSeriesChart);
  if (report.uncharted > 0) {
    const text = `Lanes, zones or series that are only in the tables: ${number(report.uncharted)}.`;
    parent.append(element("p", "more faint", text));
  }
  byId("timeline").hidden = charts.length === 0;
}

function chartPools(wanted) {
  if (wanted.every((pool) => charted.has(pool))) return;
  for (const pool of wanted) charted.add(pool);
  layOutCharts();
}

function goTo(chart = charts[0]) {
  if (chart) bringUp(chart.card, chart.plot.over);
}

/** The moment at a time of the report, which counts from the start of the earliest file. */
export function momentOfReport(time, { pool, kind, process }) {
  const candidates = files.filter((file) => process == null || file.process === process);
  const matches = (one) => one.file.offset + one.time === time && (one.kind === "mark" || !pool || one.name === pool);
  const landmarks = candidates.flatMap((file) => file.landmarks.filter(matches));
  const file = candidates.find((one) => time >= one.offset && time <= one.offset + one.end) ?? files[0];
  return landmarks.find((one) => one.kind === kind) ?? landmarks[0] ?? momentAt(file, time - file.offset);
}

export function showPool(name, moment, process) {
  const namesakes = (poolsByName.get(name) ?? []).filter((pool) => process == null || pool.file.process === process);
  const pool = namesakes.find((one) => one.file === moment?.file) ?? namesakes[0];
  if (!pool) return;
  chartPools([pool]);
  const pinned = moment ?? (process == null ? WHOLE_RUN : pool.file).peaks;
  reveal(timeOn(pinned, pool.file, pool));
  change({ pinned, flamePool: name });
  goTo(charts.find((chart) => chart.kind === "pool" && chart.pool === pool));
}

function showMoment(moment) {
  reveal(axisTime(moment));
  change({ pinned: moment });
  goTo(charts.find((chart) => chart.file === moment.file));
}

export function showKind(kind) {
  goTo(charts.find((chart) => chart.kind === kind));
}

function showLongest([kind, , fileNumber, begin, end]) {
  const file = files[fileNumber];
  const margin = 2 * (end - begin);
  zoomTo(file.shift + begin - margin, file.shift + end + margin);
  change({ pinned: momentAt(file, Math.round((begin + end) / 2)) });
  goTo(charts.find((chart) => chart.kind === kind && chart.file === file));
}

const longestRuns = new Map(report.longest.map((run) => [`${run[0]} ${strings[run[1]]}`, run]));

/** What following a table's row does, if there is a chart for it. */
export function actionFor({ kind, name, process, time_ns }) {
  const run = longestRuns.get(`${kind === "zone" ? "zones" : "lanes"} ${name}`);
  const isSeries = (series) => strings[series.name] === name;
  if (kind === "pool") return () => showPool(name, undefined, process);
  if (kind === "moment") return () => showMoment(momentOfReport(time_ns, { kind: "mark", process }));
  if (kind === "lane") return () => showKind("lanes");
  if (kind === "series") return report.series.some(isSeries) && (() => goTo(charts.find((one) => one.name === name)));
  return run && (() => showLongest(run));
}

export function startTimeline() {
  watch(["isAligned"], layOutCharts);
  // Starting a GPU can take longer than all that the program then does.
  const first = Math.min(
    ...pools.map((pool) => pool.file.shift + (pool.times[1] ?? Number.POSITIVE_INFINITY)),
    ...laneGroups.flatMap((group) => group.lanes.map((lane) => lane.file.shift + lane.spans[0].begin)),
  );
  const { max } = view.range;
  if (first > max / 2 && first < max * 0.99) zoomTo(first - (max - first) / 20, max);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    for (const { plot } of charts) plot.redraw(false);
  });
}
