"""Decide which statements the store's own log may take: none about what it does not know."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from ..canonical import format_digest
from ..errors import InputError
from ..manifests.fields import Strict
from ..manifests.kinds import RUN_KINDS
from ..policy.accounts import Accountant
from ..policy.corrections import supersession_cycles
from ..policy.statements import (
    Attestation,
    Cancellation,
    Predicate,
    Report,
    Statement,
    Supersession,
)
from ..policy.trust import Policy
from ..query.snapshot import Snapshot
from ..storage.logs import own_log
from ..storage.objects import find_object
from ..storage.seals import places_of
from ..storage.statements import entries_of
from ..tlog.note import VerifierKey

_HOW_TO_MEND = {
    "seal": "pull the log that has the seal first",
    "run": "add the run first, or in the same call",
    "statement": "add the statement that it cancels first, or in the same call",
    "artifact": "only an artifact that was added can be redacted",
}


class Draft:
    """The store as it would be with some more statements, and in a dry run some more runs.

    It is a `Record`.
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
        said = [each for each in held if each.digest not in new]
        said += (each for each in new.values() if type(each.predicate) is kind)
        return sorted(said, key=Statement.order)

    def holders(self, manifest: bytes) -> Sequence[VerifierKey]:
        return self.view.holders(manifest) or [self.own.key]

    def loggers(self, artifact: bytes) -> Collection[VerifierKey]:
        return self.view.loggers(artifact)

    def find_spec(self, digest: str) -> Strict | None:
        return self.view.find_spec(digest)

    def statement(self, digest: bytes) -> Statement | None:
        return self._new.get(digest) or self.view.statement(digest)

    def has_run(self, digest: bytes) -> bool:
        return digest in self._runs or isinstance(self.find_spec(format_digest(digest)), RUN_KINDS)

    def has_logged(self, statement: Statement) -> bool:
        """Whether the store's own log has it, or is about to."""
        number = find_object(self.view.tables, statement.digest)
        places = [] if number is None else entries_of(self.view.tables, statement, number)
        return statement.digest in self._new or any(log == self.own.ident for log, _ in places)

    def knows_subject_of(self, statement: Statement) -> bool:
        match statement.predicate.ABOUT:
            case "run":
                return self.has_run(statement.subject)
            case "statement":
                return self.statement(statement.subject) is not None
            case "seal":
                number = find_object(self.view.tables, statement.subject)
                return number is not None and bool(places_of(self.view.tables, number))
        return bool(self.loggers(statement.subject))

    def put(self, statement: Statement) -> None:
        self._new[statement.digest] = statement
        self._by_subject[statement.subject][statement.digest] = statement

    def drop(self, statement: Statement) -> None:
        del self._new[statement.digest], self._by_subject[statement.subject][statement.digest]

    def refusals(self, new: Collection[Statement]) -> Mapping[bytes, InputError]:
        """Take out those of the statements just put that contradict the rules, and say why."""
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

    def remarks_on(self, new: Iterable[Statement]) -> Counter[str]:
        """Where statements do less than their authors will expect."""
        accountant, remarks = Accountant(self), Counter[str]()
        for each in new:
            rehearsed = each.subject in self._runs or each.other_run in self._runs
            if rehearsed or isinstance(each.predicate, Attestation | Report):
                continue
            account = accountant.account(each, target=self.statement(each.subject))
            if not (account.effective or account.cancelled_by):
                remarks[f"a {each.type} by {account.author_name} {account.effect}"] += 1
            elif each.other_run and not self.has_run(each.other_run):
                remarks["a supersession names a run that is not held, and applies anyway"] += 1
        return remarks


def unknown_subject(statement: Statement) -> InputError:
    about = statement.predicate.ABOUT
    return InputError(
        f"this {statement.type} is about {format_digest(statement.subject)}, "
        f"and the store has no such {about}",
        hint=_HOW_TO_MEND[about],
    )


def as_notices(remarks: Counter[str]) -> list[str]:
    """The commonest few, since a file may hold statements by any number of keys."""
    shown = [text + (f" ({count:,} times)" * (count > 1)) for text, count in remarks.most_common(5)]
    if rest := remarks.total() - sum(count for _, count in remarks.most_common(5)):
        shown.append(f"{rest:,} more statements have no effect; `kistore show RUN` says why")
    return shown
