"""A mirror in an S3-compatible bucket, configured by the usual AWS_* variables."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar

from obstore import exceptions
from obstore.store import S3Store

from .. import limits
from ..errors import InputError, MirrorError
from .layout import Read, headers_for
from .transport import (
    PIECE_BYTES,
    Destination,
    MissingError,
    Pace,
    PassingError,
    Version,
    bounded,
    read_all,
    retrying,
)

T = TypeVar("T")

# Without any of these, the client would go and ask the machine's metadata service.
_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
)
_CHECK = "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL"


class S3Mirror(Destination):
    def __init__(self, address: str, timeout: float) -> None:
        super().__init__(address, address, timeout)
        bucket, _, prefix = address[len("s3://") :].partition("/")
        if not re.fullmatch(r"[A-Za-z0-9._-]+", bucket):
            raise InputError("expected s3://BUCKET or s3://BUCKET/PREFIX", hint=_CHECK)
        config: Any = {} if any(map(os.environ.get, _CREDENTIALS)) else {"skip_signature": True}
        endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT") or ""
        _check_settings(endpoint)
        longest = timeout + limits.OBJECT_BYTES / limits.FETCH_BYTES_PER_SECOND
        try:
            self._bucket = S3Store(
                bucket,
                prefix=prefix or None,
                config=config,
                client_options={
                    "allow_http": endpoint.startswith("http://"),
                    "connect_timeout": timedelta(seconds=timeout),
                    "read_timeout": timedelta(seconds=timeout),
                    "timeout": timedelta(seconds=longest),
                    # Some servers reset the connection on which they refused a conditional write.
                    "pool_max_idle_per_host": "0",
                },
                retry_config={"max_retries": 0},
            )
        except (exceptions.BaseError, ValueError) as error:
            raise InputError(f"{address}: {_cause(error)}", hint=_CHECK) from None

    @contextmanager
    def _open(self, path: str) -> Iterator[Read]:
        with _translated():
            yield self._reader(self._bucket.get(path))

    def _reader(self, result: Any) -> Read:
        pieces, pace = iter(result.stream(PIECE_BYTES)), Pace(self.timeout)

        def read() -> bytes:
            pace.note(len(piece := bytes(next(pieces, b""))))
            return piece

        return read

    def version(self, path: str, limit: int) -> Version | None:
        def get() -> Version:
            result = self._bucket.get(path)
            tag = result.meta["e_tag"] or ""
            return Version(read_all(bounded(self._reader(result), limit)), tag)

        with suppress(MissingError):
            return self._call(path, get)
        return None

    def has(self, path: str) -> bool:
        with suppress(MissingError):
            return bool(self._call(path, lambda: self._bucket.head(path)))
        return False

    def put(self, path: str, data: bytes, *, replacing: Version | None) -> bool:
        """A write that landed, but whose answer was lost, gives False: the caller reads it back."""
        mode: Any = {"e_tag": replacing.tag} if replacing else "create"

        def write() -> bool:
            with suppress(exceptions.AlreadyExistsError, exceptions.PreconditionError):
                attributes = headers_for(path)
                self._bucket.put(path, data, mode=mode, attributes=attributes, use_multipart=False)
                return True
            return False

        return self._call(path, write)

    def paths_below(self, folder: str) -> Iterator[str]:
        def listing() -> list[str]:
            return [each["path"] for page in self._bucket.list(folder) for each in page]

        return iter(self._call(folder, listing))

    def delete(self, paths: list[str]) -> None:
        if paths:
            self._call(paths[0], lambda: self._bucket.delete(paths))

    def _call(self, path: str, request: Callable[[], T]) -> T:
        def attempt() -> T:
            with _translated():
                return request()

        try:
            return retrying(attempt)
        except MirrorError as error:
            error.reason = f"{self.name}/{path}: {error.reason}"
            raise


def _check_settings(endpoint: str) -> None:
    """The client would panic on these, and not raise."""
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "REGION", "DEFAULT_REGION"):
        form = r"[\w-]*" if name.endswith("REGION") else r"[!-~]*"
        if not re.fullmatch(form, os.environ.get(f"AWS_{name}", ""), re.ASCII):
            raise InputError(f"AWS_{name} has white space or another stray character in it")
    match = re.fullmatch(
        r"https?://(?:[\w.-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?(?:/[\w./-]*)?", endpoint, re.ASCII
    )
    if endpoint and (match is None or int(match[1] or 0) > 65535):
        raise InputError("AWS_ENDPOINT_URL must be an http:// or https:// URL")


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, exceptions.NotFoundError) as error:
        if "NoSuchBucket" in str(error):
            raise MirrorError("there is no such bucket", hint=_CHECK) from None
        raise MissingError("there is no such file") from None
    except (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError) as error:
        raise MirrorError(f"access was refused: {_cause(error)}", hint=_CHECK) from None
    except (exceptions.BaseError, OSError) as error:
        raise PassingError(_cause(error), hint=_CHECK) from None


def _cause(error: Exception) -> str:
    message = re.search(r"<Message>(.*?)</Message>", str(error))
    return (message[1] if message else str(error).partition("\n")[0])[:300]
