"""Evidence that one key signed two histories. spec/mirrors.md has the format."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from ..errors import InputError, TamperedError, VerificationError
from ..manifests.fields import Natural, Strict
from ..manifests.validation import validate
from ..policy.trust import Policy
from ..results import Problem, Signer, Verdict
from ..tlog.checkpoint import open_checkpoint
from ..tlog.history import History, Prefix
from ..tlog.merkle import TreeHead
from ..tlog.note import VerifierKey, decode_base64, encode_base64

FORMAT = "kistore fork 1"
FORK_FIELDS = ("format", "key", "histories")


class _Prefix(Strict):
    size: Natural
    root: str
    proof: list[str]


class _History(Strict):
    checkpoint: str
    prefixes: list[_Prefix]


class _Evidence(Strict):
    format: str
    key: str
    histories: list[_History]


class Fork(NamedTuple):
    """The two histories go back to one size, and have different roots there."""

    key: VerifierKey
    histories: tuple[History, History]

    def __str__(self) -> str:
        one, other = self.histories
        return (
            f"{self.key.name} has forked: its key signed sizes {one.head.size:,} and "
            f"{other.head.size:,}, which differ within their first {one.start.size:,} entries"
        )


def format_fork(fork: Fork) -> bytes:
    histories = [
        _History(
            checkpoint=each.checkpoint.decode(),
            prefixes=[
                _Prefix(size=size, root=encode_base64(root), proof=list(map(encode_base64, proof)))
                for (size, root), proof in each.prefixes
            ],
        )
        for each in fork.histories
    ]
    evidence = _Evidence(format=FORMAT, key=str(fork.key), histories=histories)
    return msgspec.json.format(msgspec.json.encode(evidence), indent=2) + b"\n"


def open_fork(value: Mapping[str, Any]) -> Fork:
    try:
        evidence = validate(value, _Evidence)
        if evidence.format != FORMAT or len(evidence.histories) != 2:
            raise InputError(f"expected the format {FORMAT!r}, and two histories")
        key = VerifierKey.parse(evidence.key)
        one, other = (_open_history(each, key) for each in evidence.histories)
        if one.start.size != other.start.size or one.start == other.start:
            raise InputError("its two histories do not contradict each other")
    except (InputError, VerificationError) as error:
        raise TamperedError(f"this is no evidence of a fork: {error.message}") from None
    return Fork(key, (one, other))


def _open_history(written: _History, key: VerifierKey) -> History:
    def decoded(text: str) -> bytes:
        return decode_base64(text) or b""

    note = written.checkpoint.encode()
    prefixes = tuple(
        Prefix(TreeHead(each.size, decoded(each.root)), list(map(decoded, each.proof)))
        for each in written.prefixes
    )
    history = History(note, open_checkpoint(note, key), prefixes)
    history.check()
    return history


def judge_fork(fork: Fork, policy: Policy) -> Verdict:
    """Never `ok`, so that no script takes it for a receipt."""
    trusted = fork.key in policy.keys
    if trusted:
        problem = Problem(message=str(fork), hint="neither history can be relied on")
    else:
        reason = f"it shows a fork of {fork.key}, which is not a key that you gave"
        problem = Problem(message=reason, hint="pass --key with the key that its owner gave you")
    return Verdict(
        ok=False,
        kind="fork",
        intact=True,
        trusted=trusted,
        signers=tuple(
            Signer(key=str(fork.key), trusted=trusted, size=each.head.size)
            for each in fork.histories
        ),
        problems=(problem,),
    )
