"""A mirror in one zip file.

Members are read in place and never unpacked to disk, so their names cannot lead to other files.
"""

import fcntl
import functools
import os
import shutil
import tempfile
import threading
import time
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError, MirrorError, VerificationError
from ..storage.files import make_folder, replacing, sync_path
from .layout import INDEX, PACKS, Read
from .transport import PIECE_BYTES, Destination, Mirror, MissingError, Version

# Other methods cannot be unpacked a piece at a time, so a small file could fill the memory.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED_FLAG = 1
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    ValueError,
    OverflowError,
)


class ZipMirror(Mirror):
    """Reads a mirror from a zip file.

    The mirror may be in a folder of the archive, as when a published folder is zipped.
    """

    def __init__(self, path: str, timeout: float) -> None:
        super().__init__(path, path, timeout)
        try:
            self.archive = zipfile.ZipFile(path)
        except _DAMAGE_ERRORS:
            hint = "a mirror is a folder or a zip file; if it is one, it was cut short"
            raise InputError(f"{path} is not a zip file", hint=hint) from None
        except OSError as error:
            raise MirrorError(f"cannot read {path}: {error.strerror}") from None
        indexes = [name for name in self.archive.namelist() if f"/{name}".endswith(f"/{INDEX}")]
        self.prefix = min(indexes, key=len, default=INDEX).removesuffix(INDEX)

    @contextmanager
    def _open(self, path: str) -> Iterator[Read]:
        try:
            member = self.archive.getinfo(self.prefix + path)
        except KeyError:
            raise MissingError("there is no such file") from None
        with self.open_member(member) as stream:
            yield functools.partial(stream.read, PIECE_BYTES)

    @contextmanager
    def open_member(self, member: zipfile.ZipInfo) -> Iterator[zipfile.ZipExtFile]:
        """Open a member for reading, and turn zipfile's errors into the library's."""
        if member.compress_type not in _METHODS or member.flag_bits & _ENCRYPTED_FLAG:
            hint = "unpack the zip file, and give the folder"
            raise MirrorError("it is encrypted, or packed by an unusual method", hint=hint)
        try:
            with self.archive.open(member) as stream:
                assert isinstance(stream, zipfile.ZipExtFile)
                yield stream
        except _DAMAGE_ERRORS as error:
            raise VerificationError(f"the zip file is damaged: {error}") from None
        except OSError as error:
            raise MirrorError(str(error.strerror or error)) from None


class ZipDestination(Destination):
    """Publishes to a zip file.

    New files gather in a temporary spool file, and `finish` replaces the whole archive.
    """

    lists_cheaply = True

    def __init__(self, path: str, timeout: float) -> None:
        super().__init__(path, path, timeout)
        self._path = Path(os.path.realpath(path))
        self._lock = threading.Lock()
        with self._as_mirror_errors():
            make_folder(self._path.parent)
            self._identity_when_opened = self._identity()
            is_new = self._identity_when_opened is None or self._path.stat().st_size == 0
            self._old = None if is_new else ZipMirror(path, timeout)
            self._spool = tempfile.TemporaryFile(dir=self._path.parent, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._prefix = self._old.prefix if self._old else ""
        members = self._old.archive.infolist() if self._old else []
        # By name in the archive: a member of the old one, or an offset and a size in the spool.
        self._files: dict[str, zipfile.ZipInfo | tuple[int, int]] = {m.filename: m for m in members}
        self._is_changed = False
        self._failure: MirrorError | None = None
        if members and not self.has(INDEX):
            raise InputError(f"{path} is a zip file, but no mirror", hint="name a new file")

    @contextmanager
    def _open(self, path: str) -> Iterator[Read]:
        found = self._files.get(self._prefix + path)
        if found is None:
            raise MissingError("there is no such file")
        if isinstance(found, tuple):
            yield functools.partial(next, iter([self._spooled(*found)]), b"")
        else:
            assert self._old is not None
            with self._old.open_member(found) as stream:
                yield functools.partial(stream.read, PIECE_BYTES)

    def version(self, path: str, limit: int) -> Version | None:
        try:
            return Version(self.read(path, limit))
        except MissingError:
            return None
        except VerificationError:
            # A damaged member is given content that no real file has, so that it gets replaced.
            return Version(b"\x00")

    def has(self, path: str) -> bool:
        return self._prefix + path in self._files

    def put(self, path: str, data: bytes, *, replacing: Version | None) -> bool:
        """Add a file to the spool. Nobody sees it before `finish`, which detects any race."""
        with self._lock:
            if replacing is None and self.has(path):
                return False
            try:
                offset = self._append_to_spool(data)
            except MirrorError as error:
                self._failure = error
                raise
            self._files[self._prefix + path] = (offset, len(data))
            self._is_changed = True
        return True

    def paths_below(self, folder: str) -> Iterator[str]:
        names = [name for name in self._files if name.startswith(f"{self._prefix}{folder}/")]
        return (name.removeprefix(self._prefix) for name in names)

    def delete(self, paths: list[str]) -> None:
        for path in paths:
            self._is_changed |= self._files.pop(self._prefix + path, None) is not None

    def finish(self) -> None:
        # An archive without one of its files, such as the index, might be no mirror at all.
        if self._failure:
            raise self._failure
        if not self._is_changed:
            return
        with self._as_mirror_errors(), self._folder_locked():
            if self._identity() != self._identity_when_opened:
                raise MirrorError(f"another publisher changed {self.name} meanwhile; try again")
            with replacing(self._path) as file, zipfile.ZipFile(file, "w") as archive:
                for name, found in sorted(self._files.items()):
                    self._write_member(archive, name, found)
            sync_path(self._path.parent)

    def _write_member(
        self, archive: zipfile.ZipFile, name: str, found: zipfile.ZipInfo | tuple[int, int]
    ) -> None:
        member = zipfile.ZipInfo(name, time.gmtime()[:6])
        member.external_attr = 0o100644 << 16
        # Packs are compressed already.
        member.compress_type = zipfile.ZIP_STORED if f"/{PACKS}/" in name else zipfile.ZIP_DEFLATED
        if isinstance(found, tuple):
            archive.writestr(member, self._spooled(*found))
        elif not found.is_dir():
            assert self._old is not None
            member.file_size, member.date_time = found.file_size, found.date_time
            try:
                with self._old.open_member(found) as old, archive.open(member, "w") as new:
                    shutil.copyfileobj(old, new)
            except VerificationError as error:
                error.hint = "publish with --repair, or to a new file"
                raise

    def _append_to_spool(self, data: bytes) -> int:
        """Write data at the end of the spool, and return its offset."""
        with self._as_mirror_errors():
            offset, rest = self._spool.tell(), memoryview(data)
            while rest:
                rest = rest[self._spool.write(rest) :]
        return offset

    def _spooled(self, offset: int, size: int) -> bytes:
        return os.pread(self._spool.fileno(), size, offset)

    def _identity(self) -> tuple[int, int, int] | None:
        """Return what tells whether the archive has been replaced, or None if there is none."""
        with suppress(FileNotFoundError):
            status = self._path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return None

    @contextmanager
    def _folder_locked(self) -> Iterator[None]:
        """Lock the archive's folder. The archive itself gets replaced, so it cannot be locked."""
        descriptor = os.open(self._path.parent, os.O_RDONLY)
        try:
            # Some network file systems lock no folders. The check for a change still applies.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
