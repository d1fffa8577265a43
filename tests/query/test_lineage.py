"""Lineage, statements about users' kinds, and receipts that show what was withdrawn upstream."""

import json
import random
import re
import subprocess
import sys
from collections import deque

import msgspec
import pytest

import kistore
from kistore import InputError, RefError
from kistore.manifests.custom import REGISTERED

from ..support.build import ROOT
from ..support.league import follow


class Dataset(msgspec.Struct):
    number: int
    parts: list[str] = []


class Model(msgspec.Struct):
    trained_on: dict[str, str]


@pytest.fixture(autouse=True)
def _kinds(_own_home):
    kistore.register(Dataset, "example.org/v1")
    kistore.register(Model, "example.org/v1")


def named_by_each(store):
    """The naive model: a manifest rests on every digest in its own text or its labels' values."""
    named = {}
    for entry in store.log():
        if entry.type == "manifest":
            labels = json.loads(store.cat(entry.about))["metadata"].get("labels", {})
            text = store.cat(entry.subject).decode() + " ".join(labels.values())
            named[entry.subject] = set(re.findall("sha256:[0-9a-f]{64}", text))
    return named


def walk(start, neighbours):
    depths, waiting = {start: 0}, deque([start])
    while waiting:
        current = waiting.popleft()
        for each in neighbours(current) - depths.keys():
            depths[each] = depths[current] + 1
            waiting.append(each)
    del depths[start]
    return depths


@pytest.mark.parametrize("seed", range(3))
def test_both_directions_equal_a_naive_walk_also_without_the_kinds(store, seed):
    chance = random.Random(seed)
    known = [each.digest for each in store.artifact_add(b"a", b"b")] + ["sha256:" + "0" * 64]
    runs = []
    for number in range(30):
        one, other = chance.choice(known), chance.choice(known)
        if number % 3 == 0:
            known.append(store.put(Dataset(number, chance.sample(known, chance.randrange(3)))))
        elif number % 3 == 1:
            known.append(store.put(Model({"a": one}), labels={f"base{number}": other}))
        else:
            fields = {
                "parameters": {"data": chance.choice([one, [one, other]])},
                "config": {"model": chance.choice([other, {"parts": [other]}])},
                "labels": {"uses": chance.choice(known)},
                "sources": {"k.py": chance.choice("ab")},
                "artifacts": {"binary": chance.choice([b"a", b"c"])},
                "derived_from": chance.sample(runs, min(len(runs), 2)),
            }
            chosen = dict(chance.sample(sorted(fields.items()), 3))
            runs.append(store.record("op", chance.choice("xy"), samples=[1, 2], unit="s", **chosen))
            known.append(runs[-1].digest)
    store.publish("mirror")
    REGISTERED.clear()
    named = named_by_each(store)
    for each in (store, kistore.clone("mirror", "copy", keys=store.key())):
        for start in set(named).union(*named.values()):
            up = walk(start, lambda digest: named.get(digest, set()))
            down = walk(start, lambda digest: {user for user in named if digest in named[user]})
            assert {row.digest: row.depth for row in each.lineage(start)} == up
            assert {row.digest: row.depth for row in each.lineage(start, "down")} == down
            direct = {row.digest for row in each.lineage(start, "down", depth=1)}
            assert direct == {digest for digest in down if down[digest] == 1}


@pytest.fixture
def evaluated(store):
    data = store.put(Dataset(1), name='pets "&\\')
    model = store.put(Model({"data": data}), name="net")
    return store.record("eval", "k", config={"model": model}, value=1, unit="f1", better="higher")


def test_users_kinds_are_listed_attested_superseded_and_restored(store, cli, evaluated):
    (old,) = store.manifests(Dataset)
    new = store.put(Dataset(2), name="cleaned")
    store.attest("cleaned", type="reproduced", note="same bytes")
    (said,) = store.supersede(old.digest, "cleaned").statements
    assert (said.effect, said.run) == ("withdraws the Dataset", new)
    assert [row.state for row in store.manifests("Dataset")] == ["superseded", "held"]
    assert [each.type for each in store.show("cleaned").statements] == ["attestation"]
    assert "which is superseded" in store.show(evaluated.digest).warnings[0]
    assert "SUPERSEDED by" in cli("lineage", "--kind", "Dataset").stdout
    with pytest.raises(InputError, match="cycle"):
        store.supersede("cleaned", old.digest)
    with pytest.raises(RefError, match="not a run"):
        store.retract(evaluated.implementation_digest, reason="no")
    store.cancel(said.digest)
    assert {row.state for row in store.lineage(evaluated.digest)} == {"held"}
    assert store.verify()


def test_the_command_prints_a_tree_json_and_a_graph(store, cli, evaluated):
    (data,) = store.manifests(Dataset)
    store.retract(data.digest, reason="no consent")
    lines = cli("lineage", data.digest, "--down").stdout.splitlines()
    assert "RETRACTED by" in lines[0]
    assert [line.partition(":")[0] for line in lines[1:]] == [
        "  trained_on.data",
        "    model",
        "      implementation",
    ]
    rows = json.loads(cli("--json", "lineage", data.digest, "--down", "--kind", "Model").stdout)
    assert [row["name"] for row in rows] == ["net"]
    graph = cli("lineage", evaluated.digest, "--dot").stdout
    assert r"pets \"&amp;\\" in graph
    assert f'"{data.digest}" -> "{rows[0]["digest"]}"' in graph
    with pytest.raises(InputError, match="direction"):
        store.lineage("net", "sideways")


def test_a_receipt_shows_what_was_withdrawn_upstream(store, cli, evaluated):
    def verdict(ref):
        return kistore.verify(bytes(store.prove(ref)), keys=store.key())

    assert json.loads(bytes(store.prove("net")))["format"] == "kistore receipt 1"
    assert (verdict(evaluated.digest).withdrawn, verdict("net").withdrawn) == ((), ())
    assert "Model" not in [each.kind for each in verdict(evaluated.digest).contents]
    (data,) = store.manifests(Dataset)
    (said,) = store.retract(data.digest, reason="no consent").statements
    for ref in (evaluated.digest, "net"):
        found = verdict(ref)
        assert [each.digest for each in found.withdrawn] == [data.digest]
        assert found.summary.endswith("it rests on something withdrawn.")
        assert [each.reason for each in found.statements] == ["no consent"]
    assert verdict(data.digest).summary.endswith("shows it as withdrawn.")
    assert "is retracted" in store.prove("net").notices[0]
    older = json.loads(bytes(store.prove("net"))) | {"format": "kistore receipt 1"}
    assert not kistore.verify(json.dumps(older).encode(), keys=store.key()).intact
    store.cancel(said.digest)
    assert verdict("net").summary.endswith("logged this manifest.")


def test_a_maintainers_withdrawal_shows_as_a_dispute_to_who_does_not_know_them(store, evaluated):
    key = kistore.keygen("board")
    store.trust_add(key, "maintainer")
    (data,) = store.manifests(Dataset)
    kistore.Author("board", store=store, log=True).retract(data.digest, reason="no consent")
    found = kistore.verify(bytes(store.prove("net")), keys=store.key())
    assert (found.withdrawn, found.summary.endswith("as disputed.")) == ((), True)


def test_another_holder_cannot_hide_a_withdrawal(store, evaluated):
    (data,) = store.manifests(Dataset)
    store.retract(data.digest, reason="no consent")
    rival, reader = kistore.init("rival"), kistore.init("reader")
    rival.put(Dataset(1))
    follow(reader, store)
    follow(reader, rival)
    assert [row.state for row in reader.lineage("net")] == ["disputed"]
    assert "which is disputed" in reader.show("net").warnings[0]
    verdict = kistore.verify(bytes(reader.prove("net")), keys=store.key())
    assert [each.digest for each in verdict.withdrawn] == [data.digest]


def test_a_followed_log_neither_hides_a_parent_nor_has_its_own_signed_here(store):
    def record(where, **fields):
        return where.record("op", "child", value=1, unit="s", **fields)

    one, other = kistore.init("one"), kistore.init("other")
    parent = other.record("op", "parent", value=1, unit="s")
    record(one)
    child = record(other, derived_from=parent).implementation_digest
    follow(store, one)
    follow(store, other)
    assert child in [row.digest for row in store.lineage(parent.implementation_digest, "down")]
    store.unfollow(one.key().origin)
    record(store)
    store.unfollow(other.key().origin)
    assert store.lineage(child) == []


def test_a_receipt_with_a_config_is_of_format_2(store, evaluated):
    receipt = json.loads(bytes(store.prove(evaluated.digest)))
    assert receipt["format"] == "kistore receipt 2"
    older = json.dumps(receipt | {"format": "kistore receipt 1"}).encode()
    assert not kistore.verify(older, keys=store.key()).intact


@pytest.mark.slow
def test_the_provenance_example_finds_all_that_rests_on_the_dataset():
    printed = subprocess.check_output([sys.executable, ROOT / "examples/provenance.py", "p"])
    lines = printed.decode().splitlines()
    assert lines[0] == "best: by-median, with accuracy 1"
    kinds = [line.split()[0] for line in lines[2:-1]]
    assert kinds == ["Model"] * 2 + ["Candidate"] * 2 + ["BenchmarkRun"] * 2
    assert lines[-1].endswith("rests on something withdrawn.")
