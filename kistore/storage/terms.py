"""The `terms` table: from a facet's value, or from a reference, to the manifests that have it.

Keys are cut short, and former labels count too. So a match is a candidate, to be confirmed.
"""

import functools
from collections.abc import Callable, Iterator

from ..manifests.benchmarks import BenchmarkRun
from ..manifests.custom import Custom
from ..manifests.fields import Strict
from ..manifests.kinds import links
from ..manifests.labels import Label
from ..manifests.serving import ServingRun
from ..policy.facets import FACETS, Facet, facets_of
from .tables import Tables

_VALUE_BYTES = 160
# UTF-8 has neither byte, so they can end a value.
_END, _CUT = b"\xfe", b"\xfd"
_REFERENCE = b"\xff"
_CODES = {facet: bytes([number]) for number, facet in enumerate(FACETS)}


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
    return _numbers(tables, _reference(digest, workload))


def with_value(tables: Tables, facet: str, value: str) -> Iterator[int]:
    return _numbers(tables, _key_of((facet, value)))


def with_values(
    tables: Tables, facet: str, wanted: Callable[[str], object], prefix: str = ""
) -> Iterator[int | None]:
    """Reads each distinct value once, and yields None for one that is not wanted."""
    for stem, value in _values(tables, facet, prefix):
        if value is None or wanted(value):
            yield from _numbers(tables, stem)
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


def _numbers(tables: Tables, prefix: bytes) -> Iterator[int]:
    return (int.from_bytes(key[-8:]) for key, _ in tables.terms.scan(prefix))
