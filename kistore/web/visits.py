"""What a page's function works with: the request, a snapshot of the store, and paging."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from ..errors import RefError
from ..query.snapshot import Snapshot
from ..storage import settings
from . import paths
from .render import render
from .responses import HTML, Response, content

T = TypeVar("T")

# The rows on one page of a list.
ROWS = 50


class MovedError(Exception):
    """Redirects a request that used another path than the page's own to `target`."""

    def __init__(self, path: str, fields: Mapping[str, str] | None = None) -> None:
        self.target = f"{path}?{urlencode(fields)}" if fields else path


@dataclass(frozen=True)
class Request:
    """A request for a page, with its query string in `fields`.

    `server` is the address that the reader used. For a static site it is None, and `fields` is
    empty. A `compact` site has one file for each run.
    """

    path: str
    fields: Mapping[str, str]
    server: str | None
    compact: bool

    def render(self, template: str, status: int = 200, **values: Any) -> Response:
        """Render a template as the response to this request."""
        values |= {"root": paths.root_from(self.path), "status": status}
        values |= {"fields": self.fields, "live": self.live, "compact": self.compact}
        return content(HTML, render(template, values), status)

    @property
    def live(self) -> bool:
        """Whether a server answers this request, as opposed to a static site being written."""
        return self.server is not None


@dataclass(frozen=True)
class Visit(Request):
    """A request, with the snapshot of the store that answers it."""

    view: Snapshot

    @property
    def base_url(self) -> str | None:
        return settings.base_url(self.view.folder)

    @property
    def address(self) -> str | None:
        """The address of the site's root: the base URL, or else the one that the reader used."""
        return self.base_url or self.server

    def redirect_to_permalink(self, folder: str) -> None:
        """Raise `MovedError` unless the path is below `folder`, the page's permalink.

        This redirects a reader who came by a prefix or a name.
        """
        if not self.path.startswith(folder):
            raise MovedError(folder + self.path.split("/", 2)[2], self.fields)


@dataclass(frozen=True)
class ListPage(Generic[T]):
    """One page of a long list, numbered from 1.

    `total` and `pages` are the list's length in rows and in pages, or None where counting the rest
    would mean reading it.
    """

    rows: list[T]
    number: int
    has_next: bool
    total: int | None
    pages: int | None


def page_of(
    rows: Iterable[T], number: int, size: int = ROWS, *, skipped: int = 0, total: int | None = None
) -> ListPage[T]:
    """Return page `number` of the rows, of which the caller has already left out `skipped`."""
    start = (number - 1) * size - skipped
    found = list(itertools.islice(rows, start, start + size + 1))
    if number > 1 and not found:
        raise RefError(f"this list has no page {number}")
    pages = None if total is None else math.ceil(total / size)
    return ListPage(found[:size], number, len(found) > size, total, pages)
