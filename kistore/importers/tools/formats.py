"""Recognise a result file by its content, and hand it to its module."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ... import limits
from ...arguments import ImportOptions
from ...errors import InputError, quoted
from ...manifests.validation import check_keys
from ...phrases import did_you_mean
from ..items import Item
from ..streams import ForeignError, Text
from . import gbench, hyperfine, kernelbench, liger, nvbench, pytest_benchmark, table, traces
from .documents import json_values
from .result_file import ResultFile


class JsonFormat(NamedTuple):
    """Both are given one top-level object of the file."""

    recognises: Callable[[dict[str, Any]], object]
    read: Callable[[ResultFile, dict[str, Any]], Iterator[Item]]


_JSON = {
    "nvbench": JsonFormat(nvbench.recognises, nvbench.read),
    "pytest-benchmark": JsonFormat(pytest_benchmark.recognises, pytest_benchmark.read),
    "gbench": JsonFormat(gbench.recognises, gbench.read),
    "hyperfine": JsonFormat(hyperfine.recognises, hyperfine.read),
    "kernelbench": JsonFormat(kernelbench.recognises, kernelbench.read),
}
_WHOLE_FILE: dict[str, Callable[[ResultFile], Iterator[Item]]] = {
    "flashinfer": traces.read,
    "sol": traces.read,
    "liger": liger.read,
    "csv": table.read,
}
FORMATS = (*_JSON, *_WHOLE_FILE, "manifests")

_JSON_START = re.compile(rb'(?m)^[ \t\r\f\v\[]*+\{\s*+"')
_SIGNS = re.compile(
    rb'"(?:benchmarks|results)"\s*:\s*\[|"(?:machine_info|evaluation|compiled|num_trials)"\s*:'
    rb'|"(?:entry_point|axes)"\s*:'
)


def check_given(given: ImportOptions) -> None:
    check_keys(given, ImportOptions.__annotations__, ())
    if (name := given.get("format")) is not None and name not in FORMATS:
        raise InputError(
            f"unknown format {quoted(str(name))}", hint=did_you_mean(str(name), FORMATS)
        )


def looks_like_results(text: Text, given: ImportOptions, *, in_folder: bool) -> bool:
    """For text that has none of the marks of manifests."""
    head = text.buffer[: limits.MANIFEST_BYTES]
    if _JSON_START.search(head, 0, 65536):
        return bool(_SIGNS.search(head))
    top = head[:65536].decode(errors="replace")
    is_asked_for = not in_folder or any(map(given.get, ("unit", "axes", "columns")))
    return liger.recognises(top) or table.recognises(top, loosely=is_asked_for)


def read_results(text: Text, path: str | None, given: ImportOptions) -> Iterator[Item]:
    content = text.rest(limits.RESULT_FILE_BYTES, "a result file")
    try:
        report = ResultFile(content.decode(), path, given, _as_saved(path) or content)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError("it is not UTF-8", hint="save it as UTF-8", line=line) from None
    name = given.get("format")
    if name is None and not _JSON_START.search(content, 0, 65536):
        name = "liger" if liger.recognises(report.text[:65536]) else "csv"
    yield from _WHOLE_FILE[name](report) if name in _WHOLE_FILE else _read_json(report, name)
    yield from report.notices()


def _as_saved(path: str | None) -> bytes | None:
    """The file's own bytes, before any was unpacked or decoded. A stream cannot be read again."""
    with suppress(OSError, ValueError):
        if path and os.path.isfile(path) and os.path.getsize(path) <= limits.RESULT_FILE_BYTES:
            return Path(path).read_bytes()
    return None


def _read_json(report: ResultFile, name: str | None) -> Iterator[Item]:
    for value, line in json_values(report.text):
        if isinstance(value, InputError):
            if name is None and '"evaluation"' in report.text:
                break
            raise value
        if name is None and traces.recognises(value):
            break
        found = name or next((n for n, each in _JSON.items() if each.recognises(value)), None)
        if found is None:
            hint = f"--format takes {', '.join(FORMATS)}"
            raise ForeignError(
                "this is no manifest, and no result file that is known", hint=hint, line=line
            )
        yield from _JSON[found].read(report, value)
    else:
        return
    yield from traces.read(report)
