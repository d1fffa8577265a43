"""Runs the application on waitress, in background threads."""

import logging
import socket
import threading
from typing import Any, Self

from ..errors import InputError
from ..late import IMPORTING
from ..storage.files import explained
from .app import Application

_THREADS = 8


class Server:
    """It answers at `url` from the moment that it exists, until `close`.

    `notices` say what it lacks.
    """

    def __init__(self, application: Application, host: str, port: int) -> None:
        with IMPORTING:
            from waitress.server import create_server
        if not (host.isascii() and host.isprintable()):
            raise InputError("a host is an IP address, or a name in ASCII")
        if not 0 <= port <= 65535:
            raise InputError("a port is a number from 0 to 65535")
        with explained(f"listen on {host}, port {port}"):
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family, backlog=1024)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        self.notices = application.notices
        # It would warn each time that a request waits for a thread.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._channels: dict[int, Any] = {}
        self._server: Any = create_server(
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
        """Block until it is closed."""
        self._thread.join()

    def close(self) -> None:
        def close_channels() -> None:
            for channel in list(self._channels.values()):
                channel.close()

        if self._channels:
            self._server.task_dispatcher.shutdown()
            self._server.trigger.pull_trigger(close_channels)
            self._thread.join()
