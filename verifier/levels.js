// The evidence level that a file gives a run (spec/rules.md).

/** Return why a live rerun statement does not count, or null if it does. */
function flawOfRerun(trust, { author, subject, says }) {
	const [claim, rerun] = [subject, says.run].map(digest => trust.file.manifests.get(digest));
	const itIs = what => `the run that it names ${what}`;
	const untrusted = "its author is not a trusted runner";
	if (!isRun(claim)) return untrusted;
	if (!isRun(rerun)) return itIs("is not held");
	const reasons = trust.reasonsOf(rerun).join(", ");
	if (reasons) return itIs(`does not rank (${reasons})`);
	if (rerun.group !== claim.group) return itIs("is in another group");
	if (!isRepeatOf(claim, rerun)) return itIs("is of another implementation");
	if (claim.reasons.length) return "the claim has no result to reproduce";
	const tolerance = trust.adopted?.tolerance ?? "5%";
	const isWorse = (cost, at) =>
		(scaled(rerun.costs[at]) - scaled(cost)) * scaled(100) > scaled(Math.abs(cost)) * scaled(parseFloat(tolerance));
	if (claim.costs.some(isWorse)) return itIs(`is more than ${tolerance} worse`);
	return trust.runnerOf(author) ? null : untrusted;
}

/** Return a number's canonical decimal value times 10^400, which is whole for any double. */
function scaled(number) {
	const [, whole, fraction = "", exponent] = /^(-?\d)(?:\.(\d+))?e(.+)$/.exec(number.toExponential());
	return BigInt(whole + fraction) * 10n ** BigInt(400 + Number(exponent) - fraction.length);
}

/** Return a run's level under the reader's policy, and the rerun statements that count. */
function evidenceOf(trust, run) {
	const reruns = trust.liveAbout(run.digest, "rerun").filter(each => !flawOfRerun(trust, each));
	const operatorOf = each => trust.runnerOf(each.author).operator.toUpperCase().toLowerCase();
	const operated = reruns.filter(operatorOf);
	const isVaried = read => unique(operated.map(read)).length > 1;
	if (isVaried(operatorOf) && isVaried(each => each.says.run)) return { level: "replicated", reruns };
	if (reruns.length) return { level: "verified", reruns };
	const linked = linkedTo(run, trust.file.manifests);
	const { source, projectRevision, sources = {} } = linked.implementation?.spec ?? {};
	const hasSource = source || projectRevision?.repository || Object.keys(sources).length;
	const isReproducible = Object.keys(linked).length === 4 && hasSource && artifactsOf(run).length;
	return { level: isReproducible ? "reproducible" : "reported", reruns };
}
