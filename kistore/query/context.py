"""The manifests around a run: what ran, on what, and where. Each is None where it is not held."""

import itertools
from typing import Any, NamedTuple

from ..canonical import format_digest, plain_number
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import Strict
from ..manifests.kinds import Run, links, reachable
from ..manifests.labels import Page
from ..manifests.serving import ServingConfiguration, ServingStackRevision
from ..manifests.software import Candidate, ImplementationRevision, Task
from ..policy.groups import hardware_of, standing_of
from .snapshot import Snapshot, StoredManifest

_RUNS_ASKED_FOR_A_PAGE = 8


class GroupNames(NamedTuple):
    """The names to show for what all runs of a group share. Each is None if it is unknown."""

    operation: str | None
    workload: str | None
    hardware: str | None
    protocol: str | None


def linked(view: Snapshot, spec: Strict | None, role: str) -> StoredManifest | None:
    """Return the manifest that `spec` refers to in this role, if one of the right kind is held."""
    for link in links(spec) if spec is not None else ():
        if link.role == role:
            held = view.find(link.digest)
            return held if held and isinstance(held.manifest.spec, link.kinds) else None
    return None


def with_references(view: Snapshot, held: StoredManifest) -> list[StoredManifest]:
    """Return a manifest, followed by all held manifests that its references lead to."""
    start = format_digest(held.manifest.digest)
    # The manifest itself bypasses the view's cache. A listing passes many runs, which would
    # otherwise push out the manifests that they share.
    _, *others = reachable(start, lambda d: held.manifest.spec if d == start else view.find_spec(d))
    return [held, *filter(None, map(view.find, others))]


def spec_of(held: StoredManifest | None) -> Strict | None:
    """Return a manifest's spec, or None for None."""
    return held.manifest.spec if held else None


def title_of(held: StoredManifest | None) -> str | None:
    """Return the name to show for a manifest, or None for None."""
    return held.label.title if held else None


def contestant(view: Snapshot, run: Run) -> StoredManifest | None:
    """Return what a run measures, if it is held: its implementation or serving configuration."""
    return linked(view, run, "implementation" if isinstance(run, BenchmarkRun) else "configuration")


def revision_of(view: Snapshot, software: Strict | None) -> str | None:
    """Return the version, or else the commit, of an implementation or a configuration's stack."""
    if isinstance(software, ServingConfiguration):
        software = spec_of(linked(view, software, "stack"))
    match software:
        case Candidate():
            return software.revision or software.commit or None
        case ImplementationRevision(project_revision=revision):
            return revision.version or revision.commit or None
        case ServingStackRevision():
            return software.revision.version or software.revision.commit or None
    return None


def parameters_of(workload: Strict | None) -> dict[str, Any]:
    """Return a task's parameters or a workload's axes, with whole numbers as integers."""
    given = getattr(workload, "axes", None) or getattr(workload, "parameters", None) or {}
    return {k: plain_number(v) if isinstance(v, float) else v for k, v in given.items()}


def operation_or_model(view: Snapshot, run: Run) -> StoredManifest | None:
    """Return what a run computes, if it is held: its workload's operation, or the served model."""
    if isinstance(run, BenchmarkRun):
        return linked(view, spec_of(linked(view, run, "workload")), "operation")
    return linked(view, run, "model")


def group_names_of(view: Snapshot, run: Run) -> GroupNames:
    """Return the names of a run's operation, workload, hardware and protocol.

    Where the manifests are not held, a saved page of one of the group's runs may give the names.
    """
    if isinstance(run, BenchmarkRun):
        protocol = title_of(linked(view, run, "protocol"))
    else:
        protocol = f"{run.harness.name} {run.harness.version}"
    workload = title_of(linked(view, run, "workload"))
    hardware = hardware_of(run, view.find_spec)
    task = spec_of(linked(view, run, "workload"))
    operation = task.name if isinstance(task, Task) else title_of(operation_or_model(view, run))
    if not (operation and workload):
        page = _saved_page(view, standing_of(run).group)
        operation, workload = operation or page.operation, workload or page.workload
    return GroupNames(operation, workload, hardware, protocol)


def _saved_page(view: Snapshot, group: bytes) -> Page:
    """Return what a saved page said of one of a group's first runs, or an empty page."""
    numbers = itertools.islice(view.members(group), _RUNS_ASKED_FOR_A_PAGE)
    return next(filter(None, (view.held(number).label.page for number in numbers)), Page())
