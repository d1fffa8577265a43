"""The commits that mend or shrink a store: rebuilding indexes, restoring rows, dropping logs."""

import itertools
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol

from ..errors import DamagedStoreError
from ..iteration import batches
from ..policy.seals import LoggedSeal
from ..progress import OnProgress
from ..results import Reindexed
from ..tlog.entry import parse_entry
from .artifacts import (
    checked_descriptor,
    descriptors_of,
    logged_artifacts,
    mark_checked,
    set_checked_table_sum,
    sum_of_digests,
)
from .audits import Judgement, remember
from .deriving import derive_digests, derive_hashes, derive_indexes, differences, rederived
from .folder import Folder
from .keys import SUCCESSOR
from .logs import ENTRY_KEY, LOG_ID, Log, all_logs, log_named, save_log
from .objects import read_by_digest
from .tables import DERIVED, INDEXES, NUMBER, Tables

_ROWS_AT_ONCE = 10_000


class RebuildChecks(Protocol):
    """The checks that `rebuild` needs from higher layers, which `storage` cannot import."""

    def check_file(self) -> bool:
        """Raise unless the data file is safe to write. Returns whether an index is out of order."""

    def check_logs(self, tables: Tables) -> bool:
        """Raise if an entry or object is damaged. Returns whether an index or a hash is."""

    def judge_seals(self, tables: Tables) -> Iterable[tuple[LoggedSeal, Judgement]]:
        """Yield each seal whose judgement should be stored, with that judgement."""


def rebuild(
    folder: Folder,
    checks: RebuildChecks,
    progress: OnProgress,
    change: Callable[[Tables], object] | None,
) -> Reindexed:
    """Derive all hashes and indexes again, in one commit. `change` may first change the logs."""

    def work(tables: Tables) -> Reindexed:
        if change:
            change(tables)
        is_damaged = checks.check_logs(tables)
        logs = all_logs(tables)
        origins = {log.ident: log.key.name for log in logs}
        if change or is_damaged or is_disordered:
            for name in DERIVED:
                tables[name].clear()
            for log in logs:
                derive_hashes(tables, log)
            warnings = derive_indexes(tables, origins, progress)
        else:
            warnings = _replace_what_differs(tables, origins, progress)
        _rebuild_marks(folder, tables)
        judged = list(checks.judge_seals(tables))
        tables.audits.clear()
        for logged, judgement in judged:
            remember(tables, logged, judgement)
        return Reindexed(
            entries=len(tables.entries),
            runs=len(tables.standings),
            groups=len(tables.groups),
            warnings=tuple(warnings),
        )

    with folder.writing() as lock:
        is_disordered = checks.check_file()
        result = lock.commit(work)
        # Erasing is safe only now that the index of chunks is right, and if no commit is missing.
        with folder.read() as tables:
            strays = [] if lock.loss(tables) else stray_chunks(folder, tables)
        folder.chunks.erase(strays)
        # A plain `reindex` is how users ask for the upgrade, so they must hear if it fails.
        if lock.wrote_format_1 and not change:
            lock.upgrade()
    return result


def _replace_what_differs(
    tables: Tables, origins: dict[int, str], progress: OnProgress
) -> list[str]:
    """Rewrite only the indexes that differ from newly derived ones, and return the warnings.

    Rewriting all of them would be costly: a commit holds its pages in memory, and needs room on
    disk for a second copy of them.
    """
    with rederived(tables, origins, progress) as (derived, warnings):
        for name in [each for each in INDEXES if any(differences(tables, derived, each))]:
            tables[name].clear()
            for rows in batches(derived[name].scan()):
                tables[name].extend([key for key, _ in rows], [value for _, value in rows])
    return warnings


def _rebuild_marks(folder: Folder, tables: Tables) -> None:
    """Rebuild the `checked` table from the descriptors and the chunks on disk.

    The indexes are right by now, so a mark that fits no descriptor is itself damaged.
    """
    marks = dict(tables.unchecked().checked.scan())
    tables.checked.clear()
    tables.checked.put_all(marks)
    for artifact in marks:
        if checked_descriptor(tables, artifact) is None:
            tables.checked.delete(artifact)
    for artifact in logged_artifacts(tables):
        if not tables.checked.get(artifact):
            for descriptor, _ in descriptors_of(tables, artifact):
                if folder.chunks.matches_sha256(descriptor):
                    mark_checked(tables, descriptor)
    set_checked_table_sum(tables, sum_of_digests(key for key, _ in tables.checked.scan()))


def restore_checkpoint(folder: Folder, log: Log) -> None:
    """Overwrite a log's stored key and checkpoint with those of `log`."""
    with folder.writing() as lock:
        lock.commit(lambda tables: save_log(tables, log))


def restore_entries(
    folder: Folder, entries: dict[bytes, bytes], objects: dict[bytes, bytes]
) -> int:
    """Write back entries by their keys, and any damaged objects. Returns how many in all."""

    def restore(tables: Tables) -> int:
        tables.entries.put_all(entries)
        return len(entries) + sum(_restore_object(tables, *each) for each in objects.items())

    with folder.writing() as lock:
        return lock.commit(restore)


def _restore_object(tables: Tables, digest: bytes, data: bytes) -> bool:
    """Store an object again unless it is intact, and return whether it did.

    It gets a new row, since the index may be what is wrong. Reindexing drops the old one.
    """
    if is_intact(tables, digest):
        return False
    key = NUMBER.pack(int.from_bytes(tables.objects.last_key()[: NUMBER.size]) + 1)
    tables.objects.put(key, digest + data)
    tables.digests.put(digest, key)
    return True


def drop_uncovered_entries(folder: Folder, log: Log) -> None:
    """Delete the rows that lie beyond a log's checkpoint, which only damage can have put there."""

    def drop(tables: Tables) -> None:
        if log_named(tables, log.key.name) == log:
            _drop_entries(tables, log.ident, log.history().start.size)

    with folder.writing() as lock:
        lock.commit(drop)


def drop_log(tables: Tables, log: Log, *, keeping: Log | None = None) -> None:
    """Delete a log, or only its entries after `keeping`. Call it in `rebuild`'s `change`."""
    if keeping:
        _drop_entries(tables, log.ident, keeping.history().start.size)
        save_log(tables, keeping)
    else:
        _drop_entries(tables, log.ident, 0)
        tables.logs.delete(LOG_ID.pack(log.ident))
    drop_unnamed_objects(tables)


def _drop_entries(tables: Tables, log: int, first: int) -> None:
    prefix, start = LOG_ID.pack(log), ENTRY_KEY.pack(log, first) if first else b""
    while rows := list(itertools.islice(tables.entries.scan(prefix, start=start), _ROWS_AT_ONCE)):
        for key, _ in rows:
            tables.entries.delete(key)


def drop_unnamed_objects(tables: Tables) -> None:
    """Delete the objects that no entry names.

    The last objects move into the gaps, so that numbers still run from 0 without a break. The
    indexes must be rebuilt afterwards.
    """
    tables.digests.clear()
    derive_digests(tables)
    named: set[int] = set()
    for _, data in tables.entries.scan():
        if entry := parse_entry(data):
            found = (tables.digests.get(each) for each in (entry.subject, entry.about) if each)
            named.update(map(int.from_bytes, filter(None, found)))
    gaps = (number for number in range(len(named)) if number not in named)
    end = NUMBER.pack(len(named))
    while rows := list(itertools.islice(tables.objects.scan(start=end), 256)):
        for key, row in rows:
            tables.objects.delete(key)
            if int.from_bytes(key) in named:
                tables.objects.put(NUMBER.pack(next(gaps)), row)


def stray_chunks(folder: Folder, tables: Tables) -> list[bytes]:
    """Return the chunks on disk that no descriptor names. No write may be under way."""
    return [name for name in folder.chunks.names() if not tables.chunks.has_prefix(name)]


def finish_loss_recovery(folder: Folder, *, has_grown: bool) -> list[str]:
    """Clear the state of lost commits after a repair, or raise if entries are still missing.

    `has_grown` says whether the repairing pull brought any entries. Returns notices for the user.
    """
    with folder.writing() as lock:
        with folder.read() as tables:
            lacking = lock.note.lacking(tables) if lock.loss(tables) else []
        has_sizes = lock.note.has_sizes()
        hint = f"repair from a mirror that has more; or accept the loss: {SUCCESSOR}"
        if not (has_sizes or has_grown):
            reason = "format 1 does not note what was lost, and the mirror has nothing new"
            raise DamagedStoreError(reason, hint=hint)
        if lacking:
            reason = f"the lost commits are not all back: {'; '.join(lacking)}"
            raise DamagedStoreError(reason, hint=hint)
        lock.commit(lambda _: None, accept_loss=True)
    if has_sizes:
        return []
    return [
        "a store of format 1 does not note what it lost; check the logs' sizes with their owners"
    ]


def is_intact(tables: Tables, digest: bytes) -> bool:
    """Whether the object with this digest can be found, and matches it."""
    with suppress(DamagedStoreError, struct.error):
        return read_by_digest(tables, digest) is not None
    return False
