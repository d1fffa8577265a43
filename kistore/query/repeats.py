"""Finds the other runs of a run's code in the same setting, and sums them up."""

import itertools
from collections.abc import Iterable, Iterator

from ..canonical import format_digest, plain_number
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.software import Candidate
from ..policy.corrections import corrections_of
from ..policy.facets import sources_key
from ..policy.groups import (
    FAILED,
    PASSED,
    WRONG,
    Setting,
    outcome_of,
    primary_measurement,
    setting_of,
    standing_of,
    unit_direction,
)
from ..policy.statistics import median
from ..results import Repeats
from ..storage.manifests import latest_with_value, repeat_cost, repeats
from ..storage.objects import read_object
from .members import GroupMembers
from .snapshot import Snapshot

# A row's cost must not grow with a year of nightly runs. So it counts only the latest runs of each
# outcome, and for those that passed, only the latest candidates that have the same code.
_LATEST_RUNS, _LATEST_CANDIDATES = 50, 10


def same_code(view: Snapshot, implementation: str, spec: object) -> Iterator[str]:
    """Yield an implementation, then the candidates with its sources and config, latest first."""
    yield implementation
    if isinstance(spec, Candidate) and spec.sources:
        for number in view.counted(latest_with_value(view.tables, "sources", sources_key(spec))):
            if (digest := format_digest(read_object(view.tables, number)[0])) != implementation:
                yield digest


def runs_of(view: Snapshot, code: Iterable[str], setting: Setting, outcome: int) -> Iterator[int]:
    """Yield the numbers of these implementations' runs with an outcome, withdrawn or not."""
    for implementation in code:
        for corrected in (False, True):
            found = repeats(view.tables, implementation, setting, outcome, corrected=corrected)
            for number in view.counted(number for number, _ in found):
                run = view.run(number)[1]
                if (
                    isinstance(run, BenchmarkRun)
                    and run.implementation_digest == implementation
                    and (setting_of(run), outcome_of(run)) == (setting, outcome)
                ):
                    yield number


def failures_of(view: Snapshot, run: BenchmarkRun, outcome: int) -> Iterator[bytes]:
    """Yield the digests of the runs of this one's code with an outcome that are not withdrawn."""
    code = same_code(view, run.implementation_digest, view.find_spec(run.implementation_digest))
    numbers = runs_of(view, code, setting_of(run), outcome)
    digests = (read_object(view.tables, number)[0] for number in numbers)
    return (digest for digest in digests if not corrections_of(view, digest))


def repeats_of(
    view: Snapshot, members: GroupMembers, run: BenchmarkRun, *, has_failures: bool
) -> Repeats | None:
    """Return what the runs of this run's code say, or None if there is only one.

    Without `has_failures`, no run in its setting has failed, so none is looked for.
    """
    primary = primary_measurement(run)
    direction = (primary and unit_direction(primary.unit)) or 0
    costs = itertools.islice(_costs(view, members, run), _LATEST_RUNS)
    passed = [plain_number(direction * cost) for cost in costs]
    wrong, failed = (
        len(list(itertools.islice(failures_of(view, run, outcome), _LATEST_RUNS)))
        if has_failures
        else 0
        for outcome in (WRONG, FAILED)
    )
    if len(passed) + wrong + failed < 2:
        return None
    return Repeats(
        runs=len(passed),
        median=plain_number(median(passed)) if passed else None,
        minimum=min(passed, default=None),
        maximum=max(passed, default=None),
        failed=wrong + failed,
        incorrect=wrong,
    )


def _costs(view: Snapshot, members: GroupMembers, run: BenchmarkRun) -> Iterator[float]:
    """Yield the costs of the group's eligible runs that have this one's code."""
    tables, setting = view.tables, setting_of(run)
    found = same_code(view, run.implementation_digest, view.find_spec(run.implementation_digest))
    code = list(itertools.islice(found, _LATEST_CANDIDATES))
    if tables.is_format_2:
        for implementation in code:
            for number, value in repeats(tables, implementation, setting, PASSED):
                cost = repeat_cost(value, members.group)
                if cost is None or number in members.removed_in_place:
                    continue
                if view.covers is None or view.covers(number):
                    yield cost
        others: Iterable[int] = members.restored
    else:
        others = (n for n in runs_of(view, code, setting, PASSED) if n not in members.removed)
    for _, each in map(view.run, others):
        standing = standing_of(each)
        is_repeat = isinstance(each, BenchmarkRun) and each.implementation_digest in code
        if is_repeat and standing.costs and standing.group == members.group:
            yield standing.costs[0]
