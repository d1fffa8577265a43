"""Works out where values lie in the pages' charts.

Positions are percentages, so that a chart can stretch while its text does not.
"""

import datetime
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..manifests.fields import UNKNOWN_TIME
from ..results import Record, Run

# Beyond this ratio, a linear scale would put all the good values on one spot.
_LOGARITHMIC_RATIO = 4


class Scale(NamedTuple):
    """The range of a chart's axis, which is logarithmic if it is wide."""

    low: float
    high: float

    @classmethod
    def over(cls, values: Iterable[float]) -> "Scale":
        found = list(values)
        return cls(min(found), max(found))

    @property
    def is_logarithmic(self) -> bool:
        return 0 < self.low * _LOGARITHMIC_RATIO < self.high

    def place(self, value: float) -> float:
        """Return a value's position on the axis, from 0 to 100."""
        # The values are halved, since the span between two doubles may be too large for a double.
        low, high, at = (math.log(v) if self.is_logarithmic else v / 2 for v in (*self, value))
        return round((at - low) / (high - low) * 100, 2) if high > low else 50


class Step(NamedTuple):
    """One record in a history chart: a line from `x` to `until`, at `y` from the top."""

    record: Record
    x: float
    until: float
    y: float


class HistoryChart(NamedTuple):
    """A step chart of a group's records. Unless it is `timed`, the steps are evenly spaced."""

    steps: list[Step]
    scale: Scale
    timed: bool


def scale_of(runs: Iterable[Run]) -> Scale | None:
    """Return the scale for the ranked runs and their intervals.

    Return None unless there are two different values to compare.
    """
    ranked = [run for run in runs if run.rank]
    ends = (end for run in ranked if not run.interval_ignored for end in run.interval or ())
    values = [*(run.value for run in ranked if run.value is not None), *ends]
    return Scale.over(values) if len(set(values)) > 1 else None


def history_chart(records: Sequence[Record]) -> HistoryChart:
    """Lay out the chart for these records, which must be oldest first."""
    times = [_seconds(each.observed_at) for each in records]
    timed = times[0] < times[-1] and all(each.observed_at != UNKNOWN_TIME for each in records)
    moments = [each - times[0] for each in times] if timed else range(len(records))
    # The last tenth of the width is left for the current record's line.
    xs = [round(each / (moments[-1] or 1) * 90, 2) for each in moments]
    scale = Scale.over(each.value for each in records)
    steps = [
        Step(record, x, until, round(100 - scale.place(record.value), 2))
        for record, x, until in zip(records, xs, [*xs[1:], 100], strict=True)
    ]
    return HistoryChart(steps, scale, timed)


def _seconds(instant: str) -> float:
    """Return a timestamp as a count of seconds, to the minute.

    It is computed from its parts, since Python would refuse a leap second or the year 0.
    """
    year, month, day = (int(part) for part in instant[:10].split("-"))
    days = datetime.date(max(year, 1), month, 1).toordinal() + day
    return (days * 24 + int(instant[11:13])) * 3600 + int(instant[14:16]) * 60
