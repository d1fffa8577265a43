"""Derive the hashes and indexes from the logs and objects alone."""

import functools
from collections.abc import Callable
from typing import Protocol, TypeVar

from .. import limits
from ..errors import DamagedStoreError, InputError
from ..iteration import batches
from ..manifests.artifacts import parse_descriptor
from ..manifests.labels import accept_label
from ..manifests.manifest import accept_object
from ..policy.seals import accept_seal
from ..policy.statements import accept_statement
from ..progress import OnProgress, Progress
from ..tlog.entry import ARTIFACT, MANIFEST, SEAL, STATEMENT, Entry, parse_entry
from ..tlog.merkle import Frontier
from .indexer import Content, Logged, index_entries, prepare
from .logs import ENTRY_KEY, LOG_ID, Log, append_hashes
from .objects import read_by_digest, split_object
from .table import Row
from .tables import NUMBER, Tables

T = TypeVar("T")


class Write(Protocol):
    def __call__(self, work: Callable[[Tables], T], /) -> T: ...


def derive_hashes(tables: Tables, log: Log) -> None:
    frontier = Frontier()
    for batch in batches(entry for _, entry in tables.entries.scan(LOG_ID.pack(log.ident))):
        append_hashes(tables, log.ident, frontier, batch)


def derive_digests(tables: Tables, write: Write | None = None) -> None:
    digests = ((split_object(row)[0], key) for key, row in tables.objects.scan())
    for rows in batches((row for row in digests if len(row[0]) == 32), 200_000):
        _step(tables, write, functools.partial(_put_digests, dict(rows)))


def derive_indexes(
    tables: Tables, origins: dict[int, str], progress: OnProgress, write: Write | None = None
) -> list[str]:
    """Fill the index tables, which must be empty, and say which entries were left out.

    A signed entry that this version cannot accept stays in its log, unindexed: refusing the log
    for it would let one bad entry stop every mirror. Given `write`, each batch goes through that.
    """
    derive_digests(tables, write)
    left_out: list[str] = []
    done, total = 0, len(tables.entries)
    for log, origin in origins.items():
        for batch in batches(tables.entries.scan(LOG_ID.pack(log))):
            refused = _step(tables, write, functools.partial(_index_batch, log, batch))
            left_out += (
                f"entry {index} of {origin} is not indexed: {why}" for index, why in refused
            )
            del left_out[limits.FINDINGS_PER_PART :]
            progress(Progress("deriving indexes", done := done + len(batch), total))
    return left_out


def _step(tables: Tables, write: Write | None, work: Callable[[Tables], T]) -> T:
    return write(work) if write else work(tables)


def _put_digests(rows: dict[bytes, bytes], tables: Tables) -> None:
    tables.digests.put_all(rows)


def _index_batch(log: int, batch: list[Row], tables: Tables) -> list[tuple[int, str]]:
    accepted, refused = [], []
    for key, data in batch:
        index = int.from_bytes(key[LOG_ID.size : ENTRY_KEY.size])
        try:
            accepted.append(accept_stored(tables, index, data))
        except (InputError, DamagedStoreError) as error:
            refused.append((index, error.message))
    index_entries(tables, log, accepted)
    return refused


def accept_stored(tables: Tables, index: int, data: bytes) -> Logged:
    entry = parse_entry(data)
    if entry is None:
        raise InputError("it is malformed")
    number, subject = read_by_digest(tables, entry.subject)
    about_number, about = read_by_digest(tables, entry.about) if entry.about else (0, None)
    return (
        accept_entry(entry, subject, about),
        NUMBER.pack(number),
        NUMBER.pack(about_number),
        index,
    )


def accept_entry(entry: Entry, subject: bytes, about: bytes | None) -> Content:
    """Judge an entry by its objects, whose bytes have matched their digests."""
    if entry.type == MANIFEST and about is not None:
        manifest = accept_object(entry.subject, subject)
        return prepare(manifest, accept_label(about), about, entry.about)
    if entry.type == STATEMENT and about is not None:
        return accept_statement(subject, about)
    if entry.type == ARTIFACT:
        return parse_descriptor(subject)
    if entry.type == SEAL:
        if about is not None:
            raise InputError("a seal's entry must have no `about`")
        return accept_seal(subject)
    if entry.type in (MANIFEST, STATEMENT):
        raise InputError(f"it names no {'label' if entry.type == MANIFEST else 'signature'}")
    raise InputError(f"this version does not know the type `{entry.type}`")
