// Ways to the table of holders, from anywhere on the page.

import { bringUp, byId, element } from "./dom.js";
import { change } from "./view.js";

export function holderName({ label, place }) {
  return label && place ? [label, element("span", "faint", ` at ${place}`)] : [label || place];
}

export function showHolder(holder, branch = null) {
  change({ holder, branch });
  bringUp(byId("holder"));
}

/** Lists a subset, `{name, holders}`, or else all holders of a pool. */
export function listHolders(subset, tablePool = null) {
  change({ subset, tablePool, search: "" });
  byId("holders").scrollIntoView();
  byId("holders").focus({ preventScroll: true });
}
