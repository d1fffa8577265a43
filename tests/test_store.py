"""What holds for all calls of `Store`: their results and their errors."""

import json

import pytest

import kistore

from .support import build
from .support.build import run


def test_results_are_frozen_and_plain(store):
    store.add(run(None, measurements=[build.measurement(1e-7, "s")]))
    (row,) = store.runs()
    with pytest.raises(AttributeError):
        row.rank = 2
    assert type(row.value) is float
    assert json.dumps(row.to_dict()["value"]) == "1e-07"


def test_odd_arguments_are_errors_of_the_library(store):
    store.add(run())
    assert store.rank("run-1000", limit=2**70) == list(store.runs(limit=2**70))
    for call in (
        lambda: store.rank(next(store.groups())),
        lambda: store.show(7),
        lambda: store.runs(None),
        lambda: kistore.init("a\0b"),
    ):
        with pytest.raises(kistore.KistoreError):
            call()
