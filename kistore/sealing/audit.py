"""Auditing seals: recompute them from the logs held, and keep evidence against false ones."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from .. import results
from ..errors import (
    DamagedStoreError,
    ForkError,
    KistoreError,
    StoreError,
)
from ..policy import RULES_1
from ..policy.chains import LinkedLogs
from ..policy.seals import (
    FALSE,
    GOOD,
    NOT_AUDITED,
    LoggedSeal,
    Seal,
    why_misplaced,
    why_policy_is_unfit,
)
from ..progress import OnProgress
from ..proofs.misconduct import Fork, format_accusation, format_fork
from ..query.forks import fork_with, input_prefix_test
from ..query.receipts import place_of_seal, prove_entries
from ..query.sealed import (
    all_seals,
    describe_logged_seal,
    evidence_path,
    false_seal_error,
    is_counted,
    seal_row,
    why_not_recomputable,
)
from ..query.snapshot import Snapshot, snapshot
from ..storage.audits import Judgement, remembered, seal_at, with_logged_policy
from ..storage.folder import Folder
from ..storage.logs import NO_LOG
from ..storage.tables import Tables
from ..storage.writer import remember_audits
from ..tlog.merkle import History
from ..tlog.note import VerifierKey, encode_base64
from .inventory import REINDEX
from .tree import GroupTree, delete_saved_trees


class AuditResults(NamedTuple):
    """The seals that `audit_new_seals` settled, with the errors and notices for the user."""

    seals: list[results.Seal]
    errors: list[KistoreError]
    notices: list[str]


class Auditor:
    """Recomputes seals and judges them.

    Give it each log's seals in order: then each costs only what changed since the one before.
    `tree` is that of the last seal that was recomputed.
    """

    def __init__(self, view: Snapshot, progress: OnProgress, *, from_scratch: bool) -> None:
        """With `from_scratch`, no saved `GroupTree` is loaded, and none is saved."""
        self._view, self._progress, self._from_scratch = view, progress, from_scratch
        self._signer: VerifierKey | None = None
        self.tree = GroupTree()
        self._earlier_seals: EarlierSeals | None = None

    def judge(self, logged: LoggedSeal) -> tuple[Judgement, Fork | None]:
        """Return a seal's judgement, and the fork that it reveals in one of its logs, if any."""
        view, seal = self._view, logged.seal
        if reason := why_misplaced(logged):
            return Judgement(FALSE, reason), None
        # A recovery has settled which history counts, so the other one is no news.
        if (fork := conflicting_input(view, seal)) and fork.key not in view.policy.last_good:
            return Judgement(NOT_AUDITED, str(fork)), fork
        if reason := why_not_recomputable(view, logged):
            return Judgement(NOT_AUDITED, reason), None
        # A seal that came as evidence has no policy yet. Its log is held up to it, so read it here.
        logged = with_logged_policy(view.tables, view.log_of.get(logged.key, NO_LOG), logged)
        seal = logged.seal
        if reason := why_policy_is_unfit(logged):
            return Judgement(FALSE, reason), None
        if self._signer != logged.key:
            self._save_tree()
            self._signer, self._earlier_seals = logged.key, None
            self.tree = GroupTree() if self._from_scratch else GroupTree.load(view, self._signer)
        self._earlier_seals = self._earlier_seals or EarlierSeals(view, logged.key)
        self.tree.move_to(view, seal.basis, self._progress)
        if reason := misstated_keys(view, self.tree) or self._earlier_seals.shrunken_input(
            self.tree
        ):
            return Judgement(FALSE, reason), None
        dropped = self.tree.inventory.dropped(logged.key, seal.basis.policy)
        if seal.has_policy and dropped != seal.basis.policy.dropped:
            return Judgement(
                FALSE, "its policy misstates what was dropped from earlier seals"
            ), None
        if (head := self.tree.merkle.head()) == seal.head:
            return Judgement(GOOD), None
        reason = (
            f"it has {seal.head.size:,} groups and the root {encode_base64(seal.head.root)}, "
            f"but its logs give {head.size:,} and {encode_base64(head.root)}"
        )
        return Judgement(FALSE, reason), None

    def audit(self, seals: Iterable[LoggedSeal]) -> Iterator[tuple[LoggedSeal, Judgement, bool]]:
        """Yield each seal, its judgement and whether it reveals a fork, and write any evidence."""
        for logged in seals:
            judgement, fork = self.judge(logged)
            yield logged, self.with_evidence(logged, judgement, fork), fork is not None
        self._save_tree()

    def with_evidence(self, logged: LoggedSeal, found: Judgement, fork: Fork | None) -> Judgement:
        """Write the evidence of a fork or a false seal, and return the judgement that names it.

        If no file can be written, as on read-only media, the judgement is returned unchanged.
        """
        with suppress(StoreError):
            if fork or found.state == FALSE:
                return replace(found, evidence=self._write_evidence(logged, fork))
        return found

    def _write_evidence(self, logged: LoggedSeal, fork: Fork | None) -> str:
        """Write the evidence of the fork, or else of the false seal, and return the file's name."""
        folder = self._view.folder
        if fork:
            return folder.keep_evidence("fork", format_fork(fork)).name
        (proved,) = prove_entries(self._view, [place_of_seal(self._view, logged)])
        return folder.keep_evidence("false-seal", format_accusation(logged.key, proved)).name

    def _save_tree(self) -> None:
        if self._signer and not self._from_scratch:
            self.tree.save(self._view.folder, self._signer)


def audit_error(view: Snapshot, logged: LoggedSeal, judgement: Judgement) -> KistoreError:
    """Return the error for a seal that is false, or that reveals a fork."""
    if judgement.state == FALSE:
        return false_seal_error(view, logged, judgement)
    error = ForkError(f"{judgement.reason}; the other history is in {describe_logged_seal(logged)}")
    if path := evidence_path(view, judgement):
        error.evidence = path
        error.hint = f"anyone can check it with `kistore verify {path} --key KEY`"
    return error


def misstated_keys(view: Snapshot, tree: GroupTree) -> str | None:
    """Return why the caps or chains in a tree's policy do not fit its logs, or None if they do."""
    policy, holds = tree.basis.policy, input_prefix_test(view, tree.basis.logs)
    if not all(holds(*part) for cap in policy.caps.values() for part in cap.items()):
        return "its policy has a cap that is no prefix of its logs"
    linked = LinkedLogs(tree.inventory.placed_key_entries(), policy.caps, holds)
    chains, ended, _ = linked.resolve(policy.recovery_keys)
    if tree.basis.rules != RULES_1 and (chains, ended) != (policy.chains, policy.ended):
        return "its policy misstates which keys have succeeded others"
    return None


def conflicting_input(view: Snapshot, seal: Seal) -> Fork | None:
    """Return the fork, if a checkpoint in the seal contradicts the same log as held here.

    Such a checkpoint is the fault of that log's signer, and not of whoever sealed it.
    """
    histories = ((key, History(seal.checkpoints[key], h)) for key, h in seal.basis.logs.items())
    return next(filter(None, (fork_with(view, *each) for each in histories)), None)


class EarlierSeals:
    """Tracks how much of each log one signer's earlier seals covered."""

    def __init__(self, view: Snapshot, signer: VerifierKey) -> None:
        self._view, self._signer = view, signer
        # Of the signer's seals, those from `_first` up to `_end` have been read. For each log,
        # `_last` has the size and the position of the latest of them to name it.
        self._first = self._end = 0
        self._last: dict[VerifierKey, tuple[int, int]] = {}

    def shrunken_input(self, tree: GroupTree) -> str | None:
        """Describe a log of which the basis covers less than the last seal to name it, if any.

        Given trees in the order of their seals, it reads no seal twice.
        """
        positions = tree.inventory.seals.get(str(self._signer), [])
        if len(positions) < self._end or not self._last:
            self._first = self._end = len(positions)
            self._last = {}
        for position in positions[self._end :]:
            self._last |= self._coverage(position)
        self._end = len(positions)
        policy = tree.basis.policy.as_policy()
        for key, head in tree.basis.logs.items():
            # A recovery may have replaced a thief's history of a log with a shorter one.
            if key == self._signer or policy.is_recovered(key):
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
        """Return, for each log in the seal at `position`, the size covered and that position."""
        logged = seal_at(self._view.tables, self._view.log_of[self._signer], position)
        if logged is None:
            reason = f"the index of seals lacks entry {position} of {self._signer.name}"
            raise DamagedStoreError(reason, hint=REINDEX)
        return {key: (head.size, position) for key, head in logged.seal.basis.logs.items()}


def audit_new_seals(folder: Folder, progress: OnProgress) -> AuditResults:
    """Audit the seals that have no stored judgement, and store the new judgements.

    A seal that cannot be recomputed here gets none, so that the next pull tries it again.
    """
    outcome = AuditResults([], [], [])
    settled, postponed = [], []
    with snapshot(folder) as view:
        is_too_old = not view.tables.is_format_2 and any(e.seal.has_policy for e in all_seals(view))
    if is_too_old:
        folder.upgrade()
    with snapshot(folder) as view:
        known = [
            (each, remembered(view.tables, each))
            for each in all_seals(view)
            if is_counted(view, each)
        ]
        new = (logged for logged, judgement in known if judgement is None)
        for logged, judgement, forked in Auditor(view, progress, from_scratch=False).audit(new):
            if judgement.state == NOT_AUDITED and not forked:
                postponed.append((logged, judgement))
                continue
            settled.append((logged, judgement))
            outcome.seals.append(seal_row(view, logged, judgement))
            if judgement.state != GOOD:
                outcome.errors.append(audit_error(view, logged, judgement))

    if settled:
        remember_audits(folder, settled)
    earlier = [(logged, judgement) for logged, judgement in known if judgement]
    outcome.notices.extend(summarize_audits([*earlier, *postponed]))
    return outcome


def summarize_audits(judged: Iterable[tuple[LoggedSeal, Judgement]]) -> Iterator[str]:
    """Yield one line per log for its seals that are false, and one for those not audited."""
    counts = Counter[tuple[str, str]]()
    reasons = {}
    for logged, judgement in judged:
        if judgement.state != GOOD:
            key = (logged.key.name, judgement.state)
            counts[key] += 1
            reasons[key] = f"entry {logged.position:,}: {judgement.reason}"
    for (origin, state), count in counts.items():
        yield f"seals of {origin} that are {state}: {count:,}; {reasons[origin, state]}"


def audit_again(
    folder: Folder, tables: Tables, progress: OnProgress
) -> Iterator[tuple[LoggedSeal, Judgement]]:
    """Audit all seals after the indexes were rebuilt, and yield the judgements to store.

    A seal that was found false stays false, even if one of its logs is no longer held.
    """
    delete_saved_trees(folder)
    if not tables.seals:
        return
    view = Snapshot(folder, tables)
    auditor = Auditor(view, progress, from_scratch=True)
    for logged in all_seals(view):
        # A new finding is left to the next pull or `verify`, which report it with its evidence.
        old = remembered(tables, logged)
        new, fork = auditor.judge(logged)
        if new.state == GOOD:
            yield logged, new
        elif old and (old.state == FALSE or (fork and old.state == NOT_AUDITED)):
            yield logged, old
