"""The pages that lead into a store: home, the lists of everything, and search."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from ..canonical import format_digest, parse_digest
from ..errors import InputError, RefError
from ..query import listings, near, refs
from ..query.filters import parse_query
from ..query.ranking import Ranking
from ..query.selection import resolve_run
from ..query.snapshot import Snapshot
from ..results import Group, Search
from ..storage.standings import any_run
from ..sync.layout import log_folder
from . import browsing, paths
from .paging import ROWS, page_of
from .responses import Response, document, listing
from .visits import MovedError, Visit

_RECENT_RECORDS = 10


class LogRow(NamedTuple):
    """Not the row of `kistore logs`, which names the private sources of each."""

    key: str
    origin: str
    size: int
    at: str | None
    checkpoint: str | None


def home(visit: Visit) -> Response:
    view, logs = visit.view, []
    for log in (view.logs[ident] for ident in view.log_order):
        size, origin = log.history().start.size, log.key.name
        checkpoint = f"log/{log_folder(origin)}.json" if log.checkpoint else None
        at = listings.last_at(view.tables, log, size)
        logs.append(LogRow(str(log.key), origin, size, at, checkpoint))
    return visit.render(
        "home",
        logs=logs,
        warnings=listings.unfinished_pulls(view.logs.values()),
        address=visit.base_url or visit.server,
        runs=len(view.tables.standings),
        groups=len(view.tables.groups),
        leaders=browsing.recent_leaders(view, _RECENT_RECORDS),
    )


def checkpoint_json(visit: Visit, ref: str) -> Response:
    for log in visit.view.logs.values():
        if log_folder(log.key.name) == ref:
            return document(listings.checkpoint_of(log))
    raise RefError("the store has no such log")


def operations(visit: Visit, number: int = 1) -> Response:
    return visit.render("operations", page=page_of(browsing.operations(visit.view), number))


def groups(visit: Visit, number: int = 1) -> Response:
    page = page_of((key for key, _ in visit.view.tables.groups.scan()), number)
    summaries = (Ranking(visit.view, group).summary() for group in page.rows)
    return visit.render("groups", page=page, rows=_with_operations(visit.view, summaries))


def groups_json(visit: Visit) -> Response:
    return listing(listings.list_groups(visit.folder, "", None))


def search(visit: Visit) -> Response:
    """A static site has the empty page, which its script fills."""
    query, number = visit.fields.get("q", ""), _page_number(visit)
    if not query:
        return visit.render("search", found=None, error=None)
    try:
        found = _search(visit)
    except InputError as error:
        _go_to_named(visit.view, query)
        return visit.render("search", 400, found=None, error=error)
    if not found.groups:
        _go_to_named(visit.view, query)
    page = page_of(found.groups, number)
    rows = _with_operations(visit.view, page.rows)
    return visit.render(
        "search", found=found, error=None, page=page, rows=rows, limit=_limit(visit)
    )


def search_json(visit: Visit) -> Response:
    return document(_search(visit))


def _search(visit: Visit) -> Search:
    return near.search(visit.view, parse_query(visit.fields.get("q", "")), _limit(visit))


def _limit(visit: Visit) -> int:
    """One more than is shown, to know whether a page follows."""
    return _page_number(visit) * ROWS + 1


def _page_number(visit: Visit) -> int:
    if not re.fullmatch("[1-9][0-9]{0,5}", number := visit.fields.get("page", "1")):
        raise InputError("a page is a whole number, from 1")
    return int(number)


def _go_to_named(view: Snapshot, query: str) -> None:
    """People paste digests and names of runs into any search box."""
    with suppress(RefError):
        raise MovedError(paths.run(format_digest(resolve_run(view, query).manifest.digest)))
    with suppress(RefError):
        raise MovedError(paths.group(format_digest(refs.resolve_group(view, query))))


def _with_operations(
    view: Snapshot, found: Iterable[Group]
) -> list[tuple[Group, browsing.Operation | None]]:
    return [
        (each, browsing.operation_of(view, any_run(view.tables, parse_digest(each.group))))
        for each in found
    ]
