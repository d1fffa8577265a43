"""One call of `publish`: for each log its chunks, then its tiles and packs, then its checkpoint.

Files are only ever created, and the checkpoint is replaced only if it is still the one that was
compared with ours. So of two racing histories one wins, whole. The loser leaves files that no
checkpoint covers, at paths that the winner may need later. Those are replaced behind a fence.
"""

import functools
import time
import zlib
from contextlib import suppress
from typing import NamedTuple

from .. import limits
from ..errors import MirrorError, VerificationError
from ..iteration import concurrently
from ..progress import OnProgress, Progress
from ..query.listings import last_at, unfinished_pulls
from ..results import Synced
from ..storage.folder import Folder
from ..storage.logs import Log, all_logs
from ..storage.settings import remember_published
from ..tlog.note import VerifierKey
from ..tlog.tiles import WIDTH, Tile, format_bundle, levels, new_tiles
from . import layout
from .artifacts import ChunkPublisher
from .layout import BUNDLES, INDEX, PACKS, checkpoint_path, split_fence, tile_path, with_fence
from .local import LocalLog, publishable_logs
from .remote import RemoteLog, find_fork, fork_error
from .report import BEHIND, SyncReport, Transfer
from .transport import Destination, Version

_ATTEMPTS = 50


class _Obstacle(NamedTuple):
    """A file that is not what the log needs at its path."""

    tile: Tile
    path: str
    found: Version


class Publication:
    def __init__(
        self, folder: Folder, target: Destination, progress: OnProgress, *, repair: bool
    ) -> None:
        self._folder, self._target, self._progress, self._repair = folder, target, progress, repair
        self._ledger = SyncReport()
        self._created: list[str] = []
        self._chunks = ChunkPublisher(folder, target, progress, repair=repair)

    def run(self) -> Synced:
        ledger, published = self._ledger, []
        self._index()
        logs = publishable_logs(self._folder)
        ledger.notices += self._target.prepare([layout.log_folder(log.key.name) for log in logs])
        for log in logs:
            with ledger.transfer(log.key, self._target.name) as transfer:
                self._publish(LocalLog(self._folder, log), transfer)
                published.append(log)
        with ledger.step():
            offered = self._announce([log.key for log in published])
            with self._folder.read() as tables:
                unfinished = unfinished_pulls(all_logs(tables))
            ledger.notices += unfinished
            settled = not (ledger.errors or unfinished)
            # A mirror that is ahead may have erased what this store still holds.
            behind = {each.origin for each in ledger.logs if each.state == BEHIND}
            current = [log for log in published if log.key.name not in behind]
            settled = settled and not behind
            ledger.notices += self._chunks.reconcile(current, offered, settled=settled)
        self._target.finish()
        if published or self._chunks.sent:
            remember_published(self._folder, self._target.name)
        ledger.artifacts = len(self._chunks.sent)
        ledger.repaired += self._chunks.repaired + len(self._created) * self._repair
        return ledger.finish()

    def _publish(self, local: LocalLog, transfer: Transfer) -> None:
        key, path, size = local.log.key, checkpoint_path(local.log.key), local.head.size
        with self._folder.read() as tables:
            at = last_at(tables, local.log, size)
        for attempt in range(_ATTEMPTS):
            seen = self._await_turn(local)
            old = self._compare(local.log, seen, transfer)
            if not attempt:
                transfer.before = transfer.size
            if transfer.size > size:
                transfer.behind = True
                self._ledger.notices.append(
                    f"{self._target.name} has more of {key.name} than this store, and keeps it; "
                    "`kistore pull` catches up"
                )
                return
            if old == size and not self._repair:
                transfer.at = at
                return
            if not self._is_safe_to_race() and not (seen := self._fence(local, seen)):
                continue
            first = 0 if self._repair else transfer.size
            self._chunks.send_for(local.log, range(first, size))
            obstacles = self._write_files(local, first)
            if obstacles and not (seen := self._replace(local, obstacles, seen)):
                continue
            if self._put_and_read_back(path, local.log.checkpoint, seen):
                if not self._is_safe_to_race() and self._write_files(local, first):
                    hint = "stop the other publisher, and publish with --repair"
                    raise MirrorError("another publisher wrote over its files", hint=hint)
                self._drop_partials(key, transfer.size, size)
                transfer.size, transfer.at = size, at
                return
        raise MirrorError("other publishers keep changing it; try again")

    def _is_safe_to_race(self) -> bool:
        """Whether the mirror has conditional writes. If not, warns once."""
        if self._target.has_conditional_writes():
            return True
        warning = (
            f"{self._target.name} ignores conditional writes (If-None-Match, If-Match), "
            "so only one writer at a time is safe there"
        )
        if warning not in self._ledger.notices:
            self._ledger.notices.append(warning)
        return False

    def _put_and_read_back(self, path: str, data: bytes, seen: Version | None) -> Version | None:
        """Replace a file that others may replace too. Returns it, unless one of them won."""
        is_safe = self._is_safe_to_race()
        self._target.put(path, data, replacing=seen)
        if not is_safe:
            # A rival that saw the old file just before this write is about to write over it.
            time.sleep(limits.SETTLE_SECONDS)
        found = self._target.version(path, max(limits.INDEX_BYTES, len(data)))
        return found if found and found.data == data else None

    def _fence(self, local: LocalLog, seen: Version | None) -> Version | None:
        """Claim the log's files. Returns the checkpoint then, or None if overtaken."""
        fenced = with_fence(seen.data if seen else b"", local.head)
        return self._put_and_read_back(checkpoint_path(local.log.key), fenced, seen)

    def _compare(self, log: Log, seen: Version | None, transfer: Transfer) -> int | None:
        """The size that is published, if that history agrees with ours."""
        if seen is None or (seen.data and not split_fence(seen.data)[0]):
            return None
        try:
            remote = RemoteLog(self._target, log.key, seen.data)
        except VerificationError as error:
            error.hint = f"{error.hint}; if it is damaged, delete it and publish with --repair"
            raise
        transfer.size = remote.head.size
        if fork := find_fork(self._folder, log, remote):
            raise fork_error(self._folder, fork)
        return remote.head.size

    def _write_files(self, local: LocalLog, old: int) -> list[_Obstacle]:
        size, obstacles = local.head.size, []
        tiles = (tile for level in levels(size) for tile in new_tiles(level, old, size))
        write = functools.partial(self._write_tile, local)
        for done, found in enumerate(concurrently(write, tiles, writes=True), 1):
            obstacles += found
            task = f"publishing {local.log.key.name}"
            self._progress(Progress(task, min(done * WIDTH, size - old), size - old))
        return obstacles

    def _write_tile(self, local: LocalLog, tile: Tile) -> list[_Obstacle]:
        obstacles = []
        for path, data in _files(local, tile).items():
            found = self._target.version(path, limits.PACK_BYTES) if self._repair else None
            found = found or self._create(path, data)
            if found and not _is_same(path, found.data, data):
                obstacles.append(_Obstacle(tile, path, found))
        return obstacles

    def _create(self, path: str, data: bytes) -> Version | None:
        """Write a file unless its path is taken. If it is, returns what is there."""
        for _ in range(limits.FETCH_ATTEMPTS):
            if self._target.put(path, data, replacing=None):
                self._created.append(path)
                return None
            # A rival may delete a partial file between the two requests.
            if found := self._target.version(path, limits.PACK_BYTES):
                return found
        raise MirrorError(f"{self._target.name}/{path} can be neither written nor read")

    def _await_turn(self, local: LocalLog) -> Version | None:
        """The checkpoint, once no one is replacing files with those of another history."""
        last, since = None, 0.0
        while True:
            seen = self._target.version(checkpoint_path(local.log.key), limits.NOTE_BYTES)
            claim = split_fence(seen.data)[1] if seen else None
            if claim is None or local.extends(claim):
                return seen
            if seen != last:
                last, since = seen, time.monotonic()
            elif time.monotonic() > since + limits.FENCE_SECONDS:
                return seen
            self._progress(Progress("waiting for another publisher", 0, None))
            time.sleep(0.2)

    def _replace(
        self, local: LocalLog, obstacles: list[_Obstacle], seen: Version | None
    ) -> Version | None:
        """Renews the fence for each file. Returns the checkpoint then, or None if overtaken."""
        for tile, path, found in obstacles:
            data, seen = _files(local, tile)[path], self._fence(local, seen)
            if not (seen and self._target.put(path, data, replacing=found)):
                return None
            self._ledger.repaired += self._repair
        return seen

    def _drop_partials(self, key: VerifierKey, old: int, new: int) -> None:
        """Those of tiles that are full now. Any that stay do no harm."""
        for level in levels(old):
            tile = next(new_tiles(level, old, new), None)
            if tile and tile.width == WIDTH and (old >> 8 * level) % WIDTH:
                kinds = (None,) if level else (None, BUNDLES, PACKS)
                folders = (tile_path(key, tile, kind) + ".p" for kind in kinds)
                with suppress(MirrorError):
                    self._target.delete([p for f in folders for p in self._target.paths_below(f)])

    def _index(self) -> tuple[Version | None, list[VerifierKey]]:
        seen = self._target.version(
            INDEX, limits.PACK_BYTES if self._repair else limits.INDEX_BYTES
        )
        try:
            return seen, layout.parse_index(seen.data) if seen else []
        except layout.NewerFormatError:
            raise
        except MirrorError as error:
            if self._repair:
                return seen, []
            hint = "--repair replaces it; other stores' logs are listed when they next publish"
            raise MirrorError(f"{self._target.name}/{error.reason}", hint=hint) from None

    def _announce(self, keys: list[VerifierKey]) -> list[VerifierKey]:
        """List our logs beside those of other publishers. Returns them all."""
        for _ in range(_ATTEMPTS):
            seen, listed = self._index()
            names = {key.name for key in keys}
            kept = (key for key in listed if key in keys or key.name not in names)
            wanted = list(dict.fromkeys([*kept, *keys]))
            is_listed = seen and set(wanted) == set(listed)
            if is_listed or self._put_and_read_back(INDEX, layout.format_index(wanted), seen):
                return wanted
        raise MirrorError(f"other publishers keep changing {INDEX}; try again")


def _files(local: LocalLog, tile: Tile) -> dict[str, bytes]:
    key = local.log.key
    files = {tile_path(key, tile): local.hashes(tile)}
    if tile.level == 0:
        entries = local.entries(tile)
        files[tile_path(key, tile, BUNDLES)] = format_bundle(entries)
        files[tile_path(key, tile, PACKS)] = local.pack(entries)
    return files


def _is_same(path: str, found: bytes, ours: bytes) -> bool:
    """Another version of zlib may compress one pack differently."""
    if found == ours or f"/{PACKS}/" not in path:
        return found == ours
    plain, inflater = zlib.decompress(ours, 31), zlib.decompressobj(31)
    with suppress(zlib.error):
        same = inflater.decompress(found, len(plain) + 1) == plain
        return same and inflater.eof and not inflater.unused_data
    return False
