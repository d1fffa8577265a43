"""LMDB's locks, with killed writers, containers and semaphores."""

import os
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import kistore
from kistore import InputError, limits
from kistore.storage.database import Database

from ..support import build, system
from ..support.build import KISTORE, lines, run
from ..support.children import KILLED_BEFORE_ITS_COMMIT, in_child
from ..support.damage import reopened
from ..support.scene import RECORDED
from ..support.servers import lacking, program


def holds_lmdb_locks(path):
    probe = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    return subprocess.run([sys.executable, "-c", probe, path], capture_output=True).returncode != 0


def test_reading_a_folder_that_holds_the_store_keeps_its_locks():
    store = kistore.init("work/store")
    store.artifact_add(lines([run(7)]))
    for path in ("work/results.jsonl", "work/store/mine.jsonl"):
        Path(path).write_bytes(lines([run(len(path))]))
    # The artifact is a file of results too, but nobody asked to import it.
    assert (store.add("work").added, len(list(kistore.digest_files("work")))) == (2, 2)
    assert holds_lmdb_locks("work/store/lock.mdb")
    os.symlink("work/store/lock.mdb", "link")
    for attempt in (
        lambda: store.add("link"),
        lambda: store.artifact_add("work/store/lock.mdb"),
        lambda: store.record("sort", "quick", files="link", **RECORDED),
    ):
        with pytest.raises(InputError, match="lock file"):
            attempt()
    assert holds_lmdb_locks("work/store/lock.mdb")


@pytest.mark.slow
def test_two_containers_with_one_process_id_are_told_the_cause(store):
    store.add(run(1))
    contained = [program("unshare"), "--map-root-user", "--pid", "--fork", "--kill-child"]
    if subprocess.run([*contained, "true"], capture_output=True).returncode:
        pytest.skip("new process namespaces are forbidden here")
    holder = "import kistore; s = kistore.open('.kistore'); print(s.key(), flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*contained, sys.executable, "-c", holder], **pipes) as first:
        first.stdout.readline()
        second = subprocess.run([*contained, *KISTORE, "runs"], capture_output=True, text=True)
        first.communicate(b"\n")
    assert second.returncode == 1
    assert ("same process id (1)" in second.stderr, "--pid=" in second.stderr) == (True, True)


@pytest.mark.slow
def test_a_killed_writer_hangs_nobody_where_lmdb_uses_semaphores():
    """As on macOS. The variable names a folder with py-lmdb built with -DMDB_USE_POSIX_SEM."""
    build_folder = os.environ.get("KISTORE_TEST_SEMAPHORE_LMDB") or lacking("LMDB with semaphores")
    path = os.pathsep.join([build_folder, str(build.ROOT)])
    options = {"env": os.environ | {"PYTHONPATH": path}, "stdout": subprocess.PIPE}
    subprocess.run([*KISTORE, "add", "-"], input=lines([run(1)]), check=True, **options)
    holder = "import kistore; s = kistore.open('.kistore'); print(s.key(), flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", holder], stdin=subprocess.PIPE, **options
    ) as open_:
        open_.stdout.readline()
        assert b"/MDBw" in Path(".kistore/lock.mdb").read_bytes()
        for value in (2, 3):
            killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_ITS_COMMIT], **options)
            assert killed.returncode == -signal.SIGKILL
            added = lines([run(value)])
            subprocess.run([*KISTORE, "add", "-"], input=added, check=True, timeout=60, **options)
        open_.communicate(b"\n")
    assert ([row.value for row in reopened().runs()], reopened().verify().ok) == ([1, 2, 3], True)


@pytest.mark.parametrize("has_written", [False, True])
def test_a_writer_builds_on_a_commit_whose_writer_died_before_telling_readers(
    has_written, monkeypatch
):
    """The moment lies between two instructions of LMDB, so it is staged in the lock file."""

    def die_after_the_commit():
        def write(database, work):
            real(database, work)
            txn = database._env.begin(write=True)
            lock_file = os.open("store/lock.mdb", os.O_RDWR)
            at = os.pread(lock_file, 64, 0).index(struct.pack("=Q", txn.id() - 1), 8)
            os.pwrite(lock_file, struct.pack("=Q", txn.id() - 2), at)
            os.kill(os.getpid(), signal.SIGKILL)

        real, Database.write = Database.write, write
        store.add(run(2))

    system.need_linux()
    # A lock that the dead writer left behind must fail the test, and not stall it.
    monkeypatch.setattr(limits, "LOCK_SECONDS", 30.0)
    with kistore.init("store") as first:
        first.add(map(run, range(10, 15)), batch_size=1)
    store = kistore.open("store")
    store.add(run(10)) if has_written else store.key()
    assert in_child(die_after_the_commit).code == -signal.SIGKILL
    assert store.checkpoint().size == 5
    store.add(run(3))
    assert (store.checkpoint().size, store.verify().findings) == (7, ())
