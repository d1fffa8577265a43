"""Chooses which runs `compare` sets against which, when each side has many."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..canonical import format_digest
from ..errors import NotComparableError
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.kinds import Run
from ..manifests.places import revision_of
from ..manifests.software import Candidate
from ..policy.corrections import CORRECTION_REASONS, corrected_standing, corrections_of
from ..policy.groups import (
    contestant_digest,
    metric_key,
    shared_inputs,
    shown_measurement,
    standing_of,
)
from .facts import conditions_of
from .implementations import code_key, contestant_name
from .pushes import committed, latest_push, may_have_moved, names_a_commit, namesakes, observed
from .snapshot import Snapshot, StoredManifest


class SideRuns(NamedTuple):
    """The runs on one side of a pair. `earlier` counts those of older revisions, left out."""

    runs: list[StoredManifest]
    earlier: int = 0

    @property
    def spec(self) -> Run:
        """The spec of the first run, whose conditions all the runs share."""
        return self.runs[0].run

    @property
    def digests(self) -> tuple[str, ...]:
        return tuple(sorted(format_digest(held.manifest.digest) for held in self.runs))


# A baseline and a candidate, either of which may be missing.
Sides = tuple[SideRuns | None, SideRuns | None]


def pair_by_shape(
    view: Snapshot,
    baseline: list[StoredManifest],
    candidate: list[StoredManifest],
    allowed: tuple[str, ...],
    *,
    latest_only: bool,
) -> list[Sides]:
    """Return the pairs of two sets of runs, matched by their conditions, in no particular order.

    `allowed` has the prefixes of the conditions that may differ. With `latest_only`, the candidate
    has only the workloads of its latest commit.
    """
    baseline, candidate = _without_shared_runs(baseline, candidate)
    if latest_only:
        candidate = _of_latest_commits(view, candidate)
    old_shapes, new_shapes = _shapes(view, baseline, allowed), _shapes(view, candidate, allowed)
    unmatched_old: list[SideRuns] = []
    unmatched_new: list[SideRuns] = []
    pairs: list[Sides] = []
    for key in old_shapes.keys() | new_shapes.keys():
        old, new = old_shapes.get(key, {}), new_shapes.get(key, {})
        if len(old) == len(new) == 1:
            pairs += _by_conditions(view, *old.values(), *new.values())
            continue
        # A side has several implementations here, or none, so those of one name are paired.
        for name in old.keys() | new.keys():
            if name in old and name in new:
                pairs += _by_conditions(view, old[name], new[name])
            elif name in old:
                unmatched_old += _split_by_conditions(view, old[name]).values()
            else:
                unmatched_new += _split_by_conditions(view, new[name]).values()
    # Runs of one workload under different conditions are paired, to show what differs.
    old_by_workload = {each.spec.workload_digest: each for each in unmatched_old}
    for each in unmatched_new:
        other = old_by_workload.get(each.spec.workload_digest)
        if other and _conditions(view, other.spec, allowed) == _conditions(
            view, each.spec, allowed
        ):
            other = None
        pairs.append((other, each))
    paired = {side.digests for side, _ in pairs if side}
    return pairs + [(each, None) for each in unmatched_old if each.digests not in paired]


def _shapes(
    view: Snapshot, runs: list[StoredManifest], allowed: tuple[str, ...]
) -> dict[object, dict[str, SideRuns]]:
    """Sort runs by conditions and then by implementation name, leaving out corrected runs."""
    found: dict[object, dict[str, SideRuns]] = {}
    for held in runs:
        reasons = corrected_standing(view, held.manifest.digest, held.run).reasons
        if not CORRECTION_REASONS.intersection(reasons):
            software = view.find_spec(contestant_digest(held.run))
            name = software.name if isinstance(software, Candidate) else contestant_name(view, held)
            shape = found.setdefault(_conditions(view, held.run, allowed), {})
            shape.setdefault(name, SideRuns([])).runs.append(held)
    return found


def _conditions(view: Snapshot, run: Run, allowed: tuple[str, ...]) -> object:
    """Return a key for everything on which two runs must agree to be paired.

    The metric is not part of it, since a run that failed may have none.
    """
    if not (allowed and isinstance(run, BenchmarkRun)):
        return _exact_conditions(run)
    facts = conditions_of(view, run).items()
    return frozenset(f for f in facts if f[0] != "metric" and not f[0].startswith(allowed))


def _by_conditions(view: Snapshot, baseline: SideRuns, candidate: SideRuns) -> Iterator[Sides]:
    """Yield pairs for each of the candidate's exact conditions, so that no median spans groups.

    Where the baseline has no runs under the same conditions, its latest runs are used.
    """
    olds = _split_by_conditions(view, baseline)
    for conditions, new in _split_by_conditions(view, candidate).items():
        old = olds.get(conditions) or max(olds.values(), key=lambda each: _recency(each.runs))
        yield from _by_metric(old, new)


def _by_metric(baseline: SideRuns, candidate: SideRuns) -> Iterator[Sides]:
    """Yield a pair for each metric. Runs without a measurement count under every metric."""

    def narrowed(side: SideRuns, wanted: str) -> SideRuns | None:
        runs = [held for held in side.runs if _metric(held) in (wanted, "none")]
        # The first run speaks for the side, so those without a metric go last.
        runs.sort(key=lambda held: _metric(held) == "none")
        return side._replace(runs=runs) if runs else None

    metrics = sorted(set(map(_metric, baseline.runs + candidate.runs)) - {"none"}) or ["none"]
    for wanted in metrics:
        yield from _by_row(narrowed(baseline, wanted), narrowed(candidate, wanted))


def _metric(held: StoredManifest) -> str:
    return metric_key(shown_measurement(held.run))


def _by_row(baseline: SideRuns | None, candidate: SideRuns | None) -> Iterator[Sides]:
    """Yield the two sides, or several pairs if each is a file's rows for different benchmarks.

    Those rows have one name, but values far apart. Their median would hide a change in the smaller.
    """
    if not (baseline and candidate and 1 < len(baseline.runs) == len(candidate.runs)):
        yield baseline, candidate
        return
    old, new = (sorted(side.runs, key=observed) for side in (baseline, candidate))
    is_one_file = len({held.label.original for held in new}) == 1 and new[0].label.original
    parts = namesakes(old) if is_one_file else []
    if len(parts) < 2:
        yield baseline, candidate
        return
    for rows in parts:
        yield (
            baseline._replace(runs=[old[n] for n in rows]),
            candidate._replace(runs=[new[n] for n in rows]),
        )


def _without_shared_runs(
    baseline: list[StoredManifest], candidate: list[StoredManifest]
) -> tuple[list[StoredManifest], list[StoredManifest]]:
    """Return both sides with no run in common. A run that both select stays with the smaller."""
    narrow, wide = sorted((baseline, candidate), key=len)
    taken = {held.number for held in narrow}
    rest = [held for held in wide if held.number not in taken]
    if not rest:
        raise NotComparableError("no baseline: both sides name the same runs")
    return (narrow, rest) if narrow is baseline else (rest, narrow)


def _split_by_conditions(view: Snapshot, side: SideRuns) -> dict[object, SideRuns]:
    """Split a side by exact conditions, keeping only the latest revision's runs in each.

    A run of different code is not a repeat, and must not enter the same median.
    """
    found: dict[object, dict[str, list[StoredManifest]]] = {}
    for held in side.runs:
        run = held.run
        revisions = found.setdefault(_exact_conditions(run), {})
        revisions.setdefault(code_key(view, held), []).append(held)
    newest = {key: _latest_code(view, revisions.values()) for key, revisions in found.items()}
    return {
        key: SideRuns(runs, sum(map(len, found[key].values())) - len(runs))
        for key, runs in newest.items()
    }


def _latest_code(view: Snapshot, revisions: Iterable[list[StoredManifest]]) -> list[StoredManifest]:
    """Return the runs of the latest revision, and of its latest push if its name may have moved."""
    runs = max(revisions, key=lambda each: _place_in_time(view, each))
    if not may_have_moved(view.find_spec(contestant_digest(runs[0].run)), runs):
        return runs
    # A push may give each metric a run of its own. A failure has none, and counts if it is as late.
    metrics: dict[str, list[StoredManifest]] = {}
    for held in runs:
        metrics.setdefault(_metric(held), []).append(held)
    failures = metrics.pop("none", [])
    kept = [held for each in metrics.values() for held in latest_push(each)]
    since = min((observed(held)[0] for held in kept), default=None)
    return kept + [held for held in failures if since is None or observed(held)[0] >= since]


def _place_in_time(view: Snapshot, runs: list[StoredManifest]) -> tuple[object, ...]:
    """Return a key that sorts revisions by age. Measuring a commit again does not make it newer."""
    if names_a_commit(view.find_spec(contestant_digest(runs[0].run))):
        return min((*committed(held), held.manifest.digest) for held in runs)
    return _recency(runs)


def _of_latest_commits(view: Snapshot, runs: list[StoredManifest]) -> list[StoredManifest]:
    """Return the runs without those of workloads that only older commits of their name have.

    Otherwise an old result would stand in for a benchmark that the latest commit did not run.
    """
    commits: dict[str, dict[str, list[StoredManifest]]] = {}
    for held in runs:
        software = view.find_spec(contestant_digest(held.run))
        if isinstance(software, Candidate) and names_a_commit(software):
            named = commits.setdefault(software.name, {})
            named.setdefault(str(revision_of(software)), []).append(held)
    stale = set()
    for named in commits.values():
        latest = max(named.values(), key=lambda each: _place_in_time(view, each))
        current = {
            _exact_conditions(held.run)
            for held in latest
            if not corrections_of(view, held.manifest.digest)
        }
        for each in named.values():
            stale |= {held.number for held in each if _exact_conditions(held.run) not in current}
    return [held for held in runs if held.number not in stale]


def _exact_conditions(run: Run) -> object:
    """Return a key that is equal for runs of one group, ignoring a benchmark run's metric."""
    return tuple(shared_inputs(run)) if isinstance(run, BenchmarkRun) else standing_of(run).group


def _recency(runs: list[StoredManifest]) -> tuple[object, ...]:
    """Return a key that sorts lists of runs by their newest run.

    Where the files gave no time, the position in the log decides.
    """
    return max((*observed(held), held.manifest.digest) for held in runs)
