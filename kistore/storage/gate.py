"""A readers-writer lock for threads, which keeps LMDB from being reopened during a transaction."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .. import limits
from ..errors import StoreError


class Gate:
    """A lock that any number of threads may be `inside`, unless one thread has `closed` it."""

    def __init__(self) -> None:
        # `with` is used on the lock and not on the Condition, whose `__enter__` is Python code
        # that Ctrl-C could interrupt.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        # Maps a token for each open `inside` block to the id of its thread.
        self._visits: dict[object, int] = {}
        self._closer: int | None = None

    @contextmanager
    def inside(self) -> Iterator[None]:
        """Hold the gate in shared mode, first waiting while another thread has it closed."""
        me, visit = threading.get_ident(), object()
        try:
            with self._lock:
                # A thread that is inside already must get through, or a closer would wait for ever.
                # So must the closer itself, which Ctrl-C can keep from opening the gate again.
                while self._closer not in (None, me) and me not in self._visits.values():
                    self._changed.wait()
                self._visits[visit] = me
            yield
            self._leave(visit)
        except BaseException:
            # Ctrl-C could cut a `finally` short. This way, an interrupted `_leave` runs again.
            self._leave(visit)
            raise

    def _leave(self, visit: object) -> None:
        with self._lock:
            self._visits.pop(visit, None)
            if self._closer is not None:
                self._changed.notify_all()

    @contextmanager
    def closed(self) -> Iterator[None]:
        """Hold the gate exclusively, first waiting for other threads to leave."""
        if threading.get_ident() in list(self._visits.values()):
            raise StoreError("a store cannot be changed or closed from its own progress callback")
        try:
            if not self.close(limits.LOCK_SECONDS):
                raise StoreError("another thread has kept the store busy for too long")
            yield
            self.open()
        except BaseException:
            self.open()
            raise

    def close(self, seconds: float) -> bool:
        """Keep other threads out until `open`. Returns whether those inside left in time."""
        me = threading.get_ident()
        with self._lock:
            if not self._changed.wait_for(lambda: self._closer in (None, me), seconds):
                return False
            self._closer = me
            return self._changed.wait_for(lambda: {*self._visits.values()} <= {me}, seconds)

    def open(self) -> None:
        """Let other threads in again, if this thread closed the gate."""
        with self._lock:
            if self._closer == threading.get_ident():
                self._changed.notify_all()
                self._closer = None
