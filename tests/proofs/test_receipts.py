"""Receipts: what they prove offline, and what they disclose."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import kistore

from ..support import build
from ..support.build import digest, file_digest, run, with_one_value_changed

LOG = b"it ran\n"
CLAIM = run(1000, evidence={"logs": {"uri": "run.log", "digest": file_digest(LOG)}})

OFFLINE = """
import sys
def forbid(event, arguments):
    assert not event.startswith("socket."), event
    assert not (event == "import" and arguments[0].startswith("lmdb")), arguments[0]
sys.addaudithook(forbid)
from kistore.cli import main
main()
"""


@pytest.fixture
def store(store):
    store.add(build.CONTEXT, CLAIM, run(1010), run(900, name="private"), build.project("secret"))
    store.artifact_add(LOG, build.SOURCE, b"unrelated")
    rig = kistore.keygen("rig")
    store.trust_add(rig, "runner", operator="Lab")
    store.add(bytes(kistore.Author(rig, store=store).rerun("run-1000", "run-1010")))
    return store


def assert_every_change_is_refused(receipt, key):
    assert kistore.verify(json.dumps(receipt).encode(), keys=key)
    changes = [json.dumps(each).encode() for each in with_one_value_changed(receipt)]
    assert len(changes) > 300
    assert [text for text in changes if kistore.verify(text, keys=key)] == []


@pytest.mark.slow
def test_the_real_submission_verifies_offline_and_no_value_can_change(data, cli, tmp_path_factory):
    cli("add", data / "kernelindex/catalog.jsonl.zst")
    cli("attest", "19107", "--type", "reproduced", "--note", "same here")
    file = tmp_path_factory.mktemp("empty") / "receipt.json"
    cli("prove", "19107", "-o", file)
    key = cli("key").stdout.strip()
    assert file.stat().st_size < 32_000
    command = [sys.executable, "-c", OFFLINE, "verify", file.name, "--key", key]
    assert "133.7 µs" in subprocess.check_output(command, cwd=file.parent, text=True)
    assert list(file.parent.iterdir()) == [file]
    assert_every_change_is_refused(json.loads(file.read_text()), key)


def test_a_receipt_verifies_with_no_network_and_no_database(store, cli):
    cli("prove", "run-1000", "-o", "receipt")
    command = [sys.executable, "-c", OFFLINE, "verify", "receipt", "--key", store.key().key]
    Path(".kistore").rename("elsewhere")
    assert "1.00 µs" in subprocess.check_output(command, text=True)


def test_no_value_can_change(store, cli):
    receipt = store.prove("run-1000", artifacts=True)
    assert_every_change_is_refused(json.loads(receipt.text), store.key())
    for text in (receipt.text.replace('"mean": 1000', '"mean": 100'), receipt.text[:-50], ""):
        Path("changed").write_text(text)
        assert "not intact" in cli("verify", "changed", "--key", store.key(), code=3).stdout


def test_without_the_right_key_it_names_the_signer_and_exits_3(store, cli):
    cli("prove", "run-1000", "-o", "receipt")
    namesake = kistore.init("other", origin=store.key().origin).key()
    for keys in ((), ("--key", namesake)):
        assert store.key().key in cli("verify", "receipt", *keys, code=3).stdout
        verdict = cli("verify", "receipt", *keys, "--json", code=3).json
        assert (verdict["intact"], verdict["trusted"]) == (True, False)
    assert "no such file" in cli("verify", "absent", code=1).stderr


def test_the_verdict_keeps_logged_and_reproduced_apart(store, cli):
    cli("prove", "run-1000", "-o", "receipt")
    (by_key,) = kistore.verify("receipt", keys=store.key()).runs
    assert (by_key.logged_by, by_key.reproduced_by) == ((store.key().key,), ())
    assert by_key.evidence == "reproducible"
    (by_policy,) = kistore.verify("receipt", trust=store.path / "trust").runs
    assert (by_policy.reproduced_by, by_policy.evidence) == (("rig",), "verified")
    assert "nothing faster" in cli("verify", "receipt", "--key", store.key()).stdout


def test_a_receipt_shows_a_retraction(store):
    store.retract("run-1000", reason="hack")
    (proved,) = kistore.verify(bytes(store.prove("run-1000")), keys=store.key()).runs
    assert proved.reasons == ("RETRACTED",)
    notices = kistore.init("public").add(bytes(store.prove("run-1000")), dry_run=True).notices
    assert any("withdrawn" in each for each in notices)


def test_a_correction_that_the_reader_does_not_heed_stands_out(store, cli):
    policy, chief = (store.path / "trust").read_text(), kistore.keygen("chief")
    Path("policy").write_text(policy)
    store.trust_add(chief, "maintainer")
    issued = kistore.Author(chief, store=store, log=True).retract("run-1010", reason="faked")
    cli("prove", "run-1000", "-o", "receipt")
    (proved,) = kistore.verify("receipt", trust="policy").runs
    assert proved.unheeded == (issued.statements[0].digest,)
    shown = cli("verify", "receipt", "--trust", "policy").stdout
    assert ["DISPUTED" in shown, "faked" in shown] == [True, True]


def test_it_discloses_what_it_lists_and_nothing_else(store, cli):
    listed = {each.digest for each in store.prove("run-1000", artifacts=True).disclosed}
    (said,) = store.show("run-1000").statements
    manifests = map(digest, [*build.CONTEXT, CLAIM, run(1010)])
    assert listed == {*manifests, said.digest, file_digest(LOG), file_digest(build.SOURCE)}
    assert digest(CLAIM)[7:19] in cli("prove", "run-1000", "-o", "receipt").stdout
    receipt = json.loads(Path("receipt").read_text())
    assert (len(receipt["entries"]), receipt["files"]) == (8, {})
    receipt["entries"] += json.loads(store.prove("private").text)["entries"][:1]
    assert "belongs to none" in kistore.verify(receipt, keys=store.key()).problems[0].message


def test_a_receipt_moves_claims_to_another_store(store):
    receipt = store.prove("run-1000", "private", artifacts=True)
    public = kistore.init("public")
    result = public.add(bytes(receipt))
    assert (result.added, result.statements, result.artifacts) == (8, 1, 2)
    ours, theirs = store.show("run-1000"), public.show("run-1000")
    assert (theirs.label, theirs.artifacts) == (ours.label, ours.artifacts)
    assert theirs.statements[0].author == ours.statements[0].author
    before = public.checkpoint()
    public.add(bytes(receipt))
    with pytest.raises(kistore.TamperedError):
        public.add(receipt.text.replace('"mean": 900', '"mean": 9').encode())
    assert (public.checkpoint(), public.verify().ok) == (before, True)


def test_a_receipt_may_be_larger_than_other_documents(store):
    large = bytes(range(256)) * 40_000
    store.add(run(5, evidence={"logs": {"uri": "log", "digest": file_digest(large)}}))
    store.artifact_add(large)
    assert kistore.verify(bytes(store.prove("run-5", artifacts=True)), keys=store.key())


def test_a_receipt_spans_the_logs_of_a_store(store):
    old = store.key()
    new = kistore.init(store.path, successor=True)
    new.attest("run-1000", type="reproduced", note="still")
    verdict = kistore.verify(bytes(new.prove("run-1000")), keys=old)
    assert (verdict.ok, [each.trusted for each in verdict.signers]) == (True, [True, False])


def test_a_bundle_has_digests_to_check_and_no_signature(cli):
    Path("bundle").write_text(json.dumps(build.bundle(CLAIM)))
    assert "No signature was checked" in cli("verify", "bundle").stdout
    cli("verify", "bundle", "--key", kistore.keygen("anyone"), code=3)
    Path("bundle").write_text(json.dumps(build.bundle(run(protocolDigest=build.j(1)))))
    cli("verify", "bundle", code=3)
    assert not Path(".kistore").exists()


def test_the_real_pages_verify_without_a_store(data, cli):
    pages = sorted((data / "kernelindex/published").glob("*.txt"))
    assert len(pages) == 5
    for page in pages:
        assert "No signature was checked" in cli("verify", page).stdout
