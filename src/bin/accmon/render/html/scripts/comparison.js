// The figures that the flame graph and the table share: those of the pinned moment, and of the baseline.

import { poolsByName } from "./data.js";
import { button, element } from "./dom.js";
import { elapsed } from "./format.js";
import { greatest, total } from "./lists.js";
import {
  covers,
  coversAll,
  figuresAt,
  fullMomentName,
  isExact,
  isUnrecorded,
  momentOfPoint,
  pointAt,
  WHOLE_RUN,
} from "./moments.js";
import { change, view, watch } from "./view.js";

export const MOMENT_FIELDS = ["pinned", "baseline", "isAligned"];
export const figures = { pinned: null, baseline: null };

/** This comes before the watchers that read the figures. */
export function startFigures() {
  for (const field of Object.keys(figures)) {
    watch([field, "isAligned"], () => {
      figures[field] = view[field] && figuresAt(view[field]);
    });
  }
}

export function poolsAt(name, moment) {
  return (poolsByName.get(name) ?? []).filter((pool) => covers(moment, pool.file));
}

export function totalAt(name, moment) {
  return total(poolsAt(name, moment), (pool) => {
    return isUnrecorded(moment, pool.file, pool) ? Number.NaN : pool.totals[pointAt(pool, moment)];
  });
}

export function isEstimate(name) {
  return poolsByName.get(name).some((pool) => pool.is_estimate);
}

export function comparisonName() {
  const { pinned, baseline } = view;
  return baseline ? `from ${fullMomentName(baseline)} to ${fullMomentName(pinned)}` : `at ${fullMomentName(pinned)}`;
}

function caveatOf(field, names) {
  const moment = view[field];
  const shown = names.flatMap((name) => poolsAt(name, moment));
  const inGap = shown.find((pool) => isUnrecorded(moment, pool.file, pool));
  if (inGap) return [`The recording has a gap at ${fullMomentName(moment)}: what ${inGap.name} held is not known.`];
  const partial = shown.find((pool) => pool.partial.has(pointAt(pool, moment)));
  if (partial) {
    const point = pointAt(partial, moment);
    const whole = [...partial.times.keys()].filter((one) => one > 0 && !partial.partial.has(one));
    const nearest = momentOfPoint(
      partial,
      greatest(whole, (one) => -Math.abs(one - point)),
    );
    const go = button("link", () => change({ [field]: nearest }), `Go to ${fullMomentName(nearest)}, which has all.`);
    return [`Thinned: only the largest holders of ${partial.name} are known at ${fullMomentName(moment)}. `, go];
  }
  const thinned = shown.find((pool) => !isExact(pool, moment));
  if (!thinned) return [];
  const kept = elapsed(thinned.file.shift + thinned.times[pointAt(thinned, moment)], 1000);
  return [`Thinned: the figures of ${thinned.name} are of ${kept}, the last state kept before the chosen moment.`];
}

/** What the reader must know about the figures of the named pools. */
export function caveats(names) {
  const notes = ["baseline", "pinned"].filter((field) => view[field]).map((field) => caveatOf(field, names));
  const isShared = (name) => totalAt(name, WHOLE_RUN.peaks) > poolsByName.get(name)[0].joint_peak_bytes;
  const shared = !WHOLE_RUN.peaks.file && coversAll(view.pinned) && names.find(isShared);
  if (shared)
    notes.push([`Blocks of ${shared} that forked processes share count in each here, and once in the findings.`]);
  return notes.filter((note) => note.length > 0).map((note) => element("p", "caveat", ...note));
}
