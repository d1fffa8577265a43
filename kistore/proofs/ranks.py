"""Builds and checks the Merkle paths of a rank proof, and describes seals as results.

The paths lead from a run and its group's leader to the group, and from the group to a seal.
"""

from collections.abc import Mapping
from typing import Annotated, cast

from msgspec import UNSET, Meta, UnsetType

from .. import results
from ..canonical import canonical_number, format_digest, parse_digest, plain_number
from ..errors import InputError, VerificationError
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import Digest, Natural, Strict
from ..manifests.manifest import Manifest
from ..policy import RULES_1
from ..policy.corrections import LogView, live_statements
from ..policy.groups import primary_measurement, standing_of, unit_direction
from ..policy.levels import Level
from ..policy.sealed_policy import SealedPolicy
from ..policy.seals import Credit, LoggedSeal, Seal, SealedGroup, SealedRun, group_leaf, run_leaf
from ..policy.statements import Audit
from ..policy.trust import RUNNER, Cap, End
from ..results import ProvedRank
from ..tlog.merkle import Tree, TreeHead, check_inclusion
from ..tlog.note import VerifierKey, decode_base64, encode_base64


class _WrittenCredit(Strict):
    """The digest of a label, and the key of the log that gave it."""

    label: Digest
    log: str


class GroupPath(Strict):
    """A group's leaf, and its Merkle path in the seal's tree. `root` is that of its runs.

    The last two members are there under rules 2, and only then.
    """

    group: Digest
    runs: Natural
    removed: Natural
    root: str
    index: Natural
    path: list[str]
    reruns: Natural | UnsetType = UNSET
    workload_credit: _WrittenCredit | UnsetType | None = UNSET

    def leaf(self) -> SealedGroup:
        runs = TreeHead(self.runs, decode_base64(self.root) or b"")
        reruns = None if self.reruns is UNSET else self.reruns
        credit = _parse_credit(self.workload_credit)
        return SealedGroup(parse_digest(self.group), runs, self.removed, reruns, credit)


class RunPath(Strict):
    """A run's leaf, and its Merkle path in its group's tree.

    The last four members are there only under rules 2, and the very last only if it is not empty.
    """

    digest: Digest
    rank: Natural
    value: float
    index: Natural
    path: list[str]
    evidence: Level | UnsetType = UNSET
    credit: _WrittenCredit | UnsetType = UNSET
    implementation_credit: _WrittenCredit | UnsetType | None = UNSET
    also_logged_by: Annotated[list[str], Meta(min_length=1)] | UnsetType = UNSET

    def leaf(self) -> SealedRun:
        return SealedRun(
            parse_digest(self.digest),
            self.rank,
            self.value,
            self.evidence or None,
            _parse_credit(self.credit),
            _parse_credit(self.implementation_credit),
            tuple(map(VerifierKey.parse, self.also_logged_by or ())),
        )


class RankPaths(Strict):
    """The three paths that prove one run's rank."""

    group: GroupPath
    run: RunPath
    leader: RunPath

    def credits(self, run: BenchmarkRun) -> dict[bytes, Credit | None]:
        """Return what leaves of rules 2 credit for the run, its implementation and workload."""
        leaf, group = self.run.leaf(), self.group.leaf()
        return {
            parse_digest(run.workload_digest): group.workload_credit,
            parse_digest(run.implementation_digest): leaf.implementation_credit,
            leaf.digest: leaf.credit,
        }


def group_path(group: SealedGroup, index: int, tree: Tree) -> GroupPath:
    """Return the path of the group at `index` in a seal's tree."""
    root, path = encode_base64(group.runs.root), list(map(encode_base64, tree.path(index)))
    found = GroupPath(format_digest(group.group), group.runs.size, group.removed, root, index, path)
    if group.reruns is not None:
        found.reruns, found.workload_credit = group.reruns, _format_credit(group.workload_credit)
    return found


def run_path(run: SealedRun, index: int, tree: Tree) -> RunPath:
    """Return the path of the run at `index` in its group's tree."""
    path = list(map(encode_base64, tree.path(index)))
    found = RunPath(format_digest(run.digest), run.rank, canonical_number(run.value), index, path)
    if run.evidence is not None:
        found.evidence, found.credit = (
            cast(Level, run.evidence),
            _format_credit(run.credit) or UNSET,
        )
        found.implementation_credit = _format_credit(run.implementation_credit)
        found.also_logged_by = list(map(str, run.also_logged_by)) or UNSET
    return found


def _format_credit(credit: Credit | None) -> _WrittenCredit | None:
    return _WrittenCredit(format_digest(credit.label), str(credit.log)) if credit else None


def _parse_credit(written: _WrittenCredit | UnsetType | None) -> Credit | None:
    return Credit(parse_digest(written.label), VerifierKey.parse(written.log)) if written else None


def open_rank(paths: RankPaths, claim: Manifest, seal: Seal) -> ProvedRank:
    """Return the rank that the paths prove. Raise unless they match the seal and the run."""
    group, run, leader = paths.group, paths.run, paths.leader
    newer: list[object] = [group.reruns, group.workload_credit]
    newer += (x for e in (run, leader) for x in (e.evidence, e.credit, e.implementation_credit))
    newer += filter(None, (run.also_logged_by, leader.also_logged_by))
    if any((each is UNSET) != (seal.rules == RULES_1) for each in newer):
        raise InputError(f"its leaves do not have the members of {seal.rules}")
    _check_path("group", group_leaf(group.leaf()), group, seal.head)
    for name, row in (("run", run), ("leader", leader)):
        _check_path(name, run_leaf(row.leaf()), row, group.leaf().runs)
    if not isinstance(claim.spec, BenchmarkRun) or run.digest != format_digest(claim.digest):
        raise InputError("it is the rank of a different run than the claimed one", path=("run",))
    # The paths hold, but a false seal could still contradict the run's own manifest.
    standing, primary = standing_of(claim.spec, seal.rules), primary_measurement(claim.spec)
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
        reruns=group.reruns or 0,
        evidence=run.evidence or None,
        also_logged_by=tuple(run.also_logged_by or ()),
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
        logs=sealed_logs(seal.basis.logs),
        maintainers=tuple(sorted(map(str, seal.basis.policy.maintainers))),
        groups=seal.head.size,
        root=encode_base64(seal.head.root),
        state=state,
        reason=reason,
        evidence=evidence,
        audited_by=tuple(map(str, auditors_of(view, seal))),
        policy=_describe_policy(seal.basis.policy) if seal.has_policy else None,
    )


def _describe_policy(policy: SealedPolicy) -> results.SealPolicy:
    runners = (
        results.TrustedKey(
            key=str(each.key), name=each.key.name, roles=each.roles, operator=each.operator
        )
        for each in policy.trusted_keys()
        if RUNNER in each.roles
    )
    return results.SealPolicy(
        logs=tuple(map(str, policy.logs)),
        runners=tuple(runners),
        tolerance=float(policy.settings.tolerance),
        reruns_apart=policy.settings.reruns_apart,
        ties_off=policy.settings.ties_off,
        dropped_logs=tuple(sorted(map(str, policy.dropped.logs))),
        dropped_maintainers=tuple(sorted(map(str, policy.dropped.maintainers))),
        chains=tuple(sorted(tuple(map(str, chain)) for chain in policy.chains)),
        ended=ended_keys(policy.caps, policy.ended),
    )


def sealed_logs(heads: Mapping[VerifierKey, TreeHead]) -> tuple[results.SealedLog, ...]:
    """Return the public result for each of some logs and its size."""
    return tuple(
        results.SealedLog(origin=key.name, key=str(key), size=head.size)
        for key, head in heads.items()
    )


def ended_keys(
    caps: Mapping[VerifierKey, Cap], ended: Mapping[VerifierKey, End]
) -> tuple[results.EndedKey, ...]:
    """Return the public result for each cap, and for each log that has ended."""
    capped = [
        results.EndedKey(key=str(key), cause="cap", frontier=sealed_logs(cap))
        for key, cap in caps.items()
    ]
    retired = [
        results.EndedKey(
            key=str(key),
            cause="recovery" if end.by_recovery else "rotation",
            frontier=(results.SealedLog(origin=key.name, key=str(key), size=end.size),),
        )
        for key, end in ended.items()
    ]
    return tuple(sorted(capped + retired, key=lambda each: each.key))
