"""Puts series and gates into words, so that the terminal, Markdown and the pages say the same."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..importers.git import is_commit_id
from ..results import Difference
from ..wording import counted, joined, task_of
from .results import Change, Gate, GateRow, Series

_BARS = "▁▂▃▄▅▆▇█"
# The bars span at least this ratio, so that noise does not look like a change.
_SMALLEST_SPAN = math.log(1.2)


class Event(NamedTuple):
    """A change in one series, or one that several share, for which the first of them speaks."""

    change: Change
    series: list[Series]


def shown(revision: str) -> str:
    """Return a revision for people to read: the start of a commit's id, or a name in full."""
    return revision[:12] if is_commit_id(revision) else revision


def name_of(row: GateRow | Series) -> str:
    """Return a benchmark's name: its task, what ran, and its metric if that is not a time."""
    task = task_of(row.operation, row.workload)
    metric = None if row.metric == "latency" else row.metric
    return joined(task, None if row.implementation in task else row.implementation, metric)


def worse_or_better(share: float | None) -> str:
    """Format a change, such as "12.5% worse"."""
    if share is None:
        return ""
    if share >= 100:
        return "over 100× worse"
    return f"{abs(share):.1%} {'worse' if share > 0 else 'better'}" if round(share, 3) else "same"


def differences_of(differences: Iterable[Difference]) -> str:
    """Format changes of the machine or the tool, such as "harness.version: 4.0 → 5.1"."""
    return ", ".join(
        f"{each.field.partition('.')[2] or each.field}: "
        f"{each.baseline or 'absent'} → {each.candidate or 'absent'}"
        for each in differences
    )


def cause_of(change: Change) -> str:
    """Return what may have caused a change besides the benchmark's own code, if anything."""
    return joined(
        "the whole suite: the code or the machine" if change.shared else None,
        differences_of(change.differences),
    )


def events_of(found: Iterable[Series]) -> list[Event]:
    """Return the changes of some series, the latest first, with each shared one given once."""
    events: dict[object, Event] = {}
    places: dict[object, int] = {}
    for series in found:
        order = {point.revision: n - len(series.points) for n, point in enumerate(series.points)}
        for change in series.changes:
            whose = (series.origin, series.hardware) if change.shared else series.id
            key = change.revision, whose
            events.setdefault(key, Event(change, [])).series.append(series)
            places.setdefault(key, order[change.revision])
    keys = sorted(events, key=lambda key: (events[key].change.at, places[key]), reverse=True)
    return [events[key] for key in keys]


def subject_of(event: Event) -> str:
    """Return the name of the benchmark that changed, or else how many did."""
    return counted(len(event.series), "benchmark") if event.series[1:] else name_of(event.series[0])


def sparkline(series: Series, width: int = 32) -> str:
    """Return a series as bars on a logarithmic scale, with × for a failure.

    If it has more points than `width`, a bar is the middle value of several.
    """
    size = math.ceil(len(series.points) / width)
    # The bars are cut from the end, so that the latest one is whole.
    ends = range(len(series.points), 0, -size)
    parts = (series.points[max(end - size, 0) : end] for end in reversed(ends))
    values = [_middle([p.value for p in part if p.value is not None]) for part in parts]
    known = [value for value in values if value is not None]
    if min(known, default=1) > 0:
        values = [None if value is None else math.log(value) for value in values]
        known = list(map(math.log, known))
    low = min(known, default=0)
    span = max(max(known, default=0) / 2 - low / 2, _SMALLEST_SPAN / 2)
    return "".join(
        "×" if value is None else _BARS[round((value / 2 - low / 2) / span * (len(_BARS) - 1))]
        for value in values
    )


def _middle(values: Sequence[float]) -> float | None:
    return sorted(values)[len(values) // 2] if values else None


def verdict_of(gate: Gate) -> str:
    """Return the gate's outcome in a few words."""
    total = counted(len(gate.rows), "benchmark")
    if gate.regressions:
        return f"Failed: {counted(gate.regressions, 'regression')} in {total}"
    return f"Passed: no regression in {total}" if gate.passed else "Not passed: it cannot be judged"


def revisions_of(gate: Gate) -> tuple[str, str]:
    """Return the revision that was judged and its base, each with its branch."""

    def named(revision: str, branch: str | None) -> str:
        return f"{shown(revision)} ({branch})" if branch else shown(revision)

    changes = " with uncommitted changes" if gate.dirty else ""
    return named(gate.revision, gate.branch) + changes, named(gate.base, gate.base_branch)
