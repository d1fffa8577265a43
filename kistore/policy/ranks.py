"""Assigns ranks, with ties, to the runs of one group.

Each function takes rows best first, and reads no more of them than it needs.
"""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator

import msgspec

from .groups import Interval


class Contender(msgspec.Struct, frozen=True, gc=False):
    """An eligible run, reduced to the numbers that rank it.

    `ident` is the caller's id for it, and `order` is the caller's too.
    """

    costs: tuple[float, ...]
    interval: Interval | None
    ident: int
    order: bytes = b""


class Tier(msgspec.Struct, frozen=True, gc=False):
    """The runs that share a place in a ranking.

    `rank` is None for serving runs with several objectives. `frontier` says whether serving runs
    are on the Pareto frontier, and is None for benchmark runs.
    """

    rank: int | None
    frontier: bool | None
    members: list[Contender]


_costs, _rank = operator.attrgetter("costs"), operator.attrgetter("rank")

# This stands in for a missing interval, since it overlaps nothing.
NOWHERE = (math.inf, -math.inf)


def benchmark_tiers(rows: Iterable[Contender]) -> Iterator[Tier]:
    """Yield the tiers of a benchmark group, with dense ranks (1, 1, 2)."""
    for rank, blocks in itertools.groupby(benchmark_blocks(rows), _rank):
        yield Tier(rank, None, [row for block in blocks for row in block.members])


def benchmark_blocks(rows: Iterable[Contender]) -> Iterator[Tier]:
    """Yield the runs of each value in a benchmark group, with their rank.

    Runs of equal value move as one block, which joins a rank only if all its runs tie with all of
    that rank's. Every interval of a block meets every interval of a rank exactly when each side's
    highest low end is at most the other's lowest high end, so two numbers stand for a rank of any
    size.
    """
    rank = 0
    rank_low, rank_high = NOWHERE
    for block, low, high in blocks_of(rows):
        if low <= rank_high and rank_low <= high:
            rank_low, rank_high = max(rank_low, low), min(rank_high, high)
        else:
            rank += 1
            rank_low, rank_high = low, high
        yield Tier(rank, None, block)


def blocks_of(rows: Iterable[Contender]) -> Iterator[tuple[list[Contender], float, float]]:
    """Yield the runs of each value, with the highest low end and lowest high end among them."""
    for _, equal in itertools.groupby(rows, _costs):
        block = list(equal)
        low, high = block[0].interval or NOWHERE
        if len(block) > 1:
            for row in block:
                row_low, row_high = row.interval or NOWHERE
                if row_low > low:
                    low = row_low
                if row_high < high:
                    high = row_high
        yield block, low, high


def without_intervals(rows: Iterable[Contender]) -> Iterator[Contender]:
    """Yield the rows as they rank with ties off, where only equal values share a rank."""
    return (Contender(row.costs, None, row.ident, row.order) for row in rows)


def serving_tiers(rows: Iterable[Contender]) -> Iterator[Tier]:
    """Yield the tiers of a serving group.

    One objective gives competition ranks (1, 1, 3). Several give no ranks, and the Pareto frontier
    comes first.
    """
    remaining = iter(rows)
    first = next(remaining, None)
    if first is None:
        return
    everyone = itertools.chain([first], remaining)
    if len(first.costs) > 1:
        yield from _pareto_tiers(everyone)
        return
    ahead = 0
    for _, equal in itertools.groupby(everyone, _costs):
        block = list(equal)
        yield Tier(ahead + 1, ahead == 0, block)
        ahead += len(block)


def _pareto_tiers(rows: Iterable[Contender]) -> Iterator[Tier]:
    """Yield the tiers on the Pareto frontier, and then the dominated ones."""
    frontier: list[tuple[float, ...]] = []
    dominated = []
    # In this order, only an earlier row can dominate a later one.
    for costs, equal in itertools.groupby(sorted(rows, key=_costs), _costs):
        # With two objectives, the frontier's last point has its best second cost.
        rivals = frontier[-1:] if len(costs) == 2 else reversed(frontier)
        if any(all(map(operator.le, better, costs)) for better in rivals):
            dominated.append(Tier(None, False, list(equal)))
        else:
            frontier.append(costs)
            yield Tier(None, True, list(equal))
    yield from dominated
