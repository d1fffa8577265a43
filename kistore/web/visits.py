"""One visit to a page: what was asked, the snapshot that answers it, and its long lists."""

import itertools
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

ROWS = 50


class MovedError(Exception):
    """The page was asked for by another name than its own."""

    def __init__(self, path: str, fields: Mapping[str, str] | None = None) -> None:
        self.target = f"{path}?{urlencode(fields)}" if fields else path


@dataclass(frozen=True)
class Request:
    """`server` is the address that the reader used. A static site has none, and no `fields`."""

    path: str
    fields: Mapping[str, str]
    server: str | None

    def render(self, template: str, status: int = 200, **values: Any) -> Response:
        values |= {"root": paths.root_from(self.path), "status": status}
        values |= {"fields": self.fields, "live": self.live}
        return content(HTML, render(template, values), status)

    @property
    def live(self) -> bool:
        return self.server is not None


@dataclass(frozen=True)
class Visit(Request):
    view: Snapshot

    @property
    def base_url(self) -> str | None:
        return settings.base_url(self.view.folder)

    def insist_on(self, folder: str) -> None:
        """Send a reader who came by a prefix or a name to the permalink, below `folder`."""
        if not self.path.startswith(folder):
            raise MovedError(folder + self.path.split("/", 2)[2], self.fields)


@dataclass(frozen=True)
class ListPage(Generic[T]):
    """Its number counts from 1. Nothing counts the rest, which would mean reading it."""

    rows: list[T]
    number: int
    has_next: bool


def page_of(rows: Iterable[T], number: int, size: int = ROWS, *, skipped: int = 0) -> ListPage[T]:
    """`skipped` is how many rows the caller has passed over already."""
    start = (number - 1) * size - skipped
    found = list(itertools.islice(rows, start, start + size + 1))
    if number > 1 and not found:
        raise RefError(f"this list has no page {number}")
    return ListPage(found[:size], number, len(found) > size)
