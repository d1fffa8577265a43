"""The field types that manifests share, and helpers to check and format instants and durations.

Patterns spell out `[0-9]`, since Python's `\\d` matches more than JavaScript's. A pattern's
description completes the sentence "expected ..." in errors.
"""

import re
import time
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import UNSET, Meta, UnsetType

from ..canonical import canonical_number
from ..errors import InputError, quoted
from ..late import lazy_module
from ..limits import MAX_SAFE_INTEGER

if TYPE_CHECKING:
    import ipaddress
else:
    ipaddress = lazy_module("ipaddress")


# The contents of a character class for what JavaScript counts as white space.
_SPACE = "\t\n\v\f\r \u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"

# The time of a run whose file gives none. It is fixed, so that the run's digest is repeatable.
UNKNOWN_TIME = "1970-01-01T00:00:00Z"

INSTANT_FORM = (
    "[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])"
    "T(?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\\.[0-9]+)?)?Z"
)

_IMPOSSIBLE_DAYS = frozenset(("02-30", "02-31", "04-31", "06-31", "09-31", "11-31"))

# Each unit in nanoseconds, as a power of ten. The micro sign and the Greek mu are both accepted.
UNIT_EXPONENTS = {"ns": 0, "us": 3, "µs": 3, "μs": 3, "ms": 6, "s": 9}
DURATION_PATTERN = rf"^([0-9]+)(?:\.([0-9]+))?[{_SPACE}]?({'|'.join(UNIT_EXPONENTS)})\Z"

_HTTPS_URL = re.compile(
    rf"[{_SPACE}]*[hH][tT][tT][pP][sS]://(?:[^/\\?#]*@)?"
    rf"(?:\[([0-9a-fA-F:.]+)\]|[^{_SPACE}\x00-\x1f\x7f#/:<>?@\[\\\]^|]+)"
    rf"(?::0*([0-9]{{0,5}}))?(?:[/\\?#]|[{_SPACE}]*\Z)"
)

Text50 = Annotated[str, Meta(max_length=50)]
Text100 = Annotated[str, Meta(max_length=100)]
Text120 = Annotated[str, Meta(max_length=120)]
Text200 = Annotated[str, Meta(max_length=200)]
Text500 = Annotated[str, Meta(max_length=500)]
Text1000 = Annotated[str, Meta(max_length=1000)]
Text2000 = Annotated[str, Meta(max_length=2000)]

Integer = Annotated[int, Meta(ge=-MAX_SAFE_INTEGER, le=MAX_SAFE_INTEGER)]
Natural = Annotated[int, Meta(ge=0, le=MAX_SAFE_INTEGER)]
Count = Annotated[int, Meta(gt=0, le=MAX_SAFE_INTEGER)]
NonNegative = Annotated[float, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
Ratio = Annotated[float, Meta(ge=0, le=1)]

# Text such as "8 us" is accepted too; the slow path converts it.
Duration = Annotated[int, Meta(ge=0, le=MAX_SAFE_INTEGER, extra={"duration": True})]


def _matching(pattern: str, description: str, max_length: int | None = None) -> Meta:
    """Return the annotation for text that must match a pattern.

    msgspec checks only the length. The pattern is checked in `validation`, on either path.
    """
    return Meta(
        max_length=max_length,
        description=description,
        extra={"form": pattern},
        extra_json_schema={"pattern": f"^{pattern}$"},
    )


Token = Annotated[
    str, _matching("[a-z][a-z0-9_]*", "a lowercase letter, then lowercase letters, digits or _")
]
Name = Annotated[
    str,
    _matching(
        "[a-z0-9][a-z0-9._-]*", "lowercase letters and digits, with . _ - after the first", 200
    ),
]
Slug = Annotated[
    str,
    _matching("[a-z0-9][a-z0-9-]*", "lowercase letters and digits, with - after the first", 100),
]
Digest = Annotated[str, _matching("sha256:[0-9a-f]{64}", "sha256: and 64 lowercase hex digits")]
Commit = Annotated[str, _matching("[0-9a-f]{40}", "a whole commit id of 40 lowercase hex digits")]
AxisExpression = Annotated[
    str, _matching("[a-z0-9_+*%/() -]+", "arithmetic on axis names and integers", 200)
]
Instant = Annotated[str, _matching(INSTANT_FORM, "a UTC instant such as 2026-03-04T05:06:07Z")]


class Strict(
    msgspec.Struct, forbid_unknown_fields=True, rename="camel", omit_defaults=True, gc=False
):
    """The base class of every part of a manifest.

    Optional fields are `UNSET`, never None, since null is refused. `__post_init__` applies the
    rules that types cannot express, and must leave numbers as `canonical_number` gives them. A
    subclass's docstring is published in `spec/schemas/`.
    """


class RuleError(ValueError):
    """A broken rule, which `__post_init__` raises about one field or about the whole part."""

    def __init__(self, reason: str, field: str | None = None) -> None:
        super().__init__(reason)
        self.field = field


class Author(Strict):
    name: Text200 | UnsetType = UNSET
    github: Text100 | UnsetType = UNSET


class SourceRef(Strict):
    url: Text2000

    def __post_init__(self) -> None:
        check_url(self.url, "url")


class Metadata(Strict):
    name: Name
    title: Text200 | UnsetType = UNSET
    description: Text2000 | UnsetType = UNSET
    labels: dict[Token, Text200] | UnsetType = UNSET
    authors: list[Author] | UnsetType = UNSET
    source_refs: list[SourceRef] | UnsetType = UNSET


class ArtifactRef(Strict):
    uri: Text2000
    digest: Digest


class Measurement(Strict):
    metric: Token
    unit: Token
    statistic: Token
    value: float
    sample_count: Count | UnsetType = UNSET

    def __post_init__(self) -> None:
        self.value = canonical_number(self.value)


def check_url(url: str | UnsetType, field: str) -> None:
    """Raise `RuleError` unless the field is unset or an https URL."""
    if url is not UNSET:
        match = _HTTPS_URL.match(url)
        if match is None or int(match[2] or 0) > 65535 or (match[1] and not _is_ipv6(match[1])):
            raise RuleError("expected an https:// URL with a host and a valid port", field)


def _is_ipv6(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).version == 6
    except ValueError:
        return False


def canonicalize_numbers(part: Strict, *attributes: str) -> None:
    """Replace each of these attributes that is set by its `canonical_number`."""
    for attribute in attributes:
        value = getattr(part, attribute)
        if value is not UNSET:
            setattr(part, attribute, canonical_number(value))


def canonicalize_number_values(mapping: dict[str, Any] | UnsetType) -> None:
    """Replace each float among the mapping's values by its `canonical_number`."""
    if mapping is not UNSET:
        for key, value in mapping.items():
            if type(value) is float:
                mapping[key] = canonical_number(value)


def check_calendar(instant: str, field: str) -> None:
    """Raise `RuleError` if the instant's month has no such day. Its pattern checks the rest."""
    day = instant[5:10]
    if day in _IMPOSSIBLE_DAYS or (day == "02-29" and not _is_leap(int(instant[:4]))):
        raise RuleError("expected a date that exists", field)


def _is_leap(year: int) -> bool:
    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)


def instant_order(instant: str) -> tuple[str, str]:
    """Return a key that sorts instants by time, however seconds and fractions are written."""
    clock, _, fraction = instant[:-1].partition(".")
    return (clock + ":00")[:19], fraction.rstrip("0")


def now(digits: int = 3) -> str:
    """Return the current time as a UTC instant, with this many digits after the seconds."""
    seconds, fraction = divmod(time.time_ns() // 10 ** (9 - digits), 10**digits)
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{fraction:0{digits}d}Z"


def instant_hint(text: str) -> str | None:
    """Return a hint on how to write this time as an instant, or None if it is not a time."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        utc = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
    fraction = re.search(r"[.,]([0-9]+)", text)
    spelled = utc.isoformat()[:19] + (f".{fraction[1]}Z" if fraction else "Z")
    return f"write {spelled}" if moment.tzinfo else f"if that is UTC, write {spelled}"


def parse_duration(text: str) -> int:
    """Return the whole nanoseconds in text such as `8.5 us`."""
    match = re.match(DURATION_PATTERN, text)
    if match is None:
        raise InputError(
            f"expected a duration, found {quoted(text)}",
            hint="write whole nanoseconds without quotes, or a number and ns, us, ms or s: 8.5 us",
        )
    exponent = UNIT_EXPONENTS[match[3]]
    fraction = (match[2] or "").rstrip("0")
    if len(fraction) > exponent:
        raise InputError(f"{quoted(text)} is not a whole number of nanoseconds", hint="round it")
    digits = (match[1] + fraction.ljust(exponent, "0")).lstrip("0") or "0"
    if len(digits) > 16 or int(digits) > MAX_SAFE_INTEGER:
        raise InputError(f"{quoted(text)} is more than {MAX_SAFE_INTEGER} nanoseconds")
    return int(digits)


def split_unit(unit: str) -> tuple[str, str | None]:
    """Return a unit's own name, and the direction that it states, as in `accuracy_higher`."""
    name, _, better = unit.rpartition("_")
    return (name, better) if name and better in ("lower", "higher") else (unit, None)


def format_value(value: float, unit: str) -> str:
    """Format a measured value for people: a time as a duration, anything else to six digits."""
    if unit in UNIT_EXPONENTS and 0 <= value < 1e18:
        return _format_duration(value * 10 ** UNIT_EXPONENTS[unit])
    unit = split_unit(unit)[0]
    stem = unit.removesuffix("_s")
    if re.fullmatch("[kmgtp]i?b|[kmgtp]?flops?|tops", stem):
        stem = stem.upper().replace("IB", "iB")
    unit = f"{stem}/s" if unit.endswith("_s") else stem
    return f"{value:,.0f} {unit}" if 1e5 <= abs(value) < 1e15 else f"{value:,.6g} {unit}"


def _format_duration(nanoseconds: float) -> str:
    """Format a time in the largest unit that keeps it at 1 or more: `1.04 ms`, `36.9 µs`."""
    unit = next((u for u in ("s", "ms", "µs") if nanoseconds >= 10 ** UNIT_EXPONENTS[u]), "ns")
    scaled = nanoseconds / 10 ** UNIT_EXPONENTS[unit]
    # JavaScript rounds an exact half up, where Python's formatting rounds it to even.
    step = Decimal("0.01" if scaled < 10 else "0.1")
    return f"{Decimal(scaled).quantize(step, ROUND_HALF_UP, Context(prec=400))} {unit}"
