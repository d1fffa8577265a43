"""`Store`, and the functions that open and create one: the library's front.

Work is imported where it is used, so that a quick question never loads the importers.
"""

import functools
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from msgspec.structs import replace

from . import limits
from .canonical import parse_digest
from .errors import StoreError
from .hosting import Hosting
from .late import IMPORTING
from .mirroring import Mirroring
from .offline import Keys, PathLike, absolute, parse_keys
from .progress import OnProgress, ignore_progress
from .query import listings, refs
from .query.filters import FILTERS
from .query.selection import Request
from .query.snapshot import snapshot
from .questions import Questions
from .recording import Recording
from .results import (
    AddResult,
    Checkpoint,
    Issued,
    Key,
    LogEntry,
    Reindexed,
    Synced,
    Verification,
)
from .signing import Signing
from .storage.folder import Folder, check_format
from .storage.keys import Keyring
from .storage.logs import NO_LOG, own_log
from .storage.names import all_names
from .storage.objects import find_object, read_object

if TYPE_CHECKING:
    from .importers.sources import Source
    from .importers.tools.given import Given
    from .sync.following import AcceptKeys


class Store(Questions, Mirroring, Hosting, Recording, Signing):
    """A store, as `kistore.open` and `kistore.init` return it.

    Threads may share one, and a forked child may go on using its parent's.
    """

    def __init__(self, path: PathLike, *, key_dir: PathLike | None = None) -> None:
        self.path = absolute(path)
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

    def add(
        self,
        *sources: "Source",
        dry_run: bool = False,
        skip_invalid: bool = False,
        relabel: bool = False,
        apply_corrections: bool = False,
        batch_size: int = limits.BATCH_MANIFESTS,
        progress: OnProgress | None = None,
        **given: "Unpack[Given]",
    ) -> AddResult:
        """Check manifests, tools' results, statements and receipts, store them and log them.

        A source is the path of a file or folder, a file's content as bytes, a binary stream, a
        manifest or bundle as a dict, or an iterable of these. Each batch is one durable commit.
        If one fails, those before it stay, and a note on the error says how much that is.
        `given` is what tools' files leave unsaid, such as `hardware` or `unit`.
        """
        with IMPORTING:
            from .ingest.ingestion import Ingestion, Options

        progress = progress or ignore_progress
        options = Options(
            skip_invalid, dry_run, relabel, apply_corrections, batch_size, progress, given
        )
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

    def _issue(self, request: Request) -> Issued:
        with IMPORTING:
            from .ingest.issuing import issue_and_log

        return issue_and_log(self._folder, self._keyring, request)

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
        with IMPORTING:
            from .audit.verify import verify_store

        parsed, progress = parse_keys(keys), progress or ignore_progress
        return verify_store(self._folder, self._keyring, parsed, quick=quick, progress=progress)

    def reindex(self, *, progress: OnProgress | None = None) -> Reindexed:
        """Rebuild the stored hashes and every index from the logs and objects. Needs no key."""
        with IMPORTING:
            from .audit.verify import reindex_store
            from .ingest.erasure import erase_redacted

        result = reindex_store(self._folder, progress or ignore_progress)
        return replace(result, warnings=(*result.warnings, *erase_redacted(self._folder)))


def open(path: PathLike, create: bool = False, *, key_dir: PathLike | None = None) -> Store:
    """Open the store in the folder `path`; with `create`, make it first if there is none."""
    if create:
        with IMPORTING:
            from .storage import setup
        setup.create_store(absolute(path), Keyring(key_dir), None)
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
    with IMPORTING:
        from .storage import setup
    if successor:
        store = Store(path, key_dir=key_dir)
        setup.start_successor(store._folder, store._keyring, origin, accept_loss=True)
        return store
    if not setup.create_store(absolute(path), Keyring(key_dir), origin):
        raise StoreError(f"there is a store at {absolute(path)} already")
    return Store(path, key_dir=key_dir)


def clone(
    source: PathLike,
    path: PathLike,
    *,
    keys: Keys = (),
    accept_keys: "AcceptKeys" = False,
    artifacts: bool = True,
    min_size: int | Mapping[str, int] = 0,
    timeout: float = limits.FETCH_SECONDS,
    progress: OnProgress | None = None,
    key_dir: PathLike | None = None,
) -> Store:
    """Make a store in the folder `path`, and pull from a mirror. It has no key until it writes."""
    options = {"artifacts": artifacts, "min_size": min_size, "timeout": timeout}
    pull_anew(
        source, path, progress, keys=keys, key_dir=key_dir, accept_keys=accept_keys, **options
    )
    return Store(path, key_dir=key_dir)


def pull_anew(
    source: PathLike,
    path: PathLike,
    progress: OnProgress | None,
    *,
    keys: Keys,
    key_dir: PathLike | None = None,
    **options: Any,
) -> Synced:
    """`clone`, for those who want to know what it did."""
    with IMPORTING:
        from .sync import following
    chosen = following.Options(parse_keys(keys), progress=progress or ignore_progress, **options)
    return following.clone(source, absolute(path), Keyring(key_dir), chosen)


def suggestions(store: Store, start: str, *, with_filters: bool) -> list[str]:
    """Names that begin so, for a shell. None has a character that a shell would act on."""
    with store._folder.read() as tables:
        found = list(itertools.islice(all_names(tables, start), 200))
    found += (f"{name}:" for name in FILTERS if with_filters and name.startswith(start))
    return sorted({name for name in found if re.fullmatch(r"[\w./:+=@-]+", name, re.ASCII)})


def rehearse(*sources: "Source", **options: Any) -> AddResult:
    """What `add` would do to a store that does not exist yet."""
    with IMPORTING:
        import tempfile
    with tempfile.TemporaryDirectory(prefix="kistore-") as scratch:
        empty = init(Path(scratch, "store"), key_dir=Path(scratch, "keys"))
        return empty.add(*sources, **options)
