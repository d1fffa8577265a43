"""`verify` and `reindex`, with the checks of the data file, keys, indexes and seals."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from ..canonical import format_digest
from ..errors import DamagedStoreError, InputError, StoreError, VerificationError
from ..policy import RULES_2
from ..policy.seals import FALSE, GOOD, NOT_AUDITED, LoggedSeal
from ..policy.trust import LOG, Policy
from ..policy.witnesses import WitnessPolicy
from ..progress import OnProgress, Progress
from ..query.logs import checkpoint_of, unfinished_pulls
from ..query.sealed import all_seals, describe_logged_seal, is_counted, judgement_of
from ..query.snapshot import Snapshot
from ..results import Reindexed, Verification
from ..sealing.audit import Auditor, audit_again, audit_error, summarize_audits
from ..storage.audits import Judgement, counted_seals, remembered
from ..storage.commits import AFTER_LOSS, lost_commits
from ..storage.database import DATA_FILE, RESTORE, check_structure
from ..storage.deriving import differences, rederived
from ..storage.folder import TRUST_FILE, Folder
from ..storage.keys import Keyring, divergence
from ..storage.logs import Log, node_reader, own_log
from ..storage.objects import split_object
from ..storage.repair import rebuild
from ..storage.tables import DERIVED, INDEXES, Tables
from ..tlog.note import VerifierKey
from .artifacts import check_artifacts, warn_of_stray_chunks
from .beside import check_logs_and_objects, checking_beside
from .report import REINDEX, DamageReport

# Keys out of order are the one structural fault with which LMDB can still read safely.
_DISORDER = re.compile(r"(?:.*?'(\w+)'|(\w+)).* keys out of order")


class _UnreadableError(Exception):
    """The data file is so damaged that mapping it could crash the process."""


class _RebuildChecks(NamedTuple):
    """The checks that `rebuild` calls, as `repair.RebuildChecks` describes them."""

    folder: Folder
    progress: OnProgress

    def check_file(self) -> bool:
        return refuse_broken_file(self.folder, self.progress)

    def check_logs(self, tables: Tables) -> bool:
        report = DamageReport()
        check_logs_and_objects(tables, report, self.progress)
        _refuse_beyond_reindex(report)
        return bool(report.findings)

    def judge_seals(self, tables: Tables) -> Iterator[tuple[LoggedSeal, Judgement]]:
        return audit_again(self.folder, tables, self.progress)


def verify_store(
    folder: Folder,
    keyring: Keyring,
    keys: Sequence[VerifierKey],
    *,
    authority: VerifierKey | None,
    witnesses: WitnessPolicy | None,
    quick: bool,
    progress: OnProgress,
) -> Verification:
    """Check a whole store, and return what was found.

    The order is the file's pages, then logs, objects, keys, indexes, seals and artifacts. A `quick`
    check derives no index and recomputes no seal. Any `keys` replace the store's trust policy, and
    an `authority` stands for itself and the logs that it has sealed.
    """
    report = DamageReport()
    objects = entries = artifacts = good_seals = 0
    redacted: list[str] = []
    signed: list[Log] = []
    chains = Policy({})
    try:
        with ExitStack() as stack:
            # Writers wait only while the file's pages are checked. The rest reads a snapshot.
            with folder.without_writers() as acknowledged:
                found_intact = stack.enter_context(checking_beside(folder))
                _check_file(folder, report, progress)
                tables = stack.enter_context(folder.read())
                _check_nothing_was_lost(keyring, tables, acknowledged, report)
            objects, entries = len(tables.objects), len(tables.entries)
            logs = None if report.findings else found_intact(tables)
            logs = logs or check_logs_and_objects(tables, report, progress)
            signed = logs.signed
            for warning in unfinished_pulls(signed):
                report.warn(warning)
            chains = _chains_of(folder, tables)
            if authority:
                keys = [*keys, *_check_authority(folder, tables, chains, signed, authority, report)]
            _check_keys(folder, chains, signed, keys, report)
            if witnesses:
                _check_quorums(folder, chains, signed, witnesses, report)
            if not quick:
                _check_indexes(tables, logs.origins, report, progress)
            # Auditing seals in a damaged store could blame an honest signer.
            if not report.findings:
                view = Snapshot(folder, tables.unchecked())
                good_seals = _check_seals(view, report, progress, quick=quick)
            elif tables.seals:
                report.warn("the seals are not audited until these findings are mended")
            artifacts, redacted = check_artifacts(folder, tables, report, progress, quick=quick)
        if not report.findings:
            warn_of_stray_chunks(folder, report)
    except _UnreadableError:
        report.warn("nothing more was checked, because the file cannot be read safely")
    except DamagedStoreError as error:
        report.damage("file", DATA_FILE, error.reason, RESTORE)
    return Verification(
        ok=not report.findings,
        quick=quick,
        rules=RULES_2,
        objects=objects,
        entries=entries,
        artifacts=artifacts,
        redacted=tuple(redacted),
        checkpoints=tuple(checkpoint_of(log) for log in signed if log.checkpoint),
        trusted_keys=tuple(
            str(log.key) for log in signed if log.key in chains.with_chains_of(keys)
        ),
        good_seals=good_seals,
        findings=tuple(report.findings),
        omitted=report.omitted,
        warnings=tuple(report.warnings),
    )


def reindex_store(
    folder: Folder, progress: OnProgress, first: Callable[[Tables], object] | None = None
) -> Reindexed:
    """Rebuild hashes and indexes in one commit, after checking the logs and objects.

    `first` may change those, in the same commit.
    """
    return rebuild(folder, _RebuildChecks(folder, progress), progress, first)


def refuse_broken_file(folder: Folder, progress: OnProgress) -> bool:
    """Raise unless the data file is safe to write to. No write may be under way.

    Returns whether it has faults that rebuilding the indexes repairs.
    """
    report = DamageReport()
    with suppress(_UnreadableError):
        _check_file(folder, report, progress)
    _refuse_beyond_reindex(report)
    return bool(report.findings)


def _refuse_beyond_reindex(report: DamageReport) -> None:
    """Raise if the report has damage that `reindex` cannot repair."""
    if findings := report.beyond_reindex():
        raise DamagedStoreError(f"this cannot repair {findings[0].where}: {findings[0].problem}")


def _check_file(folder: Folder, report: DamageReport, progress: OnProgress) -> None:
    """Report faults in the data file's pages. Raises `_UnreadableError` if it is unsafe to read."""
    progress(Progress("checking the file", 0, None))
    try:
        problems = check_structure(folder.path)
    except FileNotFoundError:
        problems = ["it is missing"]
    except OSError as error:
        raise StoreError(f"cannot read {folder.path / DATA_FILE}: {error.strerror}") from None
    for problem in problems:
        disorder = _DISORDER.match(problem)
        if disorder and (table := disorder[1] or disorder[2]) in DERIVED:
            report.damage("index", f"table `{table}`", problem, REINDEX)
        else:
            report.damage("file", DATA_FILE, problem, RESTORE)
    if not all(map(_DISORDER.match, problems)):
        raise _UnreadableError


def _check_nothing_was_lost(
    keyring: Keyring, tables: Tables, acknowledged: int, report: DamageReport
) -> None:
    """Report lost commits, and warn if the store's key has signed a later or different log."""
    if loss := lost_commits(tables, acknowledged):
        report.damage("file", DATA_FILE, loss, AFTER_LOSS)
    # Damage that gets in the way here is reported by the check of the logs.
    with suppress(DamagedStoreError):
        log = own_log(tables)
        last = keyring.last_signed(log.key)
        if last and (reason := divergence(last, log.head(), node_reader(tables, log.ident))):
            report.warn(f"this is an old or second copy, and cannot be added to: {reason}")


def _chains_of(folder: Folder, tables: Tables) -> Policy:
    """Return the policy in effect, for its chains, or an empty one if damage hides them."""
    with suppress(InputError, StoreError, DamagedStoreError):
        return folder.trust_policy(tables)
    return Policy({})


def _check_authority(
    folder: Folder,
    tables: Tables,
    chains: Policy,
    signed: list[Log],
    authority: VerifierKey,
    report: DamageReport,
) -> list[VerifierKey]:
    """Return the held logs that a key has sealed, and report if it is not the authority."""
    held = {log.key: log for log in signed}
    with suppress(InputError, StoreError):
        ranking = folder.local_policy().authority, own_log(tables).key
        if not any(chains.is_same_party(authority, key) for key in ranking):
            problem = f"{authority} is not the store's authority, so the two may rank differently"
            report.damage(
                "key", "trust policy", problem, "`kistore pull --authority KEY` adopts it"
            )
    logs = (held[key] for key in chains.chain_of(authority) if key in held)
    seals = counted_seals(tables.unchecked(), chains, logs)
    named = {key for each in seals for key in each.seal.basis.logs}
    return [authority, *(key for key in held if key in named)]


def _check_keys(
    folder: Folder,
    chains: Policy,
    signed: list[Log],
    demanded: Sequence[VerifierKey],
    report: DamageReport,
) -> None:
    """Report each log whose key is not trusted.

    Keys that the caller demands replace the store's own policy, which is only a local file.
    """
    if demanded:
        trusted = list(demanded)
        problem = "is not among the keys given"
        remedy = "check that this is the store, and those are the keys, that you meant"
    else:
        problem = "is not listed as a log in the trust policy"
        remedy = f"mend {folder.path / TRUST_FILE}; `kistore trust add KEY --role log` lists a key"
        try:
            local = folder.local_policy()
        except (InputError, StoreError) as error:
            report.damage("key", "trust policy", error.message, remedy)
            return
        # With an authority, a log without a line either has its word or does not count.
        vouched = [log.key for log in signed] if local.authority else local.unfollowed
        trusted = [*local.keys_with_role(LOG), *vouched]
    # Whether a key was chosen does not matter for a log of which no entry counts.
    excluded = (key for key, end in chains.ended.items() if not end.size)
    allowed = {*chains.with_chains_of(trusted), *excluded, *chains.uncounted(chains.chained)}
    for log in signed:
        if log.key not in allowed:
            report.damage("key", f"log {log.key.name}", f"its key {log.key} {problem}", remedy)
    if not report.findings:
        for key in demanded:
            if all(log.key != key for log in signed):
                report.warn(f"no log in this store is signed by {key}")


def _check_quorums(
    folder: Folder,
    policy: Policy,
    signed: list[Log],
    witnesses: WitnessPolicy,
    report: DamageReport,
) -> None:
    """Report each log that needs a quorum of witnesses, and whose checkpoint lacks one."""
    local = folder.local_policy() if policy.keys else policy
    for log in signed:
        if log.checkpoint and witnesses.applies_to(log.key, local, policy):
            try:
                witnesses.quorum_on(log.checkpoint)
            except VerificationError as error:
                remedy = (
                    "its owner gets cosignatures with `kistore publish`, and `pull` brings them"
                )
                report.damage("witness", f"log {log.key.name}", error.reason, remedy)


def _check_indexes(
    tables: Tables, origins: dict[int, str], report: DamageReport, progress: OnProgress
) -> None:
    """Derive the indexes again, and report the rows that differ.

    If the logs or objects are damaged, differences are only counted in a warning.
    """
    logs_are_damaged = bool(report.beyond_reindex())

    with ExitStack() as stack:
        try:
            derived, unindexed = stack.enter_context(rederived(tables, origins, progress))
        except DamagedStoreError:
            if not logs_are_damaged:
                raise
            report.warn("the indexes cannot be checked until the damage is repaired")
            return
        if not logs_are_damaged:
            for warning in unindexed:
                report.warn(warning)
        for name in INDEXES:
            found = differences(tables, derived, name)
            if not logs_are_damaged:
                for key, problem in found:
                    report.damage("index", _row_name(tables, name, key), problem, REINDEX)
            elif count := sum(1 for _ in found):
                report.warn(
                    f"index `{name}` differs in {count:,} rows from what the damaged store "
                    "implies; verify again after the repair"
                )


def _row_name(tables: Tables, index: str, key: bytes) -> str:
    """Describe an index row for a finding: by its object where that is known, or by its key."""
    numbers = {"holdings": key[:8], "names": key[-8:], "terms": key[-8:], "standings": key[-8:]}
    number = numbers.get(index)
    row = tables.objects.get(number) if number else None
    if row:
        return f"index `{index}`, row for {format_digest(split_object(row)[0])}"
    return f"index `{index}`, row {key.hex()[:128]}"


def _check_seals(view: Snapshot, report: DamageReport, progress: OnProgress, *, quick: bool) -> int:
    """Audit every seal, report false ones and forks, and return how many are good.

    A quick check recomputes nothing, and only repeats the stored judgements.
    """
    auditor = Auditor(view, progress, from_scratch=True)
    judged = []
    rows = 0
    for logged in all_seals(view):
        old = remembered(view.tables, logged)
        if old is not None:
            rows += 1
        if not is_counted(view, logged):
            continue
        new, fork = (judgement_of(view, logged), None) if quick else auditor.judge(logged)
        if old and NOT_AUDITED not in (old.state, new.state) and old.state != new.state:
            problem = f"it is remembered as {old.state}, but is {new.state}"
            report.damage("index", describe_logged_seal(logged), problem, REINDEX)
        if old and old.state != GOOD and new.state != GOOD:
            new = old
        elif fork or new.state == FALSE:
            new = auditor.with_evidence(logged, new, fork)
        if new.state == FALSE or fork or (old and new.state == old.state == NOT_AUDITED):
            error = audit_error(view, logged, new)
            is_own = logged.key == own_log(view.tables).key
            advice = "`kistore init --successor` starts" if is_own else "`kistore unfollow` drops"
            remedy = "; ".join(filter(None, (error.hint, f"{advice} a log")))
            part = "seal" if new.state == FALSE else "fork"
            report.damage(part, f"log {logged.key.name}", error.reason, remedy)
        else:
            judged.append((logged, new))
    if strays := len(view.tables.audits) - rows:
        report.damage("index", "table `audits`", f"rows about no seal: {strays:,}", REINDEX)
    for line in summarize_audits(judged):
        report.warn(line)
    return sum(judgement.state == GOOD for _, judgement in judged)
