"""The manifests of one measurement, for `record` and for the importers of result files."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ..canonical import format_digest
from ..manifests.drafts import checked, clipped, manifest, name_for, present
from ..manifests.manifest import Labelled
from ..policy.facets import value_text
from .measured import Measured, reference_to, run_fields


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
