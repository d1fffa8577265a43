"""What all mirrors have in common: bounded reads, retries, and conditional writes."""

import itertools
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, TypeVar

from .. import limits
from ..errors import MirrorError, VerificationError
from .layout import Read

S = TypeVar("S")
T = TypeVar("T")

PIECE_BYTES = 256 * 1024
_LONGEST_PAUSE_SECONDS = 30.0


class MissingError(MirrorError):
    """The mirror has no such file."""


class TransientError(MirrorError):
    """Trying again may help, after `pause` seconds if the server named any."""

    pause = 0.0


class Mirror(ABC):
    """`address` opens it again. `name` is that without any password, for people."""

    # Whether the command that opened it asks no other host.
    is_only_host = True

    def __init__(self, address: str, name: str, timeout: float) -> None:
        self.address, self.name, self.timeout = address, name, timeout

    @abstractmethod
    def _open(self, path: str) -> AbstractContextManager[Read]: ...

    def fetch(self, path: str, limit: int, parse: Callable[[Read], T]) -> T:
        """What `parse` makes of a file. It may be called again, from the start."""

        def attempt() -> T:
            with self._open(path) as read:
                return parse(bounded(read, limit))

        try:
            return retrying(attempt)
        except (MirrorError, VerificationError) as error:
            error.reason = f"{self.name}/{path}: {error.reason}"
            raise

    def read(self, path: str, limit: int) -> bytes:
        return self.fetch(path, limit, read_all)


class Version(NamedTuple):
    """A file's content, and whatever the destination needs to tell that it is still that."""

    data: bytes
    tag: str = ""


class Destination(Mirror):
    # Whether `paths_below` costs so little that no shortcut should stand in for it.
    lists_cheaply = False

    def has_conditional_writes(self) -> bool:
        """Whether the check and the write of `put` are one step. Asking may write a probe."""
        return True

    def prepare(self, logs: list[str]) -> list[str]:
        """Write what the host needs beside the folders of these logs. Returns notices."""
        return []

    def finish(self) -> None:
        """Make all that was written visible and durable, where `put` has not."""

    @abstractmethod
    def version(self, path: str, limit: int) -> Version | None: ...

    @abstractmethod
    def put(self, path: str, data: bytes, *, replacing: Version | None) -> bool:
        """Write atomically and durably, if the file is still `replacing`; None means absent."""

    @abstractmethod
    def has(self, path: str) -> bool: ...

    @abstractmethod
    def paths_below(self, folder: str) -> Iterator[str]: ...

    @abstractmethod
    def delete(self, paths: list[str]) -> None: ...


def read_all(read: Read) -> bytes:
    return b"".join(iter(read, b""))


def bounded(read: Read, limit: int) -> Read:
    left = limit

    def read_some() -> bytes:
        nonlocal left
        piece = read()
        if (left := left - len(piece)) < 0:
            raise VerificationError(f"it is larger than {limit:,} bytes, the most that it can be")
        return piece

    return read_some


class Pace:
    """Ends a transfer that trickles, which a time-out on each read never would."""

    def __init__(self, timeout: float) -> None:
        self._deadline = time.monotonic() + timeout

    def note(self, count: int) -> None:
        self._deadline += count / limits.FETCH_BYTES_PER_SECOND
        if time.monotonic() > self._deadline:
            raise TimeoutError("it arrives too slowly")


def retrying(attempt: Callable[[], T]) -> T:
    for tries in itertools.count(1):
        try:
            return attempt()
        except TransientError as error:
            if tries >= limits.FETCH_ATTEMPTS:
                raise MirrorError(f"{error.reason} ({tries} attempts)", hint=error.hint) from None
            backoff = limits.FETCH_BACKOFF_SECONDS * 2 ** (tries - 1) * random.uniform(0.5, 1.5)
            time.sleep(min(max(backoff, error.pause), _LONGEST_PAUSE_SECONDS))
    raise AssertionError
