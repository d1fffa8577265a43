"""Gathers what became of each log in a pull or publish, so that one failure stops no other."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import ForkError, KistoreError, VerificationError
from ..results import Seal, Synced, SyncedLog, as_problem
from ..tlog.note import VerifierKey

UPDATED, UNCHANGED, BEHIND, FORKED, FAILED = "updated", "unchanged", "behind", "forked", "failed"


class Transfer:
    """The progress of one log in a pull or publish.

    `before` and `size` are the receiver's sizes at the start and now, and `at` is the time of its
    last entry. `behind` says that the sender has less than the receiver.
    """

    def __init__(self) -> None:
        self.before = self.size = 0
        self.behind = False
        self.at: str | None = None


class SyncReport:
    """Collects the outcomes, notices and errors of one pull or publish."""

    def __init__(self) -> None:
        self.logs: list[SyncedLog] = []
        self.notices: list[str] = []
        self.offered: list[str] = []
        self.seals: list[Seal] = []
        self.errors: list[KistoreError] = []
        self.artifacts = self.repaired = 0

    @contextmanager
    def transfer(self, key: VerifierKey, mirror: str) -> Iterator[Transfer]:
        """Wrap the work on one log: record its outcome, and hold back any error until `finish`."""
        transfer = Transfer()
        failure = None
        try:
            yield transfer
            if transfer.behind:
                state = BEHIND
            else:
                state = UNCHANGED if transfer.size == transfer.before else UPDATED
        except KistoreError as error:
            if key.name not in error.reason:
                error.reason = f"{key.name}: {error.reason}"
            failure = error
            self.errors.append(error)
            state = FORKED if isinstance(error, ForkError) else FAILED
        self.logs.append(
            SyncedLog(
                origin=key.name,
                key=str(key),
                mirror=mirror,
                state=state,
                before=transfer.before,
                size=transfer.size,
                at=transfer.at,
                problem=as_problem(failure) if failure else None,
                evidence=failure.evidence if isinstance(failure, ForkError) else None,
            )
        )

    @contextmanager
    def step(self) -> Iterator[None]:
        """Wrap work that belongs to no single log, and hold back any error until `finish`."""
        try:
            yield
        except KistoreError as error:
            self.errors.append(error)

    def finish(self) -> Synced:
        """Return the result, or raise the most serious error with the result attached."""
        result = Synced(
            ok=not self.errors,
            logs=tuple(self.logs),
            artifacts=self.artifacts,
            repaired=self.repaired,
            offered=tuple(dict.fromkeys(self.offered)),
            seals=tuple(self.seals),
            problems=tuple(map(as_problem, self.errors)),
            notices=tuple(self.notices),
        )
        if not self.errors:
            return result
        worst = max(
            self.errors, key=lambda e: (isinstance(e, ForkError), isinstance(e, VerificationError))
        )
        worst.result = result
        raise worst
