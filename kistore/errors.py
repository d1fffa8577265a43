"""The exceptions that the library raises. All derive from `KistoreError`."""

from collections.abc import Sequence
from typing import Any, Self

FieldPath = tuple[str | int, ...]


class KistoreError(Exception):
    """Base of every error: `message` names the cause and `hint`, if any, the remedy.

    If some logs of a pull or publish failed, `result` has the outcome for each log.
    """

    result: Any = None

    def __init__(self, reason: str, *, hint: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.hint = hint

    @property
    def message(self) -> str:
        """The cause, without the hint."""
        return self.reason

    def __str__(self) -> str:
        return f"{self.message} (hint: {self.hint})" if self.hint else self.message


class InputError(KistoreError):
    """A file, manifest or argument cannot be accepted.

    `file`, `line` and `field` say where the problem is, as far as that is known.
    """

    def __init__(
        self,
        reason: str,
        *,
        hint: str | None = None,
        path: FieldPath = (),
        line: int | None = None,
    ) -> None:
        super().__init__(reason, hint=hint)
        self.path = path
        self.line = line
        self.file: str | None = None

    @property
    def field(self) -> str | None:
        """The path of the field at fault, such as `spec.inputs[0].name`, or None."""
        steps = (f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in self.path)
        # A key from a Python value may hold a surrogate, which no output could encode.
        steps = (step.encode(errors="backslashreplace").decode() for step in steps)
        return "".join(steps).removeprefix(".") or None

    @property
    def message(self) -> str:
        """The cause, after the file, line and field where those are known."""
        if self.file and self.line:
            place: str | None = f"{self.file}:{self.line}"
        else:
            place = self.file or (f"line {self.line}" if self.line else None)
        return ": ".join(part for part in (place, self.field, self.reason) if part)

    def under(self, *parents: str | int) -> Self:
        """Put the enclosing fields `parents` in front of the error's path, and return the error."""
        self.path = (*parents, *self.path)
        return self

    def at(self, *, file: str | None = None, line: int | None = None) -> Self:
        """Set the file and the line unless they are known already, and return the error."""
        self.file = self.file or file
        self.line = self.line or line
        return self


class RefError(KistoreError):
    """A reference names nothing in the store, or several things, which `candidates` lists."""

    def __init__(
        self, reason: str, *, hint: str | None = None, candidates: Sequence[str] = ()
    ) -> None:
        super().__init__(reason, hint=hint)
        self.candidates = tuple(candidates)


class StoreError(KistoreError):
    """The store cannot be found, created, read or written."""


class SigningError(KistoreError):
    """The store's key is missing, or signing with it could give its log two histories."""


class VerificationError(KistoreError):
    """Bytes do not match the digest, proof or signature that should cover them."""


class NotComparableError(KistoreError):
    """A comparison has no baseline."""


class MirrorError(KistoreError):
    """A mirror cannot be reached, read or written."""


class WitnessError(KistoreError):
    """Too few witnesses have cosigned the store's checkpoint, so it may not leave the store."""


class ForkError(VerificationError):
    """One key signed two histories. `evidence` is the path of a file that proves it."""

    evidence: str | None = None


class FalseSealError(VerificationError):
    """A log sealed standings that do not follow from its inputs.

    `evidence` is the path of a file that proves it to anyone who holds those logs.
    """

    evidence: str | None = None


class TamperedError(InputError, VerificationError):
    """An input does not match its own digest, proof or signature."""


class DamagedStoreError(VerificationError):
    """Something in the store has changed since it was written."""

    def __init__(
        self, reason: str, *, hint: str | None = "`kistore verify` lists all damage and remedies"
    ) -> None:
        super().__init__(reason, hint=hint)


def quoted(text: str) -> str:
    """Return untrusted text quoted for a message: shortened, with control characters escaped."""
    return repr(text if len(text) <= 80 else text[:77] + "...")
