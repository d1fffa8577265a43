"""Units as people spell them, and times as files give them."""

import math
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from ..errors import InputError, quoted
from ..late import IMPORTING
from ..policy.standing import HIGHER, unit_direction

NANOSECONDS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
_LONG_NAMES = {"nanosecond": "ns", "microsecond": "us", "millisecond": "ms", "second": "s"}
_LONG_NAMES |= {"nsec": "ns", "usec": "us", "msec": "ms", "sec": "s", "byte": "bytes", "b": "bytes"}
_ACCEPTED = (
    "use a time (ns, us, ms, s), a size (bytes, KB, MB, GB, KiB, MiB, GiB), cycles, joules, "
    "or a rate (FLOPS, GFLOPS, TFLOPS, PFLOPS, TOPS, Gbps, or anything per second, as in GB/s)"
)


def parse_unit(text: object) -> str:
    """The unit's name in a manifest. Every one that is accepted has a direction."""
    word = re.sub("[µμ]", "u", str(text)).strip()
    # Lowercase would turn bits into bytes.
    word = re.sub(r"^([KMGT]i?)b(?=/|$)", r"\1bit", re.sub("Bps$", "B/s", word)).lower()
    word = _LONG_NAMES.get(word.removesuffix("s"), word)
    word = re.sub(r"^([gtp]?flop|top)s?/s$", r"\1s", re.sub(r"/sec(?:ond)?$", "/s", word))
    word = re.sub("/s$", "_s", word)
    is_a_time = re.match("time|lat|dur|elapsed|wall|runtime", word)
    if is_a_time or not (re.fullmatch("[a-z][a-z0-9_]*", word) and unit_direction(word)):
        raise InputError(f"unknown unit {quoted(str(text))}", hint=_ACCEPTED)
    return word


def usual_metric(unit: str) -> str:
    if unit in NANOSECONDS:
        return "latency"
    others = {"cycles": "cycles", "joules": "energy"}
    return "throughput" if unit_direction(unit) == HIGHER else others.get(unit, "memory")


def finite(value: object, what: str) -> float:
    """Takes NumPy's and PyTorch's scalars too, but no text and no booleans."""
    try:
        number = math.nan if isinstance(value, str | bytes | bool) else float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError, RuntimeError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{what} must be a finite number, and is {quoted(str(value))}")
    return number


def parse_zone(name: str) -> tzinfo:
    if offset := re.fullmatch(r"([-+])([01][0-9]):?([0-5][0-9])?", name):
        minutes = int(offset[2]) * 60 + int(offset[3] or 0)
        return timezone(timedelta(minutes=minutes if offset[1] == "+" else -minutes))
    with IMPORTING:
        import zoneinfo
    try:
        return UTC if name.upper() in ("UTC", "Z") else zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = "write UTC, an offset such as +02:00, or a name such as Europe/Paris"
        raise InputError(f"unknown time zone {quoted(name)}", hint=hint) from None


def parse_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        hint = "write it as in 2026-03-04T05:06:07Z"
        raise InputError(f"{quoted(text)} is not a date and time", hint=hint) from None


def as_instant(moment: datetime) -> str:
    """Cut to milliseconds, as KernelIndex does. `moment` must have a zone."""
    try:
        return (
            moment.astimezone(UTC).isoformat(timespec="milliseconds").removesuffix("+00:00") + "Z"
        )
    except OverflowError:
        raise InputError(f"{moment} is out of range") from None
