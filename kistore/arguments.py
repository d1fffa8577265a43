"""The types of the arguments that public calls take."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol, TypedDict, Union, runtime_checkable

from .results import Better, Key, Run, Status

PathLike = str | os.PathLike[str]

# One verifier key, or several.
Keys = str | Key | Iterable[str | Key]

# Whether to follow the unknown keys that a mirror offers, or a function that decides, given them.
AcceptKeys = bool | Callable[[list[str]], bool]

# A name, a whole digest, a manifest, or a list of manifests in which one has the wanted kind.
ManifestLike = str | Mapping[str, Any] | Sequence[Mapping[str, Any]]


@runtime_checkable
class Readable(Protocol):
    """A binary stream to read from, such as a file opened with "rb"."""

    def read(self, size: int, /) -> bytes: ...


class Writable(Protocol):
    """A binary stream to write to, such as a file opened with "wb"."""

    def write(self, data: bytes, /) -> object: ...


# An input of `add`. A str is always a path, and bytes are always a file's content.
Source = Union[str, os.PathLike[str], bytes, Readable, Mapping[str, Any], Iterable["Source"]]  # noqa: UP007

ArtifactSource = str | os.PathLike[str] | bytes | Readable


class RunSetting(TypedDict, total=False):
    """The keywords of `tried`, which say what is measured, how and where.

    Two runs are repeats of each other if they agree in these.
    """

    parameters: Mapping[str, str | float | bool] | None
    config: Mapping[str, Any] | None
    sources: str | bytes | Mapping[str, str | bytes] | None
    files: PathLike | Iterable[PathLike] | None
    revision: str | None
    language: str | None
    git: bool | PathLike | None
    protocol: ManifestLike | None
    environment: ManifestLike | None
    statistic: str | None


class RunFields(RunSetting, total=False):
    """The keywords of `record`: those of `tried`, and the outcome of the measurement."""

    samples: Iterable[float] | None
    value: float | None
    unit: str | None
    better: Better | None
    metric: str | None
    metrics: Mapping[str, float] | None
    status: Status
    artifacts: Mapping[str, bytes | PathLike] | None
    branch: str | None
    derived_from: str | Run | Sequence[str | Run] | None
    labels: Mapping[str, str] | None
    log: str | bytes | os.PathLike[str] | None
    observed_at: str | datetime | None


class ImportOptions(TypedDict, total=False):
    """The keywords of `add` that supply what a tool's result file does not say."""

    format: str | None
    task: str | None
    candidate: str | None
    revision: str | None
    branch: str | None
    git: bool | PathLike | None
    hardware: str | None
    observed_at: str | datetime | None
    tz: str | None
    labels: Mapping[str, str] | None
    definitions: str | os.PathLike[str] | None
    unit: str | None
    axes: Sequence[str] | None
    columns: Sequence[str] | None
    name_column: str | None
    protocol: str | None
    better: str | None
