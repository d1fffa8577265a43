"""Recompute seals from the logs that are held, and keep evidence against those that are false."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from ..errors import DamagedStoreError, ForkError, KistoreError, StoreError, VerificationError
from ..policy import RULES
from ..policy.seals import FALSE, GOOD, NOT_AUDITED, LoggedSeal, Seal, misplacement
from ..progress import OnProgress
from ..proofs.forks import Fork, format_fork
from ..proofs.seals import format_accusation
from ..query.receipts import place_of_seal, prove_entries
from ..query.seals import evidence_path, false_seal_error, name_of, obstacle
from ..query.snapshot import Snapshot
from ..storage.logs import node_reader
from ..storage.seals import Judgement, seal_at
from ..tlog.history import History
from ..tlog.note import VerifierKey, encode_base64
from .board import Board, holds
from .inventory import REINDEX


class Auditor:
    """Give it each log's seals in order: then each costs only what changed since the last."""

    def __init__(self, view: Snapshot, progress: OnProgress, *, afresh: bool) -> None:
        """`afresh` trusts no saved board, and saves none."""
        self._view, self._progress, self._afresh = view, progress, afresh
        self._signer: VerifierKey | None = None
        self._board = Board()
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
            self._board = Board() if self._afresh else Board.load(view, self._signer)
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

    def shrunken_input(self, board: Board) -> str | None:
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
