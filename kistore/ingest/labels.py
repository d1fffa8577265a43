"""Decides what a batch adds to the store's own log and under which labels, and counts it."""

from collections.abc import Iterable, Mapping
from hashlib import sha256

import msgspec

from ..canonical import canonicalize, format_digest
from ..errors import DamagedStoreError
from ..manifests.labels import check_label_size, fill_in, parse_label
from ..storage.folder import Folder
from ..storage.indexer import IndexedManifest
from ..storage.logs import own_log
from ..storage.manifests import entry_of, holdings_of, labels_of
from ..storage.objects import read_object
from ..storage.tables import Tables
from ..storage.writer import Appender


class Outcome(msgspec.Struct):
    """What became of one batch. Manifests are listed by object number, or by digest if new.

    `adopted` are new to the store's own log, though a followed one had them.
    """

    added: list[int | bytes] = []
    adopted: list[int] = []
    known: list[int] = []
    relabelled: list[int] = []
    conflicts: list[IndexedManifest] = []
    rivals: list[IndexedManifest] = []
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


def facts_in(label: bytes) -> frozenset[str]:
    return frozenset(msgspec.json.decode(label))


def combine_labels(
    held: bytes, offered: bytes, replacing: Iterable[str] = ()
) -> tuple[bytes, bool]:
    """The label that results, and whether it leaves out something that `offered` says."""
    old, new = msgspec.json.decode(held), msgspec.json.decode(offered)
    merged, disagree = fill_in(old | {fact: new[fact] for fact in replacing}, new)
    label = canonicalize(merged)
    check_label_size(label)
    return label, disagree


def place(
    batch: dict[bytes, IndexedManifest],
    folder: Folder,
    tables: Tables,
    appender: Appender | None,
    tally: Tally,
    *,
    relabel: bool,
    settled: Mapping[bytes, frozenset[str]],
) -> Outcome:
    """Given an appender, add the batch. Without one, only say what adding it would do.

    `settled` has the label facts that earlier batches of this call gave each manifest.
    """
    outcome, entries, known = Outcome(), dict(batch), set()
    held = tables.digests.get_all(batch)
    order = [own_log(tables).ident, *folder.log_order(tables)] if held else []
    for digest, packed in held.items():
        item, number = entries[digest], int.from_bytes(packed)
        if appender:
            outcome.repaired += _repair(appender, item, number)
        if not (holdings := holdings_of(tables, number, order)):
            continue
        held_label = _read_held_label(tables, holdings[0].label, digest)
        if item.label != held_label:
            # What gets signed must come from the log, not from an index that may be damaged.
            entry_of(tables, holdings[0], digest)
            # A fact's first mention in one call counts, however the call is cut into batches.
            replacing = facts_in(item.label).difference(settled.get(digest, ())) if relabel else ()
            label, disagree = combine_labels(held_label, item.label, replacing)
            item = entries[digest] = item.relabelled(label)
            if disagree:
                (outcome.rivals if tally.has_counted(number) else outcome.conflicts).append(item)
        # A manifest that only a followed log holds is logged again: to add is to vouch.
        known.add(digest)
        if holdings[0].log != order[0]:
            outcome.adopted.append(number)
        else:
            outcome.known.append(number)
            if item.label == held_label:
                outcome.labels.append(held_label)
                del entries[digest]
            else:
                outcome.relabelled.append(number)
    outcome.labels += [item.label for item in entries.values()]
    handles: Iterable[int | bytes] = (
        appender.append_manifests(list(entries.values())) if appender else entries
    )
    outcome.added = [
        new for new, digest in zip(handles, entries, strict=True) if digest not in known
    ]
    return outcome


def _read_held_label(tables: Tables, label_number: int, manifest: bytes) -> bytes:
    try:
        return read_object(tables, label_number)[1]
    except DamagedStoreError:
        raise DamagedStoreError(
            f"the label of {format_digest(manifest)} is damaged; this input does not restore it",
            hint="add the file that last changed that label; `kistore verify` lists all damage",
        ) from None


def _repair(appender: Appender, item: IndexedManifest, number: int) -> int:
    """Restore damaged objects that this input implies, and count them. Digests decide."""
    tables, repaired = appender.tables, int(appender.repair_object(item.digest, item.data))
    repaired += appender.repair_object(item.label_digest, item.label)
    earlier = None
    labels = labels_of(tables, number)
    for label_number in labels if len(labels) > 1 else ():
        try:
            earlier = read_object(tables, label_number)[1]
        except DamagedStoreError:
            # It was made from the label before it and some input, perhaps this one.
            for replacing in ((), facts_in(item.label)) if earlier else ():
                guess, _ = combine_labels(earlier or b"", item.label, replacing)
                repaired += appender.repair_object(sha256(guess).digest(), guess)
    return repaired
