"""Score the gate and the search for changes on real histories, and time a gate beside its history.

A history is a CSV file: a commit, a time, and then each benchmark's nanoseconds, a row per commit.
Apache Otava and asv are scored too if they can be imported. Otava pins its own NumPy, so give it a
virtual environment of its own, with kistore installed there too.
"""

import csv
import importlib.util
import json
import math
import random
import statistics
import subprocess
import time
from pathlib import Path

import kistore
from kistore.history import verdicts
from kistore.history.noise import judge_last_job
from kistore.history.outcomes import Benchmark
from kistore.history.steps import steps_of_suite

# A gate is scored from the commit after this many on, and reads as many.
_WINDOW = 30
_TIME = Benchmark("", "", (), "latency", "median", "ns")
_ROW = kistore.GateRow(
    **dict.fromkeys(("operation", "workload", "hardware", "metric", "unit")),
    implementation="",
    verdict="",
    regression=False,
    value=1,
    runs=(),
    threshold=5,
)


def read_suites(folder):
    """Each suite, as a column of logarithms for each benchmark."""
    suites = []
    for path in sorted(Path(folder).glob("*.csv")):
        _, *rows = csv.reader(path.read_text().splitlines())
        suites.append(
            [[math.log(float(c)) for c in cells] for cells in list(zip(*rows, strict=True))[2:]]
        )
    return suites


def mean_over(suites, score):
    scores = list(map(score, suites))
    return {name: statistics.fmean(each[name] for each in scores) for name in scores[0]}


def judged(suite, commit, factors=None):
    """The gate's rows for a commit whose times are multiplied, and whether it cannot judge."""
    columns = [column[commit - _WINDOW : commit + 1] for column in suite]
    for number, factor in (factors or {}).items():
        columns[number][-1] += math.log(factor)
    test = judge_last_job(columns)
    rows = [verdicts.by_history(_ROW, _TIME, test, n) for n in range(len(suite))]
    return rows, verdicts.is_job_unclear(test) or any(r.verdict in verdicts.UNJUDGED for r in rows)


def score_gate(suite, every=1):
    """With `every`, only one commit in so many is tried for each benchmark made slower."""
    found = {name: [] for name in ("alarms", "caught", "failed", "unclear", "half", "half stopped")}
    for commit in range(_WINDOW, len(suite[0])):
        rows, is_unclear = judged(suite, commit)
        found["alarms"] += (row.regression for row in rows)
        found["failed"].append(any(row.regression for row in rows))
        found["unclear"].append(is_unclear and not found["failed"][-1])
        for number in range(commit % every, len(suite), every):
            found["caught"].append(judged(suite, commit, {number: 1.25})[0][number].regression)
        rows, is_unclear = judged(suite, commit, dict.fromkeys(range(len(suite)), 1.5))
        found["half"].append(any(row.regression for row in rows))
        found["half stopped"].append(is_unclear or found["half"][-1])
    return {name: statistics.fmean(each) for name, each in found.items()}


def score_previous_commit(suite, limit=1.05):
    steps = [c[n] - c[n - 1] for c in suite for n in range(_WINDOW, len(c))]
    return {
        name: statistics.fmean(step + math.log(factor) > math.log(limit) for step in steps)
        for name, factor in (("alarms", 1), ("caught", 1.25))
    }


def ours(suite, number):
    return [step.at for step in steps_of_suite(suite)[number]]


def otava(suite, number):
    from otava.analysis import compute_change_points

    return [each.index for each in compute_change_points(list(map(math.exp, suite[number])))[0]]


def asv(suite, number):
    from asv.step_detect import detect_steps

    return [level[0] for level in detect_steps(list(map(math.exp, suite[number])))[1:]]


def score_changes(suite, detect, trials):
    """A change that the whole suite shares is counted for each benchmark."""
    rng, length, found = random.Random(0), len(suite[0]), 0
    for _ in range(trials):
        number, start = rng.randrange(len(suite)), rng.randrange(20, length - 20)
        slower = [cost + math.log(1.1) * (n >= start) for n, cost in enumerate(suite[number])]
        changed = [*suite[:number], slower, *suite[number + 1 :]]
        found += any(abs(at - start) <= 2 for at in detect(changed, number))
    reported = sum(len(detect(suite, number)) for number in range(len(suite)))
    return {"reported": 100 * reported / length / len(suite), "found": found / trials}


def bench_scores(folder, trials=200):
    """Return the lines of two tables."""
    suites = read_suites(folder)
    gate, naive = mean_over(suites, score_gate), mean_over(suites, score_previous_commit)
    lines = ["| Gate | Alarms | Caught |", "|---|--:|--:|"]
    for name, score in (("kistore", gate), ("More than 5% slower than the last commit", naive)):
        lines.append(f"| {name} | {score['alarms']:.1%} | {score['caught']:.0%} |")
    lines += [
        "",
        f"Of the untouched commits, {gate['failed']:.0%} fail and {gate['unclear']:.1%} cannot be "
        f"judged. With every benchmark slower by half, {gate['half']:.0%} fail, and "
        f"{gate['half stopped']:.0%} do not pass.",
        "",
        "| Change detector | Reported | Found |",
        "|---|--:|--:|",
    ]
    for name, detect in (("kistore", ours), ("otava", otava), ("asv", asv)):
        if importlib.util.find_spec(name) is None:
            lines.append(f"| {name} | not installed | |")
            continue
        score = mean_over(suites, lambda suite, detect=detect: score_changes(suite, detect, trials))
        lines.append(f"| {name} | {score['reported']:.2f} | {score['found']:.0%} |")
    return lines


def _repository(folder, count):
    """Make a repository with this many commits, and return their ids, oldest first."""
    subprocess.run(["git", "init", "-q", "-b", "main", folder], check=True)
    entry = "commit refs/heads/main\ncommitter a <a@example.org> {} +0000\ndata 0\n\n"
    stream = "".join(entry.format(1_700_000_000 + 3600 * n) for n in range(count))
    subprocess.run(
        ["git", "-C", folder, "fast-import", "--quiet"], input=stream.encode(), check=True
    )
    return subprocess.check_output(
        ["git", "-C", folder, "rev-list", "--reverse", "main"], text=True
    ).split()


def _store_with_history(folder, commits, benchmarks, *, ancestry):
    """Return a store with results for so many commits, and the last of them."""
    ids, rng = _repository(folder / "code", commits), random.Random(0)
    store = kistore.init(folder / "store", key_dir=folder / "keys")

    def files():
        for n, commit in enumerate(ids):
            speed = rng.gauss(1, 0.05)
            values = (1000 * (b + 1) * speed * rng.gauss(1, 0.01) for b in range(benchmarks))
            rows = [{"name": f"b{b}", "value": v, "unit": "us"} for b, v in enumerate(values)]
            entry = {"commit": {"id": commit}, "date": 1.7e12 + 3.6e6 * n, "benches": rows}
            yield json.dumps({"lastUpdate": 0, "entries": {"suite": [entry]}}).encode()

    store.add(files(), hardware="box", branch="main", git=ancestry and folder / "code")
    return store, ids[-1]


def bench_gate(folder, commits=2000, benchmarks=200, rounds=5):
    """Return lines that compare a gate's processor time with that at a tenth of the history."""
    lines = []
    for ancestry, how in ((True, "ancestry"), (False, "time")):
        sides = []
        for count in (commits, commits // 10):
            (here := folder / f"history-{how}-{count}").mkdir()
            sides.append(_store_with_history(here, count, benchmarks, ancestry=ancestry))
        times = [[], []]
        for _ in range(rounds):
            for (store, head), taken in zip(sides, times, strict=True):
                start = time.process_time()
                gate = store.gate(head, base="main")
                taken.append(time.process_time() - start)
                assert (len(gate.rows), gate.ordered_by) == (benchmarks, how)
        long, short = map(statistics.median, times)
        lines.append(
            f"A gate over {benchmarks} benchmarks, ordered by {how}: {long:.2f} s with {commits:,} "
            f"commits, which is {long / short:.2f}× the time with {commits // 10:,}."
        )
    return lines
