"""All that is known of one manifest."""

from typing import Any

from .base import Result, Subject
from .runs import (
    Details,
    Group,
    Measurement,
    Record,
    Run,
)
from .statements import Artifact, Statement


class Reference(Result, frozen=True, kw_only=True):
    role: str
    digest: str
    held: bool
    name: str | None


class Logged(Result, frozen=True, kw_only=True):
    """A log's latest entry for a manifest."""

    origin: str
    index: int
    at: str
    label: str


class ManifestDossier(Details, frozen=True, kw_only=True):
    """All that is known of a manifest that is no run, with the results that lead to it.

    `implementations` and `records` are a project's. If `truncated`, there are more groups or runs.
    """

    groups: tuple[Group, ...]
    runs: tuple[Run, ...]
    implementations: tuple[Subject, ...]
    records: tuple[Record, ...]
    truncated: bool
    artifacts: tuple[Artifact, ...]
    references: tuple[Reference, ...]
    logs: tuple[Logged, ...]
    warnings: tuple[str, ...]
    label: dict[str, Any]
    manifest: dict[str, Any]


class RunDossier(Run, frozen=True, kw_only=True):
    """All that is known of a run. `ranked` counts the eligible runs of its group.

    `gap` is how far its value is behind the best, as a share of that. `sections` has how it was
    measured, as names and values under headings.
    """

    ranked: int
    leader: str | None
    gap: float | None
    stale: bool
    source_metrics: str | None
    workload_summary: str | None
    correctness: str | None
    measurements: tuple[Measurement, ...]
    samples: int | None
    sections: dict[str, dict[str, str]]
    deployable: bool | None
    deployment_obstacles: tuple[str, ...] | None
    profile: str | None
    project: str | None
    revision: str | None
    protocol: str | None
    source: str | None
    attribution: str | None
    license: str | None
    external_id: str | None
    upstream_id: str | None
    published_at: str | None
    evidence_basis: str
    evidence_next: str | None
    statements: tuple[Statement, ...]
    artifacts: tuple[Artifact, ...]
    references: tuple[Reference, ...]
    logs: tuple[Logged, ...]
    warnings: tuple[str, ...]
    label: dict[str, Any]
    manifest: dict[str, Any]


class Citation(Result, frozen=True, kw_only=True):
    digest: str
    permalink: str | None
    seal: str | None
    rank: int | None
    accessed: str
    text: str
    bibtex: str

    def __str__(self) -> str:
        return self.text
