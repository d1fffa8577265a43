"""The one write path: a batch's objects, entries, hashes, indexes and checkpoint in one commit."""

import itertools
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from ..errors import StoreError
from ..manifests.instants import now
from ..tlog.checkpoint import sign_checkpoint
from ..tlog.entry import MANIFEST, Entry, format_entry
from ..tlog.merkle import TreeHead
from .folder import Folder
from .indexer import Prepared, index_entries
from .keys import Keyring
from .logs import Log, append_entries, checked_frontier, node_reader, own_log, save_log
from .objects import put_objects
from .tables import Tables

T = TypeVar("T")


class Appender:
    """Adds to the store's own log, inside one transaction."""

    def __init__(self, tables: Tables, log: Log) -> None:
        self.tables, self.log = tables, log
        self.frontier = checked_frontier(tables, log)

    def append_manifests(self, items: list[Prepared]) -> list[int]:
        """Store, log and index manifests. Returns their object numbers."""
        objects = {}
        for item in items:
            objects[item.digest], objects[item.label_digest] = item.data, item.label
        packed = put_objects(self.tables, objects)
        numbers = [packed[item.digest] for item in items]
        label_numbers = [packed[item.label_digest] for item in items]

        first, at = self.frontier.size, now()
        entries = [
            format_entry(Entry(MANIFEST, item.digest, item.label_digest, at)) for item in items
        ]
        append_entries(self.tables, self.log.ident, self.frontier, entries)
        logged = zip(items, numbers, label_numbers, itertools.count(first))
        index_entries(self.tables, self.log.ident, logged)
        return list(map(int.from_bytes, numbers))


def append(
    folder: Folder, keyring: Keyring, fill: Callable[[Appender], T], on_durable: Callable[[T], None]
) -> None:
    """Commit what `fill` appends, all or nothing, under a new signed checkpoint.

    `fill` may run more than once, and must have no effect outside the transaction. `on_durable`
    gets its result as soon as the commit is on disk.
    """
    with ExitStack() as last_steps, folder.writing() as lock:
        with folder.read() as tables:
            log = own_log(tables)
        with keyring.signer(log.key) as signer:

            def work(tables: Tables) -> tuple[T, TreeHead]:
                appender = Appender(tables, log)
                before = appender.frontier.head()
                signer.check_extends(before, node_reader(tables, log.ident))
                result = fill(appender)
                head = appender.frontier.head()
                if head != before:
                    save_log(tables, log._replace(checkpoint=sign_checkpoint(head, signer.key)))
                last_steps.enter_context(_ctrl_c_deferred())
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


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """Ctrl-C during a commit's sync would otherwise leave it unrecorded and uncounted."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    pending: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: pending.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pending:
            handler(signal.SIGINT, None)
