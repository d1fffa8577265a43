"""Puts a batch's runs into their groups: their standings, the groups' counts, and their tiers."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from ..manifests.benchmarks import BenchmarkRun
from ..manifests.kinds import RUN_KINDS
from ..policy.groups import Standing, standing_of
from . import standings, tiers
from .corrected import note_corrected
from .logs import all_logs
from .manifests import find_manifest, mark_repeat_as_corrected
from .tables import NUMBER, Tables

# A run's standing, its `order`, and its packed number.
Placed = tuple[Standing, bytes, bytes]


def place_runs(
    tables: Tables, new: Sequence[Placed], maybe_corrected: Collection[bytes]
) -> set[bytes]:
    """Index runs that were not held before, and return the groups that are new.

    `maybe_corrected` has the digests of which a correction, its cancellation or a holder has come.
    """
    tables.standings.put_all(dict(itertools.starmap(standings.standing_row, new)))
    aside = list(_set_aside(tables, maybe_corrected)) if maybe_corrected else []
    added = Counter([standing.group for standing, _, _ in new])
    unranked = Counter([standing.group for standing, _, _ in new if standing.reasons])
    moved = Counter([standing.group for standing, _, _ in aside])
    held, rows = tables.groups.get_all(added.keys() | moved.keys()), {}
    large: dict[bytes, int] = {}
    for group in added.keys() | moved.keys():
        runs, was_eligible, set_aside = standings.parse_counts(held.get(group))
        count = added.get(group, 0)
        eligible = was_eligible + count - unranked.get(group, 0)
        set_aside += moved.get(group, 0)
        rows[group] = standings.format_counts(runs + count, eligible, set_aside)
        if eligible >= tiers.LARGE_GROUP and tables.is_format_2:
            if was_eligible >= tiers.LARGE_GROUP:
                large[group] = eligible - set_aside
            else:
                tiers.build(tables, group)
    tables.groups.put_all(rows)
    if large:
        for group, changes in _changes(new, aside, large).items():
            tiers.update(tables, group, changes, large[group])
    return added.keys() - held


def _set_aside(tables: Tables, maybe_corrected: Collection[bytes]) -> Iterator[Placed]:
    """Index the held runs among these as corrected, and yield those that this sets aside."""
    logs = {log.key: log.ident for log in all_logs(tables)}
    for digest in maybe_corrected:
        number, manifest = find_manifest(tables, digest) or (0, None)
        if manifest is None or not isinstance(run := manifest.spec, RUN_KINDS):
            continue
        standing = standing_of(run)
        is_eligible = not standing.reasons
        is_first = note_corrected(tables, logs, standing.group, digest, is_eligible=is_eligible)
        if isinstance(run, BenchmarkRun) and tables.is_format_2:
            mark_repeat_as_corrected(tables, run, NUMBER.pack(number))
        if is_first and is_eligible and tables.is_format_2:
            placed = standing, standings.order_of(run), NUMBER.pack(number)
            row = standings.standing_row(*placed)
            tables.standings.delete(row[0])
            tables.standings.put(*standings.as_set_aside(row))
            yield placed


def _changes(
    new: Sequence[Placed], aside: Sequence[Placed], groups: Collection[bytes]
) -> dict[bytes, list[tiers.Change]]:
    """Return how the RANKED runs of these groups have changed."""
    came_and_went = {number for _, _, number in new}.intersection(number for _, _, number in aside)
    changes = defaultdict(list)
    for runs, step in ((new, 1), (aside, -1)):
        for standing, _, number in runs:
            if standing.group in groups and standing.costs and number not in came_and_went:
                cost = standings.sortable_cost(standing.costs[0])
                changes[standing.group].append(tiers.Change(cost, standing.interval, step))
    return changes
