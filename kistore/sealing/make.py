"""`seal` and `prove --rank`: commit to the standings of all groups, and prove ranks in a seal."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..caching import RecentValues
from ..canonical import format_digest
from ..errors import DamagedStoreError, InputError, StoreError
from ..manifests.benchmarks import BenchmarkRun
from ..policy.corrections import corrected_standing
from ..policy.groups import standing_of
from ..policy.seals import Basis, LoggedSeal, group_leaf, make_seal
from ..policy.trust import MAINTAINER
from ..progress import OnProgress, ignore_progress
from ..proofs.ranks import RankPaths, group_path, run_path
from ..query.receipts import SealedPart, make_receipt
from ..query.refs import resolve_run
from ..query.sealed import (
    is_usable,
    judgement_of,
    name_of,
    require_good,
    resolve_seal,
    seal_row,
    usable_seals,
)
from ..query.snapshot import Snapshot, SnapshotAt, StoredManifest, snapshot
from ..results import Receipt, Sealed
from ..storage.audits import seals_before
from ..storage.folder import Folder
from ..storage.keys import Keyring
from ..storage.logs import NO_LOG, own_log
from ..storage.writer import Appender, append
from ..tlog.note import VerifierKey, without_other_signatures
from .audit import Precedents, conflicting_input
from .tree import GroupTree, SealedGroup

# What a seal commits to never changes, so a server or a site keeps some of it between proofs.
_boards: RecentValues[bytes, GroupTree] = RecentValues(2)
_groups: RecentValues[bytes, tuple[SealedGroup | None, dict[bytes, int]]] = RecentValues(8)


def present(view: Snapshot, signer: VerifierKey | None) -> Basis:
    """Each log at its checkpoint, which leaves out what an unfinished pull has brought."""
    heads = {log.key: log.head() for log in view.logs.values()}
    logs = {key: head for key, head in heads.items() if head.size or key == signer}
    return Basis(logs, frozenset(view.policy.having(MAINTAINER)))


def seal(folder: Folder, keyring: Keyring, progress: OnProgress, *, force: bool) -> Sealed:
    def fill(appender: Appender) -> tuple[Sealed, GroupTree]:
        tables, log = appender.tables, appender.log
        view = Snapshot(folder, tables)
        now, board = present(view, log.key), GroupTree.load(view, log.key)
        recomputed, head = board.move_to(view, now, progress), board.tree.head()
        last = next(seals_before(tables, log), None)
        unchanged = last and last.seal.head == head and is_usable(view, last)
        if last and unchanged and not force and not conflicting_input(view, last.seal):
            return Sealed(seal=seal_row(view, last), appended=False, recomputed=recomputed), board
        if reason := Precedents(view, log.key).shrunken_input(board):
            hint = "pull that log further, or `unfollow` it; or go on with `init --successor`"
            raise StoreError(f"a seal would be false: {reason}", hint=hint)
        notes = {
            key: without_other_signatures(view.log_of[key].checkpoint, key) for key in now.logs
        }
        logged = appender.append_seal(make_seal(notes, now.maintainers, head))
        return Sealed(seal=seal_row(view, logged), appended=True, recomputed=recomputed), board

    results: list[tuple[Sealed, GroupTree]] = []
    append(folder, keyring, fill, results.append)
    sealed, board = results[0]
    if sealed.appended or sealed.recomputed:
        board.save(folder, VerifierKey.parse(sealed.seal.key))
    return sealed


class Prover:
    """Proves ranks in one seal."""

    def __init__(
        self, view: Snapshot, logged: LoggedSeal, progress: OnProgress = ignore_progress
    ) -> None:
        require_good(view, logged, judgement_of(view, logged))
        self._view, self.logged, self._progress = view, logged, progress
        self._past = SnapshotAt(view, logged.seal.basis)
        self._board = _boards.get(logged.seal.digest, self._compute_board)

    def _compute_board(self) -> GroupTree:
        board = GroupTree.load(self._view, self.logged.key)
        board.move_to(self._view, self.logged.seal.basis, self._progress)
        if board.tree.head() != self.logged.seal.head:
            raise self._damage()
        return board

    def _compute_group(self, group: bytes) -> tuple[SealedGroup | None, dict[bytes, int]]:
        found = self._board.sealed_group(self._view, group)
        place, is_there = self._board.place_of(group)
        leaf = group_leaf(group, found.tree.head(), found.removed) if found else b""
        if leaf != self._board.tree.leaves(place, place + is_there):
            raise self._damage()
        return found, {row[0]: n for n, row in enumerate(found.rows)} if found else {}

    def _damage(self) -> DamagedStoreError:
        return DamagedStoreError(f"the indexes no longer give the root of {name_of(self.logged)}")

    def receipt(self, runs: Sequence[StoredManifest], *, artifacts: bool = False) -> Receipt:
        distinct = {held.manifest.digest: held for held in runs}
        sealed = SealedPart(self.logged, list(map(self._paths, distinct.values())))
        chunks = self._view.folder.chunks if artifacts else None
        return make_receipt(self._view, list(map(format_digest, distinct)), chunks, sealed)

    def _paths(self, held: StoredManifest) -> RankPaths:
        digest, when = held.manifest.digest, f" in {name_of(self.logged)}"
        group = standing_of(_ranked_run(self._past, held, when)).group
        key = self.logged.seal.digest + group
        sealed, places = _groups.get(key, lambda: self._compute_group(group))
        if sealed is None or digest not in places:
            hint = "it came later, or with a pull that is unfinished"
            raise StoreError(f"{held.label.title} is not{when}", hint=hint)
        place, tree = self._board.place_of(group)[0], self._board.tree
        return RankPaths(
            group=group_path(group, sealed.tree.head(), sealed.removed, place, tree),
            run=run_path(*sealed.rows[places[digest]], places[digest], sealed.tree),
            leader=run_path(*sealed.rows[0], 0, sealed.tree),
        )


def prove_ranks(
    folder: Folder,
    keyring: Keyring,
    refs: Sequence[str],
    progress: OnProgress,
    *,
    which: str | None,
    artifacts: bool,
) -> Receipt:
    """In the seal named, or else in one that has today's standings, which is made if need be."""
    if not refs:
        raise InputError("a rank proof needs at least one run")
    notices: list[str] = []
    with snapshot(folder) as view:
        runs = [resolve_run(view, ref) for ref in refs]
        if which is None:
            for held in runs:
                _ranked_run(view, held, "")
            which = _seal_at_hand(view, progress, notices)
    if which is None:
        sealed = seal(folder, keyring, progress, force=False)
        which = sealed.seal.digest
        notices += [f"sealed the standings, under the key {sealed.seal.key}"] * sealed.appended
    with snapshot(folder) as view:
        runs = [resolve_run(view, format_digest(held.manifest.digest)) for held in runs]
        proof = Prover(view, resolve_seal(view, which), progress).receipt(runs, artifacts=artifacts)
    return replace(proof, notices=(*notices, *proof.notices))


def _seal_at_hand(view: Snapshot, progress: OnProgress, notices: list[str]) -> str | None:
    """The store's own, if it has today's standings. A mirror takes one that it follows, even an
    older one: its readers know that key, and would not know a new one.
    """
    own = own_log(view.tables)
    usable = [each for each in usable_seals(view) if own is NO_LOG or each.key == own.key]
    for logged in usable:
        board = GroupTree.load(view, logged.key)
        board.move_to(view, present(view, None), progress)
        if board.tree.head() == logged.seal.head:
            return format_digest(logged.seal.digest)
    if not usable or own is not NO_LOG:
        return None
    notices.append(f"standings have changed since {name_of(usable[0])}; `kistore seal` makes one")
    return format_digest(usable[0].seal.digest)


def _ranked_run(view: Snapshot, held: StoredManifest, when: str) -> BenchmarkRun:
    run, hint = held.manifest.spec, "without --rank, a receipt still shows that it was logged"
    if not isinstance(run, BenchmarkRun):
        raise InputError(f"{held.label.title} is a serving run, and no seal has those", hint=hint)
    if reasons := corrected_standing(view, held.manifest.digest, run).reasons:
        raise InputError(f"{held.label.title} is not ranked{when}: {', '.join(reasons)}", hint=hint)
    return run
