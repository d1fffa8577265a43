"""Makes a mirror's files from a store, and checks them so that damage is not passed on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import DamagedStoreError, VerificationError
from ..query.artifacts import status_of
from ..query.snapshot import snapshot
from ..storage.artifacts import held_descriptors_naming
from ..storage.chunks import RE_ADD, chunk_path
from ..storage.folder import Folder
from ..storage.logs import ENTRY_KEY, Log, all_logs, node_reader, own_log
from ..storage.objects import read_by_digest
from ..storage.witnessed import last_cosigned, witness_policy, witnessed_keys
from ..tlog.entry import parse_entry
from ..tlog.merkle import Frontier, TreeHead
from ..tlog.tiles import (
    HEIGHT,
    Tile,
    TileReader,
    check_entries,
    format_bundle,
    parse_tile_name,
    tile_at,
)
from . import layout

_LOG_FILE = re.compile(r"([0-9a-f]{64})/(?:checkpoint|(pack|tile/entries|tile/[0-7])/(.+))")
_CHUNK_FILE = re.compile(r"chunks/[0-9a-f]{2}/([0-9a-f]{64})")


class LocalLog:
    """Reads a log of this store as a mirror's files, up to its last complete checkpoint."""

    def __init__(self, folder: Folder, log: Log) -> None:
        self._folder, self.log, self.head = folder, log, log.head()
        self._tiles = TileReader(self.head, self._stored_tile)

    def extends(self, head: TreeHead) -> bool:
        """Whether the log begins with the entries that `head` covers."""
        with self._as_store_damage():
            return (
                head.size <= self.head.size
                and Frontier.at(head.size, self._tiles.read).head() == head
            )

    def hashes(self, tile: Tile) -> bytes:
        """Return the content of a tile's file."""
        with self._as_store_damage():
            return b"".join(self._tiles.hashes(tile.level, tile.number)[: tile.width])

    def entries(self, bundle: Tile) -> list[bytes]:
        """Return a bundle's entries, checked against the checkpoint."""
        with self._folder.read() as tables:
            keys = (ENTRY_KEY.pack(self.log.ident, index) for index in bundle.indexes)
            entries = [tables.entries.get(key) or b"" for key in keys]
        with self._as_store_damage():
            check_entries(entries, self._tiles.root_of_bundle(bundle))
        return entries

    def pack(self, entries: list[bytes]) -> bytes:
        """Return the pack of the objects that these entries name."""
        digests = layout.named_objects(map(parse_entry, entries))
        with self._folder.read() as tables:
            objects = [read_by_digest(tables, each)[1] for each in digests]
        return layout.format_pack(objects)

    def _stored_tile(self, tile: Tile) -> bytes:
        with self._folder.read() as tables:
            read = node_reader(tables, self.log.ident)
            return b"".join([read(HEIGHT * tile.level, index) for index in tile.indexes])

    @contextmanager
    def _as_store_damage(self) -> Iterator[None]:
        try:
            yield
        except VerificationError as error:
            raise DamagedStoreError(f"{self.log.key.name} is damaged: {error.reason}") from None


def publishable_logs(folder: Folder) -> list[Log]:
    """Return the store's logs in order, except those whose first pull is unfinished.

    With witnesses, a log of its own chain is as of its last checkpoint that they have cosigned.
    """
    with folder.read_latest() as tables:
        logs = {log.ident: log for log in all_logs(tables) if log.checkpoint or not log.unfinished}
        ordered = [logs[ident] for ident in folder.log_order(tables) if ident in logs]
        if witness_policy(folder) is None:
            return ordered
        own = set(witnessed_keys(folder.trust_policy(tables), own_log(tables).key))
        found = (last_cosigned(tables, log) if log.key in own else log for log in ordered)
        return list(filter(None, found))


def held_chunk(folder: Folder, name: bytes) -> bytes | None:
    """Return a chunk's bytes, or None unless it is part of a held, unredacted artifact.

    Raise if it is damaged.
    """
    with snapshot(folder) as view:
        users = (
            status_of(view, each.artifact).held
            for each in held_descriptors_naming(view.tables, name)
        )
        descriptor = next(filter(None, users), None)
    if descriptor is None:
        return None
    data = folder.chunks.read(next(each for each in descriptor.chunks() if each.name == name))
    if data is None:
        with folder.read() as tables:
            if tables.checked.get(descriptor.artifact):
                raise DamagedStoreError(f"{chunk_path(name)} is damaged", hint=RE_ADD)
    return data


def mirror_file(folder: Folder, path: str) -> bytes | None:
    """Return the file that `publish` would put at this path, or None if there is none.

    Partial tiles of the log's earlier sizes are returned too.
    """
    if path == layout.INDEX:
        return layout.format_index(log.key for log in publishable_logs(folder))
    if match := _CHUNK_FILE.fullmatch(path):
        name = bytes.fromhex(match[1])
        return held_chunk(folder, name) if chunk_path(name) == path else None
    if match := _LOG_FILE.fullmatch(path):
        for log in publishable_logs(folder):
            if layout.log_folder(log.key.name) == match[1]:
                return _log_file(LocalLog(folder, log), match[2], match[3])
    return None


def _log_file(local: LocalLog, kind: str | None, name: str) -> bytes | None:
    if kind is None:
        return local.log.checkpoint
    tile = parse_tile_name(int(kind[-1]) if kind[-1].isdigit() else 0, name)
    if tile is None or tile.width > tile_at(local.head.size, tile.level, tile.number).width:
        return None
    if kind == layout.PACKS:
        return local.pack(local.entries(tile))
    return format_bundle(local.entries(tile)) if kind == layout.BUNDLES else local.hashes(tile)
