"""Helpers for files that users name: opening them safely, decoding them, and spotting a store."""

import errno
import io
import json
import os
from collections.abc import Callable
from typing import TypeVar

from . import limits
from .errors import InputError

T = TypeVar("T")

# All that kistore keeps in a store's folder.
STORE_CONTENTS = (
    *("format", "data.mdb", "lock.mdb", "write.lock", "trust", "sources.json", "base-url"),
    *("chunks", "pending-chunks", "staging", "staging.lock", "evidence", "boards", "published"),
    "witnesses",
)


def open_input(path: str | os.PathLike[str]) -> io.BufferedReader:
    """Open a file for reading, unless it is LMDB's lock file. Raises OSError, as `open` does.

    Closing a lock file drops every lock that the process has on it. Other processes would then
    assume that its readers are dead, and write over the pages that they are reading.
    """
    real = os.path.realpath(path) if os.path.islink(path) else os.fspath(path)
    folder, name = os.path.split(real)
    if name.lower() == "lock.mdb" and os.path.exists(os.path.join(folder, "data.mdb")):
        reason = "it is a database's lock file, and opening it would drop that database's locks"
        raise OSError(errno.EPERM, reason, os.fspath(path))
    return open(path, "rb")


def holds_store(folder: str | os.PathLike[str]) -> bool:
    """Whether a folder has a store's format file and data file."""
    return all(os.path.isfile(os.path.join(folder, name)) for name in ("format", "data.mdb"))


def decode_text_file(file_content: bytes) -> str:
    """Decode a small text file as editors and shells save it: UTF-8 or UTF-16, with any BOM."""
    return file_content.decode(json.detect_encoding(file_content), "replace")


def parse_file(path: str | os.PathLike[str], parse: Callable[[str], T]) -> T:
    """Read and parse a policy file that a user names. An error names the file."""
    try:
        with open_input(path) as stream:
            content = stream.read(limits.POLICY_FILE_BYTES + 1)
        if len(content) > limits.POLICY_FILE_BYTES:
            raise InputError(f"a policy may be at most {limits.in_mib(limits.POLICY_FILE_BYTES)}")
        return parse(decode_text_file(content))
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}").at(file=os.fspath(path)) from None
    except InputError as error:
        raise error.at(file=os.fspath(path)) from None
