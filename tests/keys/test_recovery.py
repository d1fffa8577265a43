"""A pinned recovery key overrules whoever has the log's own key."""

import json
from hashlib import sha256
from pathlib import Path

import pytest

import kistore
from kistore import ForkError, InputError, SigningError
from kistore.policy.links import format_offer, recovery_suffix
from kistore.query.receipts import prove_entries
from kistore.query.snapshot import snapshot
from kistore.results import to_json

from ..support import sealing
from ..support.build import file_digest, run
from ..support.forge import log_raw, second_copy
from ..support.keys import (
    false_heir,
    link_object,
    lose_keys,
    names_by_rank,
    offer_recovery_key,
    private_key,
    steal,
)
from ..support.league import answers, follow, member


class Race:
    """A thief rotates Ada's key before she does. With `forks`, she has an entry that he lacks."""

    def __init__(self, forks):
        self.ada = ada = member("ada", run(50))
        self.first, self.safe = ada.key(), offer_recovery_key(ada)
        ada.publish("www", seal=True)
        self.fooled = kistore.clone("www", "fooled", keys=self.first)
        self.led = kistore.clone("www", "led", authority=self.first)
        self.spared = kistore.clone("www", "spared", keys=self.first)
        self.thief = thief = steal(ada)
        thief.add(run(1), run(2))
        thief.rotate()
        thief.retract("run-50", reason="mine now")
        thief.rotate()
        thief.add(run(3))
        thief.publish("loot", seal=True)
        for store in (self.fooled, self.led):
            store.pull("loot")
            store.forget("loot")
            assert names_by_rank(store) == ["run-1", "run-2", "run-3"]
        self.expected = ["run-50", "run-70"]
        if forks:
            ada.add(run(60))
            self.expected.insert(1, "run-60")

    def recover(self):
        self.ada.rotate(recover=self.safe)
        self.ada.add(run(70))
        self.ada.publish("www", seal=True)


@pytest.fixture(params=[False, True], ids=["extends", "forks"])
def race(request):
    return Race(request.param)


def test_a_thief_who_rotates_first_loses(race):
    race.fooled.seal()
    race.recover()
    for store in (race.fooled, race.led, race.spared):
        notices = "\n".join(store.pull().notices)
        assert "ada was recovered as ada/recovered-" in notices
        assert ("a recovery excludes ada/3" in notices) == (store is not race.spared)
        assert names_by_rank(store) == race.expected
        assert not any("recover" in each for each in store.pull().notices if "seals" not in each)
        assert store.verify().findings == ()
    assert answers(race.led) == answers(race.ada)
    assert race.fooled.seal().seal.root == sealing.sealed_root(race.fooled)
    race.fooled.publish("relay")
    assert answers(kistore.clone("relay", "second", authority=race.fooled.key())) == answers(
        race.fooled
    )
    if "run-60" in race.expected:
        (evidence,) = (race.fooled.path / "evidence").iterdir()
        assert kistore.verify(evidence, keys=race.first).forked


def test_new_clones_and_receipts_follow_a_recovery_under_either_key(race):
    race.recover()
    for number, key in enumerate((race.first, race.ada.key())):
        for option in ("keys", "authority"):
            clone = kistore.clone("www", f"{option}-{number}", **{option: key})
            assert answers(clone) == answers(race.ada)
        for name in ("run-50", "run-70"):
            assert kistore.verify(bytes(race.ada.prove(name)), keys=key).ok
            proof = kistore.verify(bytes(race.ada.prove(name, rank=True)), authority=key)
            assert (proof.ok, proof.summary.endswith("after a recovery cut off ada.")) == (
                True,
                True,
            )


def test_a_thiefs_receipt_passes_only_under_the_old_key_alone(race):
    race.recover()
    race.fooled.pull()
    forged = bytes(race.thief.prove("run-3"))
    assert "later recovery" in kistore.verify(forged, keys=race.first).caveats[-1]
    assert not kistore.verify(forged, keys=race.ada.key()).ok
    assert not kistore.verify(forged, keys=race.first, store="fooled").ok
    race.spared.pull()
    assert not kistore.verify(forged, keys=race.first, store="spared").ok


def test_a_mirror_that_the_thief_wrote_to(race):
    race.ada.rotate(recover=race.safe)
    if "run-60" in race.expected:
        with pytest.raises(ForkError, match="publish to a new address"):
            race.ada.publish("loot")
        race.expected = []
    else:
        race.ada.publish("loot")
        race.expected = ["run-50"]
    clone = kistore.clone("loot", "clone", accept_keys=True)
    assert names_by_rank(clone) == race.expected


def test_the_owner_who_pulled_the_thiefs_entries_keeps_only_its_own():
    race = Race(forks=False)
    race.ada.pull("loot")
    result = race.ada.rotate(recover=race.safe)
    assert (result.recovery, result.notices) == (
        1,
        ("later entries of ada, which no longer count: 3",),
    )
    assert names_by_rank(race.ada) == ["run-50"]
    assert race.ada.verify().findings == ()


def test_a_lost_key_and_a_second_loss():
    ada = member("ada", run(50))
    safe = offer_recovery_key(ada)
    ada.publish("www")
    follower = kistore.clone("www", "follower", keys=ada.key())
    ada.rotate()
    for number in (1, 2):
        lose_keys(ada)
        assert ada.rotate(recover=safe).recovery == number
        ada.add(run(number))
    ada.retract("run-50", reason="old")
    ada.publish("www")
    follower.pull()
    assert names_by_rank(follower) == ["run-1", "run-2"]
    assert len(follower.trust_list().chains[0]) == 4


def test_a_clone_takes_over_when_the_store_is_lost_too():
    race = Race(forks=False)
    hub = race.led
    with pytest.raises(InputError, match=r"cannot tell the owner's entries.*ada/3=4"):
        hub.rotate(recover=race.safe)
    hub.rotate(recover=race.safe, seal=race.ada.seals()[0].digest)
    assert (names_by_rank(hub), hub.trust_list().keys[0].roles) == (
        ["run-50"],
        ("log", "maintainer"),
    )
    hub.publish("again", seal=True)
    race.fooled.pull("again")
    assert names_by_rank(race.fooled) == ["run-50"]


def test_two_recoveries_of_one_number_freeze_the_chain_until_a_third():
    ada = member("ada", run(50))
    safe = offer_recovery_key(ada)
    ada.publish("www")
    follower, other = kistore.clone("www", "follower", keys=ada.key()), second_copy(ada, "other")
    for number, store in enumerate((ada, other), 1):
        store.rotate(recover=safe)
        store.add(run(number))
        store.publish("www")
    assert any("have one number" in each for each in follower.pull().notices)
    assert names_by_rank(follower) == ["run-50"]
    assert follower.seal().seal.root == sealing.sealed_root(follower)
    ada.pull("www")
    with pytest.raises(SigningError, match="is retired"):
        ada.add(run(3))
    assert ada.rotate(recover=safe).recovery == 2
    ada.publish("www")
    follower.pull()
    assert names_by_rank(follower) == ["run-1", "run-50"]
    assert follower.verify().findings == ()


def test_an_existing_follower_is_asked_and_a_second_offer_is_ignored(cli):
    ada = member("ada", run(50))
    ada.publish("www")
    follower = kistore.clone("www", "follower", keys=ada.key())
    safe = offer_recovery_key(ada)
    second = kistore.keygen("second")
    with pytest.raises(InputError, match="has offered the recovery key"):
        ada.trust_recovery(second)
    log_raw(
        ada,
        (
            "recovery-key",
            format_offer(second),
            None,
        ),
    )
    ada.publish("www")
    (notice,) = follower.pull(keys=ada.key(), source="www").notices
    assert (follower.trust_list().recovery_keys, follower.trust_list().notices) == ({}, (notice,))
    assert (
        kistore.clone("www", "new", keys=ada.key()).trust_list().recovery_keys
        == ada.trust_list().recovery_keys
    )
    ada.rotate(recover=safe)
    ada.add(run(1))
    ada.publish("www")
    assert (len(follower.pull().offered), names_by_rank(follower)) == (1, ["run-50"])
    cli("--store", "follower", *notice.partition("with: kistore ")[2].split())
    follower.pull()
    assert names_by_rank(follower) == ["run-1", "run-50"]


def test_a_recovery_key_has_no_power_over_another_log():
    hub, ada, eve = member("hub"), member("ada", run(50)), member("eve")
    signer = eve._keyring.find(offer_recovery_key(eve))
    follow(hub, ada, eve)
    heir = kistore.init("heir", origin="heir" + recovery_suffix(signer.verifier))
    ada.add(run(60))
    log_raw(heir, ("recovery", link_object(ada, signer, new=heir.key().key, recovery=9), None))
    heir.add(run(1))
    heir.publish("eve-mirror")
    ada.add(run(70))
    follow(hub, ada)
    hub.pull()
    assert (names_by_rank(hub), hub.trust_list().ended) == (["run-50", "run-60", "run-70"], ())


def test_an_offer_after_a_succession_does_not_pass_under_the_later_key():
    ada, thiefs = member("ada"), kistore.keygen("thief")
    later = kistore.init("empty", origin="ada/2")
    signer, link = ada._keyring.find("thief"), link_object(ada, private_key(later))
    log_raw(later, ("predecessor", link, None))
    log_raw(ada, ("succession", link, None), ("recovery-key", format_offer(signer.verifier), None))
    heir = kistore.init("heir", origin="heir" + recovery_suffix(signer.verifier))
    log_raw(heir, ("recovery", link_object(later, signer, new=heir.key().key, recovery=1), None))
    heir.add(run(1))
    heir.reindex()
    follow(heir, ada, later)
    heir.trust_recovery(thiefs, log="ada")
    receipt = json.loads(heir.prove("run-1").text)
    with snapshot(heir._folder) as view:
        (offer,) = prove_entries(view, [(view.log_of[private_key(ada).verifier].ident, 1)])
    receipt["entries"].append(json.loads(to_json(offer.as_json())))
    for key in (ada.key(), later.key()):
        verdict = kistore.verify(json.dumps(receipt).encode(), keys=key)
        assert (verdict.intact, verdict.trusted) == (True, False)
    heir.publish("loot")
    assert names_by_rank(kistore.clone("loot", "clone", keys=later.key())) == []


def test_a_follower_of_a_key_that_is_then_excluded_follows_the_recovery():
    race = Race(forks=False)
    clones = [
        kistore.clone("loot", f"by-{name}", **{name: race.thief.key()})
        for name in ("keys", "authority")
    ]
    race.recover()
    for clone in clones:
        clone.pull("www")
        assert answers(clone) == answers(race.ada)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--recover", "nowhere"], "no private key"),
        (["--recover", "stranger"], "pinned for no log"),
        (["--recover", "SAFE", "--size", "9"], "from 0 to 2"),
        (["--recover", "SAFE", "--size", "1"], "cut off the entry"),
        (["--recover", "SAFE", "--size", "bob=1"], "it holds ada=2"),
        (["--recover", "SAFE", "--size", "2", "--seal", "latest"], "not both"),
    ],
)
def test_a_bad_recovery_changes_nothing(cli, arguments, cause):
    ada = member("ada", run(50))
    safe, key = offer_recovery_key(ada), ada.key()
    kistore.keygen("stranger")
    words = [safe if each == "SAFE" else each for each in arguments]
    assert cause in cli("--store", "ada", "rotate", *words, code=1).stderr
    assert ada.key() == key


@pytest.mark.parametrize(("is_offered", "state"), [(False, "held"), (True, "redacted")])
def test_an_authority_cannot_recover_a_local_maintainer_to_erase_bytes(is_offered, state):
    hub, heir, me = member("hub"), member("warden"), member("me")
    warden, safe = heir.key(), offer_recovery_key(heir) if is_offered else None
    follow(hub, heir)
    hub.publish("www", seal=True)
    me.artifact_add(b"mine")
    me.pull("www", authority=hub.key())
    me.trust_add(warden, "maintainer")
    if is_offered:
        heir.rotate(recover=safe)
    else:
        heir, stranger = false_heir(heir)
        hub.trust_recovery(stranger, log=warden)
    heir.artifact_add(b"mine")
    heir.redact(file_digest(b"mine"), reason="gone")
    follow(hub, heir)
    hub.publish("www", seal=True)
    me.pull()
    assert me.trust_list().chains == ((warden.key, heir.key().key),)
    assert [each.state for each in me.artifact_list()] == [state]


def test_a_recovery_cannot_cut_off_an_offer_in_a_later_log():
    ada = member("ada", run(50))
    ada.rotate()
    safe = offer_recovery_key(ada)
    with pytest.raises(InputError, match="cut off the entry of ada/2"):
        ada.rotate(recover=safe, size={"ada": 1})


def test_a_recovery_in_anothers_store_does_not_take_its_log_away():
    ada, hub = member("ada", run(50)), member("hub", run(100))
    safe = offer_recovery_key(ada)
    follow(hub, ada)
    with pytest.raises(InputError, match="signs hub, and would give that up to recover ada"):
        hub.rotate(recover=safe, size=2)
    assert hub.key().origin == "hub"
    assert kistore.init("ada", successor=True).rotate(recover=safe, size=2).recovery == 1


def test_a_new_log_is_guarded_from_its_first_entry():
    hub, ada = member("hub", run(100)), member("ada")
    safe = offer_recovery_key(hub)
    follow(hub, ada)
    assert hub.rotate(origin="next").key != ada.rotate(origin="next").key
    assert hub.rotate(recover=safe).size == 1


@pytest.mark.parametrize("option", ["keys", "authority"])
@pytest.mark.parametrize("thief_adds", [False, True])
def test_a_thief_and_an_owner_who_both_rotate_to_one_name(option, thief_adds):
    ada = member("ada", run(50))
    safe = offer_recovery_key(ada)
    ada.publish("www", seal=True)
    follower, thief = kistore.clone("www", "follower", **{option: ada.key()}), steal(ada)
    if thief_adds:
        thief.add(run(1))
    for value in (2, 3):
        thief.rotate()
        thief.add(run(value))
    thief.publish("loot", seal=True)
    follower.pull("loot")
    follower.forget("loot")
    ada.rotate()
    ada.add(run(60))
    ada.rotate(recover=safe)
    ada.publish("www", seal=True)
    pulled = follower.pull()
    assert any(each.startswith("dropped ada/2+") for each in pulled.notices)
    assert {each.key: each.state for each in pulled.seals}[ada.key().key] == "good"
    assert (answers(follower), follower.verify().findings) == (answers(ada), ())
    assert names_by_rank(follower) == ["run-50", "run-60"]
    assert follower.pull().notices == ()
    assert follower.seal().seal.root == sealing.sealed_root(follower)


def test_a_thief_cannot_block_a_recovery_by_taking_its_name():
    race = Race(forks=False)
    race.recover()
    race.thief.rotate(origin=race.ada.key().origin)
    race.thief.publish("loot")
    race.fooled.pull("loot")
    race.fooled.pull("www")
    assert names_by_rank(race.fooled) == race.expected


def test_a_recovery_takes_no_name_from_a_strangers_log():
    ada, hub, bob = member("ada", run(50)), member("hub"), member("bob", run(70))
    safe = offer_recovery_key(ada)
    follow(hub, ada, bob)
    ada.rotate(origin="bob")
    ada.rotate(recover=safe)
    ada.publish("ada-mirror")
    with pytest.raises(kistore.VerificationError, match="known under the key"):
        hub.pull()
    assert names_by_rank(hub) == ["run-50", "run-70"]


def test_a_resumed_clone_still_pins_the_offer_of_a_recovered_log():
    race = Race(forks=False)
    race.recover()
    checkpoint = Path("www", sha256(b"ada").hexdigest(), "checkpoint")
    checkpoint.rename("aside")
    with pytest.raises(kistore.MirrorError):
        kistore.clone("www", "clone", keys=race.ada.key())
    Path("aside").rename(checkpoint)
    assert names_by_rank(kistore.clone("www", "clone", keys=race.ada.key())) == race.expected


def test_a_false_heir_does_not_keep_a_log_from_being_accepted():
    ada = member("ada", run(50))
    heir, _ = false_heir(ada)
    follow(heir, ada)
    heir.publish("www")
    assert names_by_rank(kistore.clone("www", "all", accept_keys=True)) == ["run-50"]
    assert names_by_rank(kistore.clone("www", "one", keys=heir.key())) == []
