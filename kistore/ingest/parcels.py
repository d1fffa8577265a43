"""All the work of `add` that needs no store: reading, validating and preparing manifests."""

from collections.abc import Generator

import msgspec

from .. import limits
from ..errors import InputError
from ..importers.items import Notice
from ..importers.sources import Reader
from ..manifests.labels import format_label
from ..manifests.manifest import Labelled
from ..storage.indexer import Prepared, prepare

_PARCEL_MANIFESTS = 1000
_PARCEL_BYTES = 2 * limits.MIB


class Parcel(msgspec.Struct, frozen=True):
    """Some manifests, then the error or notice that followed them, if any."""

    manifests: list[Prepared]
    remark: InputError | Notice | None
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
        yield Parcel(manifests, None if isinstance(item, Labelled) else item, reader.bytes_read)
        manifests, size = [], 0
    yield Parcel(manifests, None, reader.bytes_read)
