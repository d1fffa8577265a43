"""A store's local settings: the address of its pages, and the mirrors that it was published to."""

import os
import re
from contextlib import suppress
from hashlib import sha256

from ..errors import InputError, quoted
from ..input_files import decode_saved
from .files import explained, write_durably
from .folder import BASE_URL_FILE, PUBLISHED_FOLDER, Folder

_URL = re.compile(r"https?://[A-Za-z0-9.\[\]:-]+(?:/[A-Za-z0-9._~%/+=,-]*)?")


def base_url(folder: Folder) -> str | None:
    path = folder.path / BASE_URL_FILE
    with explained("read the base URL"):
        text = decode_saved(path.read_bytes()).strip() if path.exists() else ""
    try:
        return _checked(text)
    except InputError as error:
        raise error.at(file=str(path)) from None


def set_base_url(folder: Folder, url: str) -> None:
    line = f"{_checked(url.strip()) or ''}\n"
    with folder.writing():
        write_durably(folder.path / BASE_URL_FILE, line.encode())


def run_path(digest: str) -> str:
    """Of a run's page, below the base URL."""
    return f"run/{digest.removeprefix('sha256:')}/"


def _checked(url: str) -> str | None:
    if url and not _URL.fullmatch(url):
        hint = "write one such as https://example.org/results, with no query"
        raise InputError(f"{quoted(url)} is not a base URL", hint=hint)
    return url.rstrip("/") or None


def remember_published(folder: Folder, mirror: str) -> None:
    """Note a mirror for the advice after `redact`. A store that is read-only does without."""
    name = os.fsencode(mirror)
    path = folder.path / PUBLISHED_FOLDER / f"{sha256(name).hexdigest()[:32]}.address"
    with suppress(OSError):
        if not (path.exists() and path.read_bytes() == name):
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(name)


def published_mirrors(folder: Folder) -> list[str]:
    """Return the mirrors that the store was published to."""
    with suppress(OSError):
        files = (folder.path / PUBLISHED_FOLDER).glob("*.address")
        return sorted(filter(None, (path.read_text("utf-8", "replace") for path in files)))
    return []
