// Making elements. Text only ever goes in as text.

const report = JSON.parse(document.getElementById("data").textContent);
const VERDICTS = ["accepted", "lossy", "refused"];
const byId = (id) => document.getElementById(id);
const numbers = new Intl.NumberFormat("en");
const counted = (count, noun) => `${numbers.format(count)} ${noun}${count === 1 ? "" : "s"}`;

// Control characters, and the marks that hide text or reorder a line, are spelled out.
const INVISIBLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu;
const visible = (text) => text.replace(INVISIBLE, (found) => `\\u{${found.codePointAt(0).toString(16)}}`);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children) if (child) made.append(typeof child === "string" ? visible(child) : child);
  return made;
}

function bar(value, most) {
  const made = element("span", "bar");
  made.style.width = `${(100 * value) / (most || 1)}%`;
  return made;
}

function findingItem({ rule, severity, pointer, message, cast, providers = [] }) {
  const kind = severity ?? (rule === "schema-lossy" ? "warning" : "error");
  return element(
    "li",
    "",
    element("span", `badge ${kind}`, rule),
    ` ${message} `,
    pointer !== null && element("code", "", `#${pointer}`),
    providers.length > 0 && element("div", "quiet", `On ${providers.join(", ")}`),
    cast && element("div", "quiet", `The cast: ${cast}`),
  );
}

function list(items) {
  const made = element("ul", "findings");
  for (const item of items) made.append(item);
  return made;
}
