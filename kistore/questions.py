"""The methods of `Store` that ask about runs. Each imports its work when it is first called."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from .front import Front
from .late import IMPORTING
from .offline import PathLike
from .query import listings, refs
from .query.filters import parse_query
from .query.near import search
from .query.snapshot import Held, snapshot
from .results import (
    Citation,
    Comparison,
    Exported,
    Group,
    ImplementationRank,
    ManifestDossier,
    Overall,
    Record,
    Run,
    RunDossier,
    Seal,
    Search,
    Statement,
)
from .storage import settings

if TYPE_CHECKING:
    from .query.extraction import Writable


class Questions(Front):
    def runs(self, query: str = "", *, limit: int | None = None) -> Iterator[Run]:
        """The runs that match, group by group, and best first in each."""
        return listings.list_runs(self._folder, query, limit)

    def groups(self, query: str = "", *, limit: int | None = None) -> Iterator[Group]:
        """The comparison groups in which some run matches, in order of id."""
        return listings.list_groups(self._folder, query, limit)

    def search(self, query: str, *, limit: int | None = None) -> Search:
        """The groups that match; apart from them, those that nearly do; or why none does."""
        with snapshot(self._folder) as view:
            return search(view, parse_query(query), listings.check_limit(limit))

    def rank(
        self, ref: str, *, limit: int | None = None, unranked: bool = False, seal: str | None = None
    ) -> list[Run]:
        """A group's eligible runs, best first; with `unranked`, then also those that cannot rank.

        `ref` is the group's id, its comparison key, any run in it, or a query. If several groups
        match, they follow each other, and `limit` is for each. `seal` asks for the ranks as of one.
        """
        limit = listings.check_limit(limit)
        with snapshot(self._folder) as view:
            if seal is not None:
                with IMPORTING:
                    from .query.seals import as_of
                view = as_of(view, seal)
            groups = (listings.rows_of(m, unranked=unranked) for m in listings.selected(view, ref))
            return [row for rows in groups for row in itertools.islice(rows, limit)]

    def rank_implementations(
        self, ref: str, *, limit: int | None = None
    ) -> list[ImplementationRank]:
        """As `rank`, but with one row per implementation: the median of its repeats."""
        with IMPORTING:
            from .query.contenders import rank_implementations
        limit = listings.check_limit(limit)
        with snapshot(self._folder) as view:
            groups = (rank_implementations(view, match) for match in listings.selected(view, ref))
            return [row for rows in groups for row in itertools.islice(rows, limit)]

    def rank_all_shapes(self, query: str, *, baseline: str) -> list[Overall]:
        """Implementations by their geometric mean speedup over an operation's workloads."""
        with IMPORTING:
            from .query.contenders import all_shapes_of, rank_overall
        with snapshot(self._folder) as view:
            return rank_overall(view, all_shapes_of(view, query), baseline)

    def show(self, ref: str) -> RunDossier | ManifestDossier | Statement:
        """Everything that is known of a run, a manifest of another kind, or a statement."""
        with IMPORTING:
            from .policy.accounts import Accountant
            from .query.dossier import dossier_of
        with snapshot(self._folder) as view:
            found = refs.resolve_shown(view, ref)
            if isinstance(found, Held):
                return dossier_of(view, found)
            return Accountant(view).account(found, target=view.statement(found.subject))

    def compare(
        self,
        *refs: str,
        allow_different: str | Collection[str] = (),
        fail_if_slower: float | None = None,
    ) -> Comparison:
        """Runs against the first; one run against its group's leader; or two implementations.

        An implementation may be given as a query. `fail_if_slower` is in percent: look at
        `regressions` and `comparable`.
        """
        with IMPORTING:
            from .query.comparison import Comparer
        allowed = [allow_different] if isinstance(allow_different, str) else allow_different
        with snapshot(self._folder) as view:
            return Comparer(view, allowed, fail_if_slower).compare(refs)

    def records(self, ref: str = "", *, history: bool | None = None) -> Iterator[Record]:
        """A group's history; or for a query, the current record of each group that matches."""
        with IMPORTING:
            from .query.records import list_records
        return list_records(self._folder, ref, history)

    def serving(
        self, ref: str = "", *, objective: str | None = None, where: str | Sequence[str] = ()
    ) -> list[Run]:
        """Serving runs by an objective, or else their frontier first, group by group.

        `where` has constraints such as `ttft_ms<=450`. Runs that miss one follow, with `reasons`.
        """
        with IMPORTING:
            from .query.serving import list_serving
        with snapshot(self._folder) as view:
            return list_serving(view, ref, objective, [where] if isinstance(where, str) else where)

    def seals(self) -> list[Seal]:
        """The seals of every log, the store's own log first, and in each log oldest first."""
        with IMPORTING:
            from .query.seals import all_seals, seal_row
        with snapshot(self._folder) as view:
            return [seal_row(view, each) for each in all_seals(view)]

    def cite(self, ref: str) -> Citation:
        with IMPORTING:
            from .query.citation import cite
        with snapshot(self._folder) as view:
            return cite(view, ref, settings.base_url(self._folder))

    def base_url(self, url: str | None = None) -> str | None:
        """Where the store's pages are public, for citations. Given `url`, set it; "" unsets it."""
        if url is not None:
            settings.set_base_url(self._folder, url)
        return settings.base_url(self._folder)

    def export(
        self,
        destination: "PathLike | Writable",
        query: str = "",
        *,
        format: str | None = None,
        project: str | None = None,
    ) -> Exported:
        """Write to a path or a binary stream, as manifests, submission, csv or parquet."""
        with IMPORTING:
            from .exporting.export import export
        return export(self._folder, destination, query, format, project)
