"""One call of `add`: gather manifests into batches, and commit each."""

import functools
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NamedTuple

from .. import limits
from ..arguments import ImportOptions, Source
from ..canonical import format_digest
from ..errors import DamagedStoreError, InputError, KistoreError
from ..importers.items import Correction, Enclosed, Notice, Offer
from ..importers.reader import Reader
from ..late import lazy_module
from ..manifests.kinds import RUN_KINDS, links
from ..manifests.labels import parse_label
from ..manifests.manifest import load_object
from ..phrases import first_few
from ..policy.groups import FindSpec, doubts_about
from ..policy.trust import LOG
from ..progress import OnProgress, Progress
from ..query.snapshot import Snapshot
from ..results import AddResult, Problem, as_problem
from ..storage.folder import Folder
from ..storage.indexer import IndexedManifest
from ..storage.keys import Keyring
from ..storage.logs import NO_LOG, own_log
from ..storage.manifests import find_spec
from ..storage.tables import Tables
from ..storage.writer import Appender, append
from .artifacts import Attached, Attachments
from .labels import Outcome, Tally, combine_labels, facts_in, place
from .parcels import Remark, SignedBy, parcels_of
from .redaction import erase_redacted
from .statements import Offers, Settlement

if TYPE_CHECKING:
    from ..importers.tools import formats
else:
    formats = lazy_module("kistore.importers.tools.formats")


# Larger inputs come from programs, and may well be partial on purpose.
MOST_MANIFESTS = 100

_SHARED_BY_RUNS = ("BenchmarkProtocol", "ExecutionEnvironment", "WorkloadCase", "WorkloadSuite")


class AddOptions(NamedTuple):
    skip_invalid: bool
    dry_run: bool
    relabel: bool
    apply_corrections: bool
    batch_size: int
    progress: OnProgress
    given: ImportOptions


class Ingestion:
    def __init__(self, folder: Folder, keyring: Keyring, options: AddOptions) -> None:
        if options.batch_size < 1:
            raise InputError("the batch size must be at least 1")
        if options.given:
            formats.check_given(options.given)
        self._folder, self._keyring, self._options = folder, keyring, options
        self._tally = Tally()
        self._offers = Offers(
            dry_run=options.dry_run,
            skip_invalid=options.skip_invalid,
            apply_corrections=options.apply_corrections,
        )
        self._attachments = Attachments(folder, skip_redacted=True)
        self._batch: dict[bytes, IndexedManifest] = {}
        self._batch_bytes = 0
        self._settled: dict[bytes, frozenset[str]] = {}
        self._problems: list[Problem] = []
        self._notices: list[str] = []

    def run(self, sources: tuple[Source, ...]) -> AddResult:
        tally, offers = self._tally, self._offers
        with self._folder.read() as tables:
            had_log = own_log(tables) is not NO_LOG
        try:
            self._read(sources)
        except (KistoreError, KeyboardInterrupt) as error:
            error.add_note(self._what_was_kept())
            raise
        finally:
            if offers.has_redactions and not self._options.dry_run:
                self._notices += erase_redacted(self._folder)
        if not (had_log or self._options.dry_run):
            self._notices += _about_new_log(self._folder, self._keyring)
        for names, what in (
            (tally.conflicts, "held under a different label, which stays without --relabel"),
            (tally.rivals, "given twice with different labels, of which the first counts"),
        ):
            if names:
                self._notices.append(f"manifests {what}: {first_few(names.values(), len(names))}")
        if unkept := self._attachments.unkept_originals:
            self._notices.append(
                f"files that are not kept, since all their runs came from others: {len(unkept):,}"
            )
        return AddResult(
            added=tally.added,
            known=tally.known,
            skipped=len(self._problems),
            relabelled=tally.relabelled,
            repaired=tally.repaired + offers.repaired,
            statements=offers.added,
            artifacts=self._attachments.added,
            dry_run=self._options.dry_run,
            problems=tuple(self._problems),
            notices=(*self._notices, *offers.notices(), *self._attachments.notices),
        )

    def _what_was_kept(self) -> str:
        counts = (
            (self._tally.added + self._tally.relabelled, "manifests"),
            (self._offers.added, "statements"),
        )
        kept = " and ".join(f"{count:,} {what}" for count, what in counts if count)
        if self._options.dry_run or not kept:
            return "nothing was added"
        return (
            f"{kept} of earlier batches were kept; running again adds only the rest "
            "(an export's corrections of those then need --apply-corrections)"
        )

    def _read(self, sources: tuple[Source, ...]) -> None:
        options, total, done = self._options, Reader(sources).total_bytes(), 0

        def report() -> None:
            stored = 0 if options.dry_run else self._tally.added
            options.progress(Progress("adding", done, total, stored))

        with closing(parcels_of(sources, options.given, total, options.batch_size)) as parcels:
            for parcel in parcels:
                done = parcel.bytes_read
                for item in parcel.manifests:
                    self._offer(item)
                    if (
                        len(self._batch) >= options.batch_size
                        or self._batch_bytes > limits.BATCH_BYTES
                    ):
                        self._flush()
                if parcel.remark is not None:
                    self._take(parcel.remark)
                report()
        self._advise()
        self._flush(last=True)
        report()

    def _take(self, remark: Remark) -> None:
        if isinstance(remark, Notice):
            self._notices.append(remark.text)
        elif isinstance(remark, Offer | Correction):
            self._offers.offer(remark)
            if self._offers.fresh >= max(self._options.batch_size, limits.BATCH_MANIFESTS):
                self._flush()
        elif isinstance(remark, Enclosed):
            if remark.is_original:
                self._attachments.offer_original(remark.data)
            else:
                self._attachments.enclose(remark.data)
            if self._attachments.enclosed_bytes > limits.BATCH_BYTES:
                self._flush()
        elif isinstance(remark, SignedBy):
            trusted = self._folder.trust_policy().gives(remark.key, LOG)
            whose = "a log in" if trusted else "which is not a log in"
            text = f"the receipt is intact, and signed by {remark.key}, {whose} the trust policy"
            self._notices.append(f"{remark.file}: {text}" if remark.file else text)
        elif self._options.skip_invalid:
            self._problems.append(as_problem(remark))
        else:
            raise remark

    def _offer(self, item: IndexedManifest) -> None:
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
        if not (self._tally.added or self._tally.known or len(items) > MOST_MANIFESTS):
            # Damage is for the commit to repair, or to report.
            with suppress(DamagedStoreError), self._folder.read() as tables:
                self._notices += advice_on(items, functools.partial(find_spec, tables))

    def _flush(self, *, last: bool = False) -> None:
        if self._batch or self._offers or self._attachments:
            work = functools.partial(self._commit, last=last)
            if self._options.dry_run:
                with self._folder.read() as tables:
                    self._count(work(tables))
            else:
                append(self._folder, self._keyring, work, self._count)
        if self._options.relabel:
            # Few sets of facts occur, so each is kept once.
            shared: dict[frozenset[str], frozenset[str]] = {}
            for digest, item in self._batch.items():
                facts = facts_in(item.label).union(self._settled.get(digest, ()))
                self._settled[digest] = shared.setdefault(facts, facts)
        self._batch, self._batch_bytes = {}, 0

    def _commit(
        self, target: Appender | Tables, *, last: bool
    ) -> tuple[Outcome, Settlement, Attached]:
        """Given tables, only say what an appender would be given."""
        folder, tally = self._folder, self._tally
        appender, tables = (
            (target, target.tables) if isinstance(target, Appender) else (None, target)
        )
        outcome = place(
            self._batch,
            folder,
            tables,
            appender,
            tally,
            relabel=self._options.relabel,
            settled=self._settled,
        )
        if appender is None:
            self._offers.rehearse(self._batch[d] for d in outcome.added if isinstance(d, bytes))
        self._attachments.enclose_originals(tables, outcome.labels)
        attached = self._attachments.attach(tables, appender)
        if not self._offers:
            return outcome, Settlement(), attached
        just_added = set(outcome.added)

        def introduced(number: int) -> bool:
            return number in just_added or tally.has_introduced(number)

        view = Snapshot(folder, tables)
        return outcome, self._offers.settle(view, appender, introduced, last=last), attached

    def _count(self, result: tuple[Outcome, Settlement, Attached]) -> None:
        self._tally.take(result[0])
        self._offers.take(result[1])
        self._attachments.take(result[2])
        self._problems += map(as_problem, result[1].refused)


def _about_new_log(folder: Folder, keyring: Keyring) -> list[str]:
    with folder.read() as tables:
        log = own_log(tables)
    if log is NO_LOG or keyring.supplied():
        return []
    return [f"started a log of its own, with the new key {log.key}; KISTORE_KEY continues one"]


def advice_on(items: Collection[IndexedManifest], find_held: FindSpec) -> Iterator[str]:
    specs = {format_digest(item.digest): load_object(item.digest, item.data).spec for item in items}
    names = {format_digest(item.digest): parse_label(item.label).metadata.name for item in items}
    runs = {digest: spec for digest, spec in specs.items() if isinstance(spec, RUN_KINDS)}
    named, incomplete = set(), []
    for digest, run in runs.items():
        yield from (f"{names[digest]}: {doubt}" for doubt in doubts_about(run))
        for link in links(run):
            named.add(link.digest)
            if not isinstance(specs.get(link.digest) or find_held(link.digest), link.kinds):
                incomplete.append(names[digest])
    if incomplete:
        yield f"runs that name manifests which are not held (`show` lists them): {first_few(incomplete)}"
    for digest, spec in specs.items():
        if runs and digest not in named and (kind := type(spec).__name__) in _SHARED_BY_RUNS:
            yield f"no run of this input names the {kind} {names[digest]}, whose digest is {digest}"
