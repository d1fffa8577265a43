"""`kill -9` at random moments, again and again on one store."""

import base64
import itertools
import json
import random
import signal
import time
from contextlib import nullcontext
from pathlib import Path

import pytest
import rfc8785
from pymerkle import InmemoryTree

import kistore
from kistore import limits

from ..support import build
from ..support.amounts import amount
from ..support.build import digest, run
from ..support.children import Child
from ..support.marks import slow_except
from ..support.scene import RECORDED
from ..support.witnesses import ScriptedWitness, policy_file

_KILLS_PER_STORE = amount(quick=10, long=25)


def acknowledge(store, *digests):
    """One write, so that a kill leaves a whole line or none."""
    checkpoint = store.checkpoint()
    print(json.dumps([checkpoint.size, checkpoint.root, digests]), flush=True)


def add(store, values):
    runs = list(map(run, values))
    store.add(
        runs, batch_size=4, progress=lambda p: acknowledge(store, *map(digest, runs[: p.stored]))
    )


def record(store, values):
    for value in values[:2]:
        recorded = store.record("sort", f"c{value}", sources={"a.c": f"{value}"}, **RECORDED)
        acknowledge(store, recorded.digest, build.file_digest(b"%d" % values[0]))


def pull(store, values):
    store.pull("upstream")
    acknowledge(store, *map(digest, map(run, values)))


def publish(store, _):
    store.publish("mirror")
    acknowledge(store)


def seal(store, _):
    store.seal()
    acknowledge(store, store.seals()[-1].digest)


OPERATIONS = [add, record, pull, publish, seal]


class World:
    def __init__(self, witness):
        self.witness = witness
        self.other = kistore.init("other")
        self.other.add(build.CONTEXT)
        self.other.publish("upstream")
        with kistore.init("store") as store:
            # The log soon outgrows its first tile.
            store.add(build.CONTEXT, map(run, range(1, 200)))
            store.pull("upstream", keys=self.other.key())
            if witness:
                store.trust_witnesses(policy_file(witness))
            store.publish("mirror")
            self.key, self.log = store.key(), Path("mirror", build.log_folder(store))
        self.follower = kistore.clone("mirror", "follower", keys=[self.key, self.other.key()])
        self.values = itertools.count(1000)
        self.released, self.acknowledged = set(), set()
        self.tree = InmemoryTree(algorithm="sha256")

    def prepare(self, operation):
        """Gives the operation something to do."""
        values = list(itertools.islice(self.values, 12))
        if operation is pull:
            self.other.add(map(run, values))
            self.other.artifact_add(b"%d" % values[0])
            self.other.publish("upstream")
        elif operation in (publish, seal):
            with kistore.open("store") as store:
                store.add(map(run, values))
                store.artifact_add(b"%d" % values[0])
        return values

    def check(self, operation, outcome):
        assert (outcome.code in (0, -signal.SIGKILL), outcome.stderr) == (True, "")
        said = list(map(json.loads, outcome.stdout.splitlines()))
        for size, root, digests in said:
            self.released.add((size, root))
            self.acknowledged.update(digests)
        _, size, root = (self.log / "checkpoint").read_text().splitlines()[:3]
        self.released.add((int(size), root))
        if self.witness:
            cosigned_size, cosigned_root = self.witness.heads[self.key.origin]
            self.released.add((cosigned_size, base64.b64encode(cosigned_root).decode()))
            assert cosigned_size >= int(size), "published before it was cosigned"
        if operation is publish:
            self.follower.pull()
            assert self.follower.checkpoint(origin=self.key.origin).size == int(size)
            assert not said or said[0][0] == int(size)
        with kistore.open("store") as store:
            result = store.verify()
            assert (result.findings, [w for w in result.warnings if "copy" in w]) == ((), [])
            held = {each.digest for each in store.artifact_list() if each.state == "held"}
            assert [each for each in self.acknowledged - held if each not in store] == []
            self.released.add((store.checkpoint().size, store.checkpoint().root))
            self._follow(store)

    def _follow(self, store):
        """By `pymerkle`: every checkpoint that anyone saw is a prefix of one history."""
        for entry in store.log(start=self.tree.get_size()):
            fields = {key: getattr(entry, key) for key in ("about", "at", "subject", "type")}
            self.tree.append_entry(rfc8785.dumps(fields))
        for size, root in self.released:
            assert base64.b64encode(self.tree.get_root(size)).decode() == root


@pytest.fixture
def witness(seed):
    """Every third store has one."""
    with ScriptedWitness("w") if seed % 3 == 0 else nullcontext() as witness:
        yield witness


@pytest.mark.parametrize("seed", slow_except(range(amount(quick=2, long=40)), 1))
def test_kills(seed, witness, tally, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_MANIFESTS", 4)
    rng, world, seconds = random.Random(seed), World(witness), dict.fromkeys(OPERATIONS, 0.03)
    # With a second process in the store, LMDB must recover its mutex from the dead writer.
    bystander = kistore.open("store")
    if seed % 2:
        bystander.key()
    for operation in itertools.islice(itertools.cycle(OPERATIONS), _KILLS_PER_STORE):
        while True:
            values = world.prepare(operation)
            child = Child(lambda: operation(kistore.open("store"), values)).start()  # noqa: B023
            time.sleep(rng.random() * seconds[operation])
            child.kill()
            world.check(operation, outcome := child.wait())
            # The span follows the machine's speed, so that about one in five finishes.
            seconds[operation] *= 1.1 if outcome.code else 0.7
            if outcome.code:
                tally[f"kills of {operation.__name__}"] += 1
                break
    store = kistore.open("store")
    store.pull()
    store.add(run(999))
    store.publish("mirror")
    # A log may have been relayed before its artifacts had arrived.
    world.follower.pull(artifacts=True)
    ranks = [[(row.digest, row.rank) for row in each.runs()] for each in (store, world.follower)]
    assert ranks[0] == ranks[1]
    assert world.follower.verify().artifacts == store.verify().artifacts
