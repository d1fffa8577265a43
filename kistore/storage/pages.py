"""Runs py-lmdb's verifier on a data file's pages, with a fast path for plain leaf pages.

The verifier is pure Python, and would spend most of `verify --quick` on leaves that hold only small
keys and values. The fast path only ever accepts: any other page goes to the verifier, which words
the fault.
"""

import operator
import struct
import sys
from pathlib import Path
from typing import Any

# The fast path overrides a private method, so it is used only with releases that were tested.
_TESTED_RELEASES = ("3.0.",)
_HEADER_BYTES, _NODE_BYTES = 16, 8
_BOUNDS = struct.Struct("<12xHH").unpack_from
# The value's size, the flags, and the key's size.
_NODE = struct.Struct("<IHH").unpack_from


def page_faults(verify: Any, release: str, data_file: Path) -> list[str]:
    """Return the faults in a data file's pages.

    `verify` is the module `lmdb.verify`, and `release` is py-lmdb's version.
    """
    if not release.startswith(_TESTED_RELEASES) or sys.byteorder != "little":
        return list(verify.verify(str(data_file.parent)))

    class Verifier(verify._Verifier):  # type: ignore[misc]
        def _walk_leaf(self, walk: dict[str, Any], number: int, page: bytes) -> None:
            is_plain = self.hdrsz == _HEADER_BYTES and not (walk["is_free"] or walk["db"].flags)
            keys = _keys_of_plain_leaf(page) if is_plain else None
            if keys and (walk["last_key"] is None or walk["last_key"] < keys[0]):
                walk["last_key"] = keys[-1]
                walk["entries"] += len(keys)
            else:
                super()._walk_leaf(walk, number, page)

    with open(data_file, "rb") as file:
        return list(Verifier(file, data_file.stat().st_size).verify())


def _keys_of_plain_leaf(page: bytes) -> list[bytes] | None:
    """Return a leaf's keys, or None if a node is out of bounds, has flags or is out of order."""
    (lower, upper), room = _BOUNDS(page), len(page) - _NODE_BYTES
    if not _HEADER_BYTES + 2 <= lower <= upper <= len(page):
        return None
    starts = struct.unpack_from(f"<{(lower - _HEADER_BYTES) // 2}H", page, _HEADER_BYTES)
    if min(starts) < upper or max(starts) > room:
        return None
    keys, nodes = [], page[_NODE_BYTES:]
    for start in starts:
        size, flags, key_size = _NODE(page, start)
        if flags or (end := start + key_size) + size > room:
            return None
        keys.append(nodes[start:end])
    return keys if all(map(operator.lt, keys, keys[1:])) else None
