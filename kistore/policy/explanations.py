"""Explains statements to users: who signed each, and what effect it has.

Stores and receipts share this code.
"""

from typing import Any

from msgspec import UNSET

from .. import results
from ..canonical import format_digest
from ..manifests.custom import Custom
from ..manifests.kinds import RUN_KINDS
from ..tlog.note import VerifierKey
from .corrections import LogView, cancellation_of, corrections_of, live_statements, may_cancel
from .levels import rerun_flaw
from .statements import (
    ABOUT_RUNS,
    CORRECTIONS,
    Attestation,
    Audit,
    Cancellation,
    Redaction,
    Report,
    Rerun,
    Statement,
)
from .trust import MAINTAINER, RUNNER

# The fields that are copied from a predicate to the result, where its type has them.
_DETAILS = ("note", "reason", "link", "value", "unit", "environment", "run", "upstream_at")


def statements_about(view: LogView, run: bytes) -> list[Statement]:
    """Return all statements about a run, cancelled ones included, oldest first."""
    found = (each for kind in ABOUT_RUNS for each in view.statements(kind, run))
    return sorted(found, key=Statement.order)


class StatementExplainer:
    """Turns statements into results that say in words what effect each one has.

    It caches each run's corrections, since any number of statements may be about one run.
    """

    def __init__(self, view: LogView) -> None:
        self._view = view
        self._flaws: dict[tuple[bytes, bytes | None], str | None] = {}
        self._corrections: dict[bytes, tuple[set[bytes], set[VerifierKey]]] = {}

    def history(self, run: bytes) -> tuple[results.Statement, ...]:
        """Return the explained statements about a run, oldest first.

        Each is followed by its cancellations.
        """
        explained = []
        for statement in statements_about(self._view, run):
            explained.append(self.explain(statement))
            for each in self._view.statements(Cancellation, statement.digest):
                explained.append(self.explain(each, target=statement))
        return tuple(explained)

    def explain(
        self, statement: Statement, *, target: Statement | None = None
    ) -> results.Statement:
        """Return the result that describes a logged statement and its effect.

        For a cancellation, `target` is the statement that it names, if that is held.
        """
        if cancellation := cancellation_of(self._view, statement):
            effect = f"cancelled by {self.name(cancellation.author)}"
            return self._result(statement, False, effect, format_digest(cancellation.digest))
        return self._result(statement, *self._effect(statement, target))

    def explain_unlogged(self, statement: Statement) -> results.Statement:
        """Return the result for a statement that is signed but in no log, and so has no effect."""
        return self._result(statement, False, "signed; it has no effect until a store adds it")

    def _result(
        self, statement: Statement, effective: bool, effect: str, cancelled_by: str | None = None
    ) -> results.Statement:
        predicate = statement.predicate
        trusted = self._view.policy.keys.get(statement.author)
        details: dict[str, Any] = {}
        for name in _DETAILS:
            value = getattr(predicate, name, None)
            details[name] = None if value is UNSET else value
        return results.Statement(
            digest=format_digest(statement.digest),
            type=statement.type,
            subject=format_digest(statement.subject),
            author=str(statement.author),
            author_name=self.name(statement.author),
            roles=trusted.roles if trusted else (),
            at=predicate.at,
            attestation=predicate.type if isinstance(predicate, Attestation) else None,
            **details,
            cancelled_by=cancelled_by,
            effective=effective,
            effect=effect,
        )

    def name(self, key: VerifierKey) -> str:
        """Return the name to show for a key.

        Anyone can give a key any name, so a key that is not in the policy is marked as unknown.
        """
        if trusted := self._view.policy.keys.get(key):
            return trusted.name or key.name
        return f"unknown key {key.name}+{key.key_id.hex()}"

    def _effect(self, statement: Statement, target: Statement | None) -> tuple[bool, str]:
        """Return whether a live statement takes effect, and the explanation in words."""
        view, author = self._view, statement.author
        if author in view.policy.frontiers and statement not in view.statements(
            type(statement.predicate), statement.subject
        ):
            return False, "changes nothing: its author's key is retired or capped"
        match statement.predicate:
            case Attestation() | Report():
                return False, "shown, and changes no rank or level"
            case Audit():
                return True, "vouches for the seal, to those who trust its author"
            case Rerun():
                flaw = self._flaw_of(statement)
                if flaw is None and not view.policy.has_role(author, RUNNER):
                    flaw = "its author is not a trusted runner"
                if flaw:
                    return False, f"does not count: {flaw}"
                if view.policy.settings.reruns_apart:
                    rerun = statement.predicate.run[7:19]
                    return True, f"counts as a rerun, so {rerun} takes no place of its own"
                return True, "counts as a rerun"
            case Cancellation():
                if target and may_cancel(view, author, target):
                    return True, f"cancels the {target.type} {format_digest(target.digest)}"
                return False, "changes nothing: only the author or a maintainer can cancel"
            case Redaction():
                if author in view.policy.adopted_maintainers:
                    return True, "erases the artifact, unless this store's own log holds it"
                if view.policy.has_role(author, MAINTAINER):
                    return True, "erases the artifact"
                if author in view.policy.with_chains_of(view.artifact_holders(statement.subject)):
                    return True, "erases the artifact, unless another log holds it too"
                return False, "changes nothing: its author is not a maintainer, and did not log it"
        return self._effect_of_correction(statement)

    def _flaw_of(self, rerun: Statement) -> str | None:
        """Return `rerun_flaw` for a rerun statement, cached for each pair of runs."""
        pair = rerun.subject, rerun.other_run
        if pair not in self._flaws:
            claim = self._view.find_spec(format_digest(rerun.subject))
            self._flaws[pair] = (
                rerun_flaw(self._view, rerun, claim) if isinstance(claim, RUN_KINDS) else None
            )
        return self._flaws[pair]

    def _effect_of_correction(self, statement: Statement) -> tuple[bool, str]:
        view, run = self._view, statement.subject
        if run not in self._corrections:
            self._corrections[run] = (
                {each.digest for each in corrections_of(view, run)},
                {each.author for each in live_statements(view, CORRECTIONS, run)},
            )
        in_effect, authors = self._corrections[run]
        if statement.digest in in_effect:
            if isinstance(spec := view.find_spec(format_digest(run)), Custom):
                return True, f"withdraws the {spec.kind}"
            return True, "removes the run from its ranking"
        holders = view.holders(run)
        authors = set(view.policy.with_chains_of(authors))
        if statement.author in view.policy.with_chains_of(holders):
            others = ", ".join(self.name(key) for key in holders if key not in authors)
            return False, f"changes nothing: the run is upheld by {others}"
        return (
            False,
            "changes nothing: its author is not a maintainer, and has no log here with the run",
        )
