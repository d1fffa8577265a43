"""Reading in a second process changes nothing but the speed."""

import os
import subprocess
import sys
from pathlib import Path
from types import MappingProxyType

import pytest

import kistore
from kistore import InputError, KistoreError
from kistore.ingest import parcels

from .support import build
from .support.build import lines, run


@pytest.fixture
def helpers(monkeypatch):
    """Makes every input worth a helper, and lists those that are started."""
    started, real = [], subprocess.Popen
    monkeypatch.setattr(parcels, "READ_AHEAD_BYTES", 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(real(*a, **k)) or started[-1]
    )
    return started


def test_the_same_result_with_and_without_a_helper(helpers):
    served = build.serving_run("s", goodput=1e-7, ttft_ms=2)
    manifests = [*build.CONTEXT, *(run(n, (n - 1, n)) for n in range(2, 2500)), run(-1), served]
    Path("input").write_bytes(lines(manifests) + b'{"table": "votes", "row": {}}\n')
    Path("pickle.py").write_text("raise SystemExit('a file in the working folder was imported')")
    helped, alone = kistore.init("helped"), kistore.init("alone")
    with open("input", "rb") as stream:
        expected = alone.add(stream, skip_invalid=True, batch_size=700)
    assert not helpers
    assert helped.add("input", skip_invalid=True, batch_size=700) == expected
    assert (expected.added, expected.skipped, len(expected.notices)) == (2504, 1, 1)
    assert list(helped.runs()) == list(alone.runs())
    assert helped.verify().ok
    assert [helper.poll() is not None for helper in helpers] == [True]


def test_an_error_keeps_its_place_and_ends_the_helper(store, helpers):
    Path("input").write_bytes(lines([run(1), run(-1), *map(run, range(2, 20_000))]))
    with pytest.raises(InputError, match=r"input:2: spec\.timing"):
        store.add("input")
    assert helpers[0].poll() is not None


def test_a_helper_that_dies_is_an_error_and_never_a_short_load(store, helpers):
    Path("input").write_bytes(lines(map(run, range(1, 5000))))
    with pytest.raises(KistoreError, match="reading the input ended"):
        store.add("input", batch_size=50, progress=lambda _: helpers[0].kill())
    assert store.verify().ok


@pytest.mark.parametrize("script", [None, "#!/bin/sh\nexit 1\n"])
def test_without_a_working_helper_the_input_is_read_here(store, helpers, monkeypatch, script):
    if script:
        Path("python").write_text(script)
        Path("python").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(Path("python").absolute()))
    Path("input").write_bytes(lines([run()]))
    assert store.add("input").added == 1


def test_options_that_cannot_be_pickled_work_at_any_size(store, monkeypatch):
    monkeypatch.setattr(parcels, "READ_AHEAD_BYTES", 0)
    Path("table.csv").write_text("n,quick\n8,1.5\n")
    given = {"unit": "ms", "hardware": "box", "observed_at": "unknown"}
    store.add("table.csv", labels=MappingProxyType({"team": "a"}), **given)
    assert len(list(store.runs("label:team=a"))) == 1
