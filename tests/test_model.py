"""A whole store, under any sequence of calls, against a small model in memory."""

import copy
import io
import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import kistore

from .support import sealing
from .support.build import digest, file_digest, j, run

OURS, THEIRS = "ours", "theirs"
WHO = st.sampled_from([OURS, THEIRS])
RUNS = st.builds(
    lambda value, width, shape, status: run(
        value,
        (value - width, value + width) if width else None,
        workloadDigest=j(shape),
        status=status,
    ),
    st.integers(100, 106),
    st.integers(0, 2),
    st.integers(0, 1),
    st.sampled_from(["passed", "passed", "passed", "timeout"]),
)


@dataclass
class Log:
    """`retractions` maps a statement's digest to its run. `cancelled` are statements' digests."""

    runs: dict = field(default_factory=dict)
    retractions: dict = field(default_factory=dict)
    cancelled: set = field(default_factory=set)


def ties(one, other):
    ends = [each["timing"]["latencyNs"].get("confidence95") for each in (one, other)]
    return all(ends) and ends[0][0] <= ends[1][1] and ends[1][0] <= ends[0][1]


def value_of(spec):
    return spec["timing"]["latencyNs"]["mean"]


def ranks_of(specs):
    ranks, current, rank = {}, [], 0
    for value in sorted(set(map(value_of, specs.values()))):
        block = {name: spec for name, spec in specs.items() if value_of(spec) == value}
        if not (current and all(ties(a, b) for a in block.values() for b in current)):
            rank, current = rank + 1, []
        current += block.values()
        ranks |= dict.fromkeys(block, rank)
    return ranks


class Machine(RuleBasedStateMachine):
    """Our store, and another whose log it may follow. `pulled` is what it has of that."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir="."))
        self.stores = {who: kistore.init(self.folder / who) for who in (OURS, THEIRS)}
        self.logs, self.pulled = {OURS: Log(), THEIRS: Log()}, None
        self.maintainers, self.artifacts, self.seals = {OURS}, {}, {}

    def teardown(self):
        assert self.store.verify().findings == ()
        shutil.rmtree(self.folder)

    @property
    def store(self):
        return self.stores[OURS]

    def held(self):
        return {OURS: self.logs[OURS]} | ({THEIRS: self.pulled} if self.pulled else {})

    def expected(self):
        logs = self.held()
        runs = {name: spec for log in logs.values() for name, spec in log.runs.items()}

        def is_removed(name):
            authors = {
                who
                for who, log in logs.items()
                for said, subject in log.retractions.items()
                if subject == name
                and not any(said in logs[by].cancelled for by in {who, *self.maintainers} & {*logs})
            }
            holders = {who for who, log in logs.items() if name in log.runs}
            return bool(authors & self.maintainers) or authors >= holders

        groups = {}
        for name, spec in runs.items():
            if spec["status"] == "passed" and not is_removed(name):
                groups.setdefault(spec["workloadDigest"], {})[name] = spec
        ranks = {name: rank for specs in groups.values() for name, rank in ranks_of(specs).items()}
        return dict.fromkeys(runs) | ranks

    @invariant()
    def answers_are_the_models(self):
        assert {row.digest: row.rank for row in self.store.runs()} == self.expected()
        assert {each.digest: each.state for each in self.store.artifact_list()} == {
            name: "held" if data else "redacted" for name, data in self.artifacts.items()
        }

    @rule(who=WHO, runs=st.lists(RUNS, min_size=1, max_size=4), batch=st.integers(1, 4))
    def add(self, who, runs, batch):
        self.stores[who].add(runs, batch_size=batch)
        self.logs[who].runs |= {digest(each): each["spec"] for each in runs}

    @rule(one=RUNS)
    def add_with_a_bad_manifest(self, one):
        before = self.store.checkpoint()
        with pytest.raises(kistore.InputError):
            self.store.add(one, one | {"spec": {}})
        assert self.store.checkpoint() == before

    @rule(who=WHO, data=st.data())
    def retract(self, who, data):
        if names := sorted(self.expected() if who == OURS else self.logs[who].runs):
            name = data.draw(st.sampled_from(names))
            for said in self.stores[who].retract(name, reason="hack").statements:
                self.logs[who].retractions[said.digest] = name

    @rule(who=WHO, number=st.integers(0, 20))
    def cancel(self, who, number):
        logs = self.held().values() if who == OURS else [self.logs[who]]
        if names := [said for log in logs for said in log.retractions]:
            for said in self.stores[who].cancel(names[number % len(names)]).statements:
                self.logs[who].cancelled.add(said.subject)

    @rule()
    def toggle_their_role(self):
        change = self.store.trust_remove if THEIRS in self.maintainers else self.store.trust_add
        change(self.stores[THEIRS].key(), "maintainer")
        self.maintainers ^= {THEIRS}

    @rule(seal=st.booleans())
    def pull(self, seal):
        self.stores[THEIRS].publish(self.folder / "mirror", seal=seal)
        self.store.pull(self.folder / "mirror", keys=self.stores[THEIRS].key())
        self.pulled = copy.deepcopy(self.logs[THEIRS])

    @precondition(lambda self: self.pulled)
    @rule()
    def unfollow(self):
        self.store.unfollow(self.stores[THEIRS].key().origin)
        self.pulled, self.seals = None, {}

    @rule(data=st.sampled_from([b"one", b"two", b"three"]), redact=st.booleans())
    def attach(self, data, redact):
        if self.artifacts.setdefault(name := file_digest(data), data):
            self.store.artifact_add(data)
            self.store.artifact_get(name, read := io.BytesIO())
            assert read.getvalue() == data
            if redact:
                self.store.redact(name, reason="secret")
                self.artifacts[name] = None

    @rule()
    def seal(self):
        seal = self.store.seal().seal
        assert seal.root == sealing.sealed_root(self.store)
        self.seals[seal.digest] = {name: rank for name, rank in self.expected().items() if rank}

    @precondition(lambda self: self.seals)
    @rule(number=st.integers(0, 20))
    def prove_as_of_a_seal(self, number):
        seal, ranks = list(self.seals.items())[number % len(self.seals)]
        if ranks:
            proof = bytes(self.store.prove(*ranks, seal=seal))
            proved = kistore.verify(proof, keys=self.store.key()).ranks
            assert {each.digest: each.rank for each in proved} == ranks

    @rule()
    def reindex(self):
        assert self.store.reindex().runs == len(self.expected())

    @rule()
    def go_on_from_a_backup(self):
        self.store.backup(path := self.folder / os.urandom(4).hex())
        self.stores[OURS] = kistore.open(path)


def test_a_few_sequences():
    run_state_machine_as_test(Machine, settings=settings(TestStore.settings, max_examples=5))


TestStore = pytest.mark.slow(Machine.TestCase)
TestStore.settings = settings(
    settings.get_profile("seeded"),
    max_examples=int(os.environ.get("KISTORE_TEST_SEQUENCES", 30)),
    stateful_step_count=40,
)
