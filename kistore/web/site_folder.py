"""A folder that a site shares with other files, such as a mirror's.

A ledger names the site's own files, and no other file is ever replaced or removed. A name enters
it before its file exists, so a run that was killed leaves nothing that the next cannot mend.
"""

import filecmp
import re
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
# The ledger travels with the site, so a line that no site could have written is not believed.
_NAME = re.compile(
    r"(?:index|404)\.html"
    r"|(?:artifact|assets|groups?|log|operations?|run|search)/(?:[a-z0-9]+/)*[a-z0-9]+\.[a-z]+"
)


class SiteFolder:
    def __init__(self, root: Path, ledger: TextIO) -> None:
        self._root, self._ledger = root, ledger
        ledger.seek(0)
        self._ours = set(filter(_NAME.fullmatch, ledger.read().split("\n")))
        self.kept: set[str] = set()
        self.written = 0

    def put(self, name: str, body: bytes | Iterator[bytes]) -> None:
        """A file appears whole. One that would not change keeps its time, for rsync and caches."""
        target, draft = _below(self._root, name), self._root / _PRIVATE / "draft"
        if name not in self._ours:
            if lexists(target):
                hint = "move it away, or name another folder"
                raise InputError(f"{target} is in the way: `site` did not write it", hint=hint)
            # The line break comes first, and so also ends a line that a crash cut short.
            print(f"\n{name}", end="", file=self._ledger, flush=True)
        self.kept.add(name)
        if isinstance(body, bytes) and target.is_file() and target.read_bytes() == body:
            return
        draft.unlink(missing_ok=True)
        with draft_file(draft) as file:
            file.writelines([body] if isinstance(body, bytes) else body)
            file.flush()
            if not (target.is_file() and filecmp.cmp(draft, target, shallow=False)):
                target.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(target)
                self.written += 1

    def remove_the_rest(self) -> int:
        """What an earlier run wrote and this one did not. Returns the count."""
        stale = [Path(name) for name in self._ours - self.kept if lexists(self._root / name)]
        for path in stale:
            _below(self._root, path).unlink()
            with suppress(OSError):
                for parent in path.parents[:-1]:
                    (self._root / parent).rmdir()
        write_durably(Path(self._ledger.name), "\n".join(sorted(self.kept)).encode())
        return len(stale)


def _below(root: Path, name: str | Path) -> Path:
    for path in (root / each for each in (name, *Path(name).parents[:-1])):
        if path.is_symlink():
            raise InputError(f"{path} is a link, and `site` follows none", hint="move it away")
    return root / name


def redacted_copies(folder: Folder, root: Path) -> int:
    """How many artifacts a site in this folder still has, though the store has erased them."""
    with snapshot(folder) as view:
        erased = (format_digest(artifact) for artifact, _ in redacted_artifacts(view))
        return sum(lexists(root / paths.artifact(each)) for each in erased)


def redacted_chunks(folder: Folder, root: Path) -> int:
    """How many chunks a mirror in this folder still has, though the store has erased them."""
    with snapshot(folder) as view:
        ended = (each for _, status in redacted_artifacts(view) for each in status.ended)
        erased = unused_chunks(view.tables, {name for each in ended for name in each.hashes})
    return sum(lexists(root / chunk_path(name)) for name in erased)


@contextmanager
def site_folder(root: Path) -> Iterator[SiteFolder]:
    lock, files = (_below(root, f"{_PRIVATE}/{name}") for name in ("lock", "files"))
    lock.parent.mkdir(parents=True, exist_ok=True)
    with (
        locked(lock),
        open(files, "a+", encoding="ascii", errors="replace") as ledger,
    ):
        yield SiteFolder(root, ledger)
