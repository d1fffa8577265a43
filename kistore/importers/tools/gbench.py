"""Import Google Benchmark's JSON. A benchmark's repetitions are the samples of one run."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import msgspec

from ...errors import InputError
from ...policy.statistics import mean_interval
from ..items import Item
from ..runs import Measured, from_samples, parse_unit
from .documents import json_values
from .result_file import ResultFile, Trial
from .values import as_parameter, parse

_AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|cv|BigO|RMS)", re.S)
_SETTING = re.compile(
    r"(?:repeats|iterations|min_time|min_warmup_time):.*|(?:manual|real|process)_time"
)
# Older versions leave the backslashes of a Windows path unescaped, and print NaN as C does.
_WINDOWS_PATH = re.compile(r'("executable": ")([^"\n]*+)"')
_LONE_BACKSLASH = re.compile(r"(?<!\\)\\(?![\\/])")
_C_NON_FINITE = re.compile(r'(?<=": )-?(?:nan(?:\(ind\))?|inf)(?=\s*+[,}])')
# A counter follows the row's own fields, and may repeat the name of one, such as `threads`.
_FIRST_KEY_WINS = json.JSONDecoder(object_pairs_hook=lambda pairs: dict(reversed(pairs)))


class _Context(msgspec.Struct):
    date: str | None = None
    executable: str = "benchmark"
    num_cpus: int | None = None
    cpu_scaling_enabled: bool = False
    library_version: str | None = None
    library_build_type: str | None = None


class _Row(msgspec.Struct):
    name: str
    family_index: int | None = None
    per_family_instance_index: int | None = None
    run_name: str | None = None
    run_type: str | None = None
    aggregate_name: str | None = None
    repetitions: int | None = None
    real_time: float | None = None
    time_unit: str = "ns"
    error_occurred: bool = False
    error_message: str | None = None
    skipped: bool = False


def recognises(value: dict[str, Any]) -> bool:
    """Whether the object is Google Benchmark's output."""
    return "context" in value and "benchmarks" in value


def read_invalid(file: ResultFile) -> Iterator[Item]:
    """Yield the items of a file that is not valid JSON in the ways that Google Benchmark's are."""
    text = _WINDOWS_PATH.sub(
        lambda found: found[1] + _LONE_BACKSLASH.sub(r"\\\\", found[2]) + '"', file.text
    )
    text = _C_NON_FINITE.sub("NaN", text)
    for value, _ in json_values(text, on_log_line=lambda: None, decoder=_FIRST_KEY_WINS):
        if isinstance(value, InputError):
            raise value
        yield from read(file, value)


def read(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    """Yield the items of one run per benchmark."""
    context = parse(value.get("context", {}), _Context)
    rows = parse(value.get("benchmarks"), list[_Row])
    # Two benchmarks can have one name. Newer files tell them apart by number.
    benchmarks: dict[str, dict[object, list[_Row]]] = {}
    for row in rows:
        # Files from before `run_type` mark an aggregate only by the end of its name.
        if row.run_type is None and (match := _AGGREGATE.fullmatch(row.name)):
            row.run_name, row.aggregate_name = match[1], match[2]
        if row.aggregate_name in ("BigO", "RMS"):
            file.count_notice("rows of a fitted complexity, which are left out")
        else:
            instances = benchmarks.setdefault(row.run_name or row.name, {})
            instances.setdefault((row.family_index, row.per_family_instance_index), []).append(row)
    named_rows = (
        ((f"{name}/namesake:{n}" if n > 1 else name, each), name)
        for name, instances in benchmarks.items()
        for n, each in enumerate(instances.values(), start=1)
    )
    plain_names = Counter(map(_without_settings, benchmarks))
    return file.read_trials(named_rows, lambda each: _trial(file, context, plain_names, *each))


def _without_settings(name: str) -> tuple[object, ...]:
    """Return a key that is equal for names which give the same task and protocol."""
    family, *steps = name.split("/")
    return family, "manual_time" in steps, *(s for s in steps if not _SETTING.fullmatch(s))


def _trial(
    file: ResultFile,
    context: _Context,
    plain_names: Counter[tuple[object, ...]],
    name: str,
    rows: list[_Row],
) -> Trial | None:
    """Return the trial for all rows of one benchmark, or None if it was skipped."""
    if all(row.skipped for row in rows):
        file.count_notice("benchmarks that were skipped, and are left out")
        return None
    family, *steps = name.split("/")
    parameters: dict[str, Any] = {}
    for n, step in enumerate(step for step in steps if not _SETTING.fullmatch(step)):
        named = re.fullmatch(r"([^:]+):([^:]*)", step)
        if named and named[1] not in parameters:
            parameters[named[1]] = as_parameter(named[2])
        else:
            parameters[f"arg{n}"] = as_parameter(step)
    # A setting such as `repeats:3` is part of the task only if nothing else tells two apart.
    settings = "/".join(filter(_SETTING.fullmatch, steps))
    if settings and plain_names[_without_settings(rows[0].run_name or rows[0].name)] > 1:
        parameters["[settings]"] = settings
    timer = "manual" if "manual_time" in steps else "wall_clock"
    trial = Trial(
        task=file.task(family),
        candidate=file.program(PurePath(context.executable).name or "benchmark"),
        protocol=file.protocol("Google Benchmark", context.library_version, timer, "mean"),
        parameters=parameters,
        hardware={"formFactor": f"{context.num_cpus} CPUs"} if context.num_cpus else {},
        observed=context.date,
    )
    if context.cpu_scaling_enabled:
        trial.notes.append("CPU frequency scaling was on")
    if context.library_build_type == "debug":
        trial.software = {"libraries": {"library_build_type": "debug"}}
        trial.notes.append("the benchmark library was a debug build")
    if failed := [row for row in rows if row.error_occurred]:
        trial.status = "runtime_error"
        trial.log = failed[0].error_message
        return trial
    unit = parse_unit(rows[0].time_unit)
    if any(row.time_unit != rows[0].time_unit for row in rows):
        raise InputError("its rows have different units, and so are of different benchmarks")
    if samples := [row.real_time for row in rows if not (row.aggregate_name or row.skipped)]:
        trial.measured = from_samples(samples, unit, "mean")
        return trial
    reported = {row.aggregate_name: row.real_time for row in rows if row.real_time is not None}
    values: dict[str, float] = {
        name: reported[name] for name in ("mean", "median") if name in reported
    }
    if "mean" not in values:
        raise InputError("it has neither repetitions nor a mean")
    count = rows[0].repetitions
    deviation = reported.get("stddev")
    interval = mean_interval(values["mean"], deviation, count) if count and deviation else None
    trial.measured = Measured(unit, "mean", values, count or None, interval)
    return trial
