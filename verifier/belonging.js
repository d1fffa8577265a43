// What a file may have besides its claims (spec/receipts.md, "Checking").

const ABOUT_RUNS = ["attestation", "report", "rerun", ...CORRECTIONS];

/** Return the statements of some types about some subjects, each followed by its cancellations. */
function historyOf({ statementsAbout }, subjects, types = ABOUT_RUNS) {
	return unique(subjects)
		.flatMap(each => statementsAbout(each.digest, ...types))
		.flatMap(each => [each, ...statementsAbout(each.digest, "cancellation")]);
}

/** Return the distinct runs in a file that are named as reruns of a claim, and do repeat it. */
function rerunsOf(claim, { manifests }, { statementsAbout }) {
	const named = statementsAbout(claim.digest, "rerun").map(each => manifests.get(each.says.run));
	return unique(named).filter(each => isRun(claim) && isRepeatOf(claim, each));
}

/** Refuse a file with something that belongs to no claim. Return whether any does only by provenance. */
function checkBelonging(file) {
	const { claims, manifests, seal } = file;
	const about = (subjects, types) => historyOf(file, subjects, types);
	const without = (digests, ...parts) => {
		const belonging = new Set(parts.flat().map(each => each.digest));
		return digests.filter(digest => !belonging.has(digest));
	};
	const reached = claims.flatMap(claim => reachedFrom(claim, manifests));
	const reruns = claims.flatMap(claim => rerunsOf(claim, file, file));
	const others = without(
		[...manifests.keys(), ...file.statements.map(each => each.digest)],
		reached, reruns, about(claims.filter(isRun), ABOUT_RUNS), about(reruns, CORRECTIONS), about(seal ? [seal] : [], ["audit"]),
	);
	const upstream = claims.flatMap(claim => upstreamOf(claim, manifests));
	const named = new Set(reached.flatMap(each => (isUsers(each) ? stringsIn(each.spec) : artifactsOf(each))));
	const [stray] = [
		...without(others, upstream, about(upstream.filter(isClaimable), CORRECTIONS), about(claims, ABOUT_RUNS)),
		...file.artifacts.filter(digest => !named.has(digest)),
	];
	ensure(!stray, `${stray} belongs to none of the claims`);
	return others.length > 0;
}
