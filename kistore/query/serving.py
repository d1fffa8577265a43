"""Serving runs under an objective and constraints, or on their Pareto frontier."""

import operator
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
from .listings import rows_of, selected
from .search import Match, matches_in
from .snapshot import Snapshot, linked, spec_of

NOT_REPORTED, NOT_MET, WRONG_UNIT = "METRIC_NOT_REPORTED", "CONSTRAINT_NOT_MET", "UNIT_MISMATCH"

_MOST_CONSTRAINTS = 64
_METRIC = r"([a-z][a-z0-9_]*)(?:[.:]([a-z][a-z0-9_]*))?"
_OPERATORS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}


class Objective(NamedTuple):
    metric: str
    statistic: str | None


class Constraint(NamedTuple):
    metric: str
    statistic: str
    relation: str
    bound: float


def parse_objective(text: str) -> Objective:
    match = re.fullmatch(_METRIC, text.strip().lower())
    if match is None or match[1] not in SERVING_DIRECTIONS:
        raise InputError(
            f"{quoted(text)} is no objective", hint=did_you_mean(text, SERVING_DIRECTIONS)
        )
    return Objective(match[1], match[2])


def parse_constraint(text: str) -> Constraint:
    number = r"(-?[0-9]+(?:\.[0-9]*)?(?:e[-+]?[0-9]{1,2})?)"
    match = re.fullmatch(rf"{_METRIC}\s*([<>]=?)\s*{number}", text.strip().lower())
    if match is None:
        hint = "write 'ttft_ms<=450' or 'ttft_ms.p50<=200', in quotes, and without a unit"
        raise InputError(f"{quoted(text)} is no constraint", hint=hint)
    if match[1] not in SERVING_DIRECTIONS:
        raise InputError(
            f"unknown metric {quoted(match[1])}", hint=did_you_mean(match[1], SERVING_DIRECTIONS)
        )
    return Constraint(match[1], match[2] or "p99", match[3], float(match[4]))


def list_serving(
    view: Snapshot, ref: str, objective: str | None, where: Sequence[str]
) -> list[Run]:
    goal = None if objective is None else parse_objective(objective)
    if len(where) > _MOST_CONSTRAINTS:
        raise InputError(f"there may be at most {_MOST_CONSTRAINTS} constraints")
    constraints = list(map(parse_constraint, where))
    matches = selected(view, ref) if ref else matches_in(view, [])
    return [row for match in matches for row in _rows(view, match, goal, constraints)]


def _rows(
    view: Snapshot, match: Match, objective: Objective | None, constraints: Sequence[Constraint]
) -> Iterator[Run]:
    """Ranks and the frontier are among the runs that were selected and meet the constraints."""
    if not isinstance(match.ranking.sample, ServingRun):
        return
    feasible, left_out = list[tuple[Run, ServingRun]](), []
    for row in rows_of(match):
        run = view.find_spec(row.digest)
        assert isinstance(run, ServingRun)
        reasons = [*(row.reasons or ()), *(_unmet(view, run, each) for each in constraints)]
        if any(_in_another_unit(each.metric, each.unit) for each in serving_objectives(run)):
            reasons.append(WRONG_UNIT)
        if objective and (chosen := _chosen(run, objective)):
            value, how = plain_number(chosen.value), chosen.statistic
            row = replace(row, metric=chosen.metric, statistic=how, value=value, unit=chosen.unit)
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
    """As `ttft_ms` in seconds, which would pass for a thousand times better."""
    return metric.endswith("_ms") and unit in ("ns", "us", "s")


def _places(costs: list[tuple[float, ...]]) -> dict[int, tuple[int | None, bool | None]]:
    rows = sorted((Contender(each, None, n) for n, each in enumerate(costs)), key=lambda c: c.costs)
    return {
        m.ident: (tier.rank, tier.frontier) for tier in serving_tiers(rows) for m in tier.members
    }


def _chosen(run: ServingRun, objective: Objective) -> Measurement | None:
    metric, statistic = objective
    found = [m for m in run.measurements if m.metric == metric and statistic in (None, m.statistic)]
    if len(statistics := dict.fromkeys(each.statistic for each in found)) > 1:
        hint = f"name one: {', '.join(f'{metric}.{each}' for each in statistics)}"
        raise InputError(f"{metric} is reported as several statistics", hint=hint)
    return found[0] if found else None


def _unmet(view: Snapshot, run: ServingRun, wanted: Constraint) -> str | None:
    if measured := _chosen(run, Objective(wanted.metric, wanted.statistic)):
        return None if _OPERATORS[wanted.relation](measured.value, wanted.bound) else NOT_MET
    workload = spec_of(linked(view, run, "workload"))
    for bound in (workload.slo or ()) if isinstance(workload, ServingWorkload) else ():
        if _in_another_unit(bound.metric, bound.unit):
            continue
        if (bound.metric, bound.statistic, "<") == (*wanted[:2], wanted.relation[0]):
            strict = wanted.relation == "<" and bound.operator == "<="
            if bound.value < wanted.bound if strict else bound.value <= wanted.bound:
                return None
    return NOT_REPORTED
