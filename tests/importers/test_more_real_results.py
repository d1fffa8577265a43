"""Real files of further tools and the reference faults, against answers worked out elsewhere."""

import json
import re
import shlex

import pytest

import kistore

from ..released.test_released_reader import released  # noqa: F401
from ..support.build import zstd
from ..support.result_files import FLAGS, UNSAID, add_file

# File: its count of runs; then a query, and the value and count of samples of its latest run.
FACTS = {
    "pyperf/telco.json": (1, "telco", 22_530_746, 120),
    "pyperf/track_memory.json": (1, "timeit", 7_368_704, 3),
    "asv/v2-results.json": (16, "time_sort n=10", 1175, 10),
    "asv/v1-results.json": (22, "time_latitude", 454_028, None),
    "go/crc-old.txt": (36, "poly=IEEE size=15 align=0", 46.55, 10),
    "go/two-packages.txt": (4, "csrf.BenchmarkAppendMsgitem", 0.3733, 1),
    "criterion/fib-20": (1, "fib", 18_204, 100),
    "criterion/console.txt": (5, "op:file", 0.3239, None),
    "jmh/six.json": (6, "compute_sameKey computeType=Caffeine", 152_520_132.344, 3),
    "jmh/params.json": (1, "paramA=17 paramB=33", 3_376_238_873.123, 3),
    "llama-bench/gpt-oss.jsonl": (10, "n_prompt=512 n_depth=0", 1472.012844, 1),
    "llama-bench/qwen3-coder.csv": (2, "n_gen=128", 97.336351, None),
    "mlperf/summary_results.json": (10, "impl:mlcommons-13fce262fb79", 0.375843, None),
    "ncu/copy_blocked.csv": (1, "copy_blocked sm_75", 21_058_944, 1),
    "action-custom/bigger.json": (2, "Memory", 150, None),
    "action-history/data.js": (62, "bench_fib_10", 252, None),
}


@pytest.mark.parametrize("name", FACTS)
def test_counts_and_values(store, data, name):
    count, query, value, samples = FACTS[name]
    store.add(data / "more-results" / name, **UNSAID)
    row = max(store.runs(query), key=lambda row: row.observed_at)
    run = store.show(row.digest)
    counted = run.samples or run.manifest["spec"].get("measurements", [{}])[0].get("sampleCount")
    assert (len(list(store.runs())), counted) == (count, samples)
    assert row.value == pytest.approx(value, rel=1e-9)
    assert store.add(data / "more-results" / name, **UNSAID).added == 0


def test_the_whole_folder(store, data):
    notices = store.add(data / "more-results", **UNSAID).notices
    passed_over = [re.search(r"([^/]*): passed over", each) for each in notices]
    assert {each[1] for each in passed_over if each} == {"SOURCES.tsv", "v2-benchmarks.json"}
    assert len(list(store.runs())) == sum(count for count, *_ in FACTS.values()) + 2
    rows = store.serving(objective="output_token_throughput_tps")
    assert {round(row.value, 3) for row in rows if row.rank} >= {696.601, 7420.078}
    assert store.verify()


def summary_row(run, configuration):
    """Return the row of MLPerf's summary that a run of the catalog was made from."""
    spec, native, options = run["spec"], run["spec"]["sourceNative"], configuration["options"]
    submitter, _, scenario = run["metadata"]["title"].split(" · ")
    version, ident = native["externalId"].split("/")
    return {
        "ID": ident,
        "version": version,
        "Submitter": submitter,
        "Scenario": scenario,
        "Category": "closed",
        "Suite": "datacenter",
        "Model": native["benchmark"],
        **{key.title(): text for key, text in options.items()},
        "weight_data_types": configuration.get("dtype"),
        "Accelerator": spec["topology"]["acceleratorModel"],
        "a#": spec["topology"]["acceleratorsPerNode"],
        "Nodes": spec["topology"]["nodeCount"],
        "Performance_Result": native["metrics"]["performance_result"],
        "Performance_Units": native["metrics"]["performance_units"],
    }


def test_mlperf_rows_get_the_digests_of_the_catalog(store, data):
    with zstd.open(data / "kernelindex/catalog.jsonl.zst", "rt") as catalog:
        found = [json.loads(line) for line in catalog if '"serving_' in line[:30]]
    runs = [each["row"] for each in found if each["table"] == "serving_runs"]
    configurations = {each["row"]["id"]: each["row"].get("manifest") for each in found}
    rows = [summary_row(r["manifest"], configurations[r["configurationId"]]["spec"]) for r in runs]
    add_file(store, rows)
    assert len(runs) == 722
    assert {row.digest for row in store.runs()} == {each["runDigest"] for each in runs}


@pytest.mark.slow
def test_files_keep_the_digests_of_the_release_or_say_what_supersedes_what(data, cli, released):  # noqa: F811
    released("add", data / "results", *FLAGS)
    store = kistore.open(".kistore")
    before = {row.digest for row in store.runs()}
    notices = store.add(data / "results", **UNSAID).notices
    (notice,) = (each for each in notices if "older runs" in each)
    # Only this file came from a debug build, which used to rank with release builds.
    assert "generated-1.7.1-repeats-nan-error.json" in notice
    pairs = re.findall(r"kistore supersede (\w+) (\w+)", notice)
    new = {row.digest[7:19] for row in store.runs() if row.digest not in before}
    assert (len(pairs), {digest for _, digest in pairs}) == (4, new)
    for pair in pairs:
        cli("supersede", *pair)
    assert "older runs" not in str(store.add(data / "results", **UNSAID).notices)


def gate(main, pr):
    return (
        f"add {main} --revision main; add {pr} --revision pr; "
        "compare revision:main revision:pr --fail-if-slower 5%"
    )


# The commands of a fault, the last one's exit code, and a pattern for all that they print.
FAULTS = [
    (gate("same-command-main.json", "same-command-pr.json"), 5, r"1.00 s .* 2.00 s"),
    ("add same-row-main.csv --name-column name", 0, "name and parameters of an earlier row"),
    (
        "add unit-column.csv --axes n --name-column name --columns value --unit us; runs",
        0,
        r"1 +900.0 µs +a .*2 +1.10 ms +b ",
    ),
    (
        "add dropped-column.csv --axes N --name-column kernel --columns 'time (ms)'; runs",
        0,
        r"gpu.*correct.* 1 +2.00 ms +tiled",
    ),
    ("add kb-old.json kb-new.json; compare kb-old kb-new", 6, "Attention.*RowSum"),
    ("add softmax matmul", 0, "share the name results"),
    ("add gb-map.json gb-socket.json", 0, "share the benchmark name BM_Create"),
    (
        "add dirty-before.json dirty-after.json; rank test_f --by implementation",
        0,
        r"1 +10.0 ms.*2 +20.0 ms",
    ),
    (gate("pt-small.json", "pt-large.json"), 6, r"data=\[1, 2\]"),
    (gate("gb-release.json", "gb-debug.json"), 6, "library_build_type"),
    ("add hf-old-parameter.json; groups", 0, "(?=.*parameter=1)(?=.*parameter=2)"),
    ("add gb-process-time.json; runs", 0, r"(?=.* 1 +10.0 ns)(?=.* 1 +20.0 ns)"),
    ("add bare-unit.csv; runs", 0, "10.1 TFLOPS +TFLOPS +bare-unit · M=128 "),
    (
        "add hyperfine.csv --name-column command --columns median --unit s; runs",
        0,
        "1 +100.0 ms +a .*2 +200.0 ms +b ",
    ),
    ("add percentiles.csv", 1, "--columns"),
    ("add axis-not-a-number.csv --axes N", 1, "#DIV/0!"),
    ("add per-op.csv --axes N --unit ms/token; runs", 0, "1 +10.0 ms +a "),
    (gate("main.csv", "pr.csv"), 6, "one --task"),
    (gate("hf-added-main.json", "hf-added-pr.json"), 6, "one --task"),
    *((f"add gb-{name}.json; runs", 0, "10.0 ns") for name in ("nan", "backslash", "log-line")),
    ("add serving.jsonl", 1, "serving benchmark does not say which model"),
    ("add go.txt; runs", 0, "10.5 ns"),
    ("add remarks.csv --axes N", 0, "left out: Remarks"),
    ("add header-only.csv", 1, "the table has no rows"),
]


@pytest.mark.parametrize(("commands", "code", "pattern"), FAULTS, ids=[c[:40] for c, *_ in FAULTS])
def test_the_reference_faults(store, data, cli, monkeypatch, commands, code, pattern):
    monkeypatch.setenv("KISTORE_STORE", str(store.path))
    monkeypatch.chdir(data / "faults")
    steps = [shlex.split(each) for each in commands.split(";")]
    results = [
        cli(*step, *(FLAGS if step[0] == "add" else ()), code=code if step is steps[-1] else 0)
        for step in steps
    ]
    assert re.search(pattern, "".join(each.output for each in results), re.S)
