"""Fetches artifacts' chunks from a mirror into the store."""

import functools
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..canonical import format_digest
from ..errors import InputError, VerificationError
from ..iteration import batches, concurrently
from ..manifests.artifacts import CHUNK_BYTES, Chunk, Descriptor, parse_descriptor
from ..progress import OnProgress, Progress
from ..query.artifacts import status_of
from ..query.snapshot import Snapshot, snapshot
from ..storage.artifacts import (
    first_unfetched,
)
from ..storage.chunks import Staging, chunk_name, chunk_path
from ..storage.files import as_store_error
from ..storage.folder import Folder
from ..storage.logs import ENTRY_KEY, LOG_ID, log_named
from ..storage.objects import read_by_digest
from ..storage.tables import Tables
from ..storage.writer import finish_fetching, mark_fetched
from ..tlog.entry import ARTIFACT, parse_entry
from ..tlog.note import VerifierKey
from .layout import Read
from .transport import Mirror, MissingError, read_all

_ARTIFACTS_PER_COMMIT = 1000
# How an artifact's entry ends. A scan parses only the entries that end this way.
_ARTIFACT_ENTRY = b'"type":"%b"}' % ARTIFACT.encode()


class Fetcher:
    """Fetches artifacts from one mirror, verifies them, and counts what it did."""

    def __init__(self, folder: Folder, mirror: Mirror, progress: OnProgress) -> None:
        self._folder, self._mirror, self._progress = folder, mirror, progress
        self.fetched = self.missing = self.chunks = self._bytes = 0
        self.notices: list[str] = []
        # The hint of a failed request, such as that a login may have been refused.
        self.why_missing: str | None = None

    def fetch_for_log(self, key: VerifierKey, *, everything: bool) -> None:
        """Fetch the artifacts of a log's newly pulled entries, or with `everything` of all."""
        with self._folder.read() as tables:
            log = log_named(tables, key.name)
            unfetched = first_unfetched(tables, key)
            first = 0 if everything else unfetched
            if log is None or first is None:
                return
            indexes = range(first, log.history().start.size)
            artifacts = dict.fromkeys(artifacts_in(tables, log.ident, indexes))
        self.fetch(artifacts)
        if unfetched is not None:
            finish_fetching(self._folder, log)

    def fetch(self, artifacts: Iterable[bytes], *, repair: bool = False) -> None:
        """Fetch those of the artifacts that are neither held nor redacted.

        With `repair`, fetch instead the damaged chunks of those that are held. A chunk that does
        not match its hash is raised at the end, so that it stops no other.
        """
        failures: list[VerificationError] = []
        for batch in batches(artifacts, _ARTIFACTS_PER_COMMIT):
            with snapshot(self._folder) as view:
                statuses = [status_of(view, artifact) for artifact in batch]
            if repair:
                self._fetch_chunks([each.held for each in statuses if each.held], failures)
                continue
            wanted = [each.live for each in statuses if each.live and not each.held]
            complete = self._fetch_chunks([each for live in wanted for each in live], failures)
            self.missing += sum(not complete.intersection(live) for live in wanted)
            self._mark_held([each for live in wanted for each in live if each in complete])
        if failures:
            raise failures[0]

    def _fetch_chunks(
        self, descriptors: list[Descriptor], failures: list[VerificationError]
    ) -> set[Descriptor]:
        """Fetch what the store lacks of these descriptors, and return those that are complete."""
        if not descriptors:
            return set()
        failed: set[Chunk] = set()
        with as_store_error("store the artifact"), self._folder.chunks.staging() as staging:

            def fetch(chunk: Chunk) -> tuple[Chunk, bool | VerificationError | MissingError]:
                try:
                    return chunk, self._fetch_chunk(chunk, staging)
                except (VerificationError, MissingError) as error:
                    return chunk, error

            present = set()
            for chunk, outcome in concurrently(
                fetch, _chunks_to_fetch(descriptors, failed), writes=True
            ):
                if isinstance(outcome, bool):
                    present.add(chunk.name)
                    self.chunks += outcome
                    self._bytes += chunk.size
                    self._progress(Progress("fetching artifacts", self._bytes, None))
                else:
                    failed.add(chunk)
                    self.why_missing = outcome.hint or self.why_missing
                    if isinstance(outcome, VerificationError) and not failures:
                        failures.append(outcome)
        return {each for each in descriptors if present.issuperset(each.hashes)}

    def _fetch_chunk(self, chunk: Chunk, staging: Staging) -> bool:
        """Fetch a chunk unless an intact copy is here. Return whether it was fetched."""

        def parse(read: Read) -> bytes:
            data = read_all(read)
            if chunk_name(data) != chunk.name:
                raise VerificationError("its bytes do not match its hash")
            return data

        if self._folder.chunks.fault(chunk) is None:
            return False
        # The limit is not the chunk's size, so that a false descriptor is not blamed on the mirror.
        staging.put(chunk.name, self._mirror.fetch(chunk_path(chunk.name), CHUNK_BYTES, parse))
        staging.install([chunk.name])
        return True

    def _mark_held(self, complete: list[Descriptor]) -> None:
        """Mark as held the artifacts whose chunks add up to their sha256, and drop the others."""
        if not complete:
            return
        verified = {each for each in complete if self._folder.chunks.matches_sha256(each)}
        self.notices += (
            f"a descriptor of {format_digest(each.artifact)} is false, and its chunks are dropped"
            for each in complete
            if each not in verified
        )

        view_of = functools.cache(functools.partial(Snapshot, self._folder))

        def is_wanted(tables: Tables, each: Descriptor) -> bool:
            # A redaction may have come, or erased a shared chunk, since they were checked.
            is_here = all(self._folder.chunks.path(name).exists() for name in each.hashes)
            view = view_of(tables)
            return each in verified and is_here and each in status_of(view, each.artifact).live

        self.fetched += len(mark_fetched(self._folder, complete, is_wanted))


def artifacts_in(tables: Tables, log: int, indexes: range) -> Iterator[bytes]:
    """Yield the artifacts that a log's entries at these indexes describe."""
    end = ENTRY_KEY.pack(log, indexes.stop)
    for key, data in tables.entries.scan(
        LOG_ID.pack(log), start=ENTRY_KEY.pack(log, indexes.start)
    ):
        if key >= end:
            return
        if data.endswith(_ARTIFACT_ENTRY) and (entry := parse_entry(data)):
            with suppress(InputError):
                yield parse_descriptor(read_by_digest(tables, entry.subject)[1]).artifact


def _chunks_to_fetch(descriptors: list[Descriptor], failed: set[Chunk]) -> Iterator[Chunk]:
    """Yield each distinct chunk of the descriptors.

    Once an artifact's first chunk has failed, the rest of its chunks are skipped.
    """
    names: set[bytes] = set()
    for descriptor in descriptors:
        chunks = descriptor.chunks()
        for chunk in chunks:
            if chunks[0] in failed:
                break
            if chunk.name not in names:
                names.add(chunk.name)
                yield chunk
