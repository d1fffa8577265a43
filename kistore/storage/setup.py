"""Creating a store, and starting a log in it."""

import os
from pathlib import Path

from ..errors import InputError, SigningError, StoreError
from ..policy.trust import HEADER, LOG, MAINTAINER, TrustedKey, with_key, with_key_first
from ..tlog.checkpoint import sign_checkpoint
from ..tlog.merkle import Frontier
from ..tlog.note import SigningKey
from . import folder as layout
from .database import DATA_FILE, WRITE_LOCK_FILE, Database
from .files import explained, locked, make_folder, write_durably
from .folder import Folder, WriteLock
from .keys import Keyring
from .logs import NO_LOG, Log, all_logs, log_named, save_log, set_own_log, unused_ident
from .tables import Tables


def create_store(path: Path, keyring: Keyring, origin: str | None, *, signs: bool = True) -> bool:
    """Returns False if there is a store already. Safe to race, and to run again after a crash."""
    if layout.is_store(path):
        return False
    key = _new_key(keyring, origin) if signs else None
    if keyring.folder.is_relative_to(path):
        raise StoreError(f"the key folder {keyring.folder} must not be inside the store")
    with explained(f"create a store at {path}"):
        make_folder(path)
        if any(name.removesuffix(".new") not in layout.FILES for name in os.listdir(path)):
            raise StoreError(
                f"cannot create a store at {path}: the folder holds other files",
                hint=f"name a new or empty folder, such as {path / layout.DEFAULT_NAME}",
            )
        with locked(path / WRITE_LOCK_FILE) as descriptor:
            if layout.is_store(path):
                return False
            (path / DATA_FILE).touch()
            database = Database.shared(path)
            database.create()
            with database.read() as tables:
                started = len(tables.logs) > 0
            lock = WriteLock(database, descriptor)
            if key and not started:
                _start_log(path, lock, keyring, key, HEADER)
            elif not started:
                write_durably(path / layout.TRUST_FILE, HEADER.encode())
                lock.commit(lambda tables: set_own_log(tables, NO_LOG))
            write_durably(path / layout.IGNORE_FILE, b"*\n")
            write_durably(path / layout.FORMAT_FILE, b"kistore store %d\n" % layout.FORMAT_VERSION)
    return True


def start_successor(folder: Folder, keyring: Keyring, origin: str | None) -> None:
    """Sign a new log from now on. The old one stays, as a followed log."""
    key = _new_key(keyring, origin)
    with folder.writing() as lock:
        with folder.read() as tables:
            taken = [log.key.name for log in all_logs(tables)]
        if key.verifier.name in taken:
            raise InputError(
                f"this store has a log named {key.verifier.name} already",
                hint="a successor needs a new origin and a new key; unset KISTORE_KEY if it is set",
            )
        _start_log(folder.path, lock, keyring, key, folder.trust_text())


def start_signing(folder: Folder, lock: WriteLock, keyring: Keyring) -> None:
    """For a clone's first write. Only KISTORE_KEY makes it continue a log that it has pulled."""
    key = _new_key(keyring, None)
    with folder.read() as tables:
        namesake = log_named(tables, key.verifier.name)
    if namesake and namesake.key != key.verifier:
        raise SigningError(f"KISTORE_KEY is not the key of the log {key.verifier.name} held here")
    _start_log(folder.path, lock, keyring, key, with_key(folder.trust_text(), key.verifier, None))


def _new_key(keyring: Keyring, origin: str | None) -> SigningKey:
    supplied = keyring.supplied()
    if supplied is None:
        return SigningKey.generate(f"kistore/{os.urandom(8).hex()}" if origin is None else origin)
    if origin not in (None, supplied.verifier.name):
        raise InputError(f"KISTORE_KEY signs only {supplied.verifier.name}, and not {origin}")
    return supplied


def _start_log(path: Path, lock: WriteLock, keyring: Keyring, key: SigningKey, policy: str) -> None:
    # The key and its line in the policy go first: a crash may leave them unused, but never absent.
    if keyring.supplied() is None:
        keyring.save(key)
    own = TrustedKey(key.verifier, (LOG, MAINTAINER), key.verifier.name)
    write_durably(path / layout.TRUST_FILE, with_key_first(policy, own).encode())

    def start(tables: Tables) -> None:
        log = log_named(tables, key.verifier.name) or Log(
            unused_ident(tables), key.verifier, sign_checkpoint(Frontier().head(), key)
        )
        save_log(tables, log)
        set_own_log(tables, log)

    lock.commit(start, despite_loss=True)
