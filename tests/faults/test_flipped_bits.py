"""Bits flipped in the bytes in use, then questions, `seal` and `prove --rank`, with no `verify`."""

import json
import random
import re
import shutil
import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

import kistore
from kistore.query import members
from kistore.results import to_json
from kistore.storage import tiers

from ..support import build, sealing
from ..support.amounts import amount
from ..support.build import digest, run
from ..support.children import in_child
from ..support.damage import flipped
from ..support.pages import bytes_in_use

_FLIPS = amount(quick=30, long=1000)
_SMALL = {"workloadDigest": digest(build.workload(8))}
_LATE = run(3, **_SMALL)
_SEALED_ROOT = re.compile(rb'"root":"([A-Za-z0-9+/=]{44})","rules"')
QUESTIONS = {
    "rank": lambda store: store.rank(digest(run(100)), limit=3),
    "rank of the small group": lambda store: store.rank("run-21", unranked=True),
    "groups": lambda store: list(store.groups()),
    "runs": lambda store: list(store.runs("n=8")),
    "search": lambda store: store.search("scale"),
    "show": lambda store: [store.show(name) for name in ("run-20", "run-22", "run-150")],
    "lineage": lambda store: list(store.lineage(digest(build.workload(8)), "down")),
    "history": lambda store: store.history("n=8"),
    "artifacts": lambda store: list(store.artifact_list()),
}


def fill():
    """Each group's fastest run is removed, and entries follow the last seal."""
    other, store = kistore.init("other"), kistore.init("store")
    other.add(build.CONTEXT, run(100), run(7), run(8))
    other.retract("run-7", reason="wrong")
    other.publish("upstream")
    store.pull("upstream", keys=other.key())
    store.add(build.CONTEXT, build.workload(8), map(run, range(100, 170)))
    store.add(run(n, (n - 2, n + 2), **_SMALL) for n in (20, 21, 22, 30))
    store.artifact_add(build.SOURCE)
    store.retract("run-20", reason="wrong")
    store.seal()
    store.add(run(50), run(9, status="timeout"))
    store.supersede("run-8", "run-50")
    store.cancel(store.retract("run-22", reason="a mistake").statements[0].digest)


def answers():
    found = {}
    for name, question in QUESTIONS.items():
        with suppress(kistore.KistoreError):
            found[name] = to_json(question(kistore.open("store"))).decode()
    return found


def true_root():
    return sealing.sealed_root(kistore.open("store"))


def ask(expected):
    signal.alarm(20)
    found = answers()
    wrong = [name for name, answer in found.items() if answer != expected[name]]
    print("wrong: " + ", ".join(wrong) if wrong else "right" if found == expected else "refused")


def sign(*, after_adding):
    signal.alarm(20)
    store = kistore.open("store")
    with suppress(kistore.KistoreError):
        if after_adding:
            store.add(_LATE)
        store.seal()
        (rank,) = store.prove(digest(run(21, (19, 23), **_SMALL)), rank=True).ranks
        print(rank.rank, rank.runs, rank.removed)


def restore(data=None):
    for name in ("store", "keys"):
        shutil.rmtree(name)
        shutil.copytree(f"saved-{name}", name)
    if data:
        Path("store/data.mdb").write_bytes(data)


@pytest.mark.slow
@pytest.mark.parametrize("aim", ["any byte", "any part"])
def test_no_false_seal_and_hardly_a_wrong_answer(tally, monkeypatch, aim):
    """By byte, nearly all flips hit objects and entries. By part, each table's keys, values and
    page headers get an equal share, so that the few bytes of a retraction's row are hit too.
    """
    # The larger group then has stored tiers.
    for module in (tiers, members):
        monkeypatch.setattr(module, "LARGE_GROUP", 50)
    assert in_child(fill) == (0, "", "")
    for name in ("store", "keys"):
        shutil.copytree(name, f"saved-{name}")
    expected = json.loads(in_child(lambda: print(json.dumps(answers()))).stdout)
    assert expected.keys() == QUESTIONS.keys()
    roots = [in_child(lambda: print(true_root())).stdout.strip()]
    in_child(lambda: kistore.open("store").add(_LATE) and None)
    roots.append(in_child(lambda: print(true_root())).stdout.strip())

    rng, clean = random.Random(aim), Path("saved-store/data.mdb").read_bytes()
    parts, outcomes = {}, Counter()
    for table, part, offsets in bytes_in_use(clean):
        parts.setdefault((table, part), []).extend(offsets)
    weights = [len(each) if aim == "any byte" else 1 for each in parts.values()]
    for number, part in enumerate(rng.choices(list(parts), weights, k=_FLIPS)):
        at, bit, adds = rng.choice(parts[part]), rng.randrange(8), number % 2
        where = f"bit {bit} of byte {at}, in {part}"
        restore(data := flipped(clean, at, 1 << bit))
        if number % 3 == 0:
            shutil.rmtree("store/boards")
        asked = in_child(lambda: ask(expected))
        answer = asked.stdout.strip() or ("crashed" if asked.code < 0 else "raised")
        outcomes[answer.partition(":")[0]] += 1
        tally[f"flips in {aim}, questions: {answer.partition(':')[0]}"] += 1
        if answer.partition(":")[0] in ("wrong", "raised"):
            print(where, answer, asked.stderr[-300:])
        # What is left are the counts and pointers of LMDB's own structure.
        assert not (answer.startswith("wrong") and part[1] == "value" and part[0] != "main"), where

        signed = in_child(lambda adds=adds: sign(after_adding=adds))
        after = Path("store/data.mdb").read_bytes()
        new = {
            root.decode() for root in {*_SEALED_ROOT.findall(after)} - {*_SEALED_ROOT.findall(data)}
        }
        assert new <= {roots[adds]}, f"a false seal: {where}"
        assert signed.stdout in ("", ["1 3 1\n", "2 4 1\n"][adds]), f"a false proof: {where}"
        tally[f"flips in {aim}, seals: {'true' if new else 'none'}"] += 1
        outcomes["proved"] += bool(signed.stdout)
    assert outcomes["proved"] > _FLIPS / 5
    assert outcomes["wrong"] <= max(1, _FLIPS / 100)
