"""Notices about slips that are easy to make by hand, and that validation must let through."""

from collections.abc import Collection, Iterator

from ..canonical import format_digest
from ..manifests.kinds import RUN_KINDS, links
from ..manifests.labels import parse_label
from ..manifests.manifest import load_object
from ..phrases import some
from ..policy.groups import FindSpec
from ..policy.standing import doubts_about
from ..storage.indexer import Prepared

# Larger inputs come from programs, and may well be partial on purpose.
MOST_MANIFESTS = 100

_SHARED_BY_RUNS = ("BenchmarkProtocol", "ExecutionEnvironment", "WorkloadCase", "WorkloadSuite")


def advice_on(items: Collection[Prepared], find_held: FindSpec) -> Iterator[str]:
    specs = {format_digest(item.digest): load_object(item.digest, item.data).spec for item in items}
    names = {format_digest(item.digest): parse_label(item.label).metadata.name for item in items}
    runs = {digest: spec for digest, spec in specs.items() if isinstance(spec, RUN_KINDS)}
    named, incomplete = set(), []
    for digest, run in runs.items():
        yield from (f"{names[digest]}: {doubt}" for doubt in doubts_about(run))
        for link in links(run):
            named.add(link.digest)
            if not isinstance(specs.get(link.digest) or find_held(link.digest), link.kinds):
                incomplete.append(names[digest])
    if incomplete:
        yield f"runs that name manifests which are not held (`show` lists them): {some(incomplete)}"
    for digest, spec in specs.items():
        if runs and digest not in named and (kind := type(spec).__name__) in _SHARED_BY_RUNS:
            yield f"no run of this input names the {kind} {names[digest]}, whose digest is {digest}"
