"""The released version, installed from git, against what this one publishes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import kistore

from ..support.build import CONTEXT, KISTORE, run
from ..support.league import answers, follow, member
from ..support.released import as_far_as

pytestmark = pytest.mark.slow


@pytest.fixture
def released():
    folder = os.environ.get("KISTORE_TEST_RELEASED")
    if not folder:
        pytest.skip("KISTORE_TEST_RELEASED does not name a folder with the released version")

    def call(*arguments, code=0):
        command = [*KISTORE, "--json", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": folder}
        done = subprocess.run(command, env=environment, capture_output=True, check=False)
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout)

    where = [sys.executable, "-c", "import kistore; print(kistore.__file__)"]
    found = subprocess.check_output(where, env=os.environ | {"PYTHONPATH": folder}, text=True)
    assert Path(found).is_relative_to(folder)
    return call


@pytest.fixture
def hub():
    hub = member("hub", *CONTEXT, run(1), run(100, (90, 110)), run(105, (95, 115)))
    hub.retract("run-1", reason="a hack")
    follow(hub, member("lab", run(200)))
    return hub


def test_it_clones_a_new_mirror_with_the_same_ranks_and_does_not_audit_its_seals(hub, released):
    hub.seal(rules=1)
    hub.add(run(50))
    hub.publish("mirror", seal=True)
    released("clone", "mirror", "old", "--accept-keys")
    rows = released("--store", "old", "runs")
    assert rows == as_far_as(rows, answers(hub))
    assert [row["rank"] for row in rows] == [1, 2, 2, 3, None]
    seals = released("--store", "old", "seals")
    assert [each["state"] for each in seals] == ["good", "not audited"]
    assert released("--store", "old", "verify")["ok"]
    assert released("--store", "old", "cite", "run-100")["seal"] is None

    # The same copy, once its owner has upgraded.
    copy = kistore.open("old")
    assert [each.state for each in copy.pull(authority=hub.key()).seals] == ["good"]
    assert (answers(copy), copy.verify().warnings) == (answers(hub), ())


def test_it_checks_receipts_and_proofs_of_rules_1_and_asks_for_an_upgrade_otherwise(hub, released):
    Path("new").write_bytes(bytes(hub.prove("run-100", rank=True)))
    hub.seal(rules=1)
    Path("old").write_bytes(bytes(hub.prove("run-100", rank=True)))
    Path("receipt").write_bytes(bytes(hub.prove("run-100")))
    assert released("verify", "old", "--key", hub.key())["ranks"][0]["rank"] == 1
    assert released("verify", "receipt", "--key", hub.key())["ok"]
    assert "upgrade" in released("verify", "new", "--key", hub.key(), code=3)["problems"][0]["hint"]


def test_it_relays_a_chain_that_counts_once_the_store_is_upgraded(hub, released):
    first = hub.key()
    hub.rotate()
    hub.retract("run-100", reason="by the next key")
    hub.publish("mirror")
    released("clone", "mirror", "old", "--accept-keys")
    ranked = [row["value"] for row in released("--store", "old", "runs") if row["rank"]]
    copy = kistore.open("old")
    assert ([row.value for row in copy.runs() if row.rank], copy.verify().ok) == (ranked, True)
    assert (100 in ranked, copy.trust_list().chains) == (True, ())
    released("--store", "old", "publish", "relay")
    assert len(kistore.clone("relay", "new", keys=first).trust_list().chains) == 1
    copy.reindex()
    assert (answers(copy), copy.verify().findings) == (answers(hub), ())


@pytest.mark.parametrize(
    "line",
    [
        "{} authority",
        "unfollowed {}",
        "ties off",
        "reruns apart",
        "cap {}",
        "chained {}",
        "recovery {0} {0}",
    ],
)
def test_it_refuses_each_new_line_of_a_trust_file(hub, released, line):
    Path("receipt").write_bytes(bytes(hub.prove("run-100")))
    Path("policy").write_text(f"{hub.key()} log\n{line.format(hub.key())}\n")
    assert released("verify", "receipt", "--trust", "policy", code=1)["error"]["line"] == 2


RECORDING = """
import json, kistore
store = kistore.open("STORE", create=True)
at = {"observed_at": "2026-01-02T03:04:05Z"}
runs = [
    store.record("a", "k", parameters={"n": 2}, samples=[1, 2, 3, 4, 5, 6, 7], unit="ms", **at),
    store.record("a", "k", sources="x", value=3, unit="GB/s", labels={"a": "b"}, log="l", **at),
    store.record("a", "K 2", samples=[0.5, 0.7], unit="ns", statistic="mean", revision="r", **at),
    store.record("a", "k", value=12, unit="MiB", metric="peak", language="c", **at),
    store.record("a", "k", status="timeout", **at),
]
print(json.dumps([run.digest for run in runs]))
"""


def test_a_call_that_uses_nothing_new_gives_the_released_digests(released):
    def digests(name, **variables):
        command = [sys.executable, "-c", RECORDING.replace("STORE", name)]
        return subprocess.check_output(command, env=os.environ | variables)

    assert digests("old", PYTHONPATH=os.environ["KISTORE_TEST_RELEASED"]) == digests("new")


def test_what_it_could_not_index_is_judged_again_by_the_first_write(released):
    lab = kistore.init("lab")
    run = lab.record("fit", "k", config={"n": 1}, value=1, unit="f1", better="higher")
    lab.publish("mirror", seal=True)
    released("clone", "mirror", "old", "--key", lab.key())
    old = kistore.open("old")
    assert old.verify()
    (row,) = old.rank(run.group, unranked=True)
    assert (row.reasons, row.config, old.best(run.group)) == (("UNKNOWN_DIRECTION",), {}, None)
    assert [each.digest for each in old.lineage(run.implementation_digest, "down")] == [run.digest]
    assert "format 1" in old.seals()[0].reason
    old.reindex()
    assert (old.best(run.group).config, old.verify().ok) == ({"n": 1}, True)
    old.pull()
    assert old.seals()[0].state == "good"
