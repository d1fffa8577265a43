"""Ranks inside one group. Each function takes rows best first, and reads only what it must."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator

import msgspec

from .groups import Interval


class Contender(msgspec.Struct, frozen=True, gc=False):
    """An eligible run. `ident` is the caller's handle for it."""

    costs: tuple[float, ...]
    interval: Interval | None
    ident: int


class Tier(msgspec.Struct, frozen=True, gc=False):
    """Runs that share a place. With several objectives there is a frontier, but no rank."""

    rank: int | None
    frontier: bool | None
    members: list[Contender]


_costs = operator.attrgetter("costs")

# Overlaps nothing: stands in for a missing interval.
_NOWHERE = (math.inf, -math.inf)


def benchmark_tiers(rows: Iterable[Contender]) -> Iterator[Tier]:
    """Dense ranks. Equal values move as one block, which joins a rank only by tying with all of it.

    Every interval of a block meets every interval of a rank exactly when each side's highest low
    end is at most the other's lowest high end, so two numbers stand for a rank of any size.
    """
    rank, members = 0, list[Contender]()
    rank_low, rank_high = _NOWHERE
    for _, equal in itertools.groupby(rows, _costs):
        block = list(equal)
        low, high = block[0].interval or _NOWHERE
        if len(block) > 1:
            for row in block:
                row_low, row_high = row.interval or _NOWHERE
                low, high = row_low if row_low > low else low, row_high if row_high < high else high
        if low <= rank_high and rank_low <= high:
            members += block
            rank_low, rank_high = max(rank_low, low), min(rank_high, high)
        else:
            if members:
                yield Tier(rank, None, members)
            rank, members, rank_low, rank_high = rank + 1, block, low, high
    if members:
        yield Tier(rank, None, members)


def serving_tiers(rows: Iterable[Contender]) -> Iterator[Tier]:
    """Competition ranks (1, 1, 3) for one objective; for several, the Pareto frontier first."""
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
