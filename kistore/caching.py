"""An LRU cache with explicit keys, for values whose other inputs must not be part of the key."""

from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class RecentValues(Generic[K, V]):
    """A cache of the `size` most recently used values.

    It takes no lock, so a forked child cannot inherit one that is held.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: OrderedDict[K, V] = OrderedDict()

    def get(self, key: K, compute: Callable[[], V]) -> V:
        """Return the cached value for `key`, or else call `compute` and cache its result."""
        # Another thread may drop any key between two steps. The value is then computed again.
        try:
            self._values.move_to_end(key)
            return self._values[key]
        except KeyError:
            pass
        self._values[key] = value = compute()
        if len(self._values) > self._size:
            with suppress(KeyError):
                self._values.popitem(last=False)
        return value
