"""Recognise a stream's form by its content, and read its manifests."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import msgspec

from .. import limits
from ..arguments import ImportOptions
from ..errors import InputError
from ..late import lazy_module
from ..manifests.custom import REGISTERED
from ..manifests.kinds import KINDS, OWN_KINDS
from ..manifests.labels import EXTRA_FACTS
from ..manifests.manifest import MANIFEST_FIELDS, parse_quickly
from ..manifests.validation import check_keys, parse_json
from ..policy.statements import unwrap
from ..proofs.misconduct import ACCUSATION_FIELDS, FORK_FIELDS, open_accusation, open_fork
from ..proofs.receipts import RANK_FIELDS, RECEIPT_FIELDS, open_receipt
from ..tlog.dsse import ENVELOPE_FIELDS
from .items import (
    SECTIONS,
    Document,
    Item,
    Offer,
    line_of,
    members,
    plain,
    read_exported,
    read_manifest,
)
from .json_documents import json_documents, looks_like_json
from .kernelindex import RUN_BUNDLE_FIELDS, CatalogReader, read_run_bundle, read_submission_item
from .page import looks_like_page, read_page
from .streams import Text

if TYPE_CHECKING:
    from . import yaml_documents as importers_yaml_documents
    from .tools import formats
else:
    formats = lazy_module("kistore.importers.tools.formats")
    importers_yaml_documents = lazy_module("kistore.importers.yaml_documents")


FORMS = (
    "kistore reads manifests in JSON or YAML, run bundles, submission bundles, "
    "saved run pages, catalog exports, signed statements and receipts; and the results of "
    "SOL-ExecBench, FlashInfer-Bench, NVBench, Google Benchmark, pytest-benchmark, hyperfine, "
    "KernelBench and Liger, and CSV tables"
)

_MENTION = re.compile(
    rb"""kernelindex\.dev|kistore/v1|vnd\.in-toto|"""
    rb"""\"table"\s*:\s*"\w+"\s*,\s*"row"|kind["']?\s*:\s*["']?(?:%b)\b"""
    % "|".join(name for name, kind in KINDS.items() if kind not in OWN_KINDS).encode()
)

_OWN = re.compile(
    rb"""(?<!\\)"(?:apiVersion|payloadType|row|accused)"\s*:|(?m:^[ -]*apiVersion:)"""
)
_RECEIPT = re.compile(rb'\s*\{\s*"(?:%b)"\s*:' % "|".join(RANK_FIELDS).encode())


def mentions_manifests(text: Text) -> bool:
    """False for files that are plainly about something else, as opposed to broken."""
    head = text.buffer[: limits.MANIFEST_BYTES]
    return bool(_MENTION.search(head)) or any(each.encode() in head for each, _ in REGISTERED)


def holds_results(text: Text, given: ImportOptions, *, in_folder: bool) -> bool:
    """Whether it is for the importers of tools' files, which are loaded only then."""
    if name := given.get("format"):
        return name != "manifests" and (not in_folder or _looks_so(text, given, in_folder))
    return not _OWN.search(text.buffer, 0, limits.MANIFEST_BYTES) and _looks_so(
        text, given, in_folder
    )


def _looks_so(text: Text, given: ImportOptions, in_folder: bool) -> bool:
    return formats.looks_like_results(text, given, in_folder=in_folder)


def read_text(text: Text) -> Iterator[Item]:
    """Raises only where the rest of the stream cannot be read."""
    if re.match(rb"(?i)\s*<(?:!doctype html|html)", text.buffer):
        raise InputError("this is HTML", hint="save the run page as text, or use its JSON link")
    if re.match(rb"\s*```", text.buffer):
        raise InputError("this is a Markdown code block", hint="remove the lines with ```", line=1)
    if b"\x00" in text.buffer[:1024]:
        raise InputError("this is not a text file", hint=FORMS)
    if looks_like_page(text):
        yield from read_page(text)
    elif len(text.buffer) > limits.DOCUMENT_BYTES and _RECEIPT.match(text.buffer):
        # Only a receipt may be larger than a document, and only alone in its file.
        yield open_receipt(parse_json(text.rest(limits.RECEIPT_BYTES, "a receipt")))
    elif looks_like_json(text):
        yield from read_documents(_noting_the_end(json_documents(text)))
    else:
        yield from read_documents(_noting_the_end(importers_yaml_documents.yaml_documents(text)))


def read_values(values: Iterable[Mapping[str, object]]) -> Iterator[Item]:
    """The same forms, given as dicts and lists. Catalog rows among them count as one export."""
    return read_documents(document for value in values for document in _split(value))


def _split(value: Mapping[str, object]) -> Iterator[Document | InputError]:
    if next(iter(value), None) not in SECTIONS:
        yield Document(value)
        return
    for section, items in value.items():
        try:
            check_keys({section: items}, SECTIONS, ())
            if not isinstance(items, list | tuple):
                raise InputError("expected a list", path=(section,))
        except InputError as error:
            yield error
        else:
            yield from (Document(item, None, (section, n)) for n, item in enumerate(items))


def _noting_the_end(documents: Iterator[Document | InputError]) -> Iterator[Document | InputError]:
    try:
        yield from documents
    except InputError as error:
        error.reason += "; nothing after this was read"
        raise


def read_documents(documents: Iterable[Document | InputError]) -> Iterator[Item]:
    catalog = CatalogReader()
    failure = None
    try:
        for document in documents:
            if isinstance(document, InputError):
                yield document
            else:
                yield from _read(document, catalog)
    except InputError as error:
        failure = error
    for document in catalog.finish():
        yield from _read(document, catalog)
    yield from catalog.notices()
    if failure:
        raise failure


def _read(document: Document, catalog: CatalogReader) -> Iterable[Item]:
    node, path = document.node, document.path
    try:
        if path and isinstance(path[0], str):
            return read_submission_item(path[0], node)
        if isinstance(node, msgspec.Raw) and (found := parse_quickly(bytes(node))):
            return (found,)
        fields = members(node, "a manifest or a bundle")
        if EXTRA_FACTS in fields:
            return (read_exported(fields),)
        if fields.keys() & MANIFEST_FIELDS:
            return (read_manifest(node),)
        if len(fields.keys() & RECEIPT_FIELDS) > 2:
            return (open_receipt(plain(node)),)
        if len(fields.keys() & ACCUSATION_FIELDS) > 1:
            return (open_accusation(plain(node)),)
        if len(fields.keys() & FORK_FIELDS) > 1:
            return (open_fork(plain(node)),)
        if len(fields.keys() & ENVELOPE_FIELDS) > 1:
            return (Offer(unwrap(plain(node)), line=document.line),)
        if fields.keys() & {"table", "row"}:
            return catalog.read(document, fields)
        if fields.keys() & RUN_BUNDLE_FIELDS:
            return read_run_bundle(node)
        if fields.keys() & SECTIONS:
            check_keys(fields, SECTIONS, ())
            raise InputError("a submission bundle must be a document of its own")
        plain(node)  # Broken JSON is the likelier cause, if there is any.
        raise InputError("this is no manifest: it has no `apiVersion` and no `kind`", hint=FORMS)
    except InputError as error:
        error.line = line_of(document, error.path)
        return (error.under(*path),)
