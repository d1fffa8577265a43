"""The one write path: a batch's objects, entries, hashes, indexes and checkpoint in one commit."""

from collections.abc import Callable
from typing import TypeVar

from ..errors import StoreError
from ..manifests.instants import now
from ..tlog.checkpoint import sign_checkpoint
from ..tlog.entry import MANIFEST, Entry, format_entry
from ..tlog.merkle import TreeHead
from .folder import Folder
from .indexer import Indexer, Prepared
from .keys import Keyring
from .logs import Log, append_entries, checked_frontier, node_reader, own_log, save_log
from .objects import ObjectWriter
from .tables import Tables

T = TypeVar("T")


class Appender:
    """Collects the entries that one transaction adds to the store's own log."""

    def __init__(self, tables: Tables, log: Log) -> None:
        self.tables, self.log = tables, log
        self.objects = ObjectWriter(tables)
        self.frontier = checked_frontier(tables, log)
        self._indexer = Indexer(tables, log.ident)
        self._entries: list[bytes] = []
        self._at = now()

    def append_manifest(self, item: Prepared, number: int | None) -> int:
        """Log a manifest. Takes its object number if it has one already, and returns it."""
        if number is None:
            number = self.objects.put_new(item.digest, item.data)
        label_number = self.objects.put(item.label_digest, item.label)
        index = self.frontier.size + len(self._entries)
        self._indexer.add(item, number=number, label_number=label_number, entry=index)
        self._entries.append(
            format_entry(Entry(MANIFEST, item.digest, item.label_digest, self._at))
        )
        return number

    def flush(self) -> TreeHead:
        self.objects.flush()
        append_entries(self.tables, self.log.ident, self.frontier, self._entries)
        self._indexer.flush()
        return self.frontier.head()


def append(
    folder: Folder, keyring: Keyring, fill: Callable[[Appender], T], on_durable: Callable[[T], None]
) -> None:
    """Commit what `fill` appends, all or nothing, under a new signed checkpoint.

    `fill` may run more than once, and must have no effect outside the transaction. `on_durable`
    gets its result as soon as the commit is on disk.
    """
    with folder.writing() as lock:
        with folder.read() as tables:
            log = own_log(tables)
        with keyring.signer(log.key) as signer:

            def work(tables: Tables) -> tuple[T, TreeHead]:
                appender = Appender(tables, log)
                before = appender.frontier.head()
                signer.check_extends(before, node_reader(tables, log.ident))
                result = fill(appender)
                head = appender.flush()
                if head != before:
                    save_log(tables, log._replace(checkpoint=sign_checkpoint(head, signer.key)))
                return result, head

            result, head = lock.commit(work)
            on_durable(result)
            try:
                signer.record(head)
            except OSError as error:
                raise StoreError(
                    f"cannot note the new checkpoint beside the key: {error.strerror}",
                    hint="the batch is stored; the next `add` will note it",
                ) from None
