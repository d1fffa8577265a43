"""Keys, the guard against two histories, and successor logs."""

import os
import shutil
from pathlib import Path

import pytest

import kistore
from kistore import InputError, SigningError, StoreError
from kistore.tlog.note import SigningKey

from ..support.build import digest, project, run


def copy_of(store, name):
    """Without the lock file: opening that would drop this process's locks on it."""
    return kistore.open(
        shutil.copytree(store.path, name, ignore=shutil.ignore_patterns("lock.mdb"))
    )


def test_the_key_is_private_and_outside_the_store(store):
    key_file = Path(store.key().key_file)
    assert key_file.stat().st_mode & 0o777 == 0o600
    assert key_file.parent.stat().st_mode & 0o777 == 0o700
    seed = key_file.read_bytes().strip()[-40:]
    assert not any(
        seed in path.read_bytes() for path in store.path.iterdir() if path.name != "lock.mdb"
    )
    with pytest.raises(StoreError, match="inside the store"):
        kistore.init("nested", key_dir="nested/keys")


def test_the_default_key_folder_is_in_the_users_data(monkeypatch, tmp_path):
    monkeypatch.delenv("KISTORE_KEY_DIR")
    assert (
        Path(kistore.init("a").key().key_file).parent == tmp_path / "home/.local/share/kistore/keys"
    )


def test_origins():
    assert kistore.init("a").key().origin != kistore.init("b").key().origin
    first = kistore.init("c", origin="../../example.org/é").key()
    assert Path(first.key_file).parent.name == "keys"
    second = kistore.init("d", origin=first.origin).key()
    assert second.key != first.key
    assert first.key_file in second.warnings[0]
    for origin in ("", "a b", "a+b", "a\x1b", "a" * 256):
        with pytest.raises(InputError):
            kistore.init("e", origin=origin)
    assert not Path("e").exists()


def test_an_old_copy_reads_but_refuses_to_sign(store):
    store.add(run(1))
    backup = copy_of(store, "backup")
    store.add(run(2))
    with pytest.raises(SigningError, match=r"signed 2 entries.*init --successor"):
        backup.add(run(3))
    assert backup.checkpoint().size == 1
    result = backup.verify()
    assert result.ok
    assert "old or second copy" in result.warnings[0]


def test_of_two_copies_the_first_to_write_keeps_the_log(store):
    twin = copy_of(store, "twin")
    twin.add(run(1))
    with pytest.raises(SigningError):
        store.add(run(2))


@pytest.mark.parametrize("extra", [0, 5])
def test_a_diverged_copy_is_refused_whatever_its_size(store, extra):
    store.add(run(1))
    twin = copy_of(store, "twin")
    elsewhere = kistore.open(twin.path, key_dir=shutil.copytree("keys", "other-machine"))
    elsewhere.add(map(run, range(10, 11 + extra)))
    store.add(run(2))
    with pytest.raises(SigningError, match="not those that the key last signed"):
        twin.add(run(3))


def test_a_record_that_lags_after_a_crash_catches_up(store):
    store.add(run(1))
    record = Path(store.key().key_file).with_suffix(".signed")
    backup, before = copy_of(store, "backup"), record.read_bytes()
    store.add(run(2))
    record.write_bytes(before)
    assert store.add(run(2)).added == 0
    with pytest.raises(SigningError):
        backup.add(run(3))


def test_a_damaged_record_stops_signing(store):
    store.add(run(1))
    Path(store.key().key_file).with_suffix(".signed").write_bytes(b"\x00" * 86)
    with pytest.raises(SigningError, match="damaged"):
        store.add(run(2))


def test_a_key_from_the_environment_leaves_no_files(monkeypatch):
    key = SigningKey("example.org/ci", bytes(32))
    monkeypatch.setenv("KISTORE_KEY", key.secret_text() + "\n")
    store = kistore.init("ci")
    store.add(run())
    assert store.verify(keys=[str(key.verifier)]).ok
    assert not Path("keys").exists()
    with pytest.raises(InputError, match="signs only"):
        kistore.init("other", origin="example.org/other")
    monkeypatch.setenv("KISTORE_KEY", key.secret_text()[:-2])
    with pytest.raises(SigningError, match="KISTORE_KEY: not a private key"):
        kistore.open("ci").add(run(2))


def test_after_a_lost_key_a_successor_keeps_every_run(store):
    store.add(run(1), run(3), project(title="Old", description="kept"))
    old = store.checkpoint()
    shutil.rmtree("keys")
    assert store.verify().ok
    with pytest.raises(SigningError, match="if the key is lost"):
        store.add(run(2))

    kistore.init(store.path, successor=True, origin="example.org/second")
    result = store.add(run(2), run(3), project())
    assert (result.added, store.checkpoint().size) == (3, 3)
    assert store.checkpoint(origin=old.origin) == old
    assert [row.rank for row in store.rank(digest(run(1)))] == [1, 2, 3]
    assert [each.origin for each in store.show("run-3").logs] == ["example.org/second", old.origin]
    assert store.show("acme").label["metadata"]["description"] == "kept"
    assert store.verify(keys=[old.key, store.key()]).ok
    assert not store.verify(keys=[store.key()]).ok
    with pytest.raises(InputError, match="already"):
        kistore.init(store.path, successor=True, origin=old.origin)


def test_the_first_log_of_the_policy_gives_the_label(store):
    store.add(project(title="Old"))
    kistore.init(store.path, successor=True)
    store.add(project(title="New"), relabel=True)
    assert store.show("acme").title == "New"
    assert "labels it differently" in store.show("acme").warnings[0]
    policy = store.path / "trust"
    policy.write_text("\r\n".join(reversed(policy.read_text().splitlines())), "utf-8-sig")
    assert store.show("acme").title == "Old"
    store.reindex()
    assert store.show("acme").title == "Old"


def test_no_private_key_is_put_inside_a_store(store):
    store.add(run(1))
    store.publish("mirror")
    os.symlink(".kistore", "link")
    os.symlink("new", "link-to-new")
    clone = kistore.clone("mirror", "clone", keys=store.key())
    for attempt in (
        lambda: kistore.clone("mirror", "new", keys=store.key(), key_dir="new/keys"),
        lambda: kistore.init("new", key_dir="link-to-new/keys"),
        lambda: kistore.init(".kistore", successor=True, key_dir=".kistore/keys"),
        lambda: kistore.init(".kistore", successor=True, key_dir="link"),
        lambda: kistore.open(clone.path, key_dir="clone/keys").add(run(2)),
        lambda: kistore.keygen("ada", key_dir="clone/keys"),
    ):
        with pytest.raises(StoreError, match="inside the store"):
            attempt()
    assert [path.parent.name for path in Path().rglob("*.key")] == ["keys"]
    assert not Path("new").exists()
