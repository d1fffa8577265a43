"""Sorts a group's runs into those that rank and those that do not, under a view's policy."""

import functools
import heapq
import itertools
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ..canonical import format_digest
from ..errors import DamagedStoreError
from ..manifests import kinds
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import split_unit
from ..policy import RULES_1
from ..policy.corrections import corrected_standing, corrections_of
from ..policy.groups import Standing, direction_of, shown_measurement, standing_of
from ..policy.ranks import Contender, without_intervals
from ..policy.reruns import RERUN, reruns_set_apart
from ..policy.trust import MAINTAINER
from ..storage import standings
from ..storage.corrected import Ground, author_hash, corrected_runs, with_grounds
from ..storage.objects import read_object
from ..storage.statements import with_corrections
from ..storage.tiers import LARGE_GROUP
from .display_order import age, in_display_order, lazily_ordered
from .snapshot import Snapshot, StoredManifest

BEYOND_FLOOR = "BEYOND_FLOOR"


class GroupMembers:
    """One group's runs, by their numbers.

    It applies corrections, the policy's switches, a floor and the view's `covers`, and builds no
    rows.
    """

    def __init__(self, view: Snapshot, group: bytes) -> None:
        self._view, self.group = view, group
        self._too_good: set[int] = set()

    @functools.cached_property
    def sample(self) -> kinds.Run:
        """Any one run of the group, for what they all share."""
        return standings.any_run(self._view.tables, self.group)

    def set_floor(self, value: float) -> None:
        """Keep the runs from ranking whose value is better than this one."""
        primary = shown_measurement(self.sample)
        if direction := primary and direction_of(self.sample, primary):
            limit, rows = direction * value, self.contenders()
            beyond = itertools.takewhile(lambda row: standings.cost_of(row) < limit, rows)
            self._too_good = {row.ident for row in beyond}

    def is_beyond_floor(self, number: int) -> bool:
        """Whether the floor keeps a run from ranking."""
        return number in self._too_good

    def contenders(self, whole_at: Iterable[float] | None = None) -> Iterator[Contender]:
        """Return the eligible runs, best first. For `whole_at`, see `standings.ranked`."""
        view = self._view
        if self._is_unranked_by_rules:
            return iter(())
        left_out = self._left_out

        def takes_a_place(number: int) -> bool:
            return number not in left_out and self._counts(number)

        counts = takes_a_place if left_out else view.covers
        rows = standings.ranked(view.tables, self.group, counts, whole_at)
        if self.restored:
            aside = standings.set_aside(view.tables, self.group)
            placed = self.restored - left_out
            rows = standings.with_others(rows, [row for row in aside if row.ident in placed])
        return without_intervals(rows) if view.policy.settings.ties_off else rows

    def standing(self, held: StoredManifest) -> Standing:
        """Return the standing of one of the group's runs, with every reason why it cannot rank."""
        standing = corrected_standing(self._view, held.manifest.digest, held.run, self._view.rules)
        if held.number in self._too_good:
            return replace(standing, reasons=(BEYOND_FLOOR,))
        return replace(standing, reasons=(RERUN,)) if held.number in self.reruns else standing

    def ineligible(self) -> Iterator[int]:
        """Return the runs that do not rank, removed ones included, in the order to show them."""
        view, tables, group = self._view, self._view.tables, self.group
        everyone, left_out = self._is_unranked_by_rules, self._left_out
        left_out_rows = []
        if everyone or left_out:
            ranked = standings.ranked(tables, group, view.covers)
            left_out_rows = [row for row in ranked if everyone or row.ident in left_out]
        if not tables.is_format_2:
            rows = (*standings.unranked(tables, group), *left_out_rows)
            return in_display_order(view, [row for row in rows if self._counts(row.ident)])
        left_out_rows.sort(key=age)
        placed = set() if everyone else self.restored - left_out

        def rows_with(evidence: bytes) -> Iterator[Contender]:
            merged = heapq.merge(
                standings.unranked(tables, group, evidence),
                standings.set_aside(tables, group, evidence),
                (row for row in left_out_rows if row.order[:1] == evidence),
                key=age,
            )
            return (row for row in merged if row.ident not in placed and self._counts(row.ident))

        return lazily_ordered(view, rows_with)

    @functools.cached_property
    def counts(self) -> standings.GroupCounts:
        """How many runs the group has, and how many of them are eligible."""
        view, stored = self._view, self._stored_counts
        if view.covers or self._is_unranked_by_rules:
            runs, rows = view.members(self.group), self.contenders()
            return standings.GroupCounts(sum(1 for _ in runs), sum(1 for _ in rows))
        eligible = stored.eligible - stored.set_aside + len(self.restored) - len(self._left_out)
        return standings.GroupCounts(stored.runs, eligible)

    @functools.cached_property
    def failed(self) -> int:
        """How many runs are not eligible in themselves, without those that were withdrawn."""
        view, tables = self._view, self._view.tables
        count = self._stored_counts.runs - self._stored_counts.eligible
        if count and view.covers:
            count = sum(view.covers(row.ident) for row in standings.unranked(tables, self.group))
        if not (count and tables.corrected.has_prefix(self.group)):
            return count
        if tables.is_format_2:
            named = with_grounds(tables, self.group, lambda ground: not ground.is_eligible)
        else:
            named = (n for n in corrected_runs(tables, self.group) if not self._could_rank(n))
        return count - sum(map(self._is_withdrawn, view.counted(named)))

    @functools.cached_property
    def removed(self) -> set[int]:
        """The numbers of the runs that would rank if a correction had not removed them."""
        aside = (row.ident for row in standings.set_aside(self._view.tables, self.group))
        return set(self._view.counted(aside)) - self.restored | self.removed_in_place

    @functools.cached_property
    def removed_in_place(self) -> set[int]:
        """The runs that a correction removes, though the index has them as RANKED.

        Format 1 sets no run aside. In format 2 these are runs whose cancellation has no effect.
        """
        view, tables = self._view, self._view.tables
        if tables.is_format_2:
            named = with_grounds(tables, self.group, lambda g: g.is_eligible and g.is_cancelled)
        else:
            named = filter(self._could_rank, corrected_runs(tables, self.group))
        return set(filter(self._is_withdrawn, view.counted(named)))

    @functools.cached_property
    def reruns(self) -> set[int]:
        """The numbers of the runs that would rank if the policy did not set reruns apart."""
        view = self._view
        if not view.policy.settings.reruns_apart:
            return set()
        rows = standings.contenders(view.tables, self.group, view.covers)
        numbers = {read_object(view.tables, row.ident)[0]: row.ident for row in rows}
        return {numbers[run] for run in reruns_set_apart(view, numbers)} - self.removed

    @property
    def has_stored_tiers(self) -> bool:
        """Whether the tiers that the store keeps for a large group are those of this view."""
        view = self._view
        return (
            self._stored_counts.eligible >= LARGE_GROUP
            and view.tables.is_format_2
            and isinstance(self.sample, BenchmarkRun)
            and not (view.covers or view.policy.settings.ties_off)
            and not (self.restored or self._left_out)
        )

    @functools.cached_property
    def _stored_counts(self) -> standings.GroupCounts:
        return standings.group_counts(self._view.tables, self.group)

    @property
    def _left_out(self) -> set[int]:
        """The runs that take no place, though the index has them as RANKED or they are restored."""
        return self.reruns.union(self.removed_in_place, self._too_good)

    @functools.cached_property
    def restored(self) -> set[int]:
        """The runs that the index has set aside, but that no correction removes."""
        view = self._view
        if not self._stored_counts.set_aside:
            return set()
        maintainers = set(map(author_hash, view.policy.keys_with_role(MAINTAINER)))
        ended = set(map(author_hash, view.policy.frontiers))

        def is_in_doubt(ground: Ground) -> bool:
            # While every held entry counts, a log's own entries lie within its key's frontier.
            counts = not view.covers and (ground.is_in_own_log or ground.author not in ended)
            is_removed = counts and (ground.is_sole_holder or ground.author in maintainers)
            return ground.is_eligible and not (is_removed or ground.is_cancelled)

        doubtful = view.counted(with_grounds(view.tables, self.group, is_in_doubt))
        return set(itertools.filterfalse(self._is_withdrawn, doubtful))

    @property
    def _is_unranked_by_rules(self) -> bool:
        """Whether the view's rules do not know the direction that the group's unit states."""
        if self._view.rules != RULES_1 or not isinstance(self.sample, BenchmarkRun):
            return False
        primary = shown_measurement(self.sample)
        return bool(primary and split_unit(primary.unit)[1])

    def _counts(self, number: int) -> bool:
        return self._view.covers is None or self._view.covers(number)

    def _could_rank(self, number: int) -> bool:
        return not standing_of(self._view.run(number)[1], self._view.rules).reasons

    def _is_withdrawn(self, number: int) -> bool:
        """Whether a correction removes a run that the index lists as corrected."""
        digest = read_object(self._view.tables, number)[0]
        if corrections_of(self._view, digest):
            return True
        # Two indexes record each correction. They must agree, so that damage to one cannot silently
        # bring a run back.
        if not with_corrections(self._view.tables, [digest]):
            reason = f"the indexes disagree about corrections of {format_digest(digest)}"
            raise DamagedStoreError(reason, hint="run `kistore reindex`")
        return False
