"""Finds the log that an argument names, and reads its checkpoint and entries."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..canonical import format_digest
from ..errors import InputError, RefError, StoreError, quoted
from ..manifests.artifacts import parse_descriptor
from ..policy.links import Link, accept_key_entry
from ..policy.sealed_policy import accept_policy
from ..results import Checkpoint, LogEntry
from ..storage.folder import Folder
from ..storage.logs import ENTRY_KEY, NO_LOG, Log, all_logs, own_log, read_entry
from ..storage.manifests import HOLDING_KEY, read_label, read_manifest
from ..storage.objects import find_object, read_object
from ..storage.statements import find_statement
from ..storage.tables import NUMBER, Tables
from ..tlog.entry import ARTIFACT, KEY_TYPES, POLICY, SEAL, STATEMENT, parse_entry
from ..tlog.note import encode_base64
from .listings import check_limit

_PAGE = 1000


def find_log(tables: Tables, origin: str | None) -> Log:
    """Return the log with this origin or key. None means the store's own, or else its only one."""
    logs = all_logs(tables)
    if origin is None and (own := own_log(tables)) is not NO_LOG:
        return own
    found = [log for log in logs if origin in (None, log.key.name, str(log.key))]
    if len(found) == 1:
        return found[0]
    candidates = [log.key.name for log in logs]
    if origin is None:
        hint = "name one that it follows with --origin"
        raise RefError("the store signs no log of its own", hint=hint, candidates=candidates)
    raise RefError(f"the store has no log named {quoted(origin)}", candidates=candidates)


def unfinished_pulls(logs: Iterable[Log]) -> list[str]:
    """Return a warning for each of these logs whose pull was interrupted."""
    histories = ((log.key.name, log.history()) for log in logs if log.unfinished)
    return [
        f"the pull of {origin} is unfinished, at {history.start.size:,} of {history.head.size:,} "
        "entries; `kistore pull` resumes it"
        for origin, history in histories
    ]


def last_entry_time(tables: Tables, log: Log, size: int) -> str | None:
    """Return the time of the last of a log's first `size` entries, or None if there is none."""
    entry = parse_entry(read_entry(tables, log, size - 1)) if size else None
    return entry.at if entry else None


def checkpoint_of(log: Log) -> Checkpoint:
    """Return the public result for a log's checkpoint, or raise if its first pull is unfinished."""
    if log.unfinished and not log.checkpoint:
        raise StoreError(unfinished_pulls([log])[0])
    size, root = log.head()
    note = log.checkpoint.decode()
    return Checkpoint(
        origin=log.key.name, size=size, root=encode_base64(root), key=str(log.key), note=note
    )


def list_entries(
    folder: Folder, origin: str | None, start: int, limit: int | None
) -> Iterator[LogEntry]:
    """Return an iterator over a log's entries. A negative `start` counts from the end."""
    with folder.read_latest() as tables:
        log = find_log(tables, origin)
    return _entries(folder, log, range(log.history().start.size)[start:][: check_limit(limit)])


def _entries(folder: Folder, log: Log, wanted: range) -> Iterator[LogEntry]:
    for first in wanted[::_PAGE]:
        indexes = range(first, min(first + _PAGE, wanted.stop))
        with folder.read() as tables:
            page = [_entry(tables, log, index) for index in indexes]
        yield from page


def _entry(tables: Tables, log: Log, index: int) -> LogEntry:
    """Return the public result for an entry, with its subject's kind and name if it is indexed."""
    entry = parse_entry(read_entry(tables, log, index))
    if entry is None:
        return LogEntry(origin=log.key.name, index=index)
    kind = name = None
    number = find_object(tables, entry.subject)
    if number is not None:
        label_number = tables.holdings.get(HOLDING_KEY.pack(number, log.ident, index))
        if label_number is not None:
            kind = read_manifest(tables, number).kind
            name = read_label(tables, NUMBER.unpack(label_number)[0]).metadata.name
        elif entry.type == STATEMENT and (statement := find_statement(tables, number)):
            kind, name = statement.type, format_digest(statement.subject)
        elif tables.seals.get(ENTRY_KEY.pack(log.ident, index)):
            kind = SEAL
        elif entry.type == POLICY and entry.about is None:
            with suppress(InputError):
                accept_policy(read_object(tables, number)[1])
                kind = POLICY
        elif entry.type in KEY_TYPES and entry.about is None:
            with suppress(InputError):
                said = accept_key_entry(entry.type, read_object(tables, number)[1]).content
                kind = entry.type
                name = f"{said.old.name} → {said.new.name}" if isinstance(said, Link) else said.name
        elif entry.type == ARTIFACT:
            with suppress(InputError):
                artifact = parse_descriptor(read_object(tables, number)[1]).artifact
                kind, name = ARTIFACT, format_digest(artifact)
    return LogEntry(
        origin=log.key.name,
        index=index,
        at=entry.at,
        type=entry.type,
        subject=format_digest(entry.subject),
        about=format_digest(entry.about) if entry.about else None,
        kind=kind,
        name=name,
    )
