"""Every parser, fed with mutations: blind and seeded, pumped up, and guided by atheris."""

import importlib.util
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from ..support.amounts import amount
from ..support.build import ROOT
from ..support.marks import slow_except
from ..support.servers import lacking
from ..support.watchdog import survives
from .mutations import mutated, pumped
from .targets import NAMES, Targets

_PUMPED_BYTES = 256 * 1024


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("targets")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KISTORE_KEY_DIR", str(folder / "keys"))
        return Targets(folder)


@pytest.mark.parametrize(
    "name", slow_except(NAMES, "manifests", "yaml", "results", "tools", "receipts")
)
def test_seeded_mutations(targets, name):
    rng, seeds = random.Random(name), targets.seeds[name]
    for data in (*seeds, *(mutated(rng.choice(seeds), rng) for _ in range(200))):
        Path("input").write_bytes(data)
        targets.feed(name, data)


@pytest.mark.parametrize("name", slow_except(NAMES, "manifests", "yaml"))
def test_pumped_inputs(targets, tally, name):
    rng = random.Random(name)
    for _ in range(amount(quick=3, long=100)):
        Path("input").write_bytes(
            data := pumped(rng.choice(targets.seeds[name]), rng, _PUMPED_BYTES)
        )
        survives(lambda: targets.feed(name, data))
        tally["pumped inputs"] += 1


@pytest.mark.slow
def test_atheris(tmp_path, tally):
    """Failing inputs stay in the test's folder, under fuzz/findings."""
    if importlib.util.find_spec("atheris") is None:
        lacking("atheris")
    runs = amount(quick=100, long=int(os.environ.get("KISTORE_FUZZ_RUNS", "30000")))
    done = subprocess.run(
        [sys.executable, "-m", "tests.faults.fuzz", tmp_path / "fuzz", str(runs)],
        cwd=ROOT,
        env=os.environ | {"PYTHONHASHSEED": "0"},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stderr
    counts = [line.split()[-1] for line in done.stderr.splitlines() if "executed_units" in line]
    assert len(counts) == len(NAMES)
    tally["inputs from atheris"] += sum(map(int, counts))
