"""Durations: read exactly into nanoseconds, and printed as KernelIndex prints them."""

import re
from decimal import ROUND_HALF_UP, Context, Decimal

from ..errors import InputError, quoted
from ..limits import MAX_SAFE_INTEGER
from .fields import SPACE

# Powers of ten. Both the micro sign and the Greek letter are accepted.
UNIT_EXPONENTS = {"ns": 0, "us": 3, "µs": 3, "μs": 3, "ms": 6, "s": 9}
DURATION_PATTERN = rf"^([0-9]+)(?:\.([0-9]+))?[{SPACE}]?({'|'.join(UNIT_EXPONENTS)})\Z"


def parse_duration(text: str) -> int:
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


def format_duration(nanoseconds: float) -> str:
    """The largest unit that keeps the number at or above 1: `1.04 ms`, `36.9 µs`."""
    unit = next((u for u in ("s", "ms", "µs") if nanoseconds >= 10 ** UNIT_EXPONENTS[u]), "ns")
    scaled = nanoseconds / 10 ** UNIT_EXPONENTS[unit]
    # JavaScript rounds an exact half up, where Python's formatting rounds it to even.
    step = Decimal("0.01" if scaled < 10 else "0.1")
    return f"{Decimal(scaled).quantize(step, ROUND_HALF_UP, Context(prec=400))} {unit}"


def format_value(value: float, unit: str) -> str:
    """A measured value for people: a time as a duration, anything else to six digits."""
    if unit in UNIT_EXPONENTS and 0 <= value < 1e18:
        return format_duration(value * 10 ** UNIT_EXPONENTS[unit])
    stem, rate = unit.removesuffix("_s"), "/s" * unit.endswith("_s")
    if re.fullmatch("[kmgtp]i?b|[kmgtp]?flops?|tops", stem):
        stem = stem.upper().replace("IB", "iB")
    unit = stem + rate
    return f"{value:,.0f} {unit}" if 1e5 <= abs(value) < 1e15 else f"{value:,.6g} {unit}"
