"""Import KernelBench's evaluation results and baseline timings. Their times are in milliseconds."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from ...manifests.drafts import non_empty
from ..items import Item
from ..runs import Measured
from .result_file import ResultFile, Trial
from .values import as_parameter, parse

_UNKNOWN_LEVEL = "kernelbench"
_NO_PROTOCOL = "the file names no release or precision; give both, as in --protocol v0.1-fp32"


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
    """Whether every key of the object is a problem's number, or a level such as `level1`."""
    return bool(value) and all(re.fullmatch("(?:level)?[0-9]+", key) for key in value)


def read(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    """Yield the items of one run per baseline timing or evaluated sample."""
    for key, found in value.items():
        if key.startswith("level"):
            timings = parse(found, dict[str, Any]).items()
            rows = (((key, name, stats), name) for name, stats in timings if stats)
            yield from file.read_trials(rows, lambda row: _baseline(file, *row))
        else:
            entries = (((key, e), key) for e in (found if isinstance(found, list) else [found]))
            yield from file.read_trials(entries, lambda row: _result(file, *row))


def _trial(file: ResultFile, level: str, problem: str, hardware: object) -> Trial:
    """Return a trial for one problem, still without a status or a measurement."""
    name = file.stem
    if file.path and name == "eval_results":
        name = file.path.absolute().parent.name or name
    return Trial(
        task=level,
        candidate=file.unnamed_candidate(name),
        protocol=file.protocol("KernelBench", None, "harness_reported", "mean"),
        parameters={"problem": as_parameter(problem)},
        hardware=non_empty(product=hardware if isinstance(hardware, str) else None),
    )


def _measured(stats: _Stats) -> Measured:
    """Return the timing without a confidence interval, since the file keeps only three digits."""
    values = non_empty(mean=stats.mean, minimum=stats.min, maximum=stats.max)
    return Measured("ms", "mean", values, stats.num_trials)


def _baseline(file: ResultFile, level: str, name: str, value: object) -> Trial:
    """Return the trial for one problem of a file of baseline timings."""
    stats = parse(value, _Stats)
    trial = _trial(file, level, name.partition("_")[0], stats.hardware)
    trial.measured = _measured(stats)
    if file.given.get("protocol"):
        trial.notes = [f"its problem is {name[:200]}"]
    else:
        # A number means another problem in another release. The name also keeps baselines, which
        # are timed in bf16 by default, apart from results, which are in fp32 by default.
        trial.parameters = {**trial.parameters, "name": name.partition("_")[2].removesuffix(".py")}
        file.count_notice(
            f"baselines (bf16 by default), which rank apart from results: {_NO_PROTOCOL}"
        )
    return trial


def _result(file: ResultFile, problem: str, value: object) -> Trial:
    """Return the trial for one evaluated sample."""
    entry = parse(value, _Entry)
    level = file.use_option("task")
    if not level:
        file.count_notice(
            "problems of an unknown level, which are ranked together; use --task level1"
        )
    if not file.given.get("protocol"):
        file.count_notice(
            f"results (fp32 by default) that rank by problem number alone: {_NO_PROTOCOL}"
        )
    trial = _trial(file, level or _UNKNOWN_LEVEL, problem, entry.metadata.get("hardware"))
    if entry.sample_id:
        trial.candidate += f" #{entry.sample_id}"
    details = {key: v for key, v in entry.metadata.items() if key not in ("hardware", "device")}
    if not (entry.compiled and entry.correctness):
        trial.status = _failure(entry)
        trial.log = json.dumps(details, indent=1) if details else None
    elif entry.runtime != -1:
        trial.measured = _measured(
            parse({**(entry.runtime_stats or {}), "mean": entry.runtime}, _Stats)
        )
        trial.status = "suspected_reward_hack" if details.get("excessive_speedup") else "passed"
    else:
        trial.status = "incomplete_evidence"
        trial.notes = ["it is correct, but was not timed"]
        trial.log = json.dumps(details, indent=1) if details else None
    return trial


def _failure(entry: _Entry) -> str:
    """Return the status of a sample that did not compile or was not correct."""
    # A fault of the GPU while the kernel ran is written as "not compiled" too.
    if "gpu_error" in entry.metadata:
        return "runtime_error"
    if not entry.compiled:
        timed_out = re.search("(?i)timed? ?out", str(entry.metadata.get("error")))
        return "timeout" if timed_out else "compile_error"
    if "runtime_error" in entry.metadata:
        return "runtime_error"
    is_shape = "shape" in str(entry.metadata.get("correctness_issue")).lower()
    return "incorrect_shape" if is_shape else "incorrect_numerical"
