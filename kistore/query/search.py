"""Finds the groups and runs that a query selects, and explains a query that selects none.

Indexes only propose candidates. Each is then tested against its manifests.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from ..canonical import format_digest
from ..errors import InputError
from ..manifests.kinds import IMPLEMENTATION_KINDS, RUN_KINDS, Run
from ..manifests.serving import ServingConfiguration
from ..phrases import did_you_mean
from ..policy.corrections import corrected_standing
from ..policy.facets import FACETS, facets_of, searched_facets_of
from ..policy.groups import standing_of
from ..policy.levels import REPLICATED, VERIFIED, evidence_level
from ..policy.statements import Rerun
from ..results import Mismatch, NearMatch, Search
from ..storage import manifests
from ..storage.folder import Folder
from ..storage.logs import LOG_ID
from ..storage.manifests import read_manifest, values_of
from ..storage.objects import find_object
from ..storage.statements import subjects_of
from ..tlog.entry import parse_entry
from .context import contestant, linked, operation_or_model, spec_of
from .filters import FILTERS, Filter
from .ranking import Ranking
from .snapshot import Snapshot, StoredManifest, snapshot

T = TypeVar("T")

# A group's id, a run's number, or None for a step that found neither.
Proposal = bytes | int | None
# The groups that may match, each with the numbers of its runs that may, or None for all of them.
Proposed = dict[bytes, set[int] | None]

# A query that needs more index steps than this is not selective. Reading all groups in order is
# then better, since that at least streams.
_MOST_STEPS = 100_000
_PAGE = 1000
# The indexes get this many steps before any group is tried, which is enough for a selective query.
_HEAD_START = 500
# Trying one group costs about as much as this many index steps.
_STEPS_PER_GROUP = 16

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


class FilterMatcher:
    """Tests runs against filters, and caches the facets of the manifests that runs share."""

    def __init__(self, view: Snapshot) -> None:
        self._view = view
        self._facets = functools.lru_cache(maxsize=4096)(self._read_facets)

    def holds(self, wanted: Filter, run: StoredManifest) -> bool:
        """Whether a run passes a filter. Each call uses up one of the view's `filter_budget`."""
        self._view.filter_budget -= 1
        if self._view.filter_budget < 0:
            hint = "name an operation, or clone the store and search there"
            raise InputError("this search would read too many runs", hint=hint)
        return any(map(wanted.matches, self.values(wanted, run))) != wanted.negated

    def values(self, wanted: Filter, held: StoredManifest) -> Iterable[str]:
        """Return a run's values for a filter's facet, including those of related manifests."""
        view, run, digest = self._view, held.manifest.spec, held.manifest.digest
        assert isinstance(run, RUN_KINDS)
        match wanted.facet:
            case "day":
                return [run.observed_at]
            case "trust":
                return [evidence_level(view, digest, run)]
            case "correction":
                return map(str.lower, corrected_standing(view, digest, run).reasons)
            case "log":
                return (key.name.lower() for key in view.holders(digest))
        own = (value for facet, value in facets_of(run, held.label) if facet == wanted.facet)
        related = filter(None, self._related_manifests(run, of_group=wanted.is_about_groups))
        return itertools.chain(
            own, *(self._facets(e.number).get(wanted.facet, ()) for e in related)
        )

    def _related_manifests(self, run: Run, *, of_group: bool) -> Iterable[StoredManifest | None]:
        """Return the manifests from which a run inherits its group facets, or its run facets."""
        view = self._view
        if of_group:
            return (
                linked(view, run, "workload"),
                linked(view, run, "environment"),
                operation_or_model(view, run),
            )
        software = contestant(view, run)
        return software, linked(view, spec_of(software), "stack")

    def _read_facets(self, number: int) -> dict[str, list[str]]:
        held = self._view.held(number)
        found: dict[str, list[str]] = {}
        for facet, value in searched_facets_of(held.manifest.spec, held.label):
            found.setdefault(facet, []).append(value)
        return found


def matching(
    folder: Folder,
    filters: Sequence[Filter],
    rows: Callable[[Snapshot, Match], Iterable[T]],
    limit: int | None = None,
) -> Iterator[T]:
    """Yield the `rows` of each group that matches, in order of group id.

    They stream, a page per snapshot, so a slow consumer never holds a transaction open. A group is
    never split between pages, and so is always consistent in itself.
    """
    start: bytes | None = b""
    proposed: Proposed | None = None
    remaining: Iterator[bytes] = iter(())
    while start is not None and limit != 0:
        page: list[T] = []
        with snapshot(folder) as view:
            if not start:
                # The indexes are asked only once, for the first page.
                proposed = _propose(view, filters)
                if proposed is not None:
                    remaining = iter(sorted(proposed))
            groups = remaining
            if proposed is None:
                groups = view.groups(start)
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


def matches_in(view: Snapshot, filters: Sequence[Filter]) -> Iterator[Match]:
    """Return the groups that match, in order of id, all from one snapshot."""
    matcher = FilterMatcher(view)
    found = (_match(view, matcher, filters, *each) for each in _candidates(view, filters))
    return filter(None, found)


def _candidates(
    view: Snapshot, filters: Sequence[Filter]
) -> Iterator[tuple[bytes, set[int] | None]]:
    """Yield the groups that may match in order of id, each with the runs that may, or None.

    For a broad query, trying the groups in order fills a page long before an index is read to its
    end. So that scan takes turns with the indexes, provided that a group can be tried by looking at
    its first run alone.
    """
    everything = view.groups()
    last = b""
    is_cheap = all(each.is_about_groups for each in filters)
    for step, proposed in enumerate(_race(view, filters)):
        if proposed is not None:
            yield from ((group, proposed[group]) for group in sorted(proposed) if group > last)
            return
        if is_cheap and step >= _HEAD_START and step % _STEPS_PER_GROUP == 0:
            last = next(everything, b"")
            if not last:
                return
            yield last, None
    yield from ((group, None) for group in everything)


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
    sample = view.held(first) if filters else None
    if sample and not all(matcher.holds(each, sample) for each in filters if each.is_about_groups):
        return None
    about_runs = [each for each in filters if not each.is_about_groups]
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
    """Return the candidates that an index gives for a filter, or None if no index helps.

    There is no index for what most runs have, or for what a run lacks.
    """
    tables = view.tables
    if wanted.negated:
        return None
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
    found = manifests.with_values(tables, wanted.facet, wanted.matches, wanted.prefix)
    if wanted.only:
        found = (
            n for value in wanted.only for n in manifests.with_value(tables, wanted.facet, value)
        )
    if wanted.facet == "arch":
        # The name of such an environment's GPU may give its architecture.
        found = itertools.chain(found, manifests.with_value(tables, "arch", "unknown"))
    if wanted.facet in ("day", "status", "label"):
        return found
    return (each for number in found for each in users_of(view, number))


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


def search_groups(view: Snapshot, filters: Sequence[Filter], limit: int | None) -> Search:
    """Return the groups that match and the near matches, with an explanation if none matches."""
    found = itertools.islice(matches_in(view, filters), None if limit is None else max(limit, 1))
    exact = [each.ranking.summary() for each in found]
    culprit = None if exact else first_failing_filter(view, filters)
    return Search(
        groups=tuple(exact[:limit]),
        near=tuple(_near_matches(view, filters)),
        emptied_by=culprit and culprit.text,
        explanation=None if exact else explain_no_match(view, filters, culprit),
    )


def first_failing_filter(view: Snapshot, filters: Sequence[Filter]) -> Filter | None:
    """Return the first filter that leaves no run of those that the filters before it select."""
    for count, last in enumerate(filters, 1):
        if next(matches_in(view, filters[:count]), None) is None:
            return last
    return None


def explain_no_match(view: Snapshot, filters: Sequence[Filter], culprit: Filter | None) -> str:
    """Return a message that says why a query matches nothing, and what might.

    `culprit` is what `first_failing_filter` returned.
    """
    if culprit is None or not view.tables.groups:
        return "the store has no runs yet"
    before = filters[: filters.index(culprit)]
    text = f"no run matches `{culprit.text}`"
    if before:
        text = f"no run of `{' '.join(each.text for each in before)}` matches `{culprit.text}`"
    if culprit.facet == "axis" and (advice := _mistyped_axis(view, culprit)):
        return f"{text}; {advice}"
    if known := _known_values(view, before, culprit):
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
    for value in itertools.islice(values_of(view.tables, facet), most):
        numbers = view.counted(manifests.with_value(view.tables, facet, value))
        if view.covers is None or next(numbers, None) is not None:
            yield value


def _mistyped_axis(view: Snapshot, culprit: Filter) -> str | None:
    """Return a suggestion if an `AXIS=VALUE` filter names no known axis, or else None."""
    values = _counted_values(view, "axis", 10 * _VALUES_CONSIDERED)
    names = {value.partition("=")[0] for value in values}
    if culprit.field in names:
        return None
    if culprit.field in FILTERS:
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
    loose = [each for each in filters if each.is_about_groups and not each.names_the_work]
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
            group=ranking.summary(),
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
