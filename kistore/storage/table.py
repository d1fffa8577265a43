"""One named LMDB database, seen through one transaction."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..errors import DamagedStoreError

Row = tuple[bytes, bytes]


class Table:
    """Ordered bytes to bytes. Only copies leave it, never views of the map."""

    __slots__ = ("_db", "_txn", "name")

    def __init__(self, name: str, txn: Any, db: Any) -> None:
        self.name, self._txn, self._db = name, txn, db

    def __len__(self) -> int:
        return int(self._txn.stat(self._db)["entries"])

    def __bool__(self) -> bool:
        """Whether it has a row. The stored count is not asked: one flipped bit makes a 1 a 0."""
        return bool(self._cursor().first())

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._txn.get(key, None, self._db)
        return value

    def get_all(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """The rows that exist, of those asked for."""
        return dict(self._cursor().getmulti(sorted(keys)))

    def scan(self, prefix: bytes = b"", *, start: bytes = b"") -> Iterator[Row]:
        """The rows whose keys begin with `prefix`, from the key `start` on."""
        cursor = self._cursor()
        if cursor.set_range(max(prefix, start)):
            for row in cursor:
                if not row[0].startswith(prefix):
                    return
                yield row

    def scan_back(self, prefix: bytes, *, before: bytes) -> Iterator[Row]:
        """Last first, the rows whose keys begin with `prefix` and are lower than `before`."""
        cursor = self._cursor()
        if cursor.prev() if cursor.set_range(before) else cursor.last():
            for row in cursor.iterprev():
                if not row[0].startswith(prefix):
                    return
                yield row

    def has_prefix(self, prefix: bytes) -> bool:
        cursor = self._cursor()
        return bool(cursor.set_range(prefix) and cursor.key().startswith(prefix))

    def last_key(self) -> bytes:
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
            rows, at_end = zip(keys, values, strict=True), keys[0] > self.last_key()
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
        """A finished transaction holds its reader slot while anything, even a traceback, has it."""
        self._txn = None
