"""A mirror in an S3-compatible bucket, configured by the usual AWS_* variables."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar

from obstore import exceptions
from obstore.store import S3Store

from .. import limits
from ..errors import InputError, MirrorError
from .aws import s3_settings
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

# An empty file, which shows whether the server refuses a write whose condition fails.
_PROBE = ".kistore-probe"
_CHECK = "check the credentials, AWS_REGION and AWS_ENDPOINT_URL"
_UNSIGNED = "no credentials were given: set AWS_PROFILE, or the keys in AWS_ACCESS_KEY_ID and so on"
_TO_READ = (
    "reading needs s3:GetObject; and without s3:ListBucket, S3 also refuses a file that is "
    "merely absent"
)
_BAD_CREDENTIALS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")
_WRONG_REGION = re.compile(
    "redirect without LOCATION|PermanentRedirect|IllegalLocationConstraint|InvalidRegion"
    "|AuthorizationHeaderMalformed"
)


class _DeniedError(MirrorError):
    """The credentials are good, but do not allow this request."""


class S3Mirror(Destination):
    def __init__(self, address: str, timeout: float) -> None:
        super().__init__(address, address, timeout)
        bucket, _, prefix = address[len("s3://") :].partition("/")
        if not re.fullmatch(r"[A-Za-z0-9._-]+", bucket):
            raise InputError("expected s3://BUCKET or s3://BUCKET/PREFIX", hint=_CHECK)
        settings = s3_settings()
        self._is_unsigned = "skip_signature" in settings.config
        self._is_conditional: bool | None = None
        longest = timeout + limits.OBJECT_BYTES / limits.FETCH_BYTES_PER_SECOND
        try:
            self._bucket = S3Store(
                bucket,
                prefix=prefix or None,
                config=settings.config,
                credential_provider=settings.credential_provider,
                client_options=settings.client_options
                | {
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
        try:
            with self._translated(_TO_READ):
                yield self._reader(self._bucket.get(path))
        except _DeniedError as error:
            # A reader that may not list the bucket gets this answer for a file that is absent.
            raise MissingError(error.reason, hint=error.hint) from None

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
            return self._call(path, get, _TO_READ)
        return None

    def has(self, path: str) -> bool:
        with suppress(MissingError):
            return bool(self._call(path, lambda: self._bucket.head(path), _TO_READ))
        return False

    def has_conditional_writes(self) -> bool:
        if self._is_conditional is None:
            ignores_existing = self._write(_PROBE, b"", None) and self._write(_PROBE, b"", None)
            stale = Version(b"", f'"{"0" * 32}"')
            self._is_conditional = not (ignores_existing or self._write(_PROBE, b"", stale))
        return self._is_conditional

    def put(self, path: str, data: bytes, *, replacing: Version | None) -> bool:
        """A write that landed, but whose answer was lost, gives False: the caller reads it back."""
        if not self.has_conditional_writes():
            # The check is then a step of its own, and a rival can come between the two.
            found = self.version(path, limits.PACK_BYTES) if replacing else self.has(path) or None
            if found != replacing:
                return False
        return self._write(path, data, replacing)

    def _write(self, path: str, data: bytes, replacing: Version | None) -> bool:
        mode: Any = {"e_tag": replacing.tag} if replacing else "create"

        def write() -> bool:
            try:
                attributes = headers_for(path)
                self._bucket.put(path, data, mode=mode, attributes=attributes, use_multipart=False)
            except (exceptions.AlreadyExistsError, exceptions.PreconditionError) as error:
                # The client gives one error for 412, which means that the condition failed, and
                # for 409, which means that another request was under way and nothing was decided.
                if _status(error) == 409:
                    raise PassingError(_cause(error)) from None
                return False
            return True

        return self._call(path, write, "publishing needs s3:PutObject")

    def paths_below(self, folder: str) -> Iterator[str]:
        def listing() -> list[str]:
            return [each["path"] for page in self._bucket.list(folder) for each in page]

        return iter(self._call(folder, listing, "publishing needs s3:ListBucket"))

    def delete(self, paths: list[str]) -> None:
        if paths:
            needs = "erasing needs s3:DeleteObject"
            self._call(paths[0], lambda: self._bucket.delete(paths), needs)

    def _call(self, path: str, request: Callable[[], T], needs: str) -> T:
        def attempt() -> T:
            with self._translated(needs):
                return request()

        try:
            return retrying(attempt)
        except MirrorError as error:
            error.reason = f"{self.name}/{path}: {error.reason}"
            raise

    @contextmanager
    def _translated(self, needs: str) -> Iterator[None]:
        """`needs` says which permission the request takes."""
        try:
            yield
        except (FileNotFoundError, exceptions.NotFoundError) as error:
            if "NoSuchBucket" in str(error):
                raise MirrorError("there is no such bucket", hint=_CHECK) from None
            raise MissingError("there is no such file") from None
        except (exceptions.BaseError, OSError) as error:
            raise _named(error, f"{_UNSIGNED}; {needs}" if self._is_unsigned else needs) from None


def _named(error: Exception, needs: str) -> MirrorError:
    """Return the library's error for one of the client's, which says most only in its text."""
    text, status, cause = str(error), _status(error), _cause(error)
    if _WRONG_REGION.search(text):
        region = re.search(r"<Region>([\w-]+)</Region>", text)
        hint = f"set AWS_REGION={region[1]}" if region else "set AWS_REGION to the bucket's"
        return MirrorError("the bucket is in another region than the one asked", hint=hint)
    if status == 401 or any(code in text for code in _BAD_CREDENTIALS):
        hint = "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or renew them"
        return MirrorError(f"access was refused: {cause}", hint=hint)
    if status == 403:
        return _DeniedError(f"access was refused: {cause}", hint=needs)
    if status == 501:
        hint = "publishing needs conditional writes; or publish to a folder, and upload that"
        return MirrorError(f"the server lacks a feature: {cause}", hint=hint)
    if found := re.search(r"InvalidCertificate\(\s*(\w+)", text):
        hint = "for a private authority, name the file of its certificate in AWS_CA_BUNDLE"
        return MirrorError(f"the server's certificate is not trusted ({found[1]})", hint=hint)
    return PassingError(cause, hint=_CHECK)


def _status(error: Exception) -> int | None:
    match = re.search("status code: ([0-9]{3})", str(error))
    return int(match[1]) if match else None


def _cause(error: Exception) -> str:
    message = re.search(r"<Message>(.*?)</Message>", str(error))
    return (message[1] if message else str(error).partition("\n")[0])[:300]
