"""The formats of serving, GPU and library benchmarks, on files of our own making."""

import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from kistore import InputError

from ..support import servers
from ..support.build import lines
from ..support.more_result_files import (
    ASV,
    COMMIT,
    CRITERION,
    DATA_JS,
    GO,
    HISTORY,
    JMH,
    LLAMA,
    LLAMA_CSV,
    MLPERF,
    MORE_FILES,
    NEXT_COMMIT,
    PYPERF,
    SGLANG,
    VLLM,
    action_entry,
    as_text,
    jmh_result,
    ncu_csv,
)
from ..support.result_files import FLAGS, UNSAID, add_file, write_file

THROUGHPUT = "output_token_throughput_tps"


@pytest.mark.parametrize("name", MORE_FILES)
def test_each_format_is_recognised_by_its_content(store, cli, name):
    content, expected = MORE_FILES[name]
    write_file("folder/results", content)
    assert re.search("--hardware|--observed-at", cli("add", "folder", code=1).stderr)
    cli("add", "folder", *FLAGS)
    runs = list(store.runs())
    assert ({(row.workload, row.value) for row in runs}, len(runs)) == (expected, len(expected))
    assert all(row.rank or row.frontier for row in runs if row.value)
    Path("windows").write_text(as_text(content), "utf-16", newline="\r\n")
    again = cli("add", "windows", "--format", name.split()[0], *FLAGS, "--json").json
    assert (again["added"], again["known"] > 0) == (0, True)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"version": "1.0", "benchmarks": [{"runs": [{"values": [1]}]}]}, "benchmarks.0.*`name`"),
        (ASV | {"results": {"time_a": [[1, 2], [["1"]]]}}, "time_a: its 2 values do not match"),
        (ASV | {"results": {"time_a": [None, [["1"] * 99] * 9]}}, "more than 10,000"),
        ("goos: linux\ngoarch: arm64\nPASS\n", "no result of a Go benchmark"),
        ({"iters": [1], "times": [1]}, "benchmark.json is not beside"),
        ([jmh_result("thrpt", "furlongs", 1, [])], "a.B.get: unknown unit"),
        (DATA_JS[:200], "results:[0-9]+: not valid JSON"),
        (ncu_csv((0, 1, "Waves", "", "2")), "results:4: the launch has no duration.*--metrics"),
        (ncu_csv((0, 1, "Duration", "cycle", "2")), "has the unit 'cycle'"),
        (SGLANG | {"server_info": None}, "which model.*--task MODEL"),
        ({"speed": math.inf}, "no result file that is known"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(store, content, words):
    with pytest.raises(InputError, match=words):
        add_file(store, content)
    assert store.checkpoint().size == 0


def test_prose_in_a_folder_is_not_taken_for_the_output_that_it_quotes(store):
    write_file("site/README.md", f"Our results:\n\n{GO}{CRITERION}")
    write_file("site/data.js", DATA_JS)
    with pytest.raises(InputError, match="--hardware"):
        store.add("site")
    store.add("site", **UNSAID)
    assert {row.workload for row in store.runs()} == {"Core: fib"}


def test_pyperf_statements_and_builds_of_python(store):
    def timeit(statement, **facts):
        runs = [{"values": [1], "metadata": {"date": "2026-05-01 12:00:00.5"}}]
        metadata = PYPERF["metadata"] | {"name": "timeit", "timeit_stmt": statement} | facts
        metadata["performance_version"] = "1.11.0"
        return {"version": "1.0", "metadata": metadata, "benchmarks": [{"runs": runs}]}

    for commit, version in ((COMMIT, "3.13.0a1+"), (NEXT_COMMIT, "3.13.0a2+")):
        add_file(store, timeit("a", commit_id=commit, python_version=version))
    add_file(store, timeit("b", commit_id=COMMIT))
    add_file(store, timeit("b", commit_id=COMMIT, python_config_args="'--with-pydebug'"))
    assert sorted(each.runs for each in store.groups()) == [1, 1, 2]
    (row,) = store.runs(f"revision:{NEXT_COMMIT}")
    assert (row.implementation, row.observed_at) == ("cpython", "2026-05-01T12:00:00.500Z")


def test_asv_keeps_a_group_over_commits_until_the_benchmark_changes(store):
    columns = ["result", "params", "version", "started_at", "samples"]
    described = {"time_a": {"param_names": ["n"]}, "track_b": {"param_names": [], "unit": "ms"}}
    write_file("results/benchmarks.json", described | {"version": 2})
    for commit, version in ((COMMIT, "x"), (NEXT_COMMIT, "x"), ("3" * 40, "y")):
        results = {
            "time_a": [[2], [["8"]], version, 1_700_000_001_000, [[1, 2, 9]]],
            "track_b": [[5], [], "z", 1_700_000_002_000],
        }
        content = ASV | {"commit_hash": commit, "result_columns": columns, "results": results}
        write_file(f"results/box/{commit}.json", content)
    store.add("results", hardware="box")
    assert sorted((g.workload, g.runs) for g in store.groups()) == [
        ("time_a · n=8", 1),
        ("time_a · n=8", 2),
        ("track_b", 3),
    ]
    (row,) = store.runs(f"time_a revision:{NEXT_COMMIT[:7]}")
    assert (row.value, row.observed_at) == (2e9, "2023-11-14T22:13:21.000Z")
    assert {row.value for row in store.runs("track_b")} == {5e6}


def test_asv_of_version_1_has_an_interval_only_from_enough_samples(store):
    results = {
        f"time_{n}": {"result": [2], "stats": [{"ci_99": [1.5, 3], "repeat": n}]} for n in (3, 10)
    }
    add_file(store, {"commit_hash": COMMIT, "results": results | {"track_x": 7}, "version": 1})
    assert {row.workload: (row.rank, row.interval) for row in store.runs()} == {
        "time_3": (1, None),
        "time_10": (1, (1.5e9, 3e9)),
        "track_x": (None, None),
    }


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("go", "\n", "\r"),
        ("go", "--- FAIL: BenchmarkBroken", "\x1b[31m--- FAIL: BenchmarkBroken\x1b[0m"),
        ("criterion", "990.00 ns", "990.00\xa0ns"),
        ("ncu", '"9.0"', '"9"'),
        ("ncu", '\n"0",', '\n"0.0",'),
        ("llama-bench csv", '"1500.123456"', '"1500,123456"'),
        ("action", '"load"', '" load "'),
    ],
)
def test_a_file_as_it_is_pasted_or_saved_gives_the_same_runs(store, name, old, new):
    text = as_text(MORE_FILES[name][0])
    assert old in text
    first = add_file(store, text.replace(old, new))
    assert (add_file(store, text).known, len(list(store.runs())) > 0) == (first.added, True)


def test_go_keeps_its_other_columns_and_says_what_it_pools(store):
    text = f"{GO}note: turbo off\nBenchmarkJoin/n=8/wide-4 100 2700 ns/op\nBenchmarkCut-4 \t 100 1"
    notices = str(add_file(store, text).notices)
    assert "`key: value` line between them" in notices
    assert "a benchmark's name but no result" in notices
    (row,) = store.runs("op:example.org/a.BenchmarkJoin")
    found = {(m.metric, m.value, m.unit) for m in store.show(row.digest).measurements}
    assert found >= {("memory", 16, "bytes"), ("allocs_op", 1, "allocs")}


def test_criterion_reads_only_the_latest_samples_of_a_folder(store):
    for function, folder, time in (("a", "new", 10), ("a", "base", 1), ("b", "new", 30)):
        name = {"group_id": "sort", "function_id": function, "value_str": "8", "full_id": "x"}
        place = f"criterion/sort/{function}/8"
        write_file(f"{place}/{folder}/benchmark.json", name)
        samples = {"iters": [1, 2, 4], "times": [time, time * 4, time * 400]}
        write_file(f"{place}/{folder}/sample.json", samples)
        write_file(f"{place}/change/estimates.json", {"median": 0.1, "median_abs_dev": 0})
    assert store.add("criterion", name_column="function", **UNSAID).notices == ()
    assert [(row.implementation, row.value) for row in store.rank("sort")] == [("a", 20), ("b", 60)]
    named = store.add("criterion/sort/a/8/new/benchmark.json", name_column="function", **UNSAID)
    assert (named.added, named.known) == (0, 5)


def test_criterion_in_colour_and_with_a_name_twice(store):
    line = (
        "\x1b[32mhash\x1b[0m   time:   [\x1b[2m990.00 ns\x1b[0m \x1b[1m1.0200 µs\x1b[0m 1.0500 "
        "µs]\n"
    )
    add_file(store, line * 2)
    assert {(row.workload, row.interval) for row in store.runs()} == {
        ("hash", (990, 1050)),
        ("hash · namesake=2", (990, 1050)),
    }


def test_jmh_ranks_each_mode_its_own_way_and_keeps_heaps_apart(store):
    add_file(store, JMH, candidate="old")
    doubled = [
        jmh_result("thrpt", "ops/s", 6000, [], params={"size": "10"}, jvmArgs=["-Dport=1"]),
        jmh_result("avgt", "ns/op", 5000, []),
        jmh_result("avgt", "ns/op", 1, [], jvmArgs=["-Xmx8g"]),
        jmh_result("ss", "s/op", "NaN", []),
    ]
    add_file(store, doubled, candidate="new")
    assert {(row.implementation, row.value, row.rank) for row in store.runs()} == {
        *(("new", 6000, 1), ("old", 3000, 2), ("old", 2500, 1), ("new", 5000, 2)),
        *(("new", 1, 1), ("new", None, None)),
    }


@pytest.mark.parametrize(
    ("unit", "better", "leader"),
    [
        ("Megabytes", "lower", 1),
        ("req/s", None, 2),
        ("Megabytes", None, None),
        ("Megabytes", "higher", 2),
        ("ms", "higher", 2),
        ("errors/s", "lower", 1),
    ],
)
def test_a_custom_value_never_ranks_the_wrong_way(store, unit, better, leader):
    for value in (1, 2):
        result = add_file(store, [{"name": "x", "unit": unit, "value": value}], better=better)
    assert sorted(row.value for row in store.runs()) == [1, 2]
    assert next((row.value for row in store.runs() if row.rank == 1), None) == leader
    assert ("not ranked" in str(result.notices)) == (leader is None)


def test_a_history_has_its_commits_and_times_and_a_note_on_its_addresses(store, cli):
    write_file("data.js", DATA_JS + ";\n")
    (notice,) = store.add("data.js", hardware="ci").notices
    assert {(row.implementation, row.observed_at) for row in store.runs()} == {
        ("engine", "2023-11-14T22:13:20.000Z"),
        ("engine", "2023-11-14T22:14:20.000Z"),
    }
    cli(
        "compare", f"revision:{COMMIT}", f"revision:{NEXT_COMMIT}", "--fail-if-slower", "5%", code=5
    )
    assert "email addresses" in notice
    cli(*notice.partition("kistore ")[2].split())
    assert b"ada@example.org" not in stored_bytes(store)
    assert "email" not in str(store.add("data.js", hardware="ci").notices)


def test_a_history_of_go_and_of_custom_sizes(store):
    procs = {"extra": "10 times\n4 procs"}
    go = [("A", 5, "ns/op\t 8 B/op", procs), ("A - B/op", 8, "B/op", procs), ("A", 6, "ns/op", {})]
    entries = {
        "Go": [action_entry(COMMIT, 1, "go", *go)],
        "Size": [action_entry(COMMIT, 1, "customSmallerIsBetter", ("bin", 3, "MB", {}))],
    }
    add_file(store, HISTORY | {"entries": entries})
    assert {(row.workload, row.value, row.unit) for row in store.runs() if row.rank} == {
        ("Go: A · gomaxprocs=4", 5, "ns"),
        ("Go: A - B/op · gomaxprocs=4", 8, "bytes"),
        ("Go: A", 6, "ns"),
        ("Size: bin", 3, "mb"),
    }


def test_llama_bench_settings_compete_and_tests_do_not(store):
    rows = [LLAMA, LLAMA | {"flash_attn": False, "avg_ts": 900}, LLAMA | {"n_depth": 64}]
    add_file(store, f"load_backend: loaded\n{lines(rows).decode()}\nbuild: 1234e567 (7)\n")
    assert [row.implementation for row in store.rank("n_depth=0 revision:1234e567")] == [
        "llama.cpp CUDA flash_attn=1",
        "llama.cpp CUDA",
    ]
    assert (len(list(store.groups())), add_file(store, LLAMA_CSV).added) == (2, 0)


@pytest.mark.parametrize("cell", ["117,344", "117.344", "117344"])
def test_ncu_in_any_locale_and_on_its_raw_page(store, cell):
    add_file(store, ncu_csv((0, 4, "Duration", "nsecond", cell)))
    raw = (
        '"ID","Process ID","Process Name","Kernel Name","Block Size","Grid Size","CC",'
        '"gpu__time_duration.sum"\n"","","","","","","","ns"\n'
        f'"0","9","app","scale(float *, int)","(128, 1, 1)","(4, 1, 1)","9.0","{cell}"\n'
    )
    add_file(store, raw)
    assert [row.value for row in store.runs("arch:sm_90")] == [117_344]


def stored_bytes(store):
    return b"".join(path.read_bytes() for path in store.path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "secret",
    [
        {"api_key": "sk-hush"},
        {"states": [{"admin_api_key": "sk-hush"}]},
        {"extra": "sk-hush" + "0" * 20},
        {"peer": "redis://ada:sk-hush@127.0.0.1"},
    ],
)
def test_a_key_in_a_serving_file_is_never_stored(store, secret):
    leaky = SGLANG | {"server_info": SGLANG["server_info"] | secret, "output_throughput": 1}
    result = add_file(store, lines([SGLANG, leaky]).decode())
    assert "not kept, since it holds a key" in str(result.notices)
    assert (len(list(store.runs())), result.artifacts) == (2, 0)
    assert b"sk-hush" not in stored_bytes(store) + str(result.notices).encode()
    assert add_file(store, SGLANG | {"output_throughput": 2}).artifacts == 1


@pytest.mark.parametrize(
    "failure", [{"completed": 5}, {"failed": 1}, {"errors": ["", "timeout"]}, {"completed": 0}]
)
def test_failed_requests_do_not_flatter_a_run(store, failure):
    add_file(store, VLLM, candidate="whole")
    add_file(
        store, VLLM | {"output_throughput": 999, "p99_ttft_ms": 1} | failure, candidate="lossy"
    )
    rows = store.serving(objective=THROUGHPUT)
    assert {(row.implementation, row.rank) for row in rows} == {("whole", 1), ("lossy", None)}


def test_serving_runs_rank_together_only_under_one_load(store):
    loads = [
        *({}, {"request_rate": 2}, {"max_concurrency": 8}, {"model_id": "acme/large"}),
        *({"total_input_tokens": 9000}, {"total_output_tokens": 5000}),
    ]
    add_file(store, lines([VLLM | each for each in loads]).decode(), hardware="8xH100")
    add_file(store, VLLM | {"output_throughput": 300}, hardware="8x H100", candidate="tuned")
    assert sorted(each.runs for each in store.groups()) == [1, 1, 1, 1, 1, 2]
    (best,) = store.serving("impl:tuned", objective=THROUGHPUT, where="ttft_ms<=50")
    assert (best.value, best.hardware) == (300, "8× H100")
    assert best.observed_at == "2026-05-01T12:00:00.000Z"


def test_sglang_is_one_configuration_whatever_its_seed(store):
    changes = ({}, {"random_seed": 2}, {"disable_cuda_graph": True})
    rows = [
        SGLANG | {"server_info": SGLANG["server_info"] | each, "output_throughput": n + 1}
        for n, each in enumerate(changes)
    ]
    add_file(store, lines(rows).decode(), hardware="H100")
    (group,) = store.groups()
    ranks = store.rank_implementations(group.group)
    assert (group.hardware, [each.runs for each in ranks]) == ("2× H100", [1, 2])


def test_mlperf_groups_and_the_rows_that_do_not_rank(store):
    apart = [
        *({"Model": "resnet-99.9"}, {"Scenario": "Server"}, {"Scenario": "Interactive"}),
        *({"Category": "open"}, {"Suite": "edge"}, {"version": "v9.8"}, {"a#": 4}, {"Nodes": 2}),
        {"Category": "open", "UsedModel": "pruned"},
        {"Accelerator": "N/A", "a#": 0, "Processor": "Some CPU"},
    ]
    invalid = [{"errors": 1, "System": "A"}, {"compliance": 0, "System": "B"}]
    stream = {"Scenario": "SingleStream", "Performance_Units": "Latency (ms)"}
    latencies = [stream | {"Performance_Result": value} for value in (2, 1)]
    changes = [{}, *apart, *invalid, *latencies, {"Performance_Units": "Watts"}]
    notices = add_file(store, [MLPERF | each for each in changes]).notices
    assert sorted(each.runs for each in store.groups()) == [1] * len(apart) + [2, 3]
    assert [(row.value, row.rank) for row in store.runs() if row.unit == "ms"] == [(1, 1), (2, 2)]
    assert {row.implementation for row in store.runs() if not row.rank} == {"Acme · A", "Acme · B"}
    assert "results in Watts" in str(notices)


def run_tool(*command):
    environment = os.environ | {"GOFLAGS": "-mod=mod", "GOPROXY": "off", "GOTOOLCHAIN": "local"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def with_pyperf(milliseconds):
    Path("out.json").unlink(missing_ok=True)
    run_tool(
        *(sys.executable, "-m", "pyperf", "timeit", "--name", "nap", "-o", "out.json"),
        *("-p", "2", "-n", "4", "-l", "1", "-s", "import time", f"time.sleep({milliseconds}/1000)"),
    )
    return "out.json"


def with_go(milliseconds):
    write_file("go.mod", "module example.org/nap\ngo 1.19\n")
    write_file(
        "nap_test.go",
        f"""package nap
import ("fmt"; "testing"; "time")
func BenchmarkNap(b *testing.B) {{
    b.Run("n=1", func(b *testing.B) {{
        fmt.Println("napping")
        for i := 0; i < b.N; i++ {{ time.Sleep({milliseconds} * time.Millisecond) }}
    }})
}}""",
    )
    options = ("-vet", "off", "-bench", ".", "-benchtime", "2x", "-count", "6", "-benchmem")
    write_file("out.txt", run_tool(servers.program("go"), "test", *options))
    return "out.txt"


def with_asv(milliseconds):
    """The benchmark's own code stays the same, and the code that it calls changes."""
    git = ("git", "-c", "user.name=Ada", "-c", "user.email=ada@example.org")
    asv = (sys.executable, "-m", "asv")
    settings = {"project": "nap", "repo": ".", "branches": ["HEAD"], "environment_type": "existing"}
    write_file("asv.conf.json", {"version": 1, **settings})
    write_file("benchmarks/__init__.py", "")
    write_file("benchmarks/job.py", f"import time\ndef nap(): time.sleep({milliseconds} / 1000)\n")
    write_file(
        "benchmarks/suite.py",
        "from . import job\ndef time_nap(n): job.nap()\n"
        "time_nap.params, time_nap.param_names = [1], ['n']\n"
        "time_nap.number, time_nap.repeat, time_nap.rounds, time_nap.warmup_time = 1, 8, 1, 0\n",
    )
    Path.home().mkdir(exist_ok=True)
    run_tool(*git, "init")
    run_tool(*git, "commit", "--allow-empty", "-m", str(milliseconds))
    commit = run_tool("git", "rev-parse", "HEAD").strip()
    run_tool(*asv, "machine", "--yes")
    run_tool(*asv, "run", "--python=same", "--set-commit-hash", commit)
    (path,) = Path("results").glob(f"*/{commit[:8]}*.json")
    assert json.loads(path.read_text())["commit_hash"] == commit
    return path


@pytest.mark.slow
@pytest.mark.parametrize("measure", [with_pyperf, with_go, with_asv])
def test_the_real_tools_twice_and_a_gate_between(store, cli, measure):
    for revision, milliseconds in (("main", 10), ("slow", 100)):
        cli("add", measure(milliseconds), "--revision", revision, *FLAGS)
        (row,) = store.runs(f"revision:{revision}")
        assert milliseconds <= row.value / 1e6 < milliseconds + 500
    assert [each.runs for each in store.groups()] == [2]
    cli("compare", "revision:main", "revision:slow", "--fail-if-slower", "50%", code=5)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"Action":"output","Output":"BenchmarkA-2 \\t1\\t5 ns/op\\n"}\n', "without -json"),
        ("12:00:01 goarch: arm64\n12:00:02 BenchmarkA-2 100 5 ns/op\n", "without time stamps"),
        ("-----\nBenchmark   Time   CPU   Iterations\nBM_A  1 ns  1 ns  9\n", "--benchmark_out"),
        ("Benchmark  (n)  Mode  Cnt  Score   Error  Units\nA.b 1 avgt 5 1 ± 0 s/op\n", "-rf json"),
        (".....\nMean +- std dev: 10.0 ns +- 0.1 ns\n", "pyperf's console.*-o FILE"),
        ("Benchmark 1: ls\n  Time (mean ± \u03c3):   1.0 ms ± 0.1 ms\n", "--export-json"),
        ("Name (time in us)   Min   Max\ntest_a  1.0  2.0\n", "--benchmark-json"),
        ("| model | ngl | t/s |\n| --- | --: | --: |\n| tiny | 99 | 2.5 ± 0.1 |\n", "-o json"),
        ("==== Serving Benchmark Result ====\nSuccessful requests: 9\n", "--save-result"),
        ("====\nMLPerf Results Summary\n====\nScenario : Offline\n", "summary_results.json"),
        ("running 1 test\ntest a ... bench:   1,234 ns/iter (+/- 12)\n", "Rust's own"),
        ("it took a while\n", "found the text.*kistore reads"),
        ([MLPERF | {"Performance_Units": "Watts"}], "no results, only results in Watts"),
        ({"context": {}, "benchmarks": [{"name": "a", "skipped": True}]}, "no results.*skipped"),
        ({"machine_info": {}, "benchmarks": []}, "it has no results"),
        ("n,a (ms)\n1,\n2,\n", "no results, only cells without a value"),
    ],
)
def test_a_refusal_says_what_the_file_is(store, content, words):
    with pytest.raises(InputError, match=words):
        add_file(store, content)


def test_a_commit_without_results_does_not_stop_a_history(store):
    write_file("results/box/a.json", ASV)
    write_file("results/box/b.json", ASV | {"results": {}})
    assert "b.json: passed over: it has no results" in str(store.add("results", **UNSAID).notices)
    assert len(list(store.runs())) == 4


def test_a_custom_result_may_have_braces_in_its_texts(store):
    add_file(store, [{"name": "get /{id}", "extra": '{"a": 1}', "unit": "ms", "value": 1}])
    assert [row.workload for row in store.runs()] == ["get /{id}"]


def asv_file(**changes):
    return ASV | {"results": {"time_a": [[1]]}} | changes


def pyperf_file(version):
    metadata = PYPERF["metadata"] | {"commit_id": COMMIT, "python_version": version}
    return PYPERF | {"metadata": metadata, "benchmarks": PYPERF["benchmarks"][:1]}


# The files of each case differ in one thing, which must give two groups.
APART = {
    "asv's CPUs": [asv_file(params={"cpu": "X", "num_cpu": n}) for n in ("2", "64")],
    "asv's old requirements": [asv_file(params={"numpy": v}) for v in ("1.8", "2.0")],
    "asv's interpreters": [asv_file(python=f"/home/ada/{env}/python") for env in "ab"],
    "asv's 1 and 1.0": [asv_file(results={"time_a": [[1, 2], [["1", "1.0"]]]})],
    "JMH's versions": [[jmh_result("ss", "s/op", 1, [], params={"v": v})] for v in ("1.1", "1.10")],
    "Go's versions": ["BenchmarkA/v=1.2-2 1 5 ns/op\nBenchmarkA/v=1.20-2 1 6 ns/op\n"],
    "Go's packages": ["".join(f"BenchmarkA-2 1 5 ns/op\nok  \t{p}\t1s\n" for p in "aba")],
    "Python under a project's commit": [pyperf_file("3.9.0"), pyperf_file("3.13.0")],
    "SGLang's lengths": [
        SGLANG | {"random_output_len": n, "total_output_tokens": n * 5 + 3} for n in (2000, 2800)
    ],
}


@pytest.mark.parametrize("name", APART)
def test_what_differs_does_not_rank_together(store, name):
    for content in APART[name]:
        add_file(store, content)
    assert [each.runs for each in store.groups()] == [1, 1]


def test_go_pools_the_samples_of_one_package_without_its_heading(store):
    add_file(store, "".join(f"BenchmarkA-2 1 {n} ns/op\nok  \ta\t1s\n" for n in (4, 6)))
    assert [(row.workload, row.value) for row in store.runs()] == [
        ("a.BenchmarkA · gomaxprocs=2", 5)
    ]


def test_a_home_folder_in_asvs_file_is_gone_once_that_is_erased(store, cli):
    (notice,) = add_file(store, asv_file(python="/home/ada/env/python")).notices
    cli(*notice.partition("kistore ")[2].split())
    assert b"/home/ada" not in stored_bytes(store)


@pytest.mark.parametrize("setting", [{"cuda_graph_max_bs": 8}, {"grammar_backend": "outlines"}])
def test_sglang_servers_that_differ_in_a_setting_compete(store, setting):
    changes = ({}, {"port": 1, "max_total_num_tokens": 2}, setting)
    rows = [
        SGLANG | {"server_info": SGLANG["server_info"] | each, "output_throughput": n + 1}
        for n, each in enumerate(changes)
    ]
    add_file(store, lines(rows).decode())
    (group,) = store.groups()
    assert [each.runs for each in store.rank_implementations(group.group)] == [1, 2]


@pytest.mark.parametrize(("row", "key"), [(VLLM, "tp"), (VLLM, "label"), (LLAMA, "model_filename")])
def test_results_that_are_pooled_although_they_differ_get_a_note(store, row, key):
    def notices(*values):
        text = lines([row | {key: value} for value in values]).decode()
        return str(add_file(store, text, candidate="x").notices)

    assert "although they differ" not in notices("a", "a")
    assert f"although they differ in {key}" in notices("a", "b")


def test_a_custom_value_may_be_negative(store):
    add_file(store, [{"name": "x", "unit": "dB", "value": -3}])
    assert [row.value for row in store.runs()] == [-3]
