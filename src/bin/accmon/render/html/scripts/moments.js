// Moments, and what pools and holders held at them.
//
// A moment has a `file`, and a `time` in it. Its `order`, if it has one, counts the changes of memory before it, which
// settles equal times. The peaks and the end have no time, since each pool has its own, and no file if they are of all.

import { areSeparateRuns, branches, files, heldAt, holders, pools, SAMPLE_BLOCKS, strings } from "./data.js";
import { elapsed } from "./format.js";
import { lastUpTo } from "./lists.js";

for (const file of files) {
  file.peaks = { kind: "peaks", file };
  file.ending = { kind: "end", file };
  file.landmarks = file.landmarks.map(([kind, time, order, name, bytes]) => {
    return { kind, file, time, order, name: strings[name], bytes };
  });
}

const areProcesses = files.length > 1 && !areSeparateRuns;
export const WHOLE_RUN = areProcesses ? { peaks: { kind: "peaks" }, ending: { kind: "end" } } : files.at(-1);

export function momentAt(file, time, order) {
  return { kind: "time", file, time, order };
}

export function momentOfPoint(pool, point) {
  return momentAt(pool.file, pool.times[point], pool.orders[point]);
}

export function axisTime(moment) {
  return moment.file.shift + moment.time;
}

/** Whether the moment's figures include the file. */
export function covers(moment, file) {
  return !moment.file || moment.file === file || (areProcesses && moment.time !== undefined);
}

export function coversAll(moment) {
  return files.every((file) => covers(moment, file));
}

function pointAtTime(pool, time) {
  // A process's memory goes with it, and point 0 holds nothing.
  return time > pool.file.end ? 0 : Math.max(lastUpTo(pool.times, time), 0);
}

export function pointAt(pool, moment) {
  if (moment.kind === "end") return pool.times.length - 1;
  if (moment.kind === "peaks") {
    const time = pool.joint_peak_time - pool.file.offset;
    return moment.file || time === pool.times[pool.peak] ? pool.peak : pointAtTime(pool, time);
  }
  if (moment.file === pool.file && moment.order !== undefined) return lastUpTo(pool.orders, moment.order);
  return pointAtTime(pool, axisTime(moment) - pool.file.shift);
}

/** Where the moment is on the axis, for a chart of `pool` or, without one, of anything else in `file`. */
export function timeOn(moment, file, pool) {
  if (moment.time !== undefined) return axisTime(moment);
  if (moment.kind === "end") return file.shift + file.end;
  if (!pool) return undefined;
  return file.shift + (moment.file ? pool.times[pool.peak] : pool.joint_peak_time - file.offset);
}

/** False if thinning may have left out changes between the pool's point and the moment. */
export function isExact(pool, moment) {
  if (!pool.is_thinned || moment.time === undefined) return true;
  if (moment.file === pool.file && (moment.kind === "mark" || moment.kind === "out_of_memory")) return true;
  const point = pointAt(pool, moment);
  return point === 0 || point === pool.times.length - 1 || pool.file.shift + pool.times[point] === axisTime(moment);
}

/** Whether the moment falls where the file has a gap. A peak or an out-of-memory of `pool` is known even there. */
export function isUnrecorded(moment, file, pool) {
  const time = timeOn(moment, file, pool) - file.shift;
  if (!file.gaps.some(([begin, end]) => time > begin && time < end)) return false;
  return !pool || pool.times[pointAt(pool, moment)] !== time;
}

export function momentName(moment, step) {
  const time = moment.time === undefined ? "" : elapsed(axisTime(moment), step);
  return {
    peaks: moment.file ? "the peak" : "the joint peak",
    end: "the end",
    mark: `“${moment.name}”, ${time}`,
    out_of_memory: `out of memory in ${moment.name}, ${time}`,
    peak: `the peak of ${moment.name}, ${time}`,
    time,
  }[moment.kind];
}

export function fullMomentName(moment) {
  return coversAll(moment) ? momentName(moment) : `${momentName(moment)} of ${moment.file.name}`;
}

const knownFigures = new WeakMap();

/** Every holder's and branch's bytes and blocks, by its index. What is not known is NaN. */
export function figuresAt(moment) {
  if (knownFigures.has(moment)) return knownFigures.get(moment);
  const [bytes, blocks] = [0, 1].map(() => new Float64Array(holders.length + branches.length));
  const figures = { bytes, blocks };
  for (const pool of pools.filter((one) => covers(moment, one.file))) {
    const point = pointAt(pool, moment);
    const read = isUnrecorded(moment, pool.file, pool) ? () => Number.NaN : heldAt;
    for (const track of pool.tracks.concat(pool.branches)) {
      bytes[track.index] += read(track, point);
      blocks[track.index] += read(track, point, SAMPLE_BLOCKS);
    }
  }
  // Only these do not depend on how the files are aligned, and they are few.
  if (moment.time === undefined) knownFigures.set(moment, figures);
  return figures;
}
