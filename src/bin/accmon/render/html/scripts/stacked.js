// Bytes over time, in layers. A curve has `times`, `totals`, `layers` of `{colour, values}`, and a `file`.
//
// Each column of pixels shows the highest state that falls in it, so that no spike is lost and no outline is needed.

import { GREY } from "./colours.js";
import { size } from "./format.js";
import { lastUpTo } from "./lists.js";
import { view } from "./view.js";

const BINARY_STEPS = Array.from({ length: 63 }, (_, power) => 2 ** power);
export const BYTE_AXIS = { incrs: BINARY_STEPS, space: 28, values: (_plot, ticks) => ticks.map((at) => size(at, 2)) };

/** The first of the highest states between two times, or -1 if the curve begins later. */
export function highestBetween({ times, totals }, from, to) {
  let best = lastUpTo(times, from);
  for (let point = best + 1; point < times.length && times[point] <= to; point += 1) {
    if (best < 0 || totals[point] > totals[best]) best = point;
  }
  return best;
}

/** A scale that fits what is in view of all the curves, with `headroom` times their height. */
export function byteRange(curves, headroom) {
  const highest = (curve) => {
    const { shift } = curve.file;
    return curve.totals[highestBetween(curve, view.range.min - shift, view.range.max - shift)] ?? 0;
  };
  return { min: 0, max: Math.max(4, ...curves.map(highest)) * headroom };
}

export function drawStacked(curve, { ctx, level, width, from, to }) {
  const ratio = uPlot.pxRatio;
  const columns = Math.round(width * ratio);
  const timeOf = (column) => from + (column / columns) * (to - from);
  const pointOf = (column) => {
    return timeOf(column) > curve.file.end ? -1 : highestBetween(curve, timeOf(column), timeOf(column + 1));
  };
  const pixel = (bytes) => Math.round(level(bytes) * ratio) / ratio;
  for (let left = 0, right = 1; left < columns; left = right, right += 1) {
    const point = pointOf(left);
    while (right < columns && pointOf(right) === point) right += 1;
    if (point < 0) continue;
    let below = 0;
    const fillUpTo = (colour, bytes) => {
      ctx.fillStyle = colour;
      ctx.fillRect(left / ratio, pixel(bytes), (right - left) / ratio, pixel(below) - pixel(bytes));
      below = bytes;
    };
    for (const { colour, values } of curve.layers) fillUpTo(colour, below + values[point]);
    fillUpTo(GREY, Math.max(curve.totals[point], below));
  }
}
