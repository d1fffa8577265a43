"""How long work reports on itself."""

from collections.abc import Callable

import msgspec


class Progress(msgspec.Struct, frozen=True):
    """`done` of `total` steps of `task`; the total is None where it cannot be known.

    During `add`, `stored` counts the new manifests that are durable so far.
    """

    task: str
    done: int
    total: int | None
    stored: int = 0


OnProgress = Callable[[Progress], object]


def ignore_progress(_: Progress) -> None:
    """The default callback."""
