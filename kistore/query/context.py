"""The manifests around a run: what ran, on what, and where. Each is None where it is not held."""

from typing import NamedTuple

from ..canonical import format_digest
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import Strict
from ..manifests.kinds import Run, links, reachable
from ..manifests.software import Task
from ..policy.groups import hardware_of
from .snapshot import Snapshot, StoredManifest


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


def operation_or_model(view: Snapshot, run: Run) -> StoredManifest | None:
    """Return what a run computes, if it is held: its workload's operation, or the served model."""
    if isinstance(run, BenchmarkRun):
        return linked(view, spec_of(linked(view, run, "workload")), "operation")
    return linked(view, run, "model")


def group_names_of(view: Snapshot, run: Run) -> GroupNames:
    """Return the names of a run's operation, workload, hardware and protocol."""
    if isinstance(run, BenchmarkRun):
        protocol = title_of(linked(view, run, "protocol"))
    else:
        protocol = f"{run.harness.name} {run.harness.version}"
    workload = title_of(linked(view, run, "workload"))
    hardware = hardware_of(run, view.find_spec)
    task = spec_of(linked(view, run, "workload"))
    operation = task.name if isinstance(task, Task) else title_of(operation_or_model(view, run))
    return GroupNames(operation, workload, hardware, protocol)
