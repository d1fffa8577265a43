"""Cloning beside adding and beside git, and how many requests a pull takes."""

import itertools
import os
import subprocess
from pathlib import Path

import kistore
from kistore.sync.transport import Mirror

from . import generate
from .timing import race
from .verifying import git_repository


def bench_clone(loaded, rounds):
    folder, store, runs, repository = (
        loaded.folder,
        loaded.store,
        loaded.runs,
        git_repository(loaded),
    )
    store.publish(mirror := folder / "mirror")
    numbers = itertools.count()

    def clone():
        return kistore.clone(mirror, folder / f"clone{next(numbers)}", keys=store.key())

    def add():
        new = kistore.init(folder / f"added{next(numbers)}", key_dir=folder / "keys")
        new.add(folder / "runs.jsonl")

    def git():
        copy = folder / f"git{next(numbers)}"
        subprocess.run(["git", "clone", "-q", "--bare", "--no-local", repository, copy], check=True)
        subprocess.run(["git", "-C", copy, "fsck", "--full"], check=True, capture_output=True)

    job = f"`clone` from a folder, {runs:,} runs"
    race(job, "`add` of the same runs", clone, add, rounds=rounds, unit="s")
    race(job, "git clone + git fsck, which index nothing", clone, git, rounds=rounds, unit="s")

    follower = clone()
    *_, one_more = generate.generate(1, seed=2)
    store.add(one_more)
    store.publish(mirror)
    one, none = _requests(follower.pull), _requests(follower.pull)
    notes = [f"Requests for a pull: {one} with one new run, {none} with none."]
    if data := os.environ.get("KISTORE_TEST_DATA"):
        catalog = kistore.init(folder / "catalog", key_dir=folder / "keys")
        catalog.add(Path(data, "kernelindex/catalog.jsonl.zst"))
        catalog.publish(folder / "published")
        size = sum(p.stat().st_size for p in (folder / "published").rglob("*") if p.is_file())
        notes.append(f"The real catalog's mirror: {size / 1e6:.1f} MB.")
    return " ".join(notes)


def _requests(work):
    paths, fetch = [], Mirror.fetch
    Mirror.fetch = lambda self, path, *rest: paths.append(path) or fetch(self, path, *rest)
    try:
        work()
    finally:
        Mirror.fetch = fetch
    return len(paths)
