"""The cells of a row: a run, a group or a record."""

from ..manifests.durations import format_value
from ..results import Group, ImplementationRank, Record, Run
from .text import joined, short


def value_of(run: Run) -> str | None:
    if run.value is not None and run.unit:
        return format_value(run.value, run.unit)
    return ", ".join(
        f"{each.metric} {each.statistic} {format_value(each.value, each.unit)}"
        for each in run.objectives or ()
    )


def interval_of(run: Run | ImplementationRank) -> str | None:
    return run.interval and " to ".join(format_value(end, run.unit or "") for end in run.interval)


def place_of(run: Run) -> str | None:
    if run.rank is None and run.frontier is not None:
        return "frontier" if run.frontier else "dominated"
    corrections = (each for each in run.reasons or () if each in ("RETRACTED", "SUPERSEDED"))
    return str(run.rank) if run.rank else next(corrections, "").lower()


def name_of(run: Run) -> str:
    return (run.implementation or run.title or run.name) + " (credit contested)" * run.contested


def metric_of(row: Run | Group) -> str | None:
    return row.metric and f"{row.metric} ({row.statistic})"


def best_of(group: Group) -> str | None:
    if group.best is None:
        return None if group.ranked else "none ranks"
    return format_value(group.best, group.unit or "")


def workload_of(group: Group) -> str:
    """For use beside the name of its operation, which a workload's title often begins with."""
    return (group.workload or f"group {short(group.group)}").removeprefix(f"{group.operation} · ")


def record_note(record: Record) -> str:
    voided = (
        f"{short(each.digest)} had {format_value(each.value, record.unit)} until its "
        f"{each.correction.type} on {each.correction.at[:10]}"
        for each in record.voided
    )
    return joined(
        "margin within noise" * record.within_noise,
        "rank 1 is shared" * record.shared,
        "through a correction" * (record.cause == "correction"),
        *voided,
    )
