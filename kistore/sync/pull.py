"""`pull`, `clone` and `artifact fetch`: choose the mirrors and the logs to pull from each."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from .. import limits
from ..arguments import AcceptKeys
from ..canonical import parse_digest
from ..errors import InputError, KistoreError, MirrorError, RefError, VerificationError
from ..ingest.redaction import erase_redacted
from ..ingest.trust import add_trust, check_new_authority
from ..policy.trust import AUTHORITY, LOG, Policy, TrustedKey
from ..policy.witnesses import WitnessPolicy, parse_witness_policy
from ..progress import OnProgress
from ..query import refs
from ..query.artifacts import ABSENT, artifact_row, artifacts_of
from ..query.authority import notices_about_policies
from ..query.snapshot import Snapshot, snapshot
from ..results import Artifact, Synced
from ..sealing.audit import audit_new_seals
from ..storage import setup
from ..storage.folder import IGNORE_FILE, Folder, check_format, is_store
from ..storage.keys import Keyring
from ..storage.links import has_key_entries
from ..storage.logs import all_logs, log_named, own_log
from ..storage.repair import finish_loss_recovery
from ..storage.witnessed import witness_policy, witnessed_keys
from ..tlog.note import VerifierKey
from . import recover
from .artifacts import Fetcher
from .following import ChainFollower, needs_quorum, notices_about_keys
from .layout import INDEX, NewerFormatError, parse_index
from .pull_log import LogPull
from .remote import RemoteLog, find_fork
from .repair import finish_repair, prepare_repair, repair_chunks, repair_log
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


class PullOptions(NamedTuple):
    """The keyword arguments of `Store.pull`.

    If `artifacts` is None, each mirror is pulled as it was the last time.
    """

    keys: Sequence[VerifierKey]
    accept_keys: AcceptKeys
    artifacts: bool | None
    min_size: int | Mapping[str, int]
    timeout: float
    progress: OnProgress
    repair: bool = False
    rejoin: bool = False
    authority: VerifierKey | None = None
    witnesses: WitnessPolicy | None = None


class Pull:
    """One call of `pull`, over one mirror or all that are remembered."""

    def __init__(self, folder: Folder, keyring: Keyring, options: PullOptions) -> None:
        self._folder = Folder(folder.path, repairing=True) if options.repair else folder
        self._keyring, self._options = keyring, options
        self._report = SyncReport()
        self._is_source_named = False

    def run(self, given: Address | None) -> Synced:
        """Pull from the mirror `given`, or else from all.

        Then erase redacted artifacts, and audit new seals.
        """
        report, options = self._report, self._options
        sources, self._is_source_named = read_sources(self._folder), given is not None
        if given is None and not sources:
            raise InputError("the store remembers no mirror", hint="name one: kistore pull SOURCE")
        if given is None and options.keys:
            raise InputError(
                "a key can only be given with a source", hint="kistore pull SOURCE --key KEY"
            )
        addresses = list(sources) if given is None else [normal_address(given)]
        local = self._folder.local_policy()
        if options.authority:
            check_new_authority(self._folder, local, options.authority)
            if given is None and all(
                options.authority.name not in e.logs for e in sources.values()
            ):
                reason = f"the store remembers no mirror of {options.authority.name}"
                raise InputError(reason, hint="kistore pull SOURCE --authority KEY")
        if authority := options.authority or local.authority:
            # The authority's policy says which other logs to pull, so its mirrors come first.
            addresses.sort(
                key=lambda each: authority.name not in sources.get(each, KnownSource()).logs
            )
        before = self._state_of_keys()
        if options.repair:
            has_loss = prepare_repair(self._folder, options.progress)
            self._pull_from_all(addresses, sources, repair=True)
            with report.step():
                finish_repair(self._folder, options.progress)
            if has_loss and not report.errors:
                # A repair adds no entries, so those of lost commits need an ordinary pull.
                report.logs.clear()
                self._pull_from_all(addresses, sources, repair=False)
            if has_loss and not report.errors:
                with report.step():
                    has_grown = any(each.size > each.before for each in report.logs)
                    report.notices += finish_loss_recovery(self._folder, has_grown=has_grown)
        else:
            self._pull_from_all(addresses, sources, repair=False)
        with report.step(), self._folder.read() as tables:
            view = Snapshot(self._folder, tables)
            report.offered = [
                key for key in report.offered if VerifierKey.parse(key) not in view.log_of
            ]
            if before and (view.policy.frontiers or has_key_entries(tables)):
                report.notices += notices_about_keys(*before, view)
        with report.step():
            report.notices += erase_redacted(self._folder)
            self._check_min_sizes()
        with report.step():
            # Seals are audited last, since one may cover logs from any of the mirrors.
            report.seals, errors, notices = audit_new_seals(self._folder, options.progress)
            report.errors += errors
            report.notices += notices
        if options.authority or any(each.size != each.before for each in report.logs):
            with report.step(), snapshot(self._folder) as view:
                report.notices += notices_about_policies(view)
        return report.finish()

    def _state_of_keys(self) -> tuple[Policy, dict[VerifierKey, int]] | None:
        """Return the policy in effect and each log's size, unless this pull is to mend damage."""
        if self._options.repair:
            return None
        with self._folder.read() as tables:
            view = Snapshot(self._folder, tables)
            return view.policy, view.sizes

    def _pull_from_all(self, addresses: list[str], sources: KnownSources, *, repair: bool) -> None:
        is_only_host = is_one_host(addresses)
        for address in addresses:
            with self._report.step():
                mirror = open_source(address, self._options.timeout, is_only_host=is_only_host)
                self._pull_from(mirror, sources.get(address, KnownSource()), repair=repair)

    def _pull_from(self, mirror: Mirror, source: KnownSource, *, repair: bool) -> None:
        """Pull or repair the chosen logs of one mirror, and then their artifacts."""
        folder, report, options = self._folder, self._report, self._options
        progress = options.progress
        artifacts = source.artifacts if options.artifacts is None else options.artifacts
        pulled = []
        witnesses = options.witnesses or (
            parse_witness_policy(source.witnesses) if source.witnesses else None
        )
        for key in self._keys_to_pull(mirror, source, witnesses, repair=repair):
            with report.transfer(key, mirror.name) as transfer:
                if not repair:
                    transfer.before = transfer.size = self._held_size(key.name)
                remote = RemoteLog(mirror, key)
                settings = KnownSource(
                    [key.name], artifacts, witnesses.text if witnesses else UNSET
                )
                if key.name not in source.logs or replace(source, logs=[key.name]) != settings:
                    remember(folder, mirror.address, settings)
                if repair:
                    report.repaired += repair_log(folder, remote, transfer, progress)
                else:
                    self._pull_log(remote, transfer, artifacts, witnesses)
                pulled.append(key)
        # Artifacts come after all logs, so that nothing is fetched which one of them redacts.
        fetcher = Fetcher(folder, mirror, progress)
        if repair:
            with report.step():
                repair_chunks(folder, fetcher)
            report.repaired += fetcher.chunks
        elif artifacts:
            for key in pulled:
                with report.step():
                    everything = bool(options.artifacts) or key.name not in source.logs
                    fetcher.fetch_for_log(key, everything=everything)
        report.artifacts += fetcher.fetched
        report.notices += fetcher.notices
        if fetcher.missing:
            report.notices.append(
                f"artifacts that {mirror.name} lacks: {fetcher.missing:,}; "
                "`kistore pull --artifacts` asks for them again"
                + (f" ({fetcher.why_missing})" if fetcher.why_missing else "")
            )

    def _pull_log(
        self,
        remote: RemoteLog,
        transfer: Transfer,
        artifacts: bool,
        witnesses: WitnessPolicy | None,
    ) -> None:
        folder, options, report = self._folder, self._options, self._report
        mirror, key = remote.mirror, remote.key
        if options.rejoin:
            report.notices += recover.rejoin(folder, self._keyring, remote, options.progress)
            transfer.before = self._held_size(key.name)
        local = folder.local_policy()
        if key == options.authority and local.authority is None:
            add_trust(folder, TrustedKey(key, (AUTHORITY,), key.name))
        # A log that an authority names gets no line, so that it stops counting when it leaves.
        # Nor does one that a chain leads to.
        policy, local = self._policy(), folder.local_policy()
        is_linked = key in local.chained or key in policy.ended or key in policy.chains
        is_wanted = key in options.keys or not (policy.has_role(key, LOG) or is_linked)
        if is_wanted and not local.has_role(key, LOG):
            add_trust(folder, TrustedKey(key, (LOG,), key.name))
        # The witnesses would have to cosign these before the store could publish again.
        if witness_policy(folder) and self._adds_to_own_retired_log(remote):
            report.notices.append(
                f"someone has used the retired key of {key.name}: {mirror.name} has entries after "
                "its last, which were not pulled"
            )
            return
        demanded = witnesses if witnesses and needs_quorum(folder, key, witnesses) else None
        if demanded:
            demanded.quorum_on(remote.checkpoint)
        if key in policy.last_good and (
            notice := recover.take_last_good(
                folder, remote, policy.last_good[key], options.progress
            )
        ):
            report.notices.append(notice)
            transfer.before = transfer.size = self._held_size(key.name)
            if self._has_forked(remote):
                return
        policies = [witnesses, witness_policy(folder)]
        pull = LogPull(folder, remote, transfer, options.progress, policies, artifacts=artifacts)
        try:
            pull.run()
        finally:
            report.notices += pull.notices()
        if transfer.behind:
            report.notices.append(
                f"{mirror.name} is behind: it has {remote.head.size:,} entries of {key.name}, "
                "but a later checkpoint is held"
                + (
                    ", which has no quorum"
                    if demanded and self._lacks_quorum(key, demanded)
                    else ""
                )
            )

    def _lacks_quorum(self, key: VerifierKey, witnesses: WitnessPolicy) -> bool:
        with self._folder.read() as tables:
            log = log_named(tables, key.name)
        return not (log and witnesses.has_quorum(log.checkpoint))

    def _adds_to_own_retired_log(self, remote: RemoteLog) -> bool:
        """Whether a mirror has entries after the succession in a log of the store's own chain."""
        with self._folder.read() as tables:
            policy, own = self._folder.trust_policy(tables), own_log(tables).key
        return (
            remote.key in witnessed_keys(policy, own)
            and remote.key in policy.ended
            and remote.head.size > self._held_size(remote.key.name)
            and not self._has_forked(remote)
        )

    def _has_forked(self, remote: RemoteLog) -> bool:
        with self._folder.read() as tables:
            log = log_named(tables, remote.key.name)
        return bool(log and find_fork(self._folder, log, remote))

    def _policy(self) -> Policy:
        with self._folder.read() as tables:
            return self._folder.trust_policy(tables)

    def _held_size(self, origin: str) -> int:
        with self._folder.read() as tables:
            log = log_named(tables, origin)
        return log.history().start.size if log else 0

    def _keys_to_pull(
        self, mirror: Mirror, source: KnownSource, witnesses: WitnessPolicy | None, *, repair: bool
    ) -> Iterator[VerifierKey]:
        """Yield the keys of the logs to pull from a mirror. Pull each before taking the next."""
        options, known = self._options, self._known_keys()
        names = [*(key.name for key in options.keys), *source.logs]
        # A source that was named is asked for the authority that came with it.
        if options.authority and self._is_source_named:
            names.append(options.authority.name)
        offered = self._read_offered_keys(mirror, needed=not names)
        if repair:
            yield from self._choose_keys(mirror, known, names, offered)
            return
        follower = ChainFollower(self._folder, mirror, offered, witnesses, options.progress)
        try:
            yield from follower.with_linked(self._followed_keys(mirror, names, offered))
        finally:
            self._report.notices += follower.notices

    def _held_keys(self) -> list[VerifierKey]:
        with self._folder.read() as tables:
            return [log.key for log in all_logs(tables)]

    def _known_keys(self) -> dict[str, VerifierKey]:
        """Return the keys that are held, listed or given, by name. Raise if a given one differs."""
        listed = self._folder.local_policy().keys_with_role(LOG)
        known = {key.name: key for key in (*reversed(listed), *self._held_keys())}
        for key in filter(None, (self._options.authority, *self._options.keys)):
            if known.setdefault(key.name, key) != key:
                raise _changed_key_error(key, known[key.name], "the key that you gave")
        return known

    def _followed_keys(
        self, mirror: Mirror, names: list[str], offered: list[VerifierKey]
    ) -> Iterator[VerifierKey]:
        """Yield the keys to pull that the caller, the trust policy or its authority has chosen.

        The authority comes first, since the others depend on its latest policy.
        """
        options, local = self._options, self._folder.local_policy()
        # These are read only now, since a recovery may have replaced a log by its namesake.
        known, held = self._known_keys(), self._held_keys()
        authority = options.authority or local.authority
        if not (authority or local.unfollowed or local.chained):
            yield from self._choose_keys(mirror, known, names, offered)
            return
        has_authority = bool(authority and (authority.name in names or authority in offered))
        if authority and has_authority:
            yield authority
        policy = self._policy()
        adopted = [key for key in policy.keys_with_role(LOG) if key.name not in known]
        known |= {key.name: key for key in adopted}
        if authority and has_authority:
            known[authority.name] = authority
            # A mirror without an index is asked for every log of its authority.
            names += [authority.name, *(key.name for key in (() if offered else adopted))]
        # No more is fetched of a log that does not count, unless the caller gives its key.
        skipped = (policy.uncounted(held) | policy.unfollowed).difference(options.keys)
        skipped |= {authority} if authority else set()
        offered = [key for key in offered if key.name in known or key not in skipped]
        yield from (k for k in self._choose_keys(mirror, known, names, offered) if k not in skipped)

    def _choose_keys(
        self,
        mirror: Mirror,
        known: dict[str, VerifierKey],
        names: list[str],
        offered: list[VerifierKey],
    ) -> list[VerifierKey]:
        """Return the known keys that are named or offered, and the unknown ones if accepted."""
        options = self._options
        unknown_keys = []
        for key in offered:
            if key.name not in known:
                unknown_keys.append(key)
            elif known[key.name] == key:
                names.append(key.name)
            elif known[key.name] in offered:
                self._report.notices.append(f"{mirror.name} also offers {key}, which is ignored")
            else:
                self._report.errors.append(_changed_key_error(key, known[key.name], mirror.name))
        chosen = [known[name] for name in dict.fromkeys(names) if name in known]
        if not (chosen or offered):
            raise MirrorError(f"{mirror.name} has no log yet")
        accept = options.accept_keys
        if unknown_keys and callable(accept):
            accept = not chosen and accept(list(map(str, unknown_keys)))
        if accept is True and not options.repair:
            # Where several keys have one name, the first is taken.
            by_name = {key.name: key for key in reversed(unknown_keys)}
            return [*chosen, *reversed(by_name.values())]
        self._report.offered += map(str, unknown_keys)
        if unknown_keys and not chosen:
            raise RefError(
                f"no key of the logs at {mirror.name} is trusted",
                hint="pass --key with a key from the log's owner, or take these with --accept-keys",
                candidates=list(map(str, unknown_keys)),
            )
        return chosen

    def _read_offered_keys(self, mirror: Mirror, *, needed: bool) -> list[VerifierKey]:
        """Return the keys in the mirror's index.

        The index is only a hint, so a missing or damaged one is an error only if it is `needed`.
        """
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
        self._report.notices.append(f"went on without the mirror's index: {failure.reason}")
        return []

    def _check_min_sizes(self) -> None:
        """Raise if a log has fewer entries than `min_size` demands."""
        wanted = self._options.min_size
        chains: dict[str, list[str]] = {}
        if isinstance(wanted, int):
            # A log starts again at 0 with each new key, so a bare number is about a whole chain.
            policy = self._policy()
            keys = (VerifierKey.parse(each.key) for each in self._report.logs if not each.problem)
            counted = (key for key in keys if policy.counted_size(key, 1))
            chains = {key.name: [each.name for each in policy.chain_of(key)] for key in counted}
            wanted = dict.fromkeys(chains, wanted)
        for origin, least in wanted.items():
            if least and (size := sum(map(self._held_size, chains.get(origin, [origin])))) < least:
                raise VerificationError(
                    f"{origin} has {size:,} entries, but at least {least:,} were demanded",
                    hint="the mirror is stale; try another" if size else "is that the log's name?",
                )


def clone(given: Address, path: Path, keyring: Keyring, options: PullOptions) -> Synced:
    """Create a store and pull into it.

    If nothing arrives, nothing is left behind. Otherwise, cloning again resumes.
    """
    existed = path.exists()
    had_ignore_file = os.path.lexists(path / IGNORE_FILE)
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


def fetch_artifacts(
    folder: Folder, ref: str, given: Address | None, progress: OnProgress
) -> list[Artifact]:
    """Fetch the artifact `ref`, or those of the manifest `ref`, and return a row for each.

    Without a mirror `given`, all that are remembered are asked.
    """

    def rows() -> list[Artifact]:
        with snapshot(folder) as view:
            with suppress(RefError):
                return [artifact_row(view, refs.resolve_artifact(view, ref))]
            return artifacts_of(view, refs.resolve_manifest(view, ref))

    wanted = [parse_digest(each.digest) for each in rows()]
    report = SyncReport()
    addresses: list[Address] = list(read_sources(folder)) if given is None else [given]
    for address in addresses:
        with report.step():
            mirror = open_source(address, limits.FETCH_SECONDS, is_only_host=is_one_host(addresses))
            Fetcher(folder, mirror, progress).fetch(wanted)
    if report.errors and any(each.state == ABSENT and each.size is not None for each in rows()):
        raise report.errors[0]
    return rows()


def _changed_key_error(offered: VerifierKey, known: VerifierKey, whose: str) -> VerificationError:
    return VerificationError(
        f"{whose} has {offered}, but that log is known under the key {known}",
        hint="a log never changes its key; if the known one is wrong, `kistore unfollow` it",
    )


def _holds_logs(path: Path) -> bool:
    with Folder(path).read() as tables:
        return bool(tables.logs)
