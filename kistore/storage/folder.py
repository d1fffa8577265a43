"""A store's folder: its files, its format version, and its write lock."""

import functools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from ..errors import DamagedStoreError, InputError, StoreError
from ..policy.trust import Policy, parse_policy
from ..tlog.note import decode_saved
from .chunks import Chunks
from .database import DATA_FILE, LOCK_FILE, WRITE_LOCK_FILE, Database
from .files import explained, locked, make_folder, replacing
from .keys import SUCCESSOR
from .logs import all_logs
from .tables import NUMBER, Tables

T = TypeVar("T")

FORMAT_VERSION = 1
DEFAULT_NAME = ".kistore"

FORMAT_FILE = "format"
TRUST_FILE = "trust"
IGNORE_FILE = ".gitignore"
SOURCES_FILE = "sources.json"
BASE_URL_FILE = "base-url"
EVIDENCE_FOLDER = "evidence"
BOARDS_FOLDER = "boards"
FILES = (DATA_FILE, LOCK_FILE, FORMAT_FILE, TRUST_FILE, WRITE_LOCK_FILE, IGNORE_FILE)

COMMITS = b"commits"
AFTER_LOSS = (
    f"restore the whole folder, or run `kistore pull --repair`; or accept the loss: {SUCCESSOR}; "
    f"or, if {DATA_FILE} is certainly the latest, delete {WRITE_LOCK_FILE}"
)


_parsed_policy = functools.lru_cache(maxsize=4)(parse_policy)


def find_store(start: Path) -> Path | None:
    """`start` itself if it is a store, as a clone is; or the nearest `.kistore` at or above it."""
    if is_store(start) and os.path.exists(start / DATA_FILE):
        return start
    candidates = (folder / DEFAULT_NAME for folder in (start, *start.parents))
    return next((path for path in candidates if os.path.isdir(path)), None)


def is_store(path: Path) -> bool:
    """The format file is written last, so a store that has it is complete."""
    return os.path.isfile(path / FORMAT_FILE)


def check_format(path: Path) -> None:
    if not is_store(path) and os.path.exists(path / WRITE_LOCK_FILE):
        # Another process may be creating it. Wait for that one.
        with Folder(path).without_writers():
            pass
    if not is_store(path):
        hint = "`kistore init` creates one"
        if is_store(path / DEFAULT_NAME):
            hint = f"did you mean {path / DEFAULT_NAME}?"
        raise StoreError(f"there is no store at {path}", hint=hint)
    with explained("open the store"):
        match = re.fullmatch(
            rb"kistore store ([1-9][0-9]{0,8})\s*", (path / FORMAT_FILE).read_bytes()
        )
    if match is None:
        hint = f"if this version made the store, it should read: kistore store {FORMAT_VERSION}"
        raise DamagedStoreError(f"{path / FORMAT_FILE} names no format version", hint=hint)
    if int(match[1]) > FORMAT_VERSION:
        raise StoreError(
            f"{path} has format {int(match[1])}, but this kistore reads up to {FORMAT_VERSION}",
            hint="upgrade kistore",
        )


class Folder:
    """An existing store. The database is first touched by `read` or `write`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.chunks = Chunks(path)
        self._database: Database | None = None

    @property
    def database(self) -> Database:
        """Looked up each time: the folder may have been replaced, as by restoring a backup."""
        with explained("open the store"):
            self._database = Database.shared(self.path)
        return self._database

    def read(self) -> AbstractContextManager[Tables]:
        return self.database.read()

    @contextmanager
    def writing(self) -> Iterator["WriteLock"]:
        with explained("write to the store"), locked(self.path / WRITE_LOCK_FILE) as descriptor:
            yield WriteLock(self.database, descriptor)

    @contextmanager
    def without_writers(self) -> Iterator[int]:
        """Keep writers out, and give the count of commits that the last one acknowledged."""
        with ExitStack() as stack:
            acknowledged = 0
            # On read-only media there may be no lock file, and there is no writer.
            with suppress(OSError):
                descriptor = stack.enter_context(locked(self.path / WRITE_LOCK_FILE, shared=True))
                acknowledged = _acknowledged_commits(descriptor)
            yield acknowledged

    def keep_evidence(self, kind: str, data: bytes) -> Path:
        path = self.path / EVIDENCE_FOLDER / f"{kind}-{sha256(data).hexdigest()[:16]}.json"
        with explained("write the evidence"):
            make_folder(path.parent)
            with replacing(path) as file:
                file.write(data)
        return path

    def trust_text(self) -> str:
        with explained("read the trust policy"):
            return decode_saved((self.path / TRUST_FILE).read_bytes())

    def trust_policy(self) -> Policy:
        try:
            return _parsed_policy(self.trust_text())
        except InputError as error:
            raise error.at(file=str(self.path / TRUST_FILE)) from None

    def log_order(self, tables: Tables) -> list[int]:
        """Log numbers in the order in which their labels count: by the policy, then by origin."""
        logs = sorted(all_logs(tables), key=lambda log: log.key)
        if len(logs) > 1:
            listed = {key: place for place, key in enumerate(self.trust_policy().keys)}
            logs.sort(key=lambda log: listed.get(log.key, len(listed)))
        return [log.ident for log in logs]


class WriteLock:
    """Proof of holding the store's write lock, and the only way to commit.

    One flipped bit can make LMDB fall back to the commit before, which is valid in itself. So the
    count of commits is also noted outside the database, in the lock file.
    """

    def __init__(self, database: Database, descriptor: int) -> None:
        self.database, self._descriptor = database, descriptor

    def commit(self, work: Callable[[Tables], T], *, despite_loss: bool = False) -> T:
        """Refuses to build on a data file that lost commits, which would hide the loss."""

        def counted(tables: Tables) -> tuple[T, int]:
            result = work(tables)
            loss = lost_commits(tables, _acknowledged_commits(self._descriptor))
            if loss and not despite_loss:
                raise DamagedStoreError(f"{DATA_FILE}: {loss}", hint=AFTER_LOSS)
            commits = _commit_count(tables) + 1
            tables.meta.put(COMMITS, NUMBER.pack(commits))
            return result, commits

        result, commits = self.database.write(counted)
        # The note may lag, as after a power cut, but must never lead. So failing here is harmless.
        with suppress(OSError):
            os.pwrite(self._descriptor, b"%020d\n" % commits, 0)
        return result


def lost_commits(tables: Tables, acknowledged: int) -> str | None:
    if (held := _commit_count(tables)) >= acknowledged:
        return None
    return (
        f"it holds {held:,} commits, but {WRITE_LOCK_FILE} says {acknowledged:,} were acknowledged"
    )


def _commit_count(tables: Tables) -> int:
    return int.from_bytes(tables.meta.get(COMMITS) or b"")


def _acknowledged_commits(descriptor: int) -> int:
    noted = os.pread(descriptor, 20, 0)
    return int(noted) if noted.isdigit() else 0
