"""A store's local settings: the address of its pages, and the places that it was written to."""

import os
import re
import shlex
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


def remember_outlet(folder: Folder, command: str, destination: str) -> None:
    """`command` is `publish` or `site`. A store that cannot be written to does without."""
    line = os.fsencode(shlex.join(["kistore", command, destination]))
    path = folder.path / PUBLISHED_FOLDER / f"{sha256(line).hexdigest()[:32]}.command"
    with suppress(OSError):
        if not (path.exists() and path.read_bytes() == line):
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(line)


def outlet_commands(folder: Folder) -> list[str]:
    """Return the commands that bring each remembered mirror and site up to date."""
    with suppress(OSError):
        files = (folder.path / PUBLISHED_FOLDER).glob("*.command")
        return sorted(filter(None, (path.read_text("utf-8", "replace") for path in files)))
    return []
