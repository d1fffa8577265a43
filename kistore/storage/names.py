"""The `names` table: from what people call a manifest to its object number."""

from collections.abc import Iterator

from ..manifests.fields import Strict
from ..manifests.kinds import RUN_KINDS
from ..manifests.labels import Label
from .tables import NUMBER, Tables

# Keys are cut to a safe length, so a match is only a candidate: confirm it against the label.
_KEY_BYTES = 96


def names_of(spec: Strict, label: Label) -> list[str]:
    names = [label.metadata.name, label.slug, label.id]
    if label.aliases:
        names += label.aliases
    if label.page:
        names += (label.page.id, label.page.external_id)
    if isinstance(spec, RUN_KINDS) and spec.source_native:
        names.append(spec.source_native.external_id or None)
    return list(filter(None, names))


def upstream_ids(label: Label) -> list[str]:
    return [ident for ident in (label.id, label.page and label.page.id) if ident]


def name_keys(spec: Strict, label: Label) -> list[bytes]:
    """The keys of a manifest's rows, but for the object number at their end."""
    return [name.encode()[:_KEY_BYTES] + b"\x00" for name in names_of(spec, label)]


def find_named(tables: Tables, name: str, *, whole: bool) -> Iterator[int]:
    prefix = name.encode(errors="replace")[:_KEY_BYTES] + (b"\x00" if whole else b"")
    return (NUMBER.unpack(key[-8:])[0] for key, _ in tables.names.scan(prefix))


def all_names(tables: Tables) -> Iterator[str]:
    return (key[:-9].decode(errors="replace") for key, _ in tables.names.scan())
