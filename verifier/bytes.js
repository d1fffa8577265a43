// Bytes, their spellings, hashes and signatures.

/** A fault in the file or in what the reader typed. Any other error is a fault of this program. */
class Refusal extends Error {}

/** Throw a Refusal unless the condition holds. */
function ensure(condition, message) {
	if (!condition) throw new Refusal(message);
}

/** Return what `work` returns. If it refuses, put the place in front of its message. */
async function within(place, work) {
	try {
		return await work();
	} catch (error) {
		throw error instanceof Refusal ? new Refusal(`${place}: ${error.message}`) : error;
	}
}

const utf8 = text => new TextEncoder().encode(text);
const hex = bytes => Array.from(bytes, byte => byte.toString(16).padStart(2, "0")).join("");
const toBase64 = bytes => btoa(String.fromCharCode(...bytes));

/** Return the bytes that canonical base64 spells, or null for any other text. */
function fromBase64(text) {
	if (text.length % 4 || /[^A-Za-z0-9+/]/.test(text.replace(/==?$/, ""))) return null;
	const binary = atob(text);
	if (btoa(binary) !== text) return null;
	const bytes = new Uint8Array(binary.length);
	for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
	return bytes;
}

/** Return the parts joined as bytes. Text stands for its UTF-8. */
function concat(...parts) {
	const pieces = parts.map(part => (typeof part === "string" ? utf8(part) : part));
	const joined = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
	let at = 0;
	for (const piece of pieces) {
		joined.set(piece, at);
		at += piece.length;
	}
	return joined;
}

/** Compare two texts by code point. JavaScript's own order is by UTF-16 unit. */
function byCodePoint(a, b) {
	let at = 0;
	while (at < a.length && a[at] === b[at]) at++;
	return (a.codePointAt(at) ?? -1) - (b.codePointAt(at) ?? -1);
}

async function sha256(...parts) {
	return new Uint8Array(await crypto.subtle.digest("SHA-256", concat(...parts)));
}

const digestOf = async data => `sha256:${hex(await sha256(data))}`;

/** Return whether a signature is true, or null if this browser lacks the algorithm. */
async function checkSignature(algorithm, publicKey, signature, message) {
	const format = algorithm === "Ed25519" ? "raw" : "raw-public";
	try {
		const key = await crypto.subtle.importKey(format, publicKey, algorithm, false, ["verify"]);
		return await crypto.subtle.verify(algorithm, key, signature, message);
	} catch (error) {
		// A browser that does not know the key's format throws a TypeError.
		if (["NotSupportedError", "TypeError"].includes(error.name)) return null;
		if (["DataError", "OperationError"].includes(error.name)) return false;
		throw error;
	}
}

/** Return why this browser cannot check files, or null if it can. */
async function missingCrypto() {
	if (!globalThis.crypto?.subtle) {
		return "This browser offers no cryptography here: open this page over https, or as a saved file.";
	}
	// The curve's base point is a valid key, and the signature is false.
	const key = concat([0x58], Array(31).fill(0x66));
	if ((await checkSignature("Ed25519", key, concat(key, key), key)) === false) return null;
	return "This browser cannot check Ed25519 signatures: update it, or use `kistore verify`.";
}
