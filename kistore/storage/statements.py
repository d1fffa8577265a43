"""The `statements` and `corrected` tables: what was said, by type and subject."""

import struct
from collections.abc import Iterable, Iterator

from ..canonical import format_digest
from ..errors import DamagedStoreError, InputError
from ..manifests.validation import DECODE_ERRORS
from ..policy.statements import CORRECTIONS, TYPES, Predicate, Statement, load_statement
from .logs import ENTRY_KEY
from .objects import read_object
from .tables import NUMBER, Tables

# The type, the subject, the statement's number, the log, and the entry's index.
_KEY = struct.Struct(">B32sQIQ")


def statement_key(statement: Statement, number: bytes, log: int, index: int) -> bytes:
    return (
        _prefix(type(statement.predicate), statement.subject) + number + ENTRY_KEY.pack(log, index)
    )


def _prefix(kind: type[Predicate], subject: bytes = b"") -> bytes:
    return bytes([TYPES.index(kind)]) + subject


def read_statements(tables: Tables, kind: type[Predicate], subject: bytes) -> list[Statement]:
    numbers = {_KEY.unpack(key)[2] for key, _ in tables.statements.scan(_prefix(kind, subject))}
    found = []
    for number in numbers:
        statement = _load(tables, number)
        if not statement or (type(statement.predicate), statement.subject) != (kind, subject):
            raise DamagedStoreError(
                f"the index of statements is wrong about {format_digest(subject)}"
            )
        found.append(statement)
    return sorted(found, key=Statement.order)


def find_statement(tables: Tables, number: int) -> Statement | None:
    """The object of this number, if some log holds it as a statement."""
    statement = _load(tables, number)
    return statement if statement and entries_of(tables, statement, number) else None


def entries_of(tables: Tables, statement: Statement, number: int) -> list[tuple[int, int]]:
    """The log and index of each entry that establishes a statement."""
    prefix = _prefix(type(statement.predicate), statement.subject) + NUMBER.pack(number)
    return [ENTRY_KEY.unpack(key[len(prefix) :]) for key, _ in tables.statements.scan(prefix)]


def subjects_of(tables: Tables, kind: type[Predicate]) -> Iterator[bytes]:
    return iter(dict.fromkeys(key[1:33] for key, _ in tables.statements.scan(_prefix(kind))))


def with_corrections(tables: Tables, runs: Iterable[bytes]) -> set[bytes]:
    """Those of the runs that some retraction or supersession names, whoever signed it."""
    prefixes = [
        _prefix(kind) for kind in CORRECTIONS if tables.statements.has_prefix(_prefix(kind))
    ]
    if not prefixes:
        return set()
    has_prefix = tables.statements.has_prefix
    return {run for run in runs for prefix in prefixes if has_prefix(prefix + run)}


def corrected_runs(tables: Tables, group: bytes) -> set[int]:
    """The runs of a group that the trust policy may remove."""
    return {NUMBER.unpack(key[32:])[0] for key, _ in tables.corrected.scan(group)}


def _load(tables: Tables, number: int) -> Statement | None:
    return parse_statement(*read_object(tables, number))


def parse_statement(digest: bytes, data: bytes) -> Statement | None:
    """Return the statement in an object, if it has the form of one. No signature is checked."""
    if b'"predicateType":' not in data:
        return None
    try:
        return load_statement(digest, data)
    except (*DECODE_ERRORS, InputError, LookupError, TypeError, ValueError):
        # Any bytes at all can be an object, and only the index says which are statements.
        return None
