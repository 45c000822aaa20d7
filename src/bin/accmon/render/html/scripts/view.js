// What the reader has chosen to see. Each part of the page watches the fields that it shows.

import { areSeparateRuns, files, pools } from "./data.js";
import { greatest } from "./lists.js";
import { WHOLE_RUN } from "./moments.js";

const NARROWEST_NS = 100;

export const view = {
  /** Whether every file starts at zero. */
  isAligned: areSeparateRuns,
  range: null,
  /** The moment under the pointer or the keyboard's cursor. */
  pointed: null,
  pinned: WHOLE_RUN.peaks,
  baseline: areSeparateRuns ? files[0].peaks : null,
  flamePool: pools[0]?.name,
  /** What narrows the table: a pool's name, words, and a named list of holders. */
  tablePool: null,
  search: "",
  subset: null,
  holder: null,
  /** Which of its stacks is shown, if not the one that held most. */
  branch: null,
};

const watchers = new Set();

/** Calls `update` now, and after each change of one of the fields. Returns a function that stops that. */
export function watch(fields, update) {
  const watcher = { fields, update };
  watchers.add(watcher);
  update();
  return () => watchers.delete(watcher);
}

export function change(values) {
  const changed = Object.keys(values).filter((field) => view[field] !== values[field]);
  Object.assign(view, values);
  for (const watcher of [...watchers]) {
    if (watchers.has(watcher) && watcher.fields.some((field) => changed.includes(field))) watcher.update();
  }
}

export function wholeRange() {
  const last = greatest(files, (file) => file.shift + file.end);
  return { min: 0, max: Math.max(last.shift + last.end, 1000) * 1.005 };
}

export function zoomTo(from, to) {
  const whole = wholeRange();
  const width = Math.min(Math.max(to - from, NARROWEST_NS), whole.max);
  const min = Math.min(Math.max(from, 0), whole.max - width);
  change({ range: { min, max: min + width } });
}

export function zoomAbout(pivot, factor) {
  zoomTo(pivot - (pivot - view.range.min) * factor, pivot + (view.range.max - pivot) * factor);
}

export function resetZoom() {
  change({ range: wholeRange() });
}

/** Pans, if that is needed to show `time`. */
export function reveal(time) {
  const { min, max } = view.range;
  if (time < min || time > max) zoomTo(time - (max - min) / 2, time + (max - min) / 2);
}

export function align(isAligned) {
  for (const file of files) file.shift = isAligned ? 0 : file.offset;
  change({ isAligned, range: wholeRange(), pointed: null });
}

export function unpin() {
  change({ pinned: WHOLE_RUN.peaks, baseline: null });
}
