"""Time each job beside its peer, in turns, and print the ratio of the medians."""

import argparse
import functools
import os
import platform
import shutil
import tempfile
from pathlib import Path

from . import history, loading, questions, search, shapes
from .artifacts import bench_artifact
from .browser import bench_browser
from .memory import bench_memory
from .mirrors import bench_clone
from .pages import bench_pages
from .released import bench_released
from .seals import bench_seals
from .verifying import bench_verify

QUICK = {"runs": 4000, "rounds": 1, "artifact_mib": 128}
FULL = {"runs": 100_000, "rounds": 3, "artifact_mib": 2048}


class Jobs:
    """Each public method is a job, which prints its rows and may return notes.

    The generated stores are made when a job first needs them.
    """

    def __init__(self, folder, runs, rounds, artifact_mib):
        self._here, self._there = folder / "small", folder / "large"
        self._runs, self._rounds, self._artifact_mib = runs, rounds, artifact_mib
        self._here.mkdir()
        self._there.mkdir()

    @functools.cached_property
    def _small(self):
        return loading.Loaded(self._here, self._runs)

    @functools.cached_property
    def _large(self):
        return loading.Loaded(self._there, 10 * self._runs)

    def digest(self):
        loading.bench_digest(self._rounds)
        loading.bench_digest_process(self._small, self._rounds)

    def load(self):
        loading.bench_load(self._small, self._rounds, on_one_core=True)
        loading.bench_load(self._large, 1, on_one_core=False)
        return loading.disk_use(self._large)

    def questions(self):
        small, large = self._small, self._large
        questions.bench_questions(small.store, large.store, large.peer, 3 * self._rounds)
        questions.bench_distinct_values(self._here, self._runs, 3 * self._rounds)
        questions.bench_processes(large.store, 7 * self._rounds)

    def shapes(self):
        shapes.bench_groups(self._here, self._runs, self._rounds)
        shapes.bench_released_order(self._here, self._runs, self._rounds)
        shapes.bench_batch(self._here, self._runs, self._rounds)
        shapes.bench_idle_pull(self._here, self._runs, self._rounds)
        shapes.bench_provenance(self._here, self._runs, self._rounds)

    def released(self):
        bench_released(self._small, self._rounds)

    def verify(self):
        bench_verify(self._small, self._rounds)

    def clone(self):
        return bench_clone(self._small, self._rounds)

    def memory(self):
        return bench_memory(self._large)

    def seals(self):
        return bench_seals(self._there, self._large.store, self._rounds)

    def browser(self):
        if shutil.which("chromedriver"):
            bench_browser(self._there, self._large.store, 7 * self._rounds)

    def writes(self):
        loading.bench_small_writes(self._large, 3 * self._rounds)

    def artifact(self):
        return bench_artifact(self._here, self._artifact_mib, self._rounds)

    def search(self):
        small, large = self._small.store, self._large.store
        return search.bench_search(small, large, self._runs, self._rounds)

    def site(self):
        (folder := self._here / "site").mkdir()
        few = loading.Loaded(folder, max(self._runs // 50, 100))
        return search.bench_site(few.store, folder / "pages")

    def history(self):
        lines = history.bench_gate(
            self._here, max(self._runs // 50, 100), min(self._runs // 100, 200)
        )
        if data := os.environ.get("KISTORE_TEST_DATA"):
            lines += ["", *history.bench_scores(Path(data, "histories"), self._runs // 500)]
        return "\n".join(lines)

    def pages(self):
        return bench_pages(self._small.store, self._large.store, self._runs, self._rounds)


JOBS = [name for name in vars(Jobs) if not name.startswith("_")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of: {', '.join(JOBS)}")
    parser.add_argument("--quick", action="store_true", help="small stores, and one round")
    parser.add_argument("--runs", type=int, help="the large store has ten times as many")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--artifact-mib", type=int)
    parser.add_argument("--dir", default=".", help="work here: on a real disk, so that syncs count")
    options = parser.parse_args()
    if unknown := set(options.jobs).difference(JOBS):
        parser.error(f"there is no job {min(unknown)}; choose from {', '.join(JOBS)}")
    # It would make each line that a timed process prints a system call.
    os.environ.pop("PYTHONUNBUFFERED", None)
    defaults = QUICK if options.quick else FULL
    sizes = {name: getattr(options, name) or value for name, value in defaults.items()}

    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Job | kistore | Peer | Peer's time | Speed against the peer (range) |")
    print("|---|--:|---|--:|--:|")
    notes = []
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=options.dir) as name:
        jobs = Jobs(Path(name).absolute(), **sizes)
        try:
            for job in JOBS:
                if job in (options.jobs or JOBS):
                    notes.append(getattr(jobs, job)())
        finally:
            print("", *(f"- {note}" for note in notes if note), sep="\n")


if __name__ == "__main__":
    main()
