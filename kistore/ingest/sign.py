"""Signing statements: find their subjects, check them as `add` would, sign, and perhaps log."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..canonical import format_digest, parse_digest
from ..errors import InputError, RefError, quoted
from ..late import lazy_module
from ..manifests.fields import now
from ..policy.corrections import ListedStatements, cancellation_of, live
from ..policy.explanations import StatementExplainer
from ..policy.statements import (
    Attestation,
    Cancellation,
    Redaction,
    Report,
    Signed,
    Statement,
    draft_statement,
    sign_statement,
    wrap,
)
from ..policy.trust import Policy
from ..query import refs
from ..query.refs import StatementRequest, resolve_run, select_runs
from ..query.snapshot import Snapshot, snapshot
from ..results import Issued, Subject
from ..sealing.audit import vouchable
from ..storage.folder import Folder
from ..storage.keys import Keyring
from ..storage.writer import Appender, append
from ..tlog.note import SigningKey, VerifierKey
from .redaction import erase_redacted
from .statements import PendingView, as_notices

if TYPE_CHECKING:
    from . import redaction
else:
    redaction = lazy_module("kistore.ingest.redaction")


def issue_and_log(
    folder: Folder, keyring: Keyring, request: StatementRequest, author: SigningKey | None = None
) -> Issued:
    """In one commit. By default the store's key is the author."""
    if request.dry_run:
        with snapshot(folder) as view:
            key = author.verifier if author else PendingView(view).own.key
            result = _Plan(view, key, request, logged=True).result([])
        return _after_redaction(folder, result) if request.kind is Redaction else result

    def fill(appender: Appender) -> Issued:
        key = author or appender.key
        plan = _Plan(Snapshot(folder, appender.tables), key.verifier, request, logged=True)
        signed = plan.sign(key)
        appender.append_statements(signed)
        return plan.result(signed)

    results: list[Issued] = []
    append(folder, keyring, fill, results.append)
    return _after_redaction(folder, results[0]) if request.kind is Redaction else results[0]


def _after_redaction(folder: Folder, result: Issued) -> Issued:
    """Erase the bytes, unless this is a dry run, and say where else they may still be."""
    samples = redaction.sample_words(
        folder, (parse_digest(each.digest) for each in result.subjects)
    )
    erased = [] if result.dry_run else erase_redacted(folder)
    notices = [*result.notices, *erased, *redaction.notices_of_copies(folder, samples)]
    if erased:
        notices.append(
            "every mirror keeps the bytes until `kistore publish`, and every site until "
            "`kistore site`; backups and receipts keep them for good, so change the secret"
        )
    return replace(result, notices=tuple(notices))


def issue(folder: Folder | None, key: SigningKey, request: StatementRequest) -> Issued:
    """For someone else to log. A store, if there is one, only helps to find the subjects."""
    if folder is None:
        plan = _Plan(None, key.verifier, request, logged=False)
        return plan.result([] if request.dry_run else plan.sign(key))
    with snapshot(folder) as view:
        plan = _Plan(view, key.verifier, request, logged=False)
        return plan.result([] if request.dry_run else plan.sign(key))


class _Plan:
    def __init__(
        self, view: Snapshot | None, author: VerifierKey, request: StatementRequest, *, logged: bool
    ) -> None:
        self._view, self._request, self._logged = view, request, logged
        self._draft = PendingView(view) if view else None
        self._statements: list[Statement] = []
        self._unchanged: list[bytes] = []
        fields, at = dict(request.fields), now(6)
        for name in ("note", "reason"):
            if isinstance(text := fields.get(name), str) and not text.strip():
                raise InputError("it must not be empty", path=(name,))
        if request.other is not None:
            fields["run"] = format_digest(self._resolve(request.other, "run", must_be_held=logged))
        for subject in self._subjects(author):
            said = draft_statement(author, request.kind, subject, at, fields)
            if self._draft and logged and _was_said(self._draft, said):
                self._unchanged.append(subject)
            else:
                self._statements.append(said)
        if self._draft:
            for said in self._statements:
                self._draft.put(said)
            for error in self._draft.refusals(self._statements).values():
                raise error

    def sign(self, key: SigningKey) -> list[Signed]:
        return [sign_statement(said, key) for said in self._statements]

    def result(self, signed: list[Signed]) -> Issued:
        draft, statements = self._draft, [each.statement for each in signed]
        accountant = StatementExplainer(draft or ListedStatements(Policy({})))
        if draft and self._logged:
            accounts = [
                accountant.account(s, target=draft.statement(s.subject)) for s in statements
            ]
        else:
            accounts = list(map(accountant.unlogged, statements))
        known = [said for said in self._statements if draft and draft.knows_subject_of(said)]
        return Issued(
            subjects=tuple(self._subject(said.subject) for said in self._statements),
            statements=tuple(accounts),
            envelopes=tuple(map(wrap, signed)),
            unchanged=tuple(map(self._subject, self._unchanged)),
            logged=self._logged and not self._request.dry_run,
            dry_run=self._request.dry_run,
            notices=tuple(as_notices(draft.remarks_on(known))) if draft else (),
        )

    def _subject(self, digest: bytes) -> Subject:
        held = self._view.find(format_digest(digest)) if self._view else None
        return Subject(digest=format_digest(digest), name=held.label.title if held else None)

    def _subjects(self, author: VerifierKey) -> list[bytes]:
        request, about = self._request, self._request.kind.ABOUT
        if about == "seal":
            if self._view is None:
                raise InputError("an audit needs a store that holds the seal's logs")
            return vouchable(self._view, request.refs, author)
        if request.selection.is_empty():
            if not request.refs:
                raise InputError(f"no {about} was named")
            found = (self._resolve(ref, about, must_be_held=self._logged) for ref in request.refs)
            return list(dict.fromkeys(found))
        if request.refs:
            raise InputError("name runs or give filters, but not both")
        if self._view is None:
            raise InputError("a filter needs a store to search")
        if runs := sorted(
            held.manifest.digest for held in select_runs(self._view, request.selection)
        ):
            return runs
        raise RefError("no run matches the filters")

    def _resolve(self, ref: str, about: str, *, must_be_held: bool) -> bytes:
        view, whole = self._view, refs.whole_digest(ref)
        if view is None:
            if whole is None:
                raise RefError(
                    f"without a store, {quoted(ref)} cannot be looked up",
                    hint=f"name the {about} by its whole digest, with all 64 digits",
                )
            return whole
        try:
            if about == "artifact":
                return refs.resolve_artifact(view, ref)
            if about == "statement":
                return refs.resolve_statement(view, ref).digest
            return resolve_run(view, ref).manifest.digest
        except RefError:
            if must_be_held or whole is None or view.tables.digests.get(whole):
                raise
            return whole


def _was_said(draft: PendingView, said: Statement) -> bool:
    """Saying it again would only leave one more statement to cancel."""
    if isinstance(said.predicate, Attestation | Report):
        return False
    target = draft.statement(said.subject) if isinstance(said.predicate, Cancellation) else None
    # Readers with other maintainers heed only the author's own cancellation.
    if target and target.author != said.author and cancellation_of(draft, target):
        return True
    earlier = live(draft, [type(said.predicate)], said.subject)
    return any((each.author, each.other_run) == (said.author, said.other_run) for each in earlier)
