"""kistore's own kinds, for work that has no tensor signature."""

from msgspec import UNSET, UnsetType

from .fields import Commit, Digest, Strict, Text200, Text500, Text2000, Token, tidy_number_values


class Task(Strict):
    """Stands in for a workload. Tasks of one name are the shapes of one operation."""

    name: Text500
    parameters: dict[Text200, bool | float | Text2000] | UnsetType = UNSET

    def __post_init__(self) -> None:
        tidy_number_values(self.parameters)


class Candidate(Strict):
    """Stands in for an implementation. `sources` maps paths to artifacts."""

    name: Text2000
    revision: Text200 | UnsetType = UNSET
    commit: Commit | UnsetType = UNSET
    dirty: bool | UnsetType = UNSET
    language: Token | UnsetType = UNSET
    sources: dict[Text500, Digest] | UnsetType = UNSET


class SourceTree(Strict):
    """What an implementation's `treeDigest` may name: its files, and its build options as JSON."""

    sources: dict[Text500, Digest]
    options: dict[Text200, str] | UnsetType = UNSET
