"""The verifier of verify.html on what stores prove after rotations, thefts and cosignatures."""

import base64
import json
from contextlib import ExitStack

import pytest

import kistore

from ..support.build import run, with_one_value_changed
from ..support.forger import Forger, entries_of, rate
from ..support.keys import offer_recovery_key, steal
from ..support.league import follow, member
from ..support.random_files import merged
from ..support.second_verifier import ACCEPTED, BROKEN, SHORT, UNTRUSTED
from ..support.witnesses import ScriptedWitness, policy_file


def proofs(store, *names):
    """The receipt and the rank proof of each run."""
    return [bytes(store.prove(name, rank=rank)) for name in names for rank in (False, True)]


@pytest.fixture
def witnesses():
    with ExitStack() as stack:
        started = (ScriptedWitness(f"w{n}", time=1_800_000_000 + n) for n in range(3))
        yield [stack.enter_context(each) for each in started]


def test_a_chain_verifies_under_any_of_its_keys(expect):
    ada = member("ada", run(50), run(5))
    keys, early = [ada.key()], proofs(ada, "run-50")
    for value in (60, 70):
        keys.append(ada.rotate().key)
        ada.add(run(value))
    ada.retract("run-5", reason="a hack")
    files = [*proofs(ada, "run-50", "run-70"), bytes(ada.prove("run-5", "run-60"))]
    for key in keys:
        expect(ACCEPTED, files, key, min_size=8)
        expect(ACCEPTED, files, authority=key)
    expect(UNTRUSTED, early, keys[-1])
    expect(BROKEN, with_one_value_changed(json.loads(files[0])), keys[0])


def test_a_recovery_overrules_a_thief(expect):
    ada = member("ada", run(50))
    first, safe = ada.key(), offer_recovery_key(ada)
    thief = steal(ada)
    thief.rotate()
    thief.add(run(1))
    ada.add(run(60))
    ada.rotate(recover=safe)
    ada.add(run(70))
    for key in (first, ada.key()):
        expect(ACCEPTED, proofs(ada, "run-50", "run-70"), key)
        expect(ACCEPTED, proofs(ada, "run-50", "run-70"), authority=key)
    expect(ACCEPTED, proofs(thief, "run-1"), first)
    expect(UNTRUSTED, proofs(thief, "run-1"), ada.key())


def test_an_authority_brings_its_caps_runners_and_chains(expect):
    ada, hub, lab = member("ada", run(50)), member("hub", run(100), run(101)), kistore.keygen("lab")
    first = ada.key()
    follow(hub, ada)
    ada.rotate()
    ada.add(run(60))
    ada.attest("run-50", type="reproduced", note="again")
    follow(hub, ada)
    hub.trust_add(lab, "runner")
    kistore.Author(lab, store=hub, log=True).rerun("run-100", "run-101")
    good = hub.seal().seal.digest
    files = proofs(hub, "run-50", "run-60", "run-100")[1::2]
    thief = steal(ada)
    thief.retract("run-50", reason="mine now")
    follow(hub, thief)
    hub.trust_cap(ada.key(), seal=good)
    files += proofs(hub, "run-50", "run-60", "run-100")[1::2]
    assert kistore.verify(files[-1], authority=hub.key()).runs[0].evidence == "verified"
    for others in ([], [first], [ada.key()]):
        expect(ACCEPTED, files, *others, authority=hub.key())
        expect(ACCEPTED, files, *others, hub.key())
    expect(UNTRUSTED, files, authority=first)


@pytest.mark.parametrize(
    ("offered", "verdict"), [("safe", ACCEPTED), ("other", SHORT), ("", SHORT)]
)
def test_an_authority_cannot_pin_its_way_into_an_audit(expect, offered, verdict):
    eve, lab, safe = Forger("eve"), Forger("lab"), Forger("safe")
    heir = Forger(f"lab/recovered.{safe.id.hex()}")
    pins = [{"key": lab.key, "recoveryKey": safe.key}]
    proof = eve.rank_proof(rate(2), [(1, 3), (2, 2)], edits={"policy": {"recoveryKeys": pins}})
    offers = [("recovery-key", {"recoveryKey": Forger(offered).key}, None)] if offered else []
    link = safe.link(lab, offers, heir, recoveryKey=safe.key, number=1)
    audit = heir.says("audit", entries_of(proof, "seal")[0]["entry"]["subject"])
    file = merged(proof, heir.receipt(("recovery", link, None), audit))
    if offers:
        file = merged(file, lab.receipt(*offers))
    expect(verdict, [file], authority=eve.key, audited_by=[lab.key])
    expect(ACCEPTED, [file], authority=eve.key, audited_by=[heir.key])


def test_witnesses_date_a_file(witnesses, expect):
    ada = member("ada", run(50))
    first, unwitnessed, safe = ada.key(), proofs(ada, "run-50"), offer_recovery_key(ada)
    ada.trust_witnesses(policy := policy_file(*witnesses, quorum=2))
    files = proofs(ada, "run-50")
    for value, change in ((60, dict), (70, ada.rotate), (80, lambda: ada.rotate(recover=safe))):
        for each in witnesses:
            each.time += 3600
        change()
        ada.add(run(value))
        files += [*proofs(ada, "run-50", f"run-{value}"), bytes(ada.prove("run-50", "run-60"))]
    expect(ACCEPTED, files, first, witnesses=policy)
    expect(ACCEPTED, files, witnesses=policy_file(*witnesses, logs=[first], name="with-log"))
    expect(SHORT, unwitnessed, first, witnesses=policy)
    with ScriptedWitness("absent") as absent:
        stricter = policy_file(*witnesses, absent, name="stricter")
    expect(SHORT, files, first, witnesses=stricter)

    text = files[0].decode()
    line = text.partition("— w2 ")[2].partition("\\n")[0]
    raw = base64.b64decode(line)
    later = base64.b64encode(raw[:11] + bytes([raw[11] ^ 1]) + raw[12:]).decode()
    expect(SHORT, [text.replace(line, later).encode()], first, witnesses=policy)
