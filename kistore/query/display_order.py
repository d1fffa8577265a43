"""Puts the runs of one place in the order in which they are shown, reading as few as it can.

That order is higher evidence first, then newer, then lower digest. The index has each run's time,
and whether it names raw evidence, without which it cannot be `reproducible`.
"""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator

from ..manifests.fields import instant_order
from ..policy.levels import LEVELS, REPRODUCIBLE, evidence_level
from ..policy.ranks import Contender
from ..policy.statements import Rerun
from ..storage.manifests import with_value
from ..storage.objects import read_object
from ..storage.standings import WITH_EVIDENCE, WITHOUT_EVIDENCE
from ..storage.statements import has_any
from .snapshot import Snapshot

_REPRODUCIBLE = LEVELS.index(REPRODUCIBLE)

# Returns the runs of a place that have one kind of evidence, newest first.
ByEvidence = Callable[[bytes], Iterable[Contender]]


def in_display_order(view: Snapshot, rows: list[Contender]) -> Iterator[int]:
    """Return the numbers of these runs, in the order in which they are shown."""
    if len(rows) < 2 or not view.tables.is_format_2:
        return iter(_by_manifests(view, [row.ident for row in rows]))
    rows = sorted(rows, key=age)
    return lazily_ordered(view, lambda kind: (row for row in rows if row.order[:1] == kind))


def lazily_ordered(view: Snapshot, rows_with: ByEvidence) -> Iterator[int]:
    """Yield the numbers of a place's runs in the order in which they are shown, in format 2."""
    with_evidence, without = rows_with(WITH_EVIDENCE), rows_with(WITHOUT_EVIDENCE)
    if has_any(view.tables, [Rerun]):
        with_evidence, without = list(with_evidence), list(without)
        rerun = (row.ident for row in (*with_evidence, *without) if _has_reruns(view, row.ident))
        first = _by_manifests(view, [n for n in rerun if _level(view, n) > _REPRODUCIBLE])
        yield from first
        shown = set(first)
        with_evidence = [row for row in with_evidence if row.ident not in shown]
        without = [row for row in without if row.ident not in shown]
    if next(with_value(view.tables, "source", "true"), None) is not None:
        reported = []
        for row in _newest_first(view, with_evidence):
            if _level(view, row.ident) == _REPRODUCIBLE:
                yield row.ident
            else:
                reported.append(row)
        with_evidence = reported
    for row in _newest_first(view, heapq.merge(with_evidence, without, key=age)):
        yield row.ident


def age(row: Contender) -> bytes:
    """Return what sorts runs from newest to oldest, as far as the index knows their times."""
    return row.order[1:-1]


def _newest_first(view: Snapshot, rows: Iterable[Contender]) -> Iterator[Contender]:
    """Yield rows that are sorted by `age`, and settle the order of those whose age is equal."""
    for _, found in itertools.groupby(rows, age):
        equal = list(found)
        if len(equal) > 1:
            equal.sort(key=lambda row: read_object(view.tables, row.ident)[0])
            if any(row.order[-1] for row in equal):
                equal.sort(key=lambda row: _time(view, row.ident), reverse=True)
        yield from equal


def _by_manifests(view: Snapshot, numbers: list[int]) -> list[int]:
    """Sort runs into the order in which they are shown, by reading all of them."""
    if len(numbers) > 1:
        numbers.sort(key=lambda number: read_object(view.tables, number)[0])
        numbers.sort(key=lambda number: (_level(view, number), _time(view, number)), reverse=True)
    return numbers


def _has_reruns(view: Snapshot, number: int) -> bool:
    return has_any(view.tables, [Rerun], read_object(view.tables, number)[0])


def _level(view: Snapshot, number: int) -> int:
    digest, run = view.run(number)
    return LEVELS.index(evidence_level(view, digest, run))


def _time(view: Snapshot, number: int) -> tuple[str, str]:
    return instant_order(view.run(number)[1].observed_at)
