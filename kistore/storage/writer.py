"""The ordinary commits: appending to the store's own log, pulling, and saving local findings.

A batch's objects, entries, hashes, indexes and checkpoint go into one transaction. The commits that
mend or shrink a store are in `repair`.
"""

import itertools
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from typing import NamedTuple, TypeVar

from ..errors import InputError, SigningError, StoreError, VerificationError
from ..manifests.artifacts import Descriptor, format_descriptor
from ..manifests.fields import now
from ..policy.links import accept_key_entry
from ..policy.sealed_policy import SealedPolicy, accept_policy, format_policy
from ..policy.seals import GOOD, LoggedSeal, Seal
from ..policy.statements import Signed
from ..tlog.entry import ARTIFACT, MANIFEST, POLICY, RECOVERY, SEAL, STATEMENT, Entry, format_entry
from ..tlog.merkle import Frontier, TreeHead
from ..tlog.note import SigningKey
from .accepting import Content, IndexedManifest
from .artifacts import clear_unfetched, mark_checked, note_unfetched, unmark, unused_chunks
from .audits import Judgement, remember, seal_at
from .folder import Folder
from .indexer import index_entries
from .keys import Keyring
from .logs import (
    Log,
    append_entries,
    checked_frontier,
    log_named,
    node_reader,
    save_log,
    set_own_log,
    unused_ident,
    with_new_head,
)
from .objects import put_objects, repair_object
from .setup import log_to_sign
from .tables import Tables

T = TypeVar("T")


class OvertakenError(Exception):
    """Another process changed a log in this store while it was being pulled."""


class PulledBatch(NamedTuple):
    """Entries from a mirror, with the objects that they name, by digest.

    `accepted` has the content of each accepted entry, its subject, its `about` and its index.
    """

    entries: list[bytes]
    objects: dict[bytes, bytes]
    accepted: list[tuple[Content, bytes, bytes | None, int]]


class Appender:
    """Appends to the store's own log inside one transaction. `key` is that log's private key."""

    def __init__(self, tables: Tables, log: Log, key: SigningKey) -> None:
        self.tables, self.log, self.key = tables, log, key
        self.frontier = checked_frontier(tables, log)

    def append_manifests(self, items: list[IndexedManifest]) -> list[int]:
        """Log manifests with their labels, and return the manifests' object numbers."""
        objects = {}
        for item in items:
            objects[item.digest], objects[item.label_digest] = item.data, item.label
        entry_digests = [(item.digest, item.label_digest) for item in items]
        return self._append(MANIFEST, items, entry_digests, objects)

    def append_statements(self, items: list[Signed]) -> None:
        """Log statements with their signatures."""
        objects, entry_digests = {}, []
        for item in items:
            statement = item.statement
            signature_digest = sha256(item.signature).digest()
            objects[statement.digest] = statement.data
            objects[signature_digest] = item.signature
            entry_digests.append((statement.digest, signature_digest))
        self._append(STATEMENT, items, entry_digests, objects)

    def repair_object(self, digest: bytes, data: bytes) -> bool:
        """Make a held object whole again, if it is damaged. Returns whether it was."""
        return repair_object(self.tables, digest, data)

    def repair_statement(self, item: Signed) -> int:
        """Repair a held statement and its signature, and return how many were damaged."""
        objects = (item.statement.data, item.signature)
        return sum(self.repair_object(sha256(data).digest(), data) for data in objects)

    def mark_held(self, descriptors: Iterable[Descriptor]) -> None:
        """Note that these artifacts' chunks are on disk, and have the sha256 that they claim."""
        for descriptor in descriptors:
            mark_checked(self.tables, descriptor)

    def append_descriptors(self, items: list[Descriptor]) -> None:
        """Log descriptors. Their chunks must be durable before the commit."""
        texts = list(map(format_descriptor, items))
        digests = [sha256(text).digest() for text in texts]
        entry_digests = [(digest, None) for digest in digests]
        self._append(ARTIFACT, items, entry_digests, dict(zip(digests, texts, strict=True)))

    def append_policy(self, policy: SealedPolicy) -> None:
        """Log a policy. The seal that it belongs to must be the next entry."""
        data = format_policy(policy)
        digest = sha256(data).digest()
        self._append(POLICY, [accept_policy(data)], [(digest, None)], {digest: data})

    def append_key_entry(self, entry_type: str, data: bytes) -> None:
        """Log an entry about keys."""
        digest = sha256(data).digest()
        entry = accept_key_entry(entry_type, data)
        self._append(entry_type, [entry], [(digest, None)], {digest: data})

    def append_seal(self, seal: Seal) -> LoggedSeal:
        """Log a seal that was just computed, and so needs no audit here."""
        index = self.frontier.size
        self._append(SEAL, [seal], [(seal.digest, None)], {seal.digest: seal.data})
        logged = seal_at(self.tables, self.log, index)
        assert logged is not None
        remember(self.tables, logged, Judgement(GOOD))
        return logged

    def _append(
        self,
        entry_type: str,
        items: Sequence[Content],
        entry_digests: Sequence[tuple[bytes, bytes | None]],
        objects: dict[bytes, bytes],
    ) -> list[int]:
        """Store objects, log and index an entry for each item, and return the subjects' numbers.

        `entry_digests` has each item's subject and `about`.
        """
        if not items:
            return []
        packed = put_objects(self.tables, objects)
        numbers = [packed[subject] for subject, _ in entry_digests]
        about_numbers = [packed[about] if about else b"" for _, about in entry_digests]

        first = self.frontier.size
        at = now()
        entries = [
            format_entry(Entry(entry_type, subject, about, at)) for subject, about in entry_digests
        ]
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
        log = log_to_sign(folder, lock, keyring)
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
                signer.note_signed(head)
            except OSError as error:
                raise StoreError(
                    f"cannot note the new checkpoint beside the key: {error.strerror}",
                    hint="the batch is stored; the next `add` will note it",
                ) from None


def start_linked_log(tables: Tables, key: SigningKey, entry_type: str, link: bytes) -> None:
    """Start a log whose first entry is a link, and make it the store's own."""
    if log_named(tables, key.verifier.name):
        raise InputError(f"this store has a log named {key.verifier.name} already")
    log = with_new_head(Log(unused_ident(tables), key.verifier, b""), Frontier().head(), key)
    appender = Appender(tables, log, key)
    appender.append_key_entry(entry_type, link)
    save_log(tables, with_new_head(log, appender.frontier.head(), key))
    set_own_log(tables, log)


def start_recovered_log(folder: Folder, key: SigningKey, recovery: bytes) -> None:
    """Commit a new log that begins with a recovery. It takes no key of the log before."""
    with folder.writing() as lock:
        lock.commit(lambda tables: start_linked_log(tables, key, RECOVERY, recovery))


def append_pulled(
    folder: Folder, held: Log | None, pulled: Log, batch: PulledBatch, *, wants_artifacts: bool
) -> Log:
    """Commit the entries that take a followed log from `held` to `pulled`, and return that log.

    Raises unless appending them to `held` gives the root of `pulled`.
    """

    def work(tables: Tables) -> Log:
        if log_named(tables, pulled.key.name) != held:
            raise OvertakenError
        ident = held.ident if held else unused_ident(tables)
        frontier = checked_frontier(tables, held) if held else Frontier()
        first = frontier.size
        append_entries(tables, ident, frontier, batch.entries)
        if frontier.head() != pulled.history().start:
            raise VerificationError("its new entries do not continue those that are held")
        numbers = put_objects(tables, batch.objects)
        logged = (
            (content, numbers[subject], numbers[about] if about else b"", index)
            for content, subject, about, index in batch.accepted
        )
        # The indexes ask which key a log has, so a new log is saved first.
        log = pulled._replace(ident=ident)
        save_log(tables, log)
        index_entries(tables, ident, logged)
        has_artifacts = any(isinstance(each[0], Descriptor) for each in batch.accepted)
        if wants_artifacts and has_artifacts:
            note_unfetched(tables, pulled.key, first)
        return log

    with folder.writing() as lock:
        return lock.commit(work)


def mark_fetched(
    folder: Folder, fetched: list[Descriptor], is_wanted: Callable[[Tables, Descriptor], bool]
) -> set[bytes]:
    """Mark the fetched artifacts that are still wanted as held, and return their digests.

    The chunks of the others are erased.
    """

    def mark(tables: Tables) -> set[Descriptor]:
        marked = {each for each in fetched if is_wanted(tables, each)}
        for descriptor in marked:
            mark_checked(tables, descriptor)
        return marked

    with folder.writing() as lock:
        folder.chunks.sync_folders(name for each in fetched for name in each.hashes)
        marked = lock.commit(mark)
        unwanted = {name for each in fetched if each not in marked for name in each.hashes}
        folder.chunks.note_pending(unwanted)
    return {each.artifact for each in marked}


def finish_fetching(folder: Folder, log: Log) -> None:
    """Note that all of a log's artifacts have been asked for, unless it has grown meanwhile."""

    def clear(tables: Tables) -> None:
        if log_named(tables, log.key.name) == log:
            clear_unfetched(tables, log.key)

    with folder.writing() as lock:
        lock.commit(clear)


def erase_artifacts(
    folder: Folder, choose: Callable[[Tables], Mapping[bytes, Iterable[bytes]]]
) -> set[bytes]:
    """Erase the artifacts that `choose` maps to their chunks, and return those that were held.

    A chunk is deleted unless another artifact uses it. That happens only after the commit, so that
    a crash leaves unused files and no damage.
    """

    def unmark_chosen(tables: Tables) -> tuple[set[bytes], list[bytes]]:
        chosen = choose(tables)
        held = {artifact for artifact in chosen if tables.checked.get(artifact)}
        for artifact in held:
            unmark(tables, artifact)
        return held, unused_chunks(tables, {name for each in chosen.values() for name in each})

    with folder.writing() as lock:
        held, unused = lock.commit(unmark_chosen)
        folder.chunks.erase(unused)
    return held


def remember_audits(folder: Folder, judged: list[tuple[LoggedSeal, Judgement]]) -> None:
    """Store the judgements of seals, in one commit."""

    def remember_all(tables: Tables) -> None:
        for logged, judgement in judged:
            remember(tables, logged, judgement)

    with folder.writing() as lock:
        lock.commit(remember_all)


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """Delay Ctrl-C until the block ends.

    During a commit's sync, it would leave the commit on disk but not noted or counted.
    """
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
