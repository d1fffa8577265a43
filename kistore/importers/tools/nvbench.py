"""NVBench's JSON, in its layouts of mid-2021, of late 2021 and since."""

import math
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import msgspec

from ...errors import InputError
from ...manifests.drafts import present
from ...policy.statistics import mean_interval
from ..items import Item
from ..runs import Measured, finite, protocol_manifest
from .result_file import ResultFile, Trial, parse, scalar

_TAGS_OF_TITLES = {
    "Average GPU Time (Cold)": "nv/cold/time/gpu/mean",
    "GPU Relative Standard Deviation (Cold)": "nv/cold/time/gpu/stdev/relative",
    "Number of Samples (Cold)": "nv/cold/sample_size",
    "Average GPU Time (Batch)": "nv/batch/time/gpu/mean",
    "Number of Samples (Batch)": "nv/batch/sample_size",
}
# A state's run is by the first of these that it has. Each is a protocol of its own.
_TIMERS = {"cold": "gpu", "batch": "gpu", "cpu_only": "cpu"}

# Late in 2021, objects by name stood where the other layouts have lists.
_Named = list[dict[str, Any]] | dict[str, dict[str, Any]] | None


class _Device(msgspec.Struct):
    id: int
    name: str
    sm_version: int
    global_memory_size: int | None = None


_Devices = dict[int | None, _Device]


class _State(msgspec.Struct):
    device: int | None = None
    axis_values: _Named = None
    summaries: _Named = None
    is_skipped: bool = False
    skip_reason: str = ""


class _Benchmark(msgspec.Struct):
    name: str
    states: list[Any] | dict[str, Any] | None = None


class _Meta(msgspec.Struct):
    argv: list[str] = []
    version: dict[str, dict[str, Any]] = {}


class _File(msgspec.Struct):
    benchmarks: list[_Benchmark]
    devices: list[_Device] | None = None
    meta: _Meta = msgspec.field(default_factory=_Meta)


def recognises(value: dict[str, Any]) -> bool:
    return "devices" in value and "benchmarks" in value


def read(report: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    file = parse(value, _File)
    rows = (
        ((each.name, state), f"{each.name}, state {n}")
        for each in file.benchmarks
        for n, state in enumerate(
            each.states.values() if isinstance(each.states, dict) else each.states or ()
        )
    )
    devices: _Devices = {each.id: each for each in reversed(file.devices or ())}
    return report.trials(
        rows, lambda row: _trial(report, file.meta, devices, row[0], parse(row[1], _State))
    )


def _trial(
    report: ResultFile, meta: _Meta, devices: _Devices, name: str, state: _State
) -> Trial | None:
    crashed = state.is_skipped and state.skip_reason.startswith("Unexpected error")
    values = {} if state.is_skipped else _summaries(state.summaries)
    means = {kind: values.get(f"nv/{kind}/time/{on}/mean") for kind, on in _TIMERS.items()}
    kind = next((kind for kind, mean in means.items() if mean is not None), "cold")
    if means[kind] is None and not crashed:
        report.remark("states that were skipped or not timed, and are left out")
        return None
    device = devices.get(state.device)
    if device is None and state.device is not None:
        raise InputError(f"the file does not describe device {state.device}")
    version = meta.version.get("nvbench", {}).get("string")
    program = PurePath(meta.argv[0]).name if meta.argv else None
    trial = Trial(
        task=" ".join(filter(None, (report.supplied("task"), name))),
        candidate=report.supplied("candidate") or program or "nvbench",
        protocol=protocol_manifest("NVBench", version, f"{kind}_{_TIMERS[kind]}", "mean"),
        parameters={key: scalar(axis.get("value")) for key, axis in _by_name(state.axis_values)},
        hardware=_hardware(device) if device else {},
    )
    if crashed:
        trial.status, trial.log = "runtime_error", state.skip_reason
        return trial
    mean, count = (
        finite(means[kind], "the mean"),
        int(finite(values.get(f"nv/{kind}/sample_size", 0), "the count")),
    )
    noise = values.get(f"nv/{kind}/time/{_TIMERS[kind]}/stdev/relative", math.inf)
    interval = mean_interval(mean, noise * mean, count) if 0 <= noise < 1e6 else None
    trial.measured = Measured("s", "mean", {"mean": mean}, count or None, interval)
    if kind == "cold" and (batch := means["batch"]):
        trial.more = [
            {"metric": "batch_latency", "unit": "ns", "statistic": "mean", "value": batch * 1e9}
        ]
    return trial


def _hardware(device: _Device) -> dict[str, Any]:
    known = {
        "vendor": "nvidia",
        "product": device.name,
        "architecture": f"sm_{device.sm_version // 10}",
    }
    return known | present(memoryBytes=device.global_memory_size)


def _by_name(items: _Named) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(items, dict):
        return iter(items.items())
    return ((str(each.get("tag") or each.get("name")), each) for each in items or ())


def _summaries(summaries: _Named) -> dict[str, float]:
    found = {}
    for name, summary in _by_name(summaries):
        if (tag := _TAGS_OF_TITLES.get(name, name)).startswith("nv/"):
            listed = parse(summary.get("data") or summary.get("values") or [], list[dict[str, Any]])
            cell = dict(_by_name(listed)).get("value") or summary.get("value")
            if isinstance(cell, dict) and isinstance(
                number := scalar(cell.get("value")), int | float
            ):
                found[tag] = number
    return found
