"""RFC 6962 Merkle trees: building, proving and checking.

Stored hashes come in through a `ReadNode` function, so a list can stand in for a database.
"""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

from ..errors import VerificationError

EMPTY_ROOT = sha256(b"").digest()

# (height, index) -> the hash of the complete subtree over entries index·2^height and following.
ReadNode = Callable[[int, int], bytes]

_HASH = 32


class TreeHead(NamedTuple):
    """A tree's size and root. They travel together, since a proof alone authenticates neither."""

    size: int
    root: bytes


class NodeRun(NamedTuple):
    """Neighbouring nodes of one height."""

    height: int
    first: int
    hashes: list[bytes]


def leaf_hash(entry: bytes) -> bytes:
    # RFC 6962 §2.1: the prefixes keep a leaf from passing for an inner node.
    return sha256(b"\x00" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Frontier:
    """The right edge of a tree: the O(log n) hashes that appending needs."""

    def __init__(self) -> None:
        self.size = 0
        self._edge: dict[int, bytes] = {}

    @classmethod
    def at(cls, size: int, read: ReadNode) -> "Frontier":
        """Return the frontier of a stored tree's first `size` leaves."""
        frontier = cls()
        frontier.size = size
        for height in range(size.bit_length()):
            if size >> height & 1:
                frontier._edge[height] = read(height, (size >> height) - 1)
        return frontier

    def extend(self, leaves: list[bytes]) -> list[NodeRun]:
        """Append leaf hashes, and return every node that this completes, by height."""
        completed = []
        height, first, level = 0, self.size, leaves
        self.size += len(leaves)
        while level:
            completed.append(NodeRun(height, first, level))
            if first & 1:
                level = [self._edge.pop(height), *level]
            if len(level) & 1:
                self._edge[height] = level[-1]
            level = list(map(node_hash, level[::2], level[1::2]))
            height, first = height + 1, first >> 1
        return completed

    def head(self) -> TreeHead:
        root = None
        for _, subtree in sorted(self._edge.items()):
            root = subtree if root is None else node_hash(subtree, root)
        return TreeHead(self.size, root or EMPTY_ROOT)


def root_of(leaves: list[bytes]) -> bytes:
    """Return the root over leaf hashes, or over complete subtrees of one height."""
    frontier = Frontier()
    frontier.extend(leaves)
    return frontier.head().root


def prove_inclusion(*, index: int, size: int, read: ReadNode) -> list[bytes]:
    """Return the path from a leaf to the root, the leaf's sibling first."""
    return [_range_hash(*each, read) for each in _inclusion_ranges(index, size)]


def prove_consistency(*, old_size: int, new_size: int, read: ReadNode) -> list[bytes]:
    """Return the proof that the tree of `new_size` extends the tree of `old_size`."""
    return [_range_hash(*each, read) for each in _consistency_ranges(old_size, new_size)]


def _inclusion_ranges(index: int, size: int) -> list[tuple[int, int]]:
    """Return the start and end of the entries below each hash of an inclusion proof."""
    if not 0 <= index < size:
        raise ValueError(f"a tree of size {size} has no entry {index}")
    start, end, ranges = 0, size, []
    while end - start > 1:
        middle = _split(start, end)
        if index < middle:
            ranges.append((middle, end))
            end = middle
        else:
            ranges.append((start, middle))
            start = middle
    return ranges[::-1]


def _consistency_ranges(old_size: int, new_size: int) -> list[tuple[int, int]]:
    """Return the start and end of the entries below each hash of a consistency proof."""
    if not 0 < old_size <= new_size:
        raise ValueError(f"there is no proof from size {old_size} to size {new_size}")
    start, end, ranges = 0, new_size, []
    while end != old_size:
        middle = _split(start, end)
        if old_size <= middle:
            ranges.append((middle, end))
            end = middle
        else:
            ranges.append((start, middle))
            start = middle
    if start:
        ranges.append((start, end))
    return ranges[::-1]


def check_inclusion(proof: Sequence[bytes], *, leaf: bytes, index: int, head: TreeHead) -> None:
    """Raise unless the proof puts the leaf hash at `index` in the tree of `head`."""
    _check_lengths(leaf, head.root, *proof)
    if not 0 <= index < head.size or _climb(leaf, index, head.size - 1, proof)[1] != head.root:
        raise VerificationError(f"the proof does not put the entry at {index} of {head.size}")


def check_consistency(proof: Sequence[bytes], *, old: TreeHead, new: TreeHead) -> None:
    """Raise unless `new` extends `old`. RFC 6962 defines no proof from an empty tree."""
    _check_lengths(old.root, new.root, *proof)
    if old.size > 0 and old == new and not proof:
        return
    if 0 < old.size < new.size and proof:
        # The walk starts at the last complete subtree of the old tree. When that is the whole
        # old tree, the proof leaves its hash out.
        height = (old.size & -old.size).bit_length() - 1
        start, *path = [old.root, *proof] if old.size == 1 << height else proof
        position, last = (old.size - 1) >> height, (new.size - 1) >> height
        if _climb(start, position, last, path) == (old.root, new.root):
            return
    raise VerificationError(f"the proof does not show that size {new.size} extends {old.size}")


def _climb(start: bytes, position: int, last: int, path: Sequence[bytes]) -> tuple[bytes, bytes]:
    """Follow a proof up, and return the roots of the tree that ends at `start` and of the whole.

    This is the loop of RFC 9162 §2.1.3.2 and §2.1.4.2.
    """
    prefix = whole = start
    for sibling in path:
        if last == 0:
            raise VerificationError("the proof is too long")
        if position & 1 or position == last:
            prefix, whole = node_hash(sibling, prefix), node_hash(sibling, whole)
            while position and not position & 1:
                position, last = position >> 1, last >> 1
        else:
            whole = node_hash(whole, sibling)
        position, last = position >> 1, last >> 1
    if last:
        raise VerificationError("the proof is too short")
    return prefix, whole


def _check_lengths(*hashes: bytes) -> None:
    if any(len(value) != 32 for value in hashes):
        raise VerificationError("a hash is not 32 bytes long")


def _split(start: int, end: int) -> int:
    """Return where RFC 6962 splits a range: after the largest power of two below its length."""
    return start + (1 << (end - start - 1).bit_length() - 1)


def _range_hash(start: int, end: int, read: ReadNode) -> bytes:
    height = (end - start).bit_length() - 1
    if end - start == 1 << height:
        return read(height, start >> height)
    middle = _split(start, end)
    return node_hash(_range_hash(start, middle, read), _range_hash(middle, end, read))


class Prefix(NamedTuple):
    """The first entries of a larger tree, with the proof that it extends them."""

    head: TreeHead
    proof: list[bytes]


def prefix_in_path(
    path: Sequence[bytes], *, leaf: bytes, index: int, size: int, at_most: int
) -> Prefix | None:
    """Return the longest prefix of `at_most` entries or fewer that a valid inclusion proof gives.

    Such a proof gives the prefix that ends with its leaf, and one for each hash to the leaf's left.
    """
    known = dict(zip(_inclusion_ranges(index, size), path, strict=True))
    known[index, index + 1] = leaf

    def node(start: int, end: int) -> bytes:
        if (start, end) in known:
            return known[start, end]
        middle = _split(start, end)
        return node_hash(node(start, middle), node(middle, end))

    if not (ends := [end for _, end in known if end <= min(at_most, index + 1)]):
        return None
    proof = [node(*each) for each in _consistency_ranges(max(ends), size)]
    return Prefix(TreeHead(max(ends), node(0, max(ends))), proof)


class History(NamedTuple):
    """A checkpoint, its tree head, and ever shorter prefixes of that tree."""

    checkpoint: bytes
    head: TreeHead
    prefixes: tuple[Prefix, ...] = ()

    @property
    def start(self) -> TreeHead:
        """The head of the shortest prefix, or of the whole tree if there is none."""
        return self.prefixes[-1].head if self.prefixes else self.head

    def back_to(self, size: int, read: ReadNode) -> "History":
        """Return the history with the prefix of `size` entries added, if that is shorter.

        `size` must not be 0, and `read` must know the nodes of `start`.
        """
        if size >= self.start.size:
            return self
        return self._replace(prefixes=(*self.prefixes, _prefix_of(self.start.size, size, read)))

    def check(self) -> None:
        """Raise unless each prefix is consistent with the tree before it."""
        larger = self.head
        for prefix in self.prefixes:
            check_consistency(prefix.proof, old=prefix.head, new=larger)
            larger = prefix.head


class Tree:
    """A Merkle tree in memory, whose leaves can be changed.

    Each level is one array of hashes. A node without a sibling moves up unchanged.
    """

    def __init__(self, leaves: bytes = b"") -> None:
        self.levels = [bytearray()]
        self.replace_from(0, leaves)

    @classmethod
    def restored(cls, size: int, levels: memoryview) -> "Tree":
        """Return the tree of `size` leaves whose `levels` were saved end to end."""
        tree = cls()
        tree.levels = [bytearray(levels[: size * _HASH])]
        while size > 1:
            levels, size = levels[size * _HASH :], (size + 1) // 2
            tree.levels.append(bytearray(levels[: size * _HASH]))
        return tree

    def head(self) -> TreeHead:
        return TreeHead(len(self.levels[0]) // _HASH, bytes(self.levels[-1]) or EMPTY_ROOT)

    def path(self, index: int) -> list[bytes]:
        """Return the inclusion proof of a leaf."""
        return prove_inclusion(index=index, size=self.head().size, read=self._node)

    def leaves(self, start: int, end: int) -> bytes:
        """Return the leaf hashes from `start` up to `end`, joined."""
        return bytes(self.levels[0][start * _HASH : end * _HASH])

    def replace(self, leaves: Iterable[tuple[int, bytes]]) -> None:
        """Change leaves in place, which rehashes only their paths."""
        changed = set()
        for index, leaf in leaves:
            self.levels[0][index * _HASH : (index + 1) * _HASH] = leaf
            changed.add(index)
        for below, level in zip(self.levels, self.levels[1:], strict=False):
            changed = {each // 2 for each in changed}
            for index in changed:
                level[index * _HASH : (index + 1) * _HASH] = _parents(
                    below[2 * index * _HASH : 2 * (index + 1) * _HASH]
                )

    def replace_from(self, index: int, leaves: bytes) -> None:
        """Put any number of leaves in the place of those from `index` on."""
        levels, height = self.levels, 0
        levels[0][index * _HASH :] = leaves
        while len(levels[height]) > _HASH:
            if height + 1 == len(levels):
                levels.append(bytearray())
                index = 0
            index //= 2
            levels[height + 1][index * _HASH :] = _parents(levels[height][2 * index * _HASH :])
            height += 1
        del levels[height + 1 :]

    def _node(self, height: int, index: int) -> bytes:
        return bytes(self.levels[height][index * _HASH : (index + 1) * _HASH])


def _parents(nodes: bytearray) -> bytes:
    """Return the level above these nodes. A last node without a sibling is kept as it is."""
    paired = len(nodes) - len(nodes) % (2 * _HASH)
    pairs = range(0, paired, 2 * _HASH)
    hashes = [sha256(b"\x01" + nodes[at : at + 2 * _HASH]).digest() for at in pairs]
    return b"".join(hashes) + nodes[paired:]


def _prefix_of(larger: int, size: int, read: ReadNode) -> Prefix:
    proof = prove_consistency(old_size=size, new_size=larger, read=read)
    return Prefix(Frontier.at(size, read).head(), proof)
