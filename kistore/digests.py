"""`digest`: manifests' digests, without a store."""

from collections.abc import Iterator, Mapping
from typing import Any

from .canonical import format_digest
from .errors import InputError
from .importers.sources import Reader, Source
from .manifests.manifest import Labelled, manifest_from_value
from .results import FileDigest, Problem


def read_one_manifest(manifest: Mapping[str, Any] | bytes) -> Labelled:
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
    return found[0]


def as_problem(error: InputError) -> Problem:
    return Problem(
        message=error.message, hint=error.hint, file=error.file, line=error.line, field=error.field
    )


def digest_sources(sources: tuple[Source, ...]) -> Iterator[FileDigest]:
    reader = Reader(sources)
    for item in reader:
        if isinstance(item, InputError):
            yield FileDigest(file=item.file, problem=as_problem(item))
        elif isinstance(item, Labelled):
            digest, name = format_digest(item.manifest.digest), item.label.metadata.name
            yield FileDigest(file=reader.file, digest=digest, kind=item.manifest.kind, name=name)
