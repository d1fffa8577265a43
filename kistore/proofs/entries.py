"""Writes and checks a log entry with its objects and proof, as receipts and evidence carry it."""

from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256
from typing import NamedTuple

import msgspec

from ..canonical import canonicalize
from ..errors import InputError, VerificationError, quoted
from ..manifests.validation import check_keys, describe, validate
from ..tlog.entry import WITHOUT_ABOUT, Entry, parse_entry
from ..tlog.merkle import History, TreeHead, leaf_hash, prefix_in_path
from ..tlog.note import Proof, VerifierKey, format_proof, open_checkpoint, parse_proof

_FIELDS = ("subject", "about", "entry", "proof")
# This stands in for the second object of an entry that names only one, as a seal's does.
NO_ABOUT = b"null"


class ProvedEntry(NamedTuple):
    """An entry, the two objects that it names, and the proof that a log includes it."""

    subject: bytes
    about: bytes
    entry: bytes
    proof: Proof

    def as_json(self) -> dict[str, object]:
        """Return the entry as a file carries it, with its stored bytes embedded unchanged."""
        raw = map(msgspec.Raw, (self.subject, self.about, self.entry))
        return dict(zip(_FIELDS, (*raw, format_proof(self.proof)), strict=True))


class OpenedEntry(NamedTuple):
    """A verified entry, with its log's key, its index in that log, and its two objects."""

    key: VerifierKey
    position: int
    entry: Entry
    subject: bytes
    about: bytes


class ShownLog(NamedTuple):
    """A verified checkpoint in a file, with the leaf hash and proof of each entry under it."""

    key: VerifierKey
    checkpoint: bytes
    head: TreeHead
    proofs: list[tuple[bytes, Proof]]

    def history_within(self, size: int) -> History:
        """Return the checkpoint, led back to the longest known prefix within `size` entries."""
        whole = self.head.size
        found = (
            prefix_in_path(proof.path, leaf=leaf, index=proof.position, size=whole, at_most=size)
            for leaf, proof in (self.proofs if size < whole else ())
        )
        longest = max(filter(None, found), key=lambda each: each.head.size, default=None)
        return History(self.checkpoint, self.head, (longest,) if longest else ())


class EntryOpener:
    """Verifies the entries of one file, and requires those of one log to share a checkpoint.

    `logs` has the checkpoint of each log that it has seen.
    """

    def __init__(self, keys: Iterable[VerifierKey]) -> None:
        self.logs: dict[VerifierKey, ShownLog] = {}
        self._keys = {key.name: key for key in keys}

    def open(self, item: object, types: Collection[str]) -> OpenedEntry:
        """Verify an entry's digests and proof, and return it. It must be of one of `types`."""
        if not isinstance(item, Mapping):
            raise InputError(f"expected an object, found {describe(item)}")
        check_keys(item, _FIELDS, _FIELDS)
        subject, about, data = (canonicalize(item[name]) for name in _FIELDS[:3])
        entry = parse_entry(data)
        names_one = entry is not None and entry.type in WITHOUT_ABOUT
        if entry is None or entry.type not in types or names_one == bool(entry.about):
            raise InputError(f"expected the entry of a {' or '.join(types)}", path=("entry",))
        for name, content, digest in (
            ("subject", subject, entry.subject),
            ("about", about, entry.about or sha256(NO_ABOUT).digest()),
        ):
            if sha256(content).digest() != digest:
                raise InputError("it does not have the digest that its entry names", path=(name,))
        try:
            proof = parse_proof(validate(item["proof"], str))
            key = self._signer(proof.checkpoint)
            proof.check(data, self.logs[key].head)
        except (InputError, VerificationError) as error:
            raise InputError(error.reason, path=("proof",)) from None
        self.logs[key].proofs.append((leaf_hash(data), proof))
        return OpenedEntry(key, proof.position, entry, subject, about)

    def _signer(self, checkpoint: bytes) -> VerifierKey:
        """Return the key that signed a checkpoint, and raise if its log has shown another."""
        origin = checkpoint.partition(b"\n")[0].decode(errors="replace")
        if (key := self._keys.get(origin)) is None:
            raise VerificationError(f"the file lists no key for the log {quoted(origin)}")
        if key not in self.logs:
            self.logs[key] = ShownLog(key, checkpoint, open_checkpoint(checkpoint, key), [])
        if self.logs[key].checkpoint != checkpoint:
            raise VerificationError("its checkpoint is not that of the log's other entries")
        return key
