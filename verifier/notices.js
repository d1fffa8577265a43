// What a reader should know besides the outcome: notices, caveats, and what was not checked.

function noticesOf(trust, { minSizes, auditedBy }) {
	const { file, given } = trust;
	const { seal } = file;
	const notices = [];
	for (const key of unique([...file.logs.keys(), ...(seal?.inputs.keys() ?? [])])) {
		const isNamesake = !given.includes(key) && given.some(each => nameOf(each) === nameOf(key));
		if (isNamesake) notices.push(`the file has the log ${key}, which has only the name of a key that you gave`);
	}
	const beyond = file.statements.filter(each => !trust.chains.counts(each)).length;
	if (beyond) notices.push(`statements in the file that lie beyond a key's cap or retirement: ${withCommas(beyond)}`);
	if (!seal) return notices;

	for (const { author, held } of auditsOf(trust)) {
		if (!auditedBy.some(key => trust.isAuditBy(key, { author }))) continue;
		for (const { key, size } of seal.inputs.values()) {
			const claim = `the auditor ${nameOf(author)} held ${withCommas(held[key])} entries of ${nameOf(key)}`;
			if (held[key] > size && key !== seal.log) notices.push(`${claim}, and the seal covers only ${withCommas(size)}`);
		}
	}
	for (const [name] of minSizes) {
		const key = logNamed(trust, name);
		if (key && key !== name && !trust.trusts(key)) notices.push(`--min-size took ${key} for ${name}; to be sure of it, pass its --key`);
	}
	return [...notices, ...file.claims.flatMap(claim => noticesOfRank(trust, claim))];
}

function noticesOfRank(trust, claim) {
	const { seal, rows } = trust.file;
	const name = claim.digest.slice(0, 19);
	const overruled = trust.overruled.filter(each => each.subject === claim.digest);
	const notices = overruled.map(
		({ type }) => `the file has a ${type} of ${name}, but the seal covers it and still ranks the run: it was cancelled, or overruled`,
	);
	const own = evidenceOf(trust, claim).level;
	const theirs = rows.get(claim).run.evidence;
	if (!seal.policy) {
		const shown = shownEntry(trust, claim);
		if (!shown) notices.push(`no name is shown for ${name}: a seal of rules 1 does not say whose label it had`);
		else if (!isCovered(seal, shown)) notices.push(`the seal does not cover the entry of ${nameOf(shown.log)} that names ${name}`);
	} else if (LEVELS.indexOf(own) > LEVELS.indexOf(theirs)) {
		const why = "what would raise it was cancelled, came later, or does not count for the seal's signer";
		notices.push(`the file makes ${name} look ${own}, but the seal has it as ${theirs}: ${why}`);
	} else if (own !== theirs && !trust.adopted) {
		notices.push(`the seal has ${name} as ${theirs}; with --authority, you take its word for that`);
	}
	return notices;
}

function caveatsOf({ file: { seal }, given, chains }) {
	const caveats = seal
		? [
				"that any measurement was made honestly",
				"anything about entries after these sizes, or about other logs",
				"that the seal is true: that rests on its signer, and on the auditors whom you trust",
			]
		: [
				"that the measurement was made honestly",
				"that nothing faster was logged",
				"that no correction exists, earlier or later: whoever made it chose what to include",
			];
	if (seal && !seal.policy) {
		caveats.push(
			"who gets the credit, the evidence level, or whether logs or maintainers were dropped: " +
				"a seal of rules 1 fixes none of them, and cancellations may be missing",
		);
	}
	if (given.some(key => chains.retired.includes(key))) {
		caveats.push("that there was no later recovery: a key that you gave is retired, and whoever stole it could show you other successors");
	}
	return caveats;
}

/** Return what `kistore verify` can check in this file, and this call has not. */
function uncheckedIn(file, witnesses, dates) {
	const isCosigned = checkpointsIn(file).some(each => each.lines.some(line => !isLineOf(line, each.key)));
	return [
		"whether a log has forked, or a key was capped since: that takes a store which follows the log",
		...(isCosigned && !dates ? [`the file's cosignatures${witnesses ? "" : ", since you named no witnesses"}`] : []),
		...(dates?.unchecked ?? []).map(name => `the cosignature of ${name}, which does not count: this browser lacks ML-DSA`),
	];
}
