"""A mirror in an S3-compatible bucket, configured by the usual AWS_* variables.

With credentials that are absent or incomplete, the client would ask the machine's metadata service.
It may do so only where the user has set AWS_SKIP_SIGNATURE=false.
"""

import os
import re
import urllib.parse
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from obstore import exceptions
from obstore.store import S3Store

from .. import limits
from ..errors import InputError, MirrorError, quoted
from ..late import is_installed, lazy_module
from ..phrases import how_to_install
from .layout import Read, headers_for
from .network import DEFAULT_PORTS, bypasses_proxy, configured_proxy
from .transport import (
    PIECE_BYTES,
    Destination,
    MissingError,
    Pace,
    TransientError,
    Version,
    bounded,
    read_all,
    retrying,
)

if TYPE_CHECKING:
    from botocore import exceptions as botocore_errors
    from botocore import session as botocore_session
else:
    botocore_errors = lazy_module("botocore.exceptions")
    botocore_session = lazy_module("botocore.session")


T = TypeVar("T")

# The sources of credentials, in the order that the client tries them. Each needs all its variables.
_CREDENTIAL_SOURCES = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_EXPORT_HINT = "`aws configure export-credentials --format env` prints keys that work in its place"
# botocore renews credentials at least ten minutes before they end.
_REFRESH_AFTER = timedelta(minutes=8)

# An empty file, which shows whether the server refuses a write whose condition fails.
_PROBE = ".kistore-probe"
_CHECK_HINT = "check the credentials, AWS_REGION and AWS_ENDPOINT_URL"
_UNSIGNED_HINT = (
    "no credentials were given: set AWS_PROFILE, or the keys in AWS_ACCESS_KEY_ID and so on"
)
_READ_HINT = (
    "reading needs s3:GetObject; and without s3:ListBucket, S3 also refuses a file that is "
    "merely absent"
)
_BAD_CREDENTIALS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")
_WRONG_REGION = re.compile(
    "redirect without LOCATION|PermanentRedirect|IllegalLocationConstraint|InvalidRegion"
    "|AuthorizationHeaderMalformed"
)


class _ClientSettings(NamedTuple):
    """The keyword arguments for `S3Store` that come from the environment."""

    config: Any
    client_options: Any
    credential_provider: Callable[[], Any] | None = None


class _DeniedError(MirrorError):
    """The credentials are good, but do not allow this request."""


class S3Mirror(Destination):
    """Reads and writes a mirror at `s3://BUCKET/PREFIX`."""

    def __init__(self, address: str, timeout: float) -> None:
        super().__init__(address, address, timeout)
        bucket, _, prefix = address[len("s3://") :].partition("/")
        if not re.fullmatch(r"[A-Za-z0-9._-]+", bucket):
            raise InputError("expected s3://BUCKET or s3://BUCKET/PREFIX", hint=_CHECK_HINT)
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
            raise InputError(f"{address}: {_cause(error)}", hint=_CHECK_HINT) from None

    @contextmanager
    def _open(self, path: str) -> Iterator[Read]:
        try:
            with self._translated(_READ_HINT):
                yield self._reader(self._bucket.get(path))
        except _DeniedError as error:
            # A reader that may not list the bucket gets this answer for a file that is absent.
            raise MissingError(error.reason, hint=error.hint) from None

    def _reader(self, result: Any) -> Read:
        pieces = iter(result.stream(PIECE_BYTES))
        pace = Pace(self.timeout)

        def read() -> bytes:
            piece = bytes(next(pieces, b""))
            pace.note(len(piece))
            return piece

        return read

    def version(self, path: str, limit: int) -> Version | None:
        def get() -> Version:
            result = self._bucket.get(path)
            tag = result.meta["e_tag"] or ""
            return Version(read_all(bounded(self._reader(result), limit)), tag)

        with suppress(MissingError):
            return self._call(path, get, _READ_HINT)
        return None

    def has(self, path: str) -> bool:
        with suppress(MissingError):
            return bool(self._call(path, lambda: self._bucket.head(path), _READ_HINT))
        return False

    def has_conditional_writes(self) -> bool:
        if self._is_conditional is None:
            ignores_existing = self._write(_PROBE, b"", None) and self._write(_PROBE, b"", None)
            stale = Version(b"", f'"{"0" * 32}"')
            self._is_conditional = not (ignores_existing or self._write(_PROBE, b"", stale))
        return self._is_conditional

    def put(self, path: str, data: bytes, *, replacing: Version | None) -> bool:
        """Write a file if it is still `replacing`, and return whether it was written.

        A write that succeeded but whose answer was lost returns False, so the caller reads it back.
        """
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
                    raise TransientError(_cause(error)) from None
                return False
            return True

        return self._call(path, write, "publishing needs s3:PutObject")

    def paths_below(self, folder: str) -> Iterator[str]:
        def listing() -> list[str]:
            return [each["path"] for page in self._bucket.list(folder) for each in page]

        return iter(self._call(folder, listing, "publishing needs s3:ListBucket"))

    def delete(self, paths: list[str]) -> None:
        if paths:
            permission_hint = "erasing needs s3:DeleteObject"
            self._call(paths[0], lambda: self._bucket.delete(paths), permission_hint)

    def _call(self, path: str, request: Callable[[], T], permission_hint: str) -> T:
        """Make a request with retries, and name the path in any error."""

        def attempt() -> T:
            with self._translated(permission_hint):
                return request()

        try:
            return retrying(attempt)
        except MirrorError as error:
            error.reason = f"{self.name}/{path}: {error.reason}"
            raise

    @contextmanager
    def _translated(self, permission_hint: str) -> Iterator[None]:
        """Turn the client's errors into the library's.

        `permission_hint` says which permission the request needs, in case it is refused.
        """
        try:
            yield
        except (FileNotFoundError, exceptions.NotFoundError) as error:
            if "NoSuchBucket" in str(error):
                raise MirrorError("there is no such bucket", hint=_CHECK_HINT) from None
            raise MissingError("there is no such file") from None
        except (exceptions.BaseError, OSError) as error:
            raise _mirror_error(
                error,
                f"{_UNSIGNED_HINT}; {permission_hint}" if self._is_unsigned else permission_hint,
            ) from None


def s3_settings() -> _ClientSettings:
    """Return the client's settings, from the AWS_* variables and the profile that they name."""
    _check_characters()
    environ = os.environ
    settings = _ClientSettings({}, {})
    profile = environ.get("AWS_PROFILE")
    needs_keys = not (
        _is_true(environ.get("AWS_SKIP_SIGNATURE")) or any(map(_is_complete, _CREDENTIAL_SOURCES))
    )
    if profile:
        # A profile's endpoint applies even if the keys come from elsewhere. Otherwise those keys
        # would be sent to Amazon.
        settings = _from_profile(profile, needs_keys=needs_keys)
    elif needs_keys:
        _refuse_incomplete_source()
        if not environ.get("AWS_SKIP_SIGNATURE"):
            settings.config["skip_signature"] = True
    where = next(filter(environ.get, _ENDPOINT_VARIABLES), None)
    endpoint = environ[where] if where else settings.config.get("endpoint")
    if endpoint:
        _check_endpoint(endpoint, where or f"the endpoint of the profile {quoted(str(profile))}")
        settings.client_options["allow_http"] = endpoint.startswith("http://")
        settings.client_options.update(_proxy_options(endpoint))
    if bundle := environ.get("AWS_CA_BUNDLE"):
        settings.client_options["root_certificate"] = _certificates(bundle, "AWS_CA_BUNDLE")
    return settings


def _is_true(value: str | None) -> bool:
    return (value or "").lower() in ("1", "true", "on", "yes", "y")


def _is_complete(source: tuple[str, ...]) -> bool:
    return all(map(os.environ.get, source))


def _refuse_incomplete_source() -> None:
    """Raise if a source of credentials has only the first of its variables set."""
    for first, *rest in _CREDENTIAL_SOURCES:
        if os.environ.get(first):
            raise InputError(
                f"{first} is set, but {rest[0]} is not", hint=f"set both; {_EXPORT_HINT}"
            )


def _from_profile(name: str, *, needs_keys: bool) -> _ClientSettings:
    """Read a profile as the AWS command line does: keys, a role, a process or single sign-on."""
    if not is_installed("botocore"):
        if not needs_keys:
            return _ClientSettings({}, {})
        raise MirrorError("AWS_PROFILE needs kistore's extra `s3`", hint=how_to_install("s3"))

    def provide() -> dict[str, Any]:
        if (credentials := profile.get_credentials()) is None:
            raise botocore_errors.NoCredentialsError
        keys = credentials.get_frozen_credentials()
        if not re.fullmatch("[!-~]*", f"{keys.access_key}{keys.secret_key}{keys.token}"):
            raise ValueError("its keys have white space or another stray character in them")
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + _REFRESH_AFTER,
        }

    try:
        profile = botocore_session.Session(profile=name)
        if not (needs_keys or name in profile.available_profiles):
            return _ClientSettings({}, {})
        profile.get_component("credential_provider").remove("iam-role")
        if needs_keys:
            provide()
        # This client only resolves the endpoint. The dummy keys stop it from looking for real ones.
        client = profile.create_client("s3", aws_access_key_id="-", aws_secret_access_key="-").meta
    except Exception as error:
        # A profile can run any program, and botocore passes on whatever its output causes.
        hint = "mend the profile, or renew its session with `aws sso login`"
        raise MirrorError(f"AWS_PROFILE {quoted(name)}: {error}", hint=hint) from None
    settings = _ClientSettings({}, {}, provide if needs_keys else None)
    if not os.environ.get("AWS_REGION") and (region := profile.get_config_variable("region")):
        settings.config["region"] = region
    is_own_server = not client.endpoint_url.endswith(".amazonaws.com")
    if is_own_server and not any(map(os.environ.get, _ENDPOINT_VARIABLES)):
        settings.config["endpoint"] = client.endpoint_url
    if bundle := profile.get_scoped_config().get("ca_bundle"):
        settings.client_options["root_certificate"] = _certificates(bundle, "ca_bundle")
    return settings


def _certificates(path: str, setting: str) -> bytes:
    try:
        data = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"{setting}: cannot read {quoted(path)}: {error.strerror}") from None
    if b"-----BEGIN CERTIFICATE-----" not in data:
        raise InputError(f"{setting}: {quoted(path)} holds no certificate in PEM form")
    return data


def _proxy_options(endpoint: str) -> dict[str, str]:
    """Return the options that exempt the endpoint from a proxy, if NO_PROXY names it.

    The client reads the proxy variables itself, but does not understand ports in NO_PROXY.
    """
    url = urllib.parse.urlsplit(endpoint)
    proxy, host = configured_proxy(url.scheme), url.hostname or ""
    if proxy and bypasses_proxy(host, url.port or DEFAULT_PORTS[url.scheme]):
        return {"proxy_url": proxy, "proxy_excludes": host}
    return {}


def _check_characters() -> None:
    """Raise if a key or a region has a stray character, on which the client would panic."""
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "REGION", "DEFAULT_REGION"):
        form = r"[\w-]*" if name.endswith("REGION") else r"[!-~]*"
        if not re.fullmatch(form, os.environ.get(f"AWS_{name}", ""), re.ASCII):
            raise InputError(f"AWS_{name} has white space or another stray character in it")


def _check_endpoint(endpoint: str, setting: str) -> None:
    match = re.fullmatch(
        r"https?://(?:[\w.-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?(?:/[\w./-]*)?", endpoint, re.ASCII
    )
    if match is None or int(match[1] or 0) > 65535:
        raise InputError(f"{setting} must be an http:// or https:// URL")


def _mirror_error(error: Exception, permission_hint: str) -> MirrorError:
    """Return the library's error for one of the client's, whose details are only in its text."""
    text, status, cause = str(error), _status(error), _cause(error)
    if _WRONG_REGION.search(text):
        region = re.search(r"<Region>([\w-]+)</Region>", text)
        hint = f"set AWS_REGION={region[1]}" if region else "set AWS_REGION to the bucket's"
        return MirrorError("the bucket is in another region than the one asked", hint=hint)
    if status == 401 or any(code in text for code in _BAD_CREDENTIALS):
        hint = "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or renew them"
        return MirrorError(f"access was refused: {cause}", hint=hint)
    if status == 403:
        return _DeniedError(f"access was refused: {cause}", hint=permission_hint)
    if status == 501:
        hint = "publishing needs conditional writes; or publish to a folder, and upload that"
        return MirrorError(f"the server lacks a feature: {cause}", hint=hint)
    if found := re.search(r"InvalidCertificate\(\s*(\w+)", text):
        hint = "for a private authority, name the file of its certificate in AWS_CA_BUNDLE"
        return MirrorError(f"the server's certificate is not trusted ({found[1]})", hint=hint)
    return TransientError(cause, hint=_CHECK_HINT)


def _status(error: Exception) -> int | None:
    match = re.search("status code: ([0-9]{3})", str(error))
    return int(match[1]) if match else None


def _cause(error: Exception) -> str:
    message = re.search(r"<Message>(.*?)</Message>", str(error))
    return (message[1] if message else str(error).partition("\n")[0])[:300]
