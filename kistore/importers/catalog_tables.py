"""The tables and columns of a KernelIndex catalog export."""

from typing import NamedTuple

from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import Strict
from ..manifests.kinds import WORKLOAD_KINDS
from ..manifests.serving import (
    ModelRevision,
    ServingConfiguration,
    ServingRun,
    ServingStackRevision,
    ServingWorkload,
)
from ..manifests.software import ImplementationRevision, SoftwareProject
from ..manifests.workloads import OperationSpec


class Table(NamedTuple):
    """`columns` are all that are known: those that are read, and those that repeat a manifest."""

    columns: frozenset[str]
    kinds: tuple[type[Strict], ...] = ()
    digest_column: str | None = None


def _table(kinds: tuple[type[Strict], ...], digest_column: str | None, columns: str) -> Table:
    shared = ("id", "manifest", "schemaVersion", "createdAt", digest_column or "id")
    return Table(frozenset((*shared, *columns.split())), kinds, digest_column)


_RUN_COLUMNS = """sourceId status observedAt publishedAt protocolKey reported supersedesId
    retractedAt retractionReason workloadId """

TABLES = {
    "sources": Table(frozenset(("id", "slug", "kind", "name", "policy", "createdAt"))),
    "operation_aliases": Table(frozenset(("operationId", "alias"))),
    "projects": _table(
        (SoftwareProject,), None, "slug name normalizedName canonicalUrl licenseExpression"
    ),
    "operations": _table((OperationSpec,), "semanticDigest", "slug family name tags supersedesId"),
    "workloads": _table(
        WORKLOAD_KINDS, "workloadDigest", "operationId shapeSummary dtypes layoutKeys"
    ),
    "implementations": _table(
        (ImplementationRevision,),
        "implementationDigest",
        """projectId operationId slug sourceRevision language framework targetArchitectures
        licenseExpression sourceAvailable installable title installKind installCommand
        licenseDeclared supersedesId""",
    ),
    "benchmark_runs": _table(
        (BenchmarkRun,),
        "runDigest",
        _RUN_COLUMNS
        + """implementationId hardwareVendor hardwareModel hardwareArchitecture driverMajor
        cudaMajor environmentKey correctnessKey comparisonKey primaryMetric primaryValue
        primaryUnit primaryStatistic sampleCount uncertaintyLow uncertaintyHigh
        reproducedByKernelindex independentReplicationCount sourceAvailable installable
        licenseExpression hasRawEvidence sourceNative environmentSummary""",
    ),
    "model_revisions": _table(
        (ModelRevision,), "modelDigest", "slug name parameterCount contextLength tokenizer license"
    ),
    "serving_stack_revisions": _table(
        (ServingStackRevision,), "stackDigest", "projectId slug name version"
    ),
    "serving_configurations": _table(
        (ServingConfiguration,),
        "configurationDigest",
        "stackRevisionId dtype quantization tensorParallel summary",
    ),
    "serving_workloads": _table(
        (ServingWorkload,), "workloadDigest", "slug name streaming loadGeneration"
    ),
    "serving_runs": _table(
        (ServingRun,),
        "runDigest",
        _RUN_COLUMNS
        + """modelRevisionId configurationId cohortKey qualityPolicy metricSetKey scenario
        acceleratorVendor acceleratorModel acceleratorCount nodeCount totalAccelerators""",
    ),
}

# Derived from the manifests, or describing files that an export does not hold.
DERIVED_TABLES = ("measurements", "serving_measurements", "record_events", "artifacts")
