"""Puts a signer's revisions in order: by ancestry where it is known, and otherwise by time."""

import heapq
import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterator

from ..importers.git import Repository, is_commit_id
from ..query.pushes import Moment
from .revisions import Revision, SignerRuns

DEFAULT_BRANCHES = ("main", "master", "trunk")

_ANCESTORS_PER_QUESTION = 500
# Without a repository, a merge base is looked for among this many ancestors.
_MOST_SEARCHED = 300


class Timeline:
    """The order of one signer's revisions.

    Parents come from the `repository` if it is given and knows them, and otherwise from labels.
    """

    def __init__(self, signer: SignerRuns, repository: Repository | None = None) -> None:
        self.signer, self._repository = signer, repository
        self._parents: dict[str, list[str]] = {}
        self._seen: set[str] = set()

    def learn(self, parents: dict[str, list[str]]) -> None:
        """Take note of the parents of some commits. What is known already stays."""
        for child in parents.keys() - self._parents.keys():
            self._parents[child] = parents[child]

    def parents(self, name: str) -> list[str] | None:
        """Return a revision's parents, or None if they are unknown."""
        if name not in self._seen and is_commit_id(name):
            self._seen.add(name)
            if self._repository and name not in self._parents:
                self.learn(self._repository.parents(name, _ANCESTORS_PER_QUESTION))
            self.learn(self.signer.place(name).parents)
        return self._parents.get(name)

    def branches(self) -> list[str]:
        """Return the branches that were measured, those with most revisions first."""
        counts = Counter(name for each in self.signer.sampled for name in each.branches)
        return sorted(counts, key=lambda name: (-counts[name], name))

    def default_branch(self) -> str | None:
        """Return the branch that a project would call its own, or None if runs name no branch."""
        known = self.branches()
        return next((name for name in (*DEFAULT_BRANCHES, *known) if name in known), None)

    def first_branch(self) -> str | None:
        """Return the branch of the oldest revision that has one."""
        on_branches = (each for each in self.signer.sampled if each.branches)
        oldest = min(on_branches, key=lambda each: each.moment, default=None)
        return min(oldest.branches) if oldest else None

    def tip(self, branch: str | None) -> Revision | None:
        """Return the latest revision of a branch that is no ancestor of another on it.

        A force-push leaves several that are not, and the latest of them is the new tip.
        """
        ancestors: set[str] = set()
        for each in self.signer.sampled:
            if _is_on(each, branch):
                ancestors.update(*self.signer.place(each.name).parents.values())
        first, second = itertools.tee(self.by_time(branch))
        return next((each for each in first if each.name not in ancestors), next(second, None))

    def by_time(self, branch: str | None, before: Moment | None = None) -> Iterator[Revision]:
        """Yield the revisions of a branch, or for None those of no branch, the latest first."""
        return self._latest_first(lambda each: _is_on(each, branch), before)

    def measured_ancestors(self, start: str, branch: str | None) -> Iterator[Revision]:
        """Yield the measured revisions from `start` back, as far as first parents are known."""
        return filter(None, map(self.signer.revision, self._first_parents(start, branch)))

    def line(self, start: Revision, branch: str | None) -> Iterator[Revision]:
        """Yield a revision and the measured ones before it, the latest first.

        Where ancestry runs out, the branch goes on by time, and then the revisions of no branch,
        such as an imported history.
        """
        seen: set[str] = set()
        earlier: Iterator[Revision] | None = None
        current: Revision | None = start
        while current:
            oldest, name = current, current.name
            for name in self._first_parents(current.name, branch):
                if name in seen:
                    break
                seen.add(name)
                if found := self.signer.revision(name):
                    oldest = found
                    yield found
            if self.parents(name) == []:
                return
            earlier = earlier or self._before(oldest, branch)
            current = next(
                (e for e in earlier if e.name not in seen and e.moment < oldest.moment), None
            )

    def ancestors(self, start: str, stop: Callable[[str], bool] | None = None) -> list[str]:
        """Return a revision and its nearest ancestors, without looking past those that `stop`."""
        found, waiting = {start: None}, deque([start])
        while waiting and len(found) < _MOST_SEARCHED:
            name = waiting.popleft()
            parents = () if stop and stop(name) else self.parents(name) or ()
            for parent in parents:
                if parent not in found:
                    found[parent] = None
                    waiting.append(parent)
        return list(found)

    def merge_base(self, head: str, is_in_base: Callable[[str], bool]) -> str | None:
        """Return the latest ancestor of `head`, or `head` itself, that is part of the base."""
        found = list(filter(is_in_base, self.ancestors(head, is_in_base)))
        # A branch that has merged its base reaches that at several commits.
        older = {each for name in found for each in self.ancestors(name)[1:]} if found[1:] else ()
        return next((name for name in found if name not in older), None)

    def _first_parents(self, name: str, branch: str | None) -> Iterator[str]:
        # Labels may be false, and so have a cycle.
        seen = set()
        while name not in seen:
            seen.add(name)
            parents = self.parents(name)
            yield name
            if not parents:
                return
            name = parents[0]
            if parents[1:] and branch:
                # After a fast-forward to a branch that had merged this one, it is a later parent.
                measured = filter(None, map(self.signer.revision, parents))
                name = next((each.name for each in measured if branch in each.branches), name)

    def _before(self, revision: Revision, branch: str | None) -> Iterator[Revision]:
        """Yield the earlier revisions of a branch, and then those of no branch before them all."""
        oldest = revision
        for oldest in self.by_time(branch, revision.moment):
            yield oldest
        if branch:
            yield from self.by_time(None, oldest.moment)

    def _latest_first(
        self, wanted: Callable[[Revision], bool], before: Moment | None
    ) -> Iterator[Revision]:
        """Yield revisions by their true moment, reading only those whose sample is late enough."""
        samples = sorted(self.signer.sampled, key=lambda each: each.moment, reverse=True)
        waiting: list[_Later] = []
        for sample in samples:
            while waiting and waiting[0].revision.moment >= sample.moment:
                yield heapq.heappop(waiting).revision
            found = self.signer.revision(sample.name)
            if found and wanted(found) and (before is None or found.moment < before):
                heapq.heappush(waiting, _Later(found))
        while waiting:
            yield heapq.heappop(waiting).revision


class _Later:
    """Sorts revisions so that a heap has the latest on top."""

    def __init__(self, revision: Revision) -> None:
        self.revision = revision

    def __lt__(self, other: "_Later") -> bool:
        return self.revision.moment > other.revision.moment


def _is_on(revision: Revision, branch: str | None) -> bool:
    return branch in revision.branches if branch else not revision.branches
