"""Many writers, forks, kills and tight limits."""

import base64
import fcntl
import multiprocessing
import random
import resource
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import rfc8785
from pymerkle import InmemoryTree

import kistore
from kistore import StoreError, limits
from kistore.storage import database

from ..support.build import KISTORE, digest, lines, run
from ..support.marks import slow_except

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def assert_holds_exactly(store, values):
    result = store.verify()
    assert (result.findings, len(result.checkpoints)) == ((), 1)
    assert sorted(entry.subject for entry in store.log()) == sorted(digest(run(n)) for n in values)


@pytest.mark.slow
def test_four_processes_create_and_fill_one_store():
    for number in range(4):
        Path(f"{number}.jsonl").write_bytes(
            lines(map(run, range(1 + 200 * number, 301 + 200 * number)))
        )
    commands = [[*KISTORE, "add", f"{number}.jsonl", "--batch-size", "7"] for number in range(4)]
    workers = [subprocess.Popen(command) for command in commands]
    assert [worker.wait(120) for worker in workers] == [0] * 4
    assert_holds_exactly(kistore.open(".kistore"), range(1, 901))
    assert len(list(Path("keys").glob("*.key"))) == 1


@pytest.mark.slow
def test_threads_write_and_read_while_the_map_grows(monkeypatch):
    monkeypatch.setattr(database, "RESERVED_MAP_BYTES", 128 * 1024)

    def work(number):
        with kistore.open("shared", create=True) as store:
            for value in range(1 + 40 * number, 41 + 40 * number):
                assert store.add(run(value)).added == 1
                assert value in [row.value for row in store.rank(digest(run(value)))]
            assert store.verify().ok

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert_holds_exactly(kistore.open("shared"), range(1, 241))


def test_a_reader_follows_a_map_that_another_process_grew(monkeypatch):
    monkeypatch.setattr(database, "RESERVED_MAP_BYTES", 128 * 1024)
    store = kistore.init(".kistore")
    assert list(store.runs()) == []
    subprocess.run([*KISTORE, "add", "-"], input=lines(map(run, range(1, 1001))), check=True)
    assert len(list(store.runs())) == 1000


def test_forked_workers_use_the_store_that_busy_threads_have_open(store):
    store.add(run(1))
    listing, stop, added = store.runs(), threading.Event(), []
    next(listing)

    def keep_busy():
        while not stop.is_set():
            added.append(1000 + len(added))
            store.add(run(added[-1]))
            assert store.verify()

    def work(value):
        assert store.add(run(value)).added == 1
        assert kistore.open(store.path).show(f"run-{value}").value == value

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        workers = [
            multiprocessing.get_context("fork").Process(target=work, args=(n,))
            for n in range(2, 14)
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(60)
        stop.set()
        busy.result()
    assert [worker.exitcode for worker in workers] == [0] * 12
    assert_holds_exactly(store, [*range(1, 14), *added])


FORK_DURING_THE_FIRST_ADD = """
import os, signal, sys, threading, time, kistore
store = kistore.open(".kistore")
threading.Thread(target=store.add, args=("1.jsonl",)).start()
time.sleep(float(sys.argv[1]))
if os.fork() == 0:
    signal.alarm(60)
    store.add("2.jsonl")
    os._exit(0)
sys.exit(os.wait()[1] != 0)
"""


@pytest.mark.parametrize("delay", slow_except(["0", "0.01", "0.03", "0.06"], "0.01"))
def test_a_fork_while_another_thread_still_imports(store, delay):
    for value in (1, 2):
        Path(f"{value}.jsonl").write_bytes(lines([run(value)]))
    subprocess.run([sys.executable, "-c", FORK_DURING_THE_FIRST_ADD, delay], check=True)
    assert_holds_exactly(store, (1, 2))


ACKNOWLEDGING_WRITER = """
import sys, kistore
store = kistore.open(".kistore", create=True)
def acknowledge(_):
    checkpoint = store.checkpoint()
    print(checkpoint.size, checkpoint.root, flush=True)
store.add(sys.argv[1], batch_size=3, progress=acknowledge)
"""


@pytest.mark.slow
def test_kill_9_loses_nothing_acknowledged():
    rng, acknowledged = random.Random(0), {}
    for attempt in range(15):
        Path("input").write_bytes(lines(map(run, range(1 + 1000 * attempt, 1001 + 1000 * attempt))))
        with subprocess.Popen(
            [sys.executable, "-c", ACKNOWLEDGING_WRITER, "input"], stdout=subprocess.PIPE, text=True
        ) as writer:
            output = writer.stdout.readline()
            time.sleep(rng.random() / 50)
            writer.kill()
            output += writer.stdout.read()
        assert writer.returncode == -signal.SIGKILL
        acknowledged |= {int(size): root for size, root in map(str.split, output.split("\n")[:-1])}
        with kistore.open(".kistore") as store:
            assert store.verify().ok
            assert store.checkpoint().size % 3 == 0

    store, tree = kistore.open(".kistore"), InmemoryTree(algorithm="sha256")
    for entry in store.log():
        tree.append_entry(
            rfc8785.dumps({key: getattr(entry, key) for key in ("about", "at", "subject", "type")})
        )
    assert {
        size: base64.b64encode(tree.get_root(size)).decode() for size in acknowledged
    } == acknowledged
    assert store.add("input").added > 0


def test_a_held_lock_stops_writers_with_a_message_but_no_reader(store, monkeypatch):
    store.add(run(1))
    monkeypatch.setattr(limits, "LOCK_SECONDS", 0.05)
    with open(store.path / "write.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(StoreError, match="has been locked"):
            store.add(run(2))
        assert "run-1" in subprocess.check_output([*KISTORE, "log"], text=True, timeout=60)


def test_ctrl_c_says_what_was_kept(store):
    Path("input").write_bytes(lines(map(run, range(1, 20_000))))
    with subprocess.Popen(
        [*KISTORE, "add", "input", "--batch-size", "2"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as writer:
        while store.checkpoint().size < 10 and writer.poll() is None:
            time.sleep(0.01)
        writer.send_signal(signal.SIGINT)
        message = writer.stderr.read()
    assert (writer.returncode, "were kept" in message, "Traceback" in message) == (130, True, False)
    assert store.verify().ok


def test_ctrl_c_during_a_commit_waits_for_the_count_and_the_record(store, monkeypatch):
    real = database.Database.write

    def interrupted(*arguments):
        result = real(*arguments)
        signal.raise_signal(signal.SIGINT)
        return result

    monkeypatch.setattr(database.Database, "write", interrupted)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt) as caught:
        store.add(map(run, range(1, 10)), batch_size=4)
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    assert caught.value.__notes__[0].startswith("4 manifests")
    assert int(Path(store.key().key_file).with_suffix(".signed").read_text().split()[0]) == 4


def limited(kind, amount, *arguments):
    def restrict():
        resource.setrlimit(kind, (amount, amount))

    return subprocess.run(
        [*KISTORE, *arguments], preexec_fn=restrict, capture_output=True, text=True
    )


@pytest.mark.slow
def test_a_store_works_under_a_limit_on_address_space(store):
    Path("input").write_bytes(lines(map(run, range(1, 12_000))))
    for arguments in (["add", "input"], ["verify"]):
        done = limited(resource.RLIMIT_AS, 600 << 20, *arguments)
        assert done.returncode == 0, done.stderr


def test_a_write_that_the_system_refuses_is_an_error_and_the_next_one_works(store):
    Path("input").write_bytes(lines(map(run, range(1, 2001))))
    done = limited(resource.RLIMIT_FSIZE, 1 << 20, "add", "input", "--batch-size", "100")
    assert (done.returncode, "were kept" in done.stderr, "Traceback" in done.stderr) == (
        1,
        True,
        False,
    )
    store.add("input")
    assert_holds_exactly(store, range(1, 2001))
