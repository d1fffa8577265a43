"""Reads the runs of one signer, revision by revision, through the index of revisions.

A history never mixes signers. Otherwise any followed log could add results, a branch or ancestors
of its own to another's, and so move a baseline.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ..canonical import format_digest
from ..errors import RefError, quoted
from ..importers.git import is_commit_id
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.places import NOWHERE, Place, place_in, revision_of
from ..manifests.software import Candidate
from ..phrases import did_you_mean
from ..policy.corrections import corrections_of
from ..query.filters import SHORTEST_COMMIT
from ..query.pushes import Moment, committed, is_dirty
from ..query.snapshot import Snapshot, StoredManifest
from ..storage.logs import own_log
from ..storage.manifests import (
    read_label,
    read_manifest,
    referrers,
    values_of,
    with_value,
    with_values,
)
from ..storage.tables import NUMBER


class RevisionRun(NamedTuple):
    """A run, and the implementation that it measures."""

    held: StoredManifest
    software: StoredManifest

    @property
    def is_dirty(self) -> bool:
        return is_dirty(self.software.manifest.spec)


class Revision(NamedTuple):
    """What some runs say of their revision. `moment` is its place in time."""

    name: str
    moment: Moment
    branches: frozenset[str]

    @property
    def at(self) -> str:
        return f"{self.moment[0][0]}Z"


class SignerRuns:
    """The runs that one log holds, or the logs of one chain of keys, with their own labels."""

    def __init__(self, view: Snapshot, logs: list[int], most_runs: int | None) -> None:
        """`logs` are the logs' numbers, the latest first.

        Reading a revision stops one run after `most_runs`, so that a caller can tell it has more.
        """
        self.view, self._logs = view, logs
        self._limit = None if most_runs is None else most_runs + 1
        self.origin = view.logs[logs[0]].key.name
        self.runs_at = functools.lru_cache(maxsize=64)(self._read_runs)
        self.revision = functools.cache(self._read_revision)
        self.place = functools.cache(self._read_place)

    @property
    def is_own(self) -> bool:
        return own_log(self.view.tables).ident in self._logs

    @functools.cached_property
    def sampled(self) -> list[Revision]:
        """Every revision, as one of its runs shows it.

        That is cheap, and the true `moment` is no later. It may have more `branches`.
        """
        return list(self._samples())

    def has_revisions(self, besides: str | None = None) -> bool:
        """Whether it has measured any revision, other than the one named."""
        return any(each.name != besides for each in self._samples())

    def last_added(self) -> str:
        """Return the revision of the run that came into the store last, even if it is retracted."""
        last = int.from_bytes(self.view.tables.holdings.last_key()[: NUMBER.size])
        for held in filter(None, map(self._held, range(last, -1, -1))):
            if isinstance(run := held.manifest.spec, BenchmarkRun) and (
                name := revision_of(self.view.find_spec(run.implementation_digest))
            ):
                return name
        raise RefError("no run names its revision")

    def named(self, text: str) -> list[Revision]:
        """Return the measured revisions that have this name, or whose id begins so."""
        start, tables = text.lower(), self.view.tables
        numbers: Iterator[int | None] = with_value(tables, "revision", start)
        if len(start) >= SHORTEST_COMMIT:
            numbers = with_values(tables, "revision", lambda v: v == start or len(v) == 40, start)
        found = (self._held(number) for number in numbers if number is not None)
        names = {revision_of(each.manifest.spec) for each in found if each}
        exact = {text} & names
        return list(filter(None, map(self.revision, sorted(filter(None, exact or names)))))

    def _samples(self) -> Iterator[Revision]:
        for value in values_of(self.view.tables, "revision"):
            seen = set()
            for software in self._implementations(value):
                name = revision_of(software.manifest.spec)
                # An implementation with a commit is also listed under the name of its revision.
                if name is None or name.lower() != value or name in seen:
                    continue
                if run := next(self._runs_of(software), None):
                    seen.add(name)
                    yield _summary(name, [run.held])
                    # Unlike an id, a name can have another spelling that differs in case alone.
                    if is_commit_id(name):
                        break

    def _read_runs(self, name: str) -> list[RevisionRun]:
        """Return the runs of a revision that have not been retracted or superseded."""
        runs = (
            run
            for software in self._implementations(name.lower())
            if revision_of(software.manifest.spec) == name
            for run in self._runs_of(software)
            if not corrections_of(self.view, run.held.manifest.digest)
        )
        return list(itertools.islice(runs, self._limit))

    def _read_revision(self, name: str) -> Revision | None:
        """Return a revision, or None if no run of it counts."""
        runs = self.runs_at(name)
        return _summary(name, [run.held for run in runs]) if runs else None

    def _read_place(self, name: str) -> Place:
        """Return the ancestors that were stored with a revision, from a whole clone if possible."""
        best = NOWHERE
        for software in self._implementations(name.lower()):
            place = place_in(software.label)
            if revision_of(software.manifest.spec) == name and (place.parents or place.shallow):
                best = max(place, best, key=lambda each: len(each.parents))
                if not place.shallow:
                    return place
        return best

    def _implementations(self, value: str) -> Iterator[StoredManifest]:
        return filter(None, map(self._held, with_value(self.view.tables, "revision", value)))

    def _runs_of(self, software: StoredManifest) -> Iterator[RevisionRun]:
        digest = format_digest(software.manifest.digest)
        is_candidate = isinstance(software.manifest.spec, Candidate)
        for held in filter(None, map(self._held, referrers(self.view.tables, digest))):
            run = held.manifest.spec
            if isinstance(run, BenchmarkRun) and run.implementation_digest == digest:
                # The revisions in a catalog are of many projects, and are no history.
                if not is_candidate and held.label.place is None:
                    return
                yield RevisionRun(held, software)

    def _held(self, number: int) -> StoredManifest | None:
        """Return a manifest with this signer's label, or None if only others hold it."""
        tables = self.view.tables
        holdings = [each for each in self.view.holdings(number) if each.log in self._logs]
        if not holdings:
            return None
        holdings.sort(key=lambda each: self._logs.index(each.log))
        label = read_label(tables, holdings[0].label)
        return StoredManifest(number, read_manifest(tables, number), label, holdings)


def _summary(name: str, runs: list[StoredManifest]) -> Revision:
    # The earliest counts, so that measuring a revision again does not move it.
    branches = frozenset(filter(None, (place_in(held.label).branch for held in runs)))
    return Revision(name, min(map(committed, runs)), branches)


def signers(view: Snapshot, most_runs: int | None = None) -> list[SignerRuns]:
    """Return the signers whose logs count: the store's own, then the rest in order of credit."""
    counted = {log.ident for log in view.counted_logs}
    chains = (
        tuple(each.ident for each in reversed(view.chain_logs(log.key)) if each.ident in counted)
        for log in view.counted_logs
    )
    found = [SignerRuns(view, list(chain), most_runs) for chain in dict.fromkeys(chains)]
    return sorted(found, key=lambda each: not each.is_own)


def signer_named(found: list[SignerRuns], origin: str) -> SignerRuns:
    """Return the signer whose latest log has this origin, or raise."""
    by_origin = {each.origin: each for each in found}
    if origin not in by_origin:
        raise RefError(f"no log is named {quoted(origin)}", hint=did_you_mean(origin, by_origin))
    return by_origin[origin]
