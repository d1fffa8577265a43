"""Auditing seals: recompute them from the logs held, and keep evidence against false ones."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from .. import results
from ..errors import (
    DamagedStoreError,
    ForkError,
    KistoreError,
    RefError,
    StoreError,
    VerificationError,
)
from ..policy import RULES
from ..policy.seals import FALSE, GOOD, NOT_AUDITED, LoggedSeal, Seal, misplacement
from ..progress import OnProgress, ignore_progress
from ..proofs.misconduct import Fork, format_accusation, format_fork
from ..query.receipts import place_of_seal, prove_entries
from ..query.sealed import (
    all_seals,
    evidence_path,
    false_seal_error,
    latest_seals,
    name_of,
    obstacle,
    require_good,
    resolve_seal,
    seal_row,
)
from ..query.snapshot import Snapshot, snapshot
from ..storage.audits import Judgement, remembered, seal_at
from ..storage.folder import Folder, check_format
from ..storage.logs import node_reader
from ..storage.tables import Tables
from ..storage.writer import remember_audits
from ..tlog.merkle import History
from ..tlog.note import VerifierKey, encode_base64
from .inventory import REINDEX
from .tree import GroupTree, forget_boards, holds


class Auditor:
    """Give it each log's seals in order: then each costs only what changed since the last."""

    def __init__(self, view: Snapshot, progress: OnProgress, *, afresh: bool) -> None:
        """`afresh` trusts no saved board, and saves none."""
        self._view, self._progress, self._afresh = view, progress, afresh
        self._signer: VerifierKey | None = None
        self._board = GroupTree()
        self._precedents: Precedents | None = None

    def judge(self, logged: LoggedSeal) -> tuple[Judgement, Fork | None]:
        view, seal = self._view, logged.seal
        if seal.rules == RULES and (reason := misplacement(logged)):
            return Judgement(FALSE, reason), None
        if fork := conflicting_input(view, seal):
            return Judgement(NOT_AUDITED, str(fork)), fork
        if reason := obstacle(view, logged):
            return Judgement(NOT_AUDITED, reason), None
        if self._signer != logged.key:
            self._save()
            self._signer, self._precedents = logged.key, None
            self._board = GroupTree() if self._afresh else GroupTree.load(view, self._signer)
        self._precedents = self._precedents or Precedents(view, logged.key)
        self._board.move_to(view, seal.basis, self._progress)
        if reason := self._precedents.shrunken_input(self._board):
            return Judgement(FALSE, reason), None
        if (head := self._board.tree.head()) == seal.head:
            return Judgement(GOOD), None
        reason = (
            f"it has {seal.head.size:,} groups and the root {encode_base64(seal.head.root)}, "
            f"but its logs give {head.size:,} and {encode_base64(head.root)}"
        )
        return Judgement(FALSE, reason), None

    def audit(self, seals: Iterable[LoggedSeal]) -> Iterator[tuple[LoggedSeal, Judgement, bool]]:
        """Judge each and write the evidence. The flag says that a log was found to have forked."""
        for logged in seals:
            judgement, fork = self.judge(logged)
            yield logged, self.with_evidence(logged, judgement, fork), fork is not None
        self._save()

    def with_evidence(self, logged: LoggedSeal, found: Judgement, fork: Fork | None) -> Judgement:
        """Where no file can be written, as on read-only media, the finding still stands."""
        with suppress(StoreError):
            if fork or found.state == FALSE:
                return replace(found, evidence=self._keep(logged, fork))
        return found

    def _keep(self, logged: LoggedSeal, fork: Fork | None) -> str:
        folder = self._view.folder
        if fork:
            return folder.keep_evidence("fork", format_fork(fork)).name
        (proved,) = prove_entries(self._view, [place_of_seal(self._view, logged)])
        return folder.keep_evidence("false-seal", format_accusation(logged.key, proved)).name

    def _save(self) -> None:
        if self._signer and not self._afresh:
            self._board.save(self._view.folder, self._signer)


def error_of(view: Snapshot, logged: LoggedSeal, judgement: Judgement) -> KistoreError:
    """For a seal that is false, or that shows a fork."""
    if judgement.state == FALSE:
        return false_seal_error(view, logged, judgement)
    error = ForkError(f"{judgement.reason}; the other history is in {name_of(logged)}")
    if path := evidence_path(view, judgement):
        error.evidence = path
        error.hint = f"anyone can check it with `kistore verify {path} --key KEY`"
    return error


def conflicting_input(view: Snapshot, seal: Seal) -> Fork | None:
    """A checkpoint that contradicts ours blames its log's signer, and not whoever sealed it."""
    for key, head in seal.basis.logs.items():
        if head.size <= view.sizes.get(key, -1) and not holds(view, key, head):
            log = view.log_of[key]
            ours = log.history().back_to(head.size, node_reader(view.tables, log.ident))
            try:
                ours.check()
            except VerificationError:
                raise DamagedStoreError(f"the stored hashes of {key.name} are damaged") from None
            if ours.start != head:
                return Fork(key, (ours, History(seal.checkpoints[key], head)))
    return None


class Precedents:
    """How much of each log one signer's earlier seals covered."""

    def __init__(self, view: Snapshot, signer: VerifierKey) -> None:
        self._view, self._signer = view, signer
        # Of the signer's seals, those from `_first` up to `_end` have been read. For each log,
        # `_last` has the size and the position of the latest of them to name it.
        self._first = self._end = 0
        self._last: dict[VerifierKey, tuple[int, int]] = {}

    def shrunken_input(self, board: GroupTree) -> str | None:
        """Say which input of the board's basis is smaller than in the last seal to name it.

        Given boards in order, it reads no seal twice.
        """
        positions = board.inventory.seals.get(str(self._signer), [])
        if len(positions) < self._end or not self._last:
            self._first, self._end, self._last = len(positions), len(positions), {}
        for position in positions[self._end :]:
            self._last |= self._coverage(position)
        self._end = len(positions)
        for key, head in board.basis.logs.items():
            if key == self._signer:
                continue
            while key not in self._last and self._first:
                self._first -= 1
                self._last = self._coverage(positions[self._first]) | self._last
            size, position = self._last.get(key, (0, 0))
            if head.size < size:
                return (
                    f"it covers {head.size:,} entries of {key.name}, "
                    f"but the seal at entry {position:,} covered {size:,}"
                )
        return None

    def _coverage(self, position: int) -> dict[VerifierKey, tuple[int, int]]:
        logged = seal_at(self._view.tables, self._view.log_of[self._signer], position)
        if logged is None:
            reason = f"the index of seals lacks entry {position} of {self._signer.name}"
            raise DamagedStoreError(reason, hint=REINDEX)
        return {key: (head.size, position) for key, head in logged.seal.basis.logs.items()}


class AuditResults(NamedTuple):
    seals: list[results.Seal]
    errors: list[KistoreError]
    notices: list[str]


def audit_new_seals(folder: Folder, progress: OnProgress) -> AuditResults:
    done, settled, others = AuditResults([], [], []), [], []
    with snapshot(folder) as view:
        known = [(each, remembered(view.tables, each)) for each in all_seals(view)]
        new = (logged for logged, judgement in known if judgement is None)
        for logged, judgement, forked in Auditor(view, progress, afresh=False).audit(new):
            if judgement.state == NOT_AUDITED and not forked:
                others.append((logged, judgement))
                continue
            settled.append((logged, judgement))
            done.seals.append(seal_row(view, logged, judgement))
            if judgement.state != GOOD:
                done.errors.append(error_of(view, logged, judgement))

    if settled:
        remember_audits(folder, settled)
    done.notices.extend(summaries([*((s, j) for s, j in known if j), *others]))
    return done


def summaries(judged: Iterable[tuple[LoggedSeal, Judgement]]) -> Iterator[str]:
    """One line per log for its seals that are false, and one for those not audited."""
    counts, reasons = Counter[tuple[str, str]](), {}
    for logged, judgement in judged:
        if judgement.state != GOOD:
            counts[key := (logged.key.name, judgement.state)] += 1
            reasons[key] = f"entry {logged.position:,}: {judgement.reason}"
    for (origin, state), count in counts.items():
        yield f"seals of {origin} that are {state}: {count:,}; {reasons[origin, state]}"


def audit_again(
    folder: Folder, tables: Tables, progress: OnProgress
) -> Iterator[tuple[LoggedSeal, Judgement]]:
    """Yield what to remember of each seal, after the indexes were rebuilt.

    A seal stays false though a log of it is no longer held.
    """
    forget_boards(folder)
    if not tables.seals:
        return
    view = Snapshot(folder, tables)
    auditor = Auditor(view, progress, afresh=True)
    for logged in all_seals(view):
        # A new finding is left to the next pull or `verify`, which report it with its evidence.
        old, (new, fork) = remembered(tables, logged), auditor.judge(logged)
        if new.state == GOOD:
            yield logged, new
        elif old and (old.state == FALSE or (fork and old.state == NOT_AUDITED)):
            yield logged, old


def vouchable(view: Snapshot, refs: Iterable[str], author: VerifierKey) -> list[bytes]:
    """Recompute the seals named, by default the latest of each other log, and refuse any fault."""
    seals = [resolve_seal(view, ref) for ref in refs]
    seals = seals or [each for each in latest_seals(view) if each.key != author]
    if not seals:
        raise RefError("the store holds no seal of another log", hint="`kistore seals` lists all")
    for logged, judgement, forked in Auditor(view, ignore_progress, afresh=True).audit(seals):
        if forked:
            raise error_of(view, logged, judgement)
        require_good(view, logged, judgement)
    return list(dict.fromkeys(each.seal.digest for each in seals))


def judge_in(store: Path, accused: LoggedSeal) -> Judgement:
    """The store needs the logs that the seal covers, but not the seal."""
    check_format(store)
    with snapshot(Folder(store)) as view:
        return Auditor(view, ignore_progress, afresh=True).judge(accused)[0]
