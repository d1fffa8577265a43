"""Imports a module on first use, so that a quick command pays only for what it needs.

A caller imports the real module for the type checker, and the lazy one otherwise:

    if TYPE_CHECKING:
        from .sync import pull
    else:
        pull = lazy_module("kistore.sync.pull")

A child that is forked while another thread imports a module inherits that module's lock, and hangs
when it needs the module. So no function has an `import` of its own, and a fork waits for these.
"""

import codecs
import importlib
import mmap
import sys
import threading
from types import ModuleType
from typing import Any

from .platforms import on_fork

_IMPORTING = threading.RLock()
# `cryptography` takes about 14 MiB of address space as it loads. If its library fits and its first
# allocations do not, it aborts the process where Python would raise.
_ROOM_FOR_CRYPTOGRAPHY = 24 << 20

# Hooks run before a fork in reverse order of registration. So this one runs after the database's,
# which waits for transactions that may themselves have something to import.
on_fork(
    before=_IMPORTING.acquire, after_in_parent=_IMPORTING.release, after_in_child=_IMPORTING.release
)

# Python imports a codec on first use, outside the lock above. So these are loaded now.
for _encoding in ("utf-8-sig", *(f"utf-{n}{end}" for n in (16, 32) for end in ("", "-be", "-le"))):
    codecs.lookup(_encoding)


class _LazyModule:
    def __init__(self, name: str) -> None:
        self.__name = name
        self.__module: ModuleType | None = None

    def __getattr__(self, attribute: str) -> Any:
        if self.__module is None:
            with _IMPORTING:
                if self.__name.startswith("cryptography.") and "cryptography" not in sys.modules:
                    _require_address_space(_ROOM_FOR_CRYPTOGRAPHY)
                self.__module = importlib.import_module(self.__name)
        return getattr(self.__module, attribute)


def _require_address_space(size: int) -> None:
    try:
        mmap.mmap(-1, size).close()
    except OSError:
        raise MemoryError from None


def lazy_module(name: str) -> Any:
    """Return a stand-in that imports the module when one of its attributes is first read."""
    return _LazyModule(name)


def is_installed(package: str) -> bool:
    """Whether a package can be imported. It is not imported to find out."""
    with _IMPORTING:
        return importlib.import_module("importlib.util").find_spec(package) is not None
