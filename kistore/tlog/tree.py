"""A whole RFC 6962 tree in memory, whose leaves may change."""

from collections.abc import Iterable
from hashlib import sha256

from .merkle import EMPTY_ROOT, TreeHead, prove_inclusion

_HASH = 32


class Tree:
    """Each level is one array of hashes. A node without a sibling moves up unchanged."""

    def __init__(self, leaves: bytes = b"") -> None:
        self.levels = [bytearray()]
        self.replace_from(0, leaves)

    @classmethod
    def restored(cls, size: int, levels: memoryview) -> "Tree":
        """From the `levels` of a tree of this size, joined."""
        tree = cls()
        tree.levels = [bytearray(levels[: size * _HASH])]
        while size > 1:
            levels, size = levels[size * _HASH :], (size + 1) // 2
            tree.levels.append(bytearray(levels[: size * _HASH]))
        return tree

    def head(self) -> TreeHead:
        return TreeHead(len(self.levels[0]) // _HASH, bytes(self.levels[-1]) or EMPTY_ROOT)

    def path(self, index: int) -> list[bytes]:
        return prove_inclusion(index=index, size=self.head().size, read=self._node)

    def leaves(self, start: int, end: int) -> bytes:
        return bytes(self.levels[0][start * _HASH : end * _HASH])

    def replace(self, leaves: Iterable[tuple[int, bytes]]) -> None:
        """Change leaves in place, which rehashes only their paths."""
        changed = set()
        for index, leaf in leaves:
            self.levels[0][index * _HASH : (index + 1) * _HASH] = leaf
            changed.add(index)
        for below, level in zip(self.levels, self.levels[1:], strict=False):
            for index in (changed := {each // 2 for each in changed}):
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
    paired = len(nodes) - len(nodes) % (2 * _HASH)
    pairs = range(0, paired, 2 * _HASH)
    hashes = [sha256(b"\x01" + nodes[at : at + 2 * _HASH]).digest() for at in pairs]
    return b"".join(hashes) + nodes[paired:]
