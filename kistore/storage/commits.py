"""Detects lost commits, by a note in `write.lock` of the last commit that was acknowledged.

One flipped bit can make LMDB fall back to the commit before, which is valid in itself. So the count
of commits, and the size of each log, are also kept outside the database. The note is never synced:
it may be behind the database, as after a power cut, but is never ahead of it.
"""

import os
import re
from contextlib import suppress

from ..errors import DamagedStoreError
from .database import DATA_FILE, WRITE_LOCK_FILE
from .keys import SUCCESSOR
from .tables import NUMBER, Tables

AFTER_LOSS = (
    "restore the whole folder, or run `kistore pull --repair MIRROR`; or accept the loss: "
    f"{SUCCESSOR}; or, if {DATA_FILE} is certainly the latest, delete {WRITE_LOCK_FILE}"
)

_COMMITS = b"commits"
_DIGITS = 20
# The byte after the count says whether a writer holds the lock.
_BUSY, _IDLE = b"*", b"\n"
_LOG_LINE = re.compile(rb"(?m)^([0-9]{1,20}) (\S+)$")
_PAST_ALL_ENTRIES = b"\xff" * 9


class CommitNote:
    """Reads and writes the note through an open `write.lock`. Failing to write it is harmless."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def acknowledged(self) -> int:
        """Return the count of commits that were acknowledged."""
        noted = os.pread(self._descriptor, _DIGITS, 0)
        return int(noted) if noted.isdigit() else 0

    def has_sizes(self) -> bool:
        """Whether the note lists the logs' sizes. One of format 1 has only the count."""
        return os.fstat(self._descriptor).st_size > _DIGITS + 1

    def lacking(self, tables: Tables) -> list[str]:
        """Describe each log that has fewer entries than were acknowledged."""
        text = os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0)
        held = _log_sizes(tables)
        return [
            f"{key.partition(b'+')[0].decode(errors='replace')} had {int(size):,} entries, "
            f"and has {held.get(key, 0):,}"
            for size, key in _LOG_LINE.findall(text[_DIGITS + 1 :].partition(b"\n\n")[0])
            if held.get(key, 0) < int(size)
        ]

    def file_size(self) -> int | None:
        """Return the size of the data file after the last commit that was noted."""
        line = re.match(rb"([0-9]+)\n", os.pread(self._descriptor, _DIGITS + 1, _DIGITS + 1))
        return int(line[1]) if line else None

    def write(self, counts: tuple[int, dict[bytes, int]], file_size: int) -> None:
        """Replace the note. `counts` come from `count_commit`."""
        commits, sizes = counts
        lines = b"".join(b"%d %b\n" % (size, key) for key, size in sizes.items())
        self._write(b"%020d%b%020d\n%b\n" % (commits, _BUSY, file_size, lines), 0)

    def begin(self) -> bool:
        """Note that a writer is at work. Returns whether the one before it was killed."""
        was_killed = os.pread(self._descriptor, 1, _DIGITS) == _BUSY
        self._write(_BUSY, _DIGITS)
        return was_killed

    def end(self) -> None:
        """Note that the writer has finished."""
        self._write(_IDLE, _DIGITS)

    def _write(self, text: bytes, offset: int) -> None:
        with suppress(OSError):
            os.pwrite(self._descriptor, text, offset)


def count_commit(tables: Tables) -> tuple[int, dict[bytes, int]]:
    """Count this transaction, and return the count of commits and each log's size, for the note."""
    commits = commit_count(tables) + 1
    tables.meta.put(_COMMITS, NUMBER.pack(commits))
    return commits, _log_sizes(tables)


def lost_commits(tables: Tables, acknowledged: int) -> str | None:
    """Describe the loss, if the data file holds fewer commits than were acknowledged."""
    if (held := commit_count(tables)) >= acknowledged:
        return None
    return (
        f"it holds {held:,} commits, but {WRITE_LOCK_FILE} says {acknowledged:,} were acknowledged"
    )


def loss_error(loss: str) -> DamagedStoreError:
    """Return the error for a loss that `lost_commits` described."""
    return DamagedStoreError(f"{DATA_FILE}: {loss}", hint=AFTER_LOSS)


def commit_count(tables: Tables) -> int:
    """Return how many commits the data file holds."""
    return int.from_bytes(tables.meta.get(_COMMITS) or b"")


def _log_sizes(tables: Tables) -> dict[bytes, int]:
    """Return how many entries are held of each log, by the text of its key."""
    sizes = {}
    for ident, value in tables.logs.scan():
        last = next(tables.entries.scan_back(ident, before=ident + _PAST_ALL_ENTRIES), None)
        sizes[value.partition(b"\n")[0]] = int.from_bytes(last[0][len(ident) :]) + 1 if last else 0
    return sizes
