"""Fences, with which a publisher claims a log's files in order to replace some.

A fence is a last line on the published checkpoint, which readers take for an unknown signature. It
fails the conditional write of every publisher that began earlier. It names the history that its
owner is writing, so that later publishers know whether to wait for it.
"""

import os
import re

from ..tlog.merkle import TreeHead
from ..tlog.note import decode_base64, encode_base64

_MARK = "\u2014 kistore-fence ".encode()
_FENCE = re.compile(rb"(?m)^%b([A-Za-z0-9+/]{64})\n" % _MARK)


def with_fence(note: bytes, head: TreeHead) -> bytes:
    """Each differs from every other, and so changes the file's ETag."""
    claim = os.urandom(8) + head.size.to_bytes(8) + head.root
    return split_fence(note)[0] + _MARK + encode_base64(claim).encode() + b"\n"


def split_fence(note: bytes) -> tuple[bytes, TreeHead | None]:
    """The checkpoint, which is empty before the first is published, and the last fence's claim.

    Every such line goes, or a mirror could have a relay publish one.
    """
    claims = (decode_base64(text.decode()) or b"" for text in _FENCE.findall(note))
    heads = [TreeHead(int.from_bytes(claim[8:16]), claim[16:]) for claim in claims]
    return _FENCE.sub(b"", note), heads[-1] if heads else None
