"""Ranks implementations: in one group by the median of their runs, or over all shapes."""

import functools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ..canonical import format_digest, parse_digest, plain_number
from ..errors import InputError, RefError, quoted
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import split_unit
from ..manifests.kinds import RUN_KINDS, Run, links
from ..manifests.software import Task, config_of
from ..policy.corrections import CORRECTION_REASONS, corrected_standing
from ..policy.facets import config_line, facets_of
from ..policy.groups import HIGHER, contestant_digest, metric_key, shown_measurement
from ..policy.ranks import Contender, benchmark_tiers, without_intervals
from ..policy.statistics import Estimate, geometric_mean, ranking_estimate, ratio
from ..results import ImplementationRank, LogResult, Overall, OverallRank
from . import refs
from .context import linked, spec_of
from .filters import parse_query
from .listings import select_groups
from .matches import Match, filters_on_groups, matches_in
from .pushes import is_dirty
from .ranking import Ranking
from .snapshot import Snapshot, StoredManifest


@dataclass
class _Repeats:
    """One implementation's runs in one group, without those that a correction removes.

    Its estimates are of costs, not of values.
    """

    name: str
    eligible: list[Estimate] = field(default_factory=list)
    failed: int = 0
    # A cost times this is a value.
    sign: int = 1
    # Whether the query selects any of the runs. A filter only hides rows, and changes no rank.
    is_shown: bool = False
    # For each log's number, the estimate of each run that it holds, or None for one that failed.
    by_log: dict[int, list[Estimate | None]] = field(default_factory=dict)

    @functools.cached_property
    def estimate(self) -> Estimate:
        return ranking_estimate(self.eligible)

    def disagreeing(self, view: Snapshot) -> tuple[LogResult, ...]:
        """Return what each log says, if they disagree.

        Anyone can log runs of another's implementation, and so move its median or make it fail.
        """
        if len(self.by_log) < 2:
            return ()
        passed = {log: list(filter(None, runs)) for log, runs in self.by_log.items()}
        estimates = {log: ranking_estimate(runs) for log, runs in passed.items() if runs}
        failures = {len(passed[log]) < len(runs) for log, runs in self.by_log.items()}
        tolerance = float(view.policy.settings.tolerance) / 100
        if len(failures) == 1 and not _are_apart(estimates.values(), tolerance):
            return ()
        return tuple(
            LogResult(
                origin=view.logs[log].key.name,
                value=plain_number(self.sign * estimates[log].value) if passed[log] else None,
                runs=len(passed[log]),
                failed=len(self.by_log[log]) - len(passed[log]),
            )
            for log in view.log_order
            if log in self.by_log
        )


def _are_apart(estimates: Collection[Estimate], tolerance: float) -> bool:
    """Whether one of these costs is worse than another by more than a share of it, and than noise.

    Overlapping intervals at most double the share, since each log states its own intervals.
    """
    if not estimates:
        return False
    best, worst = (pick(estimates, key=lambda each: each.value) for pick in (min, max))
    overlap = best.interval and worst.interval and worst.interval[0] <= best.interval[1]
    return worst.value - best.value > abs(best.value) * tolerance * (2 if overlap else 1)


def contestant_name(view: Snapshot, held: StoredManifest) -> str:
    """Return the name to show for what a run measures, or else the start of its digest."""
    assert isinstance(held.manifest.spec, RUN_KINDS)
    digest = contestant_digest(held.manifest.spec)
    if found := view.find(digest):
        settings = config_line(config_of(found.manifest.spec))
        return f"{found.label.title} · {settings}" if settings else found.label.title
    page = held.label.page
    return (page and page.implementation) or digest[:19]


def code_key(view: Snapshot, held: StoredManifest) -> str:
    """Return a key that only runs of the same code share: its digest, and perhaps more after it.

    A commit does not identify an uncommitted tree, so each imported file counts as its own state.
    """
    digest = contestant_digest(held.run)
    software = view.find_spec(digest) if held.label.original else None
    return f"{digest} {held.label.original}" if is_dirty(software) else digest


def _digest_in(key: str) -> str:
    return key.partition(" ")[0]


def _repeats(view: Snapshot, match: Match, *, failures: bool = False) -> dict[str, _Repeats]:
    """Return all runs of a group, matching or not, by the `code_key` of their implementation.

    With `failures`, the runs of the same setting that have no measurement are among them.
    """
    found: dict[str, _Repeats] = {}
    ranking = match.ranking
    groups = [ranking.group, ranking.failure_group if failures else None]
    for held in (view.held(n) for group in filter(None, groups) for n in view.members(group)):
        run = held.run
        standing = corrected_standing(view, held.manifest.digest, run)
        if ranking.is_beyond_floor(held.number):
            standing = ranking.standing(held)
        primary = shown_measurement(run)
        if CORRECTION_REASONS.intersection(standing.reasons):
            continue
        key, name = code_key(view, held), contestant_name(view, held)
        if key != _digest_in(key):
            name += f" (uncommitted, {run.observed_at[:19]}Z)"
        implementation = found.setdefault(key, _Repeats(name))
        implementation.is_shown = (
            implementation.is_shown or match.keep is None or match.keep(held.number)
        )
        estimate = None if standing.reasons else Estimate(standing.costs[0], standing.interval)
        for holding in held.holdings:
            implementation.by_log.setdefault(holding.log, []).append(estimate)
        if estimate is None:
            implementation.failed += 1
        elif primary is None:
            raise InputError("this group has several objectives", hint="use `kistore serving`")
        else:
            implementation.eligible.append(estimate)
            if standing.costs[0] != primary.value:
                implementation.sign = HIGHER
    return found


def _ranks(view: Snapshot, estimates: dict[str, Estimate]) -> dict[str, int]:
    """Return the rank of each estimate, best first.

    The rule is the one for runs, so overlapping intervals share a place unless ties are off.
    """
    order = sorted(estimates, key=lambda key: (estimates[key].value, key))
    rows = (Contender((estimates[k].value,), estimates[k].interval, n) for n, k in enumerate(order))
    tiers = benchmark_tiers(without_intervals(rows) if view.policy.settings.ties_off else rows)
    return {order[each.ident]: tier.rank or 0 for tier in tiers for each in tier.members}


def rank_implementations(
    view: Snapshot, match: Match, *, failures: bool = False
) -> Iterator[ImplementationRank]:
    """Yield a row for each implementation in a group, best first and unranked ones last."""
    repeats = _repeats(view, match, failures=failures)
    setting = match.ranking.setting
    estimates = {key: each.estimate for key, each in repeats.items() if each.eligible}
    ranks = _ranks(view, estimates)
    primary = shown_measurement(match.ranking.sample)
    for key in (*ranks, *sorted(repeats.keys() - ranks)):
        implementation, estimate = repeats[key], estimates.get(key)
        if not implementation.is_shown:
            continue
        values = sorted(
            plain_number(implementation.sign * each.value) for each in implementation.eligible
        )
        ends = (
            sorted(implementation.sign * end for end in estimate.interval or ()) if estimate else []
        )
        yield ImplementationRank(
            group=format_digest(match.ranking.group),
            operation=setting.operation,
            workload=setting.workload,
            hardware=setting.hardware,
            implementation=implementation.name,
            digest=_digest_in(key),
            rank=ranks.get(key),
            value=implementation.sign * estimate.value if estimate else None,
            unit=split_unit(primary.unit)[0] if primary else None,
            interval=(ends[0], ends[1]) if ends else None,
            runs=len(values),
            failed=implementation.failed,
            minimum=values[0] if values else None,
            maximum=values[-1] if values else None,
            spread=(ratio(values[-1] - values[0], abs(estimate.value)) or 0) if estimate else None,
            disagreeing=implementation.disagreeing(view),
        )


def all_shapes_of(view: Snapshot, query: str) -> Iterator[Match]:
    """Return the groups that `rank --all-shapes` covers for a reference or a query.

    A run or group stands for all shapes of its operation, in its protocol and environment.
    """
    try:
        run = Ranking(view, refs.resolve_group(view, query)).sample
    except RefError:
        return _shapes_of_query(view, query)
    operation = _operation(view, run)
    if not (operation and isinstance(run, BenchmarkRun)):
        raise RefError("only a benchmark run whose workload is held has other shapes")
    shared = (parse_digest(each) for each in (run.protocol_digest, run.environment_digest))
    groups = set.intersection(*(set(view.groups_naming(each)) for each in shared))
    rankings = (Ranking(view, group) for group in sorted(groups))
    return (Match(r) for r in rankings if _operation(view, r.sample) == operation)


def _shapes_of_query(view: Snapshot, query: str) -> Iterator[Match]:
    """Yield the groups for a query, including those in which it selects no run.

    Only filters on groups choose the shapes. A filter on runs could otherwise hide a failure, or a
    shape that an implementation lacks.
    """
    shown = {match.ranking.group: match for match in select_groups(view, query)}
    tables = {_table_of(view, match.ranking.sample) for match in shown.values()}
    for match in matches_in(view, filters_on_groups(view, parse_query(query))):
        if _table_of(view, match.ranking.sample) in tables:
            yield shown.get(match.ranking.group) or Match(match.ranking, lambda _: False)


def _table_of(view: Snapshot, run: Run) -> tuple[str, str, str] | None:
    """Return the operation, protocol and environment that the shapes of one table share."""
    if isinstance(run, BenchmarkRun) and (operation := _operation(view, run)):
        return operation, run.protocol_digest, run.environment_digest
    return None


def _operation(view: Snapshot, run: Run) -> str | None:
    """Return a key for what a run computes: its task's name, or its operation's digest."""
    task = spec_of(linked(view, run, "workload"))
    if isinstance(task, Task):
        return f"task {task.name}"
    return links(task)[0].digest if task and isinstance(run, BenchmarkRun) else None


def rank_overall(view: Snapshot, matches: Iterable[Match], baseline: str) -> list[Overall]:
    """Return a table for each operation, protocol, environment and metric with the baseline.

    It raises `RefError` if the baseline ranks in none of the groups.
    """
    tables: dict[tuple[str, ...], list[Match]] = {}
    for match in matches:
        if key := _table_of(view, match.ranking.sample):
            tables.setdefault(key, []).append(match)
    found = []
    names: set[str] = set()
    for groups in tables.values():
        shapes = [(match, _repeats(view, match)) for match in groups]
        names.update(e.name for _, repeats in shapes for e in repeats.values() if e.eligible)
        for metric in dict.fromkeys(map(_metric, groups)):
            if metric != "none" and (table := _overall(view, shapes, metric, baseline)):
                found.append(table)
    if not found:
        raise RefError(
            f"no implementation named {quoted(baseline)} ranks in these groups",
            candidates=sorted(names)[:20],
        )
    return found


def _metric(match: Match) -> str:
    return metric_key(shown_measurement(match.ranking.sample))


def _overall(
    view: Snapshot, groups: Sequence[tuple[Match, dict[str, _Repeats]]], metric: str, name: str
) -> Overall | None:
    """Return the table for one metric, or None if the baseline `name` ranks on no shape."""
    # A run that failed usually has no measurement, and so is in a group whose metric is `none`.
    related = [repeats for match, repeats in groups if _metric(match) in (metric, "none")]
    measured = [(match, repeats) for match, repeats in groups if _metric(match) == metric]
    names = {key: each.name for repeats in related for key, each in repeats.items()}
    baseline = _find_baseline(view, names, name)
    shapes = [r for _, r in measured if baseline in r and r[baseline].eligible] if baseline else []
    if not (baseline and shapes):
        return None
    speedups: dict[str, list[Estimate]] = {key: [] for key in names}
    for shape in shapes:
        for key, each in shape.items():
            if speedup := _speedup(shape[baseline], each):
                speedups[key].append(speedup)
    failed = Counter(key for repeats in related for key, each in repeats.items() if each.failed)
    disputed = _disputed_shapes(view, [e for e in groups if _metric(e[0]) in (metric, "none")])
    shown = {key for repeats in related for key, each in repeats.items() if each.is_shown}
    overall = {key: _combined(each) for key, each in speedups.items() if each}
    complete = (k for k in overall if len(speedups[k]) == len(shapes) and not failed[k])
    ranks = _ranks(view, {key: _as_cost(overall[key]) for key in complete})
    rest = sorted(names.keys() - ranks, key=lambda key: (-len(speedups[key]), key))
    setting = measured[0][0].ranking.setting
    return Overall(
        operation=setting.operation,
        protocol=setting.protocol,
        hardware=setting.hardware,
        metric=metric,
        baseline=names[baseline],
        shapes=len(shapes),
        without_baseline=len(measured) - len(shapes),
        implementations=tuple(
            OverallRank(
                implementation=names[key],
                digest=_digest_in(key),
                rank=ranks.get(key),
                speedup=overall[key].value if key in overall else None,
                interval=overall[key].interval if key in overall else None,
                shapes=len(speedups[key]),
                failed=failed[key],
                disputed=disputed[key],
                lowest=min((each.value for each in speedups[key]), default=None),
                highest=max((each.value for each in speedups[key]), default=None),
            )
            for key in (*ranks, *rest)
            if key in shown
        ),
    )


def _disputed_shapes(
    view: Snapshot, groups: Iterable[tuple[Match, dict[str, _Repeats]]]
) -> Counter[str]:
    """Count, for each implementation, the workloads on which the logs with its runs disagree.

    A failure without a measurement is in a group of its own, so a workload's groups are joined.
    """
    joined: dict[tuple[str, str], _Repeats] = {}
    for match, repeats in groups:
        for key, each in repeats.items():
            shape = joined.setdefault((key, match.ranking.sample.workload_digest), _Repeats(""))
            for log, runs in each.by_log.items():
                shape.by_log.setdefault(log, []).extend(runs)
    return Counter(key for (key, _), shape in joined.items() if shape.disagreeing(view))


def _find_baseline(view: Snapshot, names: dict[str, str], wanted: str) -> str | None:
    """Return the digest among `names` that `wanted` refers to, or None. Raise if several fit.

    It may be a name, a project, a revision or the start of a digest.
    """

    def is_called(digest: str) -> bool:
        held = view.find(_digest_in(digest))
        word = wanted.lower()
        facets = facets_of(held.manifest.spec, held.label) if held else []
        called = (value for facet, value in facets if facet in ("impl", "project", "revision"))
        by_digest = len(word) >= 4 and digest[7:].startswith(word.removeprefix("sha256:"))
        return by_digest or word in (names[digest].lower(), *called)

    found = list(filter(is_called, names))
    if len(found) > 1:
        raise RefError(
            f"the baseline {quoted(wanted)} is ambiguous",
            hint="name one by the start of its digest",
            candidates=[f"{digest}  {names[digest]}" for digest in found[:10]],
        )
    return found[0] if found else None


def _speedup(baseline: _Repeats, repeats: _Repeats) -> Estimate | None:
    """Return the speedup over the baseline on one shape, or None if there is none to compute."""
    if not repeats.eligible:
        return None
    base, ours = baseline.estimate.value, repeats.estimate

    def against_base(cost: float) -> float | None:
        return ratio(-cost, -base) if repeats.sign == HIGHER else ratio(base, cost)

    value = against_base(ours.value)
    ends = list(filter(None, map(against_base, ours.interval or ())))
    return Estimate(value, (ends[1], ends[0]) if len(ends) == 2 else None) if value else None


def _combined(speedups: list[Estimate]) -> Estimate:
    """Return the geometric mean of speedups, with an interval only if each of them has one."""
    value = geometric_mean([each.value for each in speedups])
    intervals = [each.interval for each in speedups]
    if not all(intervals):
        return Estimate(value, None)
    lows, highs = zip(*filter(None, intervals), strict=True)
    return Estimate(value, (geometric_mean(lows), geometric_mean(highs)))


def _as_cost(speedup: Estimate) -> Estimate:
    """Return a speedup negated, since ranks put the lowest first."""
    return Estimate(
        -speedup.value, speedup.interval and (-speedup.interval[1], -speedup.interval[0])
    )
