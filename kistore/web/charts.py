"""Where values lie in a drawing. Places are percentages, so drawings stretch and text does not."""

import datetime
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..manifests.fields import UNKNOWN_TIME
from ..results import Record, Run

# Beyond this ratio, a linear scale would put all the good values on one spot.
_WIDE = 4


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def over(cls, values: Iterable[float]) -> "Scale":
        found = list(values)
        return cls(min(found), max(found))

    @property
    def is_logarithmic(self) -> bool:
        return 0 < self.low * _WIDE < self.high

    def place(self, value: float) -> float:
        # Halved, because the span between two doubles may itself be too large for one.
        low, high, at = (math.log(v) if self.is_logarithmic else v / 2 for v in (*self, value))
        return round((at - low) / (high - low) * 100, 2) if high > low else 50


def scale_of(runs: Iterable[Run]) -> Scale | None:
    """For the runs that rank, with their intervals. None where there is nothing to compare."""
    ranked = [run for run in runs if run.rank]
    values = [v for run in ranked for v in (run.value, *(run.interval or ())) if v is not None]
    return Scale.over(values) if len(set(values)) > 1 else None


class Step(NamedTuple):
    """A record stands from `x` to `until`, at the height `y`, which counts from the top."""

    record: Record
    x: float
    until: float
    y: float


class HistoryChart(NamedTuple):
    """Unless it is `timed`, its steps are evenly spaced."""

    steps: list[Step]
    scale: Scale
    timed: bool


def history_chart(records: Sequence[Record]) -> HistoryChart:
    times = [_seconds(each.observed_at) for each in records]
    timed = times[0] < times[-1] and all(each.observed_at != UNKNOWN_TIME for each in records)
    moments = [each - times[0] for each in times] if timed else range(len(records))
    # The last record needs room to stand in.
    xs = [round(each / (moments[-1] or 1) * 90, 2) for each in moments]
    scale = Scale.over(each.value for each in records)
    steps = [
        Step(record, x, until, round(100 - scale.place(record.value), 2))
        for record, x, until in zip(records, xs, [*xs[1:], 100], strict=True)
    ]
    return HistoryChart(steps, scale, timed)


def _seconds(instant: str) -> float:
    """From parts, since an instant may be a leap second or in the year 0, which Python refuses."""
    year, month, day = (int(part) for part in instant[:10].split("-"))
    days = datetime.date(max(year, 1), month, 1).toordinal() + day
    return (days * 24 + int(instant[11:13])) * 3600 + int(instant[14:16]) * 60
