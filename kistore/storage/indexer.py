"""The one indexing path. Adding, rebuilding and verifying all feed entries through it."""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from hashlib import sha256

import msgspec

from ..canonical import parse_digest
from ..manifests.artifacts import Descriptor
from ..manifests.kinds import RUN_KINDS, WORKLOAD_KINDS
from ..manifests.labels import Label, parse_label
from ..manifests.manifest import Manifest, load_object
from ..manifests.serving import ModelRevision, ServingWorkload
from ..policy.groups import comparison_key, shared_inputs
from ..policy.seals import Seal
from ..policy.standing import Standing, standing_of
from ..policy.statements import CORRECTIONS, Signed
from .holdings import find_manifest, find_spec, holdings_of
from .logs import ENTRY_KEY
from .names import name_keys
from .standings import GROUP_COUNTS, any_run, standing_row
from .statements import statement_key, with_corrections
from .tables import NUMBER, Tables
from .terms import term_keys

_KEY_INPUT_KINDS = frozenset((*WORKLOAD_KINDS, ModelRevision, ServingWorkload))


class Prepared(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A labelled manifest, reduced to its two objects and what the indexes take from them.

    It needs no store, so this work is done before the write lock is taken.
    """

    digest: bytes
    data: bytes
    label_digest: bytes
    label: bytes
    names: tuple[bytes, ...]
    terms: tuple[bytes, ...]
    standing: Standing | None
    is_key_input: bool

    def relabelled(self, label: bytes) -> "Prepared":
        return prepare(load_object(self.digest, self.data), parse_label(label), label)


class PreparedList(list[Prepared]):
    """Crosses to another process as MessagePack, which is much faster than pickling each item."""

    def __reduce__(self) -> tuple[Callable[[bytes], "PreparedList"], tuple[bytes]]:
        return _decode_prepared, (msgspec.msgpack.encode(list(self)),)


def _decode_prepared(data: bytes) -> PreparedList:
    return PreparedList(msgspec.msgpack.decode(data, type=list[Prepared]))


def prepare(
    manifest: Manifest, label: Label, label_data: bytes, label_digest: bytes | None = None
) -> Prepared:
    spec = manifest.spec
    return Prepared(
        manifest.digest,
        manifest.data,
        label_digest or sha256(label_data).digest(),
        label_data,
        tuple(name_keys(spec, label)),
        tuple(term_keys(spec, label)),
        standing_of(spec) if isinstance(spec, RUN_KINDS) else None,
        type(spec) in _KEY_INPUT_KINDS,
    )


Content = Prepared | Signed | Descriptor | Seal

# An accepted entry: its content, the packed numbers of its subject and its `about`, and its index.
Logged = tuple[Content, bytes, bytes, int]


def index_entries(tables: Tables, log: int, entries: Iterable[Logged]) -> None:
    """Index a batch whose objects are stored. The result never depends on order or batching."""
    holdings: dict[bytes, bytes] = {}
    names: dict[bytes, bytes] = {}
    terms: dict[bytes, bytes] = {}
    newly_held: dict[bytes, Prepared] = {}
    # No manifest with a higher number can be held yet, which saves a lookup for new ones.
    last_held = tables.holdings.last_key()[: NUMBER.size]
    others: list[Logged] = []
    for item, number, label_number, index in entries:
        if not isinstance(item, Prepared):
            others.append((item, number, label_number, index))
            continue
        holdings[number + ENTRY_KEY.pack(log, index)] = label_number
        for name in item.names:
            names[name + number] = b""
        for term in item.terms:
            terms[term + number] = b""
        if number > last_held or not holdings_of(tables, int.from_bytes(number)):
            newly_held[number] = item
    tables.holdings.put_all(holdings)
    tables.names.put_all(names)
    tables.terms.put_all(terms)

    runs = {number: item.standing for number, item in newly_held.items() if item.standing}
    tables.standings.put_all(dict(map(standing_row, runs.values(), runs)))
    new_groups = _count_runs(tables, runs.values())
    members = {standing.group: newly_held[number] for number, standing in runs.items()}
    groups: dict[bytes, Prepared | None] = {group: members[group] for group in new_groups}
    for item in newly_held.values():
        if item.is_key_input:
            groups.update((key[32:], None) for key, _ in tables.dependents.scan(item.digest))
    if groups:
        _name_groups(tables, groups)

    # A run and a correction of it may come in either order, and the later one notes the pair.
    if corrected := with_corrections(tables, (newly_held[number].digest for number in runs)):
        for number, standing in runs.items():
            if newly_held[number].digest in corrected:
                tables.corrected.put(standing.group + number, b"")
    if others:
        _index_others(tables, log, others)


def _index_others(tables: Tables, log: int, entries: list[Logged]) -> None:
    statements, corrected, descriptors, chunks = (dict[bytes, bytes]() for _ in range(4))
    for item, number, _, index in entries:
        if isinstance(item, Descriptor):
            descriptors[item.artifact + number + ENTRY_KEY.pack(log, index)] = b""
            chunks.update((name + number, b"") for name in item.hashes)
        elif isinstance(item, Seal):
            tables.seals.put(ENTRY_KEY.pack(log, index), number)
        elif isinstance(item, Signed):
            said = item.statement
            statements[statement_key(said, number, log, index)] = b""
            held = isinstance(said.predicate, CORRECTIONS) and find_manifest(tables, said.subject)
            if held and isinstance(held[1].spec, RUN_KINDS):
                corrected[standing_of(held[1].spec).group + NUMBER.pack(held[0])] = b""
    tables.statements.put_all(statements)
    tables.corrected.put_all(corrected)
    tables.descriptors.put_all(descriptors)
    tables.chunks.put_all(chunks)


def _count_runs(tables: Tables, runs: Collection[Standing]) -> set[bytes]:
    """Returns the groups that are new."""
    added = Counter([each.group for each in runs])
    unranked = Counter([each.group for each in runs if each.reasons])
    held, rows = tables.groups.get_all(added), {}
    for group, count in added.items():
        total, eligible = GROUP_COUNTS.unpack(held[group]) if group in held else (0, 0)
        rows[group] = GROUP_COUNTS.pack(total + count, eligible + count - unranked.get(group, 0))
    tables.groups.put_all(rows)
    return added.keys() - held


def _name_groups(tables: Tables, groups: dict[bytes, Prepared | None]) -> None:
    """A comparison key is known once a group and its inputs are held, whichever comes last.

    Each group comes with one of its runs, if one is at hand.
    """
    find = functools.cache(functools.partial(find_spec, tables))
    dependents, comparisons = {}, {}
    for group, item in groups.items():
        run = load_object(item.digest, item.data).spec if item else any_run(tables, group)
        assert isinstance(run, RUN_KINDS)
        for digest in shared_inputs(run):
            dependents[parse_digest(digest) + group] = b""
        if key := comparison_key(run, find):
            comparisons[key] = group
    tables.dependents.put_all(dependents)
    tables.comparisons.put_all(comparisons)
