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
from .manifests import find_manifest, move_repeat
from .tables import NUMBER, Tables

# A run's standing, its `order`, and its packed number.
Placed = tuple[Standing, bytes, bytes]
# A run that was set aside (1), or brought back (-1).
_Move = tuple[Placed, int]


def place_runs(
    tables: Tables, new: Sequence[Placed], maybe_corrected: Collection[bytes]
) -> set[bytes]:
    """Index runs that were not held before, and return the groups that are new.

    `maybe_corrected` has the digests of which a correction, its cancellation or a holder has come.
    """
    tables.standings.put_all(dict(itertools.starmap(standings.standing_row, new)))
    moves = list(_move_corrected(tables, maybe_corrected)) if maybe_corrected else []
    added = Counter([standing.group for standing, _, _ in new])
    unranked = Counter([standing.group for standing, _, _ in new if standing.reasons])
    moved = Counter[bytes]()
    for (standing, _, _), step in moves:
        moved[standing.group] += step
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
        for group, changes in _changes(new, moves, large).items():
            tiers.update(tables, group, changes, large[group])
    return added.keys() - held


def _move_corrected(tables: Tables, maybe_corrected: Collection[bytes]) -> Iterator[_Move]:
    """Index the held runs among these as corrected, and yield those that change their section."""
    logs = {log.key: log.ident for log in all_logs(tables)}
    for digest in maybe_corrected:
        number, manifest = find_manifest(tables, digest) or (0, None)
        if manifest is None or not isinstance(run := manifest.spec, RUN_KINDS):
            continue
        standing = standing_of(run)
        is_eligible = not standing.reasons
        was_aside, is_aside = note_corrected(
            tables, logs, standing.group, digest, is_eligible=is_eligible
        )
        packed = NUMBER.pack(number)
        # Each new holder writes the usual row again, so this is needed even if nothing has changed.
        if isinstance(run, BenchmarkRun) and tables.is_format_2:
            move_repeat(tables, run, standing, packed, corrected=is_aside)
        if is_aside != was_aside and is_eligible:
            placed = standing, standings.order_of(run), packed
            ranked = standings.standing_row(*placed)
            aside = standings.as_set_aside(ranked)
            old, new = (ranked, aside) if is_aside else (aside, ranked)
            tables.standings.delete(old[0])
            tables.standings.put(*new)
            yield placed, 1 if is_aside else -1


def _changes(
    new: Sequence[Placed], moves: Sequence[_Move], groups: Collection[bytes]
) -> dict[bytes, list[tiers.Change]]:
    """Return how the RANKED runs of these groups have changed."""
    aside = [placed for placed, step in moves if step > 0]
    back = [placed for placed, step in moves if step < 0]
    came_and_went = {number for _, _, number in new}.intersection(number for _, _, number in aside)
    changes = defaultdict(list)
    for runs, step in ((new, 1), (back, 1), (aside, -1)):
        for standing, _, number in runs:
            if standing.group in groups and standing.costs and number not in came_and_went:
                cost = standings.sortable_cost(standing.costs[0])
                changes[standing.group].append(tiers.Change(cost, standing.interval, step))
    return changes
