"""Evidence levels: derived from what is held and who is trusted, never chosen by a submitter."""

from collections.abc import Iterator
from decimal import Context, Decimal

from msgspec import UNSET

from ..canonical import format_digest
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.kinds import RUN_KINDS, Run, links
from ..manifests.software import Candidate, ImplementationRevision
from .corrections import LogView, corrected_standing, live
from .groups import FindSpec, contestant_digest, standing_of
from .statements import Rerun, Statement
from .trust import RUNNER

# Weakest first.
REPORTED, REPRODUCIBLE, VERIFIED, REPLICATED = LEVELS = (
    "reported",
    "reproducible",
    "verified",
    "replicated",
)

# Wide enough for any two doubles, so that "exactly 5% worse" is decided without rounding.
_EXACT = Context(prec=800)


def evidence_level(record: LogView, digest: bytes, run: Run) -> str:
    if reruns := counted_reruns(record, digest, run):
        return REPLICATED if _are_independent(record, reruns) else VERIFIED
    return REPORTED if any(_lacks(run, record.find_spec)) else REPRODUCIBLE


def explain_level(record: LogView, digest: bytes, run: Run) -> tuple[str, str | None]:
    """Why a run has its level, and what the next one needs."""
    reruns, tolerance = counted_reruns(record, digest, run), record.policy.tolerance
    runners = ", ".join(dict.fromkeys(_runner_name(record, each) for each in reruns))
    if _are_independent(record, reruns):
        return f"runners of different operators reran it within {tolerance}%: {runners}", None
    if reruns:
        needs = "reruns by runners of two different operators, as two different runs"
        return (
            f"a trusted runner reran it within {tolerance}%: {runners}",
            f"{REPLICATED} needs {needs}",
        )
    rerun = f"{VERIFIED} needs a trusted runner's rerun that is at most {tolerance}% worse"
    tried = [s for s in live(record, [Rerun], digest) if record.policy.gives(s.author, RUNNER)]
    why = "no trusted runner has rerun it"
    if tried:
        why = f"a trusted runner's rerun does not count: {rerun_flaw(record, tried[-1], run)}"
    if not isinstance(run, BenchmarkRun):
        return why, rerun
    if lacks := list(_lacks(run, record.find_spec)):
        needs = f"{REPRODUCIBLE} needs {'; and '.join(lacks)}"
        return f"it lacks what others need to repeat it, and {why}", needs
    return f"its source and raw evidence are named, but {why}", rerun


def counted_reruns(record: LogView, digest: bytes, run: Run) -> list[Statement]:
    return [
        each
        for each in live(record, [Rerun], digest)
        if record.policy.gives(each.author, RUNNER) and rerun_flaw(record, each, run) is None
    ]


def rerun_flaw(record: LogView, statement: Statement, claim: Run) -> str | None:
    """Why the run that a rerun statement names does not bear the claim out, whoever signed it."""
    assert statement.other_run is not None
    rerun = record.find_spec(format_digest(statement.other_run))
    if not isinstance(rerun, RUN_KINDS):
        return "the run that it names is not held"
    theirs, ours = corrected_standing(record, statement.other_run, rerun), standing_of(claim)
    if theirs.reasons:
        return f"the run that it names does not rank ({', '.join(theirs.reasons)})"
    if not repeats(rerun, claim):
        differs = "in another group" if theirs.group != ours.group else "of another implementation"
        return f"the run that it names is {differs}"
    if ours.reasons:
        return "the claim has no result to reproduce"
    tolerance = record.policy.tolerance
    if any(_exceeds(*pair, tolerance) for pair in zip(theirs.costs, ours.costs, strict=True)):
        return f"the run that it names is more than {tolerance}% worse"
    return None


def repeats(rerun: Run, claim: Run) -> bool:
    """Whether two runs are of one implementation in one group."""
    same_group = standing_of(rerun).group == standing_of(claim).group
    return same_group and contestant_digest(rerun) == contestant_digest(claim)


def _exceeds(cost: float, claimed: float, percent: Decimal) -> bool:
    """On the numbers as they are written, not on their nearest doubles."""
    ours, theirs = Decimal(repr(float(claimed))), Decimal(repr(float(cost)))
    worse = _EXACT.multiply(_EXACT.subtract(theirs, ours), 100)
    return worse > _EXACT.multiply(ours.copy_abs(), percent)


def _are_independent(record: LogView, reruns: list[Statement]) -> bool:
    """Two operators and two runs can always be paired off. An unnamed operator could be anyone."""
    operators = {each.author: record.policy.keys[each.author].operator for each in reruns}
    pairs = {
        (operator.casefold(), each.other_run)
        for each in reruns
        if (operator := operators[each.author])
    }
    return len({pair[0] for pair in pairs}) > 1 and len({pair[1] for pair in pairs}) > 1


def _runner_name(record: LogView, rerun: Statement) -> str:
    runner = record.policy.keys[rerun.author]
    operator = f"operator {runner.operator}" if runner.operator else "no operator named"
    return f"{runner.name or runner.key.name} ({operator})"


def _lacks(run: Run, find: FindSpec) -> Iterator[str]:
    """What keeps a run from being `reproducible`."""
    if not isinstance(run, BenchmarkRun):
        yield "a benchmark run"
        return
    timing, evidence = run.timing, run.evidence
    if not (
        (timing and timing.raw_samples) or (evidence and (evidence.raw_samples or evidence.logs))
    ):
        yield "a run that names its raw samples or logs"
    for link in links(run):
        if not isinstance(find(link.digest), link.kinds):
            yield f"its {link.role} to be held"
    implementation = find(run.implementation_digest)
    if isinstance(implementation, Candidate) and not implementation.sources:
        yield "a candidate that names its sources"
    if (
        isinstance(implementation, ImplementationRevision)
        and implementation.source is UNSET
        and implementation.project_revision.repository is UNSET
    ):
        yield "an implementation that names its source or repository"
