// Where a process's resident memory went, part by part.

import { addChart, panelHeading, panelRow } from "./chart.js";
import { colourOf } from "./colours.js";
import { files, inFile } from "./data.js";
import { element, swatch } from "./dom.js";
import { elapsed, estimated, size } from "./format.js";
import {
  drawHappenings,
  happeningsLegend,
  happeningsNear,
  headroomFor,
  landmarkNear,
  majorCollectionsOf,
  marksOf,
} from "./happenings.js";
import { lastUpTo } from "./lists.js";
import { BYTE_AXIS, byteRange, drawStacked, highestBetween } from "./stacked.js";

const RESIDENT_HEIGHT = 230;

export function namesOfParts() {
  return files.flatMap((file) => (file.resident ? [file.resident.parts.map((part) => part.name)] : []));
}

export function addResidentChart(parent, file) {
  const { times, totals, parts } = file.resident;
  const layers = parts.map(({ name, bytes }) => ({ colour: colourOf(name), values: bytes.map((value) => value ?? 0) }));
  const curve = { file, times, totals, layers };
  const happenings = [marksOf(file), majorCollectionsOf(file)];
  const alike = files.flatMap((one) => (one.resident ? [{ ...one.resident, file: one }] : []));
  const caveat = "It is measured now and then, a long run keeps its highest measurements, and the parts are estimates";
  return addChart(parent, {
    kind: "resident",
    title: inFile("Resident memory", file),
    file,
    legend: [
      Object.assign(element("span", "badge", "sampled"), { title: caveat }),
      ...parts.map(({ name }) => element("span", "", swatch(colourOf(name)), name)),
      ...happeningsLegend(happenings),
    ],
    height: RESIDENT_HEIGHT,
    rows: 2 + parts.length,
    axis: BYTE_AXIS,
    valueRange: () => byteRange(alike, headroomFor(happenings, RESIDENT_HEIGHT)),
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
        return panelRow(
          colourOf(name),
          name,
          bytes[point] === null ? "unavailable" : estimated(true, size(bytes[point])),
        );
      };
      const notes = isPeak ? [] : happeningsNear(happenings, time, reach);
      return [panelHeading(size(totals[point]), when), ...parts.map(row).reverse(), ...notes];
    },
  });
}
