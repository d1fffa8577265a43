"""Listings of runs, groups and log entries.

They stream, a page per snapshot, so a slow consumer never holds a transaction open. A group is
never split between pages, and so is always consistent in itself.
"""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from ..canonical import format_digest
from ..errors import InputError, RefError, StoreError, quoted
from ..manifests.artifacts import parse_descriptor
from ..manifests.workloads import OperationSpec
from ..results import Checkpoint, Group, LogEntry, Run
from ..storage.folder import Folder
from ..storage.holdings import HOLDING_KEY, read_label, read_manifest
from ..storage.logs import NO_LOG, Log, all_logs, own_log, read_entry
from ..storage.objects import find_object, read_object
from ..storage.standings import any_run
from ..storage.statements import find_statement
from ..storage.tables import NUMBER, Tables
from ..tlog.entry import ARTIFACT, STATEMENT, parse_entry
from ..tlog.note import encode_base64
from .context import subject
from .ranking import Ranking
from .snapshot import Snapshot, snapshot

T = TypeVar("T")

_PAGE = 1000


def list_runs(folder: Folder, query: str, limit: int | None) -> Iterator[Run]:
    def rows(ranking: Ranking) -> Iterable[Run]:
        return itertools.chain(ranking.ranked(), ranking.unranked())

    return _by_group(folder, _words(query), check_limit(limit), rows)


def list_groups(folder: Folder, query: str, limit: int | None) -> Iterator[Group]:
    return _by_group(folder, _words(query), check_limit(limit), lambda each: [each.summary()])


def check_limit(limit: int | None) -> int | None:
    if limit is not None and limit < 0:
        raise InputError("the limit must not be negative")
    return limit and min(limit, sys.maxsize)


def _words(query: object) -> list[str]:
    if not isinstance(query, str):
        raise InputError(f"a query must be a str, not {type(query).__name__}")
    for word in query.split():
        if ":" in word or "=" in word:
            raise InputError(
                f"unknown filter {quoted(word)}",
                hint="give plain words, which match an operation's name, alias, family or tag",
            )
    return query.lower().split()


def _matches(view: Snapshot, group: bytes, words: list[str]) -> bool:
    held = subject(view, any_run(view.tables, group))
    if held is None:
        return False
    label, spec = held.label, held.manifest.spec
    terms = [label.metadata.name, label.title, *(label.aliases or ()), *(label.tags or ())]
    if isinstance(spec, OperationSpec):
        terms.append(spec.family)
    text = "\n".join(terms).lower()
    return all(word in text for word in words)


def _by_group(
    folder: Folder, words: list[str], limit: int | None, rows: Callable[[Ranking], Iterable[T]]
) -> Iterator[T]:
    start: bytes | None = b""
    while start is not None and limit != 0:
        page: list[T] = []
        with snapshot(folder) as view:
            groups = [
                key for key, _ in itertools.islice(view.tables.groups.scan(start=start), _PAGE)
            ]
            start = None
            for group in groups:
                if not words or _matches(view, group, words):
                    wanted = None if limit is None else limit - len(page)
                    page += itertools.islice(rows(Ranking(view, group)), wanted)
                start = group + b"\x00"
                if len(page) >= min(_PAGE, limit or _PAGE):
                    break
        limit = None if limit is None else limit - len(page)
        yield from page


def find_log(tables: Tables, origin: str | None) -> Log:
    """By default the store's own, or else the only one."""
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
    histories = ((log.key.name, log.history()) for log in logs if log.unfinished)
    return [
        f"the pull of {origin} is unfinished, at {history.start.size:,} of {history.head.size:,} "
        "entries; `kistore pull` goes on with it"
        for origin, history in histories
    ]


def last_at(tables: Tables, log: Log, size: int) -> str | None:
    entry = parse_entry(read_entry(tables, log, size - 1)) if size else None
    return entry.at if entry else None


def checkpoint_of(log: Log) -> Checkpoint:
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
    with folder.read() as tables:
        log = find_log(tables, origin)
    return _entries(folder, log, range(log.history().start.size)[start:][: check_limit(limit)])


def _entries(folder: Folder, log: Log, wanted: range) -> Iterator[LogEntry]:
    for first in wanted[::_PAGE]:
        indexes = range(first, min(first + _PAGE, wanted.stop))
        with folder.read() as tables:
            page = [_entry(tables, log, index) for index in indexes]
        yield from page


def _entry(tables: Tables, log: Log, index: int) -> LogEntry:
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
