// Numbers for people. Times are nanoseconds.

export const SECOND = 1e9;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** Orders names so that "stream 7" comes before "stream 13". */
export const byName = new Intl.Collator("en", { numeric: true }).compare;

const numberFormats = [];

export function number(value, digits = 0) {
  numberFormats[digits] ??= new Intl.NumberFormat("en-US", { maximumFractionDigits: digits });
  return numberFormats[digits].format(value);
}

export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function unitFor(value, step, names) {
  let power = 0;
  while (Math.abs(value) >= step ** (power + 1) && power + 1 < names.length) power += 1;
  return [step ** power, names[power]];
}

export function size(bytes, digits = 1) {
  const [scale, unit] = unitFor(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
  return `${number(bytes / scale, digits)} ${unit}`;
}

export function sizeChange(bytes) {
  return `${["−", "", "+"][Math.sign(bytes) + 1]}${size(Math.abs(bytes))}`;
}

/** Marks a figure that comes from sampling. */
export function estimated(isEstimate, figure) {
  return isEstimate && figure !== size(0) ? `~${figure}` : figure;
}

/** With the decimals that it takes to tell times `step` apart, in the units that suit `largest`. */
export function elapsed(time, step = Math.min(time / 100, SECOND), largest = time) {
  const [scale, unit] = unitFor(largest, 1000, ["ns", "µs", "ms", "s"]);
  const digits = Math.max(Math.ceil(Math.log10(scale / Math.max(step, 1))), 0);
  if (largest < 2 * MINUTE) return `${number(time / scale, digits)} ${unit}`;
  const grain = SECOND / 10 ** digits;
  const rounded = Math.round(time / grain) * grain;
  const parts = [
    [Math.floor(rounded / DAY), "d"],
    [Math.floor((rounded % DAY) / HOUR), "h"],
    [Math.floor((rounded % HOUR) / MINUTE), "min"],
    [(rounded % MINUTE) / SECOND, "s"],
  ].filter(([count]) => count > 0);
  return parts.map(([count, name]) => `${number(count, digits)} ${name}`).join(" ") || "0 s";
}
