"""Import NVBench's JSON, in its layouts of mid-2021, of late 2021, and of today."""

import math
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import msgspec

from ...errors import InputError
from ...manifests.drafts import non_empty
from ...policy.statistics import mean_interval
from ..items import Item
from ..runs import Measured, finite_number
from .result_file import ResultFile, Trial
from .values import as_parameter, parse

# Older layouts name a summary by its title instead of its tag.
_TAGS_OF_TITLES = {
    "Average GPU Time (Cold)": "nv/cold/time/gpu/mean",
    "GPU Relative Standard Deviation (Cold)": "nv/cold/time/gpu/stdev/relative",
    "Number of Samples (Cold)": "nv/cold/sample_size",
    "Average GPU Time (Batch)": "nv/batch/time/gpu/mean",
    "Number of Samples (Batch)": "nv/batch/sample_size",
}
# NVBench's kinds of measurement, and the clock of each. A state is ranked by the first kind that it
# has, and each kind is a separate protocol.
_TIMERS = {"cold": "gpu", "batch": "gpu", "cpu_only": "cpu"}

# The layout of late 2021 has objects keyed by name where the other layouts have lists.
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
    """Whether the object is NVBench's output."""
    return "devices" in value and "benchmarks" in value


def read(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    """Yield the items of one run per state of each benchmark."""
    parsed = parse(value, _File)
    rows = (
        ((each.name, state), f"{each.name}, state {n}")
        for each in parsed.benchmarks
        for n, state in enumerate(
            each.states.values() if isinstance(each.states, dict) else each.states or ()
        )
    )
    devices: _Devices = {each.id: each for each in reversed(parsed.devices or ())}
    return file.read_trials(
        rows, lambda row: _trial(file, parsed.meta, devices, row[0], parse(row[1], _State))
    )


def _trial(
    file: ResultFile, meta: _Meta, devices: _Devices, name: str, state: _State
) -> Trial | None:
    """Return the trial for one state, or None if it was skipped or not timed and did not crash."""
    crashed = state.is_skipped and state.skip_reason.startswith("Unexpected error")
    values = {} if state.is_skipped else _summaries(state.summaries)
    means = {kind: values.get(f"nv/{kind}/time/{on}/mean") for kind, on in _TIMERS.items()}
    kind = next((kind for kind, mean in means.items() if mean is not None), "cold")
    if means[kind] is None and not crashed:
        file.count_notice("states that were skipped or not timed, and are left out")
        return None
    device = devices.get(state.device)
    if device is None and state.device is not None:
        raise InputError(f"the file does not describe device {state.device}")
    version = meta.version.get("nvbench", {}).get("string")
    program = PurePath(meta.argv[0]).name if meta.argv else None
    trial = Trial(
        task=file.task(name),
        candidate=file.program(program or "nvbench"),
        protocol=file.protocol("NVBench", version, f"{kind}_{_TIMERS[kind]}", "mean"),
        parameters={
            key: as_parameter(axis.get("value")) for key, axis in _by_name(state.axis_values)
        },
        hardware=_hardware(device) if device else {},
    )
    if crashed:
        trial.status = "runtime_error"
        trial.log = state.skip_reason
        return trial
    mean = finite_number(means[kind], "the mean")
    count = int(finite_number(values.get(f"nv/{kind}/sample_size", 0), "the count"))
    noise = values.get(f"nv/{kind}/time/{_TIMERS[kind]}/stdev/relative", math.inf)
    interval = mean_interval(mean, noise * mean, count) if 0 <= noise < 1e6 else None
    trial.measured = Measured("s", "mean", {"mean": mean}, count or None, interval)
    if kind == "cold" and (batch := means["batch"]):
        trial.other_measurements = [
            {"metric": "batch_latency", "unit": "ns", "statistic": "mean", "value": batch * 1e9}
        ]
    return trial


def _hardware(device: _Device) -> dict[str, Any]:
    known = {
        "vendor": "nvidia",
        "product": device.name,
        "architecture": f"sm_{device.sm_version // 10}",
    }
    return known | non_empty(memoryBytes=device.global_memory_size)


def _by_name(items: _Named) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each item with its name, whichever layout the file has."""
    if isinstance(items, dict):
        return iter(items.items())
    return ((str(each.get("tag") or each.get("name")), each) for each in items or ())


def _summaries(summaries: _Named) -> dict[str, float]:
    """Return the numbers of a state's summaries by tag."""
    found = {}
    for name, summary in _by_name(summaries):
        tag = _TAGS_OF_TITLES.get(name, name)
        if tag.startswith("nv/"):
            listed = parse(summary.get("data") or summary.get("values") or [], list[dict[str, Any]])
            cell = dict(_by_name(listed)).get("value") or summary.get("value")
            number = as_parameter(cell.get("value")) if isinstance(cell, dict) else None
            if isinstance(number, int | float):
                found[tag] = number
    return found
