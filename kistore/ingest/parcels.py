"""The part of `add` that needs no store: reading, validating and preparing manifests.

The results come in parcels, so that for a large input a second process can do this work.
"""

import functools
import os
from collections.abc import Generator, Iterator
from typing import NamedTuple

from .. import limits
from ..arguments import ImportOptions, Source
from ..canonical import format_digest
from ..errors import InputError
from ..importers.items import (
    Correction,
    EnclosedArtifact,
    ImportedFile,
    Misconduct,
    Notice,
    VerifiedStatement,
)
from ..importers.reader import Reader
from ..manifests.custom import REGISTERED
from ..manifests.labels import format_label, parse_label
from ..manifests.manifest import Labelled
from ..policy.corrections import corrections_of
from ..proofs.checkpoints import BareCheckpoint
from ..proofs.entries import ShownLog
from ..proofs.receipts import OpenedReceipt, audits_of
from ..read_ahead import read_ahead
from ..storage.accepting import IndexedManifests, index_manifest, index_manifests
from ..tlog.note import VerifierKey

_PARCEL_MANIFESTS = 1000
_PARCEL_BYTES = 2 * limits.MIB
# Smaller inputs are read in this process, since starting a helper takes as long as a few MiB do.
READ_AHEAD_BYTES = 16 * limits.MIB
# This is a little more than a batch, so that the helper keeps busy during a commit.
_PARCELS_AHEAD = 16


class SignedBy(NamedTuple):
    """The keys of the logs that a receipt in the input came from, and every checkpoint in it."""

    keys: list[VerifierKey]
    shown: list[ShownLog]
    file: str | None


# Anything in the input that is not a manifest.
Extra = (
    InputError
    | Notice
    | VerifiedStatement
    | Correction
    | EnclosedArtifact
    | ImportedFile
    | SignedBy
)


class Parcel(NamedTuple):
    """Some prepared manifests, and the item that followed them if it is not a manifest."""

    manifests: IndexedManifests
    extra: Extra | None
    bytes_read: int


def parcels_of(
    sources: tuple[Source, ...], given: ImportOptions, total_bytes: int | None, batch_size: int
) -> Generator[Parcel, None, None]:
    """Yield the sources' content in parcels, from a helper process if the input is large.

    `total_bytes` is known only if every source is a path. No helper is used once a user has
    registered a kind, since the helper would not know it.
    """
    paths = tuple(os.fspath(each) for each in sources if isinstance(each, str | os.PathLike))
    # In another process, a path such as /dev/stdin would name a different file.
    has_per_process_path = any(
        os.path.abspath(path).startswith(("/dev/", "/proc/")) for path in paths
    )
    if (total_bytes or 0) < READ_AHEAD_BYTES or has_per_process_path or REGISTERED:
        return _read_parcels(sources, given, batch_size)
    return read_ahead(functools.partial(_read_parcels, paths, given, batch_size), _PARCELS_AHEAD)


def _read_parcels(
    sources: tuple[Source, ...], given: ImportOptions, batch_size: int
) -> Generator[Parcel, None, None]:
    """Yield the sources' content in parcels, reading it in this process.

    No parcel is larger than a batch, so that a slow source's batches are committed as they fill.
    """
    reader = Reader(sources, given)
    most = min(batch_size, _PARCEL_MANIFESTS)
    waiting: list[Labelled] = []
    labels: list[bytes] = []
    size = 0

    def parcel(extra: Extra | None = None) -> Parcel:
        return Parcel(index_manifests(waiting, labels), extra, reader.bytes_read)

    for item in reader:
        if isinstance(item, Labelled):
            waiting.append(item)
            labels.append(label := format_label(item.label))
            size += len(item.manifest.data) + len(label)
            if len(waiting) < most and size < _PARCEL_BYTES:
                continue
            yield parcel()
        elif isinstance(item, OpenedReceipt):
            yield parcel()
            yield from _receipt_parcels(item, reader)
        elif isinstance(item, Misconduct | BareCheckpoint):
            what = "evidence against a signer" if isinstance(item, Misconduct) else "a checkpoint"
            refusal = InputError(f"this is {what}", hint="`kistore verify` checks it")
            yield parcel(refusal.at(file=reader.file))
        else:
            yield parcel(item)
        waiting, labels, size = [], [], 0
    yield parcel()


def _receipt_parcels(receipt: OpenedReceipt, reader: Reader) -> Iterator[Parcel]:
    """Yield a receipt's content as parcels, with the labels that its seal gives, or else the first.

    Statements come first, so that no commit holds a run without them.
    """
    # A seal is not copied out of its log, so its audits are left out too.
    audits = {s.digest for s in audits_of(receipt, receipt.sealed.seal)} if receipt.sealed else ()
    extras: list[Extra] = [
        SignedBy(list(receipt.heads), receipt.shown, reader.file),
        *(
            Notice(
                f"{format_digest(claim)} is withdrawn in the log that it came from; "
                "here it ranks, unless you retract it or trust that log's key as a maintainer"
            )
            for claim in receipt.claims
            if corrections_of(receipt, claim)
        ),
        *(
            VerifiedStatement(signed, reader.file)
            for digest, signed in receipt.signed.items()
            if digest not in audits
        ),
        *map(EnclosedArtifact, receipt.files.values()),
    ]
    yield from (Parcel(IndexedManifests(), extra, reader.bytes_read) for extra in extras)
    labels = (
        (digest, (receipt.credited_entry(digest) or next(iter(each.values()))).about)
        for digest, each in receipt.entries.items()
    )
    manifests = (
        index_manifest(receipt.manifests[d], parse_label(label), label) for d, label in labels
    )
    yield Parcel(IndexedManifests(manifests), None, reader.bytes_read)
