"""Whether a run ranks, and by what numbers, as far as the run alone decides it."""

import msgspec
from msgspec import UNSET

from ..manifests.benchmarks import BenchmarkRun
from ..manifests.common import Measurement
from ..manifests.kinds import Run
from ..manifests.serving import ServingRun
from .groups import Primary, benchmark_group, primary_measurement, serving_group

# A value times its direction is a cost, and a lower cost is always better.
LOWER, HIGHER = 1, -1

_TIME_UNITS = ("ns", "us", "ms", "s")
_UNIT_DIRECTIONS = {
    **dict.fromkeys(_TIME_UNITS, LOWER),
    **dict.fromkeys(("bytes", "kb", "mb", "gb", "kib", "mib", "gib", "cycles", "joules"), LOWER),
    **dict.fromkeys(("flops", "gflops", "tflops", "pflops", "tops", "gbps", "rps", "tps"), HIGHER),
}
_SERVING_TIMES = ("ttft_ms", "tpot_ms", "itl_ms", "e2e_latency_ms")
SERVING_DIRECTIONS = {
    **dict.fromkeys(_SERVING_TIMES, LOWER),
    "error_rate": LOWER,
    "request_throughput_rps": HIGHER,
    "output_token_throughput_tps": HIGHER,
    "token_throughput_tps": HIGHER,
    "goodput": HIGHER,
}

Interval = tuple[float, float]


class Standing(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A run's place in its group, as far as the run alone decides it.

    An eligible run has `costs` and no `reasons`. A benchmark run has one cost, and an `interval`
    of costs if it may tie by overlap. A serving run has one cost per objective.
    """

    group: bytes
    reasons: tuple[str, ...] = ()
    costs: tuple[float, ...] = ()
    interval: Interval | None = None


def standing_of(run: Run) -> Standing:
    return _benchmark_standing(run) if isinstance(run, BenchmarkRun) else _serving_standing(run)


def unit_direction(unit: str) -> int | None:
    return HIGHER if unit.endswith("_s") else _UNIT_DIRECTIONS.get(unit)


def serving_direction(metric: str) -> int | None:
    return SERVING_DIRECTIONS.get(metric)


def serving_objectives(run: ServingRun) -> list[Measurement]:
    """The measurements of known direction, in an order that all runs of a group share."""
    # Reversed, so that the first of a repeated measurement wins.
    known = {
        (each.metric, each.statistic): each
        for each in reversed(run.measurements)
        if each.metric in SERVING_DIRECTIONS
    }
    return [known[key] for key in sorted(known)]


def headline(run: Run) -> Primary | None:
    """A serving run has a single value only if it has a single objective."""
    if isinstance(run, BenchmarkRun):
        return primary_measurement(run)
    match serving_objectives(run):
        case [only]:
            return Primary(only.metric, only.statistic, only.unit, only.value)
    return None


def doubts_about(run: Run) -> list[str]:
    """Where a run contradicts itself, in ways that the rules settle without refusing it."""
    if not isinstance(run, BenchmarkRun) or run.timing is UNSET:
        return []
    primary, doubts = primary_measurement(run), []
    assert primary is not None
    if primary.interval and not credible_interval(primary):
        doubts.append("its interval is ignored: it excludes the value, or reaches below half of it")
    latency = run.timing.latency_ns
    if {"mean": latency.mean, "median": latency.median}.get(primary.statistic, UNSET) is UNSET:
        used = "mean" if latency.median is UNSET else "median"
        doubts.append(f"it is ranked by its {used}, though it names {primary.statistic} as primary")
    return doubts


def _benchmark_standing(run: BenchmarkRun) -> Standing:
    primary = primary_measurement(run)
    group = benchmark_group(run, primary)
    reasons = () if run.status == "passed" else (f"STATUS_{run.status.upper()}",)
    if primary is None:
        return Standing(group, (*reasons, "MISSING_PRIMARY_METRIC"))
    direction = unit_direction(primary.unit)
    if direction is None:
        return Standing(group, (*reasons, "UNKNOWN_DIRECTION"))
    if primary.value <= 0 and primary.unit in _TIME_UNITS:
        return Standing(group, (*reasons, "NON_POSITIVE_VALUE"))
    if reasons:
        return Standing(group, reasons)
    interval = credible_interval(primary) if run.source_native is UNSET else None
    if interval and direction == HIGHER:
        interval = -interval[1], -interval[0]
    return Standing(group, (), (direction * primary.value,), interval)


def credible_interval(primary: Primary) -> Interval | None:
    """Without this test, a slow run could claim a huge interval and share first place."""
    if primary.interval is None:
        return None
    (low, high), value = primary.interval, primary.value
    modest = high <= 2 * value if unit_direction(primary.unit) == HIGHER else value / 2 <= low
    return primary.interval if modest and low <= value <= high else None


def _serving_standing(run: ServingRun) -> Standing:
    objectives = serving_objectives(run)
    reasons = [] if run.status == "valid" else [f"STATUS_{run.status.upper()}"]
    if not objectives:
        reasons.append("UNKNOWN_DIRECTION")
    if any(each.value <= 0 and each.metric in _SERVING_TIMES for each in objectives):
        reasons.append("NON_POSITIVE_VALUE")
    if reasons:
        return Standing(serving_group(run), tuple(reasons))
    costs = tuple(SERVING_DIRECTIONS[each.metric] * each.value for each in objectives)
    return Standing(serving_group(run), (), costs)
