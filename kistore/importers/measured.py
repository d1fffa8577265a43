"""From samples or summary values to the fields of a BenchmarkRun."""

import math
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from ..canonical import canonicalize, format_digest
from ..errors import InputError
from ..policy.groups import INTERVAL_HIGH, INTERVAL_LOW
from ..policy.statistics import mean_interval, median, median_interval, quantile
from .units import NANOSECONDS, finite, usual_metric

_LATENCY_FIELDS = ("median", "mean", "p05", "p95", "minimum", "maximum", "mad")
# Below this, rounding to whole nanoseconds would make ties of what was told apart.
_SHORTEST_WHOLE_NS = 1000


class Measured(NamedTuple):
    """`values` are by statistic, in `unit`, and the run is ranked by `statistic`.

    `size` is the count of samples, whether or not they are at hand.
    """

    unit: str
    statistic: str
    values: Mapping[str, float]
    size: int | None = None
    interval: tuple[float, float] | None = None
    samples: list[float] | None = None
    metric: str | None = None


def from_samples(given: Iterable[object], unit: str, statistic: str = "median") -> Measured:
    samples = [finite(each, f"sample {number}") for number, each in enumerate(given)]
    if not samples:
        raise InputError("there are no samples")
    ordered, count = sorted(samples), len(samples)
    mean = math.fsum(each / count for each in samples)
    values = {"median": quantile(ordered, 0.5), "mean": min(max(mean, ordered[0]), ordered[-1])}
    if count == 1:
        return Measured(unit, statistic, {statistic: values[statistic]}, size=1)
    values |= {"minimum": ordered[0], "maximum": ordered[-1]}
    values |= {"p05": quantile(ordered, 0.05), "p95": quantile(ordered, 0.95)}
    values["mad"] = median([abs(each - values["median"]) for each in samples])
    interval = median_interval(ordered)
    if statistic == "mean":
        deviation = math.hypot(*(each - mean for each in samples)) / math.sqrt(count - 1)
        interval = mean_interval(values["mean"], deviation, count)
    return Measured(unit, statistic, values, count, interval, samples)


def reference_to(data: bytes) -> dict[str, str]:
    digest = format_digest(sha256(data).digest())
    return {"uri": f"kernelindex:artifact/{digest}", "digest": digest}


def whole_nanoseconds(value: float) -> int:
    """Half up, where Python's `round` would go to even."""
    if not 0 <= value < 2**53:
        raise InputError(f"a time must be from 0 to 104 days, and is {value:g} ns")
    return math.floor(value + 0.5)


def run_fields(measured: Measured, files: list[bytes]) -> dict[str, Any]:
    """The file of samples, if there is one, is appended to `files`."""
    unit, scale = measured.unit, NANOSECONDS.get(measured.unit, 1)
    metric, statistic = measured.metric or usual_metric(unit), measured.statistic
    values = {name: finite(v, f"the {name}") * scale for name, v in measured.values.items()}
    values = {statistic: values[statistic], **values}
    if unit not in NANOSECONDS and values[statistic] < 0:
        raise InputError(f"a size or rate cannot be negative, and is {values[statistic]:g} {unit}")
    ends = [end * scale for end in measured.interval or ()]
    raw = {}
    if measured.samples:
        files.append(canonicalize({"samples": measured.samples, "unit": unit}))
        raw = {"rawSamples": reference_to(files[-1])}
    if unit in NANOSECONDS:
        unit = "ns"
        whole = {name: whole_nanoseconds(value) for name, value in values.items()}
    is_timing = (unit, metric) == ("ns", "latency") and statistic in ("mean", "median")
    if not is_timing or _is_too_fine(values[statistic]):
        values |= dict(zip((INTERVAL_LOW, INTERVAL_HIGH), ends, strict=False))
        rows = _rows(metric, unit, values)
        rows[0] |= {"sampleCount": measured.size} if measured.size else {}
        return {"measurements": rows} | ({"evidence": raw} if raw else {})
    latency: dict[str, Any] = {name: ns for name, ns in whole.items() if name in _LATENCY_FIELDS}
    if ends:
        latency["confidence95"] = [math.floor(max(ends[0], 0)), math.ceil(ends[1])]
    timing: dict[str, Any] = {"primaryStatistic": statistic, "latencyNs": latency, **raw}
    timing |= {"samples": measured.size} if measured.size else {}
    others = _rows(metric, unit, {name: ns for name, ns in whole.items() if name not in latency})
    return {"timing": timing} | ({"measurements": others} if others else {})


def _is_too_fine(nanoseconds: float) -> bool:
    return (
        nanoseconds < _SHORTEST_WHOLE_NS
        and abs(nanoseconds - round(nanoseconds)) > 1e-9 * nanoseconds
    )


def _rows(metric: str, unit: str, values: Mapping[str, float]) -> list[dict[str, Any]]:
    return [{"metric": metric, "unit": unit, "statistic": s, "value": v} for s, v in values.items()]
