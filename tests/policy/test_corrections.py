"""Whose retractions, supersessions and cancellations change a ranking."""

import base64
import json
from pathlib import Path

import pytest

import kistore
from kistore import Author, InputError, RefError
from kistore.tlog import dsse
from kistore.tlog.note import SigningKey

from ..support import build
from ..support.build import digest
from ..support.statements import CLAIM, SECOND, THIRD, author, ranks


@pytest.fixture
def store(store):
    store.add(build.CONTEXT, CLAIM, SECOND, THIRD)
    return store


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


def test_supersession_applies_whether_or_not_the_new_run_is_held(store):
    store.supersede("run-1000", "run-2000", reason="remeasured")
    with pytest.raises(RefError):
        store.supersede("run-2000", build.j("elsewhere"))
    store.add(bytes(Author(store=store).supersede("run-2000", build.j("elsewhere"))))
    assert ranks(store) == {3000: 1}
    assert store.show("run-1000").reasons == ("SUPERSEDED",)
