"""Each call that changes the disk fails in turn, under `strace -e inject`."""

import random
import re
import subprocess
from collections import Counter
from types import SimpleNamespace

import pytest

from kistore import iteration

from ..servers import program
from . import system
from .children import Child
from .conftest import amount
from .scene import COMMANDS, perform

_SYNCS = ("fsync", "fdatasync")
_CALLS = (
    *("write", "writev", "pwrite64", "pwritev", "ftruncate", "sendfile", *_SYNCS),
    *("rename", "renameat", "renameat2", "link", "linkat", "mkdir", "mkdirat"),
    *("unlink", "unlinkat"),
)
_FAULTS = {"error=EIO": 1, "error=ENOSPC": 1, "signal=KILL": -9}


def inline_thread(target, args, daemon):
    """strace counts each thread's calls apart, so that some could never fail alone."""
    return SimpleNamespace(start=lambda: target(*args))


def traced(work, log, *options):
    child = Child(work, first=system.allow_tracing)
    calls = ",".join(f"?{name}" for name in _CALLS)
    command = [program("strace"), "-y", "-o", log, "-e", f"trace={calls}", *options]
    with subprocess.Popen([*command, "-p", str(child.pid)], stderr=subprocess.PIPE) as tracer:
        if not (said := tracer.stderr.readline()).endswith(b" attached\n"):
            child.wait()
            assert b"not permitted" in said or b"ptrace" in said.lower(), said
            pytest.skip(f"ptrace is forbidden here: {said.decode().strip()}")
        outcome = child.start().wait()
    return outcome, log.read_text().splitlines()


@pytest.mark.parametrize("name", COMMANDS)
def test_each_call_fails_in_turn(scene, tmp_path, monkeypatch, tally, name):
    system.need_linux()
    program("strace")
    monkeypatch.setattr(iteration, "threading", SimpleNamespace(Thread=inline_thread))
    scene.prepare(name)
    _, trace = traced(lambda: perform(name), tmp_path / "trace")
    counts = Counter(re.findall(r"(?m)^(\w+)\(", "\n".join(trace)))
    cases = [
        (call, number, fault)
        for call, count in counts.items()
        for number in range(1, count + 1)
        for fault in _FAULTS
    ]
    random.Random(name).shuffle(cases)
    for call, number, fault in cases[: amount(quick=4, long=None)]:
        scene.prepare(name)
        inject = f"inject={call}:{fault}:when={number}"
        outcome, trace = traced(lambda: perform(name), tmp_path / "trace", "-e", inject)
        failed = [line for line in trace if line.endswith("(INJECTED)")]
        try:
            scene.check(name, outcome, [_FAULTS[fault]])
            # A seal's board is only a cache, and is checked when it is read.
            lost = call in _SYNCS and any("/boards" not in line for line in failed)
            assert not (lost and outcome.code == 0), "a failed sync was acknowledged"
        except AssertionError as error:
            error.add_note(f"{inject} {failed}")
            raise
        tally["system calls failed"] += len(failed)
        tally["kills at a system call"] += outcome.code < 0
