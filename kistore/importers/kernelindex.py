"""KernelIndex's files: run bundles, submission bundles and catalog exports.

Columns that repeat a manifest are claims. A wrong digest refuses its row, because the manifest is
then not the one that was published. Any other wrong claim is reported, and ours is used.
"""

import functools
import pickle
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

import msgspec

from ..canonical import format_digest
from ..errors import InputError, quoted
from ..manifests.benchmarks import BenchmarkProtocol, BenchmarkRun, ExecutionEnvironment
from ..manifests.fields import Strict
from ..manifests.kinds import RUN_KINDS, WORKLOAD_KINDS
from ..manifests.labels import Claims, Project, Source
from ..manifests.manifest import Labelled
from ..manifests.serving import (
    ModelRevision,
    ServingConfiguration,
    ServingRun,
    ServingStackRevision,
    ServingWorkload,
)
from ..manifests.software import ImplementationRevision, SoftwareProject
from ..manifests.validation import check_keys, validate
from ..manifests.workloads import OperationSpec
from ..policy import groups
from .items import (
    Correction,
    Document,
    Item,
    Notice,
    members,
    plain,
    read_manifest,
    typed,
    with_facts,
)

RUN_BUNDLE_FIELDS = ("run", "protocol", "environment")

_SECTION_KINDS: dict[str, tuple[type[Strict], ...]] = {
    "projects": (SoftwareProject,),
    "operations": (OperationSpec,),
    "workloads": WORKLOAD_KINDS,
}

_RUN_COLUMNS = """sourceId status observedAt publishedAt protocolKey reported supersedesId
    retractedAt retractionReason workloadId """

# Derived from the manifests, or describing files that an export does not hold.
DERIVED_TABLES = ("measurements", "serving_measurements", "record_events", "artifacts")


def read_run_bundle(node: Any) -> list[Labelled]:
    """The run, then its protocol and its environment."""
    bundle = members(node, "a run bundle")
    check_keys(bundle, RUN_BUNDLE_FIELDS, RUN_BUNDLE_FIELDS)
    run = read_manifest(bundle["run"], "run", kinds=(BenchmarkRun,))
    spec = run.manifest.spec
    assert isinstance(spec, BenchmarkRun)
    return [
        run,
        _companion(bundle["protocol"], "protocol", BenchmarkProtocol, spec.protocol_digest),
        _companion(
            bundle["environment"], "environment", ExecutionEnvironment, spec.environment_digest
        ),
    ]


def _companion(node: Any, role: str, kind: type[Strict], named: str) -> Labelled:
    if isinstance(node, msgspec.Raw) and len(node) < 16384:
        found = _repeated_companion(bytes(node), role, kind)
    else:
        found = read_manifest(node, role, kinds=(kind,))
    if (actual := format_digest(found.manifest.digest)) != named:
        raise InputError(
            f"the run names {named}, but the bundle's {role} has the digest {actual}",
            hint=f"the {role} was changed after the run was made, or belongs to another run",
            path=("run", "spec", f"{role}Digest"),
        )
    return found


@functools.lru_cache(maxsize=256)
def _repeated_companion(text: bytes, role: str, kind: type[Strict]) -> Labelled:
    """Thousands of bundles carry the same few protocols and environments."""
    return read_manifest(msgspec.Raw(text), role, kinds=(kind,))


def read_submission_item(section: str, node: Any) -> list[Labelled]:
    if section == "runs":
        return read_run_bundle(node)
    if section != "implementations":
        return [read_manifest(node, kinds=_SECTION_KINDS[section])]
    item = members(node)
    fields = ("projectSlug", "manifest")
    check_keys(item, fields, fields)
    try:
        slug = validate(plain(item["projectSlug"]), str)
    except InputError as error:
        raise error.under("projectSlug") from None
    found = read_manifest(item["manifest"], "manifest", kinds=(ImplementationRevision,))
    return [with_facts(found, project=Project(slug))]


class CatalogTable(NamedTuple):
    """`columns` are all that are known: those that are read, and those that repeat a manifest."""

    columns: frozenset[str]
    kinds: tuple[type[Strict], ...] = ()
    digest_column: str | None = None


def _table(
    kinds: tuple[type[Strict], ...], digest_column: str | None, columns: str
) -> CatalogTable:
    shared = ("id", "manifest", "schemaVersion", "createdAt", digest_column or "id")
    return CatalogTable(frozenset((*shared, *columns.split())), kinds, digest_column)


TABLES = {
    "sources": CatalogTable(frozenset(("id", "slug", "kind", "name", "policy", "createdAt"))),
    "operation_aliases": CatalogTable(frozenset(("operationId", "alias"))),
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


class _Columns(Claims, frozen=True):
    """The columns that become label facts, or lead to them."""

    id: str | None = None
    slug: str | None = None
    name: str | None = None
    published_at: str | None = None
    tags: list[str] | None = None
    policy: Source | None = None
    alias: str | None = None
    operation_id: str | None = None
    project_id: str | None = None
    source_id: str | None = None


def _corrections(run: Labelled, columns: _Columns) -> Iterator[Correction]:
    if columns.retracted_at:
        yield Correction(run.manifest.digest, None, columns.retracted_at, columns.retraction_reason)
    if columns.supersedes_id:
        yield Correction(run.manifest.digest, columns.supersedes_id)


class CatalogReader:
    """Reads one file's rows. Call `finish` after the last."""

    def __init__(self) -> None:
        self._sources: dict[str | None, Source] = {}
        self._projects: dict[str | None, Project] = {}
        self._aliases: defaultdict[str | None, set[str]] = defaultdict(set)
        self._workloads: dict[str, groups.WorkloadKeyParts] = {}
        self._serving_inputs: dict[str, Strict] = {}
        # Rows that need a later row wait on disk, so that no order of rows exhausts memory.
        self._waiting: IO[bytes] | None = None
        self._waiting_count = 0
        self._finishing = False
        self._unknown: set[str] = set()
        self._remarks: Counter[str] = Counter()

    def read(self, document: Document, line: Mapping[str, Any]) -> list[Item]:
        check_keys(line, line, ("table", "row"))
        name = typed(line["table"], str)
        if name not in TABLES:
            if name not in DERIVED_TABLES:
                self._unknown.add(f"table {quoted(name)}")
            return []
        try:
            return self._read_row(document, name, line["row"])
        except InputError as error:
            raise error.under("row") from None

    def finish(self) -> Iterator[Document]:
        """The rows that had to wait. Read them again, and then take the `notices`."""
        self._finishing = True
        if self._waiting is not None:
            with self._waiting as waiting:
                waiting.seek(0)
                for _ in range(self._waiting_count):
                    node, line, path = pickle.load(waiting)
                    yield Document(msgspec.Raw(node) if type(node) is bytes else node, line, path)

    def notices(self) -> list[Notice]:
        notices = [f"{remark}: {count:,}" for remark, count in self._remarks.items()]
        if self._unknown:
            names = ", ".join(sorted(self._unknown)[:50])
            notices.append(f"ignored what this version does not know: {names}")
        return [Notice(text) for text in notices]

    def _read_row(self, document: Document, name: str, node: Any) -> list[Item]:
        table, row = TABLES[name], members(node)
        columns = typed(node, _Columns)
        for column in row.keys() - table.columns:
            self._unknown.add(f"column {quoted(f'{name}.{column}')}")
        if name == "sources":
            policy = columns.policy or Source()
            source = msgspec.structs.replace(policy, slug=columns.slug, name=columns.name)
            self._sources[columns.id] = source
            return []
        if name == "operation_aliases":
            if columns.alias:
                self._aliases[columns.operation_id].add(columns.alias)
            return []

        check_keys(row, row, ("manifest",))
        if name == "benchmark_runs":
            try:
                found, *companions = read_run_bundle(row["manifest"])
            except InputError as error:
                raise error.under("manifest") from None
        else:
            found, companions = read_manifest(row["manifest"], "manifest", kinds=table.kinds), []
        digest, spec = format_digest(found.manifest.digest), found.manifest.spec
        claimed = plain(row.get(table.digest_column or ""))
        if claimed is not None and claimed != digest:
            raise InputError(
                f"the row claims {quoted(str(claimed))}, but its manifest has the digest {digest}",
                hint="the manifest or the claim was changed after the export was made",
                path=(table.digest_column or "",),
            )
        self._remember(columns, digest, spec)

        if not self._finishing and (name == "operations" or self._lacks(columns, spec)):
            self._wait(document)
            return []
        # Corrections go first, so that no commit can hold the run without them.
        return [
            *(_corrections(found, columns) if isinstance(spec, RUN_KINDS) else ()),
            self._labelled(found, columns),
            *companions,
            *self._check(document, row, spec),
        ]

    def _remember(self, columns: _Columns, digest: str, spec: Strict) -> None:
        if isinstance(spec, SoftwareProject) and columns.slug:
            self._projects[columns.id] = Project(columns.slug, spec.name, digest)
        elif isinstance(spec, WORKLOAD_KINDS):
            self._workloads[digest] = groups.workload_key_parts(spec)
        elif isinstance(spec, ModelRevision | ServingWorkload):
            self._serving_inputs[digest] = spec

    def _lacks(self, columns: _Columns, spec: Strict) -> bool:
        if self._lacks_credit(columns):
            return True
        if isinstance(spec, BenchmarkRun):
            return spec.workload_digest not in self._workloads
        needed = groups.shared_inputs(spec) if isinstance(spec, ServingRun) else []
        return any(digest not in self._serving_inputs for digest in needed)

    def _lacks_credit(self, columns: _Columns) -> bool:
        return bool(
            (columns.source_id and columns.source_id not in self._sources)
            or (columns.project_id and columns.project_id not in self._projects)
        )

    def _wait(self, document: Document) -> None:
        node, line, path = msgspec.structs.astuple(document)
        try:
            self._waiting = self._waiting or tempfile.TemporaryFile()  # noqa: SIM115
            pickle.dump(
                (bytes(node) if type(node) is msgspec.Raw else node, line, path), self._waiting
            )
        except (OSError, TypeError, pickle.PicklingError) as error:
            raise InputError(f"cannot be set aside in a temporary file: {error}") from None
        self._waiting_count += 1

    def _labelled(self, found: Labelled, columns: _Columns) -> Labelled:
        if self._lacks_credit(columns):
            self._remarks["rows whose source or project is not in the export"] += 1
        claimed = {name: getattr(columns, name) or None for name in Claims.__struct_fields__}
        return with_facts(
            found,
            id=columns.id,
            slug=columns.slug,
            published_at=columns.published_at,
            tags=columns.tags or None,
            aliases=sorted(self._aliases.get(columns.id, ())) or None,
            project=self._projects.get(columns.project_id) if columns.project_id else None,
            source=self._sources.get(columns.source_id) if columns.source_id else None,
            claims=Claims(**claimed) if any(claimed.values()) else None,
        )

    def _check(self, document: Document, row: Mapping[str, Any], spec: Strict) -> list[Notice]:
        return [
            Notice(
                f"line {document.line}: the row claims {column} {str(claimed)[:80]}, "
                f"but its manifest gives {derived}, which is used"
            )
            for column, derived in self._derive(spec).items()
            if (claimed := plain(row.get(column))) is not None and claimed != derived
        ]

    def _derive(self, spec: Strict) -> dict[str, object]:
        if isinstance(spec, ServingRun):
            key = groups.comparison_key(spec, self._serving_inputs.get)
            return {"status": spec.status} | ({"cohortKey": format_digest(key)} if key else {})
        if not isinstance(spec, BenchmarkRun):
            return {}
        primary = groups.primary_measurement(spec)
        derived: dict[str, object] = {
            "status": spec.status,
            "protocolKey": spec.protocol_digest,
            "environmentKey": spec.environment_digest,
            "primaryValue": primary and primary.value,
            "primaryUnit": primary and primary.unit,
        }
        if workload := self._workloads.get(spec.workload_digest):
            derived["correctnessKey"] = workload.correctness
            derived["comparisonKey"] = format_digest(groups.benchmark_key(spec, workload))
        return derived
