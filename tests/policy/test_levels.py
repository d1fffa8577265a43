"""Evidence levels, and the reruns that count for them."""

from pathlib import Path

import pytest

from kistore import Author
from kistore.tlog.note import SigningKey

from ..support import build
from ..support.build import digest, run
from ..support.statements import CLAIM, SECOND, THIRD, author


@pytest.fixture
def store(store):
    store.add(build.CONTEXT, CLAIM, SECOND, THIRD)
    return store


def runner(store, name, operator):
    who = author(name)
    store.trust_add(who.key, "runner", operator=operator)
    return who


def rerun_by(who, store, mean, **fields):
    again = run(mean, observedAt="2026-06-01T00:00:00Z", name=f"again-{mean}", **fields)
    store.add(again, bytes(who.rerun(digest(CLAIM), digest(again))))
    return digest(again)


def level(store):
    (row,) = (each for each in store.runs() if each.digest == digest(CLAIM))
    assert row.evidence == store.show(digest(CLAIM)).evidence
    return row.evidence


@pytest.mark.slow
def test_a_thousand_strangers_change_no_level(store, cli):
    strangers = []
    for number in range(1000):
        Path("key").write_text(SigningKey.generate(f"fan{number}").secret_text())
        strangers.append(bytes(Author("key").attest(digest(CLAIM), type="reproduced", note="!")))
    assert store.add(strangers).statements == 1000
    rerun_by(author("stranger"), store, 1001)
    assert level(store) == "reported"
    assert len(store.show("run-1000").statements) == 1001
    assert cli("show", "run-1000").stdout.count("\n") < 100


def test_runners_and_operators_decide_the_level(store):
    first, second = runner(store, "a1", "Acme"), runner(store, "a2", "acme")
    rerun_by(first, store, 1010)
    assert level(store) == "verified"
    assert "two different operators" in store.show("run-1000").evidence_next
    rerun_by(second, store, 1020)
    rerun_by(runner(store, "nameless", None), store, 1025)
    assert level(store) == "verified"
    rerun_by(runner(store, "b", "Bolt"), store, 1030)
    assert (level(store), store.show("run-1000").evidence_next) == ("replicated", None)
    store.trust_remove("b")
    assert level(store) == "verified"
    for name in ("a1", "a2", "nameless"):
        store.trust_remove(name, "runner")
    assert level(store) == "reported"


def test_two_operators_must_name_two_runs(store):
    for name in ("a", "b"):
        rerun_by(runner(store, name, name), store, 1010)
    assert level(store) == "verified"


@pytest.mark.parametrize(
    ("mean", "fields", "effect"),
    [
        (1050, {}, "counts"),
        (10, {}, "counts"),
        (1051, {}, "more than 5% worse"),
        (1000, {"status": "timeout"}, "does not rank"),
        (1000, {"implementationDigest": build.j(1)}, "another implementation"),
        (1000, {"environmentDigest": build.j(1)}, "another group"),
    ],
)
def test_which_reruns_count(store, mean, fields, effect):
    rerun_by(runner(store, "a", "A"), store, mean, **fields)
    assert level(store) == ("verified" if effect == "counts" else "reported")
    dossier = store.show("run-1000")
    assert effect in dossier.statements[0].effect
    assert effect == "counts" or effect in dossier.evidence_basis


def test_a_retracted_rerun_or_a_tighter_tolerance_gives_nothing(store, cli):
    again = rerun_by(runner(store, "a", "A"), store, 1040)
    cli("trust", "tolerance", "3.5%")
    assert (level(store), store.trust_list().tolerance) == ("reported", 3.5)
    assert store.trust_tolerance(10).tolerance == 10
    assert level(store) == "verified"
    store.retract(again, reason="wrong clock")
    assert level(store) == "reported"
