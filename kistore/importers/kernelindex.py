"""Read KernelIndex's files: run bundles, submission bundles and catalog exports.

In an export, columns that repeat a manifest are only claims. A row with a wrong digest is refused,
because its manifest is then not the one that was published. Any other wrong claim gives a notice,
and the value computed from the manifest is used.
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
    as_type,
    as_value,
    members,
    read_manifest,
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

# These tables are skipped: they derive from the manifests, or describe files that are not exported.
_DERIVED_TABLES = ("measurements", "serving_measurements", "record_events", "artifacts")


class _CatalogTable(NamedTuple):
    """One table of a catalog export.

    `columns` are all the known ones: those that are read, and those that only repeat a manifest.
    """

    columns: frozenset[str]
    kinds: tuple[type[Strict], ...] = ()
    digest_column: str | None = None


def _table(
    kinds: tuple[type[Strict], ...], digest_column: str | None, columns: str
) -> _CatalogTable:
    """Describe a table of manifests, given the columns that it has beyond the shared ones."""
    shared = ("id", "manifest", "schemaVersion", "createdAt", digest_column or "id")
    return _CatalogTable(frozenset((*shared, *columns.split())), kinds, digest_column)


_TABLES = {
    "sources": _CatalogTable(frozenset(("id", "slug", "kind", "name", "policy", "createdAt"))),
    "operation_aliases": _CatalogTable(frozenset(("operationId", "alias"))),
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


def read_run_bundle(node: Any) -> list[Labelled]:
    """Return a bundle's run, protocol and environment, in that order."""
    bundle = members(node, "a run bundle")
    check_keys(bundle, RUN_BUNDLE_FIELDS, RUN_BUNDLE_FIELDS)
    run = read_manifest(bundle["run"], "run", kinds=(BenchmarkRun,))
    spec = run.manifest.spec
    assert isinstance(spec, BenchmarkRun)
    return [
        run,
        _read_companion(bundle["protocol"], "protocol", BenchmarkProtocol, spec.protocol_digest),
        _read_companion(
            bundle["environment"], "environment", ExecutionEnvironment, spec.environment_digest
        ),
    ]


def _read_companion(node: Any, role: str, kind: type[Strict], named: str) -> Labelled:
    """Read a bundle's protocol or environment, which must have the digest that the run names."""
    if isinstance(node, msgspec.Raw) and len(node) < 16384:
        found = _read_cached(bytes(node), role, kind)
    else:
        found = read_manifest(node, role, kinds=(kind,))
    actual = format_digest(found.manifest.digest)
    if actual != named:
        raise InputError(
            f"the run names {named}, but the bundle's {role} has the digest {actual}",
            hint=f"the {role} was changed after the run was made, or belongs to another run",
            path=("run", "spec", f"{role}Digest"),
        )
    return found


@functools.lru_cache(maxsize=256)
def _read_cached(text: bytes, role: str, kind: type[Strict]) -> Labelled:
    """Read a protocol or environment through a cache, since thousands of bundles share a few."""
    return read_manifest(msgspec.Raw(text), role, kinds=(kind,))


def read_submission_item(section: str, node: Any) -> list[Labelled]:
    """Return the manifests in one item of a submission bundle's section."""
    if section == "runs":
        return read_run_bundle(node)
    if section != "implementations":
        return [read_manifest(node, kinds=_SECTION_KINDS[section])]
    item = members(node)
    fields = ("projectSlug", "manifest")
    check_keys(item, fields, fields)
    try:
        slug = validate(as_value(item["projectSlug"]), str)
    except InputError as error:
        raise error.under("projectSlug") from None
    found = read_manifest(item["manifest"], "manifest", kinds=(ImplementationRevision,))
    return [with_facts(found, project=Project(slug))]


class CatalogReader:
    """Reads the rows of one catalog export, in any order. Call `finish` after the last."""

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
        self._notice_counts: Counter[str] = Counter()

    def read(self, document: Document, fields: Mapping[str, Any]) -> list[Item]:
        """Return the items of one `{table, row}` document, or none yet if it needs a later row."""
        check_keys(fields, fields, ("table", "row"))
        name = as_type(fields["table"], str)
        if name not in _TABLES:
            if name not in _DERIVED_TABLES:
                self._unknown.add(f"table {quoted(name)}")
            return []
        try:
            return self._read_row(document, name, fields["row"])
        except InputError as error:
            raise error.under("row") from None

    def finish(self) -> Iterator[Document]:
        """Yield the rows that were set aside. The caller reads them again, then takes `notices`."""
        self._finishing = True
        if self._waiting is not None:
            with self._waiting as waiting:
                waiting.seek(0)
                for _ in range(self._waiting_count):
                    node, line, path = pickle.load(waiting)
                    yield Document(msgspec.Raw(node) if type(node) is bytes else node, line, path)

    def notices(self) -> list[Notice]:
        """Return the notices about the export as a whole."""
        notices = [f"{text}: {count:,}" for text, count in self._notice_counts.items()]
        if self._unknown:
            names = ", ".join(sorted(self._unknown)[:50])
            notices.append(f"ignored what this version does not know: {names}")
        return [Notice(text) for text in notices]

    def _read_row(self, document: Document, name: str, node: Any) -> list[Item]:
        table = _TABLES[name]
        row = members(node)
        columns = as_type(node, _Columns)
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
            found = read_manifest(row["manifest"], "manifest", kinds=table.kinds)
            companions = []
        digest = format_digest(found.manifest.digest)
        spec = found.manifest.spec
        claimed = as_value(row.get(table.digest_column or ""))
        if claimed is not None and claimed != digest:
            raise InputError(
                f"the row claims {quoted(str(claimed))}, but its manifest has the digest {digest}",
                hint="the manifest or the claim was changed after the export was made",
                path=(table.digest_column or "",),
            )
        self._remember(columns, digest, spec)

        # An operation always waits, because a row with an alias for it may still follow.
        if not self._finishing and (name == "operations" or self._needs_later_row(columns, spec)):
            self._set_aside(document)
            return []
        # Corrections go first, so that no commit can hold the run without them.
        return [
            *(_corrections(found, columns) if isinstance(spec, RUN_KINDS) else ()),
            self._labelled(found, columns),
            *companions,
            *self._wrong_claims(document, row, spec),
        ]

    def _remember(self, columns: _Columns, digest: str, spec: Strict) -> None:
        """Keep what other rows need from this one."""
        if isinstance(spec, SoftwareProject) and columns.slug:
            self._projects[columns.id] = Project(columns.slug, spec.name, digest)
        elif isinstance(spec, WORKLOAD_KINDS):
            self._workloads[digest] = groups.workload_key_parts(spec)
        elif isinstance(spec, ModelRevision | ServingWorkload):
            self._serving_inputs[digest] = spec

    def _needs_later_row(self, columns: _Columns, spec: Strict) -> bool:
        """Whether the row refers to another that has not been read yet."""
        if self._lacks_source_or_project(columns):
            return True
        if isinstance(spec, BenchmarkRun):
            return spec.workload_digest not in self._workloads
        needed = groups.shared_inputs(spec) if isinstance(spec, ServingRun) else []
        return any(digest not in self._serving_inputs for digest in needed)

    def _lacks_source_or_project(self, columns: _Columns) -> bool:
        return bool(
            (columns.source_id and columns.source_id not in self._sources)
            or (columns.project_id and columns.project_id not in self._projects)
        )

    def _set_aside(self, document: Document) -> None:
        """Write the row to a temporary file, from which `finish` reads it back."""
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
        """Return the manifest with the label facts that its row and related rows give."""
        if self._lacks_source_or_project(columns):
            self._notice_counts["rows whose source or project is not in the export"] += 1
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

    def _wrong_claims(
        self, document: Document, row: Mapping[str, Any], spec: Strict
    ) -> list[Notice]:
        """Return a notice for each column that disagrees with the row's manifest."""
        return [
            Notice(
                f"line {document.line}: the row claims {column} {str(claimed)[:80]}, "
                f"but its manifest gives {derived}, which is used"
            )
            for column, derived in self._derived_columns(spec).items()
            if (claimed := as_value(row.get(column))) is not None and claimed != derived
        ]

    def _derived_columns(self, spec: Strict) -> dict[str, object]:
        """Return the values that a run's columns should have, as far as they can be computed."""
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


def _corrections(run: Labelled, columns: _Columns) -> Iterator[Correction]:
    """Yield the retraction and the supersession that a run's row claims, if any."""
    if columns.retracted_at:
        yield Correction(run.manifest.digest, None, columns.retracted_at, columns.retraction_reason)
    if columns.supersedes_id:
        yield Correction(run.manifest.digest, columns.supersedes_id)
