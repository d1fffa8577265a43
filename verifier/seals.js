// A seal and its policy, as a rank proof has them (spec/seals.md).

/** Return the shape of a list that is sorted by the key that `keyOf` gives, with none twice. */
function sortedList(item, least = 0, keyOf = each => each.key ?? each) {
	const isAfterLast = (key, at, keys) => at === 0 || byCodePoint(keys[at - 1], key) < 0;
	const isSorted = items => items.map(keyOf).every(isAfterLast);
	return all(list(item, least), rule(isSorted, "sorted, with no key twice"));
}

const KEYS = sortedList(KEY);
const SEAL = object({
	rules: oneOf("kistore-rules/1", "kistore-rules/2"),
	logs: sortedList(object({ key: KEY, checkpoint: TEXT })),
	maintainers: KEYS,
	groups: COUNT,
	root: HASH,
});
const FRONTIER = sortedList(object({ key: KEY, size: POSITIVE, root: HASH }));
const POLICY = object(
	{
		logs: list(KEY),
		maintainers: KEYS,
		runners: sortedList(object({ key: KEY, operator: TEXT })),
		tolerance: matching(/^(0|[1-9]\d?)(\.\d{0,5}[1-9])?%$/),
		rerunsApart: BOOLEAN,
		tiesOff: BOOLEAN,
		dropped: object({ logs: KEYS, maintainers: KEYS }),
	},
	{
		caps: sortedList(object({ key: KEY, frontier: FRONTIER }), 1),
		recoveryKeys: sortedList(object({ key: KEY, recoveryKey: KEY }), 1),
		chains: all(
			sortedList(list(KEY, 2), 1, chain => chain[0]),
			rule(chains => areDistinct(chains.flat()), "chains with no key twice"),
		),
		ended: sortedList(object({ key: KEY, size: COUNT, byRecovery: BOOLEAN }), 1),
	},
);

/** Return the seal of an entry, with its `inputs` as a map from keys to checkpoints. */
async function readSeal({ subject, about, digest, log, index }) {
	await fit(subject, SEAL, "subject");
	await fit(about, NULL, "about");
	checkLimits(subject, "seal", 2 ** 22);
	ensure(areDistinct(subject.logs.map(input => nameOf(input.key))), "two inputs have one name");
	const inputs = new Map();
	for (const { key, checkpoint } of subject.logs) inputs.set(key, await openCheckpoint(checkpoint, key));
	ensure(inputs.get(log)?.size === index, "the seal does not cover its own log up to itself");
	return { ...subject, digest, log, index, inputs, policy: null };
}

/** Return the policy of a seal of rules 2, with the lists that it may leave out filled in. */
async function readPolicy(item, seal) {
	const own = seal.inputs.get(seal.log);
	const { type, subject, about, index } = await readEntry(item, note => {
		ensure(note === own.note, "its checkpoint is not the one in the seal");
		return own;
	});
	const isInPlace = type === "policy" && about === null && index === seal.index - 1;
	ensure(isInPlace, "it is not the policy just before the seal");
	await fit(subject, POLICY, "subject");
	checkLimits(subject, "policy", 2 ** 22);
	const sorted = keys => canonical([...keys].sort());
	ensure(sorted(subject.logs) === sorted(seal.inputs.keys()), "its logs are not the seal's");
	ensure(sorted(subject.maintainers) === sorted(seal.maintainers), "its maintainers are not the seal's");
	const policy = { caps: [], recoveryKeys: [], chains: [], ended: [], ...subject };
	const endsSigner = [...policy.caps, ...policy.ended].some(each => each.key === seal.log);
	ensure(!endsSigner, "it caps or ends the key of its own signer");
	return policy;
}

/** Return whether an entry lies within the seal's inputs. */
const isCovered = (seal, entry) => entry.index < (seal.inputs.get(entry.log)?.size ?? 0);
