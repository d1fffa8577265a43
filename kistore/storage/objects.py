"""Objects by sha256. They are kept in order of arrival, so a bulk load only appends.

An object's place in that order is its number, which the indexes use as a short local handle.
"""

from hashlib import sha256

from ..canonical import format_digest
from ..errors import DamagedStoreError
from .tables import NUMBER, Tables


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


def read_indexed(tables: Tables, digest: bytes, number: int) -> bytes:
    """The bytes of the object that the index gives for `digest`, which must be that object."""
    found, data = read_object(tables, number)
    if found != digest:
        raise DamagedStoreError(f"an index leads from {format_digest(digest)} to another object")
    return data


def read_by_digest(tables: Tables, digest: bytes) -> tuple[int, bytes]:
    """The number and checked bytes of an object that must be held."""
    number = find_object(tables, digest)
    if number is None:
        raise DamagedStoreError(f"object {format_digest(digest)} is missing")
    return number, read_indexed(tables, digest, number)


def put_objects(tables: Tables, objects: dict[bytes, bytes]) -> dict[bytes, bytes]:
    """Store those objects that are not held yet. Maps each digest to its packed number."""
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
