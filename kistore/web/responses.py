"""What an address answers with, whether it is then sent or written to a file."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..wording import json_array, json_document

HTML = "text/html; charset=utf-8"


class Response(NamedTuple):
    """A body that is an iterator is read only after the store's snapshot has ended."""

    status: int
    headers: dict[str, str]
    body: bytes | Iterator[bytes]


def plain(status: int, text: str, **headers: str) -> Response:
    """Never cached: a tile that is missing now will be there soon."""
    headers |= {"Content-Type": "text/plain; charset=utf-8", "Cache-Control": "no-store"}
    return Response(status, headers, text.encode(errors="replace") + b"\n")


def content(media_type: str, body: bytes | Iterator[bytes], status: int = 200) -> Response:
    """Any write may change a rank, so a cache must always ask again."""
    return Response(status, {"Content-Type": media_type, "Cache-Control": "no-cache"}, body)


def document(value: object) -> Response:
    return content("application/json", json_document(value))


def listing(rows: Iterable[object]) -> Response:
    return content("application/json", json_array(rows))


def download(media_type: str, body: bytes | Iterator[bytes]) -> Response:
    response = content(media_type, body)
    response.headers["Content-Disposition"] = "attachment"
    return response
