"""Decides which cancellations, corrections and redactions take effect under a trust policy.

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
from . import RULES_2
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

# Old run -> new run -> the supersessions that say so.
_Edges = dict[bytes, dict[bytes, list[Statement]]]


class LogView(Protocol):
    """What the rules need to know about the logs. A store or a receipt can supply it."""

    @property
    def policy(self) -> Policy: ...

    def statements(self, kind: type[Predicate], subject: bytes) -> Sequence[Statement]:
        """Return the statements of one type about a subject, sorted by `Statement.order`.

        Cancelled statements are included.
        """

    def holders(self, manifest: bytes) -> Sequence[VerifierKey]:
        """Return the keys of the logs that hold a manifest."""

    def artifact_holders(self, artifact: bytes) -> Collection[VerifierKey]:
        """Return the keys of the logs that hold a descriptor of an artifact."""

    def find_spec(self, digest: str) -> Strict | None:
        """Return the spec of the manifest with this digest, or None if it is not held."""


@dataclass
class ListedStatements:
    """A `LogView` without a store. It knows only the statements that were added to it."""

    policy: Policy
    _by_subject: dict[bytes, list[Statement]] = field(default_factory=dict, init=False)

    def add(self, statement: Statement) -> None:
        self._by_subject.setdefault(statement.subject, []).append(statement)

    def statements(self, kind: type[Predicate], subject: bytes) -> Sequence[Statement]:
        found = self._by_subject.get(subject, ())
        return sorted((each for each in found if type(each.predicate) is kind), key=Statement.order)

    def holders(self, manifest: bytes) -> Sequence[VerifierKey]:
        return ()

    def artifact_holders(self, artifact: bytes) -> Collection[VerifierKey]:
        return ()

    def find_spec(self, digest: str) -> Strict | None:
        return None


def may_cancel(view: LogView, key: VerifierKey, statement: Statement) -> bool:
    """Whether a key may cancel a statement: only its author and maintainers may.

    A cancellation itself cannot be cancelled.
    """
    if isinstance(statement.predicate, Cancellation):
        return False
    return view.policy.is_same_party(key, statement.author) or view.policy.has_role(key, MAINTAINER)


def cancellation_of(view: LogView, statement: Statement) -> Statement | None:
    """Return the first cancellation of a statement by a key that may cancel it, or None."""
    offered = view.statements(Cancellation, statement.digest)
    return next((each for each in offered if may_cancel(view, each.author, statement)), None)


def live_statements(
    view: LogView, kinds: Iterable[type[Predicate]], subject: bytes
) -> list[Statement]:
    """Return the statements of these types about a subject that have not been cancelled.

    A cancellation counts only if its author had the right to make it.
    """
    found = (each for kind in kinds for each in view.statements(kind, subject))
    return [each for each in found if cancellation_of(view, each) is None]


def corrections_of(view: LogView, run: bytes) -> list[Statement]:
    """Return the retractions and supersessions that remove a run from its ranking."""
    statements = live_statements(view, CORRECTIONS, run)
    return _in_effect(view, statements, view.holders(run)) if statements else []


def withdrawals_of(view: LogView, manifest: bytes) -> list[Statement]:
    """Return a manifest's corrections in effect, or else those by a log that holds it.

    Any log can take a correction's effect away by holding the manifest too. That must not hide from
    those who rest on it that its author withdrew it.
    """
    statements = live_statements(view, CORRECTIONS, manifest)
    if not statements:
        return []
    holders = view.policy.with_chains_of(view.holders(manifest))
    return corrections_of(view, manifest) or [s for s in statements if s.author in holders]


def redactions_of(
    view: LogView, artifact: bytes, holders: Collection[VerifierKey]
) -> list[Statement]:
    """Return the redactions in effect for an artifact's descriptor that `holders` have logged.

    A maintainer whom only the authority names cannot erase what the store's own log holds.
    """
    redactions = live_statements(view, [Redaction], artifact)
    if redactions and not view.policy.own_logs.isdisjoint(holders):
        return _in_effect(view, redactions, holders, view.policy.adopted_maintainers)
    return _in_effect(view, redactions, holders)


def _in_effect(
    view: LogView,
    statements: list[Statement],
    holders: Collection[VerifierKey],
    powerless: Collection[VerifierKey] = (),
) -> list[Statement]:
    """Return the corrections or redactions that take effect, out of those about one subject.

    A maintainer's takes effect alone, unless that key is `powerless`. Those of the logs that hold
    the subject take effect only if every such log, or another key of its chain, has signed one.
    """
    holders = view.policy.with_chains_of(holders)
    unanimous = view.policy.with_chains_of(each.author for each in statements) >= holders
    return [
        each
        for each in statements
        if (view.policy.has_role(each.author, MAINTAINER) and each.author not in powerless)
        or (unanimous and each.author in holders)
    ]


def corrected_standing(view: LogView, digest: bytes, run: Run, rules: str = RULES_2) -> Standing:
    """Return a run's standing, with RETRACTED or SUPERSEDED added if a correction removes it.

    Only the switch for reruns, in `reruns.py`, can keep a run without reasons from ranking.
    """
    standing = standing_of(run, rules)
    if found := {type(each.predicate) for each in corrections_of(view, digest)}:
        added = (reason for kind, reason in _REASONS.items() if kind in found)
        return replace(standing, reasons=(*standing.reasons, *added))
    return standing


def supersession_cycles(
    view: LogView, new: Sequence[Statement]
) -> Iterator[tuple[Statement, list[bytes]]]:
    """Yield each `new` supersession that closes a cycle, with the runs of that cycle.

    The view must already contain the new statements. Only an author's own supersessions and those
    in effect count, so an untrusted key cannot block anyone else's.
    """
    order = {each.digest: number for number, each in enumerate(new)}
    by_author: dict[VerifierKey, list[bytes]] = {}
    for each in new:
        by_author.setdefault(view.policy.chain_of(each.author)[0], []).append(each.subject)

    @functools.cache
    def supersessions_of(run: bytes) -> dict[VerifierKey | None, list[Statement]]:
        """Return a run's live supersessions: those in effect under None, the rest by author."""
        in_effect = {each.digest for each in corrections_of(view, run)}
        found: dict[VerifierKey | None, list[Statement]] = {}
        for each in live_statements(view, [Supersession], run):
            author = view.policy.chain_of(each.author)[0]
            found.setdefault(None if each.digest in in_effect else author, []).append(each)
        return found

    for author, runs in by_author.items():
        edges = _supersessions_from(supersessions_of, runs, author)
        while cycle := _find_cycle(edges):
            supersessions = [
                each for old, run in itertools.pairwise(cycle) for each in edges[old][run]
            ]
            last = max(supersessions, key=lambda each: order.get(each.digest, -1))
            assert last.other_run is not None
            del edges[last.subject][last.other_run]
            # Followed logs can form a cycle among themselves. The new statements are not to blame.
            if order.pop(last.digest, None) is not None:
                yield last, cycle


def _supersessions_from(
    supersessions_of: Callable[[bytes], dict[VerifierKey | None, list[Statement]]],
    runs: list[bytes],
    author: VerifierKey,
) -> _Edges:
    """Return the graph that is reachable from `runs`, and leave that list empty.

    Its edges are the supersessions in effect, and the author's own.
    """
    edges: _Edges = {}
    while runs:
        if (run := runs.pop()) not in edges:
            edges[run], supersessions = {}, supersessions_of(run)
            for each in (*supersessions.get(None, ()), *supersessions.get(author, ())):
                assert each.other_run is not None
                edges[run].setdefault(each.other_run, []).append(each)
                runs.append(each.other_run)
    return edges


def _find_cycle(edges: _Edges) -> list[bytes] | None:
    """Return the runs of a cycle from old to new, with the first again at the end, or None."""
    try:
        graphlib.TopologicalSorter(edges).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return None
