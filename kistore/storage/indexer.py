"""Writes the index rows of a batch of accepted entries."""

import functools
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ..canonical import parse_digest
from ..manifests.artifacts import Descriptor
from ..manifests.kinds import RUN_KINDS
from ..manifests.manifest import load_object
from ..manifests.software import has_config
from ..policy import RULES_1
from ..policy.groups import comparison_key, shared_inputs, standing_of
from ..policy.links import KeyEntry
from ..policy.seals import Seal
from ..policy.statements import CORRECTIONS, Cancellation, Signed
from .accepting import AcceptedEntry, IndexedManifest
from .links import key_entry_row
from .logs import ENTRY_KEY
from .manifests import (
    find_spec,
    format_1_terms,
    holdings_of,
    repeat_value,
)
from .objects import find_object
from .placing import place_runs
from .standings import any_run
from .statements import find_statement, statement_key, with_corrections
from .tables import NUMBER, Tables


def _as_format_1(entries: Iterable[AcceptedEntry]) -> Iterator[AcceptedEntry]:
    """Yield the entries as format 1 indexes them, so that version 0.1.0 finds its store intact."""
    for item, number, about_number, index in entries:
        if isinstance(item, KeyEntry):
            continue
        if isinstance(item, IndexedManifest):
            spec = load_object(item.digest, item.data).spec
            if has_config(spec):
                continue
            standing = standing_of(spec, RULES_1) if isinstance(spec, RUN_KINDS) else None
            item = replace(item, terms=format_1_terms(item.terms), standing=standing, order=b"")
        yield item, number, about_number, index


def index_entries(tables: Tables, log: int, entries: Iterable[AcceptedEntry]) -> None:
    """Index a batch whose objects are stored. The result never depends on order or batching."""
    holdings: dict[bytes, bytes] = {}
    names: dict[bytes, bytes] = {}
    terms: dict[bytes, bytes] = {}
    newly_held: dict[bytes, IndexedManifest] = {}
    logged_runs = []
    # No manifest with a higher number can be held yet, which saves a lookup for new ones.
    last_held = tables.holdings.last_key()[: NUMBER.size]
    others: list[AcceptedEntry] = []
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


def _index_others(tables: Tables, log: int, entries: list[AcceptedEntry]) -> set[bytes]:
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
