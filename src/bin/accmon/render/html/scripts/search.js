// Finding holders by words in their pool, label, site or stack.

import { report, strings } from "./data.js";
import { byId } from "./dom.js";
import { change, view, watch } from "./view.js";

let lowerCase;

/** A test of whether a holder and a stack have every word between them. Each text and stack is looked at once. */
export function matcherFor(search) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const tests = words.map((word) => {
    lowerCase ??= strings.map((text) => text.toLowerCase());
    const inText = lowerCase.map((text) => text.includes(word));
    const inStack = new Uint8Array(report.stacks.length);
    for (let stack = 1; stack < inStack.length; stack += 1) {
      const [outer, frame] = report.stacks[stack];
      inStack[stack] = inStack[outer] || inText[report.frames[frame][0]] || inText[report.frames[frame][1]];
    }
    // So that a name can be pasted whole: "weights at Main.hs:12".
    const isFiller = word === "at" && words.length > 1;
    return (holder, stack) => isFiller || inStack[stack] || holder.texts.some((text) => inText[text]);
  });
  return (holder, stack = 0) => tests.every((test) => test(holder, stack));
}

/** Makes an input one of those that hold the search. */
export function bindSearch(id) {
  const input = byId(id);
  input.addEventListener("input", () => change({ search: input.value }));
  watch(["search"], () => {
    if (input.value !== view.search) input.value = view.search;
  });
}
