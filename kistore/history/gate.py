"""`gate`: judges one revision's results against the history of its base."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from ..arguments import PathLike
from ..errors import InputError, NotComparableError, quoted
from ..importers.git import Repository
from ..phrases import first_few
from ..query.filters import parse_query
from ..query.matches import interpret
from ..query.snapshot import Snapshot
from ..wording import counted
from . import verdicts
from .bases import TIME, BaseFinder, find_head
from .noise import FEWEST_POINTS, judge_last_job
from .outcomes import Benchmark, Machine, Outcome, OutcomeReader, Outcomes, outcomes_for
from .results import Gate, GateRow
from .revisions import Revision, SignerRuns, signer_named, signers
from .series import natural_order
from .words import name_of, shown

# Noise is learnt from this many revisions.
_WINDOW = 30
# At most this many are read, where other machines or other suites measured most of them.
_MOST_REVISIONS = 150


class GateOptions(NamedTuple):
    """The keyword arguments of `Store.gate`."""

    base: str | None
    query: str
    fail_if_slower: float
    thresholds: Mapping[str, float]
    allow_missing: bool
    any_hardware: bool
    log: str | None
    git: bool | PathLike


def judge(view: Snapshot, revision: str | None, options: GateOptions) -> Gate:
    """Return the verdict on a revision. Raise `NotComparableError` if it or its base is unknown."""
    for percent in (options.fail_if_slower, *options.thresholds.values()):
        if not (isinstance(percent, int | float) and 0 <= percent < 1e6):
            raise InputError("a threshold must be a percentage of at least 0")
    for name in (revision, options.base):
        if name is not None and not (isinstance(name, str) and name):
            raise InputError("a revision or a base must be text, and not empty")
    reader = OutcomeReader(view, interpret(view, parse_query(options.query)).filters)
    repository = Repository.at(options.git) if options.git else None
    everyone = signers(view)
    named = signer_named(everyone, options.log) if options.log else None
    # The choice of logs never depends on who has results for the revisions in question. If it did,
    # a followed log could supply those that the right one lacks.
    active = filter(SignerRuns.has_revisions, everyone)
    first = next(active, None)
    if first is None:
        hint = "use `kistore run`, or add results with --git, or with --revision and --branch"
        raise NotComparableError("no run in the store names its commit or revision", hint=hint)
    head = find_head(first if first.is_own else named or first, revision, repository)
    signer = named or first
    if not named and first.is_own and not first.has_revisions(besides=head.revision.name):
        # This is a job without the project's key, whose log began with these results.
        signer = next(active, first)
    try:
        base = BaseFinder(head, signer, repository).find(options.base)
    except NotComparableError as error:
        if everyone[1:] and not named:
            error.add_note(f"this is the history of {signer.origin}; --log ORIGIN takes another's")
        raise
    outcomes = reader.outcomes(head.revision.name, reader.without_stale_runs(head.runs))
    judging = _Judging(reader, outcomes, options)
    judging.read_history(signer, base.line)
    rows = judging.rows()
    notices = judging.notices(rows)
    is_checked_out = repository and repository.resolve("HEAD") == head.revision.name
    if repository and is_checked_out and repository.checkout.dirty and not head.is_dirty:
        notices.append("tracked files have uncommitted changes, which these results do not include")
    if base.ordered_by == TIME:
        notices.append("the revision's ancestors are unknown, so its base was chosen by time")
    if not (named or signer.is_own):
        notices.append(f"the history is that of the followed log {signer.origin}")
    missing = verdicts.MISSING if options.allow_missing else ()
    is_blocked = any(r.verdict in verdicts.UNJUDGED and r.verdict not in missing for r in rows)
    comparable = any(row.basis for row in rows) and not is_blocked and not judging.is_job_unclear
    regressions = sum(row.regression for row in rows)
    return Gate(
        passed=comparable and not regressions,
        regressions=regressions,
        comparable=comparable,
        revision=head.revision.name,
        branch=min(head.revision.branches, default=None),
        dirty=head.is_dirty,
        base=judging.base,
        base_branch=base.branch,
        ordered_by=base.ordered_by,
        origin=signer.origin,
        rows=tuple(rows),
        notices=tuple(notices),
    )


class _Judging:
    """Judges the outcomes of one revision, and gathers what should be said beside the verdicts."""

    def __init__(self, reader: OutcomeReader, head: Outcomes, options: GateOptions) -> None:
        self._reader, self._head, self._options = reader, head, options
        # The outcomes of the base's revisions, the latest first.
        self._history: list[Outcomes] = []
        self._patterns = {
            pattern: re.compile(".*".join(map(re.escape, pattern.split("*"))), re.S)
            for pattern in options.thresholds
        }
        self._unused_patterns = dict.fromkeys(options.thresholds)
        self._notices: list[str] = []
        self._on_one_point: list[str] = []
        self.base = ""
        self.is_job_unclear = False

    def read_history(self, signer: SignerRuns, line: Iterator[Revision]) -> None:
        """Read revisions until each suite has a full window, and each benchmark a baseline."""
        keys = [(b, machine) for b, outcomes in self._head.items() for machine in outcomes]
        keys = [key for key in keys if key[0].metric]
        counts = Counter[tuple[Benchmark, Machine]]()
        for revision in itertools.islice(line, _MOST_REVISIONS):
            runs = [run for run in signer.runs_at(revision.name) if not run.is_dirty]
            if not (outcomes := self._reader.outcomes(revision.name, runs)):
                continue
            self.base = self.base or revision.name
            self._history.append(outcomes)
            counts.update(key for key in keys if self._counterpart(outcomes, *key))
            full = {(b.suite, machine) for b, machine in keys if counts[b, machine] >= _WINDOW}
            # A benchmark that is measured only now and then must not pass as new.
            if all(counts[b, machine] and (b.suite, machine) in full for b, machine in keys):
                break
        if not self._history:
            hint = "commit the changes, and measure again"
            raise NotComparableError("no baseline: the base had uncommitted changes", hint=hint)

    def rows(self) -> list[GateRow]:
        """Return the selected benchmarks' rows, the gravest first."""
        found: list[tuple[GateRow, Outcome]] = []
        suites: dict[tuple[object, Machine], dict[Benchmark, Outcome]] = {}
        for benchmark, outcomes in self._head.items():
            for machine, outcome in outcomes.items():
                if benchmark.metric:
                    suites.setdefault((benchmark.suite, machine), {})[benchmark] = outcome
                else:
                    found.append((self._failed(benchmark, outcome), outcome))
        for suite in suites.values():
            if any(map(self._reader.is_selected, suite.values())):
                found += zip(self._of_suite(suite), suite.values(), strict=True)
        found += self._vanished()
        rows = [row for row, outcome in found if self._reader.is_selected(outcome)]
        return sorted(rows, key=lambda row: (verdicts.gravity(row), natural_order(row)))

    def notices(self, rows: list[GateRow]) -> list[str]:
        """Return what limits the verdicts, or explains them."""
        notices = list(self._notices)
        bases = Counter(row.basis for row in rows if row.points < FEWEST_POINTS)
        for basis, how in (("intervals", "their intervals"), ("values", "their values alone")):
            if bases[basis]:
                notices.append(
                    f"too little history to learn the noise (it takes {FEWEST_POINTS} revisions), "
                    f"so judged by {how}: {counted(bases[basis], 'benchmark')}"
                )
        older = [row for row in rows if row.basis and row.base != self.base]
        negative = [row for row in rows if row.points >= FEWEST_POINTS and row.basis != "history"]
        changed = [each.field for row in rows if row.basis for each in row.differences]
        for names, what in (
            (changed, "differs from the baseline's machine or tool"),
            (
                [name_of(row) for row in negative],
                "judged against the latest result alone, since some values are negative",
            ),
            (self._on_one_point, "got worse at the base itself, which is now the baseline"),
            (
                [name_of(row) for row in older],
                f"judged against an older revision, since {shown(self.base)} has no such result",
            ),
            (list(map(quoted, self._unused_patterns)), "thresholds that match no benchmark"),
        ):
            if names:
                notices.append(f"{what}: {first_few(names)}")
        if undirected := len(self._reader.undirected):
            left_out = counted(undirected, "benchmark")
            notices.append(f"left out, since nothing says which way is better: {left_out}")
        return notices + verdicts.advice(rows, allow_missing=self._options.allow_missing)

    def _of_suite(self, suite: dict[Benchmark, Outcome]) -> Iterator[GateRow]:
        """Yield a row for each benchmark that one job measured."""
        pasts = [
            [self._counterpart(each, benchmark, outcome.machine) for each in self._history]
            for benchmark, outcome in suite.items()
        ]
        columns = [
            _column(benchmark, past, outcome)
            for (benchmark, outcome), past in zip(suite.items(), pasts, strict=True)
        ]
        test = judge_last_job(columns)
        if test.job and (notice := verdicts.job_notice(test, self._options.fail_if_slower)):
            self._notices.append(notice)
            self.is_job_unclear |= verdicts.is_job_unclear(test)
        if test.job and test.job.is_level_new:
            self._on_one_point.append("the whole suite")
        for n, (benchmark, outcome) in enumerate(suite.items()):
            row = self._row(benchmark, outcome)
            measured = [each for each in pasts[n] if each and each.estimate][:_WINDOW]
            if not measured:
                yield self._without_baseline(row, benchmark, outcome)
                continue
            differences = self._reader.differences(measured[0].machine, outcome.machine)
            row = replace(
                row, base=measured[0].revision, points=len(measured), differences=differences
            )
            if (excess := test.excesses[n]) is None:
                yield verdicts.by_intervals(row, benchmark, measured[0], outcome)
                continue
            if excess.is_level_new:
                self._on_one_point.append(name_of(row))
            yield verdicts.by_history(row, benchmark, test, n)

    def _counterpart(
        self, outcomes: Outcomes, benchmark: Benchmark, machine: Machine
    ) -> Outcome | None:
        """Return the outcome at an earlier revision that one on this machine is judged against.

        Other software will do, unless the head has its own result for that, as in a build matrix.
        Other hardware will not, since a faster machine would hide a regression.
        """
        found = outcomes_for(outcomes, benchmark)
        if machine in found:
            return found[machine]
        differences = {
            other: self._reader.differences(other, machine)
            for other in found.keys() - self._head.get(benchmark, {}).keys()
        }
        usable = [
            other
            for other, fields in differences.items()
            if self._options.any_hardware
            or not any(verdicts.is_about_hardware(each.field) for each in fields)
        ]
        nearest = min(usable, key=lambda other: (len(differences[other]), other), default=None)
        return found[nearest] if nearest else None

    def _without_baseline(self, row: GateRow, benchmark: Benchmark, outcome: Outcome) -> GateRow:
        """Return the row of a benchmark that is new, or has a history on other hardware only."""
        own = self._head[benchmark].keys()
        for outcomes in self._history:
            for machine, other in outcomes.get(benchmark, {}).items():
                if machine not in own:
                    return replace(
                        row,
                        verdict=verdicts.NOT_COMPARABLE,
                        base=other.revision,
                        differences=self._reader.differences(machine, outcome.machine),
                    )
        return row

    def _failed(self, benchmark: Benchmark, outcome: Outcome) -> GateRow:
        row = self._row(benchmark, outcome)
        if outcome.machine in self._history[0].get(benchmark, {}):
            return replace(row, verdict=verdicts.STILL_FAILING, base=self.base)
        return replace(row, verdict=verdicts.FAILED, regression=True)

    def _vanished(self) -> Iterator[tuple[GateRow, Outcome]]:
        """Yield a row for each benchmark that the base has and the head lacks.

        Each suite counts at the latest revision that has it, in case its job failed at the base.
        """
        wanted = {benchmark.suite for benchmark in self._head if benchmark.metric}
        attempted = {benchmark.any_metric for benchmark in self._head}
        for number, outcomes in enumerate(self._history):
            suites = {benchmark.suite for benchmark in outcomes if benchmark.metric}
            due = suites & wanted if number else suites
            wanted -= suites
            for benchmark, found in outcomes.items():
                if benchmark.metric:
                    is_gone = benchmark.suite in due and not outcomes_for(self._head, benchmark)
                else:
                    is_gone = number == 0 and benchmark not in attempted
                selected = filter(self._reader.is_selected, found.values())
                if is_gone and (old := next(selected, None)):
                    row = self._row(benchmark, old)
                    row = replace(row, base=old.revision, baseline=row.value, value=None, runs=())
                    yield replace(row, verdict=verdicts.NOT_RUN), old

    def _row(self, benchmark: Benchmark, outcome: Outcome) -> GateRow:
        """Return a benchmark's row as if it were new."""
        names = self._reader.names(outcome)
        threshold = self._options.fail_if_slower
        for text, pattern in self._patterns.items():
            known_as = (*names[:2], benchmark.name, self._reader.candidate_name(outcome))
            if any(map(pattern.fullmatch, filter(None, known_as))):
                threshold = self._options.thresholds[text]
                self._unused_patterns.pop(text, None)
        return GateRow(
            operation=names.operation,
            workload=names.workload,
            implementation=benchmark.name,
            hardware=names.hardware,
            metric=benchmark.metric or None,
            unit=benchmark.shown_unit or None,
            verdict=verdicts.NEW,
            regression=False,
            value=outcome.estimate.value if outcome.estimate else None,
            runs=outcome.digests,
            threshold=threshold,
        )


def _column(benchmark: Benchmark, past: list[Outcome | None], head: Outcome) -> list[float | None]:
    """Return the costs within the window, oldest first, and the head's. `past` is latest first.

    A negative value has no cost. The others alone would give a false level, so then none has.
    """
    costs: list[float | None] = []
    count = 0
    for each in (head, *past):
        is_counted = count <= _WINDOW and each is not None and each.estimate is not None
        costs.append(benchmark.cost_of(each) if is_counted else None)
        if is_counted and costs[-1] is None:
            return [None] * (len(past) + 1)
        count += is_counted
    return costs[::-1]
