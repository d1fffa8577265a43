"""Derives the hashes and indexes again from the logs, to rebuild, upgrade or check a store."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeVar

from .. import limits
from ..errors import DamagedStoreError, InputError, KistoreError
from ..iteration import batches
from ..progress import OnProgress, Progress
from ..tlog.merkle import Frontier
from .accepting import AcceptedEntry, accept_entries, read_entry_objects
from .database import scratch_database
from .files import as_store_error
from .indexer import index_entries
from .logs import ENTRY_KEY, LOG_ID, Log, append_hashes
from .objects import split_object
from .table import Row
from .tables import ALL_TABLES, INDEXES, Tables

_DECODED_AT_ONCE = 256

T = TypeVar("T")


class _Write(Protocol):
    """A function that runs `work` in a write transaction, like `Database.write`."""

    def __call__(self, work: Callable[[Tables], T], /) -> T: ...


def derive_hashes(tables: Tables, log: Log) -> None:
    """Compute and store the Merkle hashes of a log from its entries."""
    frontier = Frontier()
    for batch in batches(entry for _, entry in tables.entries.scan(LOG_ID.pack(log.ident))):
        append_hashes(tables, log.ident, frontier, batch)


def derive_digests(tables: Tables, write: _Write | None = None) -> None:
    """Fill the `digests` table from the `objects` table."""
    digests = ((split_object(row)[0], key) for key, row in tables.objects.scan())
    for rows in batches((row for row in digests if len(row[0]) == 32), 200_000):
        _run_step(tables, write, functools.partial(_put_digests, dict(rows)))


def derive_indexes(
    tables: Tables,
    origins: dict[int, str],
    progress: OnProgress,
    write: _Write | None = None,
    *,
    skip_damaged: bool = True,
) -> list[str]:
    """Fill the empty index tables, and return a warning for each entry that was left out.

    A signed entry that this version cannot accept stays in its log, unindexed: refusing the log for
    it would let one bad entry stop every mirror. Given `write`, each batch is committed through it.
    """
    derive_digests(tables, write)
    skipped = (InputError, DamagedStoreError) if skip_damaged else (InputError,)
    left_out: list[str] = []
    done, total = 0, len(tables.entries)
    for log, origin in origins.items():
        for batch in batches(tables.entries.scan(LOG_ID.pack(log))):
            refused = _run_step(tables, write, functools.partial(_index_batch, log, batch, skipped))
            left_out += (
                f"entry {index} of {origin} is not indexed: {why}" for index, why in refused
            )
            del left_out[limits.FINDINGS_PER_PART :]
            done += len(batch)
            progress(Progress("deriving indexes", done, total))
    return left_out


def _run_step(tables: Tables, write: _Write | None, work: Callable[[Tables], T]) -> T:
    return write(work) if write else work(tables)


def _put_digests(rows: dict[bytes, bytes], tables: Tables) -> None:
    tables.digests.put_all(rows)


def _index_batch(
    log: int, batch: list[Row], skipped: tuple[type[KistoreError], ...], tables: Tables
) -> list[tuple[int, str]]:
    """Index rows of `entries`, and return the index and reason of each that was refused."""
    accepted: list[AcceptedEntry] = []
    refused = []
    for rows in batches(batch, _DECODED_AT_ONCE):
        read, places = [], []
        for key, data in rows:
            index = int.from_bytes(key[LOG_ID.size : ENTRY_KEY.size])
            try:
                objects, number, about_number = read_entry_objects(tables, data)
            except skipped as error:
                refused.append((index, error.message))
            else:
                read.append(objects)
                places.append((number, about_number, index))
        contents = accept_entries(read, is_format_2=tables.is_format_2)
        for content, place in zip(contents, places, strict=True):
            if isinstance(content, InputError):
                refused.append((place[-1], content.message))
            else:
                accepted.append((content, *place))
    index_entries(tables, log, accepted)
    return sorted(refused)


@contextmanager
def rederived(
    tables: Tables, origins: dict[int, str], progress: OnProgress
) -> Iterator[tuple[Tables, list[str]]]:
    """Derive all indexes again in a temporary database, and provide its tables and the warnings.

    Each batch is a commit of its own, since LMDB keeps a transaction's pages in memory.
    """

    def write(work: Callable[[Tables], T], /) -> T:
        return database.write(lambda scratch: work(_with_indexes(tables, scratch)))

    with as_store_error("make a temporary database"), scratch_database() as database:
        if tables.is_format_2:
            database.write(Tables.start_format_2)
        unindexed = derive_indexes(tables, origins, progress, write)
        with database.read() as derived:
            yield derived, unindexed


def _with_indexes(tables: Tables, scratch: Tables) -> Tables:
    """Return tables whose indexes come from `scratch`, and all the rest from `tables`."""
    return Tables({name: (scratch if name in INDEXES else tables)[name] for name in ALL_TABLES})


def differences(tables: Tables, rebuilt: Tables, index: str) -> Iterator[tuple[bytes, str]]:
    """Yield each key at which an index differs from the one that `rederived` gave, and how."""
    stored, derived = tables.as_stored()[index], rebuilt.as_stored()[index]
    ours, theirs = stored.scan(), derived.scan()
    held, implied = next(ours, None), next(theirs, None)
    while held or implied:
        if held and implied and held[0] == implied[0]:
            if held[1] != implied[1]:
                yield held[0], "the row has the wrong value"
            held, implied = next(ours, None), next(theirs, None)
        # The lookup keeps one key that is out of order from making all later rows seem wrong.
        elif held and (
            implied is None or not held[0] or derived.get(held[0]) is None or held[0] < implied[0]
        ):
            yield held[0], "no entry accounts for the row"
            held = next(ours, None)
        elif implied:
            yield implied[0], "the row is missing"
            implied = next(theirs, None)
