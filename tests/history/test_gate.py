"""The gate's verdicts, and what it prints."""

import json
import random

import pytest

import kistore
from kistore import NotComparableError

from .project import later, measure, results, verdicts

NAMES = "abcdef"


def job(rng, speed=1.0, **factors):
    """One job's results, with 1% of noise in each."""
    base = {name: 10 * (n + 1) * factors.get(name, 1) for n, name in enumerate(NAMES)}
    return {name: value * speed * rng.gauss(1, 0.01) for name, value in base.items()}


def fill(store, rng, count=12, speeds=(0.9, 1.0, 1.1), start=0, **factors):
    for n in range(start, start + count):
        measure(store, f"r{n}", job(rng, speeds[n % len(speeds)], **factors))


def pr(store, values, **options):
    name = f"pr-{later()}"
    measure(store, name, values, branch="pr")
    return store.gate(name, base="main", **options)


def regressed(gate):
    return {row.operation for row in gate.rows if row.regression}


def test_a_slow_machine_is_excused_and_a_fast_one_hides_nothing(store):
    rng = random.Random(1)
    fill(store, rng)
    gate = pr(store, job(rng, 1.12))
    assert (gate.passed, {row.basis for row in gate.rows}) == (True, {"history"})
    assert "put down to the machine" in gate.notices[0]
    gate = pr(store, job(rng, 0.88, c=1.15))
    (row, *_) = gate.rows
    assert (regressed(gate), row.operation, row.points) == ({"c"}, "c", 12)
    assert (row.adjusted, row.change) == pytest.approx((0.15, 0.88 * 1.15 - 1), abs=0.03)
    assert row.value / row.baseline == pytest.approx(1 + row.change)
    assert regressed(store.gate(gate.revision, query="op:c")) == {"c"}
    assert store.gate(gate.revision, query="op:a").passed
    assert not store.gate(gate.revision, query="op:absent").passed


def test_a_commit_that_slows_everything_by_half_is_reported(store, cli):
    rng = random.Random(2)
    fill(store, rng)
    gate = pr(store, job(rng, 1.5))
    assert regressed(gate) == set(NAMES)
    assert "the code or the machine" in gate.notices[0]
    assert regressed(pr(store, job(rng, 1.5, a=1 / 1.5))) == set(NAMES) - {"a"}
    # Nor is a benchmark blamed for standing still while the others gain.
    assert pr(store, job(rng, 0.5, a=2)).passed

    fill(store, rng, 1, (3,), start=12)
    gate = pr(store, job(rng, 3))
    assert (gate.passed, gate.notices[0].endswith("baseline: the whole suite")) == (True, True)
    store.retract(*(run.digest for run in store.runs("revision:r12")), reason="a busy machine")
    fill(store, rng, 6, (1.35, 1.5, 1.65), start=12)
    for series in store.history():
        (change,) = series.changes
        assert (change.revision, change.previous, change.shared) == ("r12", "r11", True)
        assert change.size == pytest.approx(0.5, abs=0.05)
    shown = cli("history").stdout
    assert ("6 benchmarks · the whole suite" in shown, "1 change on main." in shown) == (True, True)


def test_what_is_far_slower_never_passes_however_noisy_the_history(store, cli):
    rng = random.Random(3)
    fill(store, rng, speeds=(0.7, 1.0, 1.7))
    gate = pr(store, job(rng, 1.5))
    assert (gate.passed, gate.regressions) == (False, 0)
    assert "measure it again" in cli("gate", gate.revision, code=6).stdout
    assert verdicts(pr(store, {"a": 20}, query="op:a")) == {"a": "too noisy to tell"}


@pytest.mark.parametrize("count", [2, 12])
def test_the_baseline_is_the_latest_level(store, count):
    for n in range(count):
        measure(store, f"r{n}", {"gain": 1000 + n % 3, "loss": 1000 + n % 3})
    measure(store, "last", {"gain": 500, "loss": 2000})
    gate = pr(store, {"gain": 900, "loss": 2000})
    assert (regressed(gate), gate.rows[0].change) == ({"gain"}, pytest.approx(0.8))
    assert any("too little history" in each for each in gate.notices) == (count == 2)
    assert any("worse at the base itself" in each for each in gate.notices) == (count == 12)


def test_pushes_under_one_name_are_not_pooled(store):
    for value in (1000, 1000, 500):
        measure(store, "main", {"a": value}, branch=None)
    for value in (400, 400, 900):
        measure(store, "pr", {"a": value}, branch=None)
    assert store.gate("pr", base="main").rows[0].change == pytest.approx(0.8)
    with pytest.raises(NotComparableError, match="is the revision to judge"):
        store.gate("pr", base="pr")


def test_rows_that_share_a_name_are_judged_apart(store):
    for revision, small in (("old", 1), ("new", 4)):
        table = f"name,t (us)\nmap,200\nmap,{small}\n".encode()
        options = {"task": "t", "name_column": "name", "hardware": "box", "observed_at": later()}
        store.add(table, revision=revision, **options)
    assert [(r.implementation, r.change) for r in store.gate().rows] == [("map #2", 3), ("map", 0)]


def test_with_little_history_intervals_decide_in_either_direction(store):
    def record(revision, scale, unit, **fields):
        samples = [scale * each for each in (90, 95, 100, 100, 105, 110)]
        store.record(unit, "k", samples=samples, unit=unit, revision=revision, **fields)

    for revision, time, rate, loss in (("r1", 1, 1, -1), ("r2", 1.1, 0.5, -0.5), ("r3", 2, 1, -2)):
        record(revision, time, "ms")
        record(revision, rate, "GB/s")
        store.record("nats", "k", value=loss, unit="nats", better="lower", revision=revision)
    second, third = store.gate("r2"), store.gate("r3")
    assert verdicts(second) == {"ms": "within noise", "GB/s": "slower", "nats": "slower"}
    assert verdicts(third) == {"ms": "slower", "GB/s": "faster", "nats": "faster"}
    assert {row.operation: row.basis for row in third.rows}["ms"] == "intervals"
    assert "judged by their intervals: 2 benchmarks" in third.notices[0]


def test_a_rate_that_falls_and_a_size_that_grows_from_zero(store):
    for n, (rate, size) in enumerate([(100, 0)] * 6 + [(80, 64)]):
        store.record("copy", "k", value=rate, unit="GB/s", revision=f"r{n}")
        store.record("heap", "k", value=size, unit="bytes", revision=f"r{n}")
    gate = store.gate()
    assert (regressed(gate), gate.rows[1].change) == ({"copy", "heap"}, pytest.approx(0.2))
    assert json.loads(json.dumps(gate.to_dict(), allow_nan=False))["regressions"] == 2


def test_new_vanished_failed_and_retracted_benchmarks(store, cli):
    measure(store, "r1", {"a": 10, "b": 10, "broken": None, "rare": 10})
    measure(store, "r2", {"a": 10, "b": 10, "broken": None})
    gate = pr(store, {"a": 10, "b": 10, "added": 5, "broken": 1})
    assert (gate.passed, verdicts(gate)["added"], verdicts(gate)["broken"]) == (True, "new", "new")
    assert regressed(pr(store, {"a": 10, "b": 10, "rare": 20})) == {"rare"}
    assert regressed(pr(store, {"a": 10, "b": None, "added": None})) == {"b", "added"}
    assert not pr(store, {"x": 1}, allow_missing=True).passed

    gate = pr(store, {"a": 10, "broken": None})
    assert verdicts(gate) == {"a": "within threshold", "b": "not run", "broken": "still failing"}
    assert "--allow-missing" in cli("gate", gate.revision, code=6).stdout
    cli("gate", gate.revision, "--allow-missing")

    gate = pr(store, {"a": 10, "b": 20})
    store.retract(*gate.rows[0].runs, reason="it fails the gate")
    assert verdicts(store.gate(gate.revision))["b"] == "not run"
    measure(store, "r3", {"a": 90, "b": 90})
    assert pr(store, {"a": 20, "b": 10}).passed
    store.retract(*(run.digest for run in store.runs("revision:r3")), reason="a busy machine")
    gate = pr(store, {"a": 20, "b": 10})
    assert (gate.base, regressed(gate), len(store.history("op:a")[0].points)) == ("r2", {"a"}, 2)


def test_of_a_failure_and_a_result_of_one_commit_the_later_counts(store):
    measure(store, "a" * 40, {"a": 10})
    for value, verdict in ((None, "failed"), (10, "within threshold"), (None, "failed")):
        measure(store, "b" * 40, {"a": value})
        assert verdicts(store.gate("b" * 40)) == {"a": verdict}
    assert [point.value for point in store.history()[0].points] == [10e6, None]


def test_a_benchmark_that_vanished_is_seen_although_its_suite_missed_the_base(store):
    measure(store, "r1", {"a": 10, "b": 10})
    store.record(
        "other", "k", value=1, unit="ms", revision="r2", branch="main", observed_at=later()
    )
    assert verdicts(pr(store, {"a": 10})) == {
        "a": "within threshold",
        "b": "not run",
        "other": "not run",
    }


def test_thresholds_by_name(store, cli):
    measure(store, "r1", {"io_read[4]": 10, "io_write": 10, "cpu": 10})
    measure(store, "r2", {"io_read[4]": 12, "io_write": 12, "cpu": 10.4})

    def gate(*options, code=5):
        found = cli("gate", "--json", *options, code=code).json
        return {row["operation"] for row in found["rows"] if row["regression"]}, found["notices"]

    assert gate()[0] == {"io_read[4]", "io_write"}
    assert gate("--threshold", "io_*=25%", "--threshold", "io_read[4]=19%")[0] == {"io_read[4]"}
    assert gate("--threshold", "io_*=20%", "--fail-if-slower", "3%")[0] == {"cpu"}
    _, notices = gate("--fail-if-slower", "20%", "--threshold", "gone=1%", code=0)
    assert "thresholds that match no benchmark: 'gone'" in notices
    for text in ("5%", "cpu=5"):
        cli("gate", "--threshold", text, code=2)


def test_other_hardware_is_no_baseline_but_a_new_tool_is(store, cli):
    measure(store, "r1", {"a": 10}, protocol="1.0")
    measure(store, "r2", {"a": 40}, protocol="1.0", hardware="slow box")
    measure(store, "r3", {"a": 20}, protocol="2.0")
    gate = store.gate()
    (row,) = gate.rows
    assert (row.regression, row.base) == (True, "r1")
    assert [each.field for each in row.differences] == ["protocol.harness.version"]
    assert verdicts(store.gate("r2")) == {"a": "not comparable"}
    assert "--any-hardware" in cli("gate", "r2", code=6).stdout
    cli("gate", "r2", "--any-hardware", code=5)


def test_a_year_of_history_counts_by_its_last_month(store):
    rng = random.Random(4)
    entries = []
    for day in range(365):
        # It was slow and noisy for most of the year.
        value = rng.uniform(20, 60) if day < 330 else rng.gauss(10, 0.1)
        benches = json.loads(results({"a": value}))
        commit = {"id": f"{rng.getrandbits(160):040x}"}
        entries.append({"commit": commit, "date": 1.6e12 + day * 864e5, "benches": benches})
    entries[-1]["benches"][0]["value"] = 11.5
    store.add(json.dumps({"lastUpdate": 0, "entries": {"s": entries}}).encode(), hardware="box")
    (row,) = store.gate().rows
    assert (row.regression, row.points, row.noise < 0.06) == (True, 30, True)
    (series,) = store.history()
    assert len(series.points) == 365
    assert entries[330]["commit"]["id"] in [change.revision for change in series.changes]


def test_markdown_leads_with_the_verdict_and_keeps_text_as_text(store, cli):
    hostile = "`|<img src=x> [x](y) @all </details>"
    measure(store, "a" * 40, {hostile: 10, "fine": 10})
    measure(store, "b" * 40, {hostile: 20, "fine": 10}, branch="@all/<b>")
    text = cli("gate", "--markdown", code=5).stdout
    title, _, commits, _, _, _, row, *_ = text.splitlines()
    assert title == "## Failed: 1 regression in 2 benchmarks"
    assert ("b" * 12 in commits, "a" * 12 in commits, "REGRESSION" in row) == (True, True, True)
    assert (row.count("|"), row.count("`")) == (7, 6)
    assert not set("".join((commits + row).split("`")[::2])) & set("<[@")
    assert text.index("<details>") < text.index("fine")


@pytest.mark.slow
def test_markdown_fits_a_comment_at_a_thousand_benchmarks(store, cli):
    names = [f"{'測' * 180}{n}" for n in range(1000)]
    measure(store, "r1", dict.fromkeys(names, 10))
    measure(store, "r2", {name: 10 * (1 + n % 2) for n, name in enumerate(names)})
    text = cli("gate", "--markdown", code=5).stdout
    assert len(text.encode()) < 65536
    left_out = [int(line.split()[1]) for line in text.splitlines() if line.startswith("And ")]
    assert text.startswith("## Failed: 500 regressions")
    assert text.count("\n| `") + sum(left_out) == 1000


def test_negative_values_are_not_skipped_in_favour_of_older_ones(store):
    for n, value in enumerate([5] * 6 + [-5] * 6 + [4]):
        store.record("loss", "k", value=value, unit="nats", better="lower", revision=f"r{n}")
    gate = store.gate()
    assert (gate.rows[0].baseline, verdicts(gate)) == (-5, {"loss": "slower"})
    assert "some values are negative" in gate.notices[0]
    assert store.gate("r11").passed


def test_a_value_that_flickers_by_its_last_digit_is_noisy_and_a_reverted_one_is_not(store):
    for n, ticks in enumerate([8, 8, 9, 8, 8, 8, 8, 9, 8, 8, 8, 8]):
        measure(store, f"r{n}", {"rounded": ticks, "exact": 9 if n == 4 else 8})
    assert regressed(pr(store, {"rounded": 9, "exact": 9})) == {"exact"}
    assert regressed(pr(store, {"rounded": 11, "exact": 8})) == {"rounded"}


def test_an_earlier_push_does_not_stand_in_for_a_benchmark_that_is_gone(store):
    measure(store, "r1", {"a": 10, "b": 10, "c": 10})
    measure(store, "pr", {"a": 10, "b": 10}, branch="pr")
    measure(store, "pr", {"c": 10}, branch="pr")
    assert store.gate("pr").passed
    measure(store, "pr", {"a": 10.1}, branch="pr")
    gate = store.gate("pr")
    assert verdicts(gate) == {"a": "within threshold", "b": "not run", "c": "within threshold"}


def test_a_benchmark_that_failed_at_the_base_is_missed_too(store):
    measure(store, "r1", {"a": 10, "b": 10})
    measure(store, "r2", {"a": 10, "b": None})
    gate = pr(store, {"a": 10})
    assert (gate.passed, verdicts(gate)["b"]) == (False, "not run")
    assert store.gate(gate.revision, allow_missing=True).passed


def test_each_config_is_judged_apart_and_takes_its_implementations_threshold(store):
    for revision, tile, value in (("r1", 1, 10), ("r1", 2, 40), ("r2", 1, 12), ("r2", 2, 40)):
        store.record("t", "k", value=value, unit="ms", revision=revision, config={"tile": tile})
    assert [row.implementation for row in store.gate().rows if row.regression] == ["k tile=1"]
    assert store.gate(thresholds={"k": 25}).passed


def test_a_pass_says_so_if_its_history_is_a_followed_logs(store):
    measure(store, "r1", {"a": 10})
    assert not any("followed" in each for each in pr(store, {"a": 10}).notices)
    store.publish("mirror")
    gate = pr(kistore.clone("mirror", "job", keys=store.key(), key_dir="job-keys"), {"a": 10})
    assert gate.passed
    assert gate.notices[-1] == f"the history is that of the followed log {gate.origin}"
