"""The part of `verify FILE` that needs a store: holding the file against the logs that it has."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from .errors import KistoreError
from .policy.seals import FALSE, LoggedSeal
from .progress import ignore_progress
from .proofs.checkpoints import BareCheckpoint, judge_checkpoint
from .proofs.entries import ShownLog
from .proofs.receipts import OpenedReceipt
from .query.forks import compare_with_store, fork_error
from .query.sealed import false_seal_error
from .query.snapshot import Snapshot, snapshot
from .results import Problem, Verdict, as_problem
from .sealing.audit import Auditor
from .storage.audits import Judgement, remembered
from .storage.folder import Folder, check_format
from .tlog.note import VerifierKey


def compare_receipt(store: Path, verdict: Verdict, receipt: OpenedReceipt) -> Verdict:
    """Return a verdict, failed if the store has another history or has found the seal false.

    A receipt needs no store, so one that cannot be read gives only a notice.
    """
    try:
        with _opened(store) as view:
            verdict = _compared(view, verdict, receipt.shown)
            is_ahead = any(e.head.size > view.sizes.get(e.key, e.head.size) for e in receipt.shown)
            if is_ahead:
                verdict = _qualified(
                    verdict, "it is ahead of the store, which could not rule out a fork"
                )
            sealed = receipt.sealed
            found = sealed and remembered(view.tables, sealed)
            if verdict.forked or not (sealed and verdict.seal and found and found.state == FALSE):
                return verdict
            return replace(
                verdict,
                ok=False,
                summary="This rank proof is refused: the store has found its seal false.",
                seal=replace(verdict.seal, state=FALSE, reason=found.reason),
                problems=(as_problem(false_seal_error(view, sealed, found)), *verdict.problems),
            )
    except KistoreError as error:
        notice = f"the file was not compared with the store: {error.message}"
        verdict = _qualified(verdict, "it could not be compared with the store")
        return replace(verdict, notices=(*verdict.notices, notice))


def held_keys(store: Path) -> list[VerifierKey]:
    """Return the keys of a store's logs, or none if it cannot be read."""
    with suppress(KistoreError), _opened(store) as view:
        return list(view.log_of)
    return []


def _qualified(verdict: Verdict, doubt: str) -> Verdict:
    """Return a verdict with a doubt at the end of its summary, if it is a good one."""
    summary = f"{verdict.summary.removesuffix('.')}; but {doubt}."
    return replace(verdict, summary=summary) if verdict.ok else verdict


def compare_checkpoint(
    store: Path, checkpoint: BareCheckpoint, keys: Collection[VerifierKey] | None
) -> Verdict:
    """Return the verdict on a bare checkpoint. Without `keys`, those of the store's logs count."""
    with _opened(store) as view:
        verdict, shown = judge_checkpoint(checkpoint, view.log_of if keys is None else keys)
        verdict = _compared(view, verdict, shown)
        if not verdict.ok or (key := shown[0].key) not in view.log_of:
            return verdict
        size, held = shown[0].head.size, view.sizes[key]
    if verdict.compared:
        summary = (
            f"This checkpoint agrees with the store: it covers {size:,} of the {held:,} entries "
            f"of {key.name}."
        )
        return replace(verdict, summary=summary, caveats=())
    problem = Problem(
        message=f"it has {size:,} entries of {key.name}, and the store only {held:,}",
        hint="pull, and check it again; a mirror that never catches up may be hiding a fork",
    )
    summary = "This checkpoint is ahead of the store, so the two cannot be compared yet."
    return replace(verdict, ok=False, summary=summary, problems=(problem,), notices=())


def judge_seal(store: Path, accused: LoggedSeal) -> Judgement:
    """Judge a seal by a store, which needs the seal's logs but not the seal."""
    with _opened(store) as view:
        return Auditor(view, ignore_progress, from_scratch=True).judge(accused)[0]


def _compared(view: Snapshot, verdict: Verdict, shown: list[ShownLog]) -> Verdict:
    """Return a verdict with the outcome of comparing the file's checkpoints with the store."""
    fork, compared, notices = compare_with_store(view, shown)
    if fork is None:
        notices = [*verdict.notices, *notices]
        return replace(verdict, compared=tuple(map(str, compared)), notices=tuple(notices))
    error, origin = fork_error(view.folder, fork), fork.key.name
    return replace(
        verdict,
        ok=False,
        summary=f"This {verdict.kind} is refused: the store has another history of {origin}.",
        forked=True,
        evidence=error.evidence,
        problems=(as_problem(error), *verdict.problems),
    )


@contextmanager
def _opened(store: Path) -> Iterator[Snapshot]:
    check_format(store)
    with snapshot(Folder(store)) as view:
        yield view
