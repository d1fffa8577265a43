"""Stored tiers, runs that are set aside, and the order within a tie, against a naive model."""

import random
from datetime import UTC, datetime, timedelta

import pytest

import kistore
from kistore.query import members
from kistore.storage import tiers
from kistore.storage.table import ChecksummedTable

from ..support import build
from ..support.build import digest, run
from ..support.league import follow, member


def set_large(monkeypatch, size):
    for module in (tiers, members):
        monkeypatch.setattr(module, "LARGE_GROUP", size)


def naive_ranks(runs):
    """spec/rules.md, word for word, over {digest: (value, interval)}."""

    def tie(one, other):
        return one and other and one[0] <= other[1] and other[0] <= one[1]

    ranks, rank, current = {}, 0, []
    for value in sorted({value for value, _ in runs.values()}):
        block = {name: interval for name, (each, interval) in runs.items() if each == value}
        if not (current and all(tie(a, b) for a in block.values() for b in current)):
            rank, current = rank + 1, []
        current += block.values()
        ranks |= dict.fromkeys(block, rank)
    return ranks


@pytest.mark.parametrize(
    ("seed", "values", "width"), [(0, 30, 6), (1, 300, 40), (2, 3000, 60), (3, 8, 20), (4, 99, 99)]
)
def test_ranks_and_order_follow_the_rules_through_any_changes(
    store, monkeypatch, seed, values, width
):
    set_large(monkeypatch, 5)
    monkeypatch.setattr(tiers, "_RUNS_PER_LOOKUP", 4)
    chance, live, gone, times = random.Random(seed), {}, {}, {}
    store.add(build.CONTEXT)
    follower = member("follower")
    for step in range(40):
        if step % 4 == 3:
            chosen = chance.sample(sorted(live), chance.choice([1, 1, 3]))
            for said in store.retract(*chosen, reason=f"noise {step}").statements:
                gone[said.subject] = said.digest, live.pop(said.subject)
        elif step % 8 == 6:
            chosen = chance.sample(sorted(gone), min(len(gone), chance.choice([1, 2])))
            store.cancel(*(gone[name][0] for name in chosen))
            live |= {name: gone.pop(name)[1] for name in chosen}
        else:
            batch = []
            for _ in range(4 if step == 0 else chance.choice([1, 1, 2, 6])):
                value = 1000 + chance.randrange(values)
                ends = value - chance.randrange(width), value + chance.randrange(width)
                interval = ends if chance.random() < 0.95 else None
                fraction = chance.choice(["", ".5", ".500", ".0000001", ".0000002"])
                second = chance.randrange(3)
                at = f"2026-01-01T00:00:0{second}{fraction}Z"
                batch.append(run(value, interval, observedAt=at))
                if digest(batch[-1]) not in gone:
                    live[digest(batch[-1])] = value, interval
                times[digest(batch[-1])] = second + float(f"0{fraction}")
            store.add(batch)
        if step % 5 == 4:
            # A follower gets new runs, retractions and cancellations in one batch.
            store.publish("mirror")
            follower.pull("mirror", keys=store.key())
            assert follower.verify()
        (group,) = store.groups()
        ranks = naive_ranks(live)
        shown = sorted(live, key=lambda name: (ranks[name], -times[name], name))
        by_value = sorted(shown, key=lambda name: live[name][0])
        probe = chance.choice(shown)
        assert store.show(probe).rank == ranks[probe]
        assert (group.ranked, group.leader) == (len(live), by_value[0])
        assert group.leaders == sum(rank == 1 for rank in ranks.values())
        rows = store.rank(group.group, order="value")
        assert [(row.digest, row.rank) for row in rows] == [(n, ranks[n]) for n in by_value]
        top = [row.digest for row in store.rank(group.group, limit=10)]
        assert top == shown[:10]
        late = [(name, ranks[name]) for name in by_value if times[name] >= 2]
        found = [each.match for each in store.groups("since:2026-01-01T00:00:02Z")]
        assert [(row.digest, row.rank) for row in found if row.rank] == late[:1]
    rest = sorted(gone, key=lambda name: (-times[name], name))
    assert [row.digest for row in store.rank(group.group, unranked=True)] == shown + rest
    assert store.verify()


def test_a_run_that_is_set_aside_ranks_wherever_the_policy_upholds_it(monkeypatch):
    set_large(monkeypatch, 3)
    lab = member("lab", *build.CONTEXT, *map(run, (1, 2, 3, 4, 5)))
    hub = member("hub", run(2))
    (first, _) = lab.retract("run-1", "run-2", reason="a hack").statements
    follow(hub, lab)

    def ranked():
        assert hub.verify()
        rows = hub.rank("run-5", order="value")
        assert hub.show("run-5").rank == rows[-1].rank == next(hub.groups()).ranked
        return [row.value for row in rows]

    assert ranked() == [2, 3, 4, 5]
    hub.trust_add(lab.key(), "maintainer")
    assert ranked() == [3, 4, 5]
    hub.trust_remove(lab.key(), "maintainer")
    hub.add(run(1))
    assert ranked() == [1, 2, 3, 4, 5]
    hub.trust_add(lab.key(), "maintainer")
    hub.cancel(first.digest)
    assert ranked() == [1, 3, 4, 5]


def test_a_run_stays_removed_while_its_cancellation_has_no_effect(monkeypatch):
    set_large(monkeypatch, 3)
    lab = member("lab", *build.CONTEXT, *map(run, (1, 2, 3, 4)))
    (retraction,) = lab.retract("run-1", reason="a hack").statements
    friend = member("friend")
    follow(friend, lab)
    friend.trust_add(friend.key(), "maintainer")
    friend.cancel(retraction.digest)
    follow(lab, friend)

    def ranked():
        assert lab.verify()
        rows, (group,) = lab.rank("run-4", unranked=True), lab.groups()
        assert lab.show("run-4").rank == group.ranked == group.leader_repeats.runs
        assert (
            kistore.verify(bytes(lab.prove("run-4", rank=True)), keys=lab.key()).ranks[0].rank
            == group.ranked
        )
        return [(row.value, row.rank) for row in rows]

    assert ranked() == [(2, 1), (3, 2), (4, 3), (1, None)]
    lab.trust_add(friend.key(), "maintainer")
    assert ranked() == [(1, 1), (2, 2), (3, 3), (4, 4)]


@pytest.mark.parametrize("shape", ["tied", "equal", "retracted", "cancelled"])
def test_a_question_reads_no_more_rows_in_a_group_of_many_more_runs(monkeypatch, shape):
    set_large(monkeypatch, 50)
    reads, scan = [], ChecksummedTable.scan
    monkeypatch.setattr(
        ChecksummedTable, "scan", lambda *a, **k: (reads.append(1) or row for row in scan(*a, **k))
    )

    def rows_read(size):
        store = kistore.init(f"store-{size}")
        start = datetime(2026, 1, 1, tzinfo=UTC)
        runs = [
            run(
                5000 if shape == "equal" else 5000 + n,
                (4000, 7000),
                observedAt=f"{start + timedelta(days=n):%Y-%m-%dT%H:%M:%SZ}",
            )
            for n in range(size)
        ]
        store.add(build.CONTEXT, runs)
        if shape == "retracted":
            store.retract(*map(digest, runs[:-3]), reason="a hack")
        elif shape == "cancelled":
            store.cancel(store.retract(digest(runs[0]), reason="a slip").statements[0].digest)
        reads.clear()
        last = digest(runs[-1])
        assert (store.show(last).rank, store.best(last).rank) == (1, 1)
        assert len(store.rank(last, order="value", limit=10, unranked=True)) == 10
        assert next(store.groups()).leaders == (3 if shape == "retracted" else size)
        assert next(store.groups(last)).match.digest == last
        store.add(run(5000, (4500, 6500)))
        return len(reads)

    assert rows_read(600) <= 1.1 * rows_read(60)
