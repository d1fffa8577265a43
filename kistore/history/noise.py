"""Learns a suite's noise from its history, and tests one more job against it.

All values here are costs: logarithms, signed so that more is worse. A column has one benchmark's
costs, oldest first, with None where a job lacks it.

On shared machines most noise is common to a whole job. So the job's speed, which the other
benchmarks show, is taken out of each. That would hide a commit that slows everything, so the speed
is also tested as a series of its own.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..policy.statistics import median

Column = Sequence[float | None]

# With fewer earlier points than this, a benchmark's noise is unknown.
FEWEST_POINTS = 5
# With fewer benchmarks than this, their median says little about the job.
_FEWEST_BENCHMARKS = 4
_DEVIATIONS, _JOB_DEVIATIONS, _STEP_DEVIATIONS = 3.5, 3.0, 5.0
# A level is the median of at most this many of the latest points.
_LEVEL_POINTS = 10
# A job that is this much slower, and slower than all before it, is beyond noise.
_SLOW_JOB = math.log(1.3)
# The median and the mean distance of two normal values, in standard deviations.
_MEDIAN_STEP, _MEAN_STEP = 0.9539, 1.1284
# A step that recurs this often is rounding. A change and its reversal make only two.
_FEWEST_TICKS = 3
# The deviation of a value that is one tick higher for an eighth of the time, in ticks.
_TICK_DEVIATION = 1 / 3


class Excess(NamedTuple):
    """How far a cost is above the level of its history, and how far noise alone may take it.

    `is_level_new` says that the level rose at the very last point, and so rests on that one alone.
    """

    size: float
    noise: float
    is_level_new: bool = False


class JobTest(NamedTuple):
    """The last job of a suite against those before it. An excess is None where they are too few.

    `is_slow` says that the job as a whole is slower than noise explains. `adjusted` has the columns
    from which its speed was subtracted.
    """

    excesses: list[Excess | None]
    job: Excess | None
    is_slow: bool
    adjusted: set[int]


class Adjusted(NamedTuple):
    """A suite's columns without the speed of each job, and those speeds."""

    columns: list[Column]
    speeds: Column


def present(column: Iterable[float | None]) -> list[float]:
    """Return the costs of a column without its gaps."""
    return [cost for cost in column if cost is not None]


def deviation(costs: Sequence[float]) -> float:
    """Return the standard deviation of a series' noise, which a few steps or spikes do not inflate.

    It is taken from the distances between neighbours, each cut off at a multiple of their median.
    """
    steps = [abs(after - before) for before, after in itertools.pairwise(costs)]
    if not steps:
        return 0.0
    typical = median(steps)
    if not typical:
        # Values that are coarsely rounded mostly repeat, and otherwise flicker by one tick.
        ticks = [step for step, count in Counter(steps).items() if step and count >= _FEWEST_TICKS]
        return min(ticks, default=0.0) * _TICK_DEVIATION
    most = 4 * typical / _MEDIAN_STEP
    return math.fsum(min(step, most) for step in steps) / len(steps) / _MEAN_STEP


def without_job_speed(columns: Sequence[Column], learn_from: int | None = None) -> Adjusted:
    """Subtract each job's speed from the columns that this makes less noisy.

    For one benchmark, a job's speed is the median over the others of their distance from their own
    median. Only the first `learn_from` jobs decide those medians, and which columns are adjusted.
    """
    known = [present(column[:learn_from]) for column in columns]
    centres = {n: median(costs) for n, costs in enumerate(known) if costs}
    adjusted = [list(column) for column in columns]
    speeds: list[float | None] = []
    for job, costs in enumerate(zip(*columns, strict=True)):
        offsets = sorted(
            (cost - centres[n], n)
            for n, cost in enumerate(costs)
            if cost is not None and n in centres
        )
        if len(offsets) < _FEWEST_BENCHMARKS:
            speeds.append(None)
            continue
        ordered = [offset for offset, _ in offsets]
        speeds.append(median(ordered))
        for rank, (offset, n) in enumerate(offsets):
            adjusted[n][job] = centres[n] + offset - _median_without(ordered, rank)
    chosen = [
        new if deviation(present(new[:learn_from])) < deviation(costs) else old
        for old, new, costs in zip(columns, adjusted, known, strict=True)
    ]
    return Adjusted(chosen, speeds)


def _median_without(ordered: Sequence[float], rank: int) -> float:
    """Return the median of sorted values, leaving out the one at `rank`."""
    low, high = (len(ordered) - 2) // 2, (len(ordered) - 1) // 2
    return (ordered[low + (low >= rank)] + ordered[high + (high >= rank)]) / 2


def judge_last_job(columns: Sequence[Column]) -> JobTest:
    """Test the last cost of each column, and the speed of their job, against the earlier ones."""
    adjusted = without_job_speed(columns, learn_from=-1)
    job = _job_excess(adjusted.speeds)
    if job is None or abs(job.size) > job.noise:
        # No machine has been like this before, so the code may be the cause. Nothing is excused.
        is_slow = job is not None and job.size > 0
        return JobTest(list(map(_excess, columns)), job, is_slow, set())
    changed = {n for n, column in enumerate(columns) if adjusted.columns[n] is not column}
    return JobTest(list(map(_excess, adjusted.columns)), job, False, changed)


def _excess(column: Column, deviations: float = _DEVIATIONS) -> Excess | None:
    *earlier, cost = column
    history = present(earlier)
    if cost is None or len(history) < FEWEST_POINTS:
        return None
    spread = deviation(history)
    # A deviation from few points may be too small by chance. This widens it about as Student's t.
    noise = deviations * spread * (1 + 4 / len(history))
    latest = _since_last_step(history, spread)
    is_level_new = len(latest) == 1 and history[-1] > history[-2]
    return Excess(cost - median(latest[-_LEVEL_POINTS:]), noise, is_level_new)


def _job_excess(speeds: Column) -> Excess | None:
    found = _excess(speeds, _JOB_DEVIATIONS)
    if found is None:
        return None
    *earlier, speed = present(speeds)
    slowest = max(earlier) - (speed - found.size)
    return found._replace(noise=min(found.noise, max(slowest, _SLOW_JOB)))


def _since_last_step(history: list[float], spread: float) -> list[float]:
    """Return the costs since the last clear step among the latest points, or else all.

    A step counts from its first point on. Otherwise a commit could undo the gain of the one before
    it unnoticed, or be blamed for its loss.
    """
    best, start = _STEP_DEVIATIONS * spread, 0
    for split in range(max(len(history) - _LEVEL_POINTS, 1), len(history)):
        before, after = history[max(split - _LEVEL_POINTS, 0) : split], history[split:]
        level = median(before)
        # A step that the last point has undone is no step.
        size = min(abs(median(after) - level), abs(history[-1] - level))
        score = size / math.sqrt(1 / len(before) + 1 / len(after))
        if score > best:
            best, start = score, split
    return _since_last_step(history[start:], spread) if start else history
