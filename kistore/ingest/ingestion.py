"""One call of `add`: gather manifests into batches, and commit each."""

import functools
from contextlib import closing, suppress
from typing import NamedTuple

from .. import limits
from ..digests import as_problem
from ..errors import DamagedStoreError, InputError, KistoreError
from ..importers.items import Notice
from ..importers.sources import Reader, Source
from ..progress import OnProgress, Progress
from ..results import AddResult, Problem
from ..storage.folder import Folder
from ..storage.holdings import find_spec
from ..storage.indexer import Prepared
from ..storage.keys import Keyring
from ..storage.writer import append
from .advice import MOST_MANIFESTS, advice_on, some
from .placement import combine_labels, facts_in, place
from .read_ahead import parcels_of
from .tally import Outcome, Tally


class Options(NamedTuple):
    skip_invalid: bool
    dry_run: bool
    relabel: bool
    batch_size: int
    progress: OnProgress


class Ingestion:
    """Without a folder, it rehearses against an empty store."""

    def __init__(self, folder: Folder | None, keyring: Keyring, options: Options) -> None:
        if options.batch_size < 1:
            raise InputError("the batch size must be at least 1")
        self._folder, self._keyring, self._options = folder, keyring, options
        self._tally = Tally()
        self._batch: dict[bytes, Prepared] = {}
        self._batch_bytes = 0
        self._settled: dict[bytes, frozenset[str]] = {}
        self._problems: list[Problem] = []
        self._notices: list[str] = []

    def run(self, sources: tuple[Source, ...]) -> AddResult:
        try:
            self._read(sources)
        except (KistoreError, KeyboardInterrupt) as error:
            error.add_note(self._what_was_kept())
            raise
        tally = self._tally
        for names, what in (
            (tally.conflicts, "held under a different label, which stays without --relabel"),
            (tally.rivals, "given twice with different labels, of which the first counts"),
        ):
            if names:
                self._notices.append(f"manifests {what}: {some(names.values(), len(names))}")
        return AddResult(
            added=tally.added,
            known=tally.known,
            skipped=len(self._problems),
            relabelled=tally.relabelled,
            repaired=tally.repaired,
            dry_run=self._options.dry_run,
            problems=tuple(self._problems),
            notices=tuple(self._notices),
        )

    def _what_was_kept(self) -> str:
        kept = self._tally.added + self._tally.relabelled
        if self._options.dry_run or not kept:
            return "nothing was added"
        return f"{kept:,} manifests of earlier batches were kept; running again adds only the rest"

    def _read(self, sources: tuple[Source, ...]) -> None:
        options, total, done = self._options, Reader(sources).total_bytes(), 0

        def report() -> None:
            stored = 0 if options.dry_run else self._tally.added
            options.progress(Progress("adding", done, total, stored))

        with closing(parcels_of(sources, total, options.batch_size)) as parcels:
            for parcel in parcels:
                done = parcel.bytes_read
                for item in parcel.manifests:
                    self._offer(item)
                    if (
                        len(self._batch) >= options.batch_size
                        or self._batch_bytes > limits.BATCH_BYTES
                    ):
                        self._flush()
                if isinstance(parcel.remark, Notice):
                    self._notices.append(parcel.remark.text)
                elif parcel.remark and options.skip_invalid:
                    self._problems.append(as_problem(parcel.remark))
                elif parcel.remark:
                    raise parcel.remark
                report()
        self._advise()
        self._flush()
        report()

    def _offer(self, item: Prepared) -> None:
        earlier = self._batch.setdefault(item.digest, item)
        if earlier is item:
            self._batch_bytes += len(item.data) + len(item.label)
        elif earlier.label != item.label:
            label, disagree = combine_labels(earlier.label, item.label)
            self._batch[item.digest] = earlier.relabelled(label)
            if disagree:
                self._tally.take(Outcome(rivals=[earlier]))

    def _advise(self) -> None:
        """Only where the whole input is small, and so is still in the batch."""
        items = self._batch.values()
        if self._tally.added or self._tally.known or len(items) > MOST_MANIFESTS:
            return
        if self._folder is None:
            self._notices += advice_on(items, lambda _: None)
        else:
            # Damage is for the commit to repair, or to report.
            with suppress(DamagedStoreError), self._folder.read() as tables:
                self._notices += advice_on(items, functools.partial(find_spec, tables))

    def _flush(self) -> None:
        folder, tally = self._folder, self._tally
        if folder is None:
            tally.take(Outcome(added=list(self._batch)))
        elif self._batch:
            work = functools.partial(
                place,
                self._batch,
                folder,
                tally=tally,
                relabel=self._options.relabel,
                settled=self._settled,
            )
            if self._options.dry_run:
                with folder.read() as tables:
                    tally.take(work(tables))
            else:
                append(folder, self._keyring, work, tally.take)
        if self._options.relabel:
            # Few sets of facts occur, so each is kept once.
            shared: dict[frozenset[str], frozenset[str]] = {}
            for digest, item in self._batch.items():
                facts = facts_in(item.label).union(self._settled.get(digest, ()))
                self._settled[digest] = shared.setdefault(facts, facts)
        self._batch, self._batch_bytes = {}, 0
