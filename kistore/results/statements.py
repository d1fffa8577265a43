"""Statements, artifacts and trust."""

from typing import Any

from .base import Result, Subject, to_json


class Statement(Result, frozen=True, kw_only=True):
    """Something that `author` signed. `effect` says in words what came of it, and why.

    `roles` are the author's in the trust policy. `run` is the rerun, or the run that supersedes.
    """

    digest: str
    type: str
    subject: str
    author: str
    author_name: str
    roles: tuple[str, ...]
    at: str
    attestation: str | None
    reason: str | None
    note: str | None
    link: str | None
    value: float | None
    unit: str | None
    environment: str | None
    run: str | None
    upstream_at: str | None
    cancelled_by: str | None
    effective: bool
    effect: str


class Issued(Result, frozen=True, kw_only=True):
    """What a signing call did. `subjects`, `statements` and `envelopes` run in step.

    A dry run has subjects only. `unchanged` are the subjects of which the key has said this before.
    """

    subjects: tuple[Subject, ...]
    statements: tuple[Statement, ...]
    envelopes: tuple[dict[str, Any], ...]
    unchanged: tuple[Subject, ...]
    logged: bool
    dry_run: bool
    notices: tuple[str, ...]

    def __bytes__(self) -> bytes:
        """The content of a file for `add`: one envelope per line."""
        return b"".join(to_json(envelope) + b"\n" for envelope in self.envelopes)


class Artifact(Result, frozen=True, kw_only=True):
    """`state` is held, absent or redacted. `role` and `name` are the manifest's words for it."""

    digest: str
    state: str
    size: int | None
    media_type: str | None
    role: str | None = None
    name: str | None = None
    redaction: Statement | None = None


class CheckedOut(Result, frozen=True, kw_only=True):
    implementation: str
    folder: str
    files: tuple[Artifact, ...]
    notices: tuple[str, ...]


class TrustedKey(Result, frozen=True, kw_only=True):
    key: str
    name: str
    roles: tuple[str, ...]
    operator: str | None


class Trust(Result, frozen=True, kw_only=True):
    """The trust policy. `tolerance` is in percent."""

    keys: tuple[TrustedKey, ...]
    tolerance: float
    notices: tuple[str, ...]
