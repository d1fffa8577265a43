"""Long lists of groups and operations for the pages: in natural order, and with their lengths."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ..errors import InputError
from ..iteration import batches
from ..query.matches import Match, Order
from ..query.memo import remembered
from ..query.order import FEW_GROUPS, Placed, in_natural_order, outline
from ..query.ranking import Ranking
from ..query.snapshot import Snapshot
from ..query.titles import Title, group_title
from ..results import Group
from ..storage.standings import any_run, group_counts
from . import browsing
from .browsing import Operation
from .visits import ROWS, ListPage, Visit, page_of

# A server sorts all groups again after each write, so it does that only up to this many.
MOST_SORTED = 20_000
_SORTED_TOGETHER = 500
_MOST_COUNTED = 500


class Listed(NamedTuple):
    """A group as a list shows it."""

    group: Group
    title: Title
    operation: Operation | None


def listed(view: Snapshot, match: Match) -> Listed:
    ranking = match.ranking
    operation = browsing.operation_of(view, ranking.sample)
    return Listed(match.summary(view), group_title(view, ranking.group), operation)


def listed_group(view: Snapshot, group: bytes) -> Listed:
    return listed(view, Match(Ranking(view, group)))


def is_sorted(visit: Visit) -> bool:
    """Whether lists of any length are in natural order."""
    return not visit.live or len(visit.view.tables.groups) <= MOST_SORTED


def order_for(visit: Visit) -> Order:
    """Return natural order, or in too large a store, the order of ids for all but short lists."""

    def bounded(view: Snapshot, groups: Collection[bytes] | None) -> Iterator[bytes]:
        if groups is None:
            return view.groups()
        is_short = len(groups) <= _SORTED_TOGETHER
        return in_natural_order(view, groups) if is_short else iter(sorted(groups))

    return in_natural_order if is_sorted(visit) else bounded


def shown_with(view: Snapshot, group: bytes) -> bytes | None:
    """Return the group whose page lists the runs of this one, if they are another's failures."""
    if group_counts(view.tables, group).eligible:
        return None
    return remembered(view, "shown with", group, lambda: Ranking(view, group).shown_with())


def _unfolded(view: Snapshot, groups: Iterable[bytes]) -> Iterator[bytes]:
    return (group for group in groups if not shown_with(view, group))


def _listed_outline(view: Snapshot) -> list[Placed]:
    """Return the sorted groups that lists show, which are all but those of others' failures."""

    def read() -> list[Placed]:
        return [each for each in outline(view) if not shown_with(view, each.group)]

    return remembered(view, "listed outline", None, read)


def groups_page(visit: Visit, number: int) -> ListPage[bytes]:
    """Return a page of all groups."""
    view = visit.view
    total = len(_listed_outline(view)) if is_sorted(visit) else None
    return page_of(_unfolded(view, order_for(visit)(view, None)), number, total=total)


def without_folded(view: Snapshot, matches: Iterable[Match]) -> Iterator[Match]:
    """Yield the matches, but not a whole group of failures that an earlier one shows."""
    seen = set()
    for match in matches:
        seen.add(match.ranking.group)
        if match.keep or shown_with(view, match.ranking.group) not in seen:
            yield match


def group_count(view: Snapshot) -> int:
    return sum(1 for _ in view.groups()) if view.covers else len(view.tables.groups)


def counted_page(matches: Iterator[Match], number: int) -> tuple[ListPage[Match], int]:
    """Return a page of a search's matches, and how many it has seen.

    It reads on beyond the page to count a few hundred. The page has a total if that was all.
    """
    seen = list(itertools.islice(matches, number * ROWS + 1))
    total = None
    # A search that has filled its page is not refused for the sake of its count.
    with suppress(InputError):
        while len(seen) <= _MOST_COUNTED and (match := next(matches, None)):
            seen.append(match)
        if len(seen) <= max(_MOST_COUNTED, number * ROWS):
            total = len(seen)
    return page_of(seen, number, total=total), len(seen)


def operations_page(visit: Visit, number: int) -> ListPage[tuple[Operation, int | None]]:
    """Return a page of the operations that have results, each with its number of groups."""
    view = visit.view
    if not is_sorted(visit):
        return page_of(zip(browsing.operations(view), itertools.repeat(None)), number)
    placed = [each for each in _listed_outline(view) if each.operation]
    counts = Counter(each.operation for each in placed)
    page = page_of({each.operation: each for each in placed}.values(), number, total=len(counts))
    found = ((browsing.operation_of(view, any_run(view.tables, e.group)), e) for e in page.rows)
    rows: list[tuple[Operation, int | None]]
    rows = [(operation, counts[each.operation]) for operation, each in found if operation]
    return ListPage(rows, number, page.has_next, page.total, page.pages)


def groups_of(visit: Visit, operation: Operation) -> tuple[Iterable[bytes], int | None]:
    """Return an operation's groups in natural order, and their number if it is known.

    In too large a store, each few hundred are sorted on their own.
    """
    view = visit.view
    ids = browsing.group_ids(view, operation)
    groups = list(itertools.islice(ids, FEW_GROUPS + 1))
    if len(groups) > FEW_GROUPS and not is_sorted(visit):
        blocks = batches(itertools.chain(groups, ids), FEW_GROUPS)
        return _unfolded(view, (g for block in blocks for g in in_natural_order(view, block))), None
    if len(groups) > FEW_GROUPS:
        groups = [each.group for each in outline(view) if each.operation == operation.key]
    groups = list(_unfolded(view, groups))
    return in_natural_order(view, groups), len(groups)
