"""All the work of `add` that needs no store: reading, validating and preparing manifests."""

from collections.abc import Generator, Iterator
from typing import NamedTuple

import msgspec

from .. import limits
from ..errors import InputError
from ..importers.items import Correction, Notice, Offer
from ..importers.sources import Reader
from ..manifests.labels import format_label, parse_label
from ..manifests.manifest import Labelled
from ..proofs.receipts import OpenedReceipt
from ..storage.indexer import Prepared, prepare
from ..tlog.note import VerifierKey

_PARCEL_MANIFESTS = 1000
_PARCEL_BYTES = 2 * limits.MIB


class Enclosed(NamedTuple):
    """An artifact that came inside a receipt."""

    data: bytes


class SignedBy(NamedTuple):
    """The log that a receipt came from."""

    key: VerifierKey
    file: str | None


Remark = InputError | Notice | Offer | Correction | Enclosed | SignedBy


class Parcel(msgspec.Struct, frozen=True):
    """Some manifests, then whatever else followed them, if anything."""

    manifests: list[Prepared]
    remark: Remark | None
    bytes_read: int


def read_parcels(reader: Reader, batch_size: int) -> Generator[Parcel, None, None]:
    """No parcel is larger than a batch, so a slow source's batches are committed as they fill."""
    most = min(batch_size, _PARCEL_MANIFESTS)
    manifests: list[Prepared] = []
    size = 0
    for item in reader:
        if isinstance(item, Labelled):
            label = format_label(item.label)
            manifests.append(prepare(item.manifest, item.label, label))
            size += len(item.manifest.data) + len(label)
            if len(manifests) < most and size < _PARCEL_BYTES:
                continue
            yield Parcel(manifests, None, reader.bytes_read)
        elif isinstance(item, OpenedReceipt):
            yield Parcel(manifests, None, reader.bytes_read)
            yield from _unpack(item, reader)
        else:
            yield Parcel(manifests, item, reader.bytes_read)
        manifests, size = [], 0
    yield Parcel(manifests, None, reader.bytes_read)


def _unpack(receipt: OpenedReceipt, reader: Reader) -> Iterator[Parcel]:
    """Statements go first, so that no commit holds a run without them. Labels stay verbatim."""
    remarks: list[Remark] = [
        *(SignedBy(key, reader.file) for key in receipt.heads),
        *(Offer(signed, reader.file) for signed in receipt.signed.values()),
        *map(Enclosed, receipt.files.values()),
    ]
    yield from (Parcel([], remark, reader.bytes_read) for remark in remarks)
    labels = ((digest, next(iter(each.values()))) for digest, each in receipt.labels.items())
    manifests = [prepare(receipt.manifests[d], parse_label(label), label) for d, label in labels]
    yield Parcel(manifests, None, reader.bytes_read)
