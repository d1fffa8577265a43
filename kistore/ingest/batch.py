"""The one way in which `add`, `record` and `put` commit manifests, statements and artifacts."""

from ..phrases import first_few
from ..query.snapshot import Snapshot
from ..results import AddResult, Problem, as_problem
from ..storage.folder import Folder
from ..storage.indexer import IndexedManifest
from ..storage.keys import Keyring
from ..storage.logs import NO_LOG, own_log
from ..storage.tables import Tables
from ..storage.writer import Appender, append
from .artifacts import Attached, Attachments
from .labels import Outcome, Tally, combine_labels, facts_in, place
from .statements import Offers, Settlement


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
    ) -> None:
        self._folder, self._keyring = folder, keyring
        self._dry_run, self._relabel = dry_run, relabel
        # The batch that is being gathered.
        self.manifests: dict[bytes, IndexedManifest] = {}
        self.manifest_bytes = 0
        self.statements = Offers(
            dry_run=dry_run, skip_invalid=skip_invalid, apply_corrections=apply_corrections
        )
        self.artifacts = Attachments(folder, skip_redacted=True)
        # What the batches so far have done.
        self.tally = Tally()
        self.problems: list[Problem] = []
        self.notices: list[str] = []
        self._settled: dict[bytes, frozenset[str]] = {}
        self._had_log: bool | None = None

    def put(self, item: IndexedManifest) -> None:
        """Add a manifest to the batch. A second mention of it adds to the first one's label."""
        earlier = self.manifests.setdefault(item.digest, item)
        if earlier is item:
            self.manifest_bytes += len(item.data) + len(item.label)
        elif earlier.label != item.label:
            label, disagree = combine_labels(earlier.label, item.label)
            self.manifests[item.digest] = earlier.relabelled(label)
            if disagree:
                self.tally.take(Outcome(rivals=[earlier]))

    def flush(self, *, last: bool = False) -> None:
        """Commit the batch. Statements whose subjects are unknown wait, unless it is the `last`."""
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
            # Few sets of facts occur, so each is kept once.
            shared: dict[frozenset[str], frozenset[str]] = {}
            for digest, item in self.manifests.items():
                facts = facts_in(item.label).union(self._settled.get(digest, ()))
                self._settled[digest] = shared.setdefault(facts, facts)
        self.manifests, self.manifest_bytes = {}, 0

    def result(self) -> AddResult:
        tally, statements, notices = self.tally, self.statements, list(self.notices)
        if self._had_log is False and not self._dry_run:
            notices += _about_new_log(self._folder, self._keyring)
        for names, what in (
            (tally.conflicts, "held under a different label, which stays without --relabel"),
            (tally.rivals, "given twice with different labels, of which the first counts"),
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
    ) -> tuple[Outcome, Settlement, Attached]:
        """Put the batch into a transaction. Without an appender, only say what that would do."""
        folder, tally, batch = self._folder, self.tally, self.manifests
        outcome = place(
            batch, folder, tables, appender, tally, relabel=self._relabel, settled=self._settled
        )
        if appender is None:
            self.statements.rehearse(batch[d] for d in outcome.added if isinstance(d, bytes))
        self.artifacts.enclose_originals(tables, outcome.labels)
        attached = self.artifacts.attach(tables, appender)
        if not self.statements:
            return outcome, Settlement(), attached
        just_added = set(outcome.added)

        def introduced(number: int) -> bool:
            return number in just_added or tally.has_introduced(number)

        view = Snapshot(folder, tables)
        return outcome, self.statements.settle(view, appender, introduced, last=last), attached

    def _count(self, result: tuple[Outcome, Settlement, Attached]) -> None:
        outcome, settlement, attached = result
        self.tally.take(outcome)
        self.statements.take(settlement)
        self.artifacts.take(attached)
        self.problems += map(as_problem, settlement.refused)


def _about_new_log(folder: Folder, keyring: Keyring) -> list[str]:
    with folder.read() as tables:
        log = own_log(tables)
    if log is NO_LOG or keyring.supplied():
        return []
    return [f"started a log of its own, with the new key {log.key}; KISTORE_KEY continues one"]
