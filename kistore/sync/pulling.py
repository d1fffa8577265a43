"""Pull one log: batch by batch, each proved against the mirror's checkpoint."""

from collections.abc import Iterator
from contextlib import closing

from .. import limits
from ..errors import StoreError, VerificationError
from ..manifests.artifacts import Descriptor
from ..manifests.labels import contests, parse_label
from ..phrases import some
from ..progress import OnProgress, Progress
from ..query.listings import last_at
from ..storage.folder import Folder
from ..storage.holdings import holdings_of, read_label
from ..storage.indexer import Logged, Prepared, index_entries
from ..storage.logs import Log, append_entries, checked_frontier, log_named, save_log, unused_ident
from ..storage.objects import put_objects
from ..storage.tables import Tables
from ..tlog.merkle import Frontier
from .arrivals import Arrival, arrivals
from .consistency import find_fork, fork_error
from .fetching import note_unfetched
from .ledger import Transfer
from .remote import RemoteLog

_ATTEMPTS = 100


class _OvertakenError(Exception):
    """Another process changed the log in this store meanwhile."""


class LogPull:
    def __init__(
        self,
        folder: Folder,
        remote: RemoteLog,
        transfer: Transfer,
        progress: OnProgress,
        *,
        artifacts: bool,
    ) -> None:
        self._folder, self._remote, self._transfer = folder, remote, transfer
        self._progress, self._artifacts = progress, artifacts
        self._origin = remote.key.name
        self._held: Log | None = None
        self._unaccepted: list[str] = []
        self._contested: list[str] = []

    def run(self) -> None:
        for _ in range(_ATTEMPTS):
            try:
                return self._attempt()
            except _OvertakenError:
                continue
        raise StoreError("other processes keep changing this log; try again")

    def notices(self) -> Iterator[str]:
        if unaccepted := self._unaccepted:
            yield (
                f"entries of {self._origin} that are kept and relayed, but do not count: "
                f"{len(unaccepted):,}; {unaccepted[0]}"
            )
        if names := self._contested:
            yield (
                f"manifests that {self._origin} names or credits otherwise than another log does: "
                f"{some(names, len(names))}; `kistore show` has both"
            )

    def _attempt(self) -> None:
        remote, transfer, known = self._remote, self._transfer, -1
        with self._folder.read() as tables:
            self._held = held = log_named(tables, self._origin)
            if held:
                history = held.history()
                known, transfer.size = history.head.size, history.start.size
                transfer.at = last_at(tables, held, transfer.size)
        if held and (fork := find_fork(self._folder, held, remote)):
            raise fork_error(self._folder, fork)
        transfer.behind = remote.head.size < known
        if transfer.behind or (held and remote.head.size == transfer.size):
            return
        batch: list[Arrival] = []
        with closing(arrivals(remote, transfer.size)) as stream:
            for arrival in stream:
                batch.append(arrival)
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

    def _commit(self, batch: list[Arrival]) -> None:
        remote, held, first = self._remote, self._held, self._transfer.size
        entries = [entry for each in batch for entry in each.entries]
        pulled = remote.as_pulled(0, first + len(entries))
        reached = pulled.history().start
        if held and pulled.unfinished:
            pulled = pulled._replace(checkpoint=held.checkpoint)

        def work(tables: Tables) -> tuple[Log, list[str], str | None]:
            if log_named(tables, self._origin) != held:
                raise _OvertakenError
            ident = held.ident if held else unused_ident(tables)
            frontier = checked_frontier(tables, held) if held else Frontier()
            append_entries(tables, ident, frontier, entries)
            if frontier.head() != reached:
                raise VerificationError("its new entries do not continue those that are held")
            contested = _contested(tables, ident, batch)
            logged = _store_objects(tables, batch)
            index_entries(tables, ident, logged)
            if self._artifacts and any(isinstance(each[0], Descriptor) for each in logged):
                note_unfetched(tables, remote.key, first)
            save_log(tables, log := pulled._replace(ident=ident))
            return log, contested, last_at(tables, log, reached.size)

        with self._folder.writing() as lock:
            self._held, contested, self._transfer.at = lock.commit(work)
        self._transfer.size = reached.size
        self._contested += contested
        self._unaccepted += (
            f"entry {other.position}: {other.content[:300]}"
            for each in batch
            for other in each.others
            if isinstance(other.content, str)
        )


def _store_objects(tables: Tables, batch: list[Arrival]) -> list[Logged]:
    manifests = [item for each in batch for item in each.manifests]
    positions = [index for each in batch for index in each.positions]
    others = [other for each in batch for other in each.others]
    objects = {}
    for item in manifests:
        objects[item.digest], objects[item.label_digest] = item.data, item.label
    objects.update(named for other in others for named in other.objects)
    numbers = put_objects(tables, objects)
    logged: list[Logged] = [
        (item, numbers[item.digest], numbers[item.label_digest], index)
        for item, index in zip(manifests, positions, strict=True)
    ]
    logged += (
        (other.content, numbers[other.objects[0][0]], b"", other.position)
        for other in others
        if not isinstance(other.content, str)
    )
    return logged


def _contested(tables: Tables, log: int, batch: list[Arrival]) -> list[str]:
    if not any(int.from_bytes(key) != log for key, _ in tables.logs.scan()):
        return []
    items: dict[bytes, Prepared] = {item.digest: item for each in batch for item in each.manifests}
    names = []
    for digest, number in tables.digests.get_all(items).items():
        same = int.from_bytes(tables.digests.get(items[digest].label_digest) or b"\xff" * 8)
        holdings = holdings_of(tables, int.from_bytes(number))
        for other in {each.label for each in holdings if each.log != log} - {same}:
            ours, theirs = read_label(tables, other), parse_label(items[digest].label)
            if contests(ours, theirs) or contests(theirs, ours):
                names.append(ours.metadata.name)
                break
    return names
