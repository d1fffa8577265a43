"""Replaces a log's history by a mirror's: to rejoin it after a fork, or as a recovery demands."""

import bisect
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ..errors import InputError, StoreError
from ..ingest.trust import edit_trust
from ..integrity.verify import reindex_store
from ..iteration import batches
from ..manifests.artifacts import Descriptor
from ..manifests.fields import now
from ..policy import trust
from ..policy.corrections import cancellation_of
from ..policy.statements import CORRECTIONS, Redaction, Signed, draft_statement, sign_statement
from ..policy.trust import LOG, MAINTAINER, Policy, TrustedKey
from ..progress import OnProgress
from ..proofs.misconduct import format_fork
from ..query.snapshot import Snapshot
from ..storage import setup
from ..storage.accepting import IndexedManifest, accept_stored
from ..storage.folder import Folder
from ..storage.keys import Keyring
from ..storage.links import prefix_test
from ..storage.logs import (
    Log,
    log_named,
    node_reader,
    own_log,
    read_entry,
    was_own,
)
from ..storage.repair import (
    drop_log,
)
from ..storage.statements import subjects_of
from ..storage.tables import Tables
from ..storage.writer import Appender, append
from ..tlog.entry import SUCCESSION
from ..tlog.merkle import Frontier, TreeHead
from ..tlog.note import VerifierKey
from .remote import RemoteLog, find_fork, link_at


def rejoin(folder: Folder, keyring: Keyring, remote: RemoteLog, progress: OnProgress) -> list[str]:
    """Resolve a fork of a log that this store signed, in favour of the mirror's history.

    The entries that only this copy has move to a successor log. Return a notice if there was a
    fork. It is safe to run again after a crash.
    """
    with folder.read() as tables:
        log = log_named(tables, remote.key.name)
        if log is None or not was_own(tables, log.key):
            return []
        is_own = own_log(tables).ident == log.ident
    if find_fork(folder, log, remote) is None:
        return []
    if is_own:
        keyring = keyring.without_supplied()
        setup.start_successor(folder, keyring, None)
    size = log.history().start.size
    shared = _shared_size(folder, log, remote)
    successors: list[str] = []

    def move(appender: Appender) -> str:
        _log_again(folder, appender, log, range(shared, size))
        return str(appender.log.key)

    append(folder, keyring, move, successors.append)

    def settle_roles(text: str, local: Policy) -> str:
        """Lift any cap by `init --successor`, and list an own key that a rotation gave."""
        own = VerifierKey.parse(successors[0])
        if not local.has_role(own, LOG):
            text = trust.with_key_first(text, TrustedKey(own, (LOG, MAINTAINER), own.name))
        return trust.with_cap(text, log.key, None)

    edit_trust(folder, settle_roles)
    _cut_back(folder, log, remote, shared, progress)
    return [
        f"entries of {log.key.name} that only this copy had: {size - shared:,}; they are now in "
        f"the log of {successors[0]}, a key that those who follow you will need"
    ]


def take_last_good(
    folder: Folder, remote: RemoteLog, head: TreeHead, progress: OnProgress
) -> str | None:
    """Drop a thief's branch of a log, if the mirror has the one that a recovery names at `head`.

    Return a notice if the two have forked. The proof of that is kept as evidence.
    """
    with folder.read() as tables:
        log = log_named(tables, remote.key.name)
        is_held = log and prefix_test(tables, [log])(log.key, head)
    has_it = head.size <= remote.head.size and (
        not head.size or remote.history(head.size).start == head
    )
    if not (log and has_it and (fork := find_fork(folder, log, remote))):
        return None
    evidence = folder.keep_evidence("fork", format_fork(fork))
    if is_held and not _has_the_true_succession(folder, remote):
        return f"{log.key.name} forks after its last good entry; the evidence is in {evidence}"
    _cut_back(folder, log, remote, _shared_size(folder, log, remote), progress)
    return (
        f"dropped a history of {log.key.name} that a recovery excludes; the evidence is in "
        f"{evidence}"
    )


def _has_the_true_succession(folder: Folder, remote: RemoteLog) -> bool:
    """Whether a log hands over to the next key of its chain at the mirror, and not as held."""
    with folder.read() as tables:
        view = Snapshot(folder, tables)
        linked, chain = view.linked_logs, view.policy.chain_of(remote.key)
    if remote.key == chain[-1]:
        return False
    link = linked.openings[chain[chain.index(remote.key) + 1]]
    is_held = linked.successions.get(remote.key) == link
    return not is_held and link_at(remote, link.head.size, SUCCESSION) == link


def _cut_back(
    folder: Folder, log: Log, remote: RemoteLog, shared: int, progress: OnProgress
) -> None:
    """Drop a log's entries after the `shared` ones, so that a pull can go on with the mirror's."""
    rest = remote.as_pulled(log.ident, shared) if shared else None

    def drop_diverged_entries(tables: Tables) -> None:
        if log_named(tables, log.key.name) != log:
            raise StoreError("the log changed meanwhile; try again")
        drop_log(tables, log, keeping=rest)

    reindex_store(folder, progress, drop_diverged_entries)


def _shared_size(folder: Folder, log: Log, remote: RemoteLog) -> int:
    """Return the number of entries before the store's log and the mirror's diverge."""

    def differs(size: int) -> bool:
        with folder.read() as tables:
            ours = Frontier.at(size, node_reader(tables, log.ident)).head()
        return ours != Frontier.at(size, remote.tiles.read).head()

    sizes = range(1, min(log.history().start.size, remote.head.size) + 1)
    return bisect.bisect_left(sizes, True, key=differs)


def _log_again(folder: Folder, appender: Appender, log: Log, indexes: range) -> None:
    """Append a log's entries at these indexes to the successor log."""
    tables = appender.tables
    for batch in batches(indexes):
        contents = []
        for index in batch:
            with suppress(InputError):
                contents.append(accept_stored(tables, index, read_entry(tables, log, index))[0])
        appender.append_manifests([each for each in contents if isinstance(each, IndexedManifest)])
        appender.append_descriptors([each for each in contents if isinstance(each, Descriptor)])
        appender.append_statements([each for each in contents if isinstance(each, Signed)])
    # A log vouches for the runs that it holds, so the successor must repeat the old key's
    # corrections and redactions.
    appender.append_statements(list(_withdrawals(folder, appender, log)))


def _withdrawals(folder: Folder, appender: Appender, log: Log) -> Iterator[Signed]:
    """Yield the old key's corrections and redactions, signed again with the successor's key.

    This covers those that were not cancelled and whose subjects the successor holds.
    """
    view, key = Snapshot(folder, appender.tables), appender.key
    for kind in (*CORRECTIONS, Redaction):
        for subject in subjects_of(view.tables, kind):
            holders = view.artifact_holders(subject) if kind is Redaction else view.holders(subject)
            if key.verifier not in holders:
                continue
            for statement in view.statements(kind, subject):
                if statement.author == log.key and not cancellation_of(view, statement):
                    fields = msgspec.to_builtins(statement.predicate)
                    yield sign_statement(
                        draft_statement(key.verifier, kind, subject, now(6), fields), key
                    )
