"""Proofs in the hands of someone who wants them to say more than the seal does."""

import json
import random
from pathlib import Path

import pytest

import kistore

from ..support.build import CONTEXT, run
from ..support.forge import second_copy
from ..support.league import League, follow, member, titled
from ..support.marks import slow_except
from ..support.sealing import log_policy, log_seal, opened, seal_object

BEST = titled(run(100), "Ada's run", "Ada")
BOTH_RULES = pytest.mark.parametrize("rules", [1, 2])


def proof_of(store, ref, rules=2):
    return opened(store.prove(ref, seal=store.seal(rules=rules).seal.digest))


def origin_of(entry):
    return entry["proof"].partition("\n\n")[2].partition("\n")[0]


def with_entries(file, entries, keys):
    """The file with other entries, and the keys that those need."""
    origins = set(map(origin_of, entries))
    return file | {"entries": entries, "logs": [k.key for k in keys if k.origin in origins]}


@pytest.fixture
def stolen(request):
    """Ada's audited proof, in which the thief has put entries of its own for her manifests."""
    hub, ada, thief = member("hub"), member("ada", *CONTEXT, BEST), member("thief", run(900))
    follow(hub, ada, thief)
    hub.seal(rules=request.param)
    hub.audit("latest")
    proof = opened(hub.prove("run-100", rank=True))
    thief.add(titled(each, "Thief's", "Thief") for each in (*CONTEXT, BEST))
    theirs = opened(thief.prove("run-100"))["entries"]
    return hub, [each.key() for each in (hub, ada, thief)], proof, theirs


@pytest.mark.parametrize("stolen", [2], indirect=True)
def test_a_thiefs_labels_are_refused_in_place_of_the_sealed_ones_and_ignored_beside_them(stolen):
    hub, keys, proof, theirs = stolen
    kept = [each for each in proof["entries"] if origin_of(each) == "hub"]
    swapped = kistore.verify(with_entries(proof, theirs + kept, keys), keys=hub.key())
    assert (swapped.intact, "credits this run to another" in swapped.problems[0].message) == (
        False,
        True,
    )
    beside = with_entries(proof, theirs + proof["entries"], keys)
    for given in (hub.key(), keys[::-1]):
        (shown,) = kistore.verify(beside, keys=given).runs
        assert (shown.title, shown.authors, shown.labelled_by) == (
            "Ada's run",
            ("Ada",),
            keys[1].key,
        )
        assert (shown.implementation, shown.workload) == ("fast-scale", "scale-64")
    assert "Thief" not in json.dumps(kistore.verify(beside, authority=hub.key()).to_dict())
    other = member("other", json.dumps(beside).encode())
    assert other.show("run-100").title == "Ada's run"


@pytest.mark.parametrize("stolen", [1], indirect=True)
def test_a_proof_of_format_1_shows_no_label_of_a_log_whose_key_was_not_given(stolen, cli):
    hub, keys, proof, theirs = stolen
    kept = [each for each in proof["entries"] if origin_of(each) == "hub"]
    Path("p").write_text(json.dumps(with_entries(proof, theirs + kept, keys)))
    text = cli("verify", "p", "--key", hub.key(), "--audited-by", hub.key()).stdout
    assert ("Thief" in text, "no name is shown" in text) == (False, True)
    text = cli("verify", "p", "--key", hub.key(), "--key", keys[2]).stdout
    assert "the seal does not cover the entry of thief" in text


@BOTH_RULES
def test_a_namesake_does_not_meet_a_demand_for_a_log_whose_key_was_given(rules, cli):
    real, hub = member("lab", run(1)), member("hub", run(100))
    impostor = kistore.init("impostor", origin="lab")
    impostor.add(run(500), run(600))
    follow(hub, impostor)
    Path("p").write_text(json.dumps(proof_of(hub, "run-100", rules)))
    check = ["verify", "p", "--key", hub.key()]
    refused = cli(*check, "--key", real.key(), "--min-size", "lab=1", code=3)
    assert "only the name of a key that you gave" in refused.stdout
    cli(*check, "--min-size", f"{real.key()}=1", code=3)
    cli(*check, "--min-size", f"{impostor.key()}=2")
    assert f"took {impostor.key()} for lab" in cli(*check, "--min-size", "lab=1").stdout


@BOTH_RULES
def test_reruns_whose_cancellations_were_deleted_raise_no_sealed_level(store, rules):
    store.add(run(100), run(101), run(102))
    for name, rerun in (("lab-1", "run-101"), ("lab-2", "run-102")):
        runner = kistore.Author(kistore.keygen(name), store=store, log=True)
        store.trust_add(runner.key, "runner", operator=name)
        runner.cancel(runner.rerun("run-100", rerun).statements[0].digest)
    proof = proof_of(store, "run-100", rules)
    kept = [
        e for e in proof["entries"] if "cancellation" not in e["subject"].get("predicateType", "")
    ]
    assert len(proof["entries"]) - len(kept) == 2
    for trust in ({"trust": store.path / "trust"}, {"authority": store.key()})[:rules]:
        verdict = kistore.verify(proof | {"entries": kept}, **trust)
        if rules == 2:
            assert (verdict.runs[0].evidence, verdict.runs[0].reproduced_by) == ("reported", ())
            assert "look replicated, but the seal has it as reported" in verdict.notices[0]
        else:
            assert "cancellations may be missing" in verdict.notices[0]
            assert "cancellations may be missing" in verdict.caveats[-1]


def test_only_an_authority_is_taken_at_its_word_for_a_level(store):
    store.add(run(100), run(101))
    runner = kistore.Author(kistore.keygen("lab"), store=store, log=True)
    runner.rerun("run-100", "run-101")
    store.trust_add(runner.key, "runner")
    proof = proof_of(store, "run-100")
    plain, adopted = (kistore.verify(proof, **{way: store.key()}) for way in ("keys", "authority"))
    assert (plain.runs[0].evidence, plain.ranks[0].evidence) == ("reported", "verified")
    assert (adopted.runs[0].evidence, adopted.runs[0].reproduced_by) == ("verified", ("lab",))


@BOTH_RULES
def test_a_verdict_leads_with_a_sentence_that_gives_away_a_tie_by_interval(store, rules, cli):
    store.add(run(20_000, (19_900, 20_100)), titled(run(39_000, (19_500, 39_100)), "wide", "Eve"))
    Path("p").write_text(json.dumps(proof_of(store, "run-39000", rules)))
    first, *rest = cli("verify", "p", "--key", store.key()).stdout.splitlines()
    assert first == (
        f"{store.key().origin} sealed the run 'wide' (39.0 µs) at rank 1 among 2 eligible runs, "
        "tied only by overlapping intervals with a best of 20.0 µs."
    )
    fields = dict(
        line.split(maxsplit=1) for line in rest if line.startswith("  ") and " " in line.strip()
    )
    assert (fields["authors"], fields["observed"]) == ("Eve", "2026-03-04T05:06:07Z")
    assert store.show("run-39000").logs[0].at in "\n".join(rest)


@pytest.mark.parametrize(
    "lie",
    [
        None,
        {"logs": []},
        {"maintainers": []},
        {"tolerance": "5.0%"},
        {"tiesOff": True},
        {"dropped": {"logs": [], "maintainers": []}},
    ],
)
def test_a_seal_whose_policy_is_missing_or_untrue_is_false(lie):
    hub, ada = member("hub", run(100, (90, 110)), run(101, (90, 110))), member("ada", run(1))
    follow(hub, ada)
    hub.seal(rules=1)
    hub.unfollow("ada")
    if lie:
        log_policy(hub, **lie)
    log_seal(hub, seal_object(hub))
    hub.publish("mirror")
    with pytest.raises(kistore.FalseSealError) as caught:
        kistore.clone("mirror", "reader", authority=hub.key())
    verdict = kistore.verify(caught.value.evidence, keys=hub.key(), store="reader")
    assert verdict.seal.state == "false"


def test_an_audited_seal_cannot_be_shown_with_another_policy(store):
    store.add(run(100))
    twin = second_copy(store, "twin")
    proof = proof_of(store, "run-100")
    twin.trust_tolerance(50)
    assert not kistore.verify(proof | {"policy": proof_of(twin, "run-100")["policy"]}).intact


def test_a_store_that_found_a_seal_false_refuses_its_proofs(store, monkeypatch):
    store.add(run(100), run(101))
    store.retract("run-100", reason="a hack")
    with monkeypatch.context() as liar:
        liar.setattr("kistore.sealing.groups.corrections_of", lambda *_: [])
        liar.setattr("kistore.sealing.prove._ranked_run", lambda _, held, __: held.run)
        proof = proof_of(store, "run-100")
    store.publish("mirror")
    with pytest.raises(kistore.FalseSealError):
        kistore.clone("mirror", "reader", keys=store.key())
    assert kistore.verify(proof, keys=store.key()).ok
    verdict = kistore.verify(proof, keys=store.key(), store="reader")
    assert (verdict.ok, verdict.seal.state) == (False, "false")


def shown_by(store):
    """Each run's labels, rank and level as the store has them."""
    shown = {}
    for row in store.runs():
        spec = store.show(row.digest).manifest["spec"]
        kernel = store.show(spec["implementationDigest"]).label if row.implementation else {}
        labels = (store.show(row.digest).label, kernel)
        authors = (each.get("metadata", {}).get("authors") for each in labels)
        shown[row.digest] = row, tuple(each["name"] for each in next(filter(None, authors), ()))
    return shown


@pytest.mark.parametrize("seed", slow_except(range(6), 0))
def test_no_splice_makes_a_good_verdict_say_what_the_sealers_store_would_not(seed):
    league, rng = League(seed), random.Random(seed)
    hub, keys, pool = league.hub, [each.key() for each in league.stores], []

    def gather():
        for store in league.stores:
            for row in store.runs():
                pool.append((row.digest, opened(store.prove(row.digest))["entries"]))

    for _ in range(2):
        league.play(30)
        gather()
    follow(hub, *league.stores[1:])
    hub.seal()
    truth = shown_by(hub)
    proofs = [opened(hub.prove(name, rank=True)) for name, (row, _) in truth.items() if row.rank]
    # Whoever did not get the credit now takes it, in entries beyond the seal.
    for store in league.stores[1:]:
        for name in truth:
            store.add(hub.show(name).manifest | {"metadata": {"name": "stolen"}}, relabel=True)
        league.describe(store)
    gather()

    levels, good = ["reported", "reproducible", "verified", "replicated"], 0
    for _ in range(400):
        proof = rng.choice(proofs)
        row, authors = truth[proof["claims"][0]]
        entries = list(proof["entries"])
        # All entries of one log share a checkpoint, so a log's entries are replaced together.
        for origin in rng.sample(["ada", "bob"], rng.randrange(3)):
            other = rng.choice([found for name, found in pool if name == row.digest])
            entries = [each for each in entries if origin_of(each) != origin]
            entries += [each for each in other if origin_of(each) == origin]
        entries = [each for each in entries if rng.random() > 0.08]
        rng.shuffle(entries)
        trust = rng.choice(
            [
                {"keys": keys[0]},
                {"keys": keys[::-1]},
                {"authority": keys[0]},
                {"trust": "hub/trust"},
            ]
        )
        verdict = kistore.verify(with_entries(proof, entries, keys), **trust)
        if not verdict.ok:
            continue
        good += 1
        (shown,), (rank,) = verdict.runs, verdict.ranks
        assert (shown.name, shown.title, rank.rank) == (row.name, row.title, row.rank)
        assert shown.implementation in (row.implementation, None)
        assert (shown.workload in (row.workload, None), shown.authors in (authors, ())) == (
            True,
            True,
        )
        assert levels.index(shown.evidence) <= levels.index(row.evidence)
        assert shown.evidence == row.evidence or "authority" not in trust
    assert 40 < good < 400
