"""Import criterion's samples from `target/criterion`, or the estimates on its console."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from ...errors import InputError
from ...manifests.drafts import non_empty
from ..items import Item
from ..runs import NANOSECONDS, Measured, from_samples
from ..streams import ForeignError
from .documents import console_lines
from .result_file import ResultFile, Trial
from .units import read_unit
from .values import as_exact_parameter, parse

_VALUE = r"([0-9]++(?:\.[0-9]++)?) ([^\s\]%]++)"
_ESTIMATE = re.compile(rf"time:\s++\[{_VALUE} ++{_VALUE} ++{_VALUE}\]")
_WHOLE_FOLDER = "add the benchmark's folder, or all of target/criterion"


class _Benchmark(msgspec.Struct):
    group_id: str
    function_id: str | None = None
    value_str: str | None = None


class _Samples(msgspec.Struct):
    iters: list[float]
    times: list[float]


def recognises(value: dict[str, Any]) -> bool:
    """Whether the object is a benchmark's samples, its name or its estimates."""
    kinds = ({"iters", "times"}, {"group_id", "full_id"}, {"median", "median_abs_dev"})
    return any(value.keys() >= keys for keys in kinds)


def read(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    """Yield the items of the one run in this file's folder, whichever of its files this is."""
    if "iters" in value:
        yield from _read_samples(file, value)
    elif file.occurrence("samples") == 1:
        samples, value = _beside(file, "sample.json")
        yield from _read_samples(samples, value)
        yield from samples.closing_items()


def _beside(file: ResultFile, name: str) -> tuple[ResultFile, dict[str, Any]]:
    """Return another file of the same benchmark, and its object."""
    if file.path is None or not file.path.with_name(name).is_file():
        raise InputError(f"criterion's {name} is not beside this file", hint=_WHOLE_FOLDER)
    return file.other_file(file.path.with_name(name))


def _read_samples(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    def trial(samples: _Samples) -> Trial:
        benchmark = parse(_beside(file, "benchmark.json")[1], _Benchmark)
        if len(samples.iters) != len(samples.times) or not all(n > 0 for n in samples.iters):
            raise InputError("each time needs a positive count of iterations")
        found = _trial(file, benchmark, "median")
        times = [time / count for time, count in zip(samples.times, samples.iters, strict=True)]
        found.measured = from_samples(times, "ns")
        return found

    return file.read_trials([(parse(value, _Samples), 1)], trial)


def read_text(file: ResultFile) -> Iterator[Item]:
    """Yield the items of one run per estimate that the console shows."""

    def trial(row: tuple[str, re.Match[str]]) -> Trial:
        name, estimate = row
        if not name:
            raise InputError("the estimate has no name before it")
        # The console shows the slope, or else the mean, and does not say which.
        found = _trial(file, _Benchmark(*name.split("/", 2)), "estimate")
        found.parameters = {**found.parameters, **file.namesake(name)}
        # Each of the three numbers has a unit of its own.
        units = [read_unit(estimate[n]) for n in (2, 4, 6)]
        low, middle, high = (
            float(estimate[n]) * unit.scale * NANOSECONDS.get(unit.name, 1)
            for n, unit in zip((1, 3, 5), units, strict=True)
        )
        name = "ns" if units[1].name in NANOSECONDS else units[1].name
        found.measured = Measured(name, "estimate", {"estimate": middle}, interval=(low, high))
        return found

    if not (estimates := list(_estimates(file.text))):
        raise ForeignError("it has none of criterion's estimates", hint=_WHOLE_FOLDER)
    return file.read_trials(estimates, trial)


def _estimates(text: str) -> Iterator[tuple[tuple[str, re.Match[str]], int]]:
    """Yield each estimate with its name and line. A long name has the line above to itself."""
    above = ""
    for line, number in console_lines(text):
        if estimate := _ESTIMATE.search(line):
            yield (line[: estimate.start()].strip() or above, estimate), number
            above = ""
        else:
            above = line.strip() or above


def _trial(file: ResultFile, benchmark: _Benchmark, statistic: str) -> Trial:
    """Return a benchmark's trial, still without a measurement.

    A group's functions need not do the same work, so they compete only with `--name-column`.
    """
    value = benchmark.value_str and as_exact_parameter(benchmark.value_str)
    return Trial(
        task=file.task(benchmark.group_id),
        candidate=file.unnamed_candidate(),
        protocol=file.protocol("criterion", None, "harness_reported", statistic),
        parameters=non_empty(function=benchmark.function_id, value=value),
    )
