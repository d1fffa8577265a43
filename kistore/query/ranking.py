"""A group's runs, best first, read from the `standings` index."""

import functools
from collections.abc import Callable, Iterable, Iterator

from ..canonical import format_digest, plain_number
from ..errors import DamagedStoreError
from ..manifests import kinds
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import instant_order
from ..manifests.kinds import RUN_KINDS
from ..manifests.labels import Page
from ..policy.corrections import corrected_standing, corrections_of
from ..policy.groups import (
    comparison_key,
    headline,
    primary_measurement,
    serving_objectives,
    standing_of,
)
from ..policy.levels import LEVELS, evidence_level
from ..policy.ranks import Contender, Tier, benchmark_tiers, serving_tiers
from ..results import Group, Measurement, Run
from ..storage import standings
from ..storage.manifests import read_manifest
from ..storage.statements import corrected_runs, with_corrections
from ..storage.tables import NUMBER
from .snapshot import Snapshot, StoredManifest, contestant, setting_of, title_of

Keep = Callable[[int], bool]

_NO_PAGE = Page()
_NO_PLACE = Tier(None, None, [])


class Roster:
    def __init__(self, view: Snapshot, group: bytes) -> None:
        self._view, self.group = view, group
        self._corrected = corrected_runs(view.tables, group)
        if view.covers:
            self._corrected = set(filter(view.covers, self._corrected))

    def contenders(self, whole_at: Iterable[float] | None = None) -> Iterator[Contender]:
        """The eligible runs, best first. For `whole_at`, see `standings.contenders`."""
        counts = self._counts_here if self._corrected else self._view.covers
        return standings.contenders(self._view.tables, self.group, counts, whole_at)

    def others(self) -> list[int]:
        unranked = standings.unranked(self._view.tables, self.group)
        covers = self._view.covers
        return [*(filter(covers, unranked) if covers else unranked), *self.removed]

    @functools.cached_property
    def counts(self) -> standings.GroupCounts:
        if self._view.covers:
            eligible = sum(1 for _ in self.contenders())
            return standings.GroupCounts(eligible + len(self.others()), eligible)
        stored = standings.group_counts(self._view.tables, self.group)
        return stored._replace(eligible=stored.eligible - len(self.removed))

    @functools.cached_property
    def removed(self) -> list[int]:
        """The runs that would rank, but for a correction."""
        return list(filter(self._is_removed, self._corrected))

    def _counts_here(self, number: int) -> bool:
        if number in self._corrected:
            return not self._is_removed(number)
        return self._view.covers is None or self._view.covers(number)

    def _is_removed(self, number: int) -> bool:
        manifest = read_manifest(self._view.tables, number)
        if not isinstance(manifest.spec, RUN_KINDS) or standing_of(manifest.spec).reasons:
            return False
        if corrections_of(self._view, manifest.digest):
            return True
        # Two indexes know of each correction, so one that has lost it cannot bring a run back.
        if not with_corrections(self._view.tables, [manifest.digest]):
            reason = f"the indexes disagree about corrections of {format_digest(manifest.digest)}"
            raise DamagedStoreError(reason, hint="run `kistore reindex`")
        return False


class Ranking(Roster):
    """One group. A question's cost grows with the rows above its answer, not with the store."""

    def __init__(self, view: Snapshot, group: bytes) -> None:
        super().__init__(view, group)
        self.sample = standings.any_run(view.tables, group)
        self.setting = setting_of(view, self.sample)
        key = comparison_key(self.sample, view.find_spec)
        self._key = format_digest(key) if key else None

    def ranked(self, keep: Keep | None = None, most: int | None = None) -> Iterator[Run]:
        """`keep` chooses runs by number, and no more than `most` are looked for."""
        return self._rows_in(self.tiers(), keep, most)

    def _rows_in(self, tiers: Iterable[Tier], keep: Keep | None, most: int | None) -> Iterator[Run]:
        for tier in tiers:
            if numbers := [each.ident for each in tier.members if keep is None or keep(each.ident)]:
                yield from _in_display_order([self._row(self._view.held(n), tier) for n in numbers])
                if most is not None and (most := most - len(numbers)) <= 0:
                    return

    def unranked(self, keep: Keep | None = None) -> Iterator[Run]:
        kept = filter(keep, self.others()) if keep else self.others()
        yield from _in_display_order([self._row(self._view.held(n), _NO_PLACE) for n in kept])

    def rows_of(self, numbers: set[int]) -> Iterator[Run]:
        """Of these runs of the group. It reads no further than the worst of them."""
        costs = {}
        for held in map(self._view.held, numbers):
            standing = corrected_standing(self._view, held.manifest.digest, held.run)
            if standing.reasons:
                yield self._row(held, _NO_PLACE)
            else:
                costs[held.number] = standing.costs[0]
        if costs:
            is_dense = isinstance(self.sample, BenchmarkRun)
            tiers = benchmark_tiers(self.contenders(costs.values())) if is_dense else self.tiers()
            yield from self._rows_in(tiers, costs.__contains__, len(costs))

    def row_of(self, held: StoredManifest) -> Run:
        for row in self.rows_of({held.number}):
            return row
        raise _out_of_place(held)

    def leader(self, *, but: int | None = None) -> Run | None:
        """A run with the best value, which one that only ties with it by interval is not."""
        return self._leader_in(self.tiers(), but)

    def _leader_in(self, tiers: Iterable[Tier], but: int | None = None) -> Run | None:
        for tier in tiers:
            members = [each for each in tier.members if each.ident != but]
            if members and tier.rank:
                best = (each for each in members if each.costs == members[0].costs)
                rows = [self._row(self._view.held(each.ident), tier) for each in best]
                return _in_display_order(rows)[0]
        return None

    def summary(self) -> Group:
        tier = next(self.tiers(), None)
        leader = self._leader_in([tier]) if tier else None
        primary = headline(self.sample)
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
        )

    def tiers(self) -> Iterator[Tier]:
        tiers = benchmark_tiers if isinstance(self.sample, BenchmarkRun) else serving_tiers
        return tiers(self.contenders())

    def _row(self, held: StoredManifest, tier: Tier) -> Run:
        run, label, view = held.manifest.spec, held.label, self._view
        if not isinstance(run, RUN_KINDS):
            raise _out_of_place(held)
        # The run's bytes have been checked against their digest, so they can vouch for the index.
        standing = corrected_standing(view, held.manifest.digest, run)
        key, value = standings.standing_row(standing_of(run), NUMBER.pack(held.number))
        if (
            standing.group != self.group
            or view.tables.standings.get(key) != value
            or bool(standing.reasons) != (tier is _NO_PLACE)
        ):
            raise _out_of_place(held)

        primary, page = headline(run), label.page or _NO_PAGE
        objectives = None
        if not isinstance(run, BenchmarkRun):
            objectives = tuple(
                Measurement(
                    metric=m.metric, statistic=m.statistic, unit=m.unit, value=plain_number(m.value)
                )
                for m in serving_objectives(run)
            )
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
            unit=primary.unit if primary else None,
            interval=plain_interval(primary.interval) if primary else None,
            objectives=objectives,
            rank=tier.rank,
            frontier=tier.frontier,
            evidence=evidence_level(view, held.manifest.digest, run),
            reasons=standing.reasons or None,
            observed_at=run.observed_at,
            implementation=title_of(contestant(view, run)) or page.implementation,
            workload=self.setting.workload or page.workload,
            operation=self.setting.operation or page.operation,
            hardware=self.setting.hardware,
            contested=bool(view.contesting(held)),
        )


def _shared_unit(run: kinds.Run) -> str | None:
    """A benchmark group fixes the unit. A serving group does not."""
    primary = primary_measurement(run) if isinstance(run, BenchmarkRun) else None
    return primary.unit if primary else None


def _in_display_order(rows: list[Run]) -> list[Run]:
    """Higher evidence first, then the newer run, then the lower digest."""
    if len(rows) > 1:
        rows.sort(key=lambda row: row.digest)
        rows.sort(
            key=lambda row: (LEVELS.index(row.evidence), instant_order(row.observed_at)),
            reverse=True,
        )
    return rows


def _out_of_place(held: StoredManifest) -> DamagedStoreError:
    digest = format_digest(held.manifest.digest)
    return DamagedStoreError(f"the index of standings is wrong about {digest}")


def plain_interval(ends: tuple[float, float] | None) -> tuple[float, float] | None:
    return ends and (plain_number(ends[0]), plain_number(ends[1]))
