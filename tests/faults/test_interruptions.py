"""Ctrl-C at any point of a command, and readers that are killed."""

import functools
import gc
import io
import itertools
import os
import random
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr
from pathlib import Path

import pytest

import kistore
from kistore import limits

from ..support.amounts import amount
from ..support.build import run
from ..support.children import Child, in_child
from ..support.marks import slow, slow_except
from ..support.scene import DISTURBED, perform, was_done

_INTERRUPTED = 130


def interrupted(work, step, counts=lambda frame: True):
    """The exit code, and how many steps there were. Python takes signals at just these steps."""
    steps = itertools.count()

    def profile(frame, event, function):
        # From 3.14 on, entering a `with` shows here as a call, though it is no such step.
        if event == "c_return" and function.__name__ == "__enter__":
            return
        if event in ("call", "c_return") and counts(frame) and next(steps) == step:
            signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(profile)
        code = work()
        sys.setprofile(None)
    except KeyboardInterrupt:
        # The library passes it on, and so does Python before a command has begun.
        print("error: interrupted", file=sys.stderr)
        code = _INTERRUPTED
    sys.setprofile(None)
    return code, next(steps)


@pytest.mark.parametrize("name", slow_except(DISTURBED, "add", "pull", "publish"))
def test_ctrl_c(scene, tally, name):
    """Every other time the same process goes on, as a notebook would."""

    command = functools.partial(perform, name)

    def work(step, goes_on):
        held = kistore.open(".kistore")
        held.key()
        code, _ = interrupted(command, step)
        if goes_on and code:
            gc.collect()
            with redirect_stderr(io.StringIO()) as said:
                assert was_done(name, perform(name), said.getvalue()), said.getvalue()
            held._folder.database.close()
        return code

    scene.reset()
    steps = int(in_child(lambda: print(interrupted(command, -1)[1])).stdout.split()[-1])
    rng = random.Random(name)
    for number in range(amount(quick=2, long=40)):
        scene.reset()
        step = rng.randrange(steps)
        outcome = in_child(lambda: work(step, number % 2))  # noqa: B023
        if outcome.stderr.startswith("Exception ignored"):
            # Python drops a signal that arrives in a finalizer, and says so.
            outcome = outcome._replace(stderr=outcome.stderr.partition("KeyboardInterrupt")[2])
        if outcome.stderr.endswith("Aborted!\n"):
            # click's own words, while it reads the arguments or after the command has ended.
            outcome = outcome._replace(code=_INTERRUPTED, stderr="error: interrupted")
        scene.check(outcome, [_INTERRUPTED])
        tally["Ctrl-C"] += outcome.code == _INTERRUPTED


@pytest.mark.slow
def test_ctrl_c_at_every_step_of_taking_or_leaving_a_lock_leaves_none_held(store, monkeypatch):
    monkeypatch.setattr(limits, "LOCK_SECONDS", 0)

    def is_about_locks(frame):
        return Path(frame.f_code.co_filename).stem in ("gate", "files", "threading")

    def sweep():
        for step in itertools.count():
            work = functools.partial(store.add, run(step + 1))
            if interrupted(work, step, is_about_locks)[1] <= step:
                break
            gc.collect()
            # From another thread, which a lock that this one kept would stop.
            with ThreadPoolExecutor(1) as pool:
                pool.submit(work).result()
                pool.submit(store._folder.database.close).result()
        assert step > 20

    store.add(run(10_000))
    outcome = in_child(sweep)
    assert outcome.code == 0, outcome.stderr[-2000:]
    assert store.verify().ok


@pytest.mark.parametrize("method", ["verify", slow("reindex")])
def test_ctrl_c_at_every_step_of_entering_a_block_is_not_turned_into_an_error(store, method):
    def is_entering(frame):
        names = frame.f_code.co_name, Path(frame.f_back.f_code.co_filename).stem
        return names in (("__enter__", "database"), ("__enter__", "deriving"))

    def sweep():
        for step in itertools.count():
            code, steps = interrupted(getattr(store, method), step, is_entering)
            if steps <= step:
                break
            assert code == _INTERRUPTED
            gc.collect()
        assert step > 20

    store.add(run(1))
    outcome = in_child(sweep)
    assert (outcome.code, "Exception ignored" in outcome.stderr) == (0, False), outcome.stderr
    assert store.verify().ok


def test_killed_readers_neither_use_up_the_slots_nor_grow_the_file(store, monkeypatch, tally):
    """While another process has the store open, LMDB does not start its lock file afresh."""

    def read():
        with store._folder.read():
            print("reading", flush=True)
            signal.pause()

    store.add(map(run, range(1, 50)))
    for _ in range(amount(quick=10, long=2100)):
        reader = Child(read).start()
        assert reader.stdout.readline() == "reading\n"
        reader.kill()
        assert reader.wait().code == -signal.SIGKILL
        tally["killed readers"] += 1
    for value in range(100, 200):
        store.add(run(value))
    # Were no page reused, each of these commits would add some 60 kB.
    assert os.path.getsize(store.path / "data.mdb") < 2 << 20
    assert store.verify().ok
