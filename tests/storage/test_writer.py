"""What a commit leaves in the log and the data file."""

import base64
from hashlib import sha256
from pathlib import Path

import pytest
import rfc8785
from pymerkle import InmemoryTree

import kistore
from kistore.storage import database

from ..support.build import digest, run


def test_the_checkpoint_is_the_root_of_the_listed_entries(store):
    store.add(map(run, range(1, 300)), batch_size=17)
    tree = InmemoryTree(algorithm="sha256")
    for entry in store.log():
        tree.append_entry(
            rfc8785.dumps({key: getattr(entry, key) for key in ("about", "at", "subject", "type")})
        )
        for name in (entry.subject, entry.about):
            assert "sha256:" + sha256(store.cat(name)).hexdigest() == name
    checkpoint = store.checkpoint()
    assert (checkpoint.size, base64.b64decode(checkpoint.root)) == (299, tree.get_root())
    assert [entry.index for entry in store.log(start=-3, limit=2)] == [296, 297]


def test_a_failure_inside_the_transaction_leaves_nothing(store, monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("kistore.storage.logs.sign_checkpoint", fail)
        with pytest.raises(KeyboardInterrupt):
            store.add(run())
    assert digest(run()) not in store
    assert store.add(run()).added == 1
    assert digest(run()) in store
    assert store.verify().ok


def test_the_map_grows_by_itself(monkeypatch):
    monkeypatch.setattr(database, "RESERVED_MAP_BYTES", 128 * 1024)
    store = kistore.init("small")
    assert store.add(map(run, range(1, 2001)), batch_size=500).added == 2000
    assert Path("small/data.mdb").stat().st_size > 2_000_000
    assert store.verify().ok
