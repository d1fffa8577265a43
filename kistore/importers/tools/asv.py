"""Import airspeed velocity's results, of version 1 or 2. Each file is of one commit."""

import dataclasses
import itertools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ...canonical import digest_of
from ...errors import InputError
from ...manifests.drafts import as_token, non_empty
from ..items import Item
from ..streams import ForeignError
from .result_file import ResultFile, Trial
from .units import Unit
from .values import as_exact_parameter, as_name, commit_identity, epoch_time, parse

T = TypeVar("T")

# A benchmark that failed has no values to bound its count of runs.
_MOST_FAILURES = 10_000
_MACHINE = ("arch", "cpu", "machine", "num_cpu", "os", "python", "ram", "version")
# asv tells the type of a benchmark from the last part of its name.
_TIME = re.compile(r"time(?:raw)?_|Time(?:raw)?[A-Z_]")
_MEMORY = re.compile(r"(?:peak)?mem_|(?:Peak)?Mem[A-Z_]")


class _File(msgspec.Struct):
    commit_hash: str
    results: dict[str, Any]
    params: dict[str, Any] = {}
    python: str | None = None
    # The time of the commit.
    date: Any = None
    requirements: dict[str, str | None] = {}
    env_vars: dict[str, str | None] = {}
    result_columns: list[str] | None = None
    # Version 1 has these two beside the results.
    started_at: dict[str, float | None] = {}
    benchmark_version: dict[str, str | None] = {}


class _Result(msgspec.Struct):
    """One benchmark. Each list but `params` has an item per combination of parameters."""

    result: list[float | None] | float | None = None
    params: list[list[str]] | None = None
    version: str | None = None
    started_at: float | None = None
    stats_ci_99_a: list[float | None] | None = None
    stats_ci_99_b: list[float | None] | None = None
    stats_repeat: list[int | None] | None = None
    samples: list[list[float] | None] | None = None
    stats: list[dict[str, Any] | None] | None = None


class _Description(msgspec.Struct):
    param_names: list[str] = []
    unit: str = "unit"


def recognises(value: dict[str, Any]) -> bool:
    """Whether the object is asv's results, or its list of benchmarks."""
    return value.keys() >= {"commit_hash", "results"} or _is_description(value)


def _is_description(value: dict[str, Any]) -> bool:
    return any(isinstance(each, dict) and "param_names" in each for each in value.values())


def read(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    """Yield the items of one run per benchmark and combination of its parameters."""
    if "commit_hash" not in value and _is_description(value):
        raise ForeignError("this describes asv's benchmarks, and is read with their results")
    parsed = parse(value, _File)
    descriptions = _descriptions(file)

    def items(name: str) -> Iterator[Item]:
        result = _result(parsed, name)
        description = parse(descriptions.get(name, {}), _Description)
        shared = _trial(file, parsed, name, result)
        for n, combination in enumerate(_combinations(result)):
            parameters = _parameters(file, description.param_names, combination)
            trial = dataclasses.replace(shared, parameters=parameters)
            if _measure(file, trial, _unit(file, name, description), result, n):
                yield from file.trial_items(trial)

    return file.read_rows(((name, name) for name in parsed.results), items)


def _descriptions(file: ResultFile) -> dict[str, Any]:
    """Return the benchmarks.json that is in `--definitions`, beside the file, or above it."""
    folders = [Path(named)] if (named := file.given.get("definitions")) else []
    folders += file.path.absolute().parents[:2] if file.path else ()
    # A folder may have thousands of results, so it is listed only if the usual name is absent.
    usual = (folder / "benchmarks.json" for folder in folders)
    renamed = (path for folder in folders for path in sorted(folder.glob("?*benchmarks.json")))
    for path in filter(os.path.isfile, itertools.chain(usual, renamed)):
        if _is_description(value := file.other_file(path)[1]):
            return value
    return {}


def _result(parsed: _File, name: str) -> _Result:
    row = parsed.results[name]
    if parsed.result_columns is not None:
        # Columns at the end are left out where they are empty.
        cells = parse(row, list[Any])
        return parse(dict(zip(parsed.result_columns, cells, strict=False)), _Result)
    result = parse(row if isinstance(row, dict) else {"result": row}, _Result)
    result.started_at = parsed.started_at.get(name)
    result.version = parsed.benchmark_version.get(name)
    stats = [each or {} for each in result.stats or ()]
    ends = [
        parse(each.get("ci_99", (None, None)), tuple[float | None, float | None]) for each in stats
    ]
    result.stats_ci_99_a, result.stats_ci_99_b = [a for a, _ in ends], [b for _, b in ends]
    result.stats_repeat = [parse(each.get("repeat", 0), int) for each in stats]
    return result


def _combinations(result: _Result) -> Iterator[tuple[str, ...]]:
    """Return the combinations of parameters in the values' order, the last varying fastest."""
    count = math.prod(map(len, result.params or ()))
    if result.result is None and count > _MOST_FAILURES:
        raise InputError(f"it has no values, and more than {_MOST_FAILURES:,} sets of parameters")
    values = result.result if isinstance(result.result, list) else [result.result]
    if result.result is not None and len(values) != count:
        raise InputError(f"its {len(values)} values do not match its parameters")
    return itertools.product(*result.params or ())


def _parameters(file: ResultFile, names: list[str], values: tuple[str, ...]) -> dict[str, Any]:
    """Return a combination by name. asv writes each value as Python's repr of it."""
    if len(names) != len(values) or len(set(names)) < len(names):
        names = [f"param{n}" for n in range(1, len(values) + 1)]
        if values:
            file.count_notice(
                "values whose parameters are numbered, since no benchmarks.json beside or above "
                "the file names them; --definitions DIR finds it elsewhere"
            )
    # Quotes stay around digits, so that '1' is not 1.
    texts = (re.sub(r"\Au?'([^\W\d][^']*)'\Z", r"\1", each) for each in values)
    return {
        name: as_exact_parameter(as_name(text)) for name, text in zip(names, texts, strict=True)
    }


def _unit(file: ResultFile, name: str, description: _Description) -> Unit:
    function = name.rpartition(".")[2]
    if _TIME.match(function):
        return Unit("s")
    if _MEMORY.match(function):
        return Unit("bytes")
    return file.free_unit(description.unit)


def _trial(file: ResultFile, parsed: _File, name: str, result: _Result) -> Trial:
    """Return a benchmark's trial, still without parameters or a measurement."""
    machine = {key: str(value) for key, value in parsed.params.items() if value}
    # Old files have their requirements only among `params`, where users also describe a machine.
    others = {key: value for key, value in machine.items() if key not in _MACHINE}
    libraries = {
        as_token(key): as_name(file.without_secrets(version or "any"), 100)
        for key, version in (others | parsed.requirements).items()
        if version is not None
    }
    variables = " ".join(f"{k}={v}" for k, v in sorted(parsed.env_vars.items()) if v is not None)
    libraries |= non_empty(
        python=_python(parsed.python or machine.get("python", "")),
        env_vars=as_name(file.without_secrets(variables), 100),
    )
    # asv hashes a benchmark's own code, and discards results once that changes.
    code = f"benchmark version {result.version[:64]}" if result.version else ""
    return Trial(
        task=file.task(name),
        candidate=file.unnamed_candidate(),
        protocol=file.protocol("asv", None, "harness_reported", "median", code),
        identity=commit_identity(parsed.commit_hash),
        hardware=non_empty(
            product=machine.get("cpu"),
            architecture=as_token(machine.get("arch", "unknown")),
            formFactor=machine.get("num_cpu") and as_name(f"{machine['num_cpu']} CPUs", 100),
        ),
        software=non_empty(
            operatingSystem="".join(machine.get("os", "").split()[:1]), libraries=libraries
        ),
        observed=epoch_time(result.started_at),
        committed=epoch_time(parsed.date) if _is_a_time(parsed.date) else None,
    )


def _is_a_time(milliseconds: object) -> bool:
    return isinstance(milliseconds, int | float) and 0 < milliseconds < 2**47


def _python(name: str) -> str:
    """Return Python's version. An existing environment has a path instead, which is personal."""
    program = re.split(r"[/\\]", name)[-1]
    return name if program == name else f"{program} {digest_of(name).hex()[:12]}"


def _measure(file: ResultFile, trial: Trial, unit: Unit, result: _Result, n: int) -> bool:
    """Give the trial the outcome of combination `n`. Return False if that was skipped."""

    def item(column: list[T] | None) -> T | None:
        return column[n] if column and n < len(column) else None

    value = item(result.result) if isinstance(result.result, list) else result.result
    if value is None:
        trial.status = "runtime_error"
    elif math.isnan(value):
        file.count_notice("benchmarks that were skipped, and are left out")
        return False
    elif samples := item(result.samples):
        trial.measured = unit.sampled(samples, "median")
    else:
        measured = unit.measured("median", {"median": value})
        low, high = item(result.stats_ci_99_a), item(result.stats_ci_99_b)
        count = item(result.stats_repeat)
        # Below six samples, asv's interval rests on a model of the noise and not on the samples.
        if low is not None and high is not None and (count or 0) >= 6 and math.isfinite(high - low):
            ends = min(low, value) * unit.scale, max(high, value) * unit.scale
            measured = measured._replace(interval=ends)
            trial.notes = ["its interval is asv's of 99%, and so wider than one of 95%"]
        trial.measured = measured._replace(size=count or None)
    return True
