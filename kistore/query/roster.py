"""Which runs of a group count: the `standings` index, less what corrections remove."""

import functools
from collections.abc import Iterable, Iterator

from ..canonical import format_digest
from ..errors import DamagedStoreError
from ..manifests.kinds import RUN_KINDS
from ..policy.corrections import corrections_of
from ..policy.ranks import Contender
from ..policy.standing import standing_of
from ..storage import standings
from ..storage.holdings import read_manifest
from ..storage.statements import corrected_runs, with_corrections
from .snapshot import Snapshot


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
