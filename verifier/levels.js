// The evidence level that a file gives a run (spec/rules.md).

/** Return why a live rerun statement does not count, or null if it does.

Only an authority's policy has runners here, so the claim is a benchmark run with a rank.
*/
function flawOfRerun(trust, { author, subject, says }) {
  if (!trust.runnerOf(author)) return "its author is not a trusted runner";
  const [claim, rerun] = [subject, says.run].map((digest) => trust.file.manifests.get(digest));
  if (!isRepeatOf(claim, rerun)) return "the file has no such rerun";
  if (trust.reasonsOf(rerun).length) return "the rerun is not eligible";
  const { tolerance } = trust.adopted;
  const sign = costSign(claim.primary.unit);
  const [claimed, measured] = [claim, rerun].map((run) => scaled(sign * run.primary.value));
  const allowed = (claimed < 0n ? -claimed : claimed) * scaled(parseFloat(tolerance));
  return (measured - claimed) * scaled(100) > allowed ? `it is worse by over ${tolerance}` : null;
}

/** Return a number's canonical decimal value times 10^400, which is whole for any double. */
function scaled(number) {
  const [, whole, fraction = "", exponent] = /^(-?\d)(?:\.(\d+))?e(.+)$/.exec(number.toExponential());
  return BigInt(whole + fraction) * 10n ** BigInt(400 + Number(exponent) - fraction.length);
}

/** Return a run's level under the reader's policy, and the rerun statements that count. */
function evidenceOf(trust, run) {
  const reruns = trust.liveAbout(run.digest, "rerun").filter((each) => !flawOfRerun(trust, each));
  const operatorOf = (each) => trust.runnerOf(each.author).operator.toUpperCase().toLowerCase();
  const operated = reruns.filter(operatorOf);
  const isVaried = (read) => unique(operated.map(read)).length > 1;
  if (isVaried(operatorOf) && isVaried((each) => each.says.run)) return { level: "replicated", reruns };
  if (reruns.length) return { level: "verified", reruns };
  const linked = linkedTo(run, trust.file.manifests);
  const { source, projectRevision, sources = {} } = linked.implementation?.spec ?? {};
  const hasSource = source || projectRevision?.repository || Object.keys(sources).length;
  const isReproducible = Object.keys(linked).length === 4 && hasSource && artifactsOf(run).length;
  return { level: isReproducible ? "reproducible" : "reported", reruns };
}
