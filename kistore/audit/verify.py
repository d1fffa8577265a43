"""The order of an audit: the file's pages, then logs, keys, objects, indexes and artifacts."""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from ..errors import DamagedStoreError, InputError, StoreError
from ..iteration import batches
from ..policy import RULES
from ..policy.trust import LOG
from ..progress import OnProgress, Progress
from ..query.listings import checkpoint_of, unfinished_pulls
from ..query.snapshot import Snapshot
from ..results import Reindexed, Verification
from ..sealing.rounds import audit_again
from ..storage.commits import AFTER_LOSS, lost_commits
from ..storage.database import DATA_FILE, RESTORE, check_structure
from ..storage.folder import TRUST_FILE, Folder
from ..storage.keys import Keyring, divergence
from ..storage.logs import Log, node_reader, own_log
from ..storage.rederived import differing, rederived
from ..storage.replay import derive_hashes, derive_indexes
from ..storage.tables import DERIVED, Tables
from ..tlog.note import VerifierKey
from .artifacts import check_artifacts, rebuild_marks, stray_chunks, warn_of_stray_chunks
from .indexes import check_indexes
from .logs import LogAudit
from .objects import check_objects
from .report import REINDEX, Report
from .seals import check_seals

# The one structural fault past which LMDB still reads safely.
_DISORDER = re.compile(r"(?:.*?'(\w+)'|(\w+)).* keys out of order")


def verify_store(
    folder: Folder,
    keyring: Keyring,
    keys: Sequence[VerifierKey],
    *,
    quick: bool,
    progress: OnProgress,
) -> Verification:
    report = Report()
    objects = entries = artifacts = good_seals = 0
    redacted: list[str] = []
    signed: list[Log] = []
    try:
        with ExitStack() as stack:
            # Writers wait only while the file's pages are checked. The rest reads a snapshot.
            with folder.without_writers() as acknowledged:
                _check_file(folder, report, progress)
                tables = stack.enter_context(folder.read())
                _check_nothing_was_lost(keyring, tables, acknowledged, report)
            objects, entries = len(tables.objects), len(tables.entries)
            logs = _check_truth(tables, report, progress)
            signed = logs.signed
            for warning in unfinished_pulls(signed):
                report.warn(warning)
            _check_keys(folder, signed, keys, report)
            if not quick:
                check_indexes(tables, logs.origins, report, progress)
            # A damaged store could blame an honest signer.
            if not report.findings:
                view = Snapshot(folder, tables.unchecked())
                good_seals = check_seals(view, report, progress, quick=quick)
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
        rules=RULES,
        objects=objects,
        entries=entries,
        artifacts=artifacts,
        redacted=tuple(redacted),
        checkpoints=tuple(checkpoint_of(log) for log in signed if log.checkpoint),
        trusted_keys=tuple(str(log.key) for log in signed if log.key in keys),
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

    def rebuild(tables: Tables) -> Reindexed:
        if first:
            first(tables)
        report = Report()
        logs = _check_truth(tables, report, progress)
        _refuse_beyond_reindex(report)
        if first or report.findings or is_disordered:
            for name in DERIVED:
                tables[name].clear()
            for log in logs.signed:
                derive_hashes(tables, log)
            warnings = derive_indexes(tables, logs.origins, progress)
        else:
            warnings = _replace_what_differs(tables, logs.origins, progress)
        rebuild_marks(folder, tables)
        audit_again(folder, tables, progress)
        return Reindexed(
            entries=len(tables.entries),
            runs=len(tables.standings),
            groups=len(tables.groups),
            warnings=tuple(warnings),
        )

    with folder.writing() as lock:
        is_disordered = refuse_broken_file(folder, progress)
        result = lock.commit(rebuild)
        # Only now that the index of chunks is known to be right, and no commit to be missing.
        with folder.read() as tables:
            strays = [] if lock.loss(tables) else stray_chunks(folder, tables)
        folder.chunks.erase(strays)
    return result


def _replace_what_differs(
    tables: Tables, origins: dict[int, str], progress: OnProgress
) -> list[str]:
    """A commit holds its pages in memory, and needs room on disk for a second copy of them."""
    with rederived(tables, origins, progress) as (derived, warnings):
        for name in differing(tables, derived):
            tables[name].clear()
            for rows in batches(derived[name].scan()):
                tables[name].extend([key for key, _ in rows], [value for _, value in rows])
    return warnings


def refuse_broken_file(folder: Folder, progress: OnProgress) -> bool:
    """Before writing to a store that may be damaged. No write may be under way.

    Returns whether it has faults that rebuilding the indexes mends.
    """
    report = Report()
    with suppress(_UnreadableError):
        _check_file(folder, report, progress)
    _refuse_beyond_reindex(report)
    return bool(report.findings)


def _refuse_beyond_reindex(report: Report) -> None:
    for finding in report.beyond_reindex():
        raise DamagedStoreError(f"this cannot repair {finding.where}: {finding.problem}")


class _UnreadableError(Exception):
    """Mapping the file could crash the process."""


def _check_file(folder: Folder, report: Report, progress: OnProgress) -> None:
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


def _check_truth(tables: Tables, report: Report, progress: OnProgress) -> LogAudit:
    logs = LogAudit(tables, report, progress)
    logs.run()
    check_objects(tables.unchecked(), logs, report, progress)
    return logs


def _check_nothing_was_lost(
    keyring: Keyring, tables: Tables, acknowledged: int, report: Report
) -> None:
    if loss := lost_commits(tables, acknowledged):
        report.damage("file", DATA_FILE, loss, AFTER_LOSS)
    # Damage that gets in the way here is reported by the audit of the logs.
    with suppress(DamagedStoreError):
        log = own_log(tables)
        last = keyring.last_signed(log.key)
        if last and (reason := divergence(last, log.head(), node_reader(tables, log.ident))):
            report.warn(f"this is an old or second copy, and cannot be added to: {reason}")


def _check_keys(
    folder: Folder, signed: list[Log], demanded: Sequence[VerifierKey], report: Report
) -> None:
    """Keys that the caller demands replace the store's own policy, which is only a local file."""
    if demanded:
        trusted, source = list(demanded), "is not among the keys given"
        remedy = "check that this is the store, and those are the keys, that you meant"
    else:
        source = "is not listed as a log in the trust policy"
        remedy = f"mend {folder.path / TRUST_FILE}; `kistore trust add KEY --role log` lists a key"
        try:
            trusted = folder.trust_policy().having(LOG)
        except (InputError, StoreError) as error:
            report.damage("key", "trust policy", error.message, remedy)
            return
    for log in signed:
        if log.key not in trusted:
            report.damage("key", f"log {log.key.name}", f"its key {log.key} {source}", remedy)
    if not report.findings:
        for key in demanded:
            if all(log.key != key for log in signed):
                report.warn(f"no log in this store is signed by {key}")
