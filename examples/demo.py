"""Time four ways to sort a list on this machine, then rank, prove and mirror the results.

    python examples/demo.py FOLDER

The store and its key both go into FOLDER. Each call adds four more runs to the same group.
"""

import heapq
import inspect
import os
import random
import shlex
import subprocess
import sys
import time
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


def measure(function, values):
    samples = []
    for _ in range(SAMPLES):
        start = time.perf_counter_ns()
        function(values)
        samples.append(time.perf_counter_ns() - start)
    return samples


def main(folder):
    rng = random.Random(SEED)
    values = [rng.random() for _ in range(LENGTH)]
    store = kistore.open(folder / "store", create=True, key_dir=folder / "keys")
    for function in (builtin_sort, heap_sort, merge_sort, quick_sort):
        run = store.record(
            "sort",
            function.__name__,
            parameters={"length": LENGTH, "seed": SEED},
            sources={"sort.py": inspect.getsource(function)},
            samples=measure(function, values),
            unit="ns",
            status="passed" if function(values) == sorted(values) else "incorrect_numerical",
        )
        print(f"Recorded {function.__name__}, at rank {run.rank}.")

    def kistore_command(*command, store="store"):
        arguments = ["kistore", *(["--store", str(folder / store)] if store else []), *command]
        print(f"\n$ {shlex.join(map(str, arguments))}", flush=True)
        keys = {"KISTORE_KEY_DIR": str(folder / "keys")}
        subprocess.run([sys.executable, "-m", *arguments], check=True, env=os.environ | keys)

    kistore_command("rank", "sort")
    kistore_command("show", run.digest[7:19])

    # A sceptic needs only the file and the key.
    proof, key = folder / "proof.json", store.key().key
    kistore_command("prove", run.digest[7:19], "--rank", "-o", proof)
    kistore_command("verify", proof, "--key", key, store=None)

    # A clone trusts only the key, and recomputes the sealed standings.
    kistore_command("publish", folder / "mirror")
    kistore_command("clone", folder / "mirror", folder / "clone", "--key", key, store=None)
    kistore_command("verify", "--key", key, store="clone")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
