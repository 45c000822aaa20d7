"use strict";

// Times are nanoseconds since the first process started.
const report = JSON.parse(document.getElementById("data").textContent);

/** Strings become text nodes, never markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** Cut to the room that there is, and whole in a tooltip. */
function clipped(className, ...children) {
  const made = element("span", `clipped ${className}`, ...children);
  made.title = made.textContent;
  return made;
}

function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = colour;
  return made;
}

function theme(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

const PALETTE = ["#4e79c7", "#f0913a", "#4fae8a", "#d95f6a", "#9b7ad1", "#e3bf45", "#54b5d0", "#de8bbd", "#9c755f"];
const GREY = "#a9b1be";

function number(value, digits = 0) {
  return value.toLocaleString("en-US", { maximumFractionDigits: digits });
}

function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function unitFor(value, step, names) {
  let power = 0;
  while (Math.abs(value) >= step ** (power + 1) && power + 1 < names.length) power += 1;
  return [step ** power, names[power]];
}

function size(bytes, digits = 1) {
  const [scale, unit] = unitFor(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
  return `${number(bytes / scale, digits)} ${unit}`;
}

/** With the decimals that it takes to tell times `step` apart. */
function elapsed(time, step = time / 100, largest = time) {
  const [scale, unit] = unitFor(largest, 1000, ["ns", "µs", "ms", "s"]);
  const digits = Math.ceil(Math.log10(scale / Math.max(step, 1)));
  return `${number(time / scale, Math.max(digits, 0))} ${unit}`;
}

/** How many items, in order of `time`, come no later than `limit`. */
function countUpTo(items, limit, time) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (time(items[middle]) <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

function spansOf(rows) {
  return rows.map(([begin, end, count, amount, name, graph, launch]) => (
    { begin, end, count, amount, name: report.strings[name], graph, launch }
  ));
}

function overlapping(spans, from, to) {
  return spans.filter((span) => span.end >= from && span.begin <= to);
}

function total(items, field) {
  return items.reduce((sum, item) => sum + item[field], 0);
}
