"""A store's folder: its files, its format version, and its write lock."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from ..errors import DamagedStoreError, InputError, KistoreError, StoreError
from ..input_files import decode_text_file, holds_store
from ..late import lazy_module
from ..platforms import require_posix
from ..policy.chains import resolve_keys
from ..policy.sealed_policy import adopt
from ..policy.trust import Policy, parse_policy
from ..tlog.note import VerifierKey
from .artifacts import unused_chunks
from .audits import counted_seals, latest_policy
from .chunks import Chunks
from .commits import CommitNote, count_commit, loss_error, lost_commits
from .database import DATA_FILE, LOCK_FILE, WRITE_LOCK_FILE, Database
from .files import as_store_error, locked, make_folder, replacing, write_durably
from .links import has_key_entries, prefix_test, read_key_entries
from .logs import Log, all_logs, was_own
from .tables import Tables

if TYPE_CHECKING:
    from . import semaphores
    from . import upgrade as upgrading
else:
    semaphores = lazy_module("kistore.storage.semaphores")
    upgrading = lazy_module("kistore.storage.upgrade")


T = TypeVar("T")

_FORMAT_VERSION = 2
DEFAULT_NAME = ".kistore"

FORMAT_FILE = "format"
TRUST_FILE = "trust"
IGNORE_FILE = ".gitignore"
SOURCES_FILE = "sources.json"
WITNESSES_FILE = "witnesses"
BASE_URL_FILE = "base-url"
EVIDENCE_FOLDER = "evidence"
SAVED_TREES_FOLDER = "boards"
PUBLISHED_FOLDER = "published"

_parsed_policy = functools.lru_cache(maxsize=4)(parse_policy)


def find_store(start: Path) -> Path | None:
    """Return `start` if it is a store, like a clone, or the nearest `.kistore` at or above it."""
    if holds_store(start):
        return start
    candidates = (folder / DEFAULT_NAME for folder in (start, *start.parents))
    return next((path for path in candidates if os.path.isdir(path)), None)


def is_store(path: Path) -> bool:
    """Whether a folder is a complete store. It is if it has the format file, written last."""
    return os.path.isfile(path / FORMAT_FILE)


def check_format(path: Path) -> None:
    """Raise unless `path` is a store in a format that this version can read."""
    require_posix()
    if not is_store(path) and os.path.exists(path / WRITE_LOCK_FILE):
        # Another process may be creating it. Wait for that one.
        with Folder(path).without_writers():
            pass
    if not is_store(path):
        hint = "`kistore init` creates one"
        if is_store(path / DEFAULT_NAME):
            hint = f"did you mean {path / DEFAULT_NAME}?"
        raise StoreError(f"there is no store at {path}", hint=hint)
    with as_store_error("open the store"):
        match = re.fullmatch(
            rb"kistore store ([1-9][0-9]{0,8})\s*", (path / FORMAT_FILE).read_bytes()
        )
    if match is None:
        hint = f"if this version made the store, it should read: kistore store {_FORMAT_VERSION}"
        raise DamagedStoreError(f"{path / FORMAT_FILE} names no format version", hint=hint)
    if int(match[1]) > _FORMAT_VERSION:
        raise StoreError(
            f"{path} has format {int(match[1])}, but this kistore reads up to {_FORMAT_VERSION}",
            hint="upgrade kistore",
        )


def write_format(path: Path) -> None:
    """Write the format file, with the current version."""
    write_durably(path / FORMAT_FILE, b"kistore store %d\n" % _FORMAT_VERSION)


def policy_in_effect(tables: Tables, local: Policy) -> Policy:
    """Return a local policy with its chains and caps worked out, and its authority's adopted."""
    if not (local.authority or local.caps or has_key_entries(tables)):
        return local
    logs = {log.key: log for log in all_logs(tables)}
    entries, holds = read_key_entries(tables, logs.values()), prefix_test(tables, logs.values())
    policy = local
    if authority := local.authority:
        # Only local lines say who speaks for the authority, or a thief's seal could say it.
        alone = resolve_keys(local, entries, holds)
        chain = (logs[key] for key in alone.chain_of(authority) if key in logs)
        sealed = latest_policy(counted_seals(tables, alone, chain))
        own = alone.with_chains_of(key for key in logs if was_own(tables, key))
        policy = adopt(local, sealed, logs, own)
    resolved = resolve_keys(policy, entries, holds)
    # An auditor has only the logs that count, so a seal's chains must follow from those alone.
    uncounted = resolved.uncounted(logs)
    counted = [each for each in entries if each[0] not in uncounted]
    return resolved if counted == entries else resolve_keys(policy, counted, holds)


def in_credit_order(logs: Iterable[Log], listed: Iterable[VerifierKey]) -> list[int]:
    """Return the numbers of logs in the order of the `listed` keys, and the rest by origin."""
    places = {key: place for place, key in enumerate(listed)}
    ordered = sorted(logs, key=lambda log: (places.get(log.key, len(places)), log.key))
    return [log.ident for log in ordered]


class Folder:
    """The files and database of an existing store. The database is opened on first use."""

    def __init__(self, path: Path, *, repairing: bool = False) -> None:
        """With `repairing`, allow reads and writes after lost commits, without hiding the loss."""
        self.path, self.repairing = path, repairing
        self.chunks = Chunks(path)
        self._database: Database | None = None

    @property
    def database(self) -> Database:
        """The store's database.

        It is looked up each time, since the folder may have been replaced, as by a restored backup.
        """
        with as_store_error("open the store"):
            self._database = Database.shared(self.path)
        return self._database

    def read(self) -> AbstractContextManager[Tables]:
        """Open a read-only snapshot of the tables."""
        return self.database.read()

    @contextmanager
    def read_latest(self) -> Iterator[Tables]:
        """Open a snapshot, but raise if commits were lost, since one may have had a retraction."""
        # A note that is read while it is being written may be torn, so a loss must show twice.
        for _ in range(2):
            acknowledged = 0 if self.repairing else self._acknowledged()
            with self.read() as tables:
                if not (loss := lost_commits(tables, acknowledged)):
                    yield tables
                    return
        raise loss_error(str(loss))

    @contextmanager
    def writing(self) -> Iterator["WriteLock"]:
        """Hold the write lock, and clear away what this writer or a killed one leaves behind."""
        with (
            as_store_error("write to the store"),
            locked(self.path / WRITE_LOCK_FILE) as descriptor,
        ):
            lock = WriteLock(self, CommitNote(descriptor))
            if lock.note.begin():
                semaphores.release_abandoned(self.path / LOCK_FILE)
                if size := lock.note.file_size():
                    self.database.trim(size)
            try:
                self.chunks.sweep()
                self._erase_pending_chunks(lock)
                yield lock
            except BaseException:
                with suppress(OSError):
                    self._erase_pending_chunks(lock)
                raise
            else:
                self._erase_pending_chunks(lock)
                if lock.wrote_format_1:
                    # The write is done, so this must not fail it. The next one tries again.
                    with suppress(OSError, KistoreError):
                        lock.upgrade()
            finally:
                lock.note.end()

    @contextmanager
    def without_writers(self) -> Iterator[int]:
        """Keep writers out, and give the count of commits that the last one acknowledged."""
        with ExitStack() as stack:
            acknowledged = 0
            # On read-only media there may be no lock file, and there is no writer.
            with suppress(OSError):
                descriptor = stack.enter_context(locked(self.path / WRITE_LOCK_FILE, shared=True))
                acknowledged = CommitNote(descriptor).acknowledged()
            yield acknowledged

    def upgrade(self) -> None:
        """Bring the store to format 2 now, and not only after its next write."""
        if self._is_format_2():
            return
        with self.writing() as lock:
            if not self._is_format_2():
                lock.refuse_loss()
                lock.upgrade()

    def keep_evidence(self, kind: str, data: bytes) -> Path:
        """Write evidence of misconduct into the store's folder, and return the file's path."""
        path = self.path / EVIDENCE_FOLDER / f"{kind}-{sha256(data).hexdigest()[:16]}.json"
        with as_store_error("write the evidence"):
            make_folder(path.parent)
            with replacing(path) as file:
                file.write(data)
        return path

    def trust_text(self) -> str:
        with as_store_error("read the trust policy"):
            return decode_text_file((self.path / TRUST_FILE).read_bytes())

    def local_policy(self) -> Policy:
        """Return the policy as its file has it, without what an authority adds."""
        try:
            return _parsed_policy(self.trust_text())
        except InputError as error:
            raise error.at(file=str(self.path / TRUST_FILE)) from None

    def trust_policy(self, tables: Tables) -> Policy:
        """Return the policy in effect."""
        return policy_in_effect(tables, self.local_policy())

    def log_order(self, tables: Tables) -> list[int]:
        """Return the log numbers in the order in which labels count."""
        logs = all_logs(tables)
        return in_credit_order(logs, self.trust_policy(tables).keys if len(logs) > 1 else ())

    def _is_format_2(self) -> bool:
        with self.read() as tables:
            return tables.is_format_2

    def _acknowledged(self) -> int:
        try:
            with open(f"{self.path}/{WRITE_LOCK_FILE}", "rb", buffering=0) as file:
                return CommitNote(file.fileno()).acknowledged()
        except OSError:
            return 0

    def _erase_pending_chunks(self, lock: "WriteLock") -> None:
        """Erase the pending chunks that no committed artifact uses.

        It writes nothing, so a full disk cannot stop it. A damaged store keeps them, since they may
        be part of what it lost.
        """
        if (pending := self.chunks.pending()) is None:
            return
        with suppress(KistoreError):
            with self.read() as tables:
                if lock.loss(tables):
                    return
                unused = unused_chunks(tables, pending)
            self.chunks.erase(unused)
            self.chunks.clear_pending()


class WriteLock:
    """Proof of holding the store's write lock, and the only way to commit."""

    def __init__(self, folder: Folder, note: CommitNote) -> None:
        self._folder, self.note = folder, note
        self.wrote_format_1 = False

    def loss(self, tables: Tables) -> str | None:
        """Describe the commits that the data file has lost, if any."""
        return lost_commits(tables, self.note.acknowledged())

    def refuse_loss(self) -> None:
        """Raise if the data file has lost commits."""
        with self._folder.read() as tables:
            if loss := self.loss(tables):
                raise loss_error(loss)

    def commit(self, work: Callable[[Tables], T], *, accept_loss: bool = False) -> T:
        """Run `work` in one durable transaction.

        Refuses to build on a data file that lost commits, which would hide the loss. A repair may,
        but its commits are not counted, so the loss shows until someone accepts it.
        """
        database = self._folder.database
        with database.read() as tables:
            loss, is_current = self.loss(tables), tables.is_format_2
        if loss and not accept_loss:
            if not self._folder.repairing:
                raise loss_error(loss)
            return database.write(work)
        result = self._commit_counted(work)
        self.wrote_format_1 = not is_current
        return result

    def upgrade(self) -> None:
        """Bring a store of format 1 to format 2, in one commit."""

        def work(tables: Tables) -> None:
            upgrading.upgrade_tables(tables)
            # This comes before the commit, so that no older version opens rows that it cannot read.
            write_format(self._folder.path)

        self._commit_counted(work)
        self.wrote_format_1 = False

    def _commit_counted(self, work: Callable[[Tables], T]) -> T:
        """Commit `work` along with a new count of commits, and then update the note."""
        result, counts = self._folder.database.write(
            lambda tables: (work(tables), count_commit(tables))
        )
        self.note.write(counts, (self._folder.path / DATA_FILE).stat().st_size)
        return result
