"""A load and a quick command beside the released version, if KISTORE_TEST_RELEASED has it."""

import compileall
import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

import kistore

from .questions import LARGEST
from .timing import KISTORE, race


def bench_released(loaded, rounds):
    """Each version loads the runs into a store of its own, and ranks there."""
    folder, runs = loaded.folder, loaded.runs
    if not (released := os.environ.get("KISTORE_TEST_RELEASED")):
        return
    versions = {"new": Path(kistore.__file__).parents[1], "old": Path(released).absolute()}
    for path in versions.values():
        compileall.compile_dir(path / "kistore", quiet=1)

    def call(version, *arguments):
        variables = {"PYTHONPATH": str(versions[version]), "KISTORE_KEY_DIR": str(folder / "keys")}
        command = [*KISTORE, "--store", version, *arguments]
        return subprocess.check_output(command, cwd=folder, env=os.environ | variables)

    def load(version):
        shutil.rmtree(folder / version, ignore_errors=True)
        call(version, "init")
        call(version, "add", "runs.jsonl")

    peer = "kistore 0.1.0"
    loads = (functools.partial(load, version) for version in versions)
    race(f"`kistore add` of {runs:,} runs, whole process", peer, *loads, rounds=rounds, unit="s")
    group = next(kistore.open(folder / "new").groups(LARGEST)).group
    ours, theirs = (functools.partial(call, v, "rank", group, "--limit", "10") for v in versions)
    ranks = [json.loads(call(v, "rank", group, "--limit", "10", "--json")) for v in versions]
    assert [row["digest"] for row in ranks[0]] == [row["digest"] for row in ranks[1]]
    race("`kistore rank`, whole process", peer, ours, theirs, rounds=21 * rounds, unit="ms")
    for version in versions:
        shutil.rmtree(folder / version)
