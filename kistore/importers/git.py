"""Asks git, and the variables of CI services, for a checkout's commit, branch and ancestors."""

import functools
import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from ..arguments import PathLike
from ..caching import RecentValues
from ..errors import InputError, quoted
from ..manifests.places import Place
from .probes import output_of

# A label lists this many ancestors along the first parents, and as many along all parents. Measured
# commits that are further apart are ordered by time.
_ANCESTORS_IN_LABEL = 64

# A harness may record hundreds of runs of one commit, whose ancestors never change.
_PLACES = RecentValues[tuple[str, str], Place](4)


class _Service(NamedTuple):
    """The variables of a CI service. Of several `branches`, the first that is set counts."""

    commit: str
    branches: tuple[str, ...]
    target: str


_SERVICES = (
    _Service("GITHUB_SHA", ("GITHUB_HEAD_REF", "GITHUB_REF_NAME"), "GITHUB_BASE_REF"),
    _Service(
        "CI_COMMIT_SHA",
        ("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH"),
        "CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
    ),
    _Service("BUILDKITE_COMMIT", ("BUILDKITE_BRANCH",), "BUILDKITE_PULL_REQUEST_BASE_BRANCH"),
    _Service("CIRCLE_SHA1", ("CIRCLE_BRANCH",), ""),
    _Service("GIT_COMMIT", ("CHANGE_BRANCH", "BRANCH_NAME", "GIT_BRANCH"), "CHANGE_TARGET"),
)


class CiJob(NamedTuple):
    """What a CI service is building. `target` is the branch that a pull request is for."""

    commit: str
    branch: str | None
    target: str | None


class Checkout(NamedTuple):
    """The commit that is checked out, its branch if known, and whether tracked files differ."""

    commit: str
    branch: str | None
    dirty: bool


def is_commit_id(text: str | None) -> bool:
    """Whether the text is a whole commit id."""
    return bool(re.fullmatch("[0-9a-f]{40}", text or ""))


def ci_job() -> CiJob | None:
    """Return what the variables of a CI service say, or None outside CI."""
    for service in _SERVICES:
        if is_commit_id(commit := os.environ.get(service.commit, "")):
            branch = next(filter(None, map(os.environ.get, service.branches)), None)
            branch = branch and branch.removeprefix("origin/")
            target = os.environ.get(service.target) or None
            # A fork's `main` is not the project's.
            return CiJob(
                commit, f"fork/{branch}" if target and branch == target else branch, target
            )
    return None


class Repository:
    """The git repository around a folder. Where there is none, or no git, it knows nothing."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._places: dict[str, Place] = {}
        self._resolved: dict[str, str | None] = {}

    def __fspath__(self) -> str:
        return self.folder

    @classmethod
    def at(cls, git: PathLike | bool) -> "Repository":
        """Return the repository that a `git` argument names. `True` is the working folder's.

        A `Repository` stands for itself, and so keeps the answers that it has had.
        """
        if not isinstance(git, bool | str | os.PathLike):
            raise InputError(f"`git` must be True, False or a folder, and not {type(git).__name__}")
        if isinstance(git, Repository):
            return git
        return cls("." if isinstance(git, bool) else os.fspath(git))

    @functools.cached_property
    def checkout(self) -> Checkout:
        """What is checked out, or else what the CI service is building. It raises if neither."""
        commit, job = self.resolve("HEAD"), ci_job()
        if commit is None and job is None:
            reason = f"{quoted(self.folder)} is in no git repository that has a commit"
            raise InputError(reason, hint="name the revision and the branch instead")
        if commit is None:
            assert job is not None
            return Checkout(job.commit, job.branch, dirty=False)
        # A job may check out another commit than the one that it was started for.
        branch = job.branch if job and job.commit == commit else None
        branch = branch or self._ask("symbolic-ref", "-q", "HEAD").removeprefix("refs/heads/")
        changes = self._ask("--no-optional-locks", "status", "--porcelain", "--untracked-files=no")
        return Checkout(commit, branch or None, dirty=bool(changes))

    def resolve(self, name: str) -> str | None:
        """Return the id of the commit that a name or an id stands for, or None."""
        if name not in self._resolved:
            found = self._ask("rev-parse", "-q", "--verify", "--end-of-options", name + "^{commit}")
            self._resolved[name] = found if is_commit_id(found) else None
        return self._resolved[name]

    def tips(self, name: str) -> list[str]:
        """Return the commits of a name here and at `origin`, since either may be out of date."""
        # Expressions such as HEAD~1 are about this clone alone.
        is_relative = re.search(r"^HEAD$|[~^@]", name)
        names = [name] if is_relative else [name, f"refs/remotes/origin/{name}"]
        return list(filter(None, map(self.resolve, names)))

    def is_branch(self, name: str) -> bool:
        """Whether a branch has this name, here or at `origin`."""
        refs = f"refs/heads/{name}", f"refs/remotes/origin/{name}"
        return any(self._ask("show-ref", "--verify", ref) for ref in refs)

    def default_branch(self) -> str | None:
        """Return the name of the default branch of `origin`, if the clone noted it."""
        found = self._ask("symbolic-ref", "-q", "refs/remotes/origin/HEAD")
        return found.removeprefix("refs/remotes/origin/") or None

    def merge_base(self, commit: str, tips: list[str]) -> str | None:
        """Return the latest ancestor that a commit shares with any of the tips, or None."""
        return self._ask("merge-base", commit, *tips) or None

    @functools.cached_property
    def is_shallow(self) -> bool:
        return self._ask("rev-parse", "--is-shallow-repository") == "true"

    def parents(self, commit: str, count: int) -> dict[str, list[str]]:
        """Return the parents of a commit and of its nearest ancestors, as far as they are known."""
        found = {}
        for way in (["--first-parent"], []):
            listed = self._ask("rev-list", "--parents", f"--max-count={count}", *way, commit, "--")
            for child, *parents in map(str.split, listed.splitlines()):
                # Where a shallow clone ends, git shows a commit as if it had no parents.
                if parents or not self.is_shallow:
                    found[child] = parents
        return found

    def place_of(self, commit: str) -> Place:
        """Return a commit's time, ancestors and web address, or nothing if it is unknown here."""
        if commit not in self._places:
            read = functools.partial(self._read_place, commit)
            is_settled = commit == self.resolve("HEAD") and not self.is_shallow
            key = os.path.realpath(self.folder), commit
            self._places[commit] = _PLACES.get(key, read) if is_settled else read()
        return self._places[commit]

    def _read_place(self, commit: str) -> Place:
        seconds = self._ask("rev-list", "--timestamp", "--max-count=1", commit, "--").split()[:1]
        if not seconds:
            return Place()
        moment = datetime.fromtimestamp(min(int(seconds[0]), 2**37), UTC)
        return Place(
            committed_at=moment.strftime("%Y-%m-%dT%H:%M:%SZ"),
            parents=self.parents(commit, _ANCESTORS_IN_LABEL),
            shallow=self.is_shallow,
            repository=self._web_address,
        )

    @functools.cached_property
    def _web_address(self) -> str | None:
        """The address of `origin` as https, without the credentials that a remote may hold."""
        remote = self._ask("config", "--get", "remote.origin.url")
        found = re.fullmatch(
            r"(?:(?:https|ssh)://(?:[^/]*@)?([\w.-]+)/|[\w.-]+@([\w.-]+):)([\w./-]+?)(?:\.git)?/?",
            remote,
            re.ASCII,
        )
        return f"https://{found[1] or found[2]}/{found[3]}" if found else None

    def _ask(self, *arguments: str) -> str:
        """Return what git prints, or "" if it fails."""
        return output_of("git", "-C", self.folder, *arguments).strip()


def git_state(folder: str | os.PathLike[str], files: Sequence[Path] = ()) -> dict[str, Any]:
    """Return a Candidate's `commit` and `dirty`, or {} unless the folder is in a git checkout.

    A repository that has no commit yet also gives {}.
    """
    status = ("--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no")
    lines = output_of("git", "-C", os.fspath(folder), *status).splitlines()
    commit = next(
        (line[13:] for line in lines if re.fullmatch("# branch.oid [0-9a-f]{40}", line)), None
    )
    if not commit:
        return {}
    # An untracked file is not in the commit, so it makes the state dirty even in a clean tree.
    listing = (
        "--literal-pathspecs",
        "ls-files",
        "--error-unmatch",
        "--",
        *map(os.path.realpath, files),
    )
    untracked = bool(files) and not output_of("git", "-C", os.fspath(folder), *listing)
    return {"commit": commit, "dirty": untracked or any(line[:1] != "#" for line in lines)}
