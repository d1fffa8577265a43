"""One consistent view of a store, which remembers the manifests that many runs share."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from ..canonical import parse_digest
from ..errors import DamagedStoreError
from ..manifests.fields import Strict
from ..manifests.labels import Label
from ..manifests.manifest import Manifest
from ..storage.folder import Folder
from ..storage.holdings import Holding, find_manifest, holdings_of, read_label, read_manifest
from ..storage.tables import Tables

_REMEMBERED = 4096


class Held(msgspec.Struct, frozen=True, gc=False):
    """A manifest with the label to show, which is that of the first of its holdings."""

    number: int
    manifest: Manifest
    label: Label
    holdings: list[Holding]


class Snapshot:
    def __init__(self, folder: Folder, tables: Tables) -> None:
        self.tables = tables
        self._log_order = folder.log_order(tables)
        self._found: dict[str, Held | None] = {}

    def held(self, number: int) -> Held:
        return self._labelled(number, read_manifest(self.tables, number))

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
        holdings = holdings_of(self.tables, number, self._log_order)
        if not holdings:
            raise DamagedStoreError(f"an index names object number {number}, which no log holds")
        return Held(number, manifest, read_label(self.tables, holdings[0].label), holdings)


@contextmanager
def snapshot(folder: Folder) -> Iterator[Snapshot]:
    with folder.read() as tables:
        yield Snapshot(folder, tables)
