"""Words the one sentence with which a verdict on a receipt or a rank proof begins."""

from ..errors import quoted
from ..manifests.fields import format_value
from ..phrases import first_few
from ..results import ProvedRank, ProvedRun, SealPolicy, Verdict, Witnessed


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
        signer = _signer_in_words(verdict, verdict.seal.key)
        details = _rivals(verdict) + _exclusions(verdict.seal.policy) + _date(verdict)
        return f"{signer} sealed {subject}{details}{_corrections(verdict)}."
    keys = [each.key for each in verdict.signers if each.trusted and not each.trusted_through]
    subject = f"{len(verdict.claims):,} manifests"
    if len(verdict.claims) == 1 and runs:
        keys, subject = list(runs[0].logged_by), _run_in_words(runs[0])
    elif len(verdict.claims) == 1:
        subject = "this manifest"
    loggers = first_few(_signer_in_words(verdict, key) for key in keys)
    return f"{loggers} logged {subject}{_date(verdict)}{_corrections(verdict)}."


def _signer_in_words(verdict: Verdict, key: str) -> str:
    """Name a key. One that is trusted through a chain chose its own name, so the reader's leads."""
    through = next((each.trusted_through for each in verdict.signers if each.key == key), None)
    name = key.partition("+")[0]
    return f"{through.partition('+')[0]} (under its key {name})" if through else name


def _exclusions(policy: SealPolicy | None) -> str:
    """Return the part of a sentence about what a seal's signer has chosen to leave out."""
    if policy is None:
        return ""
    done = []
    if policy.dropped_logs or policy.dropped_maintainers:
        done.append("dropping logs or maintainers that it had named before")
    for cause, words in (("cap", "capping"), ("recovery", "a recovery cut off")):
        if names := [each.key.partition("+")[0] for each in policy.ended if each.cause == cause]:
            done.append(f"{words} {first_few(names)}")
    return f", after {' and after '.join(done)}" if done else ""


def _date(verdict: Verdict) -> str:
    return f"; {witnessed_in_words(verdict.witnessed)}" if verdict.witnessed else ""


def witnessed_in_words(witnessed: Witnessed) -> str:
    """Describe a quorum, such as "logged no later than T, seen by 2 of 3 witnesses"."""
    seen = f"seen by {len(witnessed.witnesses)} of {witnessed.listed} witnesses"
    return f"logged no later than {witnessed.at}, {seen}" if witnessed.at else seen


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
    is_single = len(verdict.claims) == 1
    which = "it" if is_single else "some"
    withdrawn = {each.digest for each in verdict.withdrawn}
    if withdrawn.intersection(verdict.claims):
        return f"; but the file shows {which} as withdrawn"
    if withdrawn:
        rests = "it rests" if is_single else "some rest"
        return f"; but the file shows that {rests} on something withdrawn"
    # A correction of something that is no run has no field of its own to show that it is unheeded.
    others = {e.digest for e in verdict.contents if e.kind not in ("BenchmarkRun", "ServingRun")}
    has_unheeded = any(
        each.type in ("retraction", "supersession")
        and not each.cancelled_by
        and each.subject in others
        for each in verdict.statements
    )
    if has_unheeded or any(is_disputed(verdict, run) for run in runs):
        return f"; but the file shows {which} as disputed"
    return ""
