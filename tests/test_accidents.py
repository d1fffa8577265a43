"""Accidents with a store: nothing is lost, nothing is left behind, and nothing false is signed."""

import gzip
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType

import pytest

import kistore
from kistore import DamagedStoreError, InputError, KistoreError, StoreError
from kistore.ingest import parcels

from .support import build, sealing, system
from .support.build import KISTORE, digest, file_digest, files_in, lines, run
from .support.children import KILLED_BEFORE_ITS_COMMIT, in_child
from .support.damage import flipped, reopened, replace_row, rows_of
from .support.scene import RECORDED
from .support.servers import lacking, program

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def true_seal_or_none(expected):
    with suppress(KistoreError):
        reopened().prove("run-2", rank=True)
    reopened().reindex()
    assert reopened().verify().findings == ()
    assert {each.root for each in reopened().seals()[expected[0] :]} <= {expected[1]}


@pytest.mark.parametrize("sealed_before", [False, True])
@pytest.mark.parametrize("harm", ["a flipped key", "a lost row"])
@pytest.mark.parametrize(
    "table", ["statements", "corrected", "standings", "holdings", "digests", "groups", "seals"]
)
def test_no_damage_to_an_index_is_ever_sealed(table, harm, sealed_before):
    with kistore.init(".kistore") as store:
        store.add(run(1), run(2), run(3))
        if sealed_before or table == "seals":
            store.seal()
        store.retract("run-1", reason="wrong")
        store.cancel(store.retract("run-3", reason="a mistake").statements[0].digest)
        expected = len(store.seals()), sealing.seal_object(store)["root"]
    for name in (".kistore", "keys"):
        shutil.copytree(name, f"saved{name}")
    for key, value in rows_of(table):
        for name in (".kistore", "keys"):
            shutil.rmtree(name)
            shutil.copytree(f"saved{name}", name)
        replace_row(table, key, (flipped(key, 5), value) if harm == "a flipped key" else None)
        true_seal_or_none(expected)


def test_damage_that_spreads_through_later_writes_is_not_sealed_either():
    with kistore.init(".kistore") as store:
        store.add(run(1), run(2))
        store.seal()
    number = next(row for row in rows_of("digests") if row[0].hex() in digest(run(1)))
    replace_row("digests", number[0], None)
    # The run is stored a second time, and would take two places.
    reopened().add(run(1), run(3))
    with pytest.raises(DamagedStoreError):
        reopened().seal()


def test_a_retraction_whose_run_the_index_has_lost_is_not_passed_over():
    with kistore.init(".kistore") as store:
        store.add(run(1), run(2))
        store.seal()
        store.retract("run-1", reason="wrong")
    replace_row("digests", bytes.fromhex(digest(run(1))[7:]), None)
    with pytest.raises(DamagedStoreError, match="digests"):
        reopened().seal(force=True)


def test_a_retracted_run_does_not_lead_again_when_its_row_is_gone():
    with kistore.init(".kistore") as store:
        store.add(run(1), run(2))
        store.retract("run-1", reason="wrong")
    ((key, value),) = rows_of("statements")
    replace_row("statements", key, (flipped(key, 0, 0x40), value))
    with pytest.raises(DamagedStoreError, match="reindex"):
        reopened().rank("run-2")


@pytest.fixture
def fallen_back():
    """A clone that pulled a retraction, and lost that commit. The mirror `stale` lacks it."""
    owner = kistore.init("owner")
    owner.add(run(1), run(2))
    owner.publish("stale")
    kistore.clone("stale", ".kistore", keys=owner.key()).close()
    shutil.copy(".kistore/data.mdb", "old")
    owner.retract("run-1", reason="wrong")
    owner.publish("mirror")
    reopened().pull("mirror")
    os.replace("old", ".kistore/data.mdb")


def test_nothing_but_a_successor_accepts_lost_commits(fallen_back):
    trust, keys = Path(".kistore/trust").read_text(), os.listdir("keys")
    for attempt in (
        lambda store: store.record("sort", "quick", **RECORDED),
        lambda store: store.add(run(3)),
        lambda store: store.seal(),
        lambda store: store.reindex(),
        lambda store: store.rank("run-2"),
        lambda store: store.backup("backup"),
        lambda store: store.checkpoint(),
        lambda store: store.publish("relay"),
        lambda store: store.pull("mirror", rejoin=True),
        lambda store: store.pull("nowhere", repair=True),
        lambda store: store.pull("stale", repair=True),
    ):
        with pytest.raises(KistoreError):
            attempt(reopened())
        assert "were acknowledged" in reopened().verify().findings[0].problem
    assert (Path(".kistore/trust").read_text(), os.listdir("keys")) == (trust, keys)
    kistore.init(".kistore", successor=True).add(run(3))
    assert reopened().verify().findings == ()


def test_a_repair_that_brings_everything_back_ends_the_loss(fallen_back):
    with pytest.raises(DamagedStoreError, match="had 3 entries, and has 2"):
        reopened().pull("stale", repair=True)
    reopened().pull(repair=True)
    assert [row.value for row in reopened().rank("run-2")] == [2]
    reopened().add(run(3))
    assert reopened().verify().findings == ()


def test_a_store_that_lost_commits_is_not_served(fallen_back):
    with reopened().serve() as server, pytest.raises(kistore.MirrorError):
        kistore.clone(server.url, "clone", accept_keys=True, artifacts=False)


def test_with_a_note_of_format_1_a_repair_must_at_least_bring_something(fallen_back):
    os.truncate(".kistore/write.lock", 21)
    with pytest.raises(DamagedStoreError, match="nothing that the store lacks"):
        reopened().pull("stale", repair=True)
    assert "does not note what it lost" in reopened().pull("mirror", repair=True).notices[0]
    assert reopened().verify().findings == ()


def test_a_refused_write_never_shortens_a_damaged_data_file():
    with kistore.init(".kistore") as store:
        store.add(map(run, range(1, 500)))
    data = bytearray(Path(".kistore/data.mdb").read_bytes())
    for meta in (0, 4096):
        # The highest bit of the number of the last page.
        last = int.from_bytes(data[meta + 136 : meta + 144], "little")
        data[meta + 136 : meta + 144] = (last ^ 1 << last.bit_length() - 1).to_bytes(8, "little")
    Path(".kistore/data.mdb").write_bytes(data)
    for command in (["reindex"], ["retract", "deadbeef", "--reason", "wrong"]):
        assert subprocess.run([*KISTORE, *command], capture_output=True).returncode
        assert Path(".kistore/data.mdb").read_bytes() == data


def record_into(batch):
    try:
        batch.record("sort", "in a worker", **RECORDED)
    except InputError as error:
        sys.exit(7 * ("another process" in str(error)))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_batch_refuses_a_worker_whose_runs_it_would_lose(store, method):
    with store.batch() as batch:
        worker = multiprocessing.get_context(method).Process(target=record_into, args=[batch])
        worker.start()
        worker.join()
        with pytest.raises(InputError, match="open already"), batch:
            pass
    assert worker.exitcode == 7


def test_a_batch_refuses_a_thread_that_comes_too_late(store):
    def samples():
        batch.__exit__(None)
        yield 1.0

    batch = store.batch().__enter__()
    with pytest.raises(InputError, match="inside its"):
        batch.record("sort", "slow", **RECORDED | {"samples": samples()})


def test_a_pipe_is_read_to_its_end(store):
    text = b"a line of the log\n" * 20_000
    for name in ("log", "kernel.c"):
        os.mkfifo(name)
        threading.Thread(target=Path(name).write_bytes, args=[text + name.encode()]).start()
    store.record("sort", "quick", files="kernel.c", **RECORDED | {"log": Path("log")})
    held = {each.digest for each in store.artifact_list()}
    assert held >= {file_digest(text + b"log"), file_digest(text + b"kernel.c")}


@pytest.mark.parametrize("what", ["record", "manifests"])
def test_the_space_comes_back_after_a_write_that_filled_the_disk(tmp_path, what):
    (disk := tmp_path / "disk").mkdir()
    system.need_mounts(disk)

    def fill():
        system.mount_disk(disk, 4 << 20)
        store = kistore.init(disk / "store")
        store.record("sort", "quick", **RECORDED)
        free = shutil.disk_usage(disk).free
        too_large = {
            "record": lambda: store.record("a", "b", **RECORDED | {"log": os.urandom(9 << 20)}),
            "manifests": lambda: store.add(map(run, range(1, 5000))),
        }
        with pytest.raises(StoreError, match=r"full|space"):
            too_large[what]()
        assert shutil.disk_usage(disk).free >= free
        store.record("sort", "merge", **RECORDED)
        assert (store.verify().findings, store.verify().warnings) == ((), ())

    done = in_child(fill)
    assert done.code == 0, done.stderr


@pytest.mark.parametrize("note_is_lost", [False, True])
def test_the_chunks_of_a_killed_write_are_erased(store, note_is_lost):
    store.artifact_add(b"held")
    assert subprocess.call([sys.executable, "-c", KILLED_BEFORE_ITS_COMMIT]) == -signal.SIGKILL
    assert b"a secret" in files_in(".kistore/chunks").values()
    assert "no artifact names: 1" in store.verify().warnings[0]
    if note_is_lost:
        # As after a power cut, or in a store of an earlier version.
        os.unlink(".kistore/pending-chunks")
        store.reindex()
    else:
        store.add(run(1))
    assert (list(files_in(".kistore/chunks").values()), store.verify().warnings) == ([b"held"], ())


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


def test_options_that_cannot_be_pickled_work_at_any_size(store, monkeypatch):
    monkeypatch.setattr(parcels, "READ_AHEAD_BYTES", 0)
    Path("table.csv").write_text("n,quick\n8,1.5\n")
    given = {"unit": "ms", "hardware": "box", "observed_at": "unknown"}
    store.add("table.csv", labels=MappingProxyType({"team": "a"}), **given)
    assert len(list(store.runs("label:team=a"))) == 1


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


def results(*means):
    rows = [
        {"command": f"sort-{mean}", "mean": mean, "median": mean, "times": [mean, mean + 1 / 7]}
        for mean in means
    ]
    return {"results": rows, "environment": "API_TOKEN=hunter2-hunter2"}


def add_results(store, data, **options):
    return store.add(data, task="sort", hardware="box", observed_at="unknown", **options)


def test_a_second_copy_of_a_result_file_is_not_kept_under_no_name(store):
    first, second = (json.dumps(results(1 / 3, 2 / 3), indent=n).encode() for n in (None, 2))
    add_results(store, first, batch_size=1)
    assert "not kept" in add_results(store, second, batch_size=1).notices[-1]
    store.redact(file_digest(first), reason="a secret")
    assert not any(b"hunter2" in data for data in files_in(".kistore/chunks").values())
    # A file that has grown is kept, though its first batches bring nothing new.
    grown = json.dumps(results(1 / 3, 2 / 3, 4 / 3)).encode()
    assert add_results(store, grown, batch_size=1).notices == ()
    assert grown in files_in(".kistore/chunks").values()


def test_redact_names_copies_and_the_steps_that_remain(store, cli):
    original = json.dumps(results(1 / 3, 2 / 3)).encode()
    copies = [
        json.dumps(results(1 / 3, 2 / 3, 4 / 3)).encode(),
        gzip.compress(json.dumps(results(1 / 3, 2 / 3), indent=2, sort_keys=True).encode("utf-16")),
    ]
    for data in (original, copies[0], unrelated := json.dumps(results(5 / 3, 7 / 3)).encode()):
        add_results(store, data)
    store.artifact_add(copies[1])
    store.publish("public dir")
    store.site("public dir")
    for flags in (["--dry-run"], []):
        said = cli("redact", file_digest(original), "--reason", "secret", *flags).stderr
        assert [file_digest(each) in said for each in (*copies, unrelated)] == [True, True, False]
    assert f"kistore --store {store.path} publish '{Path('public dir').absolute()}'" in said
    assert "`kistore site`" in said
    assert "chunks of redacted artifacts: 1" in cli("site", "public dir").stderr
    store.publish("public dir")
    assert "redacted" not in cli("site", "public dir").stderr
    assert original not in files_in("public dir").values()
