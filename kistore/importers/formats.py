"""The table of file formats, and how a file's format is told from its content.

To add a tool's format, write a module in `tools/` and give it a row in `_FORMATS`. The class of the
row says which functions the module needs. The module is imported only when a file may be of that
format, so reading manifests never loads it.

`tools/hyperfine.py` is a small model: it hands `ResultFile.read_trials` a function that makes a
`Trial` of each row. Name the tool in `items.FORMATS_HINT` too. A file that has one of the keys in
`_OWN_KEY` is usually taken for one of kistore's own, unless the user gives --format.
"""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from .. import limits
from ..arguments import ImportOptions
from ..errors import InputError, quoted
from ..late import lazy_module
from ..manifests.custom import REGISTERED
from ..manifests.kinds import KINDS, OWN_KINDS
from ..manifests.validation import check_keys, parse_json
from ..phrases import did_you_mean
from ..proofs.checkpoints import CHECKPOINT_START, BareCheckpoint
from ..proofs.receipts import RANK_FIELDS, open_receipt
from .document_reader import read_file_documents
from .items import FORMATS_HINT, Item, Notice
from .json_documents import json_documents, start_of_document
from .other_output import refuse_other_output
from .page import MANIFEST_HEADING, normalize_whitespace, read_page
from .placing import check_branch
from .streams import ForeignError, Text

if TYPE_CHECKING:
    from . import yaml_documents
    from .tools import documents, result_file
else:
    yaml_documents = lazy_module("kistore.importers.yaml_documents")
    documents = lazy_module("kistore.importers.tools.documents")
    result_file = lazy_module("kistore.importers.tools.result_file")

# How much of the start of a tool's file is searched for JSON, or for a table's header.
_TOP = 65536

# Keys that only kistore's and KernelIndex's own formats have.
_OWN_KEY = re.compile(
    rb"""(?<!\\)"(?:(?:apiVersion|payloadType|accused)"\s*:|row"\s*:\s*\{)|(?m:^[ -]*apiVersion:)"""
)
# How some tools' files begin. In these, such a key can only be a name that the user chose.
_TOOL_START = re.compile(rb'[\s\[]*+\{\s*+"(?:results|context|machine_info|jmhVersion)"\s*:')
# What makes a script of github-action-benchmark's JSON.
SCRIPT_START = re.compile(rb"\s*+window\.BENCHMARK_DATA\s*+=")
# Some tool wrote this, since no manifest may have it. It would be misleading to blame the number.
_NON_FINITE = re.compile(rb'":\s*-?(?:Infinity|NaN)\b')
_MANIFEST_MENTION = re.compile(
    rb"""kernelindex\.dev|kistore/v1|vnd\.in-toto|"""
    rb"""\"table"\s*:\s*"\w+"\s*,\s*"row"|kind["']?\s*:\s*["']?(?:%b)\b"""
    % "|".join(name for name, kind in KINDS.items() if kind not in OWN_KINDS).encode()
)
_RECEIPT_START = re.compile(rb'\s*\{\s*"(?:%b)"\s*:' % "|".join(RANK_FIELDS).encode())
_JSON_START = re.compile(rb'(?:\[\s*+)*+(?:\{\s*+(?:["}]|\Z)|\])|\[\s*+(?:null|[0-9"\[]|\Z)')
_LATER_OBJECT = re.compile(rb'\n\{\s*+"')


class _ToolFormat:
    """A tool's result format: the names that `--format` takes for it, and its module in tools/."""

    def __init__(self, *names: str, module: str) -> None:
        self.names = names
        self.module = lazy_module(f"kistore.importers.tools.{module}")


class _JsonObjects(_ToolFormat):
    """JSON in which each top-level object stands alone.

    The module has `recognises(value)` and `read(file, value)`, where `value` is one such object and
    `file` is a `ResultFile`. `signature` is a regular expression that every file of the format
    matches in its first MiB. JSON that matches no row's signature is not decoded as a result file.
    A file with invalid JSON goes to the module's `read_invalid(file)` if it contains `if_invalid`.
    """

    def __init__(
        self, *names: str, module: str, signature: str, if_invalid: str | None = None
    ) -> None:
        super().__init__(*names, module=module)
        self.signature = signature
        self.if_invalid = if_invalid


class _JsonFile(_JsonObjects):
    """JSON whose objects are read together, because they depend on each other.

    The module has `recognises(value)`, for any one top-level object, and `read(file)`, which also
    gets the files with invalid JSON.
    """


class _TextFile(_ToolFormat):
    """Text that is not JSON, such as a table.

    The module has `read_text(file)`. `signature` is a regular expression that every file of the
    format matches in its first MiB, and that nothing else should.
    """

    def __init__(self, *names: str, module: str, signature: str) -> None:
        super().__init__(*names, module=module)
        self.signature = signature


class _OwnFormat(NamedTuple):
    """A format of kistore or KernelIndex, or a common mistake for one, which `read` refuses."""

    recognises: Callable[[Text], object]
    read: Callable[[Text], Iterable[Item]]


def _is_html(text: Text) -> bool:
    return bool(re.match(rb"(?i)\s*<(?:!doctype html|html)", text.buffer))


def _is_markdown(text: Text) -> bool:
    return bool(re.match(rb"\s*```", text.buffer))


def _is_binary(text: Text) -> bool:
    return b"\x00" in text.buffer[:1024]


def is_page(text: Text) -> bool:
    """Whether the text has the two headings of a saved run page, and is not a YAML manifest."""
    head = text.buffer[: limits.MANIFEST_BYTES]
    if b"primary measurement" not in head.lower():
        return False
    head = normalize_whitespace(head)
    return bool(
        re.search(rb"(?mi)^[ \t]*Primary measurement[ \t]*$", head)
        and re.search(MANIFEST_HEADING, head)
        and not re.search(rb"(?m)^ ?(?:- )?apiVersion:", head)
    )


def _is_large_receipt(text: Text) -> bool:
    # Only a receipt may be larger than a document, and only if it is alone in its file.
    return len(text.buffer) > limits.DOCUMENT_BYTES and bool(_RECEIPT_START.match(text.buffer))


def _is_json(text: Text) -> bool:
    """Whether the text is JSON, even if something precedes it, such as a harness's greeting."""
    head = text.buffer[text.position : text.position + limits.MANIFEST_BYTES]
    if re.search(rb"(?m)^[ -]*+apiVersion:", head):
        return False
    return bool(_JSON_START.match(head, start_of_document(head)) or _LATER_OBJECT.search(head))


def _refuse(reason: str, hint: str, line: int | None = None) -> Callable[[Text], NoReturn]:
    """Return a reader that raises this error."""

    def read(_: Text) -> NoReturn:
        raise InputError(reason, hint=hint, line=line)

    return read


def _read_large_receipt(text: Text) -> list[Item]:
    return [open_receipt(parse_json(text.rest(limits.RECEIPT_BYTES, "a receipt")))]


def _is_checkpoint(text: Text) -> bool:
    return bool(CHECKPOINT_START.match(text.buffer, 0, _TOP))


def _read_checkpoint(text: Text) -> list[Item]:
    return [BareCheckpoint.from_text(text.rest(limits.NOTE_BYTES, "a checkpoint"))]


def _read_json(text: Text) -> Iterator[Item]:
    return read_file_documents(json_documents(text))


def _read_yaml(text: Text) -> Iterator[Item]:
    return read_file_documents(yaml_documents.yaml_documents(text))


def _with_words(*words: str) -> str:
    """Return a signature for a line that has all of these words, in any order and case."""
    return "(?im)^" + "".join(f"(?=.*{word})" for word in words)


# The format of any other text that its module's `recognises` takes for a table.
_TABLE = _ToolFormat("csv", module="table")

# The first row that recognises a file reads it. The tools' rows are skipped for a file that has a
# key of kistore's own formats. A tool that writes both JSON and text has a row for each.
_FORMATS = (
    _JsonFile(
        "flashinfer",
        "sol",
        module="traces",
        signature=r'"(?:evaluation|entry_point|axes)"\s*:',
        if_invalid='"evaluation"',
    ),
    _JsonObjects("nvbench", module="nvbench", signature=r'"benchmarks"\s*:\s*\['),
    _JsonObjects("pytest-benchmark", module="pytest_benchmark", signature=r'"machine_info"\s*:'),
    _JsonObjects(
        "gbench", module="gbench", signature=r'"benchmarks"\s*:\s*\[', if_invalid='"real_time"'
    ),
    _JsonObjects("hyperfine", module="hyperfine", signature=r'"results"\s*:\s*\['),
    _JsonObjects("kernelbench", module="kernelbench", signature=r'"(?:compiled|num_trials)"\s*:'),
    _JsonObjects("mlperf", module="mlperf", signature=r'"Performance_Result"\s*:'),
    _JsonObjects("vllm", "sglang", module="serving", signature=r'"output_throughput"\s*:'),
    _JsonObjects("llama-bench", module="llama_bench", signature=r'"avg_ts"\s*:'),
    _JsonObjects(
        "pyperf",
        module="pyperf",
        signature=r'"runs"\s*:\s*\[\s*\{\s*"(?:metadata|values|warmups|samples)"',
    ),
    _JsonObjects("asv", module="asv", signature=r'"(?:commit_hash|param_names)"\s*:'),
    _JsonObjects(
        "criterion", module="criterion", signature=r'"(?:iters|full_id|median_abs_dev)"\s*:'
    ),
    _JsonObjects("jmh", module="jmh", signature=r'"primaryMetric"\s*:'),
    _JsonObjects(
        "action",
        module="action",
        signature=r'"benches"\s*:|(?m:^) *+\[\s*+\{(?:[^{}"]|"(?:[^"\\]|\\.){0,2000}+"){0,500}?'
        r'"unit"\s*:',
    ),
    _TextFile(
        "liger",
        module="liger",
        signature=_with_words("kernel_provider", "y_value_50"),
    ),
    _TextFile(
        "llama-bench",
        module="llama_bench",
        signature=_with_words("build_commit", "n_prompt", "avg_ts"),
    ),
    _TextFile("ncu", module="ncu", signature=_with_words("Process ID", "Kernel Name")),
    _TextFile(
        "go",
        module="go",
        signature=r"(?<![^\r\n])(?:goarch: \w|Benchmark\S*+(?:[ \t]++[0-9.]++){2} \w++/\w)",
    ),
    _TextFile(
        "criterion", module="criterion", signature=r"time:[ \t]{1,9}\[(?:\x1b\[\w{1,4})?[0-9.]++ "
    ),
    _OwnFormat(
        _is_html, _refuse("this is HTML", "save the run page as text, or use its JSON link")
    ),
    _OwnFormat(
        _is_markdown, _refuse("this is a Markdown code block", "remove the lines with ```", line=1)
    ),
    _OwnFormat(_is_binary, _refuse("this is not a text file", FORMATS_HINT)),
    _OwnFormat(_is_checkpoint, _read_checkpoint),
    _OwnFormat(is_page, read_page),
    _OwnFormat(_is_large_receipt, _read_large_receipt),
    _OwnFormat(_is_json, _read_json),
    _OwnFormat(lambda _: True, _read_yaml),
)

_JSON_FORMATS = [row for row in _FORMATS if isinstance(row, _JsonObjects)]
_TEXT_FORMATS = [row for row in _FORMATS if isinstance(row, _TextFile)]
_OWN_FORMATS = [row for row in _FORMATS if isinstance(row, _OwnFormat)]

_TOOL_FORMATS = (*_JSON_FORMATS, *_TEXT_FORMATS, _TABLE)

# What `--format` takes, in the order in which hints list it.
TOOL_FORMAT_NAMES = tuple(dict.fromkeys(name for row in _TOOL_FORMATS for name in row.names))
_NAMES = (*TOOL_FORMAT_NAMES, "manifests")


def check_import_options(given: ImportOptions) -> None:
    """Raise unless every import option, and the format that they name, is known."""
    check_keys(given, ImportOptions.__annotations__, ())
    check_branch(given.get("branch"))
    if given.get("better") not in (None, "lower", "higher"):
        raise InputError(f"better must be lower or higher, and is {quoted(str(given['better']))}")
    name = given.get("format")
    if name is not None and name not in _NAMES:
        raise InputError(
            f"unknown format {quoted(str(name))}", hint=did_you_mean(str(name), _NAMES)
        )


def read_text(
    text: Text, path: str | None, given: ImportOptions, *, in_folder: bool, is_prose: bool = False
) -> Iterable[Item]:
    """Tell a file's format, and return its items.

    Errors are among the items. One is raised, here or while iterating, only if the rest of the
    file cannot be read. A `ForeignError` means that the file is about something else. `is_prose`
    says that the file may merely quote a tool's output.
    """
    name = given.get("format")
    loosely = not in_folder or any(map(given.get, ("unit", "axes", "columns")))
    found = _tool_formats(text, name, loosely=loosely, is_prose=is_prose)
    if not name and not is_prose and list(found) in ([], [_TABLE]):
        _refuse_if_other_output(text)
    # A named format is trusted for a single file, but not for everything in a folder.
    if name != "manifests" and (found or (name and not in_folder)):
        return _read_result_file(text, path, given, _named(name, found) if name else found)
    if in_folder and not _mentions_manifests(text):
        text.check_complete()
        raise ForeignError("it mentions no manifest")
    return next(row for row in _OWN_FORMATS if row.recognises(text)).read(text)


def _refuse_if_other_output(text: Text) -> None:
    # The log of a run, in a manifest or on its page, may quote such output.
    if not (_OWN_KEY.search(text.buffer, 0, limits.MANIFEST_BYTES) or _mentions_manifests(text)):
        refuse_other_output(text.buffer[:_TOP])


def _tool_formats(
    text: Text, name: str | None, *, loosely: bool, is_prose: bool
) -> Sequence[_ToolFormat]:
    """Return the formats that the text may have: none, one of text, or all those of JSON.

    `name` is the format that the user named. With `loosely`, weak signs of a table are enough.
    """
    data, end = text.buffer, limits.MANIFEST_BYTES
    if SCRIPT_START.match(data):
        return _JSON_FORMATS
    is_own = _OWN_KEY.search(data, 0, end) and not _TOOL_START.match(data)
    if name == "manifests" or (not name and (is_own or _is_checkpoint(text))):
        return ()
    has_json = re.search(rb'(?m)^[ \t\r\f\v\[]*+\{\s*+"', data[:_TOP])
    # Go's benchmarks may log lines of JSON among their results.
    if has_json and not re.search(rb"(?<![^\r\n])goarch: ", data[:end]):
        is_result = _any_signature().search(data, 0, end)
        return _JSON_FORMATS if is_result or (loosely and _NON_FINITE.search(data, 0, end)) else ()
    for row in () if is_prose else _TEXT_FORMATS:
        if re.search(row.signature.encode(), data[:end]):
            return [row]
    top = data[:_TOP].decode(errors="replace")
    return [_TABLE] if _TABLE.module.recognises(top, loosely=loosely) else ()


def _named(name: str, found: Sequence[_ToolFormat]) -> list[_ToolFormat]:
    """Return the format of this name. If the tool has two, prefer the one that was `found`."""
    rows = [row for row in _TOOL_FORMATS if name in row.names]
    return [next((row for row in rows if row in found), rows[0])]


@functools.cache
def _any_signature() -> re.Pattern[bytes]:
    return re.compile("|".join(row.signature for row in _JSON_FORMATS).encode())


def _mentions_manifests(text: Text) -> bool:
    """Whether the text may hold manifests, even broken ones, and is not about something else."""
    head = text.buffer[: limits.MANIFEST_BYTES]
    if _MANIFEST_MENTION.search(head):
        return True
    return any(api_version.encode() in head for api_version, _ in REGISTERED)


def _read_result_file(
    text: Text, path: str | None, given: ImportOptions, formats: Sequence[_ToolFormat]
) -> Iterator[Item]:
    content = text.rest(limits.RESULT_FILE_BYTES, "a result file")
    file = result_file.decode_result_file(content, path, given)
    if script := SCRIPT_START.match(content):
        file.text = "\n" * script[0].count(b"\n") + file.text[script.end() :].rstrip("; \t\r\n")
    row = formats[0]
    if not isinstance(row, _JsonObjects):
        items = row.module.read_text(file)
    elif isinstance(row, _JsonFile) and len(formats) == 1:
        items = row.module.read(file)
    else:
        items = _read_json_objects(file, row if len(formats) == 1 else None)
    is_empty = True
    for item in items:
        is_empty = is_empty and isinstance(item, Notice)
        yield item
    if is_empty:
        reasons = file.counted_notices()
        raise ForeignError(
            f"it has no results, only {'; '.join(reasons)}" if reasons else "it has no results"
        )
    yield from file.closing_items()


def _read_json_objects(
    file: "result_file.ResultFile", named: _JsonObjects | None
) -> Iterator[Item]:
    """Yield the items of each top-level object, read in the `named` format or else in its own."""
    log_lines = itertools.count()
    for value, line in documents.json_values(file.text, on_log_line=log_lines.__next__):
        if isinstance(value, InputError):
            row = _format_of_invalid_json(file.text, value, [named] if named else _JSON_FORMATS)
        else:
            row = named or _format_of_object(value, line)
        if isinstance(row, _JsonFile):
            yield from row.module.read(file)
            return
        if isinstance(value, InputError):
            yield from row.module.read_invalid(file)
            break
        yield from row.module.read(file, value)
    if count := next(log_lines):
        yield Notice(f"lines of other output around the JSON, which are left out ({count:,})")


def _format_of_object(value: dict[str, Any], line: int) -> _JsonObjects:
    for row in _JSON_FORMATS:
        if row.module.recognises(value):
            return row
    hint = f"--format takes {', '.join(_NAMES)}"
    raise ForeignError(
        "this is no manifest, and no result file that is known", hint=hint, line=line
    )


def _format_of_invalid_json(
    text: str, error: InputError, rows: Iterable[_JsonObjects]
) -> _JsonObjects:
    """Return the format that reads on past the `error` in this text, or else raise the error."""
    for row in rows:
        if row.if_invalid and row.if_invalid in text:
            return row
    raise error
