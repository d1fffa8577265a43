// Names and numbers as `kistore verify` writes them.

const withCommas = number => String(number).replace(/^-?\d+/, whole => whole.replace(/\B(?=(\d{3})+$)/g, ","));
const counted = (count, one, many = `${one}s`) => `${withCommas(count)} ${count === 1 ? one : many}`;
const short = digest => digest.slice(7, 19);

function firstFew(names) {
	const distinct = unique(names);
	const more = distinct.length - 3;
	return distinct.slice(0, 3).join(", ") + (more > 0 ? ` and ${withCommas(more)} more` : "");
}

function escaped(character) {
	const code = character.codePointAt(0);
	const [letter, width] = code < 256 ? ["x", 2] : code < 65536 ? ["u", 4] : ["U", 8];
	return { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[character] ?? `\\${letter}${code.toString(16).padStart(width, "0")}`;
}

/** Return text with escapes for the characters that could reorder or garble a display. */
const safe = words => words.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, escaped);

/** Return untrusted text in quotes, shortened, with all that is invisible escaped. */
function quoted(words) {
	const characters = [...words.slice(0, 200)];
	const shown = characters.length > 80 ? `${characters.slice(0, 77).join("")}...` : words;
	const quote = shown.includes("'") && !shown.includes('"') ? '"' : "'";
	const plain = shown.replaceAll("\\", "\\\\").replaceAll(quote, `\\${quote}`);
	return quote + plain.replace(/(?! )[\p{C}\p{Z}]/gu, escaped) + quote;
}

/** Return a time as a duration, and any other value to six digits. */
function formatValue(value, unit) {
	const scales = { s: 1e9, ms: 1e6, us: 1e3, ns: 1 };
	if (TIME_UNITS.includes(unit) && value >= 0 && value < 1e18) {
		const nanoseconds = value * scales[unit];
		const best = Object.keys(scales).find(each => nanoseconds >= scales[each]) ?? "ns";
		const amount = nanoseconds / scales[best];
		return `${amount.toFixed(amount < 10 ? 2 : 1)} ${best.replace("u", "µ")}`;
	}
	const name = unit.replace(STATED_DIRECTION, "");
	const stem = name.replace(/_s$/, "");
	const isCapitals = /^([kmgtp]i?b|[kmgtp]?flops?|tops)$/.test(stem);
	return `${formatNumber(value)} ${isCapitals ? stem.toUpperCase().replace("IB", "iB") : stem}${stem === name ? "" : "/s"}`;
}

function formatNumber(value) {
	const isLong = Math.abs(value) >= 1e5 && Math.abs(value) < 1e15;
	const digits = isLong ? String(Math.trunc(Math.abs(value))).length : 6;
	// Python rounds an exact half to even, and JavaScript away from zero.
	const half = new RegExp(`(\\.\\d{${digits - 2}}[02468])50*e`);
	const rounded = Number(Number(value.toExponential(60).replace(half, "$1e")).toPrecision(digits));
	if (isLong || rounded === 0 || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e6)) return withCommas(rounded);
	return rounded.toExponential(5).replace(/\.?0*e/, "e").replace(/(e.)(\d)$/, "$10$2");
}

/** Return Unix seconds as an instant, or null for the 0 of a policy that demands no quorum. */
function formatTime(seconds) {
	if (seconds >= 253402300800) return `${seconds} seconds after 1970`;
	return seconds ? new Date(seconds * 1000).toISOString().replace(".000", "") : null;
}
