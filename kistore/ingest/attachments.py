"""Adding artifacts: stage their chunks, then install and log them all in one commit."""

import io
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Self

from .. import limits
from ..canonical import format_digest
from ..errors import InputError
from ..importers.streams import Readable, unreadable
from ..manifests.artifacts import Descriptor, check_media_type
from ..policy.corrections import redactions_of
from ..progress import OnProgress, Progress
from ..query.artifacts import artifact_row, describe_redaction
from ..query.snapshot import Snapshot, snapshot
from ..results import Artifact
from ..storage.chunks import Staging, describe, too_large
from ..storage.descriptors import descriptors_of, mark_checked
from ..storage.files import explained
from ..storage.folder import Folder
from ..storage.keys import Keyring
from ..storage.logs import own_log
from ..storage.writer import Appender, append

ArtifactSource = str | os.PathLike[str] | bytes | Readable


def add_artifacts(
    folder: Folder,
    keyring: Keyring,
    sources: Iterable[ArtifactSource],
    media_type: str | None,
    progress: OnProgress,
) -> list[Artifact]:
    if media_type is not None:
        check_media_type(media_type)
    with Attachments(folder, progress) as attachments:
        staged = [attachments.stage(source, media_type) for source in sources]
        attachments.commit(keyring, skip_redacted=False)
    with snapshot(folder) as view:
        return [artifact_row(view, each.artifact) for each in staged]


class Attachments:
    def __init__(self, folder: Folder, progress: OnProgress, *, dry_run: bool = False) -> None:
        self._folder, self._progress, self._dry_run = folder, progress, dry_run
        self._cleanup = ExitStack()
        self._staging: Staging | None = None
        self._descriptors: dict[bytes, Descriptor] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def stage(self, source: ArtifactSource, media_type: str | None = None) -> Descriptor:
        if isinstance(source, bytes | bytearray):
            return self._stage(io.BytesIO(source).read, media_type, len(source))
        if isinstance(source, Readable):
            return self._stage(source.read, media_type, None)
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"cannot read an artifact from a {type(source).__name__} object")
        try:
            with open(source, "rb") as file:
                return self._stage(file.read, media_type, os.fstat(file.fileno()).st_size or None)
        except IsADirectoryError:
            error = InputError("this is a folder", hint="name its files, or pack it with tar")
        except OSError as failure:
            error = unreadable(failure)
        except ValueError:
            raise InputError("a str must be a path", hint="pass content as bytes") from None
        raise error.at(file=os.fspath(source)[:300])

    def commit(self, keyring: Keyring, *, skip_redacted: bool) -> tuple[int, list[str]]:
        """Returns how many are new to the store's own log, and a notice for each one skipped."""
        if not self._descriptors:
            return 0, []
        if self._dry_run:
            with snapshot(self._folder) as view:
                _, new, notices = self._sort_out(view, skip_redacted)
            return len(new), notices

        def fill(appender: Appender) -> tuple[int, list[str]]:
            kept, new, notices = self._sort_out(
                Snapshot(self._folder, appender.tables), skip_redacted
            )
            appender.append_descriptors(new)
            for descriptor in kept:
                mark_checked(appender.tables, descriptor)
            if self._staging:
                self._staging.install(name for each in kept for name in each.hashes)
            return len(new), notices

        results: list[tuple[int, list[str]]] = []
        append(self._folder, keyring, fill, results.append)
        return results[0]

    def _stage(
        self, read: Callable[[int], bytes], media_type: str | None, size: int | None
    ) -> Descriptor:
        if (size or 0) > limits.ARTIFACT_BYTES:
            raise too_large()
        done = 0

        def read_checked(count: int) -> bytes:
            try:
                return read(count)
            except (OSError, ValueError) as error:
                raise InputError(f"the artifact cannot be read: {error}") from None

        def keep(name: bytes, data: bytes) -> None:
            nonlocal done
            if not self._dry_run:
                with explained("store the artifact"):
                    if self._staging is None:
                        self._staging = self._cleanup.enter_context(self._folder.chunks.staging())
                    self._staging.put(name, data)
            self._progress(Progress("storing", done := done + len(data), size))

        descriptor = describe(read_checked, media_type, keep)
        return self._descriptors.setdefault(descriptor.artifact, descriptor)

    def _sort_out(
        self, view: Snapshot, skip_redacted: bool
    ) -> tuple[list[Descriptor], list[Descriptor], list[str]]:
        """The artifacts to keep, those of them to log, and notices about the others."""
        own, kept, new, notices = own_log(view.tables), [], [], []
        for artifact, descriptor in self._descriptors.items():
            if redactions := redactions_of(view, artifact, [own.key]):
                reason = f"{format_digest(artifact)} was {describe_redaction(view, redactions[0])}"
                if not skip_redacted:
                    undo = f"kistore cancel {redactions[0].digest.hex()[:12]}"
                    raise InputError(reason, hint=f"if that was a mistake, run `{undo}` first")
                notices.append(f"left out: {reason}")
                continue
            kept.append(descriptor)
            ours = (
                each for each, logs in descriptors_of(view.tables, artifact) if own.ident in logs
            )
            if descriptor.layout() not in map(Descriptor.layout, ours):
                new.append(descriptor)
        return kept, new, notices
