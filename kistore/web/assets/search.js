// Search for a static site. It supports the filters on what a group's runs share, and applies them
// as query/filters.py does. Stored text only ever becomes `textContent`.

const ROWS = 50;
const asked = new URLSearchParams(location.search);
const query = (asked.get("q") ?? "").trim();
const page = Math.max(1, parseInt(asked.get("page")) || 1);
const found = document.getElementById("found");

const loosely = (text) => text.replace(/[-_ ]/g, "-");
const wordsOf = (text) => text.match(/[\p{L}\p{N}]+/gu) ?? [text];
const equals = (value, wanted) => value === wanted;
const isNamed = (value, wanted) => loosely(value) === loosely(wanted);
const MATCHES = {
  word: (value, wanted) => loosely(value).includes(loosely(wanted)),
  op: isNamed,
  family: isNamed,
  model: (value, wanted) => value.startsWith(wanted),
  gpu: (value, wanted) => wordsOf(wanted).every((word) => wordsOf(value).includes(word)),
  arch: (value, wanted) => value.replaceAll("_", "") === wanted.replaceAll("_", ""),
  dtype: (value, wanted) => value === wanted || ["", "nv", "mx"].some((form) => value.split("_")[0] === form + wanted),
  axis: (value, wanted) => [wanted, wanted.replace(/=(-?[0-9][0-9.e+-]*)$/, (_, number) => `=${Number(number)}`)].includes(value),
  shape: (value, wanted) => value === wordsOf(wanted.replace(/[x×]/g, ",")).join(),
  cuda: (value, wanted) => `${value}.`.startsWith(`${wanted}.`),
  framework: (value, wanted) => value.replace(/^pytorch$/, "torch") === wanted.replace(/^pytorch$/, "torch"),
};

// Returns the facet that a word of the query filters on, and the value that it asks for.
function parse(text, index) {
  const word = text.replaceAll('"', "").toLowerCase();
  if (/^"[^"]*"$/.test(text)) return ["word", word];
  const [, written, sign, value] = word.match(/^([^:=]*)([:=])(.*)$/s) ?? [];
  if (!sign) {
    const bare = Object.keys(index.bare).find((facet) => RegExp(`^(?:${index.bare[facet]})$`).test(word));
    return [bare ?? (Object.hasOwn(index.dtypes, word) ? "dtype" : "word"), word];
  }
  const name = Object.hasOwn(index.synonyms, written) ? index.synonyms[written] : written;
  if (!name || !value || /[<>!]=|==/.test(word)) throw Error(`the filter ${text} is incomplete: write NAME:VALUE or AXIS=VALUE`);
  if (sign === "=") return ["axis", word];
  if (index.filters[name] === true) return [name, value];
  if (index.filters[name] === false) {
    throw Error(`a static site cannot filter by ${name}: clone the store, and use \`kistore search\``);
  }
  const known = Object.keys(index.filters).filter((each) => index.filters[each]);
  const shared = (each) => [...new Set(name)].filter((letter) => each.includes(letter)).length;
  const likeness = (each) => shared(each) / Math.max(each.length, name.length);
  const [nearest] = known.sort((a, b) => likeness(b) - likeness(a));
  const hint = likeness(nearest) > 0.6 ? `did you mean ${nearest}:?` : "the filters are listed below";
  throw Error(`unknown filter ${text}; ${hint}`);
}

function select(index) {
  let groups = index.groups;
  for (const text of query.match(/(?:"[^"]*"|\[[^\]]*\]|\S)+/g)) {
    const [facet, written] = parse(text, index);
    const wanted = facet === "dtype" && Object.hasOwn(index.dtypes, written) ? index.dtypes[written] : written;
    const matches = MATCHES[facet] ?? equals;
    groups = groups.filter((group) => group.facets[facet].some((value) => matches(value, wanted)));
    if (!groups.length) throw Error(`no group is left after ${text}`);
  }
  return groups;
}

function show(groups) {
  const pages = Math.ceil(groups.length / ROWS);
  if (page > pages) throw Error(`there is no page ${page}`);
  const headings = found.querySelectorAll("th");
  for (const group of groups.slice((page - 1) * ROWS, page * ROWS)) {
    const row = found.querySelector("tbody").insertRow();
    group.cells.forEach(([text, path], column) => {
      const cell = Object.assign(row.insertCell(), { className: headings[column].className });
      const link = path && Object.assign(document.createElement("a"), { href: `../${path}` });
      (link ? cell.appendChild(link) : cell).textContent = text;
    });
  }
  for (const [relation, number] of [["prev", page - 1], ["next", page + 1]]) {
    if (number < 1 || number > pages) continue;
    const href = `?${new URLSearchParams({ q: query, page: number })}`;
    Object.assign(found.querySelector(`[rel=${relation}]`), { href, hidden: false });
  }
  found.querySelector(".pager span").textContent = `Page ${page} of ${pages}`;
  found.hidden = false;
}

if (query) {
  document.querySelector("[name=q]").value = query;
  try {
    show(select(await (await fetch(found.dataset.index)).json()));
  } catch (error) {
    Object.assign(document.getElementById("problem"), { textContent: error.message, hidden: false });
  }
}
