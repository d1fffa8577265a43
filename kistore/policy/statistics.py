"""Summaries of samples and of repeated runs."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from .groups import Interval


def quantile(ordered: Sequence[float], share: float) -> float:
    """Of sorted values, between the two nearest."""
    index, weight = divmod((len(ordered) - 1) * share, 1)
    below = ordered[int(index)]
    return below * (1 - weight) + ordered[int(index) + 1] * weight if weight else below


def median(values: Sequence[float]) -> float:
    return quantile(sorted(values), 0.5)


def median_interval(ordered: Sequence[float]) -> Interval | None:
    """Two of the sorted values that hold the median with at least 95%. It takes six values."""
    outside = _outside_count(len(ordered))
    return (ordered[outside - 1], ordered[-outside]) if outside else None


@functools.lru_cache(maxsize=256)
def _outside_count(count: int) -> int:
    """The largest k such that `count` fair coins show under k heads at most 2.5% of the time."""
    # Terms further than ten standard deviations out add nothing to a double.
    heads, total = max(0, int(count / 2 - 5 * math.sqrt(count))), 0.0
    whole = math.lgamma(count + 1) - count * math.log(2)
    while True:
        total += math.exp(whole - math.lgamma(heads + 1) - math.lgamma(count - heads + 1))
        if total > 0.025:
            return heads
        heads += 1


def mean_interval(mean: float, deviation: float, count: int) -> Interval | None:
    """Student's 95% interval, for tools that report a mean. Like the other, it takes six values."""
    if count < 6:
        return None
    # The Cornish-Fisher expansion, which is within 0.1% from five degrees of freedom on.
    z, free = 1.959964, count - 1
    t = z + (z**3 + z) / (4 * free) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * free**2)
    t += (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / (384 * free**3) + 1.6 / free**4
    return mean - t * deviation / math.sqrt(count), mean + t * deviation / math.sqrt(count)


class Estimate(NamedTuple):
    value: float
    interval: Interval | None


def of_repeats(repeats: Sequence[Estimate]) -> Estimate:
    """The median. Its interval covers the noise within the runs, and that between them."""
    values = sorted(each.value for each in repeats)
    between, within = median_interval(values), _typical_interval(repeats)
    if within is None:
        return Estimate(quantile(values, 0.5), between)
    # Too few values for an interval of their median leave no less doubt than their range.
    low, high = between or (values[0], values[-1])
    return Estimate(quantile(values, 0.5), (min(low, within[0]), max(high, within[1])))


def without_luck(costs: Sequence[Estimate]) -> Estimate:
    """`of_repeats` for a ranking, where one lucky run must not stretch an interval into a tie."""
    (value, interval), within = of_repeats(costs), _typical_interval(costs)
    values = sorted(each.value for each in costs)
    if interval and within and not median_interval(values):
        interval = min(values[(len(values) - 1) // 2], within[0]), interval[1]
    return Estimate(value, interval)


def _typical_interval(repeats: Sequence[Estimate]) -> Interval | None:
    intervals = [each.interval for each in repeats if each.interval]
    lows, highs = [low for low, _ in intervals], [high for _, high in intervals]
    return (median(lows), median(highs)) if intervals else None


def geometric_mean(ratios: Sequence[float]) -> float:
    return math.exp(math.fsum(map(math.log, ratios)) / len(ratios))


def ratio(one: float, other: float) -> float | None:
    """None unless both are above zero, and it is a double that is."""
    return one / other if one > 0 and other > 0 and 0 < one / other < math.inf else None
