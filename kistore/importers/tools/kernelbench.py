"""KernelBench's evaluation results, and its baseline timings. Times are in milliseconds."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from ...manifests.drafts import present
from ..items import Item
from ..runs import Measured, protocol_manifest
from .result_file import ResultFile, Trial, parse, scalar

_NO_LEVEL = "kernelbench"


class _Stats(msgspec.Struct):
    mean: float
    min: float | None = None
    max: float | None = None
    num_trials: int | None = None
    hardware: str | None = None


class _Entry(msgspec.Struct):
    compiled: bool
    correctness: bool
    sample_id: int = 0
    runtime: float = -1
    runtime_stats: dict[str, Any] | None = None
    metadata: dict[str, Any] = {}


def recognises(value: dict[str, Any]) -> bool:
    return bool(value) and all(re.fullmatch("(?:level)?[0-9]+", key) for key in value)


def read(report: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    for key, found in value.items():
        if key.startswith("level"):
            timings = parse(found, dict[str, Any]).items()
            rows = (((key, name, stats), name) for name, stats in timings if stats)
            yield from report.trials(rows, lambda row: _baseline(report, *row))
        else:
            entries = (((key, e), key) for e in (found if isinstance(found, list) else [found]))
            yield from report.trials(entries, lambda row: _result(report, *row))


def _trial(report: ResultFile, level: str, problem: str, hardware: object) -> Trial:
    name = report.stem
    if report.path and name == "eval_results":
        name = report.path.absolute().parent.name or name
    return Trial(
        task=level,
        candidate=report.supplied("candidate") or name,
        protocol=protocol_manifest("KernelBench", None, "harness_reported", "mean"),
        parameters={"problem": scalar(problem)},
        hardware=present(product=hardware if isinstance(hardware, str) else None),
    )


def _measured(stats: _Stats) -> Measured:
    """With no interval: the file keeps only three digits."""
    values = present(mean=stats.mean, minimum=stats.min, maximum=stats.max)
    return Measured("ms", "mean", values, stats.num_trials)


def _baseline(report: ResultFile, level: str, name: str, value: object) -> Trial:
    stats = parse(value, _Stats)
    trial = _trial(report, level, name.partition("_")[0], stats.hardware)
    trial.measured = _measured(stats)
    return trial


def _result(report: ResultFile, problem: str, value: object) -> Trial:
    entry, level = parse(value, _Entry), report.supplied("task")
    if not level:
        report.remark("problems of an unknown level, which rank with all such; use --task level1")
    trial = _trial(report, level or _NO_LEVEL, problem, entry.metadata.get("hardware"))
    trial.candidate += f" #{entry.sample_id}" if entry.sample_id else ""
    details = {key: v for key, v in entry.metadata.items() if key not in ("hardware", "device")}
    if not (entry.compiled and entry.correctness):
        trial.status, trial.log = (
            _failure(entry),
            json.dumps(details, indent=1) if details else None,
        )
    elif entry.runtime != -1:
        trial.measured = _measured(
            parse({**(entry.runtime_stats or {}), "mean": entry.runtime}, _Stats)
        )
        trial.status = "suspected_reward_hack" if details.get("excessive_speedup") else "passed"
    else:
        trial.status, trial.notes = "incomplete_evidence", ["it is correct, but was not timed"]
        trial.log = json.dumps(details, indent=1) if details else None
    return trial


def _failure(entry: _Entry) -> str:
    if not entry.compiled:
        timed_out = re.search("(?i)timed? ?out", str(entry.metadata.get("error")))
        return "timeout" if timed_out else "compile_error"
    if "runtime_error" in entry.metadata:
        return "runtime_error"
    is_shape = "shape" in str(entry.metadata.get("correctness_issue")).lower()
    return "incorrect_shape" if is_shape else "incorrect_numerical"
