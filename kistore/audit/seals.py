"""Recompute every seal, and hold the result against what the store remembers."""

from ..policy.seals import FALSE, GOOD, NOT_AUDITED
from ..progress import OnProgress
from ..query.seals import all_seals, judgement_of, name_of
from ..query.snapshot import Snapshot
from ..sealing.auditing import Auditor, error_of
from ..sealing.rounds import summaries
from ..storage.logs import own_log
from ..storage.seals import remembered
from .report import REINDEX, Report


def check_seals(view: Snapshot, report: Report, progress: OnProgress, *, quick: bool) -> int:
    """Returns how many are good. A quick check only repeats what is remembered."""
    auditor, judged, rows = Auditor(view, progress, afresh=True), [], 0
    for logged in all_seals(view):
        old = remembered(view.tables, logged)
        rows += old is not None
        new, fork = (judgement_of(view, logged), None) if quick else auditor.judge(logged)
        if old and NOT_AUDITED not in (old.state, new.state) and old.state != new.state:
            problem = f"it is remembered as {old.state}, but is {new.state}"
            report.damage("index", name_of(logged), problem, REINDEX)
        if old and old.state != GOOD and new.state != GOOD:
            new = old
        elif fork or new.state == FALSE:
            new = auditor.with_evidence(logged, new, fork)
        if new.state == FALSE or fork or (old and new.state == old.state == NOT_AUDITED):
            error = error_of(view, logged, new)
            is_own = logged.key == own_log(view.tables).key
            way_out = "`kistore init --successor` starts" if is_own else "`kistore unfollow` drops"
            remedy = "; ".join(filter(None, (error.hint, f"{way_out} a log")))
            part = "seal" if new.state == FALSE else "fork"
            report.damage(part, f"log {logged.key.name}", error.reason, remedy)
        else:
            judged.append((logged, new))
    if strays := len(view.tables.audits) - rows:
        report.damage("index", "table `audits`", f"rows about no seal: {strays:,}", REINDEX)
    for line in summaries(judged):
        report.warn(line)
    return sum(judgement.state == GOOD for _, judgement in judged)
