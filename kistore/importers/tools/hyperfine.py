"""Import what hyperfine's --export-json writes. The commands of one file are ranked together."""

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
from ...manifests.drafts import shortened
from ..items import Item
from ..runs import Measured, from_samples, protocol_manifest
from .result_file import ResultFile, Trial, as_parameter, parse

# A command with more occurrences of its parameters than this is too long to name a candidate.
_MAX_OCCURRENCES = 1000
# If a command has more possible templates than this, only the first is tried.
_MAX_TEMPLATES = 64


class _Result(msgspec.Struct):
    command: str
    median: float
    mean: float
    times: list[float] | None = None
    exit_codes: list[int | None] = []
    parameters: dict[str, str] = {}


def recognises(value: dict[str, Any]) -> bool:
    """Whether the object is hyperfine's output."""
    rows = value.get("results")
    return isinstance(rows, list) and any(isinstance(r, dict) and "command" in r for r in rows)


def read(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    """Yield the items of one run per command and set of parameters."""
    results = parse(value.get("results"), list[_Result])
    templates = list(map(_templates, results))
    # A parameter's value may also occur in a command by chance. The true template fits most rows.
    row_counts = Counter(template for each in templates for template in set(each))
    names = [max(each, key=row_counts.__getitem__) for each in templates]
    task = file.use_option("task") or _task_name(sorted(set(names)))
    has_one_command = len(set(names)) == 1
    protocol = protocol_manifest("hyperfine", None, "wall_clock", "median")

    def trial(row: tuple[_Result, str]) -> Trial:
        result, name = row
        if has_one_command:
            name = file.use_option("candidate") or name
        parameters = {key: as_parameter(text) for key, text in result.parameters.items()}
        found = Trial(task, name, protocol, parameters)
        # With --ignore-failure, a command that fails at once is timed, and looks fastest.
        if failures := [code for code in result.exit_codes if code != 0]:
            found.status = "runtime_error"
            found.notes = [f"its exit code was {failures[0]}"]
        elif result.times:
            found.measured = from_samples(result.times, "s")
        else:
            found.measured = Measured("s", "median", {"median": result.median, "mean": result.mean})
        return found

    rows = zip(results, names, strict=True)
    return file.read_trials(((row, f"results[{n}]") for n, row in enumerate(rows)), trial)


def _templates(result: _Result) -> list[str]:
    """Return the templates that the command may have come from, with `{name}` for each parameter.

    The one with the most placeholders is first.
    """
    if len(result.parameters) > limits.COMMAND_PARAMETERS:
        raise InputError(f"a command may have at most {limits.COMMAND_PARAMETERS} parameters")
    names: dict[str, list[str]] = {}
    for key, text in result.parameters.items():
        names.setdefault(text, []).append(f"{{{key[:200]}}}")
    pattern = "|".join(_whole_word_pattern(text) for text in names if text)
    if not pattern:
        return [result.command]
    parts = re.split(f"({pattern})", result.command, maxsplit=_MAX_OCCURRENCES)
    choices = [[*names[part], part] if n % 2 else [part] for n, part in enumerate(parts)]
    try_all = math.prod(map(len, choices)) <= _MAX_TEMPLATES and len(result.command) < 4096
    return list(map("".join, itertools.islice(itertools.product(*choices), None if try_all else 1)))


def _whole_word_pattern(text: str) -> str:
    """Return a pattern for the text where it is not part of a longer word or number."""
    edge = "[0-9.]" if text[0].isdigit() else r"\w"
    return f"(?<!{edge}){re.escape(text)}(?!{edge})"


def _task_name(commands: list[str]) -> str:
    """Return a task name that only files with the same commands share."""
    name = " vs ".join(commands)
    if shortened(name, 200) == name:
        return name
    return f"{shortened(name, 180)} {digest_of(name).hex()[:12]}"
