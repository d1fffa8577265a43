"""Compares runs against a baseline run, or two implementations shape by shape, for `compare`."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..canonical import format_digest, parse_digest, plain_number
from ..errors import InputError, NotComparableError, RefError, quoted
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import instant_order
from ..manifests.kinds import IMPLEMENTATION_KINDS, RUN_KINDS, Run
from ..manifests.places import revision_of
from ..manifests.serving import ServingConfiguration
from ..manifests.software import Candidate
from ..phrases import did_you_mean
from ..policy.corrections import CORRECTION_REASONS, corrected_standing, corrections_of
from ..policy.groups import (
    HIGHER,
    contestant_digest,
    credible_interval,
    metric_key,
    serving_direction,
    serving_objectives,
    shared_inputs,
    shown_measurement,
    standing_of,
    unit_direction,
)
from ..policy.statistics import Estimate, combine_repeats, geometric_mean, ratio
from ..results import Comparison, Difference, Pair, Side
from ..storage.manifests import referrers
from . import refs
from .context import group_names_of
from .facts import conditions_of
from .filters import parse_query
from .implementations import code_key, contestant_name
from .matches import matches_in
from .pushes import committed, latest_push, may_have_moved, names_a_commit, namesakes, observed
from .ranking import Ranking, plain_interval
from .search import explain_no_match
from .snapshot import Snapshot, StoredManifest

FASTER, SLOWER, WITHIN_NOISE, TOO_FEW = (
    "faster",
    "slower",
    "within noise",
    "too few samples to tell",
)
FAILED, NO_BASELINE, NOT_RUN, NOT_COMPARABLE = "failed", "no baseline", "not run", "not comparable"
WITHDRAWN = "withdrawn"

# For each value of `allow_different`, the prefixes of the conditions that may then differ.
_MAY_DIFFER = {
    "software": ("environment.software.", "environment.imageDigest", "protocol.harness.version"),
    "settings": ("environment.settings.",),
    "hardware": ("environment.hardware.",),
    "protocol": ("protocol.",),
}
# The verdicts of pairs whose sides could not be compared.
_UNPAIRED = (NO_BASELINE, NOT_RUN, NOT_COMPARABLE, WITHDRAWN)
_MOST_RUNS = 8


class _SideRuns(NamedTuple):
    """The runs on one side of a pair. `earlier` counts those of older revisions, left out."""

    runs: list[StoredManifest]
    earlier: int = 0

    @property
    def spec(self) -> Run:
        """The spec of the first run, whose conditions all the runs share."""
        return self.runs[0].run


class Comparer:
    """Compares runs or implementations in one snapshot.

    `allowed` names the kinds of conditions that may differ between the sides. `threshold` is the
    slowdown, in percent, above which a pair is a regression.
    """

    def __init__(self, view: Snapshot, allowed: Collection[str], threshold: float | None) -> None:
        for name in allowed:
            if name not in _MAY_DIFFER:
                raise InputError(
                    f"{quoted(name)} cannot differ", hint=did_you_mean(name, _MAY_DIFFER)
                )
        if threshold is not None and not 0 <= threshold < 1e6:
            raise InputError("the threshold must be a percentage of at least 0")
        self._view, self._threshold = view, threshold
        self._allowed = tuple(start for name in allowed for start in _MAY_DIFFER[name])

    def compare(self, named: Sequence[str]) -> Comparison:
        """Return the comparison of what the references name. The first is the baseline.

        A single run is compared with the best other run of its group.
        """
        if not 1 <= len(named) <= _MOST_RUNS:
            raise InputError(f"name one to {_MOST_RUNS} runs, or two implementations")
        sides = [
            self._resolve(ref, is_baseline=not n and len(named) > 1) for n, ref in enumerate(named)
        ]
        runs = [_SideRuns([each]) for each in sides if isinstance(each, StoredManifest)]
        if len(runs) == len(sides):
            baseline, *others = runs if len(runs) > 1 else (self._leader(runs[0]), runs[0])
            pairs = [self._pair(baseline, each) for each in others]
        elif len(sides) == 2:
            old, new = ([side] if isinstance(side, StoredManifest) else side for side in sides)
            pairs = list(self._by_shape(old, new))
        else:
            raise InputError("implementations are compared two at a time: BASELINE CANDIDATE")
        unpaired = sum(each.verdict in _UNPAIRED for each in pairs)
        by_shape = len(runs) < len(sides)
        metrics = {each.metric for each in pairs} - {None}
        # Ratios of times and of sizes have no common mean, so the overall speedup is of one metric.
        metric = min(
            filter(None, metrics), key=lambda name: (name != "latency", name), default=None
        )
        speedups = [each.speedup or 0 for each in pairs if each.metric in (metric, None)]
        if by_shape and self._threshold is None:
            comparable = unpaired < len(pairs)
        else:
            comparable = bool(pairs) and not unpaired
        return Comparison(
            pairs=tuple(pairs),
            comparable=comparable,
            looser=any(each.differences and each.verdict != NOT_COMPARABLE for each in pairs),
            threshold=self._threshold,
            regressions=sum(each.regression for each in pairs),
            metric=metric,
            speedup=geometric_mean(speedups) if by_shape and pairs and all(speedups) else None,
        )

    def _resolve(self, ref: str, *, is_baseline: bool) -> StoredManifest | list[StoredManifest]:
        """Call `_find`, and report a baseline that matches nothing as `NotComparableError`."""
        try:
            return self._find(ref)
        except RefError as error:
            if is_baseline and not error.candidates:
                raise NotComparableError(f"no baseline: {error.reason}", hint=error.hint) from None
            raise

    def _find(self, ref: str) -> StoredManifest | list[StoredManifest]:
        """Return the run that a reference names, or the runs of an implementation or a query."""
        view = self._view
        kinds = (*IMPLEMENTATION_KINDS, ServingConfiguration)
        with suppress(RefError):
            return refs.resolve_kind(view, ref, RUN_KINDS, "a run")
        try:
            found = refs.resolve_kind(view, ref, kinds, "an implementation")
        except RefError as error:
            if error.candidates:
                raise
            if ref.startswith("sha256:") or not {":", "="}.intersection(ref):
                return refs.resolve_kind(view, ref, (*kinds, *RUN_KINDS), "a run or implementation")
            filters = parse_query(ref)
            if runs := [run for match in matches_in(view, filters) for run in match.held(view)]:
                return runs
            raise RefError(explain_no_match(view, filters)) from None
        digest = format_digest(found.manifest.digest)
        runs = [
            held
            for held in view.held_among(referrers(view.tables, digest))
            if isinstance(held.manifest.spec, RUN_KINDS) and contestant_digest(held.run) == digest
        ]
        if not runs:
            raise RefError(f"{quoted(ref)} has no runs")
        return runs

    def _leader(self, side: _SideRuns) -> _SideRuns:
        """Return the best run of this run's group, other than the run itself."""
        view, run = self._view, side.spec
        groups = {standing_of(run).group}
        # This is called only to refuse a run with several objectives.
        self._side(side)
        if isinstance(run, BenchmarkRun) and shown_measurement(run) is None:
            # A run that failed has no metric, and so is not in the same group as its rivals.
            shared = (set(view.groups_naming(parse_digest(d))) for d in shared_inputs(run))
            groups = set.intersection(*shared)
        for group in sorted(groups):
            row = Ranking(view, group).leader(excluding=side.runs[0].number)
            if row and (leader := view.find(row.digest)):
                return _SideRuns([leader])
        raise NotComparableError("no baseline: no other run of its group ranks")

    def _by_shape(
        self, baseline: list[StoredManifest], candidate: list[StoredManifest]
    ) -> Iterator[Pair]:
        """Return the pairs of two sets of runs, matched by their conditions, in display order."""
        baseline, candidate = _without_shared_runs(baseline, candidate)
        if self._threshold is not None:
            candidate = _of_latest_commits(self._view, candidate)
        old_shapes, new_shapes = self._shapes(baseline), self._shapes(candidate)
        unmatched_old: list[_SideRuns] = []
        unmatched_new: list[_SideRuns] = []
        pairs: list[Pair] = []
        for key in old_shapes.keys() | new_shapes.keys():
            old, new = old_shapes.get(key, {}), new_shapes.get(key, {})
            if len(old) == len(new) == 1:
                pairs += self._by_conditions(*old.values(), *new.values())
                continue
            # A side has several implementations here, or none, so those of one name are paired.
            for name in old.keys() | new.keys():
                if name in old and name in new:
                    pairs += self._by_conditions(old[name], new[name])
                elif name in old:
                    unmatched_old += _split_by_conditions(self._view, old[name]).values()
                else:
                    unmatched_new += _split_by_conditions(self._view, new[name]).values()
        # Runs of one workload under different conditions are paired, to show what differs.
        old_by_workload = {each.spec.workload_digest: each for each in unmatched_old}
        for each in unmatched_new:
            other = old_by_workload.get(each.spec.workload_digest)
            if other and self._conditions(other.spec) != self._conditions(each.spec):
                pairs.append(self._pair(other, each))
            else:
                pairs.append(self._pair(None, each))
        shown = {each.baseline.runs for each in pairs if each.baseline}
        for each in unmatched_old:
            pair = self._pair(each, None)
            if pair.baseline and pair.baseline.runs not in shown:
                pairs.append(pair)
        return iter(sorted(pairs, key=_natural_order))

    def _shapes(self, runs: list[StoredManifest]) -> dict[object, dict[str, _SideRuns]]:
        """Sort runs by conditions and then by implementation name, leaving out corrected runs."""
        found: dict[object, dict[str, _SideRuns]] = {}
        for held in runs:
            run = held.run
            reasons = corrected_standing(self._view, held.manifest.digest, run).reasons
            if not CORRECTION_REASONS.intersection(reasons):
                software = self._view.find_spec(contestant_digest(run))
                name = (
                    software.name
                    if isinstance(software, Candidate)
                    else contestant_name(self._view, held)
                )
                shape = found.setdefault(self._conditions(run), {})
                shape.setdefault(name, _SideRuns([])).runs.append(held)
        return found

    def _conditions(self, run: Run) -> object:
        """Return a key for everything on which two runs must agree to be paired.

        The metric is not part of it, since a run that failed may have none.
        """
        if not (self._allowed and isinstance(run, BenchmarkRun)):
            return _exact_conditions(run)
        facts = conditions_of(self._view, run).items()
        return frozenset(
            f for f in facts if f[0] != "metric" and not f[0].startswith(self._allowed)
        )

    def _by_conditions(self, baseline: _SideRuns, candidate: _SideRuns) -> Iterator[Pair]:
        """Yield pairs for each of the candidate's exact conditions, so that no median spans groups.

        Where the baseline has no runs under the same conditions, its latest runs are used.
        """
        olds = _split_by_conditions(self._view, baseline)
        for conditions, new in _split_by_conditions(self._view, candidate).items():
            old = olds.get(conditions) or max(olds.values(), key=lambda each: _recency(each.runs))
            yield from self._by_metric(old, new)

    def _by_metric(self, baseline: _SideRuns, candidate: _SideRuns) -> Iterator[Pair]:
        """Yield a pair for each metric. Runs without a measurement count under every metric."""

        def metric(held: StoredManifest) -> str:
            return metric_key(shown_measurement(held.run))

        def narrowed(side: _SideRuns, wanted: str) -> _SideRuns | None:
            runs = [held for held in side.runs if metric(held) in (wanted, "none")]
            # The first run speaks for the side, so those without a metric go last.
            runs.sort(key=lambda held: metric(held) == "none")
            return side._replace(runs=runs) if runs else None

        metrics = sorted(set(map(metric, baseline.runs + candidate.runs)) - {"none"}) or ["none"]
        for wanted in metrics:
            for old, new in _by_row(narrowed(baseline, wanted), narrowed(candidate, wanted)):
                yield self._pair(old, new)

    def _pair(self, baseline: _SideRuns | None, candidate: _SideRuns | None) -> Pair:
        """Return the verdict on two sides, either of which may be missing."""
        old, new = (self._side(each) if each else None for each in (baseline, candidate))
        differences = self._differences(baseline, candidate) if baseline and candidate else ()
        change = speedup = None
        is_worse = False
        if new is None or old is None:
            verdict = NO_BASELINE if new else NOT_RUN
        elif any(not each.field.startswith(self._allowed) for each in differences):
            verdict = NOT_COMPARABLE
        elif CORRECTION_REASONS.intersection(new.reasons or ()):
            verdict = WITHDRAWN
        elif new.reasons or old.value is None:
            verdict = FAILED if new.reasons and old.value is not None else NO_BASELINE
        else:
            assert candidate is not None
            assert new.value is not None
            higher = _higher_is_better(candidate.spec)
            verdict, speedup = _verdict(old, new, higher=higher)
            loss = old.value - new.value if higher else new.value - old.value
            is_worse = loss > 0
            if share := ratio(abs(loss), abs(old.value)):
                change = math.copysign(share, loss)
            elif not loss:
                change = 0.0
        regression = self._threshold is not None and (
            verdict == FAILED
            or (
                verdict in (SLOWER, TOO_FEW)
                and is_worse
                and (change is None or round(change * 100, 9) > self._threshold)
            )
        )
        side = candidate or baseline
        assert side is not None
        names = group_names_of(self._view, side.spec)
        primaries = (shown_measurement(each.spec) for each in (candidate, baseline) if each)
        return Pair(
            operation=names.operation,
            workload=names.workload,
            hardware=names.hardware,
            metric=next((each.metric for each in primaries if each), None),
            baseline=old,
            candidate=new,
            verdict=verdict,
            speedup=speedup,
            change=change,
            regression=regression,
            differences=differences,
        )

    def _side(self, side: _SideRuns) -> Side:
        """Return one side's result: the median of its eligible runs, and why others are not."""
        estimates = []
        reasons: list[str] = []
        unit = None
        for held in side.runs:
            run = held.run
            standing = corrected_standing(self._view, held.manifest.digest, run)
            primary = shown_measurement(run)
            reasons += standing.reasons
            if primary and not standing.reasons:
                interval = plain_interval(credible_interval(primary))
                estimates.append(Estimate(plain_number(primary.value), interval))
                unit = primary.unit
            elif not standing.reasons:
                raise InputError("these runs have several objectives", hint="use `kistore serving`")
        value, interval = combine_repeats(estimates) if estimates else (None, None)
        return Side(
            name=contestant_name(self._view, side.runs[0]),
            runs=tuple(sorted(format_digest(each.manifest.digest) for each in side.runs)),
            measured=len(estimates),
            earlier=side.earlier,
            value=value,
            unit=unit,
            interval=interval,
            reasons=tuple(dict.fromkeys(reasons)) or None,
        )

    def _differences(self, baseline: _SideRuns, candidate: _SideRuns) -> tuple[Difference, ...]:
        """Return the conditions in which two sides differ. A missing metric is not a difference."""
        old, new = (conditions_of(self._view, each.spec) for each in (baseline, candidate))
        if "none" in (old["metric"], new["metric"]):
            old["metric"] = new["metric"]
        return tuple(
            Difference(field=name, baseline=old.get(name), candidate=new.get(name))
            for name in old | new
            if old.get(name) != new.get(name)
        )


def _without_shared_runs(
    baseline: list[StoredManifest], candidate: list[StoredManifest]
) -> tuple[list[StoredManifest], list[StoredManifest]]:
    """Return both sides with no run in common. A run that both select stays with the smaller."""
    narrow, wide = sorted((baseline, candidate), key=len)
    taken = {held.number for held in narrow}
    rest = [held for held in wide if held.number not in taken]
    if not rest:
        raise NotComparableError("no baseline: both sides name the same runs")
    return (narrow, rest) if narrow is baseline else (rest, narrow)


def _split_by_conditions(view: Snapshot, side: _SideRuns) -> dict[object, _SideRuns]:
    """Split an entrant by exact conditions, keeping only the latest revision's runs in each.

    A run of different code is not a repeat, and must not enter the same median.
    """
    found: dict[object, dict[str, list[StoredManifest]]] = {}
    for held in side.runs:
        run = held.run
        revisions = found.setdefault(_exact_conditions(run), {})
        revisions.setdefault(code_key(view, held), []).append(held)
    newest = {key: _latest_code(view, revisions.values()) for key, revisions in found.items()}
    return {
        key: _SideRuns(runs, sum(map(len, found[key].values())) - len(runs))
        for key, runs in newest.items()
    }


def _latest_code(view: Snapshot, revisions: Iterable[list[StoredManifest]]) -> list[StoredManifest]:
    """Return the runs of the latest revision, and of its latest push if its name may have moved."""
    runs = max(revisions, key=lambda each: _place_in_time(view, each))
    if not may_have_moved(view.find_spec(contestant_digest(runs[0].run)), runs):
        return runs
    # A push may give each metric a run of its own. A failure has none, and counts if it is as late.
    metrics: dict[str, list[StoredManifest]] = {}
    for held in runs:
        metrics.setdefault(metric_key(shown_measurement(held.run)), []).append(held)
    failures = metrics.pop("none", [])
    kept = [held for each in metrics.values() for held in latest_push(each)]
    since = min((observed(held)[0] for held in kept), default=None)
    return kept + [held for held in failures if since is None or observed(held)[0] >= since]


def _place_in_time(view: Snapshot, runs: list[StoredManifest]) -> tuple[object, ...]:
    """Return a key that sorts revisions by age. Measuring a commit again does not make it newer."""
    if names_a_commit(view.find_spec(contestant_digest(runs[0].run))):
        return min((*committed(held), held.manifest.digest) for held in runs)
    return _recency(runs)


def _of_latest_commits(view: Snapshot, runs: list[StoredManifest]) -> list[StoredManifest]:
    """Return the runs without those of workloads that only older commits of their name have.

    Otherwise an old result would stand in for a benchmark that the latest commit did not run.
    """
    commits: dict[str, dict[str, list[StoredManifest]]] = {}
    for held in runs:
        software = view.find_spec(contestant_digest(held.run))
        if isinstance(software, Candidate) and names_a_commit(software):
            named = commits.setdefault(software.name, {})
            named.setdefault(str(revision_of(software)), []).append(held)
    stale = set()
    for named in commits.values():
        latest = max(named.values(), key=lambda each: _place_in_time(view, each))
        current = {
            _exact_conditions(held.run)
            for held in latest
            if not corrections_of(view, held.manifest.digest)
        }
        for each in named.values():
            stale |= {held.number for held in each if _exact_conditions(held.run) not in current}
    return [held for held in runs if held.number not in stale]


def _by_row(
    baseline: _SideRuns | None, candidate: _SideRuns | None
) -> Iterator[tuple[_SideRuns | None, _SideRuns | None]]:
    """Yield the two sides, or several pairs if each is a file's rows for different benchmarks.

    Those rows have one name, but values far apart. Their median would hide a change in the smaller.
    """
    if not (baseline and candidate and 1 < len(baseline.runs) == len(candidate.runs)):
        yield baseline, candidate
        return
    old, new = (sorted(side.runs, key=observed) for side in (baseline, candidate))
    is_one_file = len({held.label.original for held in new}) == 1 and new[0].label.original
    parts = namesakes(old) if is_one_file else []
    if len(parts) < 2:
        yield baseline, candidate
        return
    for rows in parts:
        yield (
            baseline._replace(runs=[old[n] for n in rows]),
            candidate._replace(runs=[new[n] for n in rows]),
        )


def _exact_conditions(run: Run) -> object:
    """Return a key that is equal for runs of one group, ignoring a benchmark run's metric."""
    return tuple(shared_inputs(run)) if isinstance(run, BenchmarkRun) else standing_of(run).group


def _recency(runs: list[StoredManifest]) -> tuple[object, ...]:
    """Return a key that sorts lists of runs by their newest run.

    Where the files gave no time, the position in the log decides.
    """
    return max(
        (instant_order(h.run.observed_at), h.holdings[0].entry, h.manifest.digest) for h in runs
    )


def _higher_is_better(run: Run) -> bool:
    if isinstance(run, BenchmarkRun):
        primary = shown_measurement(run)
        return bool(primary and unit_direction(primary.unit) == HIGHER)
    return serving_direction(serving_objectives(run)[0].metric) == HIGHER


def _verdict(old: Side, new: Side, *, higher: bool) -> tuple[str, float | None]:
    """Return the verdict on two measured sides, and the speedup."""
    assert old.value is not None
    assert new.value is not None
    speedup = ratio(new.value, old.value) if higher else ratio(old.value, new.value)
    if not (old.interval and new.interval):
        return TOO_FEW, speedup
    if old.interval[0] <= new.interval[1] and new.interval[0] <= old.interval[1]:
        return WITHIN_NOISE, speedup
    return FASTER if (new.value > old.value) == higher else SLOWER, speedup


def _natural_order(pair: Pair) -> tuple[object, ...]:
    """Return a key that sorts pairs by name, with numbers in numeric order."""
    side = pair.candidate or pair.baseline
    name = f"{pair.operation} {pair.workload} {pair.hardware} {side and side.name}"
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), side and side.runs
