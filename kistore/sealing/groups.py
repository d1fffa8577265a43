"""One group as a seal has it, and which groups a stretch of a log can have changed."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ..canonical import format_digest
from ..errors import DamagedStoreError
from ..manifests.benchmarks import BenchmarkRun
from ..policy.groups import primary_measurement
from ..policy.ranks import Contender, benchmark_tiers
from ..policy.seals import run_leaf
from ..policy.standing import Standing, standing_of, unit_direction
from ..policy.statements import CORRECTIONS, Cancellation
from ..query.roster import Roster
from ..query.snapshot import Snapshot
from ..storage.holdings import find_manifest, read_manifest
from ..storage.logs import ENTRY_KEY, LOG_ID
from ..storage.standings import any_run, cost_of
from ..storage.tables import Tables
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
        members = sorted(_checked(tables, group, each) for each in tier.members)
        rows += [(digest, tier.rank or 0, direction * cost) for cost, digest in members]
    if view.covers is None and len(rows) != roster.counts.eligible:
        raise DamagedStoreError(f"the index of standings is wrong about group {group.hex()}")
    if not (rows or roster.removed):
        return None
    return SealedGroup(rows, Tree(b"".join(itertools.starmap(run_leaf, rows))), len(roster.removed))


def _checked(tables: Tables, group: bytes, row: Contender) -> tuple[float, bytes]:
    """A row's cost and digest, by the run itself: a signature under damage could not be undone."""
    manifest = read_manifest(tables, row.ident)
    found = standing_of(manifest.spec) if isinstance(manifest.spec, BenchmarkRun) else None
    if not found or found != Standing(group, (), (cost_of(row),), row.interval):
        digest = format_digest(manifest.digest)
        raise DamagedStoreError(f"the index of standings is wrong about {digest}")
    return found.costs[0], manifest.digest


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
