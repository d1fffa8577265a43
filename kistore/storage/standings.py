"""The `standings` and `groups` tables: every group's runs, stored best first."""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..errors import DamagedStoreError
from ..manifests.kinds import RUN_KINDS, Run
from ..policy.groups import Standing
from ..policy.ranks import Contender
from .manifests import read_manifest
from .table import Row
from .tables import NUMBER, Tables

_ELIGIBLE, _UNRANKED = b"\x00", b"\x01"
_DOUBLE = struct.Struct(">d")
_INTERVAL = struct.Struct(">Bdd")
_COST_AND_NUMBER = struct.Struct(">33xQQ")
_SIGN, _ALL_BITS = 1 << 63, (1 << 64) - 1
_PAST_ALL_NUMBERS = b"\xff" * 9

GROUP_COUNTS = struct.Struct(">QQ")


class GroupCounts(NamedTuple):
    """How many runs a group has, and how many of them are eligible to rank."""

    runs: int
    eligible: int


def standing_row(standing: Standing, number: bytes) -> Row:
    """Return a run's row in `standings`.

    The key sorts by the first cost. The value holds an interval, or all costs if there are several.
    """
    group, costs = standing.group, standing.costs
    if standing.reasons:
        return group + _UNRANKED + number, b""
    key = group + _ELIGIBLE + NUMBER.pack(_sortable_cost(costs[0])) + number
    if standing.interval:
        return key, _INTERVAL.pack(0, *standing.interval)
    return key, b"\x01" + struct.pack(f">{len(costs)}d", *costs) if len(costs) > 1 else b""


def _sortable_cost(cost: float) -> int:
    """Return a 64-bit integer that sorts as the cost does."""
    # Adding 0.0 turns -0.0 into 0.0. With these bits flipped, doubles sort as their bytes do.
    bits = int.from_bytes(_DOUBLE.pack(cost + 0.0))
    return bits ^ (_ALL_BITS if bits & _SIGN else _SIGN)


def contenders(
    tables: Tables,
    group: bytes,
    counts: Callable[[int], bool] | None = None,
    whole_at: Iterable[float] | None = None,
) -> Iterator[Contender]:
    """Yield a group's eligible runs, best first, except those whose number `counts` rejects.

    A single cost is given as an integer that sorts like it, and `cost_of` converts it back.

    `whole_at` saves work for dense ranks: only at those costs are all runs yielded. At any other
    cost, the runs after the first one without an interval are skipped. That one keeps them all from
    tying with another cost, so the rest can change no dense rank.
    """
    whole = None if whole_at is None else set(map(_sortable_cost, whole_at))
    prefix = start = group + _ELIGIBLE
    finished_cost = None
    while True:
        for key, value in tables.standings.scan(prefix, start=start):
            ordered, number = _COST_AND_NUMBER.unpack(key)
            if ordered == finished_cost:
                start = key[:-8] + _PAST_ALL_NUMBERS
                break
            if counts and not counts(number):
                continue
            if not value:
                yield Contender((ordered,), None, number)
                if whole is not None and ordered not in whole:
                    finished_cost = ordered
            elif value[0] == 0:
                yield Contender((ordered,), _INTERVAL.unpack(value)[1:], number)
            else:
                yield Contender(struct.unpack(f">x{len(value) // 8}d", value), None, number)
        else:
            return


def cost_of(contender: Contender) -> float:
    """Return the real cost of a contender that `contenders` yielded with a single cost."""
    ordered = int(contender.costs[0])
    bits = ordered ^ (_SIGN if ordered & _SIGN else _ALL_BITS)
    cost: float = _DOUBLE.unpack(NUMBER.pack(bits))[0]
    return cost


def unranked(tables: Tables, group: bytes) -> Iterator[int]:
    """Yield the numbers of a group's runs that are not eligible to rank."""
    return (NUMBER.unpack(key[-8:])[0] for key, _ in tables.standings.scan(group + _UNRANKED))


def group_counts(tables: Tables, group: bytes) -> GroupCounts:
    """Return a group's counts of runs, which take no account of corrections."""
    value = tables.groups.get(group)
    return GroupCounts(*GROUP_COUNTS.unpack(value)) if value else GroupCounts(0, 0)


def any_run(tables: Tables, group: bytes) -> Run:
    """Return some run of a group, from which to read what all its runs share."""
    for key, _ in tables.standings.scan(group):
        spec = read_manifest(tables, NUMBER.unpack(key[-8:])[0]).spec
        if isinstance(spec, RUN_KINDS):
            return spec
    raise DamagedStoreError(f"the index has no runs for group {group.hex()}")


def groups_naming(tables: Tables, digest: bytes) -> Iterator[bytes]:
    """Yield the groups that have this manifest as workload, protocol, environment or model."""
    return (key[32:] for key, _ in tables.dependents.scan(digest))


def members(tables: Tables, group: bytes) -> Iterator[int]:
    """Yield the numbers of all runs of a group, eligible or not."""
    return (int.from_bytes(key[-8:]) for key, _ in tables.standings.scan(group))


def is_unranked(tables: Tables, group: bytes, number: int) -> bool:
    """Whether a run of a group is not eligible in itself."""
    return tables.standings.get(group + _UNRANKED + NUMBER.pack(number)) is not None


def names(tables: Tables, group: bytes, digest: bytes) -> bool:
    """Whether a group has this manifest as workload, protocol, environment or model."""
    return tables.dependents.get(digest + group) is not None
