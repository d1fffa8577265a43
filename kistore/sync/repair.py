"""`pull --repair`: mends damaged checkpoints, entries, objects and chunks from a mirror."""

from contextlib import suppress

from ..errors import DamagedStoreError
from ..integrity.verify import refuse_broken_file, reindex_store
from ..progress import OnProgress, Progress
from ..storage.folder import Folder
from ..storage.logs import (
    ENTRY_KEY,
    LOG_ID,
    Log,
    log_named,
    node_reader,
)
from ..storage.repair import (
    drop_uncovered_entries,
    drop_unnamed_objects,
    is_intact,
    restore_checkpoint,
    restore_entries,
)
from ..tlog.entry import parse_entry
from ..tlog.merkle import Frontier, leaf_hash, root_of
from ..tlog.tiles import Tile, new_tiles
from .artifacts import Fetcher
from .layout import named_objects
from .remote import RemoteLog, find_fork, mirror_fork_error
from .report import Transfer


def prepare_repair(folder: Folder, progress: OnProgress) -> bool:
    """Return whether the database has lost commits. Raise if it cannot be written safely."""
    with folder.writing() as lock:
        refuse_broken_file(folder, progress)
        with folder.read() as tables:
            return lock.loss(tables) is not None


def finish_repair(folder: Folder, progress: OnProgress) -> None:
    """Rebuild the indexes from the repaired logs, and drop objects that no entry names."""
    reindex_store(folder, progress, drop_unnamed_objects)


def repair_chunks(folder: Folder, fetcher: Fetcher) -> None:
    """Fetch again every damaged chunk of the artifacts that are held."""
    with folder.read() as tables:
        held = [artifact for artifact, _ in tables.checked.scan()]
    fetcher.fetch(held, repair=True)


def repair_log(folder: Folder, remote: RemoteLog, transfer: Transfer, progress: OnProgress) -> int:
    """Restore a log's damaged parts from a mirror, and return how many were restored.

    This covers the entries that both should have, and pulls no new ones.
    """
    with folder.read() as tables:
        log = log_named(tables, remote.key.name)
    if log is None:
        return 0
    try:
        log.head()
        size = log.history().start.size
        repaired = 0
    except DamagedStoreError:
        log = _repair_checkpoint(remote, folder, log)
        size = log.history().start.size
        repaired = 1
    transfer.before = transfer.size = size
    transfer.behind = remote.head.size < size
    if fork := find_fork(folder, log, remote):
        raise mirror_fork_error(folder, fork)
    for bundle in new_tiles(0, 0, remote.head.size):
        if bundle.indexes.start >= size:
            break
        progress(Progress(f"repairing {log.key.name}", bundle.indexes.start, size))
        repaired += _repair_bundle(folder, log, remote, bundle, size - bundle.indexes.start)
    drop_uncovered_entries(folder, log)
    return repaired


def _repair_checkpoint(remote: RemoteLog, folder: Folder, log: Log) -> Log:
    """Replace a log's damaged checkpoint with the mirror's, and return the repaired log.

    This is allowed only if the mirror has every held entry, unchanged.
    """
    with folder.read() as tables:
        size = sum(1 for _ in tables.entries.scan(LOG_ID.pack(log.ident)))
        entries = (entry for _, entry in tables.entries.scan(LOG_ID.pack(log.ident)))
        roots = [root_of(list(map(leaf_hash, entries)))]
        with suppress(DamagedStoreError):
            roots.append(Frontier.at(size, node_reader(tables, log.ident)).head().root)
    fits = 0 < size <= remote.head.size or size == remote.head.size
    if not (fits and remote.history(size).start.root in roots):
        raise DamagedStoreError(
            "its checkpoint is damaged, and the mirror's does not cover the entries held",
            hint="try another mirror, or restore a backup; `kistore export` still reads the runs",
        )
    mended = remote.as_pulled(log.ident, size)
    restore_checkpoint(folder, mended)
    return mended


def _repair_bundle(folder: Folder, log: Log, remote: RemoteLog, bundle: Tile, count: int) -> int:
    """Restore the first `count` entries of a bundle and their objects. Return how many changed."""
    keys = [ENTRY_KEY.pack(log.ident, index) for index in bundle.indexes[:count]]
    with folder.read() as tables:
        ours = [tables.entries.get(key) or b"" for key in keys]
        intact = all(is_intact(tables, digest) for digest in named_objects(map(parse_entry, ours)))
    expected = remote.tiles.root_of_bundle(bundle._replace(width=len(keys)))
    if intact and root_of(list(map(leaf_hash, ours))) == expected:
        return 0
    _, entries, parsed, objects = remote.bundle(bundle, remote.tiles.root_of_bundle(bundle))
    wrong = {
        key: entry for key, old, entry in zip(keys, ours, entries, strict=False) if old != entry
    }
    named = {digest: objects[digest] for digest in named_objects(parsed[:count])}
    return restore_entries(folder, wrong, named)
