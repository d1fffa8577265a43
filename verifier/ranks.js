// The rows that put a claim in a seal's standings (spec/seals.md, "Rank proofs").

const LEVELS = ["reported", "reproducible", "verified", "replicated"];
const CREDIT = object({ label: DIGEST, log: KEY });
const POSITION = { index: COUNT, path: list(HASH) };
const RUN_ROW = { ...POSITION, digest: DIGEST, rank: COUNT, value: NUMBER };
const GROUP_ROW = { ...POSITION, group: DIGEST, runs: COUNT, root: HASH, removed: COUNT };

const rowsShape = (group, run) => object({ group, run, leader: run });
const ROWS_OF_RULES_1 = rowsShape(object(GROUP_ROW), object(RUN_ROW));
const ROWS_OF_RULES_2 = rowsShape(
	object({ ...GROUP_ROW, reruns: COUNT, workloadCredit: nullable(CREDIT) }),
	object(
		{ ...RUN_ROW, evidence: oneOf(...LEVELS), credit: CREDIT, implementationCredit: nullable(CREDIT) },
		{ alsoLoggedBy: all(list(KEY, 1), rule(areDistinct, "distinct keys")) },
	),
);

/** Return the entry of a manifest that a credit names, if the file has it. */
function creditedEntry(manifest, credit) {
	return manifest.entries.find(each => each.log === credit?.log && each.aboutDigest === credit.label);
}

/** Refuse rows that do not prove the rank of a claim in a seal. */
async function checkRows(rows, claim, seal) {
	await fit(rows, seal.policy ? ROWS_OF_RULES_2 : ROWS_OF_RULES_1, "its rows");
	const { group, run, leader } = rows;
	const isIn = ({ index, path, ...leaf }, size, root) => isIncluded(leaf, index, path, { size, root });
	ensure(await isIn(group, seal.groups, seal.root), "the group is not in the seal");
	ensure(await isIn(run, group.runs, group.root), "the run is not in its group's standings");
	ensure(await isIn(leader, group.runs, group.root), "the leader is not in the group's standings");

	ensure(claim.entries.some(each => seal.inputs.has(each.log)), "no log of the seal has the run");
	if (seal.policy) {
		const credited = creditedEntry(claim, run.credit);
		ensure(credited && isCovered(seal, credited), "the file lacks the entry that gets the credit");
	}
	const canRank = claim.kind === "BenchmarkRun" && !claim.reasons.length;
	ensure(canRank && (seal.policy || evidentSign(claim.primary.unit)), "the claim cannot have a rank");
	const { value, unit } = claim.primary;
	const isOfClaim = run.digest === claim.digest && group.group === claim.group && run.value === value;
	ensure(isOfClaim, "the row is not the claim's");
	const isBest = leader.value * costSign(unit) <= value * costSign(unit);
	ensure(leader.index === 0 && leader.rank === 1 && isBest, "the leader is not the first and best");
	ensure(run.rank >= 1 && run.rank <= run.index + 1, "the rank does not fit the row's place");
}
