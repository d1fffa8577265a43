"""The stored tiers of large groups, from which a rank follows without reading the better runs.

They cover a group's RANKED runs with ties on, and so depend on no policy. Each tier has a row in
`terms`, and two levels of rows above them count the tiers in ranges of cost.
"""

import itertools
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..policy.groups import Interval
from ..policy.ranks import NOWHERE, blocks_of
from . import standings
from .tables import NUMBER, Tables

# A group with fewer eligible runs has no stored tiers, since reading all its runs is quick.
LARGE_GROUP = 1000

_MARK = b"\xfc"
_TIERS = b"\x00"
# For each level of counts, its byte, and how many leading bytes of a cost make one range.
_LEVELS = ((b"\x01", 2), (b"\x02", 3))
_VALUE = struct.Struct(">QQdd")
_LAST_COST = (1 << 64) - 2
# Finding a run's tier costs about as much as reading this many runs in order.
_RUNS_PER_LOOKUP = 12


class StoredTier(NamedTuple):
    """The `size` runs that share a rank, whose costs go from `first` to `last`.

    `low` and `high` are the ends of what all their intervals have in common.
    """

    first: int
    last: int
    size: int
    low: float
    high: float


class Change(NamedTuple):
    """A run that has come into a group's RANKED runs (`step` 1), or has left them (-1)."""

    cost: int
    interval: Interval | None
    step: int


def all_tiers(tables: Tables, group: bytes, start: int = 0) -> Iterator[StoredTier]:
    """Yield a group's tiers that begin at the cost `start` or after it, best first."""
    rows = tables.terms.scan(_MARK + group + _TIERS, start=_key(group, start))
    return itertools.starmap(_parse, rows)


def rank_at(tables: Tables, group: bytes, cost: int) -> int:
    """Return the rank of a RANKED run with this cost."""
    packed, count, within = NUMBER.pack(cost), 0, 0
    for level, length in _LEVELS:
        prefix = _MARK + group + level
        own_range = prefix + packed[:length]
        for key, value in tables.terms.scan(prefix + packed[:within]):
            if key >= own_range:
                break
            count += int.from_bytes(value)
        within = length
    own = _key(group, cost)
    keys = (key for key, _ in tables.terms.scan(_MARK + group + _TIERS + packed[:within]))
    return count + sum(1 for _ in itertools.takewhile(own.__ge__, keys))


def build(tables: Tables, group: bytes) -> None:
    """Store the tiers of a group that has just become large."""
    _recompute(tables, group, 0, _LAST_COST)


def update(tables: Tables, group: bytes, changes: Sequence[Change], size: int) -> None:
    """Bring the tiers of a group of `size` runs up to date with changes that `standings` has."""
    if len(changes) * _RUNS_PER_LOOKUP > size:
        costs = [each.cost for each in changes]
        _recompute(tables, group, min(costs), max(costs))
        return
    unsettled = [each.cost for each in changes if not _adjust(tables, group, each)]
    done = -1
    for cost in sorted(unsettled):
        if cost > done:
            done = _recompute(tables, group, cost, cost)


def _adjust(tables: Tables, group: bytes, change: Change) -> bool:
    """Apply a change if it moves no other run to another tier, and return whether it did."""
    tier = _last_before(tables, group, change.cost + 1)
    if tier is None:
        return False
    low, high = change.interval or NOWHERE
    if change.step < 0:
        is_inside = tier.first < change.cost < tier.last
        if not (is_inside and low < tier.low and tier.high < high):
            return False
        tier = tier._replace(size=tier.size - 1)
    else:
        low, high = max(low, tier.low), min(high, tier.high)
        joins_equals = tier.low > tier.high and change.cost == tier.first
        if not (low <= high or joins_equals):
            return False
        tier = StoredTier(tier.first, max(tier.last, change.cost), tier.size + 1, low, high)
    tables.terms.put(_key(group, tier.first), _VALUE.pack(*tier[1:]))
    return True


def _recompute(tables: Tables, group: bytes, lowest: int, highest: int) -> int:
    """Compute the tiers around a range of costs from the runs, and return the last cost covered.

    It goes on past the range until a new tier begins where an old one does, since from there on
    nothing can differ.
    """
    before = _last_before(tables, group, lowest)
    current = before if before and before.last < lowest else None
    start = before.first if before else 0
    rows = standings.ranked(tables, group, start=current.last + 1 if current else start)
    new, end = [], _LAST_COST
    for block, low, high in blocks_of(rows):
        cost = int(block[0].costs[0])
        if current and low <= current.high and current.low <= high:
            low, high = max(low, current.low), min(high, current.high)
            current = StoredTier(current.first, cost, current.size + len(block), low, high)
            continue
        if cost > highest and tables.terms.get(_key(group, cost)) is not None:
            end = cost - 1
            break
        new += [current] if current else []
        current = StoredTier(cost, cost, len(block), low, high)
    new += [current] if current else []
    old = itertools.takewhile(lambda tier: tier.first <= end, all_tiers(tables, group, start))
    _replace(tables, group, set(old), set(new))
    return end


def _replace(tables: Tables, group: bytes, old: set[StoredTier], new: set[StoredTier]) -> None:
    steps = Counter[bytes]()
    for tiers, step in ((old - new, -1), (new - old, 1)):
        for tier, (level, length) in itertools.product(tiers, _LEVELS):
            steps[_MARK + group + level + NUMBER.pack(tier.first)[:length]] += step
    for tier in old - new:
        tables.terms.delete(_key(group, tier.first))
    rows = {_key(group, tier.first): _VALUE.pack(*tier[1:]) for tier in new - old}
    for key, step in steps.items():
        if step and (count := int.from_bytes(tables.terms.get(key) or b"") + step):
            rows[key] = NUMBER.pack(count)
        elif step:
            tables.terms.delete(key)
    tables.terms.put_all(rows)


def _last_before(tables: Tables, group: bytes, cost: int) -> StoredTier | None:
    """Return the last tier that begins below a cost."""
    row = next(tables.terms.scan_back(_MARK + group + _TIERS, before=_key(group, cost)), None)
    return _parse(*row) if row else None


def _key(group: bytes, first: int) -> bytes:
    return _MARK + group + _TIERS + NUMBER.pack(first)


def _parse(key: bytes, value: bytes) -> StoredTier:
    return StoredTier(int.from_bytes(key[-8:]), *_VALUE.unpack(value))
