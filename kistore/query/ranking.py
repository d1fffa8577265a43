"""Reads a group's runs from the `standings` index, applies corrections, and ranks them."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from ..caching import RecentValues
from ..canonical import format_digest, parse_digest, plain_number
from ..errors import DamagedStoreError
from ..manifests import kinds
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import instant_order, split_unit
from ..manifests.kinds import RUN_KINDS
from ..manifests.labels import Page
from ..manifests.software import config_of
from ..policy import RULES_1, RULES_2
from ..policy.corrections import corrected_standing, corrections_of
from ..policy.groups import (
    LOWER,
    Standing,
    comparison_key,
    contestant_digest,
    direction_of,
    further_metrics,
    primary_measurement,
    serving_objectives,
    setting_of,
    shown_measurement,
    standing_of,
    unmeasured_group,
)
from ..policy.levels import LEVELS, evidence_level
from ..policy.ranks import (
    Contender,
    Tier,
    benchmark_blocks,
    benchmark_tiers,
    serving_tiers,
    without_intervals,
)
from ..policy.reruns import RERUN, reruns_set_apart
from ..results import Better, Group, Measurement, Repeats, Run
from ..storage import standings
from ..storage.manifests import read_manifest
from ..storage.objects import read_object
from ..storage.statements import corrected_runs, with_corrections
from ..storage.tables import NUMBER
from .context import (
    contestant,
    group_names_of,
    linked,
    parameters_of,
    revision_of,
    spec_of,
    title_of,
)
from .repeats import repeats_of
from .snapshot import Snapshot, StoredManifest

BEYOND_FLOOR = "BEYOND_FLOOR"
_CACHED_REPEATS = 1024

# Says whether to show a run, given its object number.
_Keep = Callable[[int], bool]

_NO_PAGE = Page()
_NO_PLACE = Tier(None, None, [])


class GroupMembers:
    """Sorts a group's runs into those that are eligible to rank and those that are not.

    It applies corrections, the policy's switches and the view's `covers`, and builds no rows.
    """

    def __init__(self, view: Snapshot, group: bytes) -> None:
        self._view, self.group = view, group
        self._corrected = corrected_runs(view.tables, group)
        self._too_good: set[int] = set()
        if view.covers:
            self._corrected = set(filter(view.covers, self._corrected))

    def contenders(self, whole_at: Iterable[float] | None = None) -> Iterator[Contender]:
        """Return the eligible runs, best first. For `whole_at`, see `standings.contenders`."""
        if self._is_unranked_by_rules:
            return iter(())
        is_filtered = self._corrected or self.reruns or self._too_good
        counts = self._is_eligible if is_filtered else self._view.covers
        rows = standings.contenders(self._view.tables, self.group, counts, whole_at)
        return without_intervals(rows) if self._view.policy.settings.ties_off else rows

    def standing(self, held: StoredManifest) -> Standing:
        """Return the standing of one of the group's runs, with every reason why it cannot rank."""
        standing = corrected_standing(self._view, held.manifest.digest, held.run, self._view.rules)
        if held.number in self._too_good:
            return replace(standing, reasons=(BEYOND_FLOOR,))
        return replace(standing, reasons=(RERUN,)) if held.number in self.reruns else standing

    def ineligible(self) -> list[int]:
        """Return the numbers of the runs that do not rank, removed ones included."""
        if self._is_unranked_by_rules:
            return list(self._view.members(self.group))
        unranked = standings.unranked(self._view.tables, self.group)
        return [*self._view.counted(unranked), *self.removed, *self.reruns, *self._too_good]

    def set_floor(self, value: float) -> None:
        """Keep the runs from ranking whose value is better than this one."""
        primary = shown_measurement(self.sample)
        direction = primary and direction_of(self.sample, primary)
        if direction:
            rows = self.contenders()
            beyond = itertools.takewhile(lambda r: standings.cost_of(r) < direction * value, rows)
            self._too_good = {row.ident for row in beyond}

    def is_beyond_floor(self, number: int) -> bool:
        """Whether the floor keeps a run from ranking."""
        return number in self._too_good

    @functools.cached_property
    def sample(self) -> kinds.Run:
        """Any one run of the group, for what they all share."""
        return standings.any_run(self._view.tables, self.group)

    @functools.cached_property
    def failed(self) -> int:
        """How many runs are not eligible in themselves, without those that were withdrawn."""
        view = self._view
        if view.covers:
            count = sum(1 for _ in view.counted(standings.unranked(view.tables, self.group)))
        else:
            stored = standings.group_counts(view.tables, self.group)
            count = stored.runs - stored.eligible
        if not count:
            return 0
        named = (n for n in self._corrected if standings.is_unranked(view.tables, self.group, n))
        return count - sum(
            bool(corrections_of(view, read_object(view.tables, n)[0])) for n in named
        )

    @property
    def _is_unranked_by_rules(self) -> bool:
        """Whether the view's rules do not know the direction that the group's unit states."""
        if self._view.rules != RULES_1:
            return False
        primary = shown_measurement(self.sample)
        is_benchmark = isinstance(self.sample, BenchmarkRun)
        return bool(is_benchmark and primary and split_unit(primary.unit)[1])

    @functools.cached_property
    def counts(self) -> standings.GroupCounts:
        """How many runs the group has, and how many of them are eligible."""
        if self._view.covers or self._too_good or self._is_unranked_by_rules:
            eligible = sum(1 for _ in self.contenders())
            return standings.GroupCounts(eligible + len(self.ineligible()), eligible)
        stored = standings.group_counts(self._view.tables, self.group)
        return stored._replace(eligible=stored.eligible - len(self.removed) - len(self.reruns))

    @functools.cached_property
    def removed(self) -> list[int]:
        """The numbers of the runs that would rank if a correction had not removed them."""
        return list(filter(self._is_removed, self._corrected))

    @functools.cached_property
    def reruns(self) -> set[int]:
        """The numbers of the runs that would rank if the policy did not set reruns apart."""
        view = self._view
        if not view.policy.settings.reruns_apart:
            return set()
        rows = standings.contenders(view.tables, self.group, view.covers)
        numbers = {read_object(view.tables, row.ident)[0]: row.ident for row in rows}
        return {numbers[run] for run in reruns_set_apart(view, numbers)}.difference(self.removed)

    def _is_eligible(self, number: int) -> bool:
        """Whether a run that the index lists as eligible counts, and takes a place."""
        if number in self.reruns or number in self._too_good:
            return False
        if number in self._corrected:
            return not self._is_removed(number)
        return self._view.covers is None or self._view.covers(number)

    def _is_removed(self, number: int) -> bool:
        """Whether a run is eligible in itself, but removed by a correction."""
        manifest = read_manifest(self._view.tables, number)
        if not isinstance(manifest.spec, RUN_KINDS) or standing_of(manifest.spec).reasons:
            return False
        if corrections_of(self._view, manifest.digest):
            return True
        # Two indexes record each correction. They must agree, so that damage to one cannot silently
        # bring a run back.
        if not with_corrections(self._view.tables, [manifest.digest]):
            reason = f"the indexes disagree about corrections of {format_digest(manifest.digest)}"
            raise DamagedStoreError(reason, hint="run `kistore reindex`")
        return False


class Ranking(GroupMembers):
    """One group's ranking, as public result rows.

    The cost of a question grows with the rows above its answer, not with the store.
    """

    def __init__(self, view: Snapshot, group: bytes) -> None:
        super().__init__(view, group)
        self.setting = group_names_of(view, self.sample)
        key = comparison_key(self.sample, view.find_spec)
        self._key = format_digest(key) if key else None
        self._repeats: RecentValues[str, Repeats | None] = RecentValues(_CACHED_REPEATS)

    def ranked(
        self, keep: _Keep | None = None, most: int | None = None, *, by_value: bool = False
    ) -> Iterator[Run]:
        """Return the ranked runs that `keep` accepts, best first.

        Those that share a rank are in display order, or `by_value` only those of equal value. It
        stops soon after it has found `most` of them.
        """
        is_split = by_value and isinstance(self.sample, BenchmarkRun)
        tiers = benchmark_blocks(self.contenders()) if is_split else self.tiers()
        return self._rows_in(tiers, keep, most)

    @functools.cached_property
    def failure_group(self) -> bytes | None:
        """The id of the group of this setting's runs without a measurement, if that is another."""
        if not isinstance(self.sample, BenchmarkRun):
            return None
        group = unmeasured_group(self.sample)
        is_held = group != self.group and self._view.tables.groups.get(group) is not None
        return group if is_held and self._view.has_group(group) else None

    def failures(self, keep: _Keep | None = None) -> Iterator[Run]:
        """Yield the rows of the `failure_group` that `keep` accepts."""
        if self.failure_group:
            yield from Ranking(self._view, self.failure_group).unranked(keep)

    def shown_with(self) -> bytes | None:
        """Return a group whose `failure_group` is this one, if there is any."""
        run, tables = self.sample, self._view.tables
        if not isinstance(run, BenchmarkRun) or primary_measurement(run):
            return None
        workload, *others = map(parse_digest, setting_of(run))
        for group in self._view.groups_naming(workload):
            if group != self.group and all(standings.names(tables, group, each) for each in others):
                return group
        return None

    def _rows_in(
        self, tiers: Iterable[Tier], keep: _Keep | None, most: int | None
    ) -> Iterator[Run]:
        for tier in tiers:
            if numbers := [each.ident for each in tier.members if keep is None or keep(each.ident)]:
                yield from _in_display_order([self._row(self._view.held(n), tier) for n in numbers])
                if most is not None:
                    most -= len(numbers)
                    if most <= 0:
                        return

    def unranked(self, keep: _Keep | None = None) -> Iterator[Run]:
        """Yield the runs that do not rank and that `keep` accepts."""
        kept = filter(keep, self.ineligible()) if keep else self.ineligible()
        yield from _in_display_order([self._row(self._view.held(n), _NO_PLACE) for n in kept])

    def rows_of(self, numbers: set[int]) -> Iterator[Run]:
        """Yield the rows of these runs of the group, reading no further than the worst of them."""
        costs = {}
        for held in map(self._view.held, numbers):
            standing = self.standing(held)
            if standing.reasons:
                yield self._row(held, _NO_PLACE)
            else:
                costs[held.number] = standing.costs[0]
        if costs:
            is_dense = isinstance(self.sample, BenchmarkRun)
            tiers = benchmark_tiers(self.contenders(costs.values())) if is_dense else self.tiers()
            yield from self._rows_in(tiers, costs.__contains__, len(costs))

    def row_of(self, held: StoredManifest) -> Run:
        """Return the row of one run of the group, with its rank."""
        row = next(self.rows_of({held.number}), None)
        if row is None:
            raise _bad_index_error(held)
        return row

    def leader(self, *, excluding: int | None = None) -> Run | None:
        """Return a run with the best value, ignoring the run whose number is `excluding`.

        A run that shares rank 1 only because its interval overlaps is not the leader.
        """
        return self._leader_in(self.tiers(), excluding)

    def _leader_in(self, tiers: Iterable[Tier], excluding: int | None = None) -> Run | None:
        for tier in tiers:
            members = [each for each in tier.members if each.ident != excluding]
            if members and tier.rank:
                best = (each for each in members if each.costs == members[0].costs)
                rows = [self._row(self._view.held(each.ident), tier) for each in best]
                return _in_display_order(rows)[0]
        return None

    def summary(self) -> Group:
        """Return the public result that describes the group."""
        tier = next(self.tiers(), None)
        leader = self._leader_in([tier]) if tier else None
        primary = shown_measurement(self.sample)
        better = _better(self.sample)
        # In a unit without a direction no run is eligible, though none may have failed.
        failed = self.failed if better or not primary else 0
        if self.failure_group:
            failed += GroupMembers(self._view, self.failure_group).failed
        shown_with = self.shown_with()
        return Group(
            group=format_digest(self.group),
            comparison_key=self._key,
            kind=type(self.sample).__name__,
            **self.setting._asdict(),
            metric=primary.metric if primary else None,
            statistic=primary.statistic if primary else None,
            unit=(leader.unit if leader else _shared_unit(self.sample)),
            runs=self.counts.runs,
            ranked=self.counts.eligible,
            best=leader.value if leader else None,
            leaders=len(tier.members) if tier and tier.rank else 0,
            leader=leader.digest if leader else None,
            leader_name=(leader.implementation or leader.title or leader.name) if leader else None,
            better=better,
            leader_repeats=leader.repeats if leader else None,
            failed=failed,
            shown_with=format_digest(shown_with) if shown_with else None,
        )

    def tiers(self) -> Iterator[Tier]:
        """Return the group's places in order, each with the runs that share it."""
        tiers = benchmark_tiers if isinstance(self.sample, BenchmarkRun) else serving_tiers
        return tiers(self.contenders())

    def _row(self, held: StoredManifest, tier: Tier) -> Run:
        """Return a run's row, and raise if the run contradicts where the index has put it."""
        view = self._view
        run, label = held.manifest.spec, held.label
        if not isinstance(run, RUN_KINDS):
            raise _bad_index_error(held)
        # The run's bytes match their digest, so they can be used to check the index.
        standing = self.standing(held)
        indexed = standing_of(run, RULES_2 if view.tables.is_format_2 else RULES_1)
        key, value = standings.standing_row(indexed, NUMBER.pack(held.number))
        if (
            standing.group != self.group
            or view.tables.standings.get(key) != value
            or bool(standing.reasons) != (tier is _NO_PLACE)
        ):
            raise _bad_index_error(held)

        primary = shown_measurement(run)
        page = label.page or _NO_PAGE
        objectives = None
        if not isinstance(run, BenchmarkRun):
            objectives = tuple(
                Measurement(
                    metric=m.metric, statistic=m.statistic, unit=m.unit, value=plain_number(m.value)
                )
                for m in serving_objectives(run)
            )
        software = contestant(view, run)
        return Run(
            digest=format_digest(held.manifest.digest),
            kind=held.manifest.kind,
            name=label.metadata.name,
            title=label.metadata.title or None,
            status=run.status,
            group=format_digest(self.group),
            comparison_key=self._key,
            metric=primary.metric if primary else None,
            statistic=primary.statistic if primary else None,
            value=plain_number(primary.value) if primary else None,
            unit=split_unit(primary.unit)[0] if primary else None,
            interval=plain_interval(primary.interval) if primary else None,
            objectives=objectives,
            rank=tier.rank,
            frontier=tier.frontier,
            evidence=evidence_level(view, held.manifest.digest, run),
            reasons=standing.reasons or None,
            observed_at=run.observed_at,
            implementation=title_of(software) or page.implementation,
            workload=self.setting.workload or page.workload,
            operation=self.setting.operation or page.operation,
            hardware=self.setting.hardware,
            contested=bool(view.contesting(held)),
            better=_better(run),
            implementation_digest=contestant_digest(run),
            revision=revision_of(view, spec_of(software)) or page.revision,
            parameters=dict(self._parameters),
            config=config_of(spec_of(software)),
            labels=dict(label.metadata.labels or {}),
            metrics=further_metrics(run),
            repeats=self._repeats_of(run),
        )

    @functools.cached_property
    def _parameters(self) -> dict[str, Any]:
        return parameters_of(spec_of(linked(self._view, self.sample, "workload")))

    def _repeats_of(self, run: kinds.Run) -> Repeats | None:
        if not isinstance(run, BenchmarkRun):
            return None
        find = functools.partial(repeats_of, self._view, run, self.group)
        return self._repeats.get(run.implementation_digest, find)


def _better(run: kinds.Run) -> Better | None:
    """Return whether a lower or a higher value is better for a run, if that is known."""
    primary = shown_measurement(run)
    direction = primary and direction_of(run, primary)
    return None if not direction else "lower" if direction == LOWER else "higher"


def _shared_unit(run: kinds.Run) -> str | None:
    """Return the unit that a benchmark run's group fixes. A serving group fixes none."""
    primary = primary_measurement(run) if isinstance(run, BenchmarkRun) else None
    return split_unit(primary.unit)[0] if primary else None


def _in_display_order(rows: list[Run]) -> list[Run]:
    """Sort the rows of one place: higher evidence first, then newer, then lower digest."""
    if len(rows) > 1:
        rows.sort(key=lambda row: row.digest)
        rows.sort(
            key=lambda row: (LEVELS.index(row.evidence), instant_order(row.observed_at)),
            reverse=True,
        )
    return rows


def _bad_index_error(held: StoredManifest) -> DamagedStoreError:
    """Return the error for a run about which the `standings` index is wrong."""
    digest = format_digest(held.manifest.digest)
    return DamagedStoreError(f"the index of standings is wrong about {digest}")


def plain_interval(ends: tuple[float, float] | None) -> tuple[float, float] | None:
    """Return an interval with its whole numbers as integers."""
    return ends and (plain_number(ends[0]), plain_number(ends[1]))
