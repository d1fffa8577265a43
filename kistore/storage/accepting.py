"""Decides which log entries are accepted, and works out the index keys of their manifests.

Adding, pulling, rebuilding and verifying all use this one path, so they agree on every row.
"""

from collections.abc import Callable, Sequence
from hashlib import sha256

import msgspec

from ..errors import InputError
from ..manifests.artifacts import Descriptor, parse_descriptor
from ..manifests.kinds import RUN_KINDS, WORKLOAD_KINDS
from ..manifests.labels import Label, accept_label, parse_label
from ..manifests.manifest import Labelled, Manifest, accept_object, load_object
from ..manifests.serving import ModelRevision, ServingWorkload
from ..manifests.software import has_config
from ..policy.groups import Standing, standing_of
from ..policy.links import KeyEntry, accept_key_entry
from ..policy.sealed_policy import SealedPolicy, accept_policy
from ..policy.seals import Seal, accept_seal
from ..policy.statements import Signed, accept_statement
from ..tlog.entry import (
    ARTIFACT,
    MANIFEST,
    POLICY,
    SEAL,
    STATEMENT,
    WITHOUT_ABOUT,
    Entry,
    parse_entry,
)
from .manifests import (
    name_keys,
    term_keys,
)
from .objects import read_by_digest
from .standings import order_of
from .tables import NUMBER, Tables

_KEY_INPUT_KINDS = frozenset((*WORKLOAD_KINDS, ModelRevision, ServingWorkload))


class IndexedManifest(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A manifest and its label as stored bytes, with the keys that the indexes take from them.

    Making one needs no store, so that is done before the write lock is taken. Only a run has a
    `standing` and an `order`. `is_key_input` says that manifests of its kind go into the comparison
    keys of groups.
    """

    digest: bytes
    data: bytes
    label_digest: bytes
    label: bytes
    names: tuple[bytes, ...]
    terms: tuple[bytes, ...]
    standing: Standing | None
    order: bytes
    is_key_input: bool

    def relabelled(self, label: bytes) -> "IndexedManifest":
        """Return the same manifest with another label, given as its stored bytes."""
        return index_manifest(load_object(self.digest, self.data), parse_label(label), label)


class IndexedManifests(list[IndexedManifest]):
    """A list that pickles as MessagePack, which is much faster than pickling each item."""

    def __reduce__(self) -> tuple[Callable[[bytes], "IndexedManifests"], tuple[bytes]]:
        return _decode_manifests, (msgspec.msgpack.encode(list(self)),)


_OtherContent = Signed | Descriptor | Seal | SealedPolicy | KeyEntry

Content = IndexedManifest | _OtherContent

# An entry, with the bytes of its subject and its `about`.
EntryObjects = tuple[Entry, bytes, bytes | None]

# An accepted entry: its content, the packed numbers of its subject and its `about`, and its index.
AcceptedEntry = tuple[Content, bytes, bytes, int]


def _decode_manifests(data: bytes) -> IndexedManifests:
    return IndexedManifests(msgspec.msgpack.decode(data, type=list[IndexedManifest]))


def index_manifests(found: Sequence[Labelled], label_data: Sequence[bytes]) -> IndexedManifests:
    """Compute the index keys of manifests, and return them ready to be stored.

    `label_data` has each label's bytes. The work goes field by field and not manifest by manifest:
    the processor runs short loops about a third faster than one long one.
    """
    manifests, labels = [each.manifest for each in found], [each.label for each in found]
    specs = [each.spec for each in manifests]
    return IndexedManifests(
        map(
            IndexedManifest,
            [each.digest for each in manifests],
            [each.data for each in manifests],
            [sha256(data).digest() for data in label_data],
            label_data,
            list(map(tuple, map(name_keys, specs, labels))),
            list(map(tuple, map(term_keys, specs, labels))),
            [standing_of(spec) if isinstance(spec, RUN_KINDS) else None for spec in specs],
            [order_of(spec) if isinstance(spec, RUN_KINDS) else b"" for spec in specs],
            [type(spec) in _KEY_INPUT_KINDS for spec in specs],
        )
    )


def index_manifest(manifest: Manifest, label: Label, label_data: bytes) -> IndexedManifest:
    """Do what `index_manifests` does, for one manifest."""
    return index_manifests([Labelled(manifest, label)], [label_data])[0]


def accept_entries(
    entries: Sequence[EntryObjects], *, is_format_2: bool = True
) -> list[Content | InputError]:
    """Validate the objects of entries, and return each one's content, or why it is refused.

    The objects' bytes must already have been checked against their digests.
    """
    decoded: list[Labelled | _OtherContent | InputError] = []
    for each in entries:
        try:
            decoded.append(_decode_entry(*each, is_format_2))
        except InputError as error:
            decoded.append(error.with_traceback(None))
    found = [each for each in decoded if isinstance(each, Labelled)]
    pairs = zip(entries, decoded, strict=True)
    labels = [about for (_, _, about), each in pairs if about and isinstance(each, Labelled)]
    indexed = iter(index_manifests(found, labels))
    return [next(indexed) if isinstance(each, Labelled) else each for each in decoded]


def accept_entry(
    entry: Entry, subject: bytes, about: bytes | None, *, is_format_2: bool = True
) -> Content:
    """Do what `accept_entries` does for one entry, but raise if it is refused."""
    (content,) = accept_entries([(entry, subject, about)], is_format_2=is_format_2)
    if isinstance(content, InputError):
        raise content
    return content


def _decode_entry(
    entry: Entry, subject: bytes, about: bytes | None, is_format_2: bool
) -> Labelled | _OtherContent:
    if entry.type == MANIFEST and about is not None:
        found = Labelled(accept_object(entry.subject, subject), accept_label(about))
        if not is_format_2 and has_config(found.manifest.spec):
            raise InputError("a store of format 1 has no candidate with a config")
        return found
    if entry.type == STATEMENT and about is not None:
        return accept_statement(subject, about)
    if entry.type == ARTIFACT:
        return parse_descriptor(subject)
    if entry.type in WITHOUT_ABOUT:
        if about is not None:
            raise InputError(f"a {entry.type}'s entry must have no `about`")
        if entry.type in (SEAL, POLICY):
            return accept_seal(subject) if entry.type == SEAL else accept_policy(subject)
        return accept_key_entry(entry.type, subject)
    if entry.type in (MANIFEST, STATEMENT):
        raise InputError(f"it names no {'label' if entry.type == MANIFEST else 'signature'}")
    raise InputError(f"this version does not know the type `{entry.type}`")


def accept_stored(tables: Tables, index: int, data: bytes) -> AcceptedEntry:
    """Read a stored entry's objects and return it ready for indexing, or raise if it is refused."""
    objects, number, about_number = read_entry_objects(tables, data)
    return accept_entry(*objects, is_format_2=tables.is_format_2), number, about_number, index


def read_entry_objects(tables: Tables, data: bytes) -> tuple[EntryObjects, bytes, bytes]:
    """Return a stored entry with its objects, and their packed numbers."""
    entry = parse_entry(data)
    if entry is None:
        raise InputError("it is malformed")
    number, subject = read_by_digest(tables, entry.subject)
    about_number, about = read_by_digest(tables, entry.about) if entry.about else (0, None)
    return (entry, subject, about), NUMBER.pack(number), NUMBER.pack(about_number)
