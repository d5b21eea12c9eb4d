// The panel on one tool and one provider.

const ITEMS_SHOWN = 5;
let latestAsked = null;

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// Its items are made when it is first opened, since there may be thousands.
function expandable(title, items, make) {
  if (!items.length) return null;
  const made = element("details", "", element("summary", "quiet", title));
  made.addEventListener("toggle", () => made.append(list(items.map(make))), { once: true });
  return made;
}

function findingList(findings) {
  const rest = findings.slice(ITEMS_SHOWN);
  const first = list(findings.slice(0, ITEMS_SHOWN).map(findingItem));
  return element("div", "", first, expandable(`${numbers.format(rest.length)} more`, rest, findingItem));
}

function noteItem([pointer, action, reason]) {
  return element("li", "", `${action} `, element("code", "", `#${pointer}`), element("div", "quiet", reason));
}

async function showDetail(tool, column) {
  const asked = (latestAsked = {});
  if (!tool) return byId("detail").replaceChildren();
  const { place, declarations, casts, columns, findings } = await unpack(tool.packed);
  if (asked !== latestAsked) return;
  const { sent, faults, notes } = casts[columns[column]];
  const provider = report.providers[column];
  const verdict = VERDICTS[tool.verdicts[column]];
  const titles = [
    `As written, ${counted(tool.tokens, "token")}`,
    sent ? `Cast for ${provider}, ${counted(tool.costs[column], "token")}` : `Sent to ${provider} unchanged`,
  ];
  const parts = [
    element("h2", "", `${tool.name} on ${provider} `, element("span", `badge ${verdict}`, verdict)),
    place && element("p", "quiet", element("code", "", place)),
    faults.length > 0 && element("div", "", element("h3", "", "If it is sent as written"), findingList(faults)),
    findings.length > 0 && element("div", "", element("h3", "", "On every provider"), findingList(findings)),
    comparison(declarations[0], declarations[sent], titles),
    expandable(`${counted(notes.length, "note")} from the cast`, notes, noteItem),
  ];
  byId("detail").replaceChildren(...parts.filter(Boolean));
  byId("detail").scrollTop = 0;
}
