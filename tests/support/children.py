"""Forks of the test process, which cost far less than starting Python for each fault."""

import faulthandler
import functools
import gc
import importlib
import os
import pkgutil
import signal
import sys
import threading
import traceback
import warnings
from typing import NamedTuple

import kistore

_WATCHDOG_SECONDS = 600
RAISED = 70


@functools.cache
def import_everything():
    for name in ("lmdb.verify", "blake3", "yaml", "concurrent.futures.thread"):
        importlib.import_module(name)
    for module in pkgutil.walk_packages(kistore.__path__, "kistore."):
        if not module.name.endswith(("__main__", ".s3")):
            importlib.import_module(module.name)


class Outcome(NamedTuple):
    """A negative `code` is a signal."""

    code: int
    stdout: str
    stderr: str


class Child:
    """Calls `first` at once, and `work` after `start`. Its stderr must fit into a pipe."""

    def __init__(self, work, first=lambda: None):
        (gate, self._gate), out, err = os.pipe(), os.pipe(), os.pipe()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self.pid = os.fork()
        if self.pid == 0:
            os.close(self._gate)
            _live(first, work, gate, out[1], err[1])
        for descriptor in (gate, out[1], err[1]):
            os.close(descriptor)
        self.stdout, self._stderr = (open(end[0], errors="replace") for end in (out, err))  # noqa: SIM115
        self.stdout.readline()

    def start(self):
        os.write(self._gate, b"!")
        return self

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)

    def wait(self):
        os.close(self._gate)
        with self.stdout, self._stderr:
            texts = self.stdout.read(), self._stderr.read()
        return Outcome(os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1]), *texts)


def in_child(work):
    return Child(work).start().wait()


def _live(first, work, gate, out, err):
    code = RAISED
    try:
        # Collecting the parent's objects would copy every page that holds one.
        gc.freeze()
        os.dup2(out, 1)
        os.dup2(err, 2)
        sys.stdout, sys.stderr = (open(n, "w", 1 if n == 2 else -1, closefd=False) for n in (1, 2))  # noqa: SIM115
        sys.unraisablehook, threading.excepthook = sys.__unraisablehook__, threading.__excepthook__
        faulthandler.enable()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_WATCHDOG_SECONDS)
        first()
        print("ready", flush=True)
        if os.read(gate, 1):
            try:
                result = work()
            except SystemExit as end:
                result = end.code
            sys.stdout.flush()
            code = result or 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


KILLED_BEFORE_ITS_COMMIT = """
import os, signal, kistore
from kistore.storage import writer
writer.with_new_head = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
kistore.open(".kistore").record("sort", "quick", value=1, unit="ms", log="a secret")
"""
