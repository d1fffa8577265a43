"""C2SP tlog-tiles: how a tree is cut into files, and a reader that verifies each of them."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..errors import VerificationError
from .merkle import Frontier, TreeHead, leaf_hash, root_of

HEIGHT = 8
WIDTH = 1 << HEIGHT
BUNDLE_BYTES = WIDTH * (2 + 0xFFFF)

_NAME = re.compile(r"((?:x[0-9]{3}/){0,5}[0-9]{3})(?:\.p/([1-9][0-9]{0,2}))?")


class Tile(NamedTuple):
    """The position of one file: `width` hashes of one level, or at level 0 as many entries."""

    level: int
    number: int
    width: int

    @property
    def name(self) -> str:
        """The part of its path that follows the level, such as `x001/234.p/5`."""
        *higher, last = f"{self.number:,}".split(",")
        steps = [*(f"x{step:0>3}" for step in higher), f"{last:0>3}"]
        return "/".join(steps) + ("" if self.width == WIDTH else f".p/{self.width}")

    @property
    def indexes(self) -> range:
        """The positions in its level that the tile covers."""
        return range(self.number * WIDTH, self.number * WIDTH + self.width)

    def completed(self) -> "Tile":
        """Return the full tile at the same position."""
        return self._replace(width=WIDTH)


def parse_tile_name(level: int, name: str) -> Tile | None:
    """Return the tile with this name, or None unless the name is spelt canonically."""
    if match := _NAME.fullmatch(name):
        tile = Tile(level, int(re.sub("[x/]", "", match[1])), int(match[2] or WIDTH))
        return tile if tile.name == name and tile.width <= WIDTH else None
    return None


def tile_at(size: int, level: int, number: int) -> Tile:
    """Return a tile with the width that it has in a tree of this size, which may be 0."""
    return Tile(level, number, max(0, min(WIDTH, (size >> HEIGHT * level) - number * WIDTH)))


def levels(size: int) -> range:
    """Return the levels at which a tree of this size has tiles."""
    return range(-(-size.bit_length() // HEIGHT))


def new_tiles(level: int, old_size: int, new_size: int) -> Iterator[Tile]:
    """Yield the tiles of one level that the tree of `new_size` has and that of `old_size` lacks."""
    old, new = old_size >> HEIGHT * level, new_size >> HEIGHT * level
    if new <= old:
        return
    for number in range(old // WIDTH, -(-new // WIDTH)):
        yield tile_at(new_size, level, number)


def format_bundle(entries: Sequence[bytes]) -> bytes:
    """Return entries as a bundle: each one after its length in two bytes."""
    return b"".join(len(entry).to_bytes(2) + entry for entry in entries)


def parse_bundle(data: bytes, width: int) -> list[bytes]:
    """Return a bundle's entries. Raises unless it holds exactly `width` of them."""
    entries, end = [], 0
    for _ in range(width):
        start = end + 2
        end = start + int.from_bytes(data[start - 2 : start])
        entries.append(data[start:end])
    if end != len(data):
        raise VerificationError(f"it does not hold exactly {width} entries")
    return entries


class TileReader:
    """Reads the hashes of a signed tree from tiles, proving each against the root first.

    `fetch` returns a tile's bytes, and need not be trusted.
    """

    def __init__(self, head: TreeHead, fetch: Callable[[Tile], bytes]) -> None:
        self.head, self._fetch = head, fetch
        self._edge: dict[int, list[bytes]] | None = None
        self._full = functools.lru_cache(maxsize=64)(self._read_full)

    def hashes(self, level: int, number: int) -> list[bytes]:
        """Return the verified hashes of one tile."""
        if tile_at(self.head.size, level, number).width == WIDTH:
            return self._full(level, number)
        if self._edge is None:
            self._edge = self._read_edge()
        return self._edge[level]

    def read(self, height: int, index: int) -> bytes:
        """Return the verified hash of one node. This method is a `ReadNode`."""
        return _node(self.hashes, height, index)

    def root_of_bundle(self, bundle: Tile) -> bytes:
        """Return the verified root over a bundle's entries.

        A full bundle's root is in the level above, so its own tile is not fetched.
        """
        if bundle.width == WIDTH:
            return self.read(HEIGHT, bundle.number)
        return root_of(self.hashes(0, bundle.number)[: bundle.width])

    def _read_edge(self) -> dict[int, list[bytes]]:
        """Fetch and verify the partial tile of each level.

        Together they give the root, and every hash in them goes into it.
        """
        size = self.head.size
        last = (tile_at(size, level, size >> HEIGHT * (level + 1)) for level in levels(size))
        edge = {tile.level: self._fetch_hashes(tile) for tile in last if tile.width}
        read = functools.partial(_node, lambda level, _: edge[level])
        if Frontier.at(size, read).head() != self.head:
            raise VerificationError("the partial tiles do not give the root that is signed")
        return edge

    def _read_full(self, level: int, number: int) -> list[bytes]:
        tile = Tile(level, number, WIDTH)
        hashes = self._fetch_hashes(tile)
        if root_of(hashes) != self.read(HEIGHT * (level + 1), number):
            raise VerificationError(f"tile/{level}/{tile.name} is not part of the signed tree")
        return hashes

    def _fetch_hashes(self, tile: Tile) -> list[bytes]:
        data = self._fetch(tile)
        if len(data) != 32 * tile.width:
            raise VerificationError(f"tile/{tile.level}/{tile.name} has the wrong length")
        return [data[start : start + 32] for start in range(0, len(data), 32)]


def check_entries(entries: Sequence[bytes], root: bytes) -> None:
    """Raise unless a bundle's entries give `root`, which is from `TileReader.root_of_bundle`."""
    if root_of(list(map(leaf_hash, entries))) != root:
        raise VerificationError("its entries are not those of the signed tree")


def _node(hashes: Callable[[int, int], list[bytes]], height: int, index: int) -> bytes:
    """Compute a node's hash from the tile that holds the nodes below it."""
    level, above = divmod(height, HEIGHT)
    number, first = divmod(index << above, WIDTH)
    return root_of(hashes(level, number)[first : first + (1 << above)])
