"""The top level of a seal, which moves from one basis to another at the cost of what differs."""

import bisect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec
from blake3 import blake3

from ..errors import InputError
from ..policy import RULES
from ..policy.seals import Basis, group_leaf
from ..progress import OnProgress, Progress
from ..query.snapshot import Snapshot
from ..storage.files import replacing
from ..storage.folder import BOARDS_FOLDER, Folder
from ..storage.logs import node_reader
from ..storage.tables import NUMBER
from ..tlog.merkle import Frontier, TreeHead
from ..tlog.note import VerifierKey
from ..tlog.tree import Tree
from .groups import GroupSealer, SealedGroup
from .inventory import CHECKSUM_BYTES, CHECKSUM_MODULUS, Inventory, distance

_ID = 32
# A group's id, and then the checksum of its runs.
_ROW = _ID + CHECKSUM_BYTES
_NOTHING = Basis({}, frozenset())
_GROUPS_PER_PROGRESS = 1000
# Begins the file. A board of an older version rested on indexes, and is not believed.
_MAGIC = b"kistore board 2\n"


class _Header(msgspec.Struct):
    rules: str
    logs: dict[str, tuple[int, bytes]]
    maintainers: list[str]
    groups: int
    inventory: Inventory


class Board:
    """All sealed groups in order, the tree over their leaves, and what the logs say of them."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.basis, self.tree, self.inventory = _NOTHING, Tree(), Inventory()
        self._rows = bytearray()

    def place_of(self, group: bytes) -> tuple[int, bool]:
        """Where a group is or would be, and whether it is there."""
        place = bisect.bisect_left(range(len(self._rows) // _ROW), group, key=self._id_at)
        return place, self._id_at(place) == group

    def sealed_group(self, view: Snapshot, group: bytes) -> SealedGroup | None:
        return GroupSealer(view, self.basis, self.inventory).seal(group, self._checksum_of(group))

    def move_to(self, view: Snapshot, basis: Basis, progress: OnProgress) -> int:
        """Returns how many groups were recomputed. Both bases must be held."""
        if distance(_NOTHING, basis) < distance(self.basis, basis):
            self._clear()
        changes = self.inventory.move(view, self.basis, basis, progress)
        self._update(self._leaves(GroupSealer(view, basis, self.inventory), changes, progress))
        self.basis = basis
        return len(changes)

    def _leaves(
        self, sealer: GroupSealer, changes: dict[bytes, int], progress: OnProgress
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
        in_place: list[tuple[int, bytes]] = []
        # From the first group that comes or goes, all later ones move, and are written anew.
        first, done, rows, tail = None, 0, bytearray(), bytearray()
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
            tail += self.tree.leaves(done, place) + leaf
            done = place + is_there
        self.tree.replace(in_place)
        if first is not None:
            rest = self.tree.leaves(done, len(self._rows) // _ROW)
            self._rows[first * _ROW :] = rows + self._rows[done * _ROW :]
            self.tree.replace_from(first, bytes(tail) + rest)

    def _id_at(self, place: int) -> bytes:
        return bytes(self._rows[place * _ROW : place * _ROW + _ID])

    def _checksum_of(self, group: bytes) -> int:
        place, is_there = self.place_of(group)
        return (
            int.from_bytes(self._rows[place * _ROW + _ID : (place + 1) * _ROW]) if is_there else 0
        )

    def save(self, folder: Folder, signer: VerifierKey) -> None:
        """Only a shortcut for the next process, so failing to write it is no failure."""
        logs = {str(key): (head.size, head.root) for key, head in self.basis.logs.items()}
        maintainers, groups = list(map(str, self.basis.maintainers)), self.tree.head().size
        header = msgspec.msgpack.encode(_Header(RULES, logs, maintainers, groups, self.inventory))
        data = b"".join((_MAGIC, NUMBER.pack(len(header)), header, self._rows, *self.tree.levels))
        with suppress(OSError):
            _path(folder, signer).parent.mkdir(exist_ok=True)
            with replacing(_path(folder, signer)) as file:
                file.write(data)
                file.write(blake3(data).digest())

    @classmethod
    def load(cls, view: Snapshot, signer: VerifierKey) -> "Board":
        """As saved for a signer's seals. Empty if that is damaged, or rests on logs not held."""
        board = cls()
        with suppress(OSError, InputError, msgspec.DecodeError):
            data = _path(view.folder, signer).read_bytes()
            content, start = memoryview(data)[:-32], len(_MAGIC) + NUMBER.size
            if not data.startswith(_MAGIC) or blake3(content).digest() != data[-32:]:
                return board
            rows = start + int.from_bytes(content[len(_MAGIC) : start])
            header = msgspec.msgpack.decode(content[start:rows], type=_Header)
            logs = {VerifierKey.parse(key): TreeHead(*head) for key, head in header.logs.items()}
            if header.rules == RULES and all(holds(view, key, head) for key, head in logs.items()):
                board.basis = Basis(logs, frozenset(map(VerifierKey.parse, header.maintainers)))
                levels = rows + header.groups * _ROW
                board._rows, board.inventory = bytearray(content[rows:levels]), header.inventory
                board.tree = Tree.restored(header.groups, content[levels:])
        return board


def forget_boards(folder: Folder) -> None:
    for path in (folder.path / BOARDS_FOLDER).glob("*"):
        path.unlink(missing_ok=True)


def holds(view: Snapshot, key: VerifierKey, head: TreeHead) -> bool:
    """Whether the log of this key, as it is held, begins with that tree."""
    if not 0 < head.size <= view.sizes.get(key, 0):
        return head.size == 0
    return Frontier.at(head.size, node_reader(view.tables, view.log_of[key].ident)).head() == head


def _path(folder: Folder, signer: VerifierKey) -> Path:
    return folder.path / BOARDS_FOLDER / sha256(str(signer).encode()).hexdigest()[:32]
