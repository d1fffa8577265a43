"""Computes the two levels of a seal: a Merkle tree for each group, and one over all groups.

The tree over all groups is cached in the store's `boards/` folder, one file for each signer.
"""

import bisect
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec
from blake3 import blake3

from ..errors import DamagedStoreError, InputError
from ..manifests.benchmarks import BenchmarkRun
from ..policy import RULES
from ..policy.corrections import ListedStatements, corrections_of
from ..policy.groups import primary_measurement, unit_direction
from ..policy.ranks import Contender, benchmark_tiers
from ..policy.seals import Basis, group_leaf, run_leaf
from ..policy.statements import Predicate, Statement, load_statement
from ..policy.trust import MAINTAINER, Policy, TrustedKey
from ..progress import OnProgress, Progress
from ..query.snapshot import Snapshot
from ..storage.files import replacing
from ..storage.folder import SAVED_TREES_FOLDER, Folder
from ..storage.logs import node_reader
from ..storage.manifests import HOLDING_KEY, read_manifest
from ..storage.objects import read_by_digest, read_object
from ..storage.standings import contenders, cost_of
from ..storage.tables import NUMBER, Tables
from ..tlog.merkle import Frontier, Tree, TreeHead
from ..tlog.note import VerifierKey
from .inventory import (
    CHECKSUM_BYTES,
    CHECKSUM_MODULUS,
    REINDEX,
    Inventory,
    entries_between,
    run_checksum,
)

_ID = 32
# A group's id, and then the checksum of its runs.
_ROW = _ID + CHECKSUM_BYTES
_EMPTY_BASIS = Basis({}, frozenset())
_GROUPS_PER_PROGRESS = 1000
# A saved tree begins with this. One of an older version relied on indexes, and is ignored.
_MAGIC = b"kistore board 2\n"


class SealedGroup(NamedTuple):
    """A group's standings as a seal commits to them.

    `rows` has each ranked run's digest, rank and value, and `tree` has their leaves. `removed`
    counts the runs that corrections removed.
    """

    rows: list[tuple[bytes, int, float]]
    tree: Tree
    removed: int


@dataclass
class _Corrections(ListedStatements):
    """Gives `corrections_of` its facts from an inventory and checked holdings, not from indexes."""

    tables: Tables
    inventory: Inventory
    held_by: dict[bytes, list[VerifierKey]]

    def statements(self, kind: type[Predicate], subject: bytes) -> Sequence[Statement]:
        digests = set(self.inventory.corrections.get(subject, ()))
        found = (load_statement(each, read_by_digest(self.tables, each)[1]) for each in digests)
        return sorted((each for each in found if type(each.predicate) is kind), key=Statement.order)

    def holders(self, manifest: bytes) -> Sequence[VerifierKey]:
        return self.held_by[manifest]


class _GroupSealer:
    """Computes the standings of groups in one basis, which `inventory` must describe."""

    def __init__(self, view: Snapshot, basis: Basis, inventory: Inventory) -> None:
        self._tables, self._inventory = view.tables, inventory
        self._policy = Policy(
            {key: TrustedKey(key, (MAINTAINER,), "") for key in basis.maintainers}
        )
        self._logs = {
            ident: (log.key, str(log.key).encode(), basis.size_of(log.key) or 0)
            for ident, log in view.logs.items()
        }

    def seal(self, group: bytes, checksum: int) -> SealedGroup | None:
        """Return a group's standings, or None if it has no run that ranks or was removed.

        Raises unless the index has exactly the runs that gave `checksum`.
        """
        if not checksum:
            return None
        runs, held_by = self._checked_runs(group, checksum)
        corrections = _Corrections(self._policy, self._tables, self._inventory, held_by)
        removed = {run for run in held_by if corrections_of(corrections, run)}
        digests = {row.ident: run for run, row in runs.items()}
        ranked = sorted(
            (row for run, row in runs.items() if run not in removed),
            key=operator.attrgetter("costs"),
        )
        direction = self._direction(next(iter(digests)))
        rows = []
        for tier in benchmark_tiers(ranked):
            members = sorted((cost_of(each), digests[each.ident]) for each in tier.members)
            rows += [(run, tier.rank or 0, direction * cost) for cost, run in members]
        return SealedGroup(rows, Tree(b"".join(itertools.starmap(run_leaf, rows))), len(removed))

    def _checked_runs(
        self, group: bytes, checksum: int
    ) -> tuple[dict[bytes, Contender], dict[bytes, list[VerifierKey]]]:
        """Return the group's runs by digest, and the logs that hold each corrected one."""
        runs, held_by = {}, {}
        total = count = 0
        for row in contenders(self._tables, group):
            if not (logs := self._logs_holding(row.ident)):
                continue
            run, cost = read_object(self._tables, row.ident)[0], cost_of(row)
            runs[run] = row
            count += 1
            total += sum(run_checksum(name, run, cost, row.interval) for _, name in logs)
            if run in self._inventory.corrections:
                held_by[run] = [key for key, _ in logs]
        # A run that was stored twice could match the checksum, but would take two places.
        if total % CHECKSUM_MODULUS != checksum or count != len(runs):
            reason = f"the indexes differ from the logs about the runs of group {group.hex()}"
            raise DamagedStoreError(reason, hint=REINDEX)
        return runs, held_by

    def _logs_holding(self, number: int) -> list[tuple[VerifierKey, bytes]]:
        """Return the log, and the text of its key, of each entry of a manifest in the basis."""
        found = []
        for row, _ in self._tables.holdings.scan(NUMBER.pack(number)):
            _, ident, index = HOLDING_KEY.unpack(row)
            if (log := self._logs.get(ident)) and index < log[2]:
                found.append(log[:2])
        return found

    def _direction(self, number: int) -> int:
        """Return the sign, 1 or -1, that turns this run's cost back into its value."""
        run = read_manifest(self._tables, number).spec
        assert isinstance(run, BenchmarkRun)
        primary = primary_measurement(run)
        direction = primary and unit_direction(primary.unit)
        assert direction
        return direction


class _Header(msgspec.Struct):
    """The start of a saved tree's file, which the groups' rows and the tree's levels follow."""

    rules: str
    logs: dict[str, tuple[int, bytes]]
    maintainers: list[str]
    groups: int
    inventory: Inventory


class GroupTree:
    """The sealed groups of one basis, in order, with the Merkle tree over their leaves.

    `merkle` is that tree, and `inventory` has the corrections and seals in the basis.
    """

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.basis = _EMPTY_BASIS
        self.merkle = Tree()
        self.inventory = Inventory()
        self._rows = bytearray()

    def place_of(self, group: bytes) -> tuple[int, bool]:
        """Return the index at which a group is or would be, and whether it is there."""
        place = bisect.bisect_left(range(len(self._rows) // _ROW), group, key=self._id_at)
        return place, self._id_at(place) == group

    def sealed_group(self, view: Snapshot, group: bytes) -> SealedGroup | None:
        """Compute a group's standings in this basis, or return None if it is not sealed."""
        return _GroupSealer(view, self.basis, self.inventory).seal(group, self._checksum_of(group))

    def move_to(self, view: Snapshot, basis: Basis, progress: OnProgress) -> int:
        """Update the tree to another basis, and return how many groups were recomputed.

        The store must hold the entries of both bases.
        """
        if entries_between(_EMPTY_BASIS, basis) < entries_between(self.basis, basis):
            self._clear()
        changes = self.inventory.move(view, self.basis, basis, progress)
        self._update(self._leaves(_GroupSealer(view, basis, self.inventory), changes, progress))
        self.basis = basis
        return len(changes)

    def _leaves(
        self, sealer: _GroupSealer, changes: dict[bytes, int], progress: OnProgress
    ) -> Iterator[tuple[bytes, bytes]]:
        """Yield each changed group's row and leaf, in order. One that is not sealed has no leaf."""
        for done, group in enumerate(sorted(changes)):
            if done % _GROUPS_PER_PROGRESS == 0:
                progress(Progress("computing standings", done, len(changes)))
            checksum = (self._checksum_of(group) + changes[group]) % CHECKSUM_MODULUS
            sealed = sealer.seal(group, checksum)
            leaf = group_leaf(group, sealed.tree.head(), sealed.removed) if sealed else b""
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
        maintainers = list(map(str, self.basis.maintainers))
        groups = self.merkle.head().size
        header = msgspec.msgpack.encode(_Header(RULES, logs, maintainers, groups, self.inventory))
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
            if header.rules == RULES and all(
                holds_prefix(view, key, head) for key, head in logs.items()
            ):
                tree.basis = Basis(logs, frozenset(map(VerifierKey.parse, header.maintainers)))
                levels = rows + header.groups * _ROW
                tree._rows = bytearray(content[rows:levels])
                tree.inventory = header.inventory
                tree.merkle = Tree.restored(header.groups, content[levels:])
        return tree


def delete_saved_trees(folder: Folder) -> None:
    """Delete every file that `GroupTree.save` wrote."""
    for path in (folder.path / SAVED_TREES_FOLDER).glob("*"):
        path.unlink(missing_ok=True)


def holds_prefix(view: Snapshot, key: VerifierKey, head: TreeHead) -> bool:
    """Whether the log of this key, as it is held, begins with the tree of `head`."""
    if not 0 < head.size <= view.sizes.get(key, 0):
        return head.size == 0
    return Frontier.at(head.size, node_reader(view.tables, view.log_of[key].ident)).head() == head


def _saved_path(folder: Folder, signer: VerifierKey) -> Path:
    return folder.path / SAVED_TREES_FOLDER / sha256(str(signer).encode()).hexdigest()[:32]
