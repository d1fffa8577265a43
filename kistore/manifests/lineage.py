"""Finds what a manifest rests on: every manifest or artifact that it or its label names."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import msgspec

from .artifacts import mentions
from .custom import DIGEST
from .fields import Strict
from .kinds import Link, links
from .labels import Label
from .software import Candidate, Task

# `record` keeps these in `metadata.labels`, under keys that begin so.
ARTIFACT_LABEL, PARENT_LABEL = "artifact_", "derived_from"

is_digest = DIGEST.fullmatch


class Input(msgspec.Struct, frozen=True, gc=False):
    """Something that a manifest rests on, and what it is to that manifest."""

    role: str
    digest: str


def inputs_of(spec: Strict, labels: Iterable[Label]) -> list[Input]:
    """Return all that a manifest with these labels rests on, each digest once."""
    linked = (Input(link.role, link.digest) for link in links(spec))
    found: dict[str, Input] = {}
    for each in (*linked, *(named for label in labels for named in other_inputs(spec, label))):
        found.setdefault(each.digest, each)
    return list(found.values())


def upstream_of(start: str, find_spec: Callable[[str], Strict | None]) -> dict[str, str | None]:
    """Return a manifest and the held ones that it rests on, each with the one that leads to it.

    Labels play no part, so every step is covered by a digest.
    """
    found: dict[str, str | None] = {start: None}
    waiting = [start]
    for digest in waiting:
        if (spec := find_spec(digest)) is None:
            continue
        settings = (Link(each.role, each.digest, (Strict,)) for each in setting_inputs(spec))
        for link in (*links(spec), *settings):
            if link.digest not in found and isinstance(find_spec(link.digest), link.kinds):
                found[link.digest] = digest
                waiting.append(link.digest)
    return found


def other_inputs(spec: Strict, label: Label) -> list[Input]:
    """Return the inputs that are named elsewhere than in a built-in kind's links."""
    found = [Input(each.role, each.digest) for each in mentions(spec)]
    if isinstance(spec, (Task, Candidate)):
        found += setting_inputs(spec)
    found += label_inputs(label)
    return found


def setting_inputs(spec: Strict) -> Iterator[Input]:
    """Yield the digests in the text of a task's parameters or a candidate's config."""
    settings: Mapping[str, object] = {}
    if isinstance(spec, Task):
        settings = spec.parameters or {}
    elif isinstance(spec, Candidate):
        settings = spec.config or {}
    for name, text in settings.items():
        if isinstance(text, str):
            yield from (Input(name, digest) for digest in DIGEST.findall(text))


def label_inputs(label: Label) -> list[Input]:
    """Return the digests among a label's `labels`, and the file that it was imported from."""
    found = []
    if labels := label.metadata.labels:
        for key, value in labels.items():
            if value.startswith("sha256:") and is_digest(value):
                found.append(Input(PARENT_LABEL if key.startswith(PARENT_LABEL) else key, value))
    if label.original and is_digest(label.original):
        found.append(Input("original", label.original))
    return found
