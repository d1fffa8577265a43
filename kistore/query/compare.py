"""Compares runs against a baseline run, or two implementations shape by shape, for `compare`."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress

from ..canonical import format_digest, parse_digest, plain_number
from ..errors import InputError, NotComparableError, RefError, quoted
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.kinds import IMPLEMENTATION_KINDS, RUN_KINDS, Run
from ..manifests.serving import ServingConfiguration
from ..phrases import did_you_mean
from ..policy.corrections import CORRECTION_REASONS, corrected_standing
from ..policy.groups import (
    HIGHER,
    contestant_digest,
    credible_interval,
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
from .facts import conditions_of, differences_between
from .filters import parse_query
from .implementations import contestant_name
from .matches import matches_in
from .order import padded_numbers
from .pairing import SideRuns, pair_by_shape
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
        runs = [SideRuns([each]) for each in sides if isinstance(each, StoredManifest)]
        if len(runs) == len(sides):
            baseline, *others = runs if len(runs) > 1 else (self._leader(runs[0]), runs[0])
            pairs = [self._pair(baseline, each) for each in others]
        elif len(sides) == 2:
            old, new = ([side] if isinstance(side, StoredManifest) else side for side in sides)
            latest_only = self._threshold is not None
            found = pair_by_shape(self._view, old, new, self._allowed, latest_only=latest_only)
            pairs = sorted((self._pair(*each) for each in found), key=_natural_order)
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

    def _leader(self, side: SideRuns) -> SideRuns:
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
                return SideRuns([leader])
        raise NotComparableError("no baseline: no other run of its group ranks")

    def _pair(self, baseline: SideRuns | None, candidate: SideRuns | None) -> Pair:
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

    def _side(self, side: SideRuns) -> Side:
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
            runs=side.digests,
            measured=len(estimates),
            earlier=side.earlier,
            value=value,
            unit=unit,
            interval=interval,
            reasons=tuple(dict.fromkeys(reasons)) or None,
        )

    def _differences(self, baseline: SideRuns, candidate: SideRuns) -> tuple[Difference, ...]:
        """Return the conditions in which two sides differ. A missing metric is not a difference."""
        old, new = (conditions_of(self._view, each.spec) for each in (baseline, candidate))
        if "none" in (old["metric"], new["metric"]):
            old["metric"] = new["metric"]
        return differences_between(old, new)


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
    return padded_numbers(name), side and side.runs
