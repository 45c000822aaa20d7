// The findings, worst first, each leading to its chart and its holders.

import { holders, nameOf, poolsByName, report } from "./data.js";
import { button, byId, element } from "./dom.js";
import { counted } from "./format.js";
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
const MOST_OPEN_LINES = 8;
const LINE_LENGTH = 60;
/** After these, a card that is no problem shows little more than its first sentence. */
const LEADING_CARDS = 3;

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

function openRows({ rows }, isMinor) {
  if (isMinor) return 0;
  // "1 other" would take the room of its name.
  return rows.length <= MOST_OPEN_CULPRITS + 1 ? rows.length : MOST_OPEN_CULPRITS;
}

function chartLink(finding) {
  const { kind, pool } = finding;
  if (poolsByName.has(pool)) return button("link to-chart", () => showPool(pool, momentOfFinding(finding)), "chart");
  return kind === "resident" ? button("link to-chart", () => showKind("resident"), "chart") : "";
}

function findingNode(finding, isMinor) {
  const { text, rows } = finding;
  const open = openRows(finding, isMinor);
  const sentence = element("p", "", chartLink(finding), text);
  const node = element("div", "statement", sentence, culpritGrid(finding, rows.slice(0, open)));
  if (open < rows.length) {
    // Past the report's limit, the last row stands for all the rest.
    const rest = rows.length > report.most_culprits && rows.at(-1)[1].match(/^([\d,]+) others$/);
    const count = rows.length - open + (rest ? Number(rest[1].replaceAll(",", "")) - 1 : 0);
    const summary = counted(count, open === 0 ? "holder" : "other");
    node.append(folded(summary, culpritGrid(finding, rows.slice(open))));
  }
  return node;
}

function findingCard([kind, findings], rank) {
  const isProblem = findings[0].is_problem;
  const isMinor = !isProblem && rank >= LEADING_CARDS;
  let [open, lines] = [0, 0];
  for (const finding of findings) {
    lines += Math.ceil(finding.text.length / LINE_LENGTH) + Math.min(finding.rows.length, MOST_OPEN_CULPRITS + 1);
    if (open === 0 || lines <= (isMinor ? MOST_OPEN_LINES / 2 : MOST_OPEN_LINES)) open += 1;
  }
  const title = element("h3", "", FINDING_TITLES[kind] ?? kind.replaceAll("_", " "));
  const card = element("article", `card finding ${kind}`, title);
  card.append(...findings.slice(0, open).map((finding) => findingNode(finding, isMinor)));
  card.classList.toggle("brief", total(findings, ({ text, rows }) => text.length + 100 * rows.length) < LINE_LENGTH);
  card.classList.toggle("problem", isProblem);
  if (open < findings.length) {
    const others = findings.slice(open).map((finding) => findingNode(finding, false));
    card.append(folded(counted(others.length, "more finding"), ...others));
  }
  return card;
}

export function startFindings() {
  byId("findings").append(...[...groupBy(report.findings, (finding) => finding.kind)].map(findingCard));
}
