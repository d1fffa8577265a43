"""Artifacts for tests, and ways to see what a store holds of them."""

import io
import random

from blake3 import blake3

from kistore.manifests.artifacts import CHUNK_BYTES

LARGE = random.Random(1).randbytes(2 * CHUNK_BYTES + 5)
SECRET = b"token=hunter2\n"


def chunk_file(store, data):
    name = blake3(data).hexdigest()
    return store.path / "chunks" / name[:2] / name


def fetched(store, ref):
    store.artifact_get(ref, sink := io.BytesIO())
    return sink.getvalue()


def on_disk(store, data):
    files = (path for path in store.path.rglob("*") if path.is_file() and path.name != "lock.mdb")
    return any(data in path.read_bytes() for path in files)
