"""Tells whether an artifact is held, absent or redacted, and which artifacts a manifest names."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ..canonical import format_digest, parse_digest
from ..errors import RefError
from ..manifests.artifacts import Descriptor, Mention, mentions
from ..manifests.lineage import ARTIFACT_LABEL, is_digest, label_inputs
from ..policy.corrections import redactions_of
from ..policy.explanations import StatementExplainer
from ..policy.statements import Redaction, Statement
from ..results import Artifact
from ..storage.artifacts import descriptors_of, is_checked, logged_artifacts
from ..storage.folder import Folder
from ..storage.statements import subjects_of
from .context import with_references
from .snapshot import Snapshot, StoredManifest, snapshot

HELD, ABSENT, REDACTED = "held", "absent", "redacted"

_PAGE = 1000


class Status(NamedTuple):
    """What a store knows of one artifact.

    `redacted` are its descriptors that a redaction applies to, and `live` are the others. A
    descriptor alone is only a claim; `held` is the live one whose chunks are here and verified.
    `redaction` is set only if the artifact is not held.
    """

    live: list[Descriptor]
    redacted: list[Descriptor]
    held: Descriptor | None
    redaction: Statement | None


def status_of(view: Snapshot, artifact: bytes) -> Status:
    """Return an artifact's descriptors, sorted by whether they are redacted and held."""
    live, redacted = [], []
    redaction = None
    for descriptor, logs in descriptors_of(view.tables, artifact):
        if redactions := redactions_of(view, artifact, view.counted_keys(logs.items())):
            redacted.append(descriptor)
            redaction = redactions[0]
        else:
            live.append(descriptor)
    held = next((each for each in live if is_checked(view.tables, each)), None)
    return Status(live, redacted, held, None if held else redaction)


def redacted_artifacts(view: Snapshot) -> Iterator[tuple[bytes, Status]]:
    """Yield the sha256 and status of each artifact that is redacted and not held."""
    for artifact in subjects_of(view.tables, Redaction):
        if (status := status_of(view, artifact)).redaction:
            yield artifact, status


def artifact_row(view: Snapshot, artifact: bytes, mention: Mention | None = None) -> Artifact:
    """Return the public result for an artifact. `mention` supplies its role and name."""
    status = status_of(view, artifact)
    claimed = status.held or next(iter(status.live + status.redacted), None)
    return Artifact(
        digest=format_digest(artifact),
        state=HELD if status.held else REDACTED if status.redaction else ABSENT,
        size=claimed.size if claimed else None,
        media_type=claimed.media_type if claimed else None,
        role=mention.role if mention else None,
        name=mention.name if mention else None,
        redaction=StatementExplainer(view).explain(status.redaction) if status.redaction else None,
    )


def artifacts_of(view: Snapshot, held: StoredManifest) -> list[Artifact]:
    """Return the artifacts that a manifest names, directly or through its references.

    The original file that it was imported from is included.
    """
    named = (m for each in with_references(view, held) for m in mentions(each.manifest.spec))
    # An implementation's entry file is in its source tree too, so duplicates are dropped. So are
    # manifests, since a link in a user's own kind may name either a manifest or an artifact.
    distinct = {(each.digest, each.name or each.role): each for each in named}.values()
    found = [each for each in distinct if not view.find(each.digest)]
    for each in label_inputs(held.label):
        if each.role.startswith(ARTIFACT_LABEL):
            found.append(Mention("attachment", each.digest, each.role.removeprefix(ARTIFACT_LABEL)))
    original = held.label.original or ""
    if is_digest(original):
        found.append(Mention("original", original, None))
    return [artifact_row(view, parse_digest(each.digest), each) for each in found]


def list_artifacts(folder: Folder) -> Iterator[Artifact]:
    """Yield every logged artifact, reading a page per snapshot."""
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
    """Return the descriptor of a held artifact, or raise if it is absent or redacted."""
    status = status_of(view, artifact)
    name = f"the artifact {format_digest(artifact)}"
    if status.held:
        return status.held
    if status.redaction:
        raise RefError(f"{name} was {describe_redaction(view, status.redaction)}")
    raise RefError(
        f"{name} is not held here", hint="`kistore artifact fetch` or `artifact add` brings it"
    )


def describe_redaction(view: Snapshot, redaction: Statement) -> str:
    """Return a phrase that says who redacted an artifact, when and why."""
    explained = StatementExplainer(view).explain(redaction)
    why = f" ({explained.reason})" if explained.reason else ""
    return f"redacted by {explained.author_name} on {explained.at[:10]}{why}"
