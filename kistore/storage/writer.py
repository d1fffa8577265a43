"""The one write path: a batch's objects, entries, hashes, indexes and checkpoint in one commit."""

import itertools
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from typing import TypeVar

from ..errors import SigningError, StoreError
from ..manifests.artifacts import Descriptor, format_descriptor
from ..manifests.fields import now
from ..policy.seals import Seal
from ..policy.statements import Signed
from ..tlog.entry import ARTIFACT, MANIFEST, SEAL, STATEMENT, Entry, format_entry
from ..tlog.merkle import TreeHead
from ..tlog.note import SigningKey
from .folder import Folder
from .indexer import Content, IndexedManifest, index_entries
from .keys import Keyring
from .logs import (
    NO_LOG,
    Log,
    append_entries,
    checked_frontier,
    node_reader,
    own_log,
    save_log,
    with_new_head,
)
from .objects import put_objects, repair_object
from .setup import start_signing
from .tables import Tables

T = TypeVar("T")


class Appender:
    """Adds to the store's own log, inside one transaction. `key` is that log's."""

    def __init__(self, tables: Tables, log: Log, key: SigningKey) -> None:
        self.tables, self.log, self.key = tables, log, key
        self.frontier = checked_frontier(tables, log)

    def append_manifests(self, items: list[IndexedManifest]) -> list[int]:
        """Returns their object numbers."""
        objects = {}
        for item in items:
            objects[item.digest], objects[item.label_digest] = item.data, item.label
        named = [(item.digest, item.label_digest) for item in items]
        return self._append(MANIFEST, items, named, objects)

    def append_statements(self, items: list[Signed]) -> None:
        objects, named = {}, []
        for item in items:
            said, signature = item.statement, sha256(item.signature).digest()
            objects[said.digest], objects[signature] = said.data, item.signature
            named.append((said.digest, signature))
        self._append(STATEMENT, items, named, objects)

    def repair_statement(self, item: Signed) -> int:
        """Restore its two objects if they are held but damaged, and count those that were."""
        objects = (item.statement.data, item.signature)
        return sum(repair_object(self.tables, sha256(data).digest(), data) for data in objects)

    def append_descriptors(self, items: list[Descriptor]) -> None:
        """Their chunks must be durable before the commit."""
        texts = list(map(format_descriptor, items))
        digests = [sha256(text).digest() for text in texts]
        named = [(digest, None) for digest in digests]
        self._append(ARTIFACT, items, named, dict(zip(digests, texts, strict=True)))

    def append_seal(self, seal: Seal) -> None:
        self._append(SEAL, [seal], [(seal.digest, None)], {seal.digest: seal.data})

    def _append(
        self,
        entry_type: str,
        items: Sequence[Content],
        named: Sequence[tuple[bytes, bytes | None]],
        objects: dict[bytes, bytes],
    ) -> list[int]:
        """Store, log and index. `named` has each item's subject and `about`."""
        if not items:
            return []
        packed = put_objects(self.tables, objects)
        numbers = [packed[subject] for subject, _ in named]
        about_numbers = [packed[about] if about else b"" for _, about in named]

        first, at = self.frontier.size, now()
        entries = [format_entry(Entry(entry_type, subject, about, at)) for subject, about in named]
        append_entries(self.tables, self.log.ident, self.frontier, entries)
        logged = zip(items, numbers, about_numbers, itertools.count(first))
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
        if log is NO_LOG:
            start_signing(folder, lock, keyring)
            with folder.read() as tables:
                log = own_log(tables)
        if log.unfinished:
            reason = f"the pull of this store's own log, {log.key.name}, is unfinished"
            raise SigningError(reason, hint="finish it with `kistore pull`")
        with keyring.signer(log.key) as signer:

            def work(tables: Tables) -> tuple[T, TreeHead]:
                appender = Appender(tables, log, signer.key)
                before = appender.frontier.head()
                signer.check_extends(before, node_reader(tables, log.ident))
                result = fill(appender)
                head = appender.frontier.head()
                if head != before:
                    save_log(tables, with_new_head(log, head, signer.key))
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
