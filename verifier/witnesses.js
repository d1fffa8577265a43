// A policy on witnesses, and the quorum that it finds on a checkpoint (spec/witnesses.md).

const WITNESS_KEY_SIZES = { 4: 32, 6: 1312 };

/** Return a policy's `logs`, `witnesses` and `quorum`. A group has a `threshold` and `members`. */
async function parseWitnessPolicy(policyText) {
	const policy = { logs: [], witnesses: [], quorum: null };
	const defined = new Map([["none", { threshold: 0, members: [] }]]);
	const grouped = new Set(["none"]);
	const define = (name, value) => {
		ensure(!defined.has(name), `the name ${quoted(name)} is taken`);
		defined.set(name, value);
	};
	const readLine = async (word, first, second, ...rest) => {
		if (word === "log" && first && !rest.length) {
			await parseKey(first);
			policy.logs.push(first);
		} else if (word === "witness" && second && rest.length <= 1) {
			const witness = { ...(await parseKey(second, WITNESS_KEY_SIZES)), key: second, label: first };
			const isRepeated = policy.witnesses.some(each => hex(each.publicKey) === hex(witness.publicKey));
			ensure(!isRepeated, "this public key occurs twice");
			ensure(utf8(witness.name).length <= 255, "the key's name is over 255 bytes");
			ensure(policy.witnesses.push(witness) <= 64, "there are over 64 witnesses");
			define(first, witness);
		} else if (word === "group" && rest.length) {
			const members = rest.map(name => {
				ensure(defined.has(name) && !grouped.has(name), `${quoted(name)} is undefined, or in a group already`);
				grouped.add(name);
				return defined.get(name);
			});
			const threshold = /^\d+$/.test(second) ? Number(second) : { any: 1, all: rest.length }[second];
			ensure(threshold >= 1 && threshold <= rest.length, `expected any, all, or 1 to ${rest.length}`);
			define(first, { threshold, members });
		} else {
			const isQuorum = word === "quorum" && defined.has(first) && !second && !policy.quorum;
			ensure(isQuorum, "expected a log, a witness, a group, or one quorum with a name from above");
			policy.quorum = defined.get(first);
		}
	};
	for (const [at, line] of policyText.split(/\r\n?|\n/).entries()) {
		const parts = line.trim().split(/[ \t]+/);
		if (parts[0] && parts[0][0] !== "#") await within(`line ${at + 1}`, () => readLine(...parts));
	}
	ensure(policy.quorum, "there is no quorum line");
	return policy;
}

/** Return the time of a true cosignature, false for a false one, or null if it cannot be checked. */
async function checkCosignature(witness, line, checkpoint) {
	if (line.signature.length <= 8) return false;
	const time = new DataView(line.signature.buffer).getBigInt64(0);
	if (time <= 0n) return false;
	const eightBytes = number => new Uint8Array(BigUint64Array.of(BigInt(number)).buffer).reverse();
	const sized = name => concat([utf8(name).length], name);
	const { key, size, root, body } = checkpoint;
	const subtree = [sized(nameOf(key)), eightBytes(0), eightBytes(size), fromBase64(root)];
	const [algorithm, message] =
		witness.type === 4
			? ["Ed25519", concat(`cosignature/v1\ntime ${time}\n`, body)]
			: ["ML-DSA-44", concat("subtree/v1\n\0", sized(witness.name), eightBytes(time), ...subtree)];
	return (await checkSignature(algorithm, witness.publicKey, line.signature.slice(8), message)) && Number(time);
}

/** Return the time at which a witness or group was met: Infinity if never, and 0 for `none`. */
function timeMet(member, times) {
	if (!member.members) return times.get(member) ?? Infinity;
	return member.members.map(each => timeMet(each, times)).sort((a, b) => a - b)[member.threshold - 1] ?? 0;
}

/** Return the time of a checkpoint's quorum, and the witnesses with true, false and unchecked lines. */
async function quorumOf(policy, checkpoint) {
	const times = new Map();
	const found = { checkpoint, forged: [], unchecked: [] };
	for (const witness of policy.witnesses) {
		for (const line of checkpoint.lines.filter(each => isLineOf(each, witness.key))) {
			const time = await checkCosignature(witness, line, checkpoint);
			if (time) times.set(witness, Math.min(time, times.get(witness) ?? time));
			else if (time === null) found.unchecked.push(witness.label);
			else found.forged.push(witness.name);
		}
	}
	const witnesses = [...times.keys()].map(witness => witness.label);
	return { ...found, witnesses, time: timeMet(policy.quorum, times) };
}
