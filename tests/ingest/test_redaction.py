"""`redact`: what is erased, what stays, and who may do it."""

import gzip
import json
from pathlib import Path

import pytest

import kistore
from kistore import InputError, RefError
from kistore.manifests.artifacts import CHUNK_BYTES

from ..support import build
from ..support.artifacts import LARGE, SECRET, chunk_file, fetched, on_disk
from ..support.build import file_digest, files_in, run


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


def results(*means):
    rows = [
        {"command": f"sort-{mean}", "mean": mean, "median": mean, "times": [mean, mean + 1 / 7]}
        for mean in means
    ]
    return {"results": rows, "environment": "VPN_LOGIN=hunter2-hunter2"}


def add_results(store, data, **options):
    return store.add(data, task="sort", hardware="box", observed_at="unknown", **options)


def test_a_second_copy_of_a_result_file_is_not_kept_under_no_name(store):
    first, second = (json.dumps(results(1 / 3, 2 / 3), indent=n).encode() for n in (None, 2))
    add_results(store, first, batch_size=1)
    assert "not kept" in add_results(store, second, batch_size=1).notices[-1]
    store.redact(file_digest(first), reason="a secret")
    assert not any(b"hunter2" in data for data in files_in(".kistore/chunks").values())
    # A file that has grown is kept, though its first batches bring nothing new.
    grown = json.dumps(results(1 / 3, 2 / 3, 4 / 3)).encode()
    assert add_results(store, grown, batch_size=1).notices == ()
    assert grown in files_in(".kistore/chunks").values()


def test_redact_names_copies_and_the_steps_that_remain(store, cli):
    original = json.dumps(results(1 / 3, 2 / 3)).encode()
    copies = [
        json.dumps(results(1 / 3, 2 / 3, 4 / 3)).encode(),
        gzip.compress(json.dumps(results(1 / 3, 2 / 3), indent=2, sort_keys=True).encode("utf-16")),
    ]
    for data in (original, copies[0], unrelated := json.dumps(results(5 / 3, 7 / 3)).encode()):
        add_results(store, data)
    store.artifact_add(copies[1])
    store.publish("public dir")
    store.site("public dir")
    for flags in (["--dry-run"], []):
        said = cli("redact", file_digest(original), "--reason", "secret", *flags).stderr
        assert [file_digest(each) in said for each in (*copies, unrelated)] == [True, True, False]
    assert f"kistore --store {store.path} publish '{Path('public dir').absolute()}'" in said
    assert "`kistore site`" in said
    assert "chunks of redacted artifacts: 1" in cli("site", "public dir").stderr
    store.publish("public dir")
    assert "redacted" not in cli("site", "public dir").stderr
    assert original not in files_in("public dir").values()
