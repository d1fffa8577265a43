"""Creating and opening a store's folder."""

import shutil
import subprocess
from pathlib import Path

import pytest

import kistore
from kistore import KistoreError, StoreError

from ..support import build
from ..support.build import run


def test_opening_and_creating(store):
    with pytest.raises(StoreError, match="no store at"):
        kistore.open("absent")
    assert not Path("absent").exists()
    with pytest.raises(StoreError, match="already"):
        kistore.init(store.path)
    Path("busy").mkdir()
    Path("busy/notes.txt").touch()
    with pytest.raises(StoreError, match="other files"):
        kistore.init("busy")
    assert kistore.open(store.path, create=True).key() == store.key()
    store.close()
    with pytest.raises(StoreError, match="closed"):
        store.key()


def test_a_newer_format_is_refused(store):
    (store.path / "format").write_text("kistore store 3\n")
    with pytest.raises(StoreError, match=r"format 3.*upgrade"):
        kistore.open(store.path)


def test_an_interrupted_creation_is_finished_and_loses_nothing(store):
    store.add(run())
    (store.path / "format").unlink()
    assert kistore.open(store.path, create=True).checkpoint().size == 1


def test_a_store_that_nothing_can_write_is_read_without_lock_files(store):
    store.add(run())
    path = store.path
    store.close()
    for name in ("lock.mdb", "write.lock"):
        (path / name).unlink()
    (path / "data.mdb").chmod(0o444)
    assert kistore.open(path).verify().ok
    assert not (path / "lock.mdb").exists()


def test_an_open_store_follows_its_folder_when_that_is_replaced(store):
    store.add(run(1))
    shutil.copytree(store.path, "copy", ignore=shutil.ignore_patterns("lock.mdb"))
    shutil.rmtree(store.path)
    Path("copy").rename(store.path)
    store.add(run(2))
    assert b"run-2" in subprocess.check_output([*build.KISTORE, "log"])
    assert store.verify()


def test_a_new_handle_opens_a_replaced_data_file_beside_an_old_handle(store):
    store.add(run(1))
    shutil.copy(store.path / "data.mdb", "copy")
    Path("copy").replace(store.path / "data.mdb")
    assert kistore.open(store.path).add(run(2)).added == 1
    assert len(store.rank("run-1")) == 2


@pytest.mark.parametrize("name", [".gitignore", "trust", "data.mdb", "trust.new", "format.new"])
def test_init_and_a_failed_clone_leave_the_users_files(name):
    Path("folder").mkdir()
    Path("folder", name).write_text("mine")
    with pytest.raises(KistoreError):
        kistore.clone("nowhere", "folder", accept_keys=True)
    assert [(path.name, path.read_text()) for path in Path("folder").iterdir()] == [(name, "mine")]
    if name == ".gitignore":
        kistore.init("folder")
    else:
        with pytest.raises(StoreError, match=f"other files, such as '{name}'"):
            kistore.init("folder")
    assert Path("folder", name).read_text() == "mine"
