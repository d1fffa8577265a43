"""Builds and checks the Merkle paths of a rank proof, and describes seals as results.

The paths lead from a run and its group's leader to the group, and from the group to a seal.
"""

from .. import results
from ..canonical import canonical_number, format_digest, parse_digest, plain_number
from ..errors import InputError, VerificationError
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import Digest, Natural, Strict
from ..manifests.manifest import Manifest
from ..policy.corrections import LogView, live_statements
from ..policy.groups import primary_measurement, standing_of, unit_direction
from ..policy.seals import LoggedSeal, Seal, group_leaf, run_leaf
from ..policy.statements import Audit
from ..results import ProvedRank
from ..tlog.merkle import Tree, TreeHead, check_inclusion
from ..tlog.note import VerifierKey, decode_base64, encode_base64


class GroupPath(Strict):
    """A group's leaf, and its Merkle path in the seal's tree. `root` is that of its runs."""

    group: Digest
    runs: Natural
    removed: Natural
    root: str
    index: Natural
    path: list[str]


class RunPath(Strict):
    """A run's leaf, and its Merkle path in its group's tree."""

    digest: Digest
    rank: Natural
    value: float
    index: Natural
    path: list[str]


class RankPaths(Strict):
    """The three paths that prove one run's rank."""

    group: GroupPath
    run: RunPath
    leader: RunPath


def group_path(group: bytes, runs: TreeHead, removed: int, index: int, tree: Tree) -> GroupPath:
    """Return the path of the group at `index` in a seal's tree."""
    root, path = encode_base64(runs.root), list(map(encode_base64, tree.path(index)))
    return GroupPath(format_digest(group), runs.size, removed, root, index, path)


def run_path(digest: bytes, rank: int, value: float, index: int, tree: Tree) -> RunPath:
    """Return the path of the run at `index` in its group's tree."""
    path = list(map(encode_base64, tree.path(index)))
    return RunPath(format_digest(digest), rank, canonical_number(value), index, path)


def open_rank(paths: RankPaths, claim: Manifest, seal: Seal) -> ProvedRank:
    """Return the rank that the paths prove. Raise unless they match the seal and the run."""
    group, run, leader = paths.group, paths.run, paths.leader
    runs = TreeHead(group.runs, decode_base64(group.root) or b"")
    _check_path(
        "group", group_leaf(parse_digest(group.group), runs, group.removed), group, seal.head
    )
    for name, row in (("run", run), ("leader", leader)):
        _check_path(name, run_leaf(parse_digest(row.digest), row.rank, row.value), row, runs)
    if not isinstance(claim.spec, BenchmarkRun) or run.digest != format_digest(claim.digest):
        raise InputError("it is the rank of a different run than the claimed one", path=("run",))
    # The paths hold, but a false seal could still contradict the run's own manifest.
    standing, primary = standing_of(claim.spec), primary_measurement(claim.spec)
    if standing.reasons or not primary or group.group != format_digest(standing.group):
        raise InputError("the run cannot rank in this group", path=("group",))
    if run.value != primary.value:
        raise InputError("the run's value in the seal differs from its manifest", path=("run",))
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


def _check_path(name: str, leaf: bytes, place: GroupPath | RunPath, head: TreeHead) -> None:
    path = [decode_base64(each) or b"" for each in place.path]
    try:
        check_inclusion(path, leaf=leaf, index=place.index, head=head)
    except VerificationError as error:
        raise InputError(error.reason, path=(name,)) from None


def auditors_of(view: LogView, seal: Seal) -> list[VerifierKey]:
    """Return the distinct keys that have signed a live audit of a seal."""
    return list(dict.fromkeys(each.author for each in live_statements(view, [Audit], seal.digest)))


def describe_seal(
    view: LogView,
    logged: LoggedSeal,
    state: str,
    reason: str | None = None,
    evidence: str | None = None,
) -> results.Seal:
    """Return the public result for a logged seal, with the state that the caller found."""
    seal = logged.seal
    return results.Seal(
        digest=format_digest(seal.digest),
        origin=logged.key.name,
        key=str(logged.key),
        index=logged.position,
        at=logged.at,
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
        audited_by=tuple(map(str, auditors_of(view, seal))),
    )
