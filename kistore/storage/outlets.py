"""Remembers the mirrors and sites that a store was written to, for the advice after `redact`."""

import os
import shlex
from contextlib import suppress
from hashlib import sha256

from .folder import PUBLISHED_FOLDER, Folder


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
