"""Followers, roles and receipts carry on through a rotation, and a retired key has no say."""

import json

import pytest

import kistore
from kistore import InputError, SigningError
from kistore.tlog.note import SigningKey

from ..support import sealing
from ..support.build import digest, file_digest, run, with_one_value_changed
from ..support.forge import log_raw, second_copy
from ..support.keys import link_object, names_by_rank, private_key, steal
from ..support.league import answers, follow, member, titled


class Owner:
    """A store that has rotated three times, and a follower from before the first."""

    def __init__(self, **following):
        self.store = member("ada", run(50), run(60))
        self.keys = [self.store.key()]
        self.store.publish("www", seal=True)
        self.follower = kistore.clone("www", "follower", **dict.fromkeys(following, self.keys[0]))
        self.old_receipt = bytes(self.store.prove("run-60"))
        self.thief = steal(self.store)
        for value in (70, 80, 90):
            self.keys.append(self.store.rotate().key)
            self.store.add(run(value))
        self.store.retract("run-50", reason="a mistake")
        self.store.publish("www", seal=True)


@pytest.fixture
def owner():
    return Owner(keys=True)


@pytest.mark.parametrize("option", ["keys", "authority"])
def test_a_follower_only_pulls_and_is_told_once(option):
    owner = Owner(**{option: True})
    notices = owner.follower.pull(min_size=15).notices
    assert [each.split()[0] for each in notices] == ["ada", "ada/2", "ada/3"]
    assert notices[2] == f"ada/3 has retired its key, and goes on as {owner.keys[3]}"
    assert names_by_rank(owner.follower) == ["run-60", "run-70", "run-80", "run-90"]
    assert answers(owner.follower) == answers(owner.store)
    again = owner.follower.pull()
    assert (again.notices, again.offered) == ((), ())
    assert owner.follower.verify(keys=owner.keys[0]).findings == ()
    assert [each.state for each in owner.follower.seals()] == ["good", "good"]
    assert owner.store.seals()[0].root == sealing.sealed_root(owner.store)


@pytest.mark.parametrize("option", ["keys", "authority"])
@pytest.mark.parametrize("has_index", [True, False])
def test_a_clone_gets_the_whole_chain_from_any_key(owner, tmp_path, option, has_index):
    if not has_index:
        (tmp_path / "www/kistore.json").unlink()
    for number, key in enumerate(owner.keys):
        clone = kistore.clone("www", f"clone-{number}", **{option: key})
        assert answers(clone) == answers(owner.store)


def test_receipts_verify_under_the_first_key_and_the_last(owner):
    for name in ("run-60", "run-90"):
        for receipt in (owner.store.prove(name), owner.store.prove(name, rank=True)):
            first, last = (kistore.verify(bytes(receipt), keys=owner.keys[n]) for n in (0, 3))
            assert (first.ok, last.ok) == (True, True)
            assert ["later recovery" in each.caveats[-1] for each in (first, last)] == [True, False]
            assert not kistore.verify(bytes(receipt), keys=kistore.keygen("other")).trusted
    verdict = kistore.verify(bytes(owner.store.prove("run-50")), keys=owner.keys[0])
    assert verdict.runs[0].reasons == ("RETRACTED",)
    verdict = kistore.verify(bytes(owner.store.prove("run-90")), keys=owner.keys[0])
    assert verdict.summary.startswith("ada (under its key ada/4) logged")


def test_a_receipt_from_before_needs_the_old_key_or_a_store(owner):
    assert json.loads(owner.old_receipt)["format"] == "kistore receipt 1"
    assert kistore.verify(owner.old_receipt, keys=owner.keys[0], store="ada").ok
    assert not kistore.verify(owner.old_receipt, keys=owner.keys[3]).ok
    assert kistore.verify(owner.old_receipt, keys=owner.keys[3], store="ada").ok


def test_no_value_of_a_chains_receipt_can_change():
    store = member("ada", run(50))
    store.rotate()
    receipt = json.loads(store.prove("run-50").text)
    changed = [json.dumps(each).encode() for each in with_one_value_changed(receipt)]
    assert len(changed) > 50
    assert not any(kistore.verify(each, keys=store.key()).ok for each in changed)


def test_a_retired_keys_statements_change_nothing_in_any_log(owner):
    follower, bob = owner.follower, member("bob", run(60))
    follower.pull()
    follower.trust_add(owner.keys[0], "maintainer")
    late = bytes(kistore.Author(owner.keys[0]).retract(digest(run(60)), reason="late"))
    bob.add(late)
    follow(follower, bob)
    assert "retired or capped" in follower.add(late).notices[-1]
    owner.store.add(late)
    for store in (follower, owner.store):
        assert "run-60" in names_by_rank(store)
        assert store.seal().seal.root == sealing.sealed_root(store)


def test_a_copy_that_learns_of_its_retirement_signs_no_more(owner):
    owner.thief.pull("www")
    with pytest.raises(SigningError, match="ada is retired, and this machine cannot sign as ada/4"):
        owner.thief.add(run(1))


def test_a_thief_with_a_retired_key_deceives_no_one_who_has_a_later_key(owner):
    owner.thief.add(run(1))
    forged = json.loads(owner.thief.prove("run-1").text)
    honest = json.loads(owner.store.prove("run-90").text)
    assert kistore.verify(json.dumps(forged).encode(), keys=owner.keys[0], store="ada").forked
    links = [each for each in honest["entries"] if each["entry"]["type"] != "manifest"]
    for kept in (links, [each for each in links if "\nada\n" not in each["proof"]]):
        spliced = honest | {"claims": forged["claims"], "entries": forged["entries"] + kept}
        assert not kistore.verify(json.dumps(spliced).encode(), keys=owner.keys[3]).ok


def test_what_the_old_key_said_elsewhere_still_counts():
    hub, ada = member("hub"), member("ada", run(50))
    ada.add(bytes(kistore.Author(hub.key()).retract(digest(run(50)), reason="a hack")))
    follow(hub, ada)
    assert (hub.rotate().statements, names_by_rank(hub)) == (1, [])
    hub.cancel(hub.show("run-50").statements[0].digest)
    assert names_by_rank(hub) == ["run-50"]


def test_a_chain_is_one_holder_with_its_newest_label():
    ada, hub = member("ada", run(50)), member("hub")
    ada.artifact_add(b"a secret")
    follow(hub, ada)
    ada.rotate()
    size = ada.checkpoint().size
    assert (ada.add(run(50)).added, len(ada.artifact_add(b"a secret"))) == (0, 1)
    assert ada.checkpoint().size == size
    ada.add(titled(run(50), "Renamed"), relabel=True)
    ada.redact(file_digest(b"a secret"), reason="a secret")
    ada.publish("ada-mirror")
    hub.pull()
    assert (hub.show("run-50").title, next(hub.artifact_list()).state) == ("Renamed", "redacted")
    assert hub.prove("run-50", rank=True).ranks[0].also_logged_by == ()


def test_a_rotation_needs_no_consent_and_hides_no_drop():
    hub, ada = member("hub", run(100)), member("ada", run(50))
    hub.trust_add(ada.key(), "runner", operator="Ada")
    follow(hub, ada)
    hub.publish("www", seal=True)
    auditor = kistore.clone("www", "auditor", authority=hub.key())
    auditor.audit()
    first = auditor.key()
    for store in (ada, hub, auditor):
        store.rotate()
    ada.publish("ada-mirror")
    hub.pull()
    hub.publish("www", seal=True)
    auditor.pull()
    assert auditor.audit().notices == ()
    follow(hub, auditor)
    assert kistore.verify(
        bytes(hub.prove("run-50", seal="latest")), keys=hub.key(), audited_by=first
    ).ok
    hub.unfollow("ada/2")
    hub.rotate()
    assert len(hub.publish("www", seal=True).seals[0].policy.dropped_logs) == 2
    auditor.pull()
    with pytest.raises(kistore.VerificationError, match="is dropped"):
        auditor.audit()


def test_a_seal_must_state_the_chains_of_its_logs():
    hub, ada, bob = member("hub"), member("ada", run(50)), member("bob", run(60))
    follow(hub, ada, bob)
    sealing.log_policy(hub, chains=[[ada.key().key, bob.key().key]])
    sealing.log_seal(hub, sealing.seal_object(hub))
    assert "misstates which keys" in hub.verify().findings[0].problem


def test_a_log_cannot_claim_anothers_past_or_roles():
    hub, ada, eve = member("hub"), member("ada", run(50)), member("eve")
    hub.trust_add(ada.key(), "maintainer")
    hub.add(run(100))
    log_raw(eve, ("predecessor", link_object(ada, private_key(eve)), None))
    eve.add(run(100))
    eve.retract("run-100", reason="as Ada")
    follow(eve, ada)
    follow(hub, eve)
    assert hub.trust_list().chains == ()
    assert names_by_rank(hub) == ["run-100"]
    hub.unfollow("eve")
    assert (names_by_rank(hub), hub.verify().findings) == (["run-100"], ())


def test_only_a_logs_first_succession_counts():
    ada, hub = member("ada", run(50)), member("hub")
    follow(hub, ada)
    heirs = [member("first"), member("second")]
    for number, heir in enumerate(heirs):
        link = link_object(ada, private_key(heir))
        log_raw(ada, ("succession", link, None))
        log_raw(heir, ("predecessor", link, None))
        heir.add(run(number + 1))
        heir.publish("ada-mirror")
    ada.publish("ada-mirror")
    assert hub.pull().offered == (heirs[1].key().key,)
    assert names_by_rank(hub) == ["run-1", "run-50"]


def test_a_successor_cannot_take_a_known_name():
    hub, ada, bob = member("hub"), member("ada"), member("bob", run(60))
    follow(hub, ada, bob)
    second = second_copy(ada, "elsewhere")
    second.rotate(origin="bob")
    second.add(run(1))
    second.publish("ada-mirror")
    with pytest.raises(kistore.VerificationError, match="known under the key"):
        hub.pull()
    assert names_by_rank(hub) == ["run-60"]


def test_a_restored_backup_goes_on_under_the_latest_key():
    ada = member("ada", run(50))
    ada.backup("restored")
    new = ada.rotate().key
    ada.publish("www")
    restored = kistore.open("restored")
    with pytest.raises(SigningError, match="restored backup"):
        restored.rotate()
    restored.pull("www")
    restored.add(run(60))
    assert restored.key() == new


def test_roles_leave_a_whole_chain(owner):
    owner.store.trust_remove("ada/4", "maintainer")
    assert {each.roles for each in owner.store.trust_list().keys} == {("log",)}
    owner.follower.pull()
    owner.follower.unfollow("ada/2")
    assert (owner.follower.logs(), (owner.follower.path / "trust").read_text().count("ada")) == (
        [],
        0,
    )


def test_the_command_line(cli, monkeypatch):
    key = SigningKey.generate("ci.example")
    monkeypatch.setenv("KISTORE_KEY", key.secret_text())
    cli("init")
    done = cli("rotate", "--origin", "ci.example/next")
    assert f"retired {key.verifier} after 0 entries" in done.stdout
    assert "KISTORE_KEY no longer signs" in done.stderr
    assert "chain: ci.example → ci.example/next" in cli("trust", "list").stdout
    assert "predecessor" in cli("log").stdout
    assert "has a log named" in cli("rotate", "--origin", "ci.example", code=1).stderr
    assert "cannot name a key" in cli("rotate", "--origin", "a b", code=1).stderr
    assert "only a recovery" in cli("rotate", "--size", "1", code=1).stderr
    assert cli("rotate", "--json").json["key"]["origin"] == "ci.example/next/3"


def test_a_clone_has_no_key_to_retire(owner):
    with pytest.raises(InputError, match="no key to retire"):
        owner.follower.rotate()


def test_a_follower_is_told_of_statements_that_a_rotation_left_behind():
    hub, warden = member("hub", run(1), run(100)), member("warden")
    follow(hub, warden)
    hub.trust_add(warden.key(), "maintainer")
    kistore.Author(warden.key(), store=hub, log=True).retract("run-1", reason="a hack")
    warden.rotate()
    warden.publish("warden-mirror")
    assert "that its log lacks, and that no longer count: 1;" in hub.pull().notices[1]
    assert hub.pull().notices == ()
