"""Build the manifests of one measurement, for `record` and for the importers of result files."""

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
from ..manifests.drafts import (
    draft_manifest,
    make_manifest,
    name_for,
    non_empty,
    shortened,
    validate_draft,
)
from ..manifests.manifest import Labelled
from ..policy.facets import value_text
from ..policy.groups import HIGHER, INTERVAL_HIGH, INTERVAL_LOW, evident_direction
from ..policy.statistics import mean_interval, median, median_interval, quantile

if TYPE_CHECKING:
    import zoneinfo
else:
    zoneinfo = lazy_module("zoneinfo")


NANOSECONDS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
_UNIT_SYNONYMS = {"nanosecond": "ns", "microsecond": "us", "millisecond": "ms", "second": "s"}
_UNIT_SYNONYMS |= {
    "nsec": "ns",
    "usec": "us",
    "msec": "ms",
    "sec": "s",
    "byte": "bytes",
    "b": "bytes",
}
_UNITS_HINT = (
    "use a time (ns, us, ms, s), a size (bytes, KB, MB, GB, KiB, MiB, GiB), cycles, joules, "
    "or a rate (FLOPS, GFLOPS, TFLOPS, PFLOPS, TOPS, Gbps, or anything per second, as in GB/s)"
)

_LATENCY_FIELDS = ("median", "mean", "p05", "p95", "minimum", "maximum", "mad")
# Below this, rounding to whole nanoseconds would turn distinct times into ties.
_SHORTEST_WHOLE_NS = 1000


class Measured(NamedTuple):
    """The numbers of one run.

    `values` maps statistics to values in `unit`, and the run is ranked by `statistic`. `size` is
    the count of samples, even if `samples` is None.
    """

    unit: str
    statistic: str
    values: Mapping[str, float]
    size: int | None = None
    interval: tuple[float, float] | None = None
    samples: list[float] | None = None
    metric: str | None = None


def parse_unit(text: object) -> str:
    """Return a unit's name as manifests spell it.

    Raise unless the unit says whether lower or higher is better.
    """
    word = re.sub("[µμ]", "u", str(text)).strip()
    # Lowercase would turn bits into bytes.
    word = re.sub(r"^([KMGT]i?)b(?=/|$)", r"\1bit", re.sub("Bps$", "B/s", word)).lower()
    word = _UNIT_SYNONYMS.get(word.removesuffix("s"), word)
    word = re.sub(r"^([gtp]?flop|top)s?/s$", r"\1s", re.sub(r"/sec(?:ond)?$", "/s", word))
    word = re.sub("/s$", "_s", word)
    is_a_time = re.match("time|lat|dur|elapsed|wall|runtime", word)
    if is_a_time or not (re.fullmatch("[a-z][a-z0-9_]*", word) and evident_direction(word)):
        raise InputError(f"unknown unit {quoted(str(text))}", hint=_UNITS_HINT)
    return word


def usual_metric(unit: str) -> str:
    """Return the metric that a unit normally measures, such as "latency" for "ms"."""
    if unit in NANOSECONDS:
        return "latency"
    others = {"cycles": "cycles", "joules": "energy"}
    return "throughput" if evident_direction(unit) == HIGHER else others.get(unit, "memory")


def finite_number(value: object, what: str) -> float:
    """Return the value as a float. Raise an error about `what` unless it is a finite number.

    NumPy's and PyTorch's scalars are accepted. Text and booleans are not.
    """
    try:
        number = math.nan if isinstance(value, str | bytes | bool) else float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError, RuntimeError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{what} must be a finite number, and is {quoted(str(value))}")
    return number


def parse_zone(name: str) -> tzinfo:
    """Return the time zone for UTC, an offset such as +02:00, or a name such as Europe/Paris."""
    if offset := re.fullmatch(r"([-+])([01][0-9]):?([0-5][0-9])?", name):
        minutes = int(offset[2]) * 60 + int(offset[3] or 0)
        return timezone(timedelta(minutes=minutes if offset[1] == "+" else -minutes))
    try:
        return UTC if name.upper() in ("UTC", "Z") else zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = "write UTC, an offset such as +02:00, or a name such as Europe/Paris"
        raise InputError(f"unknown time zone {quoted(name)}", hint=hint) from None


def parse_time(text: str) -> datetime:
    """Parse an ISO 8601 date and time, with or without a zone."""
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        hint = "write it as in 2026-03-04T05:06:07Z"
        raise InputError(f"{quoted(text)} is not a date and time", hint=hint) from None


def as_instant(moment: datetime) -> str:
    """Format a time that has a zone as a UTC instant, cut to milliseconds as KernelIndex does."""
    try:
        return (
            moment.astimezone(UTC).isoformat(timespec="milliseconds").removesuffix("+00:00") + "Z"
        )
    except OverflowError:
        raise InputError(f"{moment} is out of range") from None


def from_samples(given: Iterable[object], unit: str, statistic: str = "median") -> Measured:
    """Compute the statistics of samples, and a confidence interval for `statistic`.

    `unit` must come from `parse_unit`: a run in a unit that the rules do not know cannot rank.
    """
    samples = [finite_number(each, f"sample {number}") for number, each in enumerate(given)]
    if not samples:
        raise InputError("there are no samples")
    ordered = sorted(samples)
    count = len(samples)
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


def artifact_reference(data: bytes) -> dict[str, str]:
    """Return the fields of an `ArtifactRef` to these bytes."""
    digest = format_digest(sha256(data).digest())
    return {"uri": f"kernelindex:artifact/{digest}", "digest": digest}


def whole_nanoseconds(value: float) -> int:
    """Round a time to whole nanoseconds. A half goes up, where `round` would go to even."""
    if not 0 <= value < 2**53:
        raise InputError(f"a time must be from 0 to 104 days, and is {value:g} ns")
    return math.floor(value + 0.5)


def digest_text(labelled: Labelled) -> str:
    """Return a manifest's digest as text."""
    return format_digest(labelled.manifest.digest)


def with_label(labelled: Labelled, **facts: Any) -> Labelled:
    """Return the manifest with those of the facts that are not empty set in its label."""
    return Labelled(labelled.manifest, replace(labelled.label, **non_empty(**facts)))


def with_alias(labelled: Labelled, name: str) -> Labelled:
    """Return the manifest with `name` as an alias, unless that is its `metadata.name` already.

    The name then works as a REF, even if it had to be respelled to be a valid `metadata.name`.
    """
    if name == labelled.label.metadata.name:
        return labelled
    return with_label(labelled, aliases=[name])


def task_manifest(name: str, parameters: Mapping[str, Any], *, any_case: bool = False) -> Labelled:
    """Return a Task. With `any_case`, the case of parameters' names does not affect its digest."""
    shape = ", ".join(
        f"{key}={value_text(value)}" for key, value in sorted(parameters.items(), key=str)
    )
    if any_case:
        folded = {key.lower(): value for key, value in parameters.items()}
        if len(folded) == len(parameters):
            parameters = folded
    spec = {"name": name, **non_empty(parameters=dict(parameters))}
    return make_manifest("Task", f"{name} · {shape}" if shape else name, spec)


def candidate_manifest(name: str, *, any_case: bool = False, **fields: Any) -> Labelled:
    """Return a Candidate. With `any_case`, the case of its name does not affect its digest."""
    spec = {"name": name.lower() if any_case else name, **non_empty(**fields)}
    return with_alias(make_manifest("Candidate", name, spec), name)


def protocol_manifest(
    harness: str, version: str | None, timer: str, statistic: str, notes: str | None = None
) -> Labelled:
    """Return a minimal BenchmarkProtocol. `notes` are the settings that affect comparability."""
    spec = {
        "harness": non_empty(name=harness, version=version),
        "measurement": {"timer": timer, "primaryStatistic": statistic},
        **non_empty(comparability=notes and {"family": "settings", "notes": notes}),
    }
    return make_manifest("BenchmarkProtocol", f"{harness} {version or ''}".strip(), spec)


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
    """Return a BenchmarkRun, and append the artifacts that it names to `files`.

    `references` maps each role, such as "workload", to a manifest or its digest.
    """
    spec: dict[str, Any] = {"status": status, "observedAt": observed_at}
    for role, each in references.items():
        spec[f"{role}Digest"] = each if isinstance(each, str) else digest_text(each)
    if measured:
        spec |= _run_fields(measured, files)
    if log:
        files.append(log)
        spec["evidence"] = {**spec.get("evidence", {}), "logs": artifact_reference(log)}
    if more := fields.pop("measurements", None):
        spec["measurements"] = [*spec.get("measurements", ()), *more]
    subjects = references["implementation"], references["workload"]
    titles = [each[:19] if isinstance(each, str) else each.label.title for each in subjects]
    draft = draft_manifest(
        "BenchmarkRun", "run", spec | non_empty(**fields), labels=dict(labels or {})
    )
    draft["metadata"]["name"] = "-on-".join(name_for(each)[:98] for each in titles)
    draft["metadata"]["title"] = " on ".join(shortened(each, 98) for each in titles)
    return validate_draft(draft)


def _run_fields(measured: Measured, files: list[bytes]) -> dict[str, Any]:
    """Return the fields of a run that hold its numbers, and append any samples to `files`."""
    unit, statistic = measured.unit, measured.statistic
    scale = NANOSECONDS.get(unit, 1)
    metric = measured.metric or usual_metric(unit)
    values = {name: finite_number(v, f"the {name}") * scale for name, v in measured.values.items()}
    values = {statistic: values[statistic], **values}
    if unit not in NANOSECONDS and values[statistic] < 0 and evident_direction(unit):
        raise InputError(f"a size or rate cannot be negative, and is {values[statistic]:g} {unit}")
    ends = [end * scale for end in measured.interval or ()]
    raw = {}
    if measured.samples:
        files.append(canonicalize({"samples": measured.samples, "unit": unit}))
        raw = {"rawSamples": artifact_reference(files[-1])}
    if unit in NANOSECONDS:
        unit = "ns"
        whole = {name: whole_nanoseconds(value) for name, value in values.items()}
    is_timing = (unit, metric) == ("ns", "latency") and statistic in ("mean", "median")
    if not is_timing or _needs_fraction(values[statistic]):
        values |= dict(zip((INTERVAL_LOW, INTERVAL_HIGH), ends, strict=False))
        rows = _measurements(metric, unit, values)
        if measured.size:
            rows[0]["sampleCount"] = measured.size
        return {"measurements": rows} | ({"evidence": raw} if raw else {})
    latency: dict[str, Any] = {name: ns for name, ns in whole.items() if name in _LATENCY_FIELDS}
    if ends:
        latency["confidence95"] = [math.floor(max(ends[0], 0)), math.ceil(ends[1])]
    timing: dict[str, Any] = {"primaryStatistic": statistic, "latencyNs": latency, **raw}
    if measured.size:
        timing["samples"] = measured.size
    others = _measurements(
        metric, unit, {name: ns for name, ns in whole.items() if name not in latency}
    )
    return {"timing": timing} | ({"measurements": others} if others else {})


def _needs_fraction(nanoseconds: float) -> bool:
    """Whether a time is so short that rounding it to whole nanoseconds would lose too much."""
    return (
        nanoseconds < _SHORTEST_WHOLE_NS
        and abs(nanoseconds - round(nanoseconds)) > 1e-9 * nanoseconds
    )


def _measurements(metric: str, unit: str, values: Mapping[str, float]) -> list[dict[str, Any]]:
    return [{"metric": metric, "unit": unit, "statistic": s, "value": v} for s, v in values.items()]
