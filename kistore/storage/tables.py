"""The tables of a store, seen through one transaction. spec/store.md gives their layout."""

import struct
from typing import Any

from .table import CHECKSUM_BYTES, ChecksummedTable, Table, UncheckedTable

# The primary tables cannot be rebuilt. The indexes and hashes are derived from them.
_PRIMARY = ("meta", "logs", "entries", "objects")
INDEXES = (
    *("digests", "holdings", "names", "standings", "groups", "dependents", "comparisons"),
    *("terms", "statements", "corrected", "descriptors", "chunks", "seals"),
)
DERIVED = ("hashes", *INDEXES)
# These describe this copy alone: the artifacts that it holds, and the seals that it audited.
_LOCAL = ("checked", "audits")
ALL_TABLES = (*_PRIMARY, *DERIVED, *_LOCAL)
# These have a checksum on each row from format 2 on. The rows of the other tables are checked
# against digests or signatures.
CHECKSUMMED = (*INDEXES, "checked")

# The row of `meta` that format 1 lacks.
_FORMAT = b"format"

NUMBER = struct.Struct(">Q")


class Tables:
    """All tables of one transaction, as attributes or by name."""

    meta: Table
    logs: Table
    entries: Table
    objects: Table
    hashes: Table
    digests: Table
    holdings: Table
    names: Table
    standings: Table
    groups: Table
    dependents: Table
    comparisons: Table
    terms: Table
    statements: Table
    corrected: Table
    descriptors: Table
    chunks: Table
    seals: Table
    checked: Table
    audits: Table

    def __init__(self, tables: dict[str, Table]) -> None:
        self.__dict__.update(tables)
        self._opened: list[Table] = []

    @classmethod
    def of(cls, txn: Any, handles: dict[str, Any]) -> "Tables":
        """Return the tables of a transaction, as the store's format has them."""
        checksummed = CHECKSUMMED if _has_checksums(txn, handles) else ()
        opened = {
            name: (ChecksummedTable if name in checksummed else Table)(name, txn, handle)
            for name, handle in handles.items()
        }
        tables = cls(opened)
        tables._opened += opened.values()
        return tables

    def __getitem__(self, name: str) -> Table:
        table: Table = self.__dict__[name]
        return table

    @property
    def is_format_2(self) -> bool:
        """Whether the tables are of format 2, in which the indexes' rows have checksums."""
        return type(self.digests) is not Table

    def start_format_2(self) -> "Tables":
        """Mark the store as format 2, and return its tables. The caller rewrites their rows."""
        self.meta.put(_FORMAT, b"2")
        return self._with_checksummed_as(ChecksummedTable)

    def unchecked(self) -> "Tables":
        """Return a view for reading, in which a damaged row is handed out like any other."""
        return self._with_checksummed_as(UncheckedTable if self.is_format_2 else Table)

    def as_stored(self) -> "Tables":
        """Return a view in which a row's checksum is simply the end of its value."""
        return self._with_checksummed_as(Table)

    def detach(self) -> None:
        """Drop every table's reference to the finished transaction."""
        for table in self._opened:
            table.detach()

    def _with_checksummed_as(self, kind: type[Table]) -> "Tables":
        changed = {name: self[name].opened_as(kind) for name in CHECKSUMMED}
        view = Tables({name: self[name] for name in ALL_TABLES} | changed)
        view._opened = self._opened
        view._opened += changed.values()
        return view


def _has_checksums(txn: Any, handles: dict[str, Any]) -> bool:
    if txn.get(_FORMAT, db=handles["meta"]) is not None:
        return True
    # That row may be damaged. In format 1 a value of `digests` is a number and nothing more.
    cursor = txn.cursor(handles["digests"])
    return bool(cursor.first() and len(cursor.value()) == NUMBER.size + CHECKSUM_BYTES)
