"""Finds the seals that a store holds, and reports what is known about each."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .. import results
from ..canonical import format_digest
from ..errors import FalseSealError, RefError, StoreError, quoted
from ..manifests.benchmarks import BenchmarkRun
from ..policy import KNOWN_RULES, RULES_1
from ..policy.chains import LinkedLogs, cap_sizes
from ..policy.groups import standing_of
from ..policy.ranks import benchmark_tiers
from ..policy.sealed_policy import SealedPolicy, policy_to_seal
from ..policy.seals import FALSE, GOOD, NOT_AUDITED, Basis, LoggedSeal
from ..proofs.ranks import describe_seal
from ..storage.audits import Judgement, remembered, seal_at, seal_entries, seals_of
from ..storage.folder import EVIDENCE_FOLDER
from ..storage.links import has_key_entries, read_key_entries
from ..storage.logs import NO_LOG, Log, own_log
from ..tlog.merkle import TreeHead
from ..tlog.note import VerifierKey
from . import refs
from .forks import holds_prefix, input_prefix_test
from .members import GroupMembers
from .snapshot import Snapshot, SnapshotAt, StoredManifest

_LATEST = "latest"


def _logs_by_preference(view: Snapshot) -> list[Log]:
    """Return the store's logs in order of credit, but with its own and its authority's first."""
    first = own_log(view.tables).key, view.policy.authority
    logs = (view.logs[ident] for ident in view.log_order)
    return sorted(logs, key=lambda log: [not view.policy.is_same_party(log.key, k) for k in first])


def all_seals(view: Snapshot) -> Iterator[LoggedSeal]:
    """Return the seals of every log, beginning with the preferred ones."""
    return (each for log in _logs_by_preference(view) for each in seals_of(view.tables, log))


def latest_seals(view: Snapshot) -> Iterator[LoggedSeal]:
    """Yield each chain's latest seal that counts, beginning with the preferred chains."""
    if not view.tables.seals:
        return
    for key in dict.fromkeys(view.policy.chain_of(log.key)[0] for log in _logs_by_preference(view)):
        if latest := next(view.seals_by(key), None):
            yield latest


def is_counted(view: Snapshot, logged: LoggedSeal) -> bool:
    """Whether a seal lies within its key's frontier. If not, a thief may have made it."""
    return view.policy.is_within_frontier(logged.key, logged.key, logged.position)


def usable_seals(view: Snapshot) -> Iterator[LoggedSeal]:
    """Return the latest seals of the logs that count, as far as `is_usable` holds for them."""
    uncounted = view.policy.uncounted(view.log_of)
    return (e for e in latest_seals(view) if e.key not in uncounted and is_usable(view, e))


def is_usable(view: Snapshot, logged: LoggedSeal) -> bool:
    """Whether a seal was found good, and the logs that it covers are still held."""
    return judgement_of(view, logged).state == GOOD and not why_not_recomputable(view, logged)


def ranking_key(view: Snapshot) -> VerifierKey | None:
    """Return the key whose seals speak for a store's ranks, if there is one.

    That is its authority until the store makes a seal of its own, and otherwise its own key.
    """
    own = own_log(view.tables)
    if own is NO_LOG or (view.policy.authority and not next(view.seals_by(own.key), None)):
        return view.policy.authority
    return own.key


def current_basis(view: Snapshot, signer: VerifierKey, rules: str) -> Basis:
    """Return the basis of a seal made now: each log that counts, at its checkpoint.

    That leaves out the entries of an unfinished pull. Under rules 1, it also leaves out an empty
    log other than `signer`'s.
    """
    logs = {log.key: log.head() for log in view.counted_logs if log.checkpoint}
    policy = policy_to_seal(view.policy, logs)
    if policy.caps or has_key_entries(view.tables):
        policy = _within_inputs(view, policy, logs)
    if rules == RULES_1:
        logs = {key: logs[key] for key in sorted(logs, key=str) if logs[key].size or key == signer}
        policy = SealedPolicy(tuple(logs), policy.maintainers)
    return Basis(rules, logs, policy)


def _within_inputs(
    view: Snapshot, policy: SealedPolicy, logs: Mapping[VerifierKey, TreeHead]
) -> SealedPolicy:
    """Return a policy whose caps and chains rest on no entry beyond these heads."""
    holds = input_prefix_test(view, logs)
    caps = {}
    for key, cap in policy.caps.items():
        heads = (
            (log, min(cap[log], logs[log])) for log in cap_sizes(key, cap, holds) if log in logs
        )
        caps[key] = {log: head for log, head in heads if head.size}
    held = read_key_entries(view.tables, map(view.log_of.__getitem__, logs))
    entries = (each for each in held if each[1] < logs[each[0]].size)
    chains, ended, _ = LinkedLogs(entries, caps, holds).resolve(policy.recovery_keys)
    return policy._replace(caps=caps, chains=chains, ended=ended)


def resolve_seal(view: Snapshot, ref: str) -> LoggedSeal:
    """Return the seal that a reference names.

    It is a seal's digest, or a log's origin for that log's latest seal, or `latest`, which prefers
    the store's own log, and then its authority's.
    """
    for logged in latest_seals(view):
        if ref in (_LATEST, *(key.name for key in view.policy.chain_of(logged.key))):
            return logged
    if not view.tables.seals:
        raise RefError("the store holds no seal", hint="`kistore seal` makes one")
    try:
        places = seal_entries(view.tables, refs.resolve_seal_object(view, ref))
    except RefError as error:
        if error.candidates:
            raise
        places = []
    found = list(filter(None, (seal_at(view.tables, view.logs[log], at) for log, at in places)))
    if not found:
        hint = "`kistore seals` lists them; give a digest, a log's origin, or `latest`"
        raise RefError(f"no seal matches {quoted(ref)}", hint=hint)
    # Anyone can log a copy of another key's seal. Only the copy is false, so a good one is chosen.
    return min(found, key=lambda each: judgement_of(view, each).state != GOOD)


def why_not_recomputable(view: Snapshot, logged: LoggedSeal) -> str | None:
    """Return why this store cannot recompute a seal, or None if it can."""
    if logged.seal.rules not in KNOWN_RULES:
        return f"this version does not know the rules {quoted(logged.seal.rules)}"
    if logged.seal.rules != RULES_1 and not view.tables.is_format_2:
        return "this store is of format 1, until its next write or `kistore reindex`"
    for key, head in logged.seal.basis.logs.items():
        held = view.sizes.get(key)
        if head.size and held is None:
            return f"it covers the log of {key}, which is not held"
        if head.size > (held or 0):
            return f"it covers {head.size:,} entries of {key.name}, but only {held:,} are held"
        if key in view.policy.last_good and not holds_prefix(view, key, head):
            return f"it covers a history of {key.name} that a recovery has replaced"
    return None


def judgement_of(view: Snapshot, logged: LoggedSeal) -> Judgement:
    """Return the stored result of a seal's audit, or else why it has not been audited."""
    return remembered(view.tables, logged) or Judgement(
        NOT_AUDITED, why_not_recomputable(view, logged) or "the next `kistore pull` audits it"
    )


def false_seal_error(view: Snapshot, logged: LoggedSeal, judgement: Judgement) -> FalseSealError:
    """Return the error for a false seal, with the path of the evidence if there is any."""
    error = FalseSealError(f"{describe_logged_seal(logged)} is false: {judgement.reason}")
    if error_path := evidence_path(view, judgement):
        error.evidence = error_path
        error.hint = (
            f"whoever holds the logs can confirm it with `kistore verify {error_path} --key KEY`"
        )
    return error


def require_good(view: Snapshot, logged: LoggedSeal, judgement: Judgement) -> None:
    """Raise unless a seal was found good and can still be recomputed here."""
    if judgement.state == FALSE:
        raise false_seal_error(view, logged, judgement)
    reason = why_not_recomputable(view, logged) if judgement.state == GOOD else judgement.reason
    if reason:
        raise StoreError(f"{describe_logged_seal(logged)} cannot be recomputed here: {reason}")


def as_of(view: Snapshot, ref: str) -> SnapshotAt:
    """Return the store as of the seal that a reference names, which must be good."""
    logged = resolve_seal(view, ref)
    require_good(view, logged, judgement_of(view, logged))
    return SnapshotAt(view, logged.seal.basis)


class SealedRank(NamedTuple):
    """A run's rank in a seal. `is_behind` says that it shares it with a run of a better value."""

    logged: LoggedSeal
    rank: int
    is_behind: bool


def sealed_rank(view: Snapshot, held: StoredManifest) -> SealedRank | None:
    """Return the first usable seal in which a run ranks, and its rank there.

    Return None if there is no such seal, or if the run no longer ranks today.
    """
    run = held.manifest.spec
    if not isinstance(run, BenchmarkRun):
        return None
    standing = GroupMembers(view, standing_of(run).group).standing(held)
    if standing.reasons:
        return None
    for logged in usable_seals(view):
        sealed_view = SnapshotAt(view, logged.seal.basis)
        if sealed_view.holders(held.manifest.digest):
            for tier in benchmark_tiers(GroupMembers(sealed_view, standing.group).contenders()):
                costs = {each.ident: each.costs for each in tier.members}
                if tier.rank and held.number in costs:
                    return SealedRank(logged, tier.rank, costs[held.number] > min(costs.values()))
    return None


def describe_logged_seal(logged: LoggedSeal) -> str:
    """Return the phrase by which messages refer to a logged seal."""
    digest = format_digest(logged.seal.digest)[:19]
    return f"the seal {digest} (entry {logged.position:,} of {logged.key.name})"


def evidence_path(view: Snapshot, judgement: Judgement) -> str | None:
    """Return the path of the evidence file that an audit wrote, or None."""
    return judgement.evidence and str(view.folder.path / EVIDENCE_FOLDER / judgement.evidence)


def seal_row(
    view: Snapshot, logged: LoggedSeal, judgement: Judgement | None = None
) -> results.Seal:
    """Return the public result for a seal, by default with its stored judgement."""
    judgement = judgement or judgement_of(view, logged)
    evidence = evidence_path(view, judgement)
    return describe_seal(view, logged, judgement.state, judgement.reason, evidence)


def count_false(view: Snapshot, log: Log) -> int:
    """Return how many of a log's seals were found false."""
    judged = (remembered(view.tables, e) for e in seals_of(view.tables, log) if is_counted(view, e))
    return sum(1 for each in judged if each and each.state == FALSE)
