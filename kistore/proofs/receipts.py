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

from ..canonical import canonicalize, format_digest, parse_digest
from ..errors import InputError, TamperedError, VerificationError, quoted
from ..manifests.artifacts import mentions
from ..manifests.custom import Custom
from ..manifests.fields import Digest, Strict
from ..manifests.kinds import RUN_KINDS, links
from ..manifests.labels import accept_label
from ..manifests.manifest import Manifest, accept_object
from ..manifests.validation import check_keys, describe, validate
from ..policy.accounts import statements_about
from ..policy.corrections import Record
from ..policy.evidence import repeats
from ..policy.statements import (
    CORRECTIONS,
    Cancellation,
    Predicate,
    Rerun,
    Signed,
    Statement,
    accept_statement,
)
from ..policy.trust import LOG, Policy
from ..tlog.checkpoint import open_checkpoint
from ..tlog.entry import MANIFEST, STATEMENT, parse_entry
from ..tlog.merkle import TreeHead
from ..tlog.note import VerifierKey, decode_base64, encode_base64
from ..tlog.proof import Proof, format_proof, parse_proof

FORMAT = "kistore receipt 1"
RECEIPT_FIELDS = ("format", "claims", "logs", "entries", "files")
CLAIM_KINDS = (*RUN_KINDS, Custom)
_ENTRY_FIELDS = ("subject", "about", "entry", "proof")


class Proved(NamedTuple):
    """An entry, the two objects that it names, and its proof."""

    subject: bytes
    about: bytes
    entry: bytes
    proof: Proof


def format_receipt(
    claims: Iterable[bytes],
    logs: Iterable[VerifierKey],
    entries: Iterable[Proved],
    files: Mapping[bytes, bytes],
) -> bytes:
    receipt = {
        "format": FORMAT,
        "claims": list(map(format_digest, claims)),
        "logs": list(map(str, logs)),
        "entries": [
            {
                "subject": msgspec.Raw(each.subject),
                "about": msgspec.Raw(each.about),
                "entry": msgspec.Raw(each.entry),
                "proof": format_proof(each.proof),
            }
            for each in entries
        ],
        "files": {format_digest(digest): encode_base64(data) for digest, data in files.items()},
    }
    return msgspec.json.format(msgspec.json.encode(receipt), indent=2) + b"\n"


class Belongings(NamedTuple):
    """`manifests` are a run and its references; `reruns` the runs that repeat it."""

    manifests: list[bytes]
    reruns: list[bytes]
    statements: list[Statement]


def belongings(record: Record, run: bytes) -> Belongings:
    """All that a receipt may disclose for one run, as far as it is held."""
    manifests, seen, claim = [run], {run}, record.find_spec(format_digest(run))
    for digest in manifests:
        spec = record.find_spec(format_digest(digest))
        for link in links(spec) if spec else ():
            target = parse_digest(link.digest)
            if target not in seen and isinstance(record.find_spec(link.digest), link.kinds):
                seen.add(target)
                manifests.append(target)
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


@dataclass
class OpenedReceipt:
    """The content of a receipt that agrees with itself. Whose keys signed it is another matter.

    It is a `Record`, under whatever `policy` its reader gives it.
    """

    claims: list[bytes]
    heads: dict[VerifierKey, TreeHead] = field(default_factory=dict)
    manifests: dict[bytes, Manifest] = field(default_factory=dict)
    labels: dict[bytes, dict[VerifierKey, bytes]] = field(default_factory=dict)
    signed: dict[bytes, Signed] = field(default_factory=dict)
    files: dict[bytes, bytes] = field(default_factory=dict)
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
        return self.trusted_holders(manifest) or list(self.labels.get(manifest, ()))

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
    if value.get("format") != FORMAT:
        raise InputError(
            f"expected {FORMAT!r}, found {describe(value.get('format'))}",
            hint="if a newer kistore wrote this receipt, upgrade",
            path=("format",),
        )
    check_keys(value, RECEIPT_FIELDS, RECEIPT_FIELDS)
    listed = validate({name: value[name] for name in ("claims", "logs", "files")}, _Lists)
    try:
        keys = {key.name: key for key in map(VerifierKey.parse, listed.logs)}
    except InputError as error:
        raise error.under("logs") from None
    receipt = OpenedReceipt(list(map(parse_digest, listed.claims)))
    if not isinstance(value["entries"], list):
        raise InputError("expected a list", path=("entries",))
    checkpoints: dict[VerifierKey, bytes] = {}
    for number, item in enumerate(value["entries"]):
        try:
            _take_entry(receipt, keys, checkpoints, item)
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
    return receipt


class _Lists(Strict):
    claims: list[Digest]
    logs: list[str]
    files: dict[Digest, str]


def _take_entry(
    receipt: OpenedReceipt,
    keys: Mapping[str, VerifierKey],
    checkpoints: dict[VerifierKey, bytes],
    item: object,
) -> None:
    if not isinstance(item, Mapping):
        raise InputError(f"expected an object, found {describe(item)}")
    check_keys(item, _ENTRY_FIELDS, _ENTRY_FIELDS)
    subject, about, data = (canonicalize(item[name]) for name in _ENTRY_FIELDS[:3])
    entry = parse_entry(data)
    if entry is None or entry.type not in (MANIFEST, STATEMENT):
        raise InputError("expected the entry of a manifest or of a statement", path=("entry",))
    for name, content, digest in (
        ("subject", subject, entry.subject),
        ("about", about, entry.about),
    ):
        if sha256(content).digest() != digest:
            raise InputError("it does not have the digest that its entry names", path=(name,))
    try:
        proof = parse_proof(validate(item["proof"], str))
        origin = proof.checkpoint.partition(b"\n")[0].decode(errors="replace")
        if (key := keys.get(origin)) is None:
            raise VerificationError(f"the receipt lists no key for the log {quoted(origin)}")
        if key not in checkpoints:
            receipt.heads[key] = open_checkpoint(proof.checkpoint, key)
        if checkpoints.setdefault(key, proof.checkpoint) != proof.checkpoint:
            raise VerificationError("its checkpoint is not that of the log's other entries")
        proof.check(data, receipt.heads[key])
    except (InputError, VerificationError) as error:
        raise InputError(error.reason, path=("proof",)) from None
    if entry.type == STATEMENT:
        return receipt.take(accept_statement(subject, about))
    accept_label(about)
    receipt.manifests[entry.subject] = accept_object(entry.subject, subject)
    if receipt.labels.setdefault(entry.subject, {}).setdefault(key, about) is not about:
        raise InputError("the receipt has two entries of this manifest from one log")
    return None


def _check_all_belongs(receipt: OpenedReceipt) -> None:
    if not receipt.claims or len(set(receipt.claims)) != len(receipt.claims):
        raise InputError("expected at least one run, and each only once", path=("claims",))
    belong: set[bytes] = set()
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
