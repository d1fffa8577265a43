"""One group as a seal has it, and which groups a stretch of a log can have changed."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ..manifests.benchmarks import BenchmarkRun
from ..policy.groups import primary_measurement
from ..policy.ranks import benchmark_tiers
from ..policy.seals import run_leaf
from ..policy.standing import standing_of, unit_direction
from ..policy.statements import CORRECTIONS, Cancellation
from ..query.roster import Roster
from ..query.snapshot import Snapshot
from ..storage.holdings import find_manifest
from ..storage.logs import ENTRY_KEY, LOG_ID
from ..storage.objects import digest_of_object
from ..storage.standings import any_run, cost_of
from ..tlog.entry import MANIFEST, STATEMENT, parse_entry
from ..tlog.tree import Tree


class SealedGroup(NamedTuple):
    """`rows` are a digest, a rank and a value each. `tree` has their leaves."""

    rows: list[tuple[bytes, int, float]]
    tree: Tree
    removed: int


def seal_group(view: Snapshot, group: bytes) -> SealedGroup | None:
    """None for a group that a seal leaves out: of serving runs, or with nothing to rank."""
    tables = view.tables
    sample = any_run(tables, group)
    primary = primary_measurement(sample) if isinstance(sample, BenchmarkRun) else None
    if not (direction := primary and unit_direction(primary.unit)):
        return None
    roster, rows = Roster(view, group), []
    for tier in benchmark_tiers(roster.contenders()):
        members = [(cost_of(each), digest_of_object(tables, each.ident)) for each in tier.members]
        rows += [(digest, tier.rank or 0, direction * cost) for cost, digest in sorted(members)]
    if not (rows or roster.removed):
        return None
    return SealedGroup(rows, Tree(b"".join(itertools.starmap(run_leaf, rows))), len(roster.removed))


def groups_touched(view: Snapshot, log: int, indexes: range) -> Iterator[bytes]:
    rows = view.tables.entries.scan(LOG_ID.pack(log), start=ENTRY_KEY.pack(log, indexes.start))
    for _, data in itertools.islice(rows, len(indexes)):
        entry = parse_entry(data)
        if entry is None or entry.type not in (MANIFEST, STATEMENT):
            continue
        run = entry.subject if entry.type == MANIFEST else _corrected_by(view, entry.subject)
        found = find_manifest(view.tables, run) if run else None
        if found and isinstance(found[1].spec, BenchmarkRun):
            yield standing_of(found[1].spec).group


def _corrected_by(view: Snapshot, statement: bytes) -> bytes | None:
    said = view.statement(statement)
    if said and isinstance(said.predicate, Cancellation):
        said = view.statement(said.subject)
    return said.subject if said and isinstance(said.predicate, CORRECTIONS) else None
