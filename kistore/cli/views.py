"""Listings as tables."""

from collections.abc import Iterable, Sequence

from ..manifests.durations import format_value
from ..results import Group, ImplementationRank, LogEntry, NearMatch, Overall, Record, Run
from ..wording import (
    best_of,
    counted,
    day_of,
    interval_of,
    joined,
    metric_of,
    name_of,
    percent,
    place_of,
    record_note,
    short,
    task_of,
    value_of,
)
from .terminal import Column, out, out_table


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
            place_of(run),
            run.status if run.reasons and run.status not in ("passed", "valid") else value_of(run),
            name_of(run),
            task_of(run.operation, run.workload),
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
            best_of(group),
            task_of(group.operation, group.workload),
            group.hardware,
            group.leader_name
            and group.leader_name + f" (one of {group.leaders})" * (group.leaders > 1),
        )
        for group in rows
    )
    return out_table(columns, cells)


def ranking(rows: Iterable[Run]) -> int:
    shown = list(rows)
    if not shown:
        return 0
    first = shown[0]
    out(joined(task_of(first.operation, first.workload), first.hardware) or "(unnamed)", bold=True)
    key = first.comparison_key and f"comparison key {short(first.comparison_key)}"
    out(joined(metric_of(first), f"group {short(first.group)}", key))
    out()
    table: list[tuple[Column, list[str | None]]] = [
        (Column("RANK", right=True), [place_of(run) for run in shown]),
        (Column("VALUE", right=True), [value_of(run) for run in shown]),
        (Column("95% INTERVAL"), [interval_of(run) for run in shown]),
        (Column("IMPLEMENTATION", flexible=True), [name_of(run) for run in shown]),
        (Column("EVIDENCE"), [run.evidence for run in shown]),
        (Column("OBSERVED"), [day_of(run.observed_at) for run in shown]),
        (Column("RUN"), [short(run.digest) for run in shown]),
        (Column("REASONS"), [", ".join(run.reasons or ()) for run in shown]),
    ]
    _out_columns(table)
    return len(shown)


def _out_columns(table: list[tuple[Column, list[str | None]]]) -> None:
    """Without those that are empty."""
    columns, cells = zip(*(column for column in table if any(column[1])), strict=True)
    out_table(columns, zip(*cells, strict=True))


def near_matches(rows: Sequence[NearMatch]) -> None:
    if rows:
        out()
        out("Near matches, which are not what you asked for:", bold=True)
    for group, differences in ((each.group, each.differences) for each in rows):
        what = joined(task_of(group.operation, group.workload), group.hardware)
        out(f"  {short(group.group)}  {what}")
        for each in differences:
            out(f"{'':16}{each.field}: asked for {each.requested}, has {each.observed or 'none'}")


def implementations(rows: list[ImplementationRank]) -> None:
    first = rows[0]
    out(joined(task_of(first.operation, first.workload), first.hardware) or "(unnamed)", bold=True)
    out(f"median of each implementation's runs · group {short(first.group)}")
    out()
    values = [None if r.value is None else format_value(r.value, r.unit or "") for r in rows]
    _out_columns(
        [
            (Column("RANK", right=True), [str(r.rank or "") for r in rows]),
            (Column("MEDIAN", right=True), values),
            (Column("95% INTERVAL"), [interval_of(r) for r in rows]),
            (Column("RUNS", right=True), [str(r.runs) for r in rows]),
            (
                Column("SPREAD", right=True),
                [percent(r.spread) if r.runs > 1 else None for r in rows],
            ),
            (Column("FAILED", right=True), [str(r.failed or "") for r in rows]),
            (Column("IMPLEMENTATION", flexible=True), [r.implementation for r in rows]),
            (Column("DIGEST"), [short(r.digest) for r in rows]),
        ]
    )


def overall(tables: Sequence[Overall], limit: int | None) -> None:
    for number, table in enumerate(tables):
        if number:
            out()
        out(joined(table.operation, table.hardware, table.protocol), bold=True)
        left_out = f"; {table.without_baseline} more lack the baseline" * bool(
            table.without_baseline
        )
        over = f"{counted(table.shapes, 'shape')}{left_out}"
        out(f"geomean of {table.metric.partition(':')[0]} against {table.baseline} over {over}")
        out()
        rows = table.implementations[:limit]
        reasons: list[str | None] = [
            joined(
                f"failed {counted(r.failed, 'shape')}" if r.failed else None,
                f"has {r.shapes} of {table.shapes} shapes" if r.shapes < table.shapes else None,
            )
            for r in rows
        ]
        if rows:
            _out_columns(
                [
                    (Column("RANK", right=True), [str(r.rank or "") for r in rows]),
                    (
                        Column("SPEEDUP", right=True),
                        [f"{r.speedup:.3f}×" if r.speedup else None for r in rows],
                    ),
                    (Column("IMPLEMENTATION", flexible=True), [r.implementation for r in rows]),
                    (Column("DIGEST"), [short(r.digest) for r in rows]),
                    (Column("NOT RANKED"), reasons),
                ]
            )


def records(rows: Iterable[Record]) -> int:
    columns = (
        Column("SET"),
        *(Column(heading, right=True) for heading in ("VALUE", "MARGIN", "LEAD")),
        *(Column(heading, flexible=True) for heading in ("IMPLEMENTATION", "WORKLOAD", "HARDWARE")),
        *map(Column, ("RUN", "NOTE")),
    )
    cells = (
        (
            day_of(each.observed_at),
            format_value(each.value, each.unit),
            percent(each.margin),
            percent(each.lead),
            each.implementation,
            task_of(each.operation, each.workload),
            each.hardware,
            short(each.digest),
            record_note(each),
        )
        for each in rows
    )
    return out_table(columns, cells)
