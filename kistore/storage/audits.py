"""The `seals` table, and in `audits` what this store found when it recomputed them."""

from collections.abc import Iterator
from hashlib import sha256

import msgspec

from ..errors import DamagedStoreError, InputError
from ..policy.seals import LoggedSeal, load_seal
from ..tlog.entry import SEAL, parse_entry
from .logs import ENTRY_KEY, LOG_ID, Log, read_entry
from .objects import read_object
from .table import Row
from .tables import NUMBER, Tables

_END = 2**64 - 1


class Judgement(msgspec.Struct, frozen=True):
    """`evidence` names a file in the store: of a false seal, or of the fork of one of its logs."""

    state: str
    reason: str | None = None
    evidence: str | None = None


def seals_of(tables: Tables, log: Log) -> Iterator[LoggedSeal]:
    """Oldest first, and only those that the log's checkpoint covers."""
    end = log.head().size if log.unfinished else _END
    for row in tables.seals.scan(LOG_ID.pack(log.ident)):
        if ENTRY_KEY.unpack(row[0])[1] < end:
            yield _read(tables, log, row)


def seals_before(tables: Tables, log: Log, index: int = _END) -> Iterator[LoggedSeal]:
    """Latest first."""
    end = ENTRY_KEY.pack(log.ident, min(index, log.head().size) if log.unfinished else index)
    rows = tables.seals.scan_back(LOG_ID.pack(log.ident), before=end)
    return (_read(tables, log, row) for row in rows)


def places_of(tables: Tables, number: int) -> list[tuple[int, int]]:
    """The log and index of each entry that has this object as its seal."""
    packed = NUMBER.pack(number)
    return [ENTRY_KEY.unpack(key) for key, value in tables.seals.scan() if value == packed]


def seal_at(tables: Tables, log: Log, index: int) -> LoggedSeal | None:
    value = tables.seals.get(key := ENTRY_KEY.pack(log.ident, index))
    return _read(tables, log, (key, value)) if value else None


def _read(tables: Tables, log: Log, row: Row) -> LoggedSeal:
    index = ENTRY_KEY.unpack(row[0])[1]
    entry = parse_entry(read_entry(tables, log, index))
    digest, data = read_object(tables, NUMBER.unpack(row[1])[0])
    try:
        if entry and (entry.type, entry.subject) == (SEAL, digest):
            return LoggedSeal(log.key, index, entry.at, load_seal(data))
    except InputError:
        pass
    raise DamagedStoreError(f"the index of seals is wrong about entry {index} of {log.key.name}")


def audit_key(logged: LoggedSeal) -> bytes:
    return sha256(str(logged.key).encode()).digest() + NUMBER.pack(logged.position)


def remembered(tables: Tables, logged: LoggedSeal) -> Judgement | None:
    """A damaged row, or one about a seal that is gone, counts as none."""
    row = tables.audits.get(key := audit_key(logged)) or b""
    if row[:32] != sha256(key + logged.seal.digest + row[32:]).digest():
        return None
    return msgspec.json.decode(row[32:], type=Judgement)


def remember(tables: Tables, logged: LoggedSeal, judgement: Judgement) -> None:
    key, text = audit_key(logged), msgspec.json.encode(judgement)
    tables.audits.put(key, sha256(key + logged.seal.digest + text).digest() + text)
