"""One entry with its objects and its proof, as receipts and evidence carry it."""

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
NO_ABOUT = b"null"


class Proved(NamedTuple):
    """An entry, the two objects that it names, and its proof."""

    subject: bytes
    about: bytes
    entry: bytes
    proof: Proof

    def as_json(self) -> dict[str, object]:
        raw = map(msgspec.Raw, (self.subject, self.about, self.entry))
        return dict(zip(_FIELDS, (*raw, format_proof(self.proof)), strict=True))


class OpenedEntry(NamedTuple):
    key: VerifierKey
    position: int
    entry: Entry
    subject: bytes
    about: bytes


class EntryOpener:
    """Holds each log of a file to one checkpoint, whose head it notes."""

    def __init__(self, keys: Iterable[VerifierKey]) -> None:
        self.heads: dict[VerifierKey, TreeHead] = {}
        self._keys = {key.name: key for key in keys}
        self._checkpoints: dict[VerifierKey, bytes] = {}

    def open(self, item: object, types: Collection[str]) -> OpenedEntry:
        if not isinstance(item, Mapping):
            raise InputError(f"expected an object, found {describe(item)}")
        check_keys(item, _FIELDS, _FIELDS)
        subject, about, data = (canonicalize(item[name]) for name in _FIELDS[:3])
        entry = parse_entry(data)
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
        origin = checkpoint.partition(b"\n")[0].decode(errors="replace")
        if (key := self._keys.get(origin)) is None:
            raise VerificationError(f"the file lists no key for the log {quoted(origin)}")
        if key not in self._checkpoints:
            self.heads[key] = open_checkpoint(checkpoint, key)
        if self._checkpoints.setdefault(key, checkpoint) != checkpoint:
            raise VerificationError("its checkpoint is not that of the log's other entries")
        return key
