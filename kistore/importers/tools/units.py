"""Read units as tools and people write them, such as `ns/op`, `ops/ms` or `Megabytes`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from ...errors import InputError
from ...manifests.drafts import as_token
from ...policy.groups import DIRECTIONS, HIGHER, LOWER, unit_direction
from ..runs import NANOSECONDS, Measured, from_samples, parse_unit, usual_metric

# A time per one of these is simply the time of one execution.
_EXECUTIONS = ("op", "ops", "it", "iter", "iteration", "call", "loop", "run")
_LONG_SIZES = {"kilobyte": "kb", "megabyte": "mb", "gigabyte": "gb"}
# The times that manifests have no unit for, each as a number of some time that they do have.
_OTHER_TIMES = {"ps": (1e-3, "ns"), "min": (60.0, "s"), "hr": (3600.0, "s")}


class Unit(NamedTuple):
    """A unit as manifests spell it. A value in the file times `scale` is a value in this unit.

    `metric` is None for what the unit usually measures.
    """

    name: str
    scale: float = 1
    metric: str | None = None

    def measured(self, statistic: str, values: Mapping[str, float]) -> Measured:
        """Return reported values, to be ranked by `statistic`."""
        scaled = {name: value * self.scale for name, value in values.items()}
        return Measured(self.name, statistic, scaled, metric=self.metric)

    def sampled(self, samples: list[float], statistic: str) -> Measured:
        """Return the statistics of samples, to be ranked by `statistic`."""
        scaled = [each * self.scale for each in samples]
        return from_samples(scaled, self.name, statistic)._replace(metric=self.metric)


def read_unit(text: str) -> Unit:
    """Return the unit that the text names. Raise unless it says whether lower is better."""
    try:
        return _simple_unit(text)
    except InputError:
        amount, slash, per = (part.strip() for part in text.partition("/"))
        if not (slash and re.fullmatch(r"[^\W\d_]{1,30}", per)):
            raise
        divisor, dividend = _simple_unit_or_none(per), _simple_unit_or_none(amount)
        is_a_time = dividend is not None and dividend.name in NANOSECONDS
        if divisor and divisor.name in NANOSECONDS and not is_a_time:
            seconds = divisor.scale * NANOSECONDS[divisor.name] / 1e9
            return Unit(parse_unit(f"{amount}/s"), 1 / seconds)
        if dividend is None or unit_direction(dividend.name) != LOWER:
            raise
    if per.lower() in _EXECUTIONS:
        return dividend
    return dividend._replace(metric=f"{usual_metric(dividend.name)}_per_{as_token(per)}")


def known_unit(text: str) -> Unit | None:
    """Return what `read_unit` does, or None where it raises."""
    with suppress(InputError):
        return read_unit(text)
    return None


def free_unit(text: str, better: str | None) -> Unit:
    """Return the unit of a value that may measure anything. `better` is "lower", "higher" or None.

    Where the unit has no direction of its own, or the wrong one, its name ends in `better`. Without
    that it cannot rank, and nor can a size, since more of one may well be good.
    """
    unit = known_unit(text)
    if unit:
        direction = unit_direction(unit.name)
        is_evident = direction == HIGHER or unit.name in NANOSECONDS
        if direction == DIRECTIONS[better] if better else is_evident:
            return unit
    name = as_token(text[:50].replace("%", "percent").strip() or "unit")
    if text.strip() and not is_spelt_out(text):
        # Otherwise `$` and `€` would have one name, and rank together.
        name += f"_{sha256(text.encode(errors='replace')).hexdigest()[:6]}"
    return Unit(f"{name}_{better or 'unranked'}", metric="value")


def is_spelt_out(text: str) -> bool:
    """Whether the name of a unit keeps its meaning as a token."""
    return bool(re.fullmatch(r"[A-Za-z0-9 _/%.()@-]{1,50}", text) and re.search("[A-Za-z%]", text))


def _simple_unit(text: str) -> Unit:
    word = text.strip().lower()
    if word in _OTHER_TIMES:
        scale, name = _OTHER_TIMES[word]
        return Unit(name, scale)
    return Unit(_LONG_SIZES.get(word.removesuffix("s")) or parse_unit(text))


def _simple_unit_or_none(text: str) -> Unit | None:
    with suppress(InputError):
        return _simple_unit(text)
    return None
