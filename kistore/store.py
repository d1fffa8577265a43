"""`Store` and the functions that need no store: the library's front.

Work is imported where it is used, so that a quick question never loads the importers.
"""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from . import limits
from .canonical import format_digest, parse_digest
from .errors import StoreError
from .late import IMPORTING
from .manifests.manifest import parse_quickly
from .progress import OnProgress, ignore_progress
from .query import listings, refs
from .query.dossier import dossier_of
from .query.ranking import Ranking
from .query.snapshot import snapshot
from .results import (
    AddResult,
    Checkpoint,
    FileDigest,
    Group,
    Key,
    LogEntry,
    ManifestDossier,
    Reindexed,
    Run,
    RunDossier,
    Verification,
)
from .storage import setup
from .storage.folder import Folder, check_format
from .storage.keys import Keyring
from .storage.logs import own_log
from .storage.objects import find_object, read_object
from .tlog.note import VerifierKey

if TYPE_CHECKING:
    from .importers.sources import Source

PathLike = str | os.PathLike[str]


class Store:
    """A store, as `kistore.open` and `kistore.init` return it.

    Threads may share one, and a forked child may go on using its parent's.
    """

    def __init__(self, path: PathLike, *, key_dir: PathLike | None = None) -> None:
        self.path = _absolute(path)
        check_format(self.path)
        self._keyring = Keyring(key_dir)
        self._open_folder: Folder | None = Folder(self.path)

    def __repr__(self) -> str:
        return f"<kistore.Store {str(self.path)!r}>"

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

    def key(self) -> Key:
        """The verifier key of the log that this store signs."""
        with self._folder.read() as tables:
            key = own_log(tables).key
        file = self._keyring.key_file(key)
        warnings = tuple(
            f"{other} is the key of another log named {key.name}; give each log its own origin"
            for other in self._keyring.others_of_origin(key)
        )
        key_file = str(file) if os.path.exists(file) else None
        return Key(key=str(key), origin=key.name, key_file=key_file, warnings=warnings)

    def add(
        self,
        *sources: "Source",
        dry_run: bool = False,
        skip_invalid: bool = False,
        relabel: bool = False,
        batch_size: int = limits.BATCH_MANIFESTS,
        progress: OnProgress | None = None,
    ) -> AddResult:
        """Validate manifests, store them and log them.

        A source is the path of a file or folder, a file's content as bytes, a binary stream, a
        manifest or bundle as a dict, or an iterable of these. Each batch is one durable commit.
        If one fails, those before it stay, and a note on the error says how much that is.
        """
        with IMPORTING:
            from .ingest.ingestion import Ingestion, Options

        options = Options(skip_invalid, dry_run, relabel, batch_size, progress or ignore_progress)
        return Ingestion(self._folder, self._keyring, options).run(sources)

    def cat(self, ref: str) -> bytes:
        """An object's canonical bytes, checked against its digest."""
        with snapshot(self._folder) as view:
            return read_object(view.tables, refs.resolve_object(view, ref))[1]

    def log(
        self, *, origin: str | None = None, start: int = 0, limit: int | None = None
    ) -> Iterator[LogEntry]:
        """A log's entries, oldest first. A negative `start` counts from the end."""
        return listings.list_entries(self._folder, origin, start, limit)

    def checkpoint(self, *, origin: str | None = None) -> Checkpoint:
        """A log's latest signed checkpoint; by default that of the store's own log."""
        with self._folder.read() as tables:
            return listings.checkpoint_of(listings.find_log(tables, origin))

    def runs(self, query: str = "", *, limit: int | None = None) -> Iterator[Run]:
        """All runs, group by group. Each word of `query` must match the operation or model."""
        return listings.list_runs(self._folder, query, limit)

    def groups(self, query: str = "", *, limit: int | None = None) -> Iterator[Group]:
        """All comparison groups, in order of id. `query` is as for `runs`."""
        return listings.list_groups(self._folder, query, limit)

    def rank(self, ref: str, *, limit: int | None = None, unranked: bool = False) -> list[Run]:
        """A group's eligible runs, best first; with `unranked`, then also those that cannot rank.

        `ref` is the group's id, its comparison key, or any run in it.
        """
        with snapshot(self._folder) as view:
            ranking = Ranking(view, refs.resolve_group(view, ref))
            rows = itertools.chain(ranking.ranked(), ranking.unranked() if unranked else ())
            return list(itertools.islice(rows, listings.check_limit(limit)))

    def show(self, ref: str) -> RunDossier | ManifestDossier:
        """Everything that is known of a run, or of a manifest of another kind."""
        with snapshot(self._folder) as view:
            return dossier_of(view, refs.resolve_manifest(view, ref))

    def verify(
        self,
        *,
        quick: bool = False,
        keys: Iterable[str] = (),
        progress: OnProgress | None = None,
    ) -> Verification:
        """Check the whole store. Damage is returned, not raised: look at `ok`.

        `quick` leaves out the indexes. Given verifier `keys`, every log must be signed by one.
        """
        with IMPORTING:
            from .audit.verify import verify_store

        texts = [keys] if isinstance(keys, str | Key) else keys
        parsed = [VerifierKey.parse(str(key).strip()) for key in texts]
        progress = progress or ignore_progress
        return verify_store(self._folder, self._keyring, parsed, quick=quick, progress=progress)

    def reindex(self, *, progress: OnProgress | None = None) -> Reindexed:
        """Rebuild the stored hashes and every index from the logs and objects. Needs no key."""
        with IMPORTING:
            from .audit.verify import reindex_store

        return reindex_store(self._folder, progress or ignore_progress)


def open(path: PathLike, create: bool = False, *, key_dir: PathLike | None = None) -> Store:
    """Open the store in the folder `path`; with `create`, make it first if there is none."""
    if create:
        setup.create_store(_absolute(path), Keyring(key_dir), None)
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
        setup.start_successor(store._folder, store._keyring, origin)
        return store
    if not setup.create_store(_absolute(path), Keyring(key_dir), origin):
        raise StoreError(f"there is a store at {_absolute(path)} already")
    return Store(path, key_dir=key_dir)


def digest(manifest: Mapping[str, Any] | str | bytes) -> str:
    """The digest of one manifest, given as a dict or as JSON or YAML text."""
    if isinstance(manifest, str):
        manifest = manifest.encode(errors="surrogatepass")
    found = parse_quickly(manifest) if type(manifest) is bytes else None
    if found is None:
        with IMPORTING:
            from .digests import read_one_manifest

        found = read_one_manifest(manifest)
    return format_digest(found.manifest.digest)


def digest_files(*sources: "Source") -> Iterator[FileDigest]:
    """The digest of each manifest in the sources that `add` takes, or the problem with it."""
    with IMPORTING:
        from .digests import digest_sources

    return digest_sources(sources)


def rehearse(*sources: "Source", skip_invalid: bool, progress: OnProgress | None) -> AddResult:
    """What `add` would do to a store that does not exist yet."""
    with IMPORTING:
        from .ingest.ingestion import Ingestion, Options

    options = Options(
        skip_invalid, True, False, limits.BATCH_MANIFESTS, progress or ignore_progress
    )
    return Ingestion(None, Keyring(), options).run(sources)


def _absolute(path: PathLike) -> Path:
    if "\x00" in os.fspath(path):
        raise StoreError("a path cannot contain the character NUL")
    return Path(os.path.abspath(os.path.expanduser(path)))
