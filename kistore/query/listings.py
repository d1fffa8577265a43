"""Lists runs and groups, and finds the groups that an argument names.

The listings stream, and hold no transaction open while the caller consumes them.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Literal, TypeVar, get_args

from ..canonical import DIGEST_PREFIX, format_digest
from ..errors import InputError, RefError, quoted
from ..results import Group, Run
from ..storage.folder import Folder
from . import refs
from .filters import parse_query
from .matches import Match, interpret, matches_in, matching
from .ranking import Ranking
from .search import explain_no_match
from .snapshot import Snapshot, snapshot

T = TypeVar("T")
GroupOrder = Literal["id", "natural"]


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
