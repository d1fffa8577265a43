import os

import pytest

from .project import Project


@pytest.fixture(autouse=True)
def _outside_ci(monkeypatch):
    """The variables of the CI service that runs these tests are about another repository."""
    for name in list(os.environ):
        if name.startswith(("GIT", "CI_", "BUILDKITE_", "CIRCLE_", "CHANGE_", "BRANCH_")):
            monkeypatch.delenv(name)


@pytest.fixture
def project(store):
    return Project(store)
