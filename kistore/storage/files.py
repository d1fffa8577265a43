"""File helpers: durable and atomic writes, and file locks that Ctrl-C can interrupt."""

import functools
import io
import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from .. import limits
from ..errors import StoreError
from ..late import lazy_module
from ..platforms import IS_WINDOWS, on_fork

if TYPE_CHECKING:
    import fcntl
else:
    fcntl = lazy_module("fcntl")

# Files that may hold a lock, each with its thread if the lock is exclusive. A forked child closes
# its copies, or it would keep the lock alive after its parent was killed.
_lock_files: weakref.WeakKeyDictionary[io.FileIO, int | None] = weakref.WeakKeyDictionary()


def _close_inherited_locks() -> None:
    for file in list(_lock_files):
        file.close()


on_fork(after_in_child=_close_inherited_locks)


class BusyError(StoreError):
    """Another process or thread holds a lock."""


@contextmanager
def locked(
    path: Path, *, shared: bool = False, wait: bool = True, mode: int = 0o666
) -> Iterator[int]:
    """Hold a file's lock against other processes and threads, and give its descriptor.

    LMDB has a write lock of its own, but waiting for it ignores Ctrl-C and never times out.
    """
    descriptor = os.open(path, (os.O_RDONLY if shared else os.O_RDWR) | os.O_CREAT, mode)
    # Closing the file also releases the lock, and Ctrl-C cannot keep `with` from closing it.
    with io.FileIO(descriptor) as file:
        _lock_files[file] = None
        try:
            _acquire(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX, path, wait)
            _lock_files[file] = None if shared else threading.get_ident()
            yield descriptor
        finally:
            if not file.closed:
                fcntl.flock(descriptor, fcntl.LOCK_UN)


def holds_lock(path: Path) -> bool:
    """Whether this thread holds the file's exclusive lock."""
    files = (ref() for ref in _lock_files.keyrefs())
    return any(
        os.path.samestat(os.fstat(file.fileno()), path.stat())
        for file in files
        if file and _lock_files[file] == threading.get_ident() and not file.closed
    )


def _acquire(descriptor: int, kind: int, path: Path, wait: bool) -> None:
    deadline, pause = time.monotonic() + limits.LOCK_SECONDS, 0.0005
    while True:
        try:
            return fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            if not wait or time.monotonic() > deadline:
                raise BusyError(
                    f"{path} has been locked for more than {limits.LOCK_SECONDS:g} seconds",
                    hint="another process is writing; try again when it has finished",
                ) from None
            time.sleep(pause)
            pause = min(pause * 1.5, 0.01)


@contextmanager
def draft_file(
    path: str | Path, *, mode: int = 0o666, dir_fd: int | None = None
) -> Iterator[BinaryIO]:
    """Create a temporary file for the block to fill and then rename or link.

    `path` itself is unlinked when the block ends.
    """
    try:
        opener = functools.partial(os.open, mode=mode, dir_fd=dir_fd)
        with open(path, "xb", opener=opener) as file:
            yield file
    finally:
        with suppress(FileNotFoundError):
            os.unlink(path, dir_fd=dir_fd)


def sync_file(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def write_durably(path: Path, data: bytes, *, mode: int = 0o666) -> None:
    """Create or replace a file so that a crash leaves the old content or the new."""
    draft = path.with_name(path.name + ".new")
    draft.unlink(missing_ok=True)
    with draft_file(draft, mode=mode) as file:
        file.write(data)
        sync_file(file)
        # Windows renames no file that is open.
        file.close()
        draft.replace(path)
    sync_path(path.parent)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open an output file that appears whole when the block ends, or not at all.

    A pipe or a device cannot be replaced, and is written to directly.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".kistore-{os.urandom(8).hex()}")
    try:
        with draft_file(draft) as stream:
            yield stream
            sync_file(stream)
            stream.close()
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode & 0o777)
            draft.replace(target)
    except OSError as error:
        if error.filename in (None, draft, os.fspath(draft)):
            error.filename = os.fspath(path)
        raise


def make_folder(path: Path, *, mode: int = 0o777) -> None:
    """Create a folder and any missing parents, durably."""
    if not path.is_dir() and path != path.parent:
        make_folder(path.parent)
        path.mkdir(mode, exist_ok=True)
        sync_path(path.parent)


def sync_path(path: Path) -> None:
    """Flush a file or a folder to disk. Windows has no way to open a folder for that."""
    if IS_WINDOWS:
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def as_store_error(action: str) -> Iterator[None]:
    """Turn an `OSError` in the block into a `StoreError` that says "cannot `action`"."""
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise StoreError(f"cannot {action}: {error.strerror or error}{where}") from None
