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
from ..query.past import Past
from ..query.snapshot import Snapshot
from ..storage.files import replacing
from ..storage.folder import BOARDS_FOLDER, Folder
from ..storage.logs import node_reader
from ..tlog.merkle import Frontier, TreeHead
from ..tlog.note import VerifierKey
from ..tlog.tree import Tree
from .groups import groups_touched, seal_group

_ID = 32
_NOTHING = Basis({}, frozenset())
# Finding the group of an entry costs about as much as sealing so many runs.
_RUNS_PER_ENTRY = 2
_GROUPS_PER_PROGRESS = 1000


class _Header(msgspec.Struct):
    rules: str
    logs: dict[str, tuple[int, bytes]]
    maintainers: list[str]
    groups: int


class Board:
    """The ids of all sealed groups, in order, and the tree over their leaves."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.basis, self.tree, self._ids = _NOTHING, Tree(), bytearray()

    def place_of(self, group: bytes) -> tuple[int, bool]:
        """Where a group is or would be, and whether it is there."""
        place = bisect.bisect_left(range(len(self._ids) // _ID), group, key=self._id_at)
        return place, self._id_at(place) == group

    def move_to(self, view: Snapshot, past: Past, progress: OnProgress) -> int:
        """Returns how many groups were recomputed. Both bases must be held."""
        costs = [_distance(basis, past.basis) for basis in (self.basis, _NOTHING)]
        if min(costs) * _RUNS_PER_ENTRY > len(view.tables.standings):
            self._clear()
            groups = [group for group, _ in view.tables.groups.scan()]
        else:
            if costs[1] < costs[0]:
                self._clear()
            groups = sorted(set(_differing_groups(view, self.basis, past.basis)))
        self._update(_leaves(past, groups, progress))
        self.basis = past.basis
        return len(groups)

    def _update(self, leaves: Iterable[tuple[bytes, bytes]]) -> None:
        """They come in order, and an empty leaf takes its group out."""
        in_place: list[tuple[int, bytes]] = []
        # From the first group that comes or goes, all later ones move, and are written anew.
        first, done, ids, tail = None, 0, bytearray(), bytearray()
        for group, leaf in leaves:
            place, is_there = self.place_of(group)
            if first is None and is_there == bool(leaf):
                in_place += [(place, leaf)] * is_there
                continue
            if first is None:
                first = done = place
            ids += self._ids[done * _ID : place * _ID] + (group if leaf else b"")
            tail += self.tree.leaves(done, place) + leaf
            done = place + is_there
        self.tree.replace(in_place)
        if first is not None:
            rest = self.tree.leaves(done, len(self._ids) // _ID)
            self._ids[first * _ID :] = ids + self._ids[done * _ID :]
            self.tree.replace_from(first, bytes(tail) + rest)

    def _id_at(self, place: int) -> bytes:
        return bytes(self._ids[place * _ID : (place + 1) * _ID])

    def save(self, folder: Folder, signer: VerifierKey) -> None:
        """Only a shortcut for the next process, so failing to write it is no failure."""
        logs = {str(key): (head.size, head.root) for key, head in self.basis.logs.items()}
        maintainers = list(map(str, self.basis.maintainers))
        header = _Header(RULES, logs, maintainers, self.tree.head().size)
        data = b"".join((msgspec.json.encode(header), b"\n", self._ids, *self.tree.levels))
        with suppress(OSError):
            _path(folder, signer).parent.mkdir(exist_ok=True)
            with replacing(_path(folder, signer)) as file:
                file.write(data)
                file.write(blake3(data).digest())

    @classmethod
    def load(cls, view: Snapshot, signer: VerifierKey) -> "Board":
        """As saved for a signer's seals. Empty if that is damaged, or rests on logs not held."""
        board = cls()
        with suppress(OSError, ValueError, InputError, msgspec.DecodeError):
            data = _path(view.folder, signer).read_bytes()
            content, end = memoryview(data)[:-32], data.index(b"\n")
            header = msgspec.json.decode(data[:end], type=_Header)
            logs = {VerifierKey.parse(key): TreeHead(*head) for key, head in header.logs.items()}
            is_whole = blake3(content).digest() == data[-32:] and header.rules == RULES
            if is_whole and all(holds(view, key, head) for key, head in logs.items()):
                board.basis = Basis(logs, frozenset(map(VerifierKey.parse, header.maintainers)))
                levels = end + 1 + header.groups * _ID
                board._ids = bytearray(content[end + 1 : levels])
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


def _stretches(one: Basis, other: Basis) -> Iterator[tuple[VerifierKey, range]]:
    """The entries that only one of two bases covers."""
    for key in {*one.logs, *other.logs}:
        if stretch := range(*sorted(basis.size_of(key) or 0 for basis in (one, other))):
            yield key, stretch


def _distance(one: Basis, other: Basis) -> int:
    return sum(len(stretch) for _, stretch in _stretches(one, other))


def _differing_groups(view: Snapshot, one: Basis, other: Basis) -> Iterator[bytes]:
    for key, stretch in _stretches(one, other):
        yield from groups_touched(view, view.log_of[key].ident, stretch)
    if one.maintainers != other.maintainers:
        yield from (key[:_ID] for key, _ in view.tables.corrected.scan())


def _leaves(past: Past, groups: list[bytes], progress: OnProgress) -> Iterator[tuple[bytes, bytes]]:
    for done, group in enumerate(groups):
        if done % _GROUPS_PER_PROGRESS == 0:
            progress(Progress("computing standings", done, len(groups)))
        sealed = seal_group(past, group)
        yield group, group_leaf(group, sealed.tree.head(), sealed.removed) if sealed else b""
