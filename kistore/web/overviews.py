"""The pages that lead into a store: home, the lists of operations and groups, and search."""

import re
from contextlib import suppress
from typing import NamedTuple

from .. import limits
from ..canonical import format_digest, parse_digest
from ..errors import InputError, RefError
from ..query import listings, refs
from ..query.authority import clone_recipe
from ..query.filters import in_every_name, parse_query
from ..query.logs import checkpoint_of, last_entry_time, unfinished_pulls
from ..query.matches import Reading, interpret, matches_in_order
from ..query.refs import resolve_run
from ..query.search import search_groups
from ..query.snapshot import Snapshot
from ..query.titles import group_title
from ..sync.layout import log_folder
from . import browsing, histories, lists, paths
from .responses import Response, document, listing
from .visits import ROWS, MovedError, Visit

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
        at = last_entry_time(view.tables, log, size)
        logs.append(_LogRow(str(log.key), origin, size, at, checkpoint))
    leaders = browsing.recent_leaders(view, _RECENT_RECORDS)
    runs = len(view.tables.standings)
    if view.covers:
        runs = sum(1 for group in view.groups() for _ in view.members(group))
    return visit.render(
        "home",
        logs=logs,
        warnings=unfinished_pulls(view.logs.values()),
        address=visit.address,
        clone=clone_recipe(view),
        runs=runs,
        groups=lists.group_count(view),
        history=histories.recent_changes(view),
        leaders=[(run, group_title(view, parse_digest(run.group))) for run in leaders],
    )


def checkpoint_json(visit: Visit, ref: str) -> Response:
    """Serve the checkpoint of the log whose folder in a mirror is named `ref`."""
    for log in visit.view.logs.values():
        if log_folder(log.key.name) == ref:
            return document(checkpoint_of(log))
    raise RefError("the store has no such log")


def operations(visit: Visit, number: int = 1) -> Response:
    return visit.render("operations", page=lists.operations_page(visit, number))


def groups(visit: Visit, number: int = 1) -> Response:
    view = visit.view
    page = lists.groups_page(visit, number)
    rows = [lists.listed_group(view, group) for group in page.rows]
    return visit.render(
        "groups",
        page=page,
        rows=rows,
        groups=lists.group_count(view),
        is_sorted=lists.is_sorted(visit),
    )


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
    view.filter_budget = limits.SERVED_SEARCH_STEPS
    try:
        reading = interpret(view, parse_query(query))
    except InputError as error:
        _redirect_if_named(view, query)
        return visit.render("search", 400, page=None, error=error)
    matches = matches_in_order(view, reading, lists.order_for(visit))
    page, seen = lists.counted_page(lists.without_folded(view, matches), number)
    if not page.rows or (seen == 1 and _is_an_id(reading)):
        _redirect_if_named(view, query)
    # The page's rows test the filters again, on no more runs than their groups have.
    view.filter_budget = limits.SERVED_SEARCH_STEPS
    wider = in_every_name(query) if reading.is_narrow else ""
    return visit.render(
        "search",
        page=page,
        seen=seen,
        error=None,
        rows=[lists.listed(view, match) for match in page.rows],
        wider=wider if "any:" in wider else None,
        is_sorted=lists.is_sorted(visit),
        # Near matches cost as much as their whole operation, so they are a last resort.
        no_match=None if page.rows else search_groups(view, reading.filters, 0),
        limit=number * ROWS,
    )


def _is_an_id(reading: Reading) -> bool:
    """Whether a query is nothing but an id, or the exact name of a run or another manifest."""
    facets = {test.facet for each in reading.exact for test in each.tests}
    return bool(facets) and facets <= {"alias", "id", "group"} and not reading.is_narrow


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
