"""The subjects of statements: runs that are named, or selected by what they refer to."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..canonical import format_digest, parse_digest
from ..errors import RefError
from ..manifests.benchmarks import BenchmarkProtocol, ExecutionEnvironment
from ..manifests.fields import Strict
from ..manifests.kinds import IMPLEMENTATION_KINDS, RUN_KINDS, TASK_KINDS, links
from ..manifests.serving import ServingConfiguration, ServingWorkload
from ..policy.statements import Predicate
from ..storage.standings import groups_naming, members
from ..storage.terms import referrers
from . import refs
from .snapshot import Held, Snapshot

_KINDS: dict[str, tuple[type[Strict], ...]] = {
    "implementation": (*IMPLEMENTATION_KINDS, ServingConfiguration),
    "workload": (*TASK_KINDS, ServingWorkload),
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
    wanted = {
        role: _digest(view, ref, role)
        for role in _KINDS
        if (ref := getattr(selection, role)) is not None
    }
    groups = [
        set(groups_naming(view.tables, d)) for r, d in wanted.items() if r != "implementation"
    ]
    if selection.group is not None:
        groups.append({refs.resolve_group(view, selection.group)})
    if groups:
        numbers = (n for group in set.intersection(*groups) for n in members(view.tables, group))
    else:
        numbers = (n for n in referrers(view.tables, format_digest(wanted["implementation"])))
    for held in map(view.held, numbers):
        named = {link.role: parse_digest(link.digest) for link in links(held.manifest.spec)}
        named.setdefault("implementation", named.get("configuration", b""))
        if isinstance(held.manifest.spec, RUN_KINDS) and wanted.items() <= named.items():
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
