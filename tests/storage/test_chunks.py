"""The chunks of artifacts: damage, false descriptors, and writes that did not finish."""

import io
from pathlib import Path

import pytest
from blake3 import blake3

from kistore import DamagedStoreError, RefError
from kistore.manifests.artifacts import CHUNK_BYTES, Descriptor
from kistore.storage.artifacts import mark_checked
from kistore.storage.writer import append

from ..support.artifacts import LARGE, chunk_file, fetched
from ..support.build import file_digest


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
