"""`digest`: manifests' digests, without a store."""

from collections.abc import Iterator, Mapping
from typing import Any

from .canonical import format_digest
from .errors import InputError
from .importers.sources import Reader, Source
from .manifests.manifest import Labelled, manifest_from_value, parse_quickly
from .results import FileDigest, Problem


def digest_manifest(manifest: Mapping[str, Any] | str | bytes) -> bytes:
    if not isinstance(manifest, str | bytes):
        return manifest_from_value(manifest).manifest.digest
    text = manifest if isinstance(manifest, bytes) else manifest.encode(errors="surrogatepass")
    if found := parse_quickly(text):
        return found.manifest.digest
    digests = []
    for item in Reader((text,)):
        if isinstance(item, InputError):
            raise item
        if isinstance(item, Labelled):
            digests.append(item.manifest.digest)
        if len(digests) > 1:
            raise InputError("the text holds several manifests", hint="use `digest_files`")
    return digests[0]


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
