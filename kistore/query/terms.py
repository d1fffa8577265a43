"""Gives the index of names, also for a store of format 1, which has none."""

import bisect
import itertools
from collections.abc import Iterable, Iterator

from ..policy.facets import FACETS, LATER_FACETS
from ..storage.manifests import (
    all_manifests,
    find_manifest,
    labels_of,
    read_label,
    read_manifest,
    term_keys,
    with_values,
)
from ..storage.standings import groups_naming, members
from ..storage.table import Row, Table
from ..storage.tables import NUMBER, Tables
from .memo import remembered, share_memos
from .snapshot import Snapshot

_LATER_CODES = frozenset(map(FACETS.index, LATER_FACETS))


class _SortedKeys(Table):
    """Stands in for the `terms` table, for reading."""

    def __init__(self, keys: list[bytes]) -> None:
        self._keys = keys

    def scan(self, prefix: bytes = b"", *, start: bytes = b"") -> Iterator[Row]:
        first = bisect.bisect_left(self._keys, max(prefix, start))
        keys = map(self._keys.__getitem__, range(first, len(self._keys)))
        return ((key, b"") for key in itertools.takewhile(lambda k: k.startswith(prefix), keys))


def terms_for(view: Snapshot, facet: str) -> Tables:
    """Return tables whose `terms` has this facet.

    For a facet that format 1 lacks, that reads the manifests, once until the store changes.
    """
    tables = view.tables
    if tables.is_format_2 or facet not in LATER_FACETS:
        return tables
    # The first write upgrades the store, so this view is of a commit.
    share_memos(view)
    # Titles and natural order need only these, which spares most commands a pass over all runs.
    numbers = _naming_workloads if facet in ("workload", "order") else all_manifests
    return remembered(view, "terms", numbers, lambda: _derive(tables, numbers(tables)))


def _naming_workloads(tables: Tables) -> Iterator[int]:
    """Yield the manifests that groups share, serving runs, and the runs that lack such a one."""
    yield from (number for number in with_values(tables, "gpu", bool) if number is not None)
    for digest in {key[:32] for key, _ in tables.dependents.scan()}:
        if found := find_manifest(tables, digest):
            yield found[0]
        else:
            yield from (
                n for group in groups_naming(tables, digest) for n in members(tables, group)
            )


def _derive(tables: Tables, numbers: Iterable[int]) -> Tables:
    found: set[bytes] = set()
    for number in set(numbers):
        spec = read_manifest(tables, number).spec
        for label in labels_of(tables, number):
            terms = term_keys(spec, read_label(tables, label))
            found.update(term + NUMBER.pack(number) for term in terms if term[0] in _LATER_CODES)
    return Tables({"terms": _SortedKeys(sorted(found))})
