"""Writes and verifies receipts: runs, what belongs to them, and proofs that it was all logged.

Every value in a receipt is covered by a digest, a proof or a signature, and nothing else may be in
it. spec/receipts.md has the format.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from ..canonical import format_digest, parse_digest
from ..errors import InputError, TamperedError, quoted
from ..manifests.artifacts import mentions
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.custom import Custom
from ..manifests.fields import Digest, Strict
from ..manifests.kinds import CLAIM_KINDS, RUN_KINDS, reachable
from ..manifests.labels import accept_label
from ..manifests.lineage import upstream_of
from ..manifests.manifest import Manifest, accept_object
from ..manifests.software import has_config
from ..manifests.validation import check_keys, describe, validate
from ..policy import KNOWN_RULES, RULES_1
from ..policy.chains import PlacedKeyEntry
from ..policy.corrections import LogView
from ..policy.explanations import statements_about
from ..policy.levels import is_repeat_of
from ..policy.links import Link, accept_key_entry
from ..policy.sealed_policy import accept_policy
from ..policy.seals import Credit, LoggedSeal, Seal, accept_seal, why_misplaced, why_policy_is_unfit
from ..policy.statements import (
    CORRECTIONS,
    Audit,
    Cancellation,
    Predicate,
    Rerun,
    Signed,
    Statement,
    accept_statement,
)
from ..policy.trust import LOG, Policy
from ..results import ProvedRank, to_json
from ..tlog.entry import KEY_TYPES, MANIFEST, POLICY, SEAL, STATEMENT, parse_entry
from ..tlog.merkle import Frontier, TreeHead
from ..tlog.note import VerifierKey, decode_base64, encode_base64
from .entries import EntryOpener, OpenedEntry, ProvedEntry, ShownLog
from .prefixes import WrittenPrefix, check_key_entries, open_prefixes
from .ranks import RankPaths, open_rank

FORMAT_1, FORMAT_2 = "kistore receipt 1", "kistore receipt 2"
RANK_FORMAT_1, RANK_FORMAT_2 = "kistore rank proof 1", "kistore rank proof 2"
RECEIPT_FIELDS = ("format", "claims", "logs", "entries", "files")
RANK_FIELDS = (*RECEIPT_FIELDS, "ranks", "policy", "prefixes")
# For each format, the members that a file must have and those that it may have.
_FIELDS_OF = {
    FORMAT_1: (RECEIPT_FIELDS, ()),
    FORMAT_2: (RECEIPT_FIELDS, ("prefixes",)),
    RANK_FORMAT_1: ((*RECEIPT_FIELDS, "ranks"), ()),
    RANK_FORMAT_2: ((*RECEIPT_FIELDS, "ranks"), ("policy", "prefixes")),
}


class _Lists(Strict):
    claims: list[Digest]
    logs: list[str]
    files: dict[Digest, str]


class _Ranks(Strict):
    ranks: list[RankPaths]


class RelatedObjects(NamedTuple):
    """What a receipt may disclose for one run.

    `manifests` are the run and those that it leads to. `reruns` are the runs that repeat it.
    `statements` are those about the run, the corrections of its reruns, and the cancellations of
    any of these.
    """

    manifests: list[bytes]
    reruns: list[bytes]
    statements: list[Statement]


class Provenance(NamedTuple):
    """What only a receipt of format 2 may disclose for a claim.

    `upstream` has each manifest that it rests on, with the one that leads to it. `statements` are
    the corrections of those, and the statements about a claim of a user's kind, each with its
    cancellations.
    """

    upstream: dict[bytes, bytes]
    statements: list[Statement]


@dataclass
class OpenedReceipt:
    """The content of a receipt whose digests, proofs and signatures have been verified.

    Whether its keys deserve trust is decided later. It is a `LogView`, under whatever `policy` its
    reader gives it. `entries` has each manifest's entry in each log that holds it, and `shown` has
    every checkpoint in the file. Only a rank proof has `sealed` and `ranks`, and only one of format
    2 has `credits`: what its leaves say of some manifests' labels.

    `checkpoints` has those of `heads`, and then any earlier ones that they are proved to extend.
    `prefixes` has the heads of all such trees, signed or not.
    """

    claims: list[bytes]
    heads: dict[VerifierKey, TreeHead] = field(default_factory=dict)
    manifests: dict[bytes, Manifest] = field(default_factory=dict)
    shown: list[ShownLog] = field(default_factory=list)
    entries: dict[bytes, dict[VerifierKey, OpenedEntry]] = field(default_factory=dict)
    credits: dict[bytes, Credit | None] = field(default_factory=dict)
    signed: dict[bytes, Signed] = field(default_factory=dict)
    statement_entries: dict[bytes, OpenedEntry] = field(default_factory=dict)
    key_entries: list[PlacedKeyEntry] = field(default_factory=list)
    checkpoints: list[ShownLog] = field(default_factory=list)
    prefixes: set[tuple[VerifierKey, TreeHead]] = field(default_factory=set)
    files: dict[bytes, bytes] = field(default_factory=dict)
    sealed: LoggedSeal | None = None
    ranks: dict[bytes, ProvedRank] = field(default_factory=dict)
    policy: Policy = field(default_factory=lambda: Policy({}))
    _by_subject: defaultdict[bytes, list[Statement]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def add_statement(self, signed: Signed, opened: OpenedEntry) -> None:
        """Add a verified statement and its entry, and raise if the receipt has it already."""
        if signed.statement.digest in self.signed:
            raise InputError("the statement is in the receipt twice")
        self.signed[signed.statement.digest] = signed
        self.statement_entries[signed.statement.digest] = opened
        self._by_subject[signed.statement.subject].append(signed.statement)

    def disregard(self, statement: Statement) -> None:
        """Keep a statement out of what `statements` returns."""
        self._by_subject[statement.subject].remove(statement)

    def is_sealed(self, key: VerifierKey, position: int) -> bool:
        """Whether the file has a seal that covers this entry of a log."""
        return self.sealed is not None and position < (self.sealed.seal.basis.size_of(key) or 0)

    def statements(self, kind: type[Predicate], subject: bytes) -> list[Statement]:
        found = (s for s in self._by_subject.get(subject, ()) if type(s.predicate) is kind)
        return sorted(filter(self.counts, found), key=Statement.order)

    def counts(self, statement: Statement) -> bool:
        """Whether a statement's entry lies within the frontiers of its log's key and its author."""
        key, position, *_ = self.statement_entries[statement.digest]
        return all(
            self.policy.is_within_frontier(k, key, position) for k in (key, statement.author)
        )

    def holds_prefix(self, key: VerifierKey, head: TreeHead) -> bool | None:
        """Whether the file shows that a log begins with a tree, or None if it does not tell."""
        is_shown = head in (self.heads.get(key), Frontier().head()) or (key, head) in self.prefixes
        return is_shown or None

    def holders(self, manifest: bytes) -> list[VerifierKey]:
        """Return the trusted logs that hold a manifest, or else the seal's, or else all that do.

        Untrusted logs come last, since anyone could add a log that upholds a retracted run.
        """
        preferred = self.trusted_holders(manifest) or self.sealed_holders(manifest)
        return preferred or list(self.entries.get(manifest, ()))

    def sealed_holders(self, manifest: bytes) -> list[VerifierKey]:
        """Return the logs that hold a manifest and that the seal covers."""
        covered = self.sealed.seal.basis.logs if self.sealed else ()
        return [key for key in covered if key in self.entries.get(manifest, ())]

    def trusted_holders(self, manifest: bytes) -> list[VerifierKey]:
        """Return the trusted logs that hold a manifest within their frontiers."""
        entries, policy = self.entries.get(manifest, {}), self.policy
        return [
            key
            for key in policy.keys_with_role(LOG)
            if key in entries and policy.is_within_frontier(key, key, entries[key].position)
        ]

    def credited_entry(self, manifest: bytes) -> OpenedEntry | None:
        """Return the entry whose label a leaf commits to for a manifest, if the file has it."""
        credit = self.credits.get(manifest)
        found = credit and self.entries.get(manifest, {}).get(credit.log)
        return found if found and credit and found.entry.about == credit.label else None

    def artifact_holders(self, artifact: bytes) -> Collection[VerifierKey]:
        return ()

    def find_spec(self, digest: str) -> Strict | None:
        manifest = self.manifests.get(parse_digest(digest))
        return manifest.spec if manifest else None


def format_receipt(
    claims: Iterable[bytes],
    logs: Iterable[VerifierKey],
    entries: Iterable[ProvedEntry],
    files: Mapping[bytes, bytes],
    ranks: list[RankPaths] | None = None,
    policy: ProvedEntry | None = None,
    prefixes: Sequence[WrittenPrefix] = (),
    *,
    needs_format_2: bool = False,
) -> bytes:
    """Return the content of a receipt file.

    It is a rank proof if `ranks` are given. It is of format 1 unless it has a seal's `policy`,
    `prefixes`, an entry about keys, or something else that `needs_format_2`.
    """
    entries = list(entries)
    types = {parsed.type for each in entries if (parsed := parse_entry(each.entry))}
    is_format_2 = bool(needs_format_2 or policy or prefixes or types.intersection(KEY_TYPES))
    names = (RANK_FORMAT_1, RANK_FORMAT_2) if ranks else (FORMAT_1, FORMAT_2)
    receipt = {
        "format": names[1] if is_format_2 else names[0],
        "claims": list(map(format_digest, claims)),
        "logs": list(map(str, logs)),
        **({"ranks": ranks} if ranks else {}),
        **({"policy": policy.as_json()} if policy else {}),
        **({"prefixes": prefixes} if prefixes else {}),
        "entries": [each.as_json() for each in entries],
        "files": {format_digest(digest): encode_base64(data) for digest, data in files.items()},
    }
    return msgspec.json.format(to_json(receipt), indent=2) + b"\n"


def related_objects(
    view: LogView, run: bytes, leave_out: Callable[[LogView, Statement], bool] | None = None
) -> RelatedObjects:
    """Return everything that is held and that a receipt may disclose for one run.

    A statement about the run that `leave_out` picks is left out, with all that only it brings.
    """
    manifests = list(map(parse_digest, reachable(format_digest(run), view.find_spec)))
    claim = view.find_spec(format_digest(run))
    if not isinstance(claim, RUN_KINDS):
        return RelatedObjects(manifests, [], [])
    statements = [s for s in statements_about(view, run) if not (leave_out and leave_out(view, s))]
    reruns: dict[bytes, None] = {}
    for each in statements:
        if isinstance(each.predicate, Rerun):
            rerun = view.find_spec(each.predicate.run)
            if isinstance(rerun, RUN_KINDS) and is_repeat_of(rerun, claim):
                reruns[parse_digest(each.predicate.run)] = None
    statements += (
        s for each in reruns for kind in CORRECTIONS for s in view.statements(kind, each)
    )
    return RelatedObjects(manifests, list(reruns), with_cancellations(view, statements))


def provenance_of(view: LogView, claim: bytes) -> Provenance:
    """Return everything that is held and that only a receipt of format 2 may disclose."""
    steps = upstream_of(format_digest(claim), view.find_spec).items()
    upstream = {parse_digest(each): parse_digest(user) for each, user in steps if user}
    is_users_kind = isinstance(view.find_spec(format_digest(claim)), Custom)
    statements = statements_about(view, claim) if is_users_kind else []
    for each in upstream:
        if isinstance(view.find_spec(format_digest(each)), CLAIM_KINDS):
            statements += (s for kind in CORRECTIONS for s in view.statements(kind, each))
    return Provenance(upstream, with_cancellations(view, statements))


def audits_of(view: LogView, seal: Seal) -> list[Statement]:
    """Return what a rank proof may disclose about its seal: the audits, and their cancellations."""
    return with_cancellations(view, view.statements(Audit, seal.digest))


def with_cancellations(view: LogView, statements: Sequence[Statement]) -> list[Statement]:
    """Return the statements, followed by all their cancellations, in effect or not."""
    cancellations = (s for each in statements for s in view.statements(Cancellation, each.digest))
    return [*statements, *cancellations]


def open_receipt(value: Mapping[str, Any]) -> OpenedReceipt:
    """Return a receipt's content, or raise `TamperedError`.

    It checks every digest, proof and signature against the keys that the receipt itself lists.
    """
    try:
        return _open(value)
    except InputError as error:
        hint = error.hint if error.path == ("format",) else "get the receipt again from its source"
        raise TamperedError(error.reason, hint=hint, path=error.path) from None


def _open(value: Mapping[str, Any]) -> OpenedReceipt:
    name = value.get("format")
    if not isinstance(name, str) or name not in _FIELDS_OF:
        raise InputError(
            f"expected {' or '.join(map(repr, _FIELDS_OF))}, found {describe(name)}",
            hint="if a newer kistore wrote this receipt, upgrade",
            path=("format",),
        )
    is_rank_proof = name in (RANK_FORMAT_1, RANK_FORMAT_2)
    is_format_2 = name in (FORMAT_2, RANK_FORMAT_2)
    required, optional = _FIELDS_OF[name]
    check_keys(value, (*required, *optional), required)
    listed = validate({part: value[part] for part in ("claims", "logs", "files")}, _Lists)
    try:
        opener = EntryOpener(map(VerifierKey.parse, listed.logs))
    except InputError as error:
        raise error.under("logs") from None
    receipt = OpenedReceipt(list(map(parse_digest, listed.claims)))
    if not isinstance(value["entries"], list):
        raise InputError("expected a list", path=("entries",))
    types = [MANIFEST, STATEMENT]
    if is_rank_proof:
        types.append(SEAL)
    if is_format_2:
        types += KEY_TYPES
    for number, item in enumerate(value["entries"]):
        try:
            _add_entry(receipt, opener.open(item, types))
        except InputError as error:
            raise error.under("entries", number) from None
    receipt.shown += opener.logs.values()
    receipt.checkpoints += receipt.shown
    receipt.heads = {each.key: each.head for each in receipt.shown}
    if len(receipt.heads) != len(listed.logs):
        raise InputError("a key is listed twice, or signs no entry", path=("logs",))
    for digest, text in listed.files.items():
        data = decode_base64(text)
        if data is None or sha256(data).digest() != parse_digest(digest):
            raise InputError("the file does not match its digest", path=("files", digest))
        receipt.files[parse_digest(digest)] = data
    has_provenance = _check_nothing_unrelated(receipt, is_format_2=is_format_2)
    has_any_config = any(has_config(each.spec) for each in receipt.manifests.values())
    if has_any_config and not is_format_2:
        raise InputError("a file of this format has no candidate with a config", path=("format",))
    if is_rank_proof:
        _add_seal(receipt, value)
        _add_ranks(receipt, value["ranks"])
    if is_format_2:
        has_keys = receipt.key_entries or "prefixes" in value or "policy" in value
        if not (has_keys or has_provenance or has_any_config):
            raise InputError("the file has nothing that needs this format", path=("format",))
        _add_prefixes(receipt, value)
    return receipt


def _add_entry(receipt: OpenedReceipt, opened: OpenedEntry) -> None:
    key, position, entry, subject, about = opened
    if entry.type == SEAL:
        if receipt.sealed:
            raise InputError("a rank proof has one seal")
        receipt.sealed = LoggedSeal(key, position, entry.at, accept_seal(subject))
    elif entry.type in KEY_TYPES:
        receipt.key_entries.append((key, position, accept_key_entry(entry.type, subject)))
    elif entry.type == STATEMENT:
        receipt.add_statement(accept_statement(subject, about), opened)
    else:
        accept_label(about)
        receipt.manifests[entry.subject] = accept_object(entry.subject, subject)
        if receipt.entries.setdefault(entry.subject, {}).setdefault(key, opened) is not opened:
            raise InputError("the receipt has two entries of this manifest from one log")


def _add_seal(receipt: OpenedReceipt, value: Mapping[str, Any]) -> None:
    """Check a rank proof's seal, and add its policy and its inputs to the receipt."""
    sealed = receipt.sealed
    if sealed is None:
        raise InputError("the rank proof has no seal", path=("entries",))
    seal = sealed.seal
    if seal.rules not in KNOWN_RULES:
        raise InputError(f"this version does not know the rules {quoted(seal.rules)}")
    if seal.rules != RULES_1 and value["format"] == RANK_FORMAT_1:
        raise InputError(f"a proof of this format has no seal of {seal.rules}", path=("format",))
    if seal.rules == RULES_1 and "policy" in value:
        raise InputError(f"a seal of {RULES_1} has none", path=("policy",))
    if reason := why_misplaced(sealed):
        raise InputError(f"the seal is false: {reason}")
    inputs = {
        key: ShownLog(key, seal.checkpoints[key], head, []) for key, head in seal.basis.logs.items()
    }
    if "policy" in value:
        # Shown against the seal's own input, the policy is fixed by the seal's digest. So an audit
        # of that digest is an audit of this policy.
        opener = EntryOpener([sealed.key])
        try:
            opened = opener.open(value["policy"], [POLICY])
            shown = opener.logs[sealed.key]
            place = opened.position, shown.checkpoint
            if place != (sealed.position - 1, seal.checkpoints[sealed.key]):
                raise InputError("it is not the last entry that the seal covers of its own log")
            seal = seal.with_policy(accept_policy(opened.subject))
        except InputError as error:
            raise error.under("policy") from None
        inputs[sealed.key] = shown
    receipt.sealed = sealed._replace(seal=seal)
    if reason := why_policy_is_unfit(receipt.sealed):
        raise InputError(f"the seal is false: {reason}")
    receipt.shown += inputs.values()


def _add_ranks(receipt: OpenedReceipt, written: object) -> None:
    """Check a rank proof's paths, and add the ranks and credits that they prove to the receipt."""
    assert receipt.sealed is not None
    seal = receipt.sealed.seal
    ranks = validate({"ranks": written}, _Ranks).ranks
    if len(ranks) != len(receipt.claims):
        raise InputError("expected one for each claim", path=("ranks",))
    for number, (claim, paths) in enumerate(zip(receipt.claims, ranks, strict=True)):
        if not receipt.sealed_holders(claim):
            raise InputError("no log of the seal holds this run", path=("claims", number))
        try:
            receipt.ranks[claim] = open_rank(paths, receipt.manifests[claim], seal)
        except InputError as error:
            raise error.under("ranks", number) from None
        run = receipt.manifests[claim].spec
        if seal.has_policy and isinstance(run, BenchmarkRun):
            # A run may name a manifest of the wrong kind, which gets no credit from that leaf.
            for digest, credit in paths.credits(run).items():
                receipt.credits[digest] = credit or receipt.credits.get(digest)
            found = receipt.credited_entry(claim)
            if not found or not receipt.is_sealed(found.key, found.position):
                reason = "the seal credits this run to another log or label than the file has"
                raise InputError(reason, path=("claims", number))


def _add_prefixes(receipt: OpenedReceipt, value: Mapping[str, Any]) -> None:
    """Check what format 2 adds: the entries about keys, and the prefixes that something names."""
    caps = receipt.sealed.seal.basis.policy.caps if receipt.sealed else {}
    named = {(key, cap[key]) for key, cap in caps.items() if key in cap}
    named |= {(e.old, e.head) for _, _, (_, _, e) in receipt.key_entries if isinstance(e, Link)}
    if "prefixes" in value:
        receipt.prefixes, earlier = open_prefixes(value["prefixes"], receipt.heads, named)
        receipt.checkpoints += earlier
        receipt.shown += earlier
    check_key_entries(receipt.key_entries, receipt.holds_prefix)


def _check_nothing_unrelated(receipt: OpenedReceipt, *, is_format_2: bool) -> bool:
    """Raise unless the receipt has each of its claims, and nothing that is unrelated to them.

    Return whether it has something that belongs to them only in format 2.
    """
    if not receipt.claims or len(set(receipt.claims)) != len(receipt.claims):
        raise InputError("expected at least one run, and each only once", path=("claims",))
    audits = audits_of(receipt, receipt.sealed.seal) if receipt.sealed else ()
    related = {each.digest for each in audits}
    for number, claim in enumerate(receipt.claims):
        if not isinstance(receipt.find_spec(format_digest(claim)), CLAIM_KINDS):
            raise InputError(
                "the receipt has no run or user-defined manifest with this digest",
                path=("claims", number),
            )
        manifests, reruns, statements = related_objects(receipt, claim)
        related.update(manifests, reruns, (each.digest for each in statements))
        named = (m for digest in manifests for m in mentions(receipt.manifests[digest].spec))
        related.update(parse_digest(each.digest) for each in named)
    others = [d for d in (*receipt.manifests, *receipt.signed, *receipt.files) if d not in related]
    provenance = set[bytes]()
    if others and is_format_2:
        for claim in receipt.claims:
            upstream, statements = provenance_of(receipt, claim)
            provenance.update(upstream, (each.digest for each in statements))
    for digest in others:
        if digest not in provenance:
            raise InputError(f"{format_digest(digest)} belongs to none of the receipt's runs")
    return bool(others)
