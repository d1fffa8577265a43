"""DSSE envelopes: the bytes that get signed, and the JSON that carries them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import limits
from ..errors import InputError
from .note import decode_base64, encode_base64

ENVELOPE_FIELDS = ("payload", "payloadType", "signatures")


class Envelope(NamedTuple):
    """A decoded DSSE envelope, not yet verified. Key ids are dropped, as they are only hints."""

    payload_type: str
    payload: bytes
    signatures: list[bytes]


def signed_bytes(payload_type: str, payload: bytes) -> bytes:
    """Return the bytes that a signature covers: DSSE's pre-authentication encoding."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def format_envelope(envelope: Envelope, key_id: str) -> dict[str, Any]:
    """Return an envelope as a JSON object, with `key_id` on every signature."""
    return {
        "payload": encode_base64(envelope.payload),
        "payloadType": envelope.payload_type,
        "signatures": [
            {"keyid": key_id, "sig": encode_base64(each)} for each in envelope.signatures
        ],
    }


def parse_envelope(value: Mapping[str, Any]) -> Envelope:
    """Decode an envelope's JSON object, ignoring unknown members and undecodable signatures."""
    payload_type, listed = value.get("payloadType"), value.get("signatures")
    if (payload := _decode(value.get("payload"))) is None:
        raise InputError("expected base64 text", path=("payload",))
    if not isinstance(payload_type, str):
        raise InputError("expected text", path=("payloadType",))
    if not isinstance(listed, list | tuple) or len(listed) > limits.NOTE_SIGNATURES:
        raise InputError(
            f"expected a list of at most {limits.NOTE_SIGNATURES}", path=("signatures",)
        )
    decoded = (_decode(each.get("sig")) for each in listed if isinstance(each, Mapping))
    return Envelope(payload_type, payload, list(filter(None, decoded)))


def _decode(text: object) -> bytes | None:
    """Decode standard or URL-safe base64, padded or not. Returns None for anything else."""
    if not isinstance(text, str):
        return None
    standard = text.replace("-", "+").replace("_", "/")
    return decode_base64(standard + "=" * (-len(standard) % 4))
