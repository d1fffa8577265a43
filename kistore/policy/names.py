"""The names that kistore prints for a manifest, and the forms in which search compares them."""

import re

from ..manifests.benchmarks import BenchmarkProtocol, BenchmarkRun, ExecutionEnvironment
from ..manifests.fields import Strict
from ..manifests.labels import Label
from ..manifests.serving import (
    ModelRevision,
    ServingConfiguration,
    ServingRun,
    ServingStackRevision,
    ServingWorkload,
)
from ..manifests.software import Candidate, ImplementationRevision, Task
from ..manifests.workloads import OperationSpec, WorkloadCase, WorkloadSuite
from .groups import hardware_of

# The sign stays with its number, so that the 1 of "1× L40S" is not that of "Llama-3.1".
_TOKEN = re.compile(r"[^\W_]+×?")


def plain_name(name: str) -> str:
    """Return a name in lower case, with one space for each stretch of white space."""
    return " ".join(name.lower().split())


def tokens_of(text: str) -> list[str]:
    """Return the stretches of letters and digits in a text."""
    return _TOKEN.findall(text)


def shown_names(spec: Strict, label: Label) -> list[str]:
    """Return the names that tables and pages print for a manifest, other than a run's title."""
    names: list[object]
    match spec:
        case BenchmarkRun() | ServingRun():
            names = _of_run(spec, label)
        case OperationSpec() | WorkloadCase() | WorkloadSuite() | ServingWorkload():
            names = [label.title]
        case BenchmarkProtocol() | ServingConfiguration():
            names = [label.title]
        case Task():
            names = [label.title, spec.name]
        case ModelRevision():
            names = [label.title, spec.model]
        case ExecutionEnvironment():
            names = [label.title, spec.hardware.product]
        case ImplementationRevision(project_revision=revision):
            names = [label.title, revision.version, revision.commit]
        case Candidate():
            names = [label.title, spec.name, spec.revision, spec.commit]
            if spec.commit and spec.dirty:
                names.append(f"{spec.commit} with uncommitted changes")
        case ServingStackRevision(revision=revision):
            names = [label.title, spec.project.name, revision.version, revision.commit]
        case _:
            return []
    if project := label.project:
        names += project.slug, project.name
    return [name for name in dict.fromkeys(names) if name and isinstance(name, str)]


def _of_run(run: BenchmarkRun | ServingRun, label: Label) -> list[object]:
    """Return the names that a run has itself, and not from the manifests that it refers to."""
    names: list[object] = []
    if page := label.page:
        names += page.implementation, page.project, page.revision, page.operation, page.workload
    if isinstance(run, ServingRun):
        harness = f"{run.harness.name} {run.harness.version}"
        names += hardware_of(run, lambda _: None), harness, run.quality_policy
        names.append(run.source_native and run.source_native.benchmark)
    return names
