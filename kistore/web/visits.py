"""One request for a page: what was asked, and the snapshot that answers it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from ..query.snapshot import Snapshot
from ..storage import settings
from . import paths
from .rendering import render
from .responses import HTML, Response, content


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
