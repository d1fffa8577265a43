"""A diverged copy gives its log up for the mirror's, and keeps its own entries in a successor."""

import bisect
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ..audit.verify import reindex_store
from ..errors import InputError, StoreError
from ..iteration import batches
from ..manifests.artifacts import Descriptor
from ..manifests.instants import now
from ..policy.corrections import cancellation_of
from ..policy.statements import CORRECTIONS, Redaction, Signed, draft_statement, sign_statement
from ..progress import OnProgress
from ..query.snapshot import Snapshot
from ..storage import setup
from ..storage.folder import Folder
from ..storage.indexer import Prepared
from ..storage.keys import Keyring
from ..storage.logs import (
    LOG_ID,
    Log,
    log_named,
    node_reader,
    own_log,
    read_entry,
    save_log,
    was_own,
)
from ..storage.removal import drop_entries, drop_unnamed_objects
from ..storage.replay import accept_stored
from ..storage.statements import subjects_of
from ..storage.tables import Tables
from ..storage.writer import Appender, append
from ..tlog.merkle import Frontier
from .consistency import find_fork
from .remote import RemoteLog


def rejoin(folder: Folder, keyring: Keyring, remote: RemoteLog, progress: OnProgress) -> list[str]:
    """Returns a notice if there was anything to do. Safe to run again after a crash."""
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
    size, shared = log.history().start.size, _shared_size(folder, log, remote)
    successors: list[str] = []

    def move(appender: Appender) -> str:
        _log_again(folder, appender, log, range(shared, size))
        return str(appender.log.key)

    append(folder, keyring, move, successors.append)
    rest = remote.as_pulled(log.ident, shared) if shared else None

    def give_up(tables: Tables) -> None:
        if log_named(tables, log.key.name) != log:
            raise StoreError("the log changed meanwhile; try again")
        drop_entries(tables, log.ident, shared)
        if rest:
            save_log(tables, rest)
        else:
            tables.logs.delete(LOG_ID.pack(log.ident))
        drop_unnamed_objects(tables)

    reindex_store(folder, progress, give_up)
    return [
        f"entries of {log.key.name} that only this copy had: {size - shared:,}; they are now in "
        f"the log of {successors[0]}, a key that those who follow you will need"
    ]


def _shared_size(folder: Folder, log: Log, remote: RemoteLog) -> int:
    def differs(size: int) -> bool:
        with folder.read() as tables:
            ours = Frontier.at(size, node_reader(tables, log.ident)).head()
        return ours != Frontier.at(size, remote.tiles.read).head()

    sizes = range(1, min(log.history().start.size, remote.head.size) + 1)
    return bisect.bisect_left(sizes, True, key=differs)


def _log_again(folder: Folder, appender: Appender, log: Log, indexes: range) -> None:
    tables = appender.tables
    for batch in batches(indexes):
        contents = []
        for index in batch:
            with suppress(InputError):
                contents.append(accept_stored(tables, index, read_entry(tables, log, index))[0])
        appender.append_manifests([each for each in contents if isinstance(each, Prepared)])
        appender.append_descriptors([each for each in contents if isinstance(each, Descriptor)])
        appender.append_statements([each for each in contents if isinstance(each, Signed)])
    # Holding a run upholds it, so the successor must repeat what the old key took back.
    appender.append_statements(list(_withdrawals(folder, appender, log)))


def _withdrawals(folder: Folder, appender: Appender, log: Log) -> Iterator[Signed]:
    view, key = Snapshot(folder, appender.tables), appender.key
    for kind in (*CORRECTIONS, Redaction):
        for subject in subjects_of(view.tables, kind):
            holders = view.loggers(subject) if kind is Redaction else view.holders(subject)
            for said in view.statements(kind, subject) if key.verifier in holders else ():
                if said.author == log.key and not cancellation_of(view, said):
                    fields = msgspec.to_builtins(said.predicate)
                    yield sign_statement(
                        draft_statement(key.verifier, kind, subject, now(6), fields), key
                    )
