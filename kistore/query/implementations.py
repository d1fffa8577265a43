"""Ranks the implementations of one group, by the median of their runs."""

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from ..canonical import format_digest, plain_number
from ..errors import InputError
from ..manifests.fields import split_unit
from ..manifests.kinds import RUN_KINDS
from ..manifests.software import config_of
from ..policy.corrections import CORRECTION_REASONS, corrected_standing
from ..policy.facets import config_line
from ..policy.groups import HIGHER, contestant_digest, shown_measurement
from ..policy.ranks import Contender, benchmark_tiers, without_intervals
from ..policy.statistics import Estimate, ranking_estimate, ratio
from ..results import ImplementationRank, LogResult
from .matches import Match
from .pushes import is_dirty
from .snapshot import Snapshot, StoredManifest


@dataclass
class ImplementationRuns:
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


def digest_in(key: str) -> str:
    return key.partition(" ")[0]


def runs_by_implementation(
    view: Snapshot, match: Match, *, failures: bool = False
) -> dict[str, ImplementationRuns]:
    """Return all runs of a group, matching or not, by the `code_key` of their implementation.

    With `failures`, the runs of the same setting that have no measurement are among them.
    """
    found: dict[str, ImplementationRuns] = {}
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
        if key != digest_in(key):
            name += f" (uncommitted, {run.observed_at[:19]}Z)"
        implementation = found.setdefault(key, ImplementationRuns(name))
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


def ranks_of_estimates(view: Snapshot, estimates: dict[str, Estimate]) -> dict[str, int]:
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
    repeats = runs_by_implementation(view, match, failures=failures)
    setting = match.ranking.setting
    estimates = {key: each.estimate for key, each in repeats.items() if each.eligible}
    ranks = ranks_of_estimates(view, estimates)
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
            digest=digest_in(key),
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
