"""The one indexing path. Adding, rebuilding and verifying all feed manifests through it."""

import functools

from ..canonical import parse_digest
from ..manifests.kinds import RUN_KINDS, WORKLOAD_KINDS, Run
from ..manifests.labels import Label
from ..manifests.manifest import Manifest
from ..manifests.serving import ModelRevision, ServingWorkload
from ..policy.groups import comparison_key, key_inputs
from ..policy.standing import standing_of
from .holdings import HOLDING_KEY, find_spec, holdings_of
from .names import name_rows
from .standings import GROUP_COUNTS, any_run, group_counts, standing_row
from .tables import NUMBER, Row, Tables

_KEY_INPUT_KINDS = (*WORKLOAD_KINDS, ModelRevision, ServingWorkload)


class _GroupGrowth:
    __slots__ = ("eligible", "run", "runs")

    def __init__(self, run: Run) -> None:
        self.run, self.runs, self.eligible = run, 0, 0


class Indexer:
    """Collects the rows for one batch of entries. The result never depends on their order."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        # No manifest with a higher number can be held yet, which saves a lookup for new ones.
        self._last_held = int.from_bytes(tables.holdings.last_key()[:8])
        self._seen: set[int] = set()
        self._holdings: list[Row] = []
        self._names: list[Row] = []
        self._standings: list[Row] = []
        self._groups: dict[bytes, _GroupGrowth] = {}
        self._key_inputs: list[bytes] = []

    def add(
        self,
        manifest: Manifest,
        label: Label,
        *,
        number: int,
        label_number: int,
        log: int,
        entry: int,
    ) -> None:
        spec = manifest.spec
        self._holdings.append((HOLDING_KEY.pack(number, log, entry), NUMBER.pack(label_number)))
        self._names += name_rows(spec, label, number)
        if number in self._seen or (
            number <= self._last_held and holdings_of(self._tables, number)
        ):
            return
        self._seen.add(number)
        if isinstance(spec, RUN_KINDS):
            standing = standing_of(spec)
            self._standings.append(standing_row(standing, number))
            growth = self._groups.get(standing.group)
            if growth is None:
                growth = self._groups[standing.group] = _GroupGrowth(spec)
            growth.runs += 1
            growth.eligible += not standing.reasons
        elif isinstance(spec, _KEY_INPUT_KINDS):
            self._key_inputs.append(manifest.digest)

    def flush(self) -> None:
        """Write the rows. The batch's objects must be in the tables by now."""
        tables = self._tables
        tables.holdings.put_all(self._holdings)
        tables.names.put_all(self._names)
        tables.standings.put_all(self._standings)

        # A comparison key is known once a group and its inputs are held, whichever came last.
        to_name = {
            key[32:]: any_run(tables, key[32:])
            for digest in self._key_inputs
            for key, _ in tables.dependents.scan(digest)
        }
        counts, dependents = [], []
        for group, growth in self._groups.items():
            runs, eligible = group_counts(tables, group)
            counts.append(
                (group, GROUP_COUNTS.pack(runs + growth.runs, eligible + growth.eligible))
            )
            if not runs:
                to_name[group] = growth.run
                dependents += [(parse_digest(each) + group, b"") for each in key_inputs(growth.run)]
        tables.groups.put_all(counts)
        tables.dependents.put_all(dependents)

        if to_name:
            find = functools.cache(functools.partial(find_spec, tables))
            keys = ((comparison_key(run, find), group) for group, run in to_name.items())
            tables.comparisons.put_all([(key, group) for key, group in keys if key])
