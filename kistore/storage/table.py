"""One named LMDB database in one transaction, with or without a checksum on each row.

A checksum alone would miss a row whose key was damaged, since a lookup no longer finds it. But the
row stays in its place in the page, and a binary search that it misleads ends right beside it. So
every lookup also checks the rows on both sides of where it ended.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from operator import add
from typing import Any
from zlib import crc32

from ..errors import DamagedStoreError

Row = tuple[bytes, bytes]

_CHECKSUM = struct.Struct("<I")
CHECKSUM_BYTES = _CHECKSUM.size
# The CRC-32 of any bytes followed by their own CRC-32 in little-endian order.
_RESIDUE = 0x2144DF1C


class Table:
    """An ordered map from bytes to bytes. It returns copies, never views of LMDB's memory map."""

    __slots__ = ("_db", "_txn", "name")

    def __init__(self, name: str, txn: Any, db: Any) -> None:
        self.name, self._txn, self._db = name, txn, db

    def __len__(self) -> int:
        return int(self._txn.stat(self._db)["entries"])

    def __bool__(self) -> bool:
        """Whether it has a row. The stored count is not used: one flipped bit makes a 1 a 0."""
        return bool(self._cursor().first())

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._txn.get(key, None, self._db)
        return value

    def get_all(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Return the value of each of these keys that exists, by key."""
        return dict(self._cursor().getmulti(sorted(keys)))

    def scan(self, prefix: bytes = b"", *, start: bytes = b"") -> Iterator[Row]:
        """Yield the rows whose keys begin with `prefix`, from the key `start` on."""
        cursor = self._cursor()
        if cursor.set_range(max(prefix, start)):
            for row in cursor:
                if not row[0].startswith(prefix):
                    return
                yield row

    def scan_back(self, prefix: bytes, *, before: bytes) -> Iterator[Row]:
        """Yield, last first, the rows whose keys begin with `prefix` and are below `before`."""
        cursor = self._cursor()
        has_row = cursor.prev() if cursor.set_range(before) else cursor.last()
        if has_row:
            for row in cursor.iterprev():
                if not row[0].startswith(prefix):
                    return
                yield row

    def has_prefix(self, prefix: bytes) -> bool:
        cursor = self._cursor()
        return bool(cursor.set_range(prefix) and cursor.key().startswith(prefix))

    def last_key(self) -> bytes:
        """Return the highest key, or empty bytes if there is no row."""
        cursor = self._cursor()
        return bytes(cursor.key()) if cursor.last() else b""

    def put(self, key: bytes, value: bytes) -> None:
        self._txn.put(key, value, db=self._db)

    def delete(self, key: bytes) -> None:
        self._txn.delete(key, db=self._db)

    def put_all(self, rows: dict[bytes, bytes]) -> None:
        """Insert or replace, in key order, so that each page is visited once."""
        if keys := sorted(rows):
            self._cursor().putmulti(zip(keys, map(rows.get, keys), strict=True))

    def extend(self, keys: Sequence[bytes], values: Iterable[bytes]) -> None:
        """Insert new rows, given in key order. Past the last key, this fills pages completely."""
        if keys:
            rows = zip(keys, values, strict=True)
            at_end = keys[0] > self.last_key()
            cursor = self._cursor()
            # LMDB skips a row that is out of order or already there, and says so only by count.
            if cursor.putmulti(rows, overwrite=False, append=at_end)[1] != len(keys):
                raise DamagedStoreError(f"the table `{self.name}` has rows where none should be")

    def clear(self) -> None:
        self._txn.drop(self._db, delete=False)

    def opened_as(self, kind: type["Table"]) -> "Table":
        """Return the same table in the same transaction, as another class."""
        return kind(self.name, self._txn, self._db)

    def _cursor(self) -> Any:
        return self._txn.cursor(self._db)

    def detach(self) -> None:
        """Drop the reference to the transaction.

        A finished transaction keeps its reader slot while anything, even a traceback, refers to it.
        """
        self._txn = None


class ChecksummedTable(Table):
    """Adds a checksum to each row that is written, and checks and strips it on reading."""

    __slots__ = ("_seed",)

    def __init__(self, name: str, txn: Any, db: Any) -> None:
        self.name, self._txn, self._db = name, txn, db
        # With the name in the checksum, a page of another table cannot pass for one of this.
        self._seed = crc32(name.encode())

    def get(self, key: bytes) -> bytes | None:
        stored = super().get(key)
        if stored is not None:
            return self._value(key, stored)
        if self._seek(self._cursor(), key) == key:
            raise self._damage()
        return None

    def get_all(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Return the rows that exist. Bulk loads mostly miss, so misses are not checked."""
        return {key: self._value(key, stored) for key, stored in super().get_all(keys).items()}

    def scan(self, prefix: bytes = b"", *, start: bytes = b"") -> Iterator[Row]:
        cursor, seed, previous = self._cursor(), self._seed, b""
        first = self._seek(cursor, max(prefix, start))
        if first is None or not first.startswith(prefix):
            return
        for key, stored in cursor:
            if crc32(stored, crc32(key, seed)) != _RESIDUE or key <= previous:
                raise self._damage()
            if not key.startswith(prefix):
                return
            previous = key
            yield key, stored[:-CHECKSUM_BYTES]

    def scan_back(self, prefix: bytes, *, before: bytes) -> Iterator[Row]:
        self._seek(self._cursor(), before)
        for key, stored in super().scan_back(b"", before=before):
            value = self._value(key, stored)
            if not key.startswith(prefix):
                return
            yield key, value

    def has_prefix(self, prefix: bytes) -> bool:
        key = self._seek(self._cursor(), prefix)
        return key is not None and key.startswith(prefix)

    def last_key(self) -> bytes:
        cursor = self._cursor()
        return self._checked_key(cursor) if cursor.last() else b""

    def put(self, key: bytes, value: bytes) -> None:
        super().put(key, self._stored(key, value))

    def put_all(self, rows: dict[bytes, bytes]) -> None:
        if keys := sorted(rows):
            values = list(map(rows.__getitem__, keys))
            # This is `_stored` for each row, without a step in Python.
            sums = map(crc32, map(add, keys, values), repeat(self._seed))
            stored = map(add, values, map(_CHECKSUM.pack, sums))
            self._cursor().putmulti(zip(keys, stored, strict=True))

    def extend(self, keys: Sequence[bytes], values: Iterable[bytes]) -> None:
        super().extend(keys, map(self._stored, keys, values))

    def _stored(self, key: bytes, value: bytes) -> bytes:
        return value + _CHECKSUM.pack(crc32(key + value, self._seed))

    def _value(self, key: bytes, stored: bytes) -> bytes:
        if crc32(stored, crc32(key, self._seed)) != _RESIDUE:
            raise self._damage()
        return stored[:-CHECKSUM_BYTES]

    def _checked_key(self, cursor: Any) -> bytes:
        row: Row = cursor.item()
        key, stored = row
        if crc32(stored, crc32(key, self._seed)) != _RESIDUE:
            raise self._damage()
        return key

    def _seek(self, cursor: Any, wanted: bytes) -> bytes | None:
        """Move to the first key from `wanted` on and return it, having checked the row before."""
        if not cursor.set_range(wanted):
            if cursor.last() and self._checked_key(cursor) >= wanted:
                raise self._damage()
            return None
        found = self._checked_key(cursor)
        if cursor.prev():
            if not self._checked_key(cursor) < wanted <= found:
                raise self._damage()
            cursor.next()
        elif wanted <= found:
            cursor.first()
        else:
            raise self._damage()
        return found

    def _damage(self) -> DamagedStoreError:
        return DamagedStoreError(
            f"a row of the index `{self.name}` is damaged", hint="run `kistore reindex`"
        )


class UncheckedTable(Table):
    """Reads a `ChecksummedTable` without checking it, for code that looks for damage itself."""

    __slots__ = ()

    def get(self, key: bytes) -> bytes | None:
        stored = super().get(key)
        return None if stored is None else stored[:-CHECKSUM_BYTES]

    def get_all(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        return {key: stored[:-CHECKSUM_BYTES] for key, stored in super().get_all(keys).items()}

    def scan(self, prefix: bytes = b"", *, start: bytes = b"") -> Iterator[Row]:
        rows = super().scan(prefix, start=start)
        return ((key, stored[:-CHECKSUM_BYTES]) for key, stored in rows)

    def scan_back(self, prefix: bytes, *, before: bytes) -> Iterator[Row]:
        rows = super().scan_back(prefix, before=before)
        return ((key, stored[:-CHECKSUM_BYTES]) for key, stored in rows)
