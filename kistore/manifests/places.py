"""A run's place in a project's history, which labels carry, and which is no part of any digest."""

from typing import Annotated

import msgspec

from .fields import Commit, Instant
from .labels import Label


class Place(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True, gc=False):
    """The `place` of a label.

    A run's label has `branch` and `committed_at`. The rest is long and the same for all runs of a
    commit, so it is in the label of their implementation. `parents` has those of the commit and of
    its nearest ancestors, and `shallow` says that the clone lacked the older ones.
    """

    branch: Annotated[str, msgspec.Meta(max_length=255)] | None = None
    committed_at: Instant | None = None
    parents: dict[Commit, list[Commit]] = {}
    shallow: bool = False
    repository: str | None = None


NOWHERE = Place()


def place_in(label: Label) -> Place:
    """Return a label's place, which is empty if the label has none or a malformed one."""
    if label.place is None:
        return NOWHERE
    try:
        return msgspec.convert(label.place, Place)
    except msgspec.ValidationError:
        return NOWHERE
