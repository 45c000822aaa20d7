// What is marked on a chart of memory: marks, evictions, collections and out-of-memory.

import { AXIS_HEIGHT } from "./chart.js";
import { element, theme } from "./dom.js";
import { counted, size } from "./format.js";
import { greatest, overlapping, total } from "./lists.js";

/** With more of a kind than this in view, they get ticks in place of lines, which would hide the memory. */
const MOST_LINES = 40;

function triangle(ctx, x, top) {
  ctx.moveTo(x - 3.5, top + 1);
  ctx.lineTo(x + 3.5, top + 1);
  ctx.lineTo(x, top + 8);
}

function diamond(ctx, x, top) {
  ctx.moveTo(x, top);
  ctx.lineTo(x + 3.5, top + 4);
  ctx.lineTo(x, top + 8);
  ctx.lineTo(x - 3.5, top + 4);
}

function pennant(ctx, x, top, bottom) {
  ctx.rect(x - 1, top, 2, bottom - top);
  ctx.moveTo(x - 1, top);
  ctx.lineTo(x - 1, top + 10);
  ctx.lineTo(x - 11, top + 5);
}

function dashes(ctx, x, top, bottom) {
  for (let y = top + 2; y < bottom - 3; y += 7) ctx.rect(x, y, 1, 4);
}

export function marksOf(file) {
  const describe = (spans, count) => {
    const names = spans.slice(0, 3).map((span) => span.name);
    return `${counted(count, "mark")}: ${names.join(", ")}${count > names.length ? " and others" : ""}`;
  };
  return { name: "mark", symbol: "┊", tone: "faint", shape: dashes, rowHeight: 15, spans: file.marks, describe };
}

export function majorCollectionsOf(file) {
  const spans = file.major_gcs.map((time) => ({ begin: time, end: time, count: 1 }));
  return collectionsOf(file.are_major_gcs_thinned ? "major GC (thinned)" : "major GC", spans);
}

export function collectionsOf(name, spans) {
  const describe = (_spans, count) => counted(count, name);
  return { name, symbol: "◆", tone: "collection", shape: diamond, rowHeight: 10, spans, describe };
}

export function evictionsOf(pool) {
  const describe = (spans, count) => {
    const name = count === 1 && spans[0].name ? `: ${spans[0].name}` : "";
    return `${counted(count, "eviction")}, ${size(total(spans, (span) => span.amount))}${name}`;
  };
  return {
    name: "eviction",
    symbol: "▼",
    tone: "warning",
    shape: triangle,
    rowHeight: 10,
    spans: pool.evictions,
    describe,
  };
}

/** 0 stands for a size that is not known. */
export function failureText(wanted) {
  return wanted > 0 ? `out of memory: ${size(wanted)} wanted` : "out of memory";
}

export function failuresOf(pool) {
  const describe = (spans, count) => {
    return count === 1 ? failureText(spans[0].amount) : `out of memory ${counted(count, "time")}`;
  };
  return {
    name: "out of memory",
    symbol: "◀",
    tone: "danger",
    shape: pennant,
    rowHeight: 12,
    spans: pool.failures,
    describe,
  };
}

function symbolOf(kind) {
  const made = element("span", "symbol", kind.symbol);
  made.style.color = `var(--${kind.tone})`;
  return made;
}

export function happeningsLegend(kinds) {
  return kinds
    .filter((kind) => kind.spans.length > 0)
    .map((kind) => element("span", "faint", symbolOf(kind), kind.name));
}

/** How many times its highest value a chart of that height must span, to leave a row for each kind above it. */
export function headroomFor(kinds, height) {
  const plotHeight = height - AXIS_HEIGHT;
  return plotHeight / (plotHeight - 6 - total(kinds, (kind) => (kind.spans.length > 0 ? kind.rowHeight : 0)));
}

/** Each name goes after its mark, if there is room before the next. */
function nameMarks(marks, top, { ctx, place, width }) {
  ctx.fillStyle = theme("faint");
  for (const [index, { begin, name }] of marks.entries()) {
    const [left, right] = [place(begin) + 4, index + 1 < marks.length ? place(marks[index + 1].begin) : width];
    if (ctx.measureText(name).width + 4 < right - left) ctx.fillText(name, left, top + 8);
  }
}

export function drawHappenings(kinds, canvas) {
  const { ctx, place, height, from, to } = canvas;
  let top = 0;
  for (const kind of kinds.filter((one) => one.spans.length > 0)) {
    ctx.fillStyle = theme(kind.tone);
    const spans = overlapping(kind.spans, from, to);
    const pixels = new Set(spans.map((span) => Math.round(place(span.begin))));
    for (const x of pixels) {
      ctx.beginPath();
      kind.shape(ctx, x, top, pixels.size > MOST_LINES ? top + kind.rowHeight : height);
      ctx.fill();
    }
    if (kind.shape === dashes && spans.length <= MOST_LINES) nameMarks(spans, top, canvas);
    top += kind.rowHeight;
  }
}

export function happeningRow(kind, text) {
  return element("div", "row happening", symbolOf(kind), element("span", "name", text));
}

export function happeningsNear(kinds, time, reach) {
  return kinds.flatMap((kind) => {
    const near = overlapping(kind.spans, time - reach, time + reach);
    const count = total(near, (span) => span.count);
    return count === 0 ? [] : [happeningRow(kind, kind.describe(near, count))];
  });
}

/** The out-of-memory of `pool`, or else the mark, that is nearest to `time` within reach. */
export function landmarkNear(file, pool, time, reach) {
  const near = file.landmarks.filter((one) => Math.abs(one.time - time) <= reach);
  const failures = near.filter((one) => one.kind === "out_of_memory" && one.name === pool?.name);
  const marks = near.filter((one) => one.kind === "mark");
  return greatest(failures.length > 0 ? failures : marks, (one) => -Math.abs(one.time - time));
}
