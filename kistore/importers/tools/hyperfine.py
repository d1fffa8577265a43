"""Import what hyperfine's --export-json writes. The commands of one file are ranked together."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from ... import limits
from ...errors import InputError
from ..items import Item, Notice
from ..runs import Measured, from_samples
from .result_file import ResultFile, Trial
from .values import as_name, as_parameter, parse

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
    # Older versions have one parameter, and do not write its name.
    parameter: str | None = None

    def __post_init__(self) -> None:
        if self.parameter is not None and not self.parameters:
            self.parameters = {"parameter": self.parameter}


def recognises(value: dict[str, Any]) -> bool:
    """Whether the object is hyperfine's output."""
    rows = value.get("results")
    return isinstance(rows, list) and any(isinstance(r, dict) and "command" in r for r in rows)


def read(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    """Yield the items of one run per command and set of parameters."""
    results = parse(value.get("results"), list[_Result])
    for result in results:
        result.command = file.without_secrets(result.command)
    templates = list(map(_templates, results))
    # A parameter's value may also occur in a command by chance. The true template fits most rows.
    row_counts = Counter(template for each in templates for template in set(each))
    names = [max(each, key=row_counts.__getitem__) for each in templates]
    task = file.use_option("task") or as_name(" vs ".join(sorted(set(names))), 200)
    has_one_command = len(set(names)) == 1
    # In a history each command is a benchmark of its own, whichever others come and go.
    is_history = bool(file.given.get("git") or file.given.get("branch"))
    if not (has_one_command or is_history or file.given.get("task")):
        yield Notice(
            "its task is named after all its commands, so a file with one more or fewer starts "
            "new groups; --task NAME keeps them together"
        )
    protocol = file.protocol("hyperfine", None, "wall_clock", "median")

    def trial(row: tuple[_Result, str]) -> Trial:
        result, name = row
        own_task = as_name(name, 200) if is_history and not file.given.get("task") else task
        if has_one_command:
            name = file.use_option("candidate") or name
        parameters = {key: as_parameter(text) for key, text in result.parameters.items()}
        # Equal commands differ in something that the file leaves out, such as --prepare.
        if (number := file.occurrence((name, *sorted(parameters.items())))) > 1:
            file.count_notice("commands that equal an earlier one, and are kept apart by a number")
            name = f"{name} #{number}"
        found = Trial(own_task, name, protocol, parameters)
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
    yield from file.read_trials(((row, f"results[{n}]") for n, row in enumerate(rows)), trial)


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
