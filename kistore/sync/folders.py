"""A mirror in a folder. Reading it writes nothing."""

import functools
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import MirrorError
from ..storage.files import locked, make_folder, sync_path
from .layout import Read
from .transport import PIECE_BYTES, Destination, MissingError, Version

_DRAFTS = ".drafts"
_ABANDONED_SECONDS = 3600


class FolderMirror(Destination):
    def __init__(self, path: str, timeout: float) -> None:
        super().__init__(path, path, timeout)
        self._root, self._swept = Path(path), False

    @contextmanager
    def _open(self, path: str) -> Iterator[Read]:
        try:
            # Opening a named pipe would otherwise wait for ever.
            descriptor = os.open(self._root / path, os.O_RDONLY | os.O_NONBLOCK)
        except (FileNotFoundError, NotADirectoryError):
            raise MissingError("there is no such file") from None
        except OSError as error:
            raise MirrorError(str(error.strerror)) from None
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise MirrorError("it is not a plain file")
            yield functools.partial(os.read, descriptor, PIECE_BYTES)
        except OSError as error:
            raise MirrorError(str(error.strerror)) from None
        finally:
            os.close(descriptor)

    def version(self, path: str, limit: int) -> Version | None:
        try:
            return Version(self.read(path, limit))
        except MissingError:
            return None

    def has(self, path: str) -> bool:
        return os.path.lexists(self._root / path)

    def put(self, path: str, data: bytes, *, replacing: Version | None) -> bool:
        """By renaming under a lock, since not every file system has hard links."""
        if replacing is None and self.has(path):
            return False
        target = self._root / path
        with self._explained(), self._draft(data) as draft:
            make_folder(target.parent)
            with locked(self._root / _DRAFTS / "lock"):
                if (Version(target.read_bytes()) if target.exists() else None) != replacing:
                    return False
                draft.replace(target)
            sync_path(target.parent)
        return True

    def paths_below(self, folder: str) -> Iterator[str]:
        for parent, _, names in os.walk(self._root / folder):
            yield from (f"{os.path.relpath(parent, self._root)}/{name}" for name in names)

    def delete(self, paths: list[str]) -> None:
        with self._explained():
            for path in paths:
                (self._root / path).unlink(missing_ok=True)
            for parent in {(self._root / path).parent for path in paths}:
                with suppress(OSError):
                    sync_path(parent)
                    if parent.suffix == ".p":
                        parent.rmdir()

    @contextmanager
    def _draft(self, data: bytes) -> Iterator[Path]:
        make_folder(folder := self._root / _DRAFTS)
        if not self._swept:
            self._swept = True
            for old in folder.glob("*.new"):
                with suppress(OSError):
                    if old.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                        old.unlink()
        draft = folder / f"{os.urandom(12).hex()}.new"
        try:
            with open(draft, "xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            yield draft
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise MirrorError(f"cannot write to {self.name}: {error.strerror or error}") from None
