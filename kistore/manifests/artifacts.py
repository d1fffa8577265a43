"""Artifact descriptors, which list an artifact's chunks, and manifests' references to artifacts."""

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

# The role of an artifact that is source code.
SOURCE = "source"

_MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9!#$&^_.+-]{0,126}/[a-z0-9][a-z0-9!#$&^_.+-]{0,126}")


class Chunk(NamedTuple):
    """One piece of an artifact. Its `name` is the BLAKE3 hash of its bytes."""

    name: bytes
    size: int


class Descriptor(msgspec.Struct, frozen=True, gc=False):
    """A claim that the chunks with these `hashes`, once joined, have the sha256 `artifact`."""

    artifact: bytes
    size: int
    media_type: str
    hashes: tuple[bytes, ...]

    def chunks(self) -> list[Chunk]:
        """Return the chunks in order. All but the last have `CHUNK_BYTES`."""
        return [
            Chunk(name, min(CHUNK_BYTES, self.size - number * CHUNK_BYTES))
            for number, name in enumerate(self.hashes)
        ]

    def layout_hash(self) -> bytes:
        """Return a hash of the size and the chunks' names, which leaves out the media type.

        The chunk size is fixed, so all true descriptors of one artifact have the same layout.
        """
        return sha256(b"%d\n" % self.size + b"".join(self.hashes)).digest()


class _StoredDescriptor(msgspec.Struct, rename="camel", gc=False):
    """A descriptor's JSON form."""

    chunk_size: int
    chunks: list[str]
    digest: str
    media_type: str
    size: int


class Mention(NamedTuple):
    """A manifest's reference to an artifact. `name` is its file name or URI there, if any."""

    role: str
    digest: str
    name: str | None


def format_descriptor(descriptor: Descriptor) -> bytes:
    """Return the descriptor as canonical JSON."""
    chunks = [each.hex() for each in descriptor.hashes]
    digest = format_digest(descriptor.artifact)
    return encode_struct(
        _StoredDescriptor(CHUNK_BYTES, chunks, digest, descriptor.media_type, descriptor.size)
    )


def parse_descriptor(data: bytes) -> Descriptor:
    """Decode a descriptor. Raise unless it is valid and in canonical form."""
    try:
        stored = msgspec.json.decode(data, type=_StoredDescriptor)
        hashes = tuple(map(bytes.fromhex, stored.chunks))
        descriptor = Descriptor(parse_digest(stored.digest), stored.size, stored.media_type, hashes)
    except (*DECODE_ERRORS, ValueError) as error:
        raise InputError(f"not a valid artifact descriptor: {error}") from None
    check_media_type(stored.media_type)
    chunk_count = (stored.size + CHUNK_BYTES - 1) // CHUNK_BYTES
    if not 0 <= stored.size <= limits.ARTIFACT_BYTES or len(hashes) != chunk_count:
        raise InputError("the descriptor's size does not fit its count of chunks")
    hash_lengths = {len(descriptor.artifact), *map(len, hashes)}
    if hash_lengths != {32} or format_descriptor(descriptor) != data:
        raise InputError("the descriptor is not in canonical form")
    return descriptor


def check_media_type(media_type: str) -> None:
    """Raise unless this is a media type in lowercase and without parameters."""
    if not (isinstance(media_type, str) and _MEDIA_TYPE.fullmatch(media_type)):
        raise InputError(
            f"{quoted(str(media_type))} is not a media type",
            hint="write one in lowercase and without parameters, such as text/plain",
        )


def mentions(spec: Strict) -> Iterator[Mention]:
    """Yield every reference to an artifact in a manifest's `spec`."""
    match spec:
        case BenchmarkRun():
            timing, evidence = spec.timing, spec.evidence
            if timing and (samples := timing.raw_samples):
                yield Mention("samples", samples.digest, samples.uri)
            if evidence and (samples := evidence.raw_samples):
                yield Mention("samples", samples.digest, samples.uri)
            if evidence and (logs := evidence.logs):
                yield Mention("logs", logs.digest, logs.uri)
        case ImplementationRevision(source=source, callable=entry, licensing=licensing):
            if source:
                name = source.file_name or entry.path or None
                yield Mention(SOURCE, source.content_digest, name)
            terms = licensing.evidence
            if terms and terms.digest:
                yield Mention("license", terms.digest, terms.path or None)
        case Candidate(sources=sources) | SourceTree(sources=sources):
            yield from (Mention(SOURCE, digest, path) for path, digest in (sources or {}).items())
        case Custom():
            yield from (Mention(path, digest, None) for path, digest in spec.digests())
        case OperationSpec(reference=reference):
            yield from _mention_of("reference", reference and reference.artifact)
        case WorkloadCase(tensors=tensors):
            for tensor in tensors.values():
                yield from _mention_of("input", tensor.data and tensor.data.artifact)
        case ServingWorkload(dataset=dataset, tokens=tokens):
            if dataset and dataset.digest:
                yield Mention("dataset", dataset.digest, dataset.name)
            for side in (tokens.prompt, tokens.output) if tokens else ():
                if side and side.artifact_digest:
                    yield Mention("tokens", side.artifact_digest, None)


def _mention_of(role: str, reference: object) -> Iterator[Mention]:
    """Yield the mention for an optional `ArtifactRef` field, if it is set."""
    if isinstance(reference, ArtifactRef):
        yield Mention(role, reference.digest, reference.uri)
