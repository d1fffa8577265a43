"""The two switches for competitions."""

import pytest

import kistore

from ..support.build import digest, j, run
from ..support.league import follow, member
from ..support.sealing import sealed_root


def places(store):
    return {row.value: row.rank or row.reasons for row in store.runs()}


@pytest.fixture
def runner(store):
    author = kistore.Author(kistore.keygen("lab"), store=store, log=True)
    store.trust_add(author.key, "runner")
    store.trust_set(reruns_apart=True)
    return author


def test_the_winner_is_not_behind_a_rerun_of_the_same_code(store, runner, cli):
    store.add(run(100), run(99), run(200, implementationDigest=j("other")))
    said = runner.rerun("run-100", "run-99").statements[0]
    follow(store, member("entrant", run(99)))
    assert places(store) == {100: 1, 200: 2, 99: ("RERUN",)}
    assert (store.show("run-100").evidence, store.show("run-99").ranked) == ("verified", 2)
    assert [each.value for each in store.records("run-100")] == [100]
    assert store.rank_implementations("run-100")[0].runs == 2
    text = cli("prove", "run-100", "--rank").stdout
    assert "rank 1 among 2 eligible runs, 1 more set apart as reruns" in text
    assert store.seals()[-1].root == sealed_root(store)
    assert "RERUN" in cli("prove", "run-99", "--rank", code=1).stderr
    store.retract("run-100", reason="a hack")
    assert places(store) == {200: 1, 99: ("RERUN",), 100: ("RETRACTED",)}
    runner.cancel(said.digest)
    assert places(store)[99] == 1
    assert store.rank("run-100", seal="latest")[0].value == 100


def test_only_a_runners_rerun_of_the_same_thing_is_set_apart(store, runner):
    other_kernel, elsewhere = run(2, implementationDigest=j(0)), run(3, workloadDigest=j(0))
    store.add(run(100), run(1), other_kernel, elsewhere, run(4), run(900, status="timeout"))
    store.rerun("run-100", "run-1")
    runner.rerun("run-100", "run-2")
    runner.rerun("run-100", "run-3")
    runner.rerun("run-900", "run-4")
    assert [value for value, place in places(store).items() if place == ("RERUN",)] == []
    assert store.seal().seal.root == sealed_root(store)


def test_a_rerun_sets_no_other_run_apart(store, runner):
    store.add(run(n) for n in range(1, 6))
    for claim, rerun in ((1, 2), (2, 1), (3, 4), (4, 5)):
        runner.rerun(digest(run(claim)), digest(run(rerun)))
    assert places(store) == {1: 1, 2: 2, 3: 3, 5: 4, 4: ("RERUN",)}
    assert store.seal().seal.root == sealed_root(store)


def test_with_ties_off_only_equal_values_share_a_rank(store, cli):
    wide = run(39, (20, 40), implementationDigest=j("wide"))
    store.add(run(20, (19, 21)), run(20, name="same"), wide, run(50, (30, 60)))
    store.retract("same", reason="it has no interval")
    assert places(store)[39] == 1
    cli("trust", "set", "--ties-off")
    assert [row.rank for row in store.rank("run-39")] == [1, 2, 3]
    assert [row.rank for row in store.rank_implementations("run-39")] == [1, 2]
    assert (store.show("run-39").rank, store.prove("run-39", rank=True).ranks[0].rank) == (2, 2)
    assert "ties off" in cli("seal", "--rules", "1", code=1).stderr
    cli("trust", "set", "--ties-on")
    assert ("ties" in (store.path / "trust").read_text(), places(store)[39]) == (False, 1)


def test_a_change_of_policy_is_reason_enough_for_a_seal(store):
    store.add(run(1))
    first = store.seal().seal
    store.trust_set(ties_off=True)
    second = store.seal()
    assert (second.appended, second.seal.root, store.seal().appended) == (True, first.root, False)
    assert (first.policy.ties_off, second.seal.policy.ties_off) == (False, True)


@pytest.mark.parametrize("line", ["ties", "ties maybe", "reruns apart now", "unfollowed nobody"])
def test_a_bad_line_is_named(store, line):
    (store.path / "trust").write_text(f"# a comment\n{line}\n")
    with pytest.raises(kistore.InputError, match="trust:2"):
        store.trust_list()
