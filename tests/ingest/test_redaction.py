"""`redact`: what is erased, what stays, and who may do it."""

import pytest

import kistore
from kistore import InputError, RefError
from kistore.manifests.artifacts import CHUNK_BYTES

from ..support import build
from ..support.artifacts import LARGE, SECRET, chunk_file, fetched, on_disk
from ..support.build import file_digest, run


def test_redaction_erases_the_bytes_and_proofs_still_hold(store, cli):
    logged = run(evidence={"logs": {"uri": "run.log", "digest": file_digest(SECRET)}})
    store.add(build.CONTEXT, logged)

    def states():
        return {row.role: row.state for row in store.artifact_list("run-1000")}

    assert states() == {"logs": "absent", "source": "absent"}
    store.artifact_add(SECRET, build.SOURCE)
    earlier = store.prove("run-1000")
    cli("redact", file_digest(SECRET), "--reason", "a token", "--dry-run")
    assert on_disk(store, SECRET)
    (said,) = store.redact(file_digest(SECRET), reason="a token").statements
    assert (on_disk(store, SECRET), states()) == (False, {"logs": "redacted", "source": "held"})
    assert f"redacted: {file_digest(SECRET)}" in cli("verify").stdout
    assert "redacted by" in cli("show", "run-1000").stdout
    for receipt in (earlier, store.prove("run-1000", artifacts=True)):
        assert kistore.verify(bytes(receipt), keys=store.key())
    with pytest.raises(RefError, match="a token"):
        fetched(store, file_digest(SECRET))
    with pytest.raises(InputError, match="redacted"):
        store.artifact_add(SECRET)
    assert not on_disk(store, SECRET)
    store.cancel(said.digest)
    store.artifact_add(SECRET)
    assert states()["logs"] == "held"


def test_redaction_spares_chunks_that_another_artifact_needs(store):
    whole, start = store.artifact_add(LARGE, LARGE[:CHUNK_BYTES])
    assert "stays on disk" in store.redact(whole.digest, reason="x").notices[0]
    assert fetched(store, start.digest) == LARGE[:CHUNK_BYTES]
    assert (chunk_file(store, LARGE[-5:]).exists(), store.verify().ok) == (False, True)


def test_a_stranger_cannot_redact(store):
    (row,) = store.artifact_add(SECRET)
    store.add(bytes(kistore.Author(kistore.keygen("stranger")).redact(row.digest, reason="x")))
    assert fetched(store, row.digest) == SECRET
