"""Reads a floor, such as `2us`, and sets it on the groups whose unit it fits."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

from ..errors import InputError, quoted
from ..manifests.fields import UNIT_EXPONENTS, split_unit
from ..policy.groups import shown_measurement
from .matches import Match

_NUMBER_AND_UNIT = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*(.*?)\s*")


def with_floor(matches: Iterable[Match], floor: float | str | None) -> Iterator[Match]:
    """Yield the matches, with the floor set on each that it fits. Raise if it fits none.

    A bare number fits any unit but a time, for which it would too easily be taken in the wrong one.
    """
    if floor is None:
        yield from matches
        return
    parsed = _NUMBER_AND_UNIT.fullmatch(str(floor))
    if parsed is None:
        raise InputError(f"the floor {quoted(str(floor))} is no number", hint="write it as in 2us")
    value, unit = Decimal(parsed[1]), parsed[2].lower()
    units = set()
    fits = False
    for match in matches:
        if primary := shown_measurement(match.ranking.sample):
            units.add(own := split_unit(primary.unit)[0])
            if (limit := _converted(value, unit, own)) is not None:
                match.ranking.set_floor(float(limit))
                fits = True
        yield match
    if units and not fits:
        reason = f"the floor {quoted(str(floor))} is in no unit of these runs"
        raise InputError(reason, hint=f"they are in {', '.join(sorted(units))}; write it as in 2us")


def _converted(value: Decimal, unit: str, wanted: str) -> Decimal | None:
    """Return a value in the `wanted` unit, or None if it is in another kind of unit."""
    if wanted not in UNIT_EXPONENTS:
        return value if unit.replace("/", "_") in ("", wanted) else None
    time = unit.partition("/")[0]
    is_time = time in UNIT_EXPONENTS
    return value.scaleb(UNIT_EXPONENTS[time] - UNIT_EXPONENTS[wanted]) if is_time else None
