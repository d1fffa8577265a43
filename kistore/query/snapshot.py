"""One consistent view of a store, which remembers the manifests that many runs share."""

import functools
import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

import msgspec

from ..canonical import parse_digest
from ..errors import DamagedStoreError
from ..manifests.fields import Strict
from ..manifests.kinds import RUN_KINDS, Run
from ..manifests.labels import Label, contests
from ..manifests.manifest import Manifest
from ..policy.statements import Predicate, Statement
from ..policy.trust import Policy
from ..storage.descriptors import descriptors_of
from ..storage.folder import Folder
from ..storage.holdings import Holding, find_manifest, holdings_of, read_label, read_manifest
from ..storage.logs import Log, all_logs
from ..storage.objects import find_object
from ..storage.statements import find_statement, read_statements
from ..storage.tables import Tables
from ..tlog.note import VerifierKey

_REMEMBERED = 4096


class Held(msgspec.Struct, frozen=True, gc=False):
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
        self._found: dict[str, Held | None] = {}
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

    def held(self, number: int) -> Held:
        return self._labelled(number, read_manifest(self.tables, number))

    def contesting(self, held: Held) -> list[Holding]:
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

    def find(self, digest: str) -> Held | None:
        if digest not in self._found:
            if len(self._found) >= _REMEMBERED:
                self._found.clear()
            found = find_manifest(self.tables, parse_digest(digest))
            self._found[digest] = self._labelled(*found) if found else None
        return self._found[digest]

    def find_spec(self, digest: str) -> Strict | None:
        held = self.find(digest)
        return held.manifest.spec if held else None

    def _labelled(self, number: int, manifest: Manifest) -> Held:
        holdings = holdings_of(self.tables, number, self.log_order)
        if not holdings:
            raise DamagedStoreError(f"an index names object number {number}, which no log holds")
        if holdings[-1].log not in self.log_order:
            raise DamagedStoreError("an index names a log that the store does not have")
        return Held(number, manifest, read_label(self.tables, holdings[0].label), holdings)


@contextmanager
def snapshot(folder: Folder) -> Iterator[Snapshot]:
    with folder.read_latest() as tables:
        yield Snapshot(folder, tables)
