"""Writes, verifies and judges the files that are evidence against a signer.

They show a fork (spec/mirrors.md) or a false seal (spec/seals.md).
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from ..errors import InputError, TamperedError, VerificationError
from ..manifests.fields import Natural, Strict
from ..manifests.validation import check_keys, validate
from ..policy.corrections import ListedStatements
from ..policy.seals import FALSE, GOOD, NOT_AUDITED, LoggedSeal, accept_seal
from ..policy.trust import Policy
from ..results import Problem, Signer, Verdict
from ..tlog.entry import SEAL
from ..tlog.merkle import History, Prefix, TreeHead
from ..tlog.note import VerifierKey, decode_base64, encode_base64, open_checkpoint
from .entries import EntryOpener, ProvedEntry
from .ranks import describe_seal

_FORK_FORMAT = "kistore fork 1"
FORK_FIELDS = ("format", "key", "histories")

_FALSE_SEAL_FORMAT = "kistore false seal 1"
ACCUSATION_FIELDS = ("format", "signer", "accused")


class _WrittenPrefix(Strict):
    size: Natural
    root: str
    proof: list[str]


class _WrittenHistory(Strict):
    checkpoint: str
    prefixes: list[_WrittenPrefix]


class _WrittenFork(Strict):
    """Evidence of a fork, as it is written in JSON."""

    format: str
    key: str
    histories: list[_WrittenHistory]


class Fork(NamedTuple):
    """Two histories that one key signed, and that have different roots at one size."""

    key: VerifierKey
    histories: tuple[History, History]

    def __str__(self) -> str:
        one, other = self.histories
        return (
            f"{self.key.name} has forked: its key signed sizes {one.head.size:,} and "
            f"{other.head.size:,}, which differ within their first {one.start.size:,} entries"
        )


class Accusation(NamedTuple):
    """Proof that a key logged a seal which is said to be false.

    Only the logs can confirm that it is false. `size` is that of the checkpoint in the proof.
    """

    accused: LoggedSeal
    size: int


def format_fork(fork: Fork) -> bytes:
    """Return the content of the evidence file for a fork."""
    histories = [
        _WrittenHistory(
            checkpoint=each.checkpoint.decode(),
            prefixes=[
                _WrittenPrefix(
                    size=size, root=encode_base64(root), proof=list(map(encode_base64, proof))
                )
                for (size, root), proof in each.prefixes
            ],
        )
        for each in fork.histories
    ]
    evidence = _WrittenFork(format=_FORK_FORMAT, key=str(fork.key), histories=histories)
    return msgspec.json.format(msgspec.json.encode(evidence), indent=2) + b"\n"


def open_fork(value: Mapping[str, Any]) -> Fork:
    """Return the fork that an evidence file proves, or raise `TamperedError`."""
    try:
        evidence = validate(value, _WrittenFork)
        if evidence.format != _FORK_FORMAT or len(evidence.histories) != 2:
            raise InputError(f"expected the format {_FORK_FORMAT!r}, and two histories")
        key = VerifierKey.parse(evidence.key)
        one, other = (_open_history(each, key) for each in evidence.histories)
        if one.start.size != other.start.size or one.start == other.start:
            raise InputError("its two histories do not contradict each other")
    except (InputError, VerificationError) as error:
        raise TamperedError(f"this is no evidence of a fork: {error.message}") from None
    return Fork(key, (one, other))


def judge_fork(fork: Fork, policy: Policy) -> Verdict:
    """Return the verdict on evidence of a fork.

    It is never `ok`, so that no script takes the file for a receipt.
    """
    trusted = fork.key in policy.keys
    summary = "This file shows a fork, but not of a key that you gave."
    if trusted:
        summary = f"The key of {fork.key.name} has signed two histories."
        problem = Problem(message=str(fork), hint="neither history can be relied on")
    else:
        reason = f"it shows a fork of {fork.key}, which is not a key that you gave"
        problem = Problem(message=reason, hint="pass --key with the key that its owner gave you")
    return Verdict(
        ok=False,
        summary=summary,
        kind="fork",
        forked=trusted,
        intact=True,
        trusted=trusted,
        signers=tuple(
            Signer(key=str(fork.key), trusted=trusted, size=each.head.size)
            for each in fork.histories
        ),
        problems=(problem,),
    )


def _open_history(written: _WrittenHistory, key: VerifierKey) -> History:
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


def format_accusation(signer: VerifierKey, proved: ProvedEntry) -> bytes:
    """Return the content of the evidence file for a false seal, given the seal's entry."""
    evidence = {"format": _FALSE_SEAL_FORMAT, "signer": str(signer), "accused": proved.as_json()}
    return msgspec.json.format(msgspec.json.encode(evidence), indent=2) + b"\n"


def open_accusation(value: Mapping[str, Any]) -> Accusation:
    """Return the accusation in an evidence file, or raise `TamperedError` if its proof fails."""
    try:
        check_keys(value, ACCUSATION_FIELDS, ACCUSATION_FIELDS)
        if value["format"] != _FALSE_SEAL_FORMAT:
            raise InputError(f"expected the format {_FALSE_SEAL_FORMAT!r}")
        opener = EntryOpener([VerifierKey.parse(validate(value["signer"], str))])
        key, position, entry, subject, _ = opener.open(value["accused"], [SEAL])
        accused = LoggedSeal(key, position, entry.at, accept_seal(subject))
    except InputError as error:
        raise TamperedError(f"this is no evidence of a false seal: {error.message}") from None
    return Accusation(accused, opener.logs[key].head.size)


def judge_accusation(
    accusation: Accusation, policy: Policy, state: str, reason: str | None
) -> Verdict:
    """Return the verdict on evidence of a false seal, given what an audit found.

    It is never `ok`, so that no script takes the file for a rank proof. The answer is the `state`
    of the verdict's seal.
    """
    key = accusation.accused.key
    summary, message, hint = {
        FALSE: (
            f"What {key.name} sealed does not follow from its logs.",
            f"the seal is false: {reason}",
            None,
        ),
        GOOD: (
            "The accused seal is good.",
            "the accusation is wrong: the seal follows from its logs",
            None,
        ),
        NOT_AUDITED: (
            "The accused seal cannot be recomputed here.",
            f"the accusation is not confirmed: {reason}",
            "clone the logs that the seal covers, and name that store with --store",
        ),
    }[state]
    problems = [Problem(message=message, hint=hint)]
    trusted = key in policy.keys
    if not trusted:
        message = f"the seal is logged by {key}, which is not a key that you gave"
        hint = "pass --key with the key that its owner gave you"
        problems.append(Problem(message=message, hint=hint))
    return Verdict(
        ok=False,
        summary=summary if trusted else "This file accuses a seal, but not of a key that you gave.",
        kind="false seal",
        intact=True,
        trusted=trusted,
        signers=(Signer(key=str(key), trusted=trusted, size=accusation.size),),
        seal=describe_seal(ListedStatements(policy), accusation.accused, state, reason),
        problems=tuple(problems),
    )
