"""Traces of SOL-ExecBench and FlashInfer-Bench, and the files that they refer to."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import msgspec

from ...errors import InputError, quoted
from ...manifests.drafts import checked, manifest, present
from ...manifests.manifest import Labelled
from ..items import Enclosed, Item
from ..runs import candidate_manifest, finite, whole_nanoseconds
from .definitions import COMPARATOR, Definition, Workload, operation_of, workload_of
from .documents import json_values
from .result_file import ResultFile, parse
from .solutions import Found, Library, implementation_of, is_definition, is_solution, language_of

_STATUSES = (
    *("passed", "incorrect_shape", "incorrect_dtype", "incorrect_numerical", "compile_error"),
    *("runtime_error", "timeout", "invalid_reference", "reward_hack"),
)
_ARCHITECTURES = dict.fromkeys(("B200", "NVIDIA_B200", "GB200"), "sm_100") | {"A100": "sm_80"}
_ARCHITECTURES |= dict.fromkeys(("H200", "H100", "NVIDIA_H100"), "sm_90")


class _Environment(msgspec.Struct):
    hardware: str | None = None
    device: str | None = None
    libs: dict[str, str | None] | None = None


class _Performance(msgspec.Struct):
    latency_ms: float
    reference_latency_ms: Any = None
    speedup_factor: Any = None


class _Evaluation(msgspec.Struct):
    status: str
    environment: _Environment = msgspec.field(default_factory=_Environment)
    timestamp: str | None = None
    log: str | None = None
    correctness: dict[str, Any] | None = None
    performance: _Performance | None = None


class _Trace(msgspec.Struct):
    definition: str
    workload: Workload
    solution: str | None = None
    evaluation: _Evaluation | None = None


def recognises(value: dict[str, Any]) -> bool:
    is_trace = value.keys() >= {"definition", "workload"} or value.keys() >= {"axes", "inputs"}
    return is_trace or is_solution(value)


def read(report: ResultFile) -> Iterator[Item]:
    return report.each(json_values(report.text), _TraceReader(report).items)


def _has_signs_of_sol(value: dict[str, Any]) -> bool:
    match value:
        case {"evaluation": {"correctness": {"has_nan": _}}} | {"workload": {"tolerance": _}}:
            return True
    return False


class _TraceReader:
    def __init__(self, report: ResultFile) -> None:
        self._report, self._library = report, Library(report.path, report.given.get("definitions"))
        self._definition = functools.cache(self._find_definition)
        self._solution = functools.cache(self._find_solution)
        self._has_signs_of_sol = False

    def items(self, value: dict[str, Any] | InputError) -> Iterator[Item]:
        if isinstance(value, InputError):
            raise value
        # Only SOL-ExecBench writes these. They count from their line on, so that a line that is
        # appended never changes the runs before it.
        self._has_signs_of_sol = self._has_signs_of_sol or _has_signs_of_sol(value)
        if is_definition(value):
            yield operation_of(parse(value, Definition))
        elif is_solution(value):
            found = Found(value, self._report.path and self._report.path.parent)
            yield (operation := self._definition(str(value["definition"]))[1])
            yield from implementation_of(found, operation, self._report.given.get("revision"))
        elif "workload" in value or "definition" in value:
            yield from self._of_trace(parse(value, _Trace))
        elif name := self._library.only_definition():
            yield from self._of_trace(_Trace(name, parse(value, Workload)))
        else:
            raise InputError(
                "this workload names no definition, and there is not just one beside it"
            )

    def _of_trace(self, trace: _Trace) -> Iterator[Item]:
        definition, operation = self._definition(trace.definition)
        workload, evaluation = workload_of(definition, operation, trace.workload), trace.evaluation
        yield from (operation, workload)
        if evaluation is None:
            return
        if trace.solution is None or (status := evaluation.status.lower()) not in _STATUSES:
            problem = (
                f"the unknown status {quoted(evaluation.status)}"
                if trace.solution
                else "no solution"
            )
            raise InputError(
                f"the trace has {problem}", hint=f"a status is one of {', '.join(_STATUSES)}"
            )
        parts, is_sol = self._solution(trace.definition, trace.solution)
        named = self._report.given.get("format")
        is_sol = named == "sol" if named else is_sol or self._has_signs_of_sol
        self._report.supplied("revision")
        *sources, implementation = parts
        assert isinstance(implementation, Labelled)
        if not sources:
            self._report.remark(
                "traces whose solution was not found, and is known by its name only"
            )
        yield from sources
        fell_back = "Falling back to CUDA events" in (evaluation.log or "")
        yield from self._report.run(
            {
                "implementation": implementation,
                "workload": workload,
                "protocol": _protocol(is_sol),
                "environment": self._environment(evaluation.environment),
            },
            evaluation.timestamp,
            evaluation.log,
            ["its log says that the harness fell back from CUPTI to CUDA events"] * fell_back,
            status="suspected_reward_hack" if status == "reward_hack" else status,
            **_results(trace.definition, evaluation, is_sol),
        )

    def _find_definition(self, name: str) -> tuple[Definition, Labelled]:
        if (found := self._library.find(name)) is None:
            hint = "put it beside the trace, or in definitions/ above it; or use --definitions DIR"
            raise InputError(f"the definition {quoted(name)} was not found", hint=hint)
        definition = parse(found.value, Definition)
        return definition, operation_of(definition)

    def _find_solution(self, definition: str, name: str) -> tuple[list[Enclosed | Labelled], bool]:
        """Its items, and whether it is written for SOL-ExecBench."""
        found, given = self._library.find(definition, name), self._report.given
        is_sol, revision = False, given.get("revision")
        if found:
            parts = implementation_of(found, self._definition(definition)[1], revision)
            is_sol = "languages" in found.value["spec"]
        else:
            parts = [candidate_manifest(name, revision=revision)]
        return parts, is_sol

    def _environment(self, found: _Environment) -> Labelled:
        name, libs = (
            found.hardware or found.device,
            {k: v for k, v in (found.libs or {}).items() if v},
        )
        hardware = present(product=name and name.replace("_", " "))
        if name in _ARCHITECTURES:
            product = f"NVIDIA {str(name).removeprefix('NVIDIA_')}"
            hardware = {"product": product, "architecture": _ARCHITECTURES[str(name)]}
        torch, cuda = libs.pop("torch", None), libs.pop("cuda", None)
        software = present(
            cudaToolkit=cuda,
            framework=torch and {"name": "pytorch", "version": torch},
            libraries={language_of(key): version for key, version in libs.items()},
        )
        return self._report.environment(hardware, software)


def _harness(is_sol: bool) -> tuple[str, str]:
    """Its name, and what its number really is."""
    return ("sol-execbench", "median") if is_sol else ("flashinfer-bench", "mean")


@functools.cache
def _protocol(is_sol: bool) -> Labelled:
    (name, statistic), owner = _harness(is_sol), "nvidia" if is_sol else "flashinfer-ai"
    word = name.replace("-", "_")
    spec = {
        "harness": {"name": name, "repository": f"https://github.com/{owner}/{name}"},
        "measurement": {"timer": "harness_reported", "primaryStatistic": statistic},
        "correctness": {
            "reference": "definition reference implementation",
            "comparator": f"{word}_eval",
        },
        "comparability": {"family": f"{word}_trace"},
    }
    return checked(manifest("BenchmarkProtocol", name, spec))


def _results(definition: str, evaluation: _Evaluation, is_sol: bool) -> dict[str, Any]:
    def number(value: Any) -> float | None:
        return value if type(value) in (int, float) and abs(value) < math.inf else None

    name, statistic = _harness(is_sol)
    fields: dict[str, Any] = {"sourceNative": {"source": name, "benchmark": definition}}
    if (checks := evaluation.correctness) is not None:
        fields["correctness"] = present(
            comparator=COMPARATOR,
            maximumAbsoluteError=number(checks.get("max_absolute_error")),
            maximumRelativeError=number(checks.get("max_relative_error")),
        )
    if timed := evaluation.performance:
        nanoseconds = whole_nanoseconds(finite(timed.latency_ms, "latency_ms") * 1e6)
        fields["timing"] = {"primaryStatistic": statistic, "latencyNs": {statistic: nanoseconds}}
        fields["sourceNative"]["metrics"] = present(
            latency_ms=timed.latency_ms,
            reference_latency_ms=number(timed.reference_latency_ms),
            speedup_factor=number(timed.speedup_factor),
        )
    return fields
