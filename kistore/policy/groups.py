"""Decides which group a run belongs to, whether it may rank there, and by what numbers.

A group's id depends on the run alone, so a run ranks as soon as it is added. KernelIndex's
comparison key names the same group, but needs the run's workload, and for serving its model.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from msgspec import UNSET

from ..canonical import digest_of, digest_of_flat_object, encode_struct, format_digest, plain_number
from ..manifests.benchmarks import BenchmarkRun, ExecutionEnvironment
from ..manifests.fields import Measurement, Strict, split_unit
from ..manifests.kinds import WORKLOAD_KINDS, Run
from ..manifests.serving import ModelRevision, ServingRun, ServingWorkload
from ..manifests.workloads import Workload
from . import RULES_1, RULES_2

# Returns the spec of the manifest with a digest, or None if it is not held.
FindSpec = Callable[[str], Strict | None]

INTERVAL_LOW, INTERVAL_HIGH = "ci95_low", "ci95_high"

# A value times its direction is a cost, and a lower cost is always better.
LOWER, HIGHER = 1, -1
DIRECTIONS = {"lower": LOWER, "higher": HIGHER}

# What became of a benchmark run. The numbers are part of the store's format.
PASSED, WRONG, FAILED = OUTCOMES = range(3)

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
# The digests of a benchmark run's workload, protocol and environment.
Setting = tuple[str, str, str]


class Primary(msgspec.Struct, frozen=True, gc=False):
    """The one measurement that a benchmark run is ranked by."""

    metric: str
    statistic: str
    unit: str
    value: float
    interval: tuple[float, float] | None = None


class Standing(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A run's group, and either the costs by which it ranks or the reasons why it cannot.

    An eligible run has `costs` and no `reasons`. A benchmark run has one cost, and an `interval` of
    costs if it may tie by overlap. A serving run has one cost per objective.
    """

    group: bytes
    reasons: tuple[str, ...] = ()
    costs: tuple[float, ...] = ()
    interval: Interval | None = None


class WorkloadKeyParts(NamedTuple):
    """The two digests that a comparison key takes from the workload."""

    operation: str
    correctness: str


def standing_of(run: Run, rules: str = RULES_2) -> Standing:
    """Return a run's standing as far as the run alone decides it, which is before corrections."""
    return (
        _benchmark_standing(run, rules) if isinstance(run, BenchmarkRun) else _serving_standing(run)
    )


def _benchmark_standing(run: BenchmarkRun, rules: str) -> Standing:
    primary = primary_measurement(run)
    group = _benchmark_group(run, primary)
    reasons = () if run.status == "passed" else (f"STATUS_{run.status.upper()}",)
    if primary is None:
        return Standing(group, (*reasons, "MISSING_PRIMARY_METRIC"))
    direction = (evident_direction if rules == RULES_1 else unit_direction)(primary.unit)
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


def _serving_standing(run: ServingRun) -> Standing:
    objectives = serving_objectives(run)
    reasons = [] if run.status == "valid" else [f"STATUS_{run.status.upper()}"]
    if not objectives:
        reasons.append("UNKNOWN_DIRECTION")
    if any(each.value <= 0 and each.metric in _SERVING_TIMES for each in objectives):
        reasons.append("NON_POSITIVE_VALUE")
    if reasons:
        return Standing(_serving_group(run), tuple(reasons))
    costs = tuple(SERVING_DIRECTIONS[each.metric] * each.value for each in objectives)
    return Standing(_serving_group(run), (), costs)


def credible_interval(primary: Primary) -> Interval | None:
    """Return a measurement's interval if it may be used for ties, or else None.

    It must contain the value, and reach no further to the better side than a factor of two.
    Otherwise a slow run could claim a huge interval and share first place.
    """
    if primary.interval is None:
        return None
    low, high = primary.interval
    value = primary.value
    is_modest = high <= 2 * value if unit_direction(primary.unit) == HIGHER else value / 2 <= low
    return primary.interval if is_modest and low <= value <= high else None


@functools.lru_cache(maxsize=256)
def unit_direction(unit: str) -> int | None:
    """Return LOWER or HIGHER, whichever is better in this unit, or None if that is unknown."""
    return evident_direction(unit) or DIRECTIONS.get(split_unit(unit)[1] or "")


def evident_direction(unit: str) -> int | None:
    """Return the direction of a unit that need not state one. Rules 1 know no other."""
    return HIGHER if unit.endswith("_s") else _UNIT_DIRECTIONS.get(unit)


def direction_of(run: Run, measured: Primary) -> int | None:
    """Return LOWER or HIGHER, whichever is better for a measurement of this run, or None."""
    if isinstance(run, BenchmarkRun):
        return unit_direction(measured.unit)
    return serving_direction(measured.metric)


def has_raw_evidence(run: Run) -> bool:
    """Whether a run is a benchmark run that names its raw samples or logs."""
    if not isinstance(run, BenchmarkRun):
        return False
    timing, evidence = run.timing, run.evidence
    return bool(
        (timing and timing.raw_samples) or (evidence and (evidence.raw_samples or evidence.logs))
    )


def outcome_of(run: BenchmarkRun) -> int:
    """Return PASSED, WRONG if the run's output was incorrect, or FAILED for any other status."""
    if run.status == "passed":
        return PASSED
    return WRONG if run.status.startswith("incorrect") else FAILED


def setting_of(run: BenchmarkRun) -> Setting:
    """Return what a run's group has in common with the groups of the same runs' other metrics."""
    return run.workload_digest, run.protocol_digest, run.environment_digest


def unmeasured_group(run: BenchmarkRun) -> bytes:
    """Return the id of the group for runs in this one's setting that have no measurement."""
    return _benchmark_group(run, None)


def serving_direction(metric: str) -> int | None:
    """Return LOWER or HIGHER, whichever is better for this metric, or None if that is unknown."""
    return SERVING_DIRECTIONS.get(metric)


def primary_measurement(run: BenchmarkRun) -> Primary | None:
    """Return a run's latency if it has a timing, or else its first measurement, or else None."""
    if run.timing is not UNSET:
        statistic, latency = run.timing.primary_statistic, run.timing.latency_ns
        use_mean = latency.median is UNSET or (statistic == "mean" and latency.mean is not UNSET)
        value = latency.mean if use_mean else latency.median
        assert value is not UNSET, "validation demands a mean or a median"
        return Primary("latency", statistic, "ns", value, latency.confidence95 or None)
    if run.measurements:
        first = run.measurements[0]
        ends = {
            each.statistic: each.value
            for each in reversed(run.measurements)
            if (each.metric, each.unit) == (first.metric, first.unit)
        }
        has_interval = INTERVAL_LOW in ends and INTERVAL_HIGH in ends
        interval = (ends[INTERVAL_LOW], ends[INTERVAL_HIGH]) if has_interval else None
        return Primary(first.metric, first.statistic, first.unit, first.value, interval)
    return None


def serving_objectives(run: ServingRun) -> list[Measurement]:
    """Return the measurements whose direction is known, in an order that a whole group shares."""
    # Going in reverse lets the first of a repeated measurement win.
    known = {
        (each.metric, each.statistic): each
        for each in reversed(run.measurements)
        if each.metric in SERVING_DIRECTIONS
    }
    return [known[key] for key in sorted(known)]


def shown_measurement(run: Run) -> Primary | None:
    """Return the one measurement that sums up a run, or None if there is none.

    A serving run has one only if it has exactly one objective.
    """
    if isinstance(run, BenchmarkRun):
        return primary_measurement(run)
    match serving_objectives(run):
        case [only]:
            return Primary(only.metric, only.statistic, only.unit, only.value)
    return None


def further_metrics(run: Run) -> dict[str, float]:
    """Return the first value of each metric of a benchmark run but the one that it ranks by."""
    if not isinstance(run, BenchmarkRun):
        return {}
    found = dict((run.source_native and run.source_native.metrics) or {})
    if run.measurements:
        primary = primary_measurement(run)
        assert primary is not None
        others = (each for each in reversed(run.measurements) if each.metric != primary.metric)
        found |= {each.metric: each.value for each in others}
    return {name: plain_number(found[name]) for name in sorted(found)}


def contradictions_in(run: Run) -> list[str]:
    """Return warnings about contradictions in a run that the rules settle without refusing it."""
    if not isinstance(run, BenchmarkRun) or run.timing is UNSET:
        return []
    primary = primary_measurement(run)
    assert primary is not None
    warnings = []
    if primary.interval and not credible_interval(primary):
        warnings.append(
            "its interval is ignored: it excludes the value, or reaches below half of it"
        )
    latency = run.timing.latency_ns
    if {"mean": latency.mean, "median": latency.median}.get(primary.statistic, UNSET) is UNSET:
        used = "mean" if latency.median is UNSET else "median"
        warnings.append(
            f"it is ranked by its {used}, though it names {primary.statistic} as primary"
        )
    return warnings


def metric_key(primary: Primary | None) -> str:
    """Return `metric:statistic:unit`, or `none` for a run without a measurement."""
    return f"{primary.metric}:{primary.statistic}:{primary.unit}" if primary else "none"


def _benchmark_group(run: BenchmarkRun, primary: Primary | None) -> bytes:
    """Return the id of a benchmark run's group."""
    return _benchmark_group_id(
        run.workload_digest, run.protocol_digest, run.environment_digest, metric_key(primary)
    )


@functools.lru_cache(maxsize=32768)
def _benchmark_group_id(workload: str, protocol: str, environment: str, metric: str) -> bytes:
    """Return a group id from its parts. It is cached, since many runs share one group."""
    parts = {"workload": workload, "protocol": protocol, "environment": environment}
    return digest_of_flat_object({"kind": "BenchmarkRun", "metric": metric, **parts})


def _serving_group(run: ServingRun) -> bytes:
    """Return the id of a serving run's group."""
    return digest_of_flat_object({"kind": "ServingRun", **serving_conditions(run)})


def serving_conditions(run: ServingRun) -> dict[str, str]:
    """Return the values on which serving runs must agree to be in one group."""
    return {"harnessKey": _harness_key(run), **_serving_parts(run)}


def hardware_of(run: Run, find: FindSpec) -> str | None:
    """Return the name of a run's hardware, or None if its environment is not held."""
    if isinstance(run, ServingRun):
        count = run.topology.accelerators_per_node * run.topology.node_count
        return f"{count}× {run.topology.accelerator_model}"
    environment = find(run.environment_digest)
    return environment.hardware.product if isinstance(environment, ExecutionEnvironment) else None


def contestant_digest(run: Run) -> str:
    """Return the digest of what a run measures: its implementation or serving configuration."""
    return run.implementation_digest if isinstance(run, BenchmarkRun) else run.configuration_digest


def shared_inputs(run: Run) -> list[str]:
    """Return the digests of the manifests that every run in this run's group names."""
    if isinstance(run, BenchmarkRun):
        return [run.workload_digest, run.protocol_digest, run.environment_digest]
    return [run.workload_digest, run.model_digest]


def comparison_key(run: Run, find: FindSpec) -> bytes | None:
    """Return KernelIndex's key for a run's group, or None if its workload or model is not held."""
    workload = find(run.workload_digest)
    if isinstance(run, BenchmarkRun):
        if not isinstance(workload, WORKLOAD_KINDS):
            return None
        return benchmark_key(run, workload_key_parts(workload))
    model = find(run.model_digest)
    if not (isinstance(workload, ServingWorkload) and isinstance(model, ModelRevision)):
        return None
    streaming = "streaming" if workload.streaming else "non_streaming"
    tokenizer = UNSET if model.tokenizer is UNSET else model.tokenizer.name
    return digest_of_flat_object(
        {
            "tokenizer": None if tokenizer is UNSET else tokenizer,
            "protocolKey": f"{_harness_key(run)}/{streaming}/{workload.load_generation}",
            **_serving_parts(run),
        }
    )


def workload_key_parts(workload: Workload) -> WorkloadKeyParts:
    """Return the digests of a workload's operation and of its correctness policy."""
    correctness = _correctness_digest(encode_struct(workload.correctness))
    return WorkloadKeyParts(workload.operation_spec_digest, correctness)


@functools.lru_cache(maxsize=1024)
def _correctness_digest(text: bytes) -> str:
    """Return the digest of a correctness policy. It is cached, since many workloads share one."""
    return format_digest(digest_of({"correctness": msgspec.json.decode(text)}))


def benchmark_key(run: BenchmarkRun, workload: WorkloadKeyParts) -> bytes:
    """Return KernelIndex's comparison key for a benchmark run."""
    return digest_of_flat_object(
        {
            "v": 1,
            "operation": workload.operation,
            "workload": run.workload_digest,
            "protocol": run.protocol_digest,
            "environment": run.environment_digest,
            "correctness": workload.correctness,
            "metric": metric_key(primary_measurement(run)),
        }
    )


def _harness_key(run: ServingRun) -> str:
    return f"{run.harness.name}/{run.harness.version}/{run.placement or 'unspecified'}"


def _serving_parts(run: ServingRun) -> dict[str, str]:
    """Return the values that a serving run's group id and its comparison key both contain."""
    topology = run.topology
    topology_parts = (
        topology.accelerator_vendor or "unknown",
        topology.accelerator_model,
        f"{topology.accelerators_per_node}x{topology.node_count}",
        "unspecified" if topology.interconnect is UNSET else topology.interconnect,
    )
    metrics = {f"{each.metric}·{each.statistic}" for each in run.measurements}
    return {
        "modelDigest": run.model_digest,
        "workloadDigest": run.workload_digest,
        "topologyKey": "/".join(topology_parts),
        "qualityPolicy": run.quality_policy,
        "metricSetKey": ",".join(sorted(metrics)),
    }
