"""Seals, their audit, and rank proofs."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import rfc8785

import kistore
from kistore import FalseSealError, ForkError, InputError, RefError, StoreError, limits

from ..support import build
from ..support.build import CONTEXT, digest, j, measurement, run, with_one_value_changed
from ..support.forge import log_raw, second_copy
from ..support.sealing import (
    log_policy,
    log_seal,
    opened,
    policy_object,
    seal_object,
    sealed_root,
    standings,
)

RUNS = [run(100), run(200, (190, 210)), run(205, (195, 215)), run(300), run(5, status="timeout")]
ENTRY = ("about", "at", "subject", "type")
RATES = [run(None, name=f"rate-{n}", measurements=[measurement(n / 8, "gb_s")]) for n in (3, 7)]


@pytest.fixture
def board(store):
    store.add(*CONTEXT, *RUNS, *RATES, build.serving_run("served", goodput=2))
    store.retract("run-300", reason="hack")
    return store


def follow(source, name, *others):
    source.publish("mirror")
    return kistore.clone("mirror", name, keys=[each.key() for each in (source, *others)])


@pytest.mark.parametrize("rules", [1, 2])
def test_a_seal_is_what_the_model_gives(board, rules):
    twin = second_copy(board, "twin")
    sealed = board.seal(rules=rules)
    if rules == 2:
        policy = board.cat(list(board.log())[-2].subject)
        assert json.loads(policy) == policy_object(twin)
        log_raw(twin, rfc8785.dumps({k: list(board.log())[-2].to_dict()[k] for k in ENTRY}))
    expected = seal_object(twin, rules=rules)
    assert (sealed.appended, sealed.seal.digest, sealed.seal.state) == (True, j(expected), "good")
    sizes = sorted((len(rows), removed) for _, rows, removed, _ in standings(board))
    assert sizes == [(2, 0), (3, 1)]
    assert list(board.log())[-1].kind == "seal"
    assert board.verify().good_seals == 1


def test_only_a_changed_standing_makes_a_new_seal(board):
    board.add(*(run(n, workloadDigest=j(n)) for n in range(1, 200)))
    first = board.seal()
    board.add(run(6, status="timeout"), build.project())
    board.report("run-200", reason="other", note="odd")
    size, again = board.checkpoint().size, board.seal()
    assert (again.appended, again.seal, board.checkpoint().size) == (False, first.seal, size)
    board.add(run(50, name="new"))
    expected, second = sealed_root(board), board.seal()
    assert (first.recomputed > 200, second.recomputed, second.seal.root) == (True, 1, expected)
    assert board.seal(force=True).seal.index == second.seal.index + 2


@pytest.mark.parametrize("damage", [b"", b"junk", None])
def test_a_damaged_shortcut_changes_no_seal(board, damage):
    board.seal()
    (path,) = Path(".kistore/boards").iterdir()
    data = path.read_bytes()
    path.write_bytes(data[:-40] + bytes([data[-40] ^ 1]) + data[-39:] if damage is None else damage)
    assert not board.seal().appended


def test_a_rank_proof_says_its_claim_in_words(board, cli):
    assert (
        "rank 2 among 3 eligible runs, 1 more"
        in cli("prove", "run-205", "--rank", "-o", "p").stdout
    )
    key, size = board.key().key, board.checkpoint().size - 1
    shutil.rmtree(".kistore")
    text = cli("verify", "p", "--key", key).stdout
    wanted = ["rank 2 among 3", f"{digest(RUNS[0])}, with 100", f"{size} entries of {key}"]
    wanted += ["kistore-rules/2", "maintainer", "nobody", "entries after these sizes", "honestly"]
    assert [words for words in wanted if words not in text] == []
    assert key in cli("verify", "p", code=3).output
    cli("verify", "p", "--key", key, "--min-size", size)
    assert "at least" in cli("verify", "p", "--key", key, "--min-size", size + 1, code=3).stderr
    cli("verify", "p", "--key", key, "--min-size", "other=1", code=3)
    cli("verify", "p", "--key", kistore.keygen("eve"), code=3)
    program = f"import sys, kistore; assert kistore.verify('p', keys={key!r}); print(*sys.modules)"
    assert "lmdb" not in subprocess.check_output([sys.executable, "-c", program], text=True).split()


def test_a_run_that_does_not_rank_gets_its_reasons_and_no_seal(board):
    for name, words in (
        ("run-300", "RETRACTED"),
        ("run-5", "STATUS_TIMEOUT"),
        ("served", "serving"),
    ):
        with pytest.raises(InputError, match=words):
            board.prove(name, rank=True)
    assert board.seals() == []


def test_no_value_of_a_proof_can_change(board):
    board.seal()
    board.audit("latest")
    proof, key = opened(board.prove("run-205", "rate-3", rank=True)), board.key()
    assert [each.rank for each in kistore.verify(proof, keys=key).ranks] == [2, 2]
    for changed in with_one_value_changed(proof):
        assert not kistore.verify(json.dumps(changed).encode(), keys=key), changed


def test_a_proof_for_one_run_does_not_pass_for_another(board):
    best, worse = (opened(board.prove(name, rank=True)) for name in ("run-100", "run-205"))
    (paths,) = best["ranks"]
    renamed = paths | {"run": paths["run"] | {"digest": worse["claims"][0]}}
    for ranks in (best["ranks"], [renamed], [], worse["ranks"] * 2):
        assert not kistore.verify(worse | {"ranks": ranks}, keys=board.key()).intact
    (paths,) = worse["ranks"]
    assert not kistore.verify(worse | {"ranks": [paths | {"leader": paths["run"]}]}).intact


def test_standings_as_of_a_seal_and_a_citation_of_them(board, cli):
    assert board.cite("run-200").seal is None
    before = board.rank("run-100", unranked=True)
    seal = board.seal().seal.digest
    board.add(run(50), run(6, status="timeout"))
    board.retract("run-100", reason="hack")
    board.add(run(60))
    assert f"Rank 2 as of seal {seal}" in board.cite("run-200").text
    assert (board.cite("run-50").seal, board.cite("run-100").seal) == (None, None)
    assert board.seal().seal.digest == board.cite("run-200").seal != seal
    assert board.rank("run-100", unranked=True, seal=seal[7:15]) == before
    assert board.rank("run-100", seal="latest") == board.rank("run-100")
    assert cli("rank", "scale", "--seal", seal, "--json").json != []
    assert board.prove("run-100", seal=seal).ranks[0].rank == 1
    with pytest.raises(StoreError, match="is not in the seal"):
        board.prove("run-50", seal=seal)
    with pytest.raises(RefError, match="no seal matches"):
        board.rank("run-100", seal="run-100")


def test_a_mirror_audits_and_proofs_carry_its_word(board, cli):
    assert "made 1 good seal" in cli("publish", "mirror", "--seal").stdout
    auditor = kistore.clone("mirror", "auditor", keys=board.key())
    assert [each.state for each in auditor.seals()] == ["good"]
    assert kistore.verify(bytes(auditor.prove("run-200", rank=True)), keys=board.key())
    assert [log.own for log in auditor.logs()] == [False]
    (said,) = auditor.audit().statements
    assert auditor.audit().statements == ()
    demands = {"keys": board.key(), "audited_by": auditor.key()}
    assert not kistore.verify(bytes(board.prove("run-200", rank=True)), **demands)
    auditor.publish("mirror")
    board.pull("mirror", keys=auditor.key())
    proof = board.prove("run-200", rank=True)
    assert kistore.verify(bytes(proof), **demands).seal.audited_by == (auditor.key().key,)
    assert kistore.init("other").add(bytes(proof)).added == len(CONTEXT) + 1

    auditor.cancel(said.digest)
    auditor.publish("mirror")
    board.pull()
    assert not kistore.verify(bytes(board.prove("run-200", rank=True)), **demands)
    ada = kistore.keygen("ada")
    cli("--store", "auditor", "audit", "latest", "--as", "ada", "-o", "audit.json")
    board.add("audit.json")
    assert board.prove("run-200", rank=True).seal.audited_by == (ada.key,)


def test_a_seal_vouches_for_the_logs_that_it_covers(board):
    hub = follow(board, "hub")
    hub.seal()
    verdict = kistore.verify(bytes(hub.prove("run-100", rank=True)), keys=hub.key())
    assert (verdict.ok, verdict.runs[0].implementation) == (True, "fast-scale")
    # The hub is no maintainer of the run, but the only log that holds it retracted it.
    assert (verdict.ranks[0].runs, verdict.ranks[0].removed) == (3, 1)
    assert not kistore.verify(bytes(hub.prove("run-100", rank=True)), keys=board.key())


def big(groups):
    return next(each for each in groups if len(each[1]) == 3)


def omit_a_faster_run(groups):
    big(groups)[1] = [row | {"rank": 1} for row in big(groups)[1][1:]]


def count_a_retracted_run(groups):
    group = big(groups)
    group[1:3] = [*group[1], group[1][0] | {"digest": digest(RUNS[3]), "rank": 3, "value": 300}], 0


def alter_a_value(groups):
    big(groups)[1][0]["value"] = 199


def split_a_group(groups):
    name, rows, removed, more = big(groups)
    at = groups.index(big(groups))
    groups[at : at + 1] = [name, rows[:1], removed, more], [name, rows[1:], 0, more]


def repeat_a_group(groups):
    groups.insert(0, groups[0])


def name_a_stale_size(_):
    return "stale"


LIES = [omit_a_faster_run, count_a_retracted_run, alter_a_value, split_a_group, repeat_a_group]


def raise_a_level(groups):
    big(groups)[1][0]["evidence"] = "replicated"


def credit_another_label(groups):
    big(groups)[1][0]["credit"] = big(groups)[1][1]["credit"]


@pytest.mark.parametrize(
    ("lie", "rules", "then_truth"),
    [
        *((lie, rules, rules == 1) for lie in (*LIES, name_a_stale_size) for rules in (1, 2)),
        *((lie, 2, True) for lie in (raise_a_level, credit_another_label)),
    ],
)
def test_an_honest_mirror_catches_a_false_seal(board, cli, lie, rules, then_truth):
    if rules == 2:
        log_policy(board)
    mirror, witness = follow(board, "honest"), follow(board, "witness")
    groups = standings(board, rules)
    stale = lie(groups)
    false_seal = seal_object(board, groups, rules)
    if stale:
        board.add(run(1))
    log_seal(board, false_seal)
    if then_truth:
        assert board.seal().appended
    board.publish("mirror")
    with pytest.raises(FalseSealError) as caught:
        mirror.pull()
    assert mirror.checkpoint().size == board.checkpoint().size
    states = ["false", "good"][: 1 + then_truth]
    assert [each.state for each in caught.value.result.seals] == states

    assert "that are false: 1" in mirror.pull().notices[0]
    mirror.reindex()
    assert [each.state for each in mirror.seals()] == states
    assert "1 false seal" in cli("--store", "honest", "logs").stderr
    for options in ([], ["--quick"]):
        assert "false seal:" in cli("--store", "honest", "verify", *options, code=3).stdout
    cli("--store", "honest", "audit", j(false_seal), code=3)
    cli("--store", "honest", "rank", "run-100", "--seal", j(false_seal), code=3)
    cli("clone", "mirror", "late", "--key", board.key(), code=3)
    assert [each.part for each in board.verify().findings] == ["seal"]

    evidence, key = caught.value.evidence, board.key()
    assert kistore.verify(evidence, keys=key).seal.state == ("false" if stale else "not audited")
    assert (
        "seal confirmed"
        in cli("--store", witness.path, "verify", evidence, "--key", key, code=3).stdout
    )
    assert "evidence" in cli("add", evidence, code=1).stderr


def test_evidence_against_a_true_seal_is_refuted(board):
    proof = opened(board.prove("run-100", rank=True))
    (accused,) = (each for each in proof["entries"] if each["entry"]["type"] == "seal")
    evidence = {"format": "kistore false seal 1", "signer": board.key().key, "accused": accused}
    verdict = kistore.verify(evidence, keys=board.key(), store=board.path)
    assert (verdict.ok, verdict.seal.state) == (False, "good")
    assert not any(kistore.verify(each).intact for each in with_one_value_changed(evidence))


def test_a_seal_that_cannot_be_recomputed_is_never_good(board):
    hub = follow(board, "hub")
    hub.seal()
    log_seal(hub, seal_object(hub, rules=99))
    log_raw(hub, ("seal", b"{}", None))
    hub.publish("relay")
    reader = kistore.clone("relay", "reader", keys=hub.key())
    assert [each.state for each in reader.seals()] == ["not audited"] * 2
    assert "is not held" in reader.seals()[0].reason
    result = reader.verify()
    assert (result.ok, result.good_seals, "not audited: 2" in result.warnings[-1]) == (
        True,
        0,
        True,
    )
    with pytest.raises(StoreError, match="does not know the rules"):
        reader.audit()
    assert "kistore-rules/99" in reader.pull("relay", keys=board.key()).notices[-1]
    assert [each.state for each in reader.seals()] == ["good", "not audited"]


def drop_a_standing(store):
    with store._folder.writing() as lock:
        lock.commit(lambda tables: tables.standings.delete(next(tables.standings.scan())[0]))


def test_damage_is_neither_signed_nor_blamed_on_a_signer(store):
    store.add(*RUNS[:2])
    store.seal()
    mirror = follow(store, "clone")
    store.add(RUNS[2])
    store.seal()
    store.publish("mirror")
    store.retract("run-100", reason="wrong")
    for each, work in ((mirror, mirror.pull), (store, store.seal)):
        drop_a_standing(each)
        with pytest.raises(kistore.DamagedStoreError):
            work()
        each.reindex()
        assert [seal.state for seal in each.seals()] == ["good", "good"]
    assert not Path("clone/evidence").exists()


def test_a_first_seal_and_a_first_audit_need_no_index_of_standings(store):
    store.add(*RUNS[:3])
    mirror, root = follow(store, "clone"), sealed_root(store)
    drop_a_standing(store)
    drop_a_standing(mirror)
    assert store.seal().seal.root == root
    store.publish("mirror")
    assert [seal.state for seal in mirror.pull().seals] == ["good"]


def test_a_proof_needs_no_key_and_starts_no_log_where_a_seal_is_at_hand(board):
    board.seal()
    assert kistore.open(board.path, key_dir="none").prove("run-100", rank=True).ranks
    board.retract("run-200", reason="hack")
    mirror = follow(board, "clone")
    proof = mirror.prove("run-100", rank=True)
    assert (proof.seal.key, "have changed since" in proof.notices[0]) == (board.key().key, True)


def test_an_auditor_can_withdraw_what_a_maintainer_has_cancelled(board):
    board.seal()
    ada = kistore.Author(kistore.keygen("ada"), store=board, log=True)
    (said,) = ada.audit().statements
    board.cancel(said.digest)
    ada.cancel(said.digest)
    proof = bytes(board.prove("run-100", rank=True))
    assert not kistore.verify(proof, keys=board.key(), audited_by=ada.key)


def test_no_label_of_another_log_blocks_a_proof(board):
    other = kistore.init("other")
    label = b'{"metadata":{"name":"x"},"z":%b%b}' % (b"[" * 62, b"]" * 62)
    log_raw(other, ("manifest", build.canonical(RUNS[0]), label))
    other.publish("mirror")
    board.pull("mirror", keys=other.key())
    assert kistore.verify(bytes(board.prove("run-100", rank=True)), keys=board.key())


def test_no_input_may_shrink_even_after_it_was_left_out(board):
    hub = follow(board, "hub")
    hub.seal()
    shutil.copytree("mirror", "stale")
    board.add(run(1))
    board.publish("mirror")
    hub.pull()
    hub.seal()
    hub.unfollow(board.key().origin)
    assert hub.seal().seal.groups == 0
    hub.pull("stale", keys=board.key())
    with pytest.raises(StoreError, match="a seal would be false"):
        hub.seal()
    log_seal(hub, seal_object(hub, rules=1))
    hub.publish("mirror")
    with pytest.raises(FalseSealError, match="but the seal at entry 3 covered"):
        kistore.clone("mirror", "reader", accept_keys=True)
    assert [each.state for each in kistore.open("reader").seals()] == ["good"] * 3 + ["false"]


def test_a_conflicting_input_is_its_own_logs_fork(board, cli):
    twin = second_copy(board, "twin")
    twin.add(run(1))
    twin.publish("twin-mirror")
    hub = kistore.clone("twin-mirror", "hub", keys=board.key())
    hub.seal()
    hub.publish("hub-mirror")
    board.add(run(2), run(3))
    shutil.rmtree(Path("hub-mirror", build.log_folder(board)))
    Path("hub-mirror/kistore.json").unlink()
    reader = follow(board, "reader")
    with pytest.raises(ForkError, match=f"{board.key().origin} has forked") as caught:
        reader.pull("hub-mirror", keys=hub.key())
    assert [each.state for each in reader.seals()] == ["not audited"]
    cli("verify", caught.value.evidence, "--key", board.key(), code=4)
    cli("--store", "reader", "verify", code=4)


def test_an_unfinished_pull_is_sealed_up_to_its_last_checkpoint(board, monkeypatch):
    hub = follow(board, "hub")
    first = hub.seal().seal
    board.add(*(run(n) for n in range(1000, 1700)))
    board.publish("mirror")
    monkeypatch.setattr(limits, "BATCH_MANIFESTS", 200)

    def interrupt(progress):
        if progress.done > 300:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hub.pull(progress=interrupt)
    assert any(log.target for log in hub.logs())
    assert hub.seal(force=True).seal.root == first.root
    with pytest.raises(StoreError, match="unfinished"):
        hub.prove("run-1000", rank=True)
    assert hub.verify().good_seals == 2


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_seals_follow_three_logs_and_any_auditor_agrees(seed):
    rng, stores = random.Random(seed), [kistore.init(f"store-{n}") for n in range(3)]
    keys, said, history = [each.key() for each in stores], [], []
    stores[0].add(*(run(n, workloadDigest=j(n)) for n in range(1, 120)))

    def some_run():
        value, width = rng.randrange(100, 106), rng.choice([0, 0, 1, 2])
        status = rng.choice(["passed"] * 5 + ["timeout"])
        interval = (value - width, value + width) if width else None
        return run(value, interval, workloadDigest=j(rng.randrange(-4, 2)), status=status)

    for _ in range(70):
        at, other = rng.sample(range(3), 2)
        store, step = stores[at], rng.choice("aaapprrccmssss")
        held = [row.digest for row in store.runs() if 100 <= row.value < 106]
        if step == "a":
            store.add(some_run(), some_run())
        elif step == "p":
            stores[other].publish(f"mirror-{other}")
            store.pull(f"mirror-{other}", accept_keys=True)
        elif step == "r" and held:
            said += store.retract(rng.choice(held), reason="hack").statements
        elif step == "c" and (known := [each for each in said if each.digest in store]):
            store.cancel(rng.choice(known).digest)
        elif step == "m":
            store.trust_add(keys[other], "maintainer")
            if rng.random() < 0.5:
                store.trust_remove(keys[other], "maintainer")
        elif step == "s":
            rules = rng.choice([1, 2, 2])
            expected, seal = seal_object(store, rules=rules), store.seal(rules=rules).seal
            assert (seal.root, seal.groups) == (expected["root"], expected["groups"])
            history += [(seal.digest, group[0], group[1]) for group in standings(store)[::9]]

    auditor = kistore.init("auditor")
    for at in rng.sample(range(3), 3):
        stores[at].publish(f"mirror-{at}")
        auditor.pull(f"mirror-{at}", accept_keys=True)
    assert {each.state for each in auditor.seals()} == {"good"}
    assert auditor.verify().good_seals == len(auditor.seals()) > 3
    for seal, group, rows in history:
        found = {(row.digest, row.rank) for row in auditor.rank(group, seal=seal)}
        assert found == {(row["digest"], row["rank"]) for row in rows}


def test_every_rank_of_the_real_catalog_is_proved(catalog, data):
    published = build.read_lines(data / "kernelindex/catalog-ranks.jsonl")
    ranks = {row["digest"]: row["rank"] for row in published if row["rank"]}
    key, proved = catalog.key(), {}
    assert kistore.verify(bytes(catalog.prove("submission-19107", rank=True)), keys=key)
    assert len(bytes(catalog.prove("submission-19107", rank=True))) < 32_000
    runs = [row.digest for row in catalog.runs() if row.digest in ranks]
    for start in range(0, len(runs), 500):
        proof = catalog.prove(*runs[start : start + 500], rank=True)
        # `prove` reads these back from the text, by the checks that `verify` makes.
        proved |= {each.digest: each.rank for each in proof.ranks}
    assert (proved, len(proved) > 7000) == (ranks, True)
