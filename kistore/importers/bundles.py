"""Run bundles, and the items of a submission bundle."""

import functools
from typing import Any

import msgspec

from ..canonical import format_digest
from ..errors import InputError
from ..manifests.benchmarks import BenchmarkProtocol, BenchmarkRun, ExecutionEnvironment
from ..manifests.fields import Strict
from ..manifests.kinds import WORKLOAD_KINDS
from ..manifests.labels import Project
from ..manifests.manifest import Labelled
from ..manifests.software import ImplementationRevision, SoftwareProject
from ..manifests.validation import check_keys, validate
from ..manifests.workloads import OperationSpec
from .items import members, plain, read_manifest, with_facts

RUN_BUNDLE_FIELDS = ("run", "protocol", "environment")

_SECTION_KINDS: dict[str, tuple[type[Strict], ...]] = {
    "projects": (SoftwareProject,),
    "operations": (OperationSpec,),
    "workloads": WORKLOAD_KINDS,
}


def read_run_bundle(node: Any) -> list[Labelled]:
    """The run, then its protocol and its environment."""
    bundle = members(node, "a run bundle")
    check_keys(bundle, RUN_BUNDLE_FIELDS, RUN_BUNDLE_FIELDS)
    run = read_manifest(bundle["run"], "run", kinds=(BenchmarkRun,))
    spec = run.manifest.spec
    assert isinstance(spec, BenchmarkRun)
    return [
        run,
        _companion(bundle["protocol"], "protocol", BenchmarkProtocol, spec.protocol_digest),
        _companion(
            bundle["environment"], "environment", ExecutionEnvironment, spec.environment_digest
        ),
    ]


def _companion(node: Any, role: str, kind: type[Strict], named: str) -> Labelled:
    if isinstance(node, msgspec.Raw) and len(node) < 16384:
        found = _repeated_companion(bytes(node), role, kind)
    else:
        found = read_manifest(node, role, kinds=(kind,))
    if (actual := format_digest(found.manifest.digest)) != named:
        raise InputError(
            f"the run names {named}, but the bundle's {role} has the digest {actual}",
            hint=f"the {role} was changed after the run was made, or belongs to another run",
            path=("run", "spec", f"{role}Digest"),
        )
    return found


@functools.lru_cache(maxsize=256)
def _repeated_companion(text: bytes, role: str, kind: type[Strict]) -> Labelled:
    """Thousands of bundles carry the same few protocols and environments."""
    return read_manifest(msgspec.Raw(text), role, kinds=(kind,))


def read_submission_item(section: str, node: Any) -> list[Labelled]:
    if section == "runs":
        return read_run_bundle(node)
    if section != "implementations":
        return [read_manifest(node, kinds=_SECTION_KINDS[section])]
    item = members(node)
    fields = ("projectSlug", "manifest")
    check_keys(item, fields, fields)
    try:
        slug = validate(plain(item["projectSlug"]), str)
    except InputError as error:
        raise error.under("projectSlug") from None
    found = read_manifest(item["manifest"], "manifest", kinds=(ImplementationRevision,))
    return [with_facts(found, project=Project(slug))]
