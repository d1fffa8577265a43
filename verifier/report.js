// A verdict as elements of the page. Text is only ever added as text nodes.

function element(tag, ...children) {
	const made = document.createElement(tag);
	for (const child of children.flat()) if (child) made.append(child instanceof Node ? child : safe(child));
	return made;
}

/** Return a list of names and values, without the rows that have no value. */
function fields(rows) {
	const filled = rows.filter(([, value]) => value);
	return element("dl", filled.flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
}

function bullets(heading, items = []) {
	return items.length ? [element("h3", heading), element("ul", items.map(item => element("li", item)))] : [];
}

function report(verdict) {
	const { ok, runs, withdrawn, disputed } = verdict;
	const summary = element("h2", verdict.summary);
	summary.className = !ok ? "refused" : disputed || withdrawn.length || runs.some(run => run.reasons) ? "doubtful" : "accepted";
	return element(
		"div",
		summary,
		bullets("Verification failed", verdict.problems),
		bullets("Notes", verdict.notices),
		ok && bullets("This does not show:", verdict.caveats),
		bullets("This page did not check:", verdict.unchecked),
		verdict.intact && reportContents(verdict),
	);
}

function reportContents({ signers, witnessed, trusted, runs, ranks, seal, others, withdrawn, artifacts, statements }) {
	const standing = ({ key, trusted: isTrusted, trustedThrough }) => {
		if (isTrusted) return trustedThrough ? `trusted through ${trustedThrough}` : "trusted";
		return trusted && seal?.logs.some(log => log.key === key) ? "a log of the seal" : "NOT trusted";
	};
	return [
		element("h3", trusted ? "The file" : "What the file says, on the word of no key that you gave"),
		fields([
			["intact", "every digest, proof and signature in the file holds"],
			...signers.map(each => ["signed by", `${each.key} at size ${withCommas(each.size)} (${standing(each)})`]),
			["cosigned by", witnessed?.witnesses.join(", ")],
			...others.map(({ kind, digest }) => ["claims", `the ${kind} ${digest}`]),
			...withdrawn.map(({ name, digest }) => ["WITHDRAWN", `${name ?? ""} ${digest}`]),
			...artifacts.map(digest => ["encloses", digest]),
		]),
		...runs.flatMap((run, at) => [element("h3", `run ${quoted(run.title || run.name)}`), fields(runFields(run, ranks[at]))]),
		...(seal ? [element("h3", `seal ${seal.digest}`), fields(sealFields(seal))] : []),
		...statements.flatMap(({ type, subject, authorName, effect, digest, at, says }) => [
			element("h3", `${type} of ${short(subject)} by ${authorName}: ${effect}`),
			fields([["digest", digest], ["at", at], ...Object.entries(says).map(([name, value]) => [name, String(value)])]),
		]),
	];
}

function runFields(run, rank) {
	const value = run.value !== null && formatValue(run.value, run.unit);
	const namer = run.implementationLabelledBy;
	return [
		["NOT RANKED", run.reasons?.join(", ")],
		["DISPUTED", run.disputed && `${counted(run.unheeded.length, "correction")} below without effect for you`],
		["sealed at", rank && rankInWords(rank)],
		["leader", rank && `${rank.leader === run.digest ? "this run" : rank.leader}, with ${formatValue(rank.leaderValue, rank.unit)}`],
		["result", [value, run.statistic, run.status].filter(Boolean).join(" · ")],
		["implementation", run.implementation],
		["as named by", namer !== run.labelledBy && namer],
		["workload", run.workload],
		["hardware", run.hardware],
		["authors", run.authors.join(", ")],
		["observed", run.observedAt],
		["logged", run.loggedAt && `${run.loggedAt}, by its log's own clock`],
		["witnessed", run.witnessedAt && `no later than ${run.witnessedAt}`],
		["digest", run.digest],
		["group", run.group],
		["credited to", rank?.evidence && run.labelledBy],
		["ALSO LOGGED by", rank?.alsoLoggedBy.join(", ")],
		["logged by", run.loggedBy.join(", ") || (!rank?.evidence && "no key that you trust")],
		["reproduced by", run.reproducedBy.join(", ") || "no runner that you trust"],
		["evidence", run.evidence],
	];
}

function sealFields({ key, index, logs, rules, maintainers, policy, auditedBy }) {
	const rows = (name, values = []) => values.map(value => [name, value]);
	const sizes = parts => parts.map(part => `${nameOf(part.key)} at ${withCommas(part.size)}`).join(", ");
	const ending = cap => `${cap.key}; ${sizes(cap.frontier ?? [cap]) || "nothing by it counts"}`;
	const isContinued = end => policy.chains.some(chain => chain.slice(0, -1).includes(end.key));
	return [
		["signed by", `${key}, as entry ${withCommas(index)}`],
		...rows("covers", logs.map(log => `${counted(log.size, "entry", "entries")} of ${log.key}`)),
		["rules", rules],
		...rows("maintainer", maintainers.length ? maintainers : ["nobody"]),
		...rows("runner", policy?.runners.map(each => `${each.key}${each.operator && `, of ${each.operator}`}, within ${policy.tolerance}`)),
		["switch", policy?.rerunsApart && "reruns apart: a runner's rerun takes no place of its own"],
		["switch", policy?.tiesOff && "ties off: only equal values share a rank"],
		...rows("DROPPED log", policy?.dropped.logs),
		...rows("DROPPED maintainer", policy?.dropped.maintainers),
		...rows("chain", policy?.chains.map(chain => chain.map(nameOf).join(" → "))),
		...rows("CAPPED", policy?.caps.map(ending)),
		...rows("CUT OFF by a recovery", policy?.ended.filter(end => end.byRecovery).map(ending)),
		...rows("RETIRED, not continued", policy?.ended.filter(end => !end.byRecovery && !isContinued(end)).map(ending)),
		...rows("audited by", auditedBy.length ? auditedBy : ["nobody"]),
	];
}
