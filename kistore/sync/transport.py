"""The base classes of mirrors, and what all share: size limits, time limits and retries."""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, TypeVar

from .. import limits
from ..errors import MirrorError, VerificationError
from .layout import Read

T = TypeVar("T")

PIECE_BYTES = 256 * 1024
_LONGEST_PAUSE_SECONDS = 30.0


class MissingError(MirrorError):
    """The mirror has no such file."""


class TransientError(MirrorError):
    """A failure that may pass. `pause` is how many seconds the server asked to wait, if any."""

    pause = 0.0


class Mirror(ABC):
    """A place to read a mirror's files from.

    `address` can open it again. `name` is the address without any password, for messages.
    """

    # Whether the command that opened it contacts no other host. This decides which token is sent.
    is_only_host = True
    # How many bundles to fetch and check at once.
    bundles_at_once = limits.TRANSFERS_AT_ONCE

    def __init__(self, address: str, name: str, timeout: float) -> None:
        self.address, self.name, self.timeout = address, name, timeout

    @abstractmethod
    def _open(self, path: str) -> AbstractContextManager[Read]:
        """Open a file for reading, or raise `MissingError`."""

    def fetch(self, path: str, limit: int, parse: Callable[[Read], T]) -> T:
        """Return what `parse` makes of a file, which may have at most `limit` bytes.

        After a transient failure, `parse` is called again from the start of the file.
        """

        def attempt() -> T:
            with self._open(path) as read:
                return parse(bounded(read, limit))

        try:
            return retrying(attempt)
        except (MirrorError, VerificationError) as error:
            error.reason = f"{self.name}/{path}: {error.reason}"
            raise

    def read(self, path: str, limit: int) -> bytes:
        """Return a whole file, which may have at most `limit` bytes."""
        return self.fetch(path, limit, read_all)


class Version(NamedTuple):
    """A file's content when it was read, and its ETag if the destination needs one.

    `put` uses it to tell whether the file has changed since.
    """

    data: bytes
    tag: str = ""


class Destination(Mirror):
    """A mirror that can also be written to."""

    # Whether `paths_below` is so cheap that every publish should list the chunks.
    lists_cheaply = False

    def has_conditional_writes(self) -> bool:
        """Whether the check and the write of `put` are one step. Asking may write a probe."""
        return True

    def prepare(self, logs: list[str]) -> list[str]:
        """Write the extra files that the host needs for these logs' folders. Return notices."""
        return []

    def finish(self) -> None:
        """Make all that was written visible and durable, where `put` has not."""

    @abstractmethod
    def version(self, path: str, limit: int) -> Version | None:
        """Return a file's current version, or None if it is absent."""

    @abstractmethod
    def put(self, path: str, data: bytes, *, replacing: Version | None) -> bool:
        """Write a file if it is still `replacing`, and return whether it was written.

        None means that the file must be absent. The write is atomic and durable.
        """

    @abstractmethod
    def has(self, path: str) -> bool:
        """Whether the file exists."""

    @abstractmethod
    def paths_below(self, folder: str) -> Iterator[str]:
        """Yield the paths of all files in a folder, at any depth."""

    @abstractmethod
    def delete(self, paths: list[str]) -> None:
        """Delete those of the files that exist."""

    @contextmanager
    def _as_mirror_errors(self) -> Iterator[None]:
        """Turn a failed write to a local file into the library's error."""
        try:
            yield
        except OSError as error:
            raise MirrorError(f"cannot write to {self.name}: {error.strerror or error}") from None


def read_all(read: Read) -> bytes:
    return b"".join(iter(read, b""))


def bounded(read: Read, limit: int) -> Read:
    """Return a `Read` that raises once more than `limit` bytes have come through it."""
    left = limit

    def read_some() -> bytes:
        nonlocal left
        piece = read()
        left -= len(piece)
        if left < 0:
            raise VerificationError(f"it is larger than {limit:,} bytes, the most that it can be")
        return piece

    return read_some


class Pace:
    """Ends a transfer that arrives too slowly, which a time-out on each read never would."""

    def __init__(self, timeout: float) -> None:
        self._deadline = time.monotonic() + timeout

    def note(self, count: int) -> None:
        """Count bytes that have arrived, and raise `TimeoutError` if the transfer is behind."""
        self._deadline += count / limits.FETCH_BYTES_PER_SECOND
        if time.monotonic() > self._deadline:
            raise TimeoutError("it arrives too slowly")


def retrying(attempt: Callable[[], T]) -> T:
    """Return `attempt()`, and try again with growing pauses after a `TransientError`."""
    tries = 0
    while True:
        tries += 1
        try:
            return attempt()
        except TransientError as error:
            if tries >= limits.FETCH_ATTEMPTS:
                raise MirrorError(f"{error.reason} ({tries} attempts)", hint=error.hint) from None
            backoff = limits.FETCH_BACKOFF_SECONDS * 2 ** (tries - 1) * random.uniform(0.5, 1.5)
            time.sleep(min(max(backoff, error.pause), _LONGEST_PAUSE_SECONDS))
