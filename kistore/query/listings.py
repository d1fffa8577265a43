"""Lists runs, groups and log entries, and finds the groups or the log that an argument names.

The listings stream, and hold no transaction open while the caller consumes them.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Literal, TypeVar, get_args

from ..canonical import DIGEST_PREFIX, format_digest
from ..errors import InputError, RefError, StoreError, quoted
from ..manifests.artifacts import parse_descriptor
from ..policy.links import Link, accept_key_entry
from ..policy.sealed_policy import accept_policy
from ..results import Checkpoint, Group, LogEntry, Run
from ..storage.folder import Folder
from ..storage.logs import ENTRY_KEY, NO_LOG, Log, all_logs, own_log, read_entry
from ..storage.manifests import HOLDING_KEY, read_label, read_manifest
from ..storage.objects import find_object, read_object
from ..storage.statements import find_statement
from ..storage.tables import NUMBER, Tables
from ..tlog.entry import ARTIFACT, KEY_TYPES, POLICY, SEAL, STATEMENT, parse_entry
from ..tlog.note import encode_base64
from . import refs
from .filters import parse_query
from .matches import Match, interpret, matches_in, matching
from .ranking import Ranking
from .search import explain_no_match
from .snapshot import Snapshot, snapshot

T = TypeVar("T")
GroupOrder = Literal["id", "natural"]

_PAGE = 1000


def list_runs(folder: Folder, query: str, limit: int | None, order: str = "id") -> Iterator[Run]:
    """Return an iterator over the runs that a query selects, group by group."""
    return _listing(folder, query, lambda _, match: rows_of(match), limit, order)


def _listing(
    folder: Folder,
    query: str,
    rows: Callable[[Snapshot, Match], Iterable[T]],
    limit: int | None,
    order: str,
) -> Iterator[T]:
    """Return an iterator over the `rows` of the groups that match. Bad input raises at once."""
    filters = parse_query(query)
    if any(each.error for each in filters):
        with snapshot(folder) as view:
            interpret(view, filters)
    return matching(folder, filters, rows, check_limit(limit), natural=is_natural(order))


def is_natural(order: str) -> bool:
    """Whether an order of groups is `natural` and not `id`. It raises for any other."""
    if order not in get_args(GroupOrder):
        raise InputError(f"unknown order {quoted(str(order))}", hint="use id or natural")
    return order == "natural"


def rows_of(match: Match) -> Iterator[Run]:
    """Yield the matching runs of a group, best first, and then the unranked ones."""
    most = len(match.numbers) if match.numbers else None
    yield from match.ranking.ranked(match.keep, most)
    yield from match.ranking.unranked(match.keep)


def list_groups(
    folder: Folder, query: str, limit: int | None, order: str = "id"
) -> Iterator[Group]:
    """Return an iterator over the summaries of the groups that a query selects."""
    return _listing(folder, query, lambda view, match: [match.summary(view)], limit, order)


def select_groups(view: Snapshot, ref: str) -> Iterator[Match]:
    """Yield the group that a reference names, or else the groups that it selects as a query.

    It raises `RefError` if there are none.
    """
    try:
        yield Match(Ranking(view, refs.resolve_group(view, ref)))
        return
    except RefError as error:
        is_ref = ref.startswith(DIGEST_PREFIX) or refs.whole_digest(ref) or not ref.strip()
        if is_ref:
            raise
        failure = error
    reading = interpret(view, parse_query(ref))
    if failure.candidates and not reading.is_narrow:
        raise failure
    filters = reading.filters
    found = False
    for match in matches_in(view, filters):
        found = True
        yield match
    if found:
        return
    if len(filters) == 1 and filters[0].facet == "word":
        raise failure
    hint = f"`kistore search {ref}` lists near matches"
    raise RefError(explain_no_match(view, filters), hint=hint)


def pin_group(view: Snapshot, ref: str) -> str:
    """Return the id of the group that a reference names, or else the reference unchanged.

    A view as of an earlier seal knows the id, but perhaps not the run or the name.
    """
    with suppress(RefError):
        return format_digest(refs.resolve_group(view, ref))
    return ref


def check_limit(limit: int | None) -> int | None:
    """Return a limit capped to what `islice` accepts, and raise if it is negative."""
    if limit is not None and limit < 0:
        raise InputError("the limit must not be negative")
    return limit and min(limit, sys.maxsize)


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
