"""Real files of benchmark tools, against figures that were worked out apart from kistore."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import kistore

from ..support import servers
from ..support.result_files import FLAGS, UNSAID

# File: the statuses of its runs, and the smallest time in ns among them.
FACTS = {
    "sol/rocm-linear-backward/trace.jsonl": ({"passed": 3}, 36_288),
    "flashinfer/gpt5-gemm/trace.jsonl": ({"passed": 22, "incorrect_numerical": 3}, 91_136),
    "flashinfer/2025-08-gemm/trace.jsonl": ({"passed": 129}, None),
    "flashinfer/qwen-dsa/trace.jsonl": ({"runtime_error": 23}, None),
    "nvbench/test_ref.json": ({"passed": 88}, 3_057),
    "nvbench/2021-12-throughput.json": ({"passed": 2}, 264_787),
    "nvbench/2021-12-skip.json": ({"passed": 40}, None),
    "nvbench/2021-06-test.json": ({"passed": 8, "runtime_error": 6}, None),
    "gbench/action-fib.json": ({"passed": 2}, 214.99),
    "gbench/scope-gpu-to-host.json": ({"passed": 26}, 19_060),
    "gbench/generated-1.7.1-repeats-nan-error.json": ({"passed": 3, "runtime_error": 1}, 0.749),
    "gbench/google-test1_run1-handwritten.json": ({"passed": 14}, None),
    "pytest-benchmark/cachew-0003.json": ({"passed": 32}, 6_601_609),
    "pytest-benchmark/action-several-units.json": ({"passed": 4}, 143.76),
    "pytest-benchmark/2015-storage-0001.json": ({"passed": 1}, 220.17),
    "hyperfine/1brc.json": ({"passed": 2}, 11_818_133_334),
    "hyperfine/generated-1.15-failed-params.json": ({"passed": 2, "runtime_error": 2}, 11_904_152),
    "liger/2024-09.csv": ({"passed": 410}, None),
    "liger/2026-08-cutedsl.csv": ({"passed": 165}, None),
    "kernelbench/emilio-gemini-l1.json": (
        {"passed": 37, "failed": 26, "compile_error": 35},
        145_000,
    ),
    "kernelbench/yenhao-codex-l1.json": ({"passed": 42, "failed": 9, "compile_error": 3}, None),
    "triton/cs336-layer-norm-backward.csv": ({"passed": 60}, None),
}


@pytest.mark.parametrize("name", FACTS)
def test_counts_and_smallest_times(store, data, name):
    store.add(data / "results" / name, **UNSAID)
    (statuses, smallest), runs = FACTS[name], list(store.runs())
    assert Counter(row.status if row.status in statuses else "failed" for row in runs) == statuses
    if smallest:
        assert min(row.value for row in runs if row.rank) == pytest.approx(
            smallest, abs=0.001 if smallest < 1 else 0.005
        )
    assert store.add(data / "results" / name, **UNSAID).added == 0


@pytest.mark.slow
def test_the_whole_folder(store, data, cli):
    notices = store.add(data / "results", **UNSAID).notices
    assert [each for each in notices if "passed over" in each and "SOURCES" not in each] == []

    def values(query):
        return [row.value for row in store.rank(query)]

    assert values("op:gemm_n_4096_k_4096 m=256") == [18_775, 43_189, 43_212]
    assert len(list(store.groups("op:gemm_n_4096_k_4096"))) == 43
    assert len(list(store.groups("dsa_sparse"))) == 23
    assert values("op:simple gpu:GV100") == [1_003_472]
    assert store.show(store.rank("op:simple gpu:GV100")[0].digest).samples == 499
    speed = "op:cross_entropy operation_mode=forward"
    assert values(f"{speed} V=4096 A100") == [532_416, 875_136]
    assert values(f"{speed} BT=4096 B200") == [922_624, 961_536, 1_350_656]
    assert values("kernelbench problem=1 gpu:4090") == [4_670_000, 22_100_000]
    best = max(store.runs("cs336"), key=lambda row: row.value)
    assert (best.implementation, best.value, best.rank, best.unit) == (
        "Triton",
        423.996794,
        1,
        "gb_s",
    )
    (sleep,) = store.runs('impl:"sleep 0.1"')
    assert ("mean", 107_534_464) in [
        (m.statistic, m.value) for m in store.show(sleep.digest).measurements
    ]
    (amd,) = store.runs("linear_backward m=64")
    assert (amd.statistic, store.show(amd.digest).sections["environment"]["hardware.vendor"]) == (
        "median",
        "amd",
    )
    for leader in (row for row in store.runs() if row.rank == 1 and row.metric == "latency"):
        assert (leader.status, leader.unit, leader.value > 0.5) == ("passed", "ns", True)
        assert leader.statistic in ("mean", "median")
    one, other = store.rank("1brc")
    assert "too few samples to tell" in cli("compare", one.digest, other.digest).stdout
    assert store.verify()


def test_a_local_trace_lands_in_the_published_groups(catalog, data):
    folder = Path(shutil.copytree(data / "results/flashinfer/hf-fused-add-rmsnorm", "local"))
    groups = {each.group for each in catalog.groups()}
    catalog.add(folder / "trace.jsonl", labels={"origin": "local"})
    runs = list(catalog.runs("label:origin=local"))
    assert (len(runs) > 1, {row.group for row in runs} <= groups) == (True, True)
    (first,) = catalog.runs("label:origin=local batch_size=6")
    spec = catalog.show(first.digest).manifest["spec"]
    assert [spec[f"{role}Digest"][7:15] for role in ("workload", "protocol", "environment")] == [
        "da6158f0",
        "7d44d206",
        "f4292a8b",
    ]


def test_one_byte_of_any_source_changes_the_implementation(data):
    folder = Path(shutil.copytree(data / "results/sol/nvidia-rmsnorm", "local"))
    solution, found = json.loads((folder / "solution_cuda.json").read_text()), set()
    folder.chmod(0o755)
    for source in (None, *solution["sources"]):
        if source:
            source["content"] += " "
        (folder / "changed.json").write_text(json.dumps(solution))
        found.add(list(kistore.digest_files(folder / "changed.json"))[-1].digest)
    assert len(found) == 4


def with_hyperfine(seconds):
    Path("job.sh").write_text(f"sleep {seconds}")
    command = [
        servers.program("hyperfine"),
        "--runs",
        "12",
        "--export-json",
        "out.json",
        "sh job.sh",
    ]
    subprocess.run(command, check=True, capture_output=True)


def with_pytest(seconds):
    test = f"import time\ndef test_it(benchmark):\n benchmark.pedantic(time.sleep, [{seconds}], "
    test += "rounds=12)"
    Path("test_job.py").write_text(test)
    command = [sys.executable, "-B", "-m", "pytest", "test_job.py", "--benchmark-json", "out.json"]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    subprocess.run(command, check=True, capture_output=True, env=environment)


@pytest.mark.slow
@pytest.mark.parametrize("measure", [with_hyperfine, with_pytest])
def test_the_real_tools_twice_and_a_gate_between(store, cli, measure):
    for revision, seconds in (("main", 0.05), ("same", 0.05), ("slow", 0.2)):
        measure(seconds)
        cli("add", "out.json", "--revision", revision, *FLAGS)
    assert [each.runs for each in store.groups()] == [3]
    gate = ("--fail-if-slower", "75%")
    cli("compare", "revision:main", "revision:same", *gate)
    assert (
        "slower: REGRESSION"
        in cli("compare", "revision:main", "revision:slow", *gate, code=5).stdout
    )
