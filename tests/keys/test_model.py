"""Rotations, caps and pulls in any order, against a small model in memory."""

import os
import shutil
import tempfile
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

from ..support import sealing
from ..support.build import digest, run
from ..support.league import answers

PARTIES = ("ada", "bob")
WHO, VALUE, ANY = st.sampled_from(PARTIES), st.integers(1, 4), st.integers(0, 30)
HUB = ("hub", 0)


class Machine(RuleBasedStateMachine):
    """A hub that follows two parties.

    A key is a party and a number. `logs` has each key's entries, and `held` how many the hub has.
    """

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir="."))
        self.stores = {
            who: kistore.init(self.folder / who, origin=who, key_dir=self.folder / "keys")
            for who in (*PARTIES, "hub")
        }
        self.keys = {(who, 0): store.key() for who, store in self.stores.items()}
        self.logs = {key: [] for key in self.keys}
        self.held, self.caps, self.maintainers, self.mirrors = {}, {}, set(), []
        for who in PARTIES:
            self.publish(who)
            self.pull(len(self.mirrors) - 1)

    def teardown(self):
        assert self.hub.verify().findings == ()
        shutil.rmtree(self.folder)

    @property
    def hub(self):
        return self.stores["hub"]

    def newest(self, who):
        return max(key for key in self.keys if key[0] == who)

    def sizes(self):
        return self.held | {HUB: len(self.logs[HUB])}

    def within_cap(self, key):
        size = self.sizes().get(key, 0)
        return min(size, self.caps[key].get(key, 0)) if key in self.caps else size

    def is_retired(self, key):
        return ("succession",) in self.logs[key][: self.within_cap(key)]

    def chain(self, who):
        keys = [(who, 0)]
        while self.is_retired(keys[-1]) and (later := (who, len(keys))) and self.within_cap(later):
            keys.append(later)
        return keys

    def expected(self):
        """The values of the runs that rank."""
        party = {key: who for who in self.stores for key in self.chain(who)}
        entries = [
            (key, index, entry)
            for key in party
            for index, entry in enumerate(self.logs[key][: self.within_cap(key)])
        ]

        def counts(author, key, index):
            if author in party and self.is_retired(author) and key != author:
                return False
            return author in party and (
                author not in self.caps or index < self.caps[author].get(key, 0)
            )

        ranked = set()
        for value in {entry[1] for *_, entry in entries if entry[0] == "run"}:
            holders = {party[key] for key, _, entry in entries if entry == ("run", value)}
            authors = {
                party[entry[2]]
                for key, index, entry in entries
                if entry[:2] == ("retraction", value) and counts(entry[2], key, index)
            }
            if not (authors & self.maintainers or authors >= holders):
                ranked.add(value)
        return sorted(ranked)

    @invariant()
    def ranks_are_the_models(self):
        assert sorted(row.value for row in self.hub.runs() if row.rank) == self.expected()

    @rule(who=WHO, value=VALUE)
    def add(self, who, value):
        before = self.stores[who].checkpoint().size
        self.stores[who].add(run(value))
        self.logs[self.newest(who)] += [("run", value)] * (
            self.stores[who].checkpoint().size - before
        )

    @rule(carrier=st.sampled_from([*PARTIES, "hub"]), number=ANY, value=VALUE)
    def retract_with_any_key_in_any_log(self, carrier, number, value):
        authors = sorted(key for key in self.keys if key != HUB)
        author, store = authors[number % len(authors)], self.stores[carrier]
        if any(row.value == value for row in store.runs()):
            signer = kistore.Author(self.keys[author], key_dir=self.folder / "keys")
            store.add(bytes(signer.retract(digest(run(value)), reason="a hack")))
            self.logs[self.newest(carrier)].append(("retraction", value, author))

    @rule(who=WHO)
    def rotate(self, who):
        old = self.newest(who)
        result = self.stores[who].rotate()
        self.logs[old] += [
            entry
            for key, log in self.logs.items()
            for entry in log
            if key[0] == who and key != old and entry[0] == "retraction" and entry[2] == old
        ]
        self.logs[old].append(("succession",))
        assert result.size == len(self.logs[old]) - 1
        self.keys[who, old[1] + 1], self.logs[who, old[1] + 1] = result.key, [("predecessor",)]

    @rule(who=WHO)
    def publish(self, who):
        self.stores[who].publish(path := self.folder / f"mirror-{len(self.mirrors)}")
        self.mirrors.append(
            (who, path, {k: len(log) for k, log in self.logs.items() if k[0] == who})
        )

    @rule(number=ANY)
    def pull(self, number):
        who, path, sizes = self.mirrors[number % len(self.mirrors)]
        self.hub.pull(path, keys=self.keys[who, 0])
        held = {log.key: log.size for log in self.hub.logs()}
        for key, size in sizes.items():
            # A log is fetched once the chain leads to it, and may be for as long as it is held.
            if key[1] == 0 or (
                (who, key[1] - 1) in self.chain(who) and self.is_retired((who, key[1] - 1))
            ):
                self.held[key] = max(size, self.held.get(key, 0))
            elif key in self.held:
                assert held[self.keys[key].key] in (self.held[key], max(size, self.held[key]))
                self.held[key] = held[self.keys[key].key]

    @rule(who=WHO)
    def hand_in(self, who):
        self.publish(who)
        self.pull(len(self.mirrors) - 1)

    @rule(who=WHO, number=ANY, narrowed=st.none() | ANY)
    def cap(self, who, number, narrowed):
        chain, frontier = self.chain(who), self.sizes()
        capped = chain[number % len(chain) :]
        if narrowed is not None:
            narrowed = frontier[capped[0]] = narrowed % (frontier[capped[0]] + 1)
        self.hub.trust_cap(self.keys[capped[0]], size=narrowed)
        for key in capped:
            earlier = self.caps.get(key, frontier)
            self.caps[key] = {log: min(size, earlier.get(log, 0)) for log, size in frontier.items()}

    @precondition(lambda self: self.caps)
    @rule(number=ANY)
    def lift(self, number):
        key = sorted(self.caps)[number % len(self.caps)]
        self.hub.trust_cap(self.keys[key], lift=True)
        self.caps = {k: cap for k, cap in self.caps.items() if k[0] != key[0] or k < key}

    @rule(who=WHO)
    def toggle_the_role(self, who):
        change = self.hub.trust_remove if who in self.maintainers else self.hub.trust_add
        change(self.keys[who, 0], "maintainer")
        self.maintainers ^= {who}

    @rule(clones=st.booleans())
    def seal(self, clones):
        sealed = self.hub.seal()
        assert sealed.seal.root == sealing.sealed_root(self.hub)
        self.logs[HUB] += [("policy",), ("seal",)] * sealed.appended
        if clones:
            self.hub.publish(self.folder / "www")
            path = self.folder / os.urandom(4).hex()
            clone = kistore.clone(self.folder / "www", path, authority=self.hub.key())
            assert answers(clone) == answers(self.hub)
            assert next(e.state for e in clone.seals() if e.digest == sealed.seal.digest) == "good"


def test_a_few_sequences():
    run_state_machine_as_test(Machine, settings=settings(TestKeys.settings, max_examples=4))


TestKeys = pytest.mark.slow(Machine.TestCase)
TestKeys.settings = settings(
    settings.get_profile("seeded"),
    max_examples=int(os.environ.get("KISTORE_TEST_SEQUENCES", 30)),
    stateful_step_count=50,
)
