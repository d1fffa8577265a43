"""Defines the types of signed statements, and makes, parses and verifies them.

A statement is an in-toto Statement with the author's key inside, and is identified by its canonical
payload. A DSSE envelope only carries its signature, so anyone can wrap it again.
"""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any, ClassVar, Literal, get_args

import msgspec
from msgspec import UNSET, UnsetType

from .. import limits
from ..canonical import canonicalize, format_digest, parse_digest
from ..errors import InputError, TamperedError, quoted
from ..manifests.fields import (
    Digest,
    Instant,
    Natural,
    RuleError,
    Text100,
    Text500,
    Text2000,
    Token,
    check_calendar,
    check_url,
    instant_order,
)
from ..manifests.validation import describe, parse_json, validate
from ..tlog.dsse import Envelope, format_envelope, parse_envelope, signed_bytes
from ..tlog.note import SigningKey, VerifierKey, decode_base64, encode_base64

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"

AttestationType = Literal[
    "reproduced", "could_not_reproduce", "environment_note", "regression_observed"
]
ReportReason = Literal[
    "incorrect_result", "wrong_attribution", "license_issue", "comparability", "other"
]
ATTESTATION_TYPES: tuple[str, ...] = get_args(AttestationType)
REPORT_REASONS: tuple[str, ...] = get_args(ReportReason)


class Predicate(msgspec.Struct, kw_only=True, rename="camel", omit_defaults=True, gc=False):
    """The fields that every type of statement has.

    `at` is the time that the author claims, and nothing proves it. It changes the digest, which
    lets an author say again what was once cancelled.
    """

    # The kind of thing that the statement's subject must be.
    ABOUT: ClassVar[str] = "run"

    author: Text500
    at: Instant

    def __post_init__(self) -> None:
        check_calendar(self.at, "at")


class Attestation(Predicate, kw_only=True):
    """Says what the author observed about a run. It is shown, and changes no rank or level."""

    type: AttestationType
    note: Text2000
    link: Text2000 | UnsetType = UNSET
    value: float | UnsetType = UNSET
    unit: Token | UnsetType = UNSET
    environment: Text2000 | UnsetType = UNSET

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url(self.link, "link")
        if (self.value is UNSET) != (self.unit is UNSET):
            raise RuleError("a measured value and its unit go together")


class Report(Predicate, kw_only=True):
    """Says that something is wrong with a run. It is shown, and changes no rank or level."""

    reason: ReportReason
    note: Text2000


class Rerun(Predicate, kw_only=True):
    """Says that the author measured the subject again, and that `run` is the result."""

    run: Digest
    note: Text2000 | UnsetType = UNSET


class Withdrawal(Predicate, kw_only=True):
    """Base of the statements that take their subject back."""

    reason: Text2000 | UnsetType = UNSET


class Retraction(Withdrawal, kw_only=True):
    """Takes a run out of its ranking.

    `upstream_at` is the time at which the source of an imported run says that it retracted it.
    """

    upstream_at: Text100 | UnsetType = UNSET


class Supersession(Withdrawal, kw_only=True):
    """Takes a run out of its ranking, and names the `run` that replaces it."""

    run: Digest


class Cancellation(Withdrawal, kw_only=True):
    """Takes back another statement."""

    ABOUT = "statement"


class Redaction(Withdrawal, kw_only=True):
    """Asks stores to erase an artifact's bytes."""

    ABOUT = "artifact"


class Audit(Predicate, kw_only=True):
    """Says that the author recomputed a seal from the logs, and found it true."""

    ABOUT = "seal"


# The order is part of the store's format.
TYPES: tuple[type[Predicate], ...] = (
    Attestation,
    Report,
    Rerun,
    Retraction,
    Supersession,
    Cancellation,
    Redaction,
    Audit,
)
ABOUT_RUNS = tuple(kind for kind in TYPES if kind.ABOUT == "run")
CORRECTIONS = (Retraction, Supersession)


def _type_name(kind: type[Predicate]) -> str:
    return kind.__name__.lower()


def _urn(kind: type[Predicate]) -> str:
    return f"urn:kistore:{_type_name(kind)}:v1"


_BY_URN = {_urn(kind): kind for kind in TYPES}


class Statement(msgspec.Struct, frozen=True, gc=False):
    """A parsed statement. `data` is the canonical payload, and `digest` is its sha256."""

    digest: bytes
    data: bytes
    subject: bytes
    author: VerifierKey
    predicate: Predicate

    @property
    def type(self) -> str:
        return _type_name(type(self.predicate))

    @property
    def other_run(self) -> bytes | None:
        """The digest of the rerun or of the superseding run, or None for other types."""
        predicate = self.predicate
        return parse_digest(predicate.run) if isinstance(predicate, Rerun | Supersession) else None

    def order(self) -> tuple[tuple[str, str], bytes]:
        """Return the key that sorts statements by time, and then by digest."""
        return instant_order(self.predicate.at), self.digest


class Signed(msgspec.Struct, frozen=True, gc=False):
    """A statement with a verified signature. `signature` is the stored object that holds it."""

    statement: Statement
    signature: bytes


def draft_statement(
    author: VerifierKey,
    kind: type[Predicate],
    subject: bytes,
    at: str,
    fields: Mapping[str, object],
    held: Mapping[VerifierKey, int] | None = None,
) -> Statement:
    """Return a validated statement that is not yet signed.

    Fields that are None are left out. `held` is what `held_sizes` will read from an audit.
    """
    predicate = {name: value for name, value in fields.items() if value is not None}
    predicate |= {"author": str(author), "at": at}
    validate(predicate, kind)
    if held:
        predicate["held"] = {str(key): size for key, size in held.items()}
    payload = {
        "_type": STATEMENT_TYPE,
        "subject": [{"digest": {"sha256": subject.hex()}}],
        "predicateType": _urn(kind),
        "predicate": predicate,
    }
    return parse_statement(canonicalize(payload))


def held_sizes(audit: Statement) -> dict[VerifierKey, int]:
    """Return the sizes of the logs of which an audit's author held more than the seal covers.

    The member is no field of `Audit`, since an audit with any other value there is valid too.
    """
    try:
        written = msgspec.json.decode(audit.data)["predicate"].get("held", {})
        sizes = validate(written, dict[str, Natural])
        return {VerifierKey.parse(key): size for key, size in sizes.items()}
    except InputError:
        return {}


def sign_statement(statement: Statement, key: SigningKey) -> Signed:
    signature = key.sign(signed_bytes(PAYLOAD_TYPE, statement.data))
    return Signed(statement, _signature_object(statement, statement.data, signature))


def wrap(signed: Signed) -> dict[str, Any]:
    """Return the DSSE envelope of a signed statement, as a JSON value."""
    payload, signature = _parse_signature(signed.statement, signed.signature)
    envelope = Envelope(PAYLOAD_TYPE, payload, [signature])
    return format_envelope(envelope, str(signed.statement.author))


def unwrap(value: Mapping[str, Any]) -> Signed:
    """Return the statement in a DSSE envelope, and raise unless its author signed it."""
    envelope = parse_envelope(value)
    if envelope.payload_type != PAYLOAD_TYPE:
        reason = f"expected {PAYLOAD_TYPE}, found {quoted(envelope.payload_type)}"
        raise InputError(reason, path=("payloadType",))
    try:
        statement = parse_statement(envelope.payload)
    except InputError as error:
        error.line = None
        raise error.under("payload") from None
    return _verified(statement, envelope.payload, envelope.signatures)


def accept_statement(data: bytes, signature_object: bytes) -> Signed:
    """Return a logged statement, and raise unless it is canonical and its author signed it.

    `signature_object` is the object that the statement's entry names as its signature.
    """
    statement = parse_statement(data)
    payload, signature = _parse_signature(statement, signature_object)
    if statement.data != data or (payload != data and parse_statement(payload).data != data):
        raise InputError("the statement is not the canonical form of what was signed")
    signed = _verified(statement, payload, [signature])
    if signed.signature != signature_object:
        raise InputError("the signature is not in canonical form")
    return signed


def parse_statement(payload: bytes) -> Statement:
    """Validate a payload and return its statement.

    As in-toto demands, unknown members are ignored. They are still kept in `data`.
    """
    _check_size(payload)
    value = parse_json(payload)
    # A receipt holds the statement three levels down, where it must still be within the limit on
    # nesting. So it is encoded inside three lists, whose brackets are then cut off.
    data = canonicalize([[[value]]])[3:-3]
    _check_size(data)
    if not isinstance(value, dict) or value.get("_type") != STATEMENT_TYPE:
        raise InputError(f"expected an in-toto Statement, whose `_type` is {STATEMENT_TYPE}")
    urn, fields = value.get("predicateType"), value.get("predicate")
    if not isinstance(urn, str) or urn not in _BY_URN:
        raise InputError(f"{describe(urn)} is not a known type", path=("predicateType",))
    subject = _parse_subject(value.get("subject"))
    kind = _BY_URN[urn]
    if isinstance(fields, dict):
        fields = {name: fields[name] for name in kind.__struct_encode_fields__ if name in fields}
    try:
        predicate = validate(fields, kind)
        author = VerifierKey.parse(predicate.author)
    except InputError as error:
        raise error.under("predicate") from None
    statement = Statement(sha256(data).digest(), data, subject, author, predicate)
    if statement.other_run == subject:
        raise InputError(
            f"a {statement.type} needs two runs, but names {format_digest(subject)} twice"
        )
    return statement


def load_statement(digest: bytes, data: bytes) -> Statement:
    """Decode a stored statement that has been accepted before."""
    value = msgspec.json.decode(data)
    predicate = msgspec.convert(value["predicate"], _BY_URN[value["predicateType"]])
    subject = bytes.fromhex(value["subject"][0]["digest"]["sha256"])
    return Statement(digest, data, subject, VerifierKey.parse(predicate.author), predicate)


def _check_size(payload: bytes) -> None:
    if len(payload) > limits.STATEMENT_BYTES:
        raise InputError(f"a statement may be at most {limits.STATEMENT_BYTES // 1024} KiB")


def _parse_subject(subjects: object) -> bytes:
    match subjects:
        case [{"digest": {"sha256": str(digits)}}]:
            if len(digits) == 64 and set(digits) <= set("0123456789abcdef"):
                return bytes.fromhex(digits)
    raise InputError("expected one subject, with a sha256 in lowercase hex", path=("subject",))


def _verified(statement: Statement, payload: bytes, signatures: list[bytes]) -> Signed:
    """Return the statement with the first signature that its author made, or raise."""
    for signature in signatures:
        if statement.author.signed(signed_bytes(PAYLOAD_TYPE, payload), signature):
            return Signed(statement, _signature_object(statement, payload, signature))
    raise TamperedError(
        f"bad signature: this {statement.type} was not signed by its author, {statement.author}",
        hint="it was changed after signing, or signed with another key; ask for a new one",
    )


def _signature_object(statement: Statement, payload: bytes, signature: bytes) -> bytes:
    """Return the object that stores a signature.

    Other tools may sign a payload that is not canonical, which is then stored with it.
    """
    spelling = {} if payload == statement.data else {"payload": encode_base64(payload)}
    return canonicalize({"sig": encode_base64(signature), **spelling})


def _parse_signature(statement: Statement, data: bytes) -> tuple[bytes, bytes]:
    """Return the bytes that were signed and the signature, from a signature object."""
    value = parse_json(data) if len(data) <= 2 * limits.STATEMENT_BYTES else None
    match value:
        case {"sig": str(signature), "payload": str(payload)}:
            return decode_base64(payload) or b"", decode_base64(signature) or b""
        case {"sig": str(signature)}:
            return statement.data, decode_base64(signature) or b""
    raise InputError("the signature is malformed")
