"""Run a generator in a second process, while the first one commits what it yields.

Reading and writing each take about half of a bulk load, and threads cannot run Python at once. The
helper is a fresh interpreter: a fork is unsafe in a harness that has threads or a GPU context, and
`multiprocessing` would import the caller's main module again. It never touches the store.
"""

import gc
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from .errors import KistoreError

T = TypeVar("T")

_READY = b"ready\n"
_BOOTSTRAP = f"""
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from {__name__} import _run_helper
_run_helper(*pickle.load(sys.stdin.buffer))
"""


def read_ahead(produce: Callable[[], Iterable[T]], depth: int) -> Generator[T, None, None]:
    """Yield the items of `produce()`, and raise its errors, running it in a helper process.

    Where no helper can start, it runs in this process. The items must pickle, and none may be None.
    At most `depth` of them are queued.
    """
    helper = _start(produce, depth) if _can_start_helper() else None
    if helper is None:
        yield from produce()
        return
    assert helper.stdout is not None
    try:
        while (item := pickle.load(helper.stdout)) is not None:
            if isinstance(item, KistoreError):
                raise item
            yield item
    except (EOFError, pickle.UnpicklingError):
        raise KistoreError(f"the process reading the input ended with {helper.wait()}") from None
    finally:
        _stop(helper)


def _can_start_helper() -> bool:
    """Whether there is a second core, and a Python executable to run on it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # In an embedded or frozen interpreter, the executable is some other program.
    return (cores or 1) > 1 and Path(sys.executable or "").name.startswith("python")


def _start(produce: Callable[[], object], depth: int) -> subprocess.Popen[bytes] | None:
    """Start the helper and send it the job. Returns None if that fails."""
    try:
        job = pickle.dumps((produce, depth))
    except Exception:
        # It holds one of the caller's own objects, which only this process can use.
        return None
    try:
        # -P keeps the working folder's files from being imported. In a session of its own, the
        # helper does not get Ctrl-C; it ends when its pipe closes.
        helper = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError:
        return None
    assert helper.stdin is not None
    assert helper.stdout is not None
    with suppress(OSError), helper.stdin:
        pickle.dump(sys.path, helper.stdin)
        helper.stdin.write(job)
    if helper.stdout.read(len(_READY)) == _READY:
        return helper
    _stop(helper)
    return None


def _stop(helper: subprocess.Popen[bytes]) -> None:
    with helper:
        helper.kill()


def _run_helper(produce: Callable[[], Iterable[object]], depth: int) -> None:
    """Write each item of `produce()` to stdout as a pickle. This is the helper's main function."""
    # Its work makes millions of short-lived objects, and hardly a cycle.
    gc.set_threshold(100_000)
    # The sender needs the interpreter between writes, and by default waits 5 ms for it each time.
    sys.setswitchinterval(0.0005)
    frames: queue.Queue[bytes] = queue.Queue(depth)

    def send() -> None:
        try:
            while frame := frames.get():
                sys.stdout.buffer.write(frame)
                sys.stdout.buffer.flush()
        except OSError:
            os._exit(1)

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    frames.put(_READY)
    try:
        for item in produce():
            frames.put(pickle.dumps(item))
    except KistoreError as error:
        frames.put(pickle.dumps(error))
    frames.put(pickle.dumps(None))
    frames.put(b"")
    sender.join()
