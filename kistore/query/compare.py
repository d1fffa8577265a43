"""`compare`: runs against a baseline, or two implementations shape by shape."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..canonical import format_digest, parse_digest, plain_number
from ..errors import InputError, NotComparableError, RefError, quoted
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import instant_order
from ..manifests.kinds import IMPLEMENTATION_KINDS, RUN_KINDS, Run
from ..manifests.serving import ServingConfiguration
from ..manifests.software import Candidate
from ..phrases import did_you_mean
from ..policy.corrections import CORRECTION_REASONS, corrected_standing
from ..policy.groups import (
    HIGHER,
    contestant_digest,
    credible_interval,
    headline,
    metric_key,
    serving_direction,
    serving_objectives,
    shared_inputs,
    standing_of,
    unit_direction,
)
from ..policy.statistics import Estimate, geometric_mean, of_repeats, ratio
from ..results import Comparison, Difference, Pair, Side
from ..storage.manifests import referrers
from ..storage.standings import groups_naming
from . import refs
from .facts import conditions_of
from .filters import parse_query
from .implementations import contestant_name
from .ranking import Ranking, plain_interval
from .search import emptied_by, explain, matches_in
from .snapshot import Snapshot, StoredManifest, setting_of

FASTER, SLOWER, WITHIN_NOISE, TOO_FEW = (
    "faster",
    "slower",
    "within noise",
    "too few samples to tell",
)
FAILED, NO_BASELINE, NOT_RUN, NOT_COMPARABLE = "failed", "no baseline", "not run", "not comparable"
WITHDRAWN = "withdrawn"

LOOSENINGS = {
    "software": ("environment.software.", "environment.imageDigest", "protocol.harness.version"),
    "settings": ("environment.settings.",),
    "hardware": ("environment.hardware.",),
    "protocol": ("protocol.",),
}
_UNPAIRED = (NO_BASELINE, NOT_RUN, NOT_COMPARABLE, WITHDRAWN)
_MOST_RUNS = 8


class Entrant(NamedTuple):
    """The runs on one side of a pair, and how many of earlier revisions were left out."""

    runs: list[StoredManifest]
    earlier: int = 0

    @property
    def spec(self) -> Run:
        return self.runs[0].run


def apart(
    baseline: list[StoredManifest], candidate: list[StoredManifest]
) -> tuple[list[StoredManifest], list[StoredManifest]]:
    """A run that both sides select stays with the narrower one."""
    narrow, wide = sorted((baseline, candidate), key=len)
    taken = {held.number for held in narrow}
    if not (rest := [held for held in wide if held.number not in taken]):
        raise NotComparableError("no baseline: both sides name the same runs")
    return (narrow, rest) if narrow is baseline else (rest, narrow)


def settings(entrant: Entrant) -> dict[object, Entrant]:
    """By exact conditions. Other code is no repeat, so only the latest revision in each counts."""
    found: dict[object, dict[str, list[StoredManifest]]] = {}
    for held in entrant.runs:
        run = held.run
        revisions = found.setdefault(exact_conditions(run), {})
        revisions.setdefault(contestant_digest(run), []).append(held)
    newest = {key: max(revisions.values(), key=latest) for key, revisions in found.items()}
    return {
        key: Entrant(runs, sum(map(len, found[key].values())) - len(runs))
        for key, runs in newest.items()
    }


def exact_conditions(run: Run) -> object:
    return tuple(shared_inputs(run)) if isinstance(run, BenchmarkRun) else standing_of(run).group


def latest(runs: list[StoredManifest]) -> tuple[object, ...]:
    """Where files give no time, the place in the log decides."""
    return max(
        (instant_order(h.run.observed_at), h.holdings[0].entry, h.manifest.digest) for h in runs
    )


class Comparer:
    def __init__(self, view: Snapshot, allowed: Collection[str], threshold: float | None) -> None:
        for name in allowed:
            if name not in LOOSENINGS:
                raise InputError(
                    f"{quoted(name)} cannot differ", hint=did_you_mean(name, LOOSENINGS)
                )
        if threshold is not None and not 0 <= threshold < 1e6:
            raise InputError("the threshold must be a percentage of at least 0")
        self._view, self._threshold = view, threshold
        self._allowed = tuple(start for name in allowed for start in LOOSENINGS[name])

    def compare(self, named: Sequence[str]) -> Comparison:
        if not 1 <= len(named) <= _MOST_RUNS:
            raise InputError(f"name one to {_MOST_RUNS} runs, or two implementations")
        sides = [
            self._resolve(ref, is_baseline=not n and len(named) > 1) for n, ref in enumerate(named)
        ]
        runs = [Entrant([each]) for each in sides if isinstance(each, StoredManifest)]
        if len(runs) == len(sides):
            baseline, *others = runs if len(runs) > 1 else (self._leader(runs[0]), runs[0])
            pairs = [self._pair(baseline, each) for each in others]
        elif len(sides) == 2:
            pairs = list(
                self._by_shape(*([s] if isinstance(s, StoredManifest) else s for s in sides))
            )
        else:
            raise InputError("implementations are compared two at a time: BASELINE CANDIDATE")
        unpaired = sum(each.verdict in _UNPAIRED for each in pairs)
        by_shape, metrics = len(runs) < len(sides), {each.metric for each in pairs} - {None}
        # Ratios of times and of sizes have no common mean.
        metric = min(
            filter(None, metrics), key=lambda name: (name != "latency", name), default=None
        )
        speedups = [each.speedup or 0 for each in pairs if each.metric in (metric, None)]
        lenient = by_shape and self._threshold is None
        return Comparison(
            pairs=tuple(pairs),
            comparable=unpaired < len(pairs) if lenient else bool(pairs) and not unpaired,
            looser=any(each.differences and each.verdict != NOT_COMPARABLE for each in pairs),
            threshold=self._threshold,
            regressions=sum(each.regression for each in pairs),
            metric=metric,
            speedup=geometric_mean(speedups) if by_shape and pairs and all(speedups) else None,
        )

    def _resolve(self, ref: str, *, is_baseline: bool) -> StoredManifest | list[StoredManifest]:
        try:
            return self._find(ref)
        except RefError as error:
            if is_baseline and not error.candidates:
                raise NotComparableError(f"no baseline: {error.reason}", hint=error.hint) from None
            raise

    def _find(self, ref: str) -> StoredManifest | list[StoredManifest]:
        """A run; or the runs of an implementation, or those that a query selects."""
        view, kinds = self._view, (*IMPLEMENTATION_KINDS, ServingConfiguration)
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
            raise RefError(explain(view, filters, emptied_by(view, filters))) from None
        digest = format_digest(found.manifest.digest)
        held = (each for each in map(view.held, referrers(view.tables, digest)))
        runs = [
            h
            for h in held
            if isinstance(s := h.manifest.spec, RUN_KINDS) and contestant_digest(s) == digest
        ]
        if not runs:
            raise RefError(f"{quoted(ref)} has no runs")
        return runs

    def _leader(self, entrant: Entrant) -> Entrant:
        """The first run of its group, or the next if it is that itself."""
        view, run, groups = self._view, entrant.spec, {standing_of(entrant.spec).group}
        self._side(entrant)  # refuses a run with several objectives
        if isinstance(run, BenchmarkRun) and headline(run) is None:
            # A run that failed has no metric, and so is in another group than its rivals.
            shared = (set(groups_naming(view.tables, parse_digest(d))) for d in shared_inputs(run))
            groups = set.intersection(*shared)
        for group in sorted(groups):
            row = Ranking(view, group).leader(but=entrant.runs[0].number)
            if row and (leader := view.find(row.digest)):
                return Entrant([leader])
        raise NotComparableError("no baseline: no other run of its group ranks")

    def _by_shape(
        self, baseline: list[StoredManifest], candidate: list[StoredManifest]
    ) -> Iterator[Pair]:
        ours, theirs = map(self._shapes, apart(baseline, candidate))
        alone: tuple[list[Entrant], list[Entrant]] = [], []
        pairs: list[Pair] = []
        for key in ours.keys() | theirs.keys():
            left, right = ours.get(key, {}), theirs.get(key, {})
            if len(left) == len(right) == 1:
                pairs += self._by_setting(*left.values(), *right.values())
                continue
            # Each side has several implementations here, so like is held against like.
            for name in left.keys() | right.keys():
                if name in left and name in right:
                    pairs += self._by_setting(left[name], right[name])
                else:
                    alone[name in right].extend(settings(left.get(name) or right[name]).values())
        strangers = {each.spec.workload_digest: each for each in alone[0]}
        for each in alone[1]:
            other = strangers.get(each.spec.workload_digest)
            if other and self._conditions(other.spec) != self._conditions(each.spec):
                pairs.append(self._pair(other, each))
            else:
                pairs.append(self._pair(None, each))
        shown = {each.baseline.runs for each in pairs if each.baseline}
        pairs += (
            p
            for each in alone[0]
            if (p := self._pair(each, None)).baseline and p.baseline.runs not in shown
        )
        return iter(sorted(pairs, key=_natural_order))

    def _shapes(self, runs: list[StoredManifest]) -> dict[object, dict[str, Entrant]]:
        found: dict[object, dict[str, Entrant]] = {}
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
                shape.setdefault(name, Entrant([])).runs.append(held)
        return found

    def _conditions(self, run: Run) -> object:
        """All that must agree, but for the metric: a run that failed may have none."""
        if not (self._allowed and isinstance(run, BenchmarkRun)):
            return exact_conditions(run)
        facts = conditions_of(self._view, run).items()
        return frozenset(
            f for f in facts if f[0] != "metric" and not f[0].startswith(self._allowed)
        )

    def _by_setting(self, baseline: Entrant, candidate: Entrant) -> Iterator[Pair]:
        """No median spans groups. A looser pair is made only where there is no exact one."""
        olds = settings(baseline)
        for setting, new in settings(candidate).items():
            old = olds.get(setting) or max(olds.values(), key=lambda each: latest(each.runs))
            yield from self._by_metric(old, new)

    def _by_metric(self, baseline: Entrant, candidate: Entrant) -> Iterator[Pair]:
        def metric(held: StoredManifest) -> str:
            return metric_key(headline(held.run))

        metrics = sorted(set(map(metric, baseline.runs + candidate.runs)) - {"none"}) or ["none"]
        for wanted in metrics:
            sides = (
                [h for h in e.runs if metric(h) in (wanted, "none")] for e in (baseline, candidate)
            )
            ordered = (sorted(runs, key=lambda held: metric(held) == "none") for runs in sides)
            entrants = zip(ordered, (baseline, candidate), strict=True)
            yield self._pair(*(e._replace(runs=runs) if runs else None for runs, e in entrants))

    def _pair(self, baseline: Entrant | None, candidate: Entrant | None) -> Pair:
        old, new = (self._side(each) if each else None for each in (baseline, candidate))
        differences = self._differences(baseline, candidate) if baseline and candidate else ()
        change, speedup, is_worse = None, None, False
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
            share, is_worse = ratio(abs(loss), abs(old.value)), loss > 0
            change = math.copysign(share, loss) if share else None if loss else 0.0
        regression = self._threshold is not None and (
            verdict == FAILED
            or (
                verdict in (SLOWER, TOO_FEW)
                and is_worse
                and (change is None or round(change * 100, 9) > self._threshold)
            )
        )
        entrant = candidate or baseline
        assert entrant is not None
        setting = setting_of(self._view, entrant.spec)
        primaries = (headline(each.spec) for each in (candidate, baseline) if each)
        return Pair(
            operation=setting.operation,
            workload=setting.workload,
            hardware=setting.hardware,
            metric=next((each.metric for each in primaries if each), None),
            baseline=old,
            candidate=new,
            verdict=verdict,
            speedup=speedup,
            change=change,
            regression=regression,
            differences=differences,
        )

    def _side(self, entrant: Entrant) -> Side:
        estimates, reasons, unit = [], list[str](), None
        for held in entrant.runs:
            run = held.run
            standing, primary = (
                corrected_standing(self._view, held.manifest.digest, run),
                headline(run),
            )
            reasons += standing.reasons
            if primary and not standing.reasons:
                interval = plain_interval(credible_interval(primary))
                estimates.append(Estimate(plain_number(primary.value), interval))
                unit = primary.unit
            elif not standing.reasons:
                raise InputError("these runs have several objectives", hint="use `kistore serving`")
        value, interval = of_repeats(estimates) if estimates else (None, None)
        return Side(
            name=contestant_name(self._view, entrant.runs[0]),
            runs=tuple(sorted(format_digest(each.manifest.digest) for each in entrant.runs)),
            measured=len(estimates),
            earlier=entrant.earlier,
            value=value,
            unit=unit,
            interval=interval,
            reasons=tuple(dict.fromkeys(reasons)) or None,
        )

    def _differences(self, baseline: Entrant, candidate: Entrant) -> tuple[Difference, ...]:
        old, new = (conditions_of(self._view, each.spec) for each in (baseline, candidate))
        if "none" in (old["metric"], new["metric"]):
            old["metric"] = new["metric"]
        return tuple(
            Difference(field=name, baseline=old.get(name), candidate=new.get(name))
            for name in old | new
            if old.get(name) != new.get(name)
        )


def _higher_is_better(run: Run) -> bool:
    if isinstance(run, BenchmarkRun):
        primary = headline(run)
        return bool(primary and unit_direction(primary.unit) == HIGHER)
    return serving_direction(serving_objectives(run)[0].metric) == HIGHER


def _verdict(old: Side, new: Side, *, higher: bool) -> tuple[str, float | None]:
    assert old.value is not None
    assert new.value is not None
    speedup = ratio(new.value, old.value) if higher else ratio(old.value, new.value)
    if not (old.interval and new.interval):
        return TOO_FEW, speedup
    if old.interval[0] <= new.interval[1] and new.interval[0] <= old.interval[1]:
        return WITHIN_NOISE, speedup
    return FASTER if (new.value > old.value) == higher else SLOWER, speedup


def _natural_order(pair: Pair) -> tuple[object, ...]:
    side = pair.candidate or pair.baseline
    name = f"{pair.operation} {pair.workload} {pair.hardware} {side and side.name}"
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), side and side.runs
