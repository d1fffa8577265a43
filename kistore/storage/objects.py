"""Objects by sha256. They are kept in order of arrival, so a bulk load only appends.

An object's place in that order is its number, which the indexes use as a short local handle.
"""

from hashlib import sha256

from ..canonical import format_digest
from ..errors import DamagedStoreError
from .tables import NUMBER, Row, Tables


def find_object(tables: Tables, digest: bytes) -> int | None:
    number = tables.digests.get(digest)
    return None if number is None else int(NUMBER.unpack(number)[0])


def split_object(row: bytes) -> tuple[bytes, bytes]:
    """The digest that an object was stored under, and its bytes. Nothing is checked."""
    return row[:32], row[32:]


def read_object(tables: Tables, number: int) -> tuple[bytes, bytes]:
    """An object's digest and its bytes, which are checked against it."""
    row = tables.objects.get(NUMBER.pack(number))
    if row is None:
        raise DamagedStoreError(f"object number {number} is missing")
    digest, data = split_object(row)
    if sha256(data).digest() != digest:
        raise DamagedStoreError(f"object {format_digest(digest)} does not match its digest")
    return digest, data


def read_by_digest(tables: Tables, digest: bytes) -> tuple[int, bytes]:
    """The number and checked bytes of an object that must be held."""
    number = find_object(tables, digest)
    if number is not None:
        found, data = read_object(tables, number)
        if found == digest:
            return number, data
    raise DamagedStoreError(f"object {format_digest(digest)} is missing")


class ObjectWriter:
    """Collects a transaction's new objects. Call `flush` before anything reads them."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        last = tables.objects.last_key()
        self._first_new: int = NUMBER.unpack(last)[0] + 1 if last else 0
        self._new: dict[bytes, int] = {}
        self._rows: list[Row] = []
        self._digest_rows: list[Row] = []
        self.repaired = 0

    def put(self, digest: bytes, data: bytes) -> int:
        """The object's number. A held copy that is damaged is made whole again."""
        number = self._new.get(digest)
        if number is None:
            number = self.repair(digest, data)
        return self.put_new(digest, data) if number is None else number

    def put_new(self, digest: bytes, data: bytes) -> int:
        """Like `put`, for an object that is known not to be held."""
        number = self._new[digest] = self._first_new + len(self._new)
        key = NUMBER.pack(number)
        self._rows.append((key, digest + data))
        self._digest_rows.append((digest, key))
        return number

    def repair(self, digest: bytes, data: bytes) -> int | None:
        """Like `put`, for an object that is held already; None for any other."""
        key = self._tables.digests.get(digest)
        if key is None:
            return None
        row = self._tables.objects.get(key)
        if row != digest + data:
            held_digest, held_data = split_object(row or b"")
            # Unless one half of the row is right, the fault may lie in the index instead.
            if held_digest != digest and held_data != data:
                raise DamagedStoreError(f"object {format_digest(digest)} is not where it should be")
            self._tables.objects.put(key, digest + data)
            self.repaired += 1
        return int(NUMBER.unpack(key)[0])

    def flush(self) -> None:
        self._tables.objects.extend(self._rows)
        self._tables.digests.put_all(self._digest_rows)
