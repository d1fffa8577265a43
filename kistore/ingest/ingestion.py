"""One call of `add`: gather manifests into batches, merge their labels, and commit each batch."""

from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

import msgspec

from .. import limits
from ..canonical import canonicalize
from ..digests import as_problem
from ..errors import InputError, KistoreError
from ..importers.items import Notice
from ..importers.sources import Reader, Source
from ..manifests.labels import check_label_size, fill_in
from ..progress import OnProgress, Progress
from ..results import AddResult, Problem
from ..storage.folder import Folder
from ..storage.holdings import holdings_of
from ..storage.indexer import Prepared
from ..storage.keys import Keyring
from ..storage.logs import own_log
from ..storage.objects import read_object, repair_object
from ..storage.tables import Tables
from ..storage.writer import Appender, append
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
        self._problems: list[Problem] = []
        self._notices: list[str] = []
        self._rivals: set[bytes] = set()

    def run(self, sources: tuple[Source, ...]) -> AddResult:
        try:
            self._read(sources)
        except (KistoreError, KeyboardInterrupt) as error:
            error.add_note(self._what_was_kept())
            raise
        tally = self._tally
        if tally.conflicts:
            self._notices.append(
                f"manifests held under a different label, which stays: {tally.conflicts:,} "
                "(`add --relabel` replaces it)"
            )
        if self._rivals:
            winner = "last" if self._options.relabel else "first"
            self._notices.append(
                f"manifests given twice with different labels, of which the {winner} counts: "
                f"{len(self._rivals):,}"
            )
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
        self._flush()
        report()

    def _offer(self, item: Prepared) -> None:
        earlier = self._batch.setdefault(item.digest, item)
        if earlier is item:
            self._batch_bytes += len(item.data) + len(item.label)
        elif earlier.label != item.label:
            label, disagree = self._combine(earlier.label, item.label)
            self._batch[item.digest] = earlier.relabelled(label)
            if disagree:
                self._rivals.add(item.digest)

    def _combine(self, held: bytes, offered: bytes) -> tuple[bytes, bool]:
        """The label that results, and whether the two disagreed."""
        old, new = msgspec.json.decode(held), msgspec.json.decode(offered)
        merged, disagree = fill_in(old, new)
        if self._options.relabel:
            merged = old | new
        label = canonicalize(merged)
        check_label_size(label)
        return label, disagree

    def _flush(self) -> None:
        if not self._batch:
            return
        if self._folder is None:
            self._tally.take(Outcome(added=list(self._batch)))
        elif self._options.dry_run:
            with self._folder.read() as tables:
                self._tally.take(self._place(self._folder, tables, None))
        else:
            folder = self._folder
            append(
                folder,
                self._keyring,
                lambda to: self._place(folder, to.tables, to),
                self._tally.take,
            )
        self._batch, self._batch_bytes = {}, 0

    def _place(self, folder: Folder, tables: Tables, appender: Appender | None) -> Outcome:
        """Decide what the batch adds to our own log and, given an appender, add it."""
        outcome = Outcome()
        # The entry that each manifest needs, if it needs one.
        entries = dict(self._batch)
        own = (appender.log if appender else own_log(tables)).ident
        held = tables.digests.get_all(self._batch)
        order = [own, *folder.log_order(tables)] if held else []
        vouched = set()
        for digest, packed in held.items():
            item, number = entries[digest], int.from_bytes(packed)
            if appender:
                outcome.repaired += repair_object(tables, digest, item.data)
                outcome.repaired += repair_object(tables, item.label_digest, item.label)
            if not (holdings := holdings_of(tables, number, order)):
                continue
            held_label = read_object(tables, holdings[0].label)[1]
            if item.label != held_label:
                label, disagree = self._combine(held_label, item.label)
                item = entries[digest] = item.relabelled(label)
                if disagree and not self._options.relabel:
                    outcome.conflicts.append(number)
            # A manifest that only a followed log holds is logged again: to add is to vouch.
            if holdings[0].log == own:
                vouched.add(digest)
                outcome.known.append(number)
                if item.label == held_label:
                    del entries[digest]
                else:
                    outcome.relabelled.append(number)
        handles: Iterable[int | bytes] = (
            appender.append_manifests(list(entries.values())) if appender else entries
        )
        outcome.added = [
            new for new, digest in zip(handles, entries, strict=True) if digest not in vouched
        ]
        return outcome
