"""The statements of one `add`: envelopes in its input, and the corrections in its exports.

Each waits for the first batch after which its subject is held, and goes into that batch's commit.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import msgspec

from ..canonical import format_digest
from ..errors import InputError
from ..importers.items import Correction, Offer
from ..manifests.instants import now
from ..manifests.kinds import RUN_KINDS
from ..manifests.labels import parse_label
from ..phrases import some
from ..policy.corrections import live
from ..policy.statements import (
    Cancellation,
    Redaction,
    Retraction,
    Signed,
    Statement,
    Supersession,
    draft_statement,
    sign_statement,
)
from ..query.snapshot import Snapshot
from ..storage.indexer import Prepared
from ..storage.names import find_by_upstream_id
from ..storage.objects import find_object
from ..storage.writer import Appender
from .admission import Draft, as_notices, unknown_subject

# Whether this `add` brought the run of this object number into the store.
IsIntroduced = Callable[[int], bool]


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

    def rehearse(self, new: Iterable[Prepared]) -> None:
        for item in new:
            if item.standing and item.digest not in self._runs:
                self._runs.add(item.digest)
                if ident := parse_label(item.label).id:
                    self._runs_by_id.setdefault(ident, []).append(item.digest)

    def settle(
        self, view: Snapshot, appender: Appender | None, introduced: IsIntroduced, *, last: bool
    ) -> Settlement:
        """Changes nothing but the transaction. `take` the result once that is durable."""
        draft, result = Draft(view, self._total.admitted, self._runs), Settlement()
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
            yield f"supersessions whose upstream id names no single held run: {some(unmatched)}"

    def _envelope(
        self,
        draft: Draft,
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
        draft: Draft,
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

    def _with_id(self, draft: Draft, ident: str) -> list[bytes]:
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
