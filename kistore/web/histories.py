"""The pages of results over commits: the list of series, one series, and recent changes."""

import re
from collections.abc import Callable
from typing import Any

from ..canonical import DIGEST_PREFIX
from ..errors import RefError
from ..history import words
from ..history.results import Series
from ..history.series import Span, list_series
from ..importers.git import is_commit_id
from ..query.memo import remembered
from ..query.snapshot import Snapshot
from . import paths
from .history_chart import series_chart
from .responses import Response, document, listing
from .visits import Visit, page_of

# A page must not read a whole store, so it has the latest revisions within these limits.
_SPAN = Span(revisions=200, runs=20_000)
_RECENT_CHANGES = 10
# A label may come from anyone, so only a plain address is linked.
_REPOSITORY = re.compile(r"https://[\w.-]+/[\w./-]+", re.ASCII)


def recent_changes(view: Snapshot) -> dict[str, Any]:
    """Return the value `history` that the template `changes.html` takes."""
    found = _series_in(view)
    return _HELPERS | {"count": len(found), "events": words.events_of(found)[:_RECENT_CHANGES]}


def overview(visit: Visit, number: int = 1) -> Response:
    """Render the list of series, with the recent changes in them."""
    page = page_of(_series_in(visit.view), number)
    return visit.render("histories", page=page, history=recent_changes(visit.view))


def overview_json(visit: Visit) -> Response:
    return listing(_series_in(visit.view))


def series(visit: Visit, ref: str) -> Response:
    """Render one series: its chart, its changes and its points."""
    found = _series_named(visit.view, ref)
    history = _HELPERS | {"events": words.events_of([found])}
    return visit.render("series", series=found, chart=series_chart(found), history=history)


def series_json(visit: Visit, ref: str) -> Response:
    return document(_series_named(visit.view, ref))


def _series_in(view: Snapshot) -> list[Series]:
    """Return the series that the pages show. One point is no history."""
    found = remembered(view, "series", None, lambda: list_series(view, "", None, _SPAN))
    return [each for each in found if each.points[1:]]


def _series_named(view: Snapshot, ref: str) -> Series:
    found = next((each for each in _series_in(view) if each.id == DIGEST_PREFIX + ref), None)
    if found is None:
        raise RefError("there is no such series among the latest revisions")
    return found


def _path_of(found: Series) -> str:
    return f"history/{found.id.removeprefix(DIGEST_PREFIX)}/"


def _commit_url(found: Series, revision: str) -> str | None:
    """Return the address of a commit at the project's host, if that is known."""
    is_known = _REPOSITORY.fullmatch(found.repository or "") and is_commit_id(revision)
    return f"{found.repository}/commit/{revision}" if is_known else None


def _run_path(found: Series, revision: str) -> str:
    return paths.run(next(each.runs[0] for each in found.points if each.revision == revision))


_HELPERS = {"words": words, "path": _path_of, "commit_url": _commit_url, "run_path": _run_path}

ROUTES: dict[str, Callable[..., Response]] = {
    "history/(?:(?P<number>[1-9][0-9]{0,5})/)?": overview,
    "history/index[.]json": overview_json,
    "history/(?P<ref>[0-9a-f]{64})/": series,
    "history/(?P<ref>[0-9a-f]{64})/index[.]json": series_json,
}
