"""Keeps transactions and remapping apart inside one process."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from .. import limits
from ..errors import StoreError


class Gate:
    """Any number of threads may be `inside`, unless one has `closed` the gate."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside: Counter[int] = Counter()
        self._closer: int | None = None

    @contextmanager
    def inside(self) -> Iterator[None]:
        me = threading.get_ident()
        with self._changed:
            # A thread that is inside already must get through, or a closer would wait for ever.
            self._changed.wait_for(lambda: self._closer is None or me in self._inside)
            self._inside[me] += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside[me] -= 1
                if not self._inside[me]:
                    del self._inside[me]
                    self._changed.notify_all()

    @contextmanager
    def closed(self) -> Iterator[None]:
        if threading.get_ident() in self._inside:
            raise StoreError("a store cannot be changed or closed from its own progress callback")
        try:
            if not self.close(limits.LOCK_SECONDS):
                raise StoreError("another thread has kept the store busy for too long")
            yield
        finally:
            self.open()

    def close(self, seconds: float) -> bool:
        """Keep other threads out until `open`. Returns whether those inside left in time."""
        me = threading.get_ident()
        with self._changed:
            if not self._changed.wait_for(lambda: self._closer in (None, me), seconds):
                return False
            self._closer = me
            return self._changed.wait_for(lambda: self._inside.keys() <= {me}, seconds)

    def open(self) -> None:
        with self._changed:
            if self._closer == threading.get_ident():
                self._closer = None
                self._changed.notify_all()
