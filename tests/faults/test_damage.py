"""Flipped bits and truncations. Each is judged in a child, so that a crash is seen as one."""

import io
import random
import re
import shutil
from pathlib import Path

import pytest

import kistore
from kistore.results import to_json

from ..support import build
from ..support.amounts import amount
from ..support.build import digest, run
from ..support.children import in_child
from ..support.damage import flipped
from ..support.marks import slow
from ..support.scene import RECORDED

_PAGE = 4096
_ASKED = [*build.CONTEXT, run(100), run(101), run(102)]
_ARTIFACTS = [build.SOURCE, bytes(range(256)) * 40]


@pytest.fixture
def key():
    """Every table has rows, some of them large, and there is a chain of two other logs."""

    def fill():
        other, store = kistore.init("other"), kistore.init("store")
        other.add(build.CONTEXT, run(100), run(7))
        other.rotate()
        other.publish("upstream")
        store.pull("upstream", keys=other.key())
        store.add(_ASKED, map(run, range(103, 115)), batch_size=10)
        store.add(build.project(description="long " * 390), build.serving_run("s", goodput=2))
        for revision in ("r1", "r2"):
            store.record("sort", "k", config={"n": 1}, revision=revision, branch="main", **RECORDED)
        store.artifact_add(*_ARTIFACTS)
        store.retract("run-101", reason="wrong")
        store.attest("run-100", type="reproduced", note="yes")
        store.seal()
        store.publish("mirror")

    assert in_child(fill) == (0, "", "")
    return [kistore.open(name).key() for name in ("store", "other")]


def answers(store):
    files = [io.BytesIO() for _ in _ARTIFACTS]
    for data, file in zip(_ARTIFACTS, files, strict=True):
        store.artifact_get(build.file_digest(data), file)
    logs = [(each.key, list(store.log(origin=each.origin))) for each in store.logs()]
    asked = [store.show(each["metadata"]["name"]) for each in _ASKED]
    listed = [list(each) for each in (store.runs(), store.groups("n=64"), store.artifact_list())]
    seals = [(each.digest, each.state, each.root) for each in store.seals()]
    receipt = store.prove(digest(run(100)), rank=True, seal=seals[0][0]).text
    listed += [store.history(), [store.gate("r2")], list(store.lineage("run-100"))]
    return to_json([logs, asked, listed, seals, receipt, [file.getvalue() for file in files]])


def harmed(data, rng, places=None):
    """One in ten is cut short, and the others get one flipped bit."""
    if rng.random() < 0.1:
        size = rng.randrange(len(data))
        size -= size % rng.choice((1, _PAGE))
        return data[:size], f"cut to {size}"
    at, bit = rng.choice(rng.choice(places or [range(len(data))])), rng.randrange(8)
    return flipped(data, at, 1 << bit), f"bit {bit} of byte {at}"


def places_in(data):
    """Most of a data file is empty or stale, so aim at its structure as often as at its rows."""
    tables = re.finditer(b"meta|logs|checked|corrected|chunks|groups|seals|objects|entries", data)
    return [
        range(len(data)),
        [at for at, byte in enumerate(data) if byte],
        [page + at for page in (0, _PAGE) for at in range(152)],
        [page + at for page in range(0, len(data), _PAGE) for at in range(24)],
        [at for m in tables for at in range(m.start() - 8, min(m.end() + 48, len(data)))],
    ]


def verdict_on_store(before):
    store = kistore.open("copy")
    if not store.verify().ok:
        return print("found")
    assert answers(store) == before
    store.add(run(1))
    store.artifact_add(b"more")
    store.retract("run-102", reason="wrong")
    store.seal()
    assert (store.verify().findings, store.rank("run-1")[0].value) == ((), 1)
    return print("harmless")


def judge(path, data, before):
    """With a copy of the key's record too, since an undamaged store is then written to."""
    for name in ("copy", "keys"):
        shutil.rmtree(name, ignore_errors=True)
    shutil.copytree("store", "copy")
    shutil.copytree("saved-keys", "keys")
    Path("copy", path).write_bytes(data)
    return in_child(lambda: verdict_on_store(before))


@pytest.mark.parametrize(
    ("pattern", "count"),
    [
        ("data.mdb", 10),
        slow("data.mdb", amount(quick=60, long=1000)),
        ("chunks/*/*", amount(quick=5, long=100)),
    ],
)
def test_in_a_store_verify_fails_or_no_answer_differs(key, tally, pattern, count):
    rng, before = random.Random(0), answers(kistore.open("store"))
    shutil.copytree("keys", "saved-keys")
    files = {p.relative_to("store"): p.read_bytes() for p in sorted(Path("store").glob(pattern))}
    places = {path: pattern == "data.mdb" and places_in(data) for path, data in files.items()}
    for _ in range(count):
        path = rng.choice(list(files))
        data, how = harmed(files[path], rng, places[path])
        outcome = judge(path, data, before)
        assert outcome.code == 0, f"{path}, {how}: {outcome.code} {outcome.stderr}"
        assert path.name == "data.mdb" or outcome.stdout == "found\n"
        tally[f"damage to {path.parts[0]}: {outcome.stdout.strip()}"] += 1


@pytest.mark.slow
def test_from_a_mirror_a_clone_fails_or_no_answer_differs(key, tally):
    def verdict():
        try:
            clone, result = kistore.clone("mirror", "clone", keys=key), "harmless"
        except (kistore.VerificationError, kistore.MirrorError):
            path.write_bytes(clean)
            assert not Path("clone").exists() or kistore.open("clone").verify().ok
            clone, result = kistore.clone("mirror", "clone", keys=key), "found"
            # The log that arrived first is listed first, and so its labels would count.
            shutil.copy("first/trust", "clone/trust")
        assert (clone.verify().findings, answers(clone)) == ((), before)
        print(result)

    rng, before = random.Random(0), answers(kistore.clone("mirror", "first", keys=key))
    files = sorted(build.files_in("mirror"))
    for _ in range(amount(quick=20, long=1000)):
        clean = (path := Path("mirror", rng.choice(files))).read_bytes()
        data, how = harmed(clean, rng)
        path.write_bytes(data)
        outcome = in_child(verdict)
        assert outcome.code == 0, f"{path}, {how}: {outcome.code} {outcome.stderr}"
        path.write_bytes(clean)
        shutil.rmtree("clone")
        tally[f"damage to a mirror: {outcome.stdout.strip()}"] += 1
