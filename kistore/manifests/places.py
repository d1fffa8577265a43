"""A run's place in a project's history, which labels carry, and which is no part of any digest."""

import msgspec

from .labels import Label
from .software import Candidate, ImplementationRevision


class Place(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True, gc=False):
    """The `place` of a label.

    A run's label has `branch` and `committed_at`. The rest is long and the same for all runs of a
    commit, so it is in the label of their implementation. `parents` has those of the commit and of
    its nearest ancestors, and `shallow` says that the clone lacked the older ones.
    """

    branch: str | None = None
    committed_at: str | None = None
    parents: dict[str, list[str]] = {}
    shallow: bool = False
    repository: str | None = None


NOWHERE = Place()


def revision_of(software: object) -> str | None:
    """Return the commit of an implementation, or else the name of its revision, if it has one."""
    if isinstance(software, Candidate):
        return software.commit or software.revision or None
    if isinstance(software, ImplementationRevision):
        return software.project_revision.commit or software.project_revision.version or None
    return None


def with_place(label: Label, place: Place) -> Label:
    """Return the label with this place."""
    return msgspec.structs.replace(label, place=msgspec.to_builtins(place))


def place_in(label: Label) -> Place:
    """Return a label's place, which is empty if the label has none or a malformed one."""
    if label.place is None:
        return NOWHERE
    try:
        return msgspec.convert(label.place, Place)
    except msgspec.ValidationError:
        return NOWHERE
