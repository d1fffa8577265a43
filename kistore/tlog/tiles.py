"""C2SP tlog-tiles: how a tree is cut into files, and a reader that believes none of them."""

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
    """`width` hashes of one level, or at level 0 as many entries."""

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
        return range(self.number * WIDTH, self.number * WIDTH + self.width)

    def completed(self) -> "Tile":
        return self._replace(width=WIDTH)


def parse_tile_name(level: int, name: str) -> Tile | None:
    """None for all but the one right spelling."""
    if match := _NAME.fullmatch(name):
        tile = Tile(level, int(re.sub("[x/]", "", match[1])), int(match[2] or WIDTH))
        return tile if tile.name == name and tile.width <= WIDTH else None
    return None


def tile_at(size: int, level: int, number: int) -> Tile:
    """As wide as it is in a tree of this size, which may be not at all."""
    return Tile(level, number, max(0, min(WIDTH, (size >> HEIGHT * level) - number * WIDTH)))


def levels(size: int) -> range:
    return range(-(-size.bit_length() // HEIGHT))


def new_tiles(level: int, old_size: int, new_size: int) -> Iterator[Tile]:
    """Those of one level that the larger tree has and the smaller lacks."""
    old, new = old_size >> HEIGHT * level, new_size >> HEIGHT * level
    for number in range(old // WIDTH, -(-new // WIDTH)) if new > old else ():
        yield tile_at(new_size, level, number)


def format_bundle(entries: Sequence[bytes]) -> bytes:
    return b"".join(len(entry).to_bytes(2) + entry for entry in entries)


def parse_bundle(data: bytes, width: int) -> list[bytes]:
    entries, end = [], 0
    for _ in range(width):
        start = end + 2
        end = start + int.from_bytes(data[start - 2 : start])
        entries.append(data[start:end])
    if end != len(data):
        raise VerificationError(f"it does not hold exactly {width} entries")
    return entries


class TileReader:
    """The hashes of a signed tree. None is given out before it was proved against the root.

    `fetch` returns a tile's bytes, from anywhere.
    """

    def __init__(self, head: TreeHead, fetch: Callable[[Tile], bytes]) -> None:
        self.head, self._fetch = head, fetch
        self._edge: dict[int, list[bytes]] | None = None
        self._full = functools.lru_cache(maxsize=64)(self._read_full)

    def hashes(self, level: int, number: int) -> list[bytes]:
        if tile_at(self.head.size, level, number).width == WIDTH:
            return self._full(level, number)
        if self._edge is None:
            self._edge = self._read_edge()
        return self._edge[level]

    def read(self, height: int, index: int) -> bytes:
        """A `ReadNode`."""
        return _node(self.hashes, height, index)

    def root_of_bundle(self, bundle: Tile) -> bytes:
        """A full bundle's root is in the level above, so its own tile is not needed."""
        if bundle.width == WIDTH:
            return self.read(HEIGHT, bundle.number)
        return root_of(self.hashes(0, bundle.number)[: bundle.width])

    def _read_edge(self) -> dict[int, list[bytes]]:
        """The partial tiles together give the root, and every hash in them goes into it."""
        size = self.head.size
        last = (tile_at(size, level, size >> HEIGHT * (level + 1)) for level in levels(size))
        edge = {tile.level: self._split(tile) for tile in last if tile.width}
        read = functools.partial(_node, lambda level, _: edge[level])
        if Frontier.at(size, read).head() != self.head:
            raise VerificationError("the partial tiles do not give the root that is signed")
        return edge

    def _read_full(self, level: int, number: int) -> list[bytes]:
        hashes = self._split(tile := Tile(level, number, WIDTH))
        if root_of(hashes) != self.read(HEIGHT * (level + 1), number):
            raise VerificationError(f"tile/{level}/{tile.name} is not part of the signed tree")
        return hashes

    def _split(self, tile: Tile) -> list[bytes]:
        data = self._fetch(tile)
        if len(data) != 32 * tile.width:
            raise VerificationError(f"tile/{tile.level}/{tile.name} has the wrong length")
        return [data[start : start + 32] for start in range(0, len(data), 32)]


def check_entries(entries: Sequence[bytes], root: bytes) -> None:
    """`root` comes from `TileReader.root_of_bundle`, for a bundle of as many entries."""
    if root_of(list(map(leaf_hash, entries))) != root:
        raise VerificationError("its entries are not those of the signed tree")


def _node(hashes: Callable[[int, int], list[bytes]], height: int, index: int) -> bytes:
    level, above = divmod(height, HEIGHT)
    number, first = divmod(index << above, WIDTH)
    return root_of(hashes(level, number)[first : first + (1 << above)])
