"""The `descriptors`, `chunks` and `checked` tables: what logs say of artifacts, and what is so."""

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
DESCRIPTOR_KEY = struct.Struct(">32sQIQ")

_MARKS, _UNFETCHED = b"checked", b"unfetched "
SUM_MODULUS = 2**256


class Described(NamedTuple):
    """A descriptor, and the numbers of the logs that hold it."""

    descriptor: Descriptor
    logs: set[int]


def descriptors_of(tables: Tables, artifact: bytes) -> list[Described]:
    """In order of their digests, so that the order of arrival plays no part."""
    logs: dict[int, set[int]] = {}
    for key, _ in tables.descriptors.scan(artifact):
        _, number, log, _ = DESCRIPTOR_KEY.unpack(key)
        logs.setdefault(number, set()).add(log)
    found = {}
    for number, holders in logs.items():
        digest, descriptor = _read(tables, number)
        if descriptor.artifact != artifact:
            raise DamagedStoreError(f"the index is wrong about artifact {format_digest(artifact)}")
        found[digest] = Described(descriptor, holders)
    return [found[digest] for digest in sorted(found)]


def logged_artifacts(tables: Tables, start: bytes = b"") -> Iterator[bytes]:
    last = None
    for key, _ in tables.descriptors.scan(start=start):
        if key[:32] != last:
            yield (last := key[:32])


def is_checked(tables: Tables, descriptor: Descriptor) -> bool:
    """Whether its chunks were stored here, and together had the sha256 that it claims."""
    return tables.checked.get(descriptor.artifact) == descriptor.layout()


def checked_descriptor(tables: Tables, artifact: bytes) -> Descriptor | None:
    """One that is true of the chunks stored here, whether or not it was redacted."""
    found = (each.descriptor for each in descriptors_of(tables, artifact))
    return next((each for each in found if is_checked(tables, each)), None)


def mark_checked(tables: Tables, descriptor: Descriptor) -> None:
    if tables.checked.get(descriptor.artifact) is None:
        set_marks_sum(tables, marks_sum(tables) + int.from_bytes(descriptor.artifact))
    tables.checked.put(descriptor.artifact, descriptor.layout())


def unmark(tables: Tables, artifact: bytes) -> None:
    tables.checked.delete(artifact)
    set_marks_sum(tables, marks_sum(tables) - int.from_bytes(artifact))


def sum_of(artifacts: Iterable[bytes]) -> int:
    """A fingerprint of a set, which can follow its changes."""
    return sum(map(int.from_bytes, artifacts)) % SUM_MODULUS


def marks_sum(tables: Tables) -> int:
    """Kept apart from the marks, or a lost one would pass for an artifact never fetched."""
    return int.from_bytes(tables.meta.get(_MARKS) or b"")


def set_marks_sum(tables: Tables, total: int) -> None:
    tables.meta.put(_MARKS, (total % SUM_MODULUS).to_bytes(32))


def places_of(tables: Tables, artifact: bytes) -> Iterator[tuple[int, int]]:
    """The log and index of each entry that describes it."""
    return (DESCRIPTOR_KEY.unpack(key)[2:] for key, _ in tables.descriptors.scan(artifact))


def claimants_of(tables: Tables, chunk: bytes) -> Iterator[Descriptor]:
    """The descriptors that name a chunk."""
    return (_read(tables, NUMBER.unpack(key[32:])[0])[1] for key, _ in tables.chunks.scan(chunk))


def users_of(tables: Tables, chunk: bytes) -> Iterator[Descriptor]:
    """Those of them that were checked."""
    return (each for each in claimants_of(tables, chunk) if is_checked(tables, each))


def unused_chunks(tables: Tables, names: Iterable[bytes]) -> list[bytes]:
    """Return those of the chunks that are part of no artifact held here."""
    # A large artifact's descriptor is large too, and must not be read once for each chunk.
    is_held = functools.cache(lambda number: is_checked(tables, _read(tables, number)[1]))
    return [
        name
        for name in names
        if not any(is_held(int.from_bytes(key[32:])) for key, _ in tables.chunks.scan(name))
    ]


def _read(tables: Tables, number: int) -> tuple[bytes, Descriptor]:
    digest, data = read_object(tables, number)
    try:
        return digest, parse_descriptor(data)
    except InputError:
        raise DamagedStoreError(
            f"an index takes {format_digest(digest)} for a descriptor"
        ) from None


def first_unfetched(tables: Tables, key: VerifierKey) -> int | None:
    """Return the entry of a log from which artifacts have yet to be asked for, if any."""
    index = tables.meta.get(_UNFETCHED + key.public)
    return None if index is None else int.from_bytes(index)


def note_unfetched(tables: Tables, key: VerifierKey, index: int) -> None:
    if first_unfetched(tables, key) is None:
        tables.meta.put(_UNFETCHED + key.public, NUMBER.pack(index))


def clear_unfetched(tables: Tables, key: VerifierKey) -> None:
    tables.meta.delete(_UNFETCHED + key.public)
