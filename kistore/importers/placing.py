"""Gives the manifests of a result file or a `record` their place in history."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ..arguments import PathLike
from ..errors import InputError, quoted
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.manifest import Labelled
from ..manifests.places import NOWHERE, Place, place_in, revision_of, with_place
from .git import Repository, is_commit_id
from .runs import digest_text

_LONGEST_BRANCH = 255


def check_branch(branch: object) -> None:
    """Raise unless the value is None or can be the name of a branch."""
    if branch is not None and not (isinstance(branch, str) and is_branch_name(branch)):
        raise InputError(f"{quoted(str(branch))} cannot be the name of a branch")


def is_branch_name(text: str) -> bool:
    """Whether the text is a branch's name, and not a tool's word for a detached head."""
    is_plain = text.isprintable() and " " not in text
    return is_plain and 0 < len(text) <= _LONGEST_BRANCH and text != "HEAD"


class Placer:
    """Adds the branch that the user named, and what git knows if it is to be asked."""

    def __init__(self, branch: str | None, git: bool | PathLike | None) -> None:
        self._branch = branch
        self._repository = Repository.at(git) if git else None
        # The commit of each implementation so far, by its digest.
        self._commits: dict[str, str] = {}
        self._with_ancestors: set[str] = set()

    def identity(self, known: Mapping[str, Any], revision: str | None) -> dict[str, Any]:
        """Return a Candidate's `commit` and `dirty` from git, unless the file names the code.

        That is the commit that `revision` stands for, or by default the one that is checked out.
        """
        repository = self._repository
        if repository is None or "commit" in known:
            return {}
        checkout = repository.checkout
        name = revision or known.get("revision")
        commit = repository.resolve(name) if name else checkout.commit
        if commit is None and revision:
            hint = "name a commit of this repository, or leave out --git"
            raise InputError(f"git does not know the revision {quoted(revision)}", hint=hint)
        if commit is None:
            return {}
        return {"commit": commit, "dirty": checkout.dirty and commit == checkout.commit}

    def placed(self, item: Labelled) -> Labelled:
        """Return a manifest with its place. An implementation must come before its runs."""
        spec, repository = item.manifest.spec, self._repository
        if isinstance(spec, BenchmarkRun):
            place = self._of_run(
                place_in(item.label), self._commits.get(spec.implementation_digest)
            )
        elif repository and (commit := revision_of(spec)) and is_commit_id(commit):
            self._commits[digest_text(item)] = commit
            # A file may have hundreds of implementations, and one copy of the ancestors will do.
            if commit in self._with_ancestors:
                return item
            self._with_ancestors.add(commit)
            place = replace(repository.place_of(commit), committed_at=None)
        else:
            return item
        return item if place == NOWHERE else Labelled(item.manifest, with_place(item.label, place))

    def _of_run(self, from_file: Place, commit: str | None) -> Place:
        branch, when = self._branch, from_file.committed_at
        if commit and (repository := self._repository):
            when = repository.place_of(commit).committed_at or when
            if commit == repository.checkout.commit:
                branch = branch or repository.checkout.branch
        return Place(branch=branch or from_file.branch, committed_at=when)
