"""One group as a seal has it: rows from the index, checked against what the logs say."""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import DamagedStoreError
from ..manifests.benchmarks import BenchmarkRun
from ..policy.corrections import NothingLogged, corrections_of
from ..policy.groups import primary_measurement
from ..policy.ranks import Contender, benchmark_tiers
from ..policy.seals import Basis, run_leaf
from ..policy.standing import unit_direction
from ..policy.statements import Predicate, Statement, load_statement
from ..policy.trust import MAINTAINER, Policy, TrustedKey
from ..query.snapshot import Snapshot
from ..storage.holdings import HOLDING_KEY, read_manifest
from ..storage.objects import read_by_digest, read_object
from ..storage.standings import contenders, cost_of
from ..storage.tables import NUMBER, Tables
from ..tlog.note import VerifierKey
from ..tlog.tree import Tree
from .inventory import CHECKSUM_MODULUS, REINDEX, Inventory, run_checksum


class SealedGroup(NamedTuple):
    """`rows` are a digest, a rank and a value each. `tree` has their leaves."""

    rows: list[tuple[bytes, int, float]]
    tree: Tree
    removed: int


@dataclass
class _Corrections(NothingLogged):
    """Answers the rules of corrections from an inventory, and from holdings that were checked."""

    tables: Tables
    inventory: Inventory
    held_by: dict[bytes, list[VerifierKey]]

    def statements(self, kind: type[Predicate], subject: bytes) -> Sequence[Statement]:
        digests = set(self.inventory.corrections.get(subject, ()))
        said = (load_statement(each, read_by_digest(self.tables, each)[1]) for each in digests)
        return sorted((each for each in said if type(each.predicate) is kind), key=Statement.order)

    def holders(self, manifest: bytes) -> Sequence[VerifierKey]:
        return self.held_by[manifest]


class GroupSealer:
    """Computes groups in one basis, which `inventory` must describe."""

    def __init__(self, view: Snapshot, basis: Basis, inventory: Inventory) -> None:
        self._tables, self._inventory = view.tables, inventory
        self._policy = Policy(
            {key: TrustedKey(key, (MAINTAINER,), "") for key in basis.maintainers}
        )
        self._logs = {
            ident: (log.key, str(log.key).encode(), basis.size_of(log.key) or 0)
            for ident, log in view.logs.items()
        }

    def seal(self, group: bytes, checksum: int) -> SealedGroup | None:
        """Return a group's standings, or None if it has no run that ranks or was removed.

        Raises unless the index has exactly the runs that gave `checksum`.
        """
        if not checksum:
            return None
        runs, held_by = self._checked_runs(group, checksum)
        record = _Corrections(self._policy, self._tables, self._inventory, held_by)
        removed = {run for run in held_by if corrections_of(record, run)}
        digests = {row.ident: run for run, row in runs.items()}
        ranked = sorted(
            (row for run, row in runs.items() if run not in removed),
            key=operator.attrgetter("costs"),
        )
        direction, rows = self._direction(next(iter(digests))), []
        for tier in benchmark_tiers(ranked):
            members = sorted((cost_of(each), digests[each.ident]) for each in tier.members)
            rows += [(run, tier.rank or 0, direction * cost) for cost, run in members]
        return SealedGroup(rows, Tree(b"".join(itertools.starmap(run_leaf, rows))), len(removed))

    def _checked_runs(
        self, group: bytes, checksum: int
    ) -> tuple[dict[bytes, Contender], dict[bytes, list[VerifierKey]]]:
        """Return the group's runs by digest, and the logs that hold each corrected one."""
        runs, held_by, total, count = {}, {}, 0, 0
        for row in contenders(self._tables, group):
            if not (logs := self._logs_holding(row.ident)):
                continue
            run, cost = read_object(self._tables, row.ident)[0], cost_of(row)
            runs[run], count = row, count + 1
            total += sum(run_checksum(name, run, cost, row.interval) for _, name in logs)
            if run in self._inventory.corrections:
                held_by[run] = [key for key, _ in logs]
        # A run that was stored twice would add up, and take two places.
        if total % CHECKSUM_MODULUS != checksum or count != len(runs):
            reason = f"the indexes differ from the logs about the runs of group {group.hex()}"
            raise DamagedStoreError(reason, hint=REINDEX)
        return runs, held_by

    def _logs_holding(self, number: int) -> list[tuple[VerifierKey, bytes]]:
        """Return the log, and the text of its key, of each entry of a manifest in the basis."""
        found = []
        for row, _ in self._tables.holdings.scan(NUMBER.pack(number)):
            _, ident, index = HOLDING_KEY.unpack(row)
            if (log := self._logs.get(ident)) and index < log[2]:
                found.append(log[:2])
        return found

    def _direction(self, number: int) -> int:
        run = read_manifest(self._tables, number).spec
        assert isinstance(run, BenchmarkRun)
        primary = primary_measurement(run)
        direction = primary and unit_direction(primary.unit)
        assert direction
        return direction
