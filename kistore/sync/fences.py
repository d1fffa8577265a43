"""Fences, with which a publisher claims a log's files in order to replace some.

A fence is a last line on the published checkpoint, which readers take for an unknown signature. It
fails the conditional write of every publisher that began earlier. It names the history that its
owner is writing, so that later publishers know whether to wait for it.
"""

import os

from ..tlog.merkle import TreeHead
from ..tlog.note import decode_base64, encode_base64

_MARK = "\u2014 kistore-fence ".encode()


def with_fence(note: bytes, head: TreeHead) -> bytes:
    """Each differs from every other, and so changes the file's ETag."""
    claim = os.urandom(8) + head.size.to_bytes(8) + head.root
    return split_fence(note)[0] + _MARK + encode_base64(claim).encode() + b"\n"


def split_fence(note: bytes) -> tuple[bytes, TreeHead | None]:
    """The checkpoint, which is empty before the first is published, and the fence's claim."""
    before, mark, after = note.rpartition(_MARK)
    claim = decode_base64(after.removesuffix(b"\n").decode(errors="replace")) if mark else None
    if claim is None or len(claim) != 48 or before[-1:] not in b"\n":
        return note, None
    return before, TreeHead(int.from_bytes(claim[8:16]), claim[16:])
