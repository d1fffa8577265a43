"""Makes and parses seals, and hashes the leaves of their trees. spec/seals.md defines both."""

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
    """The logs, at given sizes, and the maintainers from which a seal's ranks follow.

    Under given rules, standings depend on nothing else.
    """

    logs: Mapping[VerifierKey, TreeHead]
    maintainers: frozenset[VerifierKey]

    def size_of(self, key: VerifierKey) -> int | None:
        """Return how many entries of a log the basis covers, or None if it leaves the log out."""
        return self.logs[key].size if key in self.logs else None


class Seal(NamedTuple):
    """A parsed seal.

    `data` is the stored object. `head` has the number of groups, and the Merkle root over them.
    """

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


class _WrittenLog(Strict):
    """One of the logs that a seal covers, as it is written in JSON."""

    key: str
    checkpoint: str


class _WrittenSeal(Strict):
    """A seal as it is written in JSON."""

    rules: Text100
    logs: list[_WrittenLog]
    maintainers: list[str]
    groups: Natural
    root: str


def make_seal(
    checkpoints: Mapping[VerifierKey, bytes], maintainers: Iterable[VerifierKey], head: TreeHead
) -> Seal:
    """Return a new seal over these checkpoints. `head` is that of the tree of groups."""
    logs = [
        {"key": str(key), "checkpoint": checkpoints[key].decode()}
        for key in sorted(checkpoints, key=str)
    ]
    inputs = {"rules": RULES, "logs": logs, "maintainers": sorted(map(str, maintainers))}
    return accept_seal(
        canonicalize(inputs | {"groups": head.size, "root": encode_base64(head.root)})
    )


def accept_seal(data: bytes) -> Seal:
    """Parse an untrusted seal, and raise unless it is canonical and its checkpoints are signed.

    This does not show that the seal is true. Only an audit against the logs can.
    """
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
    """Parse a seal that was accepted before, without checking its checkpoints' signatures."""
    written = validate(parse_json(data), _WrittenSeal)
    notes = {VerifierKey.parse(each.key): each.checkpoint.encode() for each in written.logs}
    maintainers = frozenset(map(VerifierKey.parse, written.maintainers))
    origins = {key.name for key in notes}
    if len(origins) != len(written.logs) or list(notes) != sorted(notes, key=str):
        raise InputError("expected each log once, in the order of their keys", path=("logs",))
    if written.maintainers != sorted(map(str, maintainers)):
        raise InputError("expected each key once, in order", path=("maintainers",))
    root = decode_base64(written.root) or b""
    if len(root) != 32:
        raise InputError("expected 32 bytes in base64", path=("root",))
    try:
        heads = {key: parse_checkpoint(split_note(note)[0])[1] for key, note in notes.items()}
    except VerificationError as error:
        raise InputError(error.reason, path=("logs",)) from None
    basis = Basis(heads, maintainers)
    head = TreeHead(written.groups, root)
    return Seal(sha256(data).digest(), data, written.rules, basis, notes, head)


def why_misplaced(logged: LoggedSeal) -> str | None:
    """Return why a seal is false at its position in its log, or None if the position is right.

    A seal must cover every earlier entry of its own log. Otherwise the signer could seal whichever
    past moment suits it.
    """
    size = logged.seal.basis.size_of(logged.key)
    if size == logged.position:
        return None
    named = "leaves its own log out" if size is None else f"names its own log at size {size:,}"
    return f"it {named}, but is entry {logged.position:,} of it"


def run_leaf(digest: bytes, rank: int, value: float) -> bytes:
    """Return the hash of a run's leaf in its group's tree.

    The leaf is canonical JSON, which is formatted by hand because there can be millions.
    """
    whole = -1e15 < value < 1e15 and value == int(value)
    number = b"%d" % value if whole else format_number(value).encode()
    leaf = b'\x00{"digest":"sha256:%b","rank":%d,"value":%b}' % (hexlify(digest), rank, number)
    return sha256(leaf).digest()


def group_leaf(group: bytes, runs: TreeHead, removed: int) -> bytes:
    """Return the hash of a group's leaf in a seal's tree.

    `runs` is the head of the group's own tree, and `removed` counts the runs that corrections took
    out of it.
    """
    fields = hexlify(group), removed, b2a_base64(runs.root, newline=False), runs.size
    leaf = b'\x00{"group":"sha256:%b","removed":%d,"root":"%b","runs":%d}' % fields
    return sha256(leaf).digest()
