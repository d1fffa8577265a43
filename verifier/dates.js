// When witnesses had seen a file's claims and seal (spec/witnesses.md, "Verifying a file").

const earliest = (quorums) => quorums.filter(Boolean).sort((a, b) => a.time - b.time)[0];

/** Return the quorums that date the file and each claim, with problems and unchecked witnesses. */
async function datesOf(trust, policy) {
  const { file, chains } = trust;
  const checkpoints = [...file.logs.values()].flatMap((log) => [log, ...log.prefixes]);
  const quorums = [];
  for (const { checkpoint } of checkpoints) if (checkpoint) quorums.push(await quorumOf(policy, checkpoint));
  const witnessed = (log, index) =>
    earliest(quorums.filter(({ checkpoint, time }) => checkpoint.key === log && checkpoint.size > index && time < Infinity));
  const isRecovered = (log) => chains.ends.get(log)?.byRecovery;
  const hasWitnessedKeys = (log) => {
    const { opening, handover, offer } = file.logs.get(log) ?? {};
    const needed = isRecovered(log) ? [offer] : [opening, handover, offer];
    return needed.every((entry) => !entry || witnessed(log, entry.index));
  };
  const dateOf = ({ log, index }) => {
    if (!chains.of(log).every(hasWitnessedKeys)) return undefined;
    return witnessed(log, index) ?? (isRecovered(log) && witnessed(chains.from(log).find((each) => !isRecovered(each)), 0));
  };

  const ofSeal = file.seal && dateOf(file.seal);
  const ofClaims = new Map(file.claims.map((claim) => [claim, earliest([ofSeal, ...trust.holdings(claim).map(dateOf)])]));
  const needed = file.seal ? [ofSeal] : [...ofClaims.values()];
  const problems = quorums.flatMap(({ checkpoint, forged }) =>
    forged.map((name) => `the cosignature of ${name} on ${nameOf(checkpoint.key)} is false`),
  );
  if (!needed.every(Boolean)) {
    problems.push(`no quorum of your witnesses has cosigned ${file.seal ? "the seal" : "every claim"}, and the keys of its log`);
  }
  const ofFile = problems.length ? null : needed.reduce((a, b) => (b.time > a.time ? b : a));
  return { ofFile, ofClaims, problems, unchecked: unique(quorums.flatMap((each) => each.unchecked)) };
}
