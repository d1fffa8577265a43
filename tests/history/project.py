"""A real git repository, and made-up results for its commits."""

import itertools
import json
import os
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2025, 1, 1, tzinfo=UTC)
_hours = itertools.count()


def later():
    """A time after all that were handed out before."""
    return (START + timedelta(hours=next(_hours))).isoformat()


def results(values):
    """A file in github-action-benchmark's custom format. A value of None is a failure."""
    return json.dumps([{"name": n, "value": v, "unit": "ms"} for n, v in values.items()]).encode()


def measure(store, revision, values, branch="main", **options):
    """Add results for a revision that is known only by its name."""
    options = {"hardware": "box", "observed_at": later()} | options
    return store.add(results(values), revision=revision, branch=branch, **options)


def candidate(commit, place):
    spec = {"name": "project", "commit": commit, "dirty": False}
    manifest = {"apiVersion": "kistore/v1", "kind": "Candidate", "spec": spec}
    return manifest | {"metadata": {"name": "project"}, "kistoreLabel": {"place": place}}


def verdicts(gate):
    return {row.operation: row.verdict for row in gate.rows}


def revisions(series):
    return [point.revision for point in series.points]


class Project:
    def __init__(self, store, folder="."):
        self.store, self.folder = store, Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments, at=None):
        at = at or later()
        variables = os.environ | {"GIT_AUTHOR_DATE": at, "GIT_COMMITTER_DATE": at}
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
        command = ["git", "-C", self.folder, *identity, *arguments]
        return subprocess.check_output(command, env=variables, text=True).strip()

    def commit(self, values=None, *, at=None, **options):
        """Make a commit, measure it if there are values, and return its id."""
        self.git("commit", "-q", "--allow-empty", "-m", later(), at=at)
        if values:
            self.measure(values, **options)
        return self.head()

    def measure(self, values, **options):
        options = {"hardware": "box", "observed_at": later(), "git": self.folder} | options
        return self.store.add(results(values), **options)

    def head(self):
        return self.git("rev-parse", "HEAD")

    def switch(self, *arguments):
        self.git("switch", "-q", *arguments)
