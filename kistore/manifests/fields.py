"""Field types that the manifest kinds share.

Patterns spell out `[0-9]`, since Python's `\\d` is wider than JavaScript's. A pattern's description
completes the sentence "expected ..." in errors.
"""

import re
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, UnsetType

from ..canonical import canonical_number
from ..late import IMPORTING
from ..limits import MAX_SAFE_INTEGER


class Strict(
    msgspec.Struct, forbid_unknown_fields=True, rename="camel", omit_defaults=True, gc=False
):
    """Base of every part of a manifest.

    Optional fields are `UNSET`, never None, since null is refused. `__post_init__` applies the
    rules that types cannot express, and must leave numbers as `canonical_number` gives them.
    """


class RuleError(ValueError):
    """A broken rule, raised from `__post_init__` about one field or about the whole part."""

    def __init__(self, reason: str, field: str | None = None) -> None:
        super().__init__(reason)
        self.field = field


def _shaped(pattern: str, description: str, max_length: int | None = None) -> Meta:
    """Text of a given form. `patterns` and `validation` check it; msgspec only its length."""
    return Meta(
        max_length=max_length,
        description=description,
        extra={"form": pattern},
        extra_json_schema={"pattern": f"^{pattern}$"},
    )


Text50 = Annotated[str, Meta(max_length=50)]
Text100 = Annotated[str, Meta(max_length=100)]
Text120 = Annotated[str, Meta(max_length=120)]
Text200 = Annotated[str, Meta(max_length=200)]
Text500 = Annotated[str, Meta(max_length=500)]
Text1000 = Annotated[str, Meta(max_length=1000)]
Text2000 = Annotated[str, Meta(max_length=2000)]

Token = Annotated[
    str, _shaped("[a-z][a-z0-9_]*", "a lowercase letter, then lowercase letters, digits or _")
]
Name = Annotated[
    str,
    _shaped(
        "[a-z0-9][a-z0-9._-]*", "lowercase letters and digits, with . _ - after the first", 200
    ),
]
Slug = Annotated[
    str, _shaped("[a-z0-9][a-z0-9-]*", "lowercase letters and digits, with - after the first", 100)
]
Digest = Annotated[str, _shaped("sha256:[0-9a-f]{64}", "sha256: and 64 lowercase hex digits")]
Commit = Annotated[str, _shaped("[0-9a-f]{40}", "a whole commit id of 40 lowercase hex digits")]
AxisExpression = Annotated[
    str, _shaped("[a-z0-9_+*%/() -]+", "arithmetic on axis names and integers", 200)
]

INSTANT_FORM = (
    "[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])"
    "T(?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\\.[0-9]+)?)?Z"
)
Instant = Annotated[str, _shaped(INSTANT_FORM, "a UTC instant such as 2026-03-04T05:06:07Z")]

Integer = Annotated[int, Meta(ge=-MAX_SAFE_INTEGER, le=MAX_SAFE_INTEGER)]
Natural = Annotated[int, Meta(ge=0, le=MAX_SAFE_INTEGER)]
Count = Annotated[int, Meta(gt=0, le=MAX_SAFE_INTEGER)]
NonNegative = Annotated[float, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
Ratio = Annotated[float, Meta(ge=0, le=1)]

# Text such as "8 us" is accepted too; the slow path converts it.
Duration = Annotated[int, Meta(ge=0, le=MAX_SAFE_INTEGER, extra={"duration": True})]

# The contents of a character class for what JavaScript counts as white space.
SPACE = "\t\n\v\f\r \u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"

_HTTPS_URL = re.compile(
    rf"[{SPACE}]*[hH][tT][tT][pP][sS]://(?:[^/\\?#]*@)?"
    rf"(?:\[([0-9a-fA-F:.]+)\]|[^{SPACE}\x00-\x1f\x7f#/:<>?@\[\\\]^|]+)"
    rf"(?::0*([0-9]{{0,5}}))?(?:[/\\?#]|[{SPACE}]*\Z)"
)


def check_url(url: str | UnsetType, field: str) -> None:
    if url is not UNSET:
        match = _HTTPS_URL.match(url)
        if match is None or int(match[2] or 0) > 65535 or (match[1] and not _is_ipv6(match[1])):
            raise RuleError("expected an https:// URL with a host and a valid port", field)


def _is_ipv6(host: str) -> bool:
    with IMPORTING:
        import ipaddress

    try:
        return ipaddress.ip_address(host).version == 6
    except ValueError:
        return False


def tidy_numbers(part: Strict, *attributes: str) -> None:
    for attribute in attributes:
        value = getattr(part, attribute)
        if value is not UNSET:
            setattr(part, attribute, canonical_number(value))


def tidy_number_values(mapping: dict[str, Any] | UnsetType) -> None:
    if mapping is not UNSET:
        for key, value in mapping.items():
            if type(value) is float:
                mapping[key] = canonical_number(value)
