"""The subjects of statements: runs that are named, or selected by what they refer to."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..canonical import format_digest
from ..errors import RefError
from ..manifests.benchmarks import BenchmarkProtocol, ExecutionEnvironment
from ..manifests.fields import Strict
from ..manifests.kinds import RUN_KINDS, WORKLOAD_KINDS, links
from ..manifests.serving import ServingConfiguration, ServingWorkload
from ..manifests.software import ImplementationRevision
from ..policy.statements import Predicate
from ..storage.objects import read_object
from ..storage.tables import NUMBER
from . import refs
from .snapshot import Held, Snapshot

_KINDS: dict[str, tuple[type[Strict], ...]] = {
    "implementation": (ImplementationRevision, ServingConfiguration),
    "workload": (*WORKLOAD_KINDS, ServingWorkload),
    "protocol": (BenchmarkProtocol,),
    "environment": (ExecutionEnvironment,),
}


class Selection(NamedTuple):
    """Each is a REF. A run must match all that are given."""

    implementation: str | None = None
    workload: str | None = None
    protocol: str | None = None
    environment: str | None = None
    group: str | None = None

    def is_empty(self) -> bool:
        return all(ref is None for ref in self)


class Request(NamedTuple):
    """One statement of type `kind` per subject. `other` is a REF to the second run, if any."""

    kind: type[Predicate]
    refs: Sequence[str]
    fields: Mapping[str, object]
    other: str | None = None
    selection: Selection = Selection()
    dry_run: bool = False


def select_runs(view: Snapshot, selection: Selection) -> Iterator[Held]:
    """Reads every run, or every run of the group: no index leads from a reference to its runs."""
    wanted = {
        role: format_digest(_digest(view, ref, role))
        for role in _KINDS
        if (ref := getattr(selection, role)) is not None
    }
    group = b"" if selection.group is None else refs.resolve_group(view, selection.group)
    needles = [digest.encode() for digest in wanted.values()]
    for key, _ in view.tables.standings.scan(group):
        (number,) = NUMBER.unpack(key[-8:])
        if all(map(read_object(view.tables, number)[1].__contains__, needles)):
            held = view.held(number)
            named = {link.role: link.digest for link in links(held.manifest.spec)}
            named["implementation"] = named.get("implementation") or named["configuration"]
            if wanted.items() <= named.items():
                yield held


def _digest(view: Snapshot, ref: str, role: str) -> bytes:
    """A whole digest will do for a manifest that is not held."""
    try:
        return refs.resolve_kind(view, ref, _KINDS[role], f"the {role} of a run").manifest.digest
    except RefError:
        digest = refs.whole_digest(ref)
        if digest is None or view.find(format_digest(digest)):
            raise
        return digest


def resolve_run(view: Snapshot, ref: str) -> Held:
    return refs.resolve_kind(view, ref, RUN_KINDS, "a run")
