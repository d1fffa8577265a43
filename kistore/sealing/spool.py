"""Sorts the runs that were read from the logs into their groups, through a temporary file.

Whoever has just read every run need not find each again through the indexes, which takes longer.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256

import msgspec

from ..policy.groups import Interval

_BYTES_IN_MEMORY = 8 << 20


class RunEntry(msgspec.Struct, array_like=True, gc=False):
    """An entry of an eligible run, with all that its leaf takes from the run itself."""

    group: bytes
    run: bytes
    cost: float
    interval: Interval | None
    implementation: str
    has_raw_evidence: bool
    log: int
    position: int
    label: bytes


_decode = msgspec.msgpack.Decoder(list[RunEntry]).decode


class RunSpool:
    """Takes the entries of runs in any order, and then gives them back group by group.

    They are kept in 256 buckets, by the first byte of the group's id, and one bucket at a time is
    in memory. If the file cannot be written or read back intact, it gives no answer.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._has_failed = False
        # For each bucket, the offset, size and sha256 of each of its pieces in the file.
        self._pieces: defaultdict[int, list[tuple[int, int, bytes]]] = defaultdict(list)
        self._bucket: int | None = None
        self._groups: defaultdict[bytes, list[RunEntry]] = defaultdict(list)

    def close(self) -> None:
        # Closing tries again to write what a full disk has refused.
        with suppress(OSError):
            self._file.close()

    def add(self, entries: Iterable[RunEntry]) -> None:
        if self._has_failed:
            return
        buckets = defaultdict(list)
        for entry in entries:
            buckets[entry.group[0]].append(entry)
        try:
            for bucket, listed in buckets.items():
                data = msgspec.msgpack.encode(listed)
                self._pieces[bucket].append((self._file.tell(), len(data), sha256(data).digest()))
                self._file.write(data)
        except OSError:
            self._has_failed = True
            self.close()

    def entries_of(self, group: bytes) -> list[RunEntry] | None:
        """Return a group's entries, or None after a failure. Ask for the groups in order."""
        if self._bucket != group[0] and not self._has_failed:
            self._bucket, self._groups = group[0], defaultdict(list)
            try:
                self._load(group[0])
            except OSError:
                self._has_failed = True
        return None if self._has_failed else self._groups[group]

    def _load(self, bucket: int) -> None:
        for offset, size, digest in self._pieces[bucket]:
            self._file.seek(offset)
            data = self._file.read(size)
            if sha256(data).digest() != digest:
                raise OSError("the temporary file is damaged")
            for entry in _decode(data):
                self._groups[entry.group].append(entry)
