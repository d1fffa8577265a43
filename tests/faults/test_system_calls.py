"""Each call that changes the disk fails in turn, under `strace -e inject`."""

import random
import re
from collections import Counter
from types import SimpleNamespace

import pytest

from kistore import iteration

from ..support import system
from ..support.amounts import amount
from ..support.scene import DISTURBED, perform
from ..support.servers import program
from ..support.tracing import SYNCS, inline_thread, traced

_FAULTS = {"error=EIO": 1, "error=ENOSPC": 1, "signal=KILL": -9}


@pytest.mark.slow
@pytest.mark.parametrize("name", DISTURBED)
def test_each_call_fails_in_turn(scene, tmp_path, monkeypatch, tally, name):
    system.need_linux()
    program("strace")
    monkeypatch.setattr(iteration, "threading", SimpleNamespace(Thread=inline_thread))
    scene.reset()
    _, trace = traced(lambda: perform(name), tmp_path / "trace")
    counts = Counter(re.findall(r"(?m)^(\w+)\(", "\n".join(trace)))
    cases = [
        (call, number, fault)
        for call, count in counts.items()
        for number in range(1, count + 1)
        for fault in _FAULTS
    ]
    random.Random(name).shuffle(cases)
    # A store without a usable key could not be mended, so every kill of `rotate` is tried.
    kills = [each for each in cases if name == "rotate" and _FAULTS[each[2]] < 0]
    for call, number, fault in dict.fromkeys(cases[: amount(quick=4, long=None)] + kills):
        scene.reset()
        inject = f"inject={call}:{fault}:when={number}"
        outcome, trace = traced(lambda: perform(name), tmp_path / "trace", "-e", inject)
        failed = [line for line in trace if line.endswith("(INJECTED)")]
        try:
            scene.check(outcome, [_FAULTS[fault]])
            # A seal's board is only a cache, and is checked when it is read.
            lost = call in SYNCS and any("/boards" not in line for line in failed)
            assert not (lost and outcome.code == 0), "a failed sync was acknowledged"
        except AssertionError as error:
            error.add_note(f"{inject} {failed}")
            raise
        tally["system calls failed"] += len(failed)
        tally["kills at a system call"] += outcome.code < 0
