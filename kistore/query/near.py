"""When a query finds little: which filter emptied it, and what comes nearest."""

import itertools
import math
from collections.abc import Sequence

from ..phrases import nearest
from ..policy.facets import FACETS
from ..results import Mismatch, NearMatch, Search
from ..storage.standings import members
from ..storage.terms import values_of
from .filters import FILTERS, Filter
from .search import Judge, matches_in
from .snapshot import Held, Snapshot

NEAR_MATCHES = 10
_GROUPS_CONSIDERED = 5000
_VALUES_CONSIDERED = 2000


def search(view: Snapshot, filters: Sequence[Filter], limit: int | None) -> Search:
    found = itertools.islice(matches_in(view, filters), None if limit is None else max(limit, 1))
    exact = [each.ranking.summary() for each in found]
    culprit = None if exact else emptied_by(view, filters)
    return Search(
        groups=tuple(exact[:limit]),
        near=tuple(near_matches(view, filters)),
        emptied_by=culprit and culprit.text,
        explanation=None if exact else explain(view, filters, culprit),
    )


def emptied_by(view: Snapshot, filters: Sequence[Filter]) -> Filter | None:
    """The first that leaves nothing of what those before it found."""
    for count, last in enumerate(filters, 1):
        if next(matches_in(view, filters[:count]), None) is None:
            return last
    return None


def explain(view: Snapshot, filters: Sequence[Filter], culprit: Filter | None) -> str:
    if culprit is None or not view.tables.groups:
        return "the store has no runs yet"
    before = filters[: filters.index(culprit)]
    text = f"no run matches `{culprit.text}`"
    if before:
        text = f"`{culprit.text}` leaves none of the runs of `{' '.join(f.text for f in before)}`"
    if culprit.facet == "axis" and (advice := _mistyped_axis(view, culprit)):
        return f"{text}; {advice}"
    if known := _known_values(view, before, culprit):
        few = len(known) <= 12
        advice = nearest(culprit.wanted, known)
        if advice.startswith("did you mean") and culprit.facet != "axis":
            return f"{text}; {advice}"
        if few or before:
            return (
                f"{text}; there is {culprit.field}: {', '.join(known[:12])}{'' if few else ', …'}"
            )
    return text


def _mistyped_axis(view: Snapshot, culprit: Filter) -> str | None:
    values = itertools.islice(values_of(view.tables, "axis"), 10 * _VALUES_CONSIDERED)
    if culprit.field in (names := {value.partition("=")[0] for value in values}):
        return None
    if culprit.field in FILTERS:
        return f"did you mean {culprit.field}:{culprit.wanted}?"
    advice = nearest(culprit.field, sorted(names))
    return advice if advice.startswith("did you mean") else None


def _known_values(view: Snapshot, before: Sequence[Filter], culprit: Filter) -> list[str]:
    if before and culprit.facet not in ("word", "day"):
        judge, groups = Judge(view), itertools.islice(matches_in(view, before), 200)
        runs = (run for each in groups for run in itertools.islice(each.held(view), 10))
        values = {value for run in runs for value in _observed(judge, culprit, run)}
    elif culprit.facet in FACETS and culprit.facet not in ("day", "axis"):
        values = set(itertools.islice(values_of(view.tables, culprit.facet), _VALUES_CONSIDERED))
    else:
        values = {log.key.name for log in view.logs.values() if culprit.facet == "log"}
    return sorted(values, key=lambda value: (_distance(culprit.wanted, [value]), value))


def near_matches(view: Snapshot, filters: Sequence[Filter]) -> list[NearMatch]:
    """Groups of the same work on other hardware or shapes; fewest differences first."""
    loose = [each for each in filters if each.is_about_groups and not each.names_the_work]
    if not (loose and any(each.names_the_work for each in filters)):
        return []
    judge, found = Judge(view), []
    strict = [each for each in filters if each not in loose]
    for match in itertools.islice(matches_in(view, strict), _GROUPS_CONSIDERED):
        sample = view.held(next(members(view.tables, match.ranking.group)))
        missed = [(f, _observed(judge, f, sample)) for f in loose if not judge.holds(f, sample)]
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
        for _, ranking, missed in found[:NEAR_MATCHES]
    ]


def _observed(judge: Judge, wanted: Filter, run: Held) -> list[str]:
    values = dict.fromkeys(judge.values(wanted, run))
    if wanted.facet != "axis":
        return list(values)
    pairs = (value.partition("=") for value in values)
    return [value for name, _, value in pairs if name == wanted.field]


def _distance(wanted: str, observed: list[str]) -> float:
    """By ratio between whole numbers. Anything else is far, and nothing at all farther."""
    if not observed:
        return 200
    if all(each.isascii() and each.isdigit() and len(each) < 20 for each in (wanted, observed[0])):
        return abs(math.log((int(observed[0]) + 1) / (int(wanted) + 1)))
    return 100
