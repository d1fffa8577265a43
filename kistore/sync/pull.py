"""`pull` and `clone`: choose the mirrors and logs, and pull each log in checked batches."""

import functools
import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from .. import limits
from ..arguments import AcceptKeys
from ..canonical import parse_digest
from ..errors import InputError, KistoreError, MirrorError, RefError, StoreError, VerificationError
from ..ingest.redaction import erase_redacted
from ..ingest.trust import add_trust
from ..manifests.labels import contests, parse_label
from ..phrases import first_few
from ..policy.trust import LOG, TrustedKey
from ..progress import OnProgress, Progress
from ..query import refs
from ..query.artifacts import ABSENT, artifact_row, artifacts_of
from ..query.listings import last_at
from ..query.snapshot import snapshot
from ..read_ahead import read_ahead
from ..results import Artifact, Synced
from ..sealing.audit import audit_new_seals
from ..storage import setup
from ..storage.folder import IGNORE_FILE, Folder, check_format, is_store
from ..storage.indexer import (
    Content,
    IndexedManifest,
    IndexedManifests,
    accept_entry,
)
from ..storage.keys import Keyring
from ..storage.logs import (
    Log,
    all_logs,
    log_named,
)
from ..storage.manifests import holdings_of, read_label
from ..storage.repair import end_loss
from ..storage.tables import Tables
from ..storage.writer import OvertakenError, PulledBatch, append_pulled
from ..tlog.entry import parse_entry
from ..tlog.note import VerifierKey
from . import recover
from .artifacts import Fetcher
from .layout import INDEX, NewerFormatError, parse_index
from .recover import rejoin
from .remote import RemoteLog, find_fork, fork_error
from .report import SyncReport, Transfer
from .sources import (
    Address,
    KnownSource,
    KnownSources,
    is_one_host,
    is_zip_name,
    normal_address,
    open_source,
    read_sources,
    remember,
)
from .transport import Mirror, MissingError

_ATTEMPTS = 100

READ_AHEAD_ENTRIES = 10_000
# A little more than a batch.
_BUNDLES_AHEAD = 48


class PullOptions(NamedTuple):
    """`artifacts` is None for what the source was last pulled with."""

    keys: Sequence[VerifierKey]
    accept_keys: AcceptKeys
    artifacts: bool | None
    min_size: int | Mapping[str, int]
    timeout: float
    progress: OnProgress
    repair: bool = False
    rejoin: bool = False


class Pull:
    def __init__(self, folder: Folder, keyring: Keyring, options: PullOptions) -> None:
        self._folder = Folder(folder.path, repairing=True) if options.repair else folder
        self._keyring, self._options = keyring, options
        self._ledger = SyncReport()

    def run(self, given: Address | None) -> Synced:
        ledger, options, sources = self._ledger, self._options, read_sources(self._folder)
        if given is None and not sources:
            raise InputError("the store remembers no mirror", hint="name one: kistore pull SOURCE")
        if given is None and options.keys:
            raise InputError("a key goes with a source", hint="kistore pull SOURCE --key KEY")
        addresses = list(sources) if given is None else [normal_address(given)]
        if options.repair:
            has_loss = recover.prepare_repair(self._folder, options.progress)
            self._pull_from_all(addresses, sources, repair=True)
            with ledger.step():
                recover.finish_repair(self._folder, options.progress)
            if has_loss and not ledger.errors:
                ledger.logs.clear()
                self._pull_from_all(addresses, sources, repair=False)
            if has_loss and not ledger.errors:
                with ledger.step():
                    has_grown = any(each.size > each.before for each in ledger.logs)
                    ledger.notices += end_loss(self._folder, has_grown=has_grown)
        else:
            self._pull_from_all(addresses, sources, repair=False)
        with ledger.step():
            ledger.notices += erase_redacted(self._folder)
            self._check_sizes()
        with ledger.step():
            # After all mirrors, since a seal may cover logs from any of them.
            ledger.seals, errors, notices = audit_new_seals(self._folder, options.progress)
            ledger.errors += errors
            ledger.notices += notices
        return ledger.finish()

    def _pull_from_all(self, addresses: list[str], sources: KnownSources, *, repair: bool) -> None:
        is_only_host = is_one_host(addresses)
        for address in addresses:
            with self._ledger.step():
                mirror = open_source(address, self._options.timeout, is_only_host=is_only_host)
                self._pull_from(mirror, sources.get(address, KnownSource()), repair=repair)

    def _pull_from(self, mirror: Mirror, source: KnownSource, *, repair: bool) -> None:
        folder, ledger, options = self._folder, self._ledger, self._options
        progress = options.progress
        artifacts = source.artifacts if options.artifacts is None else options.artifacts
        pulled = []
        for key in self._choose_keys(mirror, source):
            with ledger.transfer(key, mirror.name) as transfer:
                if not repair:
                    transfer.before = transfer.size = self._held_size(key.name)
                remote = RemoteLog(mirror, key)
                if key.name not in source.logs or source.artifacts != artifacts:
                    remember(folder, mirror.address, key.name, artifacts)
                if repair:
                    ledger.repaired += recover.repair_log(folder, remote, transfer, progress)
                else:
                    self._pull_log(remote, transfer, artifacts)
                pulled.append(key)
        # After all logs, so that nothing is fetched which one of them redacts.
        fetcher = Fetcher(folder, mirror, progress)
        for key in pulled if artifacts and not repair else ():
            with ledger.step():
                everything = bool(options.artifacts) or key.name not in source.logs
                fetcher.fetch_for_log(key, everything=everything)
        if repair:
            with ledger.step():
                recover.repair_chunks(folder, fetcher)
            ledger.repaired += fetcher.chunks
        ledger.artifacts += fetcher.fetched
        ledger.notices += fetcher.notices
        if fetcher.lacking:
            ledger.notices.append(
                f"artifacts that {mirror.name} lacks: {fetcher.lacking:,}; "
                "`kistore pull --artifacts` asks for them again"
                + (f" ({fetcher.why_lacking})" if fetcher.why_lacking else "")
            )

    def _pull_log(self, remote: RemoteLog, transfer: Transfer, artifacts: bool) -> None:
        folder, options, ledger = self._folder, self._options, self._ledger
        mirror, key = remote.mirror, remote.key
        if options.rejoin:
            ledger.notices += rejoin(folder, self._keyring, remote, options.progress)
            transfer.before = self._held_size(key.name)
        if not folder.trust_policy().gives(key, LOG):
            add_trust(folder, TrustedKey(key, (LOG,), key.name))
        pull = LogPull(folder, remote, transfer, options.progress, artifacts=artifacts)
        try:
            pull.run()
        finally:
            ledger.notices += pull.notices()
        if transfer.behind:
            ledger.notices.append(
                f"{mirror.name} is behind: it has {remote.head.size:,} entries of {key.name}, "
                "but a later checkpoint is held"
            )

    def _held_size(self, origin: str) -> int:
        with self._folder.read() as tables:
            log = log_named(tables, origin)
        return log.history().start.size if log else 0

    def _choose_keys(self, mirror: Mirror, source: KnownSource) -> list[VerifierKey]:
        options = self._options
        with self._folder.read() as tables:
            known = {key.name: key for key in reversed(self._folder.trust_policy().having(LOG))}
            known |= {log.key.name: log.key for log in all_logs(tables)}
        for key in options.keys:
            if known.setdefault(key.name, key) != key:
                raise _changed_key(key, known[key.name], "the key that you gave")
        names = [*(key.name for key in options.keys), *source.logs]
        offered = self._offered(mirror, needed=not names)
        strangers = []
        for key in offered:
            if key.name not in known:
                strangers.append(key)
            elif known[key.name] == key:
                names.append(key.name)
            elif known[key.name] in offered:
                self._ledger.notices.append(f"{mirror.name} also offers {key}, which is ignored")
            else:
                self._ledger.errors.append(_changed_key(key, known[key.name], mirror.name))
        chosen = [known[name] for name in dict.fromkeys(names) if name in known]
        if not (chosen or offered):
            raise MirrorError(f"{mirror.name} has no log yet")
        accept = options.accept_keys
        if strangers and callable(accept):
            accept = not chosen and accept(list(map(str, strangers)))
        if accept is True and not options.repair:
            return chosen + list({key.name: key for key in reversed(strangers)}.values())[::-1]
        self._ledger.offered += map(str, strangers)
        if strangers and not chosen:
            raise RefError(
                f"no key of the logs at {mirror.name} is trusted",
                hint="pass --key with a key from the log's owner, or take these with --accept-keys",
                candidates=list(map(str, strangers)),
            )
        return chosen

    def _offered(self, mirror: Mirror, *, needed: bool) -> list[VerifierKey]:
        """The index is only a hint, so known keys can do without it."""
        try:
            data = mirror.read(INDEX, limits.INDEX_BYTES)
        except (MissingError, VerificationError) as error:
            failure: KistoreError = error
        else:
            try:
                return parse_index(data)
            except NewerFormatError:
                raise
            except MirrorError as error:
                failure = error
        if needed:
            hint = failure.hint or "is this the folder or URL that `kistore publish` wrote to?"
            if "://" in mirror.name and is_zip_name(mirror.name):
                hint = "download the zip file, and give its path"
            raise MirrorError(f"{mirror.name} is no mirror: {failure.reason}", hint=hint)
        self._ledger.notices.append(f"went on without the mirror's index: {failure.reason}")
        return []

    def _check_sizes(self) -> None:
        wanted = self._options.min_size
        if isinstance(wanted, int):
            wanted = {each.origin: wanted for each in self._ledger.logs if not each.problem}
        for origin, least in wanted.items():
            if least and (size := self._held_size(origin)) < least:
                raise VerificationError(
                    f"{origin} has {size:,} entries, but at least {least:,} were demanded",
                    hint="the mirror is stale; try another" if size else "is that the log's name?",
                )


def _changed_key(offered: VerifierKey, known: VerifierKey, whose: str) -> VerificationError:
    return VerificationError(
        f"{whose} has {offered}, but that log is known under the key {known}",
        hint="a log never changes its key; if the known one is wrong, `kistore unfollow` it",
    )


def clone(given: Address, path: Path, keyring: Keyring, options: PullOptions) -> Synced:
    """If nothing arrives, nothing is left behind. Otherwise cloning again resumes."""
    existed, had_ignore_file = path.exists(), os.path.lexists(path / IGNORE_FILE)
    keyring.check_outside(path)
    if is_store(path):
        check_format(path)
        if normal_address(given) not in read_sources(Folder(path)) and _holds_logs(path):
            raise InputError(f"there is a store at {path} already", hint="`kistore pull` into it")
    created = setup.create_store(path, keyring, None, signs=False)
    try:
        return Pull(Folder(path), keyring, options).run(given)
    except BaseException as error:
        if created and not _holds_logs(path):
            with suppress(OSError):
                setup.remove_new_store(path, keep_ignore_file=had_ignore_file)
                if not existed:
                    path.rmdir()
        elif isinstance(error, KistoreError | KeyboardInterrupt):
            error.add_note(f"what was checked is kept in {path}; the same command goes on from it")
        raise


def _holds_logs(path: Path) -> bool:
    with Folder(path).read() as tables:
        return bool(tables.logs)


def fetch_named(
    folder: Folder, ref: str, given: Address | None, progress: OnProgress
) -> list[Artifact]:
    def rows() -> list[Artifact]:
        with snapshot(folder) as view:
            with suppress(RefError):
                return [artifact_row(view, refs.resolve_artifact(view, ref))]
            return artifacts_of(view, refs.resolve_manifest(view, ref))

    wanted = [parse_digest(each.digest) for each in rows()]
    ledger = SyncReport()
    addresses: list[Address] = list(read_sources(folder)) if given is None else [given]
    for address in addresses:
        with ledger.step():
            mirror = open_source(address, limits.FETCH_SECONDS, is_only_host=is_one_host(addresses))
            Fetcher(folder, mirror, progress).fetch(wanted)
    if ledger.errors and any(each.state == ABSENT and each.size is not None for each in rows()):
        raise ledger.errors[0]
    return rows()


class Other(NamedTuple):
    """An entry that is no accepted manifest. `content` is why, if it is not accepted at all."""

    position: int
    objects: list[tuple[bytes, bytes]]
    content: Content | str


class Arrival(NamedTuple):
    """The new entries of one bundle. `positions` are the indexes of the `manifests`."""

    entries: list[bytes]
    manifests: IndexedManifests
    positions: list[int]
    others: list[Other]
    size: int


class LogPull:
    def __init__(
        self,
        folder: Folder,
        remote: RemoteLog,
        transfer: Transfer,
        progress: OnProgress,
        *,
        artifacts: bool,
    ) -> None:
        self._folder, self._remote, self._transfer = folder, remote, transfer
        self._progress, self._artifacts = progress, artifacts
        self._origin = remote.key.name
        self._held: Log | None = None
        self._unaccepted: list[str] = []
        self._contested: list[str] = []

    def run(self) -> None:
        for _ in range(_ATTEMPTS):
            try:
                return self._attempt()
            except OvertakenError:
                continue
        raise StoreError("other processes keep changing this log; try again")

    def notices(self) -> Iterator[str]:
        if unaccepted := self._unaccepted:
            yield (
                f"entries of {self._origin} that are kept and relayed, but do not count: "
                f"{len(unaccepted):,}; {unaccepted[0]}"
            )
        if names := self._contested:
            yield (
                f"manifests that {self._origin} names or credits otherwise than another log does: "
                f"{first_few(names, len(names))}; `kistore show` has both"
            )

    def _attempt(self) -> None:
        remote, transfer, known = self._remote, self._transfer, -1
        with self._folder.read() as tables:
            self._held = held = log_named(tables, self._origin)
            if held:
                history = held.history()
                known, transfer.size = history.head.size, history.start.size
                transfer.at = last_at(tables, held, transfer.size)
        if held and (fork := find_fork(self._folder, held, remote)):
            raise fork_error(self._folder, fork)
        transfer.behind = remote.head.size < known
        if transfer.behind or (held and remote.head.size == transfer.size):
            return
        batch: list[Arrival] = []
        with closing(arrivals(remote, transfer.size)) as stream:
            for arrival in stream:
                batch.append(arrival)
                count = sum(len(each.entries) for each in batch)
                self._progress(
                    Progress(f"pulling {self._origin}", transfer.size + count, remote.head.size)
                )
                size = sum(each.size for each in batch)
                if count >= limits.BATCH_MANIFESTS or size > limits.BATCH_BYTES:
                    self._commit(batch)
                    batch = []
        if batch or self._held is None:
            self._commit(batch)

    def _commit(self, batch: list[Arrival]) -> None:
        remote, held, first = self._remote, self._held, self._transfer.size
        joined = _joined(batch)
        size = first + len(joined.entries)
        pulled = remote.as_pulled(0, size)
        if held and pulled.unfinished:
            pulled = pulled._replace(checkpoint=held.checkpoint)
        with self._folder.read() as tables:
            contested = _contested(tables, held, batch)
        self._held = append_pulled(
            self._folder, held, pulled, joined, wants_artifacts=self._artifacts
        )
        last = parse_entry(joined.entries[-1]) if joined.entries else None
        self._transfer.size, self._transfer.at = size, last.at if last else None
        self._contested += contested
        self._unaccepted += (
            f"entry {other.position}: {other.content[:300]}"
            for each in batch
            for other in each.others
            if isinstance(other.content, str)
        )


def _joined(batch: list[Arrival]) -> PulledBatch:
    joined = PulledBatch([], {}, [])
    for arrival in batch:
        joined.entries.extend(arrival.entries)
        for item, index in zip(arrival.manifests, arrival.positions, strict=True):
            joined.objects[item.digest], joined.objects[item.label_digest] = item.data, item.label
            joined.accepted.append((item, item.digest, item.label_digest, index))
    for other in (other for arrival in batch for other in arrival.others):
        joined.objects.update(other.objects)
        if not isinstance(other.content, str):
            joined.accepted.append((other.content, other.objects[0][0], None, other.position))
    return joined


def _contested(tables: Tables, held: Log | None, batch: list[Arrival]) -> list[str]:
    """Return the names of the manifests that another log names or credits otherwise."""
    log = held.ident if held else None
    if not any(int.from_bytes(key) != log for key, _ in tables.logs.scan()):
        return []
    items: dict[bytes, IndexedManifest] = {
        item.digest: item for each in batch for item in each.manifests
    }
    names = []
    for digest, number in tables.digests.get_all(items).items():
        same = int.from_bytes(tables.digests.get(items[digest].label_digest) or b"\xff" * 8)
        holdings = holdings_of(tables, int.from_bytes(number))
        for other in {each.label for each in holdings if each.log != log} - {same}:
            ours, theirs = read_label(tables, other), parse_label(items[digest].label)
            if contests(ours, theirs) or contests(theirs, ours):
                names.append(ours.metadata.name)
                break
    return names


def arrivals(remote: RemoteLog, start: int) -> Generator[Arrival, None, None]:
    if remote.head.size - start < READ_AHEAD_ENTRIES:
        return _judged(remote, start)
    mirror = remote.mirror
    reopen = functools.partial(
        open_source, mirror.address, mirror.timeout, is_only_host=mirror.is_only_host
    )
    job = functools.partial(_reopened, reopen, remote.key, remote.checkpoint, start)
    return read_ahead(job, _BUNDLES_AHEAD)


def _reopened(
    reopen: Callable[[], Mirror], key: VerifierKey, checkpoint: bytes, start: int
) -> Generator[Arrival, None, None]:
    return _judged(RemoteLog(reopen(), key, checkpoint), start)


def _judged(remote: RemoteLog, start: int) -> Generator[Arrival, None, None]:
    for bundle, entries, parsed, objects in remote.bundles(start):
        first = max(start, bundle.indexes.start)
        new = entries[first - bundle.indexes.start :]
        arrival = Arrival(new, IndexedManifests(), [], [], sum(map(len, objects.values())))
        for index, entry in enumerate(parsed[-len(new) :], first):
            if entry is None:
                arrival.others.append(Other(index, [], "it is malformed"))
                continue
            about = objects[entry.about] if entry.about else None
            content: Content | str
            try:
                content = accept_entry(entry, objects[entry.subject], about)
            except InputError as error:
                content = error.message
            if isinstance(content, IndexedManifest):
                arrival.manifests.append(content)
                arrival.positions.append(index)
            else:
                named = [(each, objects[each]) for each in (entry.subject, entry.about) if each]
                arrival.others.append(Other(index, named, content))
        yield arrival
