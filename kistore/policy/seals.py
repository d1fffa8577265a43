"""Makes and parses seals, and hashes the leaves of their trees. spec/seals.md defines both."""

import functools
from binascii import b2a_base64, hexlify
from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

import msgspec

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
from . import KNOWN_RULES, RULES_2
from .sealed_policy import SealedPolicy

GOOD, FALSE, NOT_AUDITED = "good", "false", "not audited"


class Basis(NamedTuple):
    """The rules, the logs at given sizes, and the policy. Standings depend on nothing else.

    Under rules 1, the policy has only logs and maintainers, and the order of logs means nothing.
    """

    rules: str
    logs: Mapping[VerifierKey, TreeHead]
    policy: SealedPolicy

    def size_of(self, key: VerifierKey) -> int | None:
        """Return how many entries of a log the basis covers, or None if it leaves the log out."""
        return self.logs[key].size if key in self.logs else None

    def counted_size(self, key: VerifierKey) -> int:
        """Return how many entries of a log count: those covered, up to its key's frontier."""
        return self.policy.counted_size(key, self.size_of(key) or 0)


class Seal(NamedTuple):
    """A parsed seal.

    `data` is the stored object. `head` has the number of groups, and the Merkle root over them.
    Until `with_policy` gives it one, its basis has only what the object itself says.
    """

    digest: bytes
    data: bytes
    basis: Basis
    checkpoints: Mapping[VerifierKey, bytes]
    head: TreeHead
    has_policy: bool = False

    @property
    def rules(self) -> str:
        return self.basis.rules

    def with_policy(self, policy: SealedPolicy | None) -> "Seal":
        """Return the seal with the policy of the entry before it, if that fits the seal."""
        if (
            policy is None
            or self.rules != RULES_2
            or set(policy.logs) != set(self.basis.logs)
            or policy.maintainers != self.basis.policy.maintainers
        ):
            return self
        return self._replace(basis=self.basis._replace(policy=policy), has_policy=True)


class Credit(msgspec.Struct, frozen=True, gc=False):
    """The digest of the label that is shown for a manifest, and the log that gave it."""

    label: bytes
    log: VerifierKey


class SealedRun(msgspec.Struct, frozen=True, gc=False):
    """What a run's leaf commits to. Under rules 1, that is only the first three fields.

    `also_logged_by` are the logs that hold the run but do not get the credit, in order of credit.
    """

    digest: bytes
    rank: int
    value: float
    evidence: str | None = None
    credit: Credit | None = None
    implementation_credit: Credit | None = None
    also_logged_by: tuple[VerifierKey, ...] = ()


class SealedGroup(msgspec.Struct, frozen=True, gc=False):
    """What a group's leaf commits to. Under rules 1, that is only the first three fields.

    `runs` is the head of the group's own tree. `removed` counts the runs that corrections took out
    of it, and `reruns` those that are set apart as reruns.
    """

    group: bytes
    runs: TreeHead
    removed: int
    reruns: int | None = None
    workload_credit: Credit | None = None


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


def make_seal(basis: Basis, checkpoints: Mapping[VerifierKey, bytes], head: TreeHead) -> Seal:
    """Return a new seal, given the checkpoints of its basis and the head of the tree of groups."""
    logs = [
        {"key": str(key), "checkpoint": checkpoints[key].decode()}
        for key in sorted(checkpoints, key=str)
    ]
    maintainers = sorted(map(str, basis.policy.maintainers))
    inputs = {"rules": basis.rules, "logs": logs, "maintainers": maintainers}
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
    basis = Basis(written.rules, heads, SealedPolicy(tuple(heads), maintainers))
    return Seal(sha256(data).digest(), data, basis, notes, TreeHead(written.groups, root))


def why_misplaced(logged: LoggedSeal) -> str | None:
    """Return why a seal is false at its position in its log, or None if the position is right.

    A seal must cover every earlier entry of its own log. Otherwise the signer could seal whichever
    past moment suits it. Unknown rules may demand something else.
    """
    size = logged.seal.basis.size_of(logged.key)
    if size == logged.position or logged.seal.rules not in KNOWN_RULES:
        return None
    named = "leaves its own log out" if size is None else f"names its own log at size {size:,}"
    return f"it {named}, but is entry {logged.position:,} of it"


def why_policy_is_unfit(logged: LoggedSeal) -> str | None:
    """Return why a seal is false by its policy alone, or None if that is fit or none is needed."""
    seal = logged.seal
    if seal.rules == RULES_2 and not seal.has_policy:
        return "the entry before it is no policy with its logs and maintainers"
    if logged.key in seal.basis.policy.caps or logged.key in seal.basis.policy.ended:
        return "its own key is capped or retired, by its own policy"
    return None


def run_leaf(run: SealedRun) -> bytes:
    """Return the hash of a run's leaf in its group's tree.

    The leaf is canonical JSON, which is formatted by hand because there can be millions.
    """
    value = run.value
    whole = -1e15 < value < 1e15 and value == int(value)
    number = b"%d" % value if whole else format_number(value).encode()
    start = b'"digest":"sha256:%b"' % hexlify(run.digest)
    if run.evidence is not None:
        start = b'"credit":%b,%b,"evidence":"%b","implementationCredit":%b' % (
            _credit_json(run.credit),
            start,
            run.evidence.encode(),
            _credit_json(run.implementation_credit),
        )
    if run.also_logged_by:
        start = b'"alsoLoggedBy":[%b],%b' % (b",".join(map(_key_json, run.also_logged_by)), start)
    return sha256(b'\x00{%b,"rank":%d,"value":%b}' % (start, run.rank, number)).digest()


def group_leaf(group: SealedGroup) -> bytes:
    """Return the hash of a group's leaf in a seal's tree."""
    start = b'"group":"sha256:%b","removed":%d' % (hexlify(group.group), group.removed)
    end = b'"root":"%b","runs":%d' % (b2a_base64(group.runs.root, newline=False), group.runs.size)
    if group.reruns is not None:
        start += b',"reruns":%d' % group.reruns
        end += b',"workloadCredit":%b' % _credit_json(group.workload_credit)
    return sha256(b"\x00{%b,%b}" % (start, end)).digest()


def _credit_json(credit: Credit | None) -> bytes:
    if credit is None:
        return b"null"
    return b'{"label":"sha256:%b","log":%b}' % (hexlify(credit.label), _key_json(credit.log))


@functools.lru_cache(maxsize=16384)
def _key_json(key: VerifierKey) -> bytes:
    return canonicalize(str(key))
