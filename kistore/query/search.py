"""Finds the groups and runs that a query selects, and explains a query that selects none.

Indexes only propose candidates. Each is then tested against its manifests.
"""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from ..canonical import format_digest
from ..manifests.kinds import IMPLEMENTATION_KINDS, RUN_KINDS
from ..manifests.serving import ServingConfiguration
from ..phrases import did_you_mean
from ..policy.facets import FACETS
from ..policy.groups import standing_of
from ..policy.levels import REPLICATED, VERIFIED
from ..policy.statements import Rerun
from ..results import Group, Mismatch, NearMatch, Search
from ..storage import manifests
from ..storage.folder import Folder
from ..storage.logs import LOG_ID
from ..storage.manifests import read_manifest, values_of
from ..storage.objects import find_object
from ..storage.statements import subjects_of
from ..tlog.entry import parse_entry
from .filters import FILTERS, Filter, Query
from .matcher import FilterMatcher
from .memo import remembered, share_memos
from .order import in_natural_order
from .ranking import Ranking
from .readings import Readings, numbers_with_id
from .refs import groups_by_prefix
from .snapshot import Snapshot, StoredManifest, snapshot
from .terms import terms_for
from .titles import group_title

T = TypeVar("T")

# A group's id, a run's number, or None for a step that found neither.
Proposal = bytes | int | None
# The groups that may match, each with the numbers of its runs that may, or None for all of them.
Proposed = dict[bytes, set[int] | None]
# Yields the given groups in some order, or for None all groups.
Order = Callable[[Snapshot, Collection[bytes] | None], Iterator[bytes]]

# A query that needs more index steps than this is not selective. Reading all groups in order is
# then better, since that at least streams.
_MOST_STEPS = 100_000
_PAGE = 1000
# The indexes get this many steps before any group is tried, which is enough for a selective query.
_HEAD_START = 500
# Trying one group costs about as much as this many index steps.
_STEPS_PER_GROUP = 16

_MOST_WORDS_KEPT = 5000

_NEAR_MATCHES = 10
_GROUPS_CONSIDERED = 5000
_VALUES_CONSIDERED = 2000


class Match(NamedTuple):
    """A group that matches a query, and which of its runs do.

    `keep` tests a run by its number, and is None if all runs match. `numbers` has the matching runs
    where an index has listed them.
    """

    ranking: Ranking
    keep: Callable[[int], bool] | None
    numbers: set[int] | None

    def held(self, view: Snapshot) -> Iterator[StoredManifest]:
        """Return the matching runs of the group, in no particular order."""
        numbers = self.numbers or view.members(self.ranking.group)
        return map(view.held, filter(self.keep, numbers) if self.keep else numbers)

    def summary(self, view: Snapshot) -> Group:
        """Return the group's summary with its title, and its best matching run unless all match."""
        ranking, best = self.ranking, None
        if self.keep:
            ranked = ranking.ranked(self.keep, by_value=True)
            best = next(itertools.chain(ranked, ranking.unranked(self.keep)), None)
        return replace(ranking.summary(), title=str(group_title(view, ranking.group)), match=best)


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
    if is_plain or _finds(view, list(filters)):
        return Reading(narrow, readings.exact(), has_words)
    if titled := readings.titled():
        return Reading(titled, [])
    if _finds(view, wide):
        return Reading(wide, readings.exact())
    split = readings.split()
    for other in filter(None, (split, readings.shortened())):
        if _finds(view, other):
            return Reading(other, [])
    _refuse_unknown(view, split or wide)
    return Reading(wide, [])


def _finds(view: Snapshot, filters: list[Filter]) -> bool:
    return next(_matches(view, filters, _in_order_of_id), None) is not None


def _refuse_unknown(view: Snapshot, filters: Iterable[Filter]) -> None:
    """Raise the error of the first word that is neither a valid filter nor in any name."""
    for each in filters:
        if each.error and not _finds(view, [each._replace(negated=False)]):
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
                proposed = _propose(view, filters)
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
    for step, proposed in enumerate(_race(view, filters)):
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
        return Match(Ranking(view, group), None, None)

    @functools.cache
    def keep(number: int) -> bool:
        if numbers is not None and number not in numbers:
            return False
        held = view.held(number)
        return all(matcher.holds(each, held) for each in about_runs)

    if not any(map(keep, numbers or view.members(group))):
        return None
    return Match(Ranking(view, group), keep, numbers and set(filter(keep, numbers)))


def _propose(view: Snapshot, filters: Sequence[Filter]) -> Proposed | None:
    """Return the candidates that the indexes propose, or None if every group must be tried."""
    return next((each for each in _race(view, filters) if each is not None), None)


def _race(view: Snapshot, filters: Sequence[Filter]) -> Iterator[Proposed | None]:
    """Read the filters' indexes in turns, and yield the proposals of the first one to end.

    Until then it yields None after each round, and it gives up after `_MOST_STEPS` rounds. So the
    cost follows the most selective filter, and no statistics are needed.
    """
    racers = [(found, set[Proposal]()) for each in filters if (found := _proposals(view, each))]
    if not racers:
        return
    for _ in range(_MOST_STEPS):
        for proposals, seen in racers:
            try:
                seen.add(next(proposals))
            except StopIteration:
                yield _by_group(view, seen)
                return
        yield None


def _by_group(view: Snapshot, proposals: set[Proposal]) -> Proposed:
    """Sort proposed runs into their groups. A group that was proposed itself maps to None."""
    runs: dict[bytes, set[int]] = {}
    for each in proposals:
        if isinstance(each, int) and view.is_manifest(each):
            spec = read_manifest(view.tables, each).spec
            if isinstance(spec, RUN_KINDS):
                runs.setdefault(standing_of(spec).group, set()).add(each)
    return {**runs, **{each: None for each in proposals if isinstance(each, bytes)}}


def _proposals(view: Snapshot, wanted: Filter) -> Iterator[Proposal] | None:
    """Return the candidates that the indexes give for a filter, or None if none helps.

    There is no index for what most runs have, or for what a run lacks.
    """
    if wanted.negated:
        return None
    # One lookup serves a name both as a group's and as a run's.
    tests = {(each.facet.replace("heading", "name"), each.matches): each for each in wanted.tests}
    found = [_lookup(view, each) for each in tests.values()]
    return None if None in found else itertools.chain.from_iterable(filter(None, found))


def _lookup(view: Snapshot, wanted: Filter) -> Iterator[Proposal] | None:
    """Return the candidates for a filter's own facet, without those for its alternatives."""
    tables = terms_for(view, wanted.facet)
    found: Iterator[int | None]
    match wanted.facet:
        case "correction":
            return (int.from_bytes(key[32:]) for key, _ in tables.corrected.scan())
        case "trust" if wanted.wanted in (VERIFIED, REPLICATED):
            return (find_object(tables, run) for run in subjects_of(tables, Rerun))
        case "trust":
            return None
        case "log":
            logs = [n for n, log in view.logs.items() if wanted.matches(log.key.name.lower())]
            entries = (parse_entry(e) for n in logs for _, e in tables.entries.scan(LOG_ID.pack(n)))
            return (find_object(tables, entry.subject) if entry else None for entry in entries)
        case "group":
            return groups_by_prefix(view, wanted.wanted)
        case "alias" | "id":
            found = numbers_with_id(view, wanted)
        case facet if wanted.only:
            found = (n for value in wanted.only for n in manifests.with_value(tables, facet, value))
        case "word" if (listed := _operation_words(view)) is not None:
            words = filter(wanted.matches, listed.whole)
            numbers = (n for word in words for n in manifests.with_value(tables, "word", word))
            found = itertools.chain(numbers, listed.cut)
        case "name" | "heading":
            found = _with_rarest_token(view, wanted)
        case facet:
            found = manifests.with_values(tables, facet, wanted.matches, wanted.prefix)
    if wanted.facet == "arch":
        # The name of such an environment's GPU may give its architecture.
        found = itertools.chain(found, manifests.with_value(tables, "arch", "unknown"))
    if wanted.facet in ("day", "status", "label"):
        return found
    return (each for number in found for each in users_of(view, number))


class _Words(NamedTuple):
    """The values of the facet `word`, and the numbers of the manifests whose value is `cut`."""

    whole: list[str]
    cut: list[int]


def _operation_words(view: Snapshot) -> _Words | None:
    """Return the names of all operations, or None if there are many.

    Each word of each reading is looked for in all of them, so they are read only once.
    """

    def read() -> _Words | None:
        whole: list[str] = []
        lookup = manifests.with_values(view.tables, "word", whole.append)
        steps = list(itertools.islice(lookup, _MOST_WORDS_KEPT))
        cut = [number for number in steps if number is not None]
        return _Words(whole, cut) if len(steps) < _MOST_WORDS_KEPT else None

    return remembered(view, "words", None, read)


def _with_rarest_token(view: Snapshot, wanted: Filter) -> Iterator[int | None]:
    """Yield the manifests whose names have the rarest of a filter's tokens, and None for a step."""
    terms = terms_for(view, "token")
    lookups: list[Iterator[int | None]]
    lookups = [manifests.with_value(terms, "token", token) for token in wanted.tokens]
    if wanted.prefix:
        lookups.append(manifests.with_values(terms, "token", bool, wanted.prefix))
    racers = [(lookup, set[int | None]()) for lookup in lookups]
    while racers[1:]:
        for lookup, seen in racers:
            try:
                seen.add(next(lookup))
            except StopIteration:
                yield from seen
                return
        yield None
    yield from lookups[0]


def users_of(view: Snapshot, number: int | None) -> Iterator[Proposal]:
    """Yield the ids of the groups, and the numbers of the runs, that lead to a manifest.

    It also yields None for each manifest that it visits, so that a caller can count the work done.
    """
    yield None
    if number is None or (view.covers and not view.covers(number)):
        return
    manifest = read_manifest(view.tables, number)
    if isinstance(manifest.spec, RUN_KINDS):
        yield number
        return
    yield from view.groups_naming(manifest.digest)
    referrers = manifests.referrers(view.tables, format_digest(manifest.digest))
    if isinstance(manifest.spec, (*IMPLEMENTATION_KINDS, ServingConfiguration)):
        yield from view.counted(referrers)
        return
    for referrer in referrers:
        # A run's operation is its workload's, whatever its implementation says.
        is_implementation = isinstance(
            read_manifest(view.tables, referrer).spec, IMPLEMENTATION_KINDS
        )
        yield from users_of(view, None if is_implementation else referrer)


def search_groups(
    view: Snapshot, query: Sequence[Filter], limit: int | None, *, natural: bool = False
) -> Search:
    """Return the groups that match and the near matches, with an explanation if none matches."""
    reading = interpret(view, query)
    filters = reading.filters
    matches = (
        matches_in_order(view, reading, in_natural_order) if natural else matches_in(view, filters)
    )
    found = itertools.islice(matches, None if limit is None else max(limit, 1))
    exact = [each.summary(view) for each in found]
    culprit = None if exact else first_failing_filter(view, filters)
    return Search(
        groups=tuple(exact[:limit]),
        near=tuple(_near_matches(view, filters)),
        emptied_by=culprit and culprit.text,
        explanation=None if exact else explain_no_match(view, filters, culprit),
    )


def first_failing_filter(view: Snapshot, filters: Sequence[Filter]) -> Filter | None:
    """Return the first filter that leaves no run of those that the filters before it select."""
    read = interpret(view, filters).filters
    for count, last in enumerate(read, 1):
        if not _finds(view, read[:count]):
            return last
    return None


def explain_no_match(view: Snapshot, filters: Sequence[Filter], culprit: Filter | None) -> str:
    """Return a message that says why a query matches nothing, and what might.

    `culprit` is what `first_failing_filter` returned.
    """
    if culprit is None or not view.tables.groups:
        return "the store has no runs yet"
    read = interpret(view, filters).filters
    before = read[: [each.text for each in read].index(culprit.text)]
    text = f"no run matches `{culprit.text}`"
    if before:
        text = f"no run of `{' '.join(each.text for each in before)}` matches `{culprit.text}`"
    if culprit.facet == "axis" and (advice := _mistyped_axis(view, culprit)):
        return f"{text}; {advice}"
    if not culprit.negated and (known := _known_values(view, before, culprit)):
        few = len(known) <= 12
        advice = did_you_mean(culprit.wanted, known)
        if advice.startswith("did you mean") and culprit.facet != "axis":
            return f"{text}; {advice}"
        if few or before:
            listed = ", ".join(known if few else [*known[:12], "…"])
            return f"{text}; known values of {culprit.field}: {listed}"
    return text


def _counted_values(view: Snapshot, facet: str, most: int) -> Iterator[str]:
    """Yield those of a facet's first values that some manifest which counts may have."""
    terms = terms_for(view, facet)
    for value in itertools.islice(values_of(terms, facet), most):
        numbers = view.counted(manifests.with_value(terms, facet, value))
        if view.covers is None or next(numbers, None) is not None:
            yield value


def _mistyped_axis(view: Snapshot, culprit: Filter) -> str | None:
    """Return a suggestion if an `AXIS=VALUE` filter names no known axis, or else None."""
    values = _counted_values(view, "axis", 10 * _VALUES_CONSIDERED)
    names = {value.partition("=")[0] for value in values}
    if culprit.field in names:
        return None
    if culprit.field in FILTERS and "=" in culprit.text:
        return f"did you mean {culprit.field}:{culprit.wanted}?"
    advice = did_you_mean(culprit.field, sorted(names))
    return advice if advice.startswith("did you mean") else None


def _known_values(view: Snapshot, before: Sequence[Filter], culprit: Filter) -> list[str]:
    """Return some values that do occur for the failing filter's facet, nearest first."""
    if before and culprit.facet not in ("word", "day"):
        matcher = FilterMatcher(view)
        groups = itertools.islice(matches_in(view, before), 200)
        runs = (run for each in groups for run in itertools.islice(each.held(view), 10))
        values = {value for run in runs for value in _observed(matcher, culprit, run)}
    elif culprit.facet in FACETS and culprit.facet not in ("day", "axis"):
        values = set(_counted_values(view, culprit.facet, _VALUES_CONSIDERED))
    elif culprit.facet == "log":
        values = {log.key.name for log in view.counted_logs}
    else:
        values = set()
    return sorted(values, key=lambda value: (_distance(culprit.wanted, [value]), value))


def _near_matches(view: Snapshot, filters: Sequence[Filter]) -> list[NearMatch]:
    """Return groups of the same work on other hardware or shapes, fewest differences first."""
    loose = [f for f in filters if f.is_about_groups and f.facet != "word" and not f.names_the_work]
    if not (loose and any(each.names_the_work for each in filters)):
        return []
    matcher = FilterMatcher(view)
    found = []
    strict = [each for each in filters if each not in loose]
    for match in itertools.islice(matches_in(view, strict), _GROUPS_CONSIDERED):
        sample = view.held(next(view.members(match.ranking.group)))
        missed = [(f, _observed(matcher, f, sample)) for f in loose if not matcher.holds(f, sample)]
        if missed:
            distance = sum(_distance(each.wanted, values) for each, values in missed)
            found.append(((len(missed), distance), match.ranking, missed))
    found.sort(key=lambda each: each[0])
    return [
        NearMatch(
            group=Match(ranking, None, None).summary(view),
            differences=tuple(
                Mismatch(field=each.field, requested=each.wanted, observed="; ".join(seen) or None)
                for each, seen in missed
            ),
        )
        for _, ranking, missed in found[:_NEAR_MATCHES]
    ]


def _observed(matcher: FilterMatcher, wanted: Filter, run: StoredManifest) -> list[str]:
    """Return the distinct values that a run has for what a filter asks about."""
    values = dict.fromkeys(matcher.values(wanted, run))
    if wanted.facet != "axis":
        return list(values)
    pairs = (value.partition("=") for value in values)
    return [value for name, _, value in pairs if name == wanted.field]


def _distance(wanted: str, observed: list[str]) -> float:
    """Return how far the first observed value is from the wanted one, for sorting.

    Whole numbers are compared by their ratio. Other values are far, and a missing one farthest.
    """
    if not observed:
        return 200
    if all(each.isascii() and each.isdigit() and len(each) < 20 for each in (wanted, observed[0])):
        return abs(math.log((int(observed[0]) + 1) / (int(wanted) + 1)))
    return 100
