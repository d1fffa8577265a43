"""Finds the revision that a gate judges, and the history that it is judged against."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import KistoreError, NotComparableError, RefError, quoted
from ..importers.git import Repository, ci_job, is_commit_id
from ..phrases import did_you_mean
from ..query.filters import SHORTEST_COMMIT
from ..query.pushes import observed
from .order import DEFAULT_BRANCHES, Timeline
from .revisions import Revision, RevisionRun, SignerRuns
from .words import shown

ANCESTRY, TIME = "ancestry", "time"

_HOW_TO_MEASURE = "`kistore run -- COMMAND` measures the commit that is checked out"


class Head(NamedTuple):
    """The revision to judge, and its runs, which are all of the commit or all of changes to it."""

    signer: SignerRuns
    revision: Revision
    runs: list[RevisionRun]

    @property
    def is_dirty(self) -> bool:
        return self.runs[0].is_dirty


class Base(NamedTuple):
    """The measured revisions to judge against, the latest first."""

    line: Iterator[Revision]
    branch: str | None
    ordered_by: str


def find_head(signer: SignerRuns, name: str | None, repository: Repository | None) -> Head:
    """Return the revision of this name, by default the one checked out, or else the latest.

    Later runs of uncommitted changes are judged in place of the commit's own, unless the commit
    was named or the changes have been undone.
    """
    revision = _named(signer, name, repository) if name else _current(signer, repository)
    runs = signer.runs_at(revision.name)
    is_dirty = max(runs, key=lambda run: observed(run.held)).is_dirty
    if is_dirty and not all(run.is_dirty for run in runs):
        is_checked_out = repository and repository.resolve("HEAD") == revision.name
        is_undone = repository and is_checked_out and not repository.checkout.dirty
        is_dirty = not (name or is_undone)
    return Head(signer, revision, [run for run in runs if run.is_dirty == is_dirty])


def _current(signer: SignerRuns, repository: Repository | None) -> Revision:
    job = ci_job() if repository else None
    if commit := (repository and repository.resolve("HEAD")) or (job and job.commit):
        return _measured(signer, commit)
    return _measured(signer, signer.last_added())


def _named(signer: SignerRuns, name: str, repository: Repository | None) -> Revision:
    found = signer.named(name)
    if not any(each.name == name for each in found):
        if commit := repository and repository.resolve(name):
            return _measured(signer, commit)
        timeline = Timeline(signer)
        if not found and name in timeline.branches() and (tip := timeline.tip(name)):
            return tip
    if not found:
        raise NotComparableError(f"{quoted(name)} has no results", hint=_HOW_TO_MEASURE)
    return _one_of(found, name)


def _one_of(found: list[Revision], name: str) -> Revision:
    """Return the latest of the commits that were given one name. Raise if an id is ambiguous."""
    ids = [each.name for each in found if each.name.startswith(name.lower())]
    if len(ids) > 1:
        raise RefError(f"{quoted(name)} is the start of several commits", candidates=ids)
    return max(found, key=lambda each: each.moment)


def _measured(signer: SignerRuns, name: str) -> Revision:
    found = signer.revision(name) or next(iter(_shortened(signer, name)), None)
    if found is None:
        raise NotComparableError(f"{shown(name)} has no results", hint=_HOW_TO_MEASURE)
    return found


def _shortened(signer: SignerRuns, commit: str) -> Iterator[Revision]:
    """Return the revisions that are named by the start of a commit's id."""
    starts = (commit[:length] for length in range(SHORTEST_COMMIT, 40))
    return filter(None, map(signer.revision, starts if is_commit_id(commit) else ()))


class BaseFinder:
    """Finds the base of one head among one signer's revisions."""

    def __init__(self, head: Head, signer: SignerRuns, repository: Repository | None) -> None:
        self._head, self._name, self._signer = head, head.revision.name, signer
        knows_head = repository and is_commit_id(self._name) and repository.resolve(self._name)
        self._repository = repository if knows_head else None
        self._job = ci_job() if repository else None
        self._timeline = Timeline(signer, self._repository)
        self._place = head.signer.place(self._name)
        self._timeline.learn(self._place.parents)

    def find(self, base: str | None) -> Base:
        """Return the history up to the merge base with a branch or revision, or raise.

        By default that is a pull request's target, or else the default branch.
        """
        repository = self._repository
        if repository and repository.is_shallow and not repository.parents(self._name, 1):
            raise self._unreachable(base)
        base = base or self._default_base()
        if not (repository or self._place.parents or self._place.shallow):
            return self._by_time(base)
        tips = repository.tips(base) if repository and base else []
        is_branch = base is not None and not (tips or self._signer.named(base))
        if repository and tips:
            fork = repository.merge_base(self._name, tips)
            is_branch = repository.is_branch(str(base))
        elif repository and repository.is_shallow and base:
            raise self._unreachable(base)
        else:
            fork = self._stored_merge_base(base) if base else self._name
        # A commit that is part of its base is judged against what came before it.
        if fork == self._name and not self._head.is_dirty:
            fork = next(iter(self._timeline.parents(fork) or ()), None)
        branch = base if is_branch else None
        nearest = next(self._timeline.measured_ancestors(fork, branch), None) if fork else None
        if nearest is None:
            raise self._unreachable(base)
        return Base(self._line(nearest, branch), branch, ANCESTRY)

    def _default_base(self) -> str | None:
        job, repository = self._job, self._repository
        if job and job.target:
            return job.target
        if repository:
            names = filter(None, (repository.default_branch(), *DEFAULT_BRANCHES))
            if found := next(filter(repository.tips, names), None):
                return found
        known = self._timeline.branches()
        usual = next((name for name in DEFAULT_BRANCHES if name in known), None)
        # Without a base, a branch would be judged against its own earlier pushes.
        return usual or self._timeline.first_branch()

    def _stored_merge_base(self, base: str) -> str | None:
        timeline = self._timeline
        if found := self._signer.named(base):
            ancestors = set(timeline.ancestors(_one_of(found, base).name))
            return timeline.merge_base(self._name, ancestors.__contains__)

        def is_on_branch(name: str) -> bool:
            revision = self._head.revision if name == self._name else self._signer.revision(name)
            return revision is not None and base in revision.branches

        fork = timeline.merge_base(self._name, is_on_branch)
        if fork is None:
            self._check_branch(base)
        return fork

    def _by_time(self, base: str | None) -> Base:
        """Return the base's revisions from before the head was measured."""
        head, timeline = self._head, self._timeline
        if base and (found := self._signer.named(base)):
            start = _one_of(found, base)
            if start.name == self._name and not head.is_dirty:
                raise NotComparableError(f"no baseline: {quoted(base)} is the revision to judge")
            return Base(self._line(start, None), None, TIME)
        branch = base or min(head.revision.branches, default=None)
        if base and base not in head.revision.branches:
            self._check_branch(base)
        is_on_it = branch in head.revision.branches or branch is None
        if head.is_dirty and is_on_it and self._signer is head.signer:
            return Base(self._line(head.revision, branch), branch, TIME)
        until = head.revision.moment if is_on_it else max(observed(run.held) for run in head.runs)
        earlier = timeline.by_time(branch, until)
        # A job may well measure a branch first and its base afterwards.
        later = () if is_on_it else timeline.by_time(branch)
        nearest = next((e for e in itertools.chain(earlier, later) if e.name != self._name), None)
        if nearest is None:
            reason = f"no baseline: nothing was measured before {shown(self._name)}"
            raise NotComparableError(reason, hint="measure the base first")
        return Base(self._line(nearest, branch), branch, TIME)

    def _line(self, start: Revision, branch: str | None) -> Iterator[Revision]:
        line = self._timeline.line(start, branch or min(start.branches, default=None))
        return (each for each in line if each.name != self._name or self._head.is_dirty)

    def _check_branch(self, base: str) -> None:
        """Raise unless some run is of this branch."""
        known = self._timeline.branches()
        if base not in known:
            raise NotComparableError(
                f"unknown base {quoted(base)}: no run of {self._signer.origin} is of that branch "
                "or revision",
                hint=did_you_mean(base, known) if known else "measure the base first",
            )

    def _unreachable(self, base: str | None) -> KistoreError:
        of_base = f" on {quoted(base)}" if base else ""
        if self._repository.is_shallow if self._repository else self._place.shallow:
            return NotComparableError(
                f"the clone is shallow, and shows no measured ancestor of {shown(self._name)}"
                + of_base,
                hint="run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`",
            )
        return NotComparableError(
            f"no baseline: {self._signer.origin} has no results for an ancestor of "
            f"{shown(self._name)}{of_base}",
            hint="measure the base first, or rebase onto a commit that was measured",
        )
