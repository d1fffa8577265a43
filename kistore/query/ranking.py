"""Ranks a group's runs, and builds their rows."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..caching import RecentValues
from ..canonical import format_digest, parse_digest, plain_number
from ..errors import DamagedStoreError
from ..manifests import kinds
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import split_unit
from ..manifests.kinds import RUN_KINDS
from ..manifests.labels import Page
from ..manifests.software import config_of
from ..policy import RULES_1, RULES_2
from ..policy.groups import (
    LOWER,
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
from ..policy.levels import evidence_level
from ..policy.ranks import (
    Tier,
    benchmark_blocks,
    benchmark_tiers,
    serving_tiers,
)
from ..results import Better, Group, Measurement, Repeats, Run
from ..storage import standings
from ..storage.tables import NUMBER
from ..storage.tiers import all_tiers, rank_at
from .context import (
    contestant,
    group_names_of,
    linked,
    parameters_of,
    revision_of,
    spec_of,
    title_of,
)
from .display_order import in_display_order, lazily_ordered
from .members import GroupMembers
from .repeats import repeats_of
from .snapshot import Snapshot, StoredManifest

_CACHED_REPEATS = 1024
# For more runs than this, one walk through the group is cheaper than a lookup for each.
_MOST_RANKS_LOOKED_UP = 200

# Says whether to show a run, given its object number.
_Keep = Callable[[int], bool]

# A place, and the numbers of the runs that have it, in the order in which they are shown.
_Place = tuple[Tier, Iterator[int]]

_NO_PAGE = Page()
_NO_PLACE = Tier(None, None, [])


class Ranking(GroupMembers):
    """One group's ranking, as public result rows.

    A small group is read from the top. A large one has its tiers stored, so that the cost of a
    question need not grow with it.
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
        stops after `most` of them.
        """
        if by_value:
            places = self._blocks(keep)
        elif self.has_stored_tiers and not keep:
            places = self._stored_places()
        else:
            places = self._ordered(self.tiers(), keep)
        found = ((place, number) for place, numbers in places for number in numbers)
        return (self._row(self._view.held(n), place) for place, n in itertools.islice(found, most))

    def _ordered(self, tiers: Iterable[Tier], keep: _Keep | None = None) -> Iterator[_Place]:
        for tier in tiers:
            members = [row for row in tier.members if keep(row.ident)] if keep else tier.members
            yield tier, in_display_order(self._view, members)

    def _stored_places(self) -> Iterator[_Place]:
        """Yield each stored tier with its runs, of which only the keys are read to sort them."""
        tables = self._view.tables
        for rank, tier in enumerate(all_tiers(tables, self.group), 1):
            rows = standings.by_age(tables, self.group, tier.first, tier.last)
            yield Tier(rank, None, []), lazily_ordered(self._view, rows)

    def _blocks(self, keep: _Keep | None) -> Iterator[_Place]:
        """Yield the place of each value, best first, with the runs that have that value."""
        view, tables = self._view, self._view.tables
        if not isinstance(self.sample, BenchmarkRun):
            yield from self._ordered(self.tiers(), keep)
        elif not self.has_stored_tiers:
            yield from self._ordered(benchmark_blocks(self.contenders()), keep)
        else:
            for rank, tier in enumerate(all_tiers(tables, self.group), 1):
                for cost in standings.costs_between(tables, self.group, tier.first, tier.last):
                    rows = functools.partial(standings.with_cost, tables, self.group, cost)
                    numbers = lazily_ordered(view, rows)
                    yield Tier(rank, None, []), filter(keep, numbers) if keep else numbers

    @functools.cached_property
    def failure_group(self) -> bytes | None:
        """The id of the group of this setting's runs without a measurement, if that is another."""
        if not isinstance(self.sample, BenchmarkRun):
            return None
        group = unmeasured_group(self.sample)
        is_held = group != self.group and self._view.tables.groups.get(group) is not None
        return group if is_held and self._view.has_group(group) else None

    @property
    def has_failures(self) -> bool:
        """Whether the group or its `failure_group` has a run that is not eligible in itself."""
        return bool(self.failure_group) or self._stored_counts.runs > self._stored_counts.eligible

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

    def unranked(self, keep: _Keep | None = None) -> Iterator[Run]:
        """Return the runs that do not rank and that `keep` accepts."""
        kept = filter(keep, self.ineligible()) if keep else self.ineligible()
        return (self._row(self._view.held(number), _NO_PLACE) for number in kept)

    def rows_of(self, numbers: set[int]) -> Iterator[Run]:
        """Yield the rows of these runs of the group, reading no further than the worst of them."""
        costs = {}
        for held in map(self._view.held, numbers):
            standing = self.standing(held)
            if standing.reasons:
                yield self._row(held, _NO_PLACE)
            else:
                costs[held.number] = standing.costs[0]
        if costs and self.has_stored_tiers and len(costs) <= _MOST_RANKS_LOOKED_UP:
            for number in sorted(costs, key=costs.__getitem__):
                cost = standings.sortable_cost(costs[number])
                place = Tier(rank_at(self._view.tables, self.group, cost), None, [])
                yield self._row(self._view.held(number), place)
        elif costs:
            is_dense = isinstance(self.sample, BenchmarkRun)
            tiers = benchmark_tiers(self.contenders(costs.values())) if is_dense else self.tiers()
            found = (
                (t, n) for t, numbers in self._ordered(tiers, costs.__contains__) for n in numbers
            )
            for tier, number in itertools.islice(found, len(costs)):
                yield self._row(self._view.held(number), tier)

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
        keep = None if excluding is None else excluding.__ne__
        found = next(self.ranked(keep, by_value=True), None)
        return found if found and found.rank else None

    def leaders(self) -> int:
        """Return how many runs share rank 1."""
        if self.has_stored_tiers:
            stored = next(all_tiers(self._view.tables, self.group), None)
            return stored.size if stored else 0
        tier = next(self.tiers(), None)
        return len(tier.members) if tier and tier.rank else 0

    def summary(self) -> Group:
        """Return the public result that describes the group."""
        leader = self.leader()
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
            leaders=self.leaders(),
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
        order = standings.order_of(run) if view.tables.is_format_2 else b""
        if (
            standing.group != self.group
            or not standings.has_row(
                view.tables, standings.standing_row(indexed, order, NUMBER.pack(held.number))
            )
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
            interval_ignored=bool(
                primary and primary.interval and indexed.costs and not indexed.interval
            ),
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
        find = functools.partial(repeats_of, self._view, self, run, has_failures=self.has_failures)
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


def _bad_index_error(held: StoredManifest) -> DamagedStoreError:
    """Return the error for a run about which the `standings` index is wrong."""
    digest = format_digest(held.manifest.digest)
    return DamagedStoreError(f"the index of standings is wrong about {digest}")


def plain_interval(ends: tuple[float, float] | None) -> tuple[float, float] | None:
    """Return an interval with its whole numbers as integers."""
    return ends and (plain_number(ends[0]), plain_number(ends[1]))
