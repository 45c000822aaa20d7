// The flame graph: a pool's holders at a moment, merged by label and then by stack or site.

import { FONT } from "./chart.js";
import { colourOfHolder, GREY } from "./colours.js";
import { caveats, comparisonName, figures, isEstimate, MOMENT_FIELDS, totalAt } from "./comparison.js";
import { branches, frames, framesOf, holders, nameOf, poolsByName } from "./data.js";
import { button, byId, element, refill } from "./dom.js";
import { counted, estimated, number, size, sizeChange } from "./format.js";
import { listHolders, showHolder } from "./links.js";
import { greatest, groupBy } from "./lists.js";
import { bindSearch, matcherFor } from "./search.js";
import { change, view, watch } from "./view.js";

const CELL_HEIGHT = 24;
const BOLD_WIDENING = 1.17;
/** Narrower cells are merged into one. */
const LEAST_CELL_PIXELS = 4;

const holdersByPool = groupBy(holders, (holder) => holder.pool);
const ruler = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { font: FONT });
const [labelFrames, siteFrames] = [new Map(), new Map()];
const THINNED_FRAME = { label: "(thinned)", place: "" };
/** By the index of a holder or branch. */
const paths = new Map();

/** The frames that lead from the root to the cell that fills the width. */
let zoomPath = [];

function remembered(known, key, make) {
  if (!known.has(key)) known.set(key, make());
  return known.get(key);
}

function labelPath({ label }) {
  return label ? [remembered(labelFrames, label, () => ({ label, place: "" }))] : [];
}

function pathOfHolder(holder) {
  const { index, place } = holder;
  const site = () => (place ? [remembered(siteFrames, place, () => ({ label: "", place }))] : []);
  return remembered(paths, index, () => [...labelPath(holder), ...site()]);
}

function pathOfBranch({ index, holder, stack, isLabelled }) {
  return remembered(paths, index, () => {
    const isWanted = (frame) => frame.isUsers || holder.label.startsWith(frame.label) || !byId("own-code").checked;
    const path = framesOf(stack)
      .map((frame) => frames[frame])
      .filter(isWanted);
    return isLabelled ? [...labelPath(holder), ...path] : path;
  });
}

/** A node is as wide as its holders' bytes or, in a comparison, as their changes in either direction. */
function makeNode(parent, frame, shares) {
  let [width, bytes] = [0, 0];
  for (const share of shares) {
    width += Math.abs(share.bytes);
    bytes += share.bytes;
  }
  return { parent, frame, shares, width, bytes, depth: parent ? parent.depth + 1 : 0 };
}

/** Widest first. They are worked out only for nodes that are drawn. */
function childrenOf(node) {
  const isInverted = byId("inverted").checked;
  const groups = groupBy(node.shares, ({ path }) => path[isInverted ? path.length - 1 - node.depth : node.depth]);
  groups.delete(undefined);
  return [...groups].map(([frame, shares]) => makeNode(node, frame, shares)).sort((a, b) => b.width - a.width);
}

function rootNode() {
  const { pinned, baseline } = figures;
  const bytesOf = ({ index }) => pinned.bytes[index] - (baseline?.bytes[index] ?? 0) || 0;
  const matches = matcherFor(view.search);
  const shares = [];
  let unknown = totalAt(view.flamePool, view.pinned) - (baseline ? totalAt(view.flamePool, view.baseline) : 0);
  for (const holder of holdersByPool.get(view.flamePool) ?? []) {
    let rest = bytesOf(holder);
    unknown -= rest;
    for (const branch of holder.branches) {
      const bytes = bytesOf(branch);
      if (bytes && matches(holder, branch.stack)) shares.push({ holder, branch, bytes, path: pathOfBranch(branch) });
      rest -= bytes;
    }
    if (rest && matches(holder)) shares.push({ holder, bytes: rest, path: pathOfHolder(holder) });
  }
  if (unknown && !view.search) shares.push({ bytes: unknown, path: [THINNED_FRAME] });
  return makeNode(null, { label: view.flamePool + (view.search ? ", matching the search" : ""), place: "" }, shares);
}

function amountOf(node) {
  return estimated(isEstimate(view.flamePool), view.baseline ? sizeChange(node.bytes) : size(node.bytes));
}

/** The fullest text that fits. A name may be cut short, but a file and line is shown whole or not at all. */
function captionOf(node, pixels) {
  const { label, place, isUsers } = node.frame;
  const brief = nameOf({ label, place: place.slice(place.lastIndexOf("/") + 1) });
  const texts = [nameOf(node.frame), brief].flatMap((text) => [`${text} · ${amountOf(node)}`, text]);
  return pixels < 24
    ? ""
    : (texts.find((text) => ruler.measureText(text).width * (isUsers ? BOLD_WIDENING : 1) + 12 <= pixels) ?? label);
}

function colourOfNode({ shares, bytes }) {
  if (view.baseline) return bytes === 0 ? GREY : `var(--${bytes > 0 ? "danger" : "accent"})`;
  const colours = new Set(shares.slice(0, 1000).map(({ holder }) => (holder ? colourOfHolder(holder) : GREY)));
  return colours.size === 1 ? [...colours][0] : GREY;
}

function holdersOf(node) {
  return [...new Set(node.shares.flatMap(({ holder }) => holder ?? []))];
}

function openNode(node) {
  const found = holdersOf(node);
  if (found.length === 1) showHolder(found[0], greatest(node.shares, ({ bytes }) => Math.abs(bytes)).branch);
  else listHolders({ name: nameOf(node.frame), holders: found });
}

function describeNode(node, root) {
  const count = holdersOf(node).length;
  const share = view.baseline ? "" : `, ${number((100 * node.width) / root.width, 1)}%`;
  const open = button(
    "link",
    () => openNode(node),
    count === 1 ? "Show its curve" : `List ${counted(count, "holder")}`,
  );
  const nodes = [element("b", "", amountOf(node)), `${share}: ${nameOf(node.frame)} `, count > 0 ? open : ""];
  byId("flame-detail").replaceChildren(...nodes);
}

function zoomToNode(node) {
  zoomPath = [];
  for (let at = node; at.parent; at = at.parent) zoomPath.unshift(at.frame);
  drawFlame();
}

function makeCell(node, left, share, { root, focus, pixels }) {
  const action = node.isMerged || node === focus ? () => openNode(node) : () => zoomToNode(node);
  const cell = button("cell", action, captionOf(node, share * pixels));
  Object.assign(cell.style, { left: `${100 * left}%`, width: `${100 * share}%`, top: `${node.depth * CELL_HEIGHT}px` });
  cell.style.setProperty("--tone", colourOfNode(node));
  cell.classList.toggle("users", Boolean(node.frame.isUsers));
  cell.title = `${nameOf(node.frame)}: ${amountOf(node)}`;
  cell.setAttribute("aria-label", cell.title);
  cell.tabIndex = node === focus ? 0 : -1;
  for (const type of ["pointerenter", "focus"]) cell.addEventListener(type, () => describeNode(node, root));
  cell.addEventListener("keydown", (event) => onCellKey(node, event));
  node.cell = cell;
  return cell;
}

function onCellKey(node, event) {
  const row = node.parent?.drawn ?? [];
  const targets = {
    ArrowUp: node.parent,
    ArrowDown: node.drawn[0],
    ArrowLeft: row[row.indexOf(node) - 1],
    ArrowRight: row[row.indexOf(node) + 1],
  };
  if (!(event.key in targets)) return;
  event.preventDefault();
  targets[event.key]?.cell.focus();
}

function addCells(cells, node, left, scene) {
  const share = (one) => Math.min(one.width / scene.focus.width, 1);
  cells.push(makeCell(node, left, share(node), scene));
  scene.rows = Math.max(scene.rows, node.depth + 1);
  if (!node.drawn) {
    const children = node.isMerged ? [] : childrenOf(node);
    const narrow = children.filter((child) => share(child) * scene.pixels < LEAST_CELL_PIXELS);
    node.drawn = children.slice(0, children.length - narrow.length);
    const shares = narrow.flatMap((child) => child.shares);
    const merged = makeNode(node, { label: `${number(narrow.length)} smaller`, place: "" }, shares);
    if (share(merged) * scene.pixels >= 1) node.drawn.push({ ...merged, isMerged: true });
  }
  let next = left;
  for (const child of node.drawn) {
    addCells(cells, child, next, scene);
    next += share(child);
  }
}

function drawFlame() {
  const graph = byId("flame-graph");
  const hadFocus = graph.contains(document.activeElement);
  const root = rootNode();
  let focus = root;
  for (const frame of zoomPath) {
    const next = childrenOf(focus).find((child) => child.frame === frame);
    if (!next) break;
    focus.drawn = [next];
    focus = next;
  }
  byId("flame-when").textContent = comparisonName() + (view.baseline ? ": red grew, blue shrank" : "");
  refill(byId("flame-notes"), caveats([view.flamePool]));
  if (root.width === 0) {
    const isKnown = [view.pinned, view.baseline].every((one) => !one || !Number.isNaN(totalAt(view.flamePool, one)));
    const why = view.search ? "No match" : view.baseline ? "Nothing changed" : "Nothing was held";
    const nothing = isKnown ? why : "Nothing is known";
    graph.replaceChildren(element("p", "faint", `${nothing} in ${view.flamePool} ${comparisonName()}.`));
    graph.style.height = "";
    byId("flame-detail").replaceChildren();
    return;
  }
  const [cells, scene] = [[], { root, focus, pixels: graph.clientWidth, rows: 0 }];
  addCells(cells, root, 0, scene);
  graph.replaceChildren(...cells);
  graph.style.height = `${scene.rows * CELL_HEIGHT}px`;
  graph.onpointerleave = () => describeNode(focus, root);
  describeNode(focus, root);
  if (hadFocus) focus.cell.focus();
}

export function startFlame() {
  const menu = byId("flame-pool");
  const names = [...poolsByName.keys()];
  menu.append(...names.map((name) => new Option(name)));
  menu.addEventListener("change", () => change({ flamePool: names[menu.selectedIndex] }));
  const startAgain = () => {
    menu.selectedIndex = names.indexOf(view.flamePool);
    zoomPath = [];
  };
  watch(["flamePool"], startAgain);
  byId("own-code").parentElement.hidden = branches.length === 0;
  for (const option of ["inverted", "own-code"]) {
    byId(option).addEventListener("change", () => {
      paths.clear();
      startAgain();
      drawFlame();
    });
  }
  bindSearch("flame-search");
  watch([...MOMENT_FIELDS, "flamePool", "search"], drawFlame);
  let pixels = byId("flame-graph").clientWidth;
  new ResizeObserver(() => {
    if (pixels === byId("flame-graph").clientWidth) return;
    pixels = byId("flame-graph").clientWidth;
    requestAnimationFrame(drawFlame);
  }).observe(byId("flame-graph"));
}
