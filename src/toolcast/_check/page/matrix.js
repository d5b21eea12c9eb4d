// The matrix of tools and providers, with its filter and its chart. Rows are made as they come into view.

const MARKS = ["✓", "~", "✕"];
const ROWS_AT_ONCE = 60;
const body = byId("matrix").tBodies[0];
const sum = (values) => values.reduce((total, value) => total + value, 0);
const badness = (tool) => sum(tool.verdicts.map((verdict) => [0, 1, 100][verdict]));
const ORDERS = {
  source: () => 0,
  worst: (one, other) => badness(other) - badness(one),
  tokens: (one, other) => other.tokens - one.tokens,
};
const mostTokens = report.tools.reduce((most, tool) => Math.max(most, tool.tokens), 0);
let shown = [];
let chosen = { tool: null, row: 0, column: 0, cell: null };

function toolRow(tool, position) {
  const name = element("th", "", element("span", "", tool.name));
  name.scope = "row";
  name.title = visible(tool.name);
  const cells = tool.verdicts.map((verdict, column) => {
    const cell = element("td", `mark ${VERDICTS[verdict]}`, MARKS[verdict]);
    cell.title = cell.ariaLabel = `${report.providers[column]}: ${VERDICTS[verdict]}`;
    return cell;
  });
  const row = element(
    "tr",
    "",
    name,
    ...cells,
    element("td", "number", tool.general ? String(tool.general) : ""),
    element("td", "number", numbers.format(tool.tokens)),
    element("td", "cost", bar(tool.tokens, mostTokens)),
  );
  row.ariaRowIndex = position + 2;
  return row;
}

function makeRows(upTo) {
  for (let at = body.childElementCount; at < Math.min(upTo, shown.length); at++) body.append(toolRow(shown[at], at));
}

function choose(row, column) {
  row = Math.max(0, Math.min(row, shown.length - 1));
  column = Math.max(0, Math.min(column, report.providers.length - 1));
  makeRows(row + ROWS_AT_ONCE / 2);
  chosen.cell?.removeAttribute("tabindex");
  chosen.cell?.removeAttribute("aria-selected");
  const cell = body.rows[row]?.cells[column + 1];
  chosen = { tool: shown[row], row, column, cell };
  cell?.setAttribute("tabindex", "0");
  cell?.setAttribute("aria-selected", "true");
  showDetail(shown[row], column);
  return cell;
}

function drawChart() {
  const totals = [
    ["as written", sum(shown.map((tool) => tool.tokens))],
    ...report.providers.map((name, column) => [name, sum(shown.map((tool) => tool.costs[column]))]),
  ];
  const most = Math.max(...totals.map(([, total]) => total));
  const items = totals.map(([name, total]) => {
    const label = element("span", "", name);
    label.title = name;
    return element("li", "", label, element("span", "", bar(total, most)), element("span", "number", numbers.format(total)));
  });
  byId("chart").replaceChildren(...items);
  byId("chart-title").textContent = `Estimated tokens in each request, for ${counted(shown.length, "tool")}`;
}

// Starts on the cell that has most to tell.
function refresh() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const least = Number(byId("show").value);
  shown = report.tools
    .filter((tool) => Math.max(...tool.verdicts) >= least && words.every((word) => tool.text.includes(word)))
    .sort(ORDERS[byId("order").value]);
  body.replaceChildren();
  makeRows(ROWS_AT_ONCE);
  byId("scroller").scrollTop = 0;
  byId("matrix").ariaRowCount = shown.length + 1;
  byId("count").textContent = `${numbers.format(shown.length)} of ${numbers.format(report.tools.length)}`;
  byId("end").textContent = shown.length ? "" : "No tool matches.";
  drawChart();
  const verdicts = shown[0]?.verdicts ?? [0];
  choose(0, verdicts.indexOf(Math.max(...verdicts)));
}

function moved(event) {
  const { row, column } = chosen;
  const whole = event.ctrlKey || event.metaKey;
  return {
    ArrowUp: [row - 1, column],
    ArrowDown: [row + 1, column],
    ArrowLeft: [row, column - 1],
    ArrowRight: [row, column + 1],
    PageUp: [row - 15, column],
    PageDown: [row + 15, column],
    Home: [whole ? 0 : row, 0],
    End: [whole ? Infinity : row, Infinity],
  }[event.key];
}

function drawHeadings() {
  const { tools, error, warning, advice } = report.summary;
  byId("source").textContent = visible(report.source ?? "");
  document.title = visible(`toolcast check ${report.source ?? ""}`);
  const counts = [counted(tools, "tool"), counted(error, "error"), counted(warning, "warning")];
  byId("summary").textContent = [...counts, `${numbers.format(advice)} advice`].join(" · ");
  byId("matrix").tHead.append(
    element(
      "tr",
      "",
      element("th", "", "Tool"),
      ...report.providers.map((name) => element("th", "provider", element("span", "", name))),
      element("th", "provider", element("span", "", "other findings")),
      element("th", "number", "Tokens"),
      element("th", ""),
    ),
  );
  if (report.findings.length) {
    const title = element("summary", "", `${counted(report.findings.length, "error")} on the source as a whole`);
    byId("overall").replaceChildren(title, findingList(report.findings));
    byId("overall").hidden = false;
  }
}

body.addEventListener("click", ({ target }) => {
  const cell = target.closest("td, th");
  if (cell) choose(cell.parentNode.sectionRowIndex, cell.matches(".mark") ? cell.cellIndex - 1 : chosen.column).focus();
});
body.addEventListener("keydown", (event) => {
  const place = !event.altKey && moved(event);
  if (place) choose(...place).focus();
  else if (event.key === "Enter") byId("detail").focus();
  else return;
  event.preventDefault();
});
byId("filter").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== "ArrowDown") return;
  event.preventDefault();
  chosen.cell?.focus();
});
byId("detail").addEventListener("keydown", ({ key }) => key === "Escape" && chosen.cell?.focus());
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("filter")) return;
  event.preventDefault();
  byId("filter").select();
  byId("filter").focus();
});
byId("controls").addEventListener("input", refresh);
new IntersectionObserver(([end]) => end.isIntersecting && makeRows(body.childElementCount + ROWS_AT_ONCE), {
  root: byId("scroller"),
  rootMargin: "400px",
}).observe(byId("end"));

for (const tool of report.tools) tool.text = `${tool.name} ${tool.about} ${tool.rules}`.toLowerCase();
drawHeadings();
refresh();
