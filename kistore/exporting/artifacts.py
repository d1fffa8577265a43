"""Reads artifacts out of a store: to check one, to write one, or to check out source files."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import file_digest

import msgspec
from msgspec.structs import replace

from .. import limits
from ..arguments import Writable
from ..canonical import format_digest, parse_digest
from ..errors import DamagedStoreError, InputError, RefError, quoted
from ..manifests.artifacts import SOURCE, Descriptor, Mention, mentions
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import split_unit
from ..manifests.kinds import IMPLEMENTATION_KINDS
from ..manifests.software import ImplementationRevision, ProjectRevision
from ..manifests.validation import DECODE_ERRORS
from ..progress import OnProgress, Progress
from ..query import refs
from ..query.artifacts import artifact_row, held_descriptor, status_of
from ..query.context import linked
from ..query.snapshot import Snapshot, StoredManifest, snapshot
from ..results import Artifact, CheckedOut, Samples
from ..storage.chunks import RE_ADD, Chunks, describe_chunk
from ..storage.files import as_store_error, draft_file, replacing
from ..storage.folder import Folder


def get_artifact(
    folder: Folder, ref: str, destination: str | os.PathLike[str] | Writable, progress: OnProgress
) -> Artifact:
    """Write a held artifact to a path or a stream, and return its description."""
    descriptor, row = _resolve_held(folder, ref)
    with ExitStack() as stack:
        if isinstance(destination, str | os.PathLike):
            stack.enter_context(as_store_error("write the artifact"))
            destination = stack.enter_context(replacing(destination))
        done = 0
        for data in folder.chunks.stream(descriptor):
            write_all(destination, data)
            done += len(data)
            progress(Progress("writing", done, descriptor.size))
    return row


def check_artifact(folder: Folder, ref: str) -> Artifact:
    """Rehash a held artifact's chunks and return its description, or raise if one is damaged."""
    descriptor, row = _resolve_held(folder, ref)
    if faults := folder.chunks.faults(descriptor):
        number, fault = faults[0]
        others = len(faults) - 1
        more = f"; `kistore verify` lists {others:,} more" if others else ""
        raise DamagedStoreError(f"{describe_chunk(descriptor, number)}: {fault}{more}", hint=RE_ADD)
    return row


def check_out(folder: Folder, ref: str, target: str | os.PathLike[str]) -> CheckedOut:
    """Write an implementation's files below `target`, and return what was written.

    It creates only new, plain files. It replaces nothing, and follows no link.
    """
    files: dict[tuple[str, ...], tuple[Descriptor, Artifact]] = {}
    notices = []
    with snapshot(folder) as view:
        implementation = _resolve_implementation(view, ref)
        named = _files_of(view, implementation)
        if SOURCE not in (each.role for each in named):
            raise _no_source_error(implementation)
        for mention in named:
            artifact = parse_digest(mention.digest)
            if mention.role != SOURCE and not status_of(view, artifact).held:
                notices.append(f"its {mention.role} file {mention.digest} is not held")
                continue
            descriptor = held_descriptor(view, artifact)
            parts = _safe_path_parts(mention)
            row = replace(artifact_row(view, artifact, mention), name="/".join(parts))
            if files.setdefault(parts, (descriptor, row))[0] != descriptor:
                raise InputError(f"the implementation names two files {quoted('/'.join(parts))}")
    with as_store_error(f"write to {os.fspath(target)}"):
        os.makedirs(target, exist_ok=True)
        for parts, (descriptor, _) in files.items():
            _write_new(target, parts, folder.chunks, descriptor)
    return CheckedOut(
        implementation=format_digest(implementation.manifest.digest),
        folder=os.path.abspath(target),
        files=tuple(row for _, row in files.values()),
        notices=tuple(notices),
    )


def sources_of(folder: Folder, ref: str) -> dict[str, str]:
    """Return the text of the source files of an implementation, or of a run's, by path."""
    with snapshot(folder) as view:
        named = _files_of(view, _resolve_implementation(view, ref))
        return {
            each.name or each.digest: _read(view, each).decode(errors="surrogateescape")
            for each in named
            if each.role == SOURCE
        }


class _StoredSamples(msgspec.Struct):
    samples: list[float]
    unit: str


def samples_of(folder: Folder, ref: str) -> Samples:
    """Return the samples that `record` or an importer kept for a run."""
    found = Samples()
    with snapshot(folder) as view:
        run = refs.resolve_run(view, ref).run
        mention = next((each for each in mentions(run) if each.role == "samples"), None)
        if mention is None:
            return found
        try:
            stored = msgspec.json.decode(_read(view, mention), type=_StoredSamples)
        except DECODE_ERRORS:
            hint = f"`artifact_get` returns the bytes of {mention.digest}"
            raise InputError("its samples are in another tool's format", hint=hint) from None
    found += stored.samples
    found.unit = split_unit(stored.unit)[0]
    return found


def _files_of(view: Snapshot, implementation: StoredManifest) -> list[Mention]:
    """Return the files that an implementation names. Its source tree, if held, has the sources."""
    named = list(mentions(implementation.manifest.spec))
    if tree := linked(view, implementation.manifest.spec, "sources"):
        return [*mentions(tree.manifest.spec), *(m for m in named if m.role != SOURCE)]
    return named


def _read(view: Snapshot, mention: Mention) -> bytes:
    """Return an artifact's bytes, or raise if it is not held or is too large to keep in memory."""
    descriptor = held_descriptor(view, parse_digest(mention.digest))
    if descriptor.size > limits.BATCH_BYTES:
        reason = f"{mention.digest} is larger than {limits.in_mib(limits.BATCH_BYTES)}"
        raise InputError(reason, hint="`artifact_get` streams it")
    return b"".join(view.folder.chunks.stream(descriptor))


def write_all(stream: Writable, data: bytes) -> None:
    """Write all of `data`, even to an unbuffered stream that takes only part at a time."""
    while type(count := stream.write(data)) is int and 0 < count < len(data):
        data = data[count:]


def _resolve_held(folder: Folder, ref: str) -> tuple[Descriptor, Artifact]:
    with snapshot(folder) as view:
        artifact = refs.resolve_artifact(view, ref)
        return held_descriptor(view, artifact), artifact_row(view, artifact)


def _resolve_implementation(view: Snapshot, ref: str) -> StoredManifest:
    """Return the implementation that a reference names, directly or through one of its runs.

    Implementations are tried first, since a run often has the same name as its implementation.
    """
    with suppress(RefError):
        return refs.resolve_kind(view, ref, IMPLEMENTATION_KINDS, "an implementation")
    kinds = (*IMPLEMENTATION_KINDS, BenchmarkRun)
    run = refs.resolve_kind(view, ref, kinds, "an implementation or a benchmark run")
    if implementation := linked(view, run.manifest.spec, "implementation"):
        return implementation
    raise RefError(f"the implementation of {quoted(ref)} is not in the store")


def _no_source_error(implementation: StoredManifest) -> RefError:
    """Return the error for an implementation that names no source file."""
    spec = implementation.manifest.spec
    revision = (
        spec.project_revision if isinstance(spec, ImplementationRevision) else ProjectRevision()
    )
    parts = (revision.repository, revision.commit or revision.version)
    place = " at ".join(part for part in parts if part)
    return RefError(
        f"the implementation {implementation.label.title} names no source file",
        hint=f"it names the repository {place}" if revision.repository else None,
    )


def _safe_path_parts(mention: Mention) -> tuple[str, ...]:
    """Return the parts of the relative path to write a file to, and raise if it is not safe."""
    name = mention.name or mention.digest.removeprefix("sha256:")
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    # A `.git` folder can make Git run commands as soon as anyone asks for `git status`.
    forbidden = {"..", ".git"}.intersection(part.casefold().rstrip(" ") for part in parts)
    if not parts or forbidden or name.startswith("/") or "\\" in name or not name.isprintable():
        raise InputError(
            f"the file name {quoted(name)} is not safe to write",
            hint=f"`kistore artifact get {mention.digest[7:19]} -o FILE` lets you choose the name",
        )
    return parts


@contextmanager
def _opened(path: str | os.PathLike[str], flags: int, parent: int | None) -> Iterator[int]:
    """Open a path relative to the folder `parent`, and yield its file descriptor."""
    descriptor = os.open(path, flags, 0o666, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _write_new(
    root: str | os.PathLike[str], parts: tuple[str, ...], chunks: Chunks, descriptor: Descriptor
) -> None:
    """Write an artifact to a new file below `root`, unless that file has its content already.

    Each folder is opened from its parent's file descriptor, so that no link can lead outside.
    """
    name = parts[-1]
    failure = f"{os.path.join(root, *parts)} cannot be written"
    hint = "check out into an empty folder"
    with ExitStack() as stack:
        parent = stack.enter_context(_opened(root, os.O_RDONLY | os.O_DIRECTORY, None))
        for part in parts[:-1]:
            with suppress(FileExistsError):
                os.mkdir(part, dir_fd=parent)
            try:
                flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
                parent = stack.enter_context(_opened(part, flags, parent))
            except NotADirectoryError:
                raise InputError(f"{failure}: {part} is a link or a file", hint=hint) from None
        if _has_content(name, parent, descriptor.artifact):
            return
        try:
            _create(name, parent, chunks.stream(descriptor))
        except FileExistsError:
            raise InputError(f"{failure}: something else has that name", hint=hint) from None


def _create(name: str, parent: int, pieces: Iterator[bytes]) -> None:
    """Create a file in the folder `parent`, and raise `FileExistsError` if the name is taken.

    It writes a draft first, so that a killed process never leaves part of a file under the name.
    """
    draft = f".kistore-{os.urandom(8).hex()}"
    with draft_file(draft, dir_fd=parent) as file:
        file.writelines(pieces)
        file.flush()
        try:
            os.link(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
        except OSError:
            # Not every file system has hard links. Creating an empty file claims the name instead,
            # and also fails if the name is taken.
            with _opened(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, parent):
                try:
                    os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
                except BaseException:
                    os.unlink(name, dir_fd=parent)
                    raise


def _has_content(name: str, parent: int, digest: bytes) -> bool:
    """Whether `name` is a plain file in the folder `parent` whose sha256 is `digest`."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError), _opened(name, flags, parent) as existing:
        if os.path.isfile(existing):
            with open(existing, "rb", closefd=False) as file:
                return file_digest(file, "sha256").digest() == digest
    return False
