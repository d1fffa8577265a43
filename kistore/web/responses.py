"""HTTP responses, which `serve` sends and `site` writes to files."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..wording import json_array, json_document

HTML = "text/html; charset=utf-8"


class Response(NamedTuple):
    """A status, headers and a body.

    A body that is an iterator is read only after the store's snapshot has ended.
    """

    status: int
    headers: dict[str, str]
    body: bytes | Iterator[bytes]


def plain(status: int, text: str, **headers: str) -> Response:
    """Return a plain-text response that is never cached, since a missing tile may soon exist."""
    headers |= {"Content-Type": "text/plain; charset=utf-8", "Cache-Control": "no-store"}
    return Response(status, headers, text.encode(errors="replace") + b"\n")


def content(media_type: str, body: bytes | Iterator[bytes], status: int = 200) -> Response:
    """Return a response that a cache must revalidate, since any write may change a rank."""
    return Response(status, {"Content-Type": media_type, "Cache-Control": "no-cache"}, body)


def document(value: object) -> Response:
    """Return one value as a JSON response."""
    return content("application/json", json_document(value))


def listing(rows: Iterable[object]) -> Response:
    """Return rows as a JSON array, which is encoded as it is sent."""
    return content("application/json", json_array(rows))


def download(media_type: str, body: bytes | Iterator[bytes]) -> Response:
    """Return a response that a browser saves instead of showing."""
    response = content(media_type, body)
    response.headers["Content-Disposition"] = "attachment"
    return response
