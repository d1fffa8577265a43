"""`publish`: writes each log's chunks, then its tiles and packs, and then its checkpoint.

Files are normally only created, and the checkpoint is replaced only if it is still the one that was
compared with ours. So if two publishers race with different histories, exactly one wins. The loser
leaves files that no checkpoint covers, at paths that the winner may need later. The winner replaces
those after it has set a fence, which `layout.py` describes.
"""

import functools
import itertools
import time
import zlib
from contextlib import suppress
from typing import NamedTuple

from .. import limits
from ..errors import MirrorError, VerificationError
from ..iteration import concurrently
from ..progress import OnProgress, Progress
from ..query.logs import last_entry_time, unfinished_pulls
from ..results import Synced
from ..storage.folder import Folder
from ..storage.logs import Log, all_logs
from ..storage.settings import remember_published
from ..storage.witnessed import with_signatures, witness_policy
from ..tlog.note import VerifierKey, split_note
from ..tlog.tiles import WIDTH, Tile, format_bundle, levels, new_tiles
from . import layout
from .chunk_publishing import ChunkPublisher
from .layout import BUNDLES, INDEX, PACKS, checkpoint_path, split_fence, tile_path, with_fence
from .local import LocalLog, publishable_logs
from .remote import RemoteLog, find_fork, mirror_fork_error
from .report import BEHIND, SyncReport, Transfer
from .transport import Destination, Version

_ATTEMPTS = 50


class _WrongFile(NamedTuple):
    """A file at the mirror that differs from the one that the log needs at its path."""

    tile: Tile
    path: str
    found: Version


class Publication:
    """One call of `publish`."""

    def __init__(
        self, folder: Folder, target: Destination, progress: OnProgress, *, repair: bool
    ) -> None:
        self._folder, self._target, self._progress, self._repair = folder, target, progress, repair
        self._report = SyncReport()
        self._created: list[str] = []
        self._chunks = ChunkPublisher(folder, target, progress, repair=repair)

    def run(self) -> Synced:
        """Publish every log, update the index, and bring the mirror's chunks up to date."""
        report = self._report
        published = []
        # An index that is damaged or of a newer format must fail before anything is written.
        self._read_index()
        logs = publishable_logs(self._folder)
        report.notices += self._target.prepare([layout.log_folder(log.key.name) for log in logs])
        for log in logs:
            with report.transfer(log.key, self._target.name) as transfer:
                self._publish(LocalLog(self._folder, log), transfer)
                published.append(log)
        with report.step():
            offered = self._update_index([log.key for log in logs], {log.key for log in published})
            with self._folder.read() as tables:
                unfinished = unfinished_pulls(all_logs(tables))
            report.notices += unfinished
            is_complete = not (report.errors or unfinished)
            # A mirror that is ahead may have erased what this store still holds.
            behind = {each.origin for each in report.logs if each.state == BEHIND}
            current = [log for log in published if log.key.name not in behind]
            is_complete = is_complete and not behind
            report.notices += self._chunks.reconcile(current, offered, is_complete=is_complete)
        self._target.finish()
        if published or self._chunks.sent:
            remember_published(self._folder, self._target.name)
        report.artifacts = len(self._chunks.sent)
        if self._repair:
            report.repaired += self._chunks.repaired + len(self._created)
        return report.finish()

    def _publish(self, local: LocalLog, transfer: Transfer) -> None:
        """Publish one log, and start again whenever another publisher gets in first."""
        key, size = local.log.key, local.head.size
        path = checkpoint_path(key)
        with self._folder.read() as tables:
            at = last_entry_time(tables, local.log, size)
        for attempt in range(_ATTEMPTS):
            seen = self._await_turn(local)
            old = self._published_size(local.log, seen, transfer)
            if not attempt:
                transfer.before = transfer.size
            if transfer.size > size:
                transfer.behind = True
                self._report.notices.append(
                    f"{self._target.name} has more of {key.name} than this store, and keeps it; "
                    "`kistore pull` catches up"
                )
                return
            note = local.log.checkpoint
            if seen and old == size:
                # The mirror may have cosignatures that the store lacks, and the other way round.
                note = self._with_lines_of_both(local.log, split_fence(seen.data)[0])
            if seen and old == size and note == split_fence(seen.data)[0] and not self._repair:
                transfer.at = at
                return
            if not self._is_safe_to_race():
                seen = self._fence(local, seen)
                if not seen:
                    continue
            first = 0 if self._repair else transfer.size
            self._chunks.send_for(local.log, range(first, size))
            wrong_files = self._write_files(local, first)
            if wrong_files:
                seen = self._replace_wrong_files(local, wrong_files, seen)
                if not seen:
                    continue
            if self._put_and_read_back(path, note, seen):
                if not self._is_safe_to_race() and self._write_files(local, first):
                    hint = "stop the other publisher, and publish with --repair"
                    raise MirrorError("another publisher wrote over its files", hint=hint)
                self._drop_partials(key, transfer.size, size)
                transfer.size, transfer.at = size, at
                return
        raise MirrorError("other publishers keep changing it; try again")

    def _with_lines_of_both(self, log: Log, published: bytes) -> bytes:
        """Return a published checkpoint, with the signatures that only the store has."""
        (text, ours), (published_text, theirs) = map(split_note, (log.checkpoint, published))
        if text != published_text or set(ours) <= set(theirs):
            return log.checkpoint if self._repair else published
        policy = witness_policy(self._folder)
        return with_signatures(log._replace(checkpoint=published), ours, [policy]).checkpoint

    def _is_safe_to_race(self) -> bool:
        """Whether the mirror has conditional writes. If it has none, add a notice, once."""
        if self._target.has_conditional_writes():
            return True
        warning = (
            f"{self._target.name} ignores conditional writes (If-None-Match, If-Match), "
            "so only one writer at a time is safe there"
        )
        if warning not in self._report.notices:
            self._report.notices.append(warning)
        return False

    def _put_and_read_back(self, path: str, data: bytes, seen: Version | None) -> Version | None:
        """Replace a file that others may replace too.

        Return its new version, or None if another publisher's write won.
        """
        is_safe = self._is_safe_to_race()
        self._target.put(path, data, replacing=seen)
        if not is_safe:
            # A rival that saw the old file just before this write is about to write over it.
            time.sleep(limits.SETTLE_SECONDS)
        found = self._target.version(path, max(limits.INDEX_BYTES, len(data)))
        return found if found and found.data == data else None

    def _fence(self, local: LocalLog, seen: Version | None) -> Version | None:
        """Claim the log's files. Return the fenced checkpoint, or None if a rival won."""
        fenced = with_fence(seen.data if seen else b"", local.head)
        return self._put_and_read_back(checkpoint_path(local.log.key), fenced, seen)

    def _published_size(self, log: Log, seen: Version | None, transfer: Transfer) -> int | None:
        """Return the size of the log at the mirror, if it is there. Raise if it has forked."""
        if seen is None or (seen.data and not split_fence(seen.data)[0]):
            return None
        try:
            remote = RemoteLog(self._target, log.key, seen.data)
        except VerificationError as error:
            error.hint = f"{error.hint}; if it is damaged, delete it and publish with --repair"
            raise
        transfer.size = remote.head.size
        if fork := find_fork(self._folder, log, remote):
            raise mirror_fork_error(self._folder, fork)
        return remote.head.size

    def _write_files(self, local: LocalLog, old: int) -> list[_WrongFile]:
        """Create the files for the entries from `old` on, and return the wrong ones in the way."""
        size = local.head.size
        wrong_files = []
        tiles = (tile for level in levels(size) for tile in new_tiles(level, old, size))
        write = functools.partial(self._write_tile, local)
        for done, found in enumerate(concurrently(write, tiles, writes=True), 1):
            wrong_files += found
            task = f"publishing {local.log.key.name}"
            self._progress(Progress(task, min(done * WIDTH, size - old), size - old))
        return wrong_files

    def _write_tile(self, local: LocalLog, tile: Tile) -> list[_WrongFile]:
        wrong_files = []
        for path, data in _files_of_tile(local, tile).items():
            found = self._target.version(path, limits.PACK_BYTES) if self._repair else None
            found = found or self._create(path, data)
            if found and not _is_same(path, found.data, data):
                wrong_files.append(_WrongFile(tile, path, found))
        return wrong_files

    def _create(self, path: str, data: bytes) -> Version | None:
        """Write a file and return None; or if its path is taken, return what is there."""
        for _ in range(limits.FETCH_ATTEMPTS):
            if self._target.put(path, data, replacing=None):
                self._created.append(path)
                return None
            # A rival may delete a partial file between the two requests.
            if found := self._target.version(path, limits.PACK_BYTES):
                return found
        raise MirrorError(f"{self._target.name}/{path} can be neither written nor read")

    def _await_turn(self, local: LocalLog) -> Version | None:
        """Return the mirror's checkpoint, once it has no fence of a different history.

        A fence that stays unchanged for too long counts as abandoned.
        """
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

    def _replace_wrong_files(
        self, local: LocalLog, wrong_files: list[_WrongFile], seen: Version | None
    ) -> Version | None:
        """Replace the files, and renew the fence before each one.

        Return the fenced checkpoint, or None if a rival won.
        """
        for tile, path, found in wrong_files:
            data = _files_of_tile(local, tile)[path]
            seen = self._fence(local, seen)
            if not (seen and self._target.put(path, data, replacing=found)):
                return None
            if self._repair:
                self._report.repaired += 1
        return seen

    def _drop_partials(self, key: VerifierKey, old: int, new: int) -> None:
        """Delete the partial files of tiles that are now full. Any that stay do no harm."""
        for level in levels(old):
            tile = next(new_tiles(level, old, new), None)
            if tile and tile.width == WIDTH and (old >> 8 * level) % WIDTH:
                kinds = (None,) if level else (None, BUNDLES, PACKS)
                folders = (tile_path(key, tile, kind) + ".p" for kind in kinds)
                with suppress(MirrorError):
                    self._target.delete([p for f in folders for p in self._target.paths_below(f)])

    def _read_index(self) -> tuple[Version | None, list[VerifierKey]]:
        """Return the mirror's index file, and the keys that it lists."""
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

    def _update_index(self, ours: list[VerifierKey], done: set[VerifierKey]) -> list[VerifierKey]:
        """List our logs that are `done` in the index, beside others', and return all the keys.

        The index gives clones their order of credit, and a new key goes last. So the logs after a
        new one that failed wait for it.
        """
        for _ in range(_ATTEMPTS):
            seen, listed = self._read_index()
            keys = list(itertools.takewhile({*done, *listed}.__contains__, ours))
            names = {key.name for key in keys}
            kept = (key for key in listed if key in keys or key.name not in names)
            wanted = list(dict.fromkeys([*kept, *keys]))
            is_listed = seen and set(wanted) == set(listed)
            if is_listed or self._put_and_read_back(INDEX, layout.format_index(wanted), seen):
                return wanted
        raise MirrorError(f"other publishers keep changing {INDEX}; try again")


def _files_of_tile(local: LocalLog, tile: Tile) -> dict[str, bytes]:
    """Return a tile's files by path: its hashes, and at level 0 its bundle and its pack."""
    key = local.log.key
    files = {tile_path(key, tile): local.hashes(tile)}
    if tile.level == 0:
        entries = local.entries(tile)
        files[tile_path(key, tile, BUNDLES)] = format_bundle(entries)
        files[tile_path(key, tile, PACKS)] = local.pack(entries)
    return files


def _is_same(path: str, found: bytes, ours: bytes) -> bool:
    """Whether two files have the same content.

    Packs are compared uncompressed, since another version of zlib may compress them differently.
    """
    if found == ours or f"/{PACKS}/" not in path:
        return found == ours
    plain = zlib.decompress(ours, 31)
    inflater = zlib.decompressobj(31)
    with suppress(zlib.error):
        same = inflater.decompress(found, len(plain) + 1) == plain
        return same and inflater.eof and not inflater.unused_data
    return False
