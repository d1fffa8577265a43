"""Signed statements: in-toto Statements in DSSE envelopes, with the author's key inside.

A statement is its canonical payload. An envelope carries a signature, and anyone can rewrap it.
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
    """`at` is the author's word. It lets an author say again what was once cancelled."""

    # What the statement's subject must be.
    ABOUT: ClassVar[str] = "run"

    author: Text500
    at: Instant

    def __post_init__(self) -> None:
        check_calendar(self.at, "at")


class Attestation(Predicate, kw_only=True):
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
    reason: ReportReason
    note: Text2000


class Rerun(Predicate, kw_only=True):
    """`run` is the new measurement of the subject."""

    run: Digest
    note: Text2000 | UnsetType = UNSET


class Withdrawal(Predicate, kw_only=True):
    """Base of the statements that take their subject back."""

    reason: Text2000 | UnsetType = UNSET


class Retraction(Withdrawal, kw_only=True):
    """`upstream_at` is when the source of an imported run says that it retracted it."""

    upstream_at: Text100 | UnsetType = UNSET


class Supersession(Withdrawal, kw_only=True):
    """`run` takes the subject's place."""

    run: Digest


class Cancellation(Withdrawal, kw_only=True):
    ABOUT = "statement"


class Redaction(Withdrawal, kw_only=True):
    ABOUT = "artifact"


class Audit(Predicate, kw_only=True):
    """Its author recomputed the seal from the logs, and found it true."""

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


def type_name(kind: type[Predicate]) -> str:
    return kind.__name__.lower()


def _urn(kind: type[Predicate]) -> str:
    return f"urn:kistore:{type_name(kind)}:v1"


_BY_URN = {_urn(kind): kind for kind in TYPES}


class Statement(msgspec.Struct, frozen=True, gc=False):
    """`data` is the canonical payload, and `digest` its sha256."""

    digest: bytes
    data: bytes
    subject: bytes
    author: VerifierKey
    predicate: Predicate

    @property
    def type(self) -> str:
        return type_name(type(self.predicate))

    @property
    def other_run(self) -> bytes | None:
        """The rerun, or the run that supersedes."""
        said = self.predicate
        return parse_digest(said.run) if isinstance(said, Rerun | Supersession) else None

    def order(self) -> tuple[tuple[str, str], bytes]:
        return instant_order(self.predicate.at), self.digest


class Signed(msgspec.Struct, frozen=True, gc=False):
    """A statement whose signature has been checked. `signature` is the object that holds it."""

    statement: Statement
    signature: bytes


def draft_statement(
    author: VerifierKey,
    kind: type[Predicate],
    subject: bytes,
    at: str,
    fields: Mapping[str, object],
) -> Statement:
    """Fields that are None are left out."""
    said = {name: value for name, value in fields.items() if value is not None}
    said |= {"author": str(author), "at": at}
    validate(said, kind)
    payload = {
        "_type": STATEMENT_TYPE,
        "subject": [{"digest": {"sha256": subject.hex()}}],
        "predicateType": _urn(kind),
        "predicate": said,
    }
    return parse_statement(canonicalize(payload))


def sign_statement(statement: Statement, key: SigningKey) -> Signed:
    signature = key.sign(signed_bytes(PAYLOAD_TYPE, statement.data))
    return Signed(statement, _signature_object(statement, statement.data, signature))


def wrap(signed: Signed) -> dict[str, Any]:
    """The DSSE envelope."""
    payload, signature = _parse_signature(signed.statement, signed.signature)
    envelope = Envelope(PAYLOAD_TYPE, payload, [signature])
    return format_envelope(envelope, str(signed.statement.author))


def unwrap(value: Mapping[str, Any]) -> Signed:
    """The statement in a DSSE envelope, if its author signed it."""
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
    """Check a logged statement and the object that its entry names as the signature."""
    statement = parse_statement(data)
    payload, signature = _parse_signature(statement, signature_object)
    if statement.data != data or (payload != data and parse_statement(payload).data != data):
        raise InputError("the statement is not the canonical form of what was signed")
    signed = _verified(statement, payload, [signature])
    if signed.signature != signature_object:
        raise InputError("the signature is not in canonical form")
    return signed


def parse_statement(payload: bytes) -> Statement:
    """Validate a payload. As in-toto demands, unknown members are ignored; they are still kept."""
    _check_size(payload)
    value = parse_json(payload)
    # A receipt holds it three levels down, where it must still be within the limit on nesting.
    _check_size(data := canonicalize([[[value]]])[3:-3])
    if not isinstance(value, dict) or value.get("_type") != STATEMENT_TYPE:
        raise InputError(f"expected an in-toto Statement, whose `_type` is {STATEMENT_TYPE}")
    urn, said = value.get("predicateType"), value.get("predicate")
    if not isinstance(urn, str) or urn not in _BY_URN:
        raise InputError(f"{describe(urn)} is not a known type", path=("predicateType",))
    subject, kind = _subject(value.get("subject")), _BY_URN[urn]
    if isinstance(said, dict):
        said = {name: said[name] for name in kind.__struct_encode_fields__ if name in said}
    try:
        predicate = validate(said, kind)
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


def _subject(subjects: object) -> bytes:
    match subjects:
        case [{"digest": {"sha256": str(digits)}}]:
            if len(digits) == 64 and set(digits) <= set("0123456789abcdef"):
                return bytes.fromhex(digits)
    raise InputError("expected one subject, with a sha256 in lowercase hex", path=("subject",))


def _verified(statement: Statement, payload: bytes, signatures: list[bytes]) -> Signed:
    for signature in signatures:
        if statement.author.signed(signed_bytes(PAYLOAD_TYPE, payload), signature):
            return Signed(statement, _signature_object(statement, payload, signature))
    raise TamperedError(
        f"bad signature: this {statement.type} was not signed by its author, {statement.author}",
        hint="it was changed after signing, or signed with another key; ask for a new one",
    )


def _signature_object(statement: Statement, payload: bytes, signature: bytes) -> bytes:
    """Other tools may sign another spelling of the payload, which is then kept too."""
    spelling = {} if payload == statement.data else {"payload": encode_base64(payload)}
    return canonicalize({"sig": encode_base64(signature), **spelling})


def _parse_signature(statement: Statement, data: bytes) -> tuple[bytes, bytes]:
    """The bytes that were signed, and the signature."""
    match parse_json(data) if len(data) <= 2 * limits.STATEMENT_BYTES else None:
        case {"sig": str(signature), "payload": str(payload)}:
            return decode_base64(payload) or b"", decode_base64(signature) or b""
        case {"sig": str(signature)}:
            return statement.data, decode_base64(signature) or b""
    raise InputError("the signature is malformed")
