"""Documents, which the splitters yield, and items, which readers make of them; with helpers.

A "node" is a document or a part of one: either undecoded JSON, as a `msgspec.Raw`, or a plain
value.
"""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from ..canonical import canonicalize
from ..errors import FieldPath, InputError, quoted
from ..manifests.fields import Strict
from ..manifests.labels import EXTRA_FACTS, Label, accept_label, check_label_size, format_label
from ..manifests.manifest import Labelled, manifest_from_value, parse_manifest
from ..manifests.validation import DECODE_ERRORS, check_keys, describe, parse_json
from ..policy.statements import Signed
from ..proofs.checkpoints import BareCheckpoint
from ..proofs.misconduct import Accusation, Fork
from ..proofs.receipts import OpenedReceipt

T = TypeVar("T")

# The lists of a submission bundle. Their items are streamed one by one, like those of an array.
SECTIONS = ("projects", "operations", "workloads", "implementations", "runs")

# The hint for input that is of no known format.
FORMATS_HINT = (
    "kistore reads manifests in JSON or YAML, run bundles, submission bundles, "
    "saved run pages, catalog exports, signed statements and receipts; and the results of "
    "SOL-ExecBench, FlashInfer-Bench, NVBench, Google Benchmark, pytest-benchmark, hyperfine, "
    "KernelBench, Liger, MLPerf, vLLM, SGLang, llama-bench, Nsight Compute, pyperf, asv, Go, "
    "criterion, JMH and github-action-benchmark, and CSV tables"
)

Misconduct = Fork | Accusation

_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class MappingWithLines(dict[str, Any]):
    """A mapping that knows the line of each key."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


class Document(msgspec.Struct, frozen=True, gc=False):
    """One top-level value of a file, or one item of its array or submission bundle.

    `node` is left as undecoded JSON where possible, so that the fast path can decode it.
    """

    node: Any
    line: int | None = None
    path: FieldPath = ()


class Notice(NamedTuple):
    """A message for the user about input that was not refused."""

    text: str


class VerifiedStatement(NamedTuple):
    """A statement whose signature has been verified, and the file and line that it came from."""

    signed: Signed
    file: str | None = None
    line: int | None = None


class Correction(NamedTuple):
    """An export's unsigned claim that `run` supersedes another run, or else was retracted.

    `supersedes_id` is the other run's id in the export.
    """

    run: bytes
    supersedes_id: str | None = None
    retracted_at: str | None = None
    reason: str | None = None


class EnclosedArtifact(NamedTuple):
    """An artifact that came with manifests. `is_original` marks the file that they came from."""

    data: bytes
    is_original: bool = False


# A name that the user did not choose, and that other work may have too: a task that is named after
# its file, a task that a program named, or a candidate that the file does not name.
SharedName = Literal["file", "program", "candidate"]


class ImportedFile(NamedTuple):
    """What a tool's result file gave, which follows its runs so that `add` can advise on them.

    `original` is the file's digest, or None if it is not kept.
    """

    name: str | None
    original: str | None
    runs: list[bytes]
    shared_name: SharedName | None
    personal_details: list[str]


# Errors are yielded, not raised, so that the caller can choose to go on.
Item = (
    Labelled
    | InputError
    | Notice
    | VerifiedStatement
    | Correction
    | OpenedReceipt
    | Misconduct
    | BareCheckpoint
    | EnclosedArtifact
    | ImportedFile
)


def enter_section(section: str, seen: set[str]) -> None:
    """Raise unless this is a new, known key of a submission bundle, and add it to `seen`."""
    check_keys({section: None}, SECTIONS, ())
    if section in seen:
        raise InputError(f"duplicate key {quoted(section)}")
    seen.add(section)


def members(node: Any, expected: str = "an object") -> Mapping[str, Any]:
    """Return an object's members as nodes. Raise for a duplicate key, or if it is not an object."""
    if isinstance(node, msgspec.Raw):
        text = bytes(node)
        try:
            found = _decode_members(text)
        except DECODE_ERRORS:
            pass
        else:
            # As in `parse_quickly`, equal counts of colons prove that no duplicate key was dropped.
            if b"\\u003" not in text and msgspec.json.encode(found).count(b":") == text.count(b":"):
                return found
        node = parse_json(text)
    if not isinstance(node, Mapping):
        raise InputError(f"expected {expected}, found {describe(node)}")
    return node


def as_value(node: Any) -> Any:
    """Return a node as a plain value, decoding it if it is JSON text."""
    return parse_json(bytes(node)) if isinstance(node, msgspec.Raw) else node


def as_type(node: Any, kind: type[T]) -> T:
    """Convert a node that is not a manifest to the given type. `4.0` counts as an integer."""
    try:
        if isinstance(node, msgspec.Raw):
            return msgspec.json.decode(node, type=kind, strict=False)
        value = msgspec.convert(node, kind, strict=False)
        # Python's strings can hold unpaired surrogates, which a label cannot.
        msgspec.json.encode(value)
        return value
    except (*DECODE_ERRORS, UnicodeEncodeError) as error:
        raise InputError(str(error)) from None


def read_manifest(node: Any, *path: str, kinds: tuple[type[Strict], ...] = ()) -> Labelled:
    """Validate a node as a manifest, which must be of one of `kinds` if any are given.

    `path` is the node's place in its document, for errors.
    """
    try:
        is_text = isinstance(node, msgspec.Raw)
        found = parse_manifest(bytes(node)) if is_text else manifest_from_value(node)
        if kinds and not isinstance(found.manifest.spec, kinds):
            expected = " or ".join(kind.__name__ for kind in kinds)
            raise InputError(f"expected kind {expected}, found {found.manifest.kind}")
    except InputError as error:
        raise error.under(*path) from None
    return found


def with_facts(found: Labelled, **facts: Any) -> Labelled:
    """Return the manifest labelled with its metadata and these facts, within the size limit."""
    label = Label(found.label.metadata, **facts)
    check_label_size(format_label(label))
    return Labelled(found.manifest, label)


def read_exported(fields: Mapping[str, Any]) -> Labelled:
    """Read a manifest that `export` wrote with the rest of its label under `EXTRA_FACTS`."""
    rest = {name: node for name, node in fields.items() if name != EXTRA_FACTS}
    is_text = isinstance(fields[EXTRA_FACTS], msgspec.Raw)
    found = read_manifest(msgspec.Raw(msgspec.json.encode(rest)) if is_text else rest)
    try:
        facts = {name: as_value(node) for name, node in members(fields[EXTRA_FACTS]).items()}
        check_keys(facts, Label.__struct_encode_fields__[1:], ())
        label = accept_label(canonicalize(facts | {"metadata": as_value(fields["metadata"])}))
    except InputError as error:
        raise error.under(EXTRA_FACTS) from None
    return Labelled(found.manifest, label)


def line_of(document: Document, path: FieldPath) -> int | None:
    """Return the line of the field at `path`, or of its nearest ancestor that can be found."""
    node, line = document.node, document.line
    if isinstance(node, msgspec.Raw):
        return line and line + _lines_before(bytes(node), path)
    for step in path:
        if isinstance(node, MappingWithLines) and isinstance(step, str) and step in node:
            node, line = node[step], node.lines[step]
        elif isinstance(node, list) and isinstance(step, int):
            node = node[step]
            if isinstance(node, MappingWithLines):
                line = min(node.lines.values(), default=line)
        else:
            break
    return line


def _lines_before(text: bytes, path: FieldPath) -> int:
    """Return the count of line breaks in JSON text before the value at `path`."""
    if not path or b"\n" not in text:
        return 0
    try:
        if isinstance(path[0], int):
            children = dict(enumerate(msgspec.json.decode(text, type=list[msgspec.Raw])))
        else:
            children = msgspec.json.decode(text, type=dict[Any, msgspec.Raw])
    except DECODE_ERRORS:
        return 0
    # Each child is a verbatim part of the text, and they come in order.
    position = 0
    for step, child in children.items():
        if isinstance(step, str):
            position = _after_key(text, position)
        position = text.find(bytes(child), position)
        if position < 0:
            break
        if step == path[0]:
            return text.count(b"\n", 0, position) + _lines_before(bytes(child), path[1:])
        position += len(child)
    return 0


def _after_key(text: bytes, position: int) -> int:
    key = re.compile(rb'"(?:[^"\\]++|\\.)*+"').search(text, position)
    return key.end() if key else position
