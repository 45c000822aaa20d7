// Where a process's resident memory went, part by part.

import { addChart, panelHeading, panelRow } from "./chart.js";
import { colourOf } from "./colours.js";
import { files, inFile, spansOf } from "./data.js";
import { element, swatch } from "./dom.js";
import { elapsed, size } from "./format.js";
import {
  collectionsOf,
  drawHappenings,
  happeningsLegend,
  happeningsNear,
  landmarkNear,
  marksOf,
} from "./happenings.js";
import { lastUpTo } from "./lists.js";
import { BYTE_AXIS, byteRange, drawStacked, highestBetween } from "./stacked.js";

export function namesOfParts() {
  return files.flatMap((file) => (file.resident ? [file.resident.parts.map((part) => part.name)] : []));
}

export function addResidentChart(parent, file) {
  const { times, totals, parts, collections, is_thinned } = file.resident;
  const layers = parts.map(({ name, bytes }) => ({ colour: colourOf(name), values: bytes.map((value) => value ?? 0) }));
  const curve = { file, times, totals, layers };
  const happenings = [marksOf(file), collectionsOf("major GC", spansOf(collections))];
  const alike = files.flatMap((one) => (one.resident ? [{ ...one.resident, file: one }] : []));
  return addChart(parent, {
    kind: "resident",
    title: inFile("Resident memory", file),
    file,
    legend: [
      ...(is_thinned ? [element("span", "badge", "thinned")] : []),
      ...parts.map(({ name }) => element("span", "", swatch(colourOf(name)), name)),
      ...happeningsLegend(happenings),
    ],
    height: 220,
    axis: BYTE_AXIS,
    valueRange: () => byteRange(alike, 1.15),
    draw(canvas) {
      drawStacked(curve, canvas);
      drawHappenings(happenings, canvas);
    },
    snap: (time, reach) => landmarkNear(file, null, time, reach),
    describe({ moment, time, reach }) {
      const isPeak = moment.kind === "peaks";
      const point = isPeak ? highestBetween(curve, 0, file.end) : lastUpTo(times, time);
      if (point < 0) return [panelHeading("", "not measured yet")];
      const when = `${isPeak ? "at its highest," : "as measured at"} ${elapsed(file.shift + times[point], reach)}`;
      const row = ({ name, bytes }) => {
        return panelRow(colourOf(name), name, bytes[point] === null ? "unavailable" : size(bytes[point]));
      };
      const notes = isPeak ? [] : happeningsNear(happenings, time, reach);
      return [panelHeading(size(totals[point]), when), ...parts.map(row).reverse(), ...notes];
    },
  });
}
