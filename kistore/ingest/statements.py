"""Decide which statements the store's own log may take: none about what it does not know.

Each waits for the first batch after which its subject is held, and goes into that batch's commit.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import msgspec

from ..canonical import format_digest
from ..errors import InputError
from ..importers.items import Correction, Offer
from ..manifests.fields import Strict, now
from ..manifests.kinds import RUN_KINDS
from ..manifests.labels import parse_label
from ..phrases import first_few
from ..policy.corrections import live, supersession_cycles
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
from ..storage.audits import places_of
from ..storage.indexer import IndexedManifest
from ..storage.logs import own_log
from ..storage.manifests import find_by_upstream_id
from ..storage.objects import find_object
from ..storage.statements import entries_of
from ..storage.writer import Appender
from ..tlog.note import VerifierKey

_HOW_TO_MEND = {
    "seal": "pull the log that has the seal first",
    "run": "add the run first, or in the same call",
    "statement": "add the statement that it cancels first, or in the same call",
    "artifact": "only an artifact that was added can be redacted",
}

# Whether this `add` brought the run of this object number into the store.
IsIntroduced = Callable[[int], bool]


class PendingView:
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
        accountant, remarks = StatementExplainer(self), Counter[str]()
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


class Settlement(msgspec.Struct):
    """What became of the waiting statements in one batch."""

    admitted: list[Statement] = []
    waiting: list[Offer | Correction] = []
    refused: list[InputError] = []
    remarks: Counter[str] = msgspec.field(default_factory=Counter)
    withheld: list[str] = []
    unmatched: list[str] = []
    repaired: int = 0


class Offers:
    def __init__(self, *, dry_run: bool, skip_invalid: bool, apply_corrections: bool) -> None:
        self._dry_run, self._skip_invalid, self._apply_all = (
            dry_run,
            skip_invalid,
            apply_corrections,
        )
        self._waiting: list[Offer | Correction] = []
        self._total = Settlement()
        # What a dry run would have stored by now.
        self._runs: set[bytes] = set()
        self._runs_by_id: dict[str, list[bytes]] = {}
        self.fresh = self.added = 0
        self.has_redactions = False

    def __bool__(self) -> bool:
        return bool(self._waiting)

    @property
    def repaired(self) -> int:
        return self._total.repaired

    def offer(self, item: Offer | Correction) -> None:
        self._waiting.append(item)
        self.fresh += 1

    def rehearse(self, new: Iterable[IndexedManifest]) -> None:
        for item in new:
            if item.standing and item.digest not in self._runs:
                self._runs.add(item.digest)
                if ident := parse_label(item.label).id:
                    self._runs_by_id.setdefault(ident, []).append(item.digest)

    def settle(
        self, view: Snapshot, appender: Appender | None, introduced: IsIntroduced, *, last: bool
    ) -> Settlement:
        """Changes nothing but the transaction. `take` the result once that is durable."""
        draft, result = PendingView(view, self._total.admitted, self._runs), Settlement()
        new: dict[bytes, tuple[Statement, Offer | None]] = {}
        for item in sorted(self._waiting, key=_is_cancellation):
            if isinstance(item, Correction):
                said = self._correction(draft, item, introduced, result, last=last)
            else:
                said = self._envelope(draft, item, appender, result, last=last)
            if said:
                draft.put(said)
                new[said.digest] = said, item if isinstance(item, Offer) else None
        for digest, error in draft.refusals([said for said, _ in new.values()]).items():
            offer = new.pop(digest)[1]
            result.refused.append(error.at(file=offer.file, line=offer.line) if offer else error)
        if result.refused and not self._skip_invalid:
            raise result.refused[0]
        result.admitted = [said for said, _ in new.values()]
        result.remarks = draft.remarks_on(result.admitted)
        if appender:
            signed: list[Signed] = [
                offer.signed if offer else sign_statement(said, appender.key)
                for said, offer in new.values()
            ]
            appender.append_statements(signed)
        return result

    def take(self, result: Settlement) -> None:
        total = self._total
        self._waiting, self.fresh = result.waiting, 0
        self.added += len(result.admitted)
        self.has_redactions |= any(isinstance(s.predicate, Redaction) for s in result.admitted)
        total.admitted += result.admitted if self._dry_run else ()
        total.remarks += result.remarks
        total.withheld += result.withheld
        total.unmatched += result.unmatched
        total.repaired += result.repaired

    def notices(self) -> Iterator[str]:
        yield from as_notices(self._total.remarks)
        for withheld in dict.fromkeys(self._total.withheld):
            yield f"not applied without --apply-corrections, as the run was held before: {withheld}"
        if unmatched := self._total.unmatched:
            listed = first_few(unmatched)
            yield f"supersessions whose upstream id names no single held run: {listed}"

    def _envelope(
        self,
        draft: PendingView,
        item: Offer,
        appender: Appender | None,
        result: Settlement,
        *,
        last: bool,
    ) -> Statement | None:
        said = item.signed.statement
        if appender:
            result.repaired += appender.repair_statement(item.signed)
        if draft.has_logged(said):
            return None
        if draft.knows_subject_of(said):
            return said
        if last:
            result.refused.append(unknown_subject(said).at(file=item.file, line=item.line))
        else:
            result.waiting.append(item)
        return None

    def _correction(
        self,
        draft: PendingView,
        item: Correction,
        introduced: IsIntroduced,
        result: Settlement,
        *,
        last: bool,
    ) -> Statement | None:
        """The store signs these, so on its own it corrects only what it did not have before."""

        def is_new(run: bytes) -> bool:
            number = find_object(draft.view.tables, run)
            return run in self._runs or (number is not None and introduced(number))

        if item.supersedes_id is None:
            targets = [item.run] if draft.has_run(item.run) else []
        else:
            targets = [run for run in self._with_id(draft, item.supersedes_id) if run != item.run]
        targets = list(filter(is_new, targets)) or (targets if last else [])
        if len(targets) != 1:
            if last:
                result.unmatched.append(item.supersedes_id or format_digest(item.run))
            else:
                result.waiting.append(item)
            return None
        author, at = draft.own.key, now(6)
        if item.supersedes_id is None:
            fields = {"reason": _cut(item.reason, 2000), "upstreamAt": _cut(item.retracted_at, 100)}
            said = draft_statement(author, Retraction, targets[0], at, fields)
        else:
            said = draft_statement(
                author, Supersession, targets[0], at, {"run": format_digest(item.run)}
            )
        earlier = live(draft, [type(said.predicate)], said.subject)
        if any((each.author, each.other_run) == (author, said.other_run) for each in earlier):
            return None
        if self._apply_all or is_new(said.subject):
            return said
        result.withheld.append(f"{said.type} of {format_digest(said.subject)}")
        return None

    def _with_id(self, draft: PendingView, ident: str) -> list[bytes]:
        found = map(draft.view.held, find_by_upstream_id(draft.view.tables, ident, whole=True))
        runs = (h for h in found if h.label.id == ident and isinstance(h.manifest.spec, RUN_KINDS))
        return [*(held.manifest.digest for held in runs), *self._runs_by_id.get(ident, ())]


def _is_cancellation(item: Offer | Correction) -> bool:
    return isinstance(item, Offer) and isinstance(item.signed.statement.predicate, Cancellation)


def _cut(text: str | None, units: int) -> str | None:
    """To a length in UTF-16 units. The run's label keeps the whole text."""
    if not text or len(encoded := text.encode("utf-16-le")) <= 2 * units:
        return text or None
    return encoded[: 2 * units - 2].decode("utf-16-le", "ignore") + "…"
