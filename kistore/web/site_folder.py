"""Writes a site's files into a folder that may hold other files, such as a mirror's.

A file list names the site's own files, and no other file is ever replaced or removed. A name is
added to the list before its file is written, so the next call can clean up after a killed one.
"""

import filecmp
import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os.path import lexists
from pathlib import Path
from typing import TextIO

from ..canonical import format_digest
from ..errors import InputError
from ..query.artifacts import redacted_artifacts
from ..query.snapshot import snapshot
from ..storage.artifacts import unused_chunks
from ..storage.chunks import chunk_path
from ..storage.files import draft_file, locked, write_durably
from ..storage.folder import Folder
from . import paths

_PRIVATE = ".kistore-site"
# The file list travels with the site, so a line that no site could have written is ignored.
_NAME = re.compile(
    r"(?:index|404|verify)\.html"
    r"|(?:artifact|assets|groups?|history|log|operations?|run|search)"
    r"/(?:[a-z0-9]+/)*[a-z0-9]+\.[a-z]+"
)

# A file's size and CRC-32.
Checksum = tuple[int, int]


class SiteFolder:
    """The site's own files in a folder. `kept` has those of this call."""

    def __init__(self, root: Path, file_list: TextIO) -> None:
        self._root, self._file_list = root, file_list
        file_list.seek(0)
        self._ours = set(filter(_NAME.fullmatch, file_list.read().split("\n")))
        self.kept: set[str] = set()
        self.written = 0
        self._notes = _path_without_links(root, f"{_PRIVATE}/notes")
        self._noted_at = self._notes.stat().st_mtime_ns if self._notes.is_file() else 0

    def read_notes(self) -> bytes:
        """Return the notes that the last whole call left, or none."""
        return self._notes.read_bytes() if self._notes.is_file() else b""

    def write_notes(self, notes: bytes) -> None:
        write_durably(self._notes, notes)

    def is_whole(self, name: str, checksum: Checksum) -> bool:
        """Whether one of the site's files is as it was noted. It is read only if it is newer."""
        if name not in self._ours:
            return False
        try:
            status = os.lstat(f"{self._root}/{name}")
        except OSError:
            return False
        if not stat.S_ISREG(status.st_mode) or status.st_size != checksum[0]:
            return False
        return status.st_mtime_ns < self._noted_at or _checksum_of(self._path(name)) == checksum

    def read(self, name: str) -> bytes:
        return self._path(name).read_bytes()

    def _path(self, name: str) -> Path:
        return _path_without_links(self._root, name)

    def put(self, name: str, body: bytes | Iterator[bytes]) -> Checksum:
        """Write a file atomically, and return its checksum.

        One that would not change is left alone, so that it keeps its time for rsync and caches.
        """
        target = self._path(name)
        draft = self._root / _PRIVATE / "draft"
        if name not in self._ours:
            if lexists(target):
                hint = "move it away, or name another folder"
                raise InputError(f"{target} is in the way: `site` did not write it", hint=hint)
            # The line break comes first, and so also ends a line that a crash cut short.
            print(f"\n{name}", end="", file=self._file_list, flush=True)
        self.kept.add(name)
        if isinstance(body, bytes) and target.is_file() and target.read_bytes() == body:
            return len(body), zlib.crc32(body)
        draft.unlink(missing_ok=True)
        with draft_file(draft) as file:
            file.writelines([body] if isinstance(body, bytes) else body)
            file.flush()
            if not (target.is_file() and filecmp.cmp(draft, target, shallow=False)):
                target.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(target)
                self.written += 1
        return (len(body), zlib.crc32(body)) if isinstance(body, bytes) else _checksum_of(target)

    def remove_stale(self) -> int:
        """Remove the files that an earlier call wrote and this one did not. Return their count."""
        stale = [Path(name) for name in self._ours - self.kept if lexists(self._root / name)]
        for path in stale:
            _path_without_links(self._root, path).unlink()
            with suppress(OSError):
                for parent in path.parents[:-1]:
                    (self._root / parent).rmdir()
        write_durably(Path(self._file_list.name), "\n".join(sorted(self.kept)).encode())
        return len(stale)


@contextmanager
def site_folder(root: Path) -> Iterator[SiteFolder]:
    """Lock a site's folder against other writers, and yield it."""
    lock, files = (_path_without_links(root, f"{_PRIVATE}/{name}") for name in ("lock", "files"))
    lock.parent.mkdir(parents=True, exist_ok=True)
    with (
        locked(lock),
        open(files, "a+", encoding="ascii", errors="replace") as file_list,
    ):
        yield SiteFolder(root, file_list)


def count_redacted_downloads(folder: Folder, root: Path) -> int:
    """Return how many redacted artifacts a site in this folder still offers."""
    with snapshot(folder) as view:
        erased = (format_digest(artifact) for artifact, _ in redacted_artifacts(view))
        return sum(lexists(root / paths.artifact(each)) for each in erased)


def count_redacted_chunks(folder: Folder, root: Path) -> int:
    """Return how many chunks of redacted artifacts a mirror in this folder still has."""
    with snapshot(folder) as view:
        redacted = (each for _, status in redacted_artifacts(view) for each in status.redacted)
        erased = unused_chunks(view.tables, {name for each in redacted for name in each.hashes})
    return sum(lexists(root / chunk_path(name)) for name in erased)


def _checksum_of(path: Path) -> Checksum:
    size = crc = 0
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            size, crc = size + len(block), zlib.crc32(block, crc)
    return size, crc


def _path_without_links(root: Path, name: str | Path) -> Path:
    """Return `root / name`, or raise if any part of it below the root is a symbolic link."""
    for path in (root / each for each in (name, *Path(name).parents[:-1])):
        if path.is_symlink():
            raise InputError(f"{path} is a link, and `site` follows none", hint="move it away")
    return root / name
