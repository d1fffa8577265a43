// What the reader gives: a file as it was saved, and options as they were pasted.

const MAX_FILE_BYTES = 2 ** 27;
const TOO_LARGE = "it is over 128 MiB, which no receipt is";
const NO_RECEIPT = "it is no receipt or rank proof; `kistore verify` also reads checkpoints, evidence, statements and bundles";

/** Return the JSON of a receipt or rank proof. Some shells save output as UTF-16. */
function parseFile(bytes) {
	ensure(bytes.length <= MAX_FILE_BYTES, TOO_LARGE);
	const start = hex(bytes.slice(0, 2));
	ensure(!["1f8b", "28b5", "504b", "fd37", "425a"].includes(start), "it is compressed; unpack it first");
	const encoding = /^fffe|00$/.test(start) ? "utf-16le" : /^(feff|00)/.test(start) ? "utf-16be" : "utf-8";
	let content;
	try {
		content = new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/^\ufeff/, "");
	} catch {
		throw new Refusal("it is not valid text");
	}
	ensure(/^\s*\{/.test(content), NO_RECEIPT);
	const json = parseJson(content);
	ensure(typeof json.format === "string" && /^kistore (receipt|rank proof) /.test(json.format), NO_RECEIPT);
	ensure(FORMAT.test(json.format), `its format ${quoted(json.format)} needs a newer verifier`);
	return json;
}

const wordsIn = pasted => pasted.split(/[\s\u200b]+/).filter(Boolean);

async function parseKeys(pasted) {
	ensure(!pasted.includes("PRIVATE+KEY+"), "that is a private key; `kistore key` prints the verifier key");
	for (const key of wordsIn(pasted)) await parseKey(key);
	return unique(wordsIn(pasted));
}

async function parseMinSize(demand) {
	const [, name = "", digits] = /^(?:(.+)=)?(\d+)$/.exec(demand) ?? [];
	ensure(digits, `${quoted(demand)} is neither N nor ORIGIN=N`);
	if (name.includes("+")) await parseKey(name);
	return [name, Number(digits)];
}

/** Return the options for `verifyFile` from their texts, which are those of `kistore verify`. */
async function parseOptions({ keys = "", authority = "", auditedBy = "", minSize = "", witnesses = "" }) {
	const policy = witnesses.trim() ? await within("Witnesses", () => parseWitnessPolicy(witnesses)) : null;
	const authorities = await within("Authority", () => parseKeys(authority));
	ensure(authorities.length <= 1, "Authority: give only one key");
	return {
		keys: [...(await within("Key", () => parseKeys(keys))), ...(policy?.logs ?? [])],
		authority: authorities[0],
		auditedBy: await within("Audited by", () => parseKeys(auditedBy)),
		minSizes: await within("Least size", () => Promise.all(wordsIn(minSize).map(parseMinSize))),
		witnesses: policy,
	};
}
