// What a verdict shows of a file's runs and statements (spec/seals.md, "What a verdict may show").

/** Return the entry whose label may be shown. `credit` is undefined where no seal fixes one. */
function shownEntry(trust, manifest, credit) {
  if (!manifest) return undefined;
  if (credit !== undefined) return creditedEntry(manifest, credit);
  const order = trust.given.flatMap((key) => trust.chains.of(key).reverse());
  return trust.holdings(manifest).sort((a, b) => order.indexOf(a.log) - order.indexOf(b.log))[0];
}

function describeRun(trust, run, date) {
  const { digest, kind, spec, group, primary } = run;
  const { seal, manifests } = trust.file;
  const rows = trust.file.rows.get(run);
  const linked = linkedTo(run, manifests);
  const own = shownEntry(trust, run, rows?.run.credit);
  const implementation = shownEntry(trust, linked.implementation, rows?.run.implementationCredit);
  const workload = shownEntry(trust, linked.workload, rows?.group.workloadCredit);
  const titleOf = (entry) => entry?.about.metadata.title || entry?.about.metadata.name || null;
  const authors = [own, implementation].map((entry) => entry?.about.metadata.authors).find((each) => each?.length);
  const { level, reruns } = evidenceOf(trust, run);
  const sealedLevel = rows?.run.evidence ?? level;
  const isSealsLevel = trust.adopted || LEVELS.indexOf(sealedLevel) < LEVELS.indexOf(level);
  const reasons = trust.reasonsOf(run);
  const unheeded = unheededAbout(trust, run);
  // A sealed policy tells who has a say. Otherwise anyone could put a blemish on a rival's proof.
  const hasASay = ({ author }) => !seal?.policy || author === own?.log || seal.maintainers.includes(author);
  return {
    ...{ digest, kind, group, status: spec.status, observedAt: spec.observedAt },
    name: own?.about.metadata.name ?? short(digest),
    title: own?.about.metadata.title ?? null,
    statistic: primary?.statistic ?? null,
    value: primary?.value ?? null,
    unit: primary?.unit ?? null,
    implementation: titleOf(implementation),
    workload: titleOf(workload),
    hardware: linked.environment?.spec.hardware.product ?? spec.topology?.acceleratorModel ?? null,
    authors: (authors ?? []).map((each) => each.name || each.github).filter(Boolean),
    loggedBy: trust.holdings(run).map((each) => each.log),
    labelledBy: own?.log ?? null,
    loggedAt: own?.at ?? null,
    implementationLabelledBy: implementation?.log ?? null,
    witnessedAt: date ? formatTime(date.time) : null,
    reproducedBy: unique(reruns.map((each) => nameOf(each.author))),
    evidence: isSealsLevel ? sealedLevel : level,
    reasons: reasons.length ? reasons : null,
    unheeded: unheeded.map((each) => each.digest),
    disputed: unheeded.some(hasASay),
  };
}

/** Return the live corrections of a run, and the cancellations about it, that have no effect. */
function unheededAbout(trust, run) {
  const heeded = trust.correctionsOf(run);
  const corrections = trust.liveAbout(run.digest, "retraction", "supersession");
  const cancellations = trust.statementsAbout(run.digest, ...ABOUT_RUNS).flatMap((target) =>
    trust.statementsAbout(target.digest, "cancellation").filter((each) => !trust.canCancel(each.author, target)),
  );
  return [...corrections.filter((each) => !heeded.includes(each) && !trust.isOverruled(each)), ...cancellations];
}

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
  if (cancellation) return `cancelled by ${authorName(trust, cancellation.author)}`;
  if (type === "audit") return "vouches for the seal, to those who trust its author";
  if (type === "rerun") {
    const flaw = flawOfRerun(trust, statement);
    return flaw ? `does not count: ${flaw}` : "counts as a rerun";
  }
  if (type === "cancellation") {
    const target = trust.file.statements.find((each) => each.digest === subject);
    if (trust.canCancel(author, target)) return `cancels the ${target.type} ${subject}`;
    return "changes nothing: only the author or a maintainer can cancel";
  }
  if (!isCorrection(statement)) return "shown, and changes no rank or level";
  const run = trust.file.manifests.get(subject);
  if (trust.correctionsOf(run).includes(statement)) return "removes the run from its ranking";
  const holders = trust.holdings(run).map((each) => each.log);
  if (trust.isIn(holders, author)) return "changes nothing: the run is upheld by another log";
  return "changes nothing: its author is not a maintainer, and has no log here with the run";
}

/** Return a key's name. Anyone can choose any name, so that of a stranger comes with its id. */
function authorName(trust, key) {
  const isKnown = trust.isIn([...trust.given, ...trust.maintainers], key) || trust.runnerOf(key);
  return isKnown ? nameOf(key) : `unknown key ${key.split("+", 2).join("+")}`;
}
