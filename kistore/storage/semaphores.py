"""Releases the LMDB locks that a killed writer held, where those are POSIX semaphores.

On Linux they are mutexes, which the kernel releases. On macOS a semaphore stays taken for as long
as any process has the store open, and the next writer would wait for it for ever.
"""

import ctypes
import re
import subprocess
import time
from pathlib import Path

# The lock file's header names the semaphore of the readers' table, and that of the writer.
_NAME = re.compile(rb"/MDB[rw][!-~]+")
_HEADER_BYTES = 128
# A live process without the store's write lock holds a semaphore only for an instant.
_PATIENCE_SECONDS = 2.0
# `SEM_FAILED` is a null pointer on Linux, and -1 on macOS.
_FAILED = (None, ctypes.c_void_p(-1).value)


def release_abandoned(lock_file: Path) -> None:
    """Release each semaphore that stays taken. The caller holds the store's write lock."""
    for name in _NAME.findall(_header(lock_file)):
        libc = ctypes.CDLL(None)
        libc.sem_open.restype = ctypes.c_void_p
        if (address := libc.sem_open(name, 0)) in _FAILED:
            continue
        semaphore, deadline = ctypes.c_void_p(address), time.monotonic() + _PATIENCE_SECONDS
        while libc.sem_trywait(semaphore) != 0 and time.monotonic() < deadline:
            time.sleep(0.01)
        # It is now taken either way: by this process, or by the dead one.
        libc.sem_post(semaphore)
        libc.sem_close(semaphore)


def _header(lock_file: Path) -> bytes:
    """Return the lock file's first bytes, or nothing if they cannot be read.

    A subprocess reads them, since closing the file here would drop this process's locks on it.
    """
    command = ["head", "-c", str(_HEADER_BYTES), str(lock_file)]
    try:
        return subprocess.run(command, capture_output=True, env={}, check=False).stdout
    except OSError:
        return b""
