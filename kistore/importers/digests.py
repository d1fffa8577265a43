"""Compute the digests of manifests and files without a store, for `digest` and `digest_files`."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..arguments import Source
from ..canonical import format_digest
from ..errors import InputError
from ..manifests.manifest import Labelled, manifest_from_value
from ..proofs.receipts import OpenedReceipt
from ..proofs.verdicts import contents_of
from ..results import FileDigest, as_problem
from .items import VerifiedStatement
from .reader import Reader


def read_one_manifest(manifest: Mapping[str, Any] | bytes) -> Labelled:
    """Validate a manifest given as a mapping, or as text that must hold exactly one."""
    if not isinstance(manifest, bytes):
        return manifest_from_value(manifest)
    found = []
    for item in Reader((manifest,)):
        if isinstance(item, InputError):
            raise item
        if isinstance(item, Labelled):
            found.append(item)
        if len(found) > 1:
            raise InputError("the text holds several manifests", hint="use `digest_files`")
    if not found:
        raise InputError("the text holds no manifest", hint="use `digest_files`")
    return found[0]


def digest_sources(sources: tuple[Source, ...]) -> Iterator[FileDigest]:
    """Yield a row for each manifest, statement, part of a receipt and error in the sources."""
    reader = Reader(sources)
    for item in reader:
        if isinstance(item, InputError):
            yield FileDigest(file=item.file, problem=as_problem(item))
        elif isinstance(item, Labelled):
            digest = format_digest(item.manifest.digest)
            name = item.label.metadata.name
            yield FileDigest(file=reader.file, digest=digest, kind=item.manifest.kind, name=name)
        elif isinstance(item, VerifiedStatement):
            statement = item.signed.statement
            digest = format_digest(statement.digest)
            name = f"by {statement.author.name}"
            yield FileDigest(file=reader.file, digest=digest, kind=statement.type, name=name)
        elif isinstance(item, OpenedReceipt):
            for each in contents_of(item):
                yield FileDigest(
                    file=reader.file, digest=each.digest, kind=each.kind, name=each.name
                )
