// Whether a receipt or rank proof is intact (spec/receipts.md). No trust is involved here.

const FORMAT = /^kistore (receipt|rank proof) ([12])$/;
const RECEIPT_MEMBERS = {
	format: TEXT,
	claims: all(list(DIGEST, 1), rule(areDistinct, "distinct")),
	logs: all(list(KEY), rule(keys => areDistinct(keys.map(nameOf)), "of distinct names")),
	entries: list(PROVED_ENTRY),
	files: map(DIGEST, TEXT),
};

/** Return the contents of an intact file, and refuse any other.

`logs` maps keys to their checkpoints, prefixes and entries about keys. `manifests` maps digests to
manifests, each with its `entries`. `rows` maps each claim of a rank proof to its rows in the seal.
*/
async function readReceipt(json) {
	const [, kind, version] = FORMAT.exec(json.format);
	const prefixes = list(PREFIX, 1);
	const shape =
		kind === "receipt"
			? object(RECEIPT_MEMBERS, { prefixes })
			: object({ ...RECEIPT_MEMBERS, ranks: list(ANY) }, { prefixes, policy: PROVED_ENTRY });
	await fit(json, shape, "file");

	const file = { kind, logs: new Map(), manifests: new Map(), statements: [], keyEntries: [], seal: null };
	const keysByName = new Map(json.logs.map(key => [nameOf(key), key]));
	const checkpointFor = note => checkpointOfLog(file.logs, keysByName, note);
	for (const [at, item] of json.entries.entries()) {
		await within(`entries[${at}]`, async () => addEntry(file, await readEntry(item, checkpointFor)));
	}
	ensure(file.logs.size === json.logs.length, "a key in `logs` has no entry");
	ensure(areDistinct(file.statements.map(each => each.digest)), "a statement occurs twice");
	file.statementsAbout = indexBySubject(file.statements);
	file.claims = json.claims.map(digest => file.manifests.get(digest));
	ensure(file.claims.every(claim => claim && isClaimable(claim)), "a claim is no run among the entries");
	file.artifacts = Object.keys(json.files);
	for (const digest of file.artifacts) {
		const bytes = fromBase64(json.files[digest]);
		ensure(bytes && (await digestOf(bytes)) === digest, `the file ${digest} has another digest`);
	}

	file.rows = new Map();
	if (kind === "rank proof") await addRanks(file, json);
	for (const [at, prefix] of (json.prefixes ?? []).entries()) {
		await within(`prefixes[${at}]`, () => addPrefix(file.logs, file.seal?.policy?.caps ?? [], prefix));
	}
	checkLinksAreWhole(file.logs);
	const hasProvenance = checkBelonging(file);
	const hasConfig = [...file.manifests.values()].some(each => each.kind === "Candidate" && each.spec.config);
	const needed = hasProvenance || hasConfig || file.keyEntries.length || json.prefixes || json.policy ? "2" : "1";
	ensure(version === needed, `its format must be ${needed} for what it has`);
	return file;
}

/** Return the one checkpoint that all proofs of a log have, which is opened at its first use. */
async function checkpointOfLog(logs, keysByName, note) {
	const key = keysByName.get(note.split("\n", 1)[0]);
	ensure(key, "its checkpoint is of none of the `logs`");
	if (!logs.has(key)) logs.set(key, { checkpoint: await openCheckpoint(note, key), prefixes: [] });
	const { checkpoint } = logs.get(key);
	ensure(checkpoint.note === note, "its checkpoint differs from that of another entry of its log");
	return checkpoint;
}

async function addEntry(file, entry) {
	const { type, digest } = entry;
	if (type === "manifest") {
		await checkManifest(entry);
		if (!file.manifests.has(digest)) {
			const standing = isRun(entry.subject) ? await standingOf(entry.subject) : {};
			file.manifests.set(digest, { digest, ...entry.subject, ...standing, entries: [] });
		}
		const { entries } = file.manifests.get(digest);
		ensure(!entries.some(each => each.log === entry.log), "the manifest occurs twice from one log");
		entries.push(entry);
	} else if (type === "statement") {
		file.statements.push(await readStatement(entry));
	} else if (type === "seal" && file.kind === "rank proof" && !file.seal) {
		file.seal = await readSeal(entry);
	} else {
		ensure(Object.hasOwn(KEY_ENTRIES, type), `an entry of type ${type} has no place here`);
		await addKeyEntry(file.logs, entry);
		file.keyEntries.push(entry);
	}
}

async function addRanks(file, json) {
	const { seal, claims } = file;
	ensure(seal, "the rank proof has no seal");
	const needsPolicy = seal.rules === "kistore-rules/2";
	ensure("policy" in json === needsPolicy, "a policy goes with a seal of rules 2, and with no other");
	if (needsPolicy) seal.policy = await within("policy", () => readPolicy(json.policy, seal));
	ensure(json.ranks.length === claims.length, "`ranks` must have one item for each claim");
	for (const [at, rows] of json.ranks.entries()) {
		await within(`ranks[${at}]`, () => checkRows(rows, claims[at], seal));
		file.rows.set(claims[at], rows);
	}
}

/** Return a function that finds the statements of some types about a digest, oldest first. */
function indexBySubject(statements) {
	const bySubject = new Map(statements.map(each => [each.subject, []]));
	const order = ({ at, digest }) => `${`${at.slice(0, -1)}:00`.slice(0, 19)}${at.slice(19, -1).replace(/\.?0*$/, "")} ${digest}`;
	for (const each of [...statements].sort((a, b) => byCodePoint(order(a), order(b)))) bySubject.get(each.subject).push(each);
	return (digest, ...types) => (bySubject.get(digest) ?? []).filter(each => types.includes(each.type));
}
