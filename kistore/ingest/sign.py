"""Signs statements: finds their subjects, checks them as `add` would, and logs them if asked."""

from msgspec.structs import replace

from ..canonical import format_digest, parse_digest
from ..errors import InputError, RefError, quoted
from ..manifests.fields import now
from ..manifests.kinds import CLAIM_KINDS
from ..policy.corrections import ListedStatements, cancellation_of, live_statements
from ..policy.explanations import StatementExplainer
from ..policy.statements import (
    Attestation,
    Audit,
    Cancellation,
    Predicate,
    Redaction,
    Report,
    Rerun,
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
from ..sealing.vouching import Vouched, audit_for_signing
from ..storage.folder import Folder
from ..storage.keys import Keyring
from ..storage.writer import Appender, append
from ..tlog.note import SigningKey, VerifierKey
from .redaction import erase_redacted, notices_of_copies, sample_words
from .statements import PendingView, as_notices, is_repeat


def issue_and_log(
    folder: Folder, keyring: Keyring, request: StatementRequest, author: SigningKey | None = None
) -> Issued:
    """Sign the requested statements, and log them in one commit.

    They are signed with `author`, or else with the store's key.
    """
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

    if request.kind is Audit:
        folder.upgrade()
    results: list[Issued] = []
    append(folder, keyring, fill, results.append)
    return _after_redaction(folder, results[0]) if request.kind is Redaction else results[0]


def issue(folder: Folder | None, key: SigningKey, request: StatementRequest) -> Issued:
    """Sign the requested statements for someone else to log.

    A store, if one is given, is used only to find and check the subjects.
    """
    if folder is None:
        plan = _Plan(None, key.verifier, request, logged=False)
        return plan.result([] if request.dry_run else plan.sign(key))
    with snapshot(folder) as view:
        plan = _Plan(view, key.verifier, request, logged=False)
        return plan.result([] if request.dry_run else plan.sign(key))


def _after_redaction(folder: Folder, result: Issued) -> Issued:
    """Erase the bytes, unless this is a dry run, and say where else they may still be."""
    samples = sample_words(folder, (parse_digest(each.digest) for each in result.subjects))
    erased = [] if result.dry_run else erase_redacted(folder)
    notices = [*result.notices, *erased, *notices_of_copies(folder, samples)]
    if erased:
        notices.append(
            "every mirror keeps the bytes until `kistore publish`, and every site until "
            "`kistore site`; backups and receipts keep them for good, so change the secret"
        )
    return replace(result, notices=tuple(notices))


class _Plan:
    """The statements that a request asks for: drafted and checked, but not yet signed."""

    def __init__(
        self, view: Snapshot | None, author: VerifierKey, request: StatementRequest, *, logged: bool
    ) -> None:
        self._view, self._request, self._logged = view, request, logged
        self._pending = PendingView(view) if view else None
        self._statements: list[Statement] = []
        self._unchanged: list[bytes] = []
        self._vouched = Vouched({}, [])
        fields = dict(request.fields)
        at = now(6)
        for name in ("note", "reason"):
            text = fields.get(name)
            if isinstance(text, str) and not text.strip():
                raise InputError("it must not be empty", path=(name,))
        if request.other is not None:
            fields["run"] = format_digest(self._resolve(request.other, "run", must_be_held=logged))
        for subject in self._subjects(author):
            held = self._vouched.held.get(subject)
            statement = draft_statement(author, request.kind, subject, at, fields, held)
            if self._pending and logged and _is_redundant(self._pending, statement):
                self._unchanged.append(subject)
            else:
                self._statements.append(statement)
        if self._pending:
            for statement in self._statements:
                self._pending.put(statement)
            if errors := self._pending.drop_invalid(self._statements):
                raise next(iter(errors.values()))

    def sign(self, key: SigningKey) -> list[Signed]:
        return [sign_statement(statement, key) for statement in self._statements]

    def result(self, signed: list[Signed]) -> Issued:
        """Return what the caller is told. In a dry run, `signed` is empty."""
        pending = self._pending
        statements = [each.statement for each in signed]
        explainer = StatementExplainer(pending or ListedStatements(Policy({})))
        if pending and self._logged:
            explained = [
                explainer.explain(s, target=pending.statement(s.subject)) for s in statements
            ]
        else:
            explained = list(map(explainer.explain_unlogged, statements))
        known = [
            statement
            for statement in self._statements
            if pending and pending.knows_subject_of(statement)
        ]
        warnings = as_notices(pending.warnings_about(known)) if pending else ()
        return Issued(
            subjects=tuple(self._subject(statement.subject) for statement in self._statements),
            statements=tuple(explained),
            envelopes=tuple(map(wrap, signed)),
            unchanged=tuple(map(self._subject, self._unchanged)),
            logged=self._logged and not self._request.dry_run,
            dry_run=self._request.dry_run,
            notices=(*self._vouched.notices, *warnings),
        )

    def _subject(self, digest: bytes) -> Subject:
        held = self._view.find(format_digest(digest)) if self._view else None
        return Subject(digest=format_digest(digest), name=held.label.title if held else None)

    def _subjects(self, author: VerifierKey) -> list[bytes]:
        """Return the digests of what the request names, or of the runs that its filters match."""
        request, about = self._request, self._request.kind.ABOUT
        if about == "seal":
            if self._view is None:
                raise InputError("an audit needs a store that holds the seal's logs")
            self._vouched = audit_for_signing(
                self._view, request.refs, author, accept_changes=request.accept_changes
            )
            return list(self._vouched.held)
        if request.selection.is_empty():
            if not request.refs:
                raise InputError(f"no {about} was named")
            found = (self._resolve(ref, about, must_be_held=self._logged) for ref in request.refs)
            return list(dict.fromkeys(found))
        if request.refs:
            raise InputError("name runs or give filters, but not both")
        if self._view is None:
            raise InputError("a filter needs a store to search")
        runs = sorted(held.manifest.digest for held in select_runs(self._view, request.selection))
        if not runs:
            raise RefError("no run matches the filters")
        return runs

    def _resolve(self, ref: str, about: str, *, must_be_held: bool) -> bytes:
        """Return the digest of the run, statement or artifact that `ref` names.

        Unless it `must_be_held`, a whole digest that the store does not know is accepted too.
        """
        view, whole = self._view, refs.whole_digest(ref)
        if view is None:
            if whole is None:
                raise RefError(
                    f"without a store, {quoted(ref)} cannot be looked up",
                    hint=f"name the {about} by its whole digest, with all 64 digits",
                )
            return whole
        try:
            return _resolve_held(view, ref, about, self._request.kind)
        except RefError:
            if must_be_held or whole is None or view.tables.digests.get(whole):
                raise
            return whole


def _resolve_held(view: Snapshot, ref: str, about: str, kind: type[Predicate]) -> bytes:
    """Return the digest of what `ref` names in the store, for a statement of this type."""
    if about == "artifact":
        return refs.resolve_artifact(view, ref)
    if about == "statement":
        return refs.resolve_statement(view, ref).digest
    try:
        # A run comes first, since a manifest of a user's kind may have the same name.
        return resolve_run(view, ref).manifest.digest
    except RefError:
        if kind is Rerun:
            raise
    return refs.resolve_kind(view, ref, CLAIM_KINDS, "a run, or of a user's kind").manifest.digest


def _is_redundant(pending: PendingView, statement: Statement) -> bool:
    """Whether the statement would only repeat one in effect, and be one more to cancel."""
    if isinstance(statement.predicate, Attestation | Report):
        return False
    target = (
        pending.statement(statement.subject)
        if isinstance(statement.predicate, Cancellation)
        else None
    )
    # An author may still cancel what a maintainer has cancelled already, since readers who trust
    # other maintainers accept only the author's own cancellation.
    is_own = target and pending.policy.is_same_party(target.author, statement.author)
    if target and not is_own and cancellation_of(pending, target):
        return True
    earlier = live_statements(pending, [type(statement.predicate)], statement.subject)
    return any(is_repeat(pending.policy, each, statement) for each in earlier)
