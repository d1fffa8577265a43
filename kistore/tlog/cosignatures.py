"""C2SP cosignatures: witnesses' keys, checking their lines on a checkpoint, and merging lines."""

from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

from .. import limits
from ..errors import InputError, VerificationError, quoted
from ..late import lazy_module
from .note import (
    Signature,
    VerifierKey,
    decode_base64,
    encode_base64,
    format_note,
    is_key_name,
    parse_checkpoint,
    split_note,
)

if TYPE_CHECKING:
    from cryptography import exceptions as crypto_errors
    from cryptography.hazmat.primitives.asymmetric import mldsa
else:
    crypto_errors = lazy_module("cryptography.exceptions")
    mldsa = lazy_module("cryptography.hazmat.primitives.asymmetric.mldsa")

_ED25519, _ML_DSA_44 = 0x04, 0x06
_PUBLIC_BYTES = {_ED25519: 32, _ML_DSA_44: 1312}
# A key id, a time, and a signature of either kind.
_COSIGNATURE_BYTES = (4 + 8 + 64, 4 + 8 + 2420)


class WitnessKey(NamedTuple):
    """A cosigner's named public key. `kind` is the byte that says which algorithm it is for."""

    name: str
    kind: int
    public: bytes

    @property
    def key_id(self) -> bytes:
        return sha256(b"%b\n%c%b" % (self.name.encode(), self.kind, self.public)).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.key_id.hex()}+{encode_base64(bytes([self.kind]) + self.public)}"

    @classmethod
    def parse(cls, text: str) -> "WitnessKey":
        name, _, encoded = [*text.split("+", 2), "", ""][:3]
        material = decode_base64(encoded)
        if not (material and is_key_name(name) and len(name.encode()) <= limits.ORIGIN_BYTES):
            raise InputError("not a witness's key: expected NAME+ID+BASE64")
        key = cls(name, material[0], material[1:])
        if _PUBLIC_BYTES.get(key.kind) != len(key.public):
            raise InputError("not a witness's key: expected the type 4 (Ed25519) or 6 (ML-DSA-44)")
        if str(key) != text:
            raise InputError("not a witness's key: its id does not match its name and public key")
        return key

    def has_line(self, line: Signature) -> bool:
        """Whether a signature line claims to be this key's."""
        return (line[0], line[1][:4]) == (self.name, self.key_id)

    def time_of(self, text: str, line: Signature) -> int:
        """Return the Unix time of this key's cosignature, or raise if that is false."""
        time, signature = int.from_bytes(line[1][4:12]), line[1][12:]
        if self.kind == _ED25519:
            message = f"cosignature/v1\ntime {time}\n{text}".encode()
            is_signed = VerifierKey(self.name, self.public).signed(message, signature)
        else:
            is_signed = self._signed_subtree(text, time, signature)
        if not (is_signed and 0 < time < 2**63):
            raise VerificationError(f"the cosignature of {quoted(self.name)} is false")
        return time

    def _signed_subtree(self, text: str, time: int, signature: bytes) -> bool:
        origin, head = parse_checkpoint(text)
        name, log = self.name.encode(), origin.encode()
        if len(log) > 255:
            return False
        signer = b"%c%b%b%c%b" % (len(name), name, time.to_bytes(8), len(log), log)
        message = b"subtree/v1\n\x00" + signer + bytes(8) + head.size.to_bytes(8) + head.root
        try:
            mldsa.MLDSA44PublicKey.from_public_bytes(self.public).verify(signature, message)
        except crypto_errors.InvalidSignature:
            return False
        except (ImportError, crypto_errors.UnsupportedAlgorithm):
            reason = f"the witness {quoted(self.name)} signs with ML-DSA-44, which needs a newer "
            raise InputError(f"{reason}version of the package `cryptography`") from None
        return True


def merge_signatures(
    note: bytes,
    key: VerifierKey,
    offered: Iterable[Signature],
    is_verified: Callable[[Signature], bool],
) -> bytes:
    """Return a log's checkpoint with the signature lines of both, one for each other key.

    Verified lines come first, and the held ones of those stay. Of the rest, only a few are kept,
    and an offered one replaces a held one. So an honest mirror mends what a dishonest one has
    spoilt.
    """
    text, held = split_note(note)
    verified: dict[Signature, Signature] = {}
    others: dict[Signature, Signature] = {}
    for line in (*held, *offered):
        signer = line[0], line[1][:4]
        if signer == (key.name, key.key_id) or is_verified(line):
            verified.setdefault(signer, line)
        else:
            others[signer] = line
    rest = [line for signer, line in others.items() if signer not in verified]
    merged = format_note(text, [*verified.values(), *rest[-limits.UNVERIFIED_SIGNATURES :]])
    return merged if len(merged) <= limits.NOTE_BYTES else format_note(text, verified.values())


def with_cosignatures_only(note: bytes, key: VerifierKey) -> bytes:
    """Return a checkpoint with its log's signature, and the lines that could be cosignatures."""
    text, lines = split_note(note)
    own = next(each for each in lines if (each[0], each[1][:4]) == (key.name, key.key_id))
    return format_note(text, [own, *(each for each in lines if len(each[1]) in _COSIGNATURE_BYTES)])
