"""Makes receipts for `prove`: gathers what belongs to some runs, with a proof for each entry."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .. import limits
from ..canonical import format_digest, parse_digest
from ..errors import DamagedStoreError, InputError, RefError
from ..manifests.artifacts import mentions
from ..manifests.kinds import CLAIM_KINDS
from ..manifests.lineage import ARTIFACT_LABEL, label_inputs
from ..manifests.software import has_config
from ..manifests.validation import parse_json
from ..policy.corrections import LogView, cancellation_of, withdrawals_of
from ..policy.seals import LoggedSeal
from ..policy.statements import Attestation, Cancellation, Report, Rerun, Statement
from ..policy.trust import LOG, MAINTAINER, Policy, TrustedKey
from ..proofs.entries import NO_ABOUT, ProvedEntry
from ..proofs.ranks import RankPaths
from ..proofs.receipts import (
    audits_of,
    format_receipt,
    open_receipt,
    provenance_of,
    related_objects,
    with_cancellations,
)
from ..proofs.verdicts import contents_of
from ..results import Receipt
from ..storage.chunks import Chunks
from ..storage.logs import Log, has_entry, node_reader, read_entry
from ..storage.objects import read_by_digest
from ..tlog.cosignatures import with_cosignatures_only
from ..tlog.entry import parse_entry
from ..tlog.merkle import prove_inclusion
from ..tlog.note import Proof, VerifierKey
from .artifacts import status_of
from .lineage import withdrawn_inputs
from .logs import unfinished_pulls
from .pasts import Place, chain_entries, earliest_cosigned, own_caps, prove_prefixes
from .refs import resolve_kind
from .sealed import ranking_key, seal_row
from .snapshot import Snapshot

_ONLY_BY_LABEL = "; only a label says that it rests on it, so the receipt does not show that"


class SealedPart(NamedTuple):
    """The part that makes a receipt a rank proof: a seal, and each run's paths into it.

    `credited` has the entry of each manifest whose label a leaf commits to.
    """

    logged: LoggedSeal
    ranks: list[RankPaths]
    credited: dict[bytes, Place]


def make_receipt(
    view: Snapshot, refs: Sequence[str], chunks: Chunks | None, sealed: SealedPart | None = None
) -> Receipt:
    """Return a receipt for the runs that `refs` name, which is a rank proof given `sealed`.

    Given `chunks`, it also carries those of their artifacts that are held.
    """
    if not refs:
        raise InputError("a receipt needs at least one run")
    named = (resolve_kind(view, ref, CLAIM_KINDS, "a run, or of a user's kind") for ref in refs)
    claims = list(dict.fromkeys(each.manifest.digest for each in named))
    places: dict[Place, None] = {}
    statements: dict[bytes, Statement] = {}
    manifests: dict[bytes, None] = {}
    upstream: dict[bytes, None] = {}
    reruns: list[bytes] = []
    credited = sealed.credited if sealed else {}
    for claim in claims:
        related = related_objects(view, claim, _is_needless_note)
        # Every log that holds a run is named, since only all of them together can retract it.
        for run in (claim, *related.reruns):
            places |= dict.fromkeys(_places(view, run, credited.get(run)))
        manifests |= dict.fromkeys(related.manifests)
        reruns += related.reruns
        statements |= {each.digest: each for each in related.statements}
    belonging = {*manifests, *statements, *reruns}
    notices: list[str] = []
    for claim in claims:
        paths, withdrawn, said = _provenance(view, claim)
        for each in withdrawn:
            places |= dict.fromkeys(_places(view, each, credited.get(each)))
        upstream |= dict.fromkeys(paths)
        statements |= {each.digest: each for each in said}
        notices += (
            f"{each.name}, which {format_digest(claim)[:19]} rests on, is {each.state}"
            + ("" if parse_digest(each.digest) in withdrawn else _ONLY_BY_LABEL)
            for each in withdrawn_inputs(view, claim)
        )
    needs_format_2 = not belonging.issuperset((*upstream, *statements)) or any(
        has_config(view.find_spec(format_digest(each))) for each in manifests
    )
    if sealed:
        places[place_of_seal(view, sealed.logged)] = None
        statements |= {each.digest: each for each in audits_of(view, sealed.logged.seal)}
    # For the rest, logs that are in the receipt already are preferred, so that it needs few keys.
    logs = {log for log, _ in places}
    for manifest in manifests | upstream:
        found = _places(view, manifest, credited.get(manifest))
        wanted = (each for each in found if each[0] in logs or each == credited.get(manifest))
        places |= dict.fromkeys(list(wanted) or found[:1])
    for statement in statements.values():
        found = view.counted_entries(statement)
        places[min(found, key=lambda at: (at[0] not in logs, view.log_order.index(at[0])))] = None
    parties = [*view.keys_of({log for log, _ in places}), *(s.author for s in statements.values())]
    key_places, linked = chain_entries(view, parties)
    places |= dict.fromkeys(key_places)
    dated = [place for claim in claims for place in _places(view, claim, credited.get(claim))]
    prefixes = {
        **dict.fromkeys(linked),
        **dict.fromkeys(own_caps(sealed.logged) if sealed else ()),
        **earliest_cosigned(
            view, dated, key_places, [place_of_seal(view, sealed.logged)] if sealed else []
        ),
    }

    files = _files(view, manifests, chunks, notices) if chunks else {}
    keys = view.keys_of({log for log, _ in places})
    ranks, policy = (sealed.ranks, _prove_policy(view, sealed.logged)) if sealed else (None, None)
    entries = list(prove_entries(view, places))
    proved = prove_prefixes(view, prefixes, keys)
    text = format_receipt(
        claims, keys, entries, files, ranks, policy, proved, needs_format_2=needs_format_2
    )
    if len(text) > limits.RECEIPT_BYTES:
        reason = f"a receipt may be at most {limits.in_mib(limits.RECEIPT_BYTES)}"
        raise InputError(reason, hint="prove fewer runs at once")
    # Verifying the receipt ensures that damage in this store is never handed on, and that
    # `disclosed` lists everything in the file.
    try:
        opened = open_receipt(parse_json(text))
    except InputError as error:
        raise DamagedStoreError(f"the receipt would not verify: {error.message}") from None
    opened.policy = Policy({key: TrustedKey(key, (LOG,), "") for key in keys})
    authority = authority_for(view, sealed.logged if sealed else None)
    return Receipt(
        claims=tuple(map(format_digest, claims)),
        keys=tuple(map(str, keys)),
        disclosed=contents_of(opened),
        notices=tuple(notices),
        seal=sealed and seal_row(view, sealed.logged),
        ranks=tuple(opened.ranks.values()),
        text=text.decode(),
        authority=str(authority) if authority else None,
    )


def _provenance(view: Snapshot, claim: bytes) -> tuple[list[bytes], list[bytes], list[Statement]]:
    """Return what a receipt must add to show what is withdrawn upstream of a claim.

    That is the manifests on the way there, the withdrawn ones, and the statements about those and
    about a claim of a user's kind.
    """
    upstream, statements = provenance_of(view, claim)
    discussed = {each.subject for each in statements}
    withdrawn = [each for each in upstream if each in discussed and withdrawals_of(view, each)]
    said = [
        s for s in statements if s.subject in (claim, *withdrawn) and not _is_needless_note(view, s)
    ]
    paths: dict[bytes, None] = {}
    for each in withdrawn:
        step: bytes | None = each
        while step and step not in paths:
            paths[step] = None
            step = upstream.get(step)
    return list(paths), withdrawn, with_cancellations(view, said)


def authority_for(view: Snapshot, sealed: LoggedSeal | None) -> VerifierKey | None:
    """Return the authority with which the reader of a receipt agrees with the store, if any."""
    if sealed:
        return sealed.key if sealed.seal.has_policy else None
    key = ranking_key(view)
    return key if key and view.policy.has_role(key, MAINTAINER) else None


def place_of_seal(view: Snapshot, logged: LoggedSeal) -> Place:
    """Return the log number and index of a seal's entry."""
    return view.log_of[logged.key].ident, logged.position


def _places(view: Snapshot, manifest: bytes, credited: Place | None) -> list[Place]:
    """Return the place of each log's latest entry for a manifest. `credited` replaces its log's."""
    number = read_by_digest(view.tables, manifest)[0]
    latest = {each.log: each.entry for each in view.holdings(number)}
    return list((latest | dict([credited] if credited else [])).items())


def _is_needless_note(view: LogView, statement: Statement) -> bool:
    """Whether a statement is a cancelled note that no reader of a receipt could need.

    Attestations and reports have no effect. A rerun has one for a reader who does not accept its
    cancellation, and so is needless only if its own author cancelled it.
    """
    if isinstance(statement.predicate, Rerun) and statement.predicate.note:
        cancellations = view.statements(Cancellation, statement.digest)
        return any(each.author == statement.author for each in cancellations)
    is_note = isinstance(statement.predicate, Attestation | Report)
    return is_note and cancellation_of(view, statement) is not None


def _prove_policy(view: Snapshot, logged: LoggedSeal) -> ProvedEntry | None:
    """Return the entry of a seal's policy, proved against the seal's own input, if it has one."""
    if not logged.seal.has_policy:
        return None
    log, checkpoint = view.log_of[logged.key], logged.seal.checkpoints[logged.key]
    return _prove_entry(view, log, logged.position - 1, logged.position, checkpoint)


def prove_entries(view: Snapshot, places: Iterable[Place]) -> Iterator[ProvedEntry]:
    """Yield each of these entries with its objects, and a proof against its log's checkpoint."""
    signed: dict[int, tuple[int, bytes]] = {}
    for ident, index in places:
        log = view.logs[ident]
        if log.unfinished and index >= log.head().size:
            raise RefError(f"there is no proof yet: {unfinished_pulls([log])[0]}")
        if index >= log.head().size and has_entry(view.tables, log, index):
            raise RefError("there is no proof yet: the entry came after the witnesses were asked")
        if ident not in signed:
            signed[ident] = log.head().size, with_cosignatures_only(log.checkpoint, log.key)
        yield _prove_entry(view, log, index, *signed[ident])


def _prove_entry(view: Snapshot, log: Log, index: int, size: int, checkpoint: bytes) -> ProvedEntry:
    tables = view.tables
    data = read_entry(tables, log, index)
    entry = parse_entry(data)
    if entry is None or index >= size:
        raise DamagedStoreError(f"an index is wrong about entry {index} of {log.key.name}")
    subject = read_by_digest(tables, entry.subject)[1]
    about = read_by_digest(tables, entry.about)[1] if entry.about else NO_ABOUT
    path = prove_inclusion(index=index, size=size, read=node_reader(tables, log.ident))
    return ProvedEntry(subject, about, data, Proof(index, path, checkpoint))


def _files(
    view: Snapshot, manifests: Iterable[bytes], chunks: Chunks, notices: list[str]
) -> dict[bytes, bytes]:
    """Return the bytes of the held artifacts that manifests name. Add a notice for each other."""
    specs = filter(None, (view.find_spec(format_digest(digest)) for digest in manifests))
    held = []
    for digest, mention in {m.digest: m for spec in specs for m in mentions(spec)}.items():
        if view.find(digest):
            continue
        status = status_of(view, parse_digest(digest))
        if status.held:
            held.append(status.held)
        else:
            why = "it was redacted" if status.redaction else "it is not held"
            notices.append(f"the {mention.role} {digest} is left out: {why}")
    labels = (found.label for d in manifests if (found := view.find(format_digest(d))))
    notices += (
        f"the attachment {each.digest} is left out: only a label names it"
        for label in labels
        for each in label_inputs(label)
        if each.role.startswith(ARTIFACT_LABEL)
    )
    size = sum(each.size for each in held)
    if size > limits.RECEIPT_ARTIFACT_BYTES:
        raise InputError(
            f"the artifacts have {size:,} bytes, but a receipt carries at most "
            f"{limits.in_mib(limits.RECEIPT_ARTIFACT_BYTES)}",
            hint="send them as separate files, which `kistore artifact get` writes",
        )
    return {each.artifact: b"".join(chunks.stream(each)) for each in held}
