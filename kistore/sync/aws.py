"""The S3 client's settings, from the AWS_* variables and from a named profile.

With credentials that are absent or incomplete, the client would ask the machine's metadata service.
It may do so only where the user has set AWS_SKIP_SIGNATURE=false.
"""

import os
import re
import urllib.parse
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError, MirrorError, quoted
from ..late import IMPORTING
from .network import DEFAULT_PORTS, bypasses_proxy, configured_proxy

# The client's sources of credentials, in its order. Each needs all of its variables.
_SOURCES = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_EXPORT = "`aws configure export-credentials --format env` prints keys that work in its place"
# botocore renews credentials at least ten minutes before they end.
_ASK_AGAIN = timedelta(minutes=8)


class Settings(NamedTuple):
    """The arguments of `S3Store` of the same names."""

    config: Any
    client_options: Any
    credential_provider: Callable[[], Any] | None = None


def s3_settings() -> Settings:
    _check_characters()
    settings, environ = Settings({}, {}), os.environ
    profile = environ.get("AWS_PROFILE")
    if not (_is_true(environ.get("AWS_SKIP_SIGNATURE")) or any(map(_is_complete, _SOURCES))):
        if profile:
            settings = _from_profile(profile)
        else:
            _refuse_incomplete_source()
            if not environ.get("AWS_SKIP_SIGNATURE"):
                settings.config["skip_signature"] = True
    where = next(filter(environ.get, _ENDPOINTS), None)
    if endpoint := environ[where] if where else settings.config.get("endpoint"):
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
    for first, *rest in _SOURCES:
        if os.environ.get(first):
            raise InputError(f"{first} is set, but {rest[0]} is not", hint=f"set both; {_EXPORT}")


def _from_profile(name: str) -> Settings:
    """Read a profile as the AWS command line does: keys, a role, a process or single sign-on."""
    try:
        with IMPORTING:
            from botocore import exceptions, session
    except ImportError:
        hint = f"in a clone of kistore's repository, run: pip install '.[s3]'; or {_EXPORT}"
        raise MirrorError("AWS_PROFILE needs the package botocore", hint=hint) from None

    def provide() -> dict[str, Any]:
        keys = credentials.get_frozen_credentials()
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + _ASK_AGAIN,
        }

    try:
        profile = session.Session(profile=name)
        profile.get_component("credential_provider").remove("iam-role")
        if (credentials := profile.get_credentials()) is None:
            raise exceptions.NoCredentialsError
        provide()
        client = profile.create_client("s3").meta
    except (exceptions.BotoCoreError, exceptions.ClientError, OSError, ValueError) as error:
        hint = "mend the profile, or renew its session with `aws sso login`"
        raise MirrorError(f"AWS_PROFILE {quoted(name)}: {error}", hint=hint) from None
    settings = Settings({}, {}, provide)
    if not os.environ.get("AWS_REGION") and (region := profile.get_config_variable("region")):
        settings.config["region"] = region
    is_own_server = not client.endpoint_url.endswith(".amazonaws.com")
    if is_own_server and not any(map(os.environ.get, _ENDPOINTS)):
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
    """The client reads the proxy variables itself, but knows no ports in NO_PROXY."""
    url = urllib.parse.urlsplit(endpoint)
    proxy, host = configured_proxy(url.scheme), url.hostname or ""
    if proxy and bypasses_proxy(host, url.port or DEFAULT_PORTS[url.scheme]):
        return {"proxy_url": proxy, "proxy_excludes": host}
    return {}


def _check_characters() -> None:
    """The client would panic on these, and not raise."""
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
