"""Consistent views of a store, now or as of a seal."""

import functools
import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

import msgspec

from ..caching import RecentValues
from ..canonical import parse_digest
from ..errors import DamagedStoreError
from ..manifests.fields import Strict
from ..manifests.kinds import RUN_KINDS, Run
from ..manifests.labels import Label, hides_credit
from ..manifests.manifest import Manifest
from ..policy.seals import Basis
from ..policy.statements import Predicate, Statement
from ..policy.trust import MAINTAINER, Policy, TrustedKey, merge_trusted_keys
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

_CACHED_MANIFESTS = 4096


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

    # Says by number whether a manifest is part of this view. None means that all held ones are.
    covers: Callable[[int], bool] | None = None
    # How many more times a filter may be tested on a run. The server limits this for its visitors.
    filter_budget = math.inf

    def __init__(self, folder: Folder, tables: Tables) -> None:
        self.tables, self.folder = tables, folder
        self.log_order = folder.log_order(tables)
        self._found: RecentValues[str, StoredManifest | None] = RecentValues(_CACHED_MANIFESTS)
        self._has_statements = bool(tables.statements)

    @functools.cached_property
    def policy(self) -> Policy:
        return self.folder.trust_policy()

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
        return read_statements(self.tables, kind, subject) if self._has_statements else []

    def statement(self, digest: bytes) -> Statement | None:
        """Return the statement with this digest, or None if it is not held."""
        number = find_object(self.tables, digest)
        return None if number is None else find_statement(self.tables, number)

    def holders(self, manifest: bytes) -> list[VerifierKey]:
        """Return the keys of the logs that hold a manifest."""
        number = find_object(self.tables, manifest)
        holdings = [] if number is None else holdings_of(self.tables, number)
        return self.keys_of({each.log for each in holdings})

    def artifact_holders(self, artifact: bytes) -> list[VerifierKey]:
        """Return the keys of the logs that hold a descriptor of an artifact."""
        described = descriptors_of(self.tables, artifact)
        return self.keys_of({log for each in described for log in each.logs})

    def held(self, number: int) -> StoredManifest:
        """Return the manifest with this object number, which must be held."""
        return self._labelled(number, read_manifest(self.tables, number))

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
        return bool(holdings_of(self.tables, number))

    def find(self, digest: str) -> StoredManifest | None:
        """Return the manifest with this digest, or None if it is not held."""

        def read() -> StoredManifest | None:
            found = find_manifest(self.tables, parse_digest(digest))
            return self._labelled(*found) if found else None

        return self._found.get(digest, read)

    def find_spec(self, digest: str) -> Strict | None:
        """Return the spec of the manifest with this digest, or None if it is not held."""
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


class SnapshotAt(Snapshot):
    """A view of the store as of a seal's basis.

    The basis decides which runs and statements count, and who is a maintainer. Labels are still
    today's.
    """

    def __init__(self, view: Snapshot, basis: Basis) -> None:
        super().__init__(view.folder, view.tables)
        self.basis, self.logs = basis, view.logs
        self._sizes = {ident: basis.size_of(log.key) or 0 for ident, log in self.logs.items()}
        self.covers = self._covers

    @functools.cached_property
    def policy(self) -> Policy:
        """Today's trust policy, with the basis's maintainers in place of today's."""
        today = self.folder.trust_policy()
        keys = {
            key: trusted._replace(roles=tuple(r for r in trusted.roles if r != MAINTAINER))
            for key, trusted in today.keys.items()
        }
        for key in self.basis.maintainers:
            keys[key] = merge_trusted_keys(keys.get(key), TrustedKey(key, (MAINTAINER,), ""))
        return today._replace(keys=keys)

    def statements(self, kind: type[Predicate], subject: bytes) -> list[Statement]:
        return list(filter(self._was_logged, super().statements(kind, subject)))

    def holders(self, manifest: bytes) -> list[VerifierKey]:
        number = find_object(self.tables, manifest)
        rows = () if number is None else self.tables.holdings.scan(NUMBER.pack(number))
        places = (HOLDING_KEY.unpack(key)[1:] for key, _ in rows)
        return self.keys_of({log for log, index in places if index < self._sizes[log]})

    def _covers(self, number: int) -> bool:
        """Whether a manifest was logged within the sizes of the basis."""
        for key, _ in self.tables.holdings.scan(NUMBER.pack(number)):
            _, log, index = HOLDING_KEY.unpack(key)
            if index < self._sizes[log]:
                return True
        return False

    def _was_logged(self, statement: Statement) -> bool:
        """Whether a statement was logged within the sizes of the basis."""
        number = read_by_digest(self.tables, statement.digest)[0]
        places = entries_of(self.tables, statement, number)
        return any(index < self._sizes[log] for log, index in places)


@contextmanager
def snapshot(folder: Folder) -> Iterator[Snapshot]:
    """Open a read transaction on the store's latest commit, and yield its view."""
    with folder.read_latest() as tables:
        yield Snapshot(folder, tables)
