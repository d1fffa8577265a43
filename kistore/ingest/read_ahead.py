"""Read large files in a second process, while the first one commits.

Reading and writing each take about half of a bulk load, and threads cannot run Python at once. The
helper is a fresh interpreter: a fork is unsafe in a harness that has threads or a GPU context, and
`multiprocessing` would import the caller's main module again. It never touches the store.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

import msgspec

from ..errors import KistoreError
from ..importers.sources import Reader, Source
from ..limits import MIB
from ..storage.indexer import Prepared
from .parcels import Parcel, read_parcels

# Starting the helper takes as long as reading a few MiB.
WORTHWHILE_BYTES = 16 * MIB
# A little more than a batch, so that the helper keeps busy during a commit.
_PARCELS_AHEAD = 16

_READY = b"ready\n"
_BOOTSTRAP = f"""
import pickle, sys
sys.path[:], *job = pickle.load(sys.stdin.buffer)
from {__name__} import serve
serve(*job)
"""


def parcels_of(
    sources: tuple[Source, ...], total_bytes: int | None, batch_size: int
) -> Generator[Parcel, None, None]:
    """The same parcels as `read_parcels` gives, through a helper where one pays and can start."""
    paths = [os.fspath(each) for each in sources if isinstance(each, str | os.PathLike)]
    helper = _start(paths, batch_size) if _pays(paths, total_bytes) else None
    if helper is None:
        yield from read_parcels(Reader(sources), batch_size)
        return
    assert helper.stdout is not None
    decode = msgspec.msgpack.Decoder(list[Prepared]).decode
    try:
        while frame := pickle.load(helper.stdout):
            yield Parcel(decode(frame[0]), *frame[1:])
    except (EOFError, pickle.UnpicklingError):
        raise KistoreError(f"the process reading the input ended with {helper.wait()}") from None
    finally:
        _stop(helper)


def _pays(paths: list[str], total_bytes: int | None) -> bool:
    """The total is known only if every source is a path."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (
        (total_bytes or 0) >= WORTHWHILE_BYTES
        and (cores or 1) > 1
        # In an embedded or frozen interpreter, the executable is some other program.
        and Path(sys.executable or "").name.startswith("python")
        # These name other files in another process.
        and not any(os.path.abspath(path).startswith(("/dev/", "/proc/")) for path in paths)
    )


def _start(paths: list[str], batch_size: int) -> subprocess.Popen[bytes] | None:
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
        pickle.dump((sys.path, paths, batch_size), helper.stdin)
    if helper.stdout.read(len(_READY)) == _READY:
        return helper
    _stop(helper)
    return None


def _stop(helper: subprocess.Popen[bytes]) -> None:
    with helper:
        helper.kill()


def serve(paths: list[str], batch_size: int) -> None:
    """The helper's main function."""
    frames: queue.Queue[bytes] = queue.Queue(_PARCELS_AHEAD)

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
    for parcel in read_parcels(Reader(tuple(paths)), batch_size):
        manifests = msgspec.msgpack.encode(parcel.manifests)
        frames.put(pickle.dumps((manifests, parcel.remark, parcel.bytes_read)))
    frames.put(pickle.dumps(None))
    frames.put(b"")
    sender.join()
