"""Answers `search`: the groups that match, those that nearly do, or why none does."""

import itertools
import math
from collections.abc import Iterator, Sequence

from ..phrases import did_you_mean
from ..policy.facets import FACETS
from ..results import Mismatch, NearMatch, Search
from ..storage import manifests
from ..storage.manifests import values_of
from .filters import FILTERS, Filter
from .matcher import FilterMatcher
from .matches import Match, interpret, matches_in, matches_in_order, selects_any
from .order import in_natural_order
from .snapshot import Snapshot, StoredManifest
from .terms import terms_for

_NEAR_MATCHES = 10
_GROUPS_CONSIDERED = 5000
_VALUES_CONSIDERED = 2000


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
    culprit = None if exact else _first_failing_filter(view, filters)
    return Search(
        groups=tuple(exact[:limit]),
        near=tuple(_near_matches(view, filters)),
        emptied_by=culprit and culprit.text,
        explanation=None if exact else _explanation(view, filters, culprit),
    )


def _first_failing_filter(view: Snapshot, filters: Sequence[Filter]) -> Filter | None:
    """Return the first filter that leaves no run of those that the filters before it select."""
    read = interpret(view, filters).filters
    for count, last in enumerate(read, 1):
        if not selects_any(view, read[:count]):
            return last
    return None


def explain_no_match(view: Snapshot, filters: Sequence[Filter]) -> str:
    """Return a message that says why a query matches nothing, and what might."""
    return _explanation(view, filters, _first_failing_filter(view, filters))


def _explanation(view: Snapshot, filters: Sequence[Filter], culprit: Filter | None) -> str:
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
            group=Match(ranking).summary(view),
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
