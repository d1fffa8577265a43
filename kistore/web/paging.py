"""Long lists, a page at a time."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from ..errors import RefError

T = TypeVar("T")

ROWS = 50


@dataclass(frozen=True)
class Page(Generic[T]):
    """Its number counts from 1. Nothing counts the rest, which would mean reading it."""

    rows: list[T]
    number: int
    has_next: bool


def page_of(rows: Iterable[T], number: int, size: int = ROWS, *, skipped: int = 0) -> Page[T]:
    """`skipped` is how many rows the caller has passed over already."""
    start = (number - 1) * size - skipped
    found = list(itertools.islice(rows, start, start + size + 1))
    if number > 1 and not found:
        raise RefError(f"this list has no page {number}")
    return Page(found[:size], number, len(found) > size)
