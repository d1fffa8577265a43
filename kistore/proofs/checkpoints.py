"""Reads and judges a bare checkpoint, with which two readers compare what they were shown."""

import re
from collections.abc import Collection
from typing import NamedTuple

from ..errors import VerificationError, quoted
from ..results import Problem, Signer, Verdict
from ..tlog.note import VerifierKey, open_checkpoint
from .entries import ShownLog

# The members of the JSON that `kistore checkpoint --json` and the pages give.
CHECKPOINT_FIELDS = ("origin", "size", "root", "key", "note")
# The first three lines of a checkpoint: an origin, a size and a root.
CHECKPOINT_START = re.compile(rb"\s*\S+[ \t\r]*\n\s*[0-9]+[ \t\r]*\n\s*[A-Za-z0-9+/]{43}=\s*\n")


class BareCheckpoint(NamedTuple):
    """A signed note that came on its own. Its signature has not been checked."""

    note: bytes

    @classmethod
    def from_text(cls, text: bytes) -> "BareCheckpoint":
        """Return the checkpoint in pasted or saved text, whose lines may have gained spaces."""
        return cls(b"".join(line.strip() + b"\n" for line in text.strip().splitlines()))

    @property
    def origin(self) -> str:
        return self.note.partition(b"\n")[0].decode(errors="replace")


def judge_checkpoint(
    checkpoint: BareCheckpoint, keys: Collection[VerifierKey]
) -> tuple[Verdict, list[ShownLog]]:
    """Return the verdict on a checkpoint, and the checkpoint if one of `keys` signed it."""
    origin = checkpoint.origin
    reason = f"no key that you gave is named {quoted(origin)}"
    for key in (each for each in keys if each.name == origin):
        try:
            head = open_checkpoint(checkpoint.note, key)
        except VerificationError as error:
            reason = f"it is not signed by {key}: {error.reason}"
            continue
        verdict = Verdict(
            ok=True,
            kind="checkpoint",
            intact=True,
            trusted=True,
            signers=(Signer(key=str(key), trusted=True, size=head.size),),
            summary=f"{origin} signed this checkpoint, but no store here has a history to compare.",
            caveats=("that its key has signed no other history",),
        )
        return verdict, [ShownLog(key, checkpoint.note, head, [])]
    problem = Problem(message=reason, hint="pass --key, or name a store that follows the log")
    summary = "This checkpoint proves nothing: no key that you gave has signed it."
    return Verdict(
        ok=False,
        kind="checkpoint",
        intact=False,
        trusted=False,
        problems=(problem,),
        summary=summary,
    ), []
