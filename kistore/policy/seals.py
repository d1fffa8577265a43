"""Seals: what they name, and the leaves of their trees. spec/seals.md defines both."""

from binascii import b2a_base64, hexlify
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import NamedTuple

from .. import limits
from ..canonical import canonicalize, format_number
from ..errors import InputError, VerificationError
from ..manifests.fields import Natural, Strict, Text100
from ..manifests.validation import parse_json, validate
from ..tlog.merkle import TreeHead
from ..tlog.note import (
    VerifierKey,
    decode_base64,
    encode_base64,
    open_checkpoint,
    parse_checkpoint,
    split_note,
)
from . import RULES

GOOD, FALSE, NOT_AUDITED = "good", "false", "not audited"


class Basis(NamedTuple):
    """All that standings depend on, under given rules."""

    logs: Mapping[VerifierKey, TreeHead]
    maintainers: frozenset[VerifierKey]

    def size_of(self, key: VerifierKey) -> int | None:
        return self.logs[key].size if key in self.logs else None


class Seal(NamedTuple):
    """`data` is its object. `head` counts the groups, and has the root over them."""

    digest: bytes
    data: bytes
    rules: str
    basis: Basis
    checkpoints: Mapping[VerifierKey, bytes]
    head: TreeHead


class LoggedSeal(NamedTuple):
    """A seal, with the key of a log that holds it, and its entry's index and time."""

    key: VerifierKey
    position: int
    at: str
    seal: Seal


class _Input(Strict):
    key: str
    checkpoint: str


class _Written(Strict):
    rules: Text100
    logs: list[_Input]
    maintainers: list[str]
    groups: Natural
    root: str


def make_seal(
    checkpoints: Mapping[VerifierKey, bytes], maintainers: Iterable[VerifierKey], head: TreeHead
) -> Seal:
    logs = [
        {"key": str(key), "checkpoint": checkpoints[key].decode()}
        for key in sorted(checkpoints, key=str)
    ]
    inputs = {"rules": RULES, "logs": logs, "maintainers": sorted(map(str, maintainers))}
    return accept_seal(
        canonicalize(inputs | {"groups": head.size, "root": encode_base64(head.root)})
    )


def accept_seal(data: bytes) -> Seal:
    """Whether it is well made. Whether it is true takes the logs to tell."""
    if len(data) > limits.SEAL_BYTES:
        raise InputError(f"a seal may be at most {limits.in_mib(limits.SEAL_BYTES)}")
    if canonicalize(parse_json(data)) != data:
        raise InputError("the seal is not in canonical form")
    seal = load_seal(data)
    for key, checkpoint in seal.checkpoints.items():
        try:
            open_checkpoint(checkpoint, key)
        except VerificationError as error:
            raise InputError(error.reason, path=("logs",)) from None
    return seal


def load_seal(data: bytes) -> Seal:
    """Takes the signatures on its checkpoints as checked."""
    written = validate(parse_json(data), _Written)
    notes = {VerifierKey.parse(each.key): each.checkpoint.encode() for each in written.logs}
    maintainers = frozenset(map(VerifierKey.parse, written.maintainers))
    origins = {key.name for key in notes}
    if len(origins) != len(written.logs) or list(notes) != sorted(notes, key=str):
        raise InputError("expected each log once, in the order of their keys", path=("logs",))
    if written.maintainers != sorted(map(str, maintainers)):
        raise InputError("expected each key once, in order", path=("maintainers",))
    if len(root := decode_base64(written.root) or b"") != 32:
        raise InputError("expected 32 bytes in base64", path=("root",))
    try:
        heads = {key: parse_checkpoint(split_note(note)[0])[1] for key, note in notes.items()}
    except VerificationError as error:
        raise InputError(error.reason, path=("logs",)) from None
    basis, head = Basis(heads, maintainers), TreeHead(written.groups, root)
    return Seal(sha256(data).digest(), data, written.rules, basis, notes, head)


def misplacement(logged: LoggedSeal) -> str | None:
    """A seal must cover all of its own log before it, or the signer could pick a good moment."""
    if (size := logged.seal.basis.size_of(logged.key)) == logged.position:
        return None
    named = "leaves its own log out" if size is None else f"names its own log at size {size:,}"
    return f"it {named}, but is entry {logged.position:,} of it"


def run_leaf(digest: bytes, rank: int, value: float) -> bytes:
    """The leaf's hash. Its bytes are canonical JSON, written out since there are millions."""
    whole = -1e15 < value < 1e15 and value == int(value)
    number = b"%d" % value if whole else format_number(value).encode()
    leaf = b'\x00{"digest":"sha256:%b","rank":%d,"value":%b}' % (hexlify(digest), rank, number)
    return sha256(leaf).digest()


def group_leaf(group: bytes, runs: TreeHead, removed: int) -> bytes:
    fields = hexlify(group), removed, b2a_base64(runs.root, newline=False), runs.size
    leaf = b'\x00{"group":"sha256:%b","removed":%d,"root":"%b","runs":%d}' % fields
    return sha256(leaf).digest()
