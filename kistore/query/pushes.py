"""Tells repeats of a measurement from results of other code that has the same name."""

import itertools
import re
from collections.abc import Sequence

from ..manifests.fields import instant_order
from ..manifests.places import place_in, revision_of
from ..manifests.software import Candidate
from ..policy.groups import credible_interval, shown_measurement
from .snapshot import StoredManifest

# Values that are further apart than this factor, with none between, are not repeats.
_GAP = 3
# This many single values are enough for a confidence interval.
_ENOUGH_REPEATS = 6

# A time, and a position in the log for runs of equal or unknown time.
Moment = tuple[tuple[str, str], int]


def observed(held: StoredManifest) -> Moment:
    """Return when a run was measured."""
    return instant_order(held.run.observed_at), held.holdings[0].entry


def committed(held: StoredManifest) -> Moment:
    """Return when a run's commit was made, or if that is unknown, when it was measured."""
    when = place_in(held.label).committed_at or held.run.observed_at
    return instant_order(when), held.holdings[0].entry


def is_dirty(software: object) -> bool:
    """Whether an implementation was measured with uncommitted changes."""
    return isinstance(software, Candidate) and software.dirty is True


def names_a_commit(software: object) -> bool:
    """Whether an implementation is a commit as it was made, by a whole or a shortened id."""
    is_id = re.fullmatch("[0-9a-f]{7,40}", revision_of(software) or "")
    return bool(is_id) and not is_dirty(software)


def may_have_moved(software: object, runs: Sequence[StoredManifest]) -> bool:
    """Whether runs of one implementation may be of different code, as those of a branch are."""
    if names_a_commit(software) or (isinstance(software, Candidate) and software.sources):
        return False
    return bool(revision_of(software)) or any(place_in(held.label).branch for held in runs)


def latest_push(runs: Sequence[StoredManifest]) -> list[StoredManifest]:
    """Return the latest run, and those just before it that cannot be of different code.

    They are from the same file, or agree with it within both intervals. Single values that a
    harness recorded count too, if there are enough of them from one day and they lie together.
    """
    latest, *earlier = sorted(runs, key=observed, reverse=True)
    day = latest.run.observed_at[:10]
    loose = [
        held
        for held in (latest, *earlier)
        if not (held.label.original or _interval(held)) and held.run.observed_at[:10] == day
    ]
    values = [value for held in loose if (value := _value(held))]
    if latest in loose and len(values) >= _ENOUGH_REPEATS and max(values) < 1.25 * min(values):
        return loose

    def is_repeat(held: StoredManifest) -> bool:
        if held.label.original or latest.label.original:
            is_same_job = held.label.original == latest.label.original
        else:
            is_same_job = held.run.observed_at == latest.run.observed_at
        return is_same_job or (_encloses(held, latest) and _encloses(latest, held))

    return [latest, *itertools.takewhile(is_repeat, earlier)]


def namesakes(runs: Sequence[StoredManifest]) -> list[list[int]]:
    """Return the positions of the runs, in a list for each benchmark that they seem to be of.

    That is one list, unless they are rows of one file whose values lie far apart.
    """
    values = [_value(held) for held in runs]
    originals = {held.label.original for held in runs}
    if len(originals) > 1 or None in originals or not all(values):
        return [list(range(len(runs)))]
    order = sorted(range(len(runs)), key=values.__getitem__)
    parts = [[order[0]]]
    for below, above in itertools.pairwise(order):
        if values[above] > _GAP * values[below]:
            parts.append([])
        parts[-1].append(above)
    return sorted(map(sorted, parts))


def _value(held: StoredManifest) -> float:
    primary = shown_measurement(held.run)
    return max(primary.value, 0) if primary else 0


def _interval(held: StoredManifest) -> tuple[float, float] | None:
    primary = shown_measurement(held.run)
    return credible_interval(primary) if primary else None


def _encloses(one: StoredManifest, other: StoredManifest) -> bool:
    """Whether the interval of one run holds the value of the other."""
    interval = _interval(one)
    return interval is not None and interval[0] <= _value(other) <= interval[1]
