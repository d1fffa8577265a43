"""Signed statements, corrections, the trust policy and evidence levels."""

import base64
import json
from pathlib import Path

import pytest
import rfc8785
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError as OutsideRefusal
from securesystemslib.signer import SSlibKey

import kistore
from kistore import Author, InputError, RefError, TamperedError
from kistore.tlog import dsse
from kistore.tlog.note import SigningKey

from ..support import build
from ..support.build import digest, run
from ..support.statements import CLAIM, SECOND, THIRD, author, ranks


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


def test_securesystemslib_verifies_every_type_of_envelope():
    ada, one, other = author("ada"), digest(CLAIM), digest(SECOND)
    public = base64.b64decode(ada.key.split("+", 2)[2])[1:]
    key = SSlibKey(ada.key, "ed25519", "ed25519", {"public": public.hex()})
    for issued in (
        ada.attest(one, type="reproduced", note="µ 🚀", value=1e-7, unit="s"),
        ada.report(one, reason="other", note="odd"),
        ada.rerun(one, other),
        ada.retract(one, reason="hack"),
        ada.supersede(one, other),
        ada.cancel(one),
        ada.redact(one, reason="secret"),
    ):
        envelope = Envelope.from_dict(json.loads(bytes(issued)))
        assert envelope.verify([key], 1) == {ada.key: key}
        payload = json.loads(envelope.payload)
        assert payload["subject"] == [{"digest": {"sha256": one[7:]}}]
        assert issued.statements[0].digest == build.j(payload)
        envelope.payload += b" "
        with pytest.raises(OutsideRefusal):
            envelope.verify([key], 1)


def test_the_published_dsse_vector(data):
    envelope = dsse.parse_envelope(json.loads((data / "vectors/dsse/envelope.json").read_text()))
    expected = (data / "vectors/dsse/pae.bin").read_bytes()
    assert dsse.signed_bytes(envelope.payload_type, envelope.payload) == expected


def test_a_visitor_signs_to_a_file_and_it_stays_theirs(store, cli, monkeypatch, tmp_path_factory):
    home, away = Path.cwd(), tmp_path_factory.mktemp("visitor")
    with monkeypatch.context() as visitor:
        visitor.chdir(away)
        visitor.setenv("KISTORE_KEY_DIR", str(away / "keys"))
        key = cli("keygen", "ada").stdout.strip()
        said = ("--type", "reproduced", "--note", "same here", "--as", "ada", "-o", home / "said")
        assert "whole digest" in cli("attest", "run-1000", *said, code=1).stderr
        cli("attest", digest(CLAIM), *said, "--value", "1.01", "--unit", "us")
    cli("verify", "said", "--key", key)
    cli("verify", "said", code=3)
    assert [cli("add", "said", "--json").json["statements"] for _ in range(2)] == [1, 0]
    (said,) = store.show("run-1000").statements
    assert (said.author, said.note, said.value) == (key, "same here", 1.01)
    assert "unknown key ada+" in cli("show", "run-1000").stdout
    assert "same here" in cli("show", said.digest).stdout
    assert store.verify()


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


def test_retracting_the_leader_promotes_the_next_and_cancelling_restores_it(store, cli):
    (said,) = store.retract("run-1000", reason="cached its output").statements
    store.add(CLAIM)
    assert ranks(store) == {2000: 1, 3000: 2}
    (group,) = store.groups()
    assert (group.runs, group.ranked, group.best) == (3, 2, 2000)
    assert f"RETRACTED by {store.key().origin} on {said.at[:10]}: cached its output" in (
        cli("show", "run-1000").stdout
    )
    assert store.retract("run-1000", reason="again").unchanged
    store.reindex()
    assert ranks(store) == {2000: 1, 3000: 2}
    (cancellation,) = store.cancel(said.digest).statements
    assert ranks(store) == {1000: 1, 2000: 2, 3000: 3}
    with pytest.raises(InputError, match="final"):
        store.cancel(cancellation.digest)
    assert store.verify()


def test_a_strangers_word_is_shown_and_changes_nothing_until_trusted(store, cli):
    stranger = author("stranger")
    added = store.add(bytes(stranger.retract(digest(CLAIM), reason="I lost")))
    assert "changes nothing" in added.notices[0]
    assert "I lost" in cli("show", "run-1000").stdout
    (ours,) = store.retract("run-2000", reason="hack").statements
    store.add(bytes(stranger.cancel(ours.digest)))
    assert ranks(store) == {1000: 1, 3000: 2}
    assert "retractions" in store.trust_add(stranger.key, "maintainer").notices[0]
    cli("retract", "run-1000", "--reason", "twice", "--as", "stranger")
    assert len(store.show("run-1000").statements) == 1
    assert ranks(store) == {2000: 1, 3000: 2}


def test_a_rewrapped_envelope_does_not_revive_a_cancelled_statement(store):
    key = kistore.keygen("chief")
    store.trust_add(key, "maintainer")
    issued = Author(key).retract(digest(CLAIM), reason="hack???>>>")
    store.add(bytes(issued), bytes(Author(key).cancel(issued.statements[0].digest)))
    (envelope,) = issued.envelopes
    payload = base64.b64decode(envelope["payload"])
    respelled = json.dumps(json.loads(payload), indent=1).encode()
    signature = SigningKey.parse(Path(key.key_file).read_text().strip()).sign(
        dsse.signed_bytes(envelope["payloadType"], respelled)
    )
    for rewrapped in (
        envelope | {"payload": base64.urlsafe_b64encode(payload).decode(), "extra": 1},
        envelope | {"signatures": [{"sig": "AAAA"}, {"sig": envelope["signatures"][0]["sig"]}]},
        envelope
        | {
            "payload": base64.b64encode(respelled).decode(),
            "signatures": [{"sig": base64.b64encode(signature).decode()}],
        },
    ):
        assert store.add(rewrapped).statements == 0
        assert ranks(store)[1000] == 1
        with kistore.init(f"other-{build.j(rewrapped)[7:]}") as other:
            assert other.add(CLAIM, rewrapped).statements == 1
            assert other.show("run-1000").statements[0].digest == issued.statements[0].digest
            assert other.verify()


def test_retraction_by_filter(store, cli):
    rival = run(1500, implementationDigest=build.j("rival"))
    elsewhere = run(900, workloadDigest=build.j("other"))
    store.add(rival, elsewhere)
    before, filters = store.checkpoint(), ("--implementation", "fast-scale", "--reason", "hack")
    assert cli("retract", *filters, "--dry-run").stdout.count("would retract") == 4
    assert store.checkpoint() == before
    assert len(cli("retract", *filters, "--workload", "scale-64", "--json").json["subjects"]) == 3
    assert {row.value for row in store.runs() if row.rank} == {1500, 900}
    assert "no run was named" in cli("retract", "--reason", "all", code=1).stderr


def test_supersession_applies_whether_or_not_the_new_run_is_held(store):
    store.supersede("run-1000", "run-2000", reason="remeasured")
    with pytest.raises(RefError):
        store.supersede("run-2000", build.j("elsewhere"))
    store.add(bytes(Author(store=store).supersede("run-2000", build.j("elsewhere"))))
    assert ranks(store) == {3000: 1}
    assert store.show("run-1000").reasons == ("SUPERSEDED",)


def test_bad_statements_get_a_clear_error_and_change_nothing(store):
    ada = author("ada")
    store.supersede("run-1000", "run-2000")
    store.supersede("run-2000", "run-3000")
    (good,) = ada.attest(digest(CLAIM), type="reproduced", note="yes").envelopes
    payload = json.loads(base64.b64decode(good["payload"]))

    def altered(**changes):
        changed = payload | {"predicate": payload["predicate"] | changes}
        return good | {"payload": base64.b64encode(rfc8785.dumps(changed)).decode()}

    unknown = bytes(ada.report(build.j("no run"), reason="other", note="?"))
    before = store.checkpoint()
    for error, words, attempt in (
        (TamperedError, "bad signature", lambda: store.add(run(7), altered(note="no"))),
        (TamperedError, "bad signature", lambda: store.add(altered(author=store.key().key))),
        (InputError, "no such run", lambda: store.add(run(7), good, unknown)),
        (InputError, "cycle", lambda: store.supersede("run-3000", "run-1000")),
        (InputError, "two runs", lambda: store.supersede("run-3000", "run-3000")),
        (RefError, "not a run", lambda: store.retract("box", reason="x")),
        (InputError, "empty", lambda: store.retract("run-3000", reason=" ")),
        (InputError, "2,?000", lambda: store.report("run-3000", reason="other", note="x" * 2001)),
        (InputError, "type", lambda: store.attest("run-3000", type="liked", note="x")),
        (kistore.SigningError, "no private key", lambda: Author("nobody")),
    ):
        with pytest.raises(error, match=words):
            attempt()
        assert store.checkpoint() == before


@pytest.mark.parametrize("batch_size", [1, 100])
def test_statements_may_come_before_their_subjects(batch_size):
    store, chief = kistore.init("fresh"), author("chief")
    store.trust_add(chief.key, "maintainer")
    first, second = chief.retract(digest(CLAIM), digest(SECOND), reason="hack").envelopes
    undo = chief.cancel(build.j(json.loads(base64.b64decode(second["payload"]))))
    store.add(bytes(undo), first, second, CLAIM, SECOND, batch_size=batch_size)
    assert ranks(store) == {2000: 1}
    assert store.verify()


def test_the_policy_is_a_file_that_keeps_its_comments(store, cli):
    file = store.path / "trust"
    file.write_text(file.read_text() + "# ask the lab before changing this\n")
    Path("ada.key").write_text(kistore.keygen("ada").key + "\r\n", encoding="utf-16")
    cli("trust", "add", "ada.key", "--role", "runner", "--operator", "The Lab", "--name", "Rig 1")
    cli("attest", "run-1000", "--type", "reproduced", "--note", "yes", "--as", "ada")
    assert store.show("run-1000").statements[0].author_name == "Rig 1"
    assert cli("trust", "list", "--json").json["keys"][1]["operator"] == "The Lab"
    assert "keeps the role" in cli("trust", "remove", store.key(), "--role", "log", code=1).stderr
    cli("trust", "remove", "ada.key")
    assert len(store.trust_list().keys) == 1
    assert "ask the lab" in file.read_text()
