"""Indexes the runs that corrections name, so that a policy can judge many of them at once.

`corrected` lists them by group. From format 2 on, each also has a ground: the author of one of its
corrections that nobody has cancelled, and whether that author's log is the only one to hold it. A
row in `terms` lists it under that ground.
"""

from collections.abc import Callable, Iterator, Mapping
from hashlib import sha256
from typing import NamedTuple

from ..policy.statements import CORRECTIONS, Cancellation
from ..tlog.note import VerifierKey
from .manifests import holdings_of
from .objects import read_by_digest
from .statements import entries_of, read_statements
from .tables import NUMBER, Tables

_MARK = b"\xfb"
_NO_AUTHOR = bytes(32)
_GROUND_BYTES = 35


class Ground(NamedTuple):
    """Why a run may be removed.

    `is_eligible` says whether the run would rank otherwise. The correction is by the key whose hash
    is `author`, which is all zeros if each correction has some cancellation. `is_in_own_log` says
    whether its author's own log has the correction, and `is_sole_holder` whether no other has the
    run.
    """

    is_eligible: bool
    is_sole_holder: bool
    is_in_own_log: bool
    author: bytes

    @property
    def is_cancelled(self) -> bool:
        """Whether each correction has some cancellation, so that the run most likely ranks."""
        return self.author == _NO_AUTHOR

    def packed(self) -> bytes:
        return bytes(self[:3]) + self.author


def author_hash(key: VerifierKey) -> bytes:
    """Return how a `Ground` names a key."""
    return sha256(str(key).encode()).digest()


def note_corrected(
    tables: Tables, logs: Mapping[VerifierKey, int], group: bytes, run: bytes, *, is_eligible: bool
) -> tuple[bool, bool]:
    """Index a held run that a correction names.

    Returns whether it had a correction that no cancellation names, and whether it has one now. In
    format 1 both are False.

    Call it again whenever a correction, a cancellation or a holder of the run is added.
    """
    number = read_by_digest(tables, run)[0]
    packed = NUMBER.pack(number)
    old = tables.corrected.get(group + packed)
    new = _ground_of(tables, logs, run, number, is_eligible).packed() if tables.is_format_2 else b""
    if new != old:
        tables.corrected.put(group + packed, new)
        if old:
            tables.terms.delete(_MARK + group + old + packed)
        if new:
            tables.terms.put(_MARK + group + new + packed, b"")
    return _is_uncancelled(old), _is_uncancelled(new)


def _is_uncancelled(ground: bytes | None) -> bool:
    return bool(ground and not ground.endswith(_NO_AUTHOR))


def _ground_of(
    tables: Tables, logs: Mapping[VerifierKey, int], run: bytes, number: int, is_eligible: bool
) -> Ground:
    """Return the strongest ground of a run. It depends on no order of arrival."""
    holders = {each.log for each in holdings_of(tables, number)}
    grounds = [Ground(is_eligible, False, False, _NO_AUTHOR)]
    for each in (found for kind in CORRECTIONS for found in read_statements(tables, kind, run)):
        if not read_statements(tables, Cancellation, each.digest):
            own = logs.get(each.author)
            places = entries_of(tables, each, read_by_digest(tables, each.digest)[0])
            is_in_own_log = any(log == own for log, _ in places)
            author = author_hash(each.author)
            grounds.append(Ground(is_eligible, holders == {own}, is_in_own_log, author))
    return max(grounds)


def corrected_runs(tables: Tables, group: bytes) -> set[int]:
    """Return the numbers of a group's runs that a correction names."""
    return {NUMBER.unpack(key[32:])[0] for key, _ in tables.corrected.scan(group)}


def with_grounds(tables: Tables, group: bytes, wanted: Callable[[Ground], bool]) -> Iterator[int]:
    """Yield the numbers of a group's corrected runs whose ground is `wanted`, in format 2.

    The runs of any other ground are skipped without being read.
    """
    prefix = start = _MARK + group
    while row := next(tables.terms.scan(prefix, start=start), None):
        stem = row[0][: len(prefix) + _GROUND_BYTES]
        eligible, sole, own = map(bool, stem[-_GROUND_BYTES:-32])
        if wanted(Ground(eligible, sole, own, stem[-32:])):
            yield from (int.from_bytes(key[-8:]) for key, _ in tables.terms.scan(stem))
        start = stem + b"\xff" * 9
