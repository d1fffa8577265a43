"""The types of the arguments that public calls take."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol, TypedDict, Union, runtime_checkable

from .results import Key

PathLike = str | os.PathLike[str]


Keys = str | Key | Iterable[str | Key]

# Is given the keys that a mirror offers, and says whether to follow them.
AcceptKeys = bool | Callable[[list[str]], bool]

# A name, a whole digest, a manifest, or manifests of which one has the kind that is wanted.
ManifestLike = str | Mapping[str, Any] | Sequence[Mapping[str, Any]]


@runtime_checkable
class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


# A str is always a path, and bytes are always content.
Source = Union[str, os.PathLike[str], bytes, Readable, Mapping[str, Any], Iterable["Source"]]  # noqa: UP007


ArtifactSource = str | os.PathLike[str] | bytes | Readable


class RunSetting(TypedDict, total=False):
    """What is measured, how and where: all that makes two runs repeats of each other."""

    parameters: Mapping[str, str | float | bool] | None
    sources: str | bytes | Mapping[str, str | bytes] | None
    files: PathLike | Iterable[PathLike] | None
    revision: str | None
    language: str | None
    git: bool | PathLike | None
    protocol: ManifestLike | None
    environment: ManifestLike | None
    statistic: str | None


class RunFields(RunSetting, total=False):
    samples: Iterable[float] | None
    value: float | None
    unit: str | None
    metric: str | None
    status: str
    labels: Mapping[str, str] | None
    log: str | bytes | os.PathLike[str] | None
    observed_at: str | datetime | None


class ImportOptions(TypedDict, total=False):
    format: str | None
    task: str | None
    candidate: str | None
    revision: str | None
    hardware: str | None
    observed_at: str | datetime | None
    tz: str | None
    labels: Mapping[str, str] | None
    definitions: str | os.PathLike[str] | None
    unit: str | None
    axes: Sequence[str] | None
    columns: Sequence[str] | None
    name_column: str | None
