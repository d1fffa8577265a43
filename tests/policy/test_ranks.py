"""Groups, ranks and evidence, through a real store, against a naive model of spec/rules.md."""

import random

import pytest

import kistore

from ..support import build
from ..support.build import digest, measurement, run, serving_run
from ..support.marks import slow_except

LOWER = ["ns", "us", "ms", "s", "bytes", "kb", "mb", "gb", "kib", "mib", "gib", "cycles", "joules"]
HIGHER = ["flops", "gflops", "tflops", "pflops", "tops", "gbps", "rps", "tps", "tokens_s"]


def model_row(manifest):
    """(group, cost, interval), with no cost for a run that cannot rank."""
    spec, interval = manifest["spec"], None
    if "timing" in spec:
        unit, value = "timing", spec["timing"]["latencyNs"]["mean"]
        interval = spec["timing"]["latencyNs"].get("confidence95")
    elif spec.get("measurements"):
        unit, value = spec["measurements"][0]["unit"], spec["measurements"][0]["value"]
    else:
        unit = value = None
    if interval and (
        "sourceNative" in spec or not value / 2 <= interval[0] <= value <= interval[1]
    ):
        interval = None
    eligible = spec["status"] == "passed" and unit in ("timing", *LOWER, *HIGHER)
    if eligible and unit in ("timing", *LOWER[:4]) and value <= 0:
        eligible = False
    cost = (-value if unit in HIGHER else value) if eligible else None
    return (spec["workloadDigest"], unit), cost, interval


def model_ranks(manifests):
    rows = {digest(each): model_row(each) for each in manifests}
    ranks = dict.fromkeys(rows)
    for group in {row[0] for row in rows.values()}:
        members = {key: row for key, row in rows.items() if row[0] == group and row[1] is not None}
        rank, current = 0, []
        for cost in sorted({row[1] for row in members.values()}):
            block = {key: row[2] for key, row in members.items() if row[1] == cost}
            pairs = [(a, b) for a in block.values() for b in current]
            if not (pairs and all(a and b and a[0] <= b[1] and b[0] <= a[1] for a, b in pairs)):
                rank, current = rank + 1, []
            current += block.values()
            ranks |= dict.fromkeys(block, rank)
    return ranks


def random_run(rng, number):
    fields = {
        "name": f"r{number}",
        "implementationDigest": build.j(number),
        "workloadDigest": digest(build.workload(rng.randrange(6))),
        "status": "passed" if rng.random() < 0.9 else "timeout",
    }
    if rng.random() < 0.1:
        fields["sourceNative"] = {"source": "site"}
    if rng.random() < 0.6:
        value = rng.choice([0, *range(20, 50)])
        interval = max(value - rng.choice([-1, 0, 2, 5, 9, 10, 15]), 0), value + rng.randrange(9)
        return run(value, interval if rng.random() < 0.9 else None, **fields)
    value = rng.choice([-2.5, -1e-300, -0.0, 0, 1e-7, 1, 1.5, 3, 1e22])
    unit = rng.choice(["s", "tflops", "tokens_s", "bytes", "furlongs", rng.choice(LOWER + HIGHER)])
    return run(None, measurements=[measurement(value, unit)] * rng.randrange(3), **fields)


@pytest.mark.parametrize("seed", slow_except(range(25), 0, 1, 2, 3))
def test_ranks_equal_the_model_in_any_order_and_batching(seed, store):
    rng = random.Random(seed)
    runs = [random_run(rng, number) for number in range(150)]
    manifests = runs + [build.workload(n) for n in range(4)]
    store.add(manifests)
    rows = list(store.runs())
    assert {row.digest: row.rank for row in rows} == model_ranks(runs)
    assert all((row.rank is None) == bool(row.reasons) for row in rows)
    for row in rng.sample(rows, 10):
        assert store.show(row.digest).rank == row.rank
        in_group = [each for each in rows if each.group == row.group and each.rank]
        assert store.rank(row.digest, limit=3) == in_group[:3]

    rng.shuffle(manifests)
    other = kistore.init("other")
    other.add(manifests, batch_size=rng.randint(5, 60))
    assert list(other.runs()) == rows
    assert list(other.groups()) == list(store.groups())
    assert other.verify().ok


@pytest.mark.parametrize(
    ("manifest", "reasons"),
    [
        (run(status="compile_error"), ("STATUS_COMPILE_ERROR",)),
        (run(None, status="timeout"), ("STATUS_TIMEOUT", "MISSING_PRIMARY_METRIC")),
        (run(0), ("NON_POSITIVE_VALUE",)),
        (run(None, measurements=[measurement(1, "percent")]), ("UNKNOWN_DIRECTION",)),
        (serving_run("a", "invalid", goodput=1), ("STATUS_INVALID",)),
        (serving_run("a", watts=1), ("UNKNOWN_DIRECTION",)),
        (serving_run("a", ttft_ms=0), ("NON_POSITIVE_VALUE",)),
    ],
)
def test_reasons(store, manifest, reasons):
    store.add(manifest)
    assert store.rank(digest(manifest)) == []
    assert [row.reasons for row in store.rank(digest(manifest), unranked=True)] == [reasons]


@pytest.mark.parametrize(
    ("statistic", "latency", "value"),
    [
        ("mean", {"mean": 1, "median": 2}, 1),
        ("p95", {"mean": 1, "median": 2, "p95": 3}, 2),
        ("mean", {"median": 2}, 2),
        ("median", {"mean": 1}, 1),
    ],
)
def test_primary_value(store, statistic, latency, value):
    store.add(run(timing={"primaryStatistic": statistic, "latencyNs": latency}))
    assert [(row.statistic, row.value) for row in store.runs()] == [(statistic, value)]


def test_within_a_rank_evidence_comes_first_then_time_then_digest(store):
    proven = run(observedAt="2020-01-01T00:00Z", evidence=build.LOGS)
    newer = run(observedAt="2026-03-04T05:06:00.5Z")
    same_time = [run(observedAt=f"2026-03-04T05:06{end}") for end in ("Z", ":00Z", ":00.000Z")]
    store.add(build.CONTEXT, same_time, newer, proven)
    expected = [digest(proven), digest(newer), *sorted(map(digest, same_time))]
    assert [row.digest for row in store.rank(digest(newer))] == expected


def test_reproducible_needs_source_raw_evidence_and_all_four_references(store):
    closed = build.implementation("closed")
    hosted = build.implementation("hosted", projectRevision={"repository": "https://example.org"})
    raw = {"rawSamples": build.LOGS["logs"]}
    levels = [
        (run(1, evidence=build.LOGS), "reproducible"),
        (run(2, evidence=raw, implementationDigest=digest(hosted)), "reproducible"),
        (
            run(3, timing={"primaryStatistic": "mean", "latencyNs": {"mean": 3}, **raw}),
            "reproducible",
        ),
        (run(4, evidence={}), "reported"),
        (run(5, evidence=build.LOGS, implementationDigest=digest(closed)), "reported"),
        (run(6, evidence=build.LOGS, protocolDigest=digest(build.OPERATION)), "reported"),
    ]
    store.add([each for each, _ in levels], closed, hosted, build.CONTEXT[:-1])
    assert {row.evidence for row in store.runs()} == {"reported"}
    store.add(build.ENVIRONMENT)
    assert [store.show(digest(each)).evidence for each, _ in levels] == [to for _, to in levels]


@pytest.mark.parametrize(
    ("metric", "ranks"), [("goodput", [4, 3, 1, 1]), ("ttft_ms", [1, 2, 3, 3])]
)
def test_one_serving_objective_gives_competition_ranks(store, metric, ranks):
    runs = [
        serving_run(f"s{n}", **{metric: value}, watts=n) for n, value in enumerate((1, 2, 5, 5))
    ]
    store.add(runs)
    assert [store.show(digest(each)).rank for each in runs] == ranks


@pytest.mark.parametrize("seed", range(10))
def test_several_serving_objectives_give_the_pareto_frontier(store, seed):
    rng = random.Random(seed)
    points = [[rng.randint(1, 9) for _ in range(2 + seed % 2)] for _ in range(20)]
    runs = [
        serving_run(f"s{n}", ttft_ms=a, goodput=7 - b, **({"itl_ms": c[0]} if c else {}))
        for n, (a, b, *c) in enumerate(points)
    ]
    store.add(runs)
    expected = {
        digest(each): not any(
            other != point and all(map(int.__le__, other, point)) for other in points
        )
        for each, point in zip(runs, points, strict=True)
    }
    rows = store.rank("s0")
    assert {row.digest: row.frontier for row in rows} == expected
    assert [row.frontier for row in rows] == sorted(expected.values(), reverse=True)
    assert {row.rank for row in rows} == {None}


@pytest.mark.parametrize("seed", slow_except(range(10), 0, 1))
def test_each_run_is_shown_with_the_models_rank_where_many_share_a_value(seed, store):
    rng, runs = random.Random(seed), []
    for number in range(120):
        value = rng.randrange(40, 70)
        interval = (value - rng.randrange(4), value + rng.randrange(4))
        fields = {"name": f"r{number}", "implementationDigest": build.j(number)}
        runs.append(run(value, interval if rng.random() < 0.8 else None, **fields))
    store.add(runs)
    store.retract(*map(digest, runs[::3]), reason="a third of them")
    expected = model_ranks([each for number, each in enumerate(runs) if number % 3])
    assert {each: store.show(each).rank for each in expected} == expected
