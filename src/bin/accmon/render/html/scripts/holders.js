// The table of every holder.

import { colourOfHolder } from "./colours.js";
import { caveats, comparisonName, figures, isEstimate, MOMENT_FIELDS } from "./comparison.js";
import { files, holders, nameOf, poolsByName } from "./data.js";
import { button, byId, element, refill, swatch } from "./dom.js";
import { byName, counted, estimated, number, size, sizeChange } from "./format.js";
import { holderName, showHolder } from "./links.js";
import { covers, coversAll, figuresAt, WHOLE_RUN } from "./moments.js";
import { bindSearch, matcherFor } from "./search.js";
import { change, view, watch } from "./view.js";

const PAGE_ROWS = 100;
const usedHolders = holders.filter((holder) => holder.tracks.some((track) => track.allocations + track.peak > 0));
const hasEvictions = holders.some((holder) => holder.tracks.some((track) => track.evictions > 0));

/** No `column` means the one that suits the view. */
let sorting = { column: null, isReversed: false };

function overTracks(field, combine) {
  return (holder) => {
    let result = 0;
    for (const track of holder.tracks) if (covers(view.pinned, track.pool.file)) result = combine(result, track[field]);
    return result;
  };
}

function holderColumns() {
  const { pinned, baseline } = figures;
  const atEnd = figuresAt((coversAll(view.pinned) ? WHOLE_RUN : view.pinned.file).ending);
  const add = (a, b) => a + b;
  const held = (from) => (holder) => from.bytes[holder.index];
  const bytes = (key, value, isMinor) => ({ key, value, show: size, isMinor });
  const count = (key, value) => ({ key, value, show: number, isMinor: true });
  const difference = (holder) => pinned.bytes[holder.index] - baseline.bytes[holder.index];
  const compared = baseline
    ? [
        bytes("before", held(baseline), true),
        bytes("after", held(pinned)),
        { key: "change", value: difference, rank: (holder) => Math.abs(difference(holder)), show: sizeChange },
      ]
    : [bytes("held", held(pinned)), count("blocks", (holder) => pinned.blocks[holder.index])];
  return [
    { key: "holder", value: nameOf },
    ...(poolsByName.size > 1 ? [{ key: "pool", value: (holder) => holder.pool, isMinor: true }] : []),
    ...compared,
    bytes("own peak", overTracks("peak", Math.max), Boolean(baseline)),
    bytes("at the end", held(atEnd), true),
    bytes("allocated", overTracks("allocated", add), true),
    count("allocations", overTracks("allocations", add)),
    ...(hasEvictions ? [count("evictions", overTracks("evictions", add))] : []),
  ];
}

/** Comparing names is slow, so the holders are put in their order only once. */
const textRanks = new Map();

function rankByText({ key, value }) {
  if (!textRanks.has(key)) {
    const texts = holders.map(value);
    const ranks = new Map([...new Set(texts)].sort(byName).map((text, rank) => [text, -rank]));
    textRanks.set(
      key,
      texts.map((text) => ranks.get(text)),
    );
  }
  return (holder) => textRanks.get(key)[holder.index];
}

/** Names ascend, figures descend, and what is unknown comes last. */
function sorted(list, column) {
  const rank = column.show ? (column.rank ?? column.value) : rankByText(column);
  const sign = sorting.isReversed ? -1 : 1;
  const rows = list.map((holder) => ({ holder, rank: sign * rank(holder) }));
  for (const row of rows) if (Number.isNaN(row.rank)) row.rank = -Number.MAX_VALUE;
  return rows.sort((a, b) => b.rank - a.rank).map((row) => row.holder);
}

function cellClass(column) {
  return `${column.show ? "number" : ""} ${column.isMinor ? "minor" : ""}`.trim();
}

function headingCell(column, active) {
  const sort = () => {
    sorting = { column: column.key, isReversed: column === active && !sorting.isReversed };
    drawHolders();
  };
  const control = button("plain", sort, column.key);
  control.dataset.key = column.key;
  const cell = element("th", cellClass(column), control);
  if (column === active) cell.ariaSort = Boolean(column.show) === sorting.isReversed ? "ascending" : "descending";
  return cell;
}

function figureOf(column, value, isSampled) {
  if (!isSampled || value === 0) return column.show(value);
  return column.show === number ? `${number(value)} sampled` : estimated(true, column.show(value));
}

function holderRow(holder, columns) {
  const cell = (column) => {
    const value = column.value(holder);
    if (!column.show) return element("td", cellClass(column), value);
    const text = Number.isNaN(value) ? "unknown" : figureOf(column, value, isEstimate(holder.pool));
    const made = element("td", `${cellClass(column)} ${value ? "" : "faint"}`, text);
    if (value) made.title = number(value);
    return made;
  };
  const name = element("button", "plain", swatch(colourOfHolder(holder)), ...holderName(holder));
  if (poolsByName.size > 1) name.append(element("span", "faint narrow", ` in ${holder.pool}`));
  const row = element("tr", "leads", element("td", "", name), ...columns.slice(1).map(cell));
  row.dataset.holder = holder.index;
  row.classList.toggle("chosen", holder === view.holder);
  row.addEventListener("click", () => showHolder(holder));
  return row;
}

function drawHolders() {
  const columns = holderColumns();
  const usual = columns.find((column) => column.key === (view.baseline ? "change" : "held"));
  const active = columns.find((column) => column.key === sorting.column) ?? usual;
  const matches = matcherFor(view.search);
  const isMatch = (holder) => matches(holder) || holder.branches.some(({ stack }) => matches(holder, stack));
  const isListed = (holder) => (view.tablePool ?? holder.pool) === holder.pool && isMatch(holder);
  const listed = sorted((view.subset?.holders ?? usedHolders).filter(isListed), active);

  const of = listed.length < usedHolders.length ? `${number(listed.length)} of ` : "";
  byId("holders-when").textContent = `${of}${counted(usedHolders.length, "holder")}, ${comparisonName()}`;
  byId("subset").hidden = !view.subset;
  byId("subset").textContent = `${view.subset?.name} ✕`;
  const notes = caveats(view.tablePool === null ? [...poolsByName.keys()] : [view.tablePool]);
  const gap = "Own peaks, bytes allocated and counts leave out the recording's gap.";
  if (files.some((file) => file.gaps.length > 0)) notes.push(element("p", "caveat", gap));
  refill(byId("holders-notes"), notes);
  refill(byId("holders-head"), [element("tr", "", ...columns.map((column) => headingCell(column, active)))]);

  // Rows are made a page at a time, as they are scrolled to.
  const [body, more] = [byId("holders-body"), byId("holders-more")];
  more.onclick = () => {
    const from = body.childElementCount;
    body.append(...listed.slice(from, from + PAGE_ROWS).map((holder) => holderRow(holder, columns)));
    more.hidden = body.childElementCount === listed.length;
    more.textContent = `Show more of the other ${number(listed.length - body.childElementCount)}`;
  };
  body.replaceChildren();
  body.closest(".scroller").scrollTop = 0;
  more.click();
  if (!view.holder) change({ holder: listed.find((holder) => holder.pool === view.flamePool) ?? listed[0] ?? null });
}

export function startHolders() {
  const menu = byId("holders-pool");
  const names = [null, ...poolsByName.keys()];
  menu.append(...names.map((name) => new Option(name ?? "all pools")));
  menu.addEventListener("change", () => change({ tablePool: names[menu.selectedIndex] }));
  watch(["tablePool"], () => {
    menu.selectedIndex = names.indexOf(view.tablePool);
  });
  byId("subset").addEventListener("click", () => change({ subset: null }));
  bindSearch("search");
  watch([...MOMENT_FIELDS, "tablePool", "search", "subset"], drawHolders);
  watch(["holder"], () => {
    for (const row of byId("holders-body").children) {
      row.classList.toggle("chosen", Number(row.dataset.holder) === view.holder?.index);
    }
  });
  const more = byId("holders-more");
  const nearEnd = ([entry]) => entry.isIntersecting && more.click();
  new IntersectionObserver(nearEnd, { root: more.closest(".scroller") }).observe(more);
}
