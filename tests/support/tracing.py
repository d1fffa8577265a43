"""Work under strace, which lists the calls that change the disk and can make them fail."""

import subprocess
from types import SimpleNamespace

import pytest

from . import system
from .children import Child
from .servers import program

SYNCS = ("fsync", "fdatasync")
_CALLS = (
    *("write", "writev", "pwrite64", "pwritev", "ftruncate", "sendfile", *SYNCS),
    *("rename", "renameat", "renameat2", "link", "linkat", "mkdir", "mkdirat"),
    *("unlink", "unlinkat"),
)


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
