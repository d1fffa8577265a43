"""The methods of `Store` that a harness calls: `record`, `tried`, and users' own kinds."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self, TypeVar, Unpack

import msgspec

from .canonical import format_digest
from .errors import InputError
from .front import Front
from .late import IMPORTING
from .query import refs
from .query.snapshot import snapshot
from .results import Recorded, Run
from .storage.folder import Folder
from .storage.keys import Keyring

if TYPE_CHECKING:
    from .ingest.drafting import Draft, Fields, Setting, Subject

S = TypeVar("S", bound=msgspec.Struct)


class Batch:
    """Runs that share one commit, at the end of the `with` block. An exception drops them all."""

    def __init__(self, folder: Folder, keyring: Keyring) -> None:
        self._folder, self._keyring = folder, keyring
        self._drafts: list[Draft] | None = None
        # The process whose `with` block will commit them.
        self._owner = os.getpid()
        self.runs: list[Recorded] = []

    def __enter__(self) -> Self:
        if self._drafts is not None and self._owner == os.getpid():
            raise InputError("this batch is open already", hint="call `store.batch()` for another")
        self._drafts, self._owner = [], os.getpid()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with IMPORTING:
            from .ingest.records import commit

        drafts, self._drafts = self._drafts, None
        if drafts and failure is None:
            self.runs = commit(self._folder, self._keyring, list(drafts))

    def record(self, task: "Subject", candidate: "Subject", **fields: "Unpack[Fields]") -> str:
        """As `Store.record`, but gives only the run's digest. Afterwards `runs` has the rest."""
        with IMPORTING:
            from .ingest.drafting import draft_run

        if self._owner != os.getpid():
            raise InputError(
                "this batch belongs to another process, which would never see the run",
                hint="in a worker, call `store.record`, or open a batch of the worker's own",
            )
        if (drafts := self._drafts) is not None:
            drafts.append(draft := draft_run(task, candidate, fields))
            # Another thread may have ended the block meanwhile.
            if self._drafts is drafts:
                return format_digest(draft.manifests[-1].manifest.digest)
        raise InputError("a batch records only inside its `with` block")


class Recording(Front):
    def record(self, task: "Subject", candidate: "Subject", **fields: "Unpack[Fields]") -> Recorded:
        """Store one run, durably, with its sources, samples, log and environment.

            store.record("softmax", "tiled", parameters={"rows": 4096}, samples=times, unit="ms")

        Give `samples` or a `value`, with a `unit`; or else a `status` such as "compile_error".
        Also: `sources`, `files`, `revision`, `language`, `git`, `labels`, `log`, `metric`,
        `statistic`, `protocol`, `environment` and `observed_at`.
        """
        with self.batch() as batch:
            batch.record(task, candidate, **fields)
        return batch.runs[0]

    def batch(self) -> Batch:
        return Batch(self._folder, self._keyring)

    def tried(
        self, task: "Subject", candidate: "Subject", **setting: "Unpack[Setting]"
    ) -> list[Run]:
        """The runs that `record` with these arguments would repeat, failed ones too.

        Where sources are given, they decide, and the candidate's name and commit do not.
        """
        with IMPORTING:
            from .ingest.records import tried
        return tried(self._folder, task, candidate, setting)

    def put(
        self,
        value: msgspec.Struct,
        *,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> str:
        """Store and log an instance of a registered kind. Returns its digest."""
        with IMPORTING:
            from .ingest.records import commit_manifest
            from .kinds import manifest_of
        manifest = manifest_of(value, name, labels)
        return commit_manifest(self._folder, self._keyring, manifest, name)

    def get(self, ref: str, struct: type[S]) -> S:
        """A manifest of a registered kind, as an instance of its Struct."""
        with IMPORTING:
            from .kinds import instance_of
        with snapshot(self._folder) as view:
            return instance_of(refs.resolve_manifest(view, ref).manifest.data, struct)
