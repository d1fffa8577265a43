// What a verdict shows of a file's runs and statements (spec/seals.md, "What a verdict may show").

/** Return the entry whose label may be shown. `credit` is undefined where no seal fixes one. */
function shownEntry(trust, manifest, credit) {
	if (!manifest) return undefined;
	if (credit !== undefined) return creditedEntry(manifest, credit);
	const { seal, claims } = trust.file;
	// Where nothing is trusted, the verdict says so, and any label will do.
	const isAllUntrusted = !seal && claims.every(claim => !trust.holdings(claim).length);
	return trust.holdings(manifest)[0] ?? (isAllUntrusted ? manifest.entries[0] : undefined);
}

function describeRun(trust, run, date) {
	const { digest, kind, spec, group, primary } = run;
	const { topology } = spec;
	const { seal, manifests } = trust.file;
	const rows = trust.file.rows.get(run);
	const linked = linkedTo(run, manifests);
	const own = shownEntry(trust, run, rows?.run.credit);
	const implementation = shownEntry(trust, linked.implementation, rows?.run.implementationCredit);
	const workload = shownEntry(trust, linked.workload, rows?.group.workloadCredit);
	// Any log can hold another's implementation, and name its own people as the authors.
	const isOwnName = kind === "BenchmarkRun" && (!own || trust.isIn([implementation?.log], own.log));
	const authors = [own, isOwnName ? implementation : null].map(entry => entry?.about.metadata.authors).find(each => each?.length);
	const { level, reruns } = evidenceOf(trust, run);
	const sealedLevel = rows?.run.evidence ?? level;
	const isSealsLower = LEVELS.indexOf(sealedLevel) < LEVELS.indexOf(level);
	const reasons = trust.reasonsOf(run);
	const unheeded = unheededAbout(trust, run);
	// A sealed policy tells who has a say. Otherwise anyone could put a blemish on a rival's proof.
	const hasASay = ({ author }) => !seal?.policy || author === own?.log || seal.maintainers.includes(author);
	return {
		...{ digest, kind, group, status: spec.status, observedAt: spec.observedAt },
		name: own?.about.metadata.name ?? digest.slice(0, 19),
		title: own?.about.metadata.title || null,
		statistic: primary?.statistic ?? null,
		value: primary?.value ?? null,
		unit: primary?.unit ?? null,
		implementation: titleOf(implementation),
		workload: titleOf(workload),
		hardware: topology
			? `${BigInt(topology.acceleratorsPerNode) * BigInt(topology.nodeCount)}× ${topology.acceleratorModel}`
			: (linked.environment?.spec.hardware.product ?? null),
		authors: (authors ?? []).map(each => each.name || each.github).filter(Boolean),
		loggedBy: trust.holdings(run).map(each => each.log),
		labelledBy: own?.log ?? null,
		loggedAt: own?.at ?? null,
		implementationLabelledBy: implementation?.log ?? null,
		witnessedAt: date ? formatTime(date.time) : null,
		reproducedBy: isSealsLower ? [] : unique(reruns.map(each => trust.nameOf(each.author))),
		evidence: isSealsLower || trust.adopted ? sealedLevel : level,
		reasons: reasons.length ? reasons : null,
		unheeded: unheeded.map(each => each.digest),
		disputed: unheeded.some(hasASay),
	};
}

/** Return the corrections and cancellations around a run that have no effect, but for its provenance. */
function unheededAbout(trust, run) {
	const upstream = upstreamOf(run, trust.file.manifests);
	const provenance = historyOf(trust, upstream, CORRECTIONS);
	return historyOf(trust, [run, ...rerunsOf(run, trust.file, trust), ...upstream])
		.filter(each => !provenance.includes(each) && effectOf(trust, each).startsWith("changes nothing"));
}

const titleOf = entry => entry?.about.metadata.title || entry?.about.metadata.name || null;

function describeRank(claim, { group, run, leader }) {
	return {
		...{ digest: claim.digest, rank: run.rank, value: run.value, unit: claim.primary.unit },
		...{ group: group.group, runs: group.runs, removed: group.removed, reruns: group.reruns ?? 0 },
		...{ leader: leader.digest, leaderValue: leader.value },
		...{ evidence: run.evidence ?? null, alsoLoggedBy: run.alsoLoggedBy ?? [] },
	};
}

/** Return what a statement does under the reader's policy, in words. */
function effectOf(trust, statement) {
	const { type, subject, author } = statement;
	const cancellation = trust.cancellationOf(statement);
	if (cancellation) return `cancelled by ${trust.nameOf(cancellation.author)}`;
	if (type === "rerun") {
		const flaw = flawOfRerun(trust, statement);
		if (flaw) return `does not count: ${flaw}`;
		return `counts as a rerun${trust.adopted.rerunsApart ? `, so ${short(statement.says.run)} takes no place of its own` : ""}`;
	}
	if (type === "cancellation") {
		const target = trust.file.statements.find(each => each.digest === subject);
		if (trust.canCancel(author, target)) return `cancels the ${target.type} ${subject}`;
		return "changes nothing: only the author or a maintainer can cancel";
	}
	if (!CORRECTIONS.includes(type)) return "shown, and changes no rank or level";
	const run = trust.file.manifests.get(subject);
	if (trust.correctionsOf(run).includes(statement)) return isRun(run) ? "removes the run from its ranking" : `withdraws the ${run.kind}`;
	const holders = trust.holders(run);
	if (!trust.isIn(holders, author)) return "changes nothing: its author is not a maintainer, and has no log here with the run";
	const authors = trust.liveAbout(subject, ...CORRECTIONS).map(each => each.author);
	const upholding = holders.filter(key => !trust.isIn(authors, key));
	return `changes nothing: the run is upheld by ${upholding.map(key => trust.nameOf(key)).join(", ")}`;
}
