"""Reads manifests and labels, and the three indexes that find them.

`holdings` gives a manifest's log entries, `names` finds it by name, and `terms` by facet or by what
it refers to. Their keys are truncated, and former labels are indexed too. So a match is only a
candidate, which the caller must confirm against the manifest or its label.
"""

import functools
import itertools
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import msgspec

from ..canonical import format_digest, parse_digest
from ..errors import DamagedStoreError, InputError
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.custom import Custom
from ..manifests.fields import Strict
from ..manifests.kinds import RUN_KINDS, links
from ..manifests.labels import Label, parse_label
from ..manifests.lineage import other_inputs
from ..manifests.manifest import Manifest, load_object
from ..manifests.serving import ServingRun
from ..manifests.software import SoftwareProject
from ..policy.facets import FACETS, facets_of
from ..policy.groups import Setting, Standing, outcome_of, setting_of
from ..tlog.entry import Entry, parse_entry
from .logs import Log, all_logs, read_entry
from .objects import find_object, read_indexed, read_object
from .table import Table
from .tables import NUMBER, Tables

# The manifest's object number, the log, and the entry's index. The value is the label's number.
HOLDING_KEY = struct.Struct(">QIQ")

# Names are truncated to this length, which keeps their keys within LMDB's limit.
_KEY_BYTES = 96

# Upstream ids are looked up by prefix, so they are kept apart, behind a byte that UTF-8 lacks.
_ID_MARK = b"\xff"

_VALUE_BYTES = 160
# These mark the end of a facet's value, and that it was truncated. UTF-8 has neither byte.
_END, _CUT = b"\xfe", b"\xfd"
# The keys in `terms` that are no facets begin with these. Format 1 has only the first.
_REFERENCE, _INPUT, _KIND = b"\xff", b"\xfe", b"\xfd"
_FORMAT_1_FACETS = FACETS.index("config")
_FORMAT_1_REFERENCE_BYTES = 13
# The first bytes of a run's group, and its cost.
_REPEAT = struct.Struct(">8sd")
# This is added to the outcome in the key of a run that has a correction without a cancellation.
_CORRECTED = 4
_CODES = {facet: bytes([number]) for number, facet in enumerate(FACETS)}


class Holding(msgspec.Struct, frozen=True, gc=False):
    """A log's latest entry for a manifest."""

    log: int
    entry: int
    label: int


def holdings_of(
    tables: Tables, number: int, order: Sequence[int] = (), sizes: Mapping[int, int] | None = None
) -> list[Holding]:
    """Return each log's latest entry for a manifest, within its size in `sizes` if given.

    The logs in `order` come first, so that the first holding has the label to show.
    """
    latest = {}
    for key, label in tables.holdings.scan(NUMBER.pack(number)):
        _, log, entry = HOLDING_KEY.unpack(key)
        if sizes is None or entry < sizes.get(log, 0):
            latest[log] = Holding(log, entry, NUMBER.unpack(label)[0])
    return [*(latest.pop(log) for log in order if log in latest), *latest.values()]


def labels_of(tables: Tables, number: int) -> list[int]:
    """Return the numbers of all labels that a manifest has had, log by log, oldest first."""
    return [NUMBER.unpack(label)[0] for _, label in tables.holdings.scan(NUMBER.pack(number))]


def entry_of(tables: Tables, holding: Holding, manifest: bytes) -> tuple[Log, Entry]:
    """Return the log and entry of a holding. Raises if the entry contradicts the index."""
    log = next((log for log in all_logs(tables) if log.ident == holding.log), None)
    entry = parse_entry(read_entry(tables, log, holding.entry)) if log else None
    label = read_object(tables, holding.label)[0]
    if not (log and entry and (entry.subject, entry.about) == (manifest, label)):
        raise DamagedStoreError(f"the index of holdings is wrong about {format_digest(manifest)}")
    return log, entry


def read_manifest(tables: Tables, number: int) -> Manifest:
    """Return the manifest with this object number."""
    return load_object(*read_object(tables, number))


def read_label(tables: Tables, number: int) -> Label:
    """Return the label with this object number."""
    digest, data = read_object(tables, number)
    try:
        return parse_label(data)
    except InputError:
        reason = f"an index wrongly lists {format_digest(digest)} as a label"
        raise DamagedStoreError(reason) from None


def find_manifest(tables: Tables, digest: bytes) -> tuple[int, Manifest] | None:
    """Return a manifest's number and content, or None if no log holds it as a manifest."""
    number = find_object(tables, digest)
    if number is None or not tables.holdings.has_prefix(NUMBER.pack(number)):
        return None
    return number, load_object(digest, read_indexed(tables, digest, number))


def find_spec(tables: Tables, digest: str) -> Strict | None:
    """Return the spec of the manifest with this digest, or None if it is not held."""
    found = find_manifest(tables, parse_digest(digest))
    return found[1].spec if found else None


def names_of(spec: Strict, label: Label) -> list[str]:
    """Return every name by which a manifest with this label can be found."""
    names = [label.metadata.name, label.slug, label.page.external_id if label.page else None]
    if label.aliases:
        names += label.aliases
    if isinstance(spec, RUN_KINDS) and spec.source_native:
        names.append(spec.source_native.external_id or None)
    elif isinstance(spec, SoftwareProject):
        names.append(spec.name)
    return list(filter(None, names))


def upstream_ids(label: Label) -> list[str]:
    """Return the ids that a label and its page have in the catalog that they came from."""
    return [ident for ident in (label.id, label.page and label.page.id) if ident]


def name_keys(spec: Strict, label: Label) -> list[bytes]:
    """Return a manifest's keys in `names`, without the object number that ends each."""
    keys = [name.encode()[:_KEY_BYTES] + b"\x00" for name in names_of(spec, label)]
    if label.id or label.page:
        keys += (_ID_MARK + each.encode()[:_KEY_BYTES] + b"\x00" for each in upstream_ids(label))
    return keys


def find_by_name(tables: Tables, name: str) -> Iterator[int]:
    """Yield the numbers of the manifests that may have this name."""
    return _numbers(tables.names, name.encode(errors="replace")[:_KEY_BYTES] + b"\x00")


def find_by_upstream_id(tables: Tables, ident: str, *, whole: bool) -> Iterator[int]:
    """Yield the numbers of the manifests whose upstream id may be `ident`.

    Unless `whole` is set, an id that begins with `ident` matches too.
    """
    prefix = _ID_MARK + ident.encode(errors="replace")[:_KEY_BYTES]
    return _numbers(tables.names, prefix + b"\x00" if whole else prefix)


def all_names(tables: Tables, start: str = "") -> Iterator[str]:
    """Yield the indexed names that begin with `start`, including former names."""
    rows = tables.names.scan(start.encode(errors="replace")[:_KEY_BYTES])
    keys = (key for key, _ in rows if not key.startswith(_ID_MARK))
    return (key[:-9].decode(errors="replace") for key in keys)


def term_keys(spec: Strict, label: Label) -> list[bytes]:
    """Return a manifest's keys in `terms`, without the object number that ends each.

    A run's first key is the one by which `referrers` and `repeats` find it.
    """
    keys = []
    if isinstance(spec, BenchmarkRun):
        keys.append(_repeat_key(spec.implementation_digest, setting_of(spec), outcome_of(spec)))
    elif isinstance(spec, ServingRun):
        keys.append(_reference_key(spec.configuration_digest, spec.workload_digest))
    elif isinstance(spec, Custom):
        keys.append(_KIND + spec.kind.encode() + _END)
    else:
        keys += (_reference_key(link.digest) for link in links(spec))
    for facet, value in facets_of(spec, label):
        keys.append(_facet_key(facet, value))
    for each in other_inputs(spec, label):
        keys.append(_INPUT + bytes.fromhex(each.digest[7:23]))
    return keys


def format_1_terms(keys: Iterable[bytes]) -> tuple[bytes, ...]:
    """Return the keys from `term_keys` as format 1 has them."""
    return tuple(
        key[:_FORMAT_1_REFERENCE_BYTES] if key.startswith(_REFERENCE) else key
        for key in keys
        if key.startswith(_REFERENCE) or key[0] < _FORMAT_1_FACETS
    )


def repeat_value(standing: Standing) -> bytes:
    """Return the value of an eligible run's first row in `terms`, from format 2 on."""
    return _REPEAT.pack(standing.group, standing.costs[0])


def repeats(
    tables: Tables, implementation: str, setting: Setting, outcome: int, *, corrected: bool = False
) -> Iterator[tuple[int, bytes]]:
    """Yield the runs that may have this implementation, setting and outcome, latest arrival first.

    Each comes as its number and its row's value, which `repeat_cost` reads. Format 2 lists the
    runs that are `corrected` apart from the others, and format 1 among them.
    """
    prefix = _repeat_key(implementation, setting, outcome + _CORRECTED * corrected)
    if not tables.is_format_2:
        if corrected:
            return iter(())
        prefix = prefix[:_FORMAT_1_REFERENCE_BYTES]
    rows = tables.terms.scan_back(prefix, before=prefix + b"\xff" * 9)
    return ((int.from_bytes(key[-NUMBER.size :]), value) for key, value in rows)


def move_repeat(
    tables: Tables, run: BenchmarkRun, standing: Standing, number: bytes, *, corrected: bool
) -> None:
    """Move a run's row for `repeats` among the corrected ones, or back."""
    key = functools.partial(_repeat_key, run.implementation_digest, setting_of(run))
    usual, apart = key(outcome_of(run)) + number, key(outcome_of(run) + _CORRECTED) + number
    value = repeat_value(standing) if standing.costs and not corrected else b""
    tables.terms.delete(usual if corrected else apart)
    tables.terms.put(apart if corrected else usual, value)


def repeat_cost(value: bytes, group: bytes) -> float | None:
    """Return the cost in a value from `repeats`, or None unless the run is eligible in `group`."""
    start, cost = _REPEAT.unpack(value) if value else (None, None)
    return cost if start == group[:8] else None


def with_input(tables: Tables, digest: str) -> Iterator[int]:
    """Yield the numbers of the manifests that may have `digest` among their `other_inputs`."""
    return _numbers(tables.terms, _INPUT + bytes.fromhex(digest[7:23]))


def of_users_kind(tables: Tables, kind: str) -> Iterator[int]:
    """Yield the numbers of the manifests that may be of a user's kind with this name."""
    if not tables.is_format_2:
        return all_manifests(tables)
    return _numbers(tables.terms, _KIND + _encoded(kind) + _END)


def all_manifests(tables: Tables) -> Iterator[int]:
    """Yield the number of every manifest, for a question that format 1 has no index for."""
    numbers = (int.from_bytes(key[: NUMBER.size]) for key, _ in tables.holdings.scan())
    return (number for number, _ in itertools.groupby(numbers))


def referrers(tables: Tables, digest: str) -> Iterator[int]:
    """Yield the numbers of the manifests that may refer to `digest`.

    A run is found only by the implementation or configuration that it measures. What the runs
    of a group share is indexed in `dependents`.
    """
    return _numbers(tables.terms, _reference_key(digest))


def with_value(tables: Tables, facet: str, value: str) -> Iterator[int]:
    """Yield the numbers of the manifests that may have this value for a facet."""
    return _numbers(tables.terms, _facet_key(facet, value))


def latest_with_value(tables: Tables, facet: str, value: str) -> Iterator[int]:
    """Yield what `with_value` does, but the last to arrive first."""
    prefix = _facet_key(facet, value)
    rows = tables.terms.scan_back(prefix, before=prefix + b"\xff" * 9)
    return (int.from_bytes(key[-NUMBER.size :]) for key, _ in rows)


def up_to_value(tables: Tables, facet: str, highest: str) -> Iterator[int]:
    """Yield the numbers of the manifests with a value of at most `highest`, highest first.

    The facet's values must all have one length, as days do.
    """
    rows = tables.terms.scan_back(_CODES[facet], before=_facet_key(facet, highest) + b"\xff" * 9)
    return (int.from_bytes(key[-NUMBER.size :]) for key, _ in rows)


def with_values(
    tables: Tables, facet: str, wanted: Callable[[str], object], prefix: str = ""
) -> Iterator[int | None]:
    """Yield the numbers of the manifests whose value for a facet may be `wanted`.

    Each distinct value that begins with `prefix` is read once. It yields None for each value that
    is not wanted, so that the caller can count the work.
    """
    for stem, value in _distinct_values(tables, facet, prefix):
        if value is None or wanted(value):
            yield from _numbers(tables.terms, stem)
        else:
            yield None


def values_of(tables: Tables, facet: str, prefix: str = "") -> Iterator[str]:
    """Yield a facet's distinct values that begin with `prefix`, except truncated ones."""
    return (value for _, value in _distinct_values(tables, facet, prefix) if value is not None)


def _distinct_values(tables: Tables, facet: str, prefix: str) -> Iterator[tuple[bytes, str | None]]:
    """Yield the key prefix of each value of a facet, with the value, or None if it is truncated."""
    within, start = _CODES[facet] + _encoded(prefix).removesuffix(_CUT), b""
    while row := next(tables.terms.scan(within, start=start), None):
        stem = row[0][:-8]
        yield stem, None if _CUT in stem else stem[1:-1].decode(errors="replace")
        start = stem + b"\xff" * 9


def _facet_key(facet: str, value: str) -> bytes:
    return _CODES[facet] + _encoded(value) + _END


def _encoded(value: str) -> bytes:
    data = value.encode("utf-8", "replace")
    return data if len(data) <= _VALUE_BYTES else data[:_VALUE_BYTES] + _CUT


def _reference_key(digest: str, workload: str = "") -> bytes:
    return _REFERENCE + bytes.fromhex(digest[7:23] + workload[7:15])


def _repeat_key(implementation: str, setting: Setting, outcome: int) -> bytes:
    workload, protocol, environment = setting
    digits = f"{implementation[7:23]}{workload[7:15]}{protocol[7:11]}{environment[7:11]}0{outcome}"
    return _REFERENCE + bytes.fromhex(digits)


def _numbers(table: Table, prefix: bytes) -> Iterator[int]:
    """Yield the object number at the end of each key that begins with `prefix`."""
    return (int.from_bytes(key[-NUMBER.size :]) for key, _ in table.scan(prefix))
