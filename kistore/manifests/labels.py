"""Labels: a manifest's metadata, and other facts about it that are no part of its digest."""

from typing import Any

import msgspec

from .. import limits
from ..canonical import canonicalize, encode_struct, has_astral
from ..errors import InputError
from .fields import Metadata, Natural
from .validation import DECODE_ERRORS, parse_json, pattern_check, validate

# The key under which an exported manifest carries its label's facts other than `metadata`.
EXTRA_FACTS = "kistoreLabel"
# The paths in a label at which each key is a fact of its own, and not part of a compound fact.
_MERGED_BY_KEY = {(), ("metadata",), ("metadata", "labels")}


class _Facts(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True, gc=False):
    """The base class of a label and its parts.

    Unknown facts are ignored when reading, so that later versions can add some. A subclass's
    docstring is published in `spec/schemas/`.
    """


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
    # See `places.Place`. Any value is accepted, as it is by versions that do not know this fact.
    place: Any = None

    @property
    def title(self) -> str:
        """Return the name to show to people."""
        return self.metadata.title or self.metadata.name


_decode_label = msgspec.json.Decoder(Label).decode


def parse_label(data: bytes) -> Label:
    """Decode a label, without the checks of `accept_label`."""
    try:
        return _decode_label(data)
    except DECODE_ERRORS as error:
        raise InputError(f"not a valid label: {error}") from None


def format_label(label: Label) -> bytes:
    """Return the label as canonical JSON."""
    # Only `place` can have fractions or keys beyond ASCII, which the fast path gets wrong.
    return encode_struct(label) if label.place is None else canonicalize(msgspec.to_builtins(label))


def accept_label(data: bytes) -> Label:
    """Decode a logged label. Raise unless it is valid and in canonical form."""
    check_label_size(data)
    label = parse_label(data)
    metadata = encode_struct(label.metadata)
    is_canonical = data == b'{"metadata":%b}' % metadata or (
        # Only the slow check below sees all that may be wrong within a value of any form.
        label.place is None and data == format_label(label)
    )
    if has_astral(data) or not (is_canonical and pattern_check(Metadata)(metadata)):
        value = parse_json(data)
        validate(value["metadata"], Metadata)
        # A receipt nests the label three levels deep, and it must be within the limit there.
        if canonicalize([[[value]]])[3:-3] != data:
            raise InputError("the label is not in canonical form")
    return label


def check_label_size(data: bytes) -> None:
    """Raise if an encoded label is larger than the limit."""
    if len(data) > limits.LABEL_BYTES:
        raise InputError(f"a label may be at most {limits.in_mib(limits.LABEL_BYTES)}")


def hides_credit(other: Label, shown: Label) -> bool:
    """Whether showing the label `shown` would hide a name or credit that `other` gives."""
    credits = [
        {"metadata": each.metadata, "project": each.project, "source": each.source}
        for each in (shown, other)
    ]
    ours, theirs = (msgspec.to_builtins({k: v for k, v in c.items() if v}) for c in credits)
    return merge_facts(ours, theirs) != (ours, False)


def merge_facts(held: Any, offered: Any, path: tuple[str, ...] = ()) -> tuple[Any, bool]:
    """Return `held` plus the facts that only `offered` has, and whether the two disagree anywhere.

    A compound fact is completed only if the two agree on all that both say. Otherwise one source's
    name could end up beside another's licence.
    """
    if not (isinstance(held, dict) and isinstance(offered, dict)):
        return held, held != offered
    merged, disagree = offered | held, False
    for key in held.keys() & offered.keys():
        merged[key], differs = merge_facts(held[key], offered[key], (*path, key))
        # A run may come from several files, as when one grows. The label keeps naming the first.
        disagree |= differs and (*path, key) != ("original",)
    return (held if disagree and path not in _MERGED_BY_KEY else merged), disagree
