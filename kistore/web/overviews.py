"""The pages that lead into a store: home, the lists of operations and groups, and search."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from .. import limits
from ..canonical import format_digest
from ..errors import InputError, RefError
from ..query import listings, refs
from ..query.authority import clone_recipe
from ..query.filters import parse_query
from ..query.ranking import Ranking
from ..query.refs import resolve_run
from ..query.search import matches_in, search_groups
from ..query.snapshot import Snapshot
from ..results import Group
from ..sync.layout import log_folder
from . import browsing, paths
from .responses import Response, document, listing
from .visits import ROWS, MovedError, Visit, page_of

_RECENT_RECORDS = 10


class _LogRow(NamedTuple):
    """A log as the home page shows it.

    Unlike `results.Log`, it leaves out the log's mirrors, which are private.
    """

    key: str
    origin: str
    size: int
    at: str | None
    checkpoint: str | None


def home(visit: Visit) -> Response:
    """Render the home page: recent records, the logs, and how to clone them."""
    view = visit.view
    logs = []
    for log in view.counted_logs:
        size = log.history().start.size
        origin = log.key.name
        checkpoint = f"log/{log_folder(origin)}.json" if log.checkpoint else None
        at = listings.last_entry_time(view.tables, log, size)
        logs.append(_LogRow(str(log.key), origin, size, at, checkpoint))
    return visit.render(
        "home",
        logs=logs,
        warnings=listings.unfinished_pulls(view.logs.values()),
        address=visit.base_url or visit.server,
        clone=clone_recipe(view),
        runs=sum(1 for g in view.groups() for _ in view.members(g))
        if view.covers
        else len(view.tables.standings),
        groups=sum(1 for _ in view.groups()) if view.covers else len(view.tables.groups),
        leaders=browsing.recent_leaders(view, _RECENT_RECORDS),
    )


def checkpoint_json(visit: Visit, ref: str) -> Response:
    """Serve the checkpoint of the log whose folder in a mirror is named `ref`."""
    for log in visit.view.logs.values():
        if log_folder(log.key.name) == ref:
            return document(listings.checkpoint_of(log))
    raise RefError("the store has no such log")


def operations(visit: Visit, number: int = 1) -> Response:
    return visit.render("operations", page=page_of(browsing.operations(visit.view), number))


def groups(visit: Visit, number: int = 1) -> Response:
    page = page_of(visit.view.groups(), number)
    rankings = (Ranking(visit.view, group) for group in page.rows)
    return visit.render("groups", page=page, rows=_with_operations(visit.view, rankings))


def groups_json(visit: Visit) -> Response:
    return listing(listings.list_groups(visit.view.folder, "", None))


def search(visit: Visit) -> Response:
    """Render the results of a search.

    Without a query the page is empty. A static site has only that one, which its script fills.
    """
    view = visit.view
    query = visit.fields.get("q", "")
    number = _page_number(visit)
    if not query:
        return visit.render("search", page=None, error=None)
    try:
        filters = parse_query(query)
    except InputError as error:
        _redirect_if_named(view, query)
        return visit.render("search", 400, page=None, error=error)
    view.filter_budget = limits.SERVED_SEARCH_STEPS
    page = page_of(matches_in(view, filters), number)
    if not page.rows:
        _redirect_if_named(view, query)
    return visit.render(
        "search",
        page=page,
        error=None,
        rows=_with_operations(view, (match.ranking for match in page.rows)),
        # Near matches cost as much as their whole operation, so they are a last resort.
        no_match=None if page.rows else search_groups(view, filters, 0),
        limit=number * ROWS,
    )


def search_json(visit: Visit) -> Response:
    filters = parse_query(visit.fields.get("q", ""))
    visit.view.filter_budget = limits.SERVED_SEARCH_STEPS
    return document(search_groups(visit.view, filters, _page_number(visit) * ROWS))


def _page_number(visit: Visit) -> int:
    number = visit.fields.get("page", "1")
    if not re.fullmatch("[1-9][0-9]{0,5}", number):
        raise InputError("a page is a whole number, from 1")
    return int(number)


def _redirect_if_named(view: Snapshot, query: str) -> None:
    """Redirect to the run or group that the query names, if it names one.

    People paste digests and names into any search box.
    """
    with suppress(RefError):
        raise MovedError(paths.run(format_digest(resolve_run(view, query).manifest.digest)))
    with suppress(RefError):
        raise MovedError(paths.group(format_digest(refs.resolve_group(view, query))))


def _with_operations(
    view: Snapshot, rankings: Iterable[Ranking]
) -> list[tuple[Group, browsing.Operation | None]]:
    return [(each.summary(), browsing.operation_of(view, each.sample)) for each in rankings]
