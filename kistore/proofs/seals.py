"""A seal in a file: in a rank proof, or as evidence that it is false."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from .. import results
from ..canonical import format_digest
from ..errors import InputError, TamperedError
from ..manifests.validation import check_keys, validate
from ..policy.corrections import NothingLogged, Record, live
from ..policy.seals import FALSE, GOOD, NOT_AUDITED, LoggedSeal, Seal, accept_seal
from ..policy.statements import Audit
from ..policy.trust import Policy
from ..tlog.entry import SEAL
from ..tlog.note import VerifierKey, encode_base64
from .entries import EntryOpener, Proved

FORMAT = "kistore false seal 1"
ACCUSATION_FIELDS = ("format", "signer", "accused")


class Accusation(NamedTuple):
    """It proves that a key logged a seal. That the seal is false takes the logs to confirm."""

    accused: LoggedSeal
    size: int


def format_accusation(signer: VerifierKey, proved: Proved) -> bytes:
    evidence = {"format": FORMAT, "signer": str(signer), "accused": proved.as_json()}
    return msgspec.json.format(msgspec.json.encode(evidence), indent=2) + b"\n"


def open_accusation(value: Mapping[str, Any]) -> Accusation:
    try:
        check_keys(value, ACCUSATION_FIELDS, ACCUSATION_FIELDS)
        if value["format"] != FORMAT:
            raise InputError(f"expected the format {FORMAT!r}")
        opener = EntryOpener([VerifierKey.parse(validate(value["signer"], str))])
        key, position, entry, subject, _ = opener.open(value["accused"], [SEAL])
        accused = LoggedSeal(key, position, entry.at, accept_seal(subject))
    except InputError as error:
        raise TamperedError(f"this is no evidence of a false seal: {error.message}") from None
    return Accusation(accused, opener.heads[key].size)


def judge_accusation(
    accusation: Accusation, policy: Policy, state: str, reason: str | None
) -> results.Verdict:
    """Never `ok`, so that no script takes it for a proof. Its seal's `state` is the answer."""
    key = accusation.accused.key
    message, hint = {
        FALSE: (f"the seal is false: {reason}", None),
        GOOD: ("the accusation is wrong: the seal follows from its logs", None),
        NOT_AUDITED: (
            f"the accusation is not confirmed: {reason}",
            "clone the logs that the seal covers, and name that store with --store",
        ),
    }[state]
    problems = [results.Problem(message=message, hint=hint)]
    if not (trusted := key in policy.keys):
        message = f"the seal is logged by {key}, which is not a key that you gave"
        hint = "pass --key with the key that its owner gave you"
        problems.append(results.Problem(message=message, hint=hint))
    return results.Verdict(
        ok=False,
        kind="false seal",
        intact=True,
        trusted=trusted,
        signers=(results.Signer(key=str(key), trusted=trusted, size=accusation.size),),
        seal=describe_seal(NothingLogged(policy), accusation.accused, state, reason),
        problems=tuple(problems),
    )


def auditors_of(record: Record, seal: Seal) -> list[VerifierKey]:
    return list(dict.fromkeys(each.author for each in live(record, [Audit], seal.digest)))


def describe_seal(
    record: Record,
    signed: LoggedSeal,
    state: str,
    reason: str | None = None,
    evidence: str | None = None,
) -> results.Seal:
    seal = signed.seal
    return results.Seal(
        digest=format_digest(seal.digest),
        origin=signed.key.name,
        key=str(signed.key),
        index=signed.position,
        at=signed.at,
        rules=seal.rules,
        logs=tuple(
            results.SealedLog(origin=key.name, key=str(key), size=head.size)
            for key, head in seal.basis.logs.items()
        ),
        maintainers=tuple(sorted(map(str, seal.basis.maintainers))),
        groups=seal.head.size,
        root=encode_base64(seal.head.root),
        state=state,
        reason=reason,
        evidence=evidence,
        audited_by=tuple(map(str, auditors_of(record, seal))),
    )
