"""One small test for each fault that the harnesses found."""

import os
import re
import signal
import struct
import sys
import threading
from pathlib import Path

import pytest

import kistore
from kistore import DamagedStoreError, InputError, Store
from kistore.late import lazy_module
from kistore.manifests.artifacts import CHUNK_BYTES
from kistore.storage import chunks
from kistore.storage.database import Database

from ..support import system
from ..support.build import lines, run
from ..support.children import in_child
from ..support.damage import flipped
from ..support.result_files import DEFINITION, GIVEN, hyperfine, read_results, trace
from ..support.watchdog import survives

_SKIPPED = {"device": -1, "is_skipped": True, "skip_reason": "Unexpected error"}
_POWERS = {
    f"a{n}": {"type": "expr", "expression": "*".join([f"a{n - 1}" if n else "n"] * 8)}
    for n in range(20)
}


# Each was quadratic or worse.
SLOW = {
    "parameters inside parameters": lambda: hyperfine(
        "a", {f"{'a ' * 9}{n}": "a" for n in range(20)}
    ),
    "many parameters": lambda: hyperfine("1 " * 10**6, {f"p{n}": f"v{n}" for n in range(10**5)}),
    "powers of powers": lambda: lines(
        [DEFINITION | {"axes": DEFINITION["axes"] | _POWERS}, trace()]
    ),
    "digits": lambda: b"n,t (ms)\n1,2\n" + (b"2," + b"1" * 130_000 + b"x\n") * 4,
    "objects on one line": lambda: b'{"axes":1,"inputs":1}' + b"{}" * 20_000 + b" " * 10**7,
    "short rows under a wide header": lambda: b"\n".join(
        [b"n" + b"".join(b",%d (s)" % n for n in range(5000)), b"1" + b",1" * 5000, b"1\n" * 10**5]
    ),
    "many devices": lambda: lines(
        [
            {
                "devices": [{"id": n, "name": "x", "sm_version": 1} for n in range(200_000)],
                "benchmarks": [{"name": "a", "states": [_SKIPPED] * 30_000}],
            }
        ]
    ),
}


@pytest.mark.parametrize("name", SLOW)
def test_a_result_file_takes_time_in_proportion_to_its_size(name):
    Path("result.json").write_bytes(SLOW[name]())
    survives(lambda: read_results("result.json"))


def test_blank_lines_take_time_in_proportion_to_their_count():
    survives(lambda: list(kistore.digest_files(*[b"\n" * 65_000 + b"x"] * 10)))


def test_a_parameter_is_not_found_inside_the_name_of_another(store):
    store.add(hyperfine("sort 8 n", {"n": "8", "key": "n"}), **GIVEN)
    assert next(store.runs()).implementation == "sort {n} {key}"


def test_a_table_that_is_too_wide_is_named(store):
    with pytest.raises(InputError, match="at most 1,000 columns"):
        store.add(b"n" + b"".join(b",%d (s)" % n for n in range(1000)) + b"\n1" + b",1" * 1000)


def test_a_query_that_is_not_utf8_is_refused(cli, store):
    assert "UTF-8" in cli("search", "a\udcff", "--json", code=1).json["error"]["message"]


@pytest.mark.parametrize("table", ["logs", "objects", "groups"])
def test_a_table_that_would_keep_duplicates_is_damage(table):
    with kistore.init("store") as store:
        store.add(run(1))
    data = Path("store/data.mdb").read_bytes()
    record = b"\x02\x00%c\x00%b" % (len(table), table.encode())
    for found in re.finditer(re.escape(record), data):
        data = flipped(data, found.end() + 4, 1 << 2)
    Path("store/data.mdb").write_bytes(data)
    assert "has flags" in kistore.open("store").verify().findings[0].problem
    with pytest.raises(DamagedStoreError):
        kistore.open("store").add(run(2))


@pytest.mark.parametrize("page", [0, 1])
def test_a_flag_of_the_free_list_on_which_a_write_would_abort_is_damage(page):
    kistore.init("store").close()
    data = Path("store/data.mdb").read_bytes()
    page_bytes = int.from_bytes(data[40:44], sys.byteorder)
    Path("store/data.mdb").write_bytes(flipped(data, page * page_bytes + 44, 1 << 2))
    assert not kistore.open("store").verify().ok


@pytest.mark.parametrize("has_written", [False, True])
def test_a_writer_builds_on_a_commit_whose_writer_died_before_telling_readers(has_written):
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
    with kistore.init("store") as first:
        first.add(map(run, range(10, 15)), batch_size=1)
    store = kistore.open("store")
    store.add(run(10)) if has_written else store.key()
    assert in_child(die_after_the_commit).code == -signal.SIGKILL
    assert store.checkpoint().size == 5
    store.add(run(3))
    assert (store.checkpoint().size, store.verify().findings) == (7, ())


def test_work_goes_on_where_no_thread_can_start(store, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    store.artifact_add(bytes(CHUNK_BYTES + 1))
    monkeypatch.setattr(threading.Thread, "start", refuse)
    store.publish("mirror")
    result = kistore.clone("mirror", "clone", keys=store.key()).verify(quick=True)
    assert (result.ok, result.artifacts) == (True, 1)


def test_a_library_that_cannot_be_loaded_is_an_error(cli, store, monkeypatch):
    monkeypatch.setitem(sys.modules, "blake3", None)
    monkeypatch.setattr(chunks, "blake3", lazy_module("blake3"))
    assert "ulimit -v" in cli("artifact", "add", "-", stdin=b"x", code=1).stderr


def test_ctrl_c_that_threading_turned_into_another_error(cli, store, monkeypatch):
    def interrupted(*_, **__):
        try:
            raise KeyboardInterrupt
        finally:
            threading.Lock().release()

    monkeypatch.setattr(Store, "key", interrupted)
    assert "interrupted" in cli("key", code=130).stderr
