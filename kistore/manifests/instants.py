"""Instants: UTC text that is checked and ordered, but never rewritten."""

import re
import time
from datetime import UTC, datetime

from .fields import RuleError

# A run needs a time. Where its file has none, this says so, and keeps its digest the same.
UNKNOWN_TIME = "1970-01-01T00:00:00Z"

_DAYS_THAT_NEVER_COME = frozenset(("02-30", "02-31", "04-31", "06-31", "09-31", "11-31"))


def check_calendar(instant: str, field: str) -> None:
    """Refuse a day that its month lacks. The pattern checks everything else."""
    day = instant[5:10]
    if day in _DAYS_THAT_NEVER_COME or (day == "02-29" and not _is_leap(int(instant[:4]))):
        raise RuleError("expected a date that exists", field)


def _is_leap(year: int) -> bool:
    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)


def instant_order(instant: str) -> tuple[str, str]:
    """A key that sorts by time, whatever the spelling of seconds and fraction."""
    clock, _, fraction = instant[:-1].partition(".")
    return (clock + ":00")[:19], fraction.rstrip("0")


def now(digits: int = 3) -> str:
    seconds, fraction = divmod(time.time_ns() // 10 ** (9 - digits), 10**digits)
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{fraction:0{digits}d}Z"


def respell_instant(text: str) -> str | None:
    """Advice on how to write a date and time that is not in the accepted form."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        utc = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
    fraction = re.search(r"[.,]([0-9]+)", text)
    spelled = utc.isoformat()[:19] + (f".{fraction[1]}Z" if fraction else "Z")
    return f"write {spelled}" if moment.tzinfo else f"if that is UTC, write {spelled}"
