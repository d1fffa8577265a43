"""Canonical JSON (RFC 8785) and sha256 digests.

msgspec writes strings exactly as the RFC asks. It differs in two places, which this module
repairs before encoding: the spelling of some numbers, and the order of names beyond U+FFFF.
"""

import math
from collections.abc import Mapping
from hashlib import sha256

import msgspec

from . import limits
from .errors import InputError

DIGEST_PREFIX = "sha256:"


def canonicalize(value: object) -> bytes:
    """Return the RFC 8785 form of a value of dicts, lists, strings, numbers, booleans and None."""
    try:
        return _encode_in_order(_prepare(value, 0))
    except UnicodeEncodeError:
        raise InputError("text holds an unpaired surrogate, which is no character") from None


def digest_of(value: object) -> bytes:
    """Return the sha256 of a value's canonical form."""
    return sha256(canonicalize(value)).digest()


def digest_of_flat_object(members: dict[str, str | int | None]) -> bytes:
    """Return `digest_of` a flat object, but faster. It needs ASCII keys and no large integers."""
    return sha256(encode_struct(members)).digest()


def format_digest(digest: bytes) -> str:
    """Return a digest as text: `sha256:` and its hex digits."""
    return DIGEST_PREFIX + digest.hex()


def parse_digest(text: str) -> bytes:
    """Return the bytes of a digest's text, whose form the caller has checked."""
    return bytes.fromhex(text[7:])


def format_number(value: float) -> str:
    """Return ECMAScript's text for a finite double (RFC 8785 §3.2.2.3)."""
    if value == 0:
        return "0"
    # repr gives the shortest digits that parse back; only their layout differs.
    mantissa, _, exponent = repr(abs(value)).partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits = (whole + fraction).lstrip("0")
    point = len(digits) - len(fraction) + int(exponent or 0)
    digits = digits.rstrip("0")
    if len(digits) <= point <= 21:
        text = digits.ljust(point, "0")
    elif 0 < point <= 21:
        text = f"{digits[:point]}.{digits[point:]}"
    elif -6 < point <= 0:
        text = f"0.{'0' * -point}{digits}"
    else:
        text = f"{digits[0]}.{digits[1:]}".rstrip(".") + f"e{point - 1:+d}"
    return "-" + text if value < 0 else text


class _Respelled(float):
    """A double that msgspec would not write canonically.

    msgspec does not know this subclass, and so hands it to `_spell`.
    """

    __slots__ = ()


def canonical_number(value: float) -> float:
    """Return an equal number that this module's encoders write canonically. It must be finite."""
    if -1e15 < value < 1e15:
        whole = int(value)
        if whole == value:
            return whole
        if not -1e-5 < value < 1e-5:
            return value
    return _Respelled(value)


def plain_number(number: float) -> float:
    """Return a result of `canonical_number` as an ordinary `int` or `float`."""
    return number if type(number) is int else float(number)


def _spell(value: float) -> msgspec.Raw:
    return msgspec.Raw(format_number(float(value)))


_encode_in_order = msgspec.json.Encoder(enc_hook=_spell).encode

# This is the fast path. Its output is canonical for Structs whose numbers went through
# `canonical_number` and whose mapping keys have no character beyond U+FFFF.
encode_struct = msgspec.json.Encoder(enc_hook=_spell, order="sorted").encode


def has_astral(text: bytes) -> bool:
    """Whether UTF-8 text has a character beyond U+FFFF, which UTF-16 sorts and counts otherwise."""
    # Such a character begins with one of five bytes, and five searches beat one pass in Python.
    return not text.isascii() and (
        0xF0 in text or 0xF1 in text or 0xF2 in text or 0xF3 in text or 0xF4 in text
    )


def utf16_order(text: str) -> bytes:
    """Return a sort key that orders text by UTF-16 code units, as RFC 8785 orders names."""
    return text.encode("utf-16-be")


def _prepare(value: object, depth: int) -> object:
    """Return a copy of a value with its keys sorted and its numbers ready to be encoded."""
    if isinstance(value, str):
        return value if type(value) is str else str.__str__(value)
    if value is None or value is True or value is False:
        return value
    if isinstance(value, int | float):
        return canonical_number(_exact_double(value))
    if depth >= limits.NESTING:
        raise too_deep()
    if isinstance(value, list | tuple):
        return [_prepare(item, depth + 1) for item in value]
    if isinstance(value, Mapping):
        try:
            names = sorted(value, key=None if "".join(value).isascii() else utf16_order)
        except TypeError:
            raise InputError("the keys of a JSON object must be strings") from None
        return {_prepare(name, depth): _prepare(value[name], depth + 1) for name in names}
    raise InputError(f"a value of type {type(value).__name__} has no JSON form")


def _exact_double(number: int | float) -> float:
    """Return a number as a double. Raises if it is not finite, or would lose digits."""
    try:
        double = float(number)
    except OverflowError:
        double = math.inf
    if not math.isfinite(double):
        raise InputError("JSON has no NaN, no infinity and no number beyond 1.8e308")
    # From 2**53 up, canonical text is itself a rounded integer, and must be accepted back.
    if double != number and format_number(double) != str(number):
        raise InputError(
            f"no double holds the integer {number} exactly", hint="carry it as a string"
        )
    return double


def too_deep() -> InputError:
    """Return the error for a value that is nested beyond the limit."""
    return InputError(f"nested more than {limits.NESTING} levels deep, which is the limit")
