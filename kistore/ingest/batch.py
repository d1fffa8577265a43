"""Commits batches of manifests, statements and artifacts for `add`, `record` and `put`."""

from ..phrases import first_few
from ..query.snapshot import Snapshot
from ..results import AddResult, Problem, as_problem
from ..storage.accepting import IndexedManifest
from ..storage.folder import Folder
from ..storage.keys import Keyring
from ..storage.logs import NO_LOG, own_log
from ..storage.tables import Tables
from ..storage.writer import Appender, append
from .artifacts import Attached, Attachments
from .labels import ManifestOutcome, Tally, add_manifests, combine_labels, fields_of
from .statements import StatementOutcome, StatementQueue


class BatchWriter:
    """Gathers a batch, commits it on `flush`, and counts what all of its batches did."""

    def __init__(
        self,
        folder: Folder,
        keyring: Keyring,
        *,
        dry_run: bool = False,
        skip_invalid: bool = False,
        relabel: bool = False,
        apply_corrections: bool = False,
        add_names: bool = False,
    ) -> None:
        self._folder, self._keyring = folder, keyring
        self._dry_run, self._relabel, self._add_names = dry_run, relabel, add_names
        # The batch that is being gathered.
        self.manifests: dict[bytes, IndexedManifest] = {}
        self.manifest_bytes = 0
        self.statements = StatementQueue(
            dry_run=dry_run, skip_invalid=skip_invalid, apply_corrections=apply_corrections
        )
        self.artifacts = Attachments(folder, skip_redacted=True)
        # What the batches so far have done.
        self.tally = Tally()
        self.problems: list[Problem] = []
        self.notices: list[str] = []
        # With `relabel`, the label fields that this call has given to each manifest.
        self._given_fields: dict[bytes, frozenset[str]] = {}
        self._had_log: bool | None = None

    def put(self, item: IndexedManifest) -> None:
        """Add a manifest to the batch. If it is there already, the two labels are combined."""
        earlier = self.manifests.setdefault(item.digest, item)
        if earlier is item:
            self.manifest_bytes += len(item.data) + len(item.label)
        elif earlier.label != item.label:
            label, disagree = combine_labels(earlier.label, item.label)
            self.manifests[item.digest] = earlier.relabelled(label)
            if disagree:
                self.tally.count(ManifestOutcome(input_conflicts=[earlier]))

    def flush(self, *, last: bool = False) -> None:
        """Commit the batch.

        A statement whose subject is unknown waits for a later batch. In the `last` one, it is
        refused.
        """
        if self.manifests or self.statements or self.artifacts:
            with self._folder.read() as tables:
                if self._had_log is None:
                    self._had_log = own_log(tables) is not NO_LOG
                if self._dry_run:
                    self._count(self._fill(tables, None, last=last))
            if not self._dry_run:
                append(
                    self._folder,
                    self._keyring,
                    lambda appender: self._fill(appender.tables, appender, last=last),
                    self._count,
                )
        if self._relabel:
            # Few distinct sets of fields occur, so manifests share them to save memory.
            shared: dict[frozenset[str], frozenset[str]] = {}
            for digest, item in self.manifests.items():
                fields = fields_of(item.label).union(self._given_fields.get(digest, ()))
                self._given_fields[digest] = shared.setdefault(fields, fields)
        self.manifests, self.manifest_bytes = {}, 0

    def result(self) -> AddResult:
        """Return the counts and notices of all batches so far."""
        tally, statements = self.tally, self.statements
        notices = list(self.notices)
        if self._had_log is False and not self._dry_run:
            notices += _new_log_notices(self._folder, self._keyring)
        for names, what in (
            (tally.store_conflicts, "held under a different label, which stays without --relabel"),
            (tally.input_conflicts, "given twice with different labels, of which the first counts"),
        ):
            if names:
                notices.append(f"manifests {what}: {first_few(names.values(), len(names))}")
        if unkept := self.artifacts.unkept_originals:
            notices.append(
                f"files that are not kept, since all their runs came from others: {len(unkept):,}"
            )
        return AddResult(
            added=tally.added,
            known=tally.known,
            skipped=len(self.problems),
            relabelled=tally.relabelled,
            repaired=tally.repaired + statements.repaired,
            statements=statements.added,
            artifacts=self.artifacts.added,
            dry_run=self._dry_run,
            problems=tuple(self.problems),
            notices=(*notices, *statements.notices(), *self.artifacts.notices),
        )

    def _fill(
        self, tables: Tables, appender: Appender | None, *, last: bool
    ) -> tuple[ManifestOutcome, StatementOutcome, Attached]:
        """Write the batch into a transaction. Without an appender, only say what that would do."""
        folder, tally, batch = self._folder, self.tally, self.manifests
        outcome = add_manifests(
            batch,
            folder,
            tables,
            appender,
            tally,
            relabel=self._relabel,
            add_names=self._add_names,
            given_fields=self._given_fields,
        )
        if appender is None:
            self.statements.note_dry_run(batch[d] for d in outcome.added if isinstance(d, bytes))
        self.artifacts.enclose_originals(tables, outcome.labels)
        attached = self.artifacts.attach(tables, appender)
        if not self.statements:
            return outcome, StatementOutcome(), attached
        just_added = set(outcome.added)

        def introduced(number: int) -> bool:
            return number in just_added or tally.has_introduced(number)

        view = Snapshot(folder, tables)
        return outcome, self.statements.admit(view, appender, introduced, last=last), attached

    def _count(self, result: tuple[ManifestOutcome, StatementOutcome, Attached]) -> None:
        outcome, statement_outcome, attached = result
        self.tally.count(outcome)
        self.statements.finish_batch(statement_outcome)
        self.artifacts.finish_batch(attached)
        self.problems += map(as_problem, statement_outcome.refused)


def _new_log_notices(folder: Folder, keyring: Keyring) -> list[str]:
    """Return a notice if the store, which had no log, has just started one with a new key."""
    with folder.read() as tables:
        log = own_log(tables)
    if log is NO_LOG or keyring.supplied():
        return []
    return [
        f"started a log of its own, with the new key {log.key}; "
        "to continue an existing log instead, put its key in KISTORE_KEY"
    ]
