"""Import the traces of SOL-ExecBench and FlashInfer-Bench, and the files that they refer to."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import msgspec

from ...errors import InputError, quoted
from ...manifests.drafts import make_manifest, non_empty
from ...manifests.manifest import Labelled
from ..items import EnclosedArtifact, Item
from ..runs import candidate_manifest, finite_number, whole_nanoseconds
from .definitions import COMPARATOR, Definition, Workload, operation_of, workload_of
from .documents import json_values
from .result_file import ResultFile
from .solutions import (
    FoundObject,
    Library,
    implementation_of,
    is_definition,
    is_solution,
    language_of,
)
from .values import parse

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
    """Whether the object is a trace, a workload, a definition or a solution."""
    is_trace = value.keys() >= {"definition", "workload"} or value.keys() >= {"axes", "inputs"}
    return is_trace or is_solution(value)


def read(file: ResultFile) -> Iterator[Item]:
    """Yield the items of every object in the file."""
    return file.read_rows(json_values(file.text), _TraceReader(file).items)


def _has_signs_of_sol(value: dict[str, Any]) -> bool:
    """Whether the trace has a field that only SOL-ExecBench writes."""
    match value:
        case {"evaluation": {"correctness": {"has_nan": _}}} | {"workload": {"tolerance": _}}:
            return True
    return False


class _TraceReader:
    """Reads one file's objects, looking up each definition and solution only once."""

    def __init__(self, file: ResultFile) -> None:
        self._file = file
        self._library = Library(file.path, file.given.get("definitions"))
        self._definition = functools.cache(self._find_definition)
        self._solution = functools.cache(self._find_solution)
        self._has_signs_of_sol = False

    def items(self, value: dict[str, Any] | InputError) -> Iterator[Item]:
        """Yield the items of one definition, solution, trace or bare workload."""
        if isinstance(value, InputError):
            raise value
        # A sign of SOL-ExecBench counts only from its line on, so that appending a line never
        # changes the runs before it.
        self._has_signs_of_sol = self._has_signs_of_sol or _has_signs_of_sol(value)
        if is_definition(value):
            yield operation_of(parse(value, Definition))
        elif is_solution(value):
            found = FoundObject(value, self._file.path and self._file.path.parent)
            _, operation = self._definition(str(value["definition"]))
            yield operation
            yield from implementation_of(found, operation, self._file.revision())
        elif "workload" in value or "definition" in value:
            yield from self._trace_items(parse(value, _Trace))
        elif name := self._library.only_definition():
            yield from self._trace_items(_Trace(name, parse(value, Workload)))
        else:
            raise InputError(
                "this workload names no definition, and there is not exactly one beside it"
            )

    def _trace_items(self, trace: _Trace) -> Iterator[Item]:
        definition, operation = self._definition(trace.definition)
        workload = workload_of(definition, operation, trace.workload)
        yield from (operation, workload)
        evaluation = trace.evaluation
        if evaluation is None:
            return
        status = evaluation.status.lower()
        if trace.solution is None or status not in _STATUSES:
            problem = (
                f"the unknown status {quoted(evaluation.status)}"
                if trace.solution
                else "no solution"
            )
            raise InputError(
                f"the trace has {problem}", hint=f"a status is one of {', '.join(_STATUSES)}"
            )
        parts, is_sol = self._solution(trace.definition, trace.solution)
        named = self._file.given.get("format")
        is_sol = named == "sol" if named else is_sol or self._has_signs_of_sol
        # The solution is cached, but each run's label must note that its revision was supplied.
        self._file.use_option("revision")
        *sources, implementation = parts
        assert isinstance(implementation, Labelled)
        if not sources:
            self._file.count_notice(
                "traces whose solution was not found, and is known by its name only"
            )
        yield from sources
        notes = []
        if "Falling back to CUDA events" in (evaluation.log or ""):
            notes.append("its log says that the harness fell back from CUPTI to CUDA events")
        yield from self._file.run_items(
            {
                "implementation": implementation,
                "workload": workload,
                "protocol": _protocol(is_sol, self._file.use_option("protocol")),
                "environment": self._environment(evaluation.environment),
            },
            evaluation.timestamp,
            evaluation.log,
            notes,
            status="suspected_reward_hack" if status == "reward_hack" else status,
            **_results(trace.definition, evaluation, is_sol),
        )

    def _find_definition(self, name: str) -> tuple[Definition, Labelled]:
        if (found := self._library.find(name)) is None:
            hint = "put it beside the trace, or in definitions/ above it; or use --definitions DIR"
            raise InputError(f"the definition {quoted(name)} was not found", hint=hint)
        definition = parse(found.value, Definition)
        return definition, operation_of(definition)

    def _find_solution(
        self, definition: str, name: str
    ) -> tuple[list[EnclosedArtifact | Labelled], bool]:
        """Return a solution's items, and whether it is written for SOL-ExecBench.

        A solution that is not found becomes a Candidate of that name.
        """
        found = self._library.find(definition, name)
        revision = self._file.revision()
        if not found:
            return [candidate_manifest(name, revision=revision)], False
        parts = implementation_of(found, self._definition(definition)[1], revision)
        return parts, "languages" in found.value["spec"]

    def _environment(self, found: _Environment) -> Labelled:
        name = found.hardware or found.device
        libs = {key: version for key, version in (found.libs or {}).items() if version}
        hardware = non_empty(product=name and name.replace("_", " "))
        if name in _ARCHITECTURES:
            product = f"NVIDIA {str(name).removeprefix('NVIDIA_')}"
            hardware = {"product": product, "architecture": _ARCHITECTURES[str(name)]}
        torch, cuda = libs.pop("torch", None), libs.pop("cuda", None)
        software = non_empty(
            cudaToolkit=cuda,
            framework=torch and {"name": "pytorch", "version": torch},
            libraries={language_of(key): version for key, version in libs.items()},
        )
        return self._file.environment(hardware, software)


def _harness(is_sol: bool) -> tuple[str, str]:
    """Return the harness's name, and the statistic that its `latency_ms` really is."""
    return ("sol-execbench", "median") if is_sol else ("flashinfer-bench", "mean")


@functools.lru_cache(maxsize=16)
def _protocol(is_sol: bool, version: str | None) -> Labelled:
    name, statistic = _harness(is_sol)
    owner = "nvidia" if is_sol else "flashinfer-ai"
    word = name.replace("-", "_")
    spec = {
        "harness": non_empty(
            name=name, version=version, repository=f"https://github.com/{owner}/{name}"
        ),
        "measurement": {"timer": "harness_reported", "primaryStatistic": statistic},
        "correctness": {
            "reference": "definition reference implementation",
            "comparator": f"{word}_eval",
        },
        "comparability": {"family": f"{word}_trace"},
    }
    return make_manifest("BenchmarkProtocol", f"{name} {version or ''}".strip(), spec)


def _results(definition: str, evaluation: _Evaluation, is_sol: bool) -> dict[str, Any]:
    """Return the fields of a run that hold the evaluation's correctness and timing."""

    def number(value: Any) -> float | None:
        return value if type(value) in (int, float) and abs(value) < math.inf else None

    name, statistic = _harness(is_sol)
    fields: dict[str, Any] = {"sourceNative": {"source": name, "benchmark": definition}}
    if (checks := evaluation.correctness) is not None:
        fields["correctness"] = non_empty(
            comparator=COMPARATOR,
            maximumAbsoluteError=number(checks.get("max_absolute_error")),
            maximumRelativeError=number(checks.get("max_relative_error")),
        )
    if timed := evaluation.performance:
        nanoseconds = whole_nanoseconds(finite_number(timed.latency_ms, "latency_ms") * 1e6)
        fields["timing"] = {"primaryStatistic": statistic, "latencyNs": {statistic: nanoseconds}}
        fields["sourceNative"]["metrics"] = non_empty(
            latency_ms=timed.latency_ms,
            reference_latency_ms=number(timed.reference_latency_ms),
            speedup_factor=number(timed.speedup_factor),
        )
    return fields
