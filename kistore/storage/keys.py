"""Private keys, which are kept outside the store, and the guard against signing two histories.

Beside each key file, a `.signed` file has the last tree head that the key signed.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from ..errors import InputError, SigningError, StoreError, quoted
from ..input_files import decode_text_file, holds_store
from ..platforms import IS_WINDOWS
from ..tlog.merkle import Frontier, ReadNode, TreeHead
from ..tlog.note import SigningKey, VerifierKey
from .files import as_store_error, locked, make_folder, sync_path, write_durably

SUCCESSOR = "`kistore init --successor` starts a new log in this store and keeps every run"

_sync_data: Callable[[int], None] = getattr(os, "fdatasync", os.fsync)


class Keyring:
    """The user's key folder, and the key in `KISTORE_KEY` if there is one."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        variable = "LOCALAPPDATA" if IS_WINDOWS else "XDG_DATA_HOME"
        data_home = os.environ.get(variable) or os.path.expanduser("~/.local/share")
        chosen = folder or os.environ.get("KISTORE_KEY_DIR") or Path(data_home, "kistore", "keys")
        self.folder = Path(os.path.abspath(os.path.expanduser(chosen)))
        self._supplied_text = os.environ.get("KISTORE_KEY", "").strip()

    def supplied(self) -> SigningKey | None:
        """Return the key in `KISTORE_KEY`, or None if that is not set."""
        return _parse_key(self._supplied_text, "KISTORE_KEY") if self._supplied_text else None

    def without_supplied(self) -> "Keyring":
        """Return a keyring for the same folder that ignores `KISTORE_KEY`."""
        other = Keyring(self.folder)
        other._supplied_text = ""
        return other

    def key_file(self, key: VerifierKey) -> Path:
        """Return the path of a key's file. Its name is made of hashes, as an origin is any text."""
        return self.folder / f"{_origin_hash(key.name)}-{sha256(key.public).hexdigest()[:16]}.key"

    def has(self, key: VerifierKey) -> bool:
        """Whether the private half of a key is in the folder or in `KISTORE_KEY`."""
        supplied = self.supplied()
        return self.key_file(key).exists() or (supplied is not None and supplied.verifier == key)

    def unused(self, name: str) -> SigningKey | None:
        """Return the key of this name in the folder, if there is one that has signed no log."""
        paths = (path for path in self.files_named(name) if not _signed_file(path).exists())
        return next(map(_read_key, paths), None)

    def files_named(self, name: str) -> list[Path]:
        """Return the files of all keys with this name."""
        return sorted(self.folder.glob(f"{_origin_hash(name)}-*.key"))

    def others_of_origin(self, key: VerifierKey) -> list[Path]:
        """Return the files of the other keys that have this key's name."""
        return [path for path in self.files_named(key.name) if path != self.key_file(key)]

    def find(self, which: str) -> SigningKey:
        """Return a key for signing statements, given its name, verifier key or file path."""
        if which.lstrip().startswith("PRIVATE+KEY+"):
            raise SigningError("that is a private key itself", hint="put it into KISTORE_KEY")
        name, supplied = which.partition("+")[0], self.supplied()
        keys = [*map(_read_key, self.files_named(name)), *filter(None, [supplied])]
        found = {k.verifier: k for k in keys if which in (k.verifier.name, str(k.verifier))}
        if len(found) > 1:
            raise SigningError(
                f"there are several keys named {quoted(which)}: {', '.join(map(str, found))}",
                hint="name one by its whole verifier key",
            )
        if found:
            return next(iter(found.values()))
        if os.path.isfile(which):
            return _read_key(Path(which))
        raise SigningError(
            f"there is no private key {quoted(which)} in {self.folder}",
            hint="`kistore keygen NAME` makes one",
        )

    def check_outside(self, store: Path | None = None) -> None:
        """Refuse a key folder inside this store or any other: a copy of it would leak the keys."""
        real = Path(os.path.realpath(self.folder))
        for folder in (real, *real.parents):
            is_this_store = store is not None and folder == Path(os.path.realpath(store))
            if is_this_store or holds_store(folder):
                raise StoreError(
                    f"the key folder {self.folder} must not be inside the store {folder}",
                    hint="whoever got a copy of the store would get its private key",
                )

    def save(self, key: SigningKey) -> None:
        """Write a private key into the key folder, readable only by its owner."""
        self.check_outside()
        make_folder(self.folder, mode=0o700)
        write_durably(self.key_file(key.verifier), key.secret_text().encode() + b"\n", mode=0o600)

    @contextmanager
    def signer(self, verifier: VerifierKey) -> Iterator["GuardedKey"]:
        """Provide a log's private key, locked while the caller checks, commits and notes a head."""
        path, supplied = self.key_file(verifier), self.supplied()
        if path.exists():
            key = _read_key(path)
            if key.verifier != verifier:
                raise SigningError(f"{path} holds the key of another log")
            with locked(_signed_file(path), mode=0o600) as descriptor:
                yield GuardedKey(key, _signed_file(path), descriptor)
        elif supplied and supplied.verifier == verifier:
            yield GuardedKey(supplied)
        else:
            also = ", and KISTORE_KEY holds another" if supplied else ""
            raise SigningError(
                f"the key of {verifier.name} is not at {path}{also}",
                hint="set KISTORE_KEY_DIR or KISTORE_KEY; if the key is lost, use a recovery key "
                f"with `kistore rotate --recover`, or else {SUCCESSOR}",
            )

    def note_first_head(self, verifier: VerifierKey, head: TreeHead) -> None:
        """Save the head with which a new log began, unless its key has signed another since."""
        with self.signer(verifier) as guarded:
            if self.last_signed(verifier) is None:
                guarded.note_signed(head)

    def last_signed(self, verifier: VerifierKey) -> TreeHead | None:
        """Return the last tree head that a key signed here, or None if that cannot be read."""
        path = _signed_file(self.key_file(verifier))
        try:
            return _parse_signed_file(path.read_bytes(), path)
        except (OSError, SigningError):
            return None


class GuardedKey:
    """A private key and the last tree head that it signed.

    A key from `KISTORE_KEY` has no `.signed` file, and so is not guarded.
    """

    def __init__(self, key: SigningKey, path: Path | None = None, descriptor: int = -1) -> None:
        self.key = key
        self._path, self._descriptor = path, descriptor
        self._last = _parse_signed_file(os.pread(descriptor, 256, 0), path) if path else None

    def check_extends(self, head: TreeHead, read: ReadNode) -> None:
        """Raise unless the log at `head` extends the last tree head that this key signed."""
        if self._last and (reason := divergence(self._last, head, read)):
            raise SigningError(
                f"refusing to sign: {reason}. This store is a restored backup or a second copy, "
                "and signing here would give the log two histories",
                hint=f"catch up with `kistore pull MIRROR`, or use the latest copy; or {SUCCESSOR}",
            )

    def note_signed(self, head: TreeHead) -> None:
        """Durably save `head` as the last tree head that this key signed.

        It is written in place, within one sector: replacing the file would cost two more syncs.
        """
        if self._path and head != self._last:
            os.pwrite(self._descriptor, b"%020d %b\n" % (head.size, head.root.hex().encode()), 0)
            _sync_data(self._descriptor)
            if self._last is None:
                sync_path(self._path.parent)
            self._last = head


def divergence(last: TreeHead, head: TreeHead, read: ReadNode) -> str | None:
    """Return why the log at `head` does not extend the signed head `last`, or None if it does."""
    if head.size < last.size:
        return f"the key has signed {last.size:,} entries, but the log here has {head.size:,}"
    if head != last and Frontier.at(last.size, read).head() != last:
        return f"the first {last.size:,} entries here are not those that the key last signed"
    return None


def _origin_hash(origin: str) -> str:
    return sha256(origin.encode(errors="replace")).hexdigest()[:16]


def _signed_file(key_file: Path) -> Path:
    return key_file.with_suffix(".signed")


def _read_key(path: Path) -> SigningKey:
    with as_store_error("read the key"), open(path, "rb") as file:
        return _parse_key(decode_text_file(file.read(4096)).strip(), str(path))


def _parse_key(text: str, where: str) -> SigningKey:
    try:
        return SigningKey.parse(text)
    except InputError as error:
        raise SigningError(f"{where}: {error.reason}") from None


def _parse_signed_file(data: bytes, path: Path) -> TreeHead | None:
    if not data:
        return None
    try:
        size, root = data.split()
        if len(root) == 64:
            return TreeHead(int(size), bytes.fromhex(root.decode()))
    except ValueError:
        pass
    raise SigningError(
        f"{path}, the record of what this key last signed, is damaged",
        hint=f"delete it if this is certainly the newest copy of the store; otherwise {SUCCESSOR}",
    )
