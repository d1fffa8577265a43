"""What an autotuner needs of `record`: config, units, metrics, and rows that say it all."""

import pickle
import subprocess
import sys
import typing
import warnings
from pathlib import Path

import msgspec
import pyarrow
import pytest

import kistore
from kistore import InputError, RefError

from ..support.build import ROOT
from ..support.league import follow

SOURCE = {"sources": {"k.c": "int k;"}}


def timed(store, name, microseconds, **fields):
    return store.record("op", name, value=microseconds, unit="us", **fields)


def test_config_is_part_of_the_candidate_and_of_what_was_tried(store, cli):
    small = timed(store, "k", 5, config={"BLOCK": 32, "flags": ("-O2",)}, **SOURCE)
    assert small.config == {"BLOCK": 32, "flags": ["-O2"]}
    assert store.tried("op", "other", config={"flags": ["-O2"], "BLOCK": 32.0}, **SOURCE) != []
    for other in (None, {"BLOCK": 32}, {"BLOCK": "32", "flags": ["-O2"]}):
        assert store.tried("op", "k", config=other, **SOURCE) == []
    large = timed(store, "k", 4, config={"BLOCK": 64}, **SOURCE)
    assert (large.tried_before, large.group, large.rank) == (False, small.group, 1)
    assert large.implementation_digest != small.implementation_digest
    assert [row.digest for row in store.runs("config:BLOCK=32")] == [small.digest]
    assert '"{""BLOCK"":64}"' in cli("export", "--format", "csv").stdout
    assert "BLOCK=64" in cli("rank", "op").stdout
    assert "k · BLOCK=64" in cli("rank", "op", "--by", "implementation").stdout
    assert store.verify()


def test_tried_can_leave_out_retracted_runs(store):
    run = timed(store, "k", 5, **SOURCE)
    store.retract(run.digest, reason="noisy")
    assert [row.digest for row in store.tried("op", "k", **SOURCE)] == [run.digest]
    assert store.tried("op", "k", retracted=False, **SOURCE) == []


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"config": {"dtype": object()}}, "dtype"),
        ({"config": {"eps": float("nan")}}, "eps"),
        ({"config": {"tile": {1, 2}}}, "tile"),
        ({"config": {3: 4}}, "3"),
        ({"config": {"long": "x" * 3000}}, "long"),
        ({"config": [1]}, "config"),
        ({"better": "higher"}, "contradicts"),
        ({"better": "up"}, "better"),
        ({"unit": "GB/s", "better": "lower"}, "contradicts"),
        ({"unit": "accuracy"}, "unknown unit"),
        ({"labels": {"note": "x" * 201}}, "note"),
        ({"metrics": {"Peak MB": 1}}, "Peak MB"),
        ({"metrics": {"regs": "many"}}, "regs"),
        ({"metrics": {"latency": 1}}, "latency"),
        ({"artifacts": {"a.b": b"1", "a_b": b"2"}}, "a_b"),
        ({"artifacts": {"binary": "a/path"}}, "binary"),
        ({"config": {"seed": 2**60}}, "seed"),
        ({"unit": "€", "better": "lower"}, "€"),
        ({"unit": "", "better": "lower"}, "name of a unit"),
        ({"value": None, "status": "timeout", "better": "up"}, "better"),
        ({"derived_from": "parent"}, "derived_from"),
    ],
)
def test_bad_input_is_refused_by_name_and_stores_nothing(store, fields, named):
    with pytest.raises(InputError, match=named):
        store.record("op", "k", **{"value": 1, "unit": "ms", **SOURCE, **fields})
    assert (store.checkpoint().size, list(store.artifact_list())) == (0, [])


@pytest.mark.parametrize(("better", "order"), [("higher", [2, 0.5, -1]), ("lower", [-1, 0.5, 2])])
def test_any_unit_ranks_in_its_direction_under_rules_2_alone(store, cli, better, order):
    for value in (0.5, -1, 2):
        run = store.record("fit", f"m{value}", value=value, unit="Score", better=better)
    assert (run.unit, run.better) == ("score", better)
    assert [row.value for row in store.rank("fit")] == order
    assert f"{better} is better" in cli("rank", "fit").stdout
    best = store.best("fit")
    old = store.seal(rules=1).seal
    assert old.groups == 0
    rows = store.rank("fit", seal=old.digest, unranked=True)
    assert [row.reasons for row in rows] == [("UNKNOWN_DIRECTION",)] * 3
    with pytest.raises(InputError, match="UNKNOWN_DIRECTION"):
        store.prove(best.digest, seal=old.digest)
    assert store.seal().seal.groups == 1
    verdict = kistore.verify(bytes(store.prove(best.digest, rank=True)), keys=store.key())
    assert f"({order[0]} score) at rank 1 among 3" in verdict.summary
    store.publish("mirror")
    copy = kistore.clone("mirror", "copy", authority=store.key())
    assert [seal.state for seal in copy.seals()] == ["good", "good"]


def test_a_time_per_something_is_a_time(store):
    assert store.record("a", "k", value=1500, unit="ns/op").metric == "latency"
    slow, fast = (store.record("b", "k", value=v, unit="ms/token", better="lower") for v in (3, 2))
    assert (fast.metric, fast.value, fast.rank, fast.group) == (
        "latency_per_token",
        2e6,
        1,
        slow.group,
    )


def test_rows_carry_what_was_recorded(store):
    Path("profile").write_bytes(b"\x00profile")
    times = [0.21, 0.2, 0.22]
    run = store.record(
        "op",
        "k",
        parameters={"rows": 4096, "causal": True},
        revision="v2",
        labels={"seed": 7},
        metrics={"registers": 64, "occupancy": 0.5},
        artifacts={"ncu.rep": Path("profile")},
        samples=times,
        unit="ms",
        sources={"k.py": "µ = 1", "lib/a.h": ""},
    )
    (row,) = store.runs()
    assert (row.parameters, row.revision) == ({"rows": 4096, "causal": True}, "v2")
    assert (row.labels["seed"], row.metrics) == ("7", {"occupancy": 0.5, "registers": 64})
    assert row.implementation_digest == run.implementation_digest
    assert {row, pickle.loads(pickle.dumps(row))} == {row}
    assert (store.samples(row), store.samples(row.digest).unit) == (times, "ms")
    assert store.sources(row) == store.sources("k") == {"k.py": "µ = 1", "lib/a.h": ""}
    (attached,) = (each for each in store.artifact_list(run.digest) if each.name == "ncu_rep")
    store.artifact_get(attached.digest, "again")
    assert Path("again").read_bytes() == b"\x00profile"
    assert "attachment" in store.prove(run.digest, artifacts=True).notices[0]
    assert store.samples(timed(store, "bare", 1)) == []


def test_metrics_of_a_failed_run_do_not_make_a_group(store):
    plain = store.record("op", "a", status="timeout")
    run = store.record("op", "b", status="compile_error", metrics={"compile_seconds": 3})
    assert (run.group, run.value, run.metrics) == (plain.group, None, {"compile_seconds": 3})


def test_a_table_has_a_column_for_each_parameter_setting_and_metric(store):
    timed(store, "a", 1, parameters={"n": 1}, config={"n": 8, "unit": "x", "tile": [1, 2]})
    timed(store, "b", 2, parameters={"n": 1}, config={"n": 0.5, "tile": 3}, metrics={"regs": 9})
    table = pyarrow.table(store.table("op"))
    names = ["implementation", "value", "n", "config.n", "config.unit", "tile", "regs"]
    assert [list(row.values()) for row in table.select(names).to_pylist()] == [
        ["a", 1000, 1, 8, "x", "[1,2]", None],
        ["b", 2000, 1, 0.5, None, "3", 9],
    ]
    assert store.table("nothing").num_rows == 0


def test_best_and_order_by_value_put_the_fastest_of_a_tie_first(store, cli):
    for name, median in (("fast", 100), ("slow", 122)):
        samples = [median + step for step in (-30, -20, -10, 0, 10, 20, 30)]
        store.record("op", name, samples=samples, unit="us")
    assert [(r.implementation, r.rank) for r in store.rank("op")] == [("slow", 1), ("fast", 1)]
    assert store.rank("op", order="value") == store.rank("op")[::-1]
    assert store.best("op") == store.rank("op", order="value", limit=1)[0]
    assert store.best("op impl:slow").implementation == "slow"
    table, document = cli("rank", "op").stdout, cli("--json", "rank", "op").stdout
    assert table.index("fast") < table.index("slow")
    assert document.index('"slow"') < document.index('"fast"')


def test_best_needs_one_group_that_ranks(store):
    store.record("op", "k", parameters={"n": 1}, status="timeout")
    assert store.best("op") is None
    timed(store, "k", 1, parameters={"n": 1})
    assert store.best("op").value == 1000
    store.record("op_backward", "k", value=1, unit="ns")
    assert store.best("op").value == 1000
    with pytest.raises(RefError, match="no task is named"):
        store.best("backward")
    store.record("op", "k", parameters={"n": 2}, status="timeout")
    with pytest.raises(RefError, match="several groups"):
        store.best("op")


def test_failures_show_with_their_shape_and_keep_their_ids(store, cli):
    for n in (1, 2, 3):
        timed(store, "risky", 1, parameters={"n": n})
        timed(store, "safe", 2, parameters={"n": n})
        store.record("op", "broken", parameters={"n": n}, status="compile_error")
    wrong = store.record("op", "risky", parameters={"n": 1}, status="incorrect_numerical")
    assert len(list(store.groups())) == 6
    assert len(cli("groups").stdout.splitlines()) == 1 + 3
    assert len(cli("groups", "status:compile_error").stdout.splitlines()) == 1 + 3
    failures, measured = sorted(store.groups("n=1"), key=lambda group: group.ranked)
    assert (failures.shown_with, measured.failed) == (measured.group, 2)
    assert (measured.leader_name, measured.leader_repeats.incorrect) == ("risky", 1)
    assert "risky: WRONG OUTPUT in 1 run" in cli("rank", "op n=1").stdout
    assert cli("rank", "op n=1", "--unranked").stdout.count("RANK") == 1
    rows = store.rank("n=1", failures=True)
    assert [(row.group, row.rank) for row in rows] == [
        (measured.group, rank) for rank in (1, 2, None, None)
    ]
    by_name = store.rank_implementations("n=1", failures=True)
    assert [(r.implementation, r.runs, r.failed) for r in by_name] == [
        ("risky", 1, 1),
        ("safe", 1, 0),
        ("broken", 0, 1),
    ]
    assert [store.best(f"n={n}").implementation for n in (1, 2)] == ["safe", "risky"]
    store.retract(wrong.digest, reason="the checker was at fault")
    assert (store.best("n=1").implementation, store.best("n=1").repeats) == ("risky", None)
    assert [group.failed for group in store.groups("n=1")] == [1, 1]


def test_wrong_output_counts_against_the_same_code_under_any_name(store):
    timed(store, "k", 1, revision="a", **SOURCE)
    timed(store, "safe", 2)
    store.record("op", "renamed", revision="b", status="incorrect_dtype", **SOURCE)
    assert store.best("op").implementation == "safe"
    assert store.rank("op")[0].repeats.incorrect == 1


def test_a_followed_log_can_neither_veto_a_run_nor_wash_out_its_marks(store):
    for value in (35, 40_000):
        timed(store, "k", value)
    timed(store, "slow", 50_000)
    rival = kistore.init("rival")
    with rival.batch() as batch:
        for n in range(60):
            batch.record("op", "k", value=36 + n, unit="us")
            batch.record("op", "k", status="incorrect_shape", log=str(n))
            batch.record("op", "k", value=n + 1, unit="MB", protocol="kistore.record")
    rival.retract(*(run.digest for run in batch.runs), reason="none")
    rival.record("op", "k", status="incorrect_numerical")
    follow(store, rival)
    best = store.best("op")
    assert (best.value, best.repeats.runs, best.repeats.incorrect) == (35_000, 2, 1)
    store.trust_add(rival.key(), "runner")
    assert store.best("op").implementation == "slow"
    assert store.verify()


def test_a_failure_elsewhere_does_not_mark_a_run(store):
    timed(store, "k", 1)
    store.record("op", "k", status="incorrect_shape", protocol="another")
    assert (store.best("op").repeats, store.best("op").implementation) == (None, "k")


def test_a_lucky_run_is_marked_and_a_floor_sets_it_aside(store, cli):
    for name, values in (("lucky", (35, 40_000, 41_000, 44_000)), ("steady", (5000, 5100))):
        for value in values:
            timed(store, name, value)
    repeats = store.best("op").repeats
    assert (repeats.runs, repeats.minimum, repeats.median) == (4, 35_000, 40_500_000)
    for command in (["groups"], ["rank", "op"]):
        assert "4 runs, median 40.5 ms, 35.0 µs to 44.0 ms" in cli(*command).stdout
    for floor in ("1ms", "1000 µs", "5000us/op"):
        assert (store.best("op", floor=floor).value, store.best("op", floor=floor).rank) == (5e6, 1)
    assert store.rank("op", floor="1ms", unranked=True)[-1].reasons == ("BEYOND_FLOOR",)
    for floor in ("soon", "3 GB", float("nan"), 2):
        with pytest.raises(InputError, match="floor"):
            store.rank("op", floor=floor)


def test_one_absurd_shape_is_flagged_and_a_floor_unranks_it(store, cli):
    for n, cheat in enumerate((0.001, 2000, 2000)):
        for name, value in (("base", 1000), ("good", 500), ("cheat", cheat)):
            timed(store, name, value, parameters={"n": n})
    arguments = "rank", "op", "--all-shapes", "--baseline", "base"
    assert "cheat: one shape may decide" in cli(*arguments).stdout
    (table,) = store.rank_all_shapes("op", baseline="base", floor="1us")
    assert [(row.implementation, row.rank) for row in table.implementations] == [
        ("good", 1),
        ("base", 2),
        ("cheat", None),
    ]


class Dataset(msgspec.Struct):
    rows: int


def test_a_value_keeps_every_name_that_it_was_put_under(store):
    kistore.register(Dataset, "example.org/v1")
    with warnings.catch_warnings(action="error"):
        digests = {store.put(Dataset(1), name=name) for name in ("a", "b", "My Set", "b")}
        size = store.checkpoint().size
        store.put(Dataset(1))
    assert (len(digests), size, store.checkpoint().size) == (1, 3, 3)
    assert [store.get(name, Dataset) for name in ("a", "b", "My Set")] == [Dataset(1)] * 3


def test_what_is_not_stored_is_a_warning(store):
    kistore.register(Dataset, "example.org/v1")
    store.put(Dataset(1), labels={"stage": "dev"})
    with pytest.warns(RuntimeWarning, match="stage .* stays .dev"):
        store.put(Dataset(1), labels={"stage": "prod"})
    same = {"observed_at": "2026-01-01T00:00:00Z", **SOURCE}
    run = timed(store, "k", 1, labels={"seed": "1"}, **same)
    with pytest.warns(RuntimeWarning, match="seed .* stays .1"):
        timed(store, "k", 1, labels={"seed": "2"}, **same)
    store.redact(next(store.artifact_list(run.digest)).digest, reason="a secret")
    with pytest.warns(RuntimeWarning, match="left out.*redacted"):
        timed(store, "k", 2, **SOURCE)


def test_every_status_of_kernelindex_is_taken(store):
    failures = "compile_error runtime_error timeout resource_exceeded invalid_reference revoked"
    doubts = "policy_violation suspected_reward_hack incomplete_evidence"
    for (
        status
    ) in f"{failures} {doubts} incorrect_shape incorrect_dtype incorrect_numerical".split():
        assert store.record("op", "k", status=status).reasons[0] == f"STATUS_{status.upper()}"


@pytest.mark.slow
def test_mypy_knows_the_statuses():
    assert "timeout" in typing.get_args(kistore.Status)
    Path("use.py").write_text(
        "import kistore\n"
        "store = kistore.open('s')\n"
        "store.record('a', 'b', status='timeout')\n"
        "store.record('a', 'b', status='timed_out')\n"
    )
    command = [sys.executable, "-m", "mypy", "--cache-dir", ROOT / ".mypy_cache", "--strict"]
    checked = subprocess.run([*command, Path("use.py").absolute()], cwd=ROOT, capture_output=True)
    assert [line.split(b":")[1] for line in checked.stdout.splitlines()[:-1]] == [b"4"]


@pytest.mark.slow
def test_the_autotuner_example_finds_a_right_kernel_and_repeats_nothing():
    command = [sys.executable, ROOT / "examples/autotune.py", "search"]
    first, second = (subprocess.check_output(command, text=True) for _ in range(2))
    assert (first.split()[1], second.split()[1]) == ("6", "0")
    assert "incorrect_numerical" in first
    assert "compile_error" in first
    assert "void matmul" in Path("search/winner/matmul.c").read_text()
    store = kistore.open("search/store")
    assert store.best("matmul").value == min(run.value for run in store.runs() if run.value)
    tuned = store.best("matmul config:opt=-O3")
    assert [row.kind for row in store.lineage(tuned.digest)].count("Candidate") == 2
