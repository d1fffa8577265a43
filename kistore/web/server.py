"""`serve`: the files of a mirror and the pages, as a WSGI application on waitress."""

import logging
import re
import shlex
import socket
import threading
from collections.abc import Iterable
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIEnvironment
from wsgiref.util import application_uri

from ..errors import InputError, KistoreError
from ..late import lazy_module
from ..storage.files import as_store_error
from ..storage.folder import Folder
from ..sync.layout import headers_for
from ..sync.local import mirror_file
from . import missing_extra
from .responses import Response, plain

if TYPE_CHECKING:
    from waitress import server as waitress_server

    from . import routes, visits
else:
    routes = lazy_module("kistore.web.routes")
    visits = lazy_module("kistore.web.visits")
    waitress_server = lazy_module("waitress.server")


_THREADS = 8


class Application:
    """The WSGI application: a mirror's files, and the pages if their extra is installed."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._missing_extra = missing_extra()
        self.notices = (
            (f"this is only a mirror: {self._missing_extra}",) if self._missing_extra else ()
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
        if self._missing_extra:
            if path:
                return plain(404, "there is no such file")
            address = shlex.quote(_address(request))
            how = f"This is a kistore mirror: kistore clone {address} DIR --authority KEY"
            return plain(200, f"{how}\n{self._missing_extra}")
        pairs = parse_qsl(request.get("QUERY_STRING", ""))
        fields = {name: value.strip() for name, value in pairs if value.strip()}
        asked = visits.Request(path, fields, _address(request), compact=False)
        return routes.answer(self._folder, asked)


def _address(request: WSGIEnvironment) -> str:
    """Return the address of the root as the reader has it, with the prefix that a proxy states."""
    prefix = request.get("HTTP_X_FORWARDED_PREFIX", "")
    is_path = re.fullmatch(r"(?:/[\w.~%-]+)+/?", prefix, re.ASCII)
    return (application_uri(request).rstrip("/") + (prefix if is_path else "")).rstrip("/")


class Server:
    """A running HTTP server for a store, as `Store.serve` returns it.

    It answers at `url` from the moment that it is created until `close`, or until the end of a
    `with` block. `notices` say if it lacks anything, such as the pages.
    """

    def __init__(self, application: Application, host: str, port: int) -> None:
        if not (host.isascii() and host.isprintable()):
            raise InputError("a host is an IP address, or a name in ASCII")
        if not 0 <= port <= 65535:
            raise InputError("a port is a number from 0 to 65535")
        with as_store_error(f"listen on {host}, port {port}"):
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family, backlog=1024)
        url_host = f"[{host}]" if ":" in host else host
        self.url = f"http://{url_host}:{listener.getsockname()[1]}"
        self.notices = application.notices
        # waitress would otherwise warn each time that a request waits for a thread.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._channels: dict[int, Any] = {}
        self._server: Any = waitress_server.create_server(
            application,
            map=self._channels,
            sockets=[listener],
            threads=_THREADS,
            ident="kistore",
            max_request_body_size=1024,
            connection_limit=500,
            asyncore_use_poll=True,
        )
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self) -> None:
        """Block until the server is closed."""
        self._thread.join()

    def close(self) -> None:
        """Stop serving, and close every connection."""

        def close_channels() -> None:
            for channel in list(self._channels.values()):
                channel.close()

        if self._channels:
            self._server.task_dispatcher.shutdown()
            self._server.trigger.pull_trigger(close_channels)
            self._thread.join()
