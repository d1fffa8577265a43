// Why an intact file is not trusted, or does not meet the reader's demands (spec/seals.md).

const BEYOND = "after its key was capped or retired, or the file does not show otherwise";

function trustProblems(trust) {
	const { file: { seal, claims }, chains } = trust;
	if (!seal) {
		return claims.filter(claim => !trust.holdings(claim).length).map(({ digest, entries }) => {
			const logs = entries.map(each => each.log);
			const ended = logs.find(key => trust.trusts(key));
			if (ended) return `${digest} was logged by ${nameOf(ended)} ${BEYOND}`;
			return `${digest} is not logged by a key that you gave, but by ${logs.join(", ")}`;
		});
	}
	if (!trust.trusts(seal.log)) return [`the seal is not logged by a key that you gave, but by ${seal.log}`];
	if (!chains.counts(seal)) return [`the seal was logged by ${nameOf(seal.log)} ${BEYOND}`];
	const chain = chains.of(seal.log);
	const sealed = seal.policy?.chains.find(each => each.includes(seal.log)) ?? [];
	const [leftOut] = chain.slice(0, chain.indexOf(seal.log)).filter(key => !sealed.includes(key)).sort(byCodePoint);
	return leftOut ? [`the seal does not continue ${nameOf(leftOut)}, though its signer's log does`] : [];
}

/** Return the sizes that a file covers: those of the seal's inputs, or of the trusted logs. */
function coveredSizes(trust) {
	const { seal, logs } = trust.file;
	const checkpoints = seal ? [...seal.inputs.values()] : [...logs.values()].map(log => log.checkpoint);
	return new Map(checkpoints.filter(({ key }) => seal || trust.trusts(key)).map(({ key, size }) => [key, size]));
}

/** Return the covered log that a demand names by its key or origin. A given key rules out its namesakes. */
function logNamed(trust, name) {
	const known = trust.given.filter(key => nameOf(key) === name);
	const isMeant = key => key === name || (nameOf(key) === name && (!known.length || known.includes(key)));
	return [...coveredSizes(trust).keys()].find(isMeant);
}

/** Return the demands that are not met. `minSizes` has pairs of a name, which may be empty, and a size. */
function unmetDemands(trust, { minSizes, auditedBy }) {
	const { file: { seal }, chains } = trust;
	const sizes = coveredSizes(trust);
	const problems = [];
	const demand = (name, keys, least) => {
		const size = keys.reduce((sum, key) => sum + (sizes.get(key) ?? 0), 0);
		if (size < least) problems.push(`it covers ${withCommas(size)} entries of ${name}, but at least ${withCommas(least)} were demanded`);
	};
	for (const [name, least] of minSizes) {
		if (name) demand(name, [logNamed(trust, name)], least);
		else for (const key of seal ? [seal.log] : sizes.keys()) demand(nameOf(key), chains.of(key), least);
	}
	const missing = auditedBy.filter(key => !auditsOf(trust).some(audit => trust.isAuditBy(key, audit)));
	return [...unique(problems), ...missing.map(key => `the file has no audit of a seal by ${key}`)];
}

const auditsOf = trust => trust.liveAbout(trust.file.seal?.digest, "audit");
