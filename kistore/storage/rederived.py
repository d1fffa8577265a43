"""The indexes as the logs and objects imply them, in a scratch database beside the store's."""

import itertools
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from ..progress import OnProgress
from .database import scratch_database
from .files import explained
from .replay import derive_indexes
from .tables import ALL_TABLES, INDEXES, Tables

T = TypeVar("T")


@contextmanager
def rederived(
    tables: Tables, origins: dict[int, str], progress: OnProgress
) -> Iterator[tuple[Tables, list[str]]]:
    """Gives the tables, and what was left out of them.

    Each batch is a commit of its own, since LMDB keeps a transaction's pages in memory.
    """

    def write(work: Callable[[Tables], T], /) -> T:
        return database.write(lambda scratch: work(_with_indexes(tables, scratch)))

    with explained("make a temporary database"), scratch_database() as database:
        if tables.has_checksums:
            database.write(Tables.start_checksums)
        unindexed = derive_indexes(tables, origins, progress, write)
        with database.read() as derived:
            yield derived, unindexed


def differing(tables: Tables, derived: Tables) -> list[str]:
    """The names of the indexes that are not as they were derived."""
    ours, theirs = tables.as_stored(), derived.as_stored()

    def differs(name: str) -> bool:
        rows = itertools.zip_longest(ours[name].scan(), theirs[name].scan())
        return any(itertools.starmap(operator.ne, rows))

    return list(filter(differs, INDEXES))


def _with_indexes(tables: Tables, scratch: Tables) -> Tables:
    return Tables({name: (scratch if name in INDEXES else tables)[name] for name in ALL_TABLES})
