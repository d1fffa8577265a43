"""The seals that a store holds: finding one, and saying what is known of it."""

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
from ..storage.audits import Judgement, places_of, remembered, seal_at, seals_before, seals_of
from ..storage.folder import EVIDENCE_FOLDER
from ..storage.logs import Log, own_log
from . import refs
from .ranking import Roster
from .snapshot import Snapshot, SnapshotAt, StoredManifest

LATEST = "latest"


def logs_own_first(view: Snapshot) -> list[Log]:
    own = own_log(view.tables).ident
    return [view.logs[ident] for ident in sorted(view.log_order, key=lambda ident: ident != own)]


def all_seals(view: Snapshot) -> Iterator[LoggedSeal]:
    return (each for log in logs_own_first(view) for each in seals_of(view.tables, log))


def latest_seals(view: Snapshot) -> Iterator[LoggedSeal]:
    """Of each log that has any."""
    for log in logs_own_first(view) if view.tables.seals else ():
        if latest := next(seals_before(view.tables, log), None):
            yield latest


def usable_seals(view: Snapshot) -> Iterator[LoggedSeal]:
    """Each log's latest seal, if it was found good and its logs are still held."""
    return (each for each in latest_seals(view) if is_usable(view, each))


def is_usable(view: Snapshot, logged: LoggedSeal) -> bool:
    return judgement_of(view, logged).state == GOOD and not obstacle(view, logged)


def resolve_seal(view: Snapshot, ref: str) -> LoggedSeal:
    """By digest; or the latest of a log, by its origin; or `latest`, of the own log if possible."""
    for logged in latest_seals(view):
        if ref in (LATEST, logged.key.name):
            return logged
    if not view.tables.seals:
        raise RefError("the store holds no seal", hint="`kistore seal` makes one")
    try:
        places = places_of(view.tables, refs.resolve_seal_object(view, ref))
    except RefError as error:
        if error.candidates:
            raise
        places = []
    found = list(filter(None, (seal_at(view.tables, view.logs[log], at) for log, at in places)))
    if not found:
        hint = "`kistore seals` lists them; give a digest, a log's origin, or `latest`"
        raise RefError(f"no seal matches {quoted(ref)}", hint=hint)
    # Anyone can log a copy of another's seal, which is false in that place only.
    return min(found, key=lambda each: judgement_of(view, each).state != GOOD)


def obstacle(view: Snapshot, logged: LoggedSeal) -> str | None:
    """Why this store cannot recompute a seal."""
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
    return remembered(view.tables, logged) or Judgement(
        NOT_AUDITED, obstacle(view, logged) or "the next `kistore pull` audits it"
    )


def false_seal_error(view: Snapshot, logged: LoggedSeal, judgement: Judgement) -> FalseSealError:
    error = FalseSealError(f"{name_of(logged)} is false: {judgement.reason}")
    if error_path := evidence_path(view, judgement):
        error.evidence = error_path
        error.hint = (
            f"whoever holds the logs can confirm it with `kistore verify {error_path} --key KEY`"
        )
    return error


def require_good(view: Snapshot, logged: LoggedSeal, judgement: Judgement) -> None:
    if judgement.state == FALSE:
        raise false_seal_error(view, logged, judgement)
    if reason := obstacle(view, logged) if judgement.state == GOOD else judgement.reason:
        raise StoreError(f"{name_of(logged)} cannot be recomputed here: {reason}")


def as_of(view: Snapshot, ref: str) -> SnapshotAt:
    logged = resolve_seal(view, ref)
    require_good(view, logged, judgement_of(view, logged))
    return SnapshotAt(view, logged.seal.basis)


def sealed_rank(view: Snapshot, held: StoredManifest) -> tuple[LoggedSeal, int] | None:
    """The first usable seal in which a run ranks, and its rank there, if it still ranks today."""
    run = held.manifest.spec
    if not isinstance(run, BenchmarkRun):
        return None
    standing = corrected_standing(view, held.manifest.digest, run)
    for logged in () if standing.reasons else usable_seals(view):
        past = SnapshotAt(view, logged.seal.basis)
        if past.holders(held.manifest.digest):
            for tier in benchmark_tiers(Roster(past, standing.group).contenders()):
                if tier.rank and any(each.ident == held.number for each in tier.members):
                    return logged, tier.rank
    return None


def name_of(logged: LoggedSeal) -> str:
    digest = format_digest(logged.seal.digest)[:19]
    return f"the seal {digest} (entry {logged.position:,} of {logged.key.name})"


def evidence_path(view: Snapshot, judgement: Judgement) -> str | None:
    return judgement.evidence and str(view.folder.path / EVIDENCE_FOLDER / judgement.evidence)


def seal_row(
    view: Snapshot, logged: LoggedSeal, judgement: Judgement | None = None
) -> results.Seal:
    judgement = judgement or judgement_of(view, logged)
    evidence = evidence_path(view, judgement)
    return describe_seal(view, logged, judgement.state, judgement.reason, evidence)


def count_false(view: Snapshot, log: Log) -> int:
    judged = (remembered(view.tables, each) for each in seals_of(view.tables, log))
    return sum(1 for each in judged if each and each.state == FALSE)
