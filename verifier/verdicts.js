// The verdict on a file. Fields that `kistore verify --json` also has mean the same here.

/** Return the verdict on a file's bytes, under the options from `parseOptions`. */
async function verifyFile(bytes, options) {
	let file;
	try {
		file = await readReceipt(parseFile(bytes));
	} catch (error) {
		if (!(error instanceof Refusal)) throw error;
		return refusedVerdict(error.message);
	}
	const trust = new Trust(file, options);
	const problems = trustProblems(trust);
	const trusted = !problems.length;
	problems.push(...unmetDemands(trust, options));
	const dates = trusted && options.witnesses ? await datesOf(trust, options.witnesses) : null;
	if (dates?.problem) problems.push(dates.problem);
	const quorum = dates?.ofFile;
	const upstream = file.claims.flatMap(claim => upstreamOf(claim, file.manifests));
	const withdrawn = unique([...file.claims, ...upstream]).filter(each => trust.correctionsOf(each).length);
	const reruns = file.claims.flatMap(claim => rerunsOf(claim, file, trust));
	const shown = historyOf(trust, [...file.claims, ...reruns, ...upstream]);
	const verdict = {
		...{ ok: !problems.length, intact: true, trusted, problems, kind: file.kind },
		signers: [...file.logs.values()].map(log => describeSigner(trust, log.checkpoint)),
		claims: file.claims.map(claim => claim.digest),
		runs: file.claims.filter(isRun).map(run => describeRun(trust, run, dates?.ofClaims?.get(run))),
		others: file.claims.filter(claim => !isRun(claim)).map(({ kind, digest }) => ({ kind, digest })),
		withdrawn: withdrawn.map(each => ({ digest: each.digest, name: titleOf(shownEntry(trust, each, file.rows.get(each)?.run.credit)) })),
		artifacts: file.artifacts,
		ranks: [...file.rows].map(([claim, rows]) => describeRank(claim, rows)),
		seal: file.seal && describeSeal(trust),
		statements: shown.map(each => ({ ...each, authorName: trust.nameOf(each.author), effect: effectOf(trust, each) })),
		witnessed: quorum ? { at: formatTime(quorum.time), witnesses: quorum.witnesses, listed: options.witnesses.witnesses.length } : null,
		notices: unique(noticesOf(trust, options)),
		caveats: caveatsOf(trust),
		unchecked: uncheckedIn(file, options.witnesses, dates),
	};
	const isContested = each => !isRun(each) && trust.liveAbout(each.digest, ...CORRECTIONS).length;
	verdict.disputed = [...file.claims, ...upstream].some(isContested) || verdict.runs.some(run => run.disputed);
	return { ...verdict, summary: summarize(verdict) };
}

function refusedVerdict(problem) {
	const summary = "This file is refused: it is not intact, or not of a kind that this page reads.";
	return { ok: false, intact: false, trusted: false, summary, problems: [problem] };
}

function describeSigner(trust, { key, size }) {
	const through = trust.given.includes(key) ? null : trust.chains.of(key).find(each => trust.given.includes(each));
	return { key, size, trusted: trust.trusts(key), trustedThrough: through ?? null };
}

function describeSeal(trust) {
	const { digest, log, index, rules, inputs, maintainers, policy } = trust.file.seal;
	const logs = [...inputs.values()].map(({ key, size }) => ({ key, size }));
	const auditedBy = unique(auditsOf(trust).map(audit => audit.author));
	return { digest, key: log, index, rules, logs, maintainers, policy, auditedBy };
}
