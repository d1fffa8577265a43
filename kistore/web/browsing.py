"""Queries that only the pages need. Each reads about as much as one page shows."""

import functools
import heapq
import itertools
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..canonical import format_digest
from ..manifests.fields import instant_order
from ..manifests.kinds import RUN_KINDS, Run
from ..manifests.serving import ModelRevision
from ..manifests.software import Task
from ..manifests.workloads import OperationSpec
from ..policy.groups import standing_of
from ..query.context import linked, operation_or_model
from ..query.memo import remembered
from ..query.proposals import users_of
from ..query.ranking import Ranking
from ..query.snapshot import Snapshot, StoredManifest
from ..results import Run as Row
from ..storage import manifests
from ..storage.manifests import read_manifest
from ..storage.standings import contenders
from ..storage.tables import NUMBER
from .visits import ROWS, ListPage, page_of

OPERATION_KINDS = (OperationSpec, ModelRevision, Task)

_MANIFESTS_PER_NAME = 8
_RECENT = 200


class Operation(NamedTuple):
    """What runs compute, which has a page: an operation, a model, or all tasks of one name."""

    held: StoredManifest

    @property
    def digest(self) -> str:
        return format_digest(self.held.manifest.digest)

    @property
    def key(self) -> str:
        """What `Placed.operation` is for the operation's groups."""
        spec = self.held.manifest.spec
        return f"task {spec.name}" if isinstance(spec, Task) else self.digest

    @property
    def title(self) -> str:
        spec = self.held.manifest.spec
        return spec.name if isinstance(spec, Task) else self.held.label.title

    @property
    def family(self) -> str:
        spec = self.held.manifest.spec
        if isinstance(spec, OperationSpec):
            return spec.family
        return "task" if isinstance(spec, Task) else "model serving"


def as_operation(view: Snapshot, held: StoredManifest) -> Operation:
    """Return the `Operation` for a manifest. The first task of a name stands for them all."""
    spec = held.manifest.spec
    return Operation(next(_tasks(view, spec.name), held) if isinstance(spec, Task) else held)


def operation_of(view: Snapshot, run: Run) -> Operation | None:
    """Return what a run computes, or None if the store lacks the manifests that say so."""
    workload = linked(view, run, "workload")
    held = (
        workload
        if workload and isinstance(workload.manifest.spec, Task)
        else operation_or_model(view, run)
    )
    return as_operation(view, held) if held else None


def _tasks(view: Snapshot, name: str) -> Iterator[StoredManifest]:
    for held in view.held_among(manifests.with_value(view.tables, "op", name.lower())):
        spec = held.manifest.spec
        if isinstance(spec, Task) and spec.name == name:
            yield held


def operations(view: Snapshot) -> Iterator[Operation]:
    """Yield the operations that have results, in order of name.

    A name may be that of thousands of tasks, so only its first few manifests are read. Any
    operation that this misses is still linked from its groups.
    """
    facets = (
        zip(manifests.values_of(view.tables, facet), itertools.repeat(facet))
        for facet in ("op", "model")
    )
    for name, facet in heapq.merge(*facets):
        numbers = itertools.islice(
            manifests.with_value(view.tables, facet, name), _MANIFESTS_PER_NAME
        )
        listed = (each for each in view.held_among(numbers) if _listed_as(each) == (name, facet))
        distinct = {each.digest: each for each in (as_operation(view, held) for held in listed)}
        yield from (each for each in distinct.values() if any(group_ids(view, each)))


def _listed_as(held: StoredManifest) -> tuple[str, str]:
    """Return the one name and facet under which an operation is listed.

    The index also has it under its title and its aliases.
    """
    spec = held.manifest.spec
    name = spec.name if isinstance(spec, Task) else held.label.metadata.name
    return name.lower(), "model" if isinstance(spec, ModelRevision) else "op"


def group_ids(view: Snapshot, operation: Operation) -> Iterator[bytes]:
    """Return the ids of an operation's groups, in no particular order."""
    spec = operation.held.manifest.spec
    if isinstance(spec, Task):
        tasks = _tasks(view, spec.name)
        return (group for task in tasks for group in view.groups_naming(task.manifest.digest))
    return (each for each in users_of(view, operation.held.number) if isinstance(each, bytes))


def ranking_page(
    view: Snapshot, ranking: Ranking, number: int, size: int = ROWS
) -> tuple[ListPage[Row], set[int]]:
    """Return a page of a group's runs and failures, and the ranks that several runs share."""
    start = (number - 1) * size
    skipped, ranked = _ranked_from(ranking, start, size)
    rows = list(itertools.islice(ranked, start - skipped + size + 1))
    shared = {
        rank for rank, count in Counter(row.rank for row in rows).items() if rank and count > 1
    }
    failures = Ranking(view, ranking.failure_group).counts.runs if ranking.failure_group else 0
    total = ranking.counts.runs + failures
    everything = itertools.chain(rows, ranking.unranked(), ranking.failures())
    return page_of(everything, number, size, skipped=skipped, total=total), shared


def _ranked_from(ranking: Ranking, start: int, size: int) -> tuple[int, Iterator[Row]]:
    """Return how many runs rank better than the one at `start`, and a page's rows from there on.

    The better ranks are skipped in the index, without reading their runs.
    """
    if not start:
        return 0, ranking.ranked(by_value=True)
    skipped = 0
    wanted: set[int] = set()
    for tier in ranking.tiers():
        if not wanted and skipped + len(tier.members) <= start:
            skipped += len(tier.members)
            continue
        wanted.update(each.ident for each in tier.members)
        if skipped + len(wanted) > start + size:
            break
    return skipped, ranking.ranked(wanted.__contains__, len(wanted), by_value=True)


def recent_leaders(view: Snapshot, most: int) -> list[Row]:
    """Return the recent runs that have the best value of their group, newest first."""
    runs = ((number, standing_of(run).group) for number, run in _newest_runs(view))
    leaders = (
        Ranking(view, group).row_of(view.held(number))
        for number, group in runs
        if number == remembered(view, "best", group, functools.partial(_best, view, group))
    )
    return list(itertools.islice(leaders, most))


def _newest_runs(view: Snapshot) -> list[tuple[int, Run]]:
    """Return some recent runs with their object numbers, newest first.

    They are taken from the latest days of observation, which suits a store after an import, and
    from the last to arrive, which suits a busy day.
    """
    # A run that is dated in the future would stay on top.
    tomorrow = time.strftime("%Y-%m-%d", time.gmtime(time.time() + 86400))
    by_day = manifests.up_to_value(view.tables, "day", tomorrow)
    last = int.from_bytes(view.tables.holdings.last_key()[: NUMBER.size])
    arrived = filter(view.is_manifest, range(last + 1)[-_RECENT:])
    numbers = sorted({*view.counted(itertools.islice(by_day, _RECENT)), *arrived}, reverse=True)
    specs = ((number, read_manifest(view.tables, number).spec) for number in numbers)
    runs = [(n, s) for n, s in specs if isinstance(s, RUN_KINDS) and s.observed_at[:10] <= tomorrow]
    return sorted(runs, key=lambda each: instant_order(each[1].observed_at), reverse=True)


def _best(view: Snapshot, group: bytes) -> int | None:
    """Return the number of the run with a group's best value, if it has one objective."""
    best = next(contenders(view.tables, group), None)
    if best is None or len(best.costs) > 1:
        return None
    # The index also lists the runs that do not count, or that the policy keeps from ranking.
    if view.covers or view.policy.settings.reruns_apart or view.tables.corrected.has_prefix(group):
        leader = Ranking(view, group).leader()
        held = view.find(leader.digest) if leader else None
        return held.number if held else None
    return best.ident


def is_run(view: Snapshot, digest: str | None) -> bool:
    """Whether the digest is that of a held run, which has a page.

    A statement may name a run that the store lacks.
    """
    return bool(digest and isinstance(view.find_spec(digest), RUN_KINDS))
