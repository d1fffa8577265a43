"""The table of kinds, and the references between them."""

import msgspec

from .benchmarks import BenchmarkProtocol, BenchmarkRun, ExecutionEnvironment
from .fields import Strict
from .serving import (
    ModelRevision,
    ServingConfiguration,
    ServingRun,
    ServingStackRevision,
    ServingWorkload,
)
from .software import ImplementationRevision, SoftwareProject
from .workloads import OperationSpec, WorkloadCase, WorkloadSuite

API_VERSION = "kernelindex.dev/v1alpha1"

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
    )
}

Run = BenchmarkRun | ServingRun
RUN_KINDS = (BenchmarkRun, ServingRun)
WORKLOAD_KINDS = (WorkloadCase, WorkloadSuite)


class Link(msgspec.Struct, frozen=True, gc=False):
    """A reference by digest. Only a manifest of one of `kinds` satisfies it."""

    role: str
    digest: str
    kinds: tuple[type[Strict], ...]


def links(spec: Strict) -> list[Link]:
    match spec:
        case BenchmarkRun():
            return [
                Link("implementation", spec.implementation_digest, (ImplementationRevision,)),
                Link("workload", spec.workload_digest, WORKLOAD_KINDS),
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
            return [Link("operation", spec.operation.spec_digest, (OperationSpec,))]
        case ServingConfiguration():
            return [Link("stack", spec.stack_digest, (ServingStackRevision,))]
    return []
