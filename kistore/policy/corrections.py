"""Which statements have effect, given the trust policy: cancellations, corrections, redactions.

Nothing here is stored, so a change of policy applies at once.
"""

import functools
import graphlib
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from msgspec.structs import replace

from ..manifests.fields import Strict
from ..manifests.kinds import Run
from ..tlog.note import VerifierKey
from .groups import Standing, standing_of
from .statements import (
    CORRECTIONS,
    Cancellation,
    Predicate,
    Redaction,
    Retraction,
    Statement,
    Supersession,
)
from .trust import MAINTAINER, Policy

_REASONS = {Retraction: "RETRACTED", Supersession: "SUPERSEDED"}
CORRECTION_REASONS = frozenset(_REASONS.values())

_Edges = dict[bytes, dict[bytes, list[Statement]]]


class LogView(Protocol):
    """What has been logged, as far as a store or a receipt knows it."""

    @property
    def policy(self) -> Policy: ...

    def statements(self, kind: type[Predicate], subject: bytes) -> Sequence[Statement]:
        """Cancelled ones too, in the order of `Statement.order`."""

    def holders(self, manifest: bytes) -> Sequence[VerifierKey]:
        """The keys of the logs that hold a manifest."""

    def loggers(self, artifact: bytes) -> Collection[VerifierKey]:
        """The keys of the logs that hold a descriptor of an artifact."""

    def find_spec(self, digest: str) -> Strict | None: ...


@dataclass
class ListedStatements:
    """A `LogView` without a store. It knows only the statements that were added to it."""

    policy: Policy
    _by_subject: dict[bytes, list[Statement]] = field(default_factory=dict, init=False)

    def add(self, statement: Statement) -> None:
        self._by_subject.setdefault(statement.subject, []).append(statement)

    def statements(self, kind: type[Predicate], subject: bytes) -> Sequence[Statement]:
        said = self._by_subject.get(subject, ())
        return sorted((each for each in said if type(each.predicate) is kind), key=Statement.order)

    def holders(self, manifest: bytes) -> Sequence[VerifierKey]:
        return ()

    def loggers(self, artifact: bytes) -> Collection[VerifierKey]:
        return ()

    def find_spec(self, digest: str) -> Strict | None:
        return None


def may_cancel(record: LogView, key: VerifierKey, statement: Statement) -> bool:
    if isinstance(statement.predicate, Cancellation):
        return False
    return key == statement.author or record.policy.gives(key, MAINTAINER)


def cancellation_of(record: LogView, statement: Statement) -> Statement | None:
    offered = record.statements(Cancellation, statement.digest)
    return next((each for each in offered if may_cancel(record, each.author, statement)), None)


def live(record: LogView, kinds: Iterable[type[Predicate]], subject: bytes) -> list[Statement]:
    """The statements about a subject that nobody with the right to has cancelled."""
    found = (each for kind in kinds for each in record.statements(kind, subject))
    return [each for each in found if cancellation_of(record, each) is None]


def corrections_of(record: LogView, run: bytes) -> list[Statement]:
    """The retractions and supersessions that remove a run from its ranking."""
    said = live(record, CORRECTIONS, run)
    return _decisive(record, said, record.holders(run)) if said else []


def redactions_of(
    record: LogView, artifact: bytes, holders: Collection[VerifierKey]
) -> list[Statement]:
    """The redactions that end a descriptor which these logs hold."""
    return _decisive(record, live(record, [Redaction], artifact), holders)


def _decisive(
    record: LogView, said: list[Statement], holders: Collection[VerifierKey]
) -> list[Statement]:
    """A maintainer decides alone. The logs that hold the subject decide only all together."""
    unanimous = {each.author for each in said}.issuperset(holders)
    return [
        each
        for each in said
        if record.policy.gives(each.author, MAINTAINER) or (unanimous and each.author in holders)
    ]


def corrected_standing(record: LogView, digest: bytes, run: Run) -> Standing:
    """The whole eligibility rule: what the run says of itself, and what was said of it."""
    standing = standing_of(run)
    if found := {type(each.predicate) for each in corrections_of(record, digest)}:
        added = (reason for kind, reason in _REASONS.items() if kind in found)
        return replace(standing, reasons=(*standing.reasons, *added))
    return standing


def supersession_cycles(
    record: LogView, new: Sequence[Statement]
) -> Iterator[tuple[Statement, list[bytes]]]:
    """Those of the record's `new` supersessions that close a cycle, each with the runs around it.

    An author's own supersessions count, and those in effect, so a stranger's block nobody.
    """
    order = {each.digest: number for number, each in enumerate(new)}
    by_author: dict[VerifierKey, list[bytes]] = {}
    for each in new:
        by_author.setdefault(each.author, []).append(each.subject)

    @functools.cache
    def said_of(run: bytes) -> dict[VerifierKey | None, list[Statement]]:
        """A run's supersessions by author, and under None those in effect."""
        in_effect = {each.digest for each in corrections_of(record, run)}
        found: dict[VerifierKey | None, list[Statement]] = {}
        for each in live(record, [Supersession], run):
            found.setdefault(None if each.digest in in_effect else each.author, []).append(each)
        return found

    for author, runs in by_author.items():
        edges = _supersessions_from(said_of, runs, author)
        while cycle := _find_cycle(edges):
            said = [each for old, run in itertools.pairwise(cycle) for each in edges[old][run]]
            last = max(said, key=lambda each: order.get(each.digest, -1))
            assert last.other_run is not None
            del edges[last.subject][last.other_run]
            # Followed logs can form a cycle among themselves, which is no fault of this input.
            if order.pop(last.digest, None) is not None:
                yield last, cycle


def _supersessions_from(
    said_of: Callable[[bytes], dict[VerifierKey | None, list[Statement]]],
    runs: list[bytes],
    author: VerifierKey,
) -> _Edges:
    edges: _Edges = {}
    while runs:
        if (run := runs.pop()) not in edges:
            edges[run], said = {}, said_of(run)
            for each in (*said.get(None, ()), *said.get(author, ())):
                assert each.other_run is not None
                edges[run].setdefault(each.other_run, []).append(each)
                runs.append(each.other_run)
    return edges


def _find_cycle(edges: _Edges) -> list[bytes] | None:
    """From old to new, with the first run again at the end."""
    try:
        graphlib.TopologicalSorter(edges).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return None
