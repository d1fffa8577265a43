// The sentence with which the verdict on an intact file begins.

function summarize(verdict) {
	const { kind, runs, ranks, seal, signers, claims, witnessed } = verdict;
	if (!verdict.trusted) return `This ${kind} is intact, but proves nothing: no key that you gave covers it.`;
	if (!verdict.ok) return `This ${kind} is refused: ${verdict.problems[0]}.`;
	const signerInWords = key => {
		const through = signers.find(each => each.key === key)?.trustedThrough;
		return through ? `${nameOf(through)} (under its key ${nameOf(key)})` : nameOf(key);
	};
	const end = `${witnessed ? `; ${witnessedInWords(witnessed)}` : ""}${correctionsInWords(verdict)}.`;
	if (seal) {
		const subject = runs.length > 1 ? `the ranks of ${counted(runs.length, "run")}` : `${runInWords(runs[0])} at ${rankInWords(ranks[0])}`;
		return `${signerInWords(seal.key)} sealed ${subject}${rivalsInWords(verdict)}${exclusionsInWords(seal.policy)}${end}`;
	}
	let keys = signers.filter(each => each.trusted && !each.trustedThrough).map(each => each.key);
	let subject = claims.length > 1 ? counted(claims.length, "manifest") : "this manifest";
	if (claims.length === 1 && runs.length) [keys, subject] = [runs[0].loggedBy, runInWords(runs[0])];
	return `${firstFew(keys.map(signerInWords))} logged ${subject}${end}`;
}

function runInWords({ title, name, value, unit, status }) {
	const parts = [value !== null && formatValue(value, unit), (value === null || !["passed", "valid"].includes(status)) && status];
	return `the run ${quoted(title || name)} (${parts.filter(Boolean).join(", ")})`;
}

function rankInWords({ rank, runs, removed, reruns, value, leaderValue, unit }) {
	const how = rank === 1 ? "tied only by overlapping intervals with" : "behind";
	const parts = [
		`rank ${withCommas(rank)} among ${counted(runs, "eligible run")}`,
		removed && `${withCommas(removed)} more removed by corrections`,
		reruns && `${withCommas(reruns)} more set apart as reruns`,
		value !== leaderValue && `${how} a best of ${formatValue(leaderValue, unit)}`,
	];
	return parts.filter(Boolean).join(", ");
}

function rivalsInWords({ ranks, runs }) {
	const others = firstFew(ranks.flatMap(rank => rank.alsoLoggedBy).map(nameOf));
	if (!others) return "";
	if (runs.length > 1) return `, some of which were logged by ${others} too`;
	return `, credited to ${nameOf(runs[0].labelledBy)} though logged by ${others} too`;
}

function exclusionsInWords(policy) {
	if (!policy) return "";
	const { caps, ended, dropped } = policy;
	const capped = firstFew(caps.map(each => nameOf(each.key)));
	const cutOff = firstFew(ended.filter(each => each.byRecovery).map(each => nameOf(each.key)));
	const done = [
		dropped.logs.length + dropped.maintainers.length && "dropping logs or maintainers that it had named before",
		capped && `capping ${capped}`,
		cutOff && `a recovery cut off ${cutOff}`,
	].filter(Boolean);
	return done.length ? `, after ${done.join(" and after ")}` : "";
}

function witnessedInWords({ at, witnesses, listed }) {
	return `${at ? `logged no later than ${at}, ` : ""}seen by ${witnesses.length} of ${listed} witnesses`;
}

function correctionsInWords({ claims, withdrawn, disputed }) {
	const [which, rests] = claims.length === 1 ? ["it", "it rests"] : ["some", "some rest"];
	const but = "; but the file shows";
	if (withdrawn.some(each => claims.includes(each.digest))) return `${but} ${which} as withdrawn`;
	if (withdrawn.length) return `${but} that ${rests} on something withdrawn`;
	return disputed ? `${but} ${which} as disputed` : "";
}
