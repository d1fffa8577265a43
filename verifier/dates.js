// When witnesses had seen a file's claims and seal (spec/witnesses.md, "Verifying a file").

/** Return the earliest of some quorums. One that was never met is the latest. */
const earliest = quorums => quorums.reduce((a, b) => (b.time < a.time ? b : a));
const isUnmet = quorum => quorum.time === Infinity;

/** Return the quorums that date the file and each claim, or else a problem; and the unchecked witnesses. */
async function datesOf(trust, policy) {
	const { file } = trust;
	const quorums = await Promise.all(checkpointsIn(file).map(each => quorumOf(policy, each)));
	const unchecked = unique(quorums.flatMap(each => each.unchecked));
	const [forged] = quorums.flatMap(each => each.forged);
	if (forged) return { unchecked, problem: `the cosignature of ${quoted(forged)} is false` };

	const dateOf = entry => dateOfEntry(trust, quorums, entry);
	const ofSeal = file.seal ? [dateOf(file.seal)] : [];
	const ofClaim = claim => earliest([...ofSeal, ...trust.holdings(claim).map(dateOf)]);
	const needed = file.seal ? ofSeal : file.claims.map(ofClaim);
	const ofFile = needed.reduce((a, b) => (b.time > a.time ? b : a));
	if (!isUnmet(ofFile)) return { unchecked, ofFile, ofClaims: new Map(file.claims.map(each => [each, ofClaim(each)])) };
	const { checkpoint: { key, size }, witnesses } = ofFile;
	const absent = policy.witnesses.map(each => each.label).filter(each => !witnesses.includes(each));
	return { unchecked, problem: `no quorum of witnesses has cosigned ${nameOf(key)} at size ${size}: it lacks ${absent.join(", ")}` };
}

/** Return the quorum that dates an entry, or an unmet one that keeps it from being dated. */
function dateOfEntry({ file, chains }, quorums, { log, index }) {
	const witnessed = (key, at) => earliest(quorums.filter(({ checkpoint }) => checkpoint.key === key && checkpoint.size > at));
	const isRecovered = key => chains.ends.get(key)?.byRecovery;
	const ofKeys = file.keyEntries
		.filter(each => chains.of(log).includes(each.log) && (!isRecovered(each.log) || each.type === "recovery-key"))
		.map(each => witnessed(each.log, each.index));
	const own = witnessed(log, index);
	const heir = isRecovered(log) && isUnmet(own) && chains.from(log).find(key => !isRecovered(key));
	return ofKeys.find(isUnmet) ?? (heir ? witnessed(heir, 0) : own);
}

/** Return the checkpoints of a file's entries, and then those of its prefixes. */
function checkpointsIn({ logs }) {
	const trees = [...logs.values(), ...[...logs.values()].flatMap(log => log.prefixes)];
	return trees.map(each => each.checkpoint).filter(Boolean);
}
