// Pointing, pinning and zooming in a chart, by mouse, finger or keyboard.

import { element } from "./dom.js";
import { axisTime, momentAt, timeOn } from "./moments.js";
import { change, resetZoom, reveal, unpin, view, zoomAbout, zoomTo } from "./view.js";

/** The pointer takes in this many pixels on each side, so that a hairline can be hit. */
const REACH_PIXELS = 3;
const LEAST_DRAG_PIXELS = 5;
/** The arrow keys cross the chart in this many steps, or ten times as many with Shift. */
const KEY_STEPS = 50;

function pixelOf(chart, event) {
  const { left, width } = chart.plot.over.getBoundingClientRect();
  return Math.min(Math.max(event.clientX - left, 0), width);
}

function timeOfPixel(chart, pixel) {
  const { min, max } = view.range;
  // The plotting area has no size until it is first drawn.
  return min + (pixel / (chart.plot.over.clientWidth || chart.plot.width)) * (max - min);
}

/** How much time the pointer takes in on each side. */
export function reachOf(chart) {
  return timeOfPixel(chart, REACH_PIXELS) - view.range.min;
}

function momentNear(chart, time, reach) {
  const own = Math.round(time - chart.file.shift);
  return chart.snap?.(own, reach) ?? momentAt(chart.file, own);
}

function pin(chart, moment, isBaseline) {
  change({ [isBaseline ? "baseline" : "pinned"]: moment, flamePool: chart.pool?.name ?? view.flamePool });
}

function followPointer(chart) {
  const { over } = chart.plot;
  const band = over.appendChild(element("div", "band"));
  const momentOf = (event) => momentNear(chart, timeOfPixel(chart, pixelOf(chart, event)), reachOf(chart));
  let anchor = null;
  let beforeClick = {};
  const endDrag = () => {
    anchor = null;
    band.style.width = "0";
  };
  over.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    anchor = pixelOf(chart, event);
    over.setPointerCapture(event.pointerId);
  });
  over.addEventListener("pointermove", (event) => {
    change({ pointed: momentOf(event) });
    if (anchor === null) return;
    const pixel = pixelOf(chart, event);
    Object.assign(band.style, { left: `${Math.min(anchor, pixel)}px`, width: `${Math.abs(pixel - anchor)}px` });
  });
  over.addEventListener("pointerup", (event) => {
    if (anchor === null) return;
    const [from, to] = [anchor, pixelOf(chart, event)].sort((a, b) => a - b);
    endDrag();
    if (to - from >= LEAST_DRAG_PIXELS) zoomTo(timeOfPixel(chart, from), timeOfPixel(chart, to));
    else pin(chart, momentOf(event), event.shiftKey);
  });
  over.addEventListener("pointercancel", endDrag);
  over.addEventListener("pointerleave", () => change({ pointed: null }));
  over.addEventListener("mousedown", (event) => {
    if (event.detail === 1) beforeClick = { pinned: view.pinned, baseline: view.baseline };
  });
  // A double click zooms out, and takes back what its two clicks pinned.
  over.addEventListener("dblclick", () => {
    change(beforeClick);
    resetZoom();
  });
}

function onWheel(chart, event) {
  const { min, max } = view.range;
  if (event.ctrlKey || event.metaKey) {
    zoomAbout(timeOfPixel(chart, pixelOf(chart, event)), Math.exp(event.deltaY / 300));
  } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    const step = timeOfPixel(chart, event.deltaX || event.deltaY) - min;
    zoomTo(min + step, max + step);
  } else {
    return;
  }
  event.preventDefault();
}

function onKey(chart, event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const { file } = chart;
  const { min, max } = view.range;
  const current = view.pointed ?? view.pinned;
  const time = timeOn(current, file, chart.pool) ?? min;
  const moveTo = (moment) => {
    if (!moment) return;
    reveal(axisTime(moment));
    change({ pointed: moment });
  };
  const step = (direction) => {
    const length = (max - min) / KEY_STEPS / (event.shiftKey ? 10 : 1);
    const next = Math.min(Math.max(time + direction * length, file.shift), file.shift + file.end);
    moveTo(momentNear(chart, next, length / 2));
  };
  const jump = (direction) => {
    const index = file.landmarks.indexOf(current);
    if (index >= 0) moveTo(file.landmarks[index + direction]);
    else if (direction > 0) moveTo(file.landmarks.find((one) => axisTime(one) >= time));
    else moveTo(file.landmarks.findLast((one) => axisTime(one) <= time));
  };
  const action = {
    ArrowLeft: () => step(-1),
    ArrowRight: () => step(1),
    PageUp: () => jump(-1),
    PageDown: () => jump(1),
    Home: () => moveTo(momentAt(file, 0, 0)),
    End: () => moveTo(momentAt(file, file.end)),
    Enter: () => pin(chart, current, event.shiftKey),
    Escape: unpin,
    "+": () => zoomAbout(time, 1 / 2),
    "=": () => zoomAbout(time, 1 / 2),
    "-": () => zoomAbout(time, 2),
    0: resetZoom,
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

export function addGestures(chart) {
  const { over } = chart.plot;
  followPointer(chart);
  over.tabIndex = 0;
  over.setAttribute("role", "application");
  over.setAttribute("aria-label", `Chart of ${chart.title}. Arrow keys move, Enter pins, plus and minus zoom.`);
  over.addEventListener("wheel", (event) => onWheel(chart, event), { passive: false });
  over.addEventListener("keydown", (event) => onKey(chart, event));
  over.addEventListener("blur", () => change({ pointed: null }));
}
