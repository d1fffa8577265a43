"""Lays out the chart of a series: a dot for each revision, and a line for each level."""

from typing import NamedTuple

from ..history.results import Change, Point, Series
from .charts import Scale

# The axis spans at least this ratio, so that noise does not fill the chart.
_SMALLEST_RATIO = 1.2


class Dot(NamedTuple):
    """A point at `x`, and at `y` from the top. One that failed has no `y`."""

    point: Point
    x: float
    y: float | None


class LevelLine(NamedTuple):
    """A level from `x` to `until`, and the change that began it, unless it is the first."""

    change: Change | None
    x: float
    until: float
    y: float


class SeriesChart(NamedTuple):
    """Revisions are evenly spaced, since they are in order of ancestry and not of time."""

    dots: list[Dot]
    levels: list[LevelLine]
    scale: Scale


def series_chart(series: Series) -> SeriesChart:
    """Return the chart of a series, with positions in percent."""
    scale = _scale_of([each.value for each in series.points if each.value is not None])
    last = len(series.points) - 1

    def height(value: float) -> float:
        return round(100 - scale.place(value), 2)

    dots = [
        Dot(
            point,
            round(100 * n / last, 2) if last else 50,
            None if point.value is None else height(point.value),
        )
        for n, point in enumerate(series.points)
    ]
    changes = {each.revision: each for each in series.changes}
    starts = [n for n, dot in enumerate(dots) if n == 0 or dot.point.revision in changes]
    levels = []
    for start, end in zip(starts, [*starts[1:], len(dots)], strict=True):
        values = sorted(d.point.value for d in dots[start:end] if d.point.value is not None)
        if values:
            change, y = changes.get(dots[start].point.revision), height(values[len(values) // 2])
            levels.append(LevelLine(change, dots[start].x, dots[min(end, last)].x, y))
    return SeriesChart(dots, levels, scale)


def _scale_of(values: list[float]) -> Scale:
    low, high = Scale.over(values or [0])
    if low > 0 and high < low * _SMALLEST_RATIO:
        margin = (low * _SMALLEST_RATIO / high) ** 0.5
        return Scale(low / margin, high * margin)
    return Scale(low, high)
