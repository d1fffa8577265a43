"""Extracts a manifest's facets: the lowercase (name, value) pairs that a search can match.

The licence checks that filters and dossiers share are here too.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import msgspec
from msgspec import UNSET

from ..canonical import digest_of, format_number
from ..late import lazy_module
from ..manifests.benchmarks import BenchmarkRun, ExecutionEnvironment
from ..manifests.fields import Strict
from ..manifests.kinds import TASK_KINDS
from ..manifests.labels import Label
from ..manifests.serving import (
    ModelRevision,
    ServingConfiguration,
    ServingRun,
    ServingStackRevision,
    ServingWorkload,
)
from ..manifests.software import Candidate, ImplementationRevision, Task, config_of
from ..manifests.workloads import OperationSpec, WorkloadCase
from .names import plain_name, shown_names, tokens_of

if TYPE_CHECKING:
    from packaging import licenses as spdx
else:
    spdx = lazy_module("packaging.licenses")


_PERMISSIVE = ("apache-2.0", "mit", "bsd-2-clause", "bsd-3-clause", "isc", "zlib", "bsl-1.0")

# Group facets are the same for all runs of a group, and run facets can differ within one. Their
# order is part of the store's format.
GROUP_FACETS = (
    *("word", "op", "family", "model", "gpu", "arch"),
    *("dtype", "shape", "layout", "framework", "cuda", "axis"),
)
_RUN_FACETS = (
    *("impl", "revision", "project", "language", "license", "source", "installable", "sources"),
    *("status", "day", "label", "config"),
)
# The index of a store of format 1 lacks these.
LATER_FACETS = ("name", "token", "title", "workload", "scenario", "order")
FACETS = (*GROUP_FACETS, *_RUN_FACETS, *LATER_FACETS)

DTYPE_ALIASES = {
    "bfloat16": "bf16",
    "float16": "fp16",
    "half": "fp16",
    "f16": "fp16",
    "float32": "fp32",
    "float": "fp32",
    "f32": "fp32",
    "float64": "fp64",
    "double": "fp64",
    "f64": "fp64",
    "float8_e4m3fn": "fp8_e4m3",
    "float8_e4m3": "fp8_e4m3",
    "float8_e5m2": "fp8_e5m2",
    "float4_e2m1": "fp4_e2m1",
}

# The architecture of GPUs whose environments often give none, by a word of the product's name.
_ARCHITECTURES = {
    "sm_70": "v100",
    "sm_75": "t4",
    "sm_80": "a100|a800|a30",
    "sm_86": "a10g?|a40|rtx a[456]000|rtx 30[5-9]0",
    "sm_89": "l4|l20|l40s?|rtx 40[5-9]0|ada generation",
    "sm_90": "h100|h200|h800|h20|gh200",
    "sm_100": "b100|b200|gb200",
    "sm_103": "b300|gb300",
    "sm_120": "rtx 50[5-9]0|rtx pro [0-9]{4} blackwell",
    "gfx90a": "mi2[15]0x?",
    "gfx942": "mi300[ax]|mi325x",
    "gfx950": "mi35[05]x",
}

Facet = tuple[str, str]
_RUNS = (BenchmarkRun, ServingRun)


def _is_spdx(expression: str) -> bool:
    """Whether the text is a valid SPDX licence expression."""
    try:
        return bool(spdx.canonicalize_license_expression(expression))
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return False


def license_ids(expression: str) -> list[str]:
    """Return the licence ids in a lowercase SPDX expression, without its `with` exceptions."""
    words = re.findall(r"[^\s()]+", re.sub(r"\swith\s+[^\s()]+", "", expression))
    return [word for word in words if word not in ("and", "or")]


def is_permissive(expression: str) -> bool:
    """Whether a lowercase SPDX expression can be satisfied with permissive licences alone."""

    # Each part in brackets, innermost first, is replaced by `mit` if it is permissive, else `no`.
    def stand_in(flat: str) -> str:
        choices = (license_ids(choice) for choice in re.split(r"\sor\s", flat))
        return " mit " if any(ids and set(ids) <= set(_PERMISSIVE) for ids in choices) else " no "

    while inner := re.search(r"\(([^()]*)\)", expression):
        expression = expression.replace(inner[0], stand_in(inner[1]))
    return stand_in(expression) == " mit "


def deployment_obstacles(spec: Strict | None) -> tuple[str, ...] | None:
    """Return the reasons why an implementation cannot be deployed, which may be none.

    Return None if the spec is missing, or is not that of an implementation.
    """
    if isinstance(spec, Candidate):
        found = {
            "NO_PUBLIC_SOURCE": not spec.sources,
            "NO_INSTALL_RECIPE": True,
            "LICENSE_UNKNOWN": True,
        }
    elif isinstance(spec, ImplementationRevision):
        terms = (spec.licensing.concluded, spec.licensing.declared)
        found = {
            "NO_PUBLIC_SOURCE": not _has_source(spec),
            "NO_INSTALL_RECIPE": not spec.build_variants,
            "LICENSE_UNKNOWN": not any(_is_spdx(each) for each in terms if each),
        }
    else:
        return None
    return tuple(reason for reason, holds in found.items() if holds)


def dtype_name(text: str) -> str:
    """Return the standard spelling of a dtype, such as `bf16` for `torch.bfloat16`."""
    plain = text.lower().removeprefix("torch.")
    return DTYPE_ALIASES.get(plain) or re.sub("^float([468])_", r"fp\1_", plain)


def value_text(value: object) -> str:
    """Return a value as text, with numbers and booleans spelt as in canonical JSON."""
    if isinstance(value, bool):
        return str(value).lower()
    return format_number(float(value)) if isinstance(value, int | float) else str(value)


def sources_key(candidate: Candidate) -> str:
    """Return the value of the `sources` facet, which identifies a candidate's files and config."""
    sources = candidate.sources or {}
    return digest_of([sources, candidate.config] if candidate.config else sources).hex()


def setting_text(value: object) -> str:
    """Return a value of a config as text, with lists and objects as compact JSON."""
    is_scalar = isinstance(value, str | int | float)
    return value_text(value) if is_scalar else msgspec.json.encode(value).decode()


def config_line(config: Mapping[str, object]) -> str:
    """Return a config as text, such as "BLOCK=32, warps=4"."""
    return ", ".join(f"{name}={setting_text(value)}" for name, value in config.items())


def facets_of(spec: Strict, label: Label) -> list[Facet]:
    """Return the facets to index for a manifest, without those of the manifests that it names."""
    facets = _own_facets(spec, label)
    if isinstance(spec, BenchmarkRun) and not label.page:
        return facets
    # These only lead to a manifest. No filter tests them.
    tokens = {token for facet, name in facets if facet == "name" for token in tokens_of(name)}
    facets += (("token", token) for token in sorted(tokens))
    if facts := sorting_facts(spec):
        facets.append(("order", msgspec.json.encode(facts).decode()))
    return facets


def sorting_facts(spec: Strict | None) -> tuple[str, dict[str, str]] | None:
    """Return a workload's operation and its axes as text, or None if it has no axes.

    The operation is its digest, or `task` and a task's name.
    """
    axes: Mapping[str, object]
    if isinstance(spec, WorkloadCase) and spec.axes:
        operation, axes = spec.operation_spec_digest, spec.axes
    elif isinstance(spec, Task):
        operation, axes = f"task {spec.name}", spec.parameters or {}
    else:
        return None
    return operation, {name: value_text(axes[name]) for name in sorted(axes)}


def searched_facets_of(spec: Strict, label: Label) -> list[Facet]:
    """Return the facets that filters test.

    They include the architecture of a known GPU whose environment gives none. That one is not
    indexed, since what an index holds is part of the store's format.
    """
    facets = _own_facets(spec, label)
    if isinstance(spec, ExecutionEnvironment) and spec.hardware.architecture == "unknown":
        product = spec.hardware.product.lower().replace("_", " ")
        for architecture, words in _ARCHITECTURES.items():
            if re.search(rf"\b(?:{words})\b", product):
                facets.append(("arch", architecture))
    return facets


def _own_facets(spec: Strict, label: Label) -> list[Facet]:
    if isinstance(spec, _RUNS):
        return _of_run(spec, label)
    facets = _lowered(_of_other_kind(spec, label))
    facets += _names("name", shown_names(spec, label))
    if settings := config_line(config_of(spec)):
        facets += _names("name", [settings, f"{label.title} · {settings}"])
    if isinstance(spec, (*TASK_KINDS, ServingWorkload)):
        facets += _names("workload", [label.title])
    return facets


def _names(facet: str, names: Iterable[object]) -> list[Facet]:
    return [(facet, plain_name(name)) for _, name in _facets_for(facet, names)]


def _lowered(facets: Iterable[Facet]) -> list[Facet]:
    return [(facet, value.lower()) for facet, value in facets]


def _of_run(run: BenchmarkRun | ServingRun, label: Label) -> list[Facet]:
    facets = [("day", run.observed_at[:10])]
    if run.status != "passed" and run.status != "valid":
        facets.append(("status", run.status))
    if labels := label.metadata.labels:
        for key, value in labels.items():
            facets.append(("label", f"{key}={value}".lower()))
    if title := label.metadata.title:
        facets.append(("title", plain_name(title)))
    if page := label.page:
        facets += _names("name", shown_names(run, label))
        facets += _names("workload", [page.workload or page.operation])
        facets += _lowered(
            (*_facets_for("project", [page.project]), *_facets_for("impl", [page.implementation]))
        )
    if isinstance(run, ServingRun):
        facets.append(("gpu", run.topology.accelerator_model.lower()))
        if not label.page:
            facets += _names("name", shown_names(run, label))
        if native := run.source_native:
            facets += _names("workload", [native.benchmark])
            facets.append(("scenario", native.scenario))
    return facets


def _of_other_kind(spec: Strict, label: Label) -> Iterator[Facet]:
    """Yield the facets of a manifest that is not a run, in their original letter case."""
    names = [label.metadata.name, label.metadata.title, label.slug, *(label.aliases or ())]
    match spec:
        case OperationSpec():
            yield from _of_operation(spec, names, label.tags or [])
        case ModelRevision():
            yield from _facets_for("word", [*names, spec.model])
            yield from _facets_for("model", [*names, spec.model])
        case ServingWorkload():
            yield "scenario", spec.load_generation
        case WorkloadCase():
            yield from _axes(spec.axes)
            for tensor in spec.tensors.values():
                yield "dtype", dtype_name(tensor.dtype)
                yield "shape", ",".join(map(str, tensor.shape))
                yield "layout", "strided" if tensor.strides else "contiguous"
        case Task():
            yield from (("word", spec.name), ("op", spec.name))
            parameters = spec.parameters or {}
            yield from _axes(parameters)
            if isinstance(dtype := parameters.get("dtype"), str):
                yield "dtype", dtype_name(dtype)
        case ExecutionEnvironment(hardware=hardware, software=software):
            yield from (("gpu", hardware.product), ("arch", hardware.architecture))
            yield from _facets_for("cuda", [software.cuda_toolkit])
            framework = software.framework and software.framework.name
            yield from _facets_for("framework", [framework, *(software.libraries or ())])
        case ImplementationRevision():
            yield from _of_implementation(spec)
        case Candidate():
            yield "impl", spec.name
            yield from _facets_for("revision", [spec.revision, spec.commit])
            yield from _facets_for("language", [spec.language])
            if spec.sources:
                yield from (("source", "true"), ("sources", sources_key(spec)))
            for name, value in config_of(spec).items():
                yield "config", f"{name}={setting_text(value)}"
        case ServingStackRevision(revision=revision):
            yield "project", spec.project.name
            yield from _facets_for("revision", [revision.version, revision.commit])
            yield from _facets_for("license", [spec.license])
    if isinstance(spec, ImplementationRevision | Candidate | ServingConfiguration):
        yield from _facets_for("impl", names)
    if project := label.project:
        yield from _facets_for("project", [project.slug, project.name])


def _of_operation(spec: OperationSpec, names: Iterable[object], tags: list[str]) -> Iterator[Facet]:
    yield from _facets_for("word", [*names, spec.family, *tags])
    yield from _facets_for("op", names)
    yield "family", spec.family
    yield from (("model", tag[6:]) for tag in tags if tag.startswith("model:"))
    yield from _axes({k: axis.value for k, axis in spec.axes.items() if axis.role == "constant"})
    for argument in (*spec.inputs, *spec.outputs):
        if argument.tensor:
            yield "dtype", dtype_name(argument.tensor.dtype)
            yield from _facets_for("layout", [argument.tensor.layout])


def _of_implementation(spec: ImplementationRevision) -> Iterator[Facet]:
    revision = spec.project_revision
    yield "language", spec.callable.language
    yield from _facets_for("revision", [revision.version, revision.commit])
    yield from _facets_for("license", [spec.licensing.concluded or spec.licensing.declared])
    if _has_source(spec):
        yield "source", "true"
    if spec.build_variants:
        yield "installable", "true"


def _has_source(spec: ImplementationRevision) -> bool:
    """Whether an implementation names a source file or a repository."""
    return spec.source is not UNSET or spec.project_revision.repository is not UNSET


def _axes(axes: Mapping[str, object]) -> Iterator[Facet]:
    return (("axis", f"{name}={value_text(value)}") for name, value in axes.items())


def _facets_for(facet: str, values: Iterable[object]) -> Iterator[Facet]:
    """Return one facet for each of the values that is a non-empty string."""
    return ((facet, value) for value in values if value and isinstance(value, str))
