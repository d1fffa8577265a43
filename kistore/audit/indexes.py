"""Derive every index again in a scratch database, and compare it with the store's."""

from collections.abc import Iterator
from contextlib import ExitStack

from ..canonical import format_digest
from ..errors import DamagedStoreError
from ..progress import OnProgress
from ..storage.objects import split_object
from ..storage.rederived import rederived
from ..storage.table import Table
from ..storage.tables import INDEXES, Tables
from .report import REINDEX, Report


def check_indexes(
    tables: Tables, origins: dict[int, str], report: Report, progress: OnProgress
) -> None:
    truth_is_damaged = bool(report.beyond_reindex())

    with ExitStack() as stack:
        try:
            derived, unindexed = stack.enter_context(rederived(tables, origins, progress))
        except DamagedStoreError:
            if not truth_is_damaged:
                raise
            report.warn("the indexes cannot be checked until the damage is repaired")
            return
        for warning in () if truth_is_damaged else unindexed:
            report.warn(warning)
        ours, theirs = tables.as_stored(), derived.as_stored()
        for name in INDEXES:
            differences = _differences(ours[name], theirs[name])
            if not truth_is_damaged:
                for key, problem in differences:
                    report.damage("index", _row_name(tables, name, key), problem, REINDEX)
            elif count := sum(1 for _ in differences):
                report.warn(
                    f"index `{name}` differs in {count:,} rows from what the damaged store "
                    "implies; verify again after the repair"
                )


def _differences(stored: Table, derived: Table) -> Iterator[tuple[bytes, str]]:
    ours, theirs = stored.scan(), derived.scan()
    held, implied = next(ours, None), next(theirs, None)
    while held or implied:
        if held and implied and held[0] == implied[0]:
            if held[1] != implied[1]:
                yield held[0], "the row has the wrong value"
            held, implied = next(ours, None), next(theirs, None)
        # Asking, rather than comparing keys, keeps one key out of order from spoiling the rest.
        elif held and (
            implied is None or not held[0] or derived.get(held[0]) is None or held[0] < implied[0]
        ):
            yield held[0], "the row follows from no entry"
            held = next(ours, None)
        elif implied:
            yield implied[0], "the row is missing"
            implied = next(theirs, None)


def _row_name(tables: Tables, index: str, key: bytes) -> str:
    """The row, by the object or group that it is about where that can be told."""
    number = {"holdings": key[:8], "names": key[-8:], "terms": key[-8:], "standings": key[-8:]}.get(
        index
    )
    row = tables.objects.get(number) if number else None
    if row:
        return f"index `{index}`, row for {format_digest(split_object(row)[0])}"
    return f"index `{index}`, row {key.hex()[:128]}"
