"""Comparing runs and implementations; records; serving."""

import json
import math
import random

import pytest

from kistore import InputError

from ..support import build
from ..support.build import digest, measurement, run, serving_run


def by(name, mean, interval=None, n=64, **fields):
    """The manifests for one run of a named implementation on one shape."""
    kernel, shape = build.implementation(name), build.workload(n)
    fields = {"implementationDigest": digest(kernel), "workloadDigest": digest(shape)} | fields
    return [kernel, shape, run(mean, interval, f"{name}-{n}-{mean}".lower(), **fields)]


def tight(name, mean, n=64, **fields):
    return by(name, mean, (mean - 1, mean + 1), n, **fields)


@pytest.fixture
def store(store):
    store.add(build.CONTEXT)
    return store


def test_resubmitting_for_luck_wins_nothing(store, cli):
    store.add(*(by("lucky", mean) for mean in (90, 110, 112, 114, 120)), by("steady", 100))
    store.add(by("lucky", 1, status="timeout"), by("lucky", 2))
    store.retract("lucky-64-2", reason="hack")
    assert store.rank("steady-64-100")[0].implementation == "lucky"
    steady, lucky = store.rank_implementations("scale")
    assert (steady.rank, lucky.rank, lucky.value, lucky.runs, lucky.failed) == (1, 2, 112, 5, 1)
    assert lucky.spread == pytest.approx(30 / 112)
    assert "26.8%" in cli("rank", "scale", "--by", "implementation").stdout


def test_all_shapes_is_a_geometric_mean_that_failures_and_gaps_cannot_win(store, cli):
    times = {"base": (100, 1000), "good": (50, 125), "skips": (1,), "fails": (1, 1)}
    store.add(by(k, t, n=n) for k, ts in times.items() for t, n in zip(ts, (8, 16), strict=False))
    store.add(by("fails", None, n=16, status="incorrect_numerical"), by("good", 5, n=32))
    store.add(by("good", 1, n=8, environmentDigest=build.j("elsewhere")))
    for query in ("scale", "base-8-100"):
        (table,) = store.rank_all_shapes(query, baseline="base")
        assert [(row.implementation, row.rank) for row in table.implementations] == [
            ("good", 1),
            ("base", 2),
            ("fails", None),
            ("skips", None),
        ]
        assert (table.shapes, table.without_baseline) == (2, 1)
        assert table.implementations[0].speedup == pytest.approx(math.sqrt(2 * 8))
    assert "has 1 of 2" in cli("rank", "scale", "--all-shapes", "--baseline", "base").stdout
    assert "good" in cli("rank", "scale", "--all-shapes", "--baseline", "x", code=1).stderr


def test_no_command_names_a_winner_inside_overlapping_intervals(store):
    rng = random.Random(5)
    for n in range(1, 41):
        a, b = rng.sample(range(100, 120), 2)
        wide = rng.randint(0, 8)
        ends = [(mean - wide, mean + wide) for mean in (a, b)]
        store.add(by(f"a{n}", a, ends[0], n), by(f"b{n}", b, ends[1], n))
        overlap = abs(a - b) <= 2 * wide
        (pair,) = store.compare(f"a{n}", f"b{n}", fail_if_slower=0).pairs
        assert pair.verdict == ("within noise" if overlap else "faster" if b < a else "slower")
        assert pair.regression == (pair.verdict == "slower")
        (overall,) = store.rank_all_shapes(f"n={n}", baseline=f"a{n}")
        for rows in (
            store.rank(f"n={n}"),
            store.rank_implementations(f"n={n}"),
            overall.implementations,
        ):
            assert [row.rank for row in rows] == [1, 1 if overlap else 2]
        (record,), (group,) = store.records(f"n={n}"), store.groups(f"n={n}")
        assert (record.shared, group.leaders) == (overlap, 1 + overlap)


def test_runs_against_a_baseline_or_the_leader(store, cli):
    store.add(tight("a", 100), tight("b", 200), by("c", 50), by("d", None, status="timeout"))
    result = store.compare("a-64-100", "b-64-200", "c-64-50", "d-64-none")
    assert [(pair.verdict, pair.speedup) for pair in result.pairs] == [
        ("slower", 0.5),
        ("too few samples to tell", 2),
        ("failed", None),
    ]
    assert [store.compare(ref).pairs[0].baseline.name for ref in ("b-64-200", "c-64-50")] == [
        "c",
        "a",
    ]
    assert "+100.0%" in cli("compare", "a-64-100", "b-64-200").stdout
    cli("compare", *["a-64-100"] * 9, code=1)


def test_in_a_tie_the_leader_is_the_run_with_the_best_value(store):
    newer = by("b", 102, (100, 104), observedAt="2026-09-09T00:00:00Z")
    store.add(tight("a", 100), newer, tight("c", 200))
    (group,), dossier = store.groups(), store.show("b-64-102")
    assert (group.leader_name, group.best, group.leaders, dossier.leader) == (
        "a",
        100,
        2,
        group.leader,
    )
    assert store.compare("c-64-200").pairs[0].change == store.show("c-64-200").gap == 1
    store.retract("c-64-200", reason="hack")
    assert store.compare("c-64-200").pairs[0].verdict == "withdrawn"


def test_where_higher_is_better_with_an_interval(store):
    def rate(value, spread):
        ends = {"mean": value, "ci95_low": value - spread, "ci95_high": value + spread}
        rows = [measurement(v, "tflops", statistic=s) for s, v in ends.items()]
        return run(None, name=f"rate-{value}", measurements=rows)

    store.add(rate(100, 1), rate(200, 5), rate(208, 5))
    assert {row.value: row.rank for row in store.rank("rate-100")} == {208: 1, 200: 1, 100: 2}
    verdicts = [pair.verdict for pair in store.compare("rate-200", "rate-100", "rate-208").pairs]
    assert verdicts == ["slower", "within noise"]


def test_across_groups_there_is_no_winner_unless_asked_for(store, cli):
    def box(**changes):
        return build.ENVIRONMENT | {"spec": build.ENVIRONMENT["spec"] | changes}

    newer = box(software={"driver": "580"})
    other = box(hardware={"vendor": "acme", "product": "G2", "architecture": "g1"})
    store.add(newer, other, tight("a", 100), tight("b", 50, environmentDigest=digest(newer)))
    store.add(tight("c", 10, environmentDigest=digest(other)))
    for refs in (("a-64-100", "b-64-50"), ("a", "b")):
        (pair,) = cli("compare", *refs, "--json", code=6).json["pairs"]
        assert (pair["verdict"], pair["speedup"]) == ("not comparable", None)
        assert pair["differences"] == [
            {"field": "environment.software.driver", "baseline": None, "candidate": "580"}
        ]
        shown = cli("compare", *refs, "--allow-different", "software").stdout
        assert ["LOOSER" in shown, "faster" in shown] == [True, True]
    assert "faster" not in cli("compare", "a", "c", "--allow-different", "software", code=6).stdout


def test_a_gate_for_ci(store, cli):
    def gate(candidate, code, threshold="3%"):
        return cli("compare", "main", candidate, "--fail-if-slower", threshold, code=code).stdout

    store.add(tight("main", 1000, n) for n in (1, 2))
    store.add(tight("same", 1030, 1), tight("same", 900, 2), tight("slow", 1040, 1))
    store.add(tight("slow", 500, 2), tight("short", 1000, 1), tight("broken", 1000, 1))
    store.add(by("broken", None, n=2, status="compile_error"), by("unsure", 2000, n=1))
    store.add(tight("more", 1000, n) for n in (1, 2, 3))
    assert "0 regressions" in gate("same", 0)
    assert "slower: REGRESSION" in gate("slow", 5)
    assert "0 regressions" in gate("revision:slow", 0, "5%")
    assert "failed: REGRESSION" in gate("broken", 5)
    assert "slower by its value alone: REGRESSION" in gate("unsure", 5)
    assert "not run" in gate("short", 6)
    assert "no baseline" in gate("more", 6)
    cli("compare", "main", "more")
    cli("compare", "absent", "same", "--fail-if-slower", "3%", code=6)
    cli("compare", "main", "same", "--fail-if-slower", "0.03", code=2)


def timed(store, name, value, **fields):
    samples = [value * (1 + step / 1000) for step in range(6)]
    return store.record("job", name, **{"samples": samples, "unit": "us"} | fields)


def test_a_gate_takes_the_latest_revision_and_no_run_for_both_sides(store, cli):
    timed(store, "k", 100, revision="main")
    for source, value in enumerate((100, 100, 200)):
        timed(store, "k", value, revision="pr", sources=f"version {source}")
    for candidate in ("revision:pr", "impl:k"):
        shown = cli("compare", "revision:main", candidate, "--fail-if-slower", "3%", code=5).stdout
        assert ("+100.0%" in shown, "2 runs of earlier revisions" in shown) == (True, True)
    cli("compare", "revision:main", "revision:main", "--fail-if-slower", "3%", code=6)


GATE = ("compare", "revision:main", "revision:pr", "--fail-if-slower", "5%")


def push(store, revision, seconds, day):
    times = [seconds * (1 + step / 500) for step in range(-3, 4)]
    result = {"command": "app", "mean": seconds, "median": seconds, "times": times}
    file = json.dumps({"results": [result], "day": day}).encode()
    store.add(file, revision=revision, hardware="box", observed_at=f"2026-05-{day:02}T12:00Z")


@pytest.mark.parametrize("way", ["files", "samples", "values"])
@pytest.mark.parametrize(
    ("main", "pr", "code"),
    [((1, 1, 0.5), (0.9,), 5), ((1,), (1, 1, 2), 5), ((1,), (2, 2, 1), 0), ((0.5, 1), (1,), 0)],
)
def test_only_the_latest_push_of_a_branch_counts(store, cli, way, main, pr, code):
    pushes = [("main", value) for value in main] + [("pr", value) for value in pr]
    for day, (revision, value) in enumerate(pushes, 1):
        if way == "files":
            push(store, revision, value, day)
        elif way == "samples":
            timed(store, "k", value, revision=revision)
        else:
            store.record("job", "k", value=value, unit="s", revision=revision)
    (pair,) = cli(*GATE, "--json", code=code).json["pairs"]
    assert pair["change"] == pytest.approx(pr[-1] / main[-1] - 1, abs=0.01)


def test_repeats_of_one_push_or_one_commit_are_still_pooled(store):
    for day, seconds in enumerate((1, 1.001, 1), 1):
        push(store, "main", seconds, day)
    for day, seconds in enumerate((1, 3, 1), 4):
        push(store, "abc1234", seconds, day)
    for value in range(100, 106):
        store.record("job", "k", value=value, unit="ms", revision="v1")
    store.record("job", "k", value=100, unit="ms", revision="v2")
    (pair,) = store.compare("revision:main", "revision:abc1234").pairs
    assert (pair.baseline.measured, pair.candidate.measured) == (3, 3)
    assert store.compare("revision:v1", "revision:v2").pairs[0].baseline.measured == 6


def test_an_old_commit_neither_becomes_the_latest_nor_stands_in_for_it(store, cli):
    def measure(side, commit, task, value):
        fields = {"revision": commit * 40, "labels": {"side": side}, "samples": [value] * 6}
        store.record(task, "k", unit="ms", **fields)

    def gate(code):
        sides = ("label:side=main", "label:side=pr")
        return cli("compare", *sides, "--fail-if-slower", "5%", code=code).stdout

    for step in (("main", "a", "x", 10), ("main", "b", "x", 5), ("main", "a", "x", 10)):
        measure(*step)
    measure("main", "b", "y", 5)
    for step in (("pr", "c", "x", 9), ("pr", "c", "y", 5)):
        measure(*step)
    assert "+80.0%" in gate(5)
    measure("pr", "d", "x", 5)
    assert "not run" in gate(6)


def test_rows_of_one_name_that_lie_far_apart_are_compared_apart(store, cli):
    for revision, small in (("main", 1), ("pr", 4)):
        table = f"name,t (us)\nmap,200\nmap,{small}\n".encode()
        options = {"task": "t", "name_column": "name", "hardware": "box", "observed_at": "unknown"}
        assert "earlier row" in store.add(table, revision=revision, **options).notices[0]
    assert sorted(pair["change"] for pair in cli(*GATE, "--json", code=5).json["pairs"]) == [0, 3]


def test_a_regression_is_not_also_said_to_be_unknown(store, cli):
    timed(store, "k", 100, revision="main")
    timed(store, "k", 0, revision="pr", samples=[50, 60, *[200] * 7])
    shown = cli(*GATE, code=5).stdout
    assert ("REGRESSION" in shown, "to tell" in shown) == (True, False)


def test_no_median_spans_groups(store):
    newer = build.ENVIRONMENT | {"spec": build.ENVIRONMENT["spec"] | {"software": {"driver": "5"}}}
    store.add(newer, tight("a", 100), tight("a", 200, environmentDigest=digest(newer)))
    store.add(tight("b", 140))
    result = store.compare("a", "b", allow_different="software", fail_if_slower=3)
    assert (result.regressions, result.looser, result.pairs[0].baseline.value) == (1, False, 100)


def test_nothing_slips_through_a_gate(store, cli):
    def gate(*refs, code=5):
        return cli("compare", *refs, "--fail-if-slower", "3%", code=code).stdout

    store.add(tight("a", 100), by("wide", 495, (99, 520)), by("broken", None, status="timeout"))
    assert "by its value alone" in gate("a", "wide")
    assert "failed: REGRESSION" in gate("broken-64-none")
    for name, value in (("full", 100), ("most", 97.05), ("none", 0)):
        store.record("copy", name, value=value, unit="GB/s")
    assert ("-100.0%" in gate("full", "none"), "-3.0%" in gate("full", "most", code=0)) == (
        True,
        True,
    )
    store.retract("a-64-100", "wide-64-495", reason="hack")
    gate("a", "wide", code=6)


def test_repeats_that_disagree_decide_nothing(store):
    repeats = {"steady": [100], "noisy": [60, 98, 150], "twice": [85, 105], "lucky": [85, 110, 111]}
    for name, values in repeats.items():
        for value in values:
            timed(store, name, value)
    verdicts = [
        store.compare("impl:steady", f"impl:{n}").pairs[0].verdict for n in ("noisy", "twice")
    ]
    assert verdicts == ["within noise"] * 2
    ranks = {row.implementation: row.rank for row in store.rank_implementations("job")}
    assert ranks == {"twice": 1, "noisy": 1, "steady": 1, "lucky": 2}


def test_times_and_sizes_have_no_common_mean(store):
    for name, time, size in (("old", 1, 4), ("new", 2, 1)):
        store.record("job", name, value=time, unit="ms")
        store.record("job", name, value=size, unit="MB")
    result = store.compare("impl:old", "impl:new")
    assert (len(result.pairs), result.metric, result.speedup) == (2, "latency", 0.5)


def test_a_filter_hides_rows_and_changes_no_rank(store):
    store.add(by("base", 100, n=n) for n in (8, 16))
    store.add(by("fails", 1, n=8), by("fails", 1, n=16), by("skips", 1, n=8))
    store.add(by("fails", None, n=8, status="incorrect_numerical"))
    for query, expected in (("status:passed", [1, None, None]), ("impl:skips", [None])):
        (table,) = store.rank_all_shapes(f"scale {query}", baseline="base")
        assert [row.rank for row in table.implementations] == expected
    assert [row.rank for row in store.rank_implementations("n=16 impl:base")] == [2]


def test_a_serving_time_in_another_unit_cannot_win(store):
    slow = serving_run("slow", ttft_ms=2)
    slow["spec"]["measurements"][0]["unit"] = "s"
    store.add(slow, serving_run("fast", ttft_ms=400))
    rows = store.serving(objective="ttft_ms")
    assert [(row.rank, row.reasons) for row in rows] == [(1, None), (None, ("UNIT_MISMATCH",))]


def test_stored_text_stays_text_in_markdown(store, cli):
    kernel, shape, one = tight("a", 100)
    kernel["metadata"]["title"] = "`|<img src=x> [x](y) @all\n# big"
    store.add(kernel, shape, one, tight("b", 200))
    *_, row = cli("compare", "a", "b", "--markdown").stdout.splitlines()
    assert (row.count("|"), row.count("`")) == (8, 10)
    assert not set("".join(row.split("`")[::2])) & set("<[@#")


def test_the_history_and_what_corrections_did_to_it(store, cli):
    means = (100, 120, 50, 80, 80, 60)
    store.add(
        by(f"k{day}", m, observedAt=f"2026-01-0{day}T00:00Z") for day, m in enumerate(means, 1)
    )
    assert [(r.value, r.margin, r.lead) for r in store.records("k1-64-100")] == [
        (100, None, None),
        (50, 0.5, pytest.approx(1 / 6)),
    ]
    store.retract("k3-64-50", reason="hack")
    history = list(store.records("k1-64-100"))
    assert [(r.implementation, r.cause) for r in history] == [
        ("k1", "new_run"),
        ("k4", "correction"),
        ("k6", "correction"),
    ]
    assert (history[0].voided[0].value, history[0].voided[0].correction.reason) == (50, "hack")
    assert list(store.records()) == history[-1:]
    assert "until its retraction" in cli("records", "scale", "--history").stdout


def test_the_real_record_events(catalog, data):
    with build.zstd.open(data / "kernelindex/catalog.jsonl.zst") as file:
        rows = [json.loads(line) for line in file]
    runs = {r["row"]["id"]: r["row"]["runDigest"] for r in rows if r["table"] == "benchmark_runs"}
    expected = [
        (event["comparisonKey"], runs[event["runId"]], runs.get(event["previousRunId"]))
        for event in (row["row"] for row in rows if row["table"] == "record_events")
    ]
    found = [(r.comparison_key, r.digest, r.previous) for r in catalog.records(history=True)]
    assert (len(found), set(found)) == (2948, set(expected))


@pytest.mark.parametrize("objective", [None, "output_token_throughput_tps.reported"])
def test_the_real_serving_frontier(catalog, data, objective):
    expected = build.read_lines(data / "kernelindex/catalog-serving-ranks.jsonl")
    found = {row.digest: (row.rank, row.frontier) for row in catalog.serving(objective=objective)}
    assert found == {each["digest"]: (each["rank"], each["frontier"]) for each in expected}


def test_an_objective_with_constraints(store, cli):
    bound = {"metric": "tpot_ms", "statistic": "p99", "operator": "<=", "value": 40, "unit": "ms"}
    traffic = build.TRAFFIC | {"spec": build.TRAFFIC["spec"] | {"slo": [bound]}}
    points = {"a": (9, 300), "b": (5, 100), "c": (5, 150), "d": (1, 190)}
    runs = [serving_run(name, goodput=g, ttft_ms=t) for name, (g, t) in points.items()]
    for each in runs:
        each["spec"]["workloadDigest"] = digest(traffic)
    store.add(build.MODEL, traffic, runs)

    def places(*where, objective="goodput"):
        rows = store.serving("tiny", objective=objective, where=where)
        return {row.name: row.reasons[0] if row.reasons else row.rank for row in rows}

    assert {row.name for row in store.serving() if row.frontier} == {"a", "b"}
    assert places() == {"a": 1, "b": 2, "c": 2, "d": 4}
    assert places("ttft_ms.mean<=200") == {"b": 1, "c": 1, "d": 3, "a": "CONSTRAINT_NOT_MET"}
    assert places("tpot_ms<=40") == places()
    for unproved in ("tpot_ms<=39", "tpot_ms<40", "tpot_ms>=1", "ttft_ms<=999"):
        assert set(places(unproved).values()) == {"METRIC_NOT_REPORTED"}
    assert places(objective="ttft_ms")["b"] == 1
    with pytest.raises(InputError, match="did you mean goodput"):
        places(objective="godput")
    assert "frontier" in cli("serving").stdout
