// Puts the page together.

import { assignColours, namesOfLayers } from "./colours.js";
import { startFigures } from "./comparison.js";
import { files, holders, poolsByName, report } from "./data.js";
import { byId } from "./dom.js";
import { startFindings } from "./findings.js";
import { startFlame } from "./flame.js";
import { startHolder } from "./holder.js";
import { startHolders } from "./holders.js";
import { namesOfParts } from "./resident.js";
import { startTables } from "./tables.js";
import { startTimeline } from "./timeline.js";
import { startToolbar } from "./toolbar.js";
import { align, change, view } from "./view.js";
import { laneGroups } from "./work.js";

const MOST_NAMED_FILES = 4;

const title = files.length <= MOST_NAMED_FILES ? files.map((file) => file.name).join(", ") : report.title;
document.title = `${title} · accmon`;
byId("title").textContent = title;
byId("facts").textContent = report.facts;

assignColours([...namesOfLayers(), ...namesOfParts(), ...laneGroups.map((group) => group.names)]);
align(view.isAligned);
change({ flamePool: report.findings.find((finding) => poolsByName.has(finding.pool))?.pool ?? view.flamePool });
startFindings();
startToolbar();
startTimeline();
startTables();
if (holders.length > 0) {
  startFigures();
  startFlame();
  startHolder();
  startHolders();
}
for (const part of document.querySelectorAll(".of-holders")) part.hidden = holders.length === 0;
