// What is marked on a chart of memory: marks, evictions, collections and out-of-memory.

import { element, theme } from "./dom.js";
import { counted, size } from "./format.js";
import { greatest, overlapping, total } from "./lists.js";

export const STRIP_HEIGHT = 24;
/** With more marks than this in view, they get ticks in place of lines, which would hide the memory. */
const MOST_LINES = 40;

function triangle(ctx, x) {
  ctx.moveTo(x - 3.5, 1);
  ctx.lineTo(x + 3.5, 1);
  ctx.lineTo(x, 8);
}

function diamond(ctx, x) {
  ctx.moveTo(x, 10);
  ctx.lineTo(x + 3.5, 14);
  ctx.lineTo(x, 18);
  ctx.lineTo(x - 3.5, 14);
}

function flagpole(ctx, x, height, count) {
  ctx.rect(x - 1, 0, 2, count > MOST_LINES ? STRIP_HEIGHT : height);
  ctx.arc(x, 6, 5, 0, 2 * Math.PI);
}

function dashes(ctx, x, height, count) {
  for (let y = STRIP_HEIGHT - 5; y < (count > MOST_LINES ? STRIP_HEIGHT : height); y += 7) ctx.rect(x, y, 1, 4);
}

export function marksOf(file) {
  const describe = (spans, count) => {
    const names = spans.slice(0, 3).map((span) => span.name);
    return `${counted(count, "mark")}: ${names.join(", ")}${count > names.length ? " and others" : ""}`;
  };
  return { name: "mark", symbol: "┊", tone: "ink", shape: dashes, spans: file.marks, describe };
}

export function collectionsOf(name, spans) {
  const describe = (_spans, count) => counted(count, name);
  return { name, symbol: "◆", tone: "collection", shape: diamond, spans, describe };
}

export function evictionsOf(pool) {
  const describe = (spans, count) => {
    const name = count === 1 && spans[0].name ? `: ${spans[0].name}` : "";
    return `${counted(count, "eviction")}, ${size(total(spans, (span) => span.amount))}${name}`;
  };
  return { name: "eviction", symbol: "▼", tone: "warning", shape: triangle, spans: pool.evictions, describe };
}

export function failuresOf(pool) {
  const describe = (spans, count) => {
    return count === 1 ? `out of memory: ${size(spans[0].amount)} wanted` : `out of memory ${counted(count, "time")}`;
  };
  return { name: "out of memory", symbol: "●", tone: "danger", shape: flagpole, spans: pool.failures, describe };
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

export function drawHappenings(kinds, { ctx, place, height, from, to }) {
  for (const kind of kinds) {
    ctx.fillStyle = theme(kind.tone);
    const pixels = new Set(overlapping(kind.spans, from, to).map((span) => Math.round(place(span.begin))));
    for (const x of pixels) {
      ctx.beginPath();
      kind.shape(ctx, x, height, pixels.size);
      ctx.fill();
    }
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
