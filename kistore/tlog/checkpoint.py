"""C2SP checkpoints: a log's size and root, in a note signed by the key named after the log."""

import re

from ..errors import VerificationError, quoted
from .merkle import EMPTY_ROOT, TreeHead
from .note import SigningKey, VerifierKey, decode_base64, encode_base64, open_note

_BODY = re.compile(r"([^\n]+)\n(0|[1-9][0-9]{0,18})\n([^\n]+)\n(?:[^\n]+\n)*")


def format_checkpoint(origin: str, head: TreeHead) -> str:
    return f"{origin}\n{head.size}\n{encode_base64(head.root)}\n"


def parse_checkpoint(text: str) -> tuple[str, TreeHead]:
    match = _BODY.fullmatch(text)
    root = decode_base64(match[3]) if match else None
    if match is None or root is None or len(root) != 32:
        raise VerificationError("the checkpoint is malformed")
    head = TreeHead(int(match[2]), root)
    if head.size == 0 and root != EMPTY_ROOT:
        raise VerificationError("the checkpoint has size 0, but not the empty tree's root")
    return match[1], head


def sign_checkpoint(head: TreeHead, key: SigningKey) -> bytes:
    return key.sign_note(format_checkpoint(key.verifier.name, head))


def open_checkpoint(note: bytes, key: VerifierKey) -> TreeHead:
    """The tree head that `key` signed for its own log. Raises on anything else."""
    origin, head = parse_checkpoint(open_note(note, [key]))
    if origin != key.name:
        raise VerificationError(f"the checkpoint is of {quoted(origin)}, not {quoted(key.name)}")
    return head
