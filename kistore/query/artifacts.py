"""Whether an artifact is held, absent or redacted, and which artifacts a manifest names."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..canonical import format_digest, parse_digest
from ..errors import RefError
from ..manifests.artifacts import Descriptor, Mention, mentions
from ..policy.corrections import redactions_of
from ..policy.explanations import StatementExplainer
from ..policy.statements import Redaction, Statement
from ..results import Artifact
from ..storage.artifacts import descriptors_of, is_checked, logged_artifacts
from ..storage.folder import Folder
from ..storage.statements import subjects_of
from .snapshot import Snapshot, StoredManifest, snapshot, with_references

HELD, ABSENT, REDACTED = "held", "absent", "redacted"

_PAGE = 1000


class Status(NamedTuple):
    """An artifact's descriptors: those that no redaction has ended, and the others.

    `held` is the live one whose chunks are here. A descriptor alone is only a claim.
    """

    live: list[Descriptor]
    ended: list[Descriptor]
    held: Descriptor | None
    redaction: Statement | None


def status_of(view: Snapshot, artifact: bytes) -> Status:
    live, ended, redaction = [], [], None
    for descriptor, logs in descriptors_of(view.tables, artifact):
        if said := redactions_of(view, artifact, view.keys_of(logs)):
            ended.append(descriptor)
            redaction = said[0]
        else:
            live.append(descriptor)
    held = next((each for each in live if is_checked(view.tables, each)), None)
    return Status(live, ended, held, None if held else redaction)


def redacted_artifacts(view: Snapshot) -> Iterator[tuple[bytes, Status]]:
    for artifact in subjects_of(view.tables, Redaction):
        if (status := status_of(view, artifact)).redaction:
            yield artifact, status


def artifact_row(view: Snapshot, artifact: bytes, mention: Mention | None = None) -> Artifact:
    status = status_of(view, artifact)
    claimed = status.held or next(iter(status.live + status.ended), None)
    return Artifact(
        digest=format_digest(artifact),
        state=HELD if status.held else REDACTED if status.redaction else ABSENT,
        size=claimed.size if claimed else None,
        media_type=claimed.media_type if claimed else None,
        role=mention.role if mention else None,
        name=mention.name if mention else None,
        redaction=StatementExplainer(view).account(status.redaction) if status.redaction else None,
    )


def artifacts_of(view: Snapshot, held: StoredManifest) -> list[Artifact]:
    """Those that a manifest names, itself or through its references, and its original file."""
    named = (m for each in with_references(view, held) for m in mentions(each.manifest.spec))
    # An implementation's entry file is in its source tree too, and a user's link may be a manifest.
    distinct = {(each.digest, each.name or each.role): each for each in named}.values()
    found = [each for each in distinct if not view.find(each.digest)]
    if re.fullmatch("sha256:[0-9a-f]{64}", original := held.label.original or ""):
        found.append(Mention("original", original, None))
    return [artifact_row(view, parse_digest(each.digest), each) for each in found]


def list_artifacts(folder: Folder) -> Iterator[Artifact]:
    start = b""
    while True:
        with snapshot(folder) as view:
            digests = list(itertools.islice(logged_artifacts(view.tables, start), _PAGE))
            page = [artifact_row(view, each) for each in digests]
        yield from page
        if len(page) < _PAGE:
            return
        start = digests[-1] + b"\xff"


def held_descriptor(view: Snapshot, artifact: bytes) -> Descriptor:
    status, name = status_of(view, artifact), f"the artifact {format_digest(artifact)}"
    if status.held:
        return status.held
    if status.redaction:
        raise RefError(f"{name} was {describe_redaction(view, status.redaction)}")
    raise RefError(
        f"{name} is not held here", hint="`kistore artifact fetch` or `artifact add` brings it"
    )


def describe_redaction(view: Snapshot, redaction: Statement) -> str:
    said = StatementExplainer(view).account(redaction)
    why = f" ({said.reason})" if said.reason else ""
    return f"redacted by {said.author_name} on {said.at[:10]}{why}"
