"""hyperfine's --export-json. The commands of one file compete."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from ... import limits
from ...canonical import digest_of
from ...errors import InputError
from ...manifests.drafts import clipped
from ..items import Item
from ..runs import Measured, from_samples, protocol_manifest
from .result_file import ResultFile, Trial, parse, scalar

# With more than these, the command is too long to name a candidate anyway.
_MOST_PLACES = 1000
_MOST_READINGS = 64


class _Result(msgspec.Struct):
    command: str
    median: float
    mean: float
    times: list[float] | None = None
    exit_codes: list[int | None] = []
    parameters: dict[str, str] = {}


def recognises(value: dict[str, Any]) -> bool:
    rows = value.get("results")
    return isinstance(rows, list) and any(isinstance(r, dict) and "command" in r for r in rows)


def read(report: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    results = parse(value.get("results"), list[_Result])
    readings = list(map(_templates, results))
    # A value may also stand in a command by chance. The true template fits the most rows.
    support = Counter(template for each in readings for template in set(each))
    names = [max(each, key=support.__getitem__) for each in readings]
    task = report.supplied("task") or _task_name(sorted(set(names)))
    is_alone = len(set(names)) == 1
    protocol = protocol_manifest("hyperfine", None, "wall_clock", "median")

    def trial(row: tuple[_Result, str]) -> Trial:
        result, name = row
        if is_alone:
            name = report.supplied("candidate") or name
        parameters = {key: scalar(text) for key, text in result.parameters.items()}
        found = Trial(task, name, protocol, parameters)
        # With --ignore-failure, a command that fails at once is timed, and looks fastest.
        if failures := [code for code in result.exit_codes if code != 0]:
            found.status, found.notes = "runtime_error", [f"its exit code was {failures[0]}"]
        elif result.times:
            found.measured = from_samples(result.times, "s")
        else:
            found.measured = Measured("s", "median", {"median": result.median, "mean": result.mean})
        return found

    rows = zip(results, names, strict=True)
    return report.trials(((row, f"results[{n}]") for n, row in enumerate(rows)), trial)


def _templates(result: _Result) -> list[str]:
    """What the command may be with `{name}` for its parameters; with the most of them first."""
    if len(result.parameters) > limits.COMMAND_PARAMETERS:
        raise InputError(f"a command may have at most {limits.COMMAND_PARAMETERS} parameters")
    names: dict[str, list[str]] = {}
    for key, text in result.parameters.items():
        names.setdefault(text, []).append(f"{{{key[:200]}}}")
    if not (pattern := "|".join(_standing_alone(text) for text in names if text)):
        return [result.command]
    parts = re.split(f"({pattern})", result.command, maxsplit=_MOST_PLACES)
    choices = [[*names[part], part] if n % 2 else [part] for n, part in enumerate(parts)]
    few = math.prod(map(len, choices)) <= _MOST_READINGS and len(result.command) < 4096
    return list(map("".join, itertools.islice(itertools.product(*choices), None if few else 1)))


def _standing_alone(text: str) -> str:
    edge = "[0-9.]" if text[0].isdigit() else r"\w"
    return f"(?<!{edge}){re.escape(text)}(?!{edge})"


def _task_name(commands: list[str]) -> str:
    """Files of the same commands belong together, and others do not."""
    name = " vs ".join(commands)
    return (
        name if clipped(name, 200) == name else f"{clipped(name, 180)} {digest_of(name).hex()[:12]}"
    )
