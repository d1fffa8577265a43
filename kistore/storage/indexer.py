"""The one indexing path. Adding, rebuilding and verifying all feed manifests through it."""

import functools
from collections import Counter
from hashlib import sha256

import msgspec

from ..canonical import parse_digest
from ..manifests.kinds import RUN_KINDS, WORKLOAD_KINDS
from ..manifests.labels import Label, parse_label
from ..manifests.manifest import Manifest, load_object
from ..manifests.serving import ModelRevision, ServingWorkload
from ..policy.groups import comparison_key, key_inputs
from ..policy.standing import Standing, standing_of
from .holdings import HOLDING_KEY, find_spec, holdings_of
from .names import name_keys
from .standings import GROUP_COUNTS, any_run, group_counts, standing_row
from .tables import NUMBER, Row, Tables

_KEY_INPUT_KINDS = frozenset((*WORKLOAD_KINDS, ModelRevision, ServingWorkload))


class Prepared(msgspec.Struct, frozen=True, gc=False):
    """A labelled manifest, reduced to its two objects and what the indexes take from them.

    It needs no store, so this work is done before the write lock is taken.
    """

    digest: bytes
    data: bytes
    label_digest: bytes
    label: bytes
    names: list[bytes]
    standing: Standing | None
    is_key_input: bool

    def relabelled(self, label: bytes) -> "Prepared":
        return prepare(load_object(self.digest, self.data), parse_label(label), label)


def prepare(manifest: Manifest, label: Label, label_data: bytes) -> Prepared:
    spec = manifest.spec
    return Prepared(
        manifest.digest,
        manifest.data,
        sha256(label_data).digest(),
        label_data,
        name_keys(spec, label),
        standing_of(spec) if isinstance(spec, RUN_KINDS) else None,
        type(spec) in _KEY_INPUT_KINDS,
    )


class Indexer:
    """Collects the rows for one batch of one log. The result never depends on order or batching."""

    def __init__(self, tables: Tables, log: int) -> None:
        self._tables, self._log = tables, log
        # No manifest with a higher number can be held yet, which saves a lookup for new ones.
        self._last_held = int.from_bytes(tables.holdings.last_key()[:8])
        self._seen: set[int] = set()
        self._holdings: list[Row] = []
        self._names: list[Row] = []
        self._standings: list[Row] = []
        self._run_groups: list[bytes] = []
        self._unranked_groups: list[bytes] = []
        self._key_inputs: list[bytes] = []

    def add(self, item: Prepared, *, number: int, label_number: int, entry: int) -> None:
        holding = HOLDING_KEY.pack(number, self._log, entry)
        self._holdings.append((holding, NUMBER.pack(label_number)))
        for name in item.names:
            self._names.append((name + holding[:8], b""))
        if number in self._seen or (
            number <= self._last_held and holdings_of(self._tables, number)
        ):
            return
        self._seen.add(number)
        if standing := item.standing:
            self._standings.append(standing_row(standing, number))
            self._run_groups.append(standing.group)
            if standing.reasons:
                self._unranked_groups.append(standing.group)
        elif item.is_key_input:
            self._key_inputs.append(item.digest)

    def flush(self) -> None:
        """Write the rows. The batch's objects must be in the tables by now."""
        self._tables.holdings.put_all(self._holdings)
        self._tables.names.put_all(self._names)
        self._tables.standings.put_all(self._standings)
        self._name_groups(self._count_groups())

    def _count_groups(self) -> list[bytes]:
        """Returns the groups that are new."""
        unranked, rows, new = Counter(self._unranked_groups), [], []
        for group, added in Counter(self._run_groups).items():
            runs, eligible = group_counts(self._tables, group)
            rows.append(
                (group, GROUP_COUNTS.pack(runs + added, eligible + added - unranked[group]))
            )
            if not runs:
                new.append(group)
        self._tables.groups.put_all(rows)
        return new

    def _name_groups(self, new: list[bytes]) -> None:
        """A comparison key is known once a group and its inputs are held, whichever comes last."""
        tables = self._tables
        waiting = {key[32:] for each in self._key_inputs for key, _ in tables.dependents.scan(each)}
        if not (new or waiting):
            return
        find = functools.cache(functools.partial(find_spec, tables))
        dependents, comparisons = [], []
        for group in waiting.union(new):
            run = any_run(tables, group)
            dependents += [(parse_digest(each) + group, b"") for each in key_inputs(run)]
            if key := comparison_key(run, find):
                comparisons.append((key, group))
        tables.dependents.put_all(dependents)
        tables.comparisons.put_all(comparisons)
