"""Finds the seals that a store holds, and reports what is known about each."""

from collections.abc import Iterator

from .. import results
from ..canonical import format_digest
from ..errors import FalseSealError, RefError, StoreError, quoted
from ..manifests.benchmarks import BenchmarkRun
from ..policy import RULES
from ..policy.corrections import corrected_standing
from ..policy.ranks import benchmark_tiers
from ..policy.seals import FALSE, GOOD, NOT_AUDITED, LoggedSeal
from ..proofs.ranks import describe_seal
from ..storage.audits import Judgement, remembered, seal_at, seal_entries, seals_before, seals_of
from ..storage.folder import EVIDENCE_FOLDER
from ..storage.logs import Log, own_log
from . import refs
from .ranking import GroupMembers
from .snapshot import Snapshot, SnapshotAt, StoredManifest

_LATEST = "latest"


def _logs_own_first(view: Snapshot) -> list[Log]:
    """Return the store's logs in order of trust, but with its own first."""
    own = own_log(view.tables).ident
    return [view.logs[ident] for ident in sorted(view.log_order, key=lambda ident: ident != own)]


def all_seals(view: Snapshot) -> Iterator[LoggedSeal]:
    """Return the seals of every log, beginning with the store's own."""
    return (each for log in _logs_own_first(view) for each in seals_of(view.tables, log))


def latest_seals(view: Snapshot) -> Iterator[LoggedSeal]:
    """Yield the latest seal of each log that has one, beginning with the store's own."""
    if not view.tables.seals:
        return
    for log in _logs_own_first(view):
        if latest := next(seals_before(view.tables, log), None):
            yield latest


def usable_seals(view: Snapshot) -> Iterator[LoggedSeal]:
    """Return those of the logs' latest seals for which `is_usable` holds."""
    return (each for each in latest_seals(view) if is_usable(view, each))


def is_usable(view: Snapshot, logged: LoggedSeal) -> bool:
    """Whether a seal was found good, and the logs that it covers are still held."""
    return judgement_of(view, logged).state == GOOD and not why_not_recomputable(view, logged)


def resolve_seal(view: Snapshot, ref: str) -> LoggedSeal:
    """Return the seal that a reference names.

    It is a seal's digest, or a log's origin for that log's latest seal, or `latest`, which prefers
    the store's own log.
    """
    for logged in latest_seals(view):
        if ref in (_LATEST, logged.key.name):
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
    if logged.seal.rules != RULES:
        return f"this version does not know the rules {quoted(logged.seal.rules)}"
    for key, head in logged.seal.basis.logs.items():
        held = view.sizes.get(key)
        if head.size and held is None:
            return f"it covers the log of {key}, which is not held"
        if head.size > (held or 0):
            return f"it covers {head.size:,} entries of {key.name}, but only {held:,} are held"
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


def sealed_rank(view: Snapshot, held: StoredManifest) -> tuple[LoggedSeal, int] | None:
    """Return the first usable seal in which a run ranks, and its rank there.

    Return None if there is no such seal, or if the run no longer ranks today.
    """
    run = held.manifest.spec
    if not isinstance(run, BenchmarkRun):
        return None
    standing = corrected_standing(view, held.manifest.digest, run)
    if standing.reasons:
        return None
    for logged in usable_seals(view):
        sealed_view = SnapshotAt(view, logged.seal.basis)
        if sealed_view.holders(held.manifest.digest):
            for tier in benchmark_tiers(GroupMembers(sealed_view, standing.group).contenders()):
                if tier.rank and any(each.ident == held.number for each in tier.members):
                    return logged, tier.rank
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
    judged = (remembered(view.tables, each) for each in seals_of(view.tables, log))
    return sum(1 for each in judged if each and each.state == FALSE)
