"""Answers `rank` and `best`: chooses the groups, applies a floor, and puts failures with them."""

import itertools
import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ..canonical import format_digest
from ..errors import InputError, RefError, quoted
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import UNIT_EXPONENTS, split_unit
from ..policy.groups import shown_measurement
from ..results import Run
from .repeats import gave_wrong_output
from .search import Match
from .snapshot import Snapshot

_NUMBER_AND_UNIT = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*(.*?)\s*")
_LISTED = 10


def with_floor(matches: Iterable[Match], floor: float | str | None) -> Iterator[Match]:
    """Yield the matches, with a floor set on each group whose unit fits it.

    A bare number is in each group's own unit. It raises if a unit fits no group.
    """
    if floor is None:
        yield from matches
        return
    parsed = _NUMBER_AND_UNIT.fullmatch(str(floor))
    if parsed is None:
        raise InputError(f"the floor {quoted(str(floor))} is no number", hint="write it as in 2us")
    value, unit = float(parsed[1]), parsed[2].replace("µ", "u").replace("/", "_").lower()
    fits = False
    for match in matches:
        primary = shown_measurement(match.ranking.sample)
        own = split_unit(primary.unit)[0] if primary else None
        if own and unit in ("", own):
            match.ranking.set_floor(value)
            fits = True
        elif own in UNIT_EXPONENTS and unit in UNIT_EXPONENTS:
            match.ranking.set_floor(value * 10.0 ** (UNIT_EXPONENTS[unit] - UNIT_EXPONENTS[own]))
            fits = True
        yield match
    if not fits:
        raise InputError(f"no group here is measured in the unit of the floor {quoted(str(floor))}")


def without_folded(matches: Iterable[Match]) -> list[Match]:
    """Return the matches, but for groups of failures that one of the others shows."""
    found = list(matches)
    shown = {match.ranking.failure_group for match in found}
    return [match for match in found if match.ranking.group not in shown]


def ranked_rows(
    matches: Iterable[Match], limit: int | None, *, by_value: bool, unranked: bool, failures: bool
) -> list[Run]:
    """Return the first `limit` rows of each group, as `Store.rank` describes them."""

    def rows_of(match: Match) -> Iterator[Run]:
        ranking, most = match.ranking, len(match.numbers) if match.numbers else None
        yield from ranking.ranked(match.keep, most, by_value=by_value)
        if unranked or failures:
            yield from ranking.unranked(match.keep)
        if failures:
            group = format_digest(ranking.group)
            yield from (replace(row, group=group) for row in ranking.failures(match.keep))

    chosen = without_folded(matches) if failures else matches
    return [row for match in chosen for row in itertools.islice(rows_of(match), limit)]


def best_run(view: Snapshot, ref: str, matches: Iterable[Match]) -> Run | None:
    """Return the best run of the only group that has one, or None. Raise if several groups do."""
    bests = filter(None, (_best_of(view, match) for match in matches))
    found = list(itertools.islice(bests, _LISTED))
    if len(found) > 1:
        raise RefError(
            f"{quoted(ref)} matches several groups, whose runs cannot be compared",
            hint="add a filter, or pass the `group` of one of their runs",
            candidates=[f"{run.group}  {run.workload} · {run.hardware}" for run in found],
        )
    return found[0] if found else None


def _best_of(view: Snapshot, match: Match) -> Run | None:
    ranking = match.ranking
    if isinstance(ranking.sample, BenchmarkRun):
        is_wrong: dict[str, bool] = {}

        def keep(number: int) -> bool:
            if match.keep and not match.keep(number):
                return False
            run = view.held(number).run
            assert isinstance(run, BenchmarkRun)
            if run.implementation_digest not in is_wrong:
                is_wrong[run.implementation_digest] = gave_wrong_output(view, run)
            return not is_wrong[run.implementation_digest]

        return next(ranking.ranked(keep, by_value=True), None)
    found = next(ranking.ranked(match.keep, by_value=True), None)
    if found and found.rank is None:
        raise InputError("this group has several objectives", hint="use `serving` with one")
    return found
