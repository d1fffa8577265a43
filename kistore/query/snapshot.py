"""One consistent view of a store, which remembers the manifests that many runs share."""

import functools
import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from ..caching import RecentValues
from ..canonical import format_digest, parse_digest
from ..errors import DamagedStoreError
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import Strict
from ..manifests.kinds import RUN_KINDS, Run, links, reachable
from ..manifests.labels import Label, contests
from ..manifests.manifest import Manifest
from ..manifests.software import Task
from ..policy.groups import hardware_of
from ..policy.seals import Basis
from ..policy.statements import Predicate, Statement
from ..policy.trust import MAINTAINER, Policy, TrustedKey, merged
from ..storage.artifacts import descriptors_of
from ..storage.folder import Folder
from ..storage.logs import Log, all_logs
from ..storage.manifests import (
    HOLDING_KEY,
    Holding,
    find_manifest,
    holdings_of,
    read_label,
    read_manifest,
)
from ..storage.objects import find_object, read_by_digest
from ..storage.statements import entries_of, find_statement, read_statements
from ..storage.tables import NUMBER, Tables
from ..tlog.note import VerifierKey

_REMEMBERED = 4096


class StoredManifest(msgspec.Struct, frozen=True, gc=False):
    """A manifest with the label to show, which is that of the first of its holdings."""

    number: int
    manifest: Manifest
    label: Label
    holdings: list[Holding]

    @property
    def run(self) -> Run:
        """The spec of a manifest that is known to be a run."""
        assert isinstance(self.manifest.spec, RUN_KINDS)
        return self.manifest.spec


class Snapshot:
    """It is also the `Record` that the rules of corrections and evidence ask."""

    # Which manifests count, by number, if not all that are held.
    covers: Callable[[int], bool] | None = None
    # How many more times a filter may be tried on a run, where a stranger asks.
    allowance = math.inf

    def __init__(self, folder: Folder, tables: Tables) -> None:
        self.tables, self.folder = tables, folder
        self.log_order = folder.log_order(tables)
        self._found: RecentValues[str, StoredManifest | None] = RecentValues(_REMEMBERED)
        self._has_statements = bool(tables.statements)

    @functools.cached_property
    def policy(self) -> Policy:
        return self.folder.trust_policy()

    @functools.cached_property
    def logs(self) -> dict[int, Log]:
        return {log.ident: log for log in all_logs(self.tables)}

    @functools.cached_property
    def log_of(self) -> dict[VerifierKey, Log]:
        return {log.key: log for log in self.logs.values()}

    @functools.cached_property
    def sizes(self) -> dict[VerifierKey, int]:
        """How many entries of each log are held."""
        return {log.key: log.history().start.size for log in self.logs.values()}

    def keys_of(self, logs: Collection[int]) -> list[VerifierKey]:
        keys = [self.logs[log].key for log in self.log_order if log in logs]
        if len(keys) < len(logs):
            raise DamagedStoreError("an index names a log that the store does not have")
        return keys

    def statements(self, kind: type[Predicate], subject: bytes) -> list[Statement]:
        return read_statements(self.tables, kind, subject) if self._has_statements else []

    def statement(self, digest: bytes) -> Statement | None:
        number = find_object(self.tables, digest)
        return None if number is None else find_statement(self.tables, number)

    def holders(self, manifest: bytes) -> list[VerifierKey]:
        number = find_object(self.tables, manifest)
        holdings = [] if number is None else holdings_of(self.tables, number)
        return self.keys_of({each.log for each in holdings})

    def loggers(self, artifact: bytes) -> list[VerifierKey]:
        described = descriptors_of(self.tables, artifact)
        return self.keys_of({log for each in described for log in each.logs})

    def held(self, number: int) -> StoredManifest:
        return self._labelled(number, read_manifest(self.tables, number))

    def contesting(self, held: StoredManifest) -> list[Holding]:
        """The holdings whose name or credit for a manifest is not the one shown."""
        shown, *others = held.holdings
        return [
            each
            for each in others
            if each.label != shown.label
            and contests(read_label(self.tables, each.label), held.label)
        ]

    def is_manifest(self, number: int) -> bool:
        return bool(holdings_of(self.tables, number))

    def find(self, digest: str) -> StoredManifest | None:
        def read() -> StoredManifest | None:
            found = find_manifest(self.tables, parse_digest(digest))
            return self._labelled(*found) if found else None

        return self._found.get(digest, read)

    def find_spec(self, digest: str) -> Strict | None:
        held = self.find(digest)
        return held.manifest.spec if held else None

    def _labelled(self, number: int, manifest: Manifest) -> StoredManifest:
        holdings = holdings_of(self.tables, number, self.log_order)
        if not holdings:
            raise DamagedStoreError(f"an index names object number {number}, which no log holds")
        if holdings[-1].log not in self.log_order:
            raise DamagedStoreError("an index names a log that the store does not have")
        return StoredManifest(
            number, manifest, read_label(self.tables, holdings[0].label), holdings
        )


@contextmanager
def snapshot(folder: Folder) -> Iterator[Snapshot]:
    with folder.read_latest() as tables:
        yield Snapshot(folder, tables)


class SnapshotAt(Snapshot):
    """The basis decides which runs and statements count. Labels are still today's."""

    def __init__(self, view: Snapshot, basis: Basis) -> None:
        super().__init__(view.folder, view.tables)
        self.basis, self.logs = basis, view.logs
        self._sizes = {ident: basis.size_of(log.key) or 0 for ident, log in self.logs.items()}
        self.covers = self._covers

    @functools.cached_property
    def policy(self) -> Policy:
        today = self.folder.trust_policy()
        keys = {
            key: trusted._replace(roles=tuple(r for r in trusted.roles if r != MAINTAINER))
            for key, trusted in today.keys.items()
        }
        for key in self.basis.maintainers:
            keys[key] = merged(keys.get(key), TrustedKey(key, (MAINTAINER,), ""))
        return today._replace(keys=keys)

    def statements(self, kind: type[Predicate], subject: bytes) -> list[Statement]:
        return list(filter(self._was_logged, super().statements(kind, subject)))

    def holders(self, manifest: bytes) -> list[VerifierKey]:
        number = find_object(self.tables, manifest)
        rows = () if number is None else self.tables.holdings.scan(NUMBER.pack(number))
        places = (HOLDING_KEY.unpack(key)[1:] for key, _ in rows)
        return self.keys_of({log for log, index in places if index < self._sizes[log]})

    def _covers(self, number: int) -> bool:
        for key, _ in self.tables.holdings.scan(NUMBER.pack(number)):
            _, log, index = HOLDING_KEY.unpack(key)
            if index < self._sizes[log]:
                return True
        return False

    def _was_logged(self, statement: Statement) -> bool:
        number = read_by_digest(self.tables, statement.digest)[0]
        places = entries_of(self.tables, statement, number)
        return any(index < self._sizes[log] for log, index in places)


def linked(view: Snapshot, spec: Strict | None, role: str) -> StoredManifest | None:
    """The manifest that `spec` refers to in this role, if one of the right kind is held."""
    for link in links(spec) if spec is not None else ():
        if link.role == role:
            held = view.find(link.digest)
            return held if held and isinstance(held.manifest.spec, link.kinds) else None
    return None


def with_references(view: Snapshot, held: StoredManifest) -> list[StoredManifest]:
    """A manifest, and all that are held of those that it leads to."""
    start = format_digest(held.manifest.digest)
    # A listing passes many runs, which would push what they share out of the view's cache.
    _, *others = reachable(start, lambda d: held.manifest.spec if d == start else view.find_spec(d))
    return [held, *filter(None, map(view.find, others))]


def spec_of(held: StoredManifest | None) -> Strict | None:
    return held.manifest.spec if held else None


def title_of(held: StoredManifest | None) -> str | None:
    return held.label.title if held else None


def contestant(view: Snapshot, run: Run) -> StoredManifest | None:
    """What a run measures: an implementation, or for serving a configuration."""
    return linked(view, run, "implementation" if isinstance(run, BenchmarkRun) else "configuration")


def subject(view: Snapshot, run: Run) -> StoredManifest | None:
    """What a run computes: its workload's operation, or for serving the model."""
    if isinstance(run, BenchmarkRun):
        return linked(view, spec_of(linked(view, run, "workload")), "operation")
    return linked(view, run, "model")


class GroupNames(NamedTuple):
    """What all runs of a group share."""

    operation: str | None
    workload: str | None
    hardware: str | None
    protocol: str | None


def setting_of(view: Snapshot, run: Run) -> GroupNames:
    if isinstance(run, BenchmarkRun):
        protocol = title_of(linked(view, run, "protocol"))
    else:
        protocol = f"{run.harness.name} {run.harness.version}"
    workload, hardware = title_of(linked(view, run, "workload")), hardware_of(run, view.find_spec)
    task = spec_of(linked(view, run, "workload"))
    operation = task.name if isinstance(task, Task) else title_of(subject(view, run))
    return GroupNames(operation, workload, hardware, protocol)
