"""The table of built-in kinds, and the links from one manifest to others."""

from collections.abc import Callable

import msgspec

from .benchmarks import BenchmarkProtocol, BenchmarkRun, ExecutionEnvironment
from .custom import Custom
from .fields import Strict
from .serving import (
    ModelRevision,
    ServingConfiguration,
    ServingRun,
    ServingStackRevision,
    ServingWorkload,
)
from .software import Candidate, ImplementationRevision, SoftwareProject, SourceTree, Task
from .workloads import OperationSpec, WorkloadCase, WorkloadSuite

_API_VERSION = "kernelindex.dev/v1alpha1"
_OWN_API_VERSION = "kistore/v1"

# The kinds that kistore defines. All others are KernelIndex's.
OWN_KINDS = (Candidate, SourceTree, Task)

# Each class is the `spec` of the kind that it is named after.
KINDS: dict[str, type[Strict]] = {
    spec.__name__: spec
    for spec in (
        BenchmarkProtocol,
        BenchmarkRun,
        ExecutionEnvironment,
        ImplementationRevision,
        ModelRevision,
        OperationSpec,
        ServingConfiguration,
        ServingRun,
        ServingStackRevision,
        ServingWorkload,
        SoftwareProject,
        WorkloadCase,
        WorkloadSuite,
        *OWN_KINDS,
    )
}

Run = BenchmarkRun | ServingRun
RUN_KINDS = (BenchmarkRun, ServingRun)
# What a receipt can prove, and a statement can attest or withdraw.
CLAIM_KINDS = (*RUN_KINDS, Custom)
WORKLOAD_KINDS = (WorkloadCase, WorkloadSuite)
TASK_KINDS = (*WORKLOAD_KINDS, Task)
IMPLEMENTATION_KINDS = (ImplementationRevision, Candidate)


class Link(msgspec.Struct, frozen=True, gc=False):
    """A manifest's reference to another by digest. Only a manifest of one of `kinds` satisfies it.

    An `optional` link may instead name something that is not a manifest, such as an artifact.
    """

    role: str
    digest: str
    kinds: tuple[type[Strict], ...]
    optional: bool = False


def api_version_of(kind: type[Strict]) -> str:
    """Return the apiVersion of a built-in kind."""
    return _OWN_API_VERSION if kind in OWN_KINDS else _API_VERSION


def links(spec: Strict) -> list[Link]:
    """Return the links from a manifest's `spec` to other manifests."""
    match spec:
        case BenchmarkRun():
            return [
                Link("implementation", spec.implementation_digest, IMPLEMENTATION_KINDS),
                Link("workload", spec.workload_digest, TASK_KINDS),
                Link("protocol", spec.protocol_digest, (BenchmarkProtocol,)),
                Link("environment", spec.environment_digest, (ExecutionEnvironment,)),
            ]
        case ServingRun():
            return [
                Link("model", spec.model_digest, (ModelRevision,)),
                Link("configuration", spec.configuration_digest, (ServingConfiguration,)),
                Link("workload", spec.workload_digest, (ServingWorkload,)),
            ]
        case WorkloadCase() | WorkloadSuite():
            return [Link("operation", spec.operation_spec_digest, (OperationSpec,))]
        case ImplementationRevision():
            tree = spec.project_revision.tree_digest
            sources = [Link("sources", tree, (SourceTree,), optional=True)] if tree else []
            return [Link("operation", spec.operation.spec_digest, (OperationSpec,)), *sources]
        case Custom():
            return [Link(path, digest, (Strict,), optional=True) for path, digest in spec.digests()]
        case ServingConfiguration():
            return [Link("stack", spec.stack_digest, (ServingStackRevision,))]
    return []


def reachable(start: str, find_spec: Callable[[str], Strict | None]) -> list[str]:
    """Return a manifest's digest, and those of all held manifests that its links lead to."""
    found, seen = [start], {start}
    for digest in found:
        spec = find_spec(digest)
        for link in links(spec) if spec else ():
            if link.digest not in seen and isinstance(find_spec(link.digest), link.kinds):
                seen.add(link.digest)
                found.append(link.digest)
    return found
