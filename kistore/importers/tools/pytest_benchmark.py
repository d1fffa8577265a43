"""Import pytest-benchmark's JSON. A test is a task, and the project at its commit the candidate."""

import json
from collections.abc import Container, Iterator
from typing import Any

import msgspec

from ...canonical import digest_of
from ...manifests.drafts import as_token, non_empty
from ..git import is_commit_id
from ..items import Item
from ..runs import Measured, from_samples
from .result_file import ResultFile, Trial
from .values import as_name, as_parameter, parse


class _Cpu(msgspec.Struct):
    brand_raw: str | None = None
    brand: str | None = None


class _Machine(msgspec.Struct):
    machine: str | None = None
    system: str | None = None
    python_implementation: str | None = None
    python_version: str | None = None
    cpu: _Cpu = msgspec.field(default_factory=_Cpu)


class _Commit(msgspec.Struct):
    id: str | None = None
    dirty: bool = False
    project: str | None = None
    branch: Any = None
    time: Any = None


class _File(msgspec.Struct):
    benchmarks: list[Any]
    machine_info: _Machine = msgspec.field(default_factory=_Machine)
    commit_info: _Commit = msgspec.field(default_factory=_Commit)
    datetime: str | None = None
    version: str | None = None


class _Stats(msgspec.Struct):
    median: float
    mean: float
    min: float
    max: float
    rounds: int
    data: list[float | str] | None = None


class _Row(msgspec.Struct):
    fullname: str
    stats: _Stats
    params: dict[str, Any] | None = None
    options: dict[str, Any] = {}


def recognises(value: dict[str, Any]) -> bool:
    """Whether the object is pytest-benchmark's output."""
    return "machine_info" in value and "benchmarks" in value


def read(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    """Yield the items of one run per test case."""
    parsed = parse(value, _File)
    rows = ((row, f"benchmarks[{n}]") for n, row in enumerate(parsed.benchmarks))
    return file.read_trials(rows, lambda row: _trial(file, parsed, parse(row, _Row)))


def _other_parameters(params: dict[str, Any], kept: Container[str]) -> dict[str, str]:
    """Return the parameters that are lists, mappings or long texts, each as text.

    pytest numbers such cases, as in `data0`, so their id stays the same when their data changes.
    """
    texts = {
        key: json.dumps(value, sort_keys=True)
        for key, value in params.items()
        if key not in kept and value is not None
    }
    return {key: as_name(text, 100) for key, text in texts.items() if "UNSERIALIZABLE" not in text}


def _trial(file: ResultFile, parsed: _File, row: _Row) -> Trial:
    machine, commit, stats = parsed.machine_info, parsed.commit_info, row.stats
    name, _, case = row.fullname.removesuffix("]").partition("[")
    # A value that JSON cannot hold is written as a repr, which may have an address in it.
    params = (row.params or {}).items()
    parameters = {
        k: v if isinstance(v, str) else as_parameter(v)
        for k, v in params
        if isinstance(v, int | float | str)
        and "UNSERIALIZABLE" not in str(v)
        and len(str(v)) < 1000
    }
    if case and (not params or len(parameters) < len(params)):
        parameters["[id]"] = case if len(case) < 1000 else digest_of(case).hex()
    parameters |= _other_parameters(row.params or {}, parameters)
    settings = ", ".join(key for key in ("disable_gc", "warmup") if row.options.get(key))
    timer = as_token(str(row.options.get("timer", "unknown")))
    is_commit = is_commit_id(commit.id)
    python = " ".join(filter(None, (machine.python_implementation, machine.python_version)))
    values = {
        "median": stats.median,
        "mean": stats.mean,
        "minimum": stats.min,
        "maximum": stats.max,
    }
    measured = Measured("s", "median", values, stats.rounds)
    if stats.data and len(stats.data) == stats.rounds:
        measured = from_samples(stats.data, "s")
    elif stats.data:
        file.count_notice("benchmarks ranked by their summary, since their samples are incomplete")
    notes = []
    if commit.dirty:
        notes.append("its tree had uncommitted changes, so its commit does not identify the code")
    return Trial(
        task=file.task(name),
        candidate=file.program(commit.project or "project"),
        protocol=file.protocol("pytest-benchmark", parsed.version, timer, "median", settings),
        parameters=parameters,
        identity={"commit": commit.id, "dirty": commit.dirty} if is_commit else {},
        hardware=non_empty(
            product=machine.cpu.brand_raw or machine.cpu.brand,
            architecture=machine.machine and as_token(machine.machine),
        ),
        software=non_empty(operatingSystem=machine.system, libraries=non_empty(python=python)),
        measured=measured,
        observed=parsed.datetime,
        notes=notes,
        branch=commit.branch if is_commit and isinstance(commit.branch, str) else None,
        committed=str(commit.time) if is_commit else None,
    )
