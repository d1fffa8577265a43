"""The `descriptors`, `chunks` and `checked` tables: which artifacts are logged, and which are held.

The first two index what the logs say. A row of `checked`, called a mark, says that this copy has an
artifact's chunks and has verified its sha256.
"""

import functools
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..canonical import format_digest
from ..errors import DamagedStoreError, InputError
from ..manifests.artifacts import Descriptor, parse_descriptor
from ..tlog.note import VerifierKey
from .objects import read_object
from .tables import NUMBER, Tables

# The artifact, the descriptor's number, the log, and the entry's index.
_DESCRIPTOR_KEY = struct.Struct(">32sQIQ")

# Keys in `meta`. The second is followed by a log's public key.
_CHECKED_SUM = b"checked"
_UNFETCHED = b"unfetched "

SUM_MODULUS = 2**256


class LoggedDescriptor(NamedTuple):
    """A descriptor, and for the number of each log that holds it, its first entry's index."""

    descriptor: Descriptor
    logs: dict[int, int]


def descriptors_of(tables: Tables, artifact: bytes) -> list[LoggedDescriptor]:
    """Return an artifact's descriptors, sorted by digest so that arrival order has no effect."""
    logs: dict[int, dict[int, int]] = {}
    for key, _ in tables.descriptors.scan(artifact):
        _, number, log, index = _DESCRIPTOR_KEY.unpack(key)
        logs.setdefault(number, {}).setdefault(log, index)
    found = {}
    for number, holders in logs.items():
        digest, descriptor = _read_descriptor(tables, number)
        if descriptor.artifact != artifact:
            raise DamagedStoreError(f"the index is wrong about artifact {format_digest(artifact)}")
        found[digest] = LoggedDescriptor(descriptor, holders)
    return [found[digest] for digest in sorted(found)]


def logged_artifacts(tables: Tables, start: bytes = b"") -> Iterator[bytes]:
    """Yield the digest of each artifact that has a descriptor, in order from `start` on."""
    last = None
    for key, _ in tables.descriptors.scan(start=start):
        if key[:32] != last:
            last = key[:32]
            yield last


def is_checked(tables: Tables, descriptor: Descriptor) -> bool:
    """Whether the descriptor's chunks were stored here and together had the sha256 it claims."""
    return tables.checked.get(descriptor.artifact) == descriptor.layout_hash()


def checked_descriptor(tables: Tables, artifact: bytes) -> Descriptor | None:
    """Return a descriptor that matches the chunks stored here, even a redacted one, or None."""
    found = (each.descriptor for each in descriptors_of(tables, artifact))
    return next((each for each in found if is_checked(tables, each)), None)


def mark_checked(tables: Tables, descriptor: Descriptor) -> None:
    """Mark an artifact as held, and update the checksum of the `checked` table."""
    if tables.checked.get(descriptor.artifact) is None:
        set_checked_table_sum(
            tables, checked_table_sum(tables) + int.from_bytes(descriptor.artifact)
        )
    tables.checked.put(descriptor.artifact, descriptor.layout_hash())


def unmark(tables: Tables, artifact: bytes) -> None:
    """Mark a held artifact as no longer held, and update the checksum of the `checked` table."""
    tables.checked.delete(artifact)
    set_checked_table_sum(tables, checked_table_sum(tables) - int.from_bytes(artifact))


def sum_of_digests(artifacts: Iterable[bytes]) -> int:
    """Return a checksum of a set of digests. It is a sum, so it is cheap to keep up to date."""
    return sum(map(int.from_bytes, artifacts)) % SUM_MODULUS


def checked_table_sum(tables: Tables) -> int:
    """Return the stored checksum of the `checked` table.

    It is kept in `meta`, so that `verify` can detect a deleted row. That would otherwise look like
    an artifact that was never fetched.
    """
    return int.from_bytes(tables.meta.get(_CHECKED_SUM) or b"")


def set_checked_table_sum(tables: Tables, total: int) -> None:
    """Store the checksum of the `checked` table."""
    tables.meta.put(_CHECKED_SUM, (total % SUM_MODULUS).to_bytes(32))


def descriptor_entries(tables: Tables, artifact: bytes) -> Iterator[tuple[int, int]]:
    """Yield the log number and index of each entry that describes an artifact."""
    return (_DESCRIPTOR_KEY.unpack(key)[2:] for key, _ in tables.descriptors.scan(artifact))


def descriptors_naming(tables: Tables, chunk: bytes) -> Iterator[Descriptor]:
    """Yield the descriptors that list a chunk."""
    return (
        _read_descriptor(tables, NUMBER.unpack(key[32:])[0])[1]
        for key, _ in tables.chunks.scan(chunk)
    )


def held_descriptors_naming(tables: Tables, chunk: bytes) -> Iterator[Descriptor]:
    """Yield the descriptors that list a chunk and whose bytes have been verified in this copy."""
    return (each for each in descriptors_naming(tables, chunk) if is_checked(tables, each))


def unused_chunks(tables: Tables, names: Iterable[bytes]) -> list[bytes]:
    """Return those of the chunks that are part of no artifact held here."""
    # A large artifact's descriptor is large too, and must not be read once for each chunk.
    is_held = functools.cache(
        lambda number: is_checked(tables, _read_descriptor(tables, number)[1])
    )
    return [
        name
        for name in names
        if not any(is_held(int.from_bytes(key[32:])) for key, _ in tables.chunks.scan(name))
    ]


def first_unfetched(tables: Tables, key: VerifierKey) -> int | None:
    """Return the entry of a log from which artifacts have yet to be asked for, if any."""
    index = tables.meta.get(_UNFETCHED + key.public)
    return None if index is None else int.from_bytes(index)


def note_unfetched(tables: Tables, key: VerifierKey, index: int) -> None:
    """Note that a log's artifacts are unfetched from `index` on, unless a note exists already."""
    if first_unfetched(tables, key) is None:
        tables.meta.put(_UNFETCHED + key.public, NUMBER.pack(index))


def clear_unfetched(tables: Tables, key: VerifierKey) -> None:
    """Note that all of a log's artifacts have been asked for."""
    tables.meta.delete(_UNFETCHED + key.public)


def _read_descriptor(tables: Tables, number: int) -> tuple[bytes, Descriptor]:
    digest, data = read_object(tables, number)
    try:
        return digest, parse_descriptor(data)
    except InputError:
        raise DamagedStoreError(
            f"an index wrongly lists {format_digest(digest)} as a descriptor"
        ) from None
