"""`history`: each benchmark's series along a branch, with the changes in it."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..canonical import digest_of, format_digest
from ..errors import InputError, RefError, quoted
from ..phrases import did_you_mean
from ..policy.statistics import median
from ..query.filters import parse_query
from ..query.matches import interpret
from ..query.order import padded_numbers
from ..query.pushes import observed
from ..query.snapshot import Snapshot
from .noise import present
from .order import Timeline
from .outcomes import Benchmark, Machine, Outcome, OutcomeReader, Outcomes, outcomes_for
from .results import Change, Point, Series
from .revisions import Revision, signers
from .steps import Shift, steps_of_suite

# The level before a change is the median of at most this many points.
_LEVEL_POINTS = 30


class Span(NamedTuple):
    """How far back a history goes: a count of revisions, and one of runs. None is no limit."""

    revisions: int | None = None
    runs: int | None = None


def list_series(view: Snapshot, query: str, branch: str | None, span: Span) -> list[Series]:
    """Return the series in which some run matches the query, signer by signer and by name."""
    filters = interpret(view, parse_query(query)).filters
    if span.revisions is not None and not (isinstance(span.revisions, int) and span.revisions > 0):
        raise InputError("the count of revisions must be a whole number, from 1")
    found: list[Series] = []
    timelines = [Timeline(signer) for signer in signers(view, span.runs)]
    is_known = branch is None
    for timeline in timelines:
        name = branch or timeline.default_branch()
        if tip := timeline.tip(name):
            is_known = True
            line = itertools.islice(timeline.line(tip, name), span.revisions)
            builder = _Builder(timeline, OutcomeReader(view, filters), name)
            found += sorted(builder.series(line, span.runs), key=natural_order)
    if not is_known:
        known = [name for timeline in timelines for name in timeline.branches()]
        hint = did_you_mean(str(branch), known) if known else "no run names its branch"
        raise RefError(f"no run is of the branch {quoted(str(branch))}", hint=hint)
    return found


def natural_order(row: object) -> str:
    """Return a key that sorts series or rows by their names, with numbers in numeric order."""
    fields = ("operation", "workload", "implementation", "metric", "hardware")
    return padded_numbers(" ".join(getattr(row, field) or "" for field in fields))


class _Builder:
    """Builds the series of one signer's branch."""

    def __init__(self, timeline: Timeline, reader: OutcomeReader, branch: str | None) -> None:
        self._signer, self._reader, self._branch = timeline.signer, reader, branch
        self._revisions: list[Revision] = []
        self._outcomes: list[Outcomes] = []

    def series(self, line: Iterable[Revision], most_runs: int | None) -> Iterator[Series]:
        """Yield the selected series over these revisions, which come latest first."""
        self._read(line, most_runs)
        suites: dict[object, dict[Benchmark, None]] = {}
        for outcomes in self._outcomes:
            for benchmark in filter(lambda each: each.metric, outcomes):
                suites.setdefault(benchmark.suite, {})[benchmark] = None
        for benchmarks in suites.values():
            found = {b: [outcomes_for(each, b) for each in self._outcomes] for b in benchmarks}
            lanes = self._lanes(found.values())
            for lane in lanes:
                rows = {b: [_latest(each, lane) for each in row] for b, row in found.items()}
                # A series keeps its id through a change of machine, unless there are several lanes.
                yield from self._of_suite(rows, lane[0] if lanes[1:] else ())

    def _read(self, line: Iterable[Revision], most_runs: int | None) -> None:
        count = 0
        for revision in line:
            runs = self._signer.runs_at(revision.name)
            count += len(runs)
            if most_runs is not None and count > most_runs:
                break
            self._revisions.append(revision)
            committed = [run for run in runs if not run.is_dirty]
            self._outcomes.append(self._reader.outcomes(revision.name, committed))
        self._revisions.reverse()
        self._outcomes.reverse()

    def _lanes(self, rows: Iterable[list[dict[Machine, Outcome]]]) -> list[list[Machine]]:
        """Sort machines into lanes, each of which makes one series of a benchmark.

        Machines that follow each other or take turns share a lane. Those that mostly measure the
        same benchmarks at the same revisions, as in a build matrix, do not.
        """
        cells: dict[Machine, set[tuple[int, int]]] = {}
        for number, row in enumerate(rows):
            for at, outcomes in enumerate(row):
                for machine in outcomes:
                    cells.setdefault(machine, set()).add((at, number))
        lanes: list[tuple[list[Machine], set[tuple[int, int]]]] = []
        for machine in sorted(cells, key=lambda each: (min(cells[each]), -len(cells[each]), each)):
            own = cells[machine]
            free = [lane for lane in lanes if 2 * len(own & lane[1]) < len(own)]
            free.sort(key=lambda lane: len(self._reader.differences(lane[0][-1], machine)))
            if free:
                free[0][0].append(machine)
                free[0][1].update(own)
            else:
                lanes.append(([machine], set(own)))
        return [machines for machines, _ in lanes]

    def _of_suite(
        self, rows: dict[Benchmark, list[Outcome | None]], lane: tuple[str, ...]
    ) -> Iterator[Series]:
        selected = {
            benchmark: [bool(each and self._reader.is_selected(each)) for each in row]
            for benchmark, row in rows.items()
        }
        if not any(map(any, selected.values())):
            return
        # The benchmarks that the query leaves out still show the speed of each job.
        columns = [list(map(benchmark.cost_of, row)) for benchmark, row in rows.items()]
        for benchmark, column, steps in zip(rows, columns, steps_of_suite(columns), strict=True):
            row, shown = rows[benchmark], selected[benchmark]
            points = {at: each for at, each in self._points(row) if shown[at]}
            if not points:
                continue
            starts = [0, *(step.at for step in steps)]
            changes = [
                self._change(benchmark, row, column[start : step.at], step)
                for start, step in zip(starts, steps, strict=False)
                if step.at in points
            ]
            latest = row[max(points)]
            assert latest is not None
            names = self._reader.names(latest)
            yield Series(
                id=format_digest(digest_of(repr((self._signer.origin, *benchmark, *lane)))),
                operation=names.operation,
                workload=names.workload,
                implementation=benchmark.name,
                hardware=names.hardware,
                metric=benchmark.metric,
                unit=benchmark.shown_unit,
                better="higher" if benchmark.is_higher_better else "lower",
                branch=self._branch,
                origin=self._signer.origin,
                repository=self._signer.place(latest.revision).repository,
                points=tuple(points.values()),
                changes=tuple(changes),
            )

    def _points(self, row: list[Outcome | None]) -> Iterator[tuple[int, Point]]:
        previous = None
        for at, outcome in enumerate(row):
            if outcome:
                value, interval = outcome.estimate or (None, None)
                point = Point(
                    revision=outcome.revision,
                    at=self._revisions[at].at,
                    value=value,
                    interval=interval,
                    runs=outcome.digests,
                    differences=self._reader.differences(
                        previous or outcome.machine, outcome.machine
                    ),
                )
                yield at, point
                previous = outcome.machine

    def _change(
        self,
        benchmark: Benchmark,
        row: list[Outcome | None],
        earlier: list[float | None],
        step: Shift,
    ) -> Change:
        first = row[step.at]
        assert first is not None
        previous = next(each for each in reversed(row[: step.at]) if each and each.estimate)
        level = median(present(earlier)[-_LEVEL_POINTS:])
        return Change(
            revision=first.revision,
            previous=previous.revision,
            at=self._revisions[step.at].at,
            size=benchmark.share(step.size),
            before=benchmark.value(level),
            after=benchmark.value(level + step.size),
            shared=step.is_shared,
            differences=self._reader.differences(previous.machine, first.machine),
        )


def _latest(outcomes: dict[Machine, Outcome], lane: list[Machine]) -> Outcome | None:
    """Return the outcome of the lane's machine that measured a revision last, if any did."""
    found = [outcome for machine, outcome in outcomes.items() if machine in lane]
    if len(found) == 1:
        return found[0]
    return max(found, key=lambda each: max(map(observed, each.runs)), default=None)
