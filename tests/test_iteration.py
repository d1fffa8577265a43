"""The parallel map."""

import threading

import kistore
from kistore.manifests.artifacts import CHUNK_BYTES


def test_work_goes_on_where_no_thread_can_start(store, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    store.artifact_add(bytes(CHUNK_BYTES + 1))
    monkeypatch.setattr(threading.Thread, "start", refuse)
    store.publish("mirror")
    result = kistore.clone("mirror", "clone", keys=store.key()).verify(quick=True)
    assert (result.ok, result.artifacts) == (True, 1)
