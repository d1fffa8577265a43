"""`prove --rank`: proves the ranks that runs have in a seal."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from ..caching import RecentValues
from ..canonical import format_digest
from ..errors import DamagedStoreError, InputError, StoreError
from ..manifests.benchmarks import BenchmarkRun
from ..policy import RULES_1
from ..policy.groups import standing_of
from ..policy.seals import LoggedSeal, group_leaf
from ..progress import OnProgress, ignore_progress
from ..proofs.ranks import RankPaths, group_path, run_path
from ..query.members import GroupMembers
from ..query.receipts import SealedPart, make_receipt
from ..query.refs import resolve_run
from ..query.sealed import (
    current_basis,
    describe_logged_seal,
    judgement_of,
    ranking_key,
    require_good,
    resolve_seal,
    usable_seals,
)
from ..query.snapshot import Snapshot, SnapshotAt, StoredManifest, snapshot
from ..results import Receipt
from ..storage.folder import Folder
from ..storage.keys import Keyring
from ..storage.logs import Log, own_log
from .groups import GroupStandings
from .make import beyond_rules_1, has_policy, seal
from .tree import GroupTree

# What a seal commits to never changes, so a server or a site keeps some of it between proofs.
_trees: RecentValues[bytes, GroupTree] = RecentValues(2)
_groups: RecentValues[bytes, tuple[GroupStandings | None, dict[bytes, int]]] = RecentValues(8)


class Prover:
    """Proves ranks in one seal."""

    def __init__(
        self, view: Snapshot, logged: LoggedSeal, progress: OnProgress = ignore_progress
    ) -> None:
        require_good(view, logged, judgement_of(view, logged))
        self._view, self.logged, self._progress = view, logged, progress
        self._sealed_view = SnapshotAt(view, logged.seal.basis)
        self._tree = _trees.get(logged.seal.digest, self._compute_tree)

    def _compute_tree(self) -> GroupTree:
        tree = GroupTree.load(self._view, self.logged.key)
        tree.move_to(self._view, self.logged.seal.basis, self._progress)
        if tree.merkle.head() != self.logged.seal.head:
            raise self._damage()
        return tree

    def _compute_group(self, group: bytes) -> tuple[GroupStandings | None, dict[bytes, int]]:
        """Return a group's sealed standings, and the index of each run in them by digest."""
        found = self._tree.standings(self._view, group)
        place, is_there = self._tree.place_of(group)
        leaf = group_leaf(found.group) if found else b""
        if leaf != self._tree.merkle.leaves(place, place + is_there):
            raise self._damage()
        places = {run.digest: n for n, run in enumerate(found.runs)} if found else {}
        return found, places

    def _damage(self) -> DamagedStoreError:
        return DamagedStoreError(
            f"the indexes no longer give the root of {describe_logged_seal(self.logged)}"
        )

    def receipt(self, runs: Sequence[StoredManifest], *, artifacts: bool = False) -> Receipt:
        """Return a rank proof for these runs. Raises unless each is ranked in the seal."""
        distinct = {stored.manifest.digest: stored for stored in runs}
        ranks = list(map(self._paths, distinct.values()))
        credited = {}
        for stored, paths in zip(distinct.values(), ranks, strict=True):
            assert isinstance(stored.run, BenchmarkRun)
            for digest, credit in paths.credits(stored.run).items():
                if credit and (held := self._sealed_view.find(format_digest(digest))):
                    credited[digest] = held.holdings[0].log, held.holdings[0].entry
        sealed = SealedPart(self.logged, ranks, credited)
        chunks = self._view.folder.chunks if artifacts else None
        return make_receipt(self._view, list(map(format_digest, distinct)), chunks, sealed)

    def _paths(self, stored: StoredManifest) -> RankPaths:
        """Return the Merkle paths of a run's group, of the run, and of the group's leader."""
        digest = stored.manifest.digest
        when = f" in {describe_logged_seal(self.logged)}"
        group = standing_of(_ranked_run(self._sealed_view, stored, when)).group
        key = self.logged.seal.digest + group
        sealed, places = _groups.get(key, lambda: self._compute_group(group))
        if sealed is None or digest not in places:
            hint = "it was logged after the seal, or came with a pull that is unfinished"
            raise StoreError(f"{stored.label.title} is not{when}", hint=hint)
        place, _ = self._tree.place_of(group)
        return RankPaths(
            group=group_path(sealed.group, place, self._tree.merkle),
            run=run_path(sealed.runs[places[digest]], places[digest], sealed.tree),
            leader=run_path(sealed.runs[0], 0, sealed.tree),
        )


def prove_ranks(
    folder: Folder,
    keyring: Keyring,
    refs: Sequence[str],
    progress: OnProgress,
    *,
    which: str | None,
    artifacts: bool,
    cosign: Callable[[], Iterable[Log]],
) -> Receipt:
    """Return a rank proof for the runs that `refs` name.

    It uses the seal `which`, or else one with the current standings, which is made if need be.
    Once there is one, `cosign` returns the logs whose checkpoints witnesses have cosigned.
    """
    if not refs:
        raise InputError("a rank proof needs at least one run")
    notices: list[str] = []
    with snapshot(folder) as view:
        runs = [resolve_run(view, ref) for ref in refs]
        if which is None:
            for stored in runs:
                _ranked_run(view, stored, "")
            which = _existing_seal(view, progress, notices)
    if which is None:
        sealed = seal(folder, keyring, progress, force=False)
        which = sealed.seal.digest
        if sealed.appended:
            notices.append(f"sealed the standings, under the key {sealed.seal.key}")
    cosigned = cosign()
    with snapshot(folder) as view:
        view.pin_checkpoints(cosigned)
        runs = [resolve_run(view, format_digest(stored.manifest.digest)) for stored in runs]
        proof = Prover(view, resolve_seal(view, which), progress).receipt(runs, artifacts=artifacts)
    if proof.seal and proof.seal.rules == RULES_1:
        notices.append(
            "the seal is of rules 1, so the proof fixes no label and no evidence level; "
            "a new `kistore seal` by its signer does"
        )
    return replace(proof, notices=(*notices, *proof.notices))


def _existing_seal(view: Snapshot, progress: OnProgress, notices: list[str]) -> str | None:
    """Return the digest of a seal to prove ranks in, or None if a new one must be made.

    A store with a log of its own needs a seal in that log with the current standings. One without,
    or one that leaves sealing to its authority, takes a seal that it follows, even an outdated one,
    and then adds to `notices`: its readers know that key, and would not know a new one.
    """
    own = own_log(view.tables)
    signer = ranking_key(view)
    usable = [
        each
        for each in usable_seals(view)
        if signer is None or view.policy.is_same_party(each.key, signer)
    ]
    for logged in usable:
        if logged.seal.rules == RULES_1 and beyond_rules_1(view.policy):
            continue
        tree = GroupTree.load(view, logged.key)
        tree.move_to(view, current_basis(view, logged.key, logged.seal.rules), progress)
        # Following an auditor appends a log. A new seal for that alone would lose the audit.
        sealed_logs = len(logged.seal.basis.logs)
        policy = tree.basis.policy._replace(
            logs=tree.basis.policy.logs[:sealed_logs],
            recovery_keys=logged.seal.basis.policy.recovery_keys,
        )
        is_stale = view.policy.is_same_party(logged.key, own.key) and not has_policy(logged, policy)
        if tree.merkle.head() == logged.seal.head and not is_stale:
            return format_digest(logged.seal.digest)
    if not usable or signer == own.key:
        return None
    notices.append(
        f"standings have changed since {describe_logged_seal(usable[0])}; `kistore seal` makes one"
    )
    return format_digest(usable[0].seal.digest)


def _ranked_run(view: Snapshot, stored: StoredManifest, when: str) -> BenchmarkRun:
    """Return a run's spec, or raise if it is not ranked in `view`. `when` goes into the error."""
    run = stored.manifest.spec
    hint = "without --rank, a receipt still shows that it was logged"
    if not isinstance(run, BenchmarkRun):
        raise InputError(f"{stored.label.title} is a serving run, and no seal has those", hint=hint)
    if reasons := GroupMembers(view, standing_of(run).group).standing(stored).reasons:
        reason = f"{stored.label.title} is not ranked{when}: {', '.join(reasons)}"
        raise InputError(reason, hint=hint)
    return run
