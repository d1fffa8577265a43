"""Reads the environment's settings for reaching a server: proxies, certificates and tokens."""

import ipaddress
import os
import re
import urllib.request

from ..errors import InputError

TOKEN = "KISTORE_TOKEN"
# OpenSSL and the S3 client both read SSL_CERT_FILE and SSL_CERT_DIR by themselves.
CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
DEFAULT_PORTS = {"http": 80, "https": 443}


def configured_proxy(scheme: str) -> str | None:
    """Return the URL of the proxy that the environment names for this scheme, if any."""
    proxy = urllib.request.getproxies().get(scheme)
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def bypasses_proxy(host: str, port: int) -> bool:
    """Whether NO_PROXY names the host, alone or with this port."""
    return any(map(urllib.request.proxy_bypass, (f"{host}:{port}", host.strip("[]"))))


def token_for(scheme: str, host: str, port: int, *, is_only_host: bool) -> str | None:
    """Return the bearer token for a mirror. KISTORE_TOKEN lists them as TOKEN@HOST[:PORT].

    Mirrors are not trusted, so a token without a host is used only by a command that asks one host,
    and none is sent unencrypted beyond this machine.
    """
    tokens = {}
    for item in os.environ.get(TOKEN, "").replace(",", " ").split():
        token, _, where = item.partition("@")
        if not re.fullmatch("[!-~]+", token) or "/" in where:
            raise InputError(f"{TOKEN} must be TOKEN, or a list of TOKEN@HOST[:PORT]")
        tokens[where.lower()] = token
    is_proxied = configured_proxy(scheme) and not bypasses_proxy(host, port)
    if scheme != "https" and (is_proxied or not _is_loopback(host)):
        return None
    named = tokens.get(f"{host}:{port}") or tokens.get(host)
    return named or (tokens.get("") if is_only_host else None)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
