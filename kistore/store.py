"""The public `Store` and `Batch`, and the functions that open, create and clone a store.

Each method hands its work to a lower layer. Most of those are imported on first use, so that a
quick query never loads the importers.
"""

import functools
import itertools
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, Unpack

import msgspec
from msgspec.structs import replace

from . import limits
from .arguments import (
    AcceptKeys,
    ArtifactSource,
    ImportOptions,
    Keys,
    ManifestLike,
    PathLike,
    RunFields,
    RunSetting,
    Source,
    Writable,
)
from .canonical import format_digest, parse_digest
from .errors import InputError, StoreError, quoted
from .history.results import Gate, Series
from .late import lazy_module
from .manifests.lineage import is_digest
from .offline import absolute, parse_authority, parse_keys, parse_witnesses
from .policy import KNOWN_RULES
from .policy.corrections import CORRECTION_REASONS
from .policy.trust import trusted_key
from .progress import OnProgress, ignore_progress
from .query import floors, leaders, listings, refs
from .query.filters import FILTERS, parse_query
from .query.listings import GroupOrder
from .query.refs import StatementRequest
from .query.search import search_groups
from .query.snapshot import StoredManifest, snapshot
from .query.tables import TableFacts
from .results import (
    AddResult,
    Artifact,
    Backup,
    Capped,
    CheckedOut,
    Checkpoint,
    Citation,
    Comparison,
    Exported,
    Group,
    ImplementationRank,
    Issued,
    Key,
    Log,
    LogEntry,
    ManifestDossier,
    Overall,
    Receipt,
    Record,
    Recorded,
    Reindexed,
    Related,
    Rotated,
    Run,
    RunDossier,
    Samples,
    Seal,
    Sealed,
    Search,
    Site,
    Statement,
    Synced,
    Trust,
    Unfollowed,
    Verification,
)
from .signing import Signing
from .storage import settings
from .storage.folder import Folder, check_format
from .storage.keys import Keyring
from .storage.logs import NO_LOG, own_log
from .storage.logs import Log as StoredLog
from .storage.manifests import all_names
from .storage.objects import find_object, read_object

if TYPE_CHECKING:
    import tempfile

    from . import kinds, web
    from .exporting import artifacts as exporting_artifacts
    from .exporting import export as exporting_export
    from .exporting import tables as exporting_tables
    from .history import gate as history_gate
    from .history import series as history_series
    from .ingest import add as ingest_add
    from .ingest import artifacts as ingest_artifacts
    from .ingest import caps as ingest_caps
    from .ingest import record as ingest_record
    from .ingest import redaction as ingest_redaction
    from .ingest import rotation as ingest_rotation
    from .ingest import run_drafts
    from .ingest import sign as ingest_sign
    from .ingest import trust as ingest_trust
    from .integrity import verify as integrity_verify
    from .policy import explanations as policy_explanations
    from .query import artifacts as query_artifacts
    from .query import citation as query_citation
    from .query import compare as query_compare
    from .query import dossier as query_dossier
    from .query import implementations as query_implementations
    from .query import lineage as query_lineage
    from .query import logs as query_logs
    from .query import overall as query_overall
    from .query import receipts as query_receipts
    from .query import records as query_records
    from .query import sealed as query_sealed
    from .query import serving as query_serving
    from .sealing import make as sealing_make
    from .sealing import prove as sealing_prove
    from .storage import setup as storage_setup
    from .storage import witnessed as storage_witnessed
    from .sync import backup as sync_backup
    from .sync import publish as sync_publish
    from .sync import pull as sync_pull
    from .sync import sources as sync_sources
    from .sync import unfollow as sync_unfollow
    from .sync import witnessing as sync_witnessing
    from .web import server as web_server
    from .web import site as web_site
    from .web import site_folder as web_site_folder
else:
    exporting_artifacts = lazy_module("kistore.exporting.artifacts")
    exporting_export = lazy_module("kistore.exporting.export")
    exporting_tables = lazy_module("kistore.exporting.tables")
    history_gate = lazy_module("kistore.history.gate")
    history_series = lazy_module("kistore.history.series")
    ingest_add = lazy_module("kistore.ingest.add")
    ingest_artifacts = lazy_module("kistore.ingest.artifacts")
    ingest_caps = lazy_module("kistore.ingest.caps")
    ingest_record = lazy_module("kistore.ingest.record")
    ingest_redaction = lazy_module("kistore.ingest.redaction")
    ingest_rotation = lazy_module("kistore.ingest.rotation")
    ingest_sign = lazy_module("kistore.ingest.sign")
    ingest_trust = lazy_module("kistore.ingest.trust")
    integrity_verify = lazy_module("kistore.integrity.verify")
    kinds = lazy_module("kistore.kinds")
    policy_explanations = lazy_module("kistore.policy.explanations")
    query_artifacts = lazy_module("kistore.query.artifacts")
    query_citation = lazy_module("kistore.query.citation")
    query_compare = lazy_module("kistore.query.compare")
    query_dossier = lazy_module("kistore.query.dossier")
    query_implementations = lazy_module("kistore.query.implementations")
    query_logs = lazy_module("kistore.query.logs")
    query_overall = lazy_module("kistore.query.overall")
    query_lineage = lazy_module("kistore.query.lineage")
    query_receipts = lazy_module("kistore.query.receipts")
    query_records = lazy_module("kistore.query.records")
    query_sealed = lazy_module("kistore.query.sealed")
    query_serving = lazy_module("kistore.query.serving")
    run_drafts = lazy_module("kistore.ingest.run_drafts")
    sealing_make = lazy_module("kistore.sealing.make")
    sealing_prove = lazy_module("kistore.sealing.prove")
    storage_setup = lazy_module("kistore.storage.setup")
    storage_witnessed = lazy_module("kistore.storage.witnessed")
    sync_publish = lazy_module("kistore.sync.publish")
    sync_pull = lazy_module("kistore.sync.pull")
    sync_backup = lazy_module("kistore.sync.backup")
    sync_unfollow = lazy_module("kistore.sync.unfollow")
    sync_sources = lazy_module("kistore.sync.sources")
    sync_witnessing = lazy_module("kistore.sync.witnessing")
    web = lazy_module("kistore.web")
    web_server = lazy_module("kistore.web.server")
    web_site = lazy_module("kistore.web.site")
    web_site_folder = lazy_module("kistore.web.site_folder")
    tempfile = lazy_module("tempfile")


S = TypeVar("S", bound=msgspec.Struct)


class Store(Signing):
    """A folder of benchmark results, with the signed logs that make them checkable.

    Get one from `kistore.open`, `kistore.init` or `kistore.clone`. Threads may share it, and a
    forked child may go on using its parent's.

    A `ref` argument is a digest or a unique prefix of one, a name, or an upstream id. A `query` is
    words and filters, such as "softmax gpu:H100".
    """

    def __init__(self, path: PathLike, *, key_dir: PathLike | None = None) -> None:
        self.path = absolute(path)
        self.cloned: Synced | None = None
        check_format(self.path)
        self._keyring = Keyring(key_dir)
        self._open_folder: Folder | None = Folder(self.path)

    def __repr__(self) -> str:
        return f"<kistore.Store {str(self.path)!r}>"

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the paths, so that a spawned worker opens the store again."""
        return functools.partial(Store, key_dir=self._keyring.folder), (self.path,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __contains__(self, digest: object) -> bool:
        """Whether the store holds an object with this digest, which must be given in full."""
        if not (isinstance(digest, str) and is_digest(digest)):
            return False
        with self._folder.read() as tables:
            return find_object(tables, parse_digest(digest)) is not None

    def close(self) -> None:
        """Release the database. This is optional, since every write is durable when it returns."""
        self._open_folder = None

    @property
    def _folder(self) -> Folder:
        if self._open_folder is None:
            raise StoreError(f"the store at {self.path} has been closed")
        return self._open_folder

    # Adding results

    def add(
        self,
        *sources: Source,
        dry_run: bool = False,
        skip_invalid: bool = False,
        relabel: bool = False,
        apply_corrections: bool = False,
        batch_size: int = limits.BATCH_MANIFESTS,
        progress: OnProgress | None = None,
        **given: Unpack[ImportOptions],
    ) -> AddResult:
        """Validate, store and log manifests, tools' result files, statements and receipts.

        A source is the path of a file or folder, a file's content as bytes, a binary stream, a
        manifest or bundle as a dict, or an iterable of these. Each batch is one durable commit. If
        one fails, those before it stay, and a note on the error says how much was kept. `given`
        supplies what a tool's file does not say, such as `hardware` or `unit`.
        """
        progress = progress or ignore_progress
        options = ingest_add.AddOptions(
            skip_invalid, dry_run, relabel, apply_corrections, batch_size, progress, given
        )
        return ingest_add.Ingestion(self._folder, self._keyring, options).run(sources)

    def record(
        self, task: ManifestLike, candidate: ManifestLike, **fields: Unpack[RunFields]
    ) -> Recorded:
        """Store one run, durably, with its sources, samples, log and environment.

            store.record("softmax", "tiled", parameters={"rows": 4096}, samples=times, unit="ms")

        Give `samples` or a `value`, with a `unit`; or else a `status` such as "compile_error".
        Also: `config`, `sources`, `files`, `revision`, `branch`, `language`, `git`, `derived_from`,
        `better`, `metric`, `metrics`, `statistic`, `labels`, `log`, `artifacts`, `protocol`,
        `environment` and `observed_at`.
        """
        with self.batch() as batch:
            batch.record(task, candidate, **fields)
        return batch.runs[0]

    def batch(self) -> "Batch":
        """Return a `Batch`, which records many runs in one commit at the end of a `with` block."""
        return Batch(self._folder, self._keyring)

    def tried(
        self,
        task: ManifestLike,
        candidate: ManifestLike,
        *,
        retracted: bool = True,
        **setting: Unpack[RunSetting],
    ) -> list[Run]:
        """Return the runs, failed ones too, that `record` with these arguments would repeat.

        If sources are given, candidates are matched by their sources and config, whatever their
        name or commit. With `retracted=False`, retracted and superseded runs are left out.
        """
        found = ingest_record.tried(self._folder, task, candidate, setting)
        return [
            run for run in found if retracted or CORRECTION_REASONS.isdisjoint(run.reasons or ())
        ]

    def put(
        self,
        value: msgspec.Struct,
        *,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> str:
        """Store and log an instance of a registered kind, and return its digest.

        If the value is held under another name, it gets `name` as well.
        """
        manifest = kinds.manifest_of(value, name, labels)
        return ingest_record.commit_manifest(self._folder, self._keyring, manifest, name)

    def get(self, ref: str, struct: type[S]) -> S:
        """Return a manifest of a registered kind, as an instance of `struct`."""
        with snapshot(self._folder) as view:
            return kinds.instance_of(refs.resolve_manifest(view, ref).manifest.data, struct)

    def _issue(self, request: StatementRequest) -> Issued:
        return ingest_sign.issue_and_log(self._folder, self._keyring, request)

    # Searching, ranking and comparing

    def runs(
        self, query: str = "", *, limit: int | None = None, order: GroupOrder = "id"
    ) -> Iterator[Run]:
        """Yield the runs that match the query, group by group, and best first in each.

        `order` is that of the groups, as for `groups`.
        """
        return listings.list_runs(self._folder, query, limit, order)

    def groups(
        self, query: str = "", *, limit: int | None = None, order: GroupOrder = "id"
    ) -> Iterator[Group]:
        """Yield the comparison groups in which some run matches the query, in order of id.

        With `order="natural"`, those that have a whole name from the query come first, and
        otherwise they are sorted by operation, hardware and axes.
        """
        return listings.list_groups(self._folder, query, limit, order)

    def search(self, query: str, *, limit: int | None = None, order: GroupOrder = "id") -> Search:
        """Return the groups that match the query, and separately those that nearly match.

        If none matches, the result explains why. `order` is as for `groups`.
        """
        limit, natural = listings.check_limit(limit), listings.is_natural(order)
        with snapshot(self._folder) as view:
            return search_groups(view, parse_query(query), limit, natural=natural)

    def best(self, ref: str, *, floor: float | str | None = None) -> Run | None:
        """Return the run with the best value in one group, or None if no run there ranks.

        `ref` and `floor` are as for `rank`, but a query must match only one group that has such a
        run. Code that also gave a wrong output in the group's setting is left out.
        """
        with snapshot(self._folder) as view:
            matches = floors.with_floor(listings.select_groups(view, ref), floor)
            return leaders.best_run(view, ref, matches)

    def rank(
        self,
        ref: str,
        *,
        limit: int | None = None,
        unranked: bool = False,
        seal: str | None = None,
        order: Literal["rank", "value"] = "rank",
        floor: float | str | None = None,
        failures: bool = False,
    ) -> list[Run]:
        """Return a group's eligible runs with their ranks, best first.

        `ref` is the group's id, its comparison key, any run in it, or a query. If several groups
        match, they follow each other, and `limit` applies to each. Runs that share a rank are in
        order of evidence and then newest first, unless `order` is "value".

        With `unranked`, the runs that cannot rank follow the others. With `failures`, so do those
        of the same setting that have no measurement, under this group's id. A run that is better
        than `floor`, such as "2us", does not rank. With `seal`, the ranks are those of that seal.
        """
        limit = listings.check_limit(limit)
        if order not in ("rank", "value"):
            raise InputError(f'the order must be "rank" or "value", and is {quoted(str(order))}')
        with snapshot(self._folder) as view:
            if seal is not None:
                if floor is not None:
                    raise InputError("a seal has fixed its ranks, so it takes no floor")
                view, ref = query_sealed.as_of(view, seal), listings.pin_group(view, ref)
            matches = floors.with_floor(listings.select_groups(view, ref), floor)
            return leaders.ranked_rows(
                matches, limit, by_value=order == "value", unranked=unranked, failures=failures
            )

    def rank_implementations(
        self,
        ref: str,
        *,
        limit: int | None = None,
        floor: float | str | None = None,
        failures: bool = False,
    ) -> list[ImplementationRank]:
        """Return a group's implementations, each ranked by the median of its runs.

        The arguments are as for `rank`. A run beyond the `floor` counts as failed.
        """
        limit = listings.check_limit(limit)
        with snapshot(self._folder) as view:
            matches = floors.with_floor(listings.select_groups(view, ref), floor)
            groups = (
                query_implementations.rank_implementations(view, match, failures=failures)
                for match in (leaders.without_folded(matches) if failures else matches)
            )
            return [row for rows in groups for row in itertools.islice(rows, limit)]

    def rank_all_shapes(
        self, query: str, *, baseline: str, floor: float | str | None = None
    ) -> list[Overall]:
        """Rank implementations over all of an operation's workloads.

        Each is ranked by the geometric mean of its speedups over the implementation `baseline`. A
        run that is better than `floor` counts as failed.
        """
        with snapshot(self._folder) as view:
            shapes = floors.with_floor(query_overall.all_shapes_of(view, query), floor)
            return query_overall.rank_overall(view, shapes, baseline)

    def table(self, query: str = "") -> Any:
        """Return the runs that match the query as a `pyarrow.Table`, for pandas or polars.

        Each parameter, config setting and further metric has a column of its own.
        """
        return exporting_tables.arrow_table(self._folder, query)

    def lineage(
        self, ref: str, direction: Literal["up", "down"] = "up", *, depth: int | None = None
    ) -> list[Related]:
        """Return all that a manifest or artifact rests on, or for "down" all that rests on it.

        The nearest come first, and none is further than `depth` links.
        """
        with snapshot(self._folder) as view:
            return query_lineage.lineage(view, ref, direction, depth)

    def manifests(self, kind: type[msgspec.Struct] | str) -> list[Related]:
        """Return the manifests of one of your own kinds, given as its Struct or by its name."""
        api_version, name = (None, kind) if isinstance(kind, str) else kinds.names_of(kind)
        with snapshot(self._folder) as view:
            return query_lineage.of_kind(view, name, api_version)

    def samples(self, run: str | Run) -> Samples:
        """Return a run's samples, in the unit that they were recorded in. There may be none."""
        ref = run.digest if isinstance(run, Run) else run
        return exporting_artifacts.samples_of(self._folder, ref)

    def sources(self, ref: str | Run) -> dict[str, str]:
        """Return the text of each source file of an implementation, or of a run's, by its path.

        Bytes that are not UTF-8 become surrogate escapes. `checkout` writes files as they are.
        """
        ref = ref.digest if isinstance(ref, Run) else ref
        return exporting_artifacts.sources_of(self._folder, ref)

    def show(self, ref: str) -> RunDossier | ManifestDossier | Statement:
        """Return all that is known about a run, a manifest of another kind, or a statement."""
        with snapshot(self._folder) as view:
            found = refs.resolve_shown(view, ref)
            if isinstance(found, StoredManifest):
                return query_dossier.dossier_of(view, found)
            return policy_explanations.StatementExplainer(view).explain(
                found, target=view.statement(found.subject)
            )

    def compare(
        self,
        *refs: str,
        allow_different: str | Collection[str] = (),
        fail_if_slower: float | None = None,
    ) -> Comparison:
        """Compare runs or implementations, and return which is better and by how much.

        Several runs are each compared with the first, and a single run with its group's leader. Two
        implementations are compared workload by workload, and each may be given as a query.
        `fail_if_slower` is a threshold in percent. Exceeding it raises nothing: check the result's
        `regressions` and `comparable`.
        """
        allowed = [allow_different] if isinstance(allow_different, str) else allow_different
        with snapshot(self._folder) as view:
            return query_compare.Comparer(view, allowed, fail_if_slower).compare(refs)

    def history(
        self, query: str = "", *, branch: str | None = None, last: int | None = None
    ) -> list[Series]:
        """Return a series for each benchmark that matches the query, with the changes in it.

        It runs along a `branch`, by default the main one, in the order of its commits. With `last`,
        only that many of the latest measured revisions are read.
        """
        with snapshot(self._folder) as view:
            return history_series.list_series(view, query, branch, history_series.Span(last))

    def gate(
        self,
        revision: str | None = None,
        *,
        base: str | None = None,
        query: str = "",
        fail_if_slower: float = 5,
        thresholds: Mapping[str, float] | None = None,
        allow_missing: bool = False,
        any_hardware: bool = False,
        log: str | None = None,
        git: bool | PathLike = False,
    ) -> Gate:
        """Judge one revision's results against the history up to its merge base with `base`.

        `base` is a branch or a revision, by default the main branch. A regression raises nothing:
        check the result's `passed`. `fail_if_slower` is in percent, as are the `thresholds` for
        benchmarks by name, in which `*` stands for any text. `log` is the origin of the log whose
        history counts. With `git`, names and ancestors are also looked up in that repository, and
        `revision` is by default the commit that is checked out; otherwise it is the latest added.
        """
        options = history_gate.GateOptions(
            base, query, fail_if_slower, thresholds or {}, allow_missing, any_hardware, log, git
        )
        with snapshot(self._folder) as view:
            return history_gate.judge(view, revision, options)

    def records(
        self, ref: str = "", *, history: bool | None = None, order: GroupOrder = "id"
    ) -> Iterator[Record]:
        """Yield records, which are runs that beat all before them in their group.

        For one group this is its whole history. For a query it is the current record of each group
        that matches. `history` overrides that choice. `order` is as for `groups`.
        """
        return query_records.list_records(self._folder, ref, history, listings.is_natural(order))

    def serving(
        self, ref: str = "", *, objective: str | None = None, where: str | Sequence[str] = ()
    ) -> list[Run]:
        """Return serving runs, group by group, ranked by `objective`.

        Without an objective, the runs on the Pareto frontier come first. `where` has constraints
        such as `ttft_ms<=450`. Runs that miss one come last, with their `reasons`.
        """
        with snapshot(self._folder) as view:
            return query_serving.list_serving(
                view, ref, objective, [where] if isinstance(where, str) else where
            )

    def cite(self, ref: str) -> Citation:
        """Return a citation of a run as text and BibTeX, with a permalink if `base_url` is set."""
        with snapshot(self._folder) as view:
            return query_citation.cite(view, ref, settings.base_url(self._folder))

    def export(
        self,
        destination: PathLike | Writable,
        query: str = "",
        *,
        format: str | None = None,
        project: str | None = None,
    ) -> Exported:
        """Write the runs that match the query, or everything, to a path or a binary stream.

        `format` is manifests, submission, csv or parquet.
        """
        return exporting_export.export(self._folder, destination, query, format, project)

    # Artifacts

    def artifact_add(
        self,
        *sources: ArtifactSource,
        media_type: str | None = None,
        progress: OnProgress | None = None,
    ) -> list[Artifact]:
        """Store and log files, binary streams or bytes as artifacts, in one commit.

        Memory use does not grow with their size.
        """
        progress = progress or ignore_progress
        return ingest_artifacts.add_artifacts(
            self._folder, self._keyring, sources, media_type, progress
        )

    def artifact_get(
        self, ref: str, destination: PathLike | Writable, *, progress: OnProgress | None = None
    ) -> Artifact:
        """Write an artifact to a path or a binary stream, verifying each chunk first."""
        return exporting_artifacts.get_artifact(
            self._folder, ref, destination, progress or ignore_progress
        )

    def artifact_check(self, ref: str) -> Artifact:
        """Rehash an artifact's chunks, in parallel, and raise if one is damaged."""
        return exporting_artifacts.check_artifact(self._folder, ref)

    def artifact_list(self, ref: str | None = None) -> Iterator[Artifact]:
        """Yield the artifacts that the manifest `ref` names, directly or through its references.

        That includes those whose bytes are not held. Without `ref`, yield all that were logged.
        """
        if ref is None:
            return query_artifacts.list_artifacts(self._folder)
        with snapshot(self._folder) as view:
            return iter(query_artifacts.artifacts_of(view, refs.resolve_manifest(view, ref)))

    def artifact_fetch(
        self, ref: str, source: PathLike | None = None, *, progress: OnProgress | None = None
    ) -> list[Artifact]:
        """Fetch artifacts that a pull left out, and return the state of each.

        `ref` names one artifact, or a manifest whose artifacts are wanted. Without `source`, every
        remembered mirror is asked.
        """
        return sync_pull.fetch_artifacts(self._folder, ref, source, progress or ignore_progress)

    def checkout(self, ref: str, folder: PathLike) -> CheckedOut:
        """Write the source files of an implementation, or of a run's, into `folder`."""
        return exporting_artifacts.check_out(self._folder, ref, folder)

    # Proofs, seals and trust

    def prove(
        self,
        *refs: str,
        artifacts: bool = False,
        rank: bool = False,
        seal: str | None = None,
        progress: OnProgress | None = None,
    ) -> Receipt:
        """Return a receipt, which proves offline that these runs were logged.

        With `artifacts`, it includes those of their artifacts that are held. With `rank`, it also
        proves their ranks, and the store seals first if needed. `seal` names an existing seal to
        prove the ranks in. If the store has witnesses, a quorum of them must first cosign.
        """
        notices: list[str] = []

        def cosign() -> list[StoredLog]:
            cosigned = sync_witnessing.get_quorum(self._folder, limits.FETCH_SECONDS)
            notices.extend(cosigned.notices)
            return cosigned.logs

        if rank or seal is not None:
            progress = progress or ignore_progress
            receipt = sealing_prove.prove_ranks(
                self._folder,
                self._keyring,
                refs,
                progress,
                which=seal,
                artifacts=artifacts,
                cosign=cosign,
            )
        else:
            logs = cosign()
            with snapshot(self._folder) as view:
                view.pin_checkpoints(logs)
                chunks = self._folder.chunks if artifacts else None
                receipt = query_receipts.make_receipt(view, refs, chunks)
        return replace(receipt, notices=(*notices, *receipt.notices))

    def seal(
        self, *, force: bool = False, rules: int = 2, progress: OnProgress | None = None
    ) -> Sealed:
        """Log a seal: an entry that commits to all ranks, so that they can be proved.

        If neither a standing nor the policy has changed since the last seal, none is logged unless
        `force` is set. `rules=1` makes a seal without a policy, which kistore 0.1.0 can check.
        """
        name = f"kistore-rules/{rules}"
        if name not in KNOWN_RULES:
            raise InputError(f"there are no rules {rules!r}", hint="use 1 or 2")
        return sealing_make.seal(
            self._folder, self._keyring, progress or ignore_progress, force=force, rules=name
        )

    def seals(self) -> list[Seal]:
        """Return the seals of every log, the store's own log first, and oldest first in each."""
        with snapshot(self._folder) as view:
            return [query_sealed.seal_row(view, each) for each in query_sealed.all_seals(view)]

    def trust_list(self) -> Trust:
        """Return the trust policy: the trusted keys, their roles, the tolerance and switches."""
        return ingest_trust.list_trust(self._folder)

    def trust_add(
        self, key: str | Key, *roles: str, name: str | None = None, operator: str | None = None
    ) -> Trust:
        """Give roles to a verifier key, in addition to those it has, and return the new policy.

        The roles are log, runner, maintainer and authority.
        """
        (parsed,) = parse_keys(key)
        return ingest_trust.add_trust(self._folder, trusted_key(parsed, roles, name, operator))

    def trust_remove(self, key: str | Key, *roles: str) -> Trust:
        """Take roles from a key, by default all of them, and return the new policy.

        The key may be given by its name.
        """
        return ingest_trust.remove_trust(self._folder, str(key).strip(), roles)

    def trust_tolerance(self, percent: float) -> Trust:
        """Set by how many percent a rerun may be worse than the claim. Return the new policy."""
        return ingest_trust.set_tolerance(
            self._folder, f"{percent:f}".rstrip("0").rstrip(".") + "%"
        )

    def trust_set(self, *, reruns_apart: bool | None = None, ties_off: bool | None = None) -> Trust:
        """Set the switches for competitions, and return the new policy. None leaves one as it is.

        With `reruns_apart`, a runner's rerun takes no place of its own. With `ties_off`, runs rank
        by value alone, whatever intervals they state.
        """
        switches = {"reruns_apart": reruns_apart, "ties_off": ties_off}
        return ingest_trust.set_switches(self._folder, switches)

    def trust_cap(
        self,
        key: str | Key,
        *,
        seal: str | None = None,
        size: int | None = None,
        lift: bool = False,
        dry_run: bool = False,
    ) -> Capped:
        """End the power of a stolen key and its successors, and return what stops counting.

        What the key did within a frontier still counts: by default the logs as they are held now,
        or else those of a `seal`. `size` narrows that for the key's own log. `lift` removes the
        cap.
        """
        which = str(key).strip()
        return ingest_caps.cap(
            self._folder, which, seal=seal, size=size, lift=lift, dry_run=dry_run
        )

    def trust_recovery(
        self, key: str | Key, *, log: str | Key | None = None, remove: bool = False
    ) -> Trust:
        """Pin the recovery key of a followed `log`, or remove the pin. Return the new policy.

        Without `log`, it is the recovery key of the store's own log, and is offered to followers.
        """
        (parsed,) = parse_keys(key)
        which = None if log is None else str(log).strip()
        return ingest_rotation.pin_recovery_key(
            self._folder, self._keyring, parsed, which, remove=remove
        )

    def trust_witnesses(self, file: PathLike | None) -> Trust:
        """Set the policy file whose witnesses must cosign checkpoints. None removes the policy."""
        storage_witnessed.set_witness_policy(self._folder, parse_witnesses(file))
        return self.trust_list()

    def rotate(
        self,
        *,
        origin: str | None = None,
        recover: PathLike | None = None,
        seal: str | None = None,
        size: int | Mapping[str, int] | None = None,
    ) -> Rotated:
        """Retire the store's key, and go on in a new log named `origin`, under a new key.

        If the key is lost or stolen, `recover` is the file or the name of a private recovery key.
        The old log then counts up to the last checkpoint that this machine signed, or else up to
        `seal` or `size`.
        """
        if recover is not None:
            last_good = ingest_rotation.LastGood(seal, size)
            return ingest_rotation.recover(
                self._folder, self._keyring, os.fspath(recover), origin, last_good
            )
        if (seal, size) != (None, None):
            raise InputError("only a recovery takes a seal or a size")
        return ingest_rotation.rotate(self._folder, self._keyring, origin)

    # Mirrors and pages

    def publish(
        self,
        destination: PathLike,
        *,
        seal: bool = False,
        repair: bool = False,
        timeout: float = limits.FETCH_SECONDS,
        progress: OnProgress | None = None,
    ) -> Synced:
        """Write the new entries of every log to a mirror: a folder, a `.zip` or an `s3://` URL.

        With `seal`, the store seals first. With `repair`, every published file is compared with the
        store, and those that are wrong are replaced. If the store has witnesses, nothing is written
        until a quorum of them has cosigned.
        """
        target = sync_sources.open_destination(destination, timeout)
        sealed = self.seal(progress=progress) if seal else None
        cosigned = sync_witnessing.get_quorum(self._folder, timeout, ask_all=True)
        result = sync_publish.Publication(
            self._folder, target, progress or ignore_progress, repair=repair
        ).run()
        result = replace(result, notices=(*cosigned.notices, *result.notices))
        if "://" not in target.name and web_site_folder.count_redacted_downloads(
            self._folder, absolute(target.name)
        ):
            warning = "the site there still has a redacted artifact; `kistore site` removes it"
            result = replace(result, notices=(*result.notices, warning))
        return replace(result, seals=(sealed.seal,)) if sealed and sealed.appended else result

    def pull(
        self,
        source: PathLike | None = None,
        *,
        keys: Keys = (),
        authority: str | Key | None = None,
        accept_keys: AcceptKeys = False,
        artifacts: bool | None = None,
        min_size: int | Mapping[str, int] = 0,
        repair: bool = False,
        rejoin: bool = False,
        witnesses: PathLike | None = None,
        timeout: float = limits.FETCH_SECONDS,
        progress: OnProgress | None = None,
    ) -> Synced:
        """Fetch and verify the new entries of the trusted logs at a mirror.

        Without `source`, pull from every remembered mirror. A log that fails does not stop the
        others. The most serious error is raised at the end, and its `result` covers every log.
        With an `authority`, the store follows that key's latest sealed policy. With a policy file
        of `witnesses`, the mirror's checkpoints need their quorum. Both hold for later pulls too.
        """
        progress = progress or ignore_progress
        options = sync_pull.PullOptions(
            parse_keys(keys), accept_keys, artifacts, min_size, timeout, progress, repair, rejoin
        )._replace(authority=parse_authority(authority), witnesses=parse_witnesses(witnesses))
        return sync_pull.Pull(self._folder, self._keyring, options).run(source)

    def logs(self) -> list[Log]:
        """Return the logs that the store holds, with the mirrors that they came from."""
        return sync_sources.list_logs(self._folder)

    def unfollow(
        self, origin: str, *, force: bool = False, progress: OnProgress | None = None
    ) -> Unfollowed:
        """Remove a followed log, and everything that no other log holds.

        A log that this store once signed is removed only with `force`.
        """
        return sync_unfollow.unfollow(
            self._folder, origin, progress or ignore_progress, force=force
        )

    def forget(self, source: PathLike) -> None:
        """Stop pulling from a mirror. What was already pulled from it stays."""
        sync_sources.forget_source(self._folder, source)

    def serve(self, *, host: str = "127.0.0.1", port: int = 0) -> "web_server.Server":
        """Serve the store over HTTP as a mirror and as pages, and return the running `Server`.

        It answers from background threads. Port 0 picks any free port.
        """
        return web_server.Server(web_server.Application(self._folder), host, port)

    def site(
        self,
        folder: PathLike,
        *,
        compact: bool = False,
        rebuild: bool = False,
        progress: OnProgress | None = None,
    ) -> Site:
        """Write the store's pages into a folder, as a static site.

        Stale pages from an earlier call are removed. Other files, such as a mirror's, are left
        alone. Only what may have changed is rendered again, unless `rebuild` is set. A `compact`
        site has one file for each run.
        """
        if error := web.missing_extra():
            raise error
        name = os.fspath(folder)
        if not name or "://" in name or "\x00" in name:
            hint = "write the site to a folder, and upload that"
            raise InputError(f"{quoted(name)} is not the name of a folder", hint=hint)
        sync_witnessing.get_quorum(self._folder, limits.FETCH_SECONDS)
        report = progress or ignore_progress
        return web_site.write_site(
            self._folder, absolute(name), report, compact=compact, rebuild=rebuild
        )

    def base_url(self, url: str | None = None) -> str | None:
        """Return the public address of the store's pages, which citations link to.

        Given `url`, set the address first. An empty string unsets it.
        """
        if url is not None:
            settings.set_base_url(self._folder, url)
        return settings.base_url(self._folder)

    # The log, and upkeep

    def key(self) -> Key:
        """Return the verifier key of the store's own log, which others need to check it."""
        with self._folder.read() as tables:
            if (log := own_log(tables)) is NO_LOG:
                hint = "`kistore logs` has the keys that it follows; its first write starts a log"
                raise StoreError("the store signs no log of its own", hint=hint)
        key = log.key
        file = self._keyring.key_file(key)
        warnings = tuple(
            f"{other} is the key of another log named {key.name}; give each log its own origin"
            for other in self._keyring.others_of_origin(key)
        )
        key_file = str(file) if os.path.exists(file) else None
        return Key(key=str(key), origin=key.name, key_file=key_file, warnings=warnings)

    def checkpoint(self, *, origin: str | None = None) -> Checkpoint:
        """Return the latest signed checkpoint of the log `origin`, by default the store's own."""
        with self._folder.read_latest() as tables:
            return query_logs.checkpoint_of(query_logs.find_log(tables, origin))

    def log(
        self, *, origin: str | None = None, start: int = 0, limit: int | None = None
    ) -> Iterator[LogEntry]:
        """Yield the entries of the log `origin`, by default the store's own, oldest first.

        A negative `start` counts from the end.
        """
        return query_logs.list_entries(self._folder, origin, start, limit)

    def cat(self, ref: str) -> bytes:
        """Return an object's canonical bytes, after checking them against its digest."""
        with snapshot(self._folder) as view:
            return read_object(view.tables, refs.resolve_object(view, ref))[1]

    def verify(
        self,
        *,
        quick: bool = False,
        keys: Keys = (),
        authority: str | Key | None = None,
        witnesses: PathLike | None = None,
        progress: OnProgress | None = None,
    ) -> Verification:
        """Check the whole store, and return what was found.

        Damage raises nothing: check the result's `ok`. `quick` skips the indexes. Given verifier
        `keys`, every log must be signed by one of them. An `authority` counts as such a key, as do
        the logs that it has sealed, and it must be the store's. With a policy file of `witnesses`,
        the logs' checkpoints need their quorum.
        """
        progress = progress or ignore_progress
        return integrity_verify.verify_store(
            self._folder,
            self._keyring,
            parse_keys(keys),
            authority=parse_authority(authority),
            witnesses=parse_witnesses(witnesses),
            quick=quick,
            progress=progress,
        )

    def reindex(self, *, progress: OnProgress | None = None) -> Reindexed:
        """Rebuild the stored hashes and every index from the logs and objects. Needs no key."""
        result = integrity_verify.reindex_store(self._folder, progress or ignore_progress)
        return replace(
            result, warnings=(*result.warnings, *ingest_redaction.erase_redacted(self._folder))
        )

    def backup(self, folder: PathLike, *, progress: OnProgress | None = None) -> Backup:
        """Copy the store, as it is at one moment, into a new folder. The key is not copied."""
        return sync_backup.back_up(self._folder, absolute(folder), progress or ignore_progress)


class Batch:
    """Several runs that are recorded in one commit, as `Store.batch` returns it.

    Use it in a `with` block. The runs are committed when the block ends, and `runs` then has a
    `Recorded` for each. If the block raises an exception, none is stored.
    """

    def __init__(self, folder: Folder, keyring: Keyring) -> None:
        self._folder, self._keyring = folder, keyring
        self._drafts: list[run_drafts.RunDraft] | None = None
        # A forked child inherits the batch, but only the process that opened it will commit it.
        self._owner = os.getpid()
        self.runs: list[Recorded] = []

    def __enter__(self) -> Self:
        if self._drafts is not None and self._owner == os.getpid():
            raise InputError("this batch is open already", hint="call `store.batch()` for another")
        self._drafts, self._owner = [], os.getpid()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        drafts, self._drafts = self._drafts, None
        if drafts and failure is None:
            self.runs = ingest_record.commit_runs(self._folder, self._keyring, list(drafts))

    def record(
        self, task: ManifestLike, candidate: ManifestLike, **fields: Unpack[RunFields]
    ) -> str:
        """Add a run to the batch, and return its digest.

        The arguments are those of `Store.record`. The full result is in `runs` once the block has
        ended.
        """
        if self._owner != os.getpid():
            raise InputError(
                "this batch belongs to another process, which would never see the run",
                hint="in a worker, call `store.record`, or open a batch of the worker's own",
            )
        if (drafts := self._drafts) is not None:
            draft = run_drafts.draft_run(task, candidate, fields)
            drafts.append(draft)
            # Another thread may have ended the block meanwhile.
            if self._drafts is drafts:
                return format_digest(draft.manifests[-1].manifest.digest)
        raise InputError("a batch records only inside its `with` block")


def open(path: PathLike, create: bool = False, *, key_dir: PathLike | None = None) -> Store:
    """Open the store in the folder `path`. With `create`, make it first if there is none."""
    if create:
        storage_setup.create_store(absolute(path), Keyring(key_dir), None)
    return Store(path, key_dir=key_dir)


def init(
    path: PathLike,
    *,
    origin: str | None = None,
    successor: bool = False,
    key_dir: PathLike | None = None,
) -> Store:
    """Create a store and a key for its log, and return the store.

    The log is named `origin`, or else at random. With `successor`, start a new log in an existing
    store instead, and keep the old one, whose key is capped. `Store.rotate` takes followers along.
    """
    if successor:
        store = Store(path, key_dir=key_dir)
        old = storage_setup.start_successor(store._folder, store._keyring, origin, accept_loss=True)
        ingest_caps.cap_replaced_key(store._folder, old)
        return store
    if not storage_setup.create_store(absolute(path), Keyring(key_dir), origin):
        raise StoreError(f"there is a store at {absolute(path)} already")
    return Store(path, key_dir=key_dir)


def clone(
    source: PathLike,
    path: PathLike,
    *,
    keys: Keys = (),
    authority: str | Key | None = None,
    accept_keys: AcceptKeys = False,
    artifacts: bool = True,
    min_size: int | Mapping[str, int] = 0,
    witnesses: PathLike | None = None,
    timeout: float = limits.FETCH_SECONDS,
    progress: OnProgress | None = None,
    key_dir: PathLike | None = None,
) -> Store:
    """Create a store in the folder `path`, pull from a mirror into it, and return it.

    The store's `cloned` says what was pulled, with any `notices`. It has no key of its own until it
    first writes. With an `authority`, it ranks as that key does: by its latest sealed policy.
    With a policy file of `witnesses`, checkpoints need their quorum, in later pulls too.
    """
    options = sync_pull.PullOptions(
        parse_keys(keys), accept_keys, artifacts, min_size, timeout, progress or ignore_progress
    )._replace(authority=parse_authority(authority), witnesses=parse_witnesses(witnesses))
    result = sync_pull.clone(source, absolute(path), Keyring(key_dir), options)
    store = Store(path, key_dir=key_dir)
    store.cloned = result
    return store


# The rest is for the command line only, and is not public.


def lineage_root(store: Store, ref: str) -> Related:
    """Return the row of `ref` itself, which heads its tree and which `Store.lineage` leaves out."""
    with snapshot(store._folder) as view:
        return query_lineage.starting_point(view, ref)


def table_facts(store: Store) -> TableFacts:
    """Return the source of the titles, order and counts in the terminal's tables."""
    return TableFacts(store._folder)


def suggestions(store: Store, start: str, *, with_filters: bool) -> list[str]:
    """Return the names that begin with `start`, for shell completion.

    Names with a character that a shell would act on are left out.
    """
    with store._folder.read() as tables:
        found = list(itertools.islice(all_names(tables, start), 200))
    if with_filters:
        found += (f"{name}:" for name in FILTERS if name.startswith(start))
    return sorted({name for name in found if re.fullmatch(r"[\w./:+=@-]+", name, re.ASCII)})


def add_to_empty_store(*sources: Source, **options: Any) -> AddResult:
    """Run `add` on a temporary store, for a dry run where no store exists yet."""
    with tempfile.TemporaryDirectory(prefix="kistore-") as scratch:
        empty = init(Path(scratch, "store"), key_dir=Path(scratch, "keys"))
        return empty.add(*sources, **options)
