"""Adding artifacts, and getting them back."""

import subprocess
import sys
from pathlib import Path

import pytest

from kistore.manifests.artifacts import CHUNK_BYTES

from ..support.artifacts import LARGE, SECRET, on_disk
from ..support.build import file_digest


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


@pytest.mark.slow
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


def test_a_failed_add_leaves_nothing(store, cli):
    Path("good").write_bytes(SECRET)
    assert "absent" in cli("artifact", "add", "good", "absent", code=1).stderr
    assert "folder" in cli("artifact", "add", ".", code=1).stderr
    assert "media type" in cli("artifact", "add", "good", "--media-type", "Text", code=1).stderr
    assert (store.checkpoint().size, on_disk(store, SECRET)) == (0, False)
