"""Bring a mirror's chunks in line with the store: send those held, and erase those redacted."""

import itertools
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256

from ..errors import InputError, MirrorError, VerificationError
from ..iteration import batches, concurrently
from ..manifests.artifacts import Descriptor
from ..policy.statements import Cancellation, Redaction, Signed
from ..progress import OnProgress, Progress
from ..query.artifacts import redacted_artifacts, status_of
from ..query.snapshot import snapshot
from ..storage.chunks import chunk_path
from ..storage.descriptors import SUM_MODULUS, claimants_of, marks_sum, places_of, sum_of
from ..storage.folder import PUBLISHED_FOLDER, Folder
from ..storage.logs import Log
from ..storage.replay import accept_entry
from ..tlog.entry import MANIFEST
from ..tlog.note import VerifierKey
from .fetching import artifacts_in
from .local import held_chunk
from .remote import RemoteLog
from .transport import Destination

_LARGE_BYTES = 1 << 20


class ChunkPublisher:
    """New entries say which chunks are new. But an artifact may also be fetched long
    after its entry, so the store notes per mirror a sum of what it held; if that sum does not
    follow from the new entries, the mirror's chunks are listed and compared.
    """

    def __init__(
        self, folder: Folder, target: Destination, progress: OnProgress, *, repair: bool
    ) -> None:
        self._folder, self._target, self._progress, self._repair = folder, target, progress, repair
        name = sha256(target.address.encode(errors="replace")).hexdigest()[:32]
        self._record = folder.path / PUBLISHED_FOLDER / name
        self._covered: set[bytes] = set()
        self._bytes = self.repaired = 0
        self.sent: set[bytes] = set()
        with snapshot(folder) as view:
            self._has_any = bool(view.tables.descriptors)
            self._redacted = dict(redacted_artifacts(view))
            self._held = marks_sum(view.tables)

    def send_for(self, log: Log, indexes: range) -> None:
        with self._folder.read() as tables:
            artifacts = set(artifacts_in(tables, log.ident, indexes)) - self._covered
        self._send(artifacts, set())

    def reconcile(self, logs: list[Log], offered: list[VerifierKey], *, settled: bool) -> list[str]:
        """`logs` were published. Returns notices."""
        if not self._has_any:
            return []
        expected = self._note((self._held - sum_of(self._covered)) % SUM_MODULUS)
        if self._repair or self._target.lists_cheaply or self._noted() != expected:
            present = set(self._target.paths_below("chunks"))
            sizes = {log.ident: log.head().size for log in logs}
            with self._folder.read() as tables:
                held = (each for each, _ in tables.checked.scan() if each not in self._covered)
                rest = [
                    artifact
                    for artifact in held
                    if any(index < sizes.get(log, 0) for log, index in places_of(tables, artifact))
                ]
            self._send(rest, set() if self._repair else present)
        known = {log.key for log in logs}
        notices = self._erase([key for key in offered if key not in known])
        # Only a shortcut, so a store that cannot be written to does without.
        with suppress(OSError):
            if settled:
                self._record.parent.mkdir(exist_ok=True)
                self._record.write_text(self._note(self._held))
            else:
                self._record.unlink()
        return notices

    def _note(self, held: int) -> str:
        return f"{held:064x}\n"

    def _noted(self) -> str | None:
        with suppress(OSError, ValueError):
            return self._record.read_text()
        return None

    def _send(self, artifacts: Iterable[bytes], present: set[str]) -> None:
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
                    self.repaired += self._repair
                    self._progress(Progress("publishing artifacts", self._bytes, None))
            self._covered.update(each.artifact for each in held)

    def _send_chunk(self, name: bytes) -> int:
        """Returns how many bytes were written."""
        path, target = chunk_path(name), self._target
        if (data := held_chunk(self._folder, name)) is None:
            return 0
        found = target.version(path, 8 * len(data) + _LARGE_BYTES) if self._repair else None
        if found.data == data if found else len(data) > _LARGE_BYTES and target.has(path):
            return 0
        return len(data) if target.put(path, data, replacing=found) else 0

    def _erase(self, strangers: list[VerifierKey]) -> list[str]:
        """Looks each time, since a stale copy may have sent them again."""
        ended = (each for status in self._redacted.values() for each in status.ended)
        names = list({name for each in ended for name in each.hashes})
        names = list(
            itertools.compress(names, concurrently(self._target.has, map(chunk_path, names)))
        )
        with snapshot(self._folder) as view:
            doomed = {
                name
                for name in names
                if not any(
                    each in status_of(view, each.artifact).live
                    for each in claimants_of(view.tables, name)
                )
            }
        notices = []
        for key in strangers if doomed else ():
            try:
                needed = doomed & _chunks_needed(RemoteLog(self._target, key))
            except (MirrorError, VerificationError) as error:
                notices.append(f"cannot tell whether {key.name} has a redacted artifact: {error}")
                continue
            if needed:
                notices.append(f"redacted bytes stay at the mirror, since {key.name} logs them too")
            doomed -= needed
        self._target.delete([chunk_path(name) for name in doomed])
        return notices


def _chunks_needed(remote: RemoteLog) -> set[bytes]:
    """Of a log that shares the mirror, but is not followed: so only its own word counts."""
    descriptors, redactions, cancelled = [], {}, set()
    for _, _, entries, objects in remote.bundles(0):
        for entry in filter(None, entries):
            with suppress(InputError):
                about = objects[entry.about] if entry.about else None
                is_other = entry.type != MANIFEST
                match is_other and accept_entry(entry, objects[entry.subject], about):
                    case Descriptor() as descriptor:
                        descriptors.append(descriptor)
                    case Signed(statement=said) if said.author == remote.key:
                        if isinstance(said.predicate, Redaction):
                            redactions[said.digest] = said.subject
                        elif isinstance(said.predicate, Cancellation):
                            cancelled.add(said.subject)
    redacted = {artifact for digest, artifact in redactions.items() if digest not in cancelled}
    return {name for each in descriptors if each.artifact not in redacted for name in each.hashes}
