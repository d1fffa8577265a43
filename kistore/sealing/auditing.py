"""Recompute seals from the logs that are held, and keep evidence against those that are false."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from ..errors import DamagedStoreError, ForkError, KistoreError, StoreError, VerificationError
from ..policy import RULES
from ..policy.seals import FALSE, GOOD, NOT_AUDITED, Basis, LoggedSeal, Seal, misplacement
from ..progress import OnProgress
from ..proofs.forks import Fork, format_fork
from ..proofs.seals import format_accusation
from ..query.past import Past
from ..query.receipts import place_of_seal, prove_entries
from ..query.seals import evidence_path, false_seal_error, name_of, obstacle
from ..query.snapshot import Snapshot
from ..storage.logs import node_reader
from ..storage.rederived import differing, rederived
from ..storage.seals import Judgement, seals_before
from ..tlog.history import History
from ..tlog.note import VerifierKey, encode_base64
from .board import Board, holds


class Auditor:
    """Give it each log's seals in order: then each costs only what changed since the last."""

    def __init__(
        self, view: Snapshot, progress: OnProgress, *, afresh: bool, checked: bool = False
    ) -> None:
        """`afresh` trusts no saved board, and saves none. `checked` vouches for the indexes."""
        self._view, self._progress, self._afresh = view, progress, afresh
        self._signer: VerifierKey | None = None
        self._board, self._checked = Board(), checked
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
        if self._precedents is None or self._precedents.index > logged.position:
            self._precedents = Precedents(view, logged.key, logged.position)
        if reason := self._precedents.shrunken_input(seal.basis, logged.position):
            return Judgement(FALSE, reason), None
        self._board.move_to(view, Past(view, seal.basis), self._progress)
        if (head := self._board.tree.head()) == seal.head:
            return Judgement(GOOD), None
        self._rule_out_damage()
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

    def _rule_out_damage(self) -> None:
        """Before a signer is accused, the indexes must follow from the entries alone."""
        if self._checked:
            return
        tables, origins = self._view.tables, {n: log.key.name for n, log in self._view.logs.items()}
        with rederived(tables, origins, self._progress) as (derived, _):
            for name in differing(tables, derived):
                reason = f"a seal cannot be audited, since the index `{name}` is damaged"
                raise DamagedStoreError(reason, hint="run `kistore reindex`")
        self._checked = True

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
    """How much of each log one signer's earlier seals covered. No seal is read twice."""

    def __init__(self, view: Snapshot, signer: VerifierKey, index: int) -> None:
        self._view, self._log, self.index = view, view.log_of.get(signer), index
        self._older = self._before(index)
        self._last: dict[VerifierKey, tuple[int, int]] = {}

    def shrunken_input(self, basis: Basis, index: int) -> str | None:
        """A seal may leave a log out, but may not cover less of it than the last one to name it.

        `index` must not fall from call to call.
        """
        since = itertools.takewhile(lambda each: each.position >= self.index, self._before(index))
        for earlier in reversed(list(since)):
            self._last |= _coverage(earlier)
        self.index = index
        for key, head in basis.logs.items():
            if self._log and key == self._log.key:
                continue
            while key not in self._last and (older := next(self._older, None)):
                for each, covered in _coverage(older).items():
                    self._last.setdefault(each, covered)
            size, position = self._last.get(key, (0, 0))
            if head.size < size:
                return (
                    f"it covers {head.size:,} entries of {key.name}, "
                    f"but the seal at entry {position:,} covered {size:,}"
                )
        return None

    def _before(self, index: int) -> Iterator[LoggedSeal]:
        return seals_before(self._view.tables, self._log, index) if self._log else iter(())


def _coverage(logged: LoggedSeal) -> dict[VerifierKey, tuple[int, int]]:
    return {key: (head.size, logged.position) for key, head in logged.seal.basis.logs.items()}
