"""The tables that lead to a manifest: `holdings` by its number, `names` by name, `terms` by facet.

Keys are cut short, and former labels count too. So a match is a candidate, to be confirmed.
"""

import functools
import struct
from collections.abc import Callable, Iterator, Sequence

import msgspec

from ..canonical import format_digest, parse_digest
from ..errors import DamagedStoreError, InputError
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.custom import Custom
from ..manifests.fields import Strict
from ..manifests.kinds import RUN_KINDS, links
from ..manifests.labels import Label, parse_label
from ..manifests.manifest import Manifest, load_object
from ..manifests.serving import ServingRun
from ..manifests.software import SoftwareProject
from ..policy.facets import FACETS, Facet, facets_of
from ..tlog.entry import Entry, parse_entry
from .logs import Log, all_logs, read_entry
from .objects import find_object, read_indexed, read_object
from .table import Table
from .tables import NUMBER, Tables

# The manifest's object number, the log, and the entry's index. The value is the label's number.
HOLDING_KEY = struct.Struct(">QIQ")

# Keys are cut to a safe length, so a match is only a candidate: confirm it against the label.
_KEY_BYTES = 96

# Upstream ids are looked up by prefix, so they are kept apart, behind a byte that UTF-8 lacks.
_ID_MARK = b"\xff"

_VALUE_BYTES = 160
# UTF-8 has neither byte, so they can end a value.
_END, _CUT = b"\xfe", b"\xfd"
_REFERENCE = b"\xff"
_CODES = {facet: bytes([number]) for number, facet in enumerate(FACETS)}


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


def names_of(spec: Strict, label: Label) -> list[str]:
    names = [label.metadata.name, label.slug, label.page.external_id if label.page else None]
    if label.aliases:
        names += label.aliases
    if isinstance(spec, RUN_KINDS) and spec.source_native:
        names.append(spec.source_native.external_id or None)
    elif isinstance(spec, SoftwareProject):
        names.append(spec.name)
    return list(filter(None, names))


def upstream_ids(label: Label) -> list[str]:
    return [ident for ident in (label.id, label.page and label.page.id) if ident]


def name_keys(spec: Strict, label: Label) -> list[bytes]:
    """The keys of a manifest's rows, but for the object number at their end."""
    keys = [name.encode()[:_KEY_BYTES] + b"\x00" for name in names_of(spec, label)]
    if label.id or label.page:
        keys += (_ID_MARK + each.encode()[:_KEY_BYTES] + b"\x00" for each in upstream_ids(label))
    return keys


def find_by_name(tables: Tables, name: str) -> Iterator[int]:
    return _numbers(tables.names, name.encode(errors="replace")[:_KEY_BYTES] + b"\x00")


def find_by_upstream_id(tables: Tables, ident: str, *, whole: bool) -> Iterator[int]:
    prefix = _ID_MARK + ident.encode(errors="replace")[:_KEY_BYTES]
    return _numbers(tables.names, prefix + b"\x00" if whole else prefix)


def all_names(tables: Tables, start: str = "") -> Iterator[str]:
    """Former names too."""
    rows = tables.names.scan(start.encode(errors="replace")[:_KEY_BYTES])
    keys = (key for key, _ in rows if not key.startswith(_ID_MARK))
    return (key[:-9].decode(errors="replace") for key in keys)


def term_keys(spec: Strict, label: Label) -> list[bytes]:
    """The keys of a manifest's rows, but for the object number at their end."""
    keys = list(map(_key_of, facets_of(spec, label)))
    if isinstance(spec, BenchmarkRun):
        keys.append(_reference(spec.implementation_digest, spec.workload_digest))
    elif isinstance(spec, ServingRun):
        keys.append(_reference(spec.configuration_digest, spec.workload_digest))
    elif not isinstance(spec, Custom):
        keys += (_reference(link.digest) for link in links(spec))
    return keys


@functools.lru_cache(maxsize=4096)
def _key_of(facet: Facet) -> bytes:
    return _CODES[facet[0]] + _encoded(facet[1]) + _END


def _encoded(value: str) -> bytes:
    data = value.encode(errors="replace")
    return data if len(data) <= _VALUE_BYTES else data[:_VALUE_BYTES] + _CUT


def _reference(digest: str, workload: str = "") -> bytes:
    return _REFERENCE + bytes.fromhex(digest[7:23] + workload[7:15])


def referrers(tables: Tables, digest: str, workload: str = "") -> Iterator[int]:
    """Runs are found through what they measure, perhaps on one workload; groups in `dependents`."""
    return _numbers(tables.terms, _reference(digest, workload))


def with_value(tables: Tables, facet: str, value: str) -> Iterator[int]:
    return _numbers(tables.terms, _key_of((facet, value)))


def with_values(
    tables: Tables, facet: str, wanted: Callable[[str], object], prefix: str = ""
) -> Iterator[int | None]:
    """Reads each distinct value once, and yields None for one that is not wanted."""
    for stem, value in _values(tables, facet, prefix):
        if value is None or wanted(value):
            yield from _numbers(tables.terms, stem)
        else:
            yield None


def values_of(tables: Tables, facet: str, prefix: str = "") -> Iterator[str]:
    return (value for _, value in _values(tables, facet, prefix) if value is not None)


def _values(tables: Tables, facet: str, prefix: str) -> Iterator[tuple[bytes, str | None]]:
    """Each value's keys but for their numbers, and the value unless it was cut."""
    within, start = _CODES[facet] + _encoded(prefix).removesuffix(_CUT), b""
    while row := next(tables.terms.scan(within, start=start), None):
        stem = row[0][:-8]
        yield stem, None if _CUT in stem else stem[1:-1].decode(errors="replace")
        start = stem + b"\xff" * 9


def _numbers(table: Table, prefix: bytes) -> Iterator[int]:
    """Yield the object number at the end of each key that begins with `prefix`."""
    return (int.from_bytes(key[-NUMBER.size :]) for key, _ in table.scan(prefix))
