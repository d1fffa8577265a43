"""`add`: gathers what the sources hold into batches, and commits each batch."""

import functools
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from .. import limits
from ..arguments import ImportOptions, Source
from ..canonical import format_digest
from ..errors import DamagedStoreError, ForkError, InputError, KistoreError
from ..importers import formats
from ..importers.git import Repository
from ..importers.items import Correction, EnclosedArtifact, ImportedFile, Notice, VerifiedStatement
from ..importers.reader import Reader
from ..manifests.kinds import RUN_KINDS, links
from ..manifests.labels import parse_label
from ..manifests.manifest import load_object
from ..phrases import first_few
from ..policy.groups import FindSpec, contradictions_in
from ..policy.trust import LOG
from ..progress import OnProgress, Progress
from ..query.forks import compare_with_store, fork_error
from ..query.snapshot import snapshot
from ..results import AddResult, as_problem
from ..storage.accepting import IndexedManifest
from ..storage.folder import Folder
from ..storage.keys import Keyring
from ..storage.manifests import find_spec
from .batch import BatchWriter
from .file_advice import FileAdviser
from .parcels import Extra, SignedBy, parcels_of
from .redaction import erase_redacted

# Larger inputs get no advice: they come from programs, and may well be partial on purpose.
_MOST_MANIFESTS_FOR_ADVICE = 100

_SHARED_BY_RUNS = ("BenchmarkProtocol", "ExecutionEnvironment", "WorkloadCase", "WorkloadSuite")


class AddOptions(NamedTuple):
    """The keyword arguments of `Store.add`."""

    skip_invalid: bool
    dry_run: bool
    relabel: bool
    apply_corrections: bool
    batch_size: int
    progress: OnProgress
    given: ImportOptions


class Ingestion:
    """One call of `add`."""

    def __init__(self, folder: Folder, keyring: Keyring, options: AddOptions) -> None:
        if options.batch_size < 1:
            raise InputError("the batch size must be at least 1")
        if options.given:
            formats.check_import_options(options.given)
        if git := options.given.get("git"):
            # git is asked once for all files, and before any of them is read.
            repository = Repository.at(git)
            _ = repository.checkout
            options = options._replace(given={**options.given, "git": repository})
        self._folder, self._options = folder, options
        self._adviser = FileAdviser(folder)
        self._writer = BatchWriter(
            folder,
            keyring,
            dry_run=options.dry_run,
            skip_invalid=options.skip_invalid,
            relabel=options.relabel,
            apply_corrections=options.apply_corrections,
        )

    def run(self, sources: tuple[Source, ...]) -> AddResult:
        """Add the sources. An error gets a note that says what earlier batches have kept."""
        writer = self._writer
        try:
            self._add_sources(sources)
        except (KistoreError, KeyboardInterrupt) as error:
            error.add_note(self._what_was_kept())
            raise
        finally:
            if writer.statements.has_redactions and not self._options.dry_run:
                writer.notices += erase_redacted(self._folder)
        return writer.result()

    def _what_was_kept(self) -> str:
        tally = self._writer.tally
        counts = (
            (tally.added + tally.relabelled, "manifests"),
            (self._writer.statements.added, "statements"),
        )
        kept = " and ".join(f"{count:,} {what}" for count, what in counts if count)
        if self._options.dry_run or not kept:
            return "nothing was added"
        return (
            f"{kept} of earlier batches were kept; running again adds only the rest "
            "(an export's corrections of those then need --apply-corrections)"
        )

    def _add_sources(self, sources: tuple[Source, ...]) -> None:
        options, writer = self._options, self._writer
        total = Reader(sources).total_bytes()
        done = 0

        def report_progress() -> None:
            stored = 0 if options.dry_run else writer.tally.added
            options.progress(Progress("adding", done, total, stored))

        with closing(parcels_of(sources, options.given, total, options.batch_size)) as parcels:
            for parcel in parcels:
                done = parcel.bytes_read
                for item in parcel.manifests:
                    writer.put(item)
                    is_full = len(writer.manifests) >= options.batch_size
                    if is_full or writer.manifest_bytes > limits.BATCH_BYTES:
                        writer.flush()
                if parcel.extra is not None:
                    self._handle_extra(parcel.extra)
                report_progress()
        self._advise()
        writer.flush(last=True)
        writer.notices += self._adviser.notices()
        report_progress()

    def _handle_extra(self, extra: Extra) -> None:
        """Handle a piece of input that is not a manifest, such as a statement or an error."""
        writer = self._writer
        if isinstance(extra, Notice):
            writer.notices.append(extra.text)
        elif isinstance(extra, VerifiedStatement | Correction):
            writer.statements.enqueue(extra)
            if writer.statements.queued_since_commit >= max(
                self._options.batch_size, limits.BATCH_MANIFESTS
            ):
                writer.flush()
        elif isinstance(extra, EnclosedArtifact):
            if extra.is_original:
                self._adviser.note_original(extra.data)
                writer.artifacts.offer_original(extra.data)
            else:
                writer.artifacts.enclose(extra.data)
            if writer.artifacts.enclosed_bytes > limits.BATCH_BYTES:
                writer.flush()
        elif isinstance(extra, ImportedFile):
            self._adviser.files.append(extra)
        elif isinstance(extra, SignedBy):
            self._check_signers(extra)
        elif self._options.skip_invalid:
            writer.problems.append(as_problem(extra))
        else:
            raise extra

    def _check_signers(self, receipt: SignedBy) -> None:
        """Say who signed a receipt, and raise if it has another history of a log that is held."""
        with snapshot(self._folder) as view:
            agreement, policy = compare_with_store(view, receipt.shown), view.policy
        if fork := agreement.fork:
            raise ForkError(str(fork)) if self._options.dry_run else fork_error(self._folder, fork)
        notices = []
        for key in receipt.keys:
            whose = "a log in" if policy.has_role(key, LOG) else "which is not a log in"
            notices.append(f"the receipt is intact, and signed by {key}, {whose} the trust policy")
        for text in (*notices, *agreement.notices):
            self._writer.notices.append(f"{receipt.file}: {text}" if receipt.file else text)

    def _advise(self) -> None:
        """Add notices about likely mistakes, if the whole input is small and still in the batch."""
        writer = self._writer
        items = writer.manifests.values()
        if writer.tally.added or writer.tally.known or len(items) > _MOST_MANIFESTS_FOR_ADVICE:
            return
        # Damage is ignored here, since the commit will repair or report it.
        with suppress(DamagedStoreError), self._folder.read() as tables:
            writer.notices += _advice_on(items, functools.partial(find_spec, tables))


def _advice_on(items: Collection[IndexedManifest], find_held: FindSpec) -> Iterator[str]:
    """Yield notices about doubtful runs, references to absent manifests, and unused manifests."""
    specs = {format_digest(item.digest): load_object(item.digest, item.data).spec for item in items}
    names = {format_digest(item.digest): parse_label(item.label).metadata.name for item in items}
    runs = {digest: spec for digest, spec in specs.items() if isinstance(spec, RUN_KINDS)}
    named, incomplete = set(), []
    for digest, run in runs.items():
        yield from (f"{names[digest]}: {doubt}" for doubt in contradictions_in(run))
        for link in links(run):
            named.add(link.digest)
            if not isinstance(specs.get(link.digest) or find_held(link.digest), link.kinds):
                incomplete.append(names[digest])
    if incomplete:
        listed = first_few(incomplete)
        yield f"runs that name manifests which are not held (`show` lists them): {listed}"
    for digest, spec in specs.items():
        kind = type(spec).__name__
        if runs and digest not in named and kind in _SHARED_BY_RUNS:
            yield f"no run of this input names the {kind} {names[digest]}, whose digest is {digest}"
