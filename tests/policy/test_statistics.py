"""Confidence intervals."""

import math

import pytest

from kistore.policy.statistics import mean_interval, median_interval


def test_the_interval_is_the_narrowest_with_95_percent():
    def coverage(count, outside):
        return 1 - 2 * sum(math.comb(count, k) for k in range(outside)) / 2**count

    for count in (*range(1, 130), 1000, 3001):
        ends = median_interval(range(1, count + 1))
        outside = ends[0] if ends else 0
        assert coverage(count, outside) >= 0.95 > coverage(count, outside + 1)
        assert ends is None or ends[1] == count + 1 - outside
    for count, t in ((6, 2.5706), (11, 2.2281), (31, 2.0423)):
        assert mean_interval(0, math.sqrt(count), count)[1] == pytest.approx(t, rel=1e-3)
