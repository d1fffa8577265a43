"""`Author` and `keygen`: signing statements with one's own key, for any store to log."""

import os
from typing import TYPE_CHECKING

from .arguments import PathLike
from .errors import InputError, SigningError
from .late import lazy_module
from .query.refs import StatementRequest
from .results import Issued, Key
from .signing import Signing
from .storage.files import as_store_error
from .storage.keys import Keyring
from .store import Store
from .tlog.note import SigningKey

if TYPE_CHECKING:
    from .ingest import sign
else:
    sign = lazy_module("kistore.ingest.sign")


class Author(Signing):
    """Someone who signs statements, such as attestations, with a private key of their own.

    `key` is the private key's name, its verifier key, or the path of its file. Without a `store`,
    subjects must be whole digests. With one, they may be any reference, and `key` defaults to the
    store's. The store is only read, unless `log` is set: then it logs each statement.
    """

    def __init__(
        self,
        key: PathLike | Key | None = None,
        *,
        store: Store | None = None,
        log: bool = False,
        key_dir: PathLike | None = None,
    ) -> None:
        if log and store is None:
            raise InputError("only a store can log statements")
        keyring = store._keyring if store and key_dir is None else Keyring(key_dir)
        if store and key is None:
            key = store.key()
        if isinstance(key, Key):
            key = key.key
        private = keyring.supplied() if key is None else keyring.find(os.fspath(key))
        if private is None:
            raise SigningError(
                "no key was named to sign with",
                hint="`kistore keygen NAME` makes one, and --as NAME signs with it",
            )
        self._private, self._store, self._log = private, store, log
        self.key = str(private.verifier)

    def __repr__(self) -> str:
        return f"<kistore.Author {self.key}>"

    def _issue(self, request: StatementRequest) -> Issued:
        if self._store and self._log:
            return sign.issue_and_log(
                self._store._folder, self._store._keyring, request, self._private
            )
        return sign.issue(self._store._folder if self._store else None, self._private, request)


def keygen(name: str, *, key_dir: PathLike | None = None) -> Key:
    """Create a key for signing statements, and return it.

    If a key of that name exists already, return that one, with a warning.
    """
    keyring = Keyring(key_dir)
    key = SigningKey.generate(name)
    warnings: tuple[str, ...] = ()
    if keyring.files_named(name):
        key = keyring.find(name)
        warnings = (f"a key named {name} exists already; this is it",)
    else:
        with as_store_error("save the key"):
            keyring.save(key)
    file = str(keyring.key_file(key.verifier))
    return Key(key=str(key.verifier), origin=name, key_file=file, warnings=warnings)
