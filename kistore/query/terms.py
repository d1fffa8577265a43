"""Gives the index of names, also for a store of format 1, which has none."""

import bisect
import itertools
from collections.abc import Iterator

from ..policy.facets import FACETS, LATER_FACETS
from ..storage.manifests import HOLDING_KEY, read_label, read_manifest, term_keys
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

    For a facet that format 1 lacks, that reads every manifest, once until the store changes.
    """
    if view.tables.is_format_2 or facet not in LATER_FACETS:
        return view.tables
    # The first write upgrades the store, so this view is of a commit.
    share_memos(view)
    return remembered(view, "terms", None, lambda: Tables({"terms": _derive(view.tables)}))


def _derive(tables: Tables) -> _SortedKeys:
    found = set()
    for key, label_number in tables.holdings.scan():
        number = HOLDING_KEY.unpack(key)[0]
        label = read_label(tables, NUMBER.unpack(label_number)[0])
        for term in term_keys(read_manifest(tables, number).spec, label):
            if term[0] in _LATER_CODES:
                found.add(term + NUMBER.pack(number))
    return _SortedKeys(sorted(found))
