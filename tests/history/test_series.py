"""Series, the changes in them, and the statistics beneath."""

import itertools
import math
import random
import statistics

import pytest

from benchmarks import history as scoring
from kistore.history.noise import deviation, without_job_speed
from kistore.history.series import Span, list_series
from kistore.history.steps import steps_in, steps_of_suite
from kistore.history.words import sparkline
from kistore.query.snapshot import snapshot

from .project import measure, revisions


def test_job_speeds_are_those_of_a_naive_model():
    rng = random.Random(1)
    for width in (4, 5, 8):
        speeds = [rng.gauss(0, 0.3) for _ in range(20)]
        columns = [[n + s + rng.gauss(0, 0.01) for s in speeds] for n in range(width + 1)]
        for job in range(0, 20, 3):
            columns[job % width][job] = None
        centres = [statistics.median(c for c in column if c is not None) for column in columns]
        adjusted = without_job_speed(columns).columns
        for n, job in itertools.product(range(width + 1), range(20)):
            others = [
                column[job] - centres[m]
                for m, column in enumerate(columns)
                if m != n and column[job] is not None
            ]
            if columns[n][job] is not None:
                expected = columns[n][job] - statistics.median(others)
                assert adjusted[n][job] == pytest.approx(expected)


def test_a_benchmark_that_the_machine_does_not_affect_is_left_alone():
    rng = random.Random(2)
    speeds = [rng.gauss(0, 0.2) for _ in range(30)]
    sleep = [rng.gauss(0, 0.001) for _ in speeds]
    assert without_job_speed([*[speeds] * 4, sleep]).columns[-1] == sleep
    assert without_job_speed([speeds] * 3).columns == [speeds] * 3


def test_the_deviation_is_the_true_one_despite_steps_and_spikes():
    rng = random.Random(3)
    costs = [rng.gauss(n // 500, 0.02) + 5 * (n % 400 == 7) for n in range(3000)]
    assert deviation(costs) == pytest.approx(0.02, rel=0.08)


def test_a_step_is_where_least_squares_puts_it_and_noise_has_none():
    rng = random.Random(4)
    for _ in range(30):
        noise = [rng.gauss(0, 0.03) for _ in range(80)]
        assert steps_in(noise) == []
        at = rng.randrange(10, 70)
        costs = [cost + 0.2 * (n >= at) for n, cost in enumerate(noise)]

        def squares(split, costs=costs):
            sides = costs[:split], costs[split:]
            return sum((cost - sum(side) / len(side)) ** 2 for side in sides for cost in side)

        (step,) = steps_in(costs)
        assert (step.at, step.size) == (
            min(range(1, 80), key=squares),
            pytest.approx(0.2, abs=0.05),
        )


def test_spikes_reversals_gaps_and_the_last_point():
    flat = [0.001 * (n % 3) for n in range(200)]

    def found(change):
        return [step.at for step in steps_in([c + change(n) for n, c in enumerate(flat)])]

    assert found(lambda n: n == 50) == found(lambda n: 0.02 * (n > 50)) == []
    assert found(lambda n: 0.1 * (100 <= n < 106)) == [100, 106]
    assert (found(lambda n: 0.7 * (n == 199)), found(lambda n: 0.1 * (n == 199))) == ([199], [])
    assert [step.at for step in steps_in([0, 0, None, 0, None, 1, 1])] == [5]
    assert steps_in([]) == steps_in([None]) == steps_in([1.0]) == steps_in([1.0] * 99) == []


def test_a_benchmark_that_stands_still_has_no_part_in_a_shared_change():
    rng = random.Random(5)
    speeds = [rng.gauss(0, 0.05) for _ in range(60)]
    columns = [
        [speed + size * (n >= 30) + rng.gauss(0, 0.005) for n, speed in enumerate(speeds)]
        for size in (0.4, 0.4, 0.4, 0.4, 0.4, 0, 1.2)
    ]
    *alike, still, worse = ([(s.at, s.is_shared) for s in each] for each in steps_of_suite(columns))
    assert (alike, still, worse) == ([[(30, True)]] * 5, [], [(30, False)])


def test_a_change_has_its_first_revision_and_its_size(store, cli):
    rng = random.Random(6)
    for n in range(16):
        speed = rng.uniform(0.8, 1.2)
        factors = dict.fromkeys("abcd", 1) | {"e": 1.1 if n >= 9 else 1}
        measure(
            store, f"r{n}", {k: 10 * f * speed * rng.gauss(1, 0.003) for k, f in factors.items()}
        )
    assert [len(series.changes) for series in store.history()] == [0, 0, 0, 0, 1]
    # The benchmarks that a query leaves out still show each job's speed.
    (series,) = cli("history", "op:e", "--json").json
    (change,) = series["changes"]
    assert (series["operation"], change["revision"], change["previous"]) == ("e", "r9", "r8")
    assert change["size"] == pytest.approx(0.1, abs=0.01)
    assert change["after"] / change["before"] == pytest.approx(1 + change["size"])
    assert cli("history", "op:e").stdout.count("% worse") == 2
    assert "no run that matches" in cli("history", "op:z").stderr
    assert [each["operation"] for each in cli("history", "-op:e", "--json").json] == list("abcd")


def test_a_rate_is_worse_when_it_falls_and_its_sparkline_falls_too(store):
    for n, value in enumerate([100] * 4 + [None] + [50] * 4):
        outcome = {"value": value, "unit": "GB/s"} if value else {"status": "timeout"}
        store.record("copy", "k", revision=f"r{n}", **outcome)
    (series,) = store.history()
    assert [(c.revision, c.size, c.before, c.after) for c in series.changes] == [
        ("r5", 0.5, 100, 50)
    ]
    assert (sparkline(series), sparkline(series, 3)[::2]) == ("████×▁▁▁▁", "█▁")


def test_a_new_machine_or_tool_is_marked_and_a_matrix_stays_apart(store, cli):
    for n in range(12):
        machine, value = ("old box", 10) if n < 6 else ("new box", 5)
        measure(store, f"r{n}", {"a": value}, hardware=machine, protocol=str(n // 9))
        measure(store, f"r{n}", {"a": 70}, hardware="tablet", protocol="0")
    moved, tablet = store.history()
    marks = {p.revision: [d.field for d in p.differences] for p in moved.points if p.differences}
    assert marks == {"r6": ["environment.hardware.product"], "r9": ["protocol.harness.version"]}
    assert [(c.revision, c.differences[0].candidate) for c in moved.changes] == [("r6", "new box")]
    assert (len(moved.points), revisions(tablet), tablet.changes) == (12, revisions(moved), ())
    assert moved.id != tablet.id
    assert "hardware.product: old box → new box" in cli("history").stdout
    assert [len(each.points) for each in store.history('gpu:"new box"')] == [6]


def test_a_limit_on_runs_never_cuts_a_revision_short(store):
    for n in range(4):
        measure(store, f"r{n}", {"a": 1, "b": 1, "c": 1})
    with snapshot(store._folder) as view:
        assert list(map(revisions, list_series(view, "", None, Span(runs=8)))) == [["r2", "r3"]] * 3
        assert list_series(view, "", None, Span(runs=2)) == []


def test_configs_are_series_of_their_own(store):
    for revision, block in itertools.product(("r1", "r2"), (16, 32)):
        store.record("job", "k", value=block, unit="ms", revision=revision, config={"block": block})
    assert [each.implementation for each in store.history()] == ["k block=16", "k block=32"]


@pytest.mark.slow
def test_the_scores_on_real_histories(data):
    suites = scoring.read_suites(data / "histories")
    gate = scoring.mean_over(suites, lambda suite: scoring.score_gate(suite, every=7))
    assert (gate["alarms"] <= 0.03, gate["caught"] >= 0.7) == (True, True), gate
    changes = scoring.mean_over(
        suites, lambda suite: scoring.score_changes(suite, scoring.ours, 40)
    )
    assert (changes["reported"] <= 1.3, changes["found"] >= 0.65) == (True, True), changes


@pytest.mark.slow
def test_the_store_gives_what_the_scoring_counts(store):
    """The scoring skips the store, so it must be shown to flag the same."""
    rng = random.Random(7)
    speeds = [rng.gauss(0, 0.1) + 0.6 * (n == 40) for n in range(45)]
    suite = [
        [
            14 + speed + 0.2 * (n > 25 + b) * (b < 2) + rng.expovariate(25)
            for n, speed in enumerate(speeds)
        ]
        for b in range(6)
    ]
    suite = [[math.log(round(math.exp(cost))) for cost in column] for column in suite]
    for n in range(45):
        measure(store, f"r{n}", {str(b): math.exp(c[n]) / 1e6 for b, c in enumerate(suite)})
    flagged = []
    for n in range(30, 45):
        rows = sorted(store.gate(f"r{n}").rows, key=lambda row: row.operation)
        flagged.append([row.regression for row in rows])
        assert flagged[-1] == [row.regression for row in scoring.judged(suite, n)[0]]
    assert 0 < sum(map(sum, flagged)) < 30
    found = [[int(c.revision[1:]) for c in series.changes] for series in store.history()]
    assert found == [scoring.ours(suite, b) for b in range(6)] != [[]] * 6
