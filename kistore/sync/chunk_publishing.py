"""Sends artifacts' chunks to a mirror, and erases redacted ones there."""

import itertools
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256

from ..errors import InputError, MirrorError, VerificationError
from ..iteration import batches, concurrently
from ..manifests.artifacts import Descriptor
from ..policy.corrections import ListedStatements, redactions_of
from ..policy.statements import Signed
from ..policy.trust import Policy
from ..progress import OnProgress, Progress
from ..query.artifacts import redacted_artifacts, status_of
from ..query.snapshot import snapshot
from ..storage.accepting import accept_entry
from ..storage.artifacts import (
    SUM_MODULUS,
    checked_table_sum,
    descriptor_entries,
    descriptors_naming,
    sum_of_digests,
)
from ..storage.chunks import chunk_path
from ..storage.folder import PUBLISHED_FOLDER, Folder
from ..storage.logs import Log
from ..tlog.entry import MANIFEST
from ..tlog.note import VerifierKey
from .artifacts import artifacts_in
from .local import held_chunk
from .remote import RemoteLog
from .transport import Destination

# Before a chunk above this size is sent, it pays to ask whether the mirror has it.
_LARGE_BYTES = 1 << 20


class ChunkPublisher:
    """Sends the chunks of held artifacts to one mirror, and erases redacted ones there.

    A log's new entries say which chunks are new. But an artifact may also be fetched long after its
    entry was published. So the store keeps, for each mirror, a checksum of the artifacts that it
    held at the last publish. If the new entries do not explain how that has changed, the mirror's
    chunks are listed and compared.
    """

    def __init__(
        self, folder: Folder, target: Destination, progress: OnProgress, *, repair: bool
    ) -> None:
        self._folder, self._target, self._progress, self._repair = folder, target, progress, repair
        name = sha256(target.address.encode(errors="replace")).hexdigest()[:32]
        self._checksum_file = folder.path / PUBLISHED_FOLDER / name
        self._covered: set[bytes] = set()
        self._bytes = self.repaired = 0
        self.sent: set[bytes] = set()
        with snapshot(folder) as view:
            self._has_any = bool(view.tables.descriptors)
            self._redacted = dict(redacted_artifacts(view))
            self._checksum = checked_table_sum(view.tables)

    def send_for(self, log: Log, indexes: range) -> None:
        """Send the chunks of the artifacts that a log's entries at these indexes describe."""
        with self._folder.read() as tables:
            artifacts = set(artifacts_in(tables, log.ident, indexes)) - self._covered
        self._send(artifacts, set())

    def reconcile(
        self, logs: list[Log], offered: list[VerifierKey], *, is_complete: bool
    ) -> list[str]:
        """Send any chunks that the mirror still lacks, erase redacted ones, and return notices.

        `logs` are those that were published, and `offered` the keys of all logs at the mirror. The
        checksum is saved only if the publish `is_complete`.
        """
        if not self._has_any:
            return []
        expected = self._format_checksum(
            (self._checksum - sum_of_digests(self._covered)) % SUM_MODULUS
        )
        if self._repair or self._target.lists_cheaply or self._saved_checksum() != expected:
            present = set(self._target.paths_below("chunks"))
            sizes = {log.ident: log.head().size for log in logs}
            with self._folder.read() as tables:
                held = (each for each, _ in tables.checked.scan() if each not in self._covered)
                rest = [
                    artifact
                    for artifact in held
                    if any(
                        index < sizes.get(log, 0)
                        for log, index in descriptor_entries(tables, artifact)
                    )
                ]
            self._send(rest, set() if self._repair else present)
        known = {log.key for log in logs}
        notices = self._erase_redacted([key for key in offered if key not in known])
        # The checksum only saves work, so a store that cannot be written to does without it.
        with suppress(OSError):
            if is_complete:
                self._checksum_file.parent.mkdir(exist_ok=True)
                self._checksum_file.write_text(self._format_checksum(self._checksum))
            else:
                self._checksum_file.unlink()
        return notices

    def _format_checksum(self, checksum: int) -> str:
        return f"{checksum:064x}\n"

    def _saved_checksum(self) -> str | None:
        with suppress(OSError, ValueError):
            return self._checksum_file.read_text()
        return None

    def _send(self, artifacts: Iterable[bytes], present: set[str]) -> None:
        """Send the chunks of those artifacts that are held, except at the `present` paths."""
        for batch in batches(artifacts, 1000):
            with snapshot(self._folder) as view:
                held = list(filter(None, (status_of(view, each).held for each in batch)))
            jobs = {
                name: each.artifact
                for each in held
                for name in each.hashes
                if chunk_path(name) not in present
            }
            sizes = concurrently(self._send_chunk, jobs, writes=True)
            for artifact, size in zip(jobs.values(), sizes, strict=True):
                if size:
                    self.sent.add(artifact)
                    self._bytes += size
                    if self._repair:
                        self.repaired += 1
                    self._progress(Progress("publishing artifacts", self._bytes, None))
            self._covered.update(each.artifact for each in held)

    def _send_chunk(self, name: bytes) -> int:
        """Send a chunk unless the mirror has it, and return how many bytes were written."""
        path, target = chunk_path(name), self._target
        if (data := held_chunk(self._folder, name)) is None:
            return 0
        found = target.version(path, 8 * len(data) + _LARGE_BYTES) if self._repair else None
        if found and found.data == data:
            return 0
        if not found and len(data) > _LARGE_BYTES and target.has(path):
            return 0
        return len(data) if target.put(path, data, replacing=found) else 0

    def _erase_redacted(self, unfollowed_keys: list[VerifierKey]) -> list[str]:
        """Delete the mirror's chunks of redacted artifacts, and return notices.

        A chunk stays if another artifact needs it, in this store or in one of the mirror's other
        logs. Every publish looks again, since a stale copy of the store may have sent the chunks
        again.
        """
        ended = (each for status in self._redacted.values() for each in status.redacted)
        names = list({name for each in ended for name in each.hashes})
        is_at_mirror = concurrently(self._target.has, map(chunk_path, names))
        names = list(itertools.compress(names, is_at_mirror))
        with snapshot(self._folder) as view:
            to_erase = {
                name
                for name in names
                if not any(
                    each in status_of(view, each.artifact).live
                    for each in descriptors_naming(view.tables, name)
                )
            }
        if not to_erase:
            return []
        notices = []
        for key in unfollowed_keys:
            try:
                needed = to_erase & _chunks_needed(RemoteLog(self._target, key))
            except (MirrorError, VerificationError) as error:
                notices.append(f"cannot tell whether {key.name} has a redacted artifact: {error}")
                continue
            if needed:
                notices.append(f"redacted bytes stay at the mirror, since {key.name} logs them too")
            to_erase -= needed
        self._target.delete([chunk_path(name) for name in to_erase])
        return notices


def _chunks_needed(remote: RemoteLog) -> set[bytes]:
    """Return the chunks that a log at the mirror still needs, though the store does not follow it.

    Nobody is a maintainer for such a log, so only its own key can redact its artifacts.
    """
    descriptors = []
    view = ListedStatements(Policy({}))
    for _, _, entries, objects in remote.bundles(0):
        for entry in (each for each in entries if each and each.type != MANIFEST):
            with suppress(InputError):
                about = objects[entry.about] if entry.about else None
                match accept_entry(entry, objects[entry.subject], about):
                    case Descriptor() as descriptor:
                        descriptors.append(descriptor)
                    case Signed(statement=statement):
                        view.add(statement)
    live = (each for each in descriptors if not redactions_of(view, each.artifact, [remote.key]))
    return {name for each in live for name in each.hashes}
