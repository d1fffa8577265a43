"""Decides which statements the store's own log accepts.

It accepts none about a subject that the store does not know. So during `add`, a statement waits for
the first batch after which its subject is held, and goes into that batch's commit.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import msgspec

from ..canonical import format_digest
from ..errors import InputError
from ..importers.items import Correction, VerifiedStatement
from ..manifests.fields import Strict, now
from ..manifests.kinds import CLAIM_KINDS, RUN_KINDS
from ..manifests.labels import parse_label
from ..phrases import first_few
from ..policy.corrections import live_statements, supersession_cycles
from ..policy.explanations import StatementExplainer
from ..policy.statements import (
    Attestation,
    Cancellation,
    Predicate,
    Redaction,
    Report,
    Retraction,
    Signed,
    Statement,
    Supersession,
    draft_statement,
    sign_statement,
)
from ..policy.trust import Policy
from ..query.snapshot import Snapshot
from ..storage.accepting import IndexedManifest
from ..storage.audits import seal_entries
from ..storage.logs import own_log
from ..storage.manifests import find_by_upstream_id
from ..storage.objects import find_object
from ..storage.statements import entries_of
from ..storage.writer import Appender
from ..tlog.note import VerifierKey

_UNKNOWN_SUBJECT_HINTS = {
    "seal": "pull the log that has the seal first",
    "run": "add the run first, or in the same call",
    "statement": "add the statement that it cancels first, or in the same call",
    "artifact": "only an artifact that was added can be redacted",
}

# Whether this `add` brought the run of this object number into the store.
_IsIntroduced = Callable[[int], bool]


class PendingView:
    """A `LogView` of the store as it will be once some more statements are logged.

    In a dry run it also has the `runs` that would have been added.
    """

    def __init__(
        self, view: Snapshot, statements: Iterable[Statement] = (), runs: Collection[bytes] = ()
    ) -> None:
        self.view, self._runs = view, runs
        self.own = own_log(view.tables)
        self._new: dict[bytes, Statement] = {}
        self._by_subject: defaultdict[bytes, dict[bytes, Statement]] = defaultdict(dict)
        for statement in statements:
            self.put(statement)

    @property
    def policy(self) -> Policy:
        return self.view.policy

    def statements(self, kind: type[Predicate], subject: bytes) -> Sequence[Statement]:
        held = self.view.statements(kind, subject)
        new = self._by_subject.get(subject, {})
        found = [each for each in held if each.digest not in new]
        # A new entry lies beyond every frontier.
        found += (
            each
            for each in new.values()
            if type(each.predicate) is kind
            and (each in held or each.author not in self.policy.frontiers)
        )
        return sorted(found, key=Statement.order)

    def holders(self, manifest: bytes) -> Sequence[VerifierKey]:
        return self.view.holders(manifest) or [self.own.key]

    def artifact_holders(self, artifact: bytes) -> Collection[VerifierKey]:
        return self.view.artifact_holders(artifact)

    def find_spec(self, digest: str) -> Strict | None:
        return self.view.find_spec(digest)

    def statement(self, digest: bytes) -> Statement | None:
        return self._new.get(digest) or self.view.statement(digest)

    def has_run(self, digest: bytes) -> bool:
        """Whether this is a held run, or a held manifest of a user's kind."""
        spec = self.find_spec(format_digest(digest))
        return digest in self._runs or isinstance(spec, CLAIM_KINDS)

    def has_logged(self, statement: Statement) -> bool:
        """Whether the store's own log has the statement, or is about to get it."""
        number = find_object(self.view.tables, statement.digest)
        places = [] if number is None else entries_of(self.view.tables, statement, number)
        return statement.digest in self._new or any(log == self.own.ident for log, _ in places)

    def knows_subject_of(self, statement: Statement) -> bool:
        """Whether the run, statement, seal or artifact that the statement is about is known."""
        match statement.predicate.ABOUT:
            case "run":
                return self.has_run(statement.subject)
            case "statement":
                return self.statement(statement.subject) is not None
            case "seal":
                number = find_object(self.view.tables, statement.subject)
                return number is not None and bool(seal_entries(self.view.tables, number))
        return bool(self.artifact_holders(statement.subject))

    def put(self, statement: Statement) -> None:
        self._new[statement.digest] = statement
        self._by_subject[statement.subject][statement.digest] = statement

    def drop(self, statement: Statement) -> None:
        del self._new[statement.digest], self._by_subject[statement.subject][statement.digest]

    def drop_invalid(self, new: Collection[Statement]) -> Mapping[bytes, InputError]:
        """Drop the new statements that break the rules, and return an error for each, by digest."""
        refused = {}
        for each in new:
            target = (
                self.statement(each.subject) if isinstance(each.predicate, Cancellation) else None
            )
            if target and isinstance(target.predicate, Cancellation):
                refused[each.digest] = InputError(
                    f"{format_digest(each.subject)} is a cancellation, and a cancellation is final",
                    hint="sign the cancelled statement anew",
                )
        supersessions = [each for each in new if isinstance(each.predicate, Supersession)]
        for each, cycle in supersession_cycles(self, supersessions):
            runs = [format_digest(run)[:19] for run in cycle]
            shown = runs if len(runs) < 8 else [*runs[:3], "…", *runs[-3:]]
            refused[each.digest] = InputError(
                f"that supersession would close a cycle: {' → '.join(shown)}",
                hint="cancel an earlier supersession first; `kistore show RUN` lists them",
            )
        for digest in refused:
            self.drop(self._new[digest])
        return refused

    def warnings_about(self, new: Iterable[Statement]) -> Counter[str]:
        """Count the warnings about statements that will do less than their authors expect."""
        explainer = StatementExplainer(self)
        warnings = Counter[str]()
        for each in new:
            is_unstored = each.subject in self._runs or each.other_run in self._runs
            if is_unstored or isinstance(each.predicate, Attestation | Report):
                continue
            explained = explainer.explain(each, target=self.statement(each.subject))
            if not (explained.effective or explained.cancelled_by):
                warnings[f"a {each.type} by {explained.author_name} {explained.effect}"] += 1
            elif each.other_run and not self.has_run(each.other_run):
                warnings["a supersession names a run that is not held, and applies anyway"] += 1
        return warnings


class StatementOutcome(msgspec.Struct):
    """What became of the waiting statements in one batch."""

    admitted: list[Statement] = []
    waiting: list[VerifiedStatement | Correction] = []
    refused: list[InputError] = []
    warnings: Counter[str] = msgspec.field(default_factory=Counter)
    # An export's corrections that need --apply-corrections, and those that match no single run.
    withheld: list[str] = []
    unmatched: list[str] = []
    repaired: int = 0


class StatementQueue:
    """The statements and corrections in the input of `add`, which wait to be logged."""

    def __init__(self, *, dry_run: bool, skip_invalid: bool, apply_corrections: bool) -> None:
        self._dry_run = dry_run
        self._skip_invalid = skip_invalid
        self._apply_all = apply_corrections
        self._waiting: list[VerifiedStatement | Correction] = []
        self._total = StatementOutcome()
        # What a dry run would have stored by now.
        self._runs: set[bytes] = set()
        self._runs_by_id: dict[str, list[bytes]] = {}
        self.queued_since_commit = self.added = 0
        self.has_redactions = False

    def __bool__(self) -> bool:
        return bool(self._waiting)

    @property
    def repaired(self) -> int:
        return self._total.repaired

    def enqueue(self, item: VerifiedStatement | Correction) -> None:
        self._waiting.append(item)
        self.queued_since_commit += 1

    def note_dry_run(self, new: Iterable[IndexedManifest]) -> None:
        """Remember the runs that a dry run would have stored, since statements may name them."""
        for item in new:
            if item.standing and item.digest not in self._runs:
                self._runs.add(item.digest)
                if ident := parse_label(item.label).id:
                    self._runs_by_id.setdefault(ident, []).append(item.digest)

    def admit(
        self, view: Snapshot, appender: Appender | None, introduced: _IsIntroduced, *, last: bool
    ) -> StatementOutcome:
        """Log the waiting statements whose subjects are known. Without an appender, only check.

        This changes nothing but the transaction. Pass the result to `finish_batch` once the commit
        is durable.
        """
        pending = PendingView(view, self._total.admitted, self._runs)
        result = StatementOutcome()
        new: dict[bytes, tuple[Statement, VerifiedStatement | None]] = {}
        # Cancellations come last, since their subjects may be among the other statements.
        for item in sorted(self._waiting, key=_is_cancellation):
            if isinstance(item, Correction):
                statement = self._draft_correction(pending, item, introduced, result, last=last)
            else:
                statement = self._check_offer(pending, item, appender, result, last=last)
            if statement:
                pending.put(statement)
                new[statement.digest] = (
                    statement,
                    item if isinstance(item, VerifiedStatement) else None,
                )
        for digest, error in pending.drop_invalid(
            [statement for statement, _ in new.values()]
        ).items():
            offer = new.pop(digest)[1]
            result.refused.append(error.at(file=offer.file, line=offer.line) if offer else error)
        if result.refused and not self._skip_invalid:
            raise result.refused[0]
        result.admitted = [statement for statement, _ in new.values()]
        result.warnings = pending.warnings_about(result.admitted)
        if appender:
            signed: list[Signed] = [
                offer.signed if offer else sign_statement(statement, appender.key)
                for statement, offer in new.values()
            ]
            appender.append_statements(signed)
        return result

    def finish_batch(self, result: StatementOutcome) -> None:
        """Count what a commit has logged, and keep only the statements that still wait."""
        total = self._total
        self._waiting = result.waiting
        self.queued_since_commit = 0
        self.added += len(result.admitted)
        self.has_redactions |= any(isinstance(s.predicate, Redaction) for s in result.admitted)
        if self._dry_run:
            total.admitted += result.admitted
        total.warnings += result.warnings
        total.withheld += result.withheld
        total.unmatched += result.unmatched
        total.repaired += result.repaired

    def notices(self) -> Iterator[str]:
        """Yield notices about statements without effect, and corrections that were not applied."""
        yield from as_notices(self._total.warnings)
        for withheld in dict.fromkeys(self._total.withheld):
            yield f"not applied without --apply-corrections, as the run was held before: {withheld}"
        if unmatched := self._total.unmatched:
            listed = first_few(unmatched)
            yield f"supersessions whose upstream id names no single held run: {listed}"

    def _check_offer(
        self,
        pending: PendingView,
        item: VerifiedStatement,
        appender: Appender | None,
        result: StatementOutcome,
        *,
        last: bool,
    ) -> Statement | None:
        """Return a signed statement if it is new and can be logged now.

        If its subject is unknown, it is noted in `result` as waiting, or in the last batch as
        refused.
        """
        statement = item.signed.statement
        if appender:
            result.repaired += appender.repair_statement(item.signed)
        if pending.has_logged(statement):
            return None
        if pending.knows_subject_of(statement):
            return statement
        if last:
            result.refused.append(
                _unknown_subject_error(statement).at(file=item.file, line=item.line)
            )
        else:
            result.waiting.append(item)
        return None

    def _draft_correction(
        self,
        pending: PendingView,
        item: Correction,
        introduced: _IsIntroduced,
        result: StatementOutcome,
        *,
        last: bool,
    ) -> Statement | None:
        """Return the retraction or supersession that an export asks for, if it is to be signed.

        The store signs it with its own key, so by default it corrects only runs that this call
        added.
        """

        def is_new(run: bytes) -> bool:
            number = find_object(pending.view.tables, run)
            return run in self._runs or (number is not None and introduced(number))

        if item.supersedes_id is None:
            targets = [item.run] if pending.has_run(item.run) else []
        else:
            targets = [
                run
                for run in self._runs_with_upstream_id(pending, item.supersedes_id)
                if run != item.run
            ]
        targets = list(filter(is_new, targets)) or (targets if last else [])
        if len(targets) != 1:
            if last:
                result.unmatched.append(item.supersedes_id or format_digest(item.run))
            else:
                result.waiting.append(item)
            return None
        author = pending.own.key
        at = now(6)
        if item.supersedes_id is None:
            fields = {
                "reason": _truncate(item.reason, 2000),
                "upstreamAt": _truncate(item.retracted_at, 100),
            }
            statement = draft_statement(author, Retraction, targets[0], at, fields)
        else:
            statement = draft_statement(
                author, Supersession, targets[0], at, {"run": format_digest(item.run)}
            )
        earlier = live_statements(pending, [type(statement.predicate)], statement.subject)
        if any(is_repeat(pending.policy, each, statement) for each in earlier):
            return None
        if self._apply_all or is_new(statement.subject):
            return statement
        result.withheld.append(f"{statement.type} of {format_digest(statement.subject)}")
        return None

    def _runs_with_upstream_id(self, pending: PendingView, ident: str) -> list[bytes]:
        found = map(pending.view.held, find_by_upstream_id(pending.view.tables, ident, whole=True))
        runs = (h for h in found if h.label.id == ident and isinstance(h.manifest.spec, RUN_KINDS))
        return [*(held.manifest.digest for held in runs), *self._runs_by_id.get(ident, ())]


def is_repeat(policy: Policy, earlier: Statement, new: Statement) -> bool:
    """Whether two statements of one type and subject are by one party, and name the same run."""
    return policy.is_same_party(earlier.author, new.author) and earlier.other_run == new.other_run


def as_notices(warnings: Counter[str]) -> list[str]:
    """Return the commonest few warnings as notices, and a count of the rest.

    There is a limit because a file may hold statements by any number of keys.
    """
    commonest = warnings.most_common(5)
    shown = [f"{text} ({count:,} times)" if count > 1 else text for text, count in commonest]
    if rest := warnings.total() - sum(count for _, count in commonest):
        shown.append(f"{rest:,} more statements have no effect; `kistore show RUN` says why")
    return shown


def _unknown_subject_error(statement: Statement) -> InputError:
    about = statement.predicate.ABOUT
    return InputError(
        f"this {statement.type} is about {format_digest(statement.subject)}, "
        f"and the store has no such {about}",
        hint=_UNKNOWN_SUBJECT_HINTS[about],
    )


def _is_cancellation(item: VerifiedStatement | Correction) -> bool:
    return isinstance(item, VerifiedStatement) and isinstance(
        item.signed.statement.predicate, Cancellation
    )


def _truncate(text: str | None, units: int) -> str | None:
    """Shorten text to a length in UTF-16 units. The run's label keeps the whole text."""
    if not text:
        return None
    encoded = text.encode("utf-16-le")
    if len(encoded) <= 2 * units:
        return text
    return encoded[: 2 * units - 2].decode("utf-16-le", "ignore") + "…"
