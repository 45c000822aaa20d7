// One holder: its own curve, its site and its stack.

import { addChart, addSideBySide, panelHeading, panelRow, removeCharts } from "./chart.js";
import { colourOfHolder } from "./colours.js";
import { frames, framesOf, heldAt, inFile, nameOf, SAMPLE_BLOCKS, SAMPLE_BYTES, SAMPLE_LENGTH } from "./data.js";
import { button, byId, element } from "./dom.js";
import { counted, elapsed, estimated, size } from "./format.js";
import { drawHappenings, happeningsLegend, headroomFor, landmarkNear, marksOf } from "./happenings.js";
import { greatest, lastUpTo } from "./lists.js";
import { isExact, momentAt, momentName, pointAt } from "./moments.js";
import { badgesOf } from "./pool.js";
import { BYTE_AXIS, byteRange, drawStacked, highestBetween } from "./stacked.js";
import { showPool } from "./timeline.js";
import { change, reveal, view, watch } from "./view.js";

const OWN_HEIGHT = 150;

function ownCurve({ pool, holder, samples, peak, peakTime }) {
  const [times, totals, orders] = [[0], [0], [0]];
  for (let at = 0; at < samples.length; at += SAMPLE_LENGTH) {
    times.push(pool.times[samples[at]]);
    orders.push(pool.orders[samples[at]]);
    totals.push(samples[at + SAMPLE_BYTES]);
  }
  // Its own peak is known even where thinning has left that state of the pool out.
  if (!totals.includes(peak)) {
    const before = lastUpTo(times, peakTime);
    times.splice(before + 1, 0, peakTime, peakTime);
    totals.splice(before + 1, 0, peak, totals[before]);
    orders.splice(before + 1, 0, undefined, undefined);
  }
  return { file: pool.file, times, totals, orders, layers: [{ colour: colourOfHolder(holder), values: totals }] };
}

function describeTrack(track, curve, { moment, reach }) {
  const { pool, peakTime } = track;
  const figure = (bytes) => estimated(pool.is_estimate, size(bytes));
  const point = pointAt(pool, moment);
  const isOwnPeak = moment.kind === "time" && moment.file === pool.file && moment.time === peakTime;
  const bytes = isOwnPeak && moment.order === undefined ? track.peak : heldAt(track, point);
  const kept = isOwnPeak || isExact(pool, moment) ? moment : momentAt(pool.file, pool.times[point]);
  const when = moment.kind === "peaks" ? `the peak of ${pool.name}` : momentName(kept, reach);
  const blocks = isOwnPeak || pool.is_estimate ? 0 : heldAt(track, point, SAMPLE_BLOCKS);
  const pinPeak = () => {
    reveal(pool.file.shift + peakTime);
    change({ pinned: momentAt(pool.file, peakTime, curve.orders[curve.totals.indexOf(track.peak)]) });
  };
  const ownPeak = button("link", pinPeak, `own peak, at ${elapsed(pool.file.shift + peakTime)}`);
  return [
    Number.isNaN(bytes)
      ? panelHeading("Thinned:", `not known at ${when}`)
      : panelHeading(figure(bytes), `${blocks > 1 ? `in ${counted(blocks, "block")} ` : ""}at ${when}`),
    panelRow("transparent", ownPeak, figure(track.peak)),
    panelRow("transparent", "at the end", figure(heldAt(track, pool.times.length - 1))),
    panelRow(
      "transparent",
      counted(track.allocations, pool.is_estimate ? "sampled allocation" : "allocation"),
      figure(track.allocated),
    ),
    ...(track.evictions > 0 ? [panelRow("transparent", counted(track.evictions, "eviction"), "")] : []),
  ];
}

function addTrackChart(parent, track, curve, curves) {
  const { pool, holder } = track;
  const happenings = [marksOf(pool.file)];
  const toPool = button("link", () => showPool(pool.name, view.pinned), `in ${inFile(pool.name, pool.file)}`);
  addChart(parent, {
    kind: "holder",
    title: nameOf(holder),
    file: pool.file,
    pool,
    legend: [toPool, ...badgesOf(pool), ...happeningsLegend(happenings)],
    height: OWN_HEIGHT,
    rows: 6,
    axis: BYTE_AXIS,
    valueRange: () => byteRange(curves, headroomFor(happenings, OWN_HEIGHT)),
    draw(canvas) {
      drawStacked(curve, canvas);
      drawHappenings(happenings, canvas);
    },
    snap(time, reach) {
      const highest = highestBetween(curve, time - reach, time + reach);
      const spike = momentAt(pool.file, curve.times[highest], curve.orders[highest]);
      return landmarkNear(pool.file, pool, time, reach) ?? (spike.time >= time - reach ? spike : undefined);
    },
    describe: (pointer) => describeTrack(track, curve, pointer),
  });
}

function stackCard(holder) {
  const branch = view.branch ?? greatest(holder.branches, ({ peak }) => peak);
  const line = ({ label, place, isUsers }) => {
    return element("li", isUsers ? "users" : "", label, " ", element("span", "faint", place));
  };
  const lines = framesOf(branch.stack).map((frame) => line(frames[frame]));
  const which = `${view.branch ? "One" : "The largest"} of its ${counted(holder.branches.length, "stack")}`;
  const heading = element("h3", "", `${holder.branches.length > 1 ? which : "Its stack"}, innermost first`);
  return element("article", "card stack", heading, element("ol", "scroller", ...lines.reverse()));
}

export function startHolder() {
  watch(["holder", "branch", "isAligned"], () => {
    const [parent, { holder }] = [byId("holder"), view];
    removeCharts(parent);
    if (!holder) return;
    const curves = new Map(holder.tracks.map((track) => [track, ownCurve(track)]));
    const add = (row, track) => addTrackChart(row, track, curves.get(track), [...curves.values()]);
    addSideBySide(parent, holder.tracks, add);
    if (holder.branches.length > 0) parent.append(stackCard(holder));
  });
}
