"""Adds artifacts: stages their chunks, and then installs and logs them in one commit."""

import io
import os
import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from hashlib import sha256
from typing import NamedTuple

from .. import limits
from ..arguments import ArtifactSource, Readable
from ..canonical import format_digest
from ..errors import InputError
from ..importers.streams import unreadable
from ..input_files import open_input
from ..manifests.artifacts import Descriptor, check_media_type
from ..policy.corrections import redactions_of
from ..progress import OnProgress, Progress
from ..query.artifacts import artifact_row, describe_redaction
from ..query.snapshot import Snapshot, snapshot
from ..results import Artifact
from ..storage.artifacts import descriptors_of, is_checked
from ..storage.chunks import Staging, describe_stream, too_large
from ..storage.files import as_store_error
from ..storage.folder import Folder
from ..storage.keys import Keyring
from ..storage.logs import own_log
from ..storage.tables import Tables
from ..storage.writer import Appender, append

# How a run's label names the result file that the run was imported from.
_ORIGINAL = re.compile(rb'"original":"sha256:([0-9a-f]{64})"')


class Attached(NamedTuple):
    """The artifacts that are new to the store's own log, and a notice for each one left out."""

    new: list[bytes]
    notices: list[str]


class Attachments:
    """The artifacts that wait for a commit: small ones in memory, others staged on disk."""

    def __init__(self, folder: Folder, *, skip_redacted: bool) -> None:
        self._folder, self._skip_redacted = folder, skip_redacted
        self._descriptors: dict[bytes, Descriptor] = {}
        self._in_memory: dict[bytes, bytes] = {}
        self._staging: Staging | None = None
        self._added: set[bytes] = set()
        # Result files by digest, oldest first. Each is stored only if a run's label names it.
        self._originals: dict[bytes, bytes] = {}
        self.unkept_originals: set[bytes] = set()
        self.enclosed_bytes = 0
        self.notices: dict[str, None] = {}

    def __bool__(self) -> bool:
        return bool(self._descriptors)

    @property
    def added(self) -> int:
        return len(self._added)

    def enclose(self, data: bytes) -> None:
        """Queue a small artifact, whose chunks stay in memory until the commit."""
        descriptor = describe_stream(io.BytesIO(data).read, None, self._in_memory.__setitem__)
        if self._descriptors.setdefault(descriptor.artifact, descriptor) is descriptor:
            self.enclosed_bytes += len(data)

    def offer_original(self, data: bytes) -> None:
        """Offer a result file, which is stored only if it turns out to be the origin of a run.

        Call this before the file's runs are added. A second copy of a file adds no run. If it were
        stored, nobody would look for it when the first is redacted.
        """
        digest = sha256(data).digest()
        # Removing it first moves it to the end, where `finish_batch` looks for the current file.
        self._originals.pop(digest, None)
        self._originals[digest] = data
        self.unkept_originals.add(digest)
        self.enclosed_bytes += len(data)

    def enclose_originals(self, tables: Tables, labels: Iterable[bytes]) -> None:
        """Enclose the offered files that these labels name, or that are held already."""
        if self._originals:
            named = {bytes.fromhex(d.decode()) for each in labels for d in _ORIGINAL.findall(each)}
            for digest, data in self._originals.items():
                if digest in named or tables.checked.get(digest):
                    self.enclose(data)

    def include_staged(self, staged: list[Descriptor], staging: Staging) -> None:
        """Queue artifacts whose chunks are in `staging` already."""
        self._descriptors |= {each.artifact: each for each in staged}
        self._staging = staging

    def attach(self, tables: Tables, appender: Appender | None) -> Attached:
        """Install and log the queued artifacts. Without an appender, only say what would be done.

        Pass the result to `finish_batch` once the commit is durable.
        """
        if not self._descriptors:
            return Attached([], [])
        kept, new, notices = self._classify(Snapshot(self._folder, tables))
        if appender:
            chunks = self._folder.chunks
            if self._staging:
                names = [name for each in kept for name in each.hashes]
                chunks.note_new(names)
                self._staging.install(names)
            else:
                lacking = (e for e in kept if not is_checked(tables, e) or chunks.faults(e))
                chunks.write({name: self._in_memory[name] for e in lacking for name in e.hashes})
            appender.append_descriptors(new)
            appender.mark_held(kept)
        return Attached([each.artifact for each in new], notices)

    def finish_batch(self, result: Attached) -> None:
        """Count what a commit has stored, and empty the queue."""
        self._added.update(result.new)
        self.notices |= dict.fromkeys(result.notices)
        self.unkept_originals -= self._descriptors.keys()
        # Only the last file can have runs in a later batch, so the others are dropped.
        last = list(self._originals.items())[-1:]
        self._originals = {digest: data for digest, data in last if digest in self.unkept_originals}
        self._descriptors, self._in_memory, self.enclosed_bytes = {}, {}, 0

    def _classify(self, view: Snapshot) -> tuple[list[Descriptor], list[Descriptor], list[str]]:
        """Return the artifacts to store, those of them to log, and notices about redacted ones."""
        own = own_log(view.tables)
        chain = set(view.policy.chain_of(own.key))
        kept, new, notices = [], [], []
        for artifact, descriptor in self._descriptors.items():
            if redactions := redactions_of(view, artifact, [own.key]):
                reason = f"{format_digest(artifact)} was {describe_redaction(view, redactions[0])}"
                if not self._skip_redacted:
                    undo = f"kistore cancel {redactions[0].digest.hex()[:12]}"
                    raise InputError(reason, hint=f"if that was a mistake, run `{undo}` first")
                notices.append(f"left out: {reason}")
                continue
            kept.append(descriptor)
            described = descriptors_of(view.tables, artifact)
            logged_layouts = (
                each.layout_hash()
                for each, logs in described
                if chain.intersection(view.counted_keys(logs.items()))
            )
            if descriptor.layout_hash() not in logged_layouts:
                new.append(descriptor)
        return kept, new, notices


def add_artifacts(
    folder: Folder,
    keyring: Keyring,
    sources: Iterable[ArtifactSource],
    media_type: str | None,
    progress: OnProgress,
) -> list[Artifact]:
    """Store and log the sources as artifacts in one commit, and return a row for each."""
    if media_type is not None:
        check_media_type(media_type)
    attachments = Attachments(folder, skip_redacted=False)
    with as_store_error("store the artifact"), folder.chunks.staging() as staging:
        staged = [_stage(source, staging, media_type, progress) for source in sources]
        attachments.include_staged(staged, staging)
        if staged:
            append(
                folder,
                keyring,
                lambda appender: attachments.attach(appender.tables, appender),
                attachments.finish_batch,
            )
    with snapshot(folder) as view:
        return [artifact_row(view, each.artifact) for each in staged]


def _stage(
    source: ArtifactSource, staging: Staging, media_type: str | None, progress: OnProgress
) -> Descriptor:
    """Cut a source into chunks, put them into `staging`, and return its descriptor."""
    with ExitStack() as stack:
        read, size = _open(source, stack)
        done = 0
        if (size or 0) > limits.ARTIFACT_BYTES:
            raise too_large()

        def read_checked(count: int) -> bytes:
            try:
                return read(count)
            except (OSError, ValueError) as error:
                raise InputError(f"the artifact cannot be read: {error}") from None

        def keep(name: bytes, data: bytes) -> None:
            nonlocal done
            staging.put(name, data)
            done += len(data)
            progress(Progress("storing", done, size))

        return describe_stream(read_checked, media_type, keep)


def _open(source: ArtifactSource, stack: ExitStack) -> tuple[Callable[[int], bytes], int | None]:
    """Return a function that reads the source, and its size if that is known."""
    if isinstance(source, bytes | bytearray):
        return io.BytesIO(source).read, len(source)
    if isinstance(source, Readable):
        return source.read, None
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"cannot read an artifact from a {type(source).__name__} object")
    try:
        file = stack.enter_context(open_input(source))
        return file.read, os.fstat(file.fileno()).st_size or None
    except IsADirectoryError:
        error = InputError("this is a folder", hint="name its files, or pack it with tar")
    except OSError as failure:
        error = unreadable(failure)
    except ValueError:
        raise InputError("a str must be a path", hint="pass content as bytes") from None
    raise error.at(file=os.fspath(source)[:300])
