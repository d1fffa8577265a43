"""A mirror in a local folder. Reading one writes nothing to it."""

import functools
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import MirrorError, VerificationError
from ..storage.chunks import CHUNKS_FOLDER
from ..storage.files import draft_file, locked, make_folder, sync_file, sync_path
from .layout import Read
from .transport import PIECE_BYTES, Destination, MissingError, Version

_DRAFTS = ".drafts"
_ABANDONED_SECONDS = 3600
_ATTRIBUTES = ".gitattributes"
# This lists only kistore's files, since the folder may be the root of a repository with others.
_UNCHANGED_BY_GIT = b"""\
# A kistore mirror is checked byte for byte, so git must not change its line endings.
/kistore.json -text
/*/checkpoint -text
/*/tile/** -text
/*/pack/** -text
/chunks/** -text
/artifact/** -text
"""


class FolderMirror(Destination):
    """Reads and writes a mirror in a folder."""

    # Checking takes longer than reading, and threads would only take turns at it.
    bundles_at_once = 1

    def __init__(self, path: str, timeout: float) -> None:
        super().__init__(path, path, timeout)
        self._root = Path(path)
        self._removed_old_drafts = False
        self._synced: set[Path] = set()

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
        """Write a file if it is still `replacing`, and return whether it was written.

        A draft is renamed under a lock, since not every file system has hard links.
        """
        target = self._root / path
        if replacing is None and self.has(path):
            # Whoever wrote it may have been killed before its name was durable.
            with self._as_mirror_errors():
                self._sync_folders_above(target)
            return False
        with self._as_mirror_errors(), self._draft(data) as draft:
            make_folder(target.parent)
            with locked(self._root / _DRAFTS / "lock"):
                current = Version(target.read_bytes()) if target.exists() else None
                if current != replacing:
                    return False
                draft.replace(target)
            sync_path(target.parent)
            self._synced.add(target.parent)
            self._sync_folders_above(target)
        return True

    def _sync_folders_above(self, file: Path) -> None:
        """Sync the folders between the root and a file, unless this object has done so before.

        One of them may have been made by a publisher that was killed before it synced.
        """
        for folder in file.parents[: len(file.relative_to(self._root).parts)]:
            if folder not in self._synced:
                sync_path(folder)
                self._synced.add(folder)

    def prepare(self, logs: list[str]) -> list[str]:
        """Keep git from changing line endings, and Jekyll from rewriting or dropping files."""
        if self._create(_ATTRIBUTES, _UNCHANGED_BY_GIT) != _UNCHANGED_BY_GIT:
            # The user's own file stays. One in a deeper folder overrides it.
            for folder in (*logs, CHUNKS_FOLDER):
                self._create(f"{folder}/{_ATTRIBUTES}", b"* -text\n")
        if self.has(".nojekyll"):
            return []
        if self.has("_config.yml"):
            return [f"{self.name} is a Jekyll site, which alters a mirror; publish elsewhere"]
        self._create(".nojekyll", b"")
        if any(self._root.glob("*.md")):
            return ["wrote .nojekyll: GitHub Pages will no longer render the Markdown files here"]
        return []

    def _create(self, path: str, data: bytes) -> bytes | None:
        """Write a file unless it exists. Return its content, or None if that cannot be read."""
        if not self.has(path):
            self.put(path, data, replacing=None)
        with suppress(MirrorError, VerificationError):
            return self.read(path, len(data) * 2).replace(b"\r\n", b"\n")
        return None

    def paths_below(self, folder: str) -> Iterator[str]:
        for parent, _, names in os.walk(self._root / folder):
            yield from (f"{os.path.relpath(parent, self._root)}/{name}" for name in names)

    def delete(self, paths: list[str]) -> None:
        with self._as_mirror_errors():
            for path in paths:
                (self._root / path).unlink(missing_ok=True)
            for parent in {(self._root / path).parent for path in paths}:
                with suppress(OSError):
                    sync_path(parent)
                    if parent.suffix == ".p":
                        parent.rmdir()

    @contextmanager
    def _draft(self, data: bytes) -> Iterator[Path]:
        """Yield a durable temporary file with this content.

        The first call also removes the drafts that killed publishers left behind.
        """
        folder = self._root / _DRAFTS
        make_folder(folder)
        if not self._removed_old_drafts:
            self._removed_old_drafts = True
            for old in folder.glob("*.new"):
                with suppress(OSError):
                    if old.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                        old.unlink()
        draft = folder / f"{os.urandom(12).hex()}.new"
        with draft_file(draft) as file:
            file.write(data)
            sync_file(file)
            yield draft
