
// Puts the page together.

const FINDING_TITLES = {
  incomplete: "Incomplete",
  out_of_memory: "Out of memory",
  thrash: "Thrashing",
  growth: "Steady growth",
  peak: "Peak",
  at_exit: "At the end",
  device: "Device memory",
  gpu: "GPU time",
  anomaly: "Anomalies",
  note: "Notes",
};

/** Further findings of a kind are folded away, to keep the charts near the top. */
const MOST_OPEN_LINES = 6;

function findingNodes({ text, rows }) {
  const culprits = rows.flatMap(([amount, name]) => [element("b", "", amount), element("span", "", name)]);
  return [element("p", "", text), element("div", "culprits", ...culprits)];
}

function findingCard(kind, findings) {
  let [open, lines] = [1, 1 + findings[0].rows.length];
  while (open < findings.length && (lines += 1 + findings[open].rows.length) <= MOST_OPEN_LINES) open += 1;
  const card = element("article", `card finding ${kind}`, element("h3", "", FINDING_TITLES[kind]));
  card.append(...findings.slice(0, open).flatMap(findingNodes));
  if (open < findings.length) {
    const summary = element("summary", "", `${number(findings.length - open)} more`);
    card.append(element("details", "", summary, ...findings.slice(open).flatMap(findingNodes)));
  }
  return card;
}

function tableCard({ title, columns, rows, more }) {
  const line = (tag, cells) => (
    element("tr", "", ...cells.map((cell, index) => element(tag, columns[index].is_number ? "number" : "", cell)))
  );
  const head = element("thead", "", line("th", columns.map((column) => column.heading)));
  const table = element("table", "", head, element("tbody", "", ...rows.map((row) => line("td", row))));
  const card = element("article", "card", element("h3", "", title), element("div", "scroller", table));
  if (more > 0) card.append(element("p", "faint", `and ${counted(more, "more row")}, which the JSON report lists`));
  return card;
}

document.title = `${report.title} · accmon`;
document.getElementById("title").textContent = report.title;
document.getElementById("facts").textContent = report.facts;
for (const kind of new Set(report.findings.map((finding) => finding.kind))) {
  document.getElementById("findings").append(findingCard(kind, report.findings.filter((finding) => finding.kind === kind)));
}
document.getElementById("tables").append(...report.tables.map(tableCard));

report.pools.forEach(addPoolChart);
if (report.lanes.length > 0) addLanesChart(report.lanes);
report.series.forEach(addSeriesChart);
const timeline = document.getElementById("timeline");
timeline.hidden = charts.length === 0;
if (report.uncharted > 0) {
  timeline.append(element("p", "faint", `${number(report.uncharted)} smaller pools, lanes or series are only in the tables.`));
}
// Starting a GPU can take longer than all that the program then does.
const firstActivity = Math.min(
  ...report.pools.map((pool) => pool.states[0]?.time ?? WHOLE.max),
  ...report.lanes.map((lane) => lane.spans[0][0]),
);
if (firstActivity > WHOLE.max / 2 && firstActivity < report.duration) {
  requestAnimationFrame(() => zoomTo(firstActivity - (WHOLE.max - firstActivity) / 20, WHOLE.max));
}
document.getElementById("reset").addEventListener("click", resetZoom);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => charts.forEach(({ plot }) => plot.redraw(false)));
