"""When seals are audited: the new ones after a pull, and all of them by `verify` and `reindex`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from .. import results
from ..errors import KistoreError, RefError
from ..policy.seals import FALSE, GOOD, NOT_AUDITED, LoggedSeal
from ..progress import OnProgress, ignore_progress
from ..query.seals import all_seals, latest_seals, require_good, resolve_seal, seal_row
from ..query.snapshot import Snapshot, snapshot
from ..storage.folder import Folder, check_format
from ..storage.seals import Judgement, remember, remembered
from ..storage.tables import Tables
from ..tlog.note import VerifierKey
from .auditing import Auditor, error_of
from .board import forget_boards


class Round(NamedTuple):
    seals: list[results.Seal]
    errors: list[KistoreError]
    notices: list[str]


def audit_new_seals(folder: Folder, progress: OnProgress) -> Round:
    done, settled, others = Round([], [], []), [], []
    with snapshot(folder) as view:
        known = [(each, remembered(view.tables, each)) for each in all_seals(view)]
        new = (logged for logged, judgement in known if judgement is None)
        for logged, judgement, forked in Auditor(view, progress, afresh=False).audit(new):
            if judgement.state == NOT_AUDITED and not forked:
                others.append((logged, judgement))
                continue
            settled.append((logged, judgement))
            done.seals.append(seal_row(view, logged, judgement))
            if judgement.state != GOOD:
                done.errors.append(error_of(view, logged, judgement))

    def remember_all(tables: Tables) -> None:
        for logged, judgement in settled:
            remember(tables, logged, judgement)

    if settled:
        with folder.writing() as lock:
            lock.commit(remember_all)
    done.notices.extend(summaries([*((s, j) for s, j in known if j), *others]))
    return done


def summaries(judged: Iterable[tuple[LoggedSeal, Judgement]]) -> Iterator[str]:
    """One line per log for its seals that are false, and one for those not audited."""
    counts, reasons = Counter[tuple[str, str]](), {}
    for logged, judgement in judged:
        if judgement.state != GOOD:
            counts[key := (logged.key.name, judgement.state)] += 1
            reasons[key] = f"entry {logged.position:,}: {judgement.reason}"
    for (origin, state), count in counts.items():
        yield f"seals of {origin} that are {state}: {count:,}; {reasons[origin, state]}"


def audit_again(folder: Folder, tables: Tables, progress: OnProgress) -> None:
    """After the indexes were rebuilt. A seal stays false though a log of it is no longer held."""
    forget_boards(folder)
    if not tables.seals:
        return tables.audits.clear()
    view = Snapshot(folder, tables)
    before = [(each, remembered(tables, each)) for each in all_seals(view)]
    tables.audits.clear()
    auditor = Auditor(view, progress, afresh=True)
    for logged, old in before:
        # A new finding is left to the next pull or `verify`, which report it with its evidence.
        new, fork = auditor.judge(logged)
        if new.state == GOOD:
            remember(tables, logged, new)
        elif old and (old.state == FALSE or (fork and old.state == NOT_AUDITED)):
            remember(tables, logged, old)
    return None


def vouchable(view: Snapshot, refs: Iterable[str], author: VerifierKey) -> list[bytes]:
    """Recompute the seals named, by default the latest of each other log, and refuse any fault."""
    seals = [resolve_seal(view, ref) for ref in refs]
    seals = seals or [each for each in latest_seals(view) if each.key != author]
    if not seals:
        raise RefError("the store holds no seal of another log", hint="`kistore seals` lists all")
    for logged, judgement, forked in Auditor(view, ignore_progress, afresh=True).audit(seals):
        if forked:
            raise error_of(view, logged, judgement)
        require_good(view, logged, judgement)
    return list(dict.fromkeys(each.seal.digest for each in seals))


def judge_in(store: Path, accused: LoggedSeal) -> Judgement:
    """The store needs the logs that the seal covers, but not the seal."""
    check_format(store)
    with snapshot(Folder(store)) as view:
        return Auditor(view, ignore_progress, afresh=True).judge(accused)[0]
