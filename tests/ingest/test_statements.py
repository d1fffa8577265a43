"""Signing statements, and adding those of others."""

import base64
import json
from pathlib import Path

import pytest
import rfc8785

import kistore
from kistore import Author, InputError, RefError, TamperedError

from ..support import build
from ..support.build import digest, run
from ..support.statements import CLAIM, SECOND, THIRD, author, ranks


@pytest.fixture
def store(store):
    store.add(build.CONTEXT, CLAIM, SECOND, THIRD)
    return store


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
