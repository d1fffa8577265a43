"""Import pyperf's JSON, which pyperformance writes too. All of a benchmark's values are one run."""

import re
from collections import ChainMap
from collections.abc import Iterator
from typing import Any

import msgspec

from ...errors import InputError
from ...manifests.drafts import non_empty
from ..items import Item
from .result_file import ResultFile, Trial
from .units import Unit
from .values import as_name, commit_identity, parse

_UNITS = {"second": Unit("s"), "byte": Unit("bytes")}
# What `pyperf timeit` and `pyperf command` call every benchmark, unless they are given a name.
_DEFAULT_NAMES = ("timeit", "command")
_STATEMENTS = ("timeit_stmt", "timeit_setup", "timeit_teardown", "command")


class _Run(msgspec.Struct):
    metadata: dict[str, Any] = {}
    # A calibration run has neither. Older files call the values samples.
    values: list[float] = []
    samples: list[float] = []


class _Benchmark(msgspec.Struct):
    runs: list[_Run]
    metadata: dict[str, Any] = {}
    common_metadata: dict[str, Any] = {}


class _Metadata(msgspec.Struct):
    name: str
    unit: str = "second"
    date: str | None = None
    cpu_model_name: str | None = None
    platform: str = ""
    python_implementation: str | None = None
    python_version: str = ""
    python_config_args: str = ""
    commit_id: str | None = None
    performance_version: str | None = None


def recognises(value: dict[str, Any]) -> bool:
    """Whether the object is pyperf's output."""
    match value:
        case {"version": _, "benchmarks": [{"runs": _}, *_]}:
            return True
    return False


def read(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    """Yield the items of one run per benchmark."""
    shared = parse(value.get("metadata") or {}, dict[str, Any])
    benchmarks = parse(value.get("benchmarks"), list[Any])
    rows = ((row, f"benchmarks[{n}]") for n, row in enumerate(benchmarks))
    return file.read_trials(rows, lambda row: _trial(file, shared, parse(row, _Benchmark)))


def _trial(file: ResultFile, shared: dict[str, Any], benchmark: _Benchmark) -> Trial | None:
    """Return the trial for one benchmark, or None if it was only calibrated."""
    runs = [run for run in benchmark.runs if run.values or run.samples]
    if not runs:
        file.count_notice("benchmarks without values, which are left out")
        return None
    levels = ChainMap(runs[0].metadata, benchmark.metadata, benchmark.common_metadata, shared)
    keys = (*_Metadata.__struct_fields__, *_STATEMENTS)
    facts = {key: levels[key] for key in keys if key in levels}
    for key in keys:
        if key != "date" and any(
            run.metadata.get(key, facts.get(key)) != facts.get(key) for run in runs
        ):
            raise InputError(f"its runs differ in {key}, and so are of different benchmarks")
    metadata = parse(facts, _Metadata)
    statements = _STATEMENTS if metadata.name in _DEFAULT_NAMES else ()
    libraries = {}
    if metadata.performance_version and metadata.commit_id and metadata.python_implementation:
        # pyperformance built this commit of Python, so Python is the candidate.
        candidate = metadata.python_implementation
    else:
        candidate = "project"
        version = re.split(r" \(| revision", metadata.python_version)[0]
        libraries["python"] = f"{metadata.python_implementation or ''} {version}".strip()
    if "--with-pydebug" in metadata.python_config_args:
        libraries["python_build"] = "debug"
    unit = _UNITS.get(metadata.unit) or file.free_unit(metadata.unit)
    return Trial(
        task=file.task(metadata.name),
        candidate=file.unnamed_candidate(candidate),
        protocol=file.protocol("pyperf", None, "harness_reported", "mean"),
        parameters={
            key: as_name(file.without_secrets(str(facts[key])))
            for key in statements
            if key in facts
        },
        identity=commit_identity(metadata.commit_id),
        hardware=non_empty(product=metadata.cpu_model_name),
        software=non_empty(
            operatingSystem=metadata.platform.partition("-")[0], libraries=non_empty(**libraries)
        ),
        measured=unit.sampled([v for run in runs for v in run.values or run.samples], "mean"),
        observed=metadata.date,
    )
