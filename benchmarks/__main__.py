"""Time each job beside its peer, in turns, and print the ratio of the medians."""

import argparse
import os
import platform
import shutil
import tempfile
from pathlib import Path

from .artifacts import bench_artifact
from .loading import bench_digest, bench_load, bench_small_writes
from .memory import bench_memory
from .mirrors import bench_clone
from .pages import bench_pages
from .questions import bench_distinct_values, bench_processes, bench_questions
from .released import bench_released
from .seals import bench_seals
from .verifying import bench_verify


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000, help="the large store has ten times")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--artifact-mib", type=int, default=2048)
    parser.add_argument("--dir", default=".", help="work here: on a real disk, so that syncs count")
    options = parser.parse_args()
    runs, rounds = options.runs, options.rounds

    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Job | kistore | Peer | Peer's time | Speed against the peer (range) |")
    print("|---|--:|---|--:|--:|")
    bench_digest(rounds)
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=options.dir) as name:
        here, there = (Path(name).absolute() / size for size in ("small", "large"))
        small, small_peer = bench_load(here, runs, rounds)
        large, large_peer = bench_load(there, 10 * runs, 1)
        files = (large.path / "data.mdb", there / "peer1.db")
        ours, theirs = (path.stat().st_size / (10 * runs) for path in files)
        notes = [f"Bytes on disk per run, at {10 * runs:,}: {ours:,.0f}; SQLite {theirs:,.0f}."]
        bench_questions(small, large, large_peer, 3 * rounds)
        bench_distinct_values(here, runs, 3 * rounds)
        bench_processes(large, 7 * rounds)
        bench_released(here, runs, rounds)
        if shutil.which("git"):
            bench_verify(here, small, small_peer, rounds)
        notes += bench_clone(here, small, runs, rounds)
        notes.append(bench_memory(there, large, 10 * runs))
        notes.append(bench_seals(there, large, rounds))
        bench_small_writes(there, large, 10 * runs, 3 * rounds)
        notes.append(bench_artifact(here, options.artifact_mib, rounds))
        notes.append(bench_pages(small, large, runs, rounds))
    print("", *(f"- {note}" for note in notes), sep="\n")


if __name__ == "__main__":
    main()
