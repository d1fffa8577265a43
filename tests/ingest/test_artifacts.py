import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from blake3 import blake3

import kistore
from kistore import DamagedStoreError, InputError, RefError
from kistore.manifests.artifacts import CHUNK_BYTES, Descriptor
from kistore.storage.artifacts import mark_checked
from kistore.storage.writer import append

from ..support import build
from ..support.artifacts import LARGE, SECRET, chunk_file, fetched, on_disk
from ..support.build import file_digest, run


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES, CHUNK_BYTES + 1, len(LARGE)])
def test_round_trip_by_path_stream_and_bytes(store, cli, size):
    data = LARGE[:size]
    Path("in").write_bytes(data)
    assert cli("artifact", "add", "in").stdout == f"{file_digest(data)}  in\n"
    cli("artifact", "add", "-", stdin=data)
    (row,) = store.artifact_add(data)
    assert (row.size, row.state, store.checkpoint().size) == (size, "held", 1)
    assert cli("artifact", "get", row.digest[7:15]).stdout_bytes == data
    cli("artifact", "get", row.digest, "-o", "out")
    assert Path("out").read_bytes() == data
    assert (store.verify().ok, store.verify(quick=True).artifacts) == (True, 1)


def test_memory_does_not_grow_with_size(store):
    program = """
import kistore, sys, tracemalloc
class Zeros:
    left = 20
    def read(self, size):
        self.left -= 1
        return bytes([self.left]) * size if self.left >= 0 else b""
store = kistore.open(".kistore")
tracemalloc.start()
(row,) = store.artifact_add(Zeros())
store.artifact_get(row.digest, "/dev/null")
print(row.size, tracemalloc.get_traced_memory()[1])
"""
    size, peak = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert (size, peak < 4 * CHUNK_BYTES) == (20 * CHUNK_BYTES, True)


@pytest.mark.parametrize("harm", [lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: b[:9], None])
def test_a_damaged_chunk_is_named_never_returned_and_repaired_by_adding(store, cli, harm):
    (row,) = store.artifact_add(LARGE)
    file = chunk_file(store, LARGE[CHUNK_BYTES : 2 * CHUNK_BYTES])
    file.write_bytes(harm(file.read_bytes())) if harm else file.unlink()
    with pytest.raises(DamagedStoreError, match=f"chunk 2 of 3 .*{file.name}"):
        store.artifact_get(row.digest, sink := io.BytesIO())
    assert sink.getvalue() == LARGE[:CHUNK_BYTES]
    cli("artifact", "get", row.digest, "-o", "out", code=3)
    assert not Path("out").exists()
    assert file.name in cli("artifact", "check", row.digest, code=3).stderr
    for quick in (True, False):
        (finding,) = store.verify(quick=quick).findings
        assert (finding.part, file.name in finding.where) == ("chunk", True)
    store.artifact_add(LARGE)
    assert (fetched(store, row.digest) == LARGE, store.verify().ok) == (True, True)


@pytest.mark.parametrize("marked_as_checked", [False, True])
def test_a_descriptor_that_lies_gives_nothing(store, marked_as_checked):
    store.artifact_add(b"evil")
    claimed = file_digest(b"good")
    lie = Descriptor(bytes.fromhex(claimed[7:]), 4, "text/plain", (blake3(b"evil").digest(),))

    def fill(appender):
        appender.append_descriptors([lie])
        if marked_as_checked:
            mark_checked(appender.tables, lie)

    append(store._folder, store._keyring, fill, lambda _: None)
    with pytest.raises(DamagedStoreError if marked_as_checked else RefError):
        store.artifact_get(claimed, sink := io.BytesIO())
    assert (sink.getvalue(), store.verify().ok) == (b"", not marked_as_checked)
    store.artifact_add(b"good")
    assert (fetched(store, claimed), store.verify().ok) == (b"good", True)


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


def with_source(store, name):
    source = {"contentDigest": file_digest(b"print(1)"), "fileName": name}
    store.add(build.implementation("kernel", source=source))
    store.artifact_add(b"print(1)")


def test_checkout_writes_plain_files_and_replaces_nothing(store, cli):
    with_source(store, "src/kernel.py")
    for _ in range(2):
        cli("checkout", "kernel", "out")
    file = Path("out/src/kernel.py")
    assert (file.read_bytes(), os.access(file, os.X_OK)) == (b"print(1)", False)
    file.write_bytes(b"my edits")
    cli("checkout", "kernel", "out", code=1)
    assert file.read_bytes() == b"my edits"


@pytest.mark.parametrize(
    "name", ["../x", "a/../../x", "/x", ".git/config", "a\\..\\x", "link/x", "file-link"]
)
def test_checkout_never_leaves_its_folder(store, name):
    for folder in ("top/out", "top/outside"):
        Path(folder).mkdir(parents=True)
    Path("top/out/link").symlink_to("../outside")
    Path("top/out/file-link").symlink_to("../outside/x")
    with_source(store, name)
    before = set(Path("top").rglob("*"))
    with pytest.raises(InputError):
        store.checkout("kernel", "top/out")
    assert set(Path("top").rglob("*")) == before


def test_a_failed_add_leaves_nothing(store, cli):
    Path("good").write_bytes(SECRET)
    assert "absent" in cli("artifact", "add", "good", "absent", code=1).stderr
    assert "folder" in cli("artifact", "add", ".", code=1).stderr
    assert "media type" in cli("artifact", "add", "good", "--media-type", "Text", code=1).stderr
    assert (store.checkpoint().size, on_disk(store, SECRET)) == (0, False)
