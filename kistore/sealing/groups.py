"""Computes one group's standings as a seal commits to them.

The runs of a new group have just been read from the logs, and come from the spool. For any other,
the indexes say where to look, and each answer of theirs is checked against the inventory.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import msgspec

from ..caching import RecentValues
from ..canonical import format_digest, parse_digest
from ..errors import DamagedStoreError
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import Strict
from ..manifests.kinds import IMPLEMENTATION_KINDS, TASK_KINDS
from ..manifests.manifest import load_object
from ..policy import RULES_1
from ..policy.corrections import corrections_of
from ..policy.groups import (
    Interval,
    has_raw_evidence,
    primary_measurement,
    shared_inputs,
    standing_of,
    unit_direction,
)
from ..policy.levels import evidence_level
from ..policy.ranks import Contender, benchmark_blocks, without_intervals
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
from .inventory import REINDEX, Inventory, entry_checksum, run_checksum
from .spool import RunEntry

# A reference holds a whole spec, and a level only a word and a credit.
_CACHED_REFERENCES, _CACHED_LEVELS = 4096, 32768
# The spec and the credit of a manifest that runs name. Both are None if it is not held.
_Reference = tuple[Strict | None, Credit | None]


class GroupStandings(NamedTuple):
    """A sealed group's own leaf, its ranked runs in order, and the tree of their leaves."""

    group: SealedGroup
    runs: list[SealedRun]
    tree: Tree


class _LoggedEntry(msgspec.Struct, frozen=True, order=True, gc=False):
    """An entry of a manifest. Of several, the one that sorts first gives the label."""

    place_of_log: int
    negated_index: int
    credit: Credit
    key_text: bytes


class _CheckedRun(msgspec.Struct, frozen=True, order=True, gc=False):
    """An eligible run of the group that is being sealed. Runs sort as their leaves do."""

    cost: float
    digest: bytes
    interval: Interval | None
    implementation: str
    has_raw_evidence: bool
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
            ident: (places[log.key], log.key, str(log.key).encode())
            for ident, log in view.logs.items()
            if log.key in basis.logs
        }
        self._sizes = {ident: basis.counted_size(view.logs[ident].key) for ident in self._logs}

    def entry(self, log: int, index: int, label: bytes) -> _LoggedEntry:
        """Return an entry of one of the basis's logs, in the form that sorts by credit."""
        place, key, text = self._logs[log]
        return _LoggedEntry(place, -index, Credit(label, key), text)

    def entries_of(self, number: int) -> list[_LoggedEntry]:
        """Return the entries that the index lists for a manifest. The caller must check them."""
        found = []
        for row, value in self._tables.holdings.scan(NUMBER.pack(number)):
            _, log, index = HOLDING_KEY.unpack(row)
            if index < self._sizes.get(log, 0):
                label = read_object(self._tables, int.from_bytes(value))[0]
                found.append(self.entry(log, index, label))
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
        self._references = RecentValues[str, _Reference](_CACHED_REFERENCES)
        self._levels = RecentValues[object, tuple[str, Credit | None]](_CACHED_LEVELS)
        self._runs: dict[bytes, _CheckedRun] = {}
        self.policy = basis.policy.as_policy()
        self.uses = Counter[bytes]()

    def seal(
        self, group: bytes, checksum: int, spooled: list[RunEntry] | None = None
    ) -> GroupStandings | None:
        """Return a group's standings, or None if it has no run that is eligible in itself.

        Without its `spooled` entries, this raises unless the index has exactly the runs that gave
        `checksum`.
        """
        if not checksum:
            return None
        runs = self._spooled_runs(spooled) if spooled else self._indexed_runs(group, checksum)
        self._runs = runs
        removed = reruns = set[bytes]()
        if discussed := [run for run in runs if run in self._inventory.statements]:
            removed = {run for run in discussed if corrections_of(self, run)}
            reruns = reruns_set_apart(self, discussed) - removed
        sample = self._read_run(next(iter(runs)))
        if self._watched:
            self._count_uses(sample)
        ranked = [each for run, each in runs.items() if run not in removed and run not in reruns]
        sealed = list(self._sealed_runs(sorted(ranked), sample))
        tree = Tree(b"".join(map(run_leaf, sealed)))
        if self._is_rules_1:
            return GroupStandings(SealedGroup(group, tree.head(), len(removed)), sealed, tree)
        workload = self._credit(sample.workload_digest, TASK_KINDS)
        leaf = SealedGroup(group, tree.head(), len(removed), len(reruns), workload)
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
        if (run := parse_digest(digest)) in self._runs:
            return self._read_run(run)
        return self._reference(digest)[0]

    def _spooled_runs(self, spooled: list[RunEntry]) -> dict[bytes, _CheckedRun]:
        """Return the runs that these entries log, by digest."""
        runs = {}
        for each in spooled:
            if each.run not in runs:
                runs[each.run] = _CheckedRun(
                    each.cost,
                    each.run,
                    each.interval,
                    each.implementation,
                    each.has_raw_evidence,
                    [],
                )
            runs[each.run].entries.append(self.credits.entry(each.log, each.position, each.label))
        return runs

    def _indexed_runs(self, group: bytes, checksum: int) -> dict[bytes, _CheckedRun]:
        """Return the group's runs that are eligible in themselves, by digest."""
        found = {}
        total = count = 0
        for row in contenders(self._tables, group):
            if not (entries := self.credits.entries_of(row.ident)):
                continue
            digest, cost = read_object(self._tables, row.ident)[0], cost_of(row)
            found[digest] = row, cost, entries
            count += 1
            for each in entries:
                index, label = -each.negated_index, each.credit.label
                total += run_checksum(each.key_text, index, label, digest, cost, row.interval)
        # A run that was stored twice could match the checksum, but would take two places.
        if total != checksum or count != len(found):
            reason = f"the indexes differ from the logs about the runs of group {group.hex()}"
            raise DamagedStoreError(reason, hint=REINDEX)
        runs = {}
        for digest, (row, cost, entries) in found.items():
            run = read_manifest(self._tables, row.ident).spec
            assert isinstance(run, BenchmarkRun)
            runs[digest] = _CheckedRun(
                cost,
                digest,
                row.interval,
                run.implementation_digest,
                has_raw_evidence(run),
                entries,
            )
        return runs

    def _count_uses(self, sample: BenchmarkRun) -> None:
        for run in self._runs.values():
            for reference in map(parse_digest, {run.implementation, *shared_inputs(sample)}):
                if reference in self._watched:
                    self.uses[reference] += len(run.entries)

    def _sealed_runs(self, ranked: list[_CheckedRun], sample: BenchmarkRun) -> Iterator[SealedRun]:
        """Yield the leaves of the group's ranked runs. `sample` is any run of the group."""
        rows = (Contender((each.cost,), each.interval, n) for n, each in enumerate(ranked))
        direction = _direction(sample)
        kinds: tuple[type, ...] = ()
        if not self._is_rules_1 and any(run.has_raw_evidence for run in ranked):
            kinds = tuple(type(self._reference(each)[0]) for each in shared_inputs(sample))
        for block in benchmark_blocks(
            without_intervals(rows) if self.policy.settings.ties_off else rows
        ):
            for row in block.members:
                run = ranked[row.ident]
                yield self._sealed_run(run, block.rank or 0, direction * run.cost, kinds)

    def _sealed_run(
        self, run: _CheckedRun, rank: int, value: float, kinds: tuple[type, ...]
    ) -> SealedRun:
        """Return a run's leaf. `kinds` are those of the manifests that its whole group names."""
        digest = run.digest
        if self._is_rules_1:
            return SealedRun(digest, rank, value)

        def level_and_credit() -> tuple[str, Credit | None]:
            credit = self._credit(run.implementation, IMPLEMENTATION_KINDS)
            return evidence_level(self, digest, self._read_run(digest)), credit

        if digest in self._inventory.statements:
            level, implementation = level_and_credit()
        else:
            # Without a rerun, a level depends on nothing else, so many runs share the work.
            key = run.implementation, kinds if run.has_raw_evidence else None
            level, implementation = self._levels.get(key, level_and_credit)
        credit, others = min(run.entries).credit, self.credits.other_logs(digest, run.entries)
        return SealedRun(digest, rank, value, level, credit, implementation, others)

    def _credit(self, digest: str, kinds: tuple[type[Strict], ...]) -> Credit | None:
        """Return the credit of a manifest that a run names, if one of the right kind is held."""
        spec, credit = self._reference(digest)
        return credit if isinstance(spec, kinds) else None

    def _reference(self, text: str) -> _Reference:
        """Return the spec and credit of a manifest that is no benchmark run, if it is held."""

        def read() -> _Reference:
            digest = parse_digest(text)
            credit = self.credits.checked(digest, self._inventory.manifests.get(digest, 0))
            if credit is None:
                return None, None
            return load_object(digest, read_by_digest(self._tables, digest)[1]).spec, credit

        return self._references.get(text, read)

    def _read_run(self, digest: bytes) -> BenchmarkRun:
        run = load_object(digest, read_by_digest(self._tables, digest)[1]).spec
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
