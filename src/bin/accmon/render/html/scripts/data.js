// The report's data, unpacked. Times count from the start of their own file; `file.shift` puts them on the axis.

import { byId } from "./dom.js";
import { countWhile, groupBy } from "./lists.js";

export const report = JSON.parse(byId("data").textContent);
export const { strings } = report;

export function spansOf(rows) {
  return rows.map(([begin, end, count, amount, name, graph, launch]) => {
    return { begin, end, count, amount, name: strings[name], graph, launch };
  });
}

function runningTotals(steps) {
  let sum = 0;
  return Float64Array.from(steps, (step) => {
    sum += step;
    return sum;
  });
}

export const files = report.files.map((file) => {
  return { ...file, shift: file.offset, marks: spansOf(file.marks), collections: spansOf(file.collections) };
});

/** Files that never ran at the same time are runs to compare. Others are processes, whose memory adds up. */
export const areSeparateRuns =
  files.length > 1 &&
  files
    .toSorted((a, b) => a.offset - b.offset)
    .every((file, index, all) => index === 0 || file.offset >= all[index - 1].offset + all[index - 1].end);

export function inFile(title, file) {
  return files.length > 1 ? `${title} in ${file.name}` : title;
}

export const frames = report.frames.map(([label, place, isUsers]) => ({
  label: strings[label],
  place: strings[place],
  isUsers,
}));

/** The numbers of a stack's frames, outermost first. Stack 0 is empty, and each other adds a frame to an earlier one. */
export function framesOf(stack) {
  const found = [];
  for (let at = stack; at !== 0; at = report.stacks[at][0]) found.push(report.stacks[at][1]);
  return found.reverse();
}

/** A pool, a label and a site. It is the same in every file, and has a track in each that it appears in. */
export const holders = report.holders.map((texts, index) => {
  const [pool, label, place] = texts.map((text) => strings[text]);
  return { index, pool, label, place, texts, tracks: [], branches: [] };
});

/** The blocks of a holder that have one stack. Their indices follow those of the holders. */
export const branches = report.branches.map(([holder, stack, isLabelled], number) => {
  const branch = { index: holders.length + number, holder: holders[holder], stack, isLabelled, peak: 0 };
  branch.holder.branches.push(branch);
  return branch;
});

export function nameOf({ label, place }) {
  return label && place ? `${label} at ${place}` : label || place;
}

function unpackPool(packed) {
  const pool = {
    ...packed,
    name: strings[packed.name],
    file: files[packed.file],
    times: runningTotals(packed.times),
    orders: runningTotals(packed.orders),
    partial: new Set(packed.partial),
    layers: packed.layers.map(([name, samples]) => ({ name: strings[name], samples })),
    evictions: spansOf(packed.evictions),
    failures: spansOf(packed.failures),
  };
  pool.tracks = packed.tracks.map((row) => {
    const [index, layer, isFollowed, peak, peakTime, allocated, allocations, evictions, samples] = row;
    const holder = holders[index];
    const track = {
      pool,
      holder,
      index,
      layer,
      isFollowed,
      peak,
      peakTime,
      allocated,
      allocations,
      evictions,
      samples,
    };
    holder.tracks.push(track);
    return track;
  });
  pool.branches = packed.branches.map(([number, isFollowed, peak, samples]) => {
    const branch = branches[number];
    branch.peak = Math.max(branch.peak, peak);
    return { pool, index: branch.index, isFollowed, samples };
  });
  return pool;
}

/** One for each pool of each file. A pool's history is a list of points, each a state that it really had. */
export const pools = report.pools.map(unpackPool);
export const poolsByName = groupBy(pools, (pool) => pool.name);

export const SAMPLE_LENGTH = 3;
export const [SAMPLE_BYTES, SAMPLE_BLOCKS] = [1, 2];

/** A track's bytes or blocks at a point of its pool, or NaN where thinning has left them out. */
export function heldAt(track, point, field = SAMPLE_BYTES) {
  const { samples } = track;
  if (!track.isFollowed && track.pool.partial.has(point)) return Number.NaN;
  const count = countWhile(samples.length / SAMPLE_LENGTH, (index) => samples[index * SAMPLE_LENGTH] <= point);
  return count === 0 ? 0 : samples[(count - 1) * SAMPLE_LENGTH + field];
}
