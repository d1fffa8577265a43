"""Medians, confidence intervals and ratios, for a run's samples and for repeated runs."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from .groups import Interval


class Estimate(NamedTuple):
    """A value, with its 95% interval if one is known."""

    value: float
    interval: Interval | None


def quantile(ordered: Sequence[float], share: float) -> float:
    """Return a quantile of sorted values, interpolating between the two nearest."""
    index, weight = divmod((len(ordered) - 1) * share, 1)
    below = ordered[int(index)]
    return below * (1 - weight) + ordered[int(index) + 1] * weight if weight else below


def median(values: Sequence[float]) -> float:
    return quantile(sorted(values), 0.5)


def median_interval(ordered: Sequence[float]) -> Interval | None:
    """Return two of the sorted values that enclose the true median with at least 95% confidence.

    Return None for fewer than six values.
    """
    outside = _outside_count(len(ordered))
    return (ordered[outside - 1], ordered[-outside]) if outside else None


@functools.lru_cache(maxsize=256)
def _outside_count(count: int) -> int:
    """The largest k such that `count` fair coins show under k heads at most 2.5% of the time."""
    # Terms further than ten standard deviations out add nothing to a double.
    heads = max(0, int(count / 2 - 5 * math.sqrt(count)))
    total = 0.0
    whole = math.lgamma(count + 1) - count * math.log(2)
    while True:
        total += math.exp(whole - math.lgamma(heads + 1) - math.lgamma(count - heads + 1))
        if total > 0.025:
            return heads
        heads += 1


def mean_interval(mean: float, deviation: float, count: int) -> Interval | None:
    """Return Student's 95% interval of a mean, for tools that report one.

    Like `median_interval`, it returns None for fewer than six values.
    """
    if count < 6:
        return None
    # This is the Cornish-Fisher expansion, which is within 0.1% from five degrees of freedom on.
    z = 1.959964
    degrees = count - 1
    t = z + (z**3 + z) / (4 * degrees) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * degrees**2)
    t += (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / (384 * degrees**3) + 1.6 / degrees**4
    return mean - t * deviation / math.sqrt(count), mean + t * deviation / math.sqrt(count)


def combine_repeats(repeats: Sequence[Estimate]) -> Estimate:
    """Return the median of repeated runs.

    Its interval covers both the noise within the runs and the noise between them.
    """
    values = sorted(each.value for each in repeats)
    between, within = median_interval(values), _typical_interval(repeats)
    if within is None:
        return Estimate(quantile(values, 0.5), between)
    # With too few values for an interval of their median, their whole range stands in for it.
    low, high = between or (values[0], values[-1])
    return Estimate(quantile(values, 0.5), (min(low, within[0]), max(high, within[1])))


def ranking_estimate(costs: Sequence[Estimate]) -> Estimate:
    """Return `combine_repeats` of costs, with an interval that is safe to rank by.

    With fewer than six runs, their range reaches no further to the better side than the middle run,
    so that one lucky run cannot stretch the interval into a tie.
    """
    value, interval = combine_repeats(costs)
    within = _typical_interval(costs)
    values = sorted(each.value for each in costs)
    if interval and within and not median_interval(values):
        interval = min(values[(len(values) - 1) // 2], within[0]), interval[1]
    return Estimate(value, interval)


def _typical_interval(repeats: Sequence[Estimate]) -> Interval | None:
    """Return the medians of the intervals' low ends and high ends, or None if no run has one."""
    intervals = [each.interval for each in repeats if each.interval]
    lows, highs = [low for low, _ in intervals], [high for _, high in intervals]
    return (median(lows), median(highs)) if intervals else None


def geometric_mean(ratios: Sequence[float]) -> float:
    return math.exp(math.fsum(map(math.log, ratios)) / len(ratios))


def ratio(one: float, other: float) -> float | None:
    """Return `one / other` if both numbers and the result are positive and finite, else None."""
    if one > 0 and other > 0 and 0 < one / other < math.inf:
        return one / other
    return None
