"""The paths of a rank proof: from a run and its leader to their group, and on to a seal."""

from .. import results
from ..canonical import canonical_number, format_digest, parse_digest, plain_number
from ..errors import InputError, VerificationError
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import Digest, Natural, Strict
from ..manifests.manifest import Manifest
from ..policy.corrections import LogView, live
from ..policy.groups import primary_measurement, standing_of, unit_direction
from ..policy.seals import LoggedSeal, Seal, group_leaf, run_leaf
from ..policy.statements import Audit
from ..results import ProvedRank
from ..tlog.merkle import Tree, TreeHead, check_inclusion
from ..tlog.note import VerifierKey, decode_base64, encode_base64


class GroupPath(Strict):
    group: Digest
    runs: Natural
    removed: Natural
    root: str
    index: Natural
    path: list[str]


class RunPath(Strict):
    digest: Digest
    rank: Natural
    value: float
    index: Natural
    path: list[str]


class RankPaths(Strict):
    group: GroupPath
    run: RunPath
    leader: RunPath


def group_path(group: bytes, runs: TreeHead, removed: int, index: int, tree: Tree) -> GroupPath:
    root, path = encode_base64(runs.root), list(map(encode_base64, tree.path(index)))
    return GroupPath(format_digest(group), runs.size, removed, root, index, path)


def run_path(digest: bytes, rank: int, value: float, index: int, tree: Tree) -> RunPath:
    path = list(map(encode_base64, tree.path(index)))
    return RunPath(format_digest(digest), rank, canonical_number(value), index, path)


def open_rank(paths: RankPaths, claim: Manifest, seal: Seal) -> ProvedRank:
    group, run, leader = paths.group, paths.run, paths.leader
    runs = TreeHead(group.runs, decode_base64(group.root) or b"")
    _check("group", group_leaf(parse_digest(group.group), runs, group.removed), group, seal.head)
    for name, row in (("run", run), ("leader", leader)):
        _check(name, run_leaf(parse_digest(row.digest), row.rank, row.value), row, runs)
    if not isinstance(claim.spec, BenchmarkRun) or run.digest != format_digest(claim.digest):
        raise InputError("it is the rank of another run than the claim", path=("run",))
    # A false seal could still contradict the very run that stands beside it.
    standing, primary = standing_of(claim.spec), primary_measurement(claim.spec)
    if standing.reasons or not primary or group.group != format_digest(standing.group):
        raise InputError("the run cannot rank in this group", path=("group",))
    if run.value != primary.value:
        raise InputError("the seal gives the run another value than it has", path=("run",))
    behind = (run.value - leader.value) * (unit_direction(primary.unit) or 0)
    if (leader.index, leader.rank) != (0, 1) or behind < 0 or not 1 <= run.rank <= run.index + 1:
        raise InputError("the rows are out of order", path=("leader",))
    return ProvedRank(
        digest=run.digest,
        group=group.group,
        rank=run.rank,
        runs=group.runs,
        removed=group.removed,
        value=plain_number(primary.value),
        unit=primary.unit,
        leader=leader.digest,
        leader_value=plain_number(canonical_number(leader.value)),
    )


def _check(name: str, leaf: bytes, place: GroupPath | RunPath, head: TreeHead) -> None:
    path = [decode_base64(each) or b"" for each in place.path]
    try:
        check_inclusion(path, leaf=leaf, index=place.index, head=head)
    except VerificationError as error:
        raise InputError(error.reason, path=(name,)) from None


def auditors_of(record: LogView, seal: Seal) -> list[VerifierKey]:
    return list(dict.fromkeys(each.author for each in live(record, [Audit], seal.digest)))


def describe_seal(
    record: LogView,
    signed: LoggedSeal,
    state: str,
    reason: str | None = None,
    evidence: str | None = None,
) -> results.Seal:
    seal = signed.seal
    return results.Seal(
        digest=format_digest(seal.digest),
        origin=signed.key.name,
        key=str(signed.key),
        index=signed.position,
        at=signed.at,
        rules=seal.rules,
        logs=tuple(
            results.SealedLog(origin=key.name, key=str(key), size=head.size)
            for key, head in seal.basis.logs.items()
        ),
        maintainers=tuple(sorted(map(str, seal.basis.maintainers))),
        groups=seal.head.size,
        root=encode_base64(seal.head.root),
        state=state,
        reason=reason,
        evidence=evidence,
        audited_by=tuple(map(str, auditors_of(record, seal))),
    )
