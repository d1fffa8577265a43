"""Explains statements: who said what, and what came of it. Stores and receipts share this."""

from msgspec import UNSET

from .. import results
from ..canonical import format_digest
from ..manifests.kinds import RUN_KINDS
from ..tlog.note import VerifierKey
from .corrections import LogView, cancellation_of, corrections_of, live, may_cancel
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


def statements_about(record: LogView, run: bytes) -> list[Statement]:
    found = (each for kind in ABOUT_RUNS for each in record.statements(kind, run))
    return sorted(found, key=Statement.order)


class StatementExplainer:
    """Remembers each run's corrections, since any number of statements may ask about them."""

    def __init__(self, record: LogView) -> None:
        self._record = record
        self._flaws: dict[tuple[bytes, bytes | None], str | None] = {}
        self._corrections: dict[bytes, tuple[set[bytes], set[VerifierKey]]] = {}

    def history(self, run: bytes) -> tuple[results.Statement, ...]:
        """All that was said of a run, oldest first, each followed by its cancellations."""
        accounts = []
        for statement in statements_about(self._record, run):
            accounts.append(self.account(statement))
            for each in self._record.statements(Cancellation, statement.digest):
                accounts.append(self.account(each, target=statement))
        return tuple(accounts)

    def account(
        self, statement: Statement, *, target: Statement | None = None
    ) -> results.Statement:
        """`target` is the statement that a cancellation names, if that is held."""
        if cancellation := cancellation_of(self._record, statement):
            effect = f"cancelled by {self.name(cancellation.author)}"
            return self._result(statement, False, effect, format_digest(cancellation.digest))
        return self._result(statement, *self._effect(statement, target))

    def unlogged(self, statement: Statement) -> results.Statement:
        return self._result(statement, False, "signed; it has no effect until a store adds it")

    def _result(
        self, statement: Statement, effective: bool, effect: str, cancelled_by: str | None = None
    ) -> results.Statement:
        said, trusted = statement.predicate, self._record.policy.keys.get(statement.author)
        details = {
            name: None if (value := getattr(said, name, None)) is UNSET else value
            for name in (
                "note",
                "reason",
                "link",
                "value",
                "unit",
                "environment",
                "run",
                "upstream_at",
            )
        }
        return results.Statement(
            digest=format_digest(statement.digest),
            type=statement.type,
            subject=format_digest(statement.subject),
            author=str(statement.author),
            author_name=self.name(statement.author),
            roles=trusted.roles if trusted else (),
            at=said.at,
            attestation=said.type if isinstance(said, Attestation) else None,
            **details,
            cancelled_by=cancelled_by,
            effective=effective,
            effect=effect,
        )

    def name(self, key: VerifierKey) -> str:
        """Anyone can give a key any name, so only the policy's names go unmarked."""
        if trusted := self._record.policy.keys.get(key):
            return trusted.name or key.name
        return f"unknown key {key.name}+{key.key_id.hex()}"

    def _effect(self, statement: Statement, target: Statement | None) -> tuple[bool, str]:
        record, author = self._record, statement.author
        match statement.predicate:
            case Attestation() | Report():
                return False, "shown, and changes no rank or level"
            case Audit():
                return True, "vouches for the seal, to those who trust its author"
            case Rerun():
                flaw = self._flaw_of(statement)
                if flaw is None and not record.policy.gives(author, RUNNER):
                    flaw = "its author is not a trusted runner"
                return (False, f"does not count: {flaw}") if flaw else (True, "counts as a rerun")
            case Cancellation():
                if target and may_cancel(record, author, target):
                    return True, f"cancels the {target.type} {format_digest(target.digest)}"
                return False, "changes nothing: only the author or a maintainer can cancel"
            case Redaction():
                if record.policy.gives(author, MAINTAINER):
                    return True, "erases the artifact"
                if author in record.loggers(statement.subject):
                    return True, "erases the artifact, unless another log holds it too"
                return False, "changes nothing: its author is no maintainer, and did not log it"
        return self._effect_of_correction(statement)

    def _flaw_of(self, rerun: Statement) -> str | None:
        if (pair := (rerun.subject, rerun.other_run)) not in self._flaws:
            claim = self._record.find_spec(format_digest(rerun.subject))
            self._flaws[pair] = (
                rerun_flaw(self._record, rerun, claim) if isinstance(claim, RUN_KINDS) else None
            )
        return self._flaws[pair]

    def _effect_of_correction(self, statement: Statement) -> tuple[bool, str]:
        record, run = self._record, statement.subject
        if run not in self._corrections:
            self._corrections[run] = (
                {each.digest for each in corrections_of(record, run)},
                {each.author for each in live(record, CORRECTIONS, run)},
            )
        decisive, authors = self._corrections[run]
        if statement.digest in decisive:
            return True, "removes the run from its ranking"
        if statement.author in (holders := record.holders(run)):
            others = ", ".join(self.name(key) for key in holders if key not in authors)
            return False, f"changes nothing: the run is upheld by {others}"
        return (
            False,
            "changes nothing: its author is no maintainer, nor a held log that has the run",
        )
