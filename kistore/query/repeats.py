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
)
from ..policy.statistics import median
from ..results import Repeats
from ..storage.manifests import read_manifest, repeats
from .snapshot import Snapshot

# A row's cost must not grow with a year of nightly runs, so only the latest of each outcome count.
_LATEST = 50


def runs_of(
    view: Snapshot, implementation: str, setting: Setting, outcome: int
) -> Iterator[tuple[int, Manifest]]:
    """Yield the number and manifest of each such run, retracted or not, latest arrival first."""
    for number in view.counted(repeats(view.tables, implementation, setting, outcome)):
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
    passed = []
    for each in _latest(view, run, PASSED):
        standing, primary = standing_of(each), primary_measurement(each)
        if primary and standing.group == group and not standing.reasons:
            passed.append(plain_number(primary.value))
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


def _latest(view: Snapshot, run: BenchmarkRun, outcome: int) -> list[BenchmarkRun]:
    """Return those of the latest runs with this outcome that no correction removes."""
    found = runs_of(view, run.implementation_digest, setting_of(run), outcome)
    return [
        manifest.spec
        for _, manifest in itertools.islice(found, _LATEST)
        if isinstance(manifest.spec, BenchmarkRun) and not corrections_of(view, manifest.digest)
    ]
