"""The overview of an operation: its shapes against hardware, and its best values over an axis."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..canonical import parse_digest
from ..manifests.serving import ServingRun
from ..policy.facets import sorting_facts
from ..query.context import linked, spec_of
from ..query.order import as_number, natural_key, place_of
from ..query.snapshot import Snapshot
from ..storage.standings import any_run
from ..wording import joined, metric_of, shape_of
from .charts import Scale
from .lists import Listed

# The stylesheet has this many colours.
_MOST_SERIES = 6
_MOST_PLOTS = 3
_MOST_COLUMNS = 4
# The least distance between two labels of an axis, in percent.
_TICK_GAP = 9
_ACCELERATORS = "accelerators"


class Matrix(NamedTuple):
    """A table with the groups of one shape on one kind of hardware in each cell."""

    corner: str
    columns: list[str]
    rows: list[tuple[str, list[list[Listed]]]]


class Point(NamedTuple):
    """A group's best value, at `x` from the left and `y` from the top, in percent."""

    listed: Listed
    x: float
    y: float


class Series(NamedTuple):
    """Groups that differ in the main axis. A line joins them if no two have one value of it."""

    name: str
    points: list[Point]
    has_line: bool


class Plot(NamedTuple):
    """The best values of one metric over an axis. `omitted` counts the series that do not fit."""

    metric: str
    unit: str
    axis: str
    ticks: list[float]
    x: Scale
    y: Scale
    series: list[Series]
    omitted: int


def matrix_of(view: Snapshot, groups: Sequence[Listed]) -> Matrix:
    """Return the table for groups in natural order. Hardware is in the columns if it fits."""
    cells: dict[tuple[str, str], list[Listed]] = {}
    keys = {}
    for each in groups:
        shape, hardware = _shape(each), each.title.hardware or "unknown hardware"
        cells.setdefault((shape, hardware), []).append(each)
        if shape not in keys:
            keys[shape] = place_of(view, parse_digest(each.group.group)).key[-1:]
    shapes = sorted(keys, key=keys.__getitem__)
    machines = list(dict.fromkeys(hardware for _, hardware in cells))
    if len(machines) > max(len(shapes), _MOST_COLUMNS):
        rows = [(m, [cells.get((shape, m), []) for shape in shapes]) for m in machines]
        return Matrix("Hardware", shapes, rows)
    rows = [(shape, [cells.get((shape, m), []) for m in machines]) for shape in shapes]
    return Matrix("Workload", machines, rows)


def _shape(each: Listed) -> str:
    return shape_of(each.title.operation, each.title.workload) or "unknown workload"


def plots_of(view: Snapshot, groups: Sequence[Listed]) -> list[Plot]:
    """Return a plot for each of the commonest metrics, if an axis varies."""
    by_metric: dict[tuple[str, str], list[tuple[Listed, dict[str, str]]]] = {}
    for each in groups:
        if each.group.best is not None:
            metric = metric_of(each.group) or "", each.group.unit or ""
            by_metric.setdefault(metric, []).append((each, _axes(view, each)))
    commonest = sorted(by_metric, key=lambda metric: -len(by_metric[metric]))[:_MOST_PLOTS]
    return list(filter(None, (_plot(*metric, by_metric[metric]) for metric in commonest)))


def _axes(view: Snapshot, each: Listed) -> dict[str, str]:
    """Return a group's axes as text. Serving has one: the number of accelerators."""
    run = any_run(view.tables, parse_digest(each.group.group))
    if isinstance(run, ServingRun):
        return {_ACCELERATORS: str(run.topology.accelerators_per_node * run.topology.node_count)}
    facts = sorting_facts(spec_of(linked(view, run, "workload")))
    return facts[1] if facts else {}


def _plot(metric: str, unit: str, groups: list[tuple[Listed, dict[str, str]]]) -> Plot | None:
    """Return the plot over the main axis, which is the one with the most different numbers."""
    pairs = sorted({pair for _, axes in groups for pair in axes.items()})
    numeric = Counter(name for name, value in pairs if as_number(value) is not None)
    axis, count = numeric.most_common(1)[0] if numeric else ("", 0)
    if count < 2:
        return None
    groups = [each for each in groups if as_number(each[1].get(axis, "")) is not None]
    by_name: dict[str, list[tuple[float, float, Listed]]] = {}
    for name, (each, axes) in zip(_series_names(groups, axis), groups, strict=True):
        by_name.setdefault(name, []).append((float(axes[axis]), each.group.best or 0, each))
    longest = sorted(by_name, key=lambda name: -len(by_name[name]))[:_MOST_SERIES]
    x = Scale.over(at for name in longest for at, _, _ in by_name[name])
    y = Scale.over(best for name in longest for _, best, _ in by_name[name])
    series = []
    for name in sorted(longest, key=natural_key):
        rows = sorted(by_name[name], key=lambda row: row[0])
        points = [
            Point(each, x.place(at), round(100 - y.place(best), 2)) for at, best, each in rows
        ]
        series.append(Series(name, points, len({row[0] for row in rows}) == len(rows)))
    ticks = [x.low]
    for value in sorted({at for name in longest for at, _, _ in by_name[name]}):
        if x.place(ticks[-1]) + _TICK_GAP <= x.place(value) <= 100 - _TICK_GAP:
            ticks.append(value)
    return Plot(metric, unit, axis, [*ticks, x.high], x, y, series, len(by_name) - len(series))


def _series_names(groups: list[tuple[Listed, dict[str, str]]], main: str) -> list[str]:
    """Return the name of each group's series: what else differs between the groups.

    An axis that grows with the main one would give each group a series of its own, and is left out.
    """
    if groups[0][0].group.kind == "ServingRun":
        return [_shape(each) for each, _ in groups]
    names = [each.title.hardware or "" for each, _ in groups]
    if len({each.group.protocol for each, _ in groups}) > 1:
        names = [joined(each.title.hardware, each.group.protocol) for each, _ in groups]
    others = sorted({name for _, axes in groups for name in axes} - {main})
    values = {name: [axes.get(name) for _, axes in groups] for name in others}
    for axis in sorted(others, key=lambda name: len(set(values[name]))):
        pairs = zip(names, values[axis], strict=True)
        finer = [joined(name, value and f"{axis}={value}") for name, value in pairs]
        if len(set(names)) < len(set(finer)) <= len(groups) / 2:
            names = finer
    return names
