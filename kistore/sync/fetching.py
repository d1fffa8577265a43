"""Fetch artifacts' chunks. Each is kept as it arrives, so an interrupted fetch resumes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..canonical import format_digest
from ..errors import InputError, VerificationError
from ..iteration import batches, concurrently
from ..manifests.artifacts import CHUNK_BYTES, Chunk, Descriptor, parse_descriptor
from ..progress import OnProgress, Progress
from ..query.artifacts import status_of
from ..query.snapshot import Snapshot, snapshot
from ..storage.chunks import Staging, chunk_name, chunk_path
from ..storage.descriptors import mark_checked
from ..storage.files import explained
from ..storage.folder import Folder
from ..storage.logs import ENTRY_KEY, LOG_ID, log_named
from ..storage.objects import read_by_digest
from ..storage.tables import NUMBER, Tables
from ..tlog.entry import ARTIFACT, parse_entry
from ..tlog.note import VerifierKey
from .layout import Read
from .transport import Mirror, MissingError, read_all

_ARTIFACTS_PER_COMMIT = 1000
_ARTIFACT_ENTRY = b'"type":"%b"}' % ARTIFACT.encode()


def _cursor(key: VerifierKey) -> bytes:
    return b"unfetched " + key.public


def note_unfetched(tables: Tables, key: VerifierKey, index: int) -> None:
    """The artifacts from this entry on have yet to be asked for."""
    if tables.meta.get(_cursor(key)) is None:
        tables.meta.put(_cursor(key), NUMBER.pack(index))


def artifacts_in(tables: Tables, log: int, indexes: range) -> Iterator[bytes]:
    end = ENTRY_KEY.pack(log, indexes.stop)
    for key, data in tables.entries.scan(
        LOG_ID.pack(log), start=ENTRY_KEY.pack(log, indexes.start)
    ):
        if key >= end:
            return
        if data.endswith(_ARTIFACT_ENTRY) and (entry := parse_entry(data)):
            with suppress(InputError):
                yield parse_descriptor(read_by_digest(tables, entry.subject)[1]).artifact


class Fetcher:
    def __init__(self, folder: Folder, mirror: Mirror, progress: OnProgress) -> None:
        self._folder, self._mirror, self._progress = folder, mirror, progress
        self.fetched = self.lacking = self.chunks = self._bytes = 0
        self.notices: list[str] = []
        # What the mirror's answer suggests, if it was more than that the file is absent.
        self.why_lacking: str | None = None

    def fetch_for_log(self, key: VerifierKey, *, everything: bool) -> None:
        """Those that came with its latest pulls, unless `everything` is asked for."""
        with self._folder.read() as tables:
            log, cursor = log_named(tables, key.name), tables.meta.get(_cursor(key))
            if log is None or not (everything or cursor):
                return
            first = 0 if everything else int.from_bytes(cursor or b"")
            indexes = range(first, log.history().start.size)
            artifacts = dict.fromkeys(artifacts_in(tables, log.ident, indexes))
        self.fetch(artifacts)

        def clear(tables: Tables) -> None:
            if log_named(tables, key.name) == log:
                tables.meta.delete(_cursor(key))

        if cursor:
            with self._folder.writing() as lock:
                lock.commit(clear)

    def fetch(self, artifacts: Iterable[bytes], *, repair: bool = False) -> None:
        """With `repair`, those that are held; otherwise those that are not."""
        failures: list[VerificationError] = []
        for batch in batches(artifacts, _ARTIFACTS_PER_COMMIT):
            with snapshot(self._folder) as view:
                statuses = [status_of(view, artifact) for artifact in batch]
            if repair:
                self._fetch_chunks([each.held for each in statuses if each.held], failures)
                continue
            wanted = [each.live for each in statuses if each.live and not each.held]
            complete = self._fetch_chunks([each for live in wanted for each in live], failures)
            self.lacking += sum(not complete.intersection(live) for live in wanted)
            self._keep([each for live in wanted for each in live if each in complete])
        if failures:
            raise failures[0]

    def _fetch_chunks(
        self, descriptors: list[Descriptor], failures: list[VerificationError]
    ) -> set[Descriptor]:
        """Returns those whose chunks are all here now."""
        if not descriptors:
            return set()
        failed: set[Chunk] = set()
        with explained("store the artifact"), self._folder.chunks.staging() as staging:

            def fetch(chunk: Chunk) -> tuple[Chunk, bool | VerificationError | MissingError]:
                try:
                    return chunk, self._fetch_chunk(chunk, staging)
                except (VerificationError, MissingError) as error:
                    return chunk, error

            present = set()
            for chunk, outcome in concurrently(fetch, _chunks(descriptors, failed), writes=True):
                if isinstance(outcome, bool):
                    present.add(chunk.name)
                    self.chunks += outcome
                    self._bytes += chunk.size
                    self._progress(Progress("fetching artifacts", self._bytes, None))
                else:
                    failed.add(chunk)
                    self.why_lacking = outcome.hint or self.why_lacking
                    if isinstance(outcome, VerificationError) and not failures:
                        failures.append(outcome)
        return {each for each in descriptors if present.issuperset(each.hashes)}

    def _fetch_chunk(self, chunk: Chunk, staging: Staging) -> bool:
        """Returns whether it had to be fetched."""

        def parse(read: Read) -> bytes:
            if chunk_name(data := read_all(read)) != chunk.name:
                raise VerificationError("its bytes do not match its hash")
            return data

        if self._folder.chunks.fault(chunk) is None:
            return False
        # The limit is not the chunk's size, so that a false descriptor is not blamed on the mirror.
        staging.put(chunk.name, self._mirror.fetch(chunk_path(chunk.name), CHUNK_BYTES, parse))
        staging.install([chunk.name])
        return True

    def _keep(self, complete: list[Descriptor]) -> None:
        if not complete:
            return
        true = {each for each in complete if self._folder.chunks.bear_out(each)}
        self.notices += (
            f"a descriptor of {format_digest(each.artifact)} is false, and its chunks are dropped"
            for each in complete
            if each not in true
        )

        def mark(tables: Tables) -> set[bytes]:
            view, marked = Snapshot(self._folder, tables), set()
            for each in true:
                # A redaction may have come, or erased a shared chunk, since they were checked.
                here = all(self._folder.chunks.path(name).exists() for name in each.hashes)
                if here and each in status_of(view, each.artifact).live:
                    mark_checked(tables, each)
                    marked.add(each.artifact)
            return marked

        with self._folder.writing() as lock:
            chunks = self._folder.chunks
            chunks.sync_folders(name for each in true for name in each.hashes)
            marked = lock.commit(mark)
            spare = (each for each in complete if each not in true or each.artifact not in marked)
            chunks.note_pending({name for each in spare for name in each.hashes})
        self.fetched += len(marked)


def _chunks(descriptors: list[Descriptor], failed: set[Chunk]) -> Iterator[Chunk]:
    """Each once. When an artifact's first chunk has failed, the rest is not asked for."""
    names: set[bytes] = set()
    for descriptor in descriptors:
        chunks = descriptor.chunks()
        for chunk in chunks:
            if chunks[0] in failed:
                break
            if chunk.name not in names:
                names.add(chunk.name)
                yield chunk
