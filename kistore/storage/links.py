"""The index of entries about keys. Its rows are in the `statements` table, behind the byte 0xff."""

import struct
from collections.abc import Iterable

from ..errors import DamagedStoreError
from ..policy.chains import HoldsPrefix, PlacedKeyEntry
from ..policy.links import load_key_entry
from ..tlog.entry import KEY_TYPES, parse_entry
from ..tlog.merkle import Frontier, TreeHead
from ..tlog.note import VerifierKey
from .logs import Log, has_entry, node_reader, read_entry
from .objects import read_by_digest
from .tables import Tables

_MARK = b"\xff"
# The mark, the log, the entry's type and its index.
_KEY = struct.Struct(">cIBQ")


def key_entry_row(log: int, entry_type: str, index: int) -> bytes:
    """Return the key of the row for an accepted entry about keys."""
    return _KEY.pack(_MARK, log, KEY_TYPES.index(entry_type), index)


def has_key_entries(tables: Tables, log: Log | None = None) -> bool:
    """Whether a log, or by default any log, has an entry about keys."""
    return tables.statements.has_prefix(_MARK + (log.ident.to_bytes(4) if log else b""))


def read_key_entries(tables: Tables, logs: Iterable[Log]) -> list[PlacedKeyEntry]:
    """Return the first entry of each type about keys in these logs. No later one can count."""
    by_number = {log.ident: log for log in logs}
    found, start = [], b""
    while row := next(tables.statements.scan(_MARK, start=start), None):
        _, ident, kind, index = _KEY.unpack(row[0])
        start = row[0][:-8] + b"\xff" * 9
        if log := by_number.get(ident):
            entry = parse_entry(read_entry(tables, log, index))
            if entry is None or entry.type != KEY_TYPES[kind]:
                raise DamagedStoreError(f"an index is wrong about entry {index} of {log.key.name}")
            data = read_by_digest(tables, entry.subject)[1]
            found.append((log.key, index, load_key_entry(entry.type, data)))
    return found


def prefix_test(tables: Tables, logs: Iterable[Log]) -> HoldsPrefix:
    """Return a function that tells whether one of these logs begins with a given tree."""
    by_key = {log.key: log for log in logs}

    def holds(key: VerifierKey, head: TreeHead) -> bool | None:
        if not head.size:
            return head == Frontier().head()
        if key not in by_key or not has_entry(tables, by_key[key], head.size - 1):
            return None
        return Frontier.at(head.size, node_reader(tables, by_key[key].ident)).head() == head

    return holds
