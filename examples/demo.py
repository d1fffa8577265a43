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
    print("1. A harness records four ways to sort a list, each with its source and samples.")
    for function in (builtin_sort, heap_sort, merge_sort, quick_sort):
        store.record(
            "sort",
            function.__name__,
            parameters={"length": LENGTH, "seed": SEED},
            sources={"sort.py": inspect.getsource(function)},
            samples=measure(function, values),
            unit="ns",
            status="passed" if function(values) == sorted(values) else "incorrect_numerical",
        )

    def kistore_command(*command, store="store", lines=None):
        """Run a command, and print it with the first lines of its output."""
        arguments = ["kistore", *(["--store", str(folder / store)] if store else []), *command]
        print(f"\n$ {shlex.join(map(str, arguments))}", flush=True)
        variables = os.environ | {"KISTORE_KEY_DIR": str(folder / "keys")}
        done = subprocess.run(
            [sys.executable, "-m", *arguments], env=variables, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr)
        print(*done.stdout.splitlines()[:lines], sep="\n")

    kistore_command("rank", "sort", "--limit", "4")

    print("\n2. A sceptic checks the winner's rank offline, with one file and one key.")
    proof, key = folder / "proof.json", store.key().key
    kistore_command("prove", store.best("sort").digest[7:19], "--rank", "-o", proof, lines=1)
    kistore_command("verify", proof, "--key", key, store=None, lines=1)

    print("\n3. Anyone mirrors the results, trusts only the key, and recomputes the ranks.")
    kistore_command("publish", folder / "mirror", lines=1)
    kistore_command("clone", folder / "mirror", folder / "clone", "--authority", key, store=None)
    kistore_command("verify", "--key", key, store="clone", lines=1)
    print(f"\nTo see all that is known of a run: kistore --store {folder / 'store'} show RUN")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
