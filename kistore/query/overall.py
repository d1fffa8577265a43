"""Ranks implementations over all shapes of an operation, by their speedup over a baseline."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ..canonical import parse_digest
from ..errors import RefError, quoted
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.kinds import Run, links
from ..manifests.software import Task
from ..policy.facets import facets_of
from ..policy.groups import HIGHER, metric_key, shown_measurement
from ..policy.statistics import Estimate, geometric_mean, ratio
from ..results import Overall, OverallRank
from . import refs
from .context import linked, spec_of
from .filters import parse_query
from .implementations import (
    ImplementationRuns,
    digest_in,
    ranks_of_estimates,
    runs_by_implementation,
)
from .listings import select_groups
from .matches import Match, filters_on_groups, matches_in
from .ranking import Ranking
from .snapshot import Snapshot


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
        shapes = [(match, runs_by_implementation(view, match)) for match in groups]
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
    view: Snapshot,
    groups: Sequence[tuple[Match, dict[str, ImplementationRuns]]],
    metric: str,
    name: str,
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
    ranks = ranks_of_estimates(view, {key: _as_cost(overall[key]) for key in complete})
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
                digest=digest_in(key),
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
    view: Snapshot, groups: Iterable[tuple[Match, dict[str, ImplementationRuns]]]
) -> Counter[str]:
    """Count, for each implementation, the workloads on which the logs with its runs disagree.

    A failure without a measurement is in a group of its own, so a workload's groups are joined.
    """
    joined: dict[tuple[str, str], ImplementationRuns] = {}
    for match, repeats in groups:
        for key, each in repeats.items():
            shape = joined.setdefault(
                (key, match.ranking.sample.workload_digest), ImplementationRuns("")
            )
            for log, runs in each.by_log.items():
                shape.by_log.setdefault(log, []).extend(runs)
    return Counter(key for (key, _), shape in joined.items() if shape.disagreeing(view))


def _find_baseline(view: Snapshot, names: dict[str, str], wanted: str) -> str | None:
    """Return the digest among `names` that `wanted` refers to, or None. Raise if several fit.

    It may be a name, a project, a revision or the start of a digest.
    """

    def is_called(digest: str) -> bool:
        held = view.find(digest_in(digest))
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


def _speedup(baseline: ImplementationRuns, repeats: ImplementationRuns) -> Estimate | None:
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
