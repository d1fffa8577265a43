"""The names that surround a run: what ran, on what, and where. None where it is not held."""

from typing import NamedTuple

from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import Strict
from ..manifests.kinds import Run, links
from ..manifests.tasks import Task
from ..policy.groups import hardware_of
from .snapshot import Held, Snapshot


def linked(view: Snapshot, spec: Strict | None, role: str) -> Held | None:
    """The manifest that `spec` refers to in this role, if one of the right kind is held."""
    for link in links(spec) if spec is not None else ():
        if link.role == role:
            held = view.find(link.digest)
            return held if held and isinstance(held.manifest.spec, link.kinds) else None
    return None


def with_references(view: Snapshot, held: Held) -> list[Held]:
    """A manifest, and all that are held of those that it leads to."""
    found, seen = [held], {held.number}
    for each in found:
        for link in links(each.manifest.spec):
            target = view.find(link.digest)
            if (
                target
                and target.number not in seen
                and isinstance(target.manifest.spec, link.kinds)
            ):
                seen.add(target.number)
                found.append(target)
    return found


def spec_of(held: Held | None) -> Strict | None:
    return held.manifest.spec if held else None


def title_of(held: Held | None) -> str | None:
    return held.label.title if held else None


def contestant(view: Snapshot, run: Run) -> Held | None:
    """What a run measures: an implementation, or for serving a configuration."""
    return linked(view, run, "implementation" if isinstance(run, BenchmarkRun) else "configuration")


def subject(view: Snapshot, run: Run) -> Held | None:
    """What a run computes: its workload's operation, or for serving the model."""
    if isinstance(run, BenchmarkRun):
        return linked(view, spec_of(linked(view, run, "workload")), "operation")
    return linked(view, run, "model")


class Setting(NamedTuple):
    """What all runs of a group share."""

    operation: str | None
    workload: str | None
    hardware: str | None
    protocol: str | None


def setting_of(view: Snapshot, run: Run) -> Setting:
    if isinstance(run, BenchmarkRun):
        protocol = title_of(linked(view, run, "protocol"))
    else:
        protocol = f"{run.harness.name} {run.harness.version}"
    workload, hardware = title_of(linked(view, run, "workload")), hardware_of(run, view.find_spec)
    task = spec_of(linked(view, run, "workload"))
    operation = task.name if isinstance(task, Task) else title_of(subject(view, run))
    return Setting(operation, workload, hardware, protocol)
