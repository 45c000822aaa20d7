// Choosing the moment, the one to compare it with, and the time range.

import { files } from "./data.js";
import { byId, element } from "./dom.js";
import { elapsed } from "./format.js";
import { axisTime, fullMomentName, momentName, WHOLE_RUN } from "./moments.js";
import { align, change, resetZoom, reveal, view, watch, wholeRange } from "./view.js";

/** A menu of the named moments, and of the last one that was picked from a chart. */
function momentMenu(field, firstOptions) {
  const menu = byId(field);
  const moments = new Map();
  const option = (moment, name) => {
    const made = new Option(name);
    moments.set(made, moment);
    return made;
  };
  const picked = option(null, "");
  const fill = () => {
    const group = (file) => {
      const options = [file.peaks, file.ending].map((moment) => option(moment, fullMomentName(moment)));
      const made = element("optgroup", "", ...options);
      for (const moment of file.landmarks) made.append(option(moment, fullMomentName(moment)));
      made.label = file.name;
      return made;
    };
    const joint = files.includes(WHOLE_RUN) ? [] : [WHOLE_RUN.peaks, WHOLE_RUN.ending];
    const top = [
      ...firstOptions.map((name) => option(null, name)),
      ...joint.map((one) => option(one, momentName(one))),
    ];
    menu.replaceChildren(picked, ...top, ...files.map(group));
  };
  watch(["isAligned"], fill);
  watch([field, "isAligned"], () => {
    const named = [...menu.options].find((one) => one !== picked && moments.get(one) === view[field]);
    if (!named) {
      moments.set(picked, view[field]);
      picked.text = fullMomentName(view[field]);
    }
    picked.hidden = picked.disabled = !moments.get(picked);
    (named ?? picked).selected = true;
  });
  menu.addEventListener("change", () => {
    const moment = moments.get(menu.selectedOptions[0]);
    if (moment?.time !== undefined) reveal(axisTime(moment));
    change({ [field]: moment });
  });
}

export function startToolbar() {
  momentMenu("pinned", []);
  momentMenu("baseline", ["nothing"]);
  byId("compare").addEventListener("click", () => change({ baseline: view.baseline ? null : view.pinned }));
  watch(["baseline"], () => {
    byId("compare").textContent = view.baseline ? "Stop comparing" : "Compare from here";
  });
  byId("reset").addEventListener("click", resetZoom);
  watch(["range"], () => {
    const { min, max } = view.range;
    const isWhole = max - min >= wholeRange().max;
    const time = (value) => elapsed(value, (max - min) / 100, max);
    byId("range").textContent = isWhole ? "" : `${time(min)} to ${time(max)}`;
    byId("reset").disabled = isWhole;
  });
  const aligned = byId("aligned");
  aligned.parentElement.hidden = files.length === 1;
  byId("toolbar").classList.toggle("of-files", files.length > 1);
  aligned.checked = view.isAligned;
  aligned.addEventListener("change", () => align(aligned.checked));
  // What is scrolled to must not end up under the toolbar, whose height depends on how it wraps.
  new ResizeObserver(() => {
    document.documentElement.style.setProperty("--toolbar", `${byId("toolbar").offsetHeight}px`);
  }).observe(byId("toolbar"));
}
