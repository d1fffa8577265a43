"""The `names` table: from what people call a manifest to its object number."""

from collections.abc import Iterator

from ..manifests.fields import Strict
from ..manifests.kinds import RUN_KINDS
from ..manifests.labels import Label
from ..manifests.software import SoftwareProject
from .tables import NUMBER, Tables

# Keys are cut to a safe length, so a match is only a candidate: confirm it against the label.
_KEY_BYTES = 96


# Upstream ids are looked up by prefix, so they are kept apart, behind a byte that UTF-8 lacks.
_ID_MARK = b"\xff"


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
    return _numbers(tables, name.encode(errors="replace")[:_KEY_BYTES] + b"\x00")


def find_by_upstream_id(tables: Tables, ident: str, *, whole: bool) -> Iterator[int]:
    prefix = _ID_MARK + ident.encode(errors="replace")[:_KEY_BYTES]
    return _numbers(tables, prefix + b"\x00" if whole else prefix)


def _numbers(tables: Tables, prefix: bytes) -> Iterator[int]:
    return (NUMBER.unpack(key[-8:])[0] for key, _ in tables.names.scan(prefix))


def all_names(tables: Tables, start: str = "") -> Iterator[str]:
    """Former names too."""
    rows = tables.names.scan(start.encode(errors="replace")[:_KEY_BYTES])
    keys = (key for key, _ in rows if not key.startswith(_ID_MARK))
    return (key[:-9].decode(errors="replace") for key in keys)
