"""Flattens manifests into names and values that people can read and compare."""

from collections.abc import Iterator
from typing import Any

import msgspec

from ..canonical import format_number, plain_number
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import Strict, format_value
from ..manifests.kinds import Run
from ..manifests.workloads import WorkloadCase, WorkloadSuite
from ..policy.facets import value_text
from ..policy.groups import metric_key, primary_measurement, serving_conditions
from ..results import Difference, Measurement, to_json
from .context import linked, parameters_of, spec_of
from .snapshot import Snapshot

Facts = dict[str, str]


def flattened(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Yield each leaf of a nested value as its dotted path and its text."""
    if isinstance(value, Strict):
        value = msgspec.json.decode(to_json(value))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from flattened(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        for index, item in enumerate(value):
            yield from flattened(item, f"{path}[{index}]")
    else:
        yield path, to_json(value).decode() if isinstance(value, list | None) else value_text(value)


def conditions_of(view: Snapshot, run: Run) -> Facts:
    """Return the conditions of a run, which are equal exactly for the runs of one group.

    A manifest that is not held is represented by its digest.
    """
    if not isinstance(run, BenchmarkRun):
        return {"metric": "serving", **serving_conditions(run)}
    facts = {"metric": metric_key(primary_measurement(run)), "workload": run.workload_digest}
    for role, digest in (
        ("protocol", run.protocol_digest),
        ("environment", run.environment_digest),
    ):
        spec = spec_of(linked(view, run, role))
        facts |= dict(flattened(spec, role)) if spec else {role: digest}
    return facts


def differences_between(old: Facts, new: Facts) -> tuple[Difference, ...]:
    """Return the conditions in which a candidate differs from its baseline."""
    return tuple(
        Difference(field=name, baseline=old.get(name), candidate=new.get(name))
        for name in old | new
        if old.get(name) != new.get(name)
    )


def sections_of(view: Snapshot, run: Run) -> dict[str, Facts]:
    """Return how a run was measured, as facts under headings."""
    if not isinstance(run, BenchmarkRun):
        roles = ("model", "configuration", "workload")
        parts: dict[str, Any] = {role: spec_of(linked(view, run, role)) for role in roles}
        parts["stack"] = spec_of(linked(view, parts["configuration"], "stack"))
        parts["quality policy"] = run.quality_policy
        parts |= {"topology": run.topology, "harness": run.harness, "caveats": run.caveats}
        return {name: _without_digests(part, name) for name, part in parts.items() if part}
    workload = spec_of(linked(view, run, "workload"))
    sections = {
        "correctness": dict(flattened(run.correctness)) if run.correctness else {},
        "workload": _workload_facts(workload) if workload else {},
    }
    for role in ("protocol", "environment"):
        spec = spec_of(linked(view, run, role))
        sections[role] = {_short(k): v for k, v in flattened(spec)} if spec else {}
    return {name: facts for name, facts in sections.items() if facts}


def _short(path: str) -> str:
    """Return a path without a first part that the section's heading makes needless."""
    head, _, rest = path.partition(".")
    return rest if head in ("measurement", "software") else path


def _without_digests(part: object, name: str) -> Facts:
    """Return the facts of a value, without its top-level references to other manifests."""
    found = flattened(part) if isinstance(part, Strict) else flattened(part, name)
    return {key: value for key, value in found if not key.endswith("Digest") or "." in key}


def _workload_facts(spec: Strict) -> Facts:
    if isinstance(spec, WorkloadSuite):
        return dict(flattened(spec.correctness))
    if not isinstance(spec, WorkloadCase):
        return {key.removeprefix("parameters."): value for key, value in flattened(spec)}
    facts = {name: str(value) for name, value in spec.axes.items()}
    facts |= {f"tensor {k}": f"{t.dtype} {t.shape}" for k, t in spec.tensors.items()}
    facts |= {
        f"scalar {k}": f"{s.dtype} {value_text(s.value)}" for k, s in (spec.scalars or {}).items()
    }
    return facts | dict(flattened(spec.correctness))


def workload_summary(spec: Strict | None) -> str | None:
    """Return a workload in one line, such as `rows=4096`, or None if it has no axes."""
    if isinstance(spec, WorkloadSuite):
        how = f"{spec.aggregation.statistic} {spec.aggregation.metric}"
        noun = "cases" if len(spec.cases) > 1 else "case"
        return f"suite of {len(spec.cases)} {noun} · {how}"
    axes = parameters_of(spec)
    return ", ".join(f"{name}={value_text(value)}" for name, value in axes.items()) or None


def correctness_summary(run: Run) -> str | None:
    """Return a caveat for a run that is marked as passed but records no check, or else None."""
    if not isinstance(run, BenchmarkRun) or run.correctness or run.status != "passed":
        return None
    if run.source_native:
        return "Marked passed by the source; the correctness policy was not published."
    return "Marked passed by its author; no check of the output is recorded."


def measurements_of(run: Run) -> tuple[Measurement, ...]:
    """Return all of a run's measurements, beginning with the statistics of its timing."""
    rows: list[tuple[str, str, str, float]] = []
    if isinstance(run, BenchmarkRun) and run.timing:
        latency = msgspec.structs.asdict(run.timing.latency_ns)
        rows += [("latency", name, "ns", ns) for name, ns in latency.items() if isinstance(ns, int)]
    rows += [(m.metric, m.statistic, m.unit, plain_number(m.value)) for m in run.measurements or ()]
    return tuple(Measurement(metric=m, statistic=s, unit=u, value=v) for m, s, u, v in rows)


def source_metrics(run: Run) -> str | None:
    """Return the metrics that a run's source reported, in one line.

    Those that KernelIndex knows are worded as it words them.
    """
    metrics = dict((run.source_native and run.source_native.metrics) or {})
    numbers = {name: float(v) for name, v in metrics.items() if not isinstance(v, str)}
    parts = []

    def take(*names: str) -> list[float]:
        """Remove these metrics and return their values, but only if all are there as numbers."""
        if not all(name in numbers for name in names):
            return []
        for name in names:
            del metrics[name]
        return [numbers[name] for name in names]

    # A harness that did not time the reference writes zeros.
    if numbers.get("reference_latency_ms") == 0 == numbers.get("speedup_factor"):
        take("reference_latency_ms", "speedup_factor")
        numbers = {name: value for name, value in numbers.items() if name in metrics}
    parts += [f"SOL {score:.4f}" for score in take("sol_score")]
    parts += [f"{each:.2f}× reference" for each in take("avg_speedup") or take("speedup_factor")]
    if cases := take("fast_1_count", "fast_1_total"):
        parts.append(f"{'/'.join(map(format_number, cases))} cases faster")
    if isinstance(run, BenchmarkRun) and run.timing:
        take("latency_ms")
    parts += [f"reference {format_value(each, 'ms')}" for each in take("reference_latency_ms")]
    parts += [f"{name} {value_text(value)}" for name, value in metrics.items()]
    return " · ".join(parts) or None
