"""From what a user types to a mirror."""

import os
import re
import urllib.parse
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


def without_password(address: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", address)


def open_mirror(given: Address, timeout: float) -> Mirror:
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
        return HttpMirror(address, timeout)
    return FolderMirror(address, timeout)


def open_source(given: Address, timeout: float) -> Mirror:
    mirror = open_mirror(given, timeout)
    if isinstance(mirror, FolderMirror) and not mirror.has(INDEX):
        for path in (Path(mirror.address), Path(mirror.address, DEFAULT_NAME)):
            if is_store(path):
                hint = f"publish it first: kistore --store {path} publish FOLDER"
                raise InputError(f"{path} is a store, and not a mirror", hint=hint)
        if not os.path.isdir(mirror.address):
            hint = "a mirror is a folder, or a URL with its http://, https:// or s3://"
            raise MirrorError(f"there is no folder {mirror.name}", hint=hint)
    return mirror


def open_destination(given: Address, timeout: float) -> Destination:
    mirror = open_mirror(given, timeout)
    if not isinstance(mirror, Destination):
        hint = "publish to the folder or bucket that the server serves"
        raise InputError(f"{mirror.name} can only be read", hint=hint)
    if isinstance(mirror, FolderMirror) and is_store(Path(mirror.address)):
        raise InputError(f"{mirror.name} is a store", hint="publish to a folder of its own")
    return mirror
