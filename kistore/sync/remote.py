"""Reads a log from a mirror, and detects forks.

Everything that is read has been proved against the log's signed checkpoint.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar

from .. import limits
from ..errors import ForkError, InputError, VerificationError
from ..iteration import concurrently
from ..policy.links import Link, accept_key_entry
from ..proofs.misconduct import Fork
from ..query.forks import checked_back_to, fork_error
from ..storage.folder import Folder
from ..storage.logs import Log, was_own
from ..tlog.entry import Entry, parse_entry
from ..tlog.merkle import History
from ..tlog.note import VerifierKey, open_checkpoint
from ..tlog.tiles import (
    BUNDLE_BYTES,
    WIDTH,
    Tile,
    TileReader,
    check_entries,
    new_tiles,
    parse_bundle,
    tile_at,
)
from .layout import (
    BUNDLES,
    PACKS,
    Read,
    checkpoint_path,
    log_folder,
    named_objects,
    read_pack,
    split_fence,
    tile_path,
)
from .transport import Mirror, MissingError, read_all

T = TypeVar("T")


class Bundle(NamedTuple):
    """A tile's entries, as bytes and parsed, and the objects that they name, by digest."""

    tile: Tile
    entries: list[bytes]
    parsed: list[Entry | None]
    objects: dict[bytes, bytes]


class RemoteLog:
    """A log at a mirror, as of one checkpoint, which is fetched unless `note` gives it."""

    def __init__(self, mirror: Mirror, key: VerifierKey, note: bytes | None = None) -> None:
        self.mirror, self.key = mirror, key
        if note is None:
            note = mirror.read(checkpoint_path(key), limits.NOTE_BYTES)
        self.checkpoint = split_fence(note)[0]
        if note and not self.checkpoint:
            raise MissingError(f"{mirror.name} has no checkpoint of {key.name} yet")
        try:
            self.head = open_checkpoint(self.checkpoint, key)
        except VerificationError as error:
            hint = f"it is damaged, or signed by another key of that name than {key}"
            if b"\r\n" in note:
                hint = (
                    "its line endings were changed, as git's autocrlf does; "
                    "commit the .gitattributes that `kistore publish` writes"
                )
            reason = f"{mirror.name}/{checkpoint_path(key)}: {error.reason}"
            raise VerificationError(reason, hint=hint) from None
        self.tiles = TileReader(self.head, self._tile)

    def history(self, size: int) -> History:
        """Return the checkpoint, with the proof that leads back to the log's head at `size`."""
        return History(self.checkpoint, self.head).back_to(size, self.tiles.read)

    def as_pulled(self, ident: int, size: int) -> Log:
        """Return the `Log` that a store has once it has pulled the first `size` entries."""
        if size == self.head.size:
            return Log(ident, self.key, self.checkpoint)
        return Log(ident, self.key, b"", (self.checkpoint, self.history(size).prefixes[0]))

    def bundle(self, tile: Tile, root: bytes) -> Bundle:
        """Fetch and check a tile's entries and objects. Get `root` from `tiles.root_of_bundle`."""

        def read_entries(read: Read, found: Tile) -> list[bytes]:
            entries = parse_bundle(read_all(read), found.width)[: tile.width]
            check_entries(entries, root)
            return entries

        def read_objects(read: Read, found: Tile) -> list[bytes]:
            return read_pack(read, digests, whole=found == tile)

        entries = self._fetch(tile, BUNDLES, BUNDLE_BYTES, read_entries)
        parsed = list(map(parse_entry, entries))
        digests = named_objects(parsed)
        objects = self._fetch(tile, PACKS, limits.PACK_BYTES, read_objects)
        return Bundle(tile, entries, parsed, dict(zip(digests, objects, strict=True)))

    def bundles(self, start: int) -> Iterator[Bundle]:
        """Yield the bundles in order, from the one that has entry `start`."""
        wanted = new_tiles(0, start, self.head.size)
        jobs = ((each, self.tiles.root_of_bundle(each)) for each in wanted)
        return concurrently(
            lambda job: self.bundle(*job), jobs, threads=self.mirror.bundles_at_once
        )

    def _tile(self, tile: Tile) -> bytes:
        def parse(read: Read, found: Tile) -> bytes:
            data = read_all(read)
            if len(data) != 32 * found.width:
                raise VerificationError("it has the wrong length")
            return data[: 32 * tile.width]

        return self._fetch(tile, None, 32 * WIDTH, parse)

    def _fetch(
        self, tile: Tile, kind: str | None, limit: int, parse: Callable[[Read, Tile], T]
    ) -> T:
        """Fetch and parse a tile's file, or the full tile's if a partial one is missing.

        A publisher may delete a partial file once the full one, which begins with the same, is
        there.
        """

        def fetch(found: Tile) -> T:
            path = tile_path(self.key, found, kind)
            return self.mirror.fetch(path, limit, lambda read: parse(read, found))

        try:
            return fetch(tile)
        except MissingError as missing:
            if tile.width == WIDTH:
                raise
            try:
                return fetch(tile.completed())
            except MissingError:
                raise missing from None


def link_at(remote: RemoteLog, index: int, entry_type: str) -> Link | None:
    """Return the link in an entry of a mirror's log, if that is an accepted one of this type."""
    if index >= remote.head.size:
        return None
    tile = tile_at(remote.head.size, 0, index // WIDTH)
    _, _, entries, objects = remote.bundle(tile, remote.tiles.root_of_bundle(tile))
    entry = entries[index % WIDTH]
    if entry and entry.type == entry_type and entry.about is None:
        with suppress(InputError):
            link = accept_key_entry(entry_type, objects[entry.subject]).content
            return link if isinstance(link, Link) else None
    return None


def find_fork(folder: Folder, log: Log, remote: RemoteLog) -> Fork | None:
    """Return the fork between the store's copy of a log and the mirror's, if there is one."""
    ours = log.history()
    if not (ours.head.size and remote.head.size):
        return None
    if remote.head.size >= ours.head.size:
        ours = ours._replace(prefixes=())
    else:
        with folder.read() as tables:
            ours = checked_back_to(tables, log, ours, remote.head.size)
    theirs = remote.history(ours.start.size)
    return None if theirs.start == ours.start else Fork(log.key, (ours, theirs))


def mirror_fork_error(folder: Folder, fork: Fork) -> ForkError:
    """Return the error for a fork at a mirror, with the way out if the log is the store's own."""
    error = fork_error(folder, fork)
    with folder.read() as tables:
        if fork.key in folder.trust_policy(tables).last_good:
            error.hint = (
                f"{error.hint}; the mirror has a history that a recovery excludes, so publish to "
                f"a new address, or first delete its folder {log_folder(fork.key.name)}"
            )
        elif was_own(tables, fork.key):
            error.hint = (
                f"{error.hint}; this store is a diverged copy, and `kistore pull MIRROR --rejoin` "
                "moves its own entries to a successor log"
            )
    return error
