"""A seal is the same whether its runs come from memory, from a temporary file or from the index."""

import errno
import io
import tempfile

import pytest

import kistore

from ..support.build import CONTEXT, LOGS, run
from ..support.sealing import sealed_root


class FullDisk(io.BytesIO):
    def write(self, data):
        if self.tell():
            raise OSError(errno.ENOSPC, "No space left on device")
        return super().write(data)


class LyingDisk(io.BytesIO):
    def read(self, size):
        # In MessagePack this turns true into false, and so a run's evidence into none.
        return super().read(size).replace(b"\xc3", b"\xc2")


@pytest.mark.parametrize("disk", [None, FullDisk, LyingDisk])
def test_no_trouble_with_the_temporary_file_changes_a_seal(monkeypatch, disk):
    monkeypatch.setattr("kistore.sealing.spool._BYTES_IN_MEMORY", 1)
    with kistore.init(".kistore") as store:
        absent = "sha256:" + "1" * 64
        store.add(CONTEXT, run(1, evidence=LOGS), run(2), run(3, evidence=LOGS))
        store.add(run(4, evidence=LOGS, protocolDigest=absent), run(5, protocolDigest=absent))
        assert {each.evidence for each in store.runs()} == {"reported", "reproducible"}
        if disk:
            monkeypatch.setattr(tempfile, "SpooledTemporaryFile", lambda _: disk())
        assert store.seal().seal.root == sealed_root(store)
