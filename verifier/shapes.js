// The forms that values must have. A shape is a function of a value, its path, and a list in
// which it gathers verifier keys. It throws a Refusal if the value does not fit.

/** Refuse a value that does not fit a shape. Keys are checked last, since hashing must wait. */
async function fit(value, shape, path) {
	const keys = [];
	shape(value, path, keys);
	for (const key of new Set(keys)) await within(path, () => parseKey(key));
}

function rule(test, wanted) {
	return (value, path) => {
		if (!test(value)) throw new Refusal(`${path} must be ${wanted}`);
	};
}

function all(...shapes) {
	return (...given) => shapes.forEach(shape => shape(...given));
}

function anyOf(first, ...others) {
	return (...given) => {
		try {
			first(...given);
		} catch (error) {
			if (!(error instanceof Refusal && others.length)) throw error;
			anyOf(...others)(...given);
		}
	};
}

const ANY = () => {};
const NULL = rule(value => value === null, "null");
const BOOLEAN = rule(value => typeof value === "boolean", "true or false");
const OBJECT = rule(isObject, "an object");
const TEXT = rule(value => typeof value === "string", "text");
const nullable = shape => anyOf(NULL, shape);
const oneOf = (...values) => rule(value => values.includes(value), values.join(" or "));
const text = most => all(TEXT, rule(value => value.length <= most, `at most ${most} long`));
const matching = pattern => all(TEXT, rule(value => pattern.test(value), `like ${pattern}`));
const above = least => rule(value => value > least, `above ${least}`);
const atLeast = least => rule(value => value >= least, `at least ${least}`);
const atMost = most => rule(value => value <= most, `at most ${most}`);
const NUMBER = rule(value => typeof value === "number", "a number");
const INTEGER = rule(Number.isSafeInteger, "an integer");
const COUNT = all(INTEGER, atLeast(0));
const POSITIVE = all(INTEGER, above(0));
const DIGEST = matching(/^sha256:[0-9a-f]{64}$/);
const TOKEN = matching(/^[a-z][a-z0-9_]*$/);
const base64Of = size =>
	all(TEXT, rule(value => fromBase64(value)?.length === size, `${size} bytes in base64`));
const HASH = base64Of(32);
const KEY = all(TEXT, (value, path, keys) => keys.push(value));

function list(item, least = 0, most = Infinity) {
	return (value, path, keys) => {
		ensure(Array.isArray(value), `${path} must be a list`);
		ensure(value.length >= least, `${path} has too few items`);
		ensure(value.length <= most, `${path} has too many items`);
		value.forEach((each, at) => item(each, `${path}[${at}]`, keys));
	};
}

function map(name, item) {
	return all(OBJECT, (value, path, keys) => {
		for (const [key, each] of Object.entries(value)) {
			name(key, `a name in ${path}`, keys);
			item(each, `${path}[${quoted(key)}]`, keys);
		}
	});
}

/** Return the shape of an object with these members, and perhaps those in `optional` and others. */
function openObject(required, optional = {}) {
	const members = Object.entries({ ...required, ...optional });
	return all(OBJECT, (value, path, keys) => {
		for (const [name, shape] of members) {
			if (Object.hasOwn(value, name)) shape(value[name], `${path}.${name}`, keys);
			else ensure(name in optional, `${path} lacks the member ${name}`);
		}
	});
}

/** Return the shape of an object with these members, perhaps those in `optional`, and no other. */
function object(required, optional = {}) {
	const names = Object.keys({ ...required, ...optional });
	return all(openObject(required, optional), (value, path) => {
		const unknown = Object.keys(value).find(name => !names.includes(name));
		ensure(unknown === undefined, `${path} has the unknown member ${quoted(unknown ?? "")}`);
	});
}

const unique = values => [...new Set(values)];
const areDistinct = values => new Set(values).size === values.length;
