"""A mirror behind HTTP or HTTPS. It can only be read."""

import functools
import http.client
import io
import os
import re
import socket
import ssl
import urllib.parse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import urllib3
from urllib3 import exceptions
from urllib3.util import Url, parse_url

from .. import limits
from ..errors import InputError, MirrorError, VerificationError, quoted
from .layout import CHECKPOINT, INDEX, Read
from .network import CA_VARIABLES, DEFAULT_PORTS, TOKEN, bypasses_proxy, configured_proxy, token_for
from .transport import PIECE_BYTES, Mirror, MissingError, Pace, TransientError, bounded, read_all

T = TypeVar("T")
# A scheme, a host and a port.
_Origin = tuple[str, str, int]

_HEADERS = urllib3.make_headers(accept_encoding="gzip", user_agent="kistore")
_PAGE = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype\s+html|html|head|body|meta|!--)")
_SNIFFED_BYTES = 256
# A bucket answers 403 for a file that it lacks, unless the reader may list it.
_MISSING_STATUSES = (403, 404, 410)
_TRANSIENT_STATUSES = (408, 425, 429, 500, 502, 503, 504)


class HttpMirror(Mirror):
    """Reads a mirror over HTTP, with the proxies, certificates and tokens of the environment."""

    def __init__(self, address: str, timeout: float, *, is_only_host: bool) -> None:
        try:
            url = parse_url(address)
        except exceptions.LocationParseError:
            raise InputError("the mirror's address is not a valid URL") from None
        if not url.host or url.query is not None or url.fragment is not None:
            raise InputError("a mirror's URL needs a host, and has no query or fragment")
        super().__init__(address, url._replace(auth=None).url, timeout)
        self.is_only_host = is_only_host
        self._origin = _origin_of(url)
        self._credentials = urllib3.make_headers(basic_auth=_login(url))
        if not url.auth and (token := token_for(*self._origin, is_only_host=is_only_host)):
            self._credentials = {"authorization": f"Bearer {token}"}
        self._pools: dict[tuple[str, str | None], urllib3.PoolManager] = {}
        self._pools_for(self._origin)

    def fetch(self, path: str, limit: int, parse: Callable[[Read], T]) -> T:
        """Fetch and parse a file. A web page in its place counts as a missing file."""

        def parse_unless_page(read: Read) -> T:
            beginning = b""

            def read_and_watch() -> bytes:
                nonlocal beginning
                piece = read()
                beginning += piece[: _SNIFFED_BYTES - len(beginning)]
                return piece

            try:
                parsed = parse(bounded(read_and_watch, limit))
            except VerificationError:
                _refuse_page(beginning)
                raise
            # Other files have just matched their hashes, and an artifact may well be a page.
            if path == INDEX or path.endswith(CHECKPOINT):
                _refuse_page(beginning)
            return parsed

        return super().fetch(path, limits.PACK_BYTES, parse_unless_page)

    def post(self, path: str, body: bytes, limit: int) -> tuple[int, bytes]:
        """Send one POST request, and return the answer's status and body."""
        with self._request(parse_url(f"{self.name}/{path}"), body) as response:
            pieces = response.stream(PIECE_BYTES, decode_content=True)
            return response.status, read_all(bounded(functools.partial(next, pieces, b""), limit))

    @contextmanager
    def _open(self, path: str) -> Iterator[Read]:
        url = parse_url(f"{self.name}/{path}")
        for _ in range(limits.REDIRECTS + 1):
            with self._request(url) as response:
                if location := response.get_redirect_location():
                    url = _redirected(url, location)
                    continue
                _check_status(response, has_login=bool(self._credentials))
                pieces = response.stream(PIECE_BYTES, decode_content=True)
                yield functools.partial(next, pieces, b"")
                return
        raise MirrorError(f"it redirects more than {limits.REDIRECTS} times")

    @contextmanager
    def _request(self, url: Url, body: bytes | None = None) -> Iterator[urllib3.BaseHTTPResponse]:
        """Send one GET, or with a body one POST. Credentials go only to the mirror's own host."""
        origin = _origin_of(url)
        response = None
        is_upgrade = (self._origin, origin) == (("http", url.host, 80), ("https", url.host, 443))
        credentials = self._credentials if origin == self._origin or is_upgrade else {}
        try:
            response = self._pools_for(origin).request(
                "GET" if body is None else "POST",
                url.url,
                body=body,
                headers=_HEADERS | credentials,
                retries=False,
                redirect=False,
                preload_content=False,
            )
            yield response
        except exceptions.SSLError as error:
            hint = "for a private authority, name the file of its certificate in SSL_CERT_FILE"
            raise MirrorError(f"no secure connection: {error}", hint=hint) from None
        except (exceptions.HTTPError, OSError) as error:
            raise TransientError(_cause(error)) from None
        finally:
            if response:
                # A response that was read to its end has given its connection back already.
                response.close()
                response.release_conn()

    def _pools_for(self, origin: _Origin) -> urllib3.PoolManager:
        """Return the connection pools for a host.

        The proxy is chosen per host, since a redirect may lead to one that needs another, or none.
        """
        scheme, host, port = origin
        proxy = None if bypasses_proxy(host, port) else configured_proxy(scheme)
        if (scheme, proxy) not in self._pools:
            self._pools[scheme, proxy] = _new_pools(scheme, proxy, self.timeout)
        return self._pools[scheme, proxy]


def _new_pools(scheme: str, proxy: str | None, timeout: float) -> urllib3.PoolManager:
    options: dict[str, Any] = {"maxsize": limits.TRANSFERS_AT_ONCE, "timeout": timeout}
    if scheme == "https":
        options["ssl_context"] = _tls_context()
    if proxy is None:
        pools = urllib3.PoolManager(**options)
    else:
        try:
            headers = urllib3.make_headers(proxy_basic_auth=_login(parse_url(proxy)))
            pools = urllib3.ProxyManager(proxy, proxy_headers=headers, **options)
        except exceptions.HTTPError:
            raise InputError(f"{scheme}_proxy must be an http:// or https:// URL") from None
    pools.pool_classes_by_scheme = {"http": _Pool, "https": _SecurePool}
    return pools


def _tls_context() -> ssl.SSLContext:
    """Return a TLS context that trusts the system's authorities and those in `CA_VARIABLES`."""
    context = urllib3.util.create_urllib3_context()
    context.load_default_certs()
    for name in filter(os.environ.get, CA_VARIABLES):
        path = os.environ[name]
        try:
            if os.path.isdir(path):
                context.load_verify_locations(capath=path)
            else:
                context.load_verify_locations(cafile=path)
        except OSError as error:
            raise InputError(f"{name}: cannot use {quoted(path)}: {error.strerror}") from None
    return context


def _origin_of(url: Url) -> _Origin:
    assert url.scheme is not None
    return url.scheme, url.host or "", url.port or DEFAULT_PORTS[url.scheme]


def _redirected(url: Url, location: str) -> Url:
    """Return where a redirect leads. Errors leave out the query, which may be a signature."""
    shown = quoted(location.partition("?")[0])
    try:
        target = parse_url(urllib.parse.urljoin(url.url, location))
    except ValueError:
        raise MirrorError(f"it redirects to {shown}, which is no valid URL") from None
    if not target.host or target.scheme not in DEFAULT_PORTS:
        raise MirrorError(f"it redirects to {shown}, which is no http:// or https:// URL")
    if (url.scheme, target.scheme) == ("https", "http"):
        raise MirrorError(f"it redirects from https to {shown}, which is not encrypted")
    return target._replace(auth=None, fragment=None)


def _refuse_page(beginning: bytes) -> None:
    """Raise `MissingError` if a response begins like an HTML page."""
    if _PAGE.match(beginning):
        raise MissingError(
            "the server answered 200 with a web page, and not with this file",
            hint="this host shows a page where a file is missing or a login is needed; "
            "give the address of the raw files, and check that all were uploaded",
        )


def _login(url: Url) -> str | None:
    """Return the URL's "user:password", if it has one."""
    return urllib.parse.unquote(url.auth) if url.auth else None


def _check_status(response: urllib3.BaseHTTPResponse, *, has_login: bool) -> None:
    """Raise the error that fits the response's status, unless that is 200."""
    answer = f"the server answered {response.status}"
    refused = "the server may have refused the password or token"
    if response.status in _MISSING_STATUSES:
        raise MissingError(answer, hint=refused if has_login and response.status == 403 else None)
    if response.status in _TRANSIENT_STATUSES:
        error = TransientError(answer)
        after = response.headers.get("Retry-After", "")
        error.pause = float(after) if after.isascii() and after.isdigit() else 0
        raise error
    if response.status == 401:
        hint = f"put user:password@ into the URL; or for https, set {TOKEN} to TOKEN@HOST"
        raise MirrorError(f"{answer}, and wants a login", hint=refused if has_login else hint)
    if response.status != 200:
        raise MirrorError(answer)


def _cause(error: BaseException) -> str:
    """Return the text of the innermost cause of an error."""
    while error.__cause__:
        error = error.__cause__
    return getattr(error, "strerror", None) or str(error)[:200]


class _PacedSocket(io.RawIOBase):
    """A socket's stream that fails if the response is too slow or too long.

    It sits below the HTTP parser, so that the limits cover headers and padding as well as the body.
    """

    def __init__(self, raw: Any, timeout: float) -> None:
        self._raw = raw
        self._pace = Pace(timeout)
        self._left = limits.PACK_BYTES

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
    """A response that reads through a `_PacedSocket`. The classes below make urllib3 use it."""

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
