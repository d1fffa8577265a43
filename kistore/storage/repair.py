"""Letting go of a followed log. The caller checks what is left and reindexes, in one commit."""

import itertools

from ..tlog.entry import parse_entry
from .indexer import derive_digests
from .logs import ENTRY_KEY, LOG_ID
from .tables import NUMBER, Tables

_PAGE = 10_000


def drop_entries(tables: Tables, log: int, first: int) -> None:
    prefix, start = LOG_ID.pack(log), ENTRY_KEY.pack(log, first) if first else b""
    while rows := list(itertools.islice(tables.entries.scan(prefix, start=start), _PAGE)):
        for key, _ in rows:
            tables.entries.delete(key)


def drop_unnamed_objects(tables: Tables) -> None:
    """The last objects move into the gaps, so that numbers still run from 0 without any."""
    tables.digests.clear()
    derive_digests(tables)
    named: set[int] = set()
    for _, data in tables.entries.scan():
        if entry := parse_entry(data):
            found = (tables.digests.get(each) for each in (entry.subject, entry.about) if each)
            named.update(map(int.from_bytes, filter(None, found)))
    gaps = (number for number in range(len(named)) if number not in named)
    end = NUMBER.pack(len(named))
    while rows := list(itertools.islice(tables.objects.scan(start=end), 256)):
        for key, row in rows:
            tables.objects.delete(key)
            if int.from_bytes(key) in named:
                tables.objects.put(NUMBER.pack(next(gaps)), row)
