"""The `names` table: from what people call a manifest to its object number."""

from collections.abc import Iterator

from ..manifests.fields import Strict
from ..manifests.kinds import RUN_KINDS
from ..manifests.labels import Label
from .tables import NUMBER, Row, Tables

# Keys are cut to a safe length, so a match is only a candidate: confirm it against the label.
_KEY_BYTES = 96


def names_of(spec: Strict, label: Label) -> set[str]:
    names = {label.metadata.name, label.slug, *(label.aliases or ()), *upstream_ids(label)}
    if isinstance(spec, RUN_KINDS) and spec.source_native:
        names.add(spec.source_native.external_id or None)
    if label.page:
        names.add(label.page.external_id)
    return {name for name in names if name}


def upstream_ids(label: Label) -> list[str]:
    return [ident for ident in (label.id, label.page and label.page.id) if ident]


def name_rows(spec: Strict, label: Label, number: int) -> list[Row]:
    suffix = b"\x00" + NUMBER.pack(number)
    return [(name.encode()[:_KEY_BYTES] + suffix, b"") for name in names_of(spec, label)]


def find_named(tables: Tables, name: str, *, whole: bool) -> Iterator[int]:
    prefix = name.encode(errors="replace")[:_KEY_BYTES] + (b"\x00" if whole else b"")
    return (NUMBER.unpack(key[-8:])[0] for key, _ in tables.names.scan(prefix))


def all_names(tables: Tables) -> Iterator[str]:
    return (key[:-9].decode(errors="replace") for key, _ in tables.names.scan())
