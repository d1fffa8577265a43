"""C2SP signed notes with Ed25519 keys, and the checkpoints and proof files that are made of them.

`cryptography` is imported on first use: commands that only read never pay for it.
"""

import base64
import functools
import os
import re
from collections.abc import Iterable
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

from .. import limits
from ..errors import InputError, VerificationError, quoted
from ..late import lazy_module
from .merkle import EMPTY_ROOT, TreeHead, check_inclusion, leaf_hash

if TYPE_CHECKING:
    from cryptography import exceptions as crypto_errors
    from cryptography.hazmat.primitives.asymmetric import ed25519
else:
    crypto_errors = lazy_module("cryptography.exceptions")
    ed25519 = lazy_module("cryptography.hazmat.primitives.asymmetric.ed25519")


_ED25519 = b"\x01"
_PRIVATE_PREFIX = "PRIVATE+KEY+"
_SIGNATURE_PREFIX = "\u2014 "
_NAME = re.compile(r"[^\s+\x00-\x1f\ud800-\udfff]+")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f]")

_CHECKPOINT = re.compile(r"([^\n]+)\n(0|[1-9][0-9]{0,18})\n([^\n]+)\n(?:[^\n]+\n)*")

_PROOF_HEADER = "c2sp.org/tlog-proof@v1"

_PROOF_START = re.compile(
    re.escape(_PROOF_HEADER) + r"\nindex (0|[1-9][0-9]{0,18})\n((?:[^\n]{44}\n){0,63})\n"
)

# A signature line: a key's name, and the key id followed by the signature's bytes.
Signature = tuple[str, bytes]


def is_key_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def decode_base64(text: str) -> bytes | None:
    """Decode base64, or return None unless `text` is the canonical spelling of its bytes.

    With only one spelling accepted, no character can change unnoticed.
    """
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        return None
    return data if encode_base64(data) == text else None


class VerifierKey(NamedTuple):
    """A named Ed25519 public key. As text it is `NAME+ID+BASE64`."""

    name: str
    public: bytes

    @property
    def key_id(self) -> bytes:
        """The four bytes that identify this key in a signature line."""
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.key_id.hex()}+{encode_base64(_ED25519 + self.public)}"

    @classmethod
    @functools.lru_cache(maxsize=16384)
    def parse(cls, text: str) -> "VerifierKey":
        if text.startswith(_PRIVATE_PREFIX):
            raise InputError("that is a private key", hint="`kistore key` prints the verifier key")
        key = cls(*_split_key(text, "verifier key"))
        if str(key) != text:
            raise InputError("not a verifier key: its id does not match its name and public key")
        return key

    def signed(self, message: bytes, signature: bytes) -> bool:
        """Whether `signature` is this key's signature of `message`."""
        try:
            ed25519.Ed25519PublicKey.from_public_bytes(self.public).verify(signature, message)
        except crypto_errors.InvalidSignature:
            return False
        return True


class SigningKey:
    """A named Ed25519 private key. `verifier` is its public half."""

    def __init__(self, name: str, seed: bytes) -> None:
        self._private = ed25519.Ed25519PrivateKey.from_private_bytes(seed)
        self.verifier = VerifierKey(name, self._private.public_key().public_bytes_raw())

    @classmethod
    def generate(cls, name: str) -> "SigningKey":
        """Return a new random key. Raises if `name` cannot name a key or a log."""
        if not (_NAME.fullmatch(name) and name.isprintable()) or name.startswith("#"):
            raise InputError(
                f"{quoted(name)} cannot name a key or a log: it must be printable, with no space, "
                "no + and no # in front",
                hint="use a URL without its scheme, such as example.org/kernels",
            )
        if len(name.encode()) > limits.ORIGIN_BYTES:
            raise InputError(
                f"a key's or log's name may be at most {limits.ORIGIN_BYTES} bytes long"
            )
        return cls(name, os.urandom(32))

    @classmethod
    def parse(cls, text: str) -> "SigningKey":
        if not text.startswith(_PRIVATE_PREFIX):
            raise InputError(f"not a private key: it does not begin with {_PRIVATE_PREFIX}")
        key = cls(*_split_key(text.removeprefix(_PRIVATE_PREFIX), "private key"))
        if key.secret_text() != text:
            raise InputError("not a private key: its id does not match its name and seed")
        return key

    def secret_text(self) -> str:
        """Return the private key as the text that `parse` reads."""
        seed = encode_base64(_ED25519 + self._private.private_bytes_raw())
        return f"{_PRIVATE_PREFIX}{self.verifier.name}+{self.verifier.key_id.hex()}+{seed}"

    def sign(self, message: bytes) -> bytes:
        return self._private.sign(message)

    def sign_note(self, text: str) -> bytes:
        """Return a signed note of `text`, which must end in a newline."""
        signature = self.verifier.key_id + self.sign(text.encode())
        return format_note(text, [(self.verifier.name, signature)])


def _split_key(text: str, what: str) -> tuple[str, bytes]:
    """Return the name and the 32 key bytes in a key's text. `what` names it in errors."""
    # Base64 may itself contain a plus. Errors never quote the text, which may be a secret.
    parts = text.split("+", 2)
    material = decode_base64(parts[2]) if len(parts) == 3 else None
    if material is None or not _NAME.fullmatch(parts[0]):
        raise InputError(f"not a {what}: expected NAME+ID+BASE64")
    if len(material) != 33 or material[:1] != _ED25519:
        raise InputError(f"not a {what} for Ed25519, the only supported algorithm")
    return parts[0], material[1:]


def open_note(note: bytes, keys: Iterable[VerifierKey]) -> str:
    """Return a note's text. Raises unless one of `keys` signed it and none has a bad signature."""
    text, signatures = split_note(note)
    trusted = {(key.name, key.key_id): key for key in keys}
    verified = False
    for name, signature in signatures:
        if key := trusted.get((name, signature[:4])):
            if not key.signed(text.encode(), signature[4:]):
                raise VerificationError(f"the signature of {quoted(name)} is false")
            verified = True
    if not verified:
        raise VerificationError("the note carries no signature from the expected key")
    return text


def without_other_signatures(note: bytes, key: VerifierKey) -> bytes:
    """Return a note that `key` signed, with only that key's signature line."""
    text, signatures = split_note(note)
    signature = next(
        each for name, each in signatures if (name, each[:4]) == (key.name, key.key_id)
    )
    return format_note(text, [(key.name, signature)])


def format_note(text: str, signatures: Iterable[Signature]) -> bytes:
    """Return the note that `split_note` splits into this text and these signatures."""
    lines = (f"{_SIGNATURE_PREFIX}{name} {encode_base64(each)}\n" for name, each in signatures)
    return f"{text}\n{''.join(lines)}".encode()


def split_note(note: bytes) -> tuple[str, list[Signature]]:
    """Split a note into its text and its signatures, without verifying any."""
    if len(note) > limits.NOTE_BYTES:
        raise VerificationError(f"the note is larger than {limits.in_mib(limits.NOTE_BYTES)}")
    try:
        whole = note.decode()
    except UnicodeDecodeError:
        raise VerificationError("the note is not valid UTF-8") from None
    text, blank, block = whole.rpartition("\n\n")
    if _CONTROL.search(whole) or not blank or not block.endswith("\n"):
        raise VerificationError("the note is malformed")
    lines = block[:-1].split("\n")
    if len(lines) > limits.NOTE_SIGNATURES:
        raise VerificationError(f"the note has more than {limits.NOTE_SIGNATURES} signatures")
    return text + "\n", [_parse_signature_line(line) for line in lines]


def _parse_signature_line(line: str) -> Signature:
    name, _, encoded = line.removeprefix(_SIGNATURE_PREFIX).partition(" ")
    signature = decode_base64(encoded) or b""
    if not (line.startswith(_SIGNATURE_PREFIX) and _NAME.fullmatch(name) and len(signature) > 4):
        raise VerificationError("a signature line of the note is malformed")
    return name, signature


def _format_checkpoint(origin: str, head: TreeHead) -> str:
    return f"{origin}\n{head.size}\n{encode_base64(head.root)}\n"


def parse_checkpoint(text: str) -> tuple[str, TreeHead]:
    """Return the origin and tree head in a checkpoint's text."""
    match = _CHECKPOINT.fullmatch(text)
    root = decode_base64(match[3]) if match else None
    if match is None or root is None or len(root) != 32:
        raise VerificationError("the checkpoint is malformed")
    head = TreeHead(int(match[2]), root)
    if head.size == 0 and root != EMPTY_ROOT:
        raise VerificationError("the checkpoint has size 0, but not the empty tree's root")
    return match[1], head


def sign_checkpoint(head: TreeHead, key: SigningKey) -> bytes:
    """Return a signed checkpoint of `head` for the key's own log."""
    return key.sign_note(_format_checkpoint(key.verifier.name, head))


def open_checkpoint(note: bytes, key: VerifierKey) -> TreeHead:
    """Return a checkpoint's tree head. Raises unless `key` signed it for its own log."""
    origin, head = parse_checkpoint(open_note(note, [key]))
    if origin != key.name:
        raise VerificationError(f"the checkpoint is of {quoted(origin)}, not {quoted(key.name)}")
    return head


class Proof(NamedTuple):
    """A C2SP tlog-proof: an entry's index, its inclusion proof, and a signed checkpoint."""

    position: int
    path: list[bytes]
    checkpoint: bytes

    def check(self, entry: bytes, head: TreeHead) -> None:
        """Raise unless `entry` is at `position` under `head`, which must be `checkpoint`'s."""
        check_inclusion(self.path, leaf=leaf_hash(entry), index=self.position, head=head)


def format_proof(proof: Proof) -> str:
    lines = (_PROOF_HEADER, f"index {proof.position}", *map(encode_base64, proof.path), "")
    return "\n".join(lines) + "\n" + proof.checkpoint.decode()


def parse_proof(text: str) -> Proof:
    """Decode a proof's text. The format's `extra` line is refused, as nothing authenticates it."""
    match = _PROOF_START.match(text)
    path = [decode_base64(line) or b"" for line in match[2].split("\n")[:-1]] if match else []
    if match is None or not all(path):
        raise VerificationError("the proof is malformed")
    return Proof(int(match[1]), path, text[match.end() :].encode(errors="surrogatepass"))
