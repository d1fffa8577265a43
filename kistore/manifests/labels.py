"""Labels: a manifest's metadata, and the facts about it that are in no manifest."""

from typing import Any

import msgspec

from .. import limits
from ..canonical import canonicalize, encode_struct, has_astral
from ..errors import InputError
from .fields import Metadata, Natural
from .validation import DECODE_ERRORS, parse_json, pattern_check, validate


class _Facts(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True, gc=False):
    """Unknown facts are passed over when reading, so that later versions can add some."""


class Project(_Facts, frozen=True):
    slug: str
    name: str | None = None
    digest: str | None = None


class Source(_Facts, frozen=True):
    """Who published a run, and on what terms."""

    slug: str | None = None
    name: str | None = None
    attribution: str | None = None
    license: str | None = None
    terms: str | None = None
    url: str | None = None


class Claims(_Facts, frozen=True):
    """What an export says without a signature. In a label, it changes no level and no rank."""

    reproduced_by_kernelindex: bool | None = None
    independent_replication_count: Natural | None = None
    retracted_at: str | None = None
    retraction_reason: str | None = None
    supersedes_id: str | None = None


class Page(_Facts, frozen=True):
    """What a saved run page showed. Its id and date are abbreviated, so they are kept apart."""

    id: str | None = None
    implementation: str | None = None
    project: str | None = None
    revision: str | None = None
    workload: str | None = None
    operation: str | None = None
    source: str | None = None
    external_id: str | None = None
    published: str | None = None


class Label(_Facts, frozen=True):
    metadata: Metadata
    id: str | None = None
    slug: str | None = None
    published_at: str | None = None
    project: Project | None = None
    source: Source | None = None
    tags: list[str] | None = None
    aliases: list[str] | None = None
    claims: Claims | None = None
    page: Page | None = None
    supplied: list[str] | None = None
    notes: list[str] | None = None
    original: str | None = None

    @property
    def title(self) -> str:
        """The name to show to people."""
        return self.metadata.title or self.metadata.name


# In an export, the member of a manifest that carries its label's facts beyond `metadata`.
EXTRA_FACTS = "kistoreLabel"

_decode_label = msgspec.json.Decoder(Label).decode


def parse_label(data: bytes) -> Label:
    try:
        return _decode_label(data)
    except DECODE_ERRORS as error:
        raise InputError(f"not a valid label: {error}") from None


def format_label(label: Label) -> bytes:
    # A label has no fractions and only ASCII keys, so the fast path is always canonical.
    return encode_struct(label)


def accept_label(data: bytes) -> Label:
    """Check that a logged object is a valid label, and in its one canonical form."""
    check_label_size(data)
    label = parse_label(data)
    metadata = encode_struct(label.metadata)
    plain = data == b'{"metadata":%b}' % metadata or data == format_label(label)
    if has_astral(data) or not (plain and pattern_check(Metadata)(metadata)):
        value = parse_json(data)
        validate(value["metadata"], Metadata)
        # A receipt holds it three levels down, where it must still be within the limit on nesting.
        if canonicalize([[[value]]])[3:-3] != data:
            raise InputError("the label is not in canonical form")
    return label


def check_label_size(data: bytes) -> None:
    if len(data) > limits.LABEL_BYTES:
        raise InputError(f"a label may be at most {limits.in_mib(limits.LABEL_BYTES)}")


def contests(other: Label, shown: Label) -> bool:
    """Whether showing one label hides a name or credit that the other gives."""
    credits = [
        {"metadata": each.metadata, "project": each.project, "source": each.source}
        for each in (shown, other)
    ]
    ours, theirs = (msgspec.to_builtins({k: v for k, v in c.items() if v}) for c in credits)
    return fill_in(ours, theirs) != (ours, False)


_MERGED_BY_KEY = {(), ("metadata",), ("metadata", "labels")}


def fill_in(held: Any, offered: Any, path: tuple[str, ...] = ()) -> tuple[Any, bool]:
    """`held` plus the facts that only `offered` has, and whether the two disagree anywhere.

    A compound fact is completed only if the two agree on all that both say. Otherwise one
    source's name could end up beside another's licence.
    """
    if not (isinstance(held, dict) and isinstance(offered, dict)):
        return held, held != offered
    merged, disagree = offered | held, False
    for key in held.keys() & offered.keys():
        merged[key], differs = fill_in(held[key], offered[key], (*path, key))
        # One run may stand in many files, such as one that has grown. The first stays named.
        disagree |= differs and (*path, key) != ("original",)
    return (held if disagree and path not in _MERGED_BY_KEY else merged), disagree
