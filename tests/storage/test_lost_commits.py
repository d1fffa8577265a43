"""A data file that fell back to an earlier commit."""

import os
import shutil
from pathlib import Path

import pytest

import kistore
from kistore import DamagedStoreError, KistoreError

from ..support.build import run
from ..support.damage import reopened
from ..support.scene import RECORDED


@pytest.fixture
def fallen_back():
    """A clone that pulled a retraction, and lost that commit. The mirror `stale` lacks it."""
    owner = kistore.init("owner")
    owner.add(run(1), run(2))
    owner.publish("stale")
    kistore.clone("stale", ".kistore", keys=owner.key()).close()
    shutil.copy(".kistore/data.mdb", "old")
    owner.retract("run-1", reason="wrong")
    owner.publish("mirror")
    reopened().pull("mirror")
    os.replace("old", ".kistore/data.mdb")


def test_nothing_but_a_successor_accepts_lost_commits(fallen_back):
    trust, keys = Path(".kistore/trust").read_text(), os.listdir("keys")
    for attempt in (
        lambda store: store.record("sort", "quick", **RECORDED),
        lambda store: store.add(run(3)),
        lambda store: store.seal(),
        lambda store: store.reindex(),
        lambda store: store.rank("run-2"),
        lambda store: store.backup("backup"),
        lambda store: store.checkpoint(),
        lambda store: store.publish("relay"),
        lambda store: store.pull("mirror", rejoin=True),
        lambda store: store.pull("nowhere", repair=True),
        lambda store: store.pull("stale", repair=True),
    ):
        with pytest.raises(KistoreError):
            attempt(reopened())
        assert "were acknowledged" in reopened().verify().findings[0].problem
    assert (Path(".kistore/trust").read_text(), os.listdir("keys")) == (trust, keys)
    kistore.init(".kistore", successor=True).add(run(3))
    assert reopened().verify().findings == ()


def test_a_repair_that_brings_everything_back_ends_the_loss(fallen_back):
    with pytest.raises(DamagedStoreError, match="had 3 entries, and has 2"):
        reopened().pull("stale", repair=True)
    reopened().pull(repair=True)
    assert [row.value for row in reopened().rank("run-2")] == [2]
    reopened().add(run(3))
    assert reopened().verify().findings == ()


def test_a_store_that_lost_commits_is_not_served(fallen_back):
    with reopened().serve() as server, pytest.raises(kistore.MirrorError):
        kistore.clone(server.url, "clone", accept_keys=True, artifacts=False)


def test_with_a_note_of_format_1_a_repair_must_at_least_bring_something(fallen_back):
    os.truncate(".kistore/write.lock", 21)
    with pytest.raises(DamagedStoreError, match="has nothing new"):
        reopened().pull("stale", repair=True)
    assert "does not note what it lost" in reopened().pull("mirror", repair=True).notices[0]
    assert reopened().verify().findings == ()
