"""Search for a fast matrix product in C, in a process pool, and check out the winner.

Usage: python examples/autotune.py FOLDER. It needs a C compiler, `cc`. A second run in the same
folder measures nothing again.
"""

import ctypes
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import kistore

SIZE = 96
KERNEL = """
void matmul(int n, const double *restrict a, const double *restrict b, double *restrict c) {
    _Static_assert(BLOCK <= 64, "a tile must fit the cache");
    for (int i = 0; i < n * n; i++) c[i] = 0;
    for (int tile = 0; tile + BLOCK <= n; tile += BLOCK)  /* wrong unless BLOCK divides n */
        for (int i = 0; i < n; i++)
            for (int k = tile; k < tile + BLOCK; k++)
                for (int j = 0; j < n; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];
}
"""


def measure(config, folder):
    """Compile, check and time one candidate, and return the keywords that `record` needs."""
    library = Path(folder, "kernel.so")
    options = [config["opt"], f"-DBLOCK={config['BLOCK']}", "-shared", "-fPIC", "-o", library]
    built = subprocess.run(
        ["cc", "-x", "c", "-", *options], input=KERNEL, text=True, capture_output=True
    )
    if built.returncode:
        return {"status": "compile_error", "log": built.stderr}
    matmul, matrix = ctypes.CDLL(str(library)).matmul, ctypes.c_double * SIZE**2
    ones, product = matrix(*[1] * SIZE**2), matrix()
    times = []
    for _ in range(15):
        start = time.perf_counter_ns()
        matmul(SIZE, ones, ones, product)
        times.append(time.perf_counter_ns() - start)
    if set(product) != {SIZE}:
        return {"status": "incorrect_numerical"}
    return {
        "samples": times,
        "unit": "ns",
        "metrics": {"binary_bytes": library.stat().st_size},
        "artifacts": {"binary": library.read_bytes()},
    }


def attempt(store, config, parent=None):
    """Measure a candidate unless the store has it, and return whether it was new."""
    setting = {"parameters": {"n": SIZE}, "sources": {"matmul.c": KERNEL}, "config": config}
    if store.tried("matmul", "tiled", retracted=False, **setting):
        return False
    with tempfile.TemporaryDirectory() as folder:
        store.record("matmul", "tiled", derived_from=parent, **setting, **measure(config, folder))
    return True


def main(folder):
    store = kistore.open(folder / "store", create=True, key_dir=folder / "keys")
    with ProcessPoolExecutor(2) as pool:
        stores = itertools.repeat(store)
        tiles = [{"BLOCK": block, "opt": "-O1"} for block in (8, 32, 64, 128)]
        measured = sum(pool.map(attempt, stores, tiles))
        parent = store.best("matmul config:opt=-O1")
        flags = [parent.config | {"opt": opt} for opt in ("-O2", "-O3")]
        measured += sum(pool.map(attempt, stores, flags, itertools.repeat(parent)))
    print(f"measured {measured} new candidates")
    for run in store.rank(parent.group, order="value", failures=True):
        print(f"  {run.config}: {f'{run.value / 1000:.0f} µs' if run.value else run.status}")

    winner = store.best("matmul")
    shutil.rmtree(folder / "winner", ignore_errors=True)
    store.checkout(winner.digest, folder / "winner")
    print(f"the winner is {winner.config}; its source is in {folder / 'winner'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
