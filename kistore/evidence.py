"""The methods of `Store` for proofs, seals, artifacts and trust."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .front import Front
from .late import IMPORTING
from .offline import PathLike, parse_keys
from .policy.trust import trusted_key
from .progress import OnProgress, ignore_progress
from .query import refs
from .query.snapshot import snapshot
from .results import (
    Artifact,
    CheckedOut,
    Key,
    Receipt,
    Sealed,
    Trust,
)

if TYPE_CHECKING:
    from .ingest.attachments import ArtifactSource
    from .query.extraction import Writable


class Evidence(Front):
    def prove(
        self,
        *refs: str,
        artifacts: bool = False,
        rank: bool = False,
        seal: str | None = None,
        progress: OnProgress | None = None,
    ) -> Receipt:
        """A receipt for these runs; with `artifacts`, also for those of theirs that are held.

        With `rank` it proves their ranks too, and seals if needed. `seal` names one to use.
        """
        with IMPORTING:
            from .query.receipts import make_receipt
            from .sealing.proving import prove_ranks

        if rank or seal is not None:
            folder, progress = self._folder, progress or ignore_progress
            return prove_ranks(
                folder, self._keyring, refs, progress, which=seal, artifacts=artifacts
            )
        with snapshot(self._folder) as view:
            return make_receipt(view, refs, self._folder.chunks if artifacts else None)

    def seal(self, *, force: bool = False, progress: OnProgress | None = None) -> Sealed:
        """Commit to the standings of all groups. Unless forced, only if they have changed."""
        with IMPORTING:
            from .sealing.making import seal

        return seal(self._folder, self._keyring, progress or ignore_progress, force=force)

    def artifact_add(
        self,
        *sources: "ArtifactSource",
        media_type: str | None = None,
        progress: OnProgress | None = None,
    ) -> list[Artifact]:
        """Store and log files, binary streams or bytes, in one commit and in constant memory."""
        with IMPORTING:
            from .ingest.attachments import add_artifacts

        progress = progress or ignore_progress
        return add_artifacts(self._folder, self._keyring, sources, media_type, progress)

    def artifact_get(
        self, ref: str, destination: "PathLike | Writable", *, progress: OnProgress | None = None
    ) -> Artifact:
        """Write an artifact to a path or a binary stream. No unchecked byte is written."""
        with IMPORTING:
            from .query.extraction import get_artifact
        return get_artifact(self._folder, ref, destination, progress or ignore_progress)

    def artifact_check(self, ref: str) -> Artifact:
        """Rehash an artifact's chunks, in parallel. Damage is raised."""
        with IMPORTING:
            from .query.extraction import check_artifact
        return check_artifact(self._folder, ref)

    def artifact_list(self, ref: str | None = None) -> Iterator[Artifact]:
        """The artifacts that a manifest leads to, held or not; or all that were logged."""
        with IMPORTING:
            from .query.artifacts import artifacts_of, list_artifacts
        if ref is None:
            return list_artifacts(self._folder)
        with snapshot(self._folder) as view:
            return iter(artifacts_of(view, refs.resolve_manifest(view, ref)))

    def checkout(self, ref: str, folder: PathLike) -> CheckedOut:
        """Write the sources of an implementation, or of a run's, below `folder`."""
        with IMPORTING:
            from .query.extraction import check_out
        return check_out(self._folder, ref, folder)

    def trust_list(self) -> Trust:
        with IMPORTING:
            from .ingest.trusting import list_trust
        return list_trust(self._folder)

    def trust_add(
        self, key: str | Key, *roles: str, name: str | None = None, operator: str | None = None
    ) -> Trust:
        """Give a verifier key some of the roles log, runner and maintainer, beside those it has."""
        (parsed,) = parse_keys(key)
        with IMPORTING:
            from .ingest.trusting import add_trust
        return add_trust(self._folder, trusted_key(parsed, roles, name, operator))

    def trust_remove(self, key: str | Key, *roles: str) -> Trust:
        """Take roles from a key, which may be given by its name. By default, all of them."""
        with IMPORTING:
            from .ingest.trusting import remove_trust
        return remove_trust(self._folder, str(key).strip(), roles)

    def trust_tolerance(self, percent: float) -> Trust:
        """Set how much worse than the claim a rerun may be."""
        with IMPORTING:
            from .ingest.trusting import set_tolerance
        return set_tolerance(self._folder, f"{percent:f}".rstrip("0").rstrip(".") + "%")
