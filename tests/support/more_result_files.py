"""Small made-up files of the serving, GPU and library tools, with the runs that each must give."""

import json
import math

COMMIT, NEXT_COMMIT = "1" * 40, "2" * 40

PYPERF = {
    "version": "1.0",
    "metadata": {"python_implementation": "cpython", "python_version": "3.12.1 (64-bit)"},
    "benchmarks": [
        {
            "metadata": {"name": "parse"},
            "runs": [
                {"warmups": [[1, 9.0]]},
                {"warmups": [[1, 9.0]], "values": [0.001, 0.002]},
                {"values": [0.006]},
            ],
        },
        {"metadata": {"name": "heap", "unit": "byte"}, "runs": [{"values": [100, 300]}]},
    ],
}
ASV = {
    "commit_hash": COMMIT,
    "date": 1_700_000_000_000,
    "params": {"arch": "x86_64", "os": "Linux 6.1"},
    "python": "3.12",
    "result_columns": ["result", "params", "version", "started_at", "samples"],
    "results": {
        "b.time_sort": [[0.001, None, math.nan, 0.004], [["1", "2"], ["'up'", "'down'"]], "v"],
        "b.peakmem_sort": [[4096]],
    },
    "version": 2,
}
GO = """goos: linux
goarch: arm64
pkg: example.org/a
BenchmarkJoin/n=8/wide-4   \t 100\t 10.0 ns/op\t 16 B/op\t 1 allocs/op
{"level": "info", "unit": "x"}
BenchmarkJoin/n=8/wide-4   \t 100\t 14.0 ns/op\t 16 B/op\t 1 allocs/op
--- FAIL: BenchmarkBroken
FAIL\texample.org/a\t0.1s
pkg: example.org/b
BenchmarkJoin/n=8/wide-4   \tsomething that it printed
     100\t 2500 ns/op
ok  \texample.org/b\t0.1s
"""
CRITERION = """Benchmarking hash: Analyzing
hash                    time:   [990.00 ns 1.0200 µs 1.0500 µs]
                        change: [-2.0000% +0.1000% +1.0000%] (p = 0.50 > 0.05)
sorting_networks/odd_even/64
                        time:   [240.00 ps 250.00 ps 260.00 ps]
                        thrpt:  [3.5 GiB/s 3.7 GiB/s 3.9 GiB/s]
                 change:
                        time:   [-1.0000% +0.5000% +2.0000%] (p = 0.50 > 0.05)
"""


def jmh_result(mode, unit, score, raw, **more):
    metric = {"score": score, "scoreError": "NaN", "scoreUnit": unit, "rawData": raw}
    return {"benchmark": "a.B.get", "mode": mode, "threads": 1, "primaryMetric": metric, **more}


JMH = [
    jmh_result("thrpt", "ops/ms", 3.0, [[1.0, 2.0], [6.0]], params={"size": "10"}),
    jmh_result("avgt", "us/op", 2.5, [[2.5]]),
]


def action_entry(commit, date, tool, *benches):
    author = {"email": "ada@example.org"}
    rows = [
        {"name": name, "value": value, "unit": unit, **more} for name, value, unit, more in benches
    ]
    return {"commit": {"id": commit, "author": author}, "date": date, "tool": tool, "benches": rows}


HISTORY = {
    "lastUpdate": 1,
    "repoUrl": "https://example.org/ada/engine",
    "entries": {
        "Core": [
            action_entry(
                COMMIT, 1_700_000_000_000, "cargo", ("fib", 250, "ns/iter", {"range": "± 3"})
            ),
            action_entry(NEXT_COMMIT, 1_700_000_060_000, "cargo", ("fib", 500, "ns/iter", {})),
        ]
    },
}
DATA_JS = f"window.BENCHMARK_DATA = {json.dumps(HISTORY, indent=2)}"
CUSTOM = [
    {"name": "load", "unit": "req/s", "value": 70},
    {"name": "boot", "unit": "ms", "value": 2},
]

LLAMA = {
    "build_commit": "1234e567",
    "build_number": 7,
    "backends": "CUDA",
    "model_type": "tiny 1B Q4_0",
    "n_batch": 2048,
    "flash_attn": True,
    "n_prompt": 512,
    "n_gen": 0,
    "n_depth": 0,
    "avg_ts": 1500.123456,
    "stddev_ts": 0.5,
}
LLAMA_CSV = (
    f"ggml_cuda_init: found 1 device, with: this, and that\n{','.join(LLAMA)}\n"
    '"1234e567","7","CUDA","tiny 1B Q4_0","2048","1","512","0","0","1500.123456","0.5"\n'
)

_NCU_HEADER = (
    "ID,Process ID,Process Name,Kernel Name,Block Size,Grid Size,Device,CC,Section Name,"
    "Metric Name,Metric Unit,Metric Value"
)


def ncu_csv(*rows):
    """Each row is a launch's id and grid, and a metric's name, unit and value."""
    cells = [
        [
            n,
            "9",
            "app",
            "scale(float *, int)",
            "(128, 1, 1)",
            f"({grid}, 1, 1)",
            "0",
            "9.0",
            "S",
            *m,
        ]
        for n, grid, *m in rows
    ]
    text = "".join(
        ",".join(f'"{c}"' for c in row) + "\n" for row in [_NCU_HEADER.split(","), *cells]
    )
    return f"==PROF== Connected to process 9 (app)\nits output, with commas\n{text}"


NCU = ncu_csv(
    (0, 4, "Elapsed Cycles", "cycle", "1,000,000"),
    (0, 4, "Duration", "ns", "2,000"),
    (0, 4, "gpu__time_duration.sum", "ns", "2,000"),
    (0, 4, "", "", ""),
    (1, 4, "Duration", "usecond", "4.00"),
    (2, 8, "Duration", "ms", "1.50"),
)

VLLM = {
    "date": "20260501-120000",
    "backend": "openai",
    "model_id": "acme/tiny",
    "num_prompts": 10,
    "request_rate": "inf",
    "completed": 10,
    "total_input_tokens": 1000,
    "total_output_tokens": 500,
    "request_goodput:": None,
    "output_throughput": 250.5,
    "p99_ttft_ms": 40.0,
    "mean_tpot_ms": 0.0,
}
SGLANG = {
    "backend": "sglang",
    "dataset_name": "random",
    "request_rate": math.inf,
    "max_concurrency": 4,
    "server_info": {"model_path": "acme/tiny", "tp_size": 2, "api_key": None, "random_seed": 1},
    "completed": 10,
    "output_throughput": 300.0,
}
MLPERF = {
    "ID": "9.9-0001",
    "Submitter": "Acme",
    "Availability": "available",
    "Category": "closed",
    "Suite": "datacenter",
    "System": "Rack",
    "Model": "resnet",
    "Scenario": "Offline",
    "Nodes": 1,
    "Accelerator": "NVIDIA X1",
    "a#": 8,
    "Software": "stack 1",
    "compliance": 1,
    "errors": 0,
    "version": "v9.9",
    "inferred": 0,
    "Performance_Result": 1000.5,
    "Performance_Units": "Samples/s",
}

# Each file, with the workload and value of each run. The first word of its key is its format.
MORE_FILES = {
    "pyperf": (PYPERF, {("parse", 3_000_000), ("heap", 200)}),
    "asv": (
        ASV,
        {
            ("b.time_sort · param1=1, param2=up", 1_000_000),
            ("b.time_sort · param1=1, param2=down", None),
            ("b.time_sort · param1=2, param2=down", 4_000_000),
            ("b.peakmem_sort", 4096),
        },
    ),
    "go": (
        GO,
        {
            ("example.org/a.BenchmarkJoin · arg1=wide, gomaxprocs=4, n=8", 12),
            ("example.org/a.BenchmarkBroken · gomaxprocs=4", None),
            ("example.org/b.BenchmarkJoin · arg1=wide, gomaxprocs=4, n=8", 2500),
        },
    ),
    "criterion": (
        CRITERION,
        {("hash", 1020), ("sorting_networks · function=odd_even, value=64", 0.25)},
    ),
    "jmh": (
        JMH,
        {
            ("a.B.get · mode=thrpt, size=10, threads=1", 3000),
            ("a.B.get · mode=avgt, threads=1", 2500),
        },
    ),
    "action": (CUSTOM, {("load", 70), ("boot", 2_000_000)}),
    "action history": (DATA_JS, {("Core: fib", 250), ("Core: fib", 500)}),
    "llama-bench": ([LLAMA], {("tiny 1B Q4_0 · n_depth=0, n_gen=0, n_prompt=512", 1500.123456)}),
    "llama-bench csv": (
        LLAMA_CSV,
        {("tiny 1B Q4_0 · n_depth=0, n_gen=0, n_prompt=512", 1500.123456)},
    ),
    "ncu": (
        NCU,
        {
            ("scale(float *, int) · block=128x1x1, grid=4x1x1", 3000),
            ("scale(float *, int) · block=128x1x1, grid=8x1x1", 1_500_000),
        },
    ),
    "vllm": (VLLM, {("unnamed dataset, 10 requests, 100 prompt tokens, 50 output tokens", None)}),
    "sglang": (SGLANG, {("random, concurrency=4, 10 requests", 300)}),
    "mlperf": ([MLPERF], {("resnet · Offline", 1000.5)}),
}


def as_text(content):
    return content if isinstance(content, str) else json.dumps(content, indent=1)
