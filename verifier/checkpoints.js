// Verifier keys and checkpoints (spec/log.md). Elsewhere, a key is always its text.

const LOG_KEY_SIZES = { 1: 32 };
const KEY_NAME = /^[^+\0-\x1f\p{White_Space}]+$/u;

const nameOf = key => key.split("+", 1)[0];

/** Return the parts of a verifier key. `sizes` has the public key's size for each allowed type. */
async function parseKey(key, sizes = LOG_KEY_SIZES) {
	const [, name, id, encoded] = /^([^+]*)\+([0-9a-f]{8})\+(.*)$/s.exec(key) ?? [];
	const fault = `${quoted(key)} is no verifier key`;
	ensure(name && KEY_NAME.test(name), `${fault}: one has the form NAME+ID+BASE64`);
	const bytes = fromBase64(encoded);
	ensure(bytes && bytes.length - 1 === sizes[bytes[0]], `${fault}: it is cut, or of another type`);
	const hash = await sha256(name, "\n", bytes);
	ensure(hex(hash).startsWith(id), `${fault}: its id does not match, so a part is mistyped`);
	return { name, id, type: bytes[0], publicKey: bytes.slice(1) };
}

async function isSignedBy(key, signature, ...message) {
	const { publicKey } = await parseKey(key);
	return (await checkSignature("Ed25519", publicKey, signature, concat(...message))) === true;
}

function parseSignatureLine(line) {
	const [, name, encoded] = /^— ([^ ]+) (.+)$/s.exec(line) ?? [];
	const bytes = name && KEY_NAME.test(name) && fromBase64(encoded);
	ensure(bytes && bytes.length >= 5, "the checkpoint has a malformed signature line");
	return { name, id: hex(bytes.slice(0, 4)), signature: bytes.slice(4) };
}

const isLineOf = (line, key) => key.startsWith(`${line.name}+${line.id}+`);

/** Return a checkpoint's tree, text and signature lines, if `key` has signed it. */
async function openCheckpoint(note, key) {
	ensure(utf8(note).length <= 2 ** 20, "the checkpoint is over 1 MiB");
	const cut = note.lastIndexOf("\n\n");
	const isNote = cut >= 0 && note.endsWith("\n") && !/[\0-\t\v-\x1f]/.test(note);
	ensure(isNote, "the checkpoint is no signed note");
	const body = note.slice(0, cut + 1);
	const lines = note.slice(cut + 2, -1).split("\n").map(parseSignatureLine);
	ensure(lines.length <= 100, "the checkpoint has over 100 signatures");
	const own = lines.filter(line => isLineOf(line, key));
	ensure(own.length, `the checkpoint is not signed by ${key}`);
	for (const { signature } of own) {
		ensure(await isSignedBy(key, signature, body), `the signature of ${key} is false`);
	}
	const [origin, digits, root = "", ...more] = body.slice(0, -1).split("\n");
	ensure(origin === nameOf(key), `the checkpoint is not of the log ${nameOf(key)}`);
	const isWellFormed = /^(0|[1-9][0-9]*)$/.test(digits) && fromBase64(root)?.length === 32;
	ensure(isWellFormed && !more.includes(""), "the checkpoint's text is malformed");
	const size = Number(digits);
	ensure(Number.isSafeInteger(size), "the checkpoint's size is above 2^53 - 1");
	ensure(size > 0 || root === EMPTY_ROOT, "the checkpoint has no entries, but a root");
	return { key, size, root, note, body, lines };
}
