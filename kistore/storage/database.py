"""Wraps LMDB so that it is safe to share between threads, to fork and to grow.

No other module imports `lmdb`.
"""

import errno
import gc
import os
import shutil
import struct
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from .. import limits
from ..errors import DamagedStoreError, KistoreError, StoreError
from ..late import lazy_module
from ..platforms import on_fork
from .files import holds_lock, sync_path
from .gate import Gate
from .tables import ALL_TABLES, Tables

# Checking a receipt opens no store, and must not need LMDB.
if TYPE_CHECKING:
    import resource
    import tempfile

    import lmdb
    from lmdb import verify as lmdb_verify

    from . import pages
else:
    pages = lazy_module("kistore.storage.pages")
    lmdb = lazy_module("lmdb")
    lmdb_verify = lazy_module("lmdb.verify")
    resource = lazy_module("resource")
    tempfile = lazy_module("tempfile")


T = TypeVar("T")

DATA_FILE = "data.mdb"
LOCK_FILE = "lock.mdb"
WRITE_LOCK_FILE = "write.lock"

# This reserves only address space. The file grows as pages are written.
RESERVED_MAP_BYTES = 32 << 30
_MAX_READERS = 2048
_FORK_WAIT_SECONDS = 60.0

_MAGIC = struct.pack("=I", 0xBEEFC0DE)
# Reads a meta page from its magic number on: the page size, and the free and main tables' flags.
_META = struct.Struct("=24xIH46xH")
_INTEGER_KEYS = 8

_SHARE_PIDS = (
    "let the containers share process ids (Docker: --pid=host or --pid=container:NAME; "
    "Kubernetes: shareProcessNamespace), or give each a store of its own and pull from those"
)
RESTORE = "restore a backup, clone a mirror, or add the original files to a new store"

# The open databases of this process, by the device and inode of their data files.
_registry: "weakref.WeakValueDictionary[tuple[int, int], Database]" = weakref.WeakValueDictionary()
_registry_lock = threading.RLock()


class Database:
    """A store's LMDB environment. LMDB allows one per process, so use `shared`.

    It opens on first use, and read-only until the first write: opening for writing would make a
    reader wait for other processes' writes.
    """

    def __init__(self, folder: Path, *, durable: bool = True) -> None:
        self.folder = folder
        self._durable = durable
        self._gate = Gate()
        self._env: Any = None
        self._handles: dict[str, Any] = {}
        self._writable = self._needs_catch_up = False
        self._map_bytes = 0

    @classmethod
    def shared(cls, folder: Path) -> "Database":
        """Return the process's one Database for a folder. It closes when no one refers to it."""
        try:
            status = os.stat(f"{folder}/{DATA_FILE}")
        except FileNotFoundError:
            raise DamagedStoreError(f"{folder / DATA_FILE} is missing", hint=RESTORE) from None
        identity = (status.st_dev, status.st_ino)
        database = _registry.get(identity)
        if database is None:
            with _registry_lock:
                database = _registry.setdefault(identity, cls(folder))
                replaced = [each for each in _registry.values() if each.folder == folder]
            # A replaced data file may share its lock file with this one, and LMDB opens that once.
            for each in replaced:
                if each is not database:
                    each.close()
        # The store may have moved since the Database was made.
        database.folder = folder
        return database

    @contextmanager
    def read(self) -> Iterator[Tables]:
        """Open a read-only snapshot. Keep it short: until it ends, no page can be reused."""
        with self._translated_errors(), self._transaction(write=False) as tables:
            yield tables

    def write(self, work: Callable[[Tables], T]) -> T:
        """Run `work` in one durable transaction, and return its result.

        If the map must grow, `work` runs again from the start. The caller holds the store's write
        lock.
        """
        with self._trimmed_on_failure(), self._translated_errors():
            while True:
                try:
                    with self._transaction(write=True) as tables:
                        return work(tables)
                except lmdb.MapFullError:
                    pass
                with self._gate.closed():
                    self._open(writable=True, map_bytes=self._map_bytes * 3 // 2)

    def create(self) -> None:
        """Create the tables that do not exist yet, and open the database for writing."""
        with self._translated_errors(), self._gate.closed():
            self._open(writable=True, create=True)

    def copy_to(self, folder: Path) -> None:
        """Copy one snapshot into a folder, without its free pages. Writers are not blocked."""
        with self.read():
            self._env.copy(os.fspath(folder), compact=True)

    def trim(self, earlier_size: int) -> None:
        """Cut off the pages that an unfinished commit wrote. The caller holds the write lock.

        The file never gets smaller than it was before that commit, since LMDB's count of its
        pages may be damaged. Failing to cut it does no harm.
        """
        data_file = self.folder / DATA_FILE
        with suppress(OSError, KistoreError):
            with self.read():
                size = max(earlier_size, _used_bytes(self._env))
            if data_file.stat().st_size > size:
                # The disk must first agree on which commit is the last.
                sync_path(data_file)
                os.truncate(data_file, size)

    def close(self) -> None:
        with self._gate.closed():
            self._close()

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Tables]:
        while True:
            with self._gate.inside():
                stale = self._env
                if txn := self._begin(write=write):
                    tables = Tables({})
                    try:
                        with txn:
                            tables = Tables.of(txn, self._handles)
                            yield tables
                        return
                    finally:
                        del txn, stale
                        tables.detach()
            with self._gate.closed():
                if self._env is stale:
                    # Opening for writing takes LMDB's write lock, which a reader must not wait for.
                    self._open(writable=write or self._needs_catch_up)

    def _begin(self, *, write: bool) -> Any:
        """Begin a transaction, or return None if the environment must first be (re)opened."""
        if self._env is None or (write and not self._writable):
            return None
        try:
            if write:
                # A killed reader would otherwise keep every freed page from being reused.
                self._env.reader_check()
            txn = self._env.begin(write=write)
            is_behind = not write and txn.id() < self._env.info()["last_txnid"]
            if is_behind and holds_lock(self.folder / WRITE_LOCK_FILE):
                txn.abort()
                return self._catch_up()
            return txn
        except lmdb.MapResizedError:
            return None

    def _catch_up(self) -> Any:
        """Begin a read that sees a commit whose writer was killed before it told readers of it.

        LMDB tells them when the next write begins. That is too late for the next writer, which
        would build on what it had read just before. So this begins an empty write, or returns None
        if the environment must first be opened for writing.
        """
        self._needs_catch_up = not self._writable
        if self._needs_catch_up:
            return None
        self._env.begin(write=True).abort()
        return self._env.begin()

    def _open(self, *, writable: bool, create: bool = False, map_bytes: int = 0) -> None:
        self._close()
        data_file = self.folder / DATA_FILE
        size = 0 if create else data_file.stat().st_size
        if not (size or create):
            # LMDB would take an empty file for a new store.
            raise DamagedStoreError(f"{data_file} is empty", hint=RESTORE)
        self._map_bytes = max(map_bytes, _first_map_bytes(size))
        options: dict[str, Any] = {
            "map_size": self._map_bytes,
            "max_dbs": 64,
            "max_readers": _MAX_READERS,
            "readonly": not writable,
            "lock": writable or not _is_read_only(data_file),
            "sync": self._durable,
            "mode": 0o777,
            "create": False,
        }
        if create:
            # An environment variable could otherwise choose a format that older builds refuse.
            options["lib_version"] = 0
        self._check_room_for_lock_file(options["lock"])
        # Finished transactions in uncollected cycles can keep an earlier environment open.
        try:
            env = lmdb.Environment(os.fspath(self.folder), **options)
        except lmdb.Error as error:
            if "already open" not in str(error):
                raise
            gc.collect()
            env = lmdb.Environment(os.fspath(self.folder), **options)
        try:
            # Touching a page past the end of the file would kill the process with SIGBUS.
            needed = _used_bytes(env)
            if data_file.stat().st_size < needed:
                raise DamagedStoreError(f"{data_file} is cut short", hint=RESTORE)
            env.reader_check()
            handles = {name: env.open_db(name.encode(), create=create) for name in ALL_TABLES}
            for name, handle in handles.items():
                # One flipped bit makes a table keep old values beside new ones, or sort otherwise.
                if any(handle.flags().values()):
                    reason = f"{data_file} is damaged: the table `{name}` has flags"
                    raise DamagedStoreError(reason, hint=RESTORE)
        except BaseException:
            env.close()
            raise
        self._env, self._handles, self._writable = env, handles, writable
        self._needs_catch_up = False

    @contextmanager
    def _trimmed_on_failure(self) -> Iterator[None]:
        """Give back the space that a commit took before it failed, as on a full disk."""
        size = (self.folder / DATA_FILE).stat().st_size
        try:
            yield
        except StoreError:
            self.trim(size)
            raise

    def _check_room_for_lock_file(self, wanted: bool) -> None:
        """Raise if a lock file is needed on a full disk, where LMDB would die of SIGBUS.

        LMDB maps a new lock file into memory without writing it first.
        """
        if wanted and not (self.folder / LOCK_FILE).exists() and self._disk_is_full():
            raise StoreError(f"cannot open {self.folder}: the disk is full")

    def _disk_is_full(self) -> bool:
        return shutil.disk_usage(self.folder).free < limits.MIB

    def _close(self) -> None:
        if self._env is not None:
            self._env.close()
        self._env, self._handles = None, {}

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        """Turn LMDB's errors in the block into the library's."""
        try:
            yield
        except _damage_errors() as error:
            raise DamagedStoreError(f"{self.folder / DATA_FILE} is damaged: {error}") from None
        except lmdb.MemoryError:
            raise StoreError(
                f"cannot map {self.folder / DATA_FILE} into memory",
                hint="raise the limit on address space (ulimit -v)",
            ) from None
        except lmdb.Error as error:
            # LMDB reports a full disk as an input/output error.
            cause = "the disk is full" if self._disk_is_full() else str(error).rpartition(": ")[2]
            hint = None
            if cause == os.strerror(errno.EACCES):
                hint = (
                    f"even a reader writes to {LOCK_FILE}; if you may not, use a copy of the store"
                )
            elif cause == os.strerror(errno.EAGAIN):
                # LMDB marks a live reader by locking the byte of the lock file at its process id.
                cause = (
                    f"a process in another container has it open under the same process id "
                    f"({os.getpid()}), and LMDB tells its users apart by that id"
                )
                hint = _SHARE_PIDS
            raise StoreError(f"cannot use the store in {self.folder}: {cause}", hint=hint) from None


def check_structure(folder: Path) -> list[str]:
    """Return the faults in LMDB's pages, without mapping the file. No write may be under way."""
    try:
        problems = pages.page_faults(lmdb_verify, lmdb.__version__, folder / DATA_FILE)
        return problems + _wrong_flags(folder / DATA_FILE)
    except (
        lmdb_verify.VerifyError,
        struct.error,
        RecursionError,
        MemoryError,
        OverflowError,
    ) as error:
        return [str(error) or type(error).__name__]


@contextmanager
def scratch_database() -> Iterator[Database]:
    """Provide an empty database in a temporary folder, to keep large comparisons out of memory."""
    with tempfile.TemporaryDirectory(prefix="kistore-") as folder:
        database = Database(Path(folder), durable=False)
        try:
            database.create()
            yield database
        finally:
            # Ctrl-C on the way into a transaction leaves it open until the traceback is dropped.
            # Refusing to close would hide the interrupt, and the database then closes with it.
            with suppress(StoreError):
                database.close()


def _damage_errors() -> tuple[type[Exception], ...]:
    """Return the exceptions that mean a damaged file. As a constant, it would import `lmdb`."""
    return (
        lmdb.CorruptedError,
        lmdb.PageNotFoundError,
        lmdb.InvalidError,
        lmdb.VersionMismatchError,
        lmdb.IncompatibleError,
        lmdb.NotFoundError,
        lmdb.CursorFullError,
        lmdb.BadValsizeError,
        lmdb.BadDbiError,
        lmdb.BadTxnError,
        struct.error,
        msgspec.DecodeError,
    )


def _used_bytes(env: Any) -> int:
    return int((env.info()["last_pgno"] + 1) * env.stat()["psize"])


def _first_map_bytes(file_bytes: int) -> int:
    """Return the size of the map to start with, which is small if address space is limited."""
    if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
        return max(RESERVED_MAP_BYTES, 2 * file_bytes)
    return file_bytes + file_bytes // 8 + 8 * limits.MIB


def _is_read_only(data_file: Path) -> bool:
    """Whether nothing can write to the store, so that reading needs no lock file."""
    on_read_only_media = os.statvfs(data_file).f_flag & os.ST_RDONLY
    return bool(on_read_only_media) or not data_file.stat().st_mode & 0o222


def _wrong_flags(data_file: Path) -> list[str]:
    """Return faults in the flags of LMDB's own two tables.

    py-lmdb's verifier accepts some flags that make the next write abort.
    """
    with open(data_file, "rb") as file:
        start = file.read(64).find(_MAGIC)
        page_bytes = _META.unpack(os.pread(file.fileno(), _META.size, start))[0]
        metas = (os.pread(file.fileno(), _META.size, start + n * page_bytes) for n in (0, 1))
        flags = [_META.unpack(meta)[1:] for meta in metas]
    return [f"meta page {n} has wrong flags" for n in (0, 1) if flags[n] != (_INTEGER_KEYS, 0)]


def _before_fork() -> None:
    """Wait for other threads' transactions to end, since the child could never end them."""
    _registry_lock.acquire()
    for database in list(_registry.values()):
        database._gate.close(_FORK_WAIT_SECONDS)


def _after_fork_in_parent() -> None:
    for database in list(_registry.values()):
        database._gate.open()
    _registry_lock.release()


def _after_fork_in_child() -> None:
    """Drop inherited handles without closing them, which would free the parent's reader slots."""
    global _registry_lock
    _registry_lock = threading.RLock()
    for database in list(_registry.values()):
        database._env, database._handles, database._gate = None, {}, Gate()


on_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
