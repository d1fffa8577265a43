"""Stores objects by sha256. They are kept in order of arrival, so a bulk load only appends.

An object's place in that order is its number, which the indexes use as a short local handle.
"""

from hashlib import sha256

from ..canonical import format_digest
from ..errors import DamagedStoreError
from .tables import NUMBER, Tables


def find_object(tables: Tables, digest: bytes) -> int | None:
    """Return the number of the object with this digest, or None if it is not stored."""
    number = tables.digests.get(digest)
    return None if number is None else int(NUMBER.unpack(number)[0])


def split_object(row: bytes) -> tuple[bytes, bytes]:
    """Split a row of `objects` into its digest and its bytes. Nothing is checked."""
    return row[:32], row[32:]


def read_object(tables: Tables, number: int) -> tuple[bytes, bytes]:
    """Return the digest and bytes of the object with this number, checked against each other."""
    row = tables.objects.get(NUMBER.pack(number))
    if row is None:
        raise DamagedStoreError(f"object number {number} is missing")
    digest, data = split_object(row)
    if sha256(data).digest() != digest:
        raise DamagedStoreError(f"object {format_digest(digest)} does not match its digest")
    return digest, data


def read_indexed(tables: Tables, digest: bytes, number: int) -> bytes:
    """Return the bytes of object `number`, which an index gave. Raises unless it has `digest`."""
    found, data = read_object(tables, number)
    if found != digest:
        raise DamagedStoreError(f"an index leads from {format_digest(digest)} to another object")
    return data


def read_by_digest(tables: Tables, digest: bytes) -> tuple[int, bytes]:
    """Return the number and checked bytes of an object. Raises if it is missing."""
    number = find_object(tables, digest)
    if number is None:
        raise DamagedStoreError(f"object {format_digest(digest)} is missing")
    return number, read_indexed(tables, digest, number)


def put_objects(tables: Tables, objects: dict[bytes, bytes]) -> dict[bytes, bytes]:
    """Store new objects and repair damaged ones. Returns each digest's packed number."""
    held = tables.digests.get_all(objects)
    new = [digest for digest in objects if digest not in held]
    last = tables.objects.last_key()
    first = NUMBER.unpack(last)[0] + 1 if last else 0
    keys = list(map(NUMBER.pack, range(first, first + len(new))))
    tables.objects.extend(keys, [digest + objects[digest] for digest in new])
    numbers = dict(zip(new, keys, strict=True))
    tables.digests.put_all(numbers)
    for digest in held:
        repair_object(tables, digest, objects[digest])
    return numbers | held if held else numbers


def repair_object(tables: Tables, digest: bytes, data: bytes) -> bool:
    """Make a held object whole again, if it is damaged. Returns whether it was."""
    key = tables.digests.get(digest)
    row = tables.objects.get(key) if key else None
    if not key or row == digest + data:
        return False
    held_digest, held_data = split_object(row or b"")
    # Unless one half of the row is right, the fault may lie in the index instead.
    if held_digest != digest and held_data != data:
        raise DamagedStoreError(f"object {format_digest(digest)} is not where it should be")
    tables.objects.put(key, digest + data)
    return True
