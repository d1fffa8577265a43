"""`Store`, and the functions that open and create one. Each method hands its work to a lower layer.

Work is imported where it is used, so that a quick question never loads the importers.
"""

import functools
import itertools
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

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
from .late import lazy_module
from .offline import absolute, parse_keys
from .policy.trust import trusted_key
from .progress import OnProgress, ignore_progress
from .query import listings, refs
from .query.filters import FILTERS, parse_query
from .query.refs import StatementRequest
from .query.search import search_groups
from .query.snapshot import StoredManifest, snapshot
from .results import (
    AddResult,
    Artifact,
    Backup,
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
    Run,
    RunDossier,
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
from .storage.manifests import all_names
from .storage.objects import find_object, read_object

if TYPE_CHECKING:
    import tempfile

    from . import kinds, web
    from .exporting import artifacts as exporting_artifacts
    from .exporting import export as exporting_export
    from .ingest import add as ingest_add
    from .ingest import artifacts as ingest_artifacts
    from .ingest import record as ingest_record
    from .ingest import redaction as ingest_redaction
    from .ingest import sign as ingest_sign
    from .ingest import trust as ingest_trust
    from .integrity import verify as integrity_verify
    from .policy import explanations as policy_explanations
    from .query import artifacts as query_artifacts
    from .query import citation as query_citation
    from .query import compare as query_compare
    from .query import dossier as query_dossier
    from .query import implementations as query_implementations
    from .query import receipts as query_receipts
    from .query import records as query_records
    from .query import sealed as query_sealed
    from .query import serving as query_serving
    from .sealing import make as sealing_make
    from .storage import setup as storage_setup
    from .sync import publish as sync_publish
    from .sync import pull as sync_pull
    from .sync import recover as sync_recover
    from .sync import sources as sync_sources
    from .web import server as web_server
    from .web import site as web_site
    from .web import site_folder as web_site_folder
else:
    exporting_artifacts = lazy_module("kistore.exporting.artifacts")
    exporting_export = lazy_module("kistore.exporting.export")
    ingest_add = lazy_module("kistore.ingest.add")
    ingest_artifacts = lazy_module("kistore.ingest.artifacts")
    ingest_record = lazy_module("kistore.ingest.record")
    ingest_redaction = lazy_module("kistore.ingest.redaction")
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
    query_receipts = lazy_module("kistore.query.receipts")
    query_records = lazy_module("kistore.query.records")
    query_sealed = lazy_module("kistore.query.sealed")
    query_serving = lazy_module("kistore.query.serving")
    sealing_make = lazy_module("kistore.sealing.make")
    storage_setup = lazy_module("kistore.storage.setup")
    sync_publish = lazy_module("kistore.sync.publish")
    sync_pull = lazy_module("kistore.sync.pull")
    sync_recover = lazy_module("kistore.sync.recover")
    sync_sources = lazy_module("kistore.sync.sources")
    web = lazy_module("kistore.web")
    web_server = lazy_module("kistore.web.server")
    web_site = lazy_module("kistore.web.site")
    web_site_folder = lazy_module("kistore.web.site_folder")
    tempfile = lazy_module("tempfile")


S = TypeVar("S", bound=msgspec.Struct)


class Batch:
    """Runs that share one commit, at the end of the `with` block. An exception drops them all."""

    def __init__(self, folder: Folder, keyring: Keyring) -> None:
        self._folder, self._keyring = folder, keyring
        self._drafts: list[ingest_record.RunDraft] | None = None
        # The process whose `with` block will commit them.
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
            self.runs = ingest_record.commit(self._folder, self._keyring, list(drafts))

    def record(
        self, task: ManifestLike, candidate: ManifestLike, **fields: Unpack[RunFields]
    ) -> str:
        """As `Store.record`, but gives only the run's digest. Afterwards `runs` has the rest."""
        if self._owner != os.getpid():
            raise InputError(
                "this batch belongs to another process, which would never see the run",
                hint="in a worker, call `store.record`, or open a batch of the worker's own",
            )
        if (drafts := self._drafts) is not None:
            drafts.append(draft := ingest_record.draft_run(task, candidate, fields))
            # Another thread may have ended the block meanwhile.
            if self._drafts is drafts:
                return format_digest(draft.manifests[-1].manifest.digest)
        raise InputError("a batch records only inside its `with` block")


class Store(Signing):
    """A store, as `kistore.open` and `kistore.init` return it.

    Threads may share one, and a forked child may go on using its parent's.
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
        """A worker that is spawned opens the store anew."""
        return functools.partial(Store, key_dir=self._keyring.folder), (self.path,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __contains__(self, digest: object) -> bool:
        """Whether an object with this whole digest is held."""
        if not (isinstance(digest, str) and re.fullmatch("sha256:[0-9a-f]{64}", digest)):
            return False
        with self._folder.read() as tables:
            return find_object(tables, parse_digest(digest)) is not None

    def close(self) -> None:
        """Let go of the database. Nothing is lost without this: every write is durable."""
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
        """Check manifests, tools' results, statements and receipts, store them and log them.

        A source is the path of a file or folder, a file's content as bytes, a binary stream, a
        manifest or bundle as a dict, or an iterable of these. Each batch is one durable commit.
        If one fails, those before it stay, and a note on the error says how much that is.
        `given` is what tools' files leave unsaid, such as `hardware` or `unit`.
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
        Also: `sources`, `files`, `revision`, `language`, `git`, `labels`, `log`, `metric`,
        `statistic`, `protocol`, `environment` and `observed_at`.
        """
        with self.batch() as batch:
            batch.record(task, candidate, **fields)
        return batch.runs[0]

    def batch(self) -> Batch:
        return Batch(self._folder, self._keyring)

    def tried(
        self, task: ManifestLike, candidate: ManifestLike, **setting: Unpack[RunSetting]
    ) -> list[Run]:
        """The runs that `record` with these arguments would repeat, failed ones too.

        Where sources are given, they decide, and the candidate's name and commit do not.
        """
        return ingest_record.tried(self._folder, task, candidate, setting)

    def put(
        self,
        value: msgspec.Struct,
        *,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> str:
        """Store and log an instance of a registered kind. Returns its digest."""
        manifest = kinds.manifest_of(value, name, labels)
        return ingest_record.commit_manifest(self._folder, self._keyring, manifest, name)

    def get(self, ref: str, struct: type[S]) -> S:
        """A manifest of a registered kind, as an instance of its Struct."""
        with snapshot(self._folder) as view:
            return kinds.instance_of(refs.resolve_manifest(view, ref).manifest.data, struct)

    def _issue(self, request: StatementRequest) -> Issued:
        return ingest_sign.issue_and_log(self._folder, self._keyring, request)

    # Asking about them

    def runs(self, query: str = "", *, limit: int | None = None) -> Iterator[Run]:
        """The runs that match, group by group, and best first in each."""
        return listings.list_runs(self._folder, query, limit)

    def groups(self, query: str = "", *, limit: int | None = None) -> Iterator[Group]:
        """The comparison groups in which some run matches, in order of id."""
        return listings.list_groups(self._folder, query, limit)

    def search(self, query: str, *, limit: int | None = None) -> Search:
        """The groups that match; apart from them, those that nearly do; or why none does."""
        with snapshot(self._folder) as view:
            return search_groups(view, parse_query(query), listings.check_limit(limit))

    def rank(
        self, ref: str, *, limit: int | None = None, unranked: bool = False, seal: str | None = None
    ) -> list[Run]:
        """A group's eligible runs, best first; with `unranked`, then also those that cannot rank.

        `ref` is the group's id, its comparison key, any run in it, or a query. If several groups
        match, they follow each other, and `limit` is for each. `seal` asks for the ranks as of one.
        """
        limit = listings.check_limit(limit)
        with snapshot(self._folder) as view:
            if seal is not None:
                view = query_sealed.as_of(view, seal)
            groups = (listings.rows_of(m, unranked=unranked) for m in listings.selected(view, ref))
            return [row for rows in groups for row in itertools.islice(rows, limit)]

    def rank_implementations(
        self, ref: str, *, limit: int | None = None
    ) -> list[ImplementationRank]:
        """As `rank`, but with one row per implementation: the median of its repeats."""
        limit = listings.check_limit(limit)
        with snapshot(self._folder) as view:
            groups = (
                query_implementations.rank_implementations(view, match)
                for match in listings.selected(view, ref)
            )
            return [row for rows in groups for row in itertools.islice(rows, limit)]

    def rank_all_shapes(self, query: str, *, baseline: str) -> list[Overall]:
        """Implementations by their geometric mean speedup over an operation's workloads."""
        with snapshot(self._folder) as view:
            return query_implementations.rank_overall(
                view, query_implementations.all_shapes_of(view, query), baseline
            )

    def show(self, ref: str) -> RunDossier | ManifestDossier | Statement:
        """Everything that is known of a run, a manifest of another kind, or a statement."""
        with snapshot(self._folder) as view:
            found = refs.resolve_shown(view, ref)
            if isinstance(found, StoredManifest):
                return query_dossier.dossier_of(view, found)
            return policy_explanations.StatementExplainer(view).account(
                found, target=view.statement(found.subject)
            )

    def compare(
        self,
        *refs: str,
        allow_different: str | Collection[str] = (),
        fail_if_slower: float | None = None,
    ) -> Comparison:
        """Runs against the first; one run against its group's leader; or two implementations.

        An implementation may be given as a query. `fail_if_slower` is in percent: look at
        `regressions` and `comparable`.
        """
        allowed = [allow_different] if isinstance(allow_different, str) else allow_different
        with snapshot(self._folder) as view:
            return query_compare.Comparer(view, allowed, fail_if_slower).compare(refs)

    def records(self, ref: str = "", *, history: bool | None = None) -> Iterator[Record]:
        """A group's history; or for a query, the current record of each group that matches."""
        return query_records.list_records(self._folder, ref, history)

    def serving(
        self, ref: str = "", *, objective: str | None = None, where: str | Sequence[str] = ()
    ) -> list[Run]:
        """Serving runs by an objective, or else their frontier first, group by group.

        `where` has constraints such as `ttft_ms<=450`. Runs that miss one follow, with `reasons`.
        """
        with snapshot(self._folder) as view:
            return query_serving.list_serving(
                view, ref, objective, [where] if isinstance(where, str) else where
            )

    def cite(self, ref: str) -> Citation:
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
        """Write to a path or a binary stream, as manifests, submission, csv or parquet."""
        return exporting_export.export(self._folder, destination, query, format, project)

    # Artifacts

    def artifact_add(
        self,
        *sources: ArtifactSource,
        media_type: str | None = None,
        progress: OnProgress | None = None,
    ) -> list[Artifact]:
        """Store and log files, binary streams or bytes, in one commit and in constant memory."""
        progress = progress or ignore_progress
        return ingest_artifacts.add_artifacts(
            self._folder, self._keyring, sources, media_type, progress
        )

    def artifact_get(
        self, ref: str, destination: PathLike | Writable, *, progress: OnProgress | None = None
    ) -> Artifact:
        """Write an artifact to a path or a binary stream. No unchecked byte is written."""
        return exporting_artifacts.get_artifact(
            self._folder, ref, destination, progress or ignore_progress
        )

    def artifact_check(self, ref: str) -> Artifact:
        """Rehash an artifact's chunks, in parallel. Damage is raised."""
        return exporting_artifacts.check_artifact(self._folder, ref)

    def artifact_list(self, ref: str | None = None) -> Iterator[Artifact]:
        """The artifacts that a manifest leads to, held or not; or all that were logged."""
        if ref is None:
            return query_artifacts.list_artifacts(self._folder)
        with snapshot(self._folder) as view:
            return iter(query_artifacts.artifacts_of(view, refs.resolve_manifest(view, ref)))

    def artifact_fetch(
        self, ref: str, source: PathLike | None = None, *, progress: OnProgress | None = None
    ) -> list[Artifact]:
        """Fetch one artifact that a pull left out, or those that a manifest leads to."""
        return sync_pull.fetch_named(self._folder, ref, source, progress or ignore_progress)

    def checkout(self, ref: str, folder: PathLike) -> CheckedOut:
        """Write the sources of an implementation, or of a run's, below `folder`."""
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
        """A receipt for these runs; with `artifacts`, also for those of theirs that are held.

        With `rank` it proves their ranks too, and seals if needed. `seal` names one to use.
        """
        if rank or seal is not None:
            folder, progress = self._folder, progress or ignore_progress
            return sealing_make.prove_ranks(
                folder, self._keyring, refs, progress, which=seal, artifacts=artifacts
            )
        with snapshot(self._folder) as view:
            return query_receipts.make_receipt(
                view, refs, self._folder.chunks if artifacts else None
            )

    def seal(self, *, force: bool = False, progress: OnProgress | None = None) -> Sealed:
        """Commit to the standings of all groups. Unless forced, only if they have changed."""
        return sealing_make.seal(
            self._folder, self._keyring, progress or ignore_progress, force=force
        )

    def seals(self) -> list[Seal]:
        """The seals of every log, the store's own log first, and in each log oldest first."""
        with snapshot(self._folder) as view:
            return [query_sealed.seal_row(view, each) for each in query_sealed.all_seals(view)]

    def trust_list(self) -> Trust:
        return ingest_trust.list_trust(self._folder)

    def trust_add(
        self, key: str | Key, *roles: str, name: str | None = None, operator: str | None = None
    ) -> Trust:
        """Give a verifier key some of the roles log, runner and maintainer, beside those it has."""
        (parsed,) = parse_keys(key)
        return ingest_trust.add_trust(self._folder, trusted_key(parsed, roles, name, operator))

    def trust_remove(self, key: str | Key, *roles: str) -> Trust:
        """Take roles from a key, which may be given by its name. By default, all of them."""
        return ingest_trust.remove_trust(self._folder, str(key).strip(), roles)

    def trust_tolerance(self, percent: float) -> Trust:
        """Set how much worse than the claim a rerun may be."""
        return ingest_trust.set_tolerance(
            self._folder, f"{percent:f}".rstrip("0").rstrip(".") + "%"
        )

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
        """Write what is new of every log to a folder, a `.zip` file or an `s3://` URL.

        `seal` seals first. `repair` compares every published file, and mends the wrong ones.
        """
        target = sync_sources.open_destination(destination, timeout)
        sealed = self.seal(progress=progress) if seal else None
        result = sync_publish.Publication(
            self._folder, target, progress or ignore_progress, repair=repair
        ).run()
        if "://" not in target.name and web_site_folder.redacted_copies(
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
        accept_keys: AcceptKeys = False,
        artifacts: bool | None = None,
        min_size: int | Mapping[str, int] = 0,
        repair: bool = False,
        rejoin: bool = False,
        timeout: float = limits.FETCH_SECONDS,
        progress: OnProgress | None = None,
    ) -> Synced:
        """Fetch what is new of the trusted logs at a mirror; by default at all that are remembered.

        Every log is tried. Then the gravest failure is raised, with the whole `result` on it.
        """
        progress, chosen = progress or ignore_progress, parse_keys(keys)
        options = sync_pull.PullOptions(
            chosen, accept_keys, artifacts, min_size, timeout, progress, repair, rejoin
        )
        return sync_pull.Pull(self._folder, self._keyring, options).run(source)

    def logs(self) -> list[Log]:
        """The logs that the store holds, with the mirrors that they came from."""
        return sync_sources.list_logs(self._folder)

    def unfollow(
        self, origin: str, *, force: bool = False, progress: OnProgress | None = None
    ) -> Unfollowed:
        """Drop a followed log, and all that no other log holds. A former own one needs `force`."""
        return sync_recover.unfollow(self._folder, origin, progress or ignore_progress, force=force)

    def forget(self, source: PathLike) -> None:
        """Stop pulling from a mirror. What came from it stays."""
        sync_sources.forget_source(self._folder, source)

    def serve(self, *, host: str = "127.0.0.1", port: int = 0) -> "web_server.Server":
        """Offer the store as a mirror and as pages, from background threads. Port 0 is any."""
        return web_server.Server(web_server.Application(self._folder), host, port)

    def site(self, folder: PathLike, *, progress: OnProgress | None = None) -> Site:
        """Write the pages as static files, and remove those of an earlier call that are stale.

        Other files in the folder, such as a mirror's, are left alone.
        """
        if error := web.missing_extra():
            raise error
        if not (name := os.fspath(folder)) or "://" in name or "\x00" in name:
            hint = "write the site to a folder, and upload that"
            raise InputError(f"{quoted(name)} is not the name of a folder", hint=hint)
        return web_site.write_site(self._folder, absolute(name), progress or ignore_progress)

    def base_url(self, url: str | None = None) -> str | None:
        """Where the store's pages are public, for citations. Given `url`, set it; "" unsets it."""
        if url is not None:
            settings.set_base_url(self._folder, url)
        return settings.base_url(self._folder)

    # The log, and upkeep

    def key(self) -> Key:
        """The verifier key of the log that this store signs."""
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
        """A log's latest signed checkpoint; by default that of the store's own log."""
        with self._folder.read_latest() as tables:
            return listings.checkpoint_of(listings.find_log(tables, origin))

    def log(
        self, *, origin: str | None = None, start: int = 0, limit: int | None = None
    ) -> Iterator[LogEntry]:
        """A log's entries, oldest first. A negative `start` counts from the end."""
        return listings.list_entries(self._folder, origin, start, limit)

    def cat(self, ref: str) -> bytes:
        """An object's canonical bytes, checked against its digest."""
        with snapshot(self._folder) as view:
            return read_object(view.tables, refs.resolve_object(view, ref))[1]

    def verify(
        self,
        *,
        quick: bool = False,
        keys: Keys = (),
        progress: OnProgress | None = None,
    ) -> Verification:
        """Check the whole store. Damage is returned, not raised: look at `ok`.

        `quick` leaves out the indexes. Given verifier `keys`, every log must be signed by one.
        """
        parsed, progress = parse_keys(keys), progress or ignore_progress
        return integrity_verify.verify_store(
            self._folder, self._keyring, parsed, quick=quick, progress=progress
        )

    def reindex(self, *, progress: OnProgress | None = None) -> Reindexed:
        """Rebuild the stored hashes and every index from the logs and objects. Needs no key."""
        result = integrity_verify.reindex_store(self._folder, progress or ignore_progress)
        return replace(
            result, warnings=(*result.warnings, *ingest_redaction.erase_redacted(self._folder))
        )

    def backup(self, folder: PathLike, *, progress: OnProgress | None = None) -> Backup:
        """Copy the store, as it is at one moment, into a new folder. The key is not copied."""
        return sync_recover.back_up(self._folder, absolute(folder), progress or ignore_progress)


def open(path: PathLike, create: bool = False, *, key_dir: PathLike | None = None) -> Store:
    """Open the store in the folder `path`; with `create`, make it first if there is none."""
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
    """Create a store and a key for its log, which is named `origin` or at random.

    With `successor`, start a new log in an existing store instead, and keep the old one.
    """
    if successor:
        store = Store(path, key_dir=key_dir)
        storage_setup.start_successor(store._folder, store._keyring, origin, accept_loss=True)
        return store
    if not storage_setup.create_store(absolute(path), Keyring(key_dir), origin):
        raise StoreError(f"there is a store at {absolute(path)} already")
    return Store(path, key_dir=key_dir)


def clone(
    source: PathLike,
    path: PathLike,
    *,
    keys: Keys = (),
    accept_keys: AcceptKeys = False,
    artifacts: bool = True,
    min_size: int | Mapping[str, int] = 0,
    timeout: float = limits.FETCH_SECONDS,
    progress: OnProgress | None = None,
    key_dir: PathLike | None = None,
) -> Store:
    """Make a store in the folder `path`, and pull from a mirror. It has no key until it writes.

    The store's `cloned` says what was pulled, with any `notices`.
    """
    options = sync_pull.PullOptions(
        parse_keys(keys), accept_keys, artifacts, min_size, timeout, progress or ignore_progress
    )
    result = sync_pull.clone(source, absolute(path), Keyring(key_dir), options)
    store = Store(path, key_dir=key_dir)
    store.cloned = result
    return store


def suggestions(store: Store, start: str, *, with_filters: bool) -> list[str]:
    """Names that begin so, for a shell. None has a character that a shell would act on."""
    with store._folder.read() as tables:
        found = list(itertools.islice(all_names(tables, start), 200))
    found += (f"{name}:" for name in FILTERS if with_filters and name.startswith(start))
    return sorted({name for name in found if re.fullmatch(r"[\w./:+=@-]+", name, re.ASCII)})


def rehearse(*sources: Source, **options: Any) -> AddResult:
    """What `add` would do to a store that does not exist yet."""
    with tempfile.TemporaryDirectory(prefix="kistore-") as scratch:
        empty = init(Path(scratch, "store"), key_dir=Path(scratch, "keys"))
        return empty.add(*sources, **options)
