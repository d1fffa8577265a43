"""The `statements` table, which finds statements by their type and subject."""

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
    """Return the key in `statements` of one entry. `number` is the statement's, packed."""
    return (
        _prefix(type(statement.predicate), statement.subject) + number + ENTRY_KEY.pack(log, index)
    )


def read_statements(tables: Tables, kind: type[Predicate], subject: bytes) -> list[Statement]:
    """Return the statements of one type about a subject, sorted by `Statement.order`."""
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
    """Return the statement with this object number, or None if no log holds it as one."""
    statement = _load(tables, number)
    return statement if statement and entries_of(tables, statement, number) else None


def entries_of(tables: Tables, statement: Statement, number: int) -> list[tuple[int, int]]:
    """Return the log number and index of each accepted entry of a statement."""
    prefix = _prefix(type(statement.predicate), statement.subject) + NUMBER.pack(number)
    return [ENTRY_KEY.unpack(key[len(prefix) :]) for key, _ in tables.statements.scan(prefix)]


def subjects_of(tables: Tables, kind: type[Predicate]) -> Iterator[bytes]:
    """Yield each distinct subject of the statements of one type."""
    return iter(dict.fromkeys(key[1:33] for key, _ in tables.statements.scan(_prefix(kind))))


def has_any(tables: Tables, kinds: Iterable[type[Predicate]], subject: bytes = b"") -> bool:
    """Whether any log has a statement of these types, about `subject` if that is given."""
    return any(tables.statements.has_prefix(_prefix(kind, subject)) for kind in kinds)


def with_corrections(tables: Tables, runs: Iterable[bytes]) -> set[bytes]:
    """Return the runs among `runs` that a retraction or supersession names, whoever signed it."""
    prefixes = [
        _prefix(kind) for kind in CORRECTIONS if tables.statements.has_prefix(_prefix(kind))
    ]
    if not prefixes:
        return set()
    has_prefix = tables.statements.has_prefix
    return {run for run in runs for prefix in prefixes if has_prefix(prefix + run)}


def parse_statement(digest: bytes, data: bytes) -> Statement | None:
    """Return the statement in an object, if it has the form of one. No signature is checked."""
    if b'"predicateType":' not in data:
        return None
    try:
        return load_statement(digest, data)
    except (*DECODE_ERRORS, InputError, LookupError, TypeError, ValueError):
        # Any bytes at all can be an object, and only the index says which are statements.
        return None


def _prefix(kind: type[Predicate], subject: bytes = b"") -> bytes:
    return bytes([TYPES.index(kind)]) + subject


def _load(tables: Tables, number: int) -> Statement | None:
    return parse_statement(*read_object(tables, number))
