"""Words the one sentence with which a verdict on a receipt or a rank proof begins."""

from ..errors import quoted
from ..manifests.fields import format_value
from ..phrases import first_few
from ..results import ProvedRank, ProvedRun, Verdict


def summarize(verdict: Verdict) -> str:
    """Return what an intact receipt or rank proof shows, or why it shows nothing."""
    if not verdict.trusted:
        return f"This {verdict.kind} is intact, but proves nothing: no key that you gave covers it."
    if not verdict.ok:
        return f"This {verdict.kind} is refused: {verdict.problems[0].message}."
    runs = verdict.runs
    if verdict.seal:
        subject = f"the ranks of {len(runs):,} runs"
        if len(runs) == 1:
            subject = f"{_run_in_words(runs[0])} at {rank_in_words(verdict.ranks[0])}"
        dropped = verdict.seal.policy and (
            verdict.seal.policy.dropped_logs or verdict.seal.policy.dropped_maintainers
        )
        but = ", after dropping logs or maintainers that it had named before" if dropped else ""
        return (
            f"{verdict.seal.origin} sealed {subject}{_rivals(verdict)}{but}{_corrections(verdict)}."
        )
    loggers = [each.key.partition("+")[0] for each in verdict.signers if each.trusted]
    subject = f"{len(verdict.claims):,} manifests"
    if len(verdict.claims) == 1 and runs:
        loggers = [key.partition("+")[0] for key in runs[0].logged_by]
        subject = _run_in_words(runs[0])
    elif len(verdict.claims) == 1:
        subject = "this manifest"
    return f"{first_few(loggers)} logged {subject}{_corrections(verdict)}."


def rank_in_words(rank: ProvedRank) -> str:
    """Describe a proved rank, such as "rank 2 among 14 eligible runs, behind a best of 9 µs"."""
    noun = "run" if rank.runs == 1 else "runs"
    parts = [f"rank {rank.rank:,} among {rank.runs:,} eligible {noun}"]
    if rank.removed:
        parts.append(f"{rank.removed:,} more removed by corrections")
    if rank.reruns:
        parts.append(f"{rank.reruns:,} more set apart as reruns")
    if rank.value != rank.leader_value:
        how = "tied only by overlapping intervals with" if rank.rank == 1 else "behind"
        parts.append(f"{how} a best of {format_value(rank.leader_value, rank.unit)}")
    return ", ".join(parts)


def _run_in_words(run: ProvedRun) -> str:
    """Name a run with its value. The name is quoted, since whoever logged the run chose it."""
    value = run.status if run.value is None else format_value(run.value, run.unit or "")
    if run.value is not None and run.status not in ("passed", "valid"):
        value += f", {run.status}"
    return f"the run {quoted(run.title or run.name)} ({value})"


def _rivals(verdict: Verdict) -> str:
    """Return the part of a sentence about other logs that hold the proved runs, if any do."""
    keys = dict.fromkeys(key for rank in verdict.ranks for key in rank.also_logged_by)
    if not keys:
        return ""
    others = first_few(key.partition("+")[0] for key in keys)
    if len(verdict.runs) > 1:
        return f", some of which were logged by {others} too"
    credited = (verdict.runs[0].labelled_by or "").partition("+")[0]
    return f", credited to {credited} though logged by {others} too"


def is_disputed(verdict: Verdict, run: ProvedRun) -> bool:
    """Whether a run has corrections without effect for the reader, whose authors may have a say.

    A seal's policy tells who has one. Otherwise anyone could put a blemish on a rival's proof.
    """
    if not (verdict.seal and verdict.seal.policy):
        return bool(run.unheeded)
    having_a_say = {*verdict.seal.maintainers, run.labelled_by}
    return any(s.digest in run.unheeded and s.author in having_a_say for s in verdict.statements)


def _corrections(verdict: Verdict) -> str:
    """Return the end of a sentence about the corrections in the file, if it has any."""
    runs = verdict.runs
    which = "it" if len(runs) == 1 else "some"
    if any({"RETRACTED", "SUPERSEDED"}.intersection(run.reasons or ()) for run in runs):
        return f"; but the file shows {which} as withdrawn"
    if any(is_disputed(verdict, run) for run in runs):
        return f"; but the file shows {which} as disputed"
    return ""
