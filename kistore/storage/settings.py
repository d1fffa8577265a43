"""A store's local settings: the address of its pages, and the mirrors that it was published to."""

import os
import re
from contextlib import suppress
from hashlib import sha256

from ..errors import InputError, quoted
from ..input_files import decode_text_file
from .files import as_store_error, write_durably
from .folder import BASE_URL_FILE, PUBLISHED_FOLDER, Folder

_URL = re.compile(r"https?://[A-Za-z0-9.\[\]:-]+(?:/[A-Za-z0-9._~%/+=,-]*)?")


def base_url(folder: Folder) -> str | None:
    """Return the address under which the store's pages are published, or None if unset."""
    path = folder.path / BASE_URL_FILE
    with as_store_error("read the base URL"):
        text = decode_text_file(path.read_bytes()).strip() if path.exists() else ""
    try:
        return _checked_url(text)
    except InputError as error:
        raise error.at(file=str(path)) from None


def set_base_url(folder: Folder, url: str) -> None:
    """Save the address of the store's pages. Empty text unsets it."""
    line = f"{_checked_url(url.strip()) or ''}\n"
    with folder.writing():
        write_durably(folder.path / BASE_URL_FILE, line.encode())


def remember_published(folder: Folder, mirror: str) -> None:
    """Note a mirror's address for the advice after `redact`, unless the store is read-only."""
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


def _checked_url(url: str) -> str | None:
    """Return a base URL without its final slash, or None if it is empty. Raises if invalid."""
    if url and not _URL.fullmatch(url):
        hint = "write one such as https://example.org/results, with no query"
        raise InputError(f"{quoted(url)} is not a base URL", hint=hint)
    return url.rstrip("/") or None
