"""Time four ways to sort a list on this machine, then store, rank and verify the results.

    python examples/demo.py FOLDER

The store and its key both go into FOLDER. Each call adds four more runs to the same group.
"""

import heapq
import inspect
import math
import platform
import random
import statistics
import subprocess
import sys
import time
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import kistore

LENGTH, SAMPLES, SEED = 2000, 41, 7


def builtin_sort(values):
    return sorted(values)


def heap_sort(values):
    heap = list(values)
    heapq.heapify(heap)
    return [heapq.heappop(heap) for _ in values]


def merge_sort(values):
    if len(values) < 2:
        return values
    middle = len(values) // 2
    return list(heapq.merge(merge_sort(values[:middle]), merge_sort(values[middle:])))


def quick_sort(values):
    if len(values) < 2:
        return values
    pivot, *rest = values
    lower, higher = [v for v in rest if v < pivot], [v for v in rest if v >= pivot]
    return [*quick_sort(lower), pivot, *quick_sort(higher)]


def manifest(kind, name, spec, **metadata):
    header = {"apiVersion": "kernelindex.dev/v1alpha1", "kind": kind}
    return {**header, "metadata": {"name": name, **metadata}, "spec": spec}


ARCHITECTURE = platform.machine().lower()
VECTOR = {"shape": ["n"], "dtype": "fp64"}
OPERATION = manifest(
    "OperationSpec",
    "sort",
    {
        "family": "sort",
        "axes": {"n": {"role": "variable", "type": "integer"}},
        "inputs": [{"name": "values", "tensor": VECTOR}],
        "outputs": [{"name": "ordered", "tensor": VECTOR}],
        "semantics": {"mutation": "none", "determinism": "deterministic"},
    },
)
WORKLOAD = manifest(
    "WorkloadCase",
    f"sort-{LENGTH}",
    {
        "operationSpecDigest": kistore.digest(OPERATION),
        "axes": {"n": LENGTH},
        "tensors": {
            "values": {
                "shape": [LENGTH],
                "dtype": "fp64",
                "data": {"generator": "uniform", "seed": SEED},
            }
        },
        "correctness": {"comparator": "exact"},
    },
    title=f"sort {LENGTH:,} floats",
)
PROTOCOL = manifest(
    "BenchmarkProtocol",
    "wall-clock",
    {
        "harness": {"name": "kistore demo"},
        "measurement": {"timer": "wall_clock", "samples": SAMPLES, "primaryStatistic": "median"},
    },
)
ENVIRONMENT = manifest(
    "ExecutionEnvironment",
    "this-machine",
    {
        "hardware": {
            "vendor": "unknown",
            "product": f"{ARCHITECTURE} CPU",
            "architecture": ARCHITECTURE,
        },
        "software": {
            "operatingSystem": platform.system(),
            "libraries": {"python": platform.python_version()},
        },
    },
)


def implementation_of(function):
    source = inspect.getsource(function).encode()
    spec = {
        "projectRevision": {},
        "operation": {"specDigest": kistore.digest(OPERATION)},
        "callable": {"language": "python", "symbol": function.__name__},
        "support": {"hardwareArchitectures": [ARCHITECTURE], "dtypes": ["fp64"]},
        "source": {"contentDigest": "sha256:" + sha256(source).hexdigest()},
        "licensing": {},
    }
    return manifest("ImplementationRevision", function.__name__, spec)


def measure(function, implementation):
    rng = random.Random(SEED)
    values = [rng.random() for _ in range(LENGTH)]
    correct = function(values) == sorted(values)
    samples = []
    for _ in range(SAMPLES):
        start = time.perf_counter_ns()
        function(values)
        samples.append(time.perf_counter_ns() - start)
    samples.sort()
    # These two order statistics enclose the true median at least 95 times in 100.
    low = math.floor((SAMPLES - 1.96 * math.sqrt(SAMPLES)) / 2) - 1
    latency = {
        "median": statistics.median_low(samples),
        "confidence95": [samples[low], samples[-1 - low]],
    }
    now = datetime.now(UTC)
    spec = {
        "implementationDigest": kistore.digest(implementation),
        "workloadDigest": kistore.digest(WORKLOAD),
        "protocolDigest": kistore.digest(PROTOCOL),
        "environmentDigest": kistore.digest(ENVIRONMENT),
        "status": "passed" if correct else "incorrect_numerical",
        "timing": {"primaryStatistic": "median", "samples": SAMPLES, "latencyNs": latency},
        "observedAt": now.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
    }
    return manifest("BenchmarkRun", f"{function.__name__}-{now:%Y%m%d-%H%M%S}", spec)


def main(folder):
    functions = (builtin_sort, heap_sort, merge_sort, quick_sort)
    implementations = [implementation_of(function) for function in functions]
    runs = list(map(measure, functions, implementations))
    with kistore.open(folder / "store", create=True, key_dir=folder / "keys") as store:
        result = store.add(OPERATION, WORKLOAD, PROTOCOL, ENVIRONMENT, implementations, runs)
    print(f"Timed {len(runs)} functions, and added {result.added} manifests to {folder / 'store'}.")

    first = kistore.digest(runs[0])[7:19]
    for command in (["rank", first], ["show", first], ["verify"]):
        arguments = ["kistore", "--store", str(folder / "store"), *command]
        print(f"\n$ {' '.join(arguments)}", flush=True)
        subprocess.run([sys.executable, "-m", *arguments], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
