"""Helpers for iterating over many items: in batches, and on several threads."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import TypeVar

from . import limits

S = TypeVar("S")
T = TypeVar("T")


def batches(items: Iterable[T], size: int = limits.BATCH_MANIFESTS) -> Iterator[list[T]]:
    """Yield the items in lists of `size`. The last list may be shorter."""
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, size)):
        yield batch


def concurrently(
    work: Callable[[S], T],
    items: Iterable[S],
    *,
    writes: bool = False,
    threads: int = limits.TRANSFERS_AT_ONCE,
) -> Generator[T, None, None]:
    """Yield `work(item)` for each item, in order, running up to `threads` of them at once.

    After a failure, the calls that are still running are waited for only if `writes` is set. Each
    call has a daemon thread, since a pool's threads would keep an interrupted process alive until
    their fetches time out.
    """

    def run(future: Future[T], item: S) -> None:
        try:
            future.set_result(work(item))
        except BaseException as error:
            future.set_exception(error)

    if threads <= 1:
        yield from map(work, items)
        return
    running: deque[Future[T]] = deque()
    try:
        for item in items:
            future: Future[T] = Future()
            try:
                threading.Thread(target=run, args=(future, item), daemon=True).start()
            except RuntimeError as error:
                if "can't start" not in str(error):
                    raise
                # A limit on processes or address space leaves no room for a thread.
                run(future, item)
            running.append(future)
            if len(running) >= threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except Exception:
        if writes:
            wait(running)
        raise
