// Strict reading of JSON, and its canonical form (spec/manifests.md).

const MAX_LEVELS = 64;

const isObject = value => typeof value === "object" && value !== null && !Array.isArray(value);

/** Return the value of JSON text. Refuse text that has no canonical form. */
function parseJson(text) {
	checkStructure(text);
	try {
		return JSON.parse(text, checkScalar);
	} catch (error) {
		throw error instanceof SyntaxError ? new Refusal(`it is not JSON: ${error.message}`) : error;
	}
}

function checkScalar(name, value) {
	const texts = typeof value === "string" ? [name, value] : [name];
	ensure(!texts.some(text => /\p{Surrogate}/u.test(text)), "a text has an unpaired surrogate");
	ensure(typeof value !== "number" || Number.isFinite(value), "a number is too large");
	return value;
}

/** Refuse deep nesting, and repeated names, of which JSON.parse would silently keep the last. */
function checkStructure(text) {
	const open = [];
	let lastString = "";
	for (let at = 0; at < text.length; at++) {
		const character = text[at];
		if (character === '"') {
			const start = at++;
			while (at < text.length && text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
			lastString = text.slice(start, at + 1);
		} else if (character === "{" || character === "[") {
			ensure(open.push(new Set()) <= MAX_LEVELS, `it nests more than ${MAX_LEVELS} levels`);
		} else if (character === "}" || character === "]") {
			open.pop();
		} else if (character === ":" && open.length && lastString) {
			const name = lastString.includes("\\") ? parseJson(lastString) : lastString.slice(1, -1);
			ensure(!open.at(-1).has(name), `an object has the name ${quoted(name)} twice`);
			open.at(-1).add(name);
			lastString = "";
		}
	}
}

/** Return the text of RFC 8785, whose numbers and strings are JavaScript's own. */
function canonical(value) {
	if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
	if (!isObject(value)) return JSON.stringify(value);
	const names = Object.keys(value).sort();
	return `{${names.map(name => `${canonical(name)}:${canonical(value[name])}`).join(",")}}`;
}

const digestOfJson = value => digestOf(canonical(value));

function levelsOf(value) {
	if (typeof value !== "object" || value === null) return 0;
	return 1 + Object.values(value).reduce((most, item) => Math.max(most, levelsOf(item)), 0);
}

/** Refuse an object of a log that is too large or too deep. */
function checkLimits(value, what, maxBytes) {
	ensure(utf8(canonical(value)).length <= maxBytes, `the ${what} has over ${maxBytes} bytes`);
	ensure(levelsOf(value) <= 61, `the ${what} nests more than 61 levels`);
}
