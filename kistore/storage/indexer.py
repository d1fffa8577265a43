"""Decides which log entries are accepted, and derives the index tables from them.

Adding, pulling, rebuilding and verifying all use this one path, so they agree on every row.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Protocol, TypeVar

import msgspec
from msgspec.structs import replace

from .. import limits
from ..canonical import parse_digest
from ..errors import DamagedStoreError, InputError, KistoreError
from ..iteration import batches
from ..manifests.artifacts import Descriptor, parse_descriptor
from ..manifests.kinds import RUN_KINDS, WORKLOAD_KINDS
from ..manifests.labels import Label, accept_label, parse_label
from ..manifests.manifest import Labelled, Manifest, accept_object, load_object
from ..manifests.serving import ModelRevision, ServingWorkload
from ..manifests.software import has_config
from ..policy import RULES_1
from ..policy.groups import Standing, comparison_key, shared_inputs, standing_of
from ..policy.links import KeyEntry, accept_key_entry
from ..policy.sealed_policy import SealedPolicy, accept_policy
from ..policy.seals import Seal, accept_seal
from ..policy.statements import CORRECTIONS, Cancellation, Signed, accept_statement
from ..progress import OnProgress, Progress
from ..tlog.entry import (
    ARTIFACT,
    MANIFEST,
    POLICY,
    SEAL,
    STATEMENT,
    WITHOUT_ABOUT,
    Entry,
    parse_entry,
)
from ..tlog.merkle import Frontier
from .database import scratch_database
from .files import as_store_error
from .links import key_entry_row
from .logs import ENTRY_KEY, LOG_ID, Log, append_hashes
from .manifests import (
    find_spec,
    format_1_terms,
    holdings_of,
    name_keys,
    repeat_value,
    term_keys,
)
from .objects import find_object, read_by_digest, split_object
from .placing import place_runs
from .standings import any_run, order_of
from .statements import find_statement, statement_key, with_corrections
from .table import Row
from .tables import ALL_TABLES, INDEXES, NUMBER, Tables

_KEY_INPUT_KINDS = frozenset((*WORKLOAD_KINDS, ModelRevision, ServingWorkload))
_DECODED_AT_ONCE = 256
_NO_CONFIG = "a store of format 1 has no candidate with a config"

T = TypeVar("T")


class IndexedManifest(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A manifest and its label as stored bytes, with the keys that the indexes take from them.

    Making one needs no store, so that is done before the write lock is taken. Only a run has a
    `standing` and an `order`. `is_key_input` says that manifests of its kind go into the comparison
    keys of groups.
    """

    digest: bytes
    data: bytes
    label_digest: bytes
    label: bytes
    names: tuple[bytes, ...]
    terms: tuple[bytes, ...]
    standing: Standing | None
    order: bytes
    is_key_input: bool

    def relabelled(self, label: bytes) -> "IndexedManifest":
        """Return the same manifest with another label, given as its stored bytes."""
        return index_manifest(load_object(self.digest, self.data), parse_label(label), label)


class IndexedManifests(list[IndexedManifest]):
    """A list that pickles as MessagePack, which is much faster than pickling each item."""

    def __reduce__(self) -> tuple[Callable[[bytes], "IndexedManifests"], tuple[bytes]]:
        return _decode_manifests, (msgspec.msgpack.encode(list(self)),)


_OtherContent = Signed | Descriptor | Seal | SealedPolicy | KeyEntry
Content = IndexedManifest | _OtherContent

# An entry, with the bytes of its subject and its `about`.
EntryObjects = tuple[Entry, bytes, bytes | None]

# An accepted entry: its content, the packed numbers of its subject and its `about`, and its index.
_AcceptedEntry = tuple[Content, bytes, bytes, int]


class _Write(Protocol):
    """A function that runs `work` in a write transaction, like `Database.write`."""

    def __call__(self, work: Callable[[Tables], T], /) -> T: ...


def _decode_manifests(data: bytes) -> IndexedManifests:
    return IndexedManifests(msgspec.msgpack.decode(data, type=list[IndexedManifest]))


def index_manifests(found: Sequence[Labelled], label_data: Sequence[bytes]) -> IndexedManifests:
    """Compute the index keys of manifests, and return them ready to be stored.

    `label_data` has each label's bytes. The work goes field by field and not manifest by manifest:
    the processor runs short loops about a third faster than one long one.
    """
    manifests, labels = [each.manifest for each in found], [each.label for each in found]
    specs = [each.spec for each in manifests]
    return IndexedManifests(
        map(
            IndexedManifest,
            [each.digest for each in manifests],
            [each.data for each in manifests],
            [sha256(data).digest() for data in label_data],
            label_data,
            list(map(tuple, map(name_keys, specs, labels))),
            list(map(tuple, map(term_keys, specs, labels))),
            [standing_of(spec) if isinstance(spec, RUN_KINDS) else None for spec in specs],
            [order_of(spec) if isinstance(spec, RUN_KINDS) else b"" for spec in specs],
            [type(spec) in _KEY_INPUT_KINDS for spec in specs],
        )
    )


def index_manifest(manifest: Manifest, label: Label, label_data: bytes) -> IndexedManifest:
    """Do what `index_manifests` does, for one manifest."""
    return index_manifests([Labelled(manifest, label)], [label_data])[0]


def accept_entries(entries: Sequence[EntryObjects]) -> list[Content | InputError]:
    """Validate the objects of entries, and return each one's content, or why it is refused.

    The objects' bytes must already have been checked against their digests.
    """
    decoded: list[Labelled | _OtherContent | InputError] = []
    for each in entries:
        try:
            decoded.append(_decode_entry(*each))
        except InputError as error:
            decoded.append(error.with_traceback(None))
    found = [each for each in decoded if isinstance(each, Labelled)]
    pairs = zip(entries, decoded, strict=True)
    labels = [about for (_, _, about), each in pairs if about and isinstance(each, Labelled)]
    indexed = iter(index_manifests(found, labels))
    return [next(indexed) if isinstance(each, Labelled) else each for each in decoded]


def accept_entry(entry: Entry, subject: bytes, about: bytes | None) -> Content:
    """Do what `accept_entries` does for one entry, but raise if it is refused."""
    (content,) = accept_entries([(entry, subject, about)])
    if isinstance(content, InputError):
        raise content
    return content


def _decode_entry(entry: Entry, subject: bytes, about: bytes | None) -> Labelled | _OtherContent:
    if entry.type == MANIFEST and about is not None:
        return Labelled(accept_object(entry.subject, subject), accept_label(about))
    if entry.type == STATEMENT and about is not None:
        return accept_statement(subject, about)
    if entry.type == ARTIFACT:
        return parse_descriptor(subject)
    if entry.type in WITHOUT_ABOUT:
        if about is not None:
            raise InputError(f"a {entry.type}'s entry must have no `about`")
        if entry.type in (SEAL, POLICY):
            return accept_seal(subject) if entry.type == SEAL else accept_policy(subject)
        return accept_key_entry(entry.type, subject)
    if entry.type in (MANIFEST, STATEMENT):
        raise InputError(f"it names no {'label' if entry.type == MANIFEST else 'signature'}")
    raise InputError(f"this version does not know the type `{entry.type}`")


def accept_stored(tables: Tables, index: int, data: bytes) -> _AcceptedEntry:
    """Read a stored entry's objects and return it ready for indexing, or raise if it is refused."""
    objects, number, about_number = _read_objects(tables, data)
    content = accept_entry(*objects)
    if not tables.is_format_2 and _has_config(content):
        raise InputError(_NO_CONFIG)
    return content, number, about_number, index


def _read_objects(tables: Tables, data: bytes) -> tuple[EntryObjects, bytes, bytes]:
    """Return a stored entry with its objects, and their packed numbers."""
    entry = parse_entry(data)
    if entry is None:
        raise InputError("it is malformed")
    number, subject = read_by_digest(tables, entry.subject)
    about_number, about = read_by_digest(tables, entry.about) if entry.about else (0, None)
    return (entry, subject, about), NUMBER.pack(number), NUMBER.pack(about_number)


def _has_config(content: Content) -> bool:
    if not isinstance(content, IndexedManifest) or b'"config":' not in content.data:
        return False
    return has_config(load_object(content.digest, content.data).spec)


def _as_format_1(entries: Iterable[_AcceptedEntry]) -> Iterator[_AcceptedEntry]:
    """Yield the entries as format 1 indexes them, so that version 0.1.0 finds its store intact."""
    for item, number, about_number, index in entries:
        if isinstance(item, KeyEntry) or _has_config(item):
            continue
        if isinstance(item, IndexedManifest):
            spec = load_object(item.digest, item.data).spec
            standing = standing_of(spec, RULES_1) if isinstance(spec, RUN_KINDS) else None
            item = replace(item, terms=format_1_terms(item.terms), standing=standing, order=b"")
        yield item, number, about_number, index


def index_entries(tables: Tables, log: int, entries: Iterable[_AcceptedEntry]) -> None:
    """Index a batch whose objects are stored. The result never depends on order or batching."""
    holdings: dict[bytes, bytes] = {}
    names: dict[bytes, bytes] = {}
    terms: dict[bytes, bytes] = {}
    newly_held: dict[bytes, IndexedManifest] = {}
    logged_runs = []
    # No manifest with a higher number can be held yet, which saves a lookup for new ones.
    last_held = tables.holdings.last_key()[: NUMBER.size]
    others: list[_AcceptedEntry] = []
    is_format_2 = tables.is_format_2
    for item, number, label_number, index in entries if is_format_2 else _as_format_1(entries):
        if not isinstance(item, IndexedManifest):
            others.append((item, number, label_number, index))
            continue
        holdings[number + ENTRY_KEY.pack(log, index)] = label_number
        for name in item.names:
            names[name + number] = b""
        for term in item.terms:
            terms[term + number] = b""
        if item.standing:
            logged_runs.append(item.digest)
            if item.standing.costs and is_format_2:
                terms[item.terms[0] + number] = repeat_value(item.standing)
        if number > last_held or not holdings_of(tables, int.from_bytes(number)):
            newly_held[number] = item
    tables.holdings.put_all(holdings)
    tables.names.put_all(names)
    tables.terms.put_all(terms)

    # A run and a correction of it may come in either order, and the later one notes the pair.
    maybe_corrected = _index_others(tables, log, others) | with_corrections(tables, logged_runs)
    runs = [
        (item.standing, item.order, number) for number, item in newly_held.items() if item.standing
    ]
    new_groups = place_runs(tables, runs, maybe_corrected)
    members = {standing.group: newly_held[number] for standing, _, number in runs}
    groups: dict[bytes, IndexedManifest | None] = {group: members[group] for group in new_groups}
    for item in newly_held.values():
        if item.is_key_input:
            groups.update((key[32:], None) for key, _ in tables.dependents.scan(item.digest))
    if groups:
        _index_comparison_keys(tables, groups)


def _index_others(tables: Tables, log: int, entries: list[_AcceptedEntry]) -> set[bytes]:
    """Index descriptors, seals, statements and key entries, and return what may now be corrected.

    A policy needs no row, since it is found by the seal that follows it.
    """
    statements, descriptors, chunks = (dict[bytes, bytes]() for _ in range(3))
    corrected, cancelled = set(), set()
    for item, number, _, index in entries:
        if isinstance(item, Descriptor):
            descriptors[item.artifact + number + ENTRY_KEY.pack(log, index)] = b""
            chunks.update((name + number, b"") for name in item.hashes)
        elif isinstance(item, Seal):
            tables.seals.put(ENTRY_KEY.pack(log, index), number)
        elif isinstance(item, KeyEntry):
            statements[key_entry_row(log, item.type, index)] = b""
        elif isinstance(item, Signed):
            statement = item.statement
            statements[statement_key(statement, number, log, index)] = b""
            if isinstance(statement.predicate, CORRECTIONS):
                corrected.add(statement.subject)
            elif isinstance(statement.predicate, Cancellation):
                cancelled.add(statement.subject)
    if entries:
        tables.statements.put_all(statements)
        tables.descriptors.put_all(descriptors)
        tables.chunks.put_all(chunks)
    for digest in cancelled:
        found = find_object(tables, digest)
        target = None if found is None else find_statement(tables, found)
        if target and isinstance(target.predicate, CORRECTIONS):
            corrected.add(target.subject)
    return corrected


def _index_comparison_keys(tables: Tables, groups: dict[bytes, IndexedManifest | None]) -> None:
    """Index the manifests that each group depends on, and its comparison key if that is known.

    The key is known once a group and its inputs are held, whichever comes last. `groups` maps each
    group to one of its runs, or to None if one must be read from the store.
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


def derive_hashes(tables: Tables, log: Log) -> None:
    """Compute and store the Merkle hashes of a log from its entries."""
    frontier = Frontier()
    for batch in batches(entry for _, entry in tables.entries.scan(LOG_ID.pack(log.ident))):
        append_hashes(tables, log.ident, frontier, batch)


def derive_digests(tables: Tables, write: _Write | None = None) -> None:
    """Fill the `digests` table from the `objects` table."""
    digests = ((split_object(row)[0], key) for key, row in tables.objects.scan())
    for rows in batches((row for row in digests if len(row[0]) == 32), 200_000):
        _run_step(tables, write, functools.partial(_put_digests, dict(rows)))


def derive_indexes(
    tables: Tables,
    origins: dict[int, str],
    progress: OnProgress,
    write: _Write | None = None,
    *,
    skip_damaged: bool = True,
) -> list[str]:
    """Fill the empty index tables, and return a warning for each entry that was left out.

    A signed entry that this version cannot accept stays in its log, unindexed: refusing the log for
    it would let one bad entry stop every mirror. Given `write`, each batch is committed through it.
    """
    derive_digests(tables, write)
    skipped = (InputError, DamagedStoreError) if skip_damaged else (InputError,)
    left_out: list[str] = []
    done, total = 0, len(tables.entries)
    for log, origin in origins.items():
        for batch in batches(tables.entries.scan(LOG_ID.pack(log))):
            refused = _run_step(tables, write, functools.partial(_index_batch, log, batch, skipped))
            left_out += (
                f"entry {index} of {origin} is not indexed: {why}" for index, why in refused
            )
            del left_out[limits.FINDINGS_PER_PART :]
            done += len(batch)
            progress(Progress("deriving indexes", done, total))
    return left_out


def _run_step(tables: Tables, write: _Write | None, work: Callable[[Tables], T]) -> T:
    return write(work) if write else work(tables)


def _put_digests(rows: dict[bytes, bytes], tables: Tables) -> None:
    tables.digests.put_all(rows)


def _index_batch(
    log: int, batch: list[Row], skipped: tuple[type[KistoreError], ...], tables: Tables
) -> list[tuple[int, str]]:
    """Index rows of `entries`, and return the index and reason of each that was refused."""
    accepted: list[_AcceptedEntry] = []
    refused = []
    for rows in batches(batch, _DECODED_AT_ONCE):
        read, places = [], []
        for key, data in rows:
            index = int.from_bytes(key[LOG_ID.size : ENTRY_KEY.size])
            try:
                objects, number, about_number = _read_objects(tables, data)
            except skipped as error:
                refused.append((index, error.message))
            else:
                read.append(objects)
                places.append((number, about_number, index))
        for content, place in zip(accept_entries(read), places, strict=True):
            if isinstance(content, InputError):
                refused.append((place[-1], content.message))
            elif not tables.is_format_2 and _has_config(content):
                refused.append((place[-1], _NO_CONFIG))
            else:
                accepted.append((content, *place))
    index_entries(tables, log, accepted)
    return sorted(refused)


@contextmanager
def rederived(
    tables: Tables, origins: dict[int, str], progress: OnProgress
) -> Iterator[tuple[Tables, list[str]]]:
    """Derive all indexes again in a temporary database, and provide its tables and the warnings.

    Each batch is a commit of its own, since LMDB keeps a transaction's pages in memory.
    """

    def write(work: Callable[[Tables], T], /) -> T:
        return database.write(lambda scratch: work(_with_indexes(tables, scratch)))

    with as_store_error("make a temporary database"), scratch_database() as database:
        if tables.is_format_2:
            database.write(Tables.start_format_2)
        unindexed = derive_indexes(tables, origins, progress, write)
        with database.read() as derived:
            yield derived, unindexed


def _with_indexes(tables: Tables, scratch: Tables) -> Tables:
    """Return tables whose indexes come from `scratch`, and all the rest from `tables`."""
    return Tables({name: (scratch if name in INDEXES else tables)[name] for name in ALL_TABLES})


def differences(tables: Tables, rebuilt: Tables, index: str) -> Iterator[tuple[bytes, str]]:
    """Yield each key at which an index differs from the one that `rederived` gave, and how."""
    stored, derived = tables.as_stored()[index], rebuilt.as_stored()[index]
    ours, theirs = stored.scan(), derived.scan()
    held, implied = next(ours, None), next(theirs, None)
    while held or implied:
        if held and implied and held[0] == implied[0]:
            if held[1] != implied[1]:
                yield held[0], "the row has the wrong value"
            held, implied = next(ours, None), next(theirs, None)
        # The lookup keeps one key that is out of order from making all later rows seem wrong.
        elif held and (
            implied is None or not held[0] or derived.get(held[0]) is None or held[0] < implied[0]
        ):
            yield held[0], "no entry accounts for the row"
            held = next(ours, None)
        elif implied:
            yield implied[0], "the row is missing"
            implied = next(theirs, None)
