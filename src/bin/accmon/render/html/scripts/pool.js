// A pool's chart: a stack of labels, under a strip of what happened.

import { addChart, panelHeading, panelRow } from "./chart.js";
import { colourOf, colourOfTrack, GREY } from "./colours.js";
import { heldAt, inFile, poolsByName, SAMPLE_BLOCKS, SAMPLE_BYTES, SAMPLE_LENGTH } from "./data.js";
import { button, element, swatch } from "./dom.js";
import { counted, elapsed, estimated, number, size, sizeChange } from "./format.js";
import {
  collectionsOf,
  drawHappenings,
  evictionsOf,
  failuresOf,
  failureText,
  happeningRow,
  happeningsLegend,
  happeningsNear,
  landmarkNear,
  marksOf,
  headroomFor,
  majorCollectionsOf,
} from "./happenings.js";
import { holderName, listHolders, showHolder } from "./links.js";
import { lastUpTo, total } from "./lists.js";
import { covers, isExact, isUnrecorded, momentName, momentOfPoint, pointAt } from "./moments.js";
import { BYTE_AXIS, byteRange, drawStacked, highestBetween } from "./stacked.js";
import { view } from "./view.js";

const POOL_HEIGHT = 230;
const MOST_PANEL_ROWS = 8;

function curveOf(pool) {
  const layers = pool.layers.map(({ name, samples }, index) => {
    const values = new Float64Array(pool.times.length);
    for (let at = 0; at < samples.length; at += SAMPLE_LENGTH) {
      values.fill(samples[at + SAMPLE_BYTES], samples[at], samples[at + SAMPLE_LENGTH]);
    }
    return { name, index, colour: colourOf(name), values, first: samples[0] };
  });
  // What came first usually stays longest, and makes the steadiest base.
  const drawn = layers.filter((layer) => layer.colour !== GREY).sort((a, b) => a.first - b.first);
  return { ...pool, layers: drawn };
}

function poolLegend(pool, curve) {
  const entry = (colour, name, belongs) => {
    const list = () => listHolders({ name, holders: pool.tracks.filter(belongs).map((track) => track.holder) });
    return button("plain", list, swatch(colour), name);
  };
  const isOther = (track) => colourOfTrack(track) === GREY && track.peak > 0;
  const others = pool.tracks.filter(isOther).length;
  return [
    ...curve.layers.map((layer) => entry(layer.colour, layer.name, (track) => track.layer === layer.index)),
    ...(others > 0 ? [entry(GREY, counted(others, "other holder"), isOther)] : []),
  ];
}

function badge(text, explanation) {
  return Object.assign(element("span", "badge", text), { title: explanation });
}

export function badgesOf(pool) {
  const thinned = `${number(pool.times.length)} of ${number(pool.changes)} states are kept, with the highest of each step`;
  return [
    ...(pool.is_estimate ? [badge("estimated", "Its blocks are sampled, so every figure is an estimate")] : []),
    ...(pool.is_thinned ? [badge("thinned", thinned)] : []),
  ];
}

/** The tracks that changed most between two points, and how many changed. One pass, since there can be 100,000. */
function largestTracks(pool, before, point) {
  if (pool.lastRanking?.before === before && pool.lastRanking.point === point) return pool.lastRanking;
  const largest = [];
  let count = 0;
  for (const track of pool.tracks) {
    const bytes = heldAt(track, point) - (before === 0 ? 0 : heldAt(track, before));
    if (!bytes) continue;
    count += 1;
    if (Math.abs(bytes) <= Math.abs(largest[MOST_PANEL_ROWS - 1]?.bytes ?? 0)) continue;
    largest.push({ track, bytes });
    largest.sort((a, b) => Math.abs(b.bytes) - Math.abs(a.bytes)).splice(MOST_PANEL_ROWS);
  }
  pool.lastRanking = { before, point, largest, count };
  return pool.lastRanking;
}

/** Who holds the pool at a point or, given an earlier one, whose share has changed since. */
function holderRows(pool, point, before) {
  const isChange = before !== undefined;
  const figure = (bytes) => estimated(pool.is_estimate, isChange ? sizeChange(bytes) : size(bytes));
  const { largest, count } = largestTracks(pool, before ?? 0, point);
  const rows = largest.map(({ track, bytes }) => {
    const blocks = isChange || pool.is_estimate ? 0 : heldAt(track, point, SAMPLE_BLOCKS);
    const name = button("plain", () => showHolder(track.holder), ...holderName(track.holder));
    if (blocks > 1) name.append(element("span", "faint", ` ×${number(blocks)}`));
    return panelRow(colourOfTrack(track), name, figure(bytes));
  });
  const rest = pool.totals[point] - pool.totals[before ?? 0] - total(largest, ({ bytes }) => bytes);
  if (rest === 0 && count === largest.length) return rows;
  const isPartial = pool.partial.has(point) || pool.partial.has(before);
  const name = isPartial ? "smaller holders" : counted(count - largest.length, "other");
  const open = button("link", () => listHolders(null, pool.name), name);
  return [...rows, panelRow("transparent", open, figure(rest))];
}

function describePool(pool, happenings, { moment, time, reach }) {
  const point = pointAt(pool, moment);
  const when =
    moment.time === undefined ? `${momentName(moment)}, ${elapsed(time + pool.file.shift)}` : momentName(moment, reach);
  const nodes = [panelHeading(estimated(pool.is_estimate, size(pool.totals[point])), `at ${when}`)];
  nodes[0].title = counted(pool.totals[point], "byte");
  if (moment.kind === "out_of_memory" && moment.name === pool.name && moment.file === pool.file) {
    nodes.push(happeningRow(failuresOf(pool), failureText(moment.bytes)));
  } else if (moment === view.pointed && moment.kind !== "mark") {
    nodes.push(...happeningsNear(happenings, time, reach));
  }
  const { baseline } = view;
  const isKnown = (one) => covers(one, pool.file) && !isUnrecorded(one, pool.file, pool);
  const isCompared = baseline && isKnown(baseline) && isKnown(moment);
  const before = isCompared ? pointAt(pool, baseline) : undefined;
  if (isCompared) {
    const grown = estimated(pool.is_estimate, sizeChange(pool.totals[point] - pool.totals[before]));
    nodes.push(panelHeading(grown, `from ${momentName(baseline)}`));
  }
  nodes.push(...holderRows(pool, point, before));
  if (!isExact(pool, moment)) {
    const kept = elapsed(pool.file.shift + pool.times[point], Math.min(reach, time - pool.times[point]));
    nodes.push(element("p", "faint", `Thinned: these figures are of ${kept}.`));
  }
  return nodes;
}

/** A mark or an out-of-memory, or else a state within reach that is higher than the one at `time`. */
function snapInPool(pool, time, reach) {
  const highest = highestBetween(pool, time - reach, time + reach);
  const isHigher = pool.totals[highest] > pool.totals[lastUpTo(pool.times, time)];
  const spike = isHigher && pool.times[highest] >= time - reach ? momentOfPoint(pool, highest) : undefined;
  // Where marks crowd, they would leave no way to point at anything else.
  const isCrowded = pool.file.marks.filter((mark) => Math.abs(mark.begin - time) <= 4 * reach).length > 4;
  const landmark = landmarkNear(pool.file, pool, time, reach);
  return isCrowded && landmark?.kind === "mark" ? (spike ?? landmark) : (landmark ?? spike);
}

function happeningsOf(pool) {
  const { file } = pool;
  const isRemote = pool.is_device && file.collections.length > 0;
  const collections = isRemote ? collectionsOf("remote GC", file.collections) : majorCollectionsOf(file);
  return [marksOf(file), evictionsOf(pool), collections, failuresOf(pool)];
}

export function addPoolChart(parent, pool) {
  const { file } = pool;
  const curve = curveOf(pool);
  const happenings = happeningsOf(pool);
  const namesakes = poolsByName.get(pool.name);
  const headroom = Math.max(...namesakes.map((one) => headroomFor(happeningsOf(one), POOL_HEIGHT)));
  return addChart(parent, {
    kind: "pool",
    title: inFile(pool.name, file),
    file,
    pool,
    legend: [...badgesOf(pool), ...poolLegend(pool, curve), ...happeningsLegend(happenings)],
    height: POOL_HEIGHT,
    rows: 3 + Math.min(Math.max(...namesakes.map((one) => one.tracks.length)), MOST_PANEL_ROWS),
    axis: BYTE_AXIS,
    valueRange: () => byteRange(namesakes, headroom),
    draw(canvas) {
      drawStacked(curve, canvas);
      drawHappenings(happenings, canvas);
    },
    snap: (time, reach) => snapInPool(pool, time, reach),
    describe: (pointer) => describePool(pool, happenings, pointer),
  });
}
