"""Counting what `add` did."""

from collections.abc import Iterable

import msgspec

from ..manifests.labels import parse_label
from ..storage.indexer import Prepared


class Outcome(msgspec.Struct):
    """What became of one batch. Manifests are listed by object number, or by digest if new.

    `adopted` are new to the store's own log, though a followed one had them.
    """

    added: list[int | bytes] = []
    adopted: list[int] = []
    known: list[int] = []
    relabelled: list[int] = []
    conflicts: list[Prepared] = []
    rivals: list[Prepared] = []
    repaired: int = 0
    # The label that each manifest of the batch has afterwards.
    labels: list[bytes] = []


class Tally:
    """Counts distinct manifests at one byte per object, however often the input repeats them."""

    _COUNTED, _RELABELLED, _INTRODUCED = 1, 2, 4

    def __init__(self) -> None:
        self._marks = bytearray()
        self._unstored: set[bytes] = set()
        self.added = self.known = self.relabelled = self.repaired = 0
        # The names of manifests whose label disagreed with the store's, or with an earlier mention.
        self.conflicts: dict[bytes, str] = {}
        self.rivals: dict[bytes, str] = {}

    def take(self, outcome: Outcome) -> None:
        self.added += self._count_new(outcome.adopted, self._COUNTED)
        self.added += self._count_new(outcome.added, self._COUNTED | self._INTRODUCED)
        self.known += self._count_new(outcome.known, self._COUNTED)
        self.relabelled += self._count_new(outcome.relabelled, self._RELABELLED)
        self.repaired += outcome.repaired
        for names, items in ((self.conflicts, outcome.conflicts), (self.rivals, outcome.rivals)):
            names.update((item.digest, parse_label(item.label).metadata.name) for item in items)

    def has_counted(self, number: int) -> bool:
        return number < len(self._marks) and bool(self._marks[number] & self._COUNTED)

    def has_introduced(self, number: int) -> bool:
        return number < len(self._marks) and bool(self._marks[number] & self._INTRODUCED)

    def _count_new(self, manifests: Iterable[int | bytes], mark: int) -> int:
        marks, count = self._marks, 0
        for manifest in manifests:
            if isinstance(manifest, bytes):
                count += manifest not in self._unstored
                self._unstored.add(manifest)
                continue
            if manifest >= len(marks):
                marks.extend(bytes(manifest + 65536 - len(marks)))
            count += not marks[manifest] & mark
            marks[manifest] |= mark
        return count
