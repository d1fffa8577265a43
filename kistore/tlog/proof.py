"""C2SP tlog-proof files: an entry's index, its inclusion path, and the checkpoint."""

import re
from typing import NamedTuple

from ..errors import VerificationError
from .merkle import TreeHead, check_inclusion, leaf_hash
from .note import decode_base64, encode_base64

HEADER = "c2sp.org/tlog-proof@v1"

_HEAD = re.compile(re.escape(HEADER) + r"\nindex (0|[1-9][0-9]{0,18})\n((?:[^\n]{44}\n){0,63})\n")


class Proof(NamedTuple):
    position: int
    path: list[bytes]
    checkpoint: bytes

    def check(self, entry: bytes, head: TreeHead) -> None:
        """`head` must come from opening `checkpoint`."""
        check_inclusion(self.path, leaf=leaf_hash(entry), index=self.position, head=head)


def format_proof(proof: Proof) -> str:
    lines = (HEADER, f"index {proof.position}", *map(encode_base64, proof.path), "")
    return "\n".join(lines) + "\n" + proof.checkpoint.decode()


def parse_proof(text: str) -> Proof:
    """Refuses the format's `extra` line, which nothing would authenticate."""
    match = _HEAD.match(text)
    path = [decode_base64(line) or b"" for line in match[2].split("\n")[:-1]] if match else []
    if match is None or not all(path):
        raise VerificationError("the proof is malformed")
    return Proof(int(match[1]), path, text[match.end() :].encode(errors="surrogatepass"))
