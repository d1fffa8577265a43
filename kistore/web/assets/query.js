// The query language for a static site, as query/filters.py and query/readings.py have it.
// tests/support/searches.py has the cases that both must pass.
//
// A filter is {text, tests, negated, word, error}. It holds if one of its tests does. A test is
// {facet, matches, ofGroup}. `word` is set where the query leaves open what the word names.

const WORD = /(?:"[^"]*"|\[[^\]]*\]|\S)+/g;
const SEPARATOR = " · ";
const RELATIONS = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b };

const loosely = (text) => text.replace(/[-_ ]/g, "-");
const plain = (text) => text.toLowerCase().trim().split(/\s+/).join(" ");
const unquoted = (text) => text.replaceAll('"', "");
const wordsOf = (text) => text.match(/[\p{L}\p{N}]+/gu) ?? [];
const tokensOf = (text) => text.match(/[\p{L}\p{N}]+×?/gu) ?? [];
const whole = (pattern, text) => text.match(RegExp(`^(?:${pattern})$`, "s"));
const lookUp = (table, key) => (Object.hasOwn(table, key) ? table[key] : undefined);

const test = (facet, matches) => ({ facet, matches });
const exactly = (facet, wanted) => test(facet, (value) => value === wanted);
const named = (facet, wanted) => test(facet, (value) => loosely(value) === loosely(wanted));
const contains = (word) => test("word", (value) => loosely(value).includes(loosely(word)));
const atBothLevels = (name) => (name ? [{ ...name, ofGroup: true }, name] : []);
const orElse = (filter, tests) => ({ ...filter, tests: [...filter.tests, ...tests] });

function gpu(name) {
  const words = wordsOf(name).length ? wordsOf(name) : [name];
  return test("gpu", (value) => words.every((word) => wordsOf(value).includes(word)));
}

function inAnyName(word, asTyped) {
  const wanted = plain(word);
  const tokens = tokensOf(wanted);
  if (!tokens.length) return null;
  const phrase = ` ${tokens.join(" ")}${/^[0-9]{1,6}$/.test(tokens.at(-1)) ? " " : ""}`;
  return test("name", (name) => name.includes(asTyped ? wanted : tokens[0]) && ` ${tokensOf(name).join(" ")} `.includes(phrase));
}

function time(name, text, when) {
  const ago = when.match(/^([0-9]{1,4})([hdw])$/);
  const [, day, clock, zone] = when.toUpperCase().match(/^(\d{4}-?\d\d-?\d\d)(?:[T ](\d\d(?::\d\d){0,2}(?:\.\d+)?)(Z|[-+]\d\d(?::?\d\d)?)?)?$/) ?? [];
  const date = day?.replace(/^(\d{4})-?(\d\d)-?/, "$1-$2-");
  const moment = clock?.padEnd(5, ":00") ?? (name === "until" ? "23:59:59.999" : "00:00");
  const offset = (zone ?? "Z").replace(/^([-+]\d\d):?(\d\d)?$/, (_, hours, minutes) => `${hours}:${minutes ?? "00"}`);
  const bound = ago ? Date.now() - ago[1] * { h: 1, d: 24, w: 168 }[ago[2]] * 3600e3 : Date.parse(`${date}T${moment}${offset}`);
  // Date.parse takes the 30th of February for a day in March.
  if (Number.isNaN(bound) || (date && new Date(date).toISOString().slice(0, 10) !== date)) {
    throw Error(`${text} is not a valid time; write ${name}:2026-07-01, ${name}:2026-07-01T12:00Z or ${name}:7d`);
  }
  return test("day", (value) => RELATIONS[name === "since" ? ">=" : "<="](Date.parse(value), bound));
}

function nearest(word, known) {
  const shared = (each) => [...new Set(word)].filter((letter) => each.includes(letter)).length;
  const likeness = (each) => shared(each) / Math.max(each.length, word.length);
  const [best] = [...known].sort((a, b) => likeness(b) - likeness(a));
  return likeness(best) > 0.6 ? `did you mean ${best}?` : `use ${known.join(", ")}`;
}

// Returns the tests for NAME:VALUE, and whether they are negated.
function namedFilter(index, text, name, value) {
  const choose = (choices) => {
    if (!choices.includes(value)) throw Error(`${text} has an unknown value; ${nearest(value, choices)}`);
  };
  const one = (found, negated = false) => ({ tests: [found], negated });
  switch (name) {
    case "op": case "family": case "impl": case "project": case "scenario":
      return one(named(name, value));
    case "layout": case "language": case "log":
      return one(exactly(name, value));
    case "source": case "installable":
      choose(["true", "false"]);
      return one(exactly(name, "true"), value === "false");
    case "since": case "until":
      return one(time(name, text, value));
    case "label": case "config":
      return one(value.includes("=") ? exactly(name, value) : test(name, (pair) => pair.startsWith(`${value}=`)));
    case "cuda":
      return one(test(name, (version) => `${version}.`.startsWith(`${value}.`)));
    case "model":
      return one(test(name, (model) => model.startsWith(value)));
    case "gpu":
      return one(gpu(value));
    case "arch":
      return one(test(name, (arch) => arch.replaceAll("_", "") === value.replaceAll("_", "")));
    case "dtype": {
      const bare = value.replace(/^torch\./, "");
      const wanted = lookUp(index.dtypes, bare) ?? bare.replace(/^float([468])_/, "fp$1_");
      return one(test(name, (each) => each === wanted || ["", "nv", "mx"].some((form) => each.split("_")[0] === form + wanted)));
    }
    case "shape":
      if (!whole(index.patterns.shape, value)) throw Error(`${text} is not a valid shape; write shape:[2048,4096]`);
      return one(exactly(name, value.match(/[0-9]+/g).map(BigInt).join()));
    case "framework":
      return one(test(name, (each) => each.replace(/^pytorch$/, "torch") === value.replace(/^pytorch$/, "torch")));
    case "revision":
      return one(test(name, (each) => each === value || (each.length === 40 && value.length >= 7 && each.startsWith(value))));
    case "license":
      return one(value === "permissive" ? exactly(value, "true") : exactly(name, value));
    case "status":
      choose(index.statuses);
      if (["passed", "valid", "failed"].includes(value)) return one(test(name, Boolean), value !== "failed");
      return one(exactly(["retracted", "superseded"].includes(value) ? "correction" : name, value));
    case "trust":
      choose(index.levels);
      return one(test(name, (level) => index.levels.indexOf(level) >= index.levels.indexOf(value)));
    case "group": {
      const [, digits] = value.match(/^(?:sha256:)?([0-9a-f]{4,64})$/) ?? [];
      if (!digits) throw Error(`${text} names no group; give 4 or more digits of its id`);
      return one(test(name, (id) => id.startsWith(digits)));
    }
    case "any":
      return { tests: [contains(value), ...atBothLevels(inAnyName(value))] };
  }
  throw Error(`a static site cannot filter by ${name}: clone the store, and use \`kistore search\``);
}

// Returns the tests for AXIS=VALUE, AXIS=LOW..HIGH, AXIS!=VALUE or AXIS>NUMBER.
function axisTests(index, text, name, sign, value) {
  const isNumber = (each) => whole(index.patterns.number, each);
  const onAxis = (matches) => test("axis", (pair) => pair.startsWith(`${name}=`) && matches(pair.slice(name.length + 1)));
  const numeric = (matches) => onAxis((each) => /^-?[0-9]+(\.[0-9]*)?(e[-+]?[0-9]+)?$/.test(each) && matches(Number(each)));
  if (Object.hasOwn(RELATIONS, sign)) {
    if (!isNumber(value)) throw Error(`${text} compares with no number; write ${name}${sign}32`);
    return [numeric((number) => RELATIONS[sign](number, Number(value))), contains(text.toLowerCase())];
  }
  const equal = [onAxis((each) => each === value || (isNumber(value) && each === `${Number(value)}`))];
  const [, low, high] = value.match(/^(.*?)\.\.(.*)$/s) ?? [];
  if ((low === "" || high === "") && isNumber(low + high)) {
    throw Error(`the range ${text} has only one end; write ${name}${low ? ">=" : "<="}${low + high}`);
  }
  if (low && isNumber(low) && isNumber(high)) {
    if (Number(low) > Number(high)) throw Error(`the range ${text} is empty; write ${name}=${high}..${low}`);
    equal.push(numeric((number) => Number(low) <= number && number <= Number(high)));
  }
  return sign === "=" ? equal : [onAxis((each) => !equal.some(({ matches }) => matches(`${name}=${each}`)))];
}

function parsePositive(index, text) {
  const word = unquoted(text).toLowerCase();
  const asWord = { tests: [contains(word)], word };
  if (/^"[^"]*"$/.test(text)) return asWord;
  const [, written, sign, rest] = text.toLowerCase().match(/^((?:"[^"]*"|[^:=<>"])*?)([<>!]=|[:=<>])(.*)$/s) ?? [];
  if (!sign) {
    if (/^(!|--)/.test(word)) throw Error(`no name has ${text}; exclude a word with one minus: -WORD`);
    const bare = lookUp(index.dtypes, word) ? "dtype" : Object.keys(index.bare).find((facet) => whole(index.bare[facet], word));
    return bare ? namedFilter(index, text, bare, word) : asWord;
  }
  const value = unquoted(rest);
  const name = (sign === ":" && lookUp(index.synonyms, unquoted(written))) || unquoted(written);
  if (sign === ":" && !lookUp(index.filters, name)) {
    throw Error(`unknown filter ${text}, and no name has that word; ${nearest(`${name}:`, Object.keys(index.filters).map((each) => `${each}:`))}`);
  }
  if (!name || !value || (sign !== ":" && value[0] === "=")) {
    throw Error(`the filter ${text} is incomplete; write NAME:VALUE, AXIS=VALUE or AXIS>=NUMBER, without spaces`);
  }
  return sign === ":" ? namedFilter(index, text, name, value) : { tests: axisTests(index, text, name, sign, value) };
}

function parseWord(index, text) {
  const negation = whole(index.patterns.negation, text);
  const typed = negation ? negation[1] : text;
  let found;
  try {
    found = parsePositive(index, typed);
  } catch (error) {
    const word = unquoted(typed).toLowerCase();
    found = { tests: [contains(word)], word, error };
  }
  if (/^(AND|OR|NOT|\|\||[<>=!]+)$/.test(typed)) {
    found = { tests: [], word: "", error: Error(`${typed} means nothing here; all words must hold; exclude one with -WORD, and write n>32 without spaces`) };
  }
  if (negation) found = { ...widened(index, { ...found, text: "" }), word: undefined, negated: !found.negated, hasSign: true };
  return { ...found, text };
}

const isWord = (filter) => filter.word !== undefined;

function widened(index, filter) {
  if (isWord(filter)) return orElse(filter, atBothLevels(inAnyName(filter.word, filter.error)));
  const isListed = filter.tests[0]?.facet === "axis" && filter.text.endsWith(",") && !filter.negated;
  return isListed ? orElse(filter, parseWord(index, filter.text.slice(0, -1)).tests) : filter;
}

function passes(index, tests, group, run) {
  return tests.some(({ facet, matches, ofGroup }) => {
    const owner = ofGroup || index.shared.includes(facet) ? group : run;
    return owner?.facets[facet]?.some((value) => matches(value));
  });
}

// Returns the groups that pass all filters, each with its best run that does unless all do.
function select(index, filters) {
  const found = [];
  for (const group of index.groups) {
    const open = filters.filter(({ tests }) => !passes(index, tests, group));
    if (filters.some((each) => each.negated && !open.includes(each))) continue;
    const aboutRuns = open.filter(({ tests }) => tests.some((each) => !each.ofGroup && !index.shared.includes(each.facet)));
    if (open.some((each) => !each.negated && !aboutRuns.includes(each))) continue;
    const run = aboutRuns.length ? group.runs.find((each) => aboutRuns.every((f) => passes(index, f.tests, null, each) !== Boolean(f.negated))) : null;
    if (run !== undefined) found.push({ group, run });
  }
  return found;
}

function idTests(index, text) {
  const start = text.toLowerCase().match(/^(?:sha256:)?([0-9a-f]+)…?$/)?.[1] ?? text;
  const { fewest, kept } = index.digits;
  const begins = (id) => start.length >= fewest && (id.startsWith(start) || (id.length === kept && /^[0-9a-f]+$/.test(start) && start.startsWith(id)));
  const alias = test("alias", (each) => each === text || each === text.replaceAll(" ", "/"));
  return [...atBothLevels(alias), ...atBothLevels(test("id", (id) => id === start || begins(id))), test("group", begins)];
}

// Returns for each word the whole names that it is part of, as {size, tests}.
function wholeNames(index, filters) {
  const owners = index.groups.flatMap((group) => [group, ...group.runs]);
  const known = new Set(owners.flatMap(({ facets }) => [...(facets.name ?? []), ...(facets.title ?? [])]));
  const found = filters.map(() => []);
  for (let start = 0; start < filters.length; start++) {
    for (let size = 1; start + size <= filters.length; size++) {
      const isAll = size === filters.length;
      if (size === 1 && !isAll && !isWord(filters[start])) continue;
      const text = filters.slice(start, start + size).map((each) => each.text).join(" ");
      for (const spelling of new Set([text, unquoted(text)])) {
        const name = plain(spelling);
        const tests = known.has(name) ? [...atBothLevels(exactly("name", name)), exactly("title", name)] : [];
        if (isAll || size === 1) tests.push(...idTests(index, spelling).filter((each) => select(index, [{ tests: [each] }]).length));
        if (tests.length) found.slice(start, start + size).forEach((names) => names.push({ size, tests }));
      }
    }
  }
  return found;
}

function orNamed(filter, names) {
  const tests = names.flatMap((each) => each.tests);
  if (!tests.length || (filter.negated && !filter.hasSign)) return filter;
  return filter.hasSign ? { text: filter.text, tests } : orElse(filter, tests);
}

// Returns filters for the task and parameters in a name such as Loop/64 or test[0], or none.
function caseOf(index, filter) {
  const text = filter.text.toLowerCase();
  const all = (...tests) => ({ text: filter.text, tests });
  const [, name, ids] = text.match(/^([^[]+)\[(.+)\]$/) ?? [];
  if (filter.negated) return [];
  if (name) {
    const hasPart = (part) => test("axis", (pair) => pair.slice(pair.indexOf("=") + 1).split("-").includes(part));
    return [all(contains(name)), ...ids.split("-").filter(Boolean).map((part) => all(hasPart(part)))];
  }
  const [task, ...rest] = text.split("/");
  const steps = rest.filter((step) => !whole(index.patterns.setting, step));
  if (!task || !rest.length || !steps.every(Boolean)) return [];
  const parameters = steps.map((step, at) => {
    const axis = exactly("axis", /[:=]/.test(step) ? step.replace(":", "=") : `arg${at}=${step}`);
    return /^[0-9]+$/.test(step) ? all(axis) : all(contains(step), axis);
  });
  return [all(contains(task)), ...parameters];
}

function shortened(text) {
  const [, start, end] = plain(text).match(/^(.*?)…(.*)$/s) ?? [];
  if (!start || !tokensOf(start.split(SEPARATOR)[0]).length) return null;
  const matches = (name) => name.startsWith(start) && name.slice(start.length).endsWith(end);
  return [{ text, tests: [...atBothLevels(test("name", matches)), test("heading", matches)] }];
}

// Returns the groups that match, those with a whole name from the query first. If its words were
// taken for parts of operations' names, `wider` is the query that looks in every name. It throws
// if the query is not valid, or matches nothing.
export function search(index, query) {
  const words = query.match(WORD) ?? [];
  const { characters, words: most } = index.limits;
  if (query.length > characters || words.length > most) throw Error(`a query may have ${characters} characters and ${most} words`);
  const typed = words.filter(unquoted).map((word) => parseWord(index, word));
  const text = typed.map((each) => each.text).join(" ").replace(RegExp(index.remark), "");
  const names = wholeNames(index, typed);
  const refuseUnknown = (filters) => {
    const unknown = filters.find((each) => each.error && !select(index, [{ ...each, negated: false }]).length);
    if (unknown) throw unknown.error;
  };
  const exactFirst = (filters) => {
    const longest = (some) => some.filter(({ size }) => some.every((other) => other.size <= size));
    const exact = names.filter((some) => some.length).map((some) => ({ tests: longest(some).flatMap((each) => each.tests) }));
    const first = new Set(select(index, [...exact, ...filters]).map((each) => each.group));
    return select(index, filters).sort((a, b) => first.has(b.group) - first.has(a.group));
  };

  const narrow = typed.map((each, at) => {
    const isPlain = isWord(each) && !each.error && each.text[0] !== '"';
    return orNamed(isPlain ? orElse(each, [gpu(each.word)]) : each, names[at].filter(({ size }) => size > 1 || size === typed.length));
  });
  refuseUnknown(narrow.filter((each) => each.negated));
  if (select(index, typed).length) {
    const wider = typed.map((each) => (isWord(each) && !each.error ? `any:${each.text}` : each.text));
    return { matches: exactFirst(narrow), wider: wider.some((each, at) => each !== typed[at].text) && wider.join(" ") };
  }
  const titled = select(index, [{ tests: [exactly("heading", plain(text))] }]);
  if (titled.length && (text.includes(SEPARATOR) || /^group /i.test(text))) return { matches: titled };

  const all = typed.map((each, at) => orNamed(widened(index, each), names[at]));
  let end = -1;
  const kept = all.filter((each) => (end += each.text.length + 1) <= text.length && !whole(index.patterns.punctuation, each.text));
  const wide = kept.length ? kept : all;
  if (select(index, wide).length) return { matches: exactFirst(wide) };
  const split = wide.flatMap((each) => (caseOf(index, each).length ? caseOf(index, each) : [each]));
  for (const filters of [split, shortened(text)].filter(Boolean)) {
    const matches = select(index, filters);
    if (matches.length) return { matches };
  }
  refuseUnknown(split);
  const last = wide.findIndex((_, at) => !select(index, wide.slice(0, at + 1)).length);
  if (last < 0 || !index.groups.length) throw Error("the store has no runs yet");
  const before = wide.slice(0, last).map((each) => each.text).join(" ");
  throw Error(`no run ${before && `of \`${before}\` `}matches \`${wide[last].text}\``);
}
