"""The WSGI application: the files of a mirror, and at all other paths the pages."""

from collections.abc import Iterable
from http import HTTPStatus
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIEnvironment
from wsgiref.util import application_uri

from ..errors import KistoreError
from ..late import IMPORTING
from ..storage.folder import Folder
from ..sync.layout import headers_for
from ..sync.local import mirror_file
from .extra import missing_extra
from .responses import Response, plain


class Application:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._without_pages = folder, missing_extra()
        self.notices = (
            (f"this is only a mirror: {self._without_pages}",) if self._without_pages else ()
        )

    def __call__(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            response = plain(405, "this server is read-only", Allow="GET, HEAD")
        else:
            try:
                response = self._answer(request)
            except KistoreError as error:
                # The message may name paths on this machine, so only the operator sees it.
                request["wsgi.errors"].write(f"error: {error.message!r}\n")
                response = plain(500, "the store cannot be read; its operator has the cause")
        status, headers, body = response
        headers["X-Content-Type-Options"] = "nosniff"
        if isinstance(body, bytes):
            headers["Content-Length"] = str(len(body))
        start(f"{status} {HTTPStatus(status).phrase}", list(headers.items()))
        if request["REQUEST_METHOD"] == "HEAD":
            return []
        return [body] if isinstance(body, bytes) else body

    def _answer(self, request: WSGIEnvironment) -> Response:
        # WSGI hands over bytes as Latin-1.
        path = request["PATH_INFO"].encode("latin-1").decode(errors="replace").removeprefix("/")
        if (data := mirror_file(self._folder, path)) is not None:
            return Response(200, headers_for(path), data)
        if self._without_pages:
            if path:
                return plain(404, "there is no such file")
            how = "This is a kistore mirror: kistore clone THIS-URL DIR --key KEY"
            return plain(200, f"{how}\n{self._without_pages}")
        with IMPORTING:
            from .routes import answer
            from .visits import Request
        pairs = parse_qsl(request.get("QUERY_STRING", ""))
        fields = {name: value.strip() for name, value in pairs if value.strip()}
        return answer(self._folder, Request(path, fields, application_uri(request).rstrip("/")))
