"""Listings as tables, and the words that all views share."""

from collections.abc import Iterable

from ..manifests.durations import format_value
from ..results import Group, LogEntry, Run
from .terminal import Column, counted, out, out_table


def short(digest: str | None) -> str | None:
    return digest and digest.removeprefix("sha256:")[:12]


def size_of(size: int | None) -> str | None:
    if size is None:
        return None
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >> power:
            return f"{size / (1 << power):,.1f} {unit}"
    return counted(size, "byte")


def value_of(run: Run) -> str | None:
    if run.value is not None and run.unit:
        return format_value(run.value, run.unit)
    return ", ".join(
        f"{each.metric} {each.statistic} {format_value(each.value, each.unit)}"
        for each in run.objectives or ()
    )


def interval_of(run: Run) -> str | None:
    return run.interval and " to ".join(format_value(end, "ns") for end in run.interval)


def _place(run: Run) -> str | None:
    if run.rank is None and run.frontier is not None:
        return "frontier" if run.frontier else "dominated"
    corrections = (each for each in run.reasons or () if each in ("RETRACTED", "SUPERSEDED"))
    return str(run.rank) if run.rank else next(corrections, "").lower()


def _who(run: Run) -> str:
    return (run.implementation or run.title or run.name) + " (credit contested)" * run.contested


def joined(*parts: str | None) -> str:
    return " · ".join(part for part in parts if part)


def _task(operation: str | None, workload: str | None) -> str:
    """Workloads are often titled after their operation, which then need not be said twice."""
    return workload if workload and (operation or "") in workload else joined(operation, workload)


def _entry_name(entry: LogEntry) -> str | None:
    return entry.name if entry.type == "manifest" else entry.name and f"of {short(entry.name)}"


def entries(rows: Iterable[LogEntry]) -> int:
    columns = (
        Column("INDEX", right=True),
        Column("AT"),
        Column("KIND"),
        Column("DIGEST"),
        Column("NAME", flexible=True),
    )
    cells = (
        (str(e.index), e.at, e.kind or e.type or "malformed", short(e.subject), _entry_name(e))
        for e in rows
    )
    return out_table(columns, cells)


def runs(rows: Iterable[Run]) -> int:
    columns = (
        Column("RUN"),
        Column("GROUP"),
        Column("RANK", right=True),
        Column("VALUE", right=True),
        Column("IMPLEMENTATION", flexible=True),
        Column("WORKLOAD", flexible=True),
        Column("HARDWARE", flexible=True),
    )
    cells = (
        (
            short(run.digest),
            short(run.group),
            _place(run),
            run.status if run.reasons and run.status not in ("passed", "valid") else value_of(run),
            _who(run),
            _task(run.operation, run.workload),
            run.hardware,
        )
        for run in rows
    )
    return out_table(columns, cells)


def groups(rows: Iterable[Group]) -> int:
    columns = (
        Column("GROUP"),
        Column("RUNS", right=True),
        Column("BEST", right=True),
        Column("WORKLOAD", flexible=True),
        Column("HARDWARE", flexible=True),
        Column("LEADER", flexible=True),
    )
    cells = (
        (
            short(group.group),
            f"{group.runs:,}",
            None if group.best is None else format_value(group.best, group.unit or ""),
            _task(group.operation, group.workload),
            group.hardware,
            group.leader_name,
        )
        for group in rows
    )
    return out_table(columns, cells)


def ranking(rows: Iterable[Run]) -> int:
    shown = list(rows)
    if not shown:
        return 0
    first = shown[0]
    out(joined(_task(first.operation, first.workload), first.hardware) or "(unnamed)", bold=True)
    metric = first.metric and f"{first.metric} ({first.statistic})"
    key = first.comparison_key and f"comparison key {short(first.comparison_key)}"
    out(joined(metric, f"group {short(first.group)}", key))
    out()
    table: list[tuple[Column, list[str | None]]] = [
        (Column("RANK", right=True), [_place(run) for run in shown]),
        (Column("VALUE", right=True), [value_of(run) for run in shown]),
        (Column("95% INTERVAL"), [interval_of(run) for run in shown]),
        (Column("IMPLEMENTATION", flexible=True), [_who(run) for run in shown]),
        (Column("EVIDENCE"), [run.evidence for run in shown]),
        (Column("OBSERVED"), [run.observed_at[:10] for run in shown]),
        (Column("RUN"), [short(run.digest) for run in shown]),
        (Column("REASONS"), [", ".join(run.reasons or ()) for run in shown]),
    ]
    columns, cells = zip(*(column for column in table if any(column[1])), strict=True)
    return out_table(columns, zip(*cells, strict=True))
