"""Turn documents into items: tell from its keys what each one is, and validate it.

A document may be a manifest, a bundle, a catalog row, a statement, a receipt, a checkpoint or
evidence of misconduct. It comes from a JSON or YAML file, or from Python values.
"""

from collections.abc import Iterable, Iterator, Mapping

import msgspec

from ..errors import InputError
from ..manifests.labels import EXTRA_FACTS
from ..manifests.manifest import MANIFEST_FIELDS, Labelled, parse_quickly
from ..manifests.validation import check_keys, describe, validate
from ..policy.statements import unwrap
from ..proofs.checkpoints import CHECKPOINT_FIELDS, BareCheckpoint
from ..proofs.misconduct import ACCUSATION_FIELDS, FORK_FIELDS, open_accusation, open_fork
from ..proofs.receipts import RECEIPT_FIELDS, open_receipt
from ..tlog.dsse import ENVELOPE_FIELDS
from .items import (
    FORMATS_HINT,
    SECTIONS,
    Document,
    Item,
    VerifiedStatement,
    as_value,
    line_of,
    members,
    read_exported,
    read_manifest,
)
from .kernelindex import RUN_BUNDLE_FIELDS, CatalogReader, read_run_bundle, read_submission_item

# What a splitter yields: a document to read, or else what it has made of one already.
_Piece = Document | Labelled | InputError


def read_file_documents(documents: Iterator[_Piece]) -> Iterator[Item]:
    """Yield the items of a file's documents. Raise only if the rest of the file cannot be read."""
    return _read_documents(_noting_where_reading_stops(documents))


def read_values(values: Iterable[Mapping[str, object]]) -> Iterator[Item]:
    """Yield the items of documents given as dicts. Catalog rows among them count as one export."""
    return _read_documents(document for value in values for document in _documents_of_value(value))


def _documents_of_value(value: Mapping[str, object]) -> Iterator[Document | InputError]:
    """Yield the value as one document or, for a submission bundle, each item of its sections."""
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


def _noting_where_reading_stops(documents: Iterator[_Piece]) -> Iterator[_Piece]:
    """Pass the documents on, and add to a raised error that the rest was not read."""
    try:
        yield from documents
    except InputError as error:
        error.reason += "; nothing after this was read"
        raise


def _read_documents(documents: Iterable[_Piece]) -> Iterator[Item]:
    """Yield the documents' items. Catalog rows that were set aside are read even after an error."""
    catalog = CatalogReader()
    failure = None
    try:
        for document in documents:
            if isinstance(document, Document):
                yield from _read_document(document, catalog)
            else:
                yield document
    except InputError as error:
        failure = error
    for document in catalog.finish():
        yield from _read_document(document, catalog)
    yield from catalog.notices()
    if failure:
        raise failure


def _read_document(document: Document, catalog: CatalogReader) -> Iterable[Item]:
    """Return the items of one document, or else its error."""
    node, path = document.node, document.path
    try:
        if path and isinstance(path[0], str):
            return read_submission_item(path[0], node)
        if isinstance(node, msgspec.Raw) and (found := parse_quickly(bytes(node))):
            return (found,)
        if isinstance(node, str):
            raise InputError(
                f"expected a manifest or a bundle, found {describe(node)}", hint=FORMATS_HINT
            )
        fields = members(node, "a manifest or a bundle")
        if EXTRA_FACTS in fields:
            return (read_exported(fields),)
        if fields.keys() & MANIFEST_FIELDS:
            return (read_manifest(node),)
        if len(fields.keys() & RECEIPT_FIELDS) > 2:
            return (open_receipt(as_value(node)),)
        if len(fields.keys() & ACCUSATION_FIELDS) > 1:
            return (open_accusation(as_value(node)),)
        if len(fields.keys() & FORK_FIELDS) > 1:
            return (open_fork(as_value(node)),)
        if fields.keys() >= set(CHECKPOINT_FIELDS):
            note = validate(as_value(fields["note"]), str)
            return (BareCheckpoint(note.encode(errors="surrogatepass")),)
        if len(fields.keys() & ENVELOPE_FIELDS) > 1:
            return (VerifiedStatement(unwrap(as_value(node)), line=document.line),)
        if fields.keys() & {"table", "row"}:
            return catalog.read(document, fields)
        if fields.keys() & RUN_BUNDLE_FIELDS:
            return read_run_bundle(node)
        if fields.keys() & SECTIONS:
            check_keys(fields, SECTIONS, ())
            raise InputError("a submission bundle must be a document of its own")
        as_value(node)  # If the JSON is invalid too, that is the more useful error.
        raise InputError(
            "this is no manifest: it has no `apiVersion` and no `kind`", hint=FORMATS_HINT
        )
    except InputError as error:
        error.line = line_of(document, error.path)
        return (error.under(*path),)
