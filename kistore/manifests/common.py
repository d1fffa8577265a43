"""Parts that several kinds have in common, metadata among them."""

from msgspec import UNSET, UnsetType

from ..canonical import canonical_number
from .fields import Count, Digest, Name, Strict, Text100, Text200, Text2000, Token, check_url


class Author(Strict):
    name: Text200 | UnsetType = UNSET
    github: Text100 | UnsetType = UNSET


class SourceRef(Strict):
    url: Text2000

    def __post_init__(self) -> None:
        check_url(self.url, "url")


class Metadata(Strict):
    name: Name
    title: Text200 | UnsetType = UNSET
    description: Text2000 | UnsetType = UNSET
    labels: dict[Token, Text200] | UnsetType = UNSET
    authors: list[Author] | UnsetType = UNSET
    source_refs: list[SourceRef] | UnsetType = UNSET


class ArtifactRef(Strict):
    uri: Text2000
    digest: Digest


class Measurement(Strict):
    metric: Token
    unit: Token
    statistic: Token
    value: float
    sample_count: Count | UnsetType = UNSET

    def __post_init__(self) -> None:
        self.value = canonical_number(self.value)
