"""Convert the values in a tool's file to the types, names and times that manifests take."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import msgspec

from ...canonical import digest_of
from ...errors import InputError
from ...manifests.drafts import (
    non_empty,
    shortened,
)
from ..git import is_commit_id

T = TypeVar("T")


def parse(value: object, shape: type[T]) -> T:
    """Convert a decoded value to `shape`. Unknown members are ignored, and numbers may be text."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise InputError(str(error)) from None


def as_parameter(value: object) -> str | float | bool:
    """Return a value as a Task's parameter.

    A number becomes a number even if it is written as text, provided that a double can hold it.
    """
    if isinstance(value, str) and re.fullmatch(
        r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,2})?", value
    ):
        return float(value)
    if isinstance(value, int | float):
        return value if abs(value) < 2**53 else str(value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def as_exact_parameter(value: object) -> str | float | bool:
    """Return what `as_parameter` does, except that `1.0` and `1.10` stay apart from 1 and 1.1."""
    has_spare_zero = isinstance(value, str) and "." in value and value.endswith("0")
    return str(value) if has_spare_zero else as_parameter(value)


def as_name(text: str, units: int = 400) -> str:
    """Return the text, or if it is longer than `units`, a part and a hash that keep it distinct."""
    if shortened(text, units) == text:
        return text
    return f"{shortened(text, units - 20)} {digest_of(text).hex()[:12]}"


def commit_identity(commit: str | None) -> dict[str, Any]:
    """Return the fields of a Candidate for a commit id. A short id can only be a revision."""
    if is_commit_id(commit):
        return {"commit": commit, "dirty": False}
    return non_empty(revision=commit)


def epoch_time(milliseconds: float | None) -> str | None:
    """Return the time, as `Trial.observed` takes it, for milliseconds since 1970."""
    if milliseconds is None:
        return None
    try:
        return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=milliseconds)).isoformat()
    except (OverflowError, ValueError):
        raise InputError(f"{milliseconds} is not a time in milliseconds since 1970") from None
