"""`add`: its counts, batches and notices."""

import pickle

import pytest

from kistore import InputError

from ..support import build
from ..support.build import digest, lines, run


def test_counts_are_of_distinct_manifests(store):
    store.add(run(1))
    for dry_run in (True, False):
        result = store.add([run(1), run(2), run(3)] * 3, batch_size=2, dry_run=dry_run)
        assert (result.added, result.known, result.skipped) == (2, 1, 0)
        assert store.checkpoint().size == (1 if dry_run else 3)


def test_a_failed_batch_is_lost_whole_and_running_again_adds_the_rest(store):
    manifests = [run(number) for number in range(1, 8)]
    with pytest.raises(InputError, match="line 8") as caught:
        store.add(lines([*manifests, run(-1)]), batch_size=3)
    assert "6 manifests of earlier batches were kept" in caught.value.__notes__[0]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert store.checkpoint().size == 6
    assert store.add(lines(manifests)).added == 1


def test_slips_of_the_hand_get_a_notice_and_a_warning(store):
    edited = build.workload(128)
    timing = {"primaryStatistic": "min", "latencyNs": {"median": 5, "confidence95": [50, 60]}}
    slip = run(name="slip", timing=timing, protocolDigest=digest(build.OPERATION))
    notices = "\n".join(store.add(build.CONTEXT, edited, slip, dry_run=True).notices)
    for words in (
        "slip: its interval is ignored",
        "ranked by its median",
        "lists them): slip",
        digest(edited),
    ):
        assert words in notices
    assert store.add(build.CONTEXT, run()).notices == ()
    store.add(slip)
    warnings = "\n".join(store.show("slip").warnings)
    assert ["wrong kind, OperationSpec" in warnings, "interval is ignored" in warnings] == [
        True
    ] * 2
