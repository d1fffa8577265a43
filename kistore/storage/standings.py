"""The `standings` and `groups` tables: every group's runs, stored best first.

A group has three sections. RANKED has its eligible runs, by cost. SET_ASIDE has those of them that
have a correction without a cancellation, so that no ranking walks over retracted runs. UNRANKED has
all others. Format 1 has no SET_ASIDE, and no `order` in its keys.
"""

import bisect
import heapq
import operator
import struct
from binascii import unhexlify
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..errors import DamagedStoreError
from ..manifests.kinds import RUN_KINDS, Run
from ..policy.groups import Standing, has_raw_evidence
from ..policy.ranks import Contender
from .manifests import read_manifest
from .table import Row
from .tables import NUMBER, Tables

RANKED, UNRANKED, SET_ASIDE = b"\x00", b"\x01", b"\x02"
# The first byte of an `order`: whether the run names raw samples or logs.
WITH_EVIDENCE, WITHOUT_EVIDENCE = b"\x00", b"\x01"

_DOUBLE = struct.Struct(">d")
_INTERVAL = struct.Struct(">Bdd")
_COST = struct.Struct(">33xQ")
_SIGN, _ALL_BITS = 1 << 63, (1 << 64) - 1
_PAST_ALL = b"\xff" * 32
# Subtracts each digit of a time from 9, so that later times sort first.
_COUNTDOWN = bytes.maketrans(b"0123456789", b"9876543210")
_TIME_DIGITS = 20

_costs = operator.attrgetter("costs")


class GroupCounts(NamedTuple):
    """How many runs a group has, how many are eligible, and how many of those are SET_ASIDE."""

    runs: int
    eligible: int
    set_aside: int = 0


def order_of(run: Run) -> bytes:
    """Return the part of a key that lists runs of equal cost nearly as they are shown.

    It has the run's kind of evidence, its time in microseconds, and whether that time is cut.
    """
    digits = run.observed_at.encode().translate(_COUNTDOWN, b"-T:.Z")
    time = unhexlify(digits[:_TIME_DIGITS].ljust(_TIME_DIGITS, b"9"))
    evidence = WITH_EVIDENCE if has_raw_evidence(run) else WITHOUT_EVIDENCE
    return evidence + time + (b"\x01" if len(digits) > _TIME_DIGITS else b"\x00")


def standing_row(standing: Standing, order: bytes, number: bytes) -> Row:
    """Return the row of a run that is not set aside.

    The key sorts by the first cost. The value holds an interval, or all costs if there are several.
    """
    group, costs = standing.group, standing.costs
    if standing.reasons:
        return group + UNRANKED + order + number, b""
    key = group + RANKED + NUMBER.pack(sortable_cost(costs[0])) + order + number
    if standing.interval:
        return key, _INTERVAL.pack(0, *standing.interval)
    return key, b"\x01" + struct.pack(f">{len(costs)}d", *costs) if len(costs) > 1 else b""


def as_set_aside(row: Row) -> Row:
    """Return a RANKED row as it stands in SET_ASIDE, where its cost is in the value."""
    key, value = row
    return key[:32] + SET_ASIDE + key[41:], key[33:41] + value


def has_row(tables: Tables, row: Row) -> bool:
    """Whether the table has this row from `standing_row`, as it is or set aside."""
    if tables.standings.get(row[0]) == row[1]:
        return True
    key, value = as_set_aside(row)
    return row[0][32:33] == RANKED and tables.standings.get(key) == value


def sortable_cost(cost: float) -> int:
    """Return a 64-bit integer that sorts as the cost does."""
    # Adding 0.0 turns -0.0 into 0.0. With these bits flipped, doubles sort as their bytes do.
    bits = int.from_bytes(_DOUBLE.pack(cost + 0.0))
    return bits ^ (_ALL_BITS if bits & _SIGN else _SIGN)


def cost_of(contender: Contender) -> float:
    """Return the real cost of a contender that this module yielded with a single cost."""
    ordered = int(contender.costs[0])
    bits = ordered ^ (_SIGN if ordered & _SIGN else _ALL_BITS)
    cost: float = _DOUBLE.unpack(NUMBER.pack(bits))[0]
    return cost


def contenders(
    tables: Tables, group: bytes, counts: Callable[[int], bool] | None = None
) -> Iterator[Contender]:
    """Yield all of a group's eligible runs, best first, except those that `counts` rejects."""
    aside = [row for row in set_aside(tables, group) if counts is None or counts(row.ident)]
    return with_others(ranked(tables, group, counts), aside)


def with_others(rows: Iterator[Contender], others: list[Contender]) -> Iterator[Contender]:
    """Return rows that come best first, with some that are in no order put in their places."""
    return heapq.merge(rows, sorted(others, key=_costs), key=_costs) if others else rows


def ranked(
    tables: Tables,
    group: bytes,
    counts: Callable[[int], bool] | None = None,
    whole_at: Iterable[float] | None = None,
    *,
    start: int = 0,
) -> Iterator[Contender]:
    """Yield the RANKED runs from the cost `start` on, except those whose number `counts` rejects.

    A single cost is given as an integer that sorts like it, and `cost_of` converts it back.

    `whole_at` saves work for dense ranks: only at those costs are all runs yielded. At any other
    cost, the runs after the first one without an interval are skipped. That one keeps them all from
    tying with another cost, so the rest can change no dense rank.
    """
    whole = None if whole_at is None else set(map(sortable_cost, whole_at))
    prefix = group + RANKED
    resume_at = prefix + NUMBER.pack(start)
    finished_cost = None
    while True:
        for key, value in tables.standings.scan(prefix, start=resume_at):
            (cost,) = _COST.unpack_from(key)
            if cost == finished_cost:
                resume_at = key[:41] + _PAST_ALL
                break
            number = int.from_bytes(key[-8:])
            if counts and not counts(number):
                continue
            yield _contender(cost, value, number, key[41:-8])
            if not value and whole is not None and cost not in whole:
                finished_cost = cost
        else:
            return


def costs_between(tables: Tables, group: bytes, first: int, last: int) -> Iterator[int]:
    """Yield each distinct cost of the RANKED runs in a range, which includes its ends."""
    while first <= last and (row := next(ranked(tables, group, start=first), None)):
        if (cost := int(row.costs[0])) <= last:
            yield cost
        first = cost + 1


def with_cost(tables: Tables, group: bytes, cost: int, evidence: bytes) -> Iterator[Contender]:
    """Yield the RANKED runs of one cost and kind of evidence, newest first."""
    for key, value in tables.standings.scan(group + RANKED + NUMBER.pack(cost) + evidence):
        yield _contender(cost, value, int.from_bytes(key[-8:]), key[41:-8])


def by_age(
    tables: Tables, group: bytes, first: int, last: int
) -> Callable[[bytes], Iterator[Contender]]:
    """Read the RANKED runs in a range of costs, which includes its ends.

    Returns a function that yields those of one kind of evidence, newest first and without costs.
    """
    prefix, ends = group + RANKED, []
    past_last = prefix + NUMBER.pack(last + 1)
    for key, _ in tables.standings.scan(prefix, start=prefix + NUMBER.pack(first)):
        if key >= past_last:
            break
        ends.append(key[41:])
    ends.sort()

    def with_evidence(evidence: bytes) -> Iterator[Contender]:
        for end in ends[bisect.bisect_left(ends, evidence) :]:
            if not end.startswith(evidence):
                return
            yield Contender((), None, int.from_bytes(end[-8:]), end[:-8])

    return with_evidence


def set_aside(tables: Tables, group: bytes, evidence: bytes = b"") -> Iterator[Contender]:
    """Yield the SET_ASIDE runs. Those of one kind of evidence come newest first."""
    for key, value in tables.standings.scan(group + SET_ASIDE + evidence):
        cost, number = int.from_bytes(value[:8]), int.from_bytes(key[-8:])
        yield _contender(cost, value[8:], number, key[33:-8])


def unranked(tables: Tables, group: bytes, evidence: bytes = b"") -> Iterator[Contender]:
    """Yield the UNRANKED runs, without costs. Those of one kind of evidence come newest first."""
    for key, _ in tables.standings.scan(group + UNRANKED + evidence):
        yield Contender((), None, int.from_bytes(key[-8:]), key[33:-8])


def _contender(cost: int, value: bytes, number: int, order: bytes) -> Contender:
    if not value:
        return Contender((cost,), None, number, order)
    if value[0] == 0:
        return Contender((cost,), _INTERVAL.unpack(value)[1:], number, order)
    return Contender(struct.unpack(f">x{len(value) // 8}d", value), None, number, order)


def group_counts(tables: Tables, group: bytes) -> GroupCounts:
    """Return a group's counts of runs, which take no account of the policy."""
    return parse_counts(tables.groups.get(group))


def parse_counts(value: bytes | None) -> GroupCounts:
    """Return the counts in a row of `groups`, or zeros for no row."""
    return (
        GroupCounts(*struct.unpack(f">{len(value) // 8}Q", value)) if value else GroupCounts(0, 0)
    )


def format_counts(runs: int, eligible: int, set_aside: int) -> bytes:
    """Return the value of a row of `groups`. It leaves out a `set_aside` of 0, as format 1 does."""
    return struct.pack(">QQQ", runs, eligible, set_aside)[: 24 if set_aside else 16]


def any_run(tables: Tables, group: bytes) -> Run:
    """Return some run of a group, from which to read what all its runs share."""
    for number in members(tables, group):
        spec = read_manifest(tables, number).spec
        if isinstance(spec, RUN_KINDS):
            return spec
    raise DamagedStoreError(f"the index has no runs for group {group.hex()}")


def groups_naming(tables: Tables, digest: bytes) -> Iterator[bytes]:
    """Yield the groups that have this manifest as workload, protocol, environment or model."""
    return (key[32:] for key, _ in tables.dependents.scan(digest))


def names(tables: Tables, group: bytes, digest: bytes) -> bool:
    """Whether a group has this manifest as workload, protocol, environment or model."""
    return tables.dependents.get(digest + group) is not None


def members(tables: Tables, group: bytes) -> Iterator[int]:
    """Yield the numbers of all runs of a group, eligible or not."""
    return (int.from_bytes(key[-8:]) for key, _ in tables.standings.scan(group))
