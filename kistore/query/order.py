"""Puts groups in natural order: by operation, hardware and axes, with numbers by their value."""

import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec

from ..canonical import format_digest
from ..manifests.software import Task
from ..policy.facets import sorting_facts
from ..policy.groups import metric_key, shown_measurement
from ..storage.manifests import values_of, with_value
from ..storage.objects import read_object
from ..storage.standings import any_run
from .context import group_names_of, linked, operation_or_model, spec_of, title_of
from .memo import remembered
from .snapshot import Snapshot
from .terms import terms_for
from .titles import plain_title

# Up to this many groups are read one by one. For more, it is cheaper to go through the indexes.
FEW_GROUPS = 300

_COUNTED_HARDWARE = re.compile(r"([0-9]+)× (.*)", re.S)


class Placed(NamedTuple):
    """A group, with the key by which it sorts.

    `operation` is the digest of its operation or model, or `task` and its task's name, or None.
    """

    key: tuple[object, ...]
    group: bytes
    operation: str | None


def natural_key(text: str | None) -> tuple[str, ...]:
    """Return a key by which text sorts without regard to case, and its numbers by their value."""
    parts = re.split("([0-9]+)", (text or "").lower())
    return tuple(part.zfill(24) if at % 2 else part for at, part in enumerate(parts))


def padded_numbers(text: str) -> str:
    """Return text with zeros before its numbers, so that those sort by their value."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), text)


def as_number(text: str) -> float | None:
    """Return the finite number that an axis's value spells, or None."""
    with suppress(ValueError):
        if text.isascii() and "_" not in text and math.isfinite(number := float(text)):
            return number
    return None


def in_natural_order(view: Snapshot, groups: Collection[bytes] | None = None) -> Iterator[bytes]:
    """Yield these groups, or all, in natural order."""
    if groups is None:
        placed: Iterable[Placed] = outline(view)
    elif len(groups) <= FEW_GROUPS or 20 * len(groups) < len(view.tables.groups):
        placed = sorted(place_of(view, group) for group in groups)
    else:
        wanted = set(groups)
        placed = (each for each in outline(view) if each.group in wanted)
    for _, tied in itertools.groupby(placed, lambda each: each.key):
        siblings = [each.group for each in tied]
        yield from sorted(siblings, key=lambda g: _tie_key(view, g)) if siblings[1:] else siblings


def outline(view: Snapshot) -> list[Placed]:
    """Return all groups, sorted. It is worked out once until the store changes."""

    def read() -> list[Placed]:
        indexed = _indexed_places(view)
        return sorted(indexed.get(group) or place_of(view, group) for group in view.groups())

    return remembered(view, "outline", None, read)


def place_of(view: Snapshot, group: bytes) -> Placed:
    """Return a group's place, from its manifests."""
    run, title = any_run(view.tables, group), plain_title(view, group)
    workload = spec_of(linked(view, run, "workload"))
    if isinstance(workload, Task):
        operation: str | None = f"task {workload.name}"
    else:
        held = operation_or_model(view, run)
        operation = format_digest(held.manifest.digest) if held else None
    facts = sorting_facts(workload)
    shape = _axes_key(facts[1]) if facts else _text_key(title.workload)
    key = _operation_key(title.operation, operation), _hardware_key(title.hardware), shape
    return Placed(key, group, operation)


def _indexed_places(view: Snapshot) -> dict[bytes, Placed]:
    """Return the places of the groups whose workload and hardware the indexes give.

    That is most groups, and no manifest but an operation's is read.
    """
    hardware: dict[bytes, tuple[object, ...]] = {}
    for product, groups in _groups_by_value(view, "gpu"):
        hardware |= dict.fromkeys(groups, _hardware_key(product))
    found = {}
    for value, groups in _groups_by_value(view, "order"):
        operation, axes = msgspec.json.decode(value)
        is_task = operation.startswith("task ")
        name = operation.removeprefix("task ") if is_task else _operation_title(view, operation)
        if name is not None:
            first, shape = _operation_key(name, operation), _axes_key(axes)
            for group in filter(hardware.__contains__, groups):
                found[group] = Placed((first, hardware[group], shape), group, operation)
    return found


def _operation_title(view: Snapshot, digest: str) -> str | None:
    held = view.find(digest)
    return title_of(held) if held and held.manifest.kind == "OperationSpec" else None


def _groups_by_value(view: Snapshot, facet: str) -> Iterator[tuple[str, list[bytes]]]:
    """Yield each value of a facet, with the groups that name a manifest which has it."""
    terms = terms_for(view, facet)
    for value in values_of(terms, facet):
        numbers = view.counted(with_value(terms, facet, value))
        digests = (read_object(view.tables, number)[0] for number in numbers)
        yield value, [group for digest in digests for group in view.groups_naming(digest)]


def _operation_key(name: str | None, operation: str | None) -> tuple[object, ...]:
    return name is None, natural_key(name), operation or ""


def _hardware_key(name: str | None) -> tuple[object, ...]:
    """Return a key that sorts "8× B200" by its model first, and unknown hardware last."""
    counted = _COUNTED_HARDWARE.fullmatch(name or "")
    model, count = (counted[2], counted[1]) if counted else (name, "")
    return name is None, natural_key(model), natural_key(count)


def _axes_key(axes: Mapping[str, str]) -> tuple[object, ...]:
    numbers = {name: as_number(value) for name, value in axes.items()}
    return tuple(
        (natural_key(name), number is None, number or 0, natural_key(axes[name]))
        for name, number in sorted(numbers.items())
    )


def _text_key(*texts: str | None) -> tuple[object, ...]:
    """Return a key for a workload without axes, in the form of `_axes_key`."""
    return tuple((natural_key(text), True, 0, ()) for text in texts)


def _tie_key(view: Snapshot, group: bytes) -> tuple[object, ...]:
    def read() -> tuple[object, ...]:
        run = any_run(view.tables, group)
        names, measurement = group_names_of(view, run), shown_measurement(run)
        metric = measurement is None, metric_key(measurement)
        return natural_key(names.workload), natural_key(names.protocol), metric, group

    return remembered(view, "tie", group, read)
