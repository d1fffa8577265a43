"""From what a user types to a mirror."""

import os
import re
import urllib.parse
from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError, MirrorError, quoted
from ..late import IMPORTING
from ..storage.folder import DEFAULT_NAME, is_store
from .folders import FolderMirror
from .layout import INDEX
from .transport import Destination, Mirror

Address = str | os.PathLike[str]


def normal_address(given: Address) -> str:
    address = os.fspath(given)
    if not address.strip() or "\x00" in address:
        raise InputError(f"{quoted(address)} is not a folder or a URL")
    address = address.removesuffix(f"/{INDEX}")
    match = re.match(r"\s*([A-Za-z][A-Za-z0-9+.-]+)://(.*?)\s*\Z", address, re.S)
    if re.search("[\ud800-\udfff]", address):
        raise InputError("a mirror's address must be valid UTF-8")
    if match is None and re.match(r"(?i)(?:s3|https?):|[\w.-]+:[0-9]+(?:/|\Z)", address):
        hint = "a URL begins with http://, https:// or s3://; for a folder, put ./ in front"
        raise InputError(f"{quoted(address)} looks like a mistyped URL", hint=hint)
    if match is None:
        return os.path.abspath(os.path.expanduser(address))
    if (scheme := match[1].lower()) == "file":
        return os.path.abspath(urllib.parse.unquote(match[2].removeprefix("localhost")))
    if scheme not in ("http", "https", "s3"):
        hint = "give a folder, or an http://, https:// or s3:// URL"
        raise InputError(f"{scheme}:// is not a known kind of mirror", hint=hint)
    return f"{scheme}://{match[2].rstrip('/')}"


def is_zip_name(address: str) -> bool:
    return address.lower().endswith(".zip")


def without_password(address: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", address)


def is_one_host(addresses: Iterable[Address]) -> bool:
    """Whether those of the mirrors that are on the web all have one host and port."""
    urls = (re.match("https?://[^/]*", without_password(os.fspath(each))) for each in addresses)
    return len({url[0] for url in urls if url}) <= 1


def open_mirror(given: Address, timeout: float, *, is_only_host: bool = True) -> Mirror:
    """Open a folder or a URL. A zip file is opened one way to read, and another to write."""
    if not 0 < timeout <= 86400:
        raise InputError("the time-out must be above 0 seconds, and at most a day")
    address = normal_address(given)
    if address.startswith("s3://"):
        try:
            with IMPORTING:
                from .s3 import S3Mirror
        except ImportError:
            hint = "in a clone of its repository, run: pip install '.[s3]'"
            raise MirrorError("s3:// needs kistore's extra `s3`", hint=hint) from None
        return S3Mirror(address, timeout)
    if not address.startswith("/"):
        with IMPORTING:
            from .http import HttpMirror
        return HttpMirror(address, timeout, is_only_host=is_only_host)
    return FolderMirror(address, timeout)


def open_source(given: Address, timeout: float, *, is_only_host: bool = True) -> Mirror:
    mirror = open_mirror(given, timeout, is_only_host=is_only_host)
    if isinstance(mirror, FolderMirror) and os.path.isfile(mirror.address):
        with IMPORTING:
            from .archives import ZipMirror

        return ZipMirror(mirror.address, timeout)
    if isinstance(mirror, FolderMirror) and not mirror.has(INDEX):
        for path in (Path(mirror.address), Path(mirror.address, DEFAULT_NAME)):
            if is_store(path):
                hint = f"publish it first: kistore --store {path} publish FOLDER"
                raise InputError(f"{path} is a store, and not a mirror", hint=hint)
        if not os.path.isdir(mirror.address):
            hint = "a mirror is a folder, a zip file, or a URL with its http://, https:// or s3://"
            what = "file" if is_zip_name(mirror.address) else "folder"
            raise MirrorError(f"there is no {what} {mirror.name}", hint=hint)
    return mirror


def open_destination(given: Address, timeout: float) -> Destination:
    mirror = open_mirror(given, timeout)
    if not isinstance(mirror, Destination):
        hint = "publish to the folder or bucket that the server serves"
        raise InputError(f"{mirror.name} can only be read", hint=hint)
    if isinstance(mirror, FolderMirror) and is_store(Path(mirror.address)):
        raise InputError(f"{mirror.name} is a store", hint="publish to a folder of its own")
    is_local = isinstance(mirror, FolderMirror)
    if is_local and is_zip_name(mirror.address) and not os.path.isdir(mirror.address):
        with IMPORTING:
            from .archives import ZipDestination

        return ZipDestination(mirror.address, timeout)
    return mirror
