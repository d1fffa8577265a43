"""Import github-action-benchmark's custom JSON, and the history that it keeps in data.js."""

import math
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import msgspec

from ...errors import InputError
from ..items import Item
from .result_file import ResultFile, Trial
from .units import Unit, known_unit
from .values import as_name, commit_identity, epoch_time, parse

# The other tools' units give the direction. The action's own table is wrong for some, as for JMH.
_DIRECTIONS = {"customBiggerIsBetter": "higher", "customSmallerIsBetter": "lower"}


class _Result(msgspec.Struct):
    name: str
    # JavaScript writes NaN as null.
    value: float | None
    unit: str
    range: Any = None
    extra: Any = None


class _Commit(msgspec.Struct):
    id: str
    timestamp: Any = None


class _Entry(msgspec.Struct):
    benches: list[Any]
    commit: _Commit | None = None
    date: float | None = None
    tool: str = "custom"


def recognises(value: dict[str, Any]) -> bool:
    """Whether the object is one custom result, or a history."""
    return value.keys() >= {"name", "value", "unit"} or value.keys() >= {"entries", "lastUpdate"}


def read(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    """Yield the items of one run per result."""
    if "entries" not in value or "unit" in value:
        yield from _read_entry(file, "", _Entry([value]), 0, "project")
        return
    project = str(value.get("repoUrl") or "").rstrip("/").rpartition("/")[2] or "project"
    for suite, entries in parse(value["entries"], dict[str, list[_Entry]]).items():
        for number, entry in enumerate(entries):
            yield from _read_entry(file, suite, entry, number, project)


def _read_entry(
    file: ResultFile, suite: str, entry: _Entry, number: int, project: str
) -> Iterator[Item]:
    """Yield the items of a suite's results at one commit, which are its entry of this number."""

    def trial(row: Any) -> Trial:
        result = parse(row, _Result)
        # A custom file is often written by hand, or by a script that pads its names.
        result.name = unicodedata.normalize("NFC", result.name.strip())
        if not result.name:
            raise InputError("the result has no name")
        parameters: dict[str, Any] = {}
        # The action takes Go's `-8` off the name, and writes it here.
        if entry.tool == "go" and (found := re.search("([0-9]{1,5}) procs", str(result.extra))):
            parameters["gomaxprocs"] = int(found[1])
        parameters |= file.namesake((suite, number, result.name, result.unit, *parameters.values()))
        tool = "custom" if entry.tool in _DIRECTIONS else entry.tool
        trial = Trial(
            task=as_name(file.task(f"{suite}: {result.name}" if suite else result.name)),
            candidate=file.unnamed_candidate(project),
            protocol=file.protocol(
                f"github-action-benchmark ({tool})", None, "unknown", "reported"
            ),
            parameters=parameters,
            identity=commit_identity(entry.commit.id if entry.commit else None),
            committed=str(entry.commit.timestamp) if entry.commit else None,
            observed=epoch_time(entry.date),
        )
        # A range may be a deviation, a margin or a span, so it is no interval.
        if result.range is not None:
            trial.notes.append(f"its range is given as {str(result.range)[:100]}")
        if result.value is None or math.isnan(result.value):
            trial.status = "incomplete_evidence"
        else:
            unit = _unit(file, entry.tool, result.unit)
            trial.measured = unit.measured("reported", {"reported": result.value})
        return trial

    place = f"{suite}[{number}]" if suite else ""
    rows = (
        (row, f"{place} {row.get('name') if isinstance(row, dict) else n}".strip())
        for n, row in enumerate(entry.benches)
    )
    return file.read_trials(rows, trial)


def _unit(file: ResultFile, tool: str, text: str) -> Unit:
    if tool.startswith("custom"):
        return file.free_unit(text, _DIRECTIONS.get(tool))
    # The rest of Go's line may follow the unit, as in `ns/op  16 B/op  1 allocs/op`.
    first = "".join(text.split()[:1])
    return known_unit(first) or file.free_unit(first, "lower" if first == "allocs/op" else None)
