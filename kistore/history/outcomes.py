"""Turns the runs of one revision into one outcome for each benchmark and machine."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..canonical import format_digest, plain_number
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import split_unit
from ..manifests.software import Candidate
from ..policy.groups import (
    HIGHER,
    credible_interval,
    evident_direction,
    primary_measurement,
    unit_direction,
)
from ..policy.statistics import Estimate, combine_repeats
from ..query.context import GroupNames, group_names_of
from ..query.facts import Facts, conditions_of, differences_between
from ..query.filters import Filter
from ..query.matcher import FilterMatcher
from ..query.pushes import latest_push, may_have_moved, namesakes, observed
from ..query.ranking import plain_interval
from ..query.snapshot import Snapshot, StoredManifest
from ..results import Difference
from .revisions import RevisionRun

_TOOL_VERSION = "protocol.harness.version"
# A value of zero has no logarithm, so it counts as this.
_SMALLEST_VALUE = 1e-12


class Benchmark(NamedTuple):
    """What stays the same along a series. `method` is the protocol without the tool's version.

    A run that failed has no `metric`. `namesake` tells apart rows that a file gave one name.
    """

    workload: str
    implementation: str
    method: tuple[tuple[str, str], ...]
    metric: str = ""
    statistic: str = ""
    unit: str = ""
    namesake: int = 1

    @property
    def any_metric(self) -> "Benchmark":
        """The key under which this benchmark's failures are found."""
        return Benchmark(self.workload, self.implementation, self.method)

    @property
    def suite(self) -> tuple[str, str]:
        """What benchmarks share if a slow machine affects them alike: a tool, and timing."""
        is_timed = self.unit == "ns" or evident_direction(self.unit) == HIGHER
        return dict(self.method).get("protocol.harness.name", ""), "" if is_timed else self.metric

    @property
    def is_higher_better(self) -> bool:
        return unit_direction(self.unit) == HIGHER

    @property
    def shown_unit(self) -> str:
        return split_unit(self.unit)[0]

    @property
    def name(self) -> str:
        return self.implementation + (f" #{self.namesake}" if self.namesake > 1 else "")

    def cost(self, value: float) -> float:
        """Return a value as a logarithm, signed so that more is worse."""
        return math.log(max(value, _SMALLEST_VALUE)) * (-1 if self.is_higher_better else 1)

    def cost_of(self, outcome: "Outcome | None") -> float | None:
        """Return an outcome's cost, or None if it has no value, or a negative one."""
        estimate = outcome.estimate if outcome else None
        return self.cost(estimate.value) if estimate and estimate.value >= 0 else None

    def value(self, cost: float) -> float:
        """Return the value that has this cost, without the error that logarithms leave."""
        return float(f"{math.exp(min(-cost if self.is_higher_better else cost, 700)):.12g}")

    def share(self, excess: float) -> float:
        """Return by what share a value is worse whose cost is higher by `excess`."""
        growth = math.expm1(min(-excess if self.is_higher_better else excess, 700))
        return round(-growth if self.is_higher_better else growth, 12) + 0.0


class Machine(NamedTuple):
    """The digests of what may change along a series: the environment, and the tool's version."""

    environment: str
    protocol: str


class Outcome(NamedTuple):
    """A benchmark's result at one revision on one machine. A failure has no `estimate`."""

    revision: str
    machine: Machine
    estimate: Estimate | None
    runs: list[StoredManifest]

    @property
    def digests(self) -> tuple[str, ...]:
        return tuple(sorted(format_digest(held.manifest.digest) for held in self.runs))


Outcomes = dict[Benchmark, dict[Machine, Outcome]]


def outcomes_for(outcomes: Outcomes, benchmark: Benchmark) -> dict[Machine, Outcome]:
    """Return a benchmark's outcomes by machine, failures included."""
    return outcomes.get(benchmark.any_metric, {}) | outcomes.get(benchmark, {})


class OutcomeReader:
    """Makes outcomes of runs, and caches what the runs of one snapshot share."""

    def __init__(self, view: Snapshot, filters: Sequence[Filter] = ()) -> None:
        self._view, self._filters = view, filters
        self._matcher = FilterMatcher(view)
        self._facts: dict[Machine, Facts] = {}
        self._methods: dict[str, tuple[tuple[str, str], ...]] = {}
        self._selected_groups: dict[tuple[str, Machine], bool] = {}
        self.differences = functools.cache(self._differences)
        # The workloads whose values have no better direction, and so are left out.
        self.undirected: set[str] = set()

    def outcomes(self, revision: str, runs: Sequence[RevisionRun]) -> Outcomes:
        """Return the outcomes of a revision's runs."""
        cells: dict[tuple[Benchmark, Machine], list[RevisionRun]] = {}
        for run in runs:
            if key := self._key(run):
                cells.setdefault(key, []).append(run)
        found: Outcomes = {}
        for (benchmark, machine), cell in cells.items():
            for number, part in enumerate(_repeats(cell), 1):
                estimate = _estimate(part) if benchmark.metric else None
                named = benchmark if number == 1 else benchmark._replace(namesake=number)
                found.setdefault(named, {})[machine] = Outcome(revision, machine, estimate, part)
        if not all(benchmark.metric for benchmark in found):
            _settle_failures(found)
        return found

    def without_stale_runs(self, runs: list[RevisionRun]) -> list[RevisionRun]:
        """Return a revision's runs, without those that only an earlier push under its name has.

        A file is of an earlier push if a later one has any of its benchmarks. Its other results
        would stand in for benchmarks that the latest code did not run.
        """
        files: dict[object, list[RevisionRun]] = {}
        for run in runs:
            if run.held.label.original and may_have_moved(run.software.manifest.spec, [run.held]):
                files.setdefault(run.held.label.original, []).append(run)
        # When each benchmark's latest file began.
        latest: dict[object, tuple[str, str]] = {}
        for file in files.values():
            start = min(observed(run.held)[0] for run in file)
            for key in filter(None, map(self._key, file)):
                latest[key] = max(start, latest.get(key, start))
        stale = set()
        for file in files.values():
            end = max(observed(run.held)[0] for run in file)
            again = {key for key in map(self._key, file) if key and latest[key] > end}
            if again:
                stale |= {run.held.number for run in file if self._key(run) not in again}
        return [run for run in runs if run.held.number not in stale]

    def is_selected(self, outcome: Outcome) -> bool:
        """Whether some run of an outcome passes the filters."""
        holds, first = self._matcher.holds, outcome.runs[0]
        group = first.run.workload_digest, outcome.machine
        if group not in self._selected_groups:
            passes = (holds(each, first) for each in self._filters if each.is_about_groups)
            self._selected_groups[group] = all(passes)
        return self._selected_groups[group] and any(
            all(holds(each, held) for each in self._filters if not each.is_about_groups)
            for held in outcome.runs
        )

    def names(self, outcome: Outcome) -> GroupNames:
        return group_names_of(self._view, outcome.runs[0].run)

    def candidate_name(self, outcome: Outcome) -> str | None:
        """Return the name of the Candidate that ran, without its `config`."""
        run = outcome.runs[0].run
        assert isinstance(run, BenchmarkRun)
        software = self._view.find_spec(run.implementation_digest)
        return software.name if isinstance(software, Candidate) else None

    def _differences(self, old: Machine, new: Machine) -> tuple[Difference, ...]:
        """Return the conditions in which two machines differ."""
        return differences_between(self._facts[old], self._facts[new])

    def _key(self, found: RevisionRun) -> tuple[Benchmark, Machine] | None:
        run, software = found.held.run, found.software.manifest.spec
        assert isinstance(run, BenchmarkRun)
        machine = Machine(run.environment_digest, run.protocol_digest)
        if machine not in self._facts:
            facts = conditions_of(self._view, run)
            del facts["metric"], facts["workload"]
            self._facts[machine] = facts
            self._methods[machine.protocol] = tuple(
                (name, value)
                for name, value in sorted(facts.items())
                if name.startswith("protocol") and name != _TOOL_VERSION
            )
        name = found.software.label.title
        if isinstance(software, Candidate):
            settings = sorted((software.config or {}).items())
            name = " ".join([software.name, *(f"{key}={value}" for key, value in settings)])
        failed = Benchmark(run.workload_digest, name, self._methods[machine.protocol])
        primary = primary_measurement(run)
        if (
            run.status != "passed"
            or primary is None
            or (primary.unit == "ns" and not primary.value)
        ):
            return failed, machine
        if unit_direction(primary.unit) is None:
            self.undirected.add(run.workload_digest)
            return None
        return Benchmark(*failed[:3], primary.metric, primary.statistic, primary.unit), machine


def _repeats(cell: list[RevisionRun]) -> list[list[StoredManifest]]:
    """Return the runs of the latest code, in a list for each benchmark that they seem to be of."""
    if len(cell) == 1:
        return [[cell[0].held]]
    software = max(cell, key=lambda run: observed(run.held)).software
    runs = [run.held for run in cell if run.software.number == software.number]
    if may_have_moved(software.manifest.spec, runs):
        runs = latest_push(runs)
    runs.sort(key=observed)
    return [[runs[n] for n in part] for part in namesakes(runs)]


def _estimate(runs: list[StoredManifest]) -> Estimate:
    estimates = []
    for held in runs:
        assert isinstance(held.run, BenchmarkRun)
        primary = primary_measurement(held.run)
        assert primary is not None
        interval = plain_interval(credible_interval(primary))
        estimates.append(Estimate(plain_number(primary.value), interval))
    return combine_repeats(estimates) if estimates[1:] else estimates[0]


def _settle_failures(found: Outcomes) -> None:
    """Where a benchmark has both failed and passed, keep the later. In one file, failure counts."""
    mended = set()
    for benchmark, outcomes in found.items():
        failures = found.get(benchmark.any_metric, {}) if benchmark.metric else {}
        for machine in outcomes.keys() & failures.keys():
            passed, failed = (
                max(each[machine].runs, key=observed) for each in (outcomes, failures)
            )
            is_one_file = passed.label.original and passed.label.original == failed.label.original
            if observed(passed) > observed(failed) and not is_one_file:
                mended.add((benchmark.any_metric, machine))
            else:
                del outcomes[machine]
    for benchmark, machine in mended:
        del found[benchmark][machine]
    for benchmark in [each for each, outcomes in found.items() if not outcomes]:
        del found[benchmark]
