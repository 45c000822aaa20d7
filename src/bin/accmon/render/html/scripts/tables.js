// The tables of the text report. A row leads to its chart.

import { report } from "./data.js";
import { byId, element } from "./dom.js";
import { counted } from "./format.js";
import { actionFor } from "./timeline.js";

function tableCard({ title, columns, rows, targets, more }) {
  const line = (tag, cells) => {
    return element("tr", "", ...cells.map((cell, at) => element(tag, columns[at].is_number ? "number" : "", cell)));
  };
  const nameColumn = columns.findIndex((column) => !column.is_number);
  const bodyRow = (cells, index) => {
    const action = targets[index] && actionFor(targets[index]);
    if (!action) return line("td", cells);
    const row = line("td", cells.with(nameColumn, element("button", "link", cells.at(nameColumn))));
    row.className = "leads";
    row.addEventListener("click", action);
    return row;
  };
  const headings = columns.map((column) => column.heading);
  const table = element(
    "table",
    "",
    element("thead", "", line("th", headings)),
    element("tbody", "", ...rows.map(bodyRow)),
  );
  const card = element("article", "card", element("h3", "", title), element("div", "scroller", table));
  if (more > 0) card.append(element("p", "faint", `and ${counted(more, "more row")}, which the JSON report lists`));
  return card;
}

export function startTables() {
  byId("tables").append(...report.tables.map(tableCard));
}
