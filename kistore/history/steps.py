"""Finds the points at which a suite's series of costs move to another level.

A series is first split wherever that explains some of its variance. Then the weakest split is
dropped, again and again, until each that is left passes a t-test.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..policy.statistics import median
from .noise import Column, deviation, present, without_job_speed

# The t that a step must reach. It is the best of many splits, so the usual 2 would be far too low.
_SIGNIFICANT = 6.0
_SMALLEST = math.log(1.04)
# A level of fewer points than this may be a spike, and must be further away.
_BRIEF, _SMALLEST_IF_BRIEF = 3, math.log(1.25)
# A step is judged by at most this many points on each side.
_REACH = 30
_SPIKE_DEVIATIONS, _SPLIT_DEVIATIONS = 2.0, 3.0
# The series' own deviation weighs as much as this many points in the variance around a step.
_PRIOR_POINTS = 4
# Differences below this are rounding errors.
_TINY = 1e-6


class Shift(NamedTuple):
    """A move to another level, whose first point has the index `at`.

    `is_shared` says that the whole suite moved there.
    """

    at: int
    size: float
    is_shared: bool = False


def steps_of_suite(columns: Sequence[Column]) -> list[list[Shift]]:
    """Return the steps of each column: its own, and those of the jobs' speed that it follows."""
    adjusted = without_job_speed(columns)
    shared = steps_in(adjusted.speeds)
    return [
        _with_shared(steps_in(column), shared, raw, was_adjusted=column is not raw)
        for raw, column in zip(columns, adjusted.columns, strict=True)
    ]


def steps_in(column: Column) -> list[Shift]:
    """Return the steps of one series, oldest first."""
    places = [index for index, cost in enumerate(column) if cost is not None]
    if not places:
        return []
    series = _Splitter(present(column))
    edges = series.significant_edges()
    return [
        Shift(places[edges[n]], series.size(*edges[n - 1 : n + 2]))
        for n in range(1, len(edges) - 1)
    ]


def _with_shared(
    own: list[Shift], shared: list[Shift], raw: Column, *, was_adjusted: bool
) -> list[Shift]:
    """Return a column's own steps, and those of the suite where its raw costs do move."""
    steps = {step.at: step for step in own}
    for step in shared:
        near = next((each for each in own if abs(each.at - step.at) <= 1), None)
        first = next((n for n in range(step.at, len(raw)) if raw[n] is not None), None)
        if first is None or not present(raw[: step.at]) or not (near or was_adjusted):
            continue
        index, size = (near.at, near.size) if near else (first, 0.0)
        # The job's speed was subtracted, so a benchmark that stood still has the opposite step.
        size += step.size if was_adjusted else 0
        steps.pop(index, None)
        if abs(size) >= max(_SMALLEST, abs(step.size) / 3):
            steps[index] = Shift(index, size, is_shared=abs(size - step.size) < abs(step.size) / 2)
    return sorted(steps.values())


class _Splitter:
    """One series without gaps. A range of it is given as `start` and `end`, as in a slice."""

    def __init__(self, costs: list[float]) -> None:
        self._costs, self._spread = costs, deviation(costs)
        calm = [cost - costs[0] for cost in self._without_spikes()]
        self._sums = [0.0, *itertools.accumulate(calm)]
        self._squares = [0.0, *itertools.accumulate(cost * cost for cost in calm)]

    def significant_edges(self) -> list[int]:
        """Return 0, the index of each step, and the length of the series."""
        edges = [0, *self._splits(), len(self._costs)]
        scores: dict[int, float] = {}
        stale = list(range(1, len(edges) - 1))
        while len(edges) > 2:
            for n in stale:
                scores.pop(edges[n], None)
                edges[n] = self._best_split(*_within_reach(*edges[n - 1 : n + 2]))[1]
            for n in {m for each in stale for m in (each - 1, each, each + 1)}:
                if 0 < n < len(edges) - 1:
                    scores[edges[n]] = self._score(*edges[n - 1 : n + 2])
            weakest = min(scores, key=lambda edge: (scores[edge], edge))
            if scores.pop(weakest) >= _SIGNIFICANT:
                break
            n = edges.index(weakest)
            del edges[n]
            stale = [m for m in (n - 1, n) if 0 < m < len(edges) - 1]
        return edges

    def size(self, start: int, split: int, end: int) -> float:
        """Return the difference between the medians on the two sides of a split."""
        start, end = _within_reach(start, split, end)
        return median(self._costs[split:end]) - median(self._costs[start:split])

    def _without_spikes(self) -> list[float]:
        """Return the costs, each pulled to within a few deviations of its neighbours' median."""
        costs, most = self._costs, _SPIKE_DEVIATIONS * self._spread
        calm = []
        for index, cost in enumerate(costs):
            reach = min(2, index, len(costs) - 1 - index)
            centre = median(costs[index - reach : index + reach + 1])
            calm.append(min(max(cost, centre - most), centre + most))
        return calm

    def _splits(self) -> list[int]:
        """Return more splits than there are steps, in order."""
        found, waiting = [], [(0, len(self._costs))]
        while waiting:
            start, end = waiting.pop()
            if end - start < 2:
                continue
            gain, split = self._best_split(start, end)
            if gain <= max(_SPLIT_DEVIATIONS * self._spread, _TINY) ** 2:
                if end - start <= _REACH:
                    continue
                # A step and its reversal cancel out in a long range, but not in its halves.
                split = (start + end) // 2
            found.append(split)
            waiting += (start, split), (split, end)
        return sorted(found)

    def _best_split(self, start: int, end: int) -> tuple[float, int]:
        return max((self._gain(start, split, end), split) for split in range(start + 1, end))

    def _gain(self, start: int, split: int, end: int) -> float:
        """Return how much of the range's sum of squares a split explains."""
        before = (self._sums[split] - self._sums[start]) / (split - start)
        after = (self._sums[end] - self._sums[split]) / (end - split)
        return (after - before) ** 2 / (1 / (split - start) + 1 / (end - split))

    def _score(self, start: int, split: int, end: int) -> float:
        """Return the t of a split, which is kept below significance if its step is small."""
        start, end = _within_reach(start, split, end)
        gain, count = self._gain(start, split, end), end - start
        total = self._sums[end] - self._sums[start]
        squares = self._squares[end] - self._squares[start] - total * total / count
        unexplained = max(squares - gain, 0) + _PRIOR_POINTS * self._spread**2
        t = math.sqrt(gain / max(unexplained / (count - 2 + _PRIOR_POINTS), _TINY**2))
        is_brief = min(split - start, end - split) < _BRIEF
        if abs(self.size(start, split, end)) < (_SMALLEST_IF_BRIEF if is_brief else _SMALLEST):
            return min(t, _SIGNIFICANT * t / (t + 1))
        return t


def _within_reach(start: int, split: int, end: int) -> tuple[int, int]:
    return max(start, split - _REACH), min(end, split + _REACH)
