"""pytest-benchmark's JSON. Each test is a task, and the project at its commit the candidate."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from ...canonical import digest_of
from ...manifests.drafts import present, token
from ..items import Item
from ..runs import Measured, from_samples, protocol_manifest
from .result_file import ResultFile, Trial, parse, scalar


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
    return "machine_info" in value and "benchmarks" in value


def read(report: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    file = parse(value, _File)
    rows = ((row, f"benchmarks[{n}]") for n, row in enumerate(file.benchmarks))
    return report.trials(rows, lambda row: _trial(report, file, parse(row, _Row)))


def _trial(report: ResultFile, file: _File, row: _Row) -> Trial:
    machine, commit, stats = file.machine_info, file.commit_info, row.stats
    name, _, case = row.fullname.removesuffix("]").partition("[")
    # Other values are written as their repr, which may hold an address.
    params = (row.params or {}).items()
    parameters = {
        k: v if isinstance(v, str) else scalar(v)
        for k, v in params
        if isinstance(v, int | float | str)
        and "UNSERIALIZABLE" not in str(v)
        and len(str(v)) < 1000
    }
    if case and (not params or len(parameters) < len(params)):
        parameters["[id]"] = case if len(case) < 1000 else digest_of(case).hex()
    settings = ", ".join(key for key in ("disable_gc", "warmup") if row.options.get(key))
    timer = token(str(row.options.get("timer", "unknown")))
    is_commit = re.fullmatch("[0-9a-f]{40}", commit.id or "")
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
        report.remark("benchmarks ranked by their summary, since their samples are incomplete")
    return Trial(
        task=" ".join(filter(None, (report.supplied("task"), name))),
        candidate=report.supplied("candidate") or commit.project or "project",
        protocol=protocol_manifest("pytest-benchmark", file.version, timer, "median", settings),
        parameters=parameters,
        identity={"commit": commit.id, "dirty": commit.dirty} if is_commit else {},
        hardware=present(
            product=machine.cpu.brand_raw or machine.cpu.brand,
            architecture=machine.machine and token(machine.machine),
        ),
        software=present(operatingSystem=machine.system, libraries=present(python=python)),
        measured=measured,
        observed=file.datetime,
        notes=["its tree had uncommitted changes, so its commit does not identify the code"]
        * commit.dirty,
    )
