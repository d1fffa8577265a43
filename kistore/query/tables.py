"""What the terminal's tables show beyond the rows of a result: titles, natural order and counts."""

import functools
from collections.abc import Collection, Sequence
from typing import TypeVar

from ..canonical import format_digest, parse_digest
from ..errors import InputError
from ..results import Group, Record, Run
from ..storage.folder import Folder
from .filters import in_every_name, parse_query
from .matches import Match, exact_first, interpret, matching
from .memo import share_memos
from .snapshot import Snapshot, snapshot
from .titles import group_title

Row = TypeVar("Row", Group, Record, Run)

_MOST_COUNTED = 20_000


class TableFacts:
    """Looks up facts about the groups of a store, each in a snapshot of its own."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.title = functools.lru_cache(maxsize=1024)(self._title)

    def _title(self, group: str) -> str:
        with snapshot(self._folder) as view:
            share_memos(view)
            return str(group_title(view, parse_digest(group)))

    def in_order(self, query: str, groups: Collection[str]) -> list[str]:
        """Return the ids of groups that a query selected, in natural order."""
        if len(groups) < 2:
            return list(groups)
        with snapshot(self._folder) as view:
            reading = interpret(view, parse_query(query))
            return list(
                map(format_digest, exact_first(view, reading, set(map(parse_digest, groups))))
            )

    def rows_in_order(self, rows: Sequence[Row]) -> list[Row]:
        """Return rows with their groups in natural order, and in each group as they were."""
        places = {g: at for at, g in enumerate(self.in_order("", {row.group for row in rows}))}
        return sorted(rows, key=lambda row: places[row.group])

    def count_runs(self, query: str) -> int | None:
        """Return how many runs a query selects, or None if they are in too many groups to count."""

        def count(view: Snapshot, match: Match) -> list[int]:
            if match.keep is None:
                return [match.ranking.counts.runs]
            return [sum(map(match.keep, match.numbers or view.members(match.ranking.group)))]

        counts = list(matching(self._folder, parse_query(query), count, _MOST_COUNTED))
        return sum(counts) if len(counts) < _MOST_COUNTED else None

    def count_groups(self, query: str) -> int | None:
        """Return how many groups a table lists for a query, or None if too many to count."""

        def ids(_: Snapshot, match: Match) -> list[tuple[bytes, bytes | None]]:
            return [(match.ranking.group, match.ranking.shown_with())]

        found = dict(matching(self._folder, parse_query(query), ids, _MOST_COUNTED))
        listed = sum(shown_with not in found for shown_with in found.values())
        return listed if len(found) < _MOST_COUNTED else None

    def wider_query(self, query: str) -> str | None:
        """Return the query with its words looked for in every name, if that finds more groups."""
        with snapshot(self._folder) as view:
            if not interpret(view, parse_query(query)).is_narrow:
                return None
        wider = in_every_name(query)
        try:
            more = self.count_groups(wider)
        except InputError:
            # The longer query is past the limit.
            return None
        return wider if more and more > (self.count_groups(query) or more) else None
