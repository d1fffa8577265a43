"""Keeps the Merkle tree over all sealed groups up to date, recomputing only what has changed.

It is cached in the store's `boards/` folder, one file for each signer.
"""

import bisect
import operator
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path

import msgspec
from blake3 import blake3

from ..canonical import format_digest
from ..errors import DamagedStoreError, InputError
from ..policy import KNOWN_RULES, RULES_1, RULES_2
from ..policy.sealed_policy import SealedPolicy, accept_policy, format_policy
from ..policy.seals import Basis, group_leaf
from ..progress import OnProgress, Progress
from ..query.forks import holds_prefix
from ..query.snapshot import Snapshot
from ..storage.files import replacing
from ..storage.folder import SAVED_TREES_FOLDER, Folder
from ..storage.tables import NUMBER
from ..tlog.merkle import Tree, TreeHead
from ..tlog.note import VerifierKey
from .groups import Credits, GroupSealer, GroupStandings, groups_using
from .inventory import CHECKSUM_BYTES, REINDEX, Inventory, entries_between
from .spool import RunSpool

_ID = 32
# A group's id, and then the checksum of its runs.
_ROW = _ID + CHECKSUM_BYTES
_EMPTY_BASIS = Basis(RULES_2, {}, SealedPolicy((), frozenset()))
_GROUPS_PER_PROGRESS = 1000
# A saved tree begins with this. One of another version is ignored.
_MAGIC = b"kistore board 6\n"


class _Header(msgspec.Struct):
    """The start of a saved tree's file, which the groups' rows and the tree's levels follow."""

    rules: str
    logs: dict[str, tuple[int, bytes]]
    policy: bytes
    groups: int
    inventory: Inventory


class GroupTree:
    """The sealed groups of one basis, in order, with the Merkle tree over their leaves.

    `merkle` is that tree, and `inventory` has the rest of what the basis holds. `shared` has the
    manifests that several logs hold, as far as the last `move_to` came upon them.
    """

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.basis = _EMPTY_BASIS
        self.merkle = Tree()
        self.inventory = Inventory()
        self.shared: set[bytes] = set()
        self._rows = bytearray()

    def place_of(self, group: bytes) -> tuple[int, bool]:
        """Return the index at which a group is or would be, and whether it is there."""
        place = bisect.bisect_left(range(len(self._rows) // _ROW), group, key=self._id_at)
        return place, self._id_at(place) == group

    def standings(self, view: Snapshot, group: bytes) -> GroupStandings | None:
        """Compute a group's standings in this basis, or return None if it is not sealed."""
        return GroupSealer(view, self.basis, self.inventory).seal(group, self._checksum_of(group))

    def move_to(self, view: Snapshot, basis: Basis, progress: OnProgress) -> Collection[bytes]:
        """Update the tree to another basis, and return the groups that were recomputed.

        The store must hold the entries of both bases.
        """
        is_far = entries_between(_EMPTY_BASIS, basis) < entries_between(self.basis, basis)
        if is_far or basis.rules != self.basis.rules:
            self._clear()
        with closing(RunSpool()) as spool:
            groups, manifests = self.inventory.move(view, self.basis, basis, progress, spool)
            watched = set()
            if not self._rows or _changes_every_group(self.basis, basis):
                affected: Iterable[bytes] = map(self._id_at, range(len(self._rows) // _ROW))
            else:
                watched = self._recredited(view, basis, manifests)
                affected = (group for each in watched for group in groups_using(view, each))
            for group in affected:
                groups.setdefault(group, 0)
            sealer = GroupSealer(view, basis, self.inventory, watched)
            self._update(self._leaves(sealer, groups, spool, progress))
        # The index said which groups to recompute. If it left one out, runs are missing here.
        for digest in watched:
            if sealer.uses[digest] != self.inventory.uses[digest]:
                reason = f"the indexes lack runs that name {format_digest(digest)}"
                raise DamagedStoreError(reason, hint=REINDEX)
        self.basis, self.shared = basis, sealer.credits.shared
        return groups

    def _recredited(self, view: Snapshot, basis: Basis, manifests: dict[bytes, int]) -> set[bytes]:
        """Return those of the changed manifests that runs name, and whose credit has changed."""
        if basis.rules == RULES_1:
            return set()
        old, new = Credits(view, self.basis), Credits(view, basis)
        return {
            digest
            for digest, checksum in manifests.items()
            if digest in self.inventory.uses
            and old.checked(digest, checksum)
            != new.checked(digest, self.inventory.manifests.get(digest, 0))
        }

    def _leaves(
        self, sealer: GroupSealer, changes: dict[bytes, int], spool: RunSpool, progress: OnProgress
    ) -> Iterator[tuple[bytes, bytes]]:
        """Yield each changed group's row and leaf, in order. One that is not sealed has no leaf."""
        for done, group in enumerate(sorted(changes)):
            if done % _GROUPS_PER_PROGRESS == 0:
                progress(Progress("computing standings", done, len(changes)))
            before = self._checksum_of(group)
            checksum = before + changes[group]
            # Only of a group that is new does the spool have every run.
            sealed = sealer.seal(group, checksum, None if before else spool.entries_of(group))
            leaf = group_leaf(sealed.group) if sealed else b""
            yield group + checksum.to_bytes(CHECKSUM_BYTES), leaf

    def _update(self, leaves: Iterable[tuple[bytes, bytes]]) -> None:
        """Apply the rows and leaves from `_leaves`, replacing, inserting or removing groups."""
        in_place: list[tuple[int, bytes]] = []
        # From the first group that comes or goes, all later ones move, and are written anew.
        first, done = None, 0
        rows, tail = bytearray(), bytearray()
        for row, leaf in leaves:
            place, is_there = self.place_of(row[:_ID])
            if first is None and is_there == bool(leaf):
                if is_there:
                    self._rows[place * _ROW : (place + 1) * _ROW] = row
                    in_place.append((place, leaf))
                continue
            if first is None:
                first = done = place
            rows += self._rows[done * _ROW : place * _ROW] + (row if leaf else b"")
            tail += self.merkle.leaves(done, place) + leaf
            done = place + is_there
        self.merkle.replace(in_place)
        if first is not None:
            rest = self.merkle.leaves(done, len(self._rows) // _ROW)
            self._rows[first * _ROW :] = rows + self._rows[done * _ROW :]
            self.merkle.replace_from(first, bytes(tail) + rest)

    def _id_at(self, place: int) -> bytes:
        return bytes(self._rows[place * _ROW : place * _ROW + _ID])

    def _checksum_of(self, group: bytes) -> int:
        place, is_there = self.place_of(group)
        return (
            int.from_bytes(self._rows[place * _ROW + _ID : (place + 1) * _ROW]) if is_there else 0
        )

    def save(self, folder: Folder, signer: VerifierKey) -> None:
        """Save the tree for a signer's next seal. It is only a cache, so errors are ignored."""
        logs = {str(key): (head.size, head.root) for key, head in self.basis.logs.items()}
        policy, groups = format_policy(self.basis.policy), self.merkle.head().size
        header = msgspec.msgpack.encode(
            _Header(self.basis.rules, logs, policy, groups, self.inventory)
        )
        data = b"".join((_MAGIC, NUMBER.pack(len(header)), header, self._rows, *self.merkle.levels))
        with suppress(OSError):
            _saved_path(folder, signer).parent.mkdir(exist_ok=True)
            with replacing(_saved_path(folder, signer)) as file:
                file.write(data)
                file.write(blake3(data).digest())

    @classmethod
    def load(cls, view: Snapshot, signer: VerifierKey) -> "GroupTree":
        """Return the tree that was saved for a signer's seals.

        It is empty if the file is missing or damaged, or covers entries that are not held.
        """
        tree = cls()
        with suppress(OSError, InputError, msgspec.DecodeError):
            data = _saved_path(view.folder, signer).read_bytes()
            content = memoryview(data)[:-32]
            start = len(_MAGIC) + NUMBER.size
            if not data.startswith(_MAGIC) or blake3(content).digest() != data[-32:]:
                return tree
            rows = start + int.from_bytes(content[len(_MAGIC) : start])
            header = msgspec.msgpack.decode(content[start:rows], type=_Header)
            logs = {VerifierKey.parse(key): TreeHead(*head) for key, head in header.logs.items()}
            if header.rules in KNOWN_RULES and all(
                holds_prefix(view, key, head) for key, head in logs.items()
            ):
                tree.basis = Basis(header.rules, logs, accept_policy(header.policy))
                levels = rows + header.groups * _ROW
                tree._rows = bytearray(content[rows:levels])
                tree.inventory = header.inventory
                tree.merkle = Tree.restored(header.groups, content[levels:])
        return tree


def _changes_every_group(old: Basis, new: Basis) -> bool:
    """Whether two bases differ in ties, chains, or the order of the logs of both."""
    orders = (
        [key for key in one.policy.logs if key in other.logs]
        for one, other in ((old, new), (new, old))
    )
    terms = ((e.policy.settings.ties_off, e.policy.chains) for e in (old, new))
    return bool(operator.ne(*terms) or operator.ne(*orders))


def delete_saved_trees(folder: Folder) -> None:
    """Delete every file that `GroupTree.save` wrote."""
    for path in (folder.path / SAVED_TREES_FOLDER).glob("*"):
        path.unlink(missing_ok=True)


def _saved_path(folder: Folder, signer: VerifierKey) -> Path:
    return folder.path / SAVED_TREES_FOLDER / sha256(str(signer).encode()).hexdigest()[:32]
