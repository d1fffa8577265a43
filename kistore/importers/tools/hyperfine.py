"""hyperfine's --export-json. The commands of one file compete."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from ...canonical import digest_of
from ...errors import InputError
from ...manifests.drafts import clipped
from ..items import Item
from ..measured import Measured, from_samples
from ..trials import protocol_manifest
from .report import Report, Trial, parse, scalar

_MOST_PARAMETERS = 100
# With more than these, the command is too long to name a candidate anyway.
_MOST_PLACES = 1000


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


def read(report: Report, value: dict[str, Any]) -> Iterator[Item]:
    results = parse(value.get("results"), list[_Result])
    names = [_template(each) for each in results]
    task = report.given.get("task") or _task_name(sorted(set(names)))
    is_alone = len(set(names)) == 1
    protocol = protocol_manifest("hyperfine", None, "wall_clock", "median")

    def trial(row: tuple[_Result, str]) -> Trial:
        result, name = row
        if is_alone:
            name = report.given.get("candidate") or name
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


def _template(result: _Result) -> str:
    """The command with `{name}` for each parameter, so that it is one candidate over a scan."""
    if len(result.parameters) > _MOST_PARAMETERS:
        raise InputError(f"a command may have at most {_MOST_PARAMETERS} parameters")
    keys = {text: key for key, text in reversed(result.parameters.items()) if text}
    if not keys:
        return result.command
    # In one pass, or a value would be found again inside the names that were put in.
    choices = "|".join(_standing_alone(text) for text in result.parameters.values() if text)
    return re.sub(
        choices, lambda found: f"{{{keys[found[0]][:200]}}}", result.command, count=_MOST_PLACES
    )


def _standing_alone(text: str) -> str:
    edge = "[0-9.]" if text[0].isdigit() else r"\w"
    return f"(?<!{edge}){re.escape(text)}(?!{edge})"


def _task_name(commands: list[str]) -> str:
    """Files of the same commands belong together, and others do not."""
    name = " vs ".join(commands)
    return (
        name if clipped(name, 200) == name else f"{clipped(name, 180)} {digest_of(name).hex()[:12]}"
    )
