"""Which runs may be compared, and whether and by what numbers a run ranks among them.

A group's id depends on the run alone, so a run ranks at once. KernelIndex's comparison key names
the same group, but needs its workload, and for serving its model.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from msgspec import UNSET

from ..canonical import digest_of, digest_of_texts, encode_struct, format_digest
from ..manifests.benchmarks import BenchmarkRun, ExecutionEnvironment
from ..manifests.fields import Measurement, Strict
from ..manifests.kinds import WORKLOAD_KINDS, Run
from ..manifests.serving import ModelRevision, ServingRun, ServingWorkload
from ..manifests.workloads import Workload

# A manifest's spec by digest, or None where it is not held.
FindSpec = Callable[[str], Strict | None]

INTERVAL_LOW, INTERVAL_HIGH = "ci95_low", "ci95_high"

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


class Primary(msgspec.Struct, frozen=True, gc=False):
    """The one measurement that a benchmark run is ranked by."""

    metric: str
    statistic: str
    unit: str
    value: float
    interval: tuple[float, float] | None = None


def primary_measurement(run: BenchmarkRun) -> Primary | None:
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


def metric_key(primary: Primary | None) -> str:
    return f"{primary.metric}:{primary.statistic}:{primary.unit}" if primary else "none"


def benchmark_group(run: BenchmarkRun, primary: Primary | None) -> bytes:
    return _benchmark_group(
        run.workload_digest, run.protocol_digest, run.environment_digest, metric_key(primary)
    )


@functools.lru_cache(maxsize=32768)
def _benchmark_group(workload: str, protocol: str, environment: str, metric: str) -> bytes:
    parts = {"workload": workload, "protocol": protocol, "environment": environment}
    return digest_of_texts({"kind": "BenchmarkRun", "metric": metric, **parts})


def serving_group(run: ServingRun) -> bytes:
    return digest_of_texts({"kind": "ServingRun", **serving_conditions(run)})


def serving_conditions(run: ServingRun) -> dict[str, str]:
    return {"harnessKey": _harness_key(run), **_serving_parts(run)}


def hardware_of(run: Run, find: FindSpec) -> str | None:
    if isinstance(run, ServingRun):
        count = run.topology.accelerators_per_node * run.topology.node_count
        return f"{count}× {run.topology.accelerator_model}"
    environment = find(run.environment_digest)
    return environment.hardware.product if isinstance(environment, ExecutionEnvironment) else None


def contestant_digest(run: Run) -> str:
    """What a run measures: an implementation, or for serving a configuration."""
    return run.implementation_digest if isinstance(run, BenchmarkRun) else run.configuration_digest


def shared_inputs(run: Run) -> list[str]:
    """The digests of the manifests that all runs of a group name."""
    if isinstance(run, BenchmarkRun):
        return [run.workload_digest, run.protocol_digest, run.environment_digest]
    return [run.workload_digest, run.model_digest]


def comparison_key(run: Run, find: FindSpec) -> bytes | None:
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
    return digest_of_texts(
        {
            "tokenizer": None if tokenizer is UNSET else tokenizer,
            "protocolKey": f"{_harness_key(run)}/{streaming}/{workload.load_generation}",
            **_serving_parts(run),
        }
    )


class WorkloadKeyParts(NamedTuple):
    """All that a comparison key takes from the workload."""

    operation: str
    correctness: str


def workload_key_parts(workload: Workload) -> WorkloadKeyParts:
    correctness = _correctness_digest(encode_struct(workload.correctness))
    return WorkloadKeyParts(workload.operation_spec_digest, correctness)


@functools.lru_cache(maxsize=1024)
def _correctness_digest(text: bytes) -> str:
    """Most workloads share theirs with many."""
    return format_digest(digest_of({"correctness": msgspec.json.decode(text)}))


def benchmark_key(run: BenchmarkRun, workload: WorkloadKeyParts) -> bytes:
    return digest_of_texts(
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
