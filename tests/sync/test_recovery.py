"""Backups, lost keys, diverged copies, damage and kills."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import kistore
from kistore import ForkError, SigningError

from ..support import build, forge
from ..support.build import files_in, run
from ..support.damage import flipped, replace_row, rows_of
from ..support.marks import slow_except


@pytest.fixture(autouse=True)
def _published(_own_home):
    with kistore.init(".kistore") as store:
        store.add(build.CONTEXT, map(run, range(1000, 1300)))
        store.artifact_add(build.SOURCE)
        store.publish("mirror")


def values(store):
    return [row.value for row in store.runs() if row.rank]


def test_a_backup_of_a_busy_store_is_whole():
    store = kistore.open(".kistore")
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(store.add, map(run, range(1, 200)), batch_size=1)
        backups = [store.backup(f"backup{n}") for n in range(3)]
        writing.result()
    for backup in backups:
        result = kistore.open(backup.path).verify()
        assert (result.ok, result.entries, result.artifacts) == (True, backup.entries, 1)
    with pytest.raises(kistore.StoreError, match="not empty"):
        store.backup("backup0")


def test_a_restored_backup_catches_up_and_signs_again(cli):
    cli("backup", "backup")
    with kistore.open(".kistore") as store:
        store.add(run(1))
        store.publish("mirror")
    restored = kistore.open("backup")
    with pytest.raises(SigningError, match="kistore pull"):
        restored.add(run(2))
    restored.pull("mirror")
    restored.add(run(2))
    assert (restored.publish("mirror").logs[0].size, values(restored)[:2]) == (308, [1, 2])


def test_a_ci_job_continues_its_log_from_the_mirror(monkeypatch):
    key = kistore.open(".kistore").key()
    monkeypatch.setenv("KISTORE_KEY", Path(key.key_file).read_text())
    monkeypatch.setenv("KISTORE_KEY_DIR", "none")
    for number in (1, 2):
        job = kistore.clone("mirror", f"job{number}", keys=key, artifacts=False)
        job.add(run(number))
        (log,) = job.publish("mirror").logs
        assert (log.key, log.size, job.verify().ok) == (key.key, 306 + number, True)
    assert len(files_in("mirror/chunks")) == 1


def test_after_a_lost_key_a_successor_relays_the_old_log():
    old = kistore.open(".kistore").key()
    os.unlink(old.key_file)
    store = kistore.init(".kistore", successor=True)
    with pytest.raises(kistore.InputError, match="once signed"):
        store.unfollow(old.origin)
    store.add(run(1))
    store.publish("mirror")
    assert len(values(kistore.clone("mirror", "clone", keys=[old, store.key()]))) == 301


@pytest.mark.parametrize("successor_first", [False, True])
def test_a_diverged_copy_rejoins_and_loses_no_run(cli, successor_first):
    store = kistore.open(".kistore")
    copy, old = forge.second_copy(store, "copy"), store.key()
    store.add(run(1), run(2))
    store.publish("mirror")
    copy.add(run(3), run(4))
    copy.artifact_add(b"only here")
    copy.retract("run-4", reason="hack")
    if successor_first:
        kistore.init("copy", successor=True, key_dir="copy-keys")
    with pytest.raises(ForkError):
        copy.pull("mirror")
    assert "only this copy had: 4" in copy.pull("mirror", rejoin=True).notices[0]
    copy.publish("mirror")
    clone = kistore.clone("mirror", "clone", keys=[old, copy.key()])
    for each in (copy, clone):
        assert (values(each)[:4], each.verify().artifacts) == ([1, 2, 3, 1000], 2)
        assert (each.checkpoint(origin=old.origin), each.verify().ok) == (store.checkpoint(), True)


@pytest.mark.parametrize(
    "table",
    slow_except(["objects", "entries", "hashes", "digests", "logs", "chunk"], "objects", "chunk"),
)
@pytest.mark.parametrize("lost", [False, True])
def test_damage_is_repaired_from_a_mirror(cli, table, lost):
    before = cli("runs", "--json").json
    if table == "chunk":
        (file,) = Path(".kistore/chunks").glob("*/*")
        file.unlink() if lost else file.write_bytes(b"rot")
    for key, value in [] if table == "chunk" else rows_of(table)[::150]:
        gone = lost and table != "logs"
        replace_row(table, key, None if gone else (key, flipped(value, -5)))
    cli("verify", code=3)
    cli("pull", "mirror", "--repair")
    cli("verify")
    assert cli("runs", "--json").json == before


def test_damage_is_never_published(cli):
    key, value = rows_of("objects")[20]
    replace_row("objects", key, (key, flipped(value, -5)))
    cli("publish", "second", code=3)
    assert not list(Path("second").rglob("checkpoint"))


def test_commits_that_the_data_file_lost_come_back_from_a_mirror(cli):
    shutil.copy(".kistore/data.mdb", "old")
    cli("add", "-", stdin=build.lines([run(1)]))
    cli("publish", "mirror")
    os.replace("old", ".kistore/data.mdb")
    cli("verify", code=3)
    cli("pull", "mirror", "--repair")
    cli("pull", "mirror")
    cli("add", "-", stdin=build.lines([run(2)]))
    assert cli("verify", "--json").json["entries"] == 308


DIES_AT_A_STEP = """
import itertools, os, sys
from kistore import limits
from kistore.cli import main
from kistore.storage.folder import WriteLock
limits.BATCH_MANIFESTS, steps, fatal = 200, itertools.count(), int(sys.argv.pop(1))
def mortal(function):
    def call(*arguments, **options):
        if next(steps) == fatal:
            os.kill(os.getpid(), 9)
        return function(*arguments, **options)
    return call
os.replace, os.unlink, WriteLock.commit = map(mortal, (os.replace, os.unlink, WriteLock.commit))
main()
"""


def killed(step, *arguments):
    command = [sys.executable, "-c", DIES_AT_A_STEP, str(step), *arguments]
    code = subprocess.run(command, capture_output=True).returncode
    assert code in (0, -9)
    return code != 0


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_a_valid_mirror_and_store():
    store = kistore.open(".kistore")
    old = store.checkpoint()
    kistore.clone("mirror", "clone", keys=store.key())
    store.add(map(run, range(2000, 2500)))
    store.artifact_add(b"one", b"two")
    for step in range(100):
        shutil.copytree("mirror", mirror := f"mirror{step}")
        if not killed(step, "publish", mirror):
            break
        seen = kistore.clone(mirror, f"seen{step}", keys=store.key())
        assert seen.checkpoint() in (old, store.checkpoint())
        store.publish(mirror)
        seen.pull()
        assert (seen.checkpoint(), seen.verify().artifacts) == (store.checkpoint(), 3)
    assert 10 < step < 99
    for step in range(100):
        kistore.open("clone").backup(name := f"clone{step}")
        if not killed(step, "--store", name, "pull", mirror):
            break
        clone = kistore.open(name)
        assert clone.verify()
        clone.pull(mirror)
        assert (values(clone), clone.verify().artifacts) == (values(store), 3)
    assert 5 < step < 99


def test_repair_never_trades_a_diverged_copys_runs_for_the_mirrors(cli):
    with forge.second_copy(kistore.open(".kistore"), "copy") as copy:
        copy.add(run(1))
        copy.publish("mirror")
    cli("add", "-", stdin=build.lines([run(2)]))
    ((key, value),) = rows_of("logs")
    replace_row("logs", key, (key, flipped(value, -5)))
    assert "does not cover" in cli("pull", "mirror", "--repair", code=3).stderr
    assert cli("runs", "--json").json[0]["value"] == 2


def test_a_stale_copy_does_not_bring_redacted_bytes_back():
    store = kistore.open(".kistore")
    stale = kistore.clone("mirror", "stale", keys=store.key())
    chunks = shutil.copytree("mirror/chunks", "saved")
    store.redact(build.file_digest(build.SOURCE), reason="secret")
    store.publish("mirror")
    stale.publish("mirror")
    assert files_in("mirror/chunks") == {}
    shutil.copytree(chunks, "mirror/chunks", dirs_exist_ok=True)
    store.publish("mirror")
    assert files_in("mirror/chunks") == {}
