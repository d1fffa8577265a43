"""Ranks serving runs by an objective under constraints, or finds their Pareto frontier."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..canonical import plain_number
from ..errors import InputError, quoted
from ..manifests.fields import Measurement
from ..manifests.serving import ServingRun, ServingWorkload
from ..phrases import did_you_mean
from ..policy.groups import SERVING_DIRECTIONS, serving_objectives, standing_of
from ..policy.ranks import Contender, serving_tiers
from ..results import Run
from .context import linked, spec_of
from .filters import RELATIONS
from .listings import rows_of, select_groups
from .matches import Match, matches_in
from .snapshot import Snapshot

NOT_REPORTED, NOT_MET, WRONG_UNIT = "METRIC_NOT_REPORTED", "CONSTRAINT_NOT_MET", "UNIT_MISMATCH"

_MOST_CONSTRAINTS = 64
_METRIC = r"([a-z][a-z0-9_]*)(?:[.:]([a-z][a-z0-9_]*))?"


class _Objective(NamedTuple):
    """The metric to rank by. Without a `statistic`, it is the only one that a run reports."""

    metric: str
    statistic: str | None


class _Constraint(NamedTuple):
    """A bound that a run must meet, such as `ttft_ms.p99<=450`."""

    metric: str
    statistic: str | None
    relation: str
    bound: float


def _parse_objective(text: str) -> _Objective:
    """Parse `METRIC` or `METRIC.STATISTIC`."""
    match = re.fullmatch(_METRIC, text.strip().lower())
    if match is None or match[1] not in SERVING_DIRECTIONS:
        raise InputError(
            f"{quoted(text)} is not an objective", hint=did_you_mean(text, SERVING_DIRECTIONS)
        )
    return _Objective(match[1], match[2])


def _parse_constraint(text: str) -> _Constraint:
    """Parse a constraint such as `ttft_ms.p50<=200`."""
    number = r"(-?[0-9]+(?:\.[0-9]*)?(?:e[-+]?[0-9]{1,2})?)"
    match = re.fullmatch(rf"{_METRIC}\s*([<>]=?)\s*{number}", text.strip().lower())
    if match is None:
        hint = "write 'ttft_ms<=450' or 'ttft_ms.p50<=200', in quotes, and without a unit"
        raise InputError(f"{quoted(text)} is not a constraint", hint=hint)
    if match[1] not in SERVING_DIRECTIONS:
        raise InputError(
            f"unknown metric {quoted(match[1])}", hint=did_you_mean(match[1], SERVING_DIRECTIONS)
        )
    return _Constraint(match[1], match[2], match[3], float(match[4]))


def list_serving(
    view: Snapshot, ref: str, objective: str | None, where: Sequence[str]
) -> list[Run]:
    """Return the serving runs that `ref` selects, ranked group by group.

    The runs that miss a constraint in `where` follow the others of their group, with reasons.
    """
    goal = None if objective is None else _parse_objective(objective)
    if len(where) > _MOST_CONSTRAINTS:
        raise InputError(f"there may be at most {_MOST_CONSTRAINTS} constraints")
    constraints = list(map(_parse_constraint, where))
    matches = select_groups(view, ref) if ref else matches_in(view, [])
    return [row for match in matches for row in _rows(view, match, goal, constraints)]


def _rows(
    view: Snapshot, match: Match, objective: _Objective | None, constraints: Sequence[_Constraint]
) -> Iterator[Run]:
    """Yield a serving group's rows, with the runs that cannot rank last.

    Ranks and the frontier are computed among only the selected runs that meet the constraints.
    """
    if not isinstance(match.ranking.sample, ServingRun):
        return
    feasible: list[tuple[Run, ServingRun]] = []
    left_out = []
    for row in rows_of(match):
        run = view.find_spec(row.digest)
        assert isinstance(run, ServingRun)
        reasons = [*(row.reasons or ()), *(_unmet(view, run, each) for each in constraints)]
        if any(_in_another_unit(each.metric, each.unit) for each in serving_objectives(run)):
            reasons.append(WRONG_UNIT)
        if objective and (chosen := _chosen(run, objective)):
            row = replace(
                row,
                metric=chosen.metric,
                statistic=chosen.statistic,
                value=plain_number(chosen.value),
                unit=chosen.unit,
            )
        elif objective:
            row = replace(row, metric=None, statistic=None, value=None, unit=None)
            reasons.append(NOT_REPORTED)
        if found := tuple(dict.fromkeys(filter(None, reasons))):
            left_out.append(replace(row, rank=None, frontier=None, reasons=found))
        else:
            feasible.append((row, run))
    places = _places([standing_of(run).costs for _, run in feasible])
    ranks = places
    if objective:
        direction = SERVING_DIRECTIONS[objective.metric]
        ranks = _places([(direction * (row.value or 0),) for row, _ in feasible])
    for n, (rank, _) in ranks.items():
        yield replace(feasible[n][0], rank=rank, frontier=places[n][1])
    yield from left_out


def _in_another_unit(metric: str, unit: object) -> bool:
    """Whether a metric named in milliseconds is reported in another unit of time.

    `ttft_ms` in seconds would otherwise look a thousand times better than it is.
    """
    return metric.endswith("_ms") and unit in ("ns", "us", "s")


def _places(costs: list[tuple[float, ...]]) -> dict[int, tuple[int | None, bool | None]]:
    """Return the rank and frontier flag for each index of `costs`, best first."""
    rows = sorted((Contender(each, None, n) for n, each in enumerate(costs)), key=lambda c: c.costs)
    return {
        m.ident: (tier.rank, tier.frontier) for tier in serving_tiers(rows) for m in tier.members
    }


def _chosen(run: ServingRun, objective: _Objective) -> Measurement | None:
    """Return a run's measurement of an objective, or None. Raise if several statistics fit."""
    metric, statistic = objective
    found = [m for m in run.measurements if m.metric == metric and statistic in (None, m.statistic)]
    statistics = dict.fromkeys(each.statistic for each in found)
    if len(statistics) > 1:
        hint = f"name one: {', '.join(f'{metric}.{each}' for each in statistics)}"
        raise InputError(f"{metric} is reported as several statistics", hint=hint)
    return found[0] if found else None


def _default_statistic(run: ServingRun, metric: str) -> str | None:
    """Return the statistic that a constraint means if it names none, or None for the only one.

    For a time it is p99, since a mean within a bound says nothing of the slow requests.
    """
    has_p99 = any((each.metric, each.statistic) == (metric, "p99") for each in run.measurements)
    return "p99" if has_p99 or metric.endswith("_ms") else None


def _unmet(view: Snapshot, run: ServingRun, wanted: _Constraint) -> str | None:
    """Return the reason why a run does not meet a constraint, or None if it does.

    If the run did not measure it, an SLO of its workload that is at least as tight will do.
    """
    statistic = wanted.statistic or _default_statistic(run, wanted.metric)
    if measured := _chosen(run, _Objective(wanted.metric, statistic)):
        return None if RELATIONS[wanted.relation](measured.value, wanted.bound) else NOT_MET
    workload = spec_of(linked(view, run, "workload"))
    # An SLO is an upper bound, so it can only show that another upper bound is met.
    if not isinstance(workload, ServingWorkload) or wanted.relation not in ("<", "<="):
        return NOT_REPORTED
    for bound in workload.slo or ():
        if _in_another_unit(bound.metric, bound.unit):
            continue
        if (bound.metric, bound.statistic) == (wanted.metric, statistic):
            strict = wanted.relation == "<" and bound.operator == "<="
            is_met = bound.value < wanted.bound if strict else bound.value <= wanted.bound
            if is_met:
                return None
    return NOT_REPORTED
