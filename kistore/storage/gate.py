"""Keeps transactions and remapping apart inside one process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .. import limits
from ..errors import StoreError


class Gate:
    """Any number of threads may be `inside`, unless one has `closed` the gate."""

    def __init__(self) -> None:
        # `with` takes the lock itself, which Ctrl-C cannot come between; a Condition's is Python.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        # The thread of each visit.
        self._visits: dict[object, int] = {}
        self._closer: int | None = None

    @contextmanager
    def inside(self) -> Iterator[None]:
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
            # Not `finally`, which Ctrl-C could cut short with nothing to try again.
            self._leave(visit)
            raise

    def _leave(self, visit: object) -> None:
        with self._lock:
            self._visits.pop(visit, None)
            if self._closer is not None:
                self._changed.notify_all()

    @contextmanager
    def closed(self) -> Iterator[None]:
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
        with self._lock:
            if self._closer == threading.get_ident():
                self._changed.notify_all()
                self._closer = None
