"""Which logs hold a manifest, and under which label."""

import struct
from collections.abc import Sequence

import msgspec

from ..canonical import format_digest, parse_digest
from ..errors import DamagedStoreError, InputError
from ..manifests.fields import Strict
from ..manifests.labels import Label, parse_label
from ..manifests.manifest import Manifest, load_object
from ..tlog.entry import Entry, parse_entry
from .logs import Log, all_logs, read_entry
from .objects import find_object, read_indexed, read_object
from .tables import NUMBER, Tables

# The manifest's object number, the log, and the entry's index. The value is the label's number.
HOLDING_KEY = struct.Struct(">QIQ")


class Holding(msgspec.Struct, frozen=True, gc=False):
    """A log's latest entry for a manifest."""

    log: int
    entry: int
    label: int


def holdings_of(tables: Tables, number: int, order: Sequence[int] = ()) -> list[Holding]:
    """One per log: those of the logs in `order` first, so the first has the label to show."""
    latest = {}
    for key, label in tables.holdings.scan(NUMBER.pack(number)):
        _, log, entry = HOLDING_KEY.unpack(key)
        latest[log] = Holding(log, entry, NUMBER.unpack(label)[0])
    return [*(latest.pop(log) for log in order if log in latest), *latest.values()]


def labels_of(tables: Tables, number: int) -> list[int]:
    """The numbers of all labels that a manifest has had, log by log, oldest first."""
    return [NUMBER.unpack(label)[0] for _, label in tables.holdings.scan(NUMBER.pack(number))]


def entry_of(tables: Tables, holding: Holding, manifest: bytes) -> tuple[Log, Entry]:
    """The log and entry behind a holding, which must say what the index says."""
    log = next((log for log in all_logs(tables) if log.ident == holding.log), None)
    entry = parse_entry(read_entry(tables, log, holding.entry)) if log else None
    label = read_object(tables, holding.label)[0]
    if not (log and entry and (entry.subject, entry.about) == (manifest, label)):
        raise DamagedStoreError(f"the index of holdings is wrong about {format_digest(manifest)}")
    return log, entry


def read_manifest(tables: Tables, number: int) -> Manifest:
    return load_object(*read_object(tables, number))


def read_label(tables: Tables, number: int) -> Label:
    digest, data = read_object(tables, number)
    try:
        return parse_label(data)
    except InputError:
        raise DamagedStoreError(f"an index takes {format_digest(digest)} for a label") from None


def find_manifest(tables: Tables, digest: bytes) -> tuple[int, Manifest] | None:
    """The number and content of a manifest, if some log holds it as one."""
    number = find_object(tables, digest)
    if number is None or not tables.holdings.has_prefix(NUMBER.pack(number)):
        return None
    return number, load_object(digest, read_indexed(tables, digest, number))


def find_spec(tables: Tables, digest: str) -> Strict | None:
    found = find_manifest(tables, parse_digest(digest))
    return found[1].spec if found else None
