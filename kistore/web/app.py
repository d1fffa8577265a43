"""The WSGI application."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import NamedTuple
from wsgiref.types import StartResponse, WSGIEnvironment

from ..errors import KistoreError
from ..storage.folder import Folder
from ..sync.layout import headers_for
from ..sync.local import mirror_file


class Response(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


def plain(status: int, text: str, **headers: str) -> Response:
    """Never cached: a tile that is missing now will be there soon."""
    headers |= {"Content-Type": "text/plain; charset=utf-8", "Cache-Control": "no-store"}
    return Response(status, headers, text.encode(errors="replace") + b"\n")


class Application:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def __call__(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            response = plain(405, "this server is read-only", Allow="GET, HEAD")
        else:
            try:
                response = self._answer(request["PATH_INFO"].removeprefix("/"))
            except KistoreError as error:
                # The message may name paths on this machine, so only the operator sees it.
                request["wsgi.errors"].write(f"error: {error.message!r}\n")
                response = plain(500, "the store cannot be read; its operator has the cause")
        status, headers, body = response
        headers |= {"Content-Length": str(len(body)), "X-Content-Type-Options": "nosniff"}
        start(f"{status} {HTTPStatus(status).phrase}", list(headers.items()))
        return [] if request["REQUEST_METHOD"] == "HEAD" else [body]

    def _answer(self, path: str) -> Response:
        if (data := mirror_file(self._folder, path)) is not None:
            return Response(200, headers_for(path), data)
        if not path:
            return plain(200, "This is a kistore mirror: kistore clone THIS-URL DIR --key KEY")
        return plain(404, "there is no such file")
