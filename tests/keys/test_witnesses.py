"""Checkpoints leave a store only with a quorum, and cosignatures reach every reader."""

import base64
import json
import os
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from tlog_scales import signing, tlog

import kistore
from kistore import InputError, VerificationError, WitnessError

from ..support.build import log_folder, run
from ..support.forge import log_raw, second_copy
from ..support.keys import false_heir, names_by_rank, offer_recovery_key, steal
from ..support.league import follow, member
from ..support.servers import free_port
from ..support.witnesses import ScriptedWitness, key_text, litewitness, policy_file

# 2027-01-15T08:00:00Z
START = 1_800_000_000


@pytest.fixture
def witnesses():
    with ExitStack() as stack:
        yield [stack.enter_context(ScriptedWitness(f"w{n}", time=START + n)) for n in range(3)]


@pytest.fixture
def ada(witnesses):
    store = member("ada", run(50))
    store.trust_witnesses(policy_file(*witnesses, quorum=2))
    return store


def verdict_of(receipt, key, **options):
    return kistore.verify(bytes(receipt), keys=key, witnesses="witnesses.txt", **options)


def signers(store, origin):
    return [line.split()[1] for line in store.checkpoint(origin=origin).note.splitlines()[4:]]


@pytest.mark.slow
def test_a_real_witness_cosigns_and_stops_a_second_history():
    with litewitness() as witness:
        ada = member("ada.example", run(50))
        ada.trust_witnesses(policy_file(witness))
        with pytest.raises(WitnessError, match=r"witness\.example does not know this log"):
            ada.publish("www")
        witness.accept(ada.key())
        ada.publish("www")
        restored = second_copy(ada, "restored")
        for value in range(60, 67):
            ada.add(run(value))
            ada.publish("www")
        note = tlog.Checkpoint.from_text(Path("www", log_folder(ada), "checkpoint").read_text())
        note.verify(signing.Vkey.from_string(witness.key))
        assert (
            "seen by 1 of 1 witnesses"
            in verdict_of(ada.prove("run-50", rank=True), ada.key()).summary
        )
        for values in ([1], range(2, 8), range(8, 12)):
            restored.add(map(run, values))
            for attempt in (lambda: restored.publish("other"), lambda: restored.prove("run-1")):
                with pytest.raises(WitnessError, match="restored backup"):
                    attempt()
        assert not os.path.exists("other")
        restored.trust_witnesses(None)
        assert "no quorum" in verdict_of(restored.prove("run-1"), ada.key()).summary
        first = ada.key()
        witness.accept(ada.rotate().key)
        assert verdict_of(ada.prove("run-50"), first).ok


def test_a_claim_is_dated_by_the_first_quorum_that_saw_it(ada, witnesses, cli):
    ada.publish("www")
    for each in witnesses:
        each.time += 3600
    ada.add(run(60))
    ada.retract("run-50", reason="later")
    receipt = ada.prove("run-50")
    verdict = verdict_of(receipt, ada.key())
    assert verdict.summary.endswith(
        "; logged no later than 2027-01-15T08:00:01Z, seen by 3 of 3 witnesses; "
        "but the file shows it as withdrawn."
    )
    assert json.loads(ada.prove("run-60").text)["format"] == "kistore receipt 1"
    both = verdict_of(ada.prove("run-50", "run-60"), ada.key())
    assert both.witnessed.at == "2027-01-15T09:00:01Z"
    for each in witnesses:
        each.time += 3600
    proof = verdict_of(ada.prove("run-60", rank=True), ada.key())
    assert (proof.witnessed.at, proof.runs[0].witnessed_at) == (
        "2027-01-15T10:00:01Z",
        "2027-01-15T09:00:01Z",
    )
    Path("receipt").write_bytes(bytes(receipt))
    listing = policy_file(*witnesses, logs=[ada.key()], name="with-log")
    assert "cosigned by: w0, w1, w2" in cli("verify", "receipt", "--witnesses", listing).stdout


def test_one_witness_cannot_date_a_claim_back(ada, witnesses):
    witnesses[2].time = 1
    assert verdict_of(ada.prove("run-50"), ada.key()).witnessed.at == "2027-01-15T08:00:00Z"


def test_an_earlier_checkpoint_dates_no_later_entry(ada, witnesses):
    early = ada.prove("run-50")
    ada.add(run(60))
    prefixes = json.loads(ada.prove("run-50").text)["prefixes"]
    for each in witnesses:
        each.time += 3600
    receipt = json.loads(ada.prove("run-60").text)
    for each in receipt["entries"]:
        each["proof"] = each["proof"].partition("— w")[0]
    spliced = json.dumps(receipt | {"format": "kistore receipt 2", "prefixes": prefixes}).encode()
    assert kistore.verify(spliced, keys=ada.key()).ok
    assert (verdict_of(early, ada.key()).ok, verdict_of(spliced, ada.key()).ok) == (True, False)


def test_a_false_cosignature_refuses_a_file_that_has_a_quorum_besides(ada, witnesses):
    receipt = ada.prove("run-50").text
    line = next(each for each in ada.checkpoint().note.splitlines() if "w2" in each.split()[1:2])
    raw = base64.b64decode(line.split()[2])
    changed = base64.b64encode(raw[:11] + bytes([raw[11] ^ 1]) + raw[12:]).decode()
    forged = receipt.replace(line.split()[2], changed).encode()
    assert "the cosignature of 'w2' is false" in verdict_of(forged, ada.key()).summary


def _slow(_):
    time.sleep(1)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (_slow, "timed out"),
        (lambda _: (404, "unknown"), "does not know this log"),
        (lambda _: (403, "no"), "does not accept the key"),
        (lambda _: (500, "\x1b[2J"), r"refuses \(it answered 500 with '\\x1b"),
        (lambda _: (302, ""), "answered 302"),
        (lambda _: (200, "<html>"), "no cosignature by its key"),
        (lambda _: (200, b"\xff" * 9), "no cosignature by its key"),
        (lambda _: (200, "x" * 100_000), "failed: .*larger"),
        (lambda _: (409, "soon"), "which is no size"),
        (lambda _: (409, "0\n"), "another history"),
        (lambda _: (409, "99\n"), "has cosigned 99 entries"),
        (lambda _: (422, ""), "another history"),
        (lambda h: (200, h.server.cosign("ada\n7\nAA==\n\n")), "cosignature of 'w.' is false"),
    ],
)
def test_a_bad_witness_is_named_and_without_a_quorum_nothing_leaves(ada, witnesses, script, cause):
    witnesses[1].script = witnesses[2].script = script
    with pytest.raises(WitnessError, match=f"witness w1 .*{cause}.*witness w2"):
        ada.publish("www", timeout=0.3, seal=True)
    assert not os.path.exists("www")
    witnesses[1].script = None
    (notice,) = ada.publish("www", timeout=0.3).notices
    assert notice.startswith("the witness w2 ")
    assert names_by_rank(
        kistore.clone("www", "clone", keys=ada.key(), witnesses="witnesses.txt")
    ) == ["run-50"]


def test_a_witness_that_is_down(ada, witnesses, cli):
    for each in witnesses[1:]:
        each.url = f"http://127.0.0.1:{free_port()}"
    cli("--store", "ada", "trust", "witnesses", policy_file(*witnesses, quorum=2))
    assert (
        "witness w1 failed: Connection refused"
        in cli("--store", "ada", "prove", "run-50", code=1).stderr
    )
    cli("--store", "ada", "trust", "witnesses", "--remove")
    cli("--store", "ada", "prove", "run-50")


def test_a_checkpoint_with_its_quorum_is_proved_offline(ada, witnesses):
    ada.publish("www")
    ada.prove("run-50")
    ada.publish("www")
    assert [each.requests for each in witnesses] == [1, 1, 1]


def test_cosignatures_reach_followers_and_relays_at_an_unchanged_size(witnesses):
    ada, hub = member("ada", run(50)), member("hub")
    follow(hub, ada)
    hub.publish("relay")
    reader = kistore.clone("relay", "reader", keys=ada.key())
    ada.trust_witnesses(policy := policy_file(*witnesses))
    assert [each.part for each in reader.verify(witnesses=policy).findings] == ["witness"]
    follow(hub, ada)
    hub.publish("relay")
    reader.pull()
    assert signers(reader, "ada") == ["ada", "w0", "w1", "w2"]
    assert reader.verify(witnesses=policy).ok
    assert verdict_of(reader.prove("run-50"), ada.key()).ok
    assert verdict_of(reader.checkpoint().note.encode(), ada.key()).witnessed.listed == 3


def test_junk_lines_displace_no_verified_one_and_are_mended(ada, witnesses):
    ada.publish("www")
    path = Path("www", log_folder(ada), "checkpoint")
    careful = kistore.clone("www", "careful", keys=ada.key(), witnesses="witnesses.txt")
    careless, honest = kistore.clone("www", "careless", keys=ada.key()), path.read_text()
    junk = "".join(f"— junk{n} {base64.b64encode(os.urandom(76)).decode()}\n" for n in range(90))
    path.write_text(honest + junk)
    for store in (careful, careless):
        store.pull()
    assert signers(careful, "ada")[:5] == ["ada", "w0", "w1", "w2", "junk74"]
    assert len(signers(careless, "ada")) == 17
    path.write_text(honest)
    careless.pull()
    assert verdict_of(careless.prove("run-50"), ada.key()).ok


def test_a_demand_is_remembered_and_covers_a_thiefs_successor(ada):
    ada.publish("www")
    clone, thief = (
        kistore.clone("www", "clone", keys=ada.key(), witnesses="witnesses.txt"),
        steal(ada),
    )
    thief.trust_witnesses(None)
    thief.add(run(1))
    thief.rotate()
    thief.add(run(2))
    thief.publish("www")
    with pytest.raises(
        VerificationError, match="no quorum of witnesses has cosigned ada at size 3"
    ):
        clone.pull()
    assert names_by_rank(clone) == ["run-50"]
    assert not verdict_of(thief.prove("run-2"), ada.key()).ok


@pytest.mark.parametrize("option", ["keys", "authority"])
def test_each_log_of_a_chain_needs_its_quorum(ada, witnesses, option):
    first = ada.key()
    ada.rotate()
    ada.add(run(60))
    ada.publish("www")
    receipt = ada.prove("run-60").text
    for number, key in enumerate((first, ada.key())):
        assert verdict_of(receipt.encode(), key).ok
        assert (
            len(
                kistore.clone(
                    "www", f"good-{number}", witnesses="witnesses.txt", **{option: key}
                ).logs()
            )
            == 2
        )
    for origin in ("ada", "ada/2"):
        note = ada.checkpoint(origin=origin).note
        bare = note.partition("— w")[0]
        stripped = receipt.replace(*(json.dumps(e, ensure_ascii=False)[1:-1] for e in (note, bare)))
        (path,) = (p for p in Path("www").glob("*/checkpoint") if p.read_text() == note)
        path.write_text(bare)
        for key in (first, ada.key()):
            assert f"cosigned {origin} at" in verdict_of(stripped.encode(), key).summary
            with pytest.raises(VerificationError, match=f"cosigned {origin} at"):
                kistore.clone(
                    "www", os.urandom(4).hex(), witnesses="witnesses.txt", **{option: key}
                )
        path.write_text(note)


def test_entrants_need_no_witnesses_of_their_own(ada):
    follow(ada, bob := member("bob", run(40)))
    ada.publish("www", seal=True)
    clone = kistore.clone("www", "clone", authority=ada.key(), witnesses="witnesses.txt")
    assert names_by_rank(clone) == ["run-40", "run-50"]
    assert verdict_of(ada.prove("run-40", rank=True), ada.key()).ok
    assert not verdict_of(ada.prove("run-40"), bob.key()).ok


def test_a_recovery_gets_past_witnesses_that_a_thief_has_used(ada):
    first, safe = ada.key(), offer_recovery_key(ada)
    ada.publish("www")
    follower, thief = (
        kistore.clone("www", "follower", keys=first, witnesses="witnesses.txt"),
        steal(ada),
    )
    thief.add(run(1), run(2))
    thief.publish("loot")
    ada.add(run(60))
    with pytest.raises(WitnessError, match="someone else has its key"):
        ada.publish("www")
    ada.rotate(recover=safe)
    ada.publish("www")
    follower.pull()
    new = kistore.clone("www", "new", keys=ada.key(), witnesses="witnesses.txt")
    assert names_by_rank(follower) == names_by_rank(new) == ["run-50", "run-60"]
    assert all(verdict_of(ada.prove("run-60"), key).ok for key in (first, ada.key()))


@pytest.mark.parametrize("how", ["given", "accepted", "successor"])
def test_a_false_heir_gets_no_log_past_the_witnesses(ada, how):
    first, thief = ada.key(), steal(ada)
    if how == "successor":
        thief.rotate()
        thief.publish("early")
    thief.trust_witnesses(None)
    thief.add(run(1))
    heir, _ = false_heir(thief)
    heir.trust_witnesses("witnesses.txt")
    for store in (heir, thief):
        store.publish("loot")
    keys = [heir.key()] if how == "accepted" else [heir.key(), first]
    with pytest.raises(VerificationError, match="no quorum"):
        kistore.clone(
            "loot", "clone", keys=keys, accept_keys=how == "accepted", witnesses="witnesses.txt"
        )
    assert "run-1" not in names_by_rank(kistore.open("clone"))


def test_a_demand_says_so_if_more_is_held_than_was_witnessed(ada):
    ada.publish("www")
    thief = steal(ada)
    thief.trust_witnesses(None)
    thief.add(run(1))
    thief.publish("loot")
    follower = kistore.clone("loot", "follower", keys=ada.key())
    (notice,) = follower.pull("www", witnesses="witnesses.txt").notices
    assert notice.endswith("a later checkpoint is held, which has no quorum")


def test_entries_after_its_succession_do_not_stop_the_owner(ada, witnesses, monkeypatch):
    thief = steal(ada)
    ada.rotate()
    ada.publish("www")
    thief.trust_witnesses(None)
    thief.pull("www")
    with monkeypatch.context() as patched:
        patched.setattr("kistore.storage.setup.has_key_entries", lambda tables: False)
        log_raw(thief, b"anything")
    thief.publish("loot")
    assert "someone has used the retired key of ada" in ada.pull("loot").notices[0]
    for witness in witnesses:
        witness.script = lambda handler: (404, "")
    assert ada.publish("www").ok


def test_serve_holds_back_what_is_not_cosigned(ada):
    ada.publish("www")
    ada.add(run(60))
    with ada.serve() as server:
        assert names_by_rank(kistore.clone(server.url, "clone", keys=ada.key())) == ["run-50"]


def test_ml_dsa():
    with ScriptedWitness("quantum", post_quantum=True) as witness:
        ada = member("ada", run(50))
        ada.trust_witnesses(policy_file(witness))
        receipt = ada.prove("run-50")
    assert verdict_of(receipt, ada.key()).witnessed.witnesses == ("quantum",)
    line = ada.checkpoint().note.split()[-1]
    changed = receipt.text.replace(
        line, line[:99] + line[100] + line[99:100].swapcase() + "A" + line[102:]
    )
    assert "is false" in verdict_of(changed.encode(), ada.key()).summary


KEYS = [key_text(f"w{n}", 4, bytes([n]) * 32) for n in range(2)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("witnes b {1}", "expected log, witness"),
        ("witness b", "expected `witness NAME KEY"),
        ("witness b {1} http://b # a comment", "nothing after it"),
        ("witness a {1}", "'a' is taken"),
        ("witness none {1}", "'none' is taken"),
        ("witness b {0}", "this public key already"),
        ("witness b " + key_text("w", 1, bytes(32)), "expected the type 4"),
        ("witness b x{1}", "id does not match"),
        ("log {1}", "not a verifier key"),
        ("group g 2 a", "from 1 to 1"),
        ("group g 0 a", "from 1 to 1"),
        ("group g any a a", "member of a group already"),
        ("group g any later", "named 'later'"),
        ("group g any none", "named 'none'"),
        ("quorum a", "`quorum` line already"),
    ],
)
def test_a_malformed_policy_names_its_line(store, line, cause):
    Path("policy").write_text(f"# witnesses\nwitness a {{0}}\nquorum a\n{line}\n".format(*KEYS))
    with pytest.raises(InputError, match=f"policy:4: .*{cause}"):
        store.trust_witnesses("policy")
    assert store.trust_list().witnesses == ()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_nested_groups_in_a_file_as_windows_saves_it(ada, witnesses, encoding):
    receipt = ada.prove("run-50")
    lines = [f"witness\t{each.name}  {each.key}" for each in witnesses] + [f"witness x {KEYS[0]}"]
    for group, is_met in (("any w1 x", True), ("all w1 x", False)):
        rest = [f"group inner {group}", "group outer 2 w0 inner", "quorum outer"]
        Path("witnesses.txt").write_text("\n".join(lines + rest), encoding, newline="\r\n")
        assert verdict_of(receipt, ada.key()).ok == is_met
