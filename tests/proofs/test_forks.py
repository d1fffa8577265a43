"""A receipt, a proof or a bare checkpoint, beside a store that holds its log."""

import json
from pathlib import Path

import pytest

import kistore

from ..support.build import run
from ..support.forge import second_copy
from ..support.league import follow, member


@pytest.fixture
def twin(store):
    """A second copy of the store, from before either went on."""
    store.add(run(100), run(200))
    return second_copy(store, "twin")


@pytest.mark.parametrize("ours", [1, 4, 30])
@pytest.mark.parametrize("kind", ["receipt", 1, 2])
def test_a_file_from_a_fork_neither_verifies_nor_can_be_added(store, twin, cli, kind, ours):
    store.add(run(n) for n in range(1, 1 + ours))
    twin.add(run(50), run(60), run(70))
    seal = None if kind == "receipt" else twin.seal(rules=kind).seal.digest
    Path("p").write_bytes(bytes(twin.prove("run-50", seal=seal)))
    key, before = store.key(), store.checkpoint()
    assert kistore.verify("p", keys=key).ok
    verdict = cli("verify", "p", "--key", key, "--json", code=4).json
    assert (verdict["ok"], "another history" in verdict["summary"]) == (False, True)
    assert kistore.verify(verdict["evidence"], keys=key).forked
    for options in ([], ["--skip-invalid"], ["--dry-run"]):
        assert "has forked" in cli("add", "p", *options, code=4).stderr
    assert store.checkpoint() == before


def test_a_forked_input_of_the_seal_is_found_too(store, twin, cli):
    store.add(run(1))
    twin.add(run(2))
    hub = member("hub", run(300))
    follow(hub, twin)
    Path("p").write_bytes(bytes(hub.prove("run-300", rank=True)))
    assert store.key().origin in cli("verify", "p", "--key", hub.key(), code=4).stdout


def test_a_file_that_is_ahead_of_the_store_says_that_it_was_not_compared(store, twin):
    twin.add(run(n) for n in range(1, 9))
    verdict = kistore.verify(bytes(twin.prove("run-7")), keys=store.key(), store=store.path)
    assert (verdict.ok, verdict.compared, "pull" in verdict.notices[0]) == (True, (), True)
    verdict = kistore.verify(bytes(store.prove("run-100")), keys=store.key(), store="twin")
    assert (verdict.ok, verdict.compared, verdict.notices) == (True, (store.key().key,), ())
    absent = kistore.verify(bytes(store.prove("run-100")), keys=store.key(), store="absent")
    assert (absent.ok, "not compared" in absent.notices[0]) == (True, True)


def test_two_readers_compare_checkpoints(store, twin, cli):
    Path("early").write_text(store.checkpoint().note)
    store.add(run(1))
    twin.add(run(2))
    Path("forked").write_text(twin.checkpoint().note)
    twin.add(run(3))
    Path("ahead").write_text(twin.checkpoint().note)
    assert cli("verify", "early").stdout.startswith("This checkpoint agrees with the store")
    assert "another history" in cli("verify", "forked", code=4).stdout
    assert "ahead of the store" in cli("verify", "ahead", code=3).stdout
    cli("verify", "early", "--key", kistore.init("other", origin=store.key().origin).key(), code=3)
    assert "a checkpoint" in cli("add", "early", code=1).stderr
    alone = kistore.verify("early", keys=store.key())
    assert (alone.ok, alone.compared, "no store" in alone.summary) == (True, (), True)
    assert not kistore.verify("early").ok
    assert not kistore.verify(
        Path("early").read_bytes().replace(b"\n2\n", b"\n1\n"), keys=store.key()
    )


def test_a_checkpoint_is_read_as_people_save_it(store, twin, cli):
    note = store.checkpoint().note
    for data in (
        note.replace("\n", "\r\n").encode("utf-16"),
        note.rstrip().encode("utf-8-sig"),
        ("\n" + note.replace("\n", " \n    ")).encode(),
        json.dumps(cli("checkpoint", "--json").json).encode(),
    ):
        assert kistore.verify(data, store=store.path).compared == (store.key().key,)
