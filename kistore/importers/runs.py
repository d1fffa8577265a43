"""The manifests of one measurement, for `record` and for the importers of result files."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from ..canonical import canonicalize, format_digest
from ..errors import InputError, quoted
from ..late import lazy_module
from ..manifests.drafts import checked, clipped, manifest, name_for, present
from ..manifests.manifest import Labelled
from ..policy.facets import value_text
from ..policy.groups import HIGHER, INTERVAL_HIGH, INTERVAL_LOW, unit_direction
from ..policy.statistics import mean_interval, median, median_interval, quantile

if TYPE_CHECKING:
    import zoneinfo
else:
    zoneinfo = lazy_module("zoneinfo")


NANOSECONDS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
_LONG_NAMES = {"nanosecond": "ns", "microsecond": "us", "millisecond": "ms", "second": "s"}
_LONG_NAMES |= {"nsec": "ns", "usec": "us", "msec": "ms", "sec": "s", "byte": "bytes", "b": "bytes"}
_ACCEPTED = (
    "use a time (ns, us, ms, s), a size (bytes, KB, MB, GB, KiB, MiB, GiB), cycles, joules, "
    "or a rate (FLOPS, GFLOPS, TFLOPS, PFLOPS, TOPS, Gbps, or anything per second, as in GB/s)"
)

_LATENCY_FIELDS = ("median", "mean", "p05", "p95", "minimum", "maximum", "mad")
# Below this, rounding to whole nanoseconds would make ties of what was told apart.
_SHORTEST_WHOLE_NS = 1000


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


def digest_of(labelled: Labelled) -> str:
    return format_digest(labelled.manifest.digest)


def with_label(labelled: Labelled, **facts: Any) -> Labelled:
    return Labelled(labelled.manifest, replace(labelled.label, **present(**facts)))


def called(labelled: Labelled, name: str) -> Labelled:
    """So that the name works as a REF, though `metadata.name` may spell it otherwise."""
    return (
        labelled if name == labelled.label.metadata.name else with_label(labelled, aliases=[name])
    )


def task_manifest(name: str, parameters: Mapping[str, Any], *, any_case: bool = False) -> Labelled:
    shape = ", ".join(
        f"{key}={value_text(value)}" for key, value in sorted(parameters.items(), key=str)
    )
    if any_case and len(folded := {k.lower(): v for k, v in parameters.items()}) == len(parameters):
        parameters = folded
    spec = {"name": name, **present(parameters=dict(parameters))}
    return checked(manifest("Task", f"{name} · {shape}" if shape else name, spec))


def candidate_manifest(name: str, *, any_case: bool = False, **fields: Any) -> Labelled:
    spec = {"name": name.lower() if any_case else name, **present(**fields)}
    return called(checked(manifest("Candidate", name, spec)), name)


def protocol_manifest(
    harness: str, version: str | None, timer: str, statistic: str, notes: str | None = None
) -> Labelled:
    spec = {
        "harness": present(name=harness, version=version),
        "measurement": {"timer": timer, "primaryStatistic": statistic},
        **present(comparability=notes and {"family": "settings", "notes": notes}),
    }
    return checked(manifest("BenchmarkProtocol", f"{harness} {version or ''}".strip(), spec))


def run_manifest(
    references: Mapping[str, Labelled | str],
    files: list[bytes],
    *,
    status: str,
    observed_at: str,
    measured: Measured | None = None,
    log: bytes | None = None,
    labels: Mapping[str, str] | None = None,
    **fields: Any,
) -> Labelled:
    """`references` are by role. The artifacts that it names are appended to `files`."""
    spec: dict[str, Any] = {"status": status, "observedAt": observed_at}
    for role, each in references.items():
        spec[f"{role}Digest"] = each if isinstance(each, str) else digest_of(each)
    spec |= run_fields(measured, files) if measured else {}
    if log:
        files.append(log)
        spec["evidence"] = {**spec.get("evidence", {}), "logs": reference_to(log)}
    if more := fields.pop("measurements", None):
        spec["measurements"] = [*spec.get("measurements", ()), *more]
    who, what = (references[role] for role in ("implementation", "workload"))
    titles = [each[:19] if isinstance(each, str) else each.label.title for each in (who, what)]
    draft = manifest("BenchmarkRun", "run", spec | present(**fields), labels=dict(labels or {}))
    draft["metadata"]["name"] = "-on-".join(name_for(each)[:98] for each in titles)
    draft["metadata"]["title"] = " on ".join(clipped(each, 98) for each in titles)
    return checked(draft)
