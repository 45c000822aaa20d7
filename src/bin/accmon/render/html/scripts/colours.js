// A name has one colour on the whole page, and the names in one chart all differ.

import { pools } from "./data.js";

export const PALETTE = [
  "#4c7fd9",
  "#f2922e",
  "#37a878",
  "#dc4f5c",
  "#9a6fd8",
  "#ecd046",
  "#5fcde0",
  "#f4a3cd",
  "#8d5f3f",
  "#a9d85f",
  "#16727e",
  "#c238b5",
];
export const GREY = "#aab2bf";

const colours = new Map();

/**
 * Each list has the names of one chart, weightiest first. A name for which no colour is free in all of its charts
 * stays grey, and is drawn with the rest.
 */
export function assignColours(lists) {
  const neighbours = new Map();
  for (const names of lists) {
    for (const name of names) neighbours.set(name, (neighbours.get(name) ?? new Set()).add(names));
  }
  const uses = new Map(PALETTE.map((colour) => [colour, 0]));
  const leaders = lists.flatMap((names) => names.slice(0, PALETTE.length / 2));
  for (const name of new Set([...leaders, ...neighbours.keys()])) {
    const taken = new Set([...neighbours.get(name)].flat().map((other) => colours.get(other)));
    const [colour = GREY] = PALETTE.filter((one) => !taken.has(one)).sort((a, b) => uses.get(a) - uses.get(b));
    colours.set(name, colour);
    uses.set(colour, uses.get(colour) + 1);
  }
}

export function colourOf(name) {
  return colours.get(name) ?? GREY;
}

/** A colour for text on one of the palette's. */
export function inkOn(colour) {
  const [red, green, blue] = [1, 3, 5].map((at) => Number.parseInt(colour.slice(at, at + 2), 16));
  return 0.3 * red + 0.59 * green + 0.11 * blue < 125 ? "#ffffff" : "#10141b";
}

/** The colour that the track has in its pool's chart. */
export function colourOfTrack(track) {
  return colourOf(track.pool.layers[track.layer]?.name);
}

export function colourOfHolder(holder) {
  return holder.tracks.map(colourOfTrack).find((colour) => colour !== GREY) ?? GREY;
}

export function namesOfLayers() {
  return pools.map((pool) => pool.layers.map((layer) => layer.name));
}
