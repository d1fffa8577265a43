"""Computes one group's standings as a seal commits to them.

The indexes say where to look. Each answer of theirs is checked against the inventory.
"""

import operator
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ..caching import RecentValues
from ..canonical import format_digest, parse_digest
from ..errors import DamagedStoreError
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import Strict
from ..manifests.kinds import IMPLEMENTATION_KINDS, TASK_KINDS
from ..policy import RULES_1
from ..policy.corrections import corrections_of
from ..policy.groups import primary_measurement, standing_of, unit_direction
from ..policy.levels import evidence_level
from ..policy.ranks import Contender, benchmark_tiers, without_intervals
from ..policy.reruns import reruns_set_apart
from ..policy.seals import Basis, Credit, SealedGroup, SealedRun, run_leaf
from ..policy.statements import Predicate, Statement, load_statement
from ..query.snapshot import Snapshot
from ..storage.manifests import HOLDING_KEY, read_manifest, referrers
from ..storage.objects import read_by_digest, read_object
from ..storage.standings import contenders, cost_of, groups_naming
from ..storage.tables import NUMBER
from ..tlog.merkle import Tree
from ..tlog.note import VerifierKey
from .inventory import REINDEX, Inventory, entry_checksum, references_of, run_checksum

_CACHED_REFERENCES = 32768


class GroupStandings(NamedTuple):
    """A sealed group's own leaf, its ranked runs in order, and the tree of their leaves."""

    group: SealedGroup
    runs: list[SealedRun]
    tree: Tree


class _LoggedEntry(NamedTuple):
    """An entry of a manifest. Of several, the one that sorts first gives the label."""

    place_of_log: int
    negated_index: int
    credit: Credit
    key_text: bytes


class _CheckedRun(NamedTuple):
    """An eligible run of the group that is being sealed, with each of its entries."""

    row: Contender
    entries: list[_LoggedEntry]


class Credits:
    """Reads the entries that a basis has of a manifest, to tell whose label is shown.

    `shared` has the manifests seen so far that several logs hold.
    """

    def __init__(self, view: Snapshot, basis: Basis) -> None:
        self._tables = view.tables
        self._policy = basis.policy.as_policy()
        self.shared: set[bytes] = set()
        places = {key: place for place, key in enumerate(basis.policy.logs)}
        self._logs = {
            ident: (places[log.key], log.key, str(log.key).encode(), basis.counted_size(log.key))
            for ident, log in view.logs.items()
            if log.key in basis.logs
        }

    def entries_of(self, number: int) -> list[_LoggedEntry]:
        """Return the entries that the index lists for a manifest. The caller must check them."""
        found = []
        for row, value in self._tables.holdings.scan(NUMBER.pack(number)):
            _, ident, index = HOLDING_KEY.unpack(row)
            if (log := self._logs.get(ident)) and index < log[3]:
                label = read_object(self._tables, int.from_bytes(value))[0]
                found.append(_LoggedEntry(log[0], -index, Credit(label, log[1]), log[2]))
        return found

    def checked(self, manifest: bytes, checksum: int) -> Credit | None:
        """Return the credit of a manifest that is no run, given the checksum of its entries."""
        if not checksum:
            return None
        entries = self.entries_of(read_by_digest(self._tables, manifest)[0])
        parts = (entry_checksum(e.key_text, -e.negated_index, e.credit.label) for e in entries)
        if sum(parts) != checksum:
            reason = f"the index of holdings differs from the logs about {format_digest(manifest)}"
            raise DamagedStoreError(reason, hint=REINDEX)
        self.other_logs(manifest, entries)
        return min(entries).credit

    def other_logs(self, manifest: bytes, entries: list[_LoggedEntry]) -> tuple[VerifierKey, ...]:
        """Return the logs outside the credited one's chain that hold a manifest, and note any."""
        if len(entries) == 1:
            return ()
        first, *rest = dict.fromkeys(each.credit.log for each in sorted(entries))
        others = [key for key in rest if not self._policy.is_same_party(first, key)]
        if others:
            self.shared.add(manifest)
        return tuple(others)


class GroupSealer:
    """Computes the standings of groups in one basis, which `inventory` must describe.

    It is also the `LogView` that the rules consult, in which the only runs are the group's own.
    `uses` counts the entries of the runs seen so far that name each of the `watched` manifests.
    """

    def __init__(
        self, view: Snapshot, basis: Basis, inventory: Inventory, watched: Collection[bytes] = ()
    ) -> None:
        self._tables, self._inventory, self._watched = view.tables, inventory, watched
        self._is_rules_1 = basis.rules == RULES_1
        self.credits = Credits(view, basis)
        self._references: RecentValues[str, tuple[Strict | None, Credit | None]] = RecentValues(
            _CACHED_REFERENCES
        )
        self._runs: dict[bytes, _CheckedRun] = {}
        self.policy = basis.policy.as_policy()
        self.uses = Counter[bytes]()

    def seal(self, group: bytes, checksum: int) -> GroupStandings | None:
        """Return a group's standings, or None if it has no run that is eligible in itself.

        Raises unless the index has exactly the runs that gave `checksum`.
        """
        if not checksum:
            return None
        self._runs = runs = self._checked_runs(group, checksum)
        if self._watched:
            self._count_uses()
        discussed = [run for run in runs if run in self._inventory.statements]
        removed = {run for run in discussed if corrections_of(self, run)}
        reruns = reruns_set_apart(self, discussed) - removed
        digests = {each.row.ident: run for run, each in runs.items()}
        rows = (each.row for run, each in runs.items() if run not in removed and run not in reruns)
        ranked = sorted(rows, key=operator.attrgetter("costs"))
        sample = self._read_run(next(iter(digests)))
        direction = _direction(sample)
        sealed = []
        for tier in benchmark_tiers(
            without_intervals(ranked) if self.policy.settings.ties_off else ranked
        ):
            for cost, run in sorted((cost_of(each), digests[each.ident]) for each in tier.members):
                sealed.append(self._sealed_run(run, tier.rank or 0, direction * cost))
        tree = Tree(b"".join(map(run_leaf, sealed)))
        leaf = SealedGroup(group, tree.head(), len(removed))
        if not self._is_rules_1:
            workload = self._credit(sample.workload_digest, TASK_KINDS)
            leaf = leaf._replace(reruns=len(reruns), workload_credit=workload)
        return GroupStandings(leaf, sealed, tree)

    def statements(self, kind: type[Predicate], subject: bytes) -> Sequence[Statement]:
        found = {}
        for digest, log, index in self._inventory.statements.get(subject, ()):
            each = load_statement(digest, read_by_digest(self._tables, digest)[1])
            counts = self.policy.is_within_frontier(each.author, VerifierKey.parse(log), index)
            if counts and type(each.predicate) is kind:
                found[digest] = each
        return sorted(found.values(), key=Statement.order)

    def holders(self, manifest: bytes) -> Sequence[VerifierKey]:
        return [each.credit.log for each in self._runs[manifest].entries]

    def artifact_holders(self, artifact: bytes) -> Collection[VerifierKey]:
        return ()

    def find_spec(self, digest: str) -> Strict | None:
        if run := self._runs.get(parse_digest(digest)):
            return self._read_run(run.row.ident)
        return self._reference(digest)[0]

    def _checked_runs(self, group: bytes, checksum: int) -> dict[bytes, _CheckedRun]:
        """Return the group's runs that are eligible in themselves, by digest."""
        runs = {}
        total = count = 0
        for row in contenders(self._tables, group):
            if not (entries := self.credits.entries_of(row.ident)):
                continue
            run, cost = read_object(self._tables, row.ident)[0], cost_of(row)
            runs[run] = _CheckedRun(row, entries)
            count += 1
            for _, negated_index, credit, key in entries:
                total += run_checksum(key, -negated_index, credit.label, run, cost, row.interval)
        # A run that was stored twice could match the checksum, but would take two places.
        if total != checksum or count != len(runs):
            reason = f"the indexes differ from the logs about the runs of group {group.hex()}"
            raise DamagedStoreError(reason, hint=REINDEX)
        return runs

    def _count_uses(self) -> None:
        for row, entries in self._runs.values():
            for reference in references_of(self._read_run(row.ident)):
                if reference in self._watched:
                    self.uses[reference] += len(entries)

    def _sealed_run(self, digest: bytes, rank: int, value: float) -> SealedRun:
        if self._is_rules_1:
            return SealedRun(digest, rank, value)
        row, entries = self._runs[digest]
        run = self._read_run(row.ident)
        implementation = self._credit(run.implementation_digest, IMPLEMENTATION_KINDS)
        level = evidence_level(self, digest, run)
        others = self.credits.other_logs(digest, entries)
        return SealedRun(digest, rank, value, level, min(entries).credit, implementation, others)

    def _credit(self, digest: str, kinds: tuple[type[Strict], ...]) -> Credit | None:
        """Return the credit of a manifest that a run names, if one of the right kind is held."""
        spec, credit = self._reference(digest)
        return credit if isinstance(spec, kinds) else None

    def _reference(self, text: str) -> tuple[Strict | None, Credit | None]:
        """Return the spec and credit of a manifest that is no benchmark run, if it is held."""

        def read() -> tuple[Strict | None, Credit | None]:
            digest = parse_digest(text)
            credit = self.credits.checked(digest, self._inventory.manifests.get(digest, 0))
            if credit is None:
                return None, None
            return read_manifest(self._tables, read_by_digest(self._tables, digest)[0]).spec, credit

        return self._references.get(text, read)

    def _read_run(self, number: int) -> BenchmarkRun:
        run = read_manifest(self._tables, number).spec
        assert isinstance(run, BenchmarkRun)
        return run


def groups_using(view: Snapshot, manifest: bytes) -> Iterator[bytes]:
    """Yield the groups whose runs may name a manifest. `GroupSealer.uses` shows if that is all."""
    yield from groups_naming(view.tables, manifest)
    for number in referrers(view.tables, format_digest(manifest)):
        if isinstance(run := read_manifest(view.tables, number).spec, BenchmarkRun):
            yield standing_of(run).group


def _direction(run: BenchmarkRun) -> int:
    """Return the sign, 1 or -1, that turns this run's cost back into its value."""
    primary = primary_measurement(run)
    direction = primary and unit_direction(primary.unit)
    assert direction
    return direction
