// The findings, worst first, each leading to its chart and its holders.

import { holders, nameOf, poolsByName, report } from "./data.js";
import { button, byId, element } from "./dom.js";
import { counted, number } from "./format.js";
import { listHolders, showHolder } from "./links.js";
import { greatest, groupBy, total } from "./lists.js";
import { WHOLE_RUN } from "./moments.js";
import { momentOfReport, showKind, showPool } from "./timeline.js";
import { change } from "./view.js";

const FINDING_TITLES = {
  thrash: "Thrashing",
  at_exit: "At the end",
  device: "Device memory",
  resident: "Resident memory",
  gpu: "GPU time",
  finalizers: "GHC's finalizers",
  anomaly: "Anomalies",
  note: "Notes",
};

/** Past these, culprits and further findings of a kind are folded away, to keep the first chart in sight. */
const MOST_OPEN_CULPRITS = 4;
const MOST_OPEN_LINES = 6;

function momentOfFinding({ kind, pool, time_ns }) {
  if (time_ns != null) return momentOfReport(time_ns, { pool, kind });
  return kind === "at_exit" || kind === "growth" ? WHOLE_RUN.ending : WHOLE_RUN.peaks;
}

/** Opens the holder that a row names, or else lists those that it may mean. */
function followCulprit(finding, name) {
  change({ pinned: momentOfFinding(finding), flamePool: finding.pool });
  const inPool = holders.filter((holder) => holder.pool === finding.pool);
  const isNamed = (own) => name.startsWith(own) && /^($|[ ,:])/.test(name.slice(own.length));
  const named = groupBy(
    inPool.filter((holder) => isNamed(nameOf(holder))),
    nameOf,
  );
  const found = named.get(greatest([...named.keys()], (own) => own.length)) ?? [];
  if (found.length === 1) showHolder(found[0]);
  else if (found.length > 1) listHolders({ name, holders: found });
  else listHolders(null, finding.pool);
}

function culpritGrid(finding, rows) {
  const cells = ([amount, name]) => [
    element("b", "", amount),
    poolsByName.has(finding.pool)
      ? button("plain", () => followCulprit(finding, name), name)
      : element("span", "", name),
  ];
  return element("div", "culprits", ...rows.flatMap(cells));
}

function folded(summary, ...nodes) {
  return element("details", "", element("summary", "", summary), ...nodes);
}

function openRows({ rows }) {
  // "1 other" would take the room of its name.
  return rows.length <= MOST_OPEN_CULPRITS + 1 ? rows.length : MOST_OPEN_CULPRITS;
}

function findingNode(finding) {
  const { kind, text, rows, pool } = finding;
  const sentence = element("p", "", text);
  if (poolsByName.has(pool))
    sentence.append(
      " ",
      button("link", () => showPool(pool, momentOfFinding(finding)), "chart"),
    );
  else if (kind === "resident")
    sentence.append(
      " ",
      button("link", () => showKind("resident"), "chart"),
    );
  const open = openRows(finding);
  const node = element("div", "statement", sentence, culpritGrid(finding, rows.slice(0, open)));
  if (open < rows.length) {
    const summary = rows.length > report.most_culprits ? "the others" : counted(rows.length - open, "other");
    node.append(folded(summary, culpritGrid(finding, rows.slice(open))));
  }
  return node;
}

function findingCard([kind, findings]) {
  let [open, lines] = [0, 0];
  for (const finding of findings) {
    lines += 1 + openRows(finding);
    if (open === 0 || lines <= MOST_OPEN_LINES) open += 1;
  }
  const title = element("h3", "", FINDING_TITLES[kind] ?? kind.replaceAll("_", " "));
  const card = element("article", `card finding ${kind}`, title, ...findings.slice(0, open).map(findingNode));
  card.classList.toggle("brief", total(findings, ({ text, rows }) => text.length + 100 * rows.length) < 70);
  card.classList.toggle("problem", findings[0].is_problem);
  if (open < findings.length) {
    card.append(folded(`${number(findings.length - open)} more`, ...findings.slice(open).map(findingNode)));
  }
  return card;
}

export function startFindings() {
  byId("findings").append(...[...groupBy(report.findings, (finding) => finding.kind)].map(findingCard));
}
