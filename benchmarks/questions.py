"""Questions beside SQLite, beside a store a tenth the size, and as whole processes."""

import compileall
import itertools
import subprocess
import sys
from pathlib import Path

import kistore

from . import generate
from .sqlite_peer import SqliteStore
from .timing import race, repeated

# The generator puts a tenth of all runs here.
LARGEST = "tokens=16 B200 status:passed"
_REPEATS = 100


def largest_group(store):
    return next(store.groups(LARGEST))


def bench_questions(small, large, peer, rounds):
    group, lesser = largest_group(large), largest_group(small)
    key = bytes.fromhex(group.group[7:])
    best = min(run["spec"]["timing"]["latencyNs"]["median"] for run, _ in peer.top(key, 10))
    assert best == group.best
    top_ten = repeated(lambda: large.rank(group.group, limit=10))
    job, options = f"top 10 of a group of {group.ranked:,}", {"rounds": rounds, "per": _REPEATS}
    smaller = "the same in a store a tenth the size"
    race(job, smaller, top_ten, repeated(lambda: small.rank(lesser.group, limit=10)), **options)
    bare = "SQLite, without ties, names or hash checks"
    race(job, bare, top_ten, repeated(lambda: peer.top(key, 10)), **options)

    searches = [repeated(lambda s=s: list(s.groups("gemm tokens=32"))) for s in (large, small)]
    assert all(search()[0] for search in searches)
    race("a selective search", smaller, *searches, **options)

    middle = next(itertools.islice(large.runs(LARGEST), group.ranked // 2, None))
    _race_show(f"`show` of the middle run of {group.ranked:,}", large, peer, middle, rounds)


def bench_distinct_values(folder, runs, rounds):
    """The dearest rank to find: no better run can be passed over."""
    generate.write(source := folder / "distinct.jsonl", generate.all_distinct(runs))
    store = kistore.init(folder / "distinct", key_dir=folder / "keys")
    store.add(source)
    peer = SqliteStore(folder / "distinct.db")
    peer.load(source, runs)
    job = f"the same, of {runs:,} distinct values with intervals"
    _race_show(job, store, peer, store.show(f"run-{runs // 2}"), rounds)


def _race_show(job, store, peer, run, rounds):
    group = bytes.fromhex(run.group[7:])
    assert peer.count_faster(group, run.value)
    race(
        job,
        "SQLite counting the faster runs, without ties",
        lambda: store.show(run.digest),
        lambda: peer.count_faster(group, run.value),
        rounds=rounds,
        unit="ms",
    )


def bench_processes(store, rounds):
    def run(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    # As pip does when it installs a package.
    compileall.compile_dir(Path(kistore.__file__).parent, quiet=1)
    group = largest_group(store).group
    rank = run("-m", "kistore", "--store", store.path, "rank", group, "--limit", "10")
    for job, ours, modules in (
        ("`kistore rank`, whole process", rank, "click, msgspec, lmdb"),
        ("`import kistore`", run("-c", "import kistore"), "msgspec, lmdb"),
    ):
        peer = run("-c", f"import {modules}")
        race(job, f"`import {modules}`", ours, peer, rounds=rounds, unit="ms")
