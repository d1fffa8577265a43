"""Marks some cases of a test as slow, so that the others stay in `make test`."""

import pytest


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def slow_except(cases, *quick):
    """The cases of one parameter, all slow but for those named."""
    assert set(quick) <= set(cases), quick
    return [case if case in quick else slow(case) for case in cases]
