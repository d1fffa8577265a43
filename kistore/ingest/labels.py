"""Decides which manifests of a batch are new, and under which labels they are logged."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from hashlib import sha256

import msgspec

from ..canonical import canonicalize, format_digest
from ..errors import DamagedStoreError
from ..manifests.labels import check_label_size, merge_facts, parse_label
from ..manifests.lineage import is_digest
from ..query.snapshot import Snapshot
from ..storage.accepting import IndexedManifest
from ..storage.folder import Folder
from ..storage.logs import own_log
from ..storage.manifests import entry_of, holdings_of, labels_of
from ..storage.objects import read_object
from ..storage.tables import Tables
from ..storage.writer import Appender


class ManifestOutcome(msgspec.Struct):
    """What became of the manifests of one batch.

    They are listed by object number, or by digest in a dry run, where new ones have no number.
    """

    added: list[int | bytes] = []
    # New to the store's own log, though a followed log had them.
    adopted: list[int] = []
    known: list[int] = []
    relabelled: list[int] = []
    # Their label disagrees with the one that the store had.
    store_conflicts: list[IndexedManifest] = []
    # Their label disagrees with one that came earlier in the same call.
    input_conflicts: list[IndexedManifest] = []
    repaired: int = 0
    # The label that each manifest of the batch has afterwards.
    labels: list[bytes] = []


class Tally:
    """Counts the distinct manifests of one call, however often the input repeats them.

    It needs one byte per object, in the stretches of the store that the call touches.
    """

    _COUNTED, _RELABELLED, _INTRODUCED = 1, 2, 4
    _STRETCH = 4096

    def __init__(self) -> None:
        self._marks = defaultdict[int, bytearray](lambda: bytearray(Tally._STRETCH))
        self._unstored: set[bytes] = set()
        self.added = self.known = self.relabelled = self.repaired = 0
        # The names of manifests whose label disagreed with the store's, or with an earlier mention.
        self.store_conflicts: dict[bytes, str] = {}
        self.input_conflicts: dict[bytes, str] = {}

    def count(self, outcome: ManifestOutcome) -> None:
        """Add one batch's outcome to the totals."""
        self.added += self._count_new(outcome.adopted, self._COUNTED)
        self.added += self._count_new(outcome.added, self._COUNTED | self._INTRODUCED)
        self.known += self._count_new(outcome.known, self._COUNTED)
        self.relabelled += self._count_new(outcome.relabelled, self._RELABELLED)
        self.repaired += outcome.repaired
        self.store_conflicts |= _names_by_digest(outcome.store_conflicts)
        self.input_conflicts |= _names_by_digest(outcome.input_conflicts)

    def has_counted(self, number: int) -> bool:
        """Whether an earlier batch of this call had this manifest."""
        return self._has_mark(number, self._COUNTED)

    def has_introduced(self, number: int) -> bool:
        """Whether an earlier batch of this call brought this manifest into the store."""
        return self._has_mark(number, self._INTRODUCED)

    def _has_mark(self, number: int, mark: int) -> bool:
        stretch, place = divmod(number, self._STRETCH)
        return bool(self._marks[stretch][place] & mark)

    def _count_new(self, manifests: Iterable[int | bytes], mark: int) -> int:
        """Set a mark on the manifests, and return how many did not have it yet."""
        count = 0
        for manifest in manifests:
            if isinstance(manifest, bytes):
                count += manifest not in self._unstored
                self._unstored.add(manifest)
                continue
            stretch, place = divmod(manifest, self._STRETCH)
            marks = self._marks[stretch]
            count += not marks[place] & mark
            marks[place] |= mark
        return count


def add_manifests(
    batch: dict[bytes, IndexedManifest],
    folder: Folder,
    tables: Tables,
    appender: Appender | None,
    tally: Tally,
    *,
    relabel: bool,
    add_names: bool,
    given_fields: Mapping[bytes, frozenset[str]],
) -> ManifestOutcome:
    """Log the batch's new and relabelled manifests. Without an appender, only say which they are.

    `given_fields` has the label fields that earlier batches of this call gave each manifest. With
    `add_names`, a manifest that is held under another name gets the new one as an alias.
    """
    outcome = ManifestOutcome()
    to_log = dict(batch)
    known = set()
    held = tables.digests.get_all(batch)
    view = Snapshot(folder, tables)
    own = _own_logs(view) if held else []
    order = [*own, *view.log_order] if held else []
    for digest, packed in held.items():
        item, number = to_log[digest], int.from_bytes(packed)
        if appender:
            outcome.repaired += _repair(appender, item, number)
        if not (holdings := holdings_of(tables, number, order, view.counted_sizes)):
            continue
        held_label = _read_held_label(tables, holdings[0].label, digest)
        if item.label != held_label:
            # What gets signed must come from the log, not from an index that may be damaged.
            entry_of(tables, holdings[0], digest)
            # The first value that a call gives a field wins, however the call is cut into batches.
            replacing = (
                fields_of(item.label).difference(given_fields.get(digest, ())) if relabel else ()
            )
            is_own = holdings[0].log in own
            base = held_label if is_own else _without_origins(held_label)
            label, disagree = combine_labels(base, item.label, replacing)
            if is_own and not relabel and _only_gains_a_place(held_label, item.label):
                label = held_label
            if add_names:
                label = _with_names_of(item.label, label)
            item = to_log[digest] = item.relabelled(label)
            if disagree and tally.has_counted(number):
                outcome.input_conflicts.append(item)
            elif disagree:
                outcome.store_conflicts.append(item)
        # A manifest that only a followed log holds is logged again, since adding vouches for it.
        known.add(digest)
        if holdings[0].log not in own:
            outcome.adopted.append(number)
        else:
            outcome.known.append(number)
            if item.label == held_label:
                outcome.labels.append(held_label)
                del to_log[digest]
            else:
                outcome.relabelled.append(number)
    outcome.labels += [item.label for item in to_log.values()]
    handles: Iterable[int | bytes] = (
        appender.append_manifests(list(to_log.values())) if appender else to_log
    )
    outcome.added = [
        new for new, digest in zip(handles, to_log, strict=True) if digest not in known
    ]
    return outcome


def _own_logs(view: Snapshot) -> list[int]:
    """Return the numbers of the store's own log, and of the earlier logs of its chain."""
    own = own_log(view.tables)
    chain = view.chain_logs(own.key) if len(view.logs) > 1 else []
    return [own.ident, *(log.ident for log in reversed(chain))]


def _without_origins(label: bytes) -> bytes:
    """Return a followed log's label without what it says of a manifest's commit and its lineage.

    That log could otherwise add a manifest first, with false ancestors, for this store to sign.
    """
    facts = msgspec.json.decode(_without_place(label))
    labels = facts["metadata"].get("labels", {})
    for key in [key for key, value in labels.items() if is_digest(value)]:
        del labels[key]
        if not labels:
            del facts["metadata"]["labels"]
    return canonicalize(facts)


def _without_place(label: bytes) -> bytes:
    facts = msgspec.json.decode(label)
    return label if facts.pop("place", None) is None else canonicalize(facts)


def _only_gains_a_place(held: bytes, offered: bytes) -> bool:
    """Whether a run's file is read as before, but for a place, which older versions left out.

    Adding such a file again must log nothing.
    """
    return b'"original":' in held and held == _without_place(offered)


def _with_names_of(offered: bytes, label: bytes) -> bytes:
    """Return a label that has every name of the `offered` one, as an alias if need be."""
    new, held = parse_label(offered), msgspec.json.decode(label)
    known = [held["metadata"]["name"], *(held.get("aliases") or ())]
    lacking = [name for name in new.aliases or [new.metadata.name] if name not in known]
    if not lacking:
        return label
    named = canonicalize(held | {"aliases": [*known[1:], *lacking]})
    check_label_size(named)
    return named


def fields_of(label: bytes) -> frozenset[str]:
    """Return the names of a label's top-level fields."""
    return frozenset(msgspec.json.decode(label))


def combine_labels(
    held: bytes, offered: bytes, replacing: Iterable[str] = ()
) -> tuple[bytes, bool]:
    """Fill in a held label from an offered one, and also overwrite the fields in `replacing`.

    Return the result, and whether it leaves out something that `offered` says.
    """
    old, new = msgspec.json.decode(held), msgspec.json.decode(offered)
    merged, disagree = merge_facts(old | {field: new[field] for field in replacing}, new)
    label = canonicalize(merged)
    check_label_size(label)
    return label, disagree


def _names_by_digest(items: Iterable[IndexedManifest]) -> dict[bytes, str]:
    return {item.digest: parse_label(item.label).metadata.name for item in items}


def _read_held_label(tables: Tables, label_number: int, manifest: bytes) -> bytes:
    try:
        return read_object(tables, label_number)[1]
    except DamagedStoreError:
        raise DamagedStoreError(
            f"the label of {format_digest(manifest)} is damaged; this input does not restore it",
            hint="add the file that last changed that label; `kistore verify` lists all damage",
        ) from None


def _repair(appender: Appender, item: IndexedManifest, number: int) -> int:
    """Restore a manifest and its labels from this input, if damaged. Return how many were.

    An object is replaced only by bytes that have its digest, so a wrong guess does no harm.
    """
    tables = appender.tables
    repaired = int(appender.repair_object(item.digest, item.data))
    repaired += appender.repair_object(item.label_digest, item.label)
    earlier = None
    labels = labels_of(tables, number)
    if len(labels) <= 1:
        return repaired
    for label_number in labels:
        try:
            earlier = read_object(tables, label_number)[1]
        except DamagedStoreError:
            if not earlier:
                continue
            # The label was combined from the one before it and some input, perhaps this one.
            for replacing in ((), fields_of(item.label)):
                guess, _ = combine_labels(earlier, item.label, replacing)
                repaired += appender.repair_object(sha256(guess).digest(), guess)
    return repaired
