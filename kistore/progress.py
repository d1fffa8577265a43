"""Progress reports, which long operations pass to a callback."""

from collections.abc import Callable

import msgspec


class Progress(msgspec.Struct, frozen=True):
    """How far a long operation has come: `done` of `total` steps of `task`.

    `total` is None where it cannot be known. During `add`, `stored` counts the new manifests that
    are durable so far.
    """

    task: str
    done: int
    total: int | None
    stored: int = 0


OnProgress = Callable[[Progress], object]


def ignore_progress(_: Progress) -> None:
    """Do nothing. This is the default callback."""
