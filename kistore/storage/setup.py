"""Creating a store, and starting a log in it."""

import os
import shutil
from pathlib import Path

from ..errors import InputError, SigningError, StoreError, quoted
from ..input_files import STORE_CONTENTS
from ..platforms import require_posix
from ..policy.trust import HEADER, LOG, MAINTAINER, TrustedKey, with_key, with_key_first
from ..tlog.merkle import Frontier
from ..tlog.note import SigningKey, VerifierKey, sign_checkpoint
from . import folder as layout
from .commits import CommitNote
from .database import DATA_FILE, LOCK_FILE, WRITE_LOCK_FILE
from .files import as_store_error, locked, make_folder, write_durably
from .folder import Folder, WriteLock
from .keys import Keyring
from .links import has_key_entries
from .logs import NO_LOG, Log, all_logs, log_named, own_log, save_log, set_own_log, unused_ident
from .tables import Tables

_FIRST_FILES = (
    *(WRITE_LOCK_FILE, DATA_FILE, LOCK_FILE),
    *(layout.TRUST_FILE, layout.IGNORE_FILE, layout.FORMAT_FILE),
)


def create_store(path: Path, keyring: Keyring, origin: str | None, *, signs: bool = True) -> bool:
    """Create a store and return True, or return False if there is one already.

    Several processes may call it at once, and it can run again after a crash.
    """
    require_posix()
    if layout.is_store(path):
        return False
    key = _new_key(keyring, origin) if signs else None
    keyring.check_outside(path)
    with as_store_error(f"create a store at {path}"):
        make_folder(path)
        _check_vacant(path)
        with locked(path / WRITE_LOCK_FILE) as descriptor:
            if layout.is_store(path):
                return False
            (path / DATA_FILE).touch()
            folder = Folder(path)
            folder.database.create()
            with folder.read() as tables:
                started = bool(tables.logs)
            lock = WriteLock(folder, CommitNote(descriptor))
            if not started:
                # An earlier attempt may have noted commits, but they held no log.
                lock.commit(_start_empty, accept_loss=True)
                if key:
                    _start_log(path, lock, keyring, key, HEADER)
                else:
                    write_durably(path / layout.TRUST_FILE, HEADER.encode())
            lock.note.end()
            if not os.path.lexists(path / layout.IGNORE_FILE):
                write_durably(path / layout.IGNORE_FILE, b"*\n")
            layout.write_format(path)
    return True


def _start_empty(tables: Tables) -> None:
    tables.start_format_2()
    set_own_log(tables, NO_LOG)


def _check_vacant(path: Path) -> None:
    """Raise if a folder holds more than a `.gitignore` and what an earlier attempt left.

    `write.lock` is created first, so a file named `trust` without it is the user's own.
    """
    names = set(os.listdir(path)) - {layout.IGNORE_FILE}
    if os.path.exists(path / WRITE_LOCK_FILE):
        names = {name for name in names if name.removesuffix(".new") not in _FIRST_FILES}
    if names:
        raise StoreError(
            f"cannot create a store at {path}: the folder holds other files, "
            f"such as {quoted(min(names))}",
            hint=f"name a new or empty folder, such as {path / layout.DEFAULT_NAME}",
        )


def remove_new_store(path: Path, *, keep_ignore_file: bool) -> None:
    """Undo `create_store`, and leave whatever else is in the folder."""
    for name in STORE_CONTENTS if keep_ignore_file else (*STORE_CONTENTS, layout.IGNORE_FILE):
        if (path / name).is_dir():
            shutil.rmtree(path / name, ignore_errors=True)
        else:
            (path / name).unlink(missing_ok=True)


def start_successor(
    folder: Folder, keyring: Keyring, origin: str | None, *, accept_loss: bool = False
) -> VerifierKey:
    """Sign a new log from now on, and return the old one's key. That log stays, as followed."""
    key = _new_key(keyring, origin)
    with folder.writing() as lock:
        with folder.read() as tables:
            taken, old = [log.key.name for log in all_logs(tables)], own_log(tables).key
        if key.verifier.name in taken:
            raise InputError(
                f"this store has a log named {key.verifier.name} already",
                hint="a successor needs a new origin and a new key; unset KISTORE_KEY if it is set",
            )
        _start_log(folder.path, lock, keyring, key, folder.trust_text(), accept_loss=accept_loss)
    return old


def log_to_sign(folder: Folder, lock: WriteLock, keyring: Keyring) -> Log:
    """Return the store's own log, after starting it or moving on to its successor if need be.

    A copy of a store that has pulled its own log may find that the key has been retired since.
    """
    with folder.read() as tables:
        log = own_log(tables)
        if log is not NO_LOG and not has_key_entries(tables):
            return log
    if log is NO_LOG:
        _start_signing(folder, lock, keyring)
    with folder.read() as tables:
        log = own_log(tables)
        policy = folder.trust_policy(tables)
        if log.key not in policy.ended:
            return log
        latest = policy.chain_of(log.key)[-1]
        successor = log_named(tables, latest.name)
    if successor is None or latest in policy.frontiers or not keyring.has(latest):
        later = "" if latest == log.key else f", and this machine cannot sign as {latest}"
        raise SigningError(
            f"the key of {log.key.name} is retired{later}",
            hint="pull, and put the new key into the key folder or KISTORE_KEY; "
            "if a thief retired it, use `kistore rotate --recover`",
        )
    lock.commit(lambda tables: set_own_log(tables, successor))
    return successor


def _start_signing(folder: Folder, lock: WriteLock, keyring: Keyring) -> None:
    """Start the log of a clone, on its first write.

    It continues a log that it has pulled only if `KISTORE_KEY` is that log's key.
    """
    key = _new_key(keyring, None)
    with folder.read() as tables:
        existing = log_named(tables, key.verifier.name)
    if existing and existing.key != key.verifier:
        raise SigningError(f"KISTORE_KEY is not the key of the log {key.verifier.name} held here")
    _start_log(folder.path, lock, keyring, key, with_key(folder.trust_text(), key.verifier, None))


def _new_key(keyring: Keyring, origin: str | None) -> SigningKey:
    """Return the key in `KISTORE_KEY`, or else generate one for `origin` or a random name."""
    supplied = keyring.supplied()
    if supplied is None:
        return SigningKey.generate(f"kistore/{os.urandom(8).hex()}" if origin is None else origin)
    if origin not in (None, supplied.verifier.name):
        raise InputError(f"KISTORE_KEY signs only {supplied.verifier.name}, and not {origin}")
    return supplied


def _start_log(
    path: Path,
    lock: WriteLock,
    keyring: Keyring,
    key: SigningKey,
    policy: str,
    *,
    accept_loss: bool = False,
) -> None:
    """Save a key, list it first in the trust policy, and make its log the store's own."""
    if not accept_loss:
        lock.refuse_loss()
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

    lock.commit(start, accept_loss=accept_loss)
