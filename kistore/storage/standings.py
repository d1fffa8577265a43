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
    runs: int
    eligible: int


def standing_row(standing: Standing, number: bytes) -> Row:
    """The key sorts by first cost. The value holds an interval, or several costs."""
    group, costs = standing.group, standing.costs
    if standing.reasons:
        return group + _UNRANKED + number, b""
    key = group + _ELIGIBLE + NUMBER.pack(_stand_in(costs[0])) + number
    if standing.interval:
        return key, _INTERVAL.pack(0, *standing.interval)
    return key, b"\x01" + struct.pack(f">{len(costs)}d", *costs) if len(costs) > 1 else b""


def _stand_in(cost: float) -> int:
    # Adding 0.0 turns -0.0 into 0.0. With these bits flipped, doubles sort as their bytes do.
    bits = int.from_bytes(_DOUBLE.pack(cost + 0.0))
    return bits ^ (_ALL_BITS if bits & _SIGN else _SIGN)


def contenders(
    tables: Tables,
    group: bytes,
    counts: Callable[[int], bool] | None = None,
    whole_at: Iterable[float] | None = None,
) -> Iterator[Contender]:
    """A group's eligible runs, best first. A single cost comes as a number that sorts like it.

    Given `whole_at`, the runs of any other cost end with the first that has no interval. That one
    keeps them all from tying with another cost, so the rest can change no dense rank.
    """
    whole = None if whole_at is None else set(map(_stand_in, whole_at))
    prefix = start = group + _ELIGIBLE
    settled = None
    while True:
        for key, value in tables.standings.scan(prefix, start=start):
            ordered, number = _COST_AND_NUMBER.unpack(key)
            if ordered == settled:
                start = key[:-8] + _PAST_ALL_NUMBERS
                break
            if counts and not counts(number):
                continue
            if not value:
                yield Contender((ordered,), None, number)
                if whole is not None and ordered not in whole:
                    settled = ordered
            elif value[0] == 0:
                yield Contender((ordered,), _INTERVAL.unpack(value)[1:], number)
            else:
                yield Contender(struct.unpack(f">x{len(value) // 8}d", value), None, number)
        else:
            return


def cost_of(contender: Contender) -> float:
    """The single cost that `contenders` gave a stand-in for."""
    ordered = int(contender.costs[0])
    bits = ordered ^ (_SIGN if ordered & _SIGN else _ALL_BITS)
    cost: float = _DOUBLE.unpack(NUMBER.pack(bits))[0]
    return cost


def unranked(tables: Tables, group: bytes) -> Iterator[int]:
    return (NUMBER.unpack(key[-8:])[0] for key, _ in tables.standings.scan(group + _UNRANKED))


def group_counts(tables: Tables, group: bytes) -> GroupCounts:
    value = tables.groups.get(group)
    return GroupCounts(*GROUP_COUNTS.unpack(value)) if value else GroupCounts(0, 0)


def any_run(tables: Tables, group: bytes) -> Run:
    """One run of a group. Any will do for what they all share."""
    for key, _ in tables.standings.scan(group):
        spec = read_manifest(tables, NUMBER.unpack(key[-8:])[0]).spec
        if isinstance(spec, RUN_KINDS):
            return spec
    raise DamagedStoreError(f"the index has no runs for group {group.hex()}")


def groups_naming(tables: Tables, digest: bytes) -> Iterator[bytes]:
    """The groups whose workload, protocol, environment or model this is."""
    return (key[32:] for key, _ in tables.dependents.scan(digest))


def members(tables: Tables, group: bytes) -> Iterator[int]:
    return (int.from_bytes(key[-8:]) for key, _ in tables.standings.scan(group))
