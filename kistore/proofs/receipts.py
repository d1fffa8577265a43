"""Receipts: runs, what belongs to them, and the proofs that all of it was logged.

Every value in a receipt is covered by a digest, a proof or a signature, and nothing else may be in
it. spec/receipts.md has the format.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from ..canonical import format_digest, parse_digest
from ..errors import InputError, TamperedError, quoted
from ..manifests.artifacts import mentions
from ..manifests.custom import Custom
from ..manifests.fields import Digest, Strict
from ..manifests.kinds import RUN_KINDS, reachable
from ..manifests.labels import accept_label
from ..manifests.manifest import Manifest, accept_object
from ..manifests.validation import check_keys, describe, validate
from ..policy import RULES
from ..policy.corrections import LogView
from ..policy.explanations import statements_about
from ..policy.levels import repeats
from ..policy.seals import LoggedSeal, Seal, accept_seal, misplacement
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
from ..tlog.entry import MANIFEST, SEAL, STATEMENT
from ..tlog.merkle import TreeHead
from ..tlog.note import VerifierKey, decode_base64, encode_base64
from .entries import EntryOpener, OpenedEntry, Proved
from .ranks import RankPaths, open_rank

FORMAT, RANK_FORMAT = "kistore receipt 1", "kistore rank proof 1"
RECEIPT_FIELDS = ("format", "claims", "logs", "entries", "files")
RANK_FIELDS = (*RECEIPT_FIELDS, "ranks")
CLAIM_KINDS = (*RUN_KINDS, Custom)


def format_receipt(
    claims: Iterable[bytes],
    logs: Iterable[VerifierKey],
    entries: Iterable[Proved],
    files: Mapping[bytes, bytes],
    ranks: list[RankPaths] | None,
) -> bytes:
    receipt = {
        "format": RANK_FORMAT if ranks else FORMAT,
        "claims": list(map(format_digest, claims)),
        "logs": list(map(str, logs)),
        **({"ranks": ranks} if ranks else {}),
        "entries": [each.as_json() for each in entries],
        "files": {format_digest(digest): encode_base64(data) for digest, data in files.items()},
    }
    return msgspec.json.format(to_json(receipt), indent=2) + b"\n"


class Belongings(NamedTuple):
    """`manifests` are a run and its references; `reruns` the runs that repeat it."""

    manifests: list[bytes]
    reruns: list[bytes]
    statements: list[Statement]


def belongings(record: LogView, run: bytes) -> Belongings:
    """All that a receipt may disclose for one run, as far as it is held."""
    manifests = list(map(parse_digest, reachable(format_digest(run), record.find_spec)))
    claim = record.find_spec(format_digest(run))
    if not isinstance(claim, RUN_KINDS):
        return Belongings(manifests, [], [])
    statements, reruns = statements_about(record, run), dict[bytes, None]()
    for each in statements:
        if isinstance(each.predicate, Rerun):
            rerun = record.find_spec(each.predicate.run)
            if isinstance(rerun, RUN_KINDS) and repeats(rerun, claim):
                reruns[parse_digest(each.predicate.run)] = None
    statements += (
        s for each in reruns for kind in CORRECTIONS for s in record.statements(kind, each)
    )
    cancellations = [s for each in statements for s in record.statements(Cancellation, each.digest)]
    return Belongings(manifests, list(reruns), statements + cancellations)


def audits_of(record: LogView, seal: Seal) -> list[Statement]:
    """All that a rank proof may disclose about its seal."""
    audits = record.statements(Audit, seal.digest)
    return [*audits, *(s for each in audits for s in record.statements(Cancellation, each.digest))]


@dataclass
class OpenedReceipt:
    """The content of a receipt that agrees with itself. Whose keys signed it is another matter.

    It is a `LogView`, under whatever `policy` its reader gives it.
    """

    claims: list[bytes]
    heads: dict[VerifierKey, TreeHead] = field(default_factory=dict)
    manifests: dict[bytes, Manifest] = field(default_factory=dict)
    labels: dict[bytes, dict[VerifierKey, bytes]] = field(default_factory=dict)
    signed: dict[bytes, Signed] = field(default_factory=dict)
    files: dict[bytes, bytes] = field(default_factory=dict)
    sealed: LoggedSeal | None = None
    ranks: list[ProvedRank] = field(default_factory=list)
    policy: Policy = field(default_factory=lambda: Policy({}))
    _said: defaultdict[bytes, list[Statement]] = field(default_factory=lambda: defaultdict(list))

    def take(self, signed: Signed) -> None:
        if self.signed.setdefault(signed.statement.digest, signed) is not signed:
            raise InputError("the statement is in the receipt twice")
        self._said[signed.statement.subject].append(signed.statement)

    def statements(self, kind: type[Predicate], subject: bytes) -> list[Statement]:
        said = self._said.get(subject, ())
        return sorted((s for s in said if type(s.predicate) is kind), key=Statement.order)

    def holders(self, manifest: bytes) -> list[VerifierKey]:
        """Trusted logs only, if any: anyone could add a log that upholds a retracted run."""
        vouched = self.trusted_holders(manifest) or self.sealed_holders(manifest)
        return vouched or list(self.labels.get(manifest, ()))

    def sealed_holders(self, manifest: bytes) -> list[VerifierKey]:
        covered = self.sealed.seal.basis.logs if self.sealed else ()
        return [key for key in covered if key in self.labels.get(manifest, ())]

    def trusted_holders(self, manifest: bytes) -> list[VerifierKey]:
        return [key for key in self.policy.having(LOG) if key in self.labels.get(manifest, ())]

    def loggers(self, artifact: bytes) -> Collection[VerifierKey]:
        return ()

    def find_spec(self, digest: str) -> Strict | None:
        manifest = self.manifests.get(parse_digest(digest))
        return manifest.spec if manifest else None


def open_receipt(value: Mapping[str, Any]) -> OpenedReceipt:
    """Check every digest, proof and signature against the keys that the receipt itself lists."""
    try:
        return _open(value)
    except InputError as error:
        hint = error.hint if error.path == ("format",) else "get the receipt again from its source"
        raise TamperedError(error.reason, hint=hint, path=error.path) from None


def _open(value: Mapping[str, Any]) -> OpenedReceipt:
    is_rank_proof = value.get("format") == RANK_FORMAT
    if value.get("format") != FORMAT and not is_rank_proof:
        raise InputError(
            f"expected {FORMAT!r} or {RANK_FORMAT!r}, found {describe(value.get('format'))}",
            hint="if a newer kistore wrote this receipt, upgrade",
            path=("format",),
        )
    fields = RANK_FIELDS if is_rank_proof else RECEIPT_FIELDS
    check_keys(value, fields, fields)
    listed = validate({name: value[name] for name in ("claims", "logs", "files")}, _Lists)
    try:
        opener = EntryOpener(map(VerifierKey.parse, listed.logs))
    except InputError as error:
        raise error.under("logs") from None
    receipt = OpenedReceipt(list(map(parse_digest, listed.claims)), opener.heads)
    if not isinstance(value["entries"], list):
        raise InputError("expected a list", path=("entries",))
    types = (MANIFEST, STATEMENT, SEAL) if is_rank_proof else (MANIFEST, STATEMENT)
    for number, item in enumerate(value["entries"]):
        try:
            _take_entry(receipt, opener.open(item, types))
        except InputError as error:
            raise error.under("entries", number) from None
    if len(receipt.heads) != len(listed.logs):
        raise InputError("a key is listed twice, or signs no entry", path=("logs",))
    for digest, text in listed.files.items():
        data = decode_base64(text)
        if data is None or sha256(data).digest() != parse_digest(digest):
            raise InputError("the file does not match its digest", path=("files", digest))
        receipt.files[parse_digest(digest)] = data
    _check_all_belongs(receipt)
    if is_rank_proof:
        _take_ranks(receipt, value["ranks"])
    return receipt


class _Ranks(Strict):
    ranks: list[RankPaths]


class _Lists(Strict):
    claims: list[Digest]
    logs: list[str]
    files: dict[Digest, str]


def _take_entry(receipt: OpenedReceipt, opened: OpenedEntry) -> None:
    key, position, entry, subject, about = opened
    if entry.type == SEAL:
        if receipt.sealed:
            raise InputError("a rank proof has one seal")
        receipt.sealed = LoggedSeal(key, position, entry.at, accept_seal(subject))
    elif entry.type == STATEMENT:
        receipt.take(accept_statement(subject, about))
    else:
        accept_label(about)
        receipt.manifests[entry.subject] = accept_object(entry.subject, subject)
        if receipt.labels.setdefault(entry.subject, {}).setdefault(key, about) is not about:
            raise InputError("the receipt has two entries of this manifest from one log")


def _take_ranks(receipt: OpenedReceipt, written: object) -> None:
    if (sealed := receipt.sealed) is None:
        raise InputError("the rank proof has no seal", path=("entries",))
    if sealed.seal.rules != RULES:
        raise InputError(f"this version does not know the rules {quoted(sealed.seal.rules)}")
    if reason := misplacement(sealed):
        raise InputError(f"the seal is false: {reason}")
    ranks = validate({"ranks": written}, _Ranks).ranks
    if len(ranks) != len(receipt.claims):
        raise InputError("expected one for each claim", path=("ranks",))
    for number, (claim, paths) in enumerate(zip(receipt.claims, ranks, strict=True)):
        if not receipt.sealed_holders(claim):
            raise InputError("no log of the seal holds this run", path=("claims", number))
        try:
            receipt.ranks.append(open_rank(paths, receipt.manifests[claim], sealed.seal))
        except InputError as error:
            raise error.under("ranks", number) from None


def _check_all_belongs(receipt: OpenedReceipt) -> None:
    if not receipt.claims or len(set(receipt.claims)) != len(receipt.claims):
        raise InputError("expected at least one run, and each only once", path=("claims",))
    audits = audits_of(receipt, receipt.sealed.seal) if receipt.sealed else ()
    belong = {each.digest for each in audits}
    for number, claim in enumerate(receipt.claims):
        if not isinstance(receipt.find_spec(format_digest(claim)), CLAIM_KINDS):
            raise InputError(
                "the receipt has no such run, nor manifest of a user's kind",
                path=("claims", number),
            )
        manifests, reruns, statements = belongings(receipt, claim)
        belong.update(manifests, reruns, (each.digest for each in statements))
        named = (m for digest in manifests for m in mentions(receipt.manifests[digest].spec))
        belong.update(parse_digest(each.digest) for each in named)
    for digest in (*receipt.manifests, *receipt.signed, *receipt.files):
        if digest not in belong:
            raise InputError(f"{format_digest(digest)} belongs to none of the receipt's runs")
