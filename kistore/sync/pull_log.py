"""Pulls one log from one mirror, in batches that are each proved against its checkpoint."""

import functools
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import NamedTuple

from .. import limits
from ..errors import InputError, StoreError
from ..manifests.labels import hides_credit, parse_label
from ..phrases import first_few
from ..policy.witnesses import WitnessPolicy
from ..progress import OnProgress, Progress
from ..query.logs import last_entry_time
from ..read_ahead import read_ahead
from ..storage.accepting import Content, IndexedManifest, IndexedManifests, accept_entries
from ..storage.folder import Folder
from ..storage.logs import Log, log_named
from ..storage.manifests import holdings_of, read_label
from ..storage.tables import Tables
from ..storage.witnessed import save_signatures, with_signatures
from ..storage.writer import OvertakenError, PulledBatch, append_pulled
from ..tlog.entry import parse_entry
from ..tlog.note import VerifierKey, split_note, without_other_signatures
from .remote import RemoteLog, find_fork, mirror_fork_error
from .report import Transfer
from .sources import (
    open_source,
)
from .transport import Mirror

_ATTEMPTS = 100

# From this many new entries on, a helper process fetches and parses them.
READ_AHEAD_ENTRIES = 10_000
# This is a little more than a batch, so that the helper keeps busy during a commit.
_BUNDLES_AHEAD = 48


class _OtherEntry(NamedTuple):
    """An entry that is not a valid manifest.

    `content` is what it holds, such as a statement; or, if it is invalid, the reason as text.
    """

    position: int
    objects: list[tuple[bytes, bytes]]
    content: Content | str


class _ParsedBundle(NamedTuple):
    """The new entries of one bundle, proved and parsed.

    `positions` are the log indexes of the `manifests`, and `size` is the objects' total in bytes.
    """

    entries: list[bytes]
    manifests: IndexedManifests
    positions: list[int]
    others: list[_OtherEntry]
    size: int


class LogPull:
    """Pulls the new entries of one log from one mirror, and commits them in batches."""

    def __init__(
        self,
        folder: Folder,
        remote: RemoteLog,
        transfer: Transfer,
        progress: OnProgress,
        witnesses: list[WitnessPolicy | None],
        *,
        artifacts: bool,
    ) -> None:
        """`witnesses` are the policies whose cosignatures are kept before any others."""
        signed = Log(0, remote.key, without_other_signatures(remote.checkpoint, remote.key))
        self._lines, self._witnesses = split_note(remote.checkpoint)[1], witnesses
        remote.checkpoint = with_signatures(signed, self._lines, witnesses).checkpoint
        self._folder, self._remote, self._transfer = folder, remote, transfer
        self._progress, self._artifacts = progress, artifacts
        self._origin = remote.key.name
        self._held: Log | None = None
        self._unaccepted: list[str] = []
        self._contested: list[str] = []

    def run(self) -> None:
        """Pull the log, and start again whenever another process changes it meanwhile."""
        for _ in range(_ATTEMPTS):
            try:
                return self._attempt()
            except OvertakenError:
                continue
        raise StoreError("other processes keep changing this log; try again")

    def notices(self) -> Iterator[str]:
        """Yield notices about invalid entries, and about labels that other logs contradict."""
        if unaccepted := self._unaccepted:
            yield (
                f"entries of {self._origin} that are kept and relayed, but do not count: "
                f"{len(unaccepted):,}; {unaccepted[0]}"
            )
        if names := self._contested:
            yield (
                f"manifests that {self._origin} names or credits otherwise than another log does: "
                f"{first_few(names, len(names))}; `kistore show` has both"
            )

    def _attempt(self) -> None:
        remote, transfer = self._remote, self._transfer
        signed_size = -1
        with self._folder.read() as tables:
            self._held = held = log_named(tables, self._origin)
            if held:
                history = held.history()
                signed_size, transfer.size = history.head.size, history.start.size
                transfer.at = last_entry_time(tables, held, transfer.size)
        if held and (fork := find_fork(self._folder, held, remote)):
            raise mirror_fork_error(self._folder, fork)
        transfer.behind = remote.head.size < signed_size
        if transfer.behind:
            return
        if held and remote.head.size == transfer.size:
            self._take_cosignatures(held)
            return
        batch: list[_ParsedBundle] = []
        with closing(_new_bundles(remote, transfer.size)) as stream:
            for bundle in stream:
                batch.append(bundle)
                count = sum(len(each.entries) for each in batch)
                self._progress(
                    Progress(f"pulling {self._origin}", transfer.size + count, remote.head.size)
                )
                size = sum(each.size for each in batch)
                if count >= limits.BATCH_MANIFESTS or size > limits.BATCH_BYTES:
                    self._commit(batch)
                    batch = []
        if batch or self._held is None:
            self._commit(batch)

    def _take_cosignatures(self, held: Log) -> None:
        """Keep the signatures that a checkpoint has gained at the mirror since it was pulled."""
        if (
            held.checkpoint
            and split_note(held.checkpoint)[0] == split_note(self._remote.checkpoint)[0]
        ):
            merged = with_signatures(held, self._lines, self._witnesses)
            if set(split_note(merged.checkpoint)[1]) != set(split_note(held.checkpoint)[1]):
                save_signatures(self._folder, merged)

    def _commit(self, batch: list[_ParsedBundle]) -> None:
        remote, held = self._remote, self._held
        joined = _join_bundles(batch)
        size = self._transfer.size + len(joined.entries)
        pulled = remote.as_pulled(0, size)
        if held and pulled.unfinished:
            pulled = pulled._replace(checkpoint=held.checkpoint)
        with self._folder.read() as tables:
            contested = _contested_names(tables, held, batch)
        self._held = append_pulled(
            self._folder, held, pulled, joined, wants_artifacts=self._artifacts
        )
        last = parse_entry(joined.entries[-1]) if joined.entries else None
        self._transfer.size = size
        self._transfer.at = last.at if last else None
        self._contested += contested
        self._unaccepted += (
            f"entry {other.position}: {other.content[:300]}"
            for each in batch
            for other in each.others
            if isinstance(other.content, str)
        )


def _join_bundles(batch: list[_ParsedBundle]) -> PulledBatch:
    joined = PulledBatch([], {}, [])
    for bundle in batch:
        joined.entries.extend(bundle.entries)
        for item, index in zip(bundle.manifests, bundle.positions, strict=True):
            joined.objects[item.digest], joined.objects[item.label_digest] = item.data, item.label
            joined.accepted.append((item, item.digest, item.label_digest, index))
    for other in (other for bundle in batch for other in bundle.others):
        joined.objects.update(other.objects)
        if not isinstance(other.content, str):
            joined.accepted.append((other.content, other.objects[0][0], None, other.position))
    return joined


def _contested_names(tables: Tables, held: Log | None, batch: list[_ParsedBundle]) -> list[str]:
    """Return the names of the manifests that another log names or credits otherwise."""
    log = held.ident if held else None
    if not any(int.from_bytes(key) != log for key, _ in tables.logs.scan()):
        return []
    items: dict[bytes, IndexedManifest] = {
        item.digest: item for each in batch for item in each.manifests
    }
    names = []
    for digest, number in tables.digests.get_all(items).items():
        same = int.from_bytes(tables.digests.get(items[digest].label_digest) or b"\xff" * 8)
        holdings = holdings_of(tables, int.from_bytes(number))
        for other in {each.label for each in holdings if each.log != log} - {same}:
            ours, theirs = read_label(tables, other), parse_label(items[digest].label)
            if hides_credit(ours, theirs) or hides_credit(theirs, ours):
                names.append(ours.metadata.name)
                break
    return names


def _new_bundles(remote: RemoteLog, start: int) -> Generator[_ParsedBundle, None, None]:
    """Yield the log's entries from `start` on, through a helper process if there are many."""
    if remote.head.size - start < READ_AHEAD_ENTRIES:
        return _parse_bundles(remote, start)
    mirror = remote.mirror
    reopen = functools.partial(
        open_source, mirror.address, mirror.timeout, is_only_host=mirror.is_only_host
    )
    job = functools.partial(_reopen_and_parse_bundles, reopen, remote.key, remote.checkpoint, start)
    return read_ahead(job, _BUNDLES_AHEAD)


def _reopen_and_parse_bundles(
    reopen: Callable[[], Mirror], key: VerifierKey, checkpoint: bytes, start: int
) -> Generator[_ParsedBundle, None, None]:
    """Run `_parse_bundles` in a helper process, which must open the mirror for itself."""
    return _parse_bundles(RemoteLog(reopen(), key, checkpoint), start)


def _parse_bundles(remote: RemoteLog, start: int) -> Generator[_ParsedBundle, None, None]:
    """Yield the log's bundles from entry `start` on, with each entry's content validated."""
    for tile, entries, parsed, objects in remote.bundles(start):
        first = max(start, tile.indexes.start)
        new = entries[first - tile.indexes.start :]
        bundle = _ParsedBundle(new, IndexedManifests(), [], [], sum(map(len, objects.values())))
        wellformed = [entry for entry in parsed[-len(new) :] if entry]
        contents = iter(
            accept_entries(
                [(e, objects[e.subject], e.about and objects[e.about]) for e in wellformed]
            )
        )
        for index, entry in enumerate(parsed[-len(new) :], first):
            if entry is None:
                bundle.others.append(_OtherEntry(index, [], "it is malformed"))
                continue
            content = next(contents)
            if isinstance(content, IndexedManifest):
                bundle.manifests.append(content)
                bundle.positions.append(index)
            else:
                named = [(each, objects[each]) for each in (entry.subject, entry.about) if each]
                found = content.message if isinstance(content, InputError) else content
                bundle.others.append(_OtherEntry(index, named, found))
        yield bundle
