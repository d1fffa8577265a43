"""Consistent views of a store, now or as of a seal."""

import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager

import msgspec

from ..caching import RecentValues
from ..canonical import parse_digest
from ..errors import DamagedStoreError
from ..manifests.fields import Strict
from ..manifests.kinds import RUN_KINDS, Run
from ..manifests.labels import Label, hides_credit
from ..manifests.manifest import Manifest
from ..policy import RULES_1, RULES_2
from ..policy.chains import LinkedLogs
from ..policy.sealed_policy import SealedPolicy, policy_to_seal
from ..policy.seals import Basis, LoggedSeal
from ..policy.statements import Predicate, Statement
from ..policy.trust import Policy, Settings
from ..storage import standings
from ..storage.artifacts import descriptors_of
from ..storage.audits import counted_seals
from ..storage.folder import Folder, in_credit_order
from ..storage.links import prefix_test, read_key_entries
from ..storage.logs import Log, all_logs, has_entry
from ..storage.manifests import (
    Holding,
    find_manifest,
    holdings_of,
    read_label,
    read_manifest,
)
from ..storage.objects import find_object, read_by_digest
from ..storage.statements import entries_of, find_statement, read_statements
from ..storage.tables import Tables
from ..tlog.note import VerifierKey

_CACHED_MANIFESTS = 4096
_ALL_ENTRIES = 1 << 63


class StoredManifest(msgspec.Struct, frozen=True, gc=False):
    """A held manifest, with its object number, its holdings and the label to show.

    That label is the one of the first holding.
    """

    number: int
    manifest: Manifest
    label: Label
    holdings: list[Holding]

    @property
    def run(self) -> Run:
        """The spec of a manifest that the caller knows to be a run."""
        assert isinstance(self.manifest.spec, RUN_KINDS)
        return self.manifest.spec


class Snapshot:
    """One consistent view of a store, which caches the manifests that many runs share.

    It is also the `LogView` that the rules for corrections and evidence levels consult.
    """

    # How many more times a filter may be tested on a run. The server limits this for its visitors.
    filter_budget = math.inf

    def __init__(self, folder: Folder, tables: Tables) -> None:
        self.tables, self.folder = tables, folder
        self._found: RecentValues[str, StoredManifest | None] = RecentValues(_CACHED_MANIFESTS)
        self._has_statements = bool(tables.statements)
        # The rules that say which runs are eligible. Format 1 has indexed them by rules 1.
        self.rules = RULES_2 if tables.is_format_2 else RULES_1

    @functools.cached_property
    def policy(self) -> Policy:
        return self.folder.trust_policy(self.tables)

    @functools.cached_property
    def log_order(self) -> list[int]:
        """The logs' numbers in order of credit."""
        logs = self.logs.values()
        return in_credit_order(logs, self.policy.keys if len(logs) > 1 else ())

    @functools.cached_property
    def counted_sizes(self) -> dict[int, int] | None:
        """How many entries of each log count, by its number, or None if all that are held do."""
        policy = self.policy
        sizes = dict.fromkeys(policy.uncounted(self.log_of), 0)
        for key in policy.frontiers.keys() & self.log_of.keys() - sizes.keys():
            size = policy.counted_size(key, _ALL_ENTRIES)
            if has_entry(self.tables, self.log_of[key], size):
                sizes[key] = size
        return (
            {n: sizes.get(log.key, _ALL_ENTRIES) for n, log in self.logs.items()} if sizes else None
        )

    @functools.cached_property
    def counted_logs(self) -> list[Log]:
        """The logs whose entries count, in order of credit."""
        uncounted = self.policy.uncounted(self.log_of)
        return [log for n in self.log_order if (log := self.logs[n]).key not in uncounted]

    @functools.cached_property
    def linked_logs(self) -> LinkedLogs:
        """The entries about keys that lie within the policy's caps."""
        logs = self.logs.values()
        entries = read_key_entries(self.tables, logs)
        return LinkedLogs(entries, self.policy.caps, prefix_test(self.tables, logs))

    @property
    def covers(self) -> Callable[[int], bool] | None:
        """A test of whether a manifest counts, by its number, or None if all held ones do."""
        return None if self.counted_sizes is None else self.is_manifest

    @functools.cached_property
    def logs(self) -> dict[int, Log]:
        """The store's logs, by their number."""
        return {log.ident: log for log in all_logs(self.tables)}

    @functools.cached_property
    def log_of(self) -> dict[VerifierKey, Log]:
        """The store's logs, by their key."""
        return {log.key: log for log in self.logs.values()}

    @functools.cached_property
    def sizes(self) -> dict[VerifierKey, int]:
        """How many entries of each log are held."""
        return {log.key: log.history().start.size for log in self.logs.values()}

    def keys_of(self, logs: Collection[int]) -> list[VerifierKey]:
        """Return the keys of the logs with these numbers, in the order of `log_order`."""
        keys = [self.logs[log].key for log in self.log_order if log in logs]
        if len(keys) < len(logs):
            raise DamagedStoreError("an index names a log that the store does not have")
        return keys

    def statements(self, kind: type[Predicate], subject: bytes) -> list[Statement]:
        """Return the statements of one type about a subject, cancelled ones included."""
        found = read_statements(self.tables, kind, subject) if self._has_statements else []
        return list(filter(self.counted_entries, found)) if found and self._has_limits else found

    def statement(self, digest: bytes) -> Statement | None:
        """Return the statement with this digest, or None if it is not held."""
        number = find_object(self.tables, digest)
        return None if number is None else self.numbered_statement(number)

    def numbered_statement(self, number: int) -> Statement | None:
        """Return the statement with this object number, or None if it is not held as one."""
        found = find_statement(self.tables, number)
        return found if found and (not self._has_limits or self.counted_entries(found)) else None

    def holdings(self, number: int) -> list[Holding]:
        """Return each log's latest entry that counts for a manifest, in order of credit."""
        return holdings_of(self.tables, number, self.log_order, self.counted_sizes)

    def holders(self, manifest: bytes) -> list[VerifierKey]:
        """Return the keys of the logs that hold a manifest."""
        number = find_object(self.tables, manifest)
        holdings = [] if number is None else self.holdings(number)
        return self.keys_of({each.log for each in holdings})

    def artifact_holders(self, artifact: bytes) -> list[VerifierKey]:
        """Return the keys of the logs that hold a descriptor of an artifact."""
        described = descriptors_of(self.tables, artifact)
        return self.counted_keys([place for each in described for place in each.logs.items()])

    def counted_keys(self, entries: Iterable[tuple[int, int]]) -> list[VerifierKey]:
        """Return the keys of the logs in which these entries count, given by log and index."""
        sizes = self.counted_sizes
        return self.keys_of({log for log, at in entries if sizes is None or at < sizes.get(log, 0)})

    def counted_entries(self, statement: Statement) -> list[tuple[int, int]]:
        """Return the log number and index of each entry through which a statement counts."""
        sizes, number = self.counted_sizes, read_by_digest(self.tables, statement.digest)[0]
        return [
            (log, index)
            for log, index in entries_of(self.tables, statement, number)
            if (sizes is None or index < sizes.get(log, 0))
            and self.policy.is_within_frontier(statement.author, self.logs[log].key, index)
        ]

    def pin_checkpoints(self, logs: Iterable[Log]) -> None:
        """Prove entries against these checkpoints, and not later ones that have come meanwhile."""
        self.logs = self.logs | {log.ident: log for log in logs}

    def chain_logs(self, key: VerifierKey) -> list[Log]:
        """Return the held logs of a key's chain, oldest first."""
        return [self.log_of[each] for each in self.policy.chain_of(key) if each in self.log_of]

    def seals_by(self, key: VerifierKey) -> Iterator[LoggedSeal]:
        """Yield the seals of a key's chain that count, latest first."""
        return counted_seals(self.tables, self.policy, self.chain_logs(key))

    def held(self, number: int) -> StoredManifest:
        """Return the manifest with this object number, which must be held."""
        return self._labelled(number, read_manifest(self.tables, number))

    def run(self, number: int) -> tuple[bytes, Run]:
        """Return the digest and the spec of a run that an index lists, without its label."""
        manifest = read_manifest(self.tables, number)
        if not isinstance(manifest.spec, RUN_KINDS):
            raise DamagedStoreError(f"an index wrongly lists object number {number} as a run")
        return manifest.digest, manifest.spec

    def held_among(self, numbers: Iterable[int]) -> Iterator[StoredManifest]:
        """Return those of the manifests that an index lists which count."""
        return map(self.held, self.counted(numbers))

    def counted(self, numbers: Iterable[int]) -> Iterator[int]:
        """Return the numbers of those of the manifests that an index lists which count."""
        return filter(self.covers, numbers) if self.covers else iter(numbers)

    def members(self, group: bytes) -> Iterator[int]:
        """Return the numbers of all runs of a group, eligible or not."""
        return self.counted(standings.members(self.tables, group))

    def has_group(self, group: bytes) -> bool:
        """Whether a group that an index lists has a run that counts."""
        return self.covers is None or next(self.members(group), None) is not None

    def groups(self, start: bytes = b"") -> Iterator[bytes]:
        """Return the ids of all groups from `start` on, in order."""
        return filter(self.has_group, (key for key, _ in self.tables.groups.scan(start=start)))

    def groups_naming(self, digest: bytes) -> Iterator[bytes]:
        """Return the groups that have this manifest as workload, protocol, environment or model."""
        return filter(self.has_group, standings.groups_naming(self.tables, digest))

    def contesting(self, held: StoredManifest) -> list[Holding]:
        """Return the holdings that give a manifest another name or credit than the one shown."""
        shown, *others = held.holdings
        return [
            each
            for each in others
            if each.label != shown.label
            and hides_credit(read_label(self.tables, each.label), held.label)
        ]

    def is_manifest(self, number: int) -> bool:
        """Whether some log holds the object with this number as a manifest."""
        return bool(holdings_of(self.tables, number, (), self.counted_sizes))

    def find(self, digest: str) -> StoredManifest | None:
        """Return the manifest with this digest, or None if it is not held."""

        def read() -> StoredManifest | None:
            found = find_manifest(self.tables, parse_digest(digest))
            is_counted = found and (self.covers is None or self.covers(found[0]))
            return self._labelled(*found) if found and is_counted else None

        return self._found.get(digest, read)

    def find_spec(self, digest: str) -> Strict | None:
        """Return the spec of the manifest with this digest, or None if it is not held."""
        held = self.find(digest)
        return held.manifest.spec if held else None

    def _labelled(self, number: int, manifest: Manifest) -> StoredManifest:
        holdings = self.holdings(number)
        if not holdings:
            raise DamagedStoreError(f"an index names object number {number}, which no log holds")
        if holdings[-1].log not in self.log_order:
            raise DamagedStoreError("an index names a log that the store does not have")
        return StoredManifest(
            number, manifest, read_label(self.tables, holdings[0].label), holdings
        )

    @property
    def _has_limits(self) -> bool:
        """Whether a statement that is held may yet not count."""
        return bool(self.counted_sizes or self.policy.frontiers)


class SnapshotAt(Snapshot):
    """A view of the store as of a seal's basis, which decides what counts and who is trusted.

    Rules 1 fix neither runners nor an order of credit, so there those are today's.
    """

    def __init__(self, view: Snapshot, basis: Basis) -> None:
        super().__init__(view.folder, view.tables)
        self.logs = view.logs
        self.counted_sizes = {n: basis.counted_size(log.key) for n, log in self.logs.items()}
        sealed = basis.policy
        if basis.rules == RULES_1:
            self.rules = RULES_1
            today = policy_to_seal(view.policy, view.keys_of(view.logs))
            settings = Settings(today.settings.tolerance)
            sealed = SealedPolicy(today.logs, sealed.maintainers, today.runners, settings)
        self.policy = sealed.as_policy(view.policy)


@contextmanager
def snapshot(folder: Folder) -> Iterator[Snapshot]:
    """Open a read transaction on the store's latest commit, and yield its view."""
    with folder.read_latest() as tables:
        yield Snapshot(folder, tables)
