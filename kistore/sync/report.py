"""Gathers what became of each log in a pull or publish, so that one failure stops no other."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import ForkError, KistoreError, VerificationError
from ..results import Seal, Synced, SyncedLog, as_problem
from ..tlog.note import VerifierKey

UPDATED, UNCHANGED, BEHIND, FORKED, FAILED = "updated", "unchanged", "behind", "forked", "failed"


class Transfer:
    """One log on its way. Sizes are the receiver's."""

    def __init__(self) -> None:
        self.before = self.size = 0
        self.behind = False
        self.at: str | None = None


class SyncReport:
    def __init__(self) -> None:
        self.logs: list[SyncedLog] = []
        self.notices: list[str] = []
        self.offered: list[str] = []
        self.seals: list[Seal] = []
        self.errors: list[KistoreError] = []
        self.artifacts = self.repaired = 0

    @contextmanager
    def transfer(self, key: VerifierKey, mirror: str) -> Iterator[Transfer]:
        transfer, failure = Transfer(), None
        try:
            yield transfer
            moved = transfer.size != transfer.before
            state = BEHIND if transfer.behind else UPDATED if moved else UNCHANGED
        except KistoreError as error:
            if key.name not in error.reason:
                error.reason = f"{key.name}: {error.reason}"
            self.errors.append(failure := error)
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
        """Work that belongs to no one log."""
        try:
            yield
        except KistoreError as error:
            self.errors.append(error)

    def finish(self) -> Synced:
        """Raises the gravest failure, with the whole result on it."""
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
        gravest = max(
            self.errors, key=lambda e: (isinstance(e, ForkError), isinstance(e, VerificationError))
        )
        gravest.result = result
        raise gravest
