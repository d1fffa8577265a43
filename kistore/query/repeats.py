"""Finds the other runs of a run's implementation in the same setting, and sums them up."""

import itertools
from collections.abc import Iterator

from ..canonical import plain_number
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.manifest import Manifest
from ..policy.corrections import corrections_of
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
from ..storage.corrected import is_corrected
from ..storage.manifests import read_manifest, repeat_cost, repeats
from .snapshot import Snapshot

# A row's cost must not grow with a year of nightly runs, so only the latest of each outcome count.
_LATEST = 50


def runs_of(
    view: Snapshot, implementation: str, setting: Setting, outcome: int
) -> Iterator[tuple[int, Manifest]]:
    """Yield the number and manifest of each such run, retracted or not, latest arrival first."""
    found = repeats(view.tables, implementation, setting, outcome)
    for number in view.counted(number for number, _ in found):
        manifest = read_manifest(view.tables, number)
        run = manifest.spec
        if isinstance(run, BenchmarkRun) and (
            run.implementation_digest,
            setting_of(run),
            outcome_of(run),
        ) == (implementation, setting, outcome):
            yield number, manifest


def repeats_of(view: Snapshot, run: BenchmarkRun, group: bytes) -> Repeats | None:
    """Return what the runs of this run's implementation say, or None if there is only one."""
    primary = primary_measurement(run)
    direction = (primary and unit_direction(primary.unit)) or 0
    passed = [plain_number(direction * cost) for cost in _latest_costs(view, run, group)]
    wrong, failed = (len(_latest(view, run, outcome)) for outcome in (WRONG, FAILED))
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


def gave_wrong_output(view: Snapshot, run: BenchmarkRun) -> bool:
    """Whether any run of this one's implementation and setting that stands was incorrect."""
    found = runs_of(view, run.implementation_digest, setting_of(run), WRONG)
    return any(not corrections_of(view, manifest.digest) for _, manifest in found)


def _latest_costs(view: Snapshot, run: BenchmarkRun, group: bytes) -> Iterator[float]:
    """Yield the costs of those of the latest runs that passed which rank in the group."""
    tables = view.tables
    if not tables.is_format_2:
        standings = map(standing_of, _latest(view, run, PASSED))
        yield from (each.costs[0] for each in standings if each.costs and each.group == group)
        return
    has_corrections = tables.corrected.has_prefix(group)
    found = repeats(tables, run.implementation_digest, setting_of(run), PASSED)
    counted = ((n, value) for n, value in found if view.covers is None or view.covers(n))
    for number, value in itertools.islice(counted, _LATEST):
        cost = repeat_cost(value, group)
        is_named = has_corrections and is_corrected(tables, group, number)
        if cost is not None and not (is_named and corrections_of(view, view.run(number)[0])):
            yield cost


def _latest(view: Snapshot, run: BenchmarkRun, outcome: int) -> list[BenchmarkRun]:
    """Return those of the latest runs with this outcome that no correction removes."""
    found = runs_of(view, run.implementation_digest, setting_of(run), outcome)
    return [
        manifest.spec
        for _, manifest in itertools.islice(found, _LATEST)
        if isinstance(manifest.spec, BenchmarkRun) and not corrections_of(view, manifest.digest)
    ]
