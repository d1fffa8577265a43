"""What differs on Windows, where files can be checked and signed but no store can be opened."""

import os
import sys
from collections.abc import Callable

from .errors import StoreError

IS_WINDOWS = sys.platform == "win32"


def require_posix() -> None:
    """Raise on Windows. A store's guarantees rest on POSIX locks, renames and syncs of folders."""
    if IS_WINDOWS:
        raise StoreError("a store cannot be opened on Windows itself: run kistore in WSL for that")


def on_fork(**handlers: Callable[[], object]) -> None:
    """Pass handlers to `os.register_at_fork`, on systems that can fork."""
    if not IS_WINDOWS:
        os.register_at_fork(**handlers)
