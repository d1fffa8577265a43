"""Mending a store from a mirror: damaged entries, objects, checkpoints and chunks."""

import struct
from contextlib import suppress

from ..audit.verify import refuse_broken_file, reindex_store
from ..errors import DamagedStoreError
from ..progress import OnProgress, Progress
from ..storage.folder import Folder
from ..storage.keys import SUCCESSOR
from ..storage.logs import (
    ENTRY_KEY,
    LOG_ID,
    Log,
    log_named,
    node_reader,
    save_log,
)
from ..storage.objects import read_by_digest
from ..storage.removal import drop_entries, drop_unnamed_objects
from ..storage.tables import NUMBER, Tables
from ..tlog.entry import parse_entry
from ..tlog.merkle import Frontier, leaf_hash, root_of
from ..tlog.tiles import Tile, new_tiles
from .consistency import find_fork, fork_error
from .fetching import Fetcher
from .layout import named_objects
from .ledger import Transfer
from .remote import RemoteLog


def prepare_repair(folder: Folder, progress: OnProgress) -> bool:
    """Refuse a file that cannot be written safely. Returns whether it has lost commits."""
    with folder.writing() as lock:
        refuse_broken_file(folder, progress)
        with folder.read() as tables:
            return lock.loss(tables) is not None


def end_loss(folder: Folder) -> None:
    """Count commits again, if a pull has brought back every entry that was acknowledged."""
    with folder.writing() as lock:
        with folder.read() as tables:
            lacking = lock.note.lacking(tables) if lock.loss(tables) else []
        if lacking:
            raise DamagedStoreError(
                f"the lost commits are not all back: {'; '.join(lacking)}",
                hint=f"repair from a mirror that has more; or accept the loss: {SUCCESSOR}",
            )
        lock.commit(lambda _: None, accept_loss=True)


def finish_repair(folder: Folder, progress: OnProgress) -> None:
    reindex_store(folder, progress, drop_unnamed_objects)


def repair_chunks(folder: Folder, fetcher: Fetcher) -> None:
    with folder.read() as tables:
        held = [artifact for artifact, _ in tables.checked.scan()]
    fetcher.fetch(held, repair=True)


def repair_log(folder: Folder, remote: RemoteLog, transfer: Transfer, progress: OnProgress) -> int:
    """Restore what the store and the mirror both have. Returns how many rows that changed."""
    with folder.read() as tables:
        log = log_named(tables, remote.key.name)
    if log is None:
        return 0
    try:
        log.head()
        repaired, size = 0, log.history().start.size
    except DamagedStoreError:
        log = _with_checkpoint_of(remote, folder, log)
        repaired, size = 1, log.history().start.size
    transfer.before = transfer.size = size
    transfer.behind = remote.head.size < size
    if fork := find_fork(folder, log, remote):
        raise fork_error(folder, fork)
    for bundle in new_tiles(0, 0, remote.head.size):
        if bundle.indexes.start >= size:
            break
        progress(Progress(f"repairing {log.key.name}", bundle.indexes.start, size))
        repaired += _repair_bundle(folder, log, remote, bundle, size - bundle.indexes.start)

    def drop_strays(tables: Tables) -> None:
        if log_named(tables, log.key.name) == log:
            drop_entries(tables, log.ident, size)

    with folder.writing() as lock:
        lock.commit(drop_strays)
    return repaired


def _with_checkpoint_of(remote: RemoteLog, folder: Folder, log: Log) -> Log:
    """Only a mirror that has every held entry, unchanged, can stand in for a damaged checkpoint."""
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
    with folder.writing() as lock:
        lock.commit(lambda tables: save_log(tables, mended))
    return mended


def _repair_bundle(folder: Folder, log: Log, remote: RemoteLog, bundle: Tile, count: int) -> int:
    """Of its entries, the store should have the first `count`."""
    keys = [ENTRY_KEY.pack(log.ident, index) for index in bundle.indexes[:count]]
    with folder.read() as tables:
        ours = [tables.entries.get(key) or b"" for key in keys]
        intact = all(_is_intact(tables, digest) for digest in named_objects(map(parse_entry, ours)))
    expected = remote.tiles.root_of_bundle(bundle._replace(width=len(keys)))
    if intact and root_of(list(map(leaf_hash, ours))) == expected:
        return 0
    _, entries, parsed, objects = remote.bundle(bundle, remote.tiles.root_of_bundle(bundle))

    def restore(tables: Tables) -> int:
        wrong = {
            k: entry for k, old, entry in zip(keys, ours, entries, strict=False) if old != entry
        }
        tables.entries.put_all(wrong)
        named = named_objects(parsed[:count])
        return len(wrong) + sum(_restore(tables, digest, objects[digest]) for digest in named)

    with folder.writing() as lock:
        return lock.commit(restore)


def _is_intact(tables: Tables, digest: bytes) -> bool:
    with suppress(DamagedStoreError, struct.error):
        return read_by_digest(tables, digest) is not None
    return False


def _restore(tables: Tables, digest: bytes, data: bytes) -> bool:
    """As a new row, since the index may be what is wrong. Reindexing drops the old one."""
    if _is_intact(tables, digest):
        return False
    key = NUMBER.pack(int.from_bytes(tables.objects.last_key()[: NUMBER.size]) + 1)
    tables.objects.put(key, digest + data)
    tables.digests.put(digest, key)
    return True
