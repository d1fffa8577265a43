"""The chunks of artifacts: damage, false descriptors, and writes that did not finish."""

import io
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from blake3 import blake3

import kistore
from kistore import DamagedStoreError, RefError, StoreError
from kistore.manifests.artifacts import CHUNK_BYTES, Descriptor
from kistore.storage.artifacts import mark_checked
from kistore.storage.writer import append

from ..support import system
from ..support.artifacts import LARGE, chunk_file, fetched
from ..support.build import file_digest, files_in, run
from ..support.children import KILLED_BEFORE_ITS_COMMIT, in_child
from ..support.scene import RECORDED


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


@pytest.mark.parametrize("what", ["record", "manifests"])
def test_the_space_comes_back_after_a_write_that_filled_the_disk(tmp_path, what):
    (disk := tmp_path / "disk").mkdir()
    system.need_mounts(disk)

    def fill():
        system.mount_disk(disk, 4 << 20)
        store = kistore.init(disk / "store")
        store.record("sort", "quick", **RECORDED)
        free = shutil.disk_usage(disk).free
        too_large = {
            "record": lambda: store.record("a", "b", **RECORDED | {"log": os.urandom(9 << 20)}),
            "manifests": lambda: store.add(map(run, range(1, 5000))),
        }
        with pytest.raises(StoreError, match=r"full|space"):
            too_large[what]()
        assert shutil.disk_usage(disk).free >= free
        store.record("sort", "merge", **RECORDED)
        assert (store.verify().findings, store.verify().warnings) == ((), ())

    done = in_child(fill)
    assert done.code == 0, done.stderr


@pytest.mark.parametrize("note_is_lost", [False, True])
def test_the_chunks_of_a_killed_write_are_erased(store, note_is_lost):
    store.artifact_add(b"held")
    assert subprocess.call([sys.executable, "-c", KILLED_BEFORE_ITS_COMMIT]) == -signal.SIGKILL
    assert b"a secret" in files_in(".kistore/chunks").values()
    assert "no artifact names: 1" in store.verify().warnings[0]
    if note_is_lost:
        # As after a power cut, or in a store of an earlier version.
        os.unlink(".kistore/pending-chunks")
        store.reindex()
    else:
        store.add(run(1))
    assert (list(files_in(".kistore/chunks").values()), store.verify().warnings) == ([b"held"], ())


def test_the_pages_of_a_killed_commit_are_cut_off(store):
    store.add(run(1))
    assert subprocess.call([sys.executable, "-c", KILLED_BEFORE_ITS_COMMIT]) == -signal.SIGKILL
    # As a large commit leaves them, which writes its pages before it is complete.
    size = os.path.getsize(".kistore/data.mdb")
    os.truncate(".kistore/data.mdb", size + (4 << 20))
    store.base_url("")
    assert (os.path.getsize(".kistore/data.mdb"), store.verify().findings) == (size, ())
