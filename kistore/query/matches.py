"""Finds the groups and runs that a query selects.

Indexes only propose candidates. Each is then tested against its manifests.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from ..manifests.benchmarks import BenchmarkRun
from ..results import Group, Run
from ..storage.folder import Folder
from .filters import Filter, Query
from .matcher import FilterMatcher
from .memo import share_memos
from .order import in_natural_order
from .proposals import Proposed, propose, race
from .ranking import Ranking
from .readings import Readings
from .snapshot import Snapshot, StoredManifest, snapshot
from .titles import group_title

T = TypeVar("T")

# Yields the given groups in some order, or for None all groups.
Order = Callable[[Snapshot, Collection[bytes] | None], Iterator[bytes]]

_PAGE = 1000
# The indexes get this many steps before any group is tried, which is enough for a selective query.
_HEAD_START = 500
# Trying one group costs about as much as this many index steps.
_STEPS_PER_GROUP = 16
# With more matches than this in a group, a walk from its top soon meets one.
_FEW_MATCHES = 100


class Match(NamedTuple):
    """A group that matches a query, and which of its runs do.

    `keep` tests a run by its number, and is None if all runs match. `numbers` has the matching runs
    where an index has listed them.
    """

    ranking: Ranking
    keep: Callable[[int], bool] | None = None
    numbers: set[int] | None = None

    def held(self, view: Snapshot) -> Iterator[StoredManifest]:
        """Return the matching runs of the group, in no particular order."""
        numbers = self.numbers or view.members(self.ranking.group)
        return map(view.held, filter(self.keep, numbers) if self.keep else numbers)

    def summary(self, view: Snapshot) -> Group:
        """Return the group's summary with its title, and its best matching run unless all match."""
        title = str(group_title(view, self.ranking.group))
        best = self._best(view) if self.keep else None
        return replace(self.ranking.summary(), title=title, match=best)

    def _best(self, view: Snapshot) -> Run | None:
        """Return the matching run with the best value, or else the first that does not rank."""
        ranking = self.ranking
        ranked: Iterable[Run] = ranking.ranked(self.keep, by_value=True)
        numbers = self.numbers or ()
        if 0 < len(numbers) <= _FEW_MATCHES and isinstance(ranking.sample, BenchmarkRun):
            # Reading the few matches spares a walk past all the better runs of a large group.
            standings = ((held, ranking.standing(held)) for held in map(view.held, numbers))
            costs = {held.number: each.costs for held, each in standings if not each.reasons}
            lowest = min(costs.values(), default=None)
            best = {number for number, cost in costs.items() if cost == lowest}
            # Only the walk knows the order of equal values.
            if len(best) < 2:
                ranked = ranking.rows_of(best)
        return next(itertools.chain(ranked, ranking.unranked(self.keep)), None)


class Reading(NamedTuple):
    """What a query means in a store.

    `exact` are further filters, which the groups that have a whole name from the query pass. The
    reading `is_narrow` if its words were taken for parts of operations' names.
    """

    filters: list[Filter]
    exact: list[Filter]
    is_narrow: bool = False


def interpret(view: Snapshot, filters: Sequence[Filter]) -> Reading:
    """Return the first reading of a query that finds something, or else its wide one.

    It raises `InputError` for a word that is neither a valid filter nor in any name. Filters that
    are not a whole `Query`, such as those of a reading, stay as they are.
    """
    if not (filters and isinstance(filters, Query)):
        return Reading(list(filters), [])
    readings = Readings(view, filters)
    narrow, wide = readings.narrow(), readings.wide()
    # A word that excludes nothing would pass unnoticed.
    _refuse_unknown(view, [each for each in narrow if each.negated])
    has_words = any(each.is_word for each in filters)
    is_plain = not has_words and narrow == wide and not readings.split()
    if is_plain or selects_any(view, list(filters)):
        return Reading(narrow, readings.exact(), has_words)
    if titled := readings.titled():
        return Reading(titled, [])
    if selects_any(view, wide):
        return Reading(wide, readings.exact())
    split = readings.split()
    for other in filter(None, (split, readings.shortened())):
        if selects_any(view, other):
            return Reading(other, [])
    _refuse_unknown(view, split or wide)
    return Reading(wide, [])


def selects_any(view: Snapshot, filters: list[Filter]) -> bool:
    """Whether some run passes the filters of a reading."""
    return next(_matches(view, filters, _in_order_of_id), None) is not None


def _refuse_unknown(view: Snapshot, filters: Iterable[Filter]) -> None:
    """Raise the error of the first word that is neither a valid filter nor in any name."""
    for each in filters:
        if each.error and not selects_any(view, [each._replace(negated=False)]):
            raise each.error


def filters_on_groups(view: Snapshot, query: Query) -> list[Filter]:
    """Return the part of a query that is about groups, without the words that name runs."""
    filters = interpret(view, query).filters
    matcher = FilterMatcher(view)
    samples = [view.held(next(view.members(m.ranking.group))) for m in matches_in(view, filters)]
    parts = (each.part(of_group=True) for each in filters)
    return [part for part in parts if all(matcher.holds(part, sample) for sample in samples)]


def matching(
    folder: Folder,
    filters: Sequence[Filter],
    rows: Callable[[Snapshot, Match], Iterable[T]],
    limit: int | None = None,
    *,
    natural: bool = False,
) -> Iterator[T]:
    """Yield the `rows` of each group that matches, in order of id or in natural order.

    They stream, a page per snapshot, so a slow consumer never holds a transaction open. A group is
    never split between pages, and so is always consistent in itself.
    """
    start: bytes | None = b""
    proposed: Proposed | None = None
    listed: Iterator[bytes] | None = None
    while start is not None and limit != 0:
        page: list[T] = []
        with snapshot(folder) as view:
            share_memos(view)
            if not start:
                # The indexes are asked only once, for the first page.
                reading = interpret(view, filters)
                filters = reading.filters
                proposed = propose(view, filters)
                if natural:
                    listed = iter(exact_first(view, reading, proposed))
                elif proposed is not None:
                    listed = iter(sorted(proposed))
            groups = view.groups(start) if listed is None else listed
            start = None
            matcher = FilterMatcher(view)
            for group in itertools.islice(groups, _PAGE):
                start = group + b"\x00"
                numbers = proposed[group] if proposed else None
                if match := _match(view, matcher, filters, group, numbers):
                    wanted = None if limit is None else limit - len(page)
                    page += itertools.islice(rows(view, match), wanted)
                if len(page) >= min(_PAGE, limit or _PAGE):
                    break
            del groups
        limit = None if limit is None else limit - len(page)
        yield from page


def exact_first(view: Snapshot, reading: Reading, groups: Collection[bytes] | None) -> list[bytes]:
    """Return these groups, or all, in natural order, but first those with a name from the query."""
    exact = matches_in(view, [*reading.exact, *reading.filters]) if reading.exact else ()
    first = {match.ranking.group for match in exact}
    return sorted(in_natural_order(view, groups), key=lambda group: group not in first)


def matches_in(view: Snapshot, filters: Sequence[Filter]) -> Iterator[Match]:
    """Return the groups that match, in order of id, all from one snapshot."""
    return _matches(view, interpret(view, filters).filters, _in_order_of_id)


def matches_in_order(view: Snapshot, reading: Reading, order: Order) -> Iterator[Match]:
    """Yield the groups that match in an order, but first those that have a name from the query."""
    seen = set()
    if reading.exact:
        matcher = FilterMatcher(view)
        for exact in _matches(view, [*reading.exact, *reading.filters], order):
            seen.add(group := exact.ranking.group)
            # Other runs of the group may match too, though they do not have the name.
            match = exact.keep and _match(view, matcher, reading.filters, group, None)
            yield match or exact
    rest = _matches(view, reading.filters, order)
    yield from (match for match in rest if match.ranking.group not in seen)


def _in_order_of_id(view: Snapshot, groups: Collection[bytes] | None) -> Iterator[bytes]:
    return view.groups() if groups is None else iter(sorted(groups))


def _matches(view: Snapshot, filters: Sequence[Filter], order: Order) -> Iterator[Match]:
    """Yield the groups that pass the filters of a reading, in an order.

    For a broad query, trying the groups in order fills a page long before an index is read to its
    end. So that scan takes turns with the indexes, and goes on for as long as it finds matches.
    That is only if a group can be tried by looking at its first run alone.
    """
    matcher = FilterMatcher(view)
    everything = order(view, None)
    tried: set[bytes] = set()
    is_cheap = all(each.is_about_groups for each in filters)
    for step, proposed in enumerate(race(view, filters)):
        if proposed is not None:
            for group in order(view, proposed.keys() - tried):
                if match := _match(view, matcher, filters, group, proposed[group]):
                    yield match
            return
        if is_cheap and step >= _HEAD_START and step % _STEPS_PER_GROUP == 0:
            for group in everything:
                tried.add(group)
                if not (match := _match(view, matcher, filters, group, None)):
                    break
                yield match
            else:
                return
    yield from filter(None, (_match(view, matcher, filters, group, None) for group in everything))


def _match(
    view: Snapshot,
    matcher: FilterMatcher,
    filters: Sequence[Filter],
    group: bytes,
    numbers: set[int] | None,
) -> Match | None:
    """Return a group's match, or None if no run passes. Given `numbers`, only those are tried."""
    first = next(view.members(group), None)
    if first is None:
        return None
    about_runs = []
    sample = view.held(first) if filters else None
    for each in filters:
        verdict = sample and matcher.holds_for_group(each, sample)
        if verdict is False:
            return None
        if verdict is None:
            about_runs.append(each.part(of_group=False) if each.also else each)
    if not about_runs:
        return Match(Ranking(view, group))

    @functools.cache
    def keep(number: int) -> bool:
        if numbers is not None and number not in numbers:
            return False
        held = view.held(number)
        return all(matcher.holds(each, held) for each in about_runs)

    if not any(map(keep, numbers or view.members(group))):
        return None
    return Match(Ranking(view, group), keep, numbers and set(filter(keep, numbers)))
