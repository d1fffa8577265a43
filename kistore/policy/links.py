"""Makes and parses the entries about keys: successions, recoveries and offers of a recovery key.

spec/keys.md defines them. `chains.py` decides what they amount to.
"""

import functools
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from .. import limits
from ..canonical import canonicalize
from ..errors import InputError
from ..manifests.fields import Natural, Strict
from ..manifests.validation import parse_json, validate
from ..tlog.entry import RECOVERY, RECOVERY_KEY
from ..tlog.merkle import TreeHead
from ..tlog.note import SigningKey, VerifierKey, decode_base64, encode_base64


class Link(NamedTuple):
    """Says that the log of `new` continues the first `head.size` entries of the log of `old`.

    In a succession, `new` has signed that. In a recovery, `recovery_key` has, with a `number`.
    """

    old: VerifierKey
    head: TreeHead
    new: VerifierKey
    recovery_key: VerifierKey | None = None
    number: int = 0


class KeyEntry(NamedTuple):
    """An accepted entry about keys: its type, its object, and the link or the offered key in it."""

    type: str
    data: bytes
    content: Link | VerifierKey


class _WrittenLink(Strict):
    """A link as it is written in JSON. Only a recovery has the last two members."""

    old: str
    size: Natural
    root: str
    new: str
    sig: str
    recovery_key: str | UnsetType = UNSET
    number: Natural | UnsetType = UNSET


class _WrittenOffer(Strict):
    recovery_key: str


def recovery_suffix(recovery_key: VerifierKey) -> str:
    """Return how the origin of a log ends if this key began it. Followers find the log by that."""
    return f".{recovery_key.key_id.hex()}"


def sign_link(link: Link, key: SigningKey) -> bytes:
    """Return a link's object. `key` is the new key, or for a recovery the recovery key."""
    signature = key.sign(_signed_text(link))
    return canonicalize(_members(link) | {"sig": encode_base64(signature)})


def format_offer(recovery_key: VerifierKey) -> bytes:
    """Return the object of an entry that offers a recovery key."""
    return canonicalize({"recoveryKey": str(recovery_key)})


def accept_key_entry(entry_type: str, data: bytes) -> KeyEntry:
    """Parse an untrusted entry about keys, and raise unless it is canonical and well signed."""
    if len(data) > limits.KEY_ENTRY_BYTES:
        raise InputError(f"a {entry_type} may be at most {limits.KEY_ENTRY_BYTES:,} bytes")
    if canonicalize(value := parse_json(data)) != data:
        raise InputError(f"the {entry_type} is not in canonical form")
    entry = load_key_entry(entry_type, data)
    if isinstance(link := entry.content, Link):
        signer = link.recovery_key or link.new
        if not signer.signed(_signed_text(link), decode_base64(value["sig"]) or b""):
            raise InputError(f"the {entry_type} is not signed by {signer}")
    return entry


@functools.lru_cache(maxsize=4096)
def load_key_entry(entry_type: str, data: bytes) -> KeyEntry:
    """Parse an entry about keys that was accepted before, without checking its signature."""
    if entry_type == RECOVERY_KEY:
        offered = validate(parse_json(data), _WrittenOffer).recovery_key
        return KeyEntry(entry_type, data, VerifierKey.parse(offered))
    written = validate(parse_json(data), _WrittenLink)
    old, new = map(VerifierKey.parse, (written.old, written.new))
    link = Link(old, TreeHead(written.size, decode_base64(written.root) or b""), new)
    if len(link.head.root) != 32:
        raise InputError("expected 32 bytes in base64", path=("root",))
    if old.name == new.name:
        raise InputError("one origin keeps one key", path=("new",))
    if entry_type == RECOVERY:
        if not (written.recovery_key and written.number):
            raise InputError("a recovery needs a recovery key, and a number from 1 on")
        signer = VerifierKey.parse(written.recovery_key)
        if not new.name.endswith(recovery_suffix(signer)):
            raise InputError(f"its origin must end in {recovery_suffix(signer)}", path=("new",))
        link = link._replace(recovery_key=signer, number=written.number)
    elif (written.recovery_key, written.number) != (UNSET, UNSET):
        raise InputError("only a recovery has a recovery key and a number")
    return KeyEntry(entry_type, data, link)


def _members(link: Link) -> dict[str, object]:
    members: dict[str, object] = {"old": str(link.old), "new": str(link.new)}
    members |= {"size": link.head.size, "root": encode_base64(link.head.root)}
    if link.recovery_key:
        members |= {"recoveryKey": str(link.recovery_key), "number": link.number}
    return members


def _signed_text(link: Link) -> bytes:
    # No origin has a space, so this can never pass for a checkpoint.
    return b"kistore link 1\n" + canonicalize(_members(link))
