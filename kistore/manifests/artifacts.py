"""Artifacts: the descriptors that list their chunks, and the manifests' fields that name them."""

import re
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

import msgspec

from .. import limits
from ..canonical import encode_struct, format_digest, parse_digest
from ..errors import InputError, quoted
from .benchmarks import BenchmarkRun
from .custom import Custom
from .fields import ArtifactRef, Strict
from .serving import ServingWorkload
from .software import Candidate, ImplementationRevision, SourceTree
from .validation import DECODE_ERRORS
from .workloads import OperationSpec, WorkloadCase

CHUNK_BYTES = 8 * limits.MIB

_MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9!#$&^_.+-]{0,126}/[a-z0-9][a-z0-9!#$&^_.+-]{0,126}")


class Chunk(NamedTuple):
    """`name` is the BLAKE3 hash of its bytes."""

    name: bytes
    size: int


class Descriptor(msgspec.Struct, frozen=True, gc=False):
    """A claim that these chunks, joined, have the sha256 `artifact`."""

    artifact: bytes
    size: int
    media_type: str
    hashes: tuple[bytes, ...]

    def chunks(self) -> list[Chunk]:
        return [
            Chunk(name, min(CHUNK_BYTES, self.size - number * CHUNK_BYTES))
            for number, name in enumerate(self.hashes)
        ]

    def layout(self) -> bytes:
        """Chunks have one size, so all true descriptors of an artifact have one layout."""
        return sha256(b"%d\n" % self.size + b"".join(self.hashes)).digest()


class _Stored(msgspec.Struct, rename="camel", gc=False):
    chunk_size: int
    chunks: list[str]
    digest: str
    media_type: str
    size: int


def format_descriptor(descriptor: Descriptor) -> bytes:
    chunks, digest = [each.hex() for each in descriptor.hashes], format_digest(descriptor.artifact)
    return encode_struct(
        _Stored(CHUNK_BYTES, chunks, digest, descriptor.media_type, descriptor.size)
    )


def parse_descriptor(data: bytes) -> Descriptor:
    """Refuses all but the one canonical form."""
    try:
        stored = msgspec.json.decode(data, type=_Stored)
        hashes = tuple(map(bytes.fromhex, stored.chunks))
        descriptor = Descriptor(parse_digest(stored.digest), stored.size, stored.media_type, hashes)
    except (*DECODE_ERRORS, ValueError) as error:
        raise InputError(f"not a valid artifact descriptor: {error}") from None
    check_media_type(stored.media_type)
    if not 0 <= stored.size <= limits.ARTIFACT_BYTES or len(hashes) != -(
        -stored.size // CHUNK_BYTES
    ):
        raise InputError("the descriptor's size does not fit its count of chunks")
    if {len(descriptor.artifact), *map(len, hashes)} != {32} or format_descriptor(
        descriptor
    ) != data:
        raise InputError("the descriptor is not in canonical form")
    return descriptor


def check_media_type(media_type: str) -> None:
    if not (isinstance(media_type, str) and _MEDIA_TYPE.fullmatch(media_type)):
        raise InputError(
            f"{quoted(str(media_type))} is not a media type",
            hint="write one in lowercase and without parameters, such as text/plain",
        )


class Mention(NamedTuple):
    """A manifest's reference to an artifact. `name` is its file name or URI there, if any."""

    role: str
    digest: str
    name: str | None


SOURCE, LICENSE = "source", "license"


def mentions(spec: Strict) -> Iterator[Mention]:
    match spec:
        case BenchmarkRun(timing=timing, evidence=evidence):
            yield from _of("samples", timing and timing.raw_samples)
            yield from _of("samples", evidence and evidence.raw_samples)
            yield from _of("logs", evidence and evidence.logs)
        case ImplementationRevision(source=source, callable=entry, licensing=licensing):
            if source:
                name = source.file_name or entry.path or None
                yield Mention(SOURCE, source.content_digest, name)
            if (terms := licensing.evidence) and terms.digest:
                yield Mention(LICENSE, terms.digest, terms.path or None)
        case Candidate(sources=sources) | SourceTree(sources=sources):
            yield from (Mention(SOURCE, digest, path) for path, digest in (sources or {}).items())
        case Custom():
            yield from (Mention(path, digest, None) for path, digest in spec.digests())
        case OperationSpec(reference=reference):
            yield from _of("reference", reference and reference.artifact)
        case WorkloadCase(tensors=tensors):
            for tensor in tensors.values():
                yield from _of("input", tensor.data and tensor.data.artifact)
        case ServingWorkload(dataset=dataset, tokens=tokens):
            if dataset and dataset.digest:
                yield Mention("dataset", dataset.digest, dataset.name)
            for side in (tokens.prompt, tokens.output) if tokens else ():
                if side and side.artifact_digest:
                    yield Mention("tokens", side.artifact_digest, None)


def _of(role: str, reference: object) -> Iterator[Mention]:
    if isinstance(reference, ArtifactRef):
        yield Mention(role, reference.digest, reference.uri)
