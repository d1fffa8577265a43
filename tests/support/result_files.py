"""Small result files of each tool, and the facts that such files may leave unsaid."""

import json
import math
from pathlib import Path

from kistore.importers.reader import Reader

from .build import lines

DEFINITION = {
    "name": "scale",
    "axes": {"N": {"type": "var"}, "H": {"type": "expr", "expression": "(N + 1) // 2"}},
    "inputs": {
        "x": {"shape": ["N", "H"], "dtype": "half"},
        "2s": {"shape": None, "dtype": "float"},
    },
    "outputs": {"y": {"shape": ["N"], "dtype": "half"}},
}
SOLUTION = {
    "name": "mine",
    "definition": "scale",
    "spec": {"language": "cuda_cpp", "entry_point": "k.cu::run"},
    "sources": [{"path": "k.cu"}, {"path": "inc/k.h", "content": "header"}],
}


UNSAID = {"hardware": "unknown", "observed_at": "unknown"}
FLAGS = ("--hardware", "unknown", "--observed-at", "unknown")


def trace(ms=0.1045605, **evaluation):
    workload = {"axes": {"N": 5}, "inputs": {"2s": {"type": "scalar", "value": 0.5}}}
    found = {
        "status": "PASSED",
        "environment": {"hardware": "H100"},
        "performance": {"latency_ms": ms},
    }
    found |= {"timestamp": "2026-07-01T12:00:00.9999", "correctness": {"max_absolute_error": "NaN"}}
    return {
        "definition": "scale",
        "solution": "mine",
        "workload": workload,
        "evaluation": found | evaluation,
    }


def gbench_row(name, time, **more):
    return {"name": name, "real_time": time, "time_unit": "us", **more}


def summary(tag, value):
    return {"tag": tag, "data": [{"name": "value", "value": value}]}


FILES = {
    "gbench": (
        {
            "context": {},
            "benchmarks": [
                *(gbench_row("copy/size:8", time, bytes=math.nan) for time in (1, 3)),
                gbench_row("copy/size:8_stddev", 0.1),
                gbench_row("copy/size:9", 0, error_occurred=True),
                gbench_row("copy/size:10_mean", 7),
            ],
        },
        {("copy · size=8", 2000), ("copy · size=9", None), ("copy · size=10", 7000)},
    ),
    "nvbench": (
        {
            "devices": [{"id": 0, "name": "X", "sm_version": 900}],
            "benchmarks": [
                {
                    "name": "scan",
                    "states": [
                        {
                            "device": 0,
                            "summaries": [
                                summary("nv/cold/walltime", "9"),
                                summary("nv/cold/time/gpu/mean", "1e-06"),
                            ],
                        },
                        {"device": 0, "is_skipped": True, "skip_reason": "no"},
                        {"device": 0, "is_skipped": True, "skip_reason": "Unexpected error: x"},
                    ],
                }
            ],
        },
        {("scan", 1000), ("scan", None)},
    ),
    "pytest-benchmark": (
        {
            "benchmarks": [
                {
                    "fullname": "t.py::a[x]",
                    "stats": {"median": 1, "mean": 2, "min": 1, "max": 4, "rounds": 3},
                }
            ],
            "machine_info": {},
        },
        {("t.py::a · [id]=x", 10**9)},
    ),
    "hyperfine": (
        {
            "results": [
                {"command": "a 1", "median": 1, "mean": 1, "times": [1], "parameters": {"n": "1"}},
                {"command": "b", "median": 0, "mean": 0, "exit_codes": [None]},
            ]
        },
        {("a {n} vs b · n=1", 10**9), ("a {n} vs b", None)},
    ),
    "kernelbench": (
        {
            "1": [{"compiled": True, "correctness": True, "runtime": 2.5}],
            "2": {"compiled": False, "correctness": False, "runtime": -1},
            "level2": {"3_Conv.py": {"mean": 4}},
        },
        {
            ("kernelbench · problem=1", 2_500_000),
            ("kernelbench · problem=2", None),
            ("level2 · name=Conv, problem=3", 4_000_000),
        },
    ),
    "liger": (
        "kernel_name,kernel_provider,metric_unit,x_name,x_value,y_value_50\r\n"
        "rope,liger,ms,T,8,0.5\r\nrope,liger,MB,T,8,64\r\nrope,torch,ms,T,9,nan\r\n",
        {("rope · T=8", 500_000), ("rope · T=8", 64), ("rope · T=9", None)},
    ),
    "csv": ("N,a (ms),b (GB/s)\n256.000000,1.5,\n", {("results · N=256", 1_500_000)}),
}

GIVEN = {"hardware": "unknown", "observed_at": "2026-01-01T00:00:00Z"}


def read_results(source, **options):
    """With the facts that a file may leave unsaid, or its rows would get no further."""
    list(Reader((source,), GIVEN | options))


def hyperfine(command, parameters):
    result = {"command": command, "median": 1, "mean": 1, "parameters": parameters}
    return lines([{"results": [result]}])


def write_file(path, content):
    """Write text as it is, and anything else as JSON."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))


def add_file(store, content, path="results", **options):
    write_file(path, content)
    return store.add(path, **UNSAID | options)
