"""A mirror behind HTTP or HTTPS. It can only be read."""

import http.client
import io
import socket
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import urllib3
from urllib3 import exceptions

from .. import limits
from ..errors import InputError, MirrorError, quoted
from .layout import Read
from .transport import PIECE_BYTES, Mirror, MissingError, Pace, PassingError

# A bucket answers 403 for a file that it lacks, unless the reader may list it.
_MISSING = (403, 404, 410)
_PASSING = (408, 425, 429, 500, 502, 503, 504)


class HttpMirror(Mirror):
    def __init__(self, address: str, timeout: float) -> None:
        try:
            url = urllib3.util.parse_url(address)
        except exceptions.LocationParseError:
            raise InputError("the mirror's address is not a valid URL") from None
        if not url.host or url.query is not None or url.fragment is not None:
            raise InputError("a mirror's URL needs a host, and has no query or fragment")
        super().__init__(address, url._replace(auth=None).url, timeout)
        self._headers = urllib3.make_headers(
            accept_encoding="gzip", user_agent="kistore", basic_auth=_login(url)
        )
        options: dict[str, Any] = {"maxsize": limits.TRANSFERS_AT_ONCE, "timeout": timeout}
        proxy = urllib.request.getproxies().get(url.scheme or "")
        self._pools: urllib3.PoolManager
        if proxy and not urllib.request.proxy_bypass(url.host):
            proxy = proxy if "://" in proxy else f"http://{proxy}"
            try:
                headers = urllib3.make_headers(
                    proxy_basic_auth=_login(urllib3.util.parse_url(proxy))
                )
                self._pools = urllib3.ProxyManager(proxy, proxy_headers=headers, **options)
            except exceptions.HTTPError:
                raise InputError(f"{url.scheme}_proxy must be an http:// or https:// URL") from None
        else:
            self._pools = urllib3.PoolManager(**options)
        self._pools.pool_classes_by_scheme = {"http": _Pool, "https": _SecurePool}

    @contextmanager
    def _open(self, path: str) -> Iterator[Read]:
        response = None
        try:
            response = self._pools.request(
                "GET",
                f"{self.name}/{path}",
                headers=self._headers,
                retries=False,
                redirect=False,
                preload_content=False,
            )
            _check_status(response)
            pieces = response.stream(PIECE_BYTES, decode_content=True)
            yield lambda: next(pieces, b"")
        except exceptions.SSLError as error:
            raise MirrorError(f"no secure connection: {error}") from None
        except (exceptions.HTTPError, OSError) as error:
            raise PassingError(_cause(error)) from None
        finally:
            if response:
                # A response that was read to its end has given its connection back already.
                response.close()
                response.release_conn()


def _login(url: urllib3.util.Url) -> str | None:
    return urllib.parse.unquote(url.auth) if url.auth else None


def _check_status(response: urllib3.BaseHTTPResponse) -> None:
    answer = f"the server answered {response.status}"
    if response.status in _MISSING:
        raise MissingError(answer)
    if response.status in _PASSING:
        error, after = PassingError(answer), response.headers.get("Retry-After", "")
        error.pause = float(after) if after.isascii() and after.isdigit() else 0
        raise error
    if target := response.get_redirect_location():
        hint = "redirects are not followed; give the mirror's final address"
        raise MirrorError(f"it redirects to {quoted(target)}", hint=hint)
    if response.status != 200:
        raise MirrorError(answer)


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return getattr(error, "strerror", None) or str(error)[:200]


class _PacedSocket(io.RawIOBase):
    """Sits below the parser, so that headers and padding are bounded like any body."""

    def __init__(self, raw: Any, timeout: float) -> None:
        self._raw, self._pace, self._left = raw, Pace(timeout), limits.PACK_BYTES

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._raw.readinto(buffer)
        self._pace.note(count)
        self._left -= count
        if self._left < 0:
            raise OSError("the answer does not end")
        return count

    def close(self) -> None:
        self._raw.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *arguments: Any, **options: Any) -> None:
        super().__init__(sock, *arguments, **options)
        timeout = sock.gettimeout() or limits.FETCH_SECONDS
        self.fp = io.BufferedReader(_PacedSocket(self.fp.detach(), timeout))


class _Connection(urllib3.connection.HTTPConnection):
    response_class = _Response


class _SecureConnection(urllib3.connection.HTTPSConnection):
    response_class = _Response


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _SecurePool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _SecureConnection
