"""A cap takes back what a thief did with a key, and nothing else."""

import io

import pytest

import kistore
from kistore import InputError, VerificationError

from ..support import sealing
from ..support.build import digest, file_digest, run
from ..support.keys import names_by_rank, offer_recovery_key, steal
from ..support.league import answers, follow, member

SOURCE = b"the honest kernel"


class Theft:
    """A hub follows Ada, whose key a thief then uses."""

    def __init__(self):
        self.ada, self.hub = member("ada", run(50)), member("hub", run(100))
        self.ada.artifact_add(SOURCE)
        follow(self.hub, self.ada)
        self.good = self.hub.seal().seal.digest
        self.thief = steal(self.ada)
        self.thief.add(run(1))
        self.thief.retract("run-50", reason="mine now")
        self.thief.redact(file_digest(SOURCE), reason="gone")
        follow(self.hub, self.thief)
        self.hub.seal()
        assert names_by_rank(self.hub) == ["run-1", "run-100"]


@pytest.fixture
def theft():
    return Theft()


def test_a_cap_as_of_the_last_good_seal_undoes_a_theft(theft, cli):
    hub, trust = theft.hub, (theft.hub.path / "trust").read_text()
    text = cli("--store", "hub", "trust", "cap", "ada", "--seal", theft.good, "--dry-run").stdout
    assert "1 run and 2 statements would stop counting" in text
    assert f"{digest(run(1))[7:19]}  run run-1" in text
    assert (hub.path / "trust").read_text() == trust

    capped = hub.trust_cap("ada", seal=theft.good)
    assert sorted(each.type for each in capped.statements) == ["redaction", "retraction"]
    assert names_by_rank(hub) == ["run-50", "run-100"]
    assert [each.state for each in hub.artifact_list()] == ["absent"]
    hub.pull("ada-mirror", artifacts=True)
    hub.artifact_get(file_digest(SOURCE), restored := io.BytesIO())
    assert restored.getvalue() == SOURCE

    assert hub.seal().seal.root == sealing.sealed_root(hub)
    assert (hub.verify().findings, hub.verify().good_seals) == ((), 3)
    hub.publish("www")
    clone = kistore.clone("www", "clone", authority=hub.key())
    assert answers(clone) == answers(hub)
    assert [each.state for each in clone.seals()] == ["good"] * 3
    assert [each.state for each in clone.artifact_list()] == ["held"]
    verdict = kistore.verify(bytes(hub.prove("run-50", rank=True)), authority=hub.key())
    assert verdict.summary.endswith("rank 1 among 2 eligible runs, after capping ada.")


def test_a_cap_reaches_the_keys_statements_in_any_log(theft):
    hub = theft.hub
    hub.trust_add(theft.ada.key(), "maintainer")
    author = kistore.Author(theft.ada.key(), store=hub, log=True)
    author.retract("run-100", reason="before")
    hub.add(run(200))
    hub.trust_cap("ada")
    (said,) = author.retract("run-200", reason="after").statements
    assert (said.effective, "capped" in said.effect) == (False, True)
    assert names_by_rank(hub) == ["run-1", "run-200"]
    assert hub.seal().seal.root == sealing.sealed_root(hub)


def test_capping_again_takes_in_nothing_new_and_lifting_does(theft):
    theft.hub.trust_cap("ada", size=2)
    theft.thief.add(run(2))
    theft.thief.publish("thief-mirror")
    assert any("count for nothing: 4" in each for each in theft.hub.pull().notices)
    assert "can only narrow" in theft.hub.trust_cap("ada").notices[0]
    assert names_by_rank(theft.hub) == ["run-50", "run-100"]
    theft.hub.trust_cap("ada", lift=True)
    assert names_by_rank(theft.hub) == ["run-1", "run-2", "run-100"]


def test_a_thief_cannot_rotate_out_of_a_cap(theft):
    hub, thief = theft.hub, theft.thief
    thief.rotate()
    thief.add(run(2))
    follow(hub, thief)
    assert len(hub.trust_cap("ada", seal=theft.good).keys) == 2
    thief.rotate()
    thief.add(run(3))
    thief.publish("thief-mirror")
    hub.pull()
    assert names_by_rank(hub) == ["run-50", "run-100"]
    assert hub.seal().seal.root == sealing.sealed_root(hub)
    assert hub.verify().findings == ()


def test_a_shorter_log_of_the_thiefs_making_is_not_within_the_cap():
    ada, hub = member("ada"), member("hub")
    thief = steal(ada)
    ada.add(run(50), run(60))
    follow(hub, ada)
    hub.trust_cap("ada")
    hub.publish("www", seal=True)
    thief.add(run(1))
    thief.publish("forged")
    clone = kistore.clone("forged", "clone", keys=ada.key())
    with pytest.raises(kistore.ForkError):
        clone.pull("www", authority=hub.key())
    assert names_by_rank(clone) == []


def test_a_follower_caps_a_stolen_authority_and_its_seal_with_it():
    hub, ada = member("hub", run(100)), member("ada", run(50))
    follow(hub, ada)
    good = hub.publish("www", seal=True).seals[0]
    clone = kistore.clone("www", "clone", authority=hub.key())
    clone.add(run(70))
    hub.trust_cap("ada", size=0)
    hub.trust_cap(clone.key())
    hub.publish("www", seal=True)
    clone.pull()
    assert names_by_rank(clone) == ["run-70", "run-100"]
    clone.trust_cap("hub", seal=good.digest)
    assert names_by_rank(clone) == ["run-50", "run-70", "run-100"]


def test_an_auditor_must_consent_to_a_cap(theft):
    theft.hub.publish("www")
    auditor = kistore.clone("www", "auditor", authority=theft.hub.key())
    auditor.audit()
    theft.hub.trust_cap("ada", seal=theft.good)
    theft.hub.publish("www", seal=True)
    auditor.pull()
    with pytest.raises(VerificationError, match=r"the cap of ada.*run-1 \(\w+\) 1 → unranked"):
        auditor.audit()


def test_a_thiefs_receipt_is_refused_by_a_store_or_a_policy_with_the_cap(theft):
    theft.hub.trust_cap("ada", seal=theft.good)
    forged, honest = bytes(theft.thief.prove("run-1")), bytes(theft.ada.prove("run-50"))
    for knowing in ({"store": "hub"}, {"trust": "hub/trust"}):
        assert kistore.verify(honest, keys=theft.ada.key(), **knowing).ok
        verdict = kistore.verify(forged, keys=theft.ada.key(), **knowing)
        assert (verdict.ok, "capped" in verdict.problems[0].message) == (False, True)


def test_a_seal_whose_cap_is_no_prefix_of_its_logs_is_false(theft):
    hub, key = theft.hub, theft.ada.key().key
    hub.trust_cap("ada", size=2)
    groups = sealing.standings(hub)
    frontier = [{"key": key, "size": 2, "root": sealing.root_text(["another history"])}]
    sealing.log_policy(hub, caps=[{"key": key, "frontier": frontier}])
    sealing.log_seal(hub, sealing.seal_object(hub, groups))
    assert "cap that is no prefix" in hub.verify().findings[0].problem


def test_a_successor_caps_the_old_key_and_inherits_what_it_dropped():
    hub, ada = member("hub", run(100)), member("ada", run(50))
    follow(hub, ada)
    hub.seal()
    old = hub.key()
    hub = kistore.init("hub", successor=True, origin="hub-2")
    ada.add(run(100))
    ada.add(bytes(kistore.Author(old).retract(digest(run(100)), reason="late")))
    follow(hub, ada)
    assert names_by_rank(hub) == ["run-50", "run-100"]
    hub.unfollow("ada")
    assert hub.seal().seal.policy.dropped_logs == (ada.key().key,)
    with pytest.raises(InputError, match="rules 1 cannot express that hub is capped"):
        hub.seal(rules=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["hub"], "own key"),
        (["nobody"], "matches no key"),
        (["ada", "--size", "99"], "from 0 to 5"),
        (["ada", "--size", "-1"], "from 0 to 5"),
        (["ada", "--seal", "nothing"], "no seal matches"),
        (["ada", "--lift"], "has no cap"),
        (["ada", "--lift", "--size", "1"], "lifted whole"),
    ],
)
def test_a_bad_cap_changes_nothing(theft, cli, arguments, cause):
    before = (theft.hub.path / "trust").read_text()
    assert cause in cli("--store", "hub", "trust", "cap", *arguments, code=1).stderr
    assert (theft.hub.path / "trust").read_text() == before


@pytest.mark.parametrize(
    "line", ["cap", "cap {key} {key} 1", "cap {key} {key} x AA==", "recovery {key}"]
)
def test_a_malformed_line_is_named(store, line):
    with open(store.path / "trust", "a") as file:
        file.write(line.format(key=store.key()) + "\n")
    with pytest.raises(InputError, match="trust:4: expected"):
        store.trust_list()


def test_a_name_means_its_own_key_and_not_the_thiefs_successor(theft):
    theft.thief.rotate()
    theft.thief.add(run(2))
    theft.thief.publish("thief-mirror")
    theft.hub.pull()
    notice = theft.hub.trust_cap("ada/2", seal=theft.good, dry_run=True).notices[0]
    assert notice.startswith("ada handed over to ada/2 only later, and is not capped")
    assert theft.hub.trust_cap("ada", seal=theft.good).keys[0] == theft.ada.key().key
    assert names_by_rank(theft.hub) == ["run-50", "run-100"]


def test_a_successor_cannot_draw_a_cap_by_taking_the_local_name(theft):
    theft.hub.trust_add(theft.ada.key(), "log", name="Ada")
    theft.thief.rotate(origin="Ada")
    theft.thief.publish("thief-mirror")
    theft.hub.pull()
    with pytest.raises(kistore.RefError, match="several keys of one chain"):
        theft.hub.trust_cap("Ada", seal=theft.good)


@pytest.mark.parametrize("option", ["keys", "authority"])
def test_a_follower_of_the_thiefs_successor_keeps_what_came_before_the_cap(option):
    ada = member("ada", run(50))
    thief = steal(ada)
    thief.add(run(1))
    thief.rotate()
    thief.add(run(2))
    thief.publish("loot", seal=True)
    follower = kistore.clone("loot", "follower", **{option: thief.key()})
    follower.trust_cap(thief.key(), size=0)
    assert names_by_rank(follower) == ["run-1", "run-50"]
    follower.trust_cap(thief.key(), lift=True)
    assert {each.name for each in follower.trust_cap("ada", size=1).runs} == {"run-1", "run-2"}
    follower.pull()
    assert names_by_rank(follower) == ["run-50"]
    assert follower.seal().seal.root == sealing.sealed_root(follower)
    follower.trust_cap("ada", lift=True)
    assert names_by_rank(follower) == ["run-1", "run-2", "run-50"]


@pytest.mark.parametrize("rotates", [False, True])
@pytest.mark.parametrize("recovers_first", [False, True])
def test_a_thief_cannot_recover_out_of_a_cap_by_an_offer_of_their_own(rotates, recovers_first):
    ada, hub = member("ada", run(50)), member("hub")
    thief = steal(ada)
    if rotates:
        thief.rotate()
    safe = offer_recovery_key(thief)
    thief.publish("loot")
    hub.pull("loot", keys=ada.key())

    def recover(value):
        thief.rotate(recover=safe)
        thief.add(run(value))
        thief.publish("loot")
        hub.pull()

    if recovers_first:
        recover(1)
    assert "takes back the offer" in hub.trust_cap("ada", size=1).notices[0]
    recover(2)
    assert (names_by_rank(hub), hub.trust_list().recovery_keys) == (["run-50"], {})


def test_a_cap_keeps_an_earlier_offer_and_names_the_recovery_that_it_spares():
    ada, hub = member("ada", run(50)), member("hub")
    safe = offer_recovery_key(ada)
    follow(hub, ada)
    assert "stays pinned" in hub.trust_cap("ada", size=2).notices[0]
    ada.rotate(recover=safe)
    ada.add(run(60))
    ada.publish("ada-mirror")
    hub.pull()
    spared = f"{ada.key().origin} continues it by a recovery, and is not capped"
    assert spared in hub.trust_cap("ada").notices
    assert names_by_rank(hub) == ["run-50", "run-60"]
