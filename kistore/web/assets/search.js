// The script of a static site. It shows the results of a search, and fills in the site's address
// where the store has no base URL. Stored text only ever becomes `textContent`.

import { search } from "./query.js";

const ROWS = 50;
const asked = new URLSearchParams(location.search);
const query = (asked.get("q") ?? "").trim();
const page = Math.max(1, parseInt(asked.get("page")) || 1);
const found = document.getElementById("found");

const element = (name, fields) => Object.assign(document.createElement(name), fields);

function addCell(row, [text, path], className) {
  const cell = Object.assign(row.insertCell(), { className });
  cell.append(path ? element("a", { href: `../${path}`, textContent: text }) : text);
  return cell;
}

// Leaves out a whole group of failures that an earlier group shows.
function withoutFolded(matches) {
  const seen = new Set();
  return matches.filter(({ group, run }) => seen.add(group.id) && (run || !seen.has(group.shownWith)));
}

function show({ matches: all, wider }) {
  const matches = withoutFolded(all);
  const pages = Math.ceil(matches.length / ROWS);
  if (page > pages) throw Error(`there is no page ${page}`);
  const shown = matches.slice((page - 1) * ROWS, page * ROWS);
  const hasRuns = shown.some(({ run }) => run);
  if (!hasRuns) found.querySelector("th.match").remove();
  const headings = found.querySelectorAll("th");
  for (const { group, run } of shown) {
    const row = found.querySelector("tbody").insertRow();
    const cells = hasRuns ? [...group.cells, run?.cell ?? [""]] : group.cells;
    cells.forEach((cell, column) => addCell(row, cell, headings[column].className));
    if (group.details) row.cells[1].append(element("small", { textContent: group.details }));
    if (group.note) row.cells[1].append(element("small", { className: "remark", textContent: group.note }));
  }
  for (const [relation, number] of [["prev", page - 1], ["next", page + 1]]) {
    if (number < 1 || number > pages) continue;
    const href = `?${new URLSearchParams({ q: query, page: number })}`;
    Object.assign(found.querySelector(`[rel=${relation}]`), { href, hidden: false });
  }
  found.querySelector(".lead").textContent = `${matches.length.toLocaleString("en")} group${matches.length === 1 ? "" : "s"}`;
  found.querySelector(".pager span").textContent = `Page ${page} of ${pages}`;
  found.querySelector(".pager").hidden = pages === 1;
  found.querySelector(".wider").hidden = !wider;
  if (wider) found.querySelector(".wider a").href = `?${new URLSearchParams({ q: wider })}`;
  found.hidden = false;
}

for (const place of document.querySelectorAll(".address")) {
  const address = new URL("..", import.meta.url).href.replace(/\/$/, "");
  place.textContent = /^[\w:/.@%+=,-]+$/.test(address) ? address : `'${address.replaceAll("'", "%27")}'`;
  document.getElementById("no-address").hidden = true;
}

if (found && query) {
  document.querySelector("[name=q]").value = query;
  try {
    show(search(await (await fetch(found.dataset.index)).json(), query));
  } catch (error) {
    Object.assign(document.getElementById("problem"), { textContent: error.message, hidden: false });
  }
}
