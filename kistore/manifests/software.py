"""The kinds that describe software, and kistore's own simpler kinds.

SoftwareProject and ImplementationRevision are KernelIndex's. Task, Candidate and SourceTree are
kistore's.
"""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from ..canonical import utf16_order
from .fields import (
    Commit,
    Count,
    Digest,
    Name,
    Strict,
    Text50,
    Text100,
    Text200,
    Text500,
    Text1000,
    Text2000,
    Token,
    canonicalize_number_values,
    check_url,
)


class Host(Strict):
    kind: Literal["github", "huggingface", "gitlab", "other"]
    id: Text200


class Package(Strict):
    ecosystem: Token
    name: Text200


class SoftwareProject(Strict):
    name: Text200
    kind: Literal["library", "individual", "vendor"] | UnsetType = UNSET
    repository: Text2000 | UnsetType = UNSET
    homepage: Text2000 | UnsetType = UNSET
    host: Host | UnsetType = UNSET
    packages: list[Package] | UnsetType = UNSET

    def __post_init__(self) -> None:
        check_url(self.repository, "repository")
        check_url(self.homepage, "homepage")


class ProjectRevision(Strict):
    repository: Text2000 | UnsetType = UNSET
    commit: Commit | UnsetType = UNSET
    version: Text100 | UnsetType = UNSET
    tree_digest: Digest | UnsetType = UNSET

    def __post_init__(self) -> None:
        check_url(self.repository, "repository")


class OperationRef(Strict):
    spec_digest: Digest


class EntryPoint(Strict):
    language: Token
    path: Text500 | UnsetType = UNSET
    symbol: Text200 | UnsetType = UNSET
    interface: Token | UnsetType = UNSET


class Support(Strict):
    """Each list is a set, kept sorted and without duplicates."""

    hardware_architectures: list[Token]
    dtypes: list[Token]
    products_tested: list[Text100] | UnsetType = UNSET
    axes: list[Text200] | UnsetType = UNSET
    layouts: list[Text50] | UnsetType = UNSET

    def __post_init__(self) -> None:
        for attribute in self.__struct_fields__:
            members = getattr(self, attribute)
            if members is not UNSET and len(members) > 1:
                setattr(self, attribute, sorted(set(members), key=utf16_order))


class SourceFile(Strict):
    content_digest: Digest
    file_name: Text200 | UnsetType = UNSET
    size_bytes: Count | UnsetType = UNSET


class Install(Strict):
    kind: Literal["git", "pip", "package", "container", "source"]
    repository: Text2000 | UnsetType = UNSET
    commit: Commit | UnsetType = UNSET
    package: Text200 | UnsetType = UNSET
    version: Text100 | UnsetType = UNSET
    command: Text1000 | UnsetType = UNSET

    def __post_init__(self) -> None:
        check_url(self.repository, "repository")


class BuildVariant(Strict):
    name: Name
    install: Install
    requirements: dict[Token, Text200] | UnsetType = UNSET


class LicenseEvidence(Strict):
    path: Text500
    digest: Digest | UnsetType = UNSET


class Licensing(Strict):
    declared: Text200 | UnsetType = UNSET
    concluded: Text200 | UnsetType = UNSET
    evidence: LicenseEvidence | UnsetType = UNSET


class ImplementationRevision(Strict):
    project_revision: ProjectRevision
    operation: OperationRef
    callable: EntryPoint
    support: Support
    licensing: Licensing
    source: SourceFile | UnsetType = UNSET
    build_variants: list[BuildVariant] | UnsetType = UNSET


class Task(Strict):
    """Stands in for a workload. Tasks of one name are the shapes of one operation."""

    name: Text500
    parameters: dict[Text200, bool | float | Text2000] | UnsetType = UNSET

    def __post_init__(self) -> None:
        canonicalize_number_values(self.parameters)


class Candidate(Strict):
    """Stands in for an implementation.

    `sources` maps paths to artifacts. `config` has the settings that it was built or launched with,
    each as JSON text.
    """

    name: Text2000
    revision: Text200 | UnsetType = UNSET
    commit: Commit | UnsetType = UNSET
    dirty: bool | UnsetType = UNSET
    language: Token | UnsetType = UNSET
    sources: dict[Text500, Digest] | UnsetType = UNSET
    config: dict[Text200, Text2000] | UnsetType = UNSET


def has_config(spec: object) -> bool:
    """Whether a spec is a candidate with a config, which version 0.1.0 does not accept."""
    return isinstance(spec, Candidate) and spec.config is not UNSET


def config_of(spec: object) -> dict[str, Any]:
    """Return a candidate's config as plain values, sorted by name. It is empty for anything else.

    A text that is not JSON stands for itself, since another writer may have stored one.
    """
    texts = spec.config if isinstance(spec, Candidate) and spec.config else {}
    # A spec has its author's order until it is read back from the store, and index keys must not.
    return {name: _setting(texts[name]) for name in sorted(texts)}


def _setting(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text


class SourceTree(Strict):
    """What an implementation's `treeDigest` may name: its files, and its build options as JSON."""

    sources: dict[Text500, Digest]
    options: dict[Text200, str] | UnsetType = UNSET
