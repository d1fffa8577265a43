"""Stored text made harmless, and digests, counts, sizes and days made short."""

import re

from ..manifests.instants import UNKNOWN_TIME

# Controls, line separators, bidirectional overrides, and the bytes of undecodable file names.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def short(digest: str | None) -> str | None:
    return digest and digest.removeprefix("sha256:")[:12]


def size_of(size: int | None) -> str | None:
    if size is None:
        return None
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >> power:
            return f"{size / (1 << power):,.1f} {unit}"
    return counted(size, "byte")


def joined(*parts: str | None) -> str:
    return " · ".join(part for part in parts if part)


def task_of(operation: str | None, workload: str | None) -> str:
    """Workloads are often titled after their operation, which then need not be said twice."""
    return workload if workload and (operation or "") in workload else joined(operation, workload)


def day_of(instant: str) -> str | None:
    return None if instant == UNKNOWN_TIME else instant[:10]


def percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"
