"""A store's pages as static files."""

from .base import Result


class Site(Result, frozen=True, kw_only=True):
    """It has `files`, of which `pages` are HTML, and `written` are new or changed."""

    path: str
    pages: int
    files: int
    written: int
    removed: int
    notices: tuple[str, ...]
