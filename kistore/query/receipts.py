"""Makes receipts for `prove`: gathers what belongs to some runs, with a proof for each entry."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .. import limits
from ..canonical import format_digest, parse_digest
from ..errors import DamagedStoreError, InputError, RefError
from ..manifests.artifacts import mentions
from ..manifests.validation import parse_json
from ..policy.seals import LoggedSeal
from ..policy.statements import Statement
from ..proofs.entries import NO_ABOUT, ProvedEntry
from ..proofs.ranks import RankPaths
from ..proofs.receipts import CLAIM_KINDS, audits_of, format_receipt, open_receipt, related_objects
from ..proofs.verdicts import contents_of
from ..results import Receipt
from ..storage.chunks import Chunks
from ..storage.logs import node_reader, read_entry
from ..storage.manifests import holdings_of
from ..storage.objects import read_by_digest
from ..storage.statements import entries_of
from ..tlog.entry import parse_entry
from ..tlog.merkle import prove_inclusion
from ..tlog.note import Proof, without_other_signatures
from .artifacts import status_of
from .listings import unfinished_pulls
from .refs import resolve_kind
from .sealed import seal_row
from .snapshot import Snapshot

# A log's number, and an entry's index in it.
Place = tuple[int, int]


class SealedPart(NamedTuple):
    """The part that makes a receipt a rank proof: a seal, and each run's paths into it."""

    logged: LoggedSeal
    ranks: list[RankPaths]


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
    for claim in claims:
        related = related_objects(view, claim)
        # Every log that holds a run is named, since only all of them together can retract it.
        for run in (claim, *related.reruns):
            places |= dict.fromkeys(_places(view, run))
        manifests |= dict.fromkeys(related.manifests)
        statements |= {each.digest: each for each in related.statements}
    if sealed:
        places[place_of_seal(view, sealed.logged)] = None
        statements |= {each.digest: each for each in audits_of(view, sealed.logged.seal)}
    # For the rest, logs that are in the receipt already are preferred, so that it needs few keys.
    logs = {log for log, _ in places}
    for manifest in manifests:
        found = _places(view, manifest)
        places |= dict.fromkeys([each for each in found if each[0] in logs] or found[:1])
    for digest, statement in statements.items():
        found = entries_of(view.tables, statement, read_by_digest(view.tables, digest)[0])
        places[min(found, key=lambda at: (at[0] not in logs, view.log_order.index(at[0])))] = None

    notices: list[str] = []
    files = _files(view, manifests, chunks, notices) if chunks else {}
    keys = view.keys_of({log for log, _ in places})
    text = format_receipt(claims, keys, prove_entries(view, places), files, sealed and sealed.ranks)
    if len(text) > limits.RECEIPT_BYTES:
        reason = f"a receipt may be at most {limits.in_mib(limits.RECEIPT_BYTES)}"
        raise InputError(reason, hint="prove fewer runs at once")
    # Verifying the receipt ensures that damage in this store is never handed on, and that
    # `disclosed` lists everything in the file.
    try:
        opened = open_receipt(parse_json(text))
    except InputError as error:
        raise DamagedStoreError(f"the receipt would not verify: {error.message}") from None
    return Receipt(
        claims=tuple(map(format_digest, claims)),
        keys=tuple(map(str, keys)),
        disclosed=contents_of(opened),
        notices=tuple(notices),
        seal=sealed and seal_row(view, sealed.logged),
        ranks=tuple(opened.ranks),
        text=text.decode(),
    )


def place_of_seal(view: Snapshot, logged: LoggedSeal) -> Place:
    """Return the log number and index of a seal's entry."""
    return view.log_of[logged.key].ident, logged.position


def _places(view: Snapshot, manifest: bytes) -> list[Place]:
    """Return the log number and index of each log's entry for a manifest."""
    number = read_by_digest(view.tables, manifest)[0]
    return [(each.log, each.entry) for each in holdings_of(view.tables, number, view.log_order)]


def prove_entries(view: Snapshot, places: Iterable[Place]) -> Iterator[ProvedEntry]:
    """Yield each of these entries with its objects, and a proof against its log's checkpoint."""
    tables = view.tables
    signed: dict[int, tuple[int, bytes]] = {}
    for ident, index in places:
        log = view.logs[ident]
        if log.unfinished and index >= log.head().size:
            raise RefError(f"there is no proof yet: {unfinished_pulls([log])[0]}")
        if ident not in signed:
            signed[ident] = log.head().size, without_other_signatures(log.checkpoint, log.key)
        size, checkpoint = signed[ident]
        data = read_entry(tables, log, index)
        entry = parse_entry(data)
        if entry is None or index >= size:
            raise DamagedStoreError(f"an index is wrong about entry {index} of {log.key.name}")
        subject = read_by_digest(tables, entry.subject)[1]
        about = read_by_digest(tables, entry.about)[1] if entry.about else NO_ABOUT
        path = prove_inclusion(index=index, size=size, read=node_reader(tables, ident))
        yield ProvedEntry(subject, about, data, Proof(index, path, checkpoint))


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
    size = sum(each.size for each in held)
    if size > limits.RECEIPT_ARTIFACT_BYTES:
        raise InputError(
            f"the artifacts have {size:,} bytes, but a receipt carries at most "
            f"{limits.in_mib(limits.RECEIPT_ARTIFACT_BYTES)}",
            hint="send them as separate files, which `kistore artifact get` writes",
        )
    return {each.artifact: b"".join(chunks.stream(each)) for each in held}
