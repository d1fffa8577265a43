"""Writes and checks a log entry with its objects and proof, as receipts and evidence carry it."""

from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256
from typing import NamedTuple

import msgspec

from ..canonical import canonicalize
from ..errors import InputError, VerificationError, quoted
from ..manifests.validation import check_keys, describe, validate
from ..tlog.entry import SEAL, Entry, parse_entry
from ..tlog.merkle import TreeHead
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


class EntryOpener:
    """Verifies the entries of one file, and requires those of one log to share a checkpoint.

    `heads` has the size and root of each log whose checkpoint it has seen.
    """

    def __init__(self, keys: Iterable[VerifierKey]) -> None:
        self.heads: dict[VerifierKey, TreeHead] = {}
        self._keys = {key.name: key for key in keys}
        self._checkpoints: dict[VerifierKey, bytes] = {}

    def open(self, item: object, types: Collection[str]) -> OpenedEntry:
        """Verify an entry's digests and proof, and return it. It must be of one of `types`."""
        if not isinstance(item, Mapping):
            raise InputError(f"expected an object, found {describe(item)}")
        check_keys(item, _FIELDS, _FIELDS)
        subject, about, data = (canonicalize(item[name]) for name in _FIELDS[:3])
        entry = parse_entry(data)
        # A seal's entry must name one object, and any other entry two.
        if entry is None or entry.type not in types or (entry.type == SEAL) == bool(entry.about):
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
            proof.check(data, self.heads[key])
        except (InputError, VerificationError) as error:
            raise InputError(error.reason, path=("proof",)) from None
        return OpenedEntry(key, proof.position, entry, subject, about)

    def _signer(self, checkpoint: bytes) -> VerifierKey:
        """Return the key that signed a checkpoint, and raise if its log has shown another."""
        origin = checkpoint.partition(b"\n")[0].decode(errors="replace")
        if (key := self._keys.get(origin)) is None:
            raise VerificationError(f"the file lists no key for the log {quoted(origin)}")
        if key not in self._checkpoints:
            self.heads[key] = open_checkpoint(checkpoint, key)
        if self._checkpoints.setdefault(key, checkpoint) != checkpoint:
            raise VerificationError("its checkpoint is not that of the log's other entries")
        return key
