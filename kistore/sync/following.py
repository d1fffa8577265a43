"""One call of `pull`: which mirrors, which of their logs, and under which keys."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .. import limits
from ..arguments import AcceptKeys
from ..canonical import parse_digest
from ..errors import InputError, KistoreError, MirrorError, RefError, VerificationError
from ..ingest.erasure import erase_redacted
from ..ingest.trusting import add_trust
from ..policy.trust import LOG, TrustedKey
from ..progress import OnProgress
from ..query import refs
from ..query.artifacts import ABSENT, artifact_row, artifacts_of
from ..query.snapshot import snapshot
from ..results import Artifact, Synced
from ..sealing.rounds import audit_new_seals
from ..storage import setup
from ..storage.folder import IGNORE_FILE, Folder, check_format, is_store
from ..storage.keys import Keyring
from ..storage.logs import all_logs, log_named
from ..tlog.note import VerifierKey
from . import repairing
from .addresses import Address, is_one_host, is_zip_name, normal_address, open_source
from .fetching import Fetcher
from .layout import INDEX, NewerFormatError, parse_index
from .ledger import Ledger, Transfer
from .pulling import LogPull
from .rejoining import rejoin
from .remote import RemoteLog
from .sources import Source, Sources, read_sources, remember
from .transport import Mirror, MissingError


class Options(NamedTuple):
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
    def __init__(self, folder: Folder, keyring: Keyring, options: Options) -> None:
        self._folder = Folder(folder.path, repairing=True) if options.repair else folder
        self._keyring, self._options = keyring, options
        self._ledger = Ledger()

    def run(self, given: Address | None) -> Synced:
        ledger, options, sources = self._ledger, self._options, read_sources(self._folder)
        if given is None and not sources:
            raise InputError("the store remembers no mirror", hint="name one: kistore pull SOURCE")
        if given is None and options.keys:
            raise InputError("a key goes with a source", hint="kistore pull SOURCE --key KEY")
        addresses = list(sources) if given is None else [normal_address(given)]
        if options.repair:
            has_loss = repairing.prepare_repair(self._folder, options.progress)
            self._pull_from_all(addresses, sources, repair=True)
            with ledger.step():
                repairing.finish_repair(self._folder, options.progress)
            if has_loss and not ledger.errors:
                ledger.logs.clear()
                self._pull_from_all(addresses, sources, repair=False)
            if has_loss and not ledger.errors:
                with ledger.step():
                    repairing.end_loss(self._folder)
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

    def _pull_from_all(self, addresses: list[str], sources: Sources, *, repair: bool) -> None:
        is_only_host = is_one_host(addresses)
        for address in addresses:
            with self._ledger.step():
                mirror = open_source(address, self._options.timeout, is_only_host=is_only_host)
                self._pull_from(mirror, sources.get(address, Source()), repair=repair)

    def _pull_from(self, mirror: Mirror, source: Source, *, repair: bool) -> None:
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
                    ledger.repaired += repairing.repair_log(folder, remote, transfer, progress)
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
                repairing.repair_chunks(folder, fetcher)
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

    def _choose_keys(self, mirror: Mirror, source: Source) -> list[VerifierKey]:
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


def clone(given: Address, path: Path, keyring: Keyring, options: Options) -> Synced:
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
    ledger = Ledger()
    addresses: list[Address] = list(read_sources(folder)) if given is None else [given]
    for address in addresses:
        with ledger.step():
            mirror = open_source(address, limits.FETCH_SECONDS, is_only_host=is_one_host(addresses))
            Fetcher(folder, mirror, progress).fetch(wanted)
    if ledger.errors and any(each.state == ABSENT and each.size is not None for each in rows()):
        raise ledger.errors[0]
    return rows()
